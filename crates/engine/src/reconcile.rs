//! One pass over one cluster: observe, decide, perform, and tell.

use std::{
    collections::BTreeMap,
    panic::AssertUnwindSafe,
    time::{Duration, Instant, SystemTime},
};

use futures::FutureExt;
use kube::ResourceExt;
use ringwright_api::{CassandraClusterStatus, CassandraTask, CassandraTaskStatus};
use ringwright_planner::{Block, BlockReason, Decision, Next, Observation, Step, decide, declared_report, look};

use crate::{
    Error,
    cluster::Cluster,
    context::Context,
    ledger,
    memory::Memory,
    objects::{Kube, ObjectName, Objects, queue_of},
    observe::{events::add_causes, objects, trial},
    pace::Pace,
    pass::Pass,
    status::{
        cluster::{self as status, Activity},
        declared,
        metrics::Ended,
        tasks,
    },
};

/// The client has no read time-out of its own.
const PASS_DEADLINE: Duration = Duration::from_secs(120);

/// What a pass leaves to its caller.
pub(crate) struct Passed {
    pub ended: Ended,
    /// The objects that it patched or deleted.
    pub changed: Vec<ObjectName>,
    /// The new statuses of an embedder's tasks, by name.
    pub tasks: BTreeMap<String, CassandraTaskStatus>,
}

impl Passed {
    fn at(pace: Pace, status: Option<CassandraClusterStatus>) -> Self {
        Self { ended: Ended { pace, status, expiries: None }, changed: Vec::new(), tasks: BTreeMap::new() }
    }
}

pub(crate) async fn reconcile(
    context: &Context,
    cluster: Cluster,
    objects: &Objects,
    memory: &Memory,
) -> Result<Passed, Error> {
    let (start, key, before) = (Instant::now(), cluster.key(), cluster.status.clone());
    // Boxed, or every cluster's loop would hold the room for a pass while it rests.
    let pass = AssertUnwindSafe(Box::pin(read_and_run(context, cluster, objects, memory))).catch_unwind();
    let outcome = match tokio::time::timeout(PASS_DEADLINE, pass).await {
        Ok(Ok(Err(error @ Error::Outdated(_)))) => {
            tracing::debug!(%error, "looking again");
            Ok(Passed::at(Pace::Waiting, None))
        }
        Ok(Ok(outcome)) => outcome,
        Ok(Err(_)) => Err(Error::Internal("the pass panicked".to_owned())),
        Err(_) => Err(Error::Internal("the pass ran out of time".to_owned())),
    };
    context.metrics.count_pass(
        key,
        before.as_ref(),
        outcome.as_ref().ok().map(|passed| &passed.ended),
        start.elapsed(),
    );
    outcome
}

async fn read_and_run(
    context: &Context,
    mut cluster: Cluster,
    objects: &Objects,
    memory: &Memory,
) -> Result<Passed, Error> {
    let kube = Kube::new(context.client.clone(), cluster.names());
    match Pass::read(context, &kube, &mut cluster, objects, memory).await {
        Ok(mut pass) => {
            let mut passed = pass.run().await?;
            (passed.ended.expiries, passed.changed) = (Some(pass.secrets.expiries()), kube.changed());
            Ok(passed)
        }
        Err(Error::Blocked(block)) => {
            let status = status::project(&cluster, None, &Activity::Halted, &[block], SystemTime::now().into());
            status::publish(&kube, &cluster, &status).await?;
            Ok(Passed::at(Pace::Blocked, Some(status)))
        }
        Err(error) => Err(error),
    }
}

/// What came of a step whose ledger was stored.
enum Taken {
    Done(Pace),
    Refused(Block),
}

impl Pass<'_> {
    /// A refusal does not end the pass: the members still need looking after, and work in flight still has to end.
    fn has_written(&mut self, outcome: Result<bool, Error>) -> Result<bool, Error> {
        let Err(Error::Blocked(block)) = outcome else { return outcome };
        self.goal.refusal.get_or_insert(block);
        Ok(false)
    }

    async fn run(&mut self) -> Result<Passed, Error> {
        let mut seen = objects::read(&self.kube.names, self.objects, SystemTime::now().into());
        objects::note_stores(self.cluster, self.objects, &mut seen);
        // Taking up a new generation depends on no node, and all else waits for it.
        if self.stored.is_some()
            && !self.is_current()
            && let Next::Act(step) = decide(&self.goal, self.ledger(), &seen).next
        {
            match self.take(&step, &seen).await {
                // The rest of the pass meets a refusal again, and reports it.
                Ok(_) | Err(Error::Blocked(_)) => {}
                Err(error) => return Err(error),
            }
        }
        let supported = self.support().await;
        if self.has_written(supported)? {
            return Ok(Passed::at(Pace::Wrote, None));
        }

        // Read before the nodes, so that what a finished call did is already there to be seen.
        (seen.calls, seen.reports) = (self.memory.calls.states(), self.memory.calls.reports());
        self.reader().ask(&mut seen, self.ledger()).await;
        self.memory.layout.recall(&mut seen);
        if self.ledger().is_some_and(|ledger| look::wants_compactions(&self.goal, ledger, seen.now)) {
            self.reader().count_compactions(&mut seen).await;
        }
        add_causes(self.kube, self.objects, &mut seen).await;
        if self.ledger().is_some_and(|ledger| ledger.trial.is_some()) {
            seen.trial = Box::pin(trial::read(self.kube, seen.now)).await?;
        }
        Box::pin(self.read_roles(&mut seen)).await?;
        let renewed = self.renew_certificates(&seen).await;
        if self.has_written(renewed)? {
            return Ok(Passed::at(Pace::Wrote, None));
        }

        let (decision, pace, activity) = self.decide_and_perform(&mut seen).await?;
        let mut passed = Passed::at(pace, None);
        if let Some(activity) = activity {
            passed.ended.status = Some(self.publish(&seen, &activity, decision.blocked.clone()).await?);
        }
        // A step is followed at once by another pass, which knows more.
        if !matches!(pace, Pace::Recorded | Pace::Wrote) && decision.next != Next::Stale {
            self.attend_to_tasks(&seen, &decision, &mut passed).await?;
        }
        Ok(passed)
    }

    async fn decide(&self, seen: &mut Observation) -> Decision {
        let decision = self.decide_with_views(seen).await;
        if !look::wants_layout(&self.goal, self.ledger(), seen, &decision) {
            return decision;
        }
        Box::pin(self.reader().read_layout(seen)).await;
        self.memory.layout.keep(seen);
        self.decide_with_views(seen).await
    }

    async fn decide_with_views(&self, seen: &mut Observation) -> Decision {
        let decision = decide(&self.goal, self.ledger(), seen);
        if decision.next != Next::Survey {
            return decision;
        }
        self.reader().survey(seen).await;
        decide(&self.goal, self.ledger(), seen)
    }

    /// Returns the decision that counts, and what the status should say, unless it may stand as it is.
    async fn decide_and_perform(
        &mut self,
        seen: &mut Observation,
    ) -> Result<(Decision, Pace, Option<Activity>), Error> {
        loop {
            let mut decision = self.decide(seen).await;
            let is_stopped = self.ledger().is_some_and(|ledger| ledger.stopped);
            let (pace, activity) = match &decision.next {
                Next::Act(step) => {
                    // A new cluster first needs its Secrets and Services, which the next pass makes.
                    let may_go_on = self.is_current();
                    match self.take(step, seen).await {
                        Ok(Taken::Done(pace)) => self.go_on(step, pace, may_go_on, seen).await?,
                        Ok(Taken::Refused(why))
                            if step.action.as_ref().is_some_and(|it| seen.refuse(it, why.clone())) =>
                        {
                            continue;
                        }
                        Ok(Taken::Refused(block)) | Err(Error::Blocked(block)) => {
                            decision.blocked.insert(0, block);
                            (Pace::Blocked, Some(Activity::Halted))
                        }
                        Err(error) => return Err(error),
                    }
                }
                // Each pass tries the refused write again.
                Next::Wait(reason) if !seen.refused.is_empty() => {
                    (Pace::Blocked, Some(Activity::Waiting(reason.clone())))
                }
                Next::Wait(reason) => (Pace::Waiting, Some(Activity::Waiting(reason.clone()))),
                Next::Settled if !decision.blocked.is_empty() => (Pace::Blocked, Some(Activity::Halted)),
                Next::Settled => {
                    self.sweep().await?;
                    let pace = if decision.tasks_wait.is_some() && !is_stopped { Pace::Waiting } else { Pace::Idle };
                    (pace, Some(if is_stopped { Activity::Stopped } else { Activity::Settled }))
                }
                Next::Survey | Next::Stale => (Pace::Waiting, None),
            };
            return Ok((decision, pace, activity));
        }
    }

    /// Takes the steps that may follow `first` with no new look.
    async fn go_on(
        &mut self,
        first: &Step,
        mut pace: Pace,
        may: bool,
        seen: &mut Observation,
    ) -> Result<(Pace, Option<Activity>), Error> {
        // Bookkeeping is followed at once by something more telling, unless the status has become untrue.
        let cluster = self.cluster;
        let telling = |step: &Step| (!status::can_wait(cluster, step)).then(|| Activity::Stepping(step.reason.clone()));
        let (mut activity, mut may_follow) = (telling(first), may && seen.follow(first));
        for _ in 0..look::MOST_STEPS {
            let next = if may_follow { Some(self.decide_with_views(seen).await.next) } else { None };
            let Some(Next::Act(step)) = next.filter(|next| matches!(next, Next::Act(step) if step.needs_no_look))
            else {
                break;
            };
            match self.take(&step, seen).await {
                Ok(Taken::Done(Pace::Wrote)) => pace = Pace::Wrote,
                Ok(Taken::Done(_)) => {}
                // The next pass meets it first.
                Ok(Taken::Refused(_)) | Err(Error::Blocked(_)) => break,
                Err(error) => return Err(error),
            }
            (activity, may_follow) = (telling(&step).or(activity), seen.follow(&step));
        }
        Ok((pace, activity))
    }

    async fn take(&mut self, step: &Step, seen: &Observation) -> Result<Taken, Error> {
        let stored = ledger::write(self.kube, self.cluster, self.stored.as_ref(), &step.ledger).await?;
        self.memory.calls.prune(&stored.ledger);
        self.stored = Some(stored);
        let pace = match &step.action {
            Some(action) => match self.perform(action, seen).await {
                Err(Error::Blocked(block)) => return Ok(Taken::Refused(block)),
                outcome => outcome?,
            },
            None => Pace::Recorded,
        };
        tracing::info!("{}", step.reason);
        self.context.metrics.count_step(step);
        // A task has its own status, and would fill the event log with its keyspaces.
        for (milestone, slot) in step.milestones.iter().filter(|_| !step.for_task) {
            status::announce_step(self.kube, self.cluster, *milestone, slot, &step.reason).await;
        }
        Ok(Taken::Done(pace))
    }

    async fn publish(
        &self,
        seen: &Observation,
        activity: &Activity,
        mut blocked: Vec<Block>,
    ) -> Result<CassandraClusterStatus, Error> {
        for block in blocked.iter_mut().filter(|block| block.reason == BlockReason::DataLost) {
            block.message = format!("{}: `{}`", block.message, ledger::reset_command(self.kube));
        }
        let known = self.ledger().map(|ledger| (&self.goal, ledger, seen));
        let status = status::project(self.cluster, known, activity, &blocked, seen.now);
        status::publish(self.kube, self.cluster, &status).await?;
        Ok(status)
    }

    async fn attend_to_tasks(&self, seen: &Observation, decision: &Decision, passed: &mut Passed) -> Result<(), Error> {
        let queue = queue_of(self.objects.tasks.values()).into_iter();
        let news: Vec<_> = queue
            .filter_map(|task| Some((task, tasks::news(&self.kube.names, task, self.ledger(), decision)?)))
            .collect();
        if self.cluster.foreign.is_some() {
            passed.tasks = news.into_iter().map(|(task, status)| (task.name_any(), status)).collect();
            return Ok(());
        }
        // Each goes on whatever becomes of the others.
        let outcomes = [
            self.publish_tasks(news).await,
            self.run_schedules(seen.now).await,
            self.follow_labels(seen).await,
            self.attend_to_declared(seen).await,
        ];
        // A task that was created or reported as ended leaves more to do at once.
        if outcomes.into_iter().try_fold(false, |wrote, outcome| outcome.map(|has| wrote | has))? {
            passed.ended.pace = Pace::Wrote;
        }
        Ok(())
    }

    /// A role is called Ready only once its Secret is complete.
    async fn attend_to_declared(&self, seen: &Observation) -> Result<bool, Error> {
        if Box::pin(self.update_logins(seen)).await? {
            return Ok(true);
        }
        let report = self.ledger().map(|ledger| declared_report(&self.goal, ledger, seen)).unwrap_or_default();
        Box::pin(declared::publish(self.kube, self.objects, &report, seen.now)).await.map(|()| false)
    }

    async fn publish_tasks(&self, news: Vec<(&CassandraTask, CassandraTaskStatus)>) -> Result<bool, Error> {
        let has_ended = news.iter().any(|(_, status)| status.ended_at.is_some());
        for (task, status) in news {
            self.kube.replace_status(&CassandraTask { status: Some(status), ..task.clone() }).await?;
        }
        Ok(has_ended)
    }
}

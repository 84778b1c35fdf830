//! One pass over one cluster.

use std::{
    panic::AssertUnwindSafe,
    time::{Duration, Instant, SystemTime},
};

use futures::FutureExt;
use ringwright_api::{CassandraClusterStatus, MAX_LIVE_NODES};
use ringwright_planner::{Block, BlockReason, Decision, Goal, Ledger, Next, Observation, Step, decide};

use crate::{
    Engine, Error,
    ask::Asker,
    calls::Calls,
    objects::{Kube, ObjectName, Objects},
    observe,
    pace::{Memory, Pace},
    secrets::{Keyring, Need, Secrets},
    status::{self, Activity},
    store::{self, Stored},
    subject::Subject,
};

/// The client has no read time-out of its own.
const PASS_DEADLINE: Duration = Duration::from_secs(120);
/// More than follow any one look, so that a pass ends whatever the planner says.
const MOST_SEQUELS: usize = 12;

/// What a pass has found out.
pub(crate) struct Ended {
    pub pace: Pace,
    pub status: Option<CassandraClusterStatus>,
    /// When each certificate expires, in seconds, if the pass came as far as reading them.
    pub expiries: Option<Vec<(&'static str, i64)>>,
    /// The objects that it patched or deleted.
    pub changed: Vec<ObjectName>,
}

/// What a pass has read.
pub(crate) struct Pass<'a> {
    pub engine: &'a Engine,
    pub kube: &'a Kube,
    pub cluster: &'a Subject,
    pub objects: &'a Objects,
    pub calls: &'a Calls,
    pub goal: Goal,
    pub stored: Option<Stored>,
    pub secrets: Secrets,
    pub keyring: Keyring,
    status: Option<CassandraClusterStatus>,
}

pub(crate) async fn reconcile(
    engine: &Engine,
    cluster: Subject,
    objects: &Objects,
    memory: &Memory,
) -> Result<Ended, Error> {
    let (start, key, before) = (Instant::now(), cluster.key(), cluster.status.clone());
    // Boxed, or every cluster's loop would hold the room for a pass while it rests.
    let pass = AssertUnwindSafe(Box::pin(look_and_act(engine, cluster, objects, &memory.calls))).catch_unwind();
    let outcome = match tokio::time::timeout(PASS_DEADLINE, pass).await {
        Ok(Ok(Err(error @ Error::Outdated(_)))) => {
            tracing::debug!(%error, "looking again");
            Ok(Ended { pace: Pace::Waiting, status: None, expiries: None, changed: Vec::new() })
        }
        Ok(Ok(outcome)) => outcome,
        Ok(Err(_)) => Err(Error::Internal("the pass panicked".to_owned())),
        Err(_) => Err(Error::Internal("the pass ran out of time".to_owned())),
    };
    engine.metrics.count_pass(key, before.as_ref(), outcome.as_ref().ok(), start.elapsed());
    outcome
}

async fn look_and_act(engine: &Engine, mut cluster: Subject, objects: &Objects, calls: &Calls) -> Result<Ended, Error> {
    let kube = Kube::new(engine.client.clone(), cluster.names());
    match Pass::read(engine, &kube, &mut cluster, objects, calls).await {
        Ok(mut pass) => {
            let pace = pass.run().await?;
            Ok(Ended { pace, expiries: Some(pass.secrets.expiries()), status: pass.status, changed: kube.changed() })
        }
        Err(Error::Blocked(block)) => {
            let status = status::project(&cluster, None, &Activity::Halted, &[block], SystemTime::now().into());
            status::publish(engine, &kube, &cluster, &status).await?;
            Ok(Ended { pace: Pace::Blocked, status: Some(status), expiries: None, changed: Vec::new() })
        }
        Err(error) => Err(error),
    }
}

impl<'a> Pass<'a> {
    async fn read(
        engine: &'a Engine,
        kube: &'a Kube,
        cluster: &'a mut Subject,
        objects: &'a Objects,
        calls: &'a Calls,
    ) -> Result<Self, Error> {
        let resolved = cluster.with_fragments(&kube.fragments(cluster).await?);
        let unresolved = resolved.map(|resolved| cluster.cluster = resolved).err();
        if let Some(hook) = &engine.pod_hook {
            cluster.apply(hook);
        }
        let cluster = &*cluster;

        let (stored, mut secrets) = futures::try_join!(store::read(kube), Secrets::read(kube, cluster))?;
        let ledger = stored.as_ref().map(|stored| &stored.ledger);
        secrets.read_keystores(kube, cluster, objects, ledger).await?;
        let keyring = secrets.keyring(kube, objects).await?;

        let mut goal = cluster.goal();
        let unusable = secrets
            .logins()
            .filter(|login| login.need(ledger, objects) == Need::Required)
            .find_map(|login| login.credentials().err());
        let too_large = (goal.size() > MAX_LIVE_NODES).then(|| {
            format!("spec.datacenters: the operator runs at most {MAX_LIVE_NODES} nodes in a cluster; use fewer")
        });
        let invalid = |problem| Block::new(BlockReason::InvalidSpec, problem);
        goal.refusal = unresolved.map(invalid).or(goal.refusal).or(too_large.map(invalid)).or(unusable);
        goal.new_password = !keyring.earlier_superusers.is_empty();

        let mut pass = Self { engine, kube, cluster, objects, calls, goal, stored, secrets, keyring, status: None };
        pass.add_tasks().await?;
        Ok(pass)
    }

    pub fn ledger(&self) -> Option<&Ledger> {
        self.stored.as_ref().map(|stored| &stored.ledger)
    }

    pub fn asker(&self) -> Asker<'_> {
        let (backends, launchers) = (&self.engine.backends, &*self.engine.launchers);
        Asker { names: &self.kube.names, backends, launchers, keyring: &self.keyring }
    }

    /// A refusal does not end the pass: the members still need looking after, and work in flight still has to end.
    fn has_written(&mut self, outcome: Result<bool, Error>) -> Result<bool, Error> {
        let Err(Error::Blocked(block)) = outcome else { return outcome };
        self.goal.refusal.get_or_insert(block);
        Ok(false)
    }

    async fn run(&mut self) -> Result<Pace, Error> {
        let supported = self.support().await;
        if self.has_written(supported)? {
            return Ok(Pace::Wrote);
        }

        let mut seen = observe::objects(&self.kube.names, self.objects, SystemTime::now().into());
        // Taking up a new generation depends on no node, and all else waits for it.
        if self.stored.is_some()
            && !self.is_current()
            && let Next::Act(step) = decide(&self.goal, self.ledger(), &seen).next
        {
            match self.take(&step, &seen).await {
                // The whole pass meets this again, and reports it.
                Err(Error::Blocked(_)) => {}
                outcome => return outcome,
            }
        }
        // Read before the nodes, so that what a finished call did is already there to be seen.
        seen.calls = self.calls.states();
        self.asker().ask(&mut seen, self.ledger()).await;
        observe::add_causes(self.kube, self.objects, &mut seen).await;
        let renewed = self.renew_certificates(&seen).await;
        if self.has_written(renewed)? {
            return Ok(Pace::Wrote);
        }
        let decision = self.decide(&mut seen).await;

        let (mut blocked, tasks_wait) = (decision.blocked, decision.tasks_wait);
        let mut shown = true;
        let (pace, activity) = match decision.next {
            Next::Act(step) => match self.take_with_sequels(*step, &mut seen).await {
                Ok((pace, telling)) => {
                    shown = telling.is_some();
                    (pace, Activity::Stepping(telling.unwrap_or_default()))
                }
                Err(Error::Blocked(block)) => {
                    blocked.insert(0, block);
                    (Pace::Blocked, Activity::Halted)
                }
                Err(error) => return Err(error),
            },
            Next::Wait(reason) => (Pace::Waiting, Activity::Waiting(reason)),
            Next::Settled if blocked.is_empty() => {
                self.sweep().await?;
                let is_stopped = self.ledger().is_some_and(|ledger| ledger.stopped);
                (
                    if tasks_wait.is_some() && !is_stopped { Pace::Waiting } else { Pace::Idle },
                    if is_stopped { Activity::Stopped } else { Activity::Settled },
                )
            }
            Next::Settled => (Pace::Blocked, Activity::Halted),
            _ => return Ok(Pace::Waiting),
        };
        if shown {
            self.publish(&seen, &activity, blocked).await?;
        }
        // A step is followed at once by another pass, which knows more. Tasks name only our own kind.
        if matches!(pace, Pace::Recorded | Pace::Wrote) || self.cluster.foreign.is_some() {
            return Ok(pace);
        }
        Ok(if self.attend_to_tasks(&seen, tasks_wait.as_deref()).await? { Pace::Wrote } else { pace })
    }

    async fn decide(&self, seen: &mut Observation) -> Decision {
        let decision = decide(&self.goal, self.ledger(), seen);
        if decision.next != Next::Survey {
            return decision;
        }
        self.asker().survey(seen).await;
        decide(&self.goal, self.ledger(), seen)
    }

    /// Takes `step`, and those that may follow it with no new look. Returns the last reason that the status should give.
    async fn take_with_sequels(
        &mut self,
        mut step: Step,
        seen: &mut Observation,
    ) -> Result<(Pace, Option<String>), Error> {
        // A new cluster first needs its Secrets and Services, which the next pass makes.
        let mut sequels = if self.is_current() { MOST_SEQUELS } else { 0 };
        let (mut has_written, mut telling) = (false, None);
        loop {
            has_written |= self.take(&step, seen).await? == Pace::Wrote;
            // Bookkeeping is followed at once by something more telling, unless the status has become untrue.
            if !status::can_wait(self.cluster, &step) {
                telling = Some(step.reason.clone());
            }
            let next = if sequels > 0 && seen.follow(&step) { Some(self.decide(seen).await.next) } else { None };
            match next {
                Some(Next::Act(next)) if next.may_be_sequel => (step, sequels) = (*next, sequels - 1),
                _ => return Ok((if has_written { Pace::Wrote } else { Pace::Recorded }, telling)),
            }
        }
    }

    async fn take(&mut self, step: &Step, seen: &Observation) -> Result<Pace, Error> {
        let stored = store::write(self.kube, self.cluster, self.stored.as_ref(), &step.ledger).await?;
        self.calls.prune(&stored.ledger);
        self.stored = Some(stored);
        let pace = match &step.action {
            Some(action) => self.execute(action, seen).await?,
            None => Pace::Recorded,
        };
        tracing::info!("{}", step.reason);
        self.engine.metrics.count_step(step);
        // A task has its own status, and would fill the event log with its keyspaces.
        for (milestone, slot) in step.milestones.iter().filter(|_| !step.for_task) {
            status::announce_step(self.engine, self.cluster, *milestone, slot, &step.reason).await;
        }
        Ok(pace)
    }

    async fn publish(&mut self, seen: &Observation, activity: &Activity, mut blocked: Vec<Block>) -> Result<(), Error> {
        for block in blocked.iter_mut().filter(|block| block.reason == BlockReason::DataLost) {
            block.message = format!("{}: `{}`", block.message, store::reset_command(self.kube));
        }
        let status = status::project(
            self.cluster,
            self.ledger().map(|ledger| (&self.goal, ledger, seen)),
            activity,
            &blocked,
            seen.now,
        );
        status::publish(self.engine, self.kube, self.cluster, &status).await?;
        self.status = Some(status);
        Ok(())
    }
}

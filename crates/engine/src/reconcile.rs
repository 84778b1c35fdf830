//! One pass over one cluster.

use std::time::SystemTime;

use ringwright_api::{CassandraCluster, MAX_LIVE_NODES};
use ringwright_planner::{Block, BlockReason, Goal, Ledger, Next, Observation, Step, decide};

use crate::{
    Engine, Error,
    ask::Asker,
    calls::Calls,
    credentials::{Keyring, Login, Need, Purpose},
    objects::{Kube, Objects},
    observe,
    status::{self, Activity},
    store::{self, Stored},
};

/// How soon the next pass is worth making.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Pace {
    /// The ledger was written, or a call started.
    Recorded,
    /// A watched object was written.
    Wrote,
    Waiting,
    Blocked,
    Idle,
}

/// What a pass has read.
pub(crate) struct Pass<'a> {
    pub engine: &'a Engine,
    pub kube: &'a Kube,
    pub cluster: &'a CassandraCluster,
    pub objects: &'a Objects,
    pub calls: &'a Calls,
    pub goal: Goal,
    pub stored: Option<Stored>,
    pub keyring: Keyring,
    pub management: Login,
    pub superuser: Option<Login>,
}

pub(crate) async fn reconcile(engine: &Engine, cluster: &CassandraCluster, objects: &Objects, calls: &Calls) -> Pace {
    let kube = Kube { client: engine.client.clone(), names: cluster.names() };
    let resolved = kube.fragments(cluster).await.map(|fragments| cluster.with_fragments(&fragments));
    let pass = match resolved {
        Ok(Ok(ref resolved)) => Pass::read(engine, &kube, resolved, objects, calls).await,
        Ok(Err(ref problem)) => Pass::read(engine, &kube, cluster, objects, calls).await.map(|mut pass| {
            pass.goal.refusal = Some(Block::new(BlockReason::InvalidSpec, problem));
            pass
        }),
        Err(error) => Err(error),
    };
    let outcome = match pass {
        Ok(mut pass) => pass.run().await,
        Err(Error::Blocked(block)) => {
            let status = status::project(cluster, None, &Activity::Halted, &[block], SystemTime::now().into());
            status::publish(engine, &kube, cluster, status).await.map(|()| Pace::Blocked)
        }
        Err(error) => Err(error),
    };
    outcome.unwrap_or_else(|error| {
        if let Error::Outdated(_) = error {
            tracing::debug!(%error, "looking again");
            Pace::Waiting
        } else {
            tracing::warn!(error = &error as &dyn std::error::Error, "the pass failed");
            Pace::Blocked
        }
    })
}

impl<'a> Pass<'a> {
    async fn read(
        engine: &'a Engine,
        kube: &'a Kube,
        cluster: &'a CassandraCluster,
        objects: &'a Objects,
        calls: &'a Calls,
    ) -> Result<Self, Error> {
        let superuser = async {
            if cluster.spec.authenticates() {
                Login::read(kube, cluster, Purpose::Superuser).await.map(Some)
            } else {
                Ok(None)
            }
        };
        let (stored, management, superuser) =
            futures::try_join!(store::read(kube), Login::read(kube, cluster, Purpose::Management), superuser)?;
        let keyring = management.keyring(kube, objects, superuser.as_ref()).await?;
        let mut pass = Self {
            keyring,
            engine,
            kube,
            cluster,
            objects,
            calls,
            goal: cluster.goal(),
            stored,
            management,
            superuser,
        };
        let unusable = pass
            .logins()
            .filter(|login| login.need(pass.ledger(), objects) == Need::Required)
            .find_map(|login| login.credentials().err());
        let too_large = (pass.goal.size() > MAX_LIVE_NODES).then(|| {
            Block::new(
                BlockReason::InvalidSpec,
                format!("spec.datacenters: the operator runs at most {MAX_LIVE_NODES} nodes in a cluster; use fewer"),
            )
        });
        pass.goal.refusal = pass.goal.refusal.take().or(too_large).or(unusable);
        pass.add_tasks();
        Ok(pass)
    }

    pub fn ledger(&self) -> Option<&Ledger> {
        self.stored.as_ref().map(|stored| &stored.ledger)
    }

    pub fn logins(&self) -> impl Iterator<Item = &Login> {
        self.superuser.iter().chain([&self.management])
    }

    pub fn asker(&self) -> Asker<'_> {
        let (backends, launchers) = (&self.engine.backends, &*self.engine.launchers);
        Asker { names: &self.kube.names, backends, launchers, keyring: &self.keyring }
    }

    async fn run(&mut self) -> Result<Pace, Error> {
        match self.support().await {
            Ok(true) => return Ok(Pace::Wrote),
            Ok(false) => {}
            // The members still need looking after, and work in flight still has to end.
            Err(Error::Blocked(block)) => drop(self.goal.refusal.get_or_insert(block)),
            Err(error) => return Err(error),
        }

        let mut seen = observe::objects(&self.kube.names, self.objects, SystemTime::now().into());
        // Read before the nodes, so that what a finished call did is already there to be seen.
        seen.calls = self.calls.states();
        self.asker().ask(&mut seen, self.ledger()).await;
        let mut decision = decide(&self.goal, self.ledger(), &seen);
        if decision.next == Next::Survey {
            self.asker().survey(&mut seen).await;
            decision = decide(&self.goal, self.ledger(), &seen);
        }

        let (mut blocked, tasks_wait) = (decision.blocked, decision.tasks_wait);
        let mut shown = true;
        let (pace, activity) = match decision.next {
            Next::Act(step) => match self.take(&step, &seen).await {
                Ok(pace) => {
                    // Bookkeeping is followed at once by something more telling, unless the status has become untrue.
                    shown = !status::can_wait(self.cluster, &step);
                    (pace, Activity::Stepping(step.reason))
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
        // A step is followed at once by another pass, which knows more.
        if matches!(pace, Pace::Recorded | Pace::Wrote) {
            return Ok(pace);
        }
        Ok(if self.attend_to_tasks(&seen, tasks_wait.as_deref()).await? { Pace::Wrote } else { pace })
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
        // A task has its own status, and would fill the event log with its keyspaces.
        for (milestone, slot) in step.milestones.iter().filter(|_| !step.for_task) {
            status::announce_step(self.engine, self.cluster, *milestone, slot, &step.reason).await;
        }
        Ok(pace)
    }

    async fn publish(&self, seen: &Observation, activity: &Activity, mut blocked: Vec<Block>) -> Result<(), Error> {
        for block in blocked.iter_mut().filter(|block| block.reason == BlockReason::DataLost) {
            block.message = format!("{}: `{}`", block.message, store::reset_command(self.kube));
        }
        let status =
            status::project(self.cluster, self.ledger().map(|ledger| (ledger, seen)), activity, &blocked, seen.now);
        status::publish(self.engine, self.kube, self.cluster, status).await
    }
}

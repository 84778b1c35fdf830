//! Tasks on their way to the planner and back, and the two things that create them: schedules and pod labels.

mod history;
mod labels;
mod schedules;
mod status;

use std::{sync::Arc, time::Duration};

use kube::{Api, ResourceExt, core::DeserializeGuard};
use ringwright_api::{CassandraCluster, CassandraSchedule, CassandraTask, CassandraTaskStatus, names::Names};
use ringwright_node::OperationKind;
use ringwright_planner::Observation;

use crate::{
    Engine, Error,
    cache::Cache,
    error::During,
    objects::{ByName, Kube},
    reconcile::Pass,
    shelves::Shelves,
};

const ORPHAN_POLL: Duration = Duration::from_secs(3);

/// Creation times are whole seconds, so within one the name decides.
fn in_order<'a>(tasks: impl Iterator<Item = &'a Arc<CassandraTask>>) -> Vec<&'a CassandraTask> {
    let mut tasks: Vec<_> = tasks.map(|task| &**task).collect();
    tasks.sort_by_key(|task| (&task.metadata.creation_timestamp, &task.metadata.name));
    tasks
}

fn queue_of<'a>(tasks: impl Iterator<Item = &'a Arc<CassandraTask>>) -> Vec<&'a CassandraTask> {
    in_order(tasks.filter(|task| !task.has_ended() && task.metadata.deletion_timestamp.is_none()))
}

impl<'a> Pass<'a> {
    fn queue(&self) -> Vec<&'a CassandraTask> {
        queue_of(self.objects.tasks.values())
    }

    /// The tasks that the ledger has begun and the cache lacks, but that do exist. The planner would cancel them.
    async fn hidden_tasks(&self) -> Result<Vec<Arc<CassandraTask>>, Error> {
        let is = |task: &CassandraTask, id: &str| task.metadata.uid.as_deref() == Some(id);
        let begun = self.ledger().into_iter().flat_map(|ledger| &ledger.tasks).map(|run| run.id.to_string());
        let missing: Vec<_> = begun.filter(|id| !self.objects.tasks.values().any(|task| is(task, id))).collect();
        // Another operator's cluster has no tasks, and their CRD may not be installed.
        if missing.is_empty() || self.cluster.foreign.is_some() {
            return Ok(Vec::new());
        }
        let api =
            Api::<DeserializeGuard<CassandraTask>>::namespaced(self.kube.client.clone(), self.kube.names.namespace());
        let all = api.list(&Default::default()).await.during("list the tasks".to_owned())?;
        let readable = all.into_iter().filter_map(|guard| guard.0.ok());
        Ok(readable.filter(|task| missing.iter().any(|id| is(task, id))).map(Arc::new).collect())
    }

    pub async fn add_tasks(&mut self) -> Result<(), Error> {
        let hidden = self.hidden_tasks().await?;
        // During a change of backend, only what both can do.
        let backends = self.keyring.pods.values().map(|pod| pod.backend).chain([self.cluster.spec.backend()]);
        let lacking = |kind: OperationKind| {
            backends.clone().find(|backend| {
                self.engine.backends.get(*backend).is_ok_and(|nodes| !nodes.capabilities().operations.contains(&kind))
            })
        };
        self.goal.unsupported = OperationKind::ALL.iter().copied().filter(|kind| lacking(*kind).is_some()).collect();
        for resource in queue_of(self.objects.tasks.values().chain(&hidden)) {
            let mut task = resource.request(self.cluster);
            let unsupported = task.chore.operation().and_then(|kind| Some(lacking(kind)?.refusal(kind)));
            task.refusal = task.refusal.or(unsupported);
            self.goal.tasks.push(task);
        }
        Ok(())
    }

    /// Returns whether a task was created or reported as ended, so that there is more to do at once.
    pub async fn attend_to_tasks(&self, seen: &Observation, waits_for: Option<&str>) -> Result<bool, Error> {
        // Each goes on whatever becomes of the others.
        let outcomes =
            [self.publish_tasks(waits_for).await, self.run_schedules(seen.now).await, self.follow_labels(seen).await];
        outcomes.into_iter().try_fold(false, |wrote, outcome| Ok(wrote | outcome?))
    }

    /// Deletes the oldest of `tasks` that have ended, until `limit` are left.
    async fn prune(&self, limit: usize, chosen: impl Fn(&CassandraTask) -> bool) -> Result<(), Error> {
        let ended = in_order(self.objects.tasks.values().filter(|task| task.has_ended() && chosen(task)));
        for task in ended.into_iter().rev().skip(limit) {
            self.kube.delete(task).await?;
        }
        Ok(())
    }
}

/// Tells tasks and schedules that their cluster does not exist. They wait, since it may be on its way.
pub(crate) async fn tell_orphans(engine: &Engine, cache: &Cache) {
    loop {
        tokio::time::sleep(ORPHAN_POLL).await;
        for ((namespace, name), shelves) in cache.unattended() {
            let kube = Kube::new(engine.client.clone(), Names::new(&namespace, &name));
            if let Err(error) = tell(&kube, shelves).await {
                tracing::debug!(%error, namespace, name, "cannot tell the tasks of an absent cluster");
            }
        }
    }
}

async fn tell(kube: &Kube, shelves: Arc<Shelves>) -> Result<(), Error> {
    let (tasks, schedules): (ByName<CassandraTask>, ByName<CassandraSchedule>) = (shelves.all()?, shelves.all()?);
    let name = kube.names.resource();
    let message = format!("there is no CassandraCluster {name} in this namespace; create it, or correct the name");
    let tasks = tasks
        .values()
        .filter(|task| !task.has_ended() && task.status.as_ref().is_none_or(|status| status.message != message));
    let schedules = schedules.values().filter(|one| one.status.as_ref().is_none_or(|status| status.message != message));
    if tasks.clone().next().is_none() && schedules.clone().next().is_none() {
        return Ok(());
    }
    // It may be another operator's. The name is the user's text, and so is compared and not put into a URL.
    let clusters = kube.api::<CassandraCluster>().list_metadata(&Default::default()).await;
    if clusters
        .map_err(|error| Error::request("list the clusters".to_owned(), error))?
        .iter()
        .any(|cluster| cluster.name_any() == name)
    {
        return Ok(());
    }
    for task in tasks {
        let mut task = (**task).clone();
        task.status.get_or_insert_with(CassandraTaskStatus::default).message.clone_from(&message);
        kube.replace_status(&task).await?;
    }
    for schedule in schedules {
        let mut schedule = (**schedule).clone();
        schedule.status.get_or_insert_default().message.clone_from(&message);
        kube.replace_status(&schedule).await?;
    }
    Ok(())
}

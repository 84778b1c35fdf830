//! Tasks on their way to the planner and back, and the two things that create them: schedules and pod labels.

mod labels;
mod schedules;
mod status;

use std::{sync::Arc, time::Duration};

use kube::ResourceExt;
use ringwright_api::{CassandraCluster, CassandraSchedule, CassandraTask, CassandraTaskStatus, names::Names};
use ringwright_node::OperationKind;
use ringwright_planner::Observation;

use crate::{
    Engine, Error,
    cache::Cache,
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

impl<'a> Pass<'a> {
    fn queue(&self) -> Vec<&'a CassandraTask> {
        in_order(
            self.objects.tasks.values().filter(|task| !task.has_ended() && task.metadata.deletion_timestamp.is_none()),
        )
    }

    pub fn add_tasks(&mut self) {
        // During a change of backend, only what both can do.
        let backends = self.keyring.pods.values().map(|pod| pod.backend).chain([self.cluster.spec.backend()]);
        let lacking = |kind: OperationKind| {
            backends.clone().find(|backend| {
                self.engine.backends.get(*backend).is_ok_and(|nodes| !nodes.capabilities().operations.contains(&kind))
            })
        };
        self.goal.unsupported = OperationKind::ALL.iter().copied().filter(|kind| lacking(*kind).is_some()).collect();
        for resource in self.queue() {
            let mut task = resource.request(self.cluster);
            let unsupported = task.chore.operation().and_then(|kind| Some((kind, lacking(kind)?)));
            let unsupported =
                unsupported.map(|(kind, backend)| format!("the {backend} backend cannot run {kind}; Jolokia can"));
            task.refusal = task.refusal.or(unsupported);
            self.goal.tasks.push(task);
        }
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

//! Tasks, schedules, keyspaces and roles whose cluster does not exist.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use kube::ResourceExt;
use ringwright_api::{
    CassandraCluster, CassandraKeyspace, CassandraRole, CassandraSchedule, CassandraTask, CassandraTaskStatus,
    names::Names,
};
use ringwright_planner::declared::{Reason, Standing};

use super::{cache::Texts, watches::Cache};
use crate::{
    Error,
    context::Context,
    objects::{ByName, Kube},
    status::declared,
};

const ORPHAN_POLL: Duration = Duration::from_secs(3);

/// Tells them that their cluster does not exist. They wait, since it may be on its way.
pub(crate) async fn tell_orphans(context: &Context, cache: &Cache) {
    loop {
        tokio::time::sleep(ORPHAN_POLL).await;
        for ((namespace, name), texts) in cache.unattended() {
            let kube = Kube::new(context.client.clone(), Names::new(&namespace, &name));
            if let Err(error) = tell(&kube, texts).await {
                tracing::debug!(%error, namespace, name, "cannot tell the tasks of an absent cluster");
            }
        }
    }
}

async fn tell(kube: &Kube, texts: Arc<Texts>) -> Result<(), Error> {
    let (tasks, schedules): (ByName<CassandraTask>, ByName<CassandraSchedule>) = (texts.all()?, texts.all()?);
    let name = kube.names.resource();
    let message = format!("there is no CassandraCluster {name} in this namespace; create it, or correct the name");
    let tasks = tasks
        .values()
        .filter(|task| !task.has_ended() && task.status.as_ref().is_none_or(|status| status.message != message));
    let schedules = schedules.values().filter(|one| one.status.as_ref().is_none_or(|status| status.message != message));
    let (standing, now) = (Standing::new(Reason::Waiting, &message), SystemTime::now().into());
    let keyspaces = declared::news::<CassandraKeyspace>(&texts.all()?, |_| Some(&standing), now);
    let roles = declared::news::<CassandraRole>(&texts.all()?, |_| Some(&standing), now);
    if tasks.clone().next().is_none() && schedules.clone().next().is_none() && keyspaces.is_empty() && roles.is_empty()
    {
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
    declared::write(kube, keyspaces).await?;
    declared::write(kube, roles).await
}

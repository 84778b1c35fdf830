//! Reads the clusters. Only the resource itself is needed: whatever else fails becomes a note.

use std::{fmt::Debug, time::Duration};

use anyhow::{Context, Result, anyhow};
use k8s_openapi::NamespaceResourceScope;
use kube::{Api, Client, Resource, api::ListParams};
use ringwright_api::{CassandraCluster, CassandraKeyspace, CassandraRole, CassandraTask};
use ringwright_planner::Goal;
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use super::{Args, live::Live, sheet::Sheet};
use crate::{
    connection::clusters::{self, API_DEADLINE, plainly},
    exit::{Stop, describe},
};

const NODES_DEADLINE: Duration = Duration::from_secs(90);

pub async fn sheets(client: &Client, args: &Args) -> Result<Vec<Sheet>, Stop> {
    let namespace = (!args.all_namespaces).then(|| args.namespace.as_deref().unwrap_or(client.default_namespace()));
    let found = match namespace.zip(args.cluster.as_deref()) {
        Some((namespace, name)) => vec![clusters::get(client, namespace, name).await?],
        None => clusters::list(client, namespace).await?,
    };
    let mut sheets = Vec::new();
    for cluster in found {
        sheets.push(sheet(client, &cluster, args.keyspace.as_deref()).await);
    }
    Ok(sheets)
}

pub async fn sheet(client: &Client, cluster: &CassandraCluster, keyspace: Option<&str>) -> Sheet {
    let (tasks, declared, live) =
        tokio::join!(tasks(client, cluster), declared(client, cluster), live(client, cluster, keyspace));
    let mut sheet = Sheet::reported(cluster, tasks.as_deref().unwrap_or_default());
    let tasks = tasks.inspect_err(|error| sheet.notes.push(format!("tasks are unknown: {}", describe(error))));
    let declared =
        declared.inspect_err(|error| sheet.notes.push(format!("keyspaces and roles are unknown: {}", describe(error))));
    let (keyspaces, roles) = declared.unwrap_or_default();
    sheet.show_declared(&keyspaces, &roles);
    match live {
        Ok(live) => {
            live.show_ring(&mut sheet, &cluster.names());
            let goal = goal(client, cluster, tasks.ok()).await;
            let goal =
                goal.map(|goal| keyspaces.iter().map(CassandraKeyspace::request).fold(goal, Goal::with_keyspace));
            if let Err(error) = live.show_next(&mut sheet, &cluster.names(), goal) {
                sheet.notes.push(format!("what comes next is unknown: {}", describe(&error)));
            }
        }
        Err(error) => sheet.notes.push(format!("this is only the operator's last report: {}", describe(&error))),
    }
    sheet
}

async fn live(client: &Client, cluster: &CassandraCluster, keyspace: Option<&str>) -> Result<Live> {
    let reading = timeout(NODES_DEADLINE, ringwright_engine::overview(client.clone(), cluster, keyspace)).await;
    let (ledger, seen, overview) = reading.map_err(|_| anyhow!("the nodes take too long to answer"))??;
    Live::new(ledger, seen, overview)
}

async fn list<K>(client: &Client, namespace: &str) -> Result<Vec<K>>
where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + DeserializeOwned,
{
    let api = Api::namespaced(client.clone(), namespace);
    Ok(timeout(API_DEADLINE, api.list(&ListParams::default()))
        .await
        .context("cannot list them")?
        .map_err(plainly)?
        .items)
}

async fn declared(client: &Client, cluster: &CassandraCluster) -> Result<(Vec<CassandraKeyspace>, Vec<CassandraRole>)> {
    let names = cluster.names();
    let (mut keyspaces, mut roles) = tokio::try_join!(
        list::<CassandraKeyspace>(client, names.namespace()),
        list::<CassandraRole>(client, names.namespace())
    )?;
    keyspaces.retain(|keyspace| keyspace.spec.cluster == names.resource());
    roles.retain(|role| role.spec.cluster == names.resource());
    Ok((keyspaces, roles))
}

/// Those that have yet to end, in the order in which they run.
async fn tasks(client: &Client, cluster: &CassandraCluster) -> Result<Vec<CassandraTask>> {
    let names = cluster.names();
    let mut tasks: Vec<CassandraTask> = list(client, names.namespace()).await?;
    tasks.retain(|task| {
        task.spec.cluster == names.resource() && !task.has_ended() && task.metadata.deletion_timestamp.is_none()
    });
    tasks.sort_by_key(|task| (task.metadata.creation_timestamp.clone(), task.metadata.name.clone()));
    Ok(tasks)
}

async fn goal(client: &Client, cluster: &CassandraCluster, tasks: Option<Vec<CassandraTask>>) -> Result<Goal> {
    let fragments = timeout(API_DEADLINE, ringwright_engine::fragments(client.clone(), cluster)).await;
    let resolved = cluster.with_fragments(&fragments.context("cannot read the spec's ConfigMaps")??);
    let goal = resolved.map_err(anyhow::Error::msg)?.goal();
    Ok(tasks.iter().flatten().map(|task| task.request(cluster)).fold(goal, Goal::with_task))
}

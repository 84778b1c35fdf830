//! What happens to a cluster apart from changes of size.

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolumeClaim};
use kube::{ResourceExt, api::DeleteParams};
use ringwright_api::CassandraClusterStatus;
use serde_json::json;

use super::{
    hands, operator,
    workload::{self, Workload},
};
use crate::handle::{Handle, until};

fn hosts(status: &CassandraClusterStatus) -> Vec<Option<String>> {
    status.members.iter().map(|member| member.host_id.clone()).collect()
}

pub async fn run() -> Result<()> {
    let mut cluster = Handle::new(&operator::install().await?, "lifecycle").await?;
    cluster.edit(&json!({"clusterName": "Prod Cluster: \"ü\""}));
    cluster.manifest["spec"]["datacenters"] = json!([
        {"name": "DC_1", "racks": [{"name": "Rack_A", "size": 1}, {"name": "rack-a", "size": 1}]},
        {"name": "Zürich 2", "size": 1},
    ]);
    cluster.apply().await?;
    let created = cluster.ready().await?;
    check_names(&cluster, &created).await?;
    let mut workload = Workload::start(&cluster, "one", 1, 100).await?;
    workload.end_phase().await?;
    let (tally, claims) = (workload.stop().await?, cluster.claims().await?);

    bad_edit(&mut cluster).await?;

    let login = cluster.superuser().await?;
    for keeps_ledger in [true, false] {
        println!(
            "   deleting the resource{}, and applying it again",
            if keeps_ledger { "" } else { " and its ledger" }
        );
        hands::delete_resource(&cluster).await?;
        if !keeps_ledger {
            delete_ledger(&cluster).await?;
        }
        cluster.apply().await?;
        let returned = cluster.ready().await?;
        ensure!(hosts(&returned) == hosts(&created) && cluster.claims().await? == claims, "another cluster came back");
        ensure!(cluster.superuser().await?.expose_password() == login.expose_password(), "the password changed");
        hands::ensure_whole_ring(&cluster).await?;
        tally.ensure_intact(&cluster).await?;
    }
    reset(&mut cluster).await?;
    operator::remove(&cluster)
}

async fn delete_ledger(cluster: &Handle) -> Result<()> {
    Ok(cluster.api::<ConfigMap>().delete("shop-ledger", &DeleteParams::default()).await.map(drop)?)
}

async fn reset(cluster: &mut Handle) -> Result<()> {
    println!("   deleting the resource and its claims, and then the reset that the message names");
    hands::delete_resource(cluster).await?;
    cluster.api::<PersistentVolumeClaim>().delete_collection(&Default::default(), &Default::default()).await?;
    until("the claims to go", cluster.patience, async || Ok(cluster.claims().await?.is_empty().then_some(()))).await?;
    cluster.manifest["spec"]["datacenters"] = json!([{"name": "Zürich 2", "size": 1}]);
    cluster.apply().await?;
    ensure!(cluster.blocked("DataLost").await?.contains("delete configmap shop-ledger"), "the message lacks the reset");
    delete_ledger(cluster).await?;
    ensure!(cluster.ready().await?.size == Some(1), "no new cluster was founded");
    Ok(())
}

async fn check_names(cluster: &Handle, status: &CassandraClusterStatus) -> Result<()> {
    for (member, node) in status.members.iter().zip(workload::addresses(status)?) {
        let session = workload::login(node, &cluster.superuser().await?).await?;
        let rows = session
            .query_unpaged("SELECT cluster_name, data_center, rack FROM system.local", ())
            .await?
            .into_rows_result()?;
        let names: (&str, &str, &str) = rows.single_row()?;
        ensure!(
            names == ("Prod Cluster: \"ü\"", &*member.datacenter, &*member.rack),
            "{} calls itself {names:?}",
            member.pod
        );
    }
    println!("   both datacenters take logins, and Cassandra has every name as written");
    Ok(())
}

async fn bad_edit(cluster: &mut Handle) -> Result<()> {
    println!(
        "   giving a setting a value that Cassandra refuses, and then correcting it along with new management credentials"
    );
    let (good, before) = (cluster.manifest.clone(), cluster.pods().await?);
    let replaced = async |cluster: &Handle| -> Result<usize> {
        Ok(cluster.pods().await?.iter().filter(|pod| before.iter().all(|old| old.uid() != pod.uid())).count())
    };
    cluster.edit(&json!({"rollout": {"trial": false}, "config": {"cassandraYaml": {"concurrent_reads": 1}}}));
    cluster.apply().await?;
    let message = cluster.blocked("PodCannotStart").await?;
    ensure!(message.contains("concurrent_reads must be"), "the message lacks Cassandra's complaint: {message}");
    ensure!(replaced(cluster).await? == 1, "the bad edit should reach exactly one pod");

    cluster.manifest = good;
    cluster.supply_secret("rotated", "ops", "a-new-password").await?;
    cluster.edit(&json!({"management": {"secretName": "rotated"}}));
    cluster.edit(&json!({"config": {"cassandraYaml": {"concurrent_reads": 8}}}));
    cluster.apply().await?;
    cluster.ready().await?;
    ensure!(replaced(cluster).await? == before.len(), "the correction should reach every pod");
    Ok(())
}

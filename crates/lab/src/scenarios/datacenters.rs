//! A datacenter that comes and goes, and one that joins a ring which the operator did not create.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::Service;
use ringwright_node::Credentials;
use scylla::client::session::Session;
use serde_json::json;

use super::{
    hands, operator, outsider,
    workload::{self, Workload},
};
use crate::handle::Handle;

pub async fn run() -> Result<()> {
    let client = operator::install().await?;
    add_and_remove(Handle::new(&client, "datacenters").await?).await?;
    join_as_guest(Handle::new(&client, "guest").await?).await
}

async fn alter(session: &Session, keyspace: &str, factors: &str) -> Result<()> {
    let statement =
        format!("ALTER KEYSPACE {keyspace} WITH replication = {{'class': 'NetworkTopologyStrategy', {factors}}}");
    session.query_unpaged(statement, ()).await?;
    Ok(())
}

/// As `name:factor,...`.
async fn replication(session: &Session, keyspace: &str) -> Result<String> {
    let query = "SELECT replication FROM system_schema.keyspaces WHERE keyspace_name = ?";
    let (mut options,): (BTreeMap<String, String>,) =
        session.query_unpaged(query, (keyspace,)).await?.into_rows_result()?.single_row()?;
    options.remove("class");
    Ok(options.iter().map(|(name, factor)| format!("{name}:{factor}")).collect::<Vec<_>>().join(","))
}

async fn ensure_system_keyspaces(session: &Session, expected: &str) -> Result<()> {
    for keyspace in ["system_auth", "system_distributed", "system_traces"] {
        let found = replication(session, keyspace).await?;
        ensure!(found == expected, "{keyspace} is replicated as {found}, not {expected}");
    }
    Ok(())
}

async fn add_and_remove(mut cluster: Handle) -> Result<()> {
    cluster.resize(2).await?;
    let mut workload = Workload::light(&cluster, "listed", 2).await?;
    let mut unlisted = Workload::light(&cluster, "unlisted", 2).await?;
    unlisted.end_phase().await?;
    let (unlisted, session) = (unlisted.stop().await?, workload::connect(&cluster).await?);

    println!("   adding a datacenter of one node, with one keyspace on its list");
    let alone = cluster.manifest["spec"]["datacenters"].clone();
    cluster.manifest["spec"]["datacenters"] =
        json!([alone[0], {"name": "dc2", "size": 1, "keyspaces": [{"name": "listed"}]}]);
    cluster.resize(2).await?;
    ensure_system_keyspaces(&session, "dc1:2,dc2:1").await?;
    let there = workload::connect_to(&cluster, "dc2").await?;
    workload.end_phase().await?;
    let so_far = workload.so_far();
    // The newest rows reach the other datacenter just after they are acknowledged.
    tokio::time::sleep(std::time::Duration::from_secs(2)).await;
    ensure!(so_far.missing_from(&there).await? == 0, "the new datacenter is Ready without all rows");

    alter(&session, "unlisted", "'dc1': 2, 'dc2': 1").await?;
    let before = unlisted.missing_from(&there).await?;
    hands::task(&cluster, "rebuild", "--datacenter dc2 --source-datacenter dc1 --keyspace unlisted").await?;
    let after = unlisted.missing_from(&there).await?;
    println!(
        "   dc2 has all {} listed rows; of another keyspace it lacked {before}, and after a rebuild task {after}",
        so_far.acknowledged.len()
    );
    ensure!(before > 0 && after == 0, "the rebuild task had no effect");

    println!("   removing it");
    cluster.manifest["spec"]["datacenters"] = alone;
    cluster.apply().await?;
    ensure!(cluster.blocked("ReplicationFactor").await?.contains("listed"), "the message lacks the keyspace");
    for keyspace in ["listed", "unlisted"] {
        alter(&session, keyspace, "'dc1': 2, 'dc2': 0").await?;
    }
    ensure!(cluster.ready().await?.size == Some(2), "the datacenter is still there");
    ensure_system_keyspaces(&session, "dc1:2").await?;
    ensure!(cluster.api::<Service>().get_opt("shop-dc2").await?.is_none(), "its Service is still there");
    hands::ensure_whole_ring(&cluster).await?;
    workload.stop().await?.ensure_intact(&cluster).await?;
    operator::remove(&cluster)
}

async fn join_as_guest(mut cluster: Handle) -> Result<()> {
    println!("   joining a ring that was started by hand, through a name that does not resolve at first");
    let (node, default) = (outsider::start(&cluster).await?, Credentials::new("cassandra", "cassandra"));
    let theirs = workload::login(node, &default).await?;
    theirs
        .query_unpaged("CREATE ROLE admin WITH SUPERUSER = true AND LOGIN = true AND PASSWORD = 'theirs'", ())
        .await?;
    alter(&theirs, "system_auth", &format!("'{}': 1", outsider::DATACENTER)).await?;
    workload::create_table(&theirs, "old", 1).await?;
    let mut workload =
        Workload::through(workload::login(node, &default).await?, None, "old", 100, workload::LIGHT_RATE).await?;

    cluster.supply_secret("admin", "admin", "theirs").await?;
    let seed = format!("legacy.{}.svc", cluster.namespace);
    cluster.edit(&json!({"clusterName": outsider::CLUSTER, "extraSeeds": [seed], "authentication": {"superuserSecretName": "admin"}}));
    // Their node has to be told of our datacenter, and has no TLS.
    cluster.edit(&json!({"tls": {"allowPlainClients": true}}));
    cluster.manifest["spec"]["datacenters"] = json!([{"name": "dc1", "size": 2, "keyspaces": [{"name": "old"}]}]);
    cluster.apply().await?;
    let waits = |status: &ringwright_api::CassandraClusterStatus| {
        status.condition("Ready").is_some_and(|ready| ready.message.contains("extraSeeds"))
    };
    cluster.wait("the first node to wait for its seed", waits).await?;
    outsider::publish(&cluster).await?;
    cluster.ready().await?;
    println!("   {}", cluster.condition("Exposed", "InternodeOpen").await?);

    workload.end_phase().await?;
    let tally = workload.stop().await?;
    tokio::time::sleep(std::time::Duration::from_secs(2)).await;
    tally.ensure_intact(&cluster).await?;
    workload::login(node, &default).await?;
    let found = [
        replication(&theirs, "system_auth").await?,
        replication(&theirs, "old").await?,
        replication(&theirs, "system_traces").await?,
    ];
    ensure!(found == ["dc1:2,legacy:1", "dc1:2,legacy:1", "replication_factor:2"], "the keyspaces are {found:?}");
    println!("   their default role still logs in, and their datacenter is in every keyspace that it was");
    operator::remove(&cluster)
}

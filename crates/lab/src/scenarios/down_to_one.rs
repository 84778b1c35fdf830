//! The sizes at which Cassandra's own keyspaces object, and logins are easily lost.

use anyhow::{Context, Result, ensure};
use ringwright_node::Credentials;

use super::{
    operator,
    workload::{self, Workload},
};
use crate::handle::Handle;

pub async fn run() -> Result<()> {
    let mut cluster = Handle::new(&operator::install().await?, "down-to-one").await?;
    cluster.resize(3).await?;
    let session = workload::connect(&cluster).await?;
    session.query_unpaged("CREATE ROLE app WITH LOGIN = true AND PASSWORD = 'made-at-three'", ()).await?;
    let mut workload = Workload::start(&cluster, "one", 1, 100).await?;
    workload.end_phase().await?;
    let tally = workload.stop().await?;

    println!("   to 2 nodes, which an RF 3 keyspace forbids until it is dropped");
    workload::create_table(&session, "orders", 3).await?;
    cluster.set_size(2);
    cluster.apply().await?;
    let message = cluster.blocked("ReplicationFactor").await?;
    ensure!(message.contains("orders"), "the message lacks the keyspace: {message}");
    session.query_unpaged("DROP KEYSPACE orders", ()).await?;

    for size in [2, 1, 3] {
        let nodes = workload::addresses(&cluster.resize(size).await?)?;
        ensure!(nodes.len() == size as usize, "the cluster has {} members, not {size}", nodes.len());
        for node in nodes {
            workload::login(node, &Credentials::new("app", "made-at-three")).await.context("the user's role")?;
            workload::ensure_refused(node, &Credentials::new("cassandra", "cassandra")).await?;
            let session = workload::login(node, &cluster.superuser().await?).await.context("the superuser")?;
            let query = "SELECT replication FROM system_schema.keyspaces WHERE keyspace_name = 'system_auth'";
            let (replication,): (std::collections::HashMap<String, String>,) =
                session.query_unpaged(query, ()).await?.into_rows_result()?.single_row()?;
            ensure!(
                replication.get("dc1") == Some(&size.to_string()),
                "system_auth has {replication:?} at size {size}"
            );
        }
        println!("   at {size} node(s), every node takes both logins and refuses the default one");
        tally.ensure_intact(&cluster).await?;
    }
    operator::remove(&cluster)
}

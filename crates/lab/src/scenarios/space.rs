//! A shrink that does not fit.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use super::{evidence, hands, operator, workload::Workload};
use crate::handle::Handle;

const RECEIVER: &str = "shop-dc1-a-0";
const BALLAST: &str = "/var/lib/cassandra/ballast";
/// Enough for Cassandra's own small writes, and well short of the other node's data.
const LEFT_FREE_MIB: u64 = 8;

pub async fn run() -> Result<()> {
    let mut cluster = Handle::new(&operator::install().await?, "space").await?;
    let small = json!({"memtable_heap_space": "8MiB", "min_free_space_per_drive": "1MiB"});
    cluster.edit(&json!({"storage": {"size": "200M"}, "config": {"cassandraYaml": small}}));
    cluster.resize(2).await?;
    let mut workload = Workload::start(&cluster, "one", 1, 40_000).await?;
    workload.end_phase().await?;
    let tally = workload.stop().await?;
    // Compactions of what was just flushed need room too.
    tokio::time::sleep(Duration::from_secs(5)).await;

    let df = hands::in_pod(&cluster, RECEIVER, "df -Pm /var/lib/cassandra")?;
    let free: u64 = df.split_whitespace().nth_back(2).context("df printed too little")?.parse()?;
    hands::in_pod(
        &cluster,
        RECEIVER,
        &format!("dd if=/dev/zero of={BALLAST} bs=1M count={}", free.saturating_sub(LEFT_FREE_MIB)),
    )?;

    let since = Timestamp::now();
    cluster.set_size(1);
    cluster.apply().await?;
    let message = cluster.blocked("DiskSpace").await?;
    ensure!(
        message.contains("dc1-a-0 has") && message.contains("bytes"),
        "the message lacks the node or the bytes: {message}"
    );
    tokio::time::sleep(Duration::from_secs(10)).await;
    let taken = evidence::steps_taken(&cluster.namespace, since)?;
    ensure!(taken.is_empty() && cluster.pods().await?.len() == 2, "steps were taken while blocked: {taken:?}");

    println!("   freeing the space");
    hands::in_pod(&cluster, RECEIVER, &format!("rm {BALLAST}"))?;
    ensure!(cluster.ready().await?.size == Some(1), "the shrink did not resume");
    tally.ensure_intact(&cluster).await?;
    operator::remove(&cluster)
}

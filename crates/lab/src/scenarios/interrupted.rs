//! A decommission that is interrupted after one receiver has all of its share. Cassandra would skip that share the
//! second time, and with it every write that the leaver took in between.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::api::DeleteParams;
use serde_json::json;

use super::{
    evidence, operator,
    workload::{self, Workload},
};
use crate::handle::{Handle, until};

const LEAVER: &str = "shop-dc1-c-0";
/// At the rate set below, this keeps one of the two streams open for as many seconds.
const SLOW_MIB: i32 = 10;

pub async fn run() -> Result<()> {
    let mut cluster = Handle::new(&operator::install().await?, "interrupted").await?;
    let slow = json!({"stream_throughput_outbound": "1MiB/s", "stream_entire_sstables": false, "num_tokens": 16});
    cluster.edit(&json!({"config": {"cassandraYaml": slow}}));
    let leaver = *workload::addresses(&cluster.resize(3).await?)?.last().context("there is no member")?;
    let mut workload = Workload::start(&cluster, "one", 1, 100).await?;
    put_large_partition_on(&cluster, leaver, SLOW_MIB).await?;

    cluster.set_size(2);
    cluster.apply().await?;
    let logged = |sign: &str| -> Result<Vec<_>> {
        let lines = evidence::cassandra_log(&cluster.namespace)?
            .into_iter()
            .filter(|(_, pod, line)| pod == LEAVER && line.contains(sign));
        Ok(lines.map(|(time, ..)| time).collect())
    };
    let patience = Duration::from_secs(120);
    let began = until("the decommission", patience, async || Ok(logged("LEAVING: sleeping")?.pop())).await?;
    until("one stream to end", patience, async || Ok(logged("is complete")?.into_iter().find(|time| *time > began)))
        .await?;
    ensure!(logged("Announcing that I have left")?.is_empty(), "both streams ended before the leaver could be evicted");
    println!("   evicting {LEAVER}, with one of its streams complete");
    cluster.api::<Pod>().delete(LEAVER, &DeleteParams::default().grace_period(2)).await?;

    ensure!(cluster.ready().await?.size == Some(2), "the shrink did not finish");
    ensure!(logged("LEAVING: sleeping")?.len() >= 2, "the decommission was not run again");
    workload.end_phase().await?;
    let tally = workload.stop().await?;
    let lost = tally.lost(&cluster).await?;
    // At RF 1, requests have to fail while the leaver is down.
    println!("   acknowledged {}, lost {lost}, failed requests {}", tally.acknowledged.len(), tally.failures.len());
    ensure!(lost == 0, "{lost} acknowledged rows are lost");
    operator::remove(&cluster)
}

/// One partition goes to one receiver, so the other receiver's stream ends first.
pub async fn put_large_partition_on(cluster: &Handle, node: std::net::IpAddr, mebibytes: i32) -> Result<()> {
    let session = workload::connect(cluster).await?;
    session
        .query_unpaged("CREATE TABLE one.large (id bigint, part int, value blob, PRIMARY KEY (id, part))", ())
        .await?;
    session.refresh_metadata().await?;
    let ring = session.get_cluster_state();
    let is_there = |id: &i64| {
        ring.get_endpoints("one", "large", &(id,))
            .is_ok_and(|all| all.iter().any(|(replica, _)| replica.address.ip() == node))
    };
    let id = (0..1000).find(is_there).context("the leaver owns none of the keys")?;
    for part in 0..mebibytes {
        session
            .query_unpaged(
                "INSERT INTO one.large (id, part, value) VALUES (?, ?, ?)",
                (id, part, workload::value(part.into(), 1 << 20)),
            )
            .await?;
    }
    Ok(())
}

//! Racks that come and go, and one that restarts as a whole.

use anyhow::{Result, ensure};
use k8s_openapi::{api::apps::v1::StatefulSet, jiff::Timestamp};
use serde_json::json;

use super::{evidence, hands, operator, workload::Workload};
use crate::handle::Handle;

pub async fn run() -> Result<()> {
    let mut cluster = Handle::new(&operator::install().await?, "racks").await?;
    cluster.resize(3).await?;
    let workload = Workload::light(&cluster, "three", 3).await?;
    let three = cluster.manifest["spec"]["datacenters"][0]["racks"].clone();
    let set_racks = |cluster: &mut Handle, racks| cluster.manifest["spec"]["datacenters"][0]["racks"] = racks;

    println!("   adding a rack at the front of the list");
    let pods = cluster.pod_uids().await?;
    set_racks(&mut cluster, json!([{"name": "d"}, three[2], three[0], three[1]]));
    cluster.resize(4).await?;
    ensure!(
        cluster.hosts().await?.contains_key("shop-dc1-d-0") && cluster.kept(&pods).await? == 3,
        "only the new rack should change"
    );

    set_racks(&mut cluster, json!([{"name": "e"}, three[0], three[1], three[2]]));
    cluster.apply().await?;
    cluster.blocked("ImmutableField").await?;

    println!("   removing it at the same size");
    set_racks(&mut cluster, three);
    cluster.edit(&json!({"rollout": {"parallelism": "Rack"}}));
    cluster.resize(4).await?;
    ensure!(
        cluster.api::<StatefulSet>().get_opt("shop-dc1-d").await?.is_none(),
        "the rack's StatefulSet is still there"
    );
    ensure!(cluster.claims().await?.iter().all(|(name, _)| !name.contains("-d-")), "the rack's claims are still there");

    println!("   restarting a rack of two at once");
    let since = Timestamp::now();
    hands::task(&cluster, "restart", "--rack a").await?;
    let log = evidence::cassandra_log(&cluster.namespace)?;
    let times = |sign: &str| {
        log.iter()
            .filter(|(time, _, line)| *time >= since && line.contains(sign))
            .map(|(time, ..)| *time)
            .collect::<Vec<_>>()
    };
    let (stops, starts) = (times("Announcing shutdown"), times("starting Cassandra"));
    ensure!(stops.len() == 2 && stops.iter().max() < starts.iter().min(), "both should stop before either starts");
    cluster.ready().await?;
    hands::ensure_whole_ring(&cluster).await?;
    workload.stop().await?.ensure_intact(&cluster).await?;
    operator::remove(&cluster)
}

//! Stops and starts, with every address changed or swapped.

use std::time::Duration;

use anyhow::{Result, ensure};
use k8s_openapi::jiff::Timestamp;
use rustix::process::{Signal, kill_process};
use serde_json::json;

use super::{
    hands::{self, Cordon, give_out_next, restarts},
    operator,
    workload::Workload,
};
use crate::handle::{Handle, until};

const PODS: [&str; 3] = ["shop-dc1-a-0", "shop-dc1-b-0", "shop-dc1-c-0"];
const CLASH: &str = "another member's last address";
/// Many times what a usual liveness probe would bear, at the readiness probe's period.
const SLOW_START: Duration = Duration::from_secs(40);

pub async fn run() -> Result<()> {
    let mut cluster = Handle::new(&operator::install().await?, "cold-start").await?;
    cluster.resize(3).await?;
    let hosts = cluster.hosts().await?;
    let mut workload = Workload::light(&cluster, "three", 3).await?;
    workload.end_phase().await?;
    let [a, b, c] = PODS;

    println!("   stopping, and starting with the first pod at another member's address and no peer up");
    let (taken, since) = (hands::address(&cluster, b).await?, Timestamp::now());
    cluster.edit(&json!({"stopped": true}));
    cluster.apply().await?;
    cluster.wait("Stopped", |status| status.condition("Ready").is_some_and(|ready| ready.reason == "Stopped")).await?;
    ensure!(cluster.pods().await?.is_empty(), "a stopped cluster has pods");
    let cordon = Cordon::around("worker2 worker3")?;
    give_out_next(taken)?;
    cluster.edit(&json!({"stopped": false}));
    cluster.apply().await?;
    hands::await_log(&cluster, a, CLASH, since).await?;
    drop(cordon);
    cluster.ready().await?;

    println!("   two pods restart, one at the other's address, with a peer up");
    let (taken, pods, since) = (hands::address(&cluster, b).await?, cluster.pod_uids().await?, Timestamp::now());
    let cordon = Cordon::around("worker2 worker3")?;
    tokio::try_join!(hands::delete_pod(&cluster, b), hands::delete_pod(&cluster, c))?;
    until("both to go", cluster.patience, async || Ok((cluster.kept(&pods).await? == 1).then_some(()))).await?;
    give_out_next(taken)?;
    crate::command::run_line("kubectl uncordon worker3")?;
    hands::await_log(&cluster, c, CLASH, since).await?;
    drop(cordon);
    cluster.ready().await?;

    println!("   every pod is deleted at once; one then starts slowly, and one crashes as it starts");
    let pods = cluster.pod_uids().await?;
    futures::future::try_join_all(PODS.map(|pod| hands::delete_pod(&cluster, pod))).await?;
    until("all to go", cluster.patience, async || Ok((cluster.kept(&pods).await? == 0).then_some(()))).await?;
    let (slow, _) = tokio::try_join!(
        hands::signal_cassandra(&cluster, a, Signal::STOP),
        hands::signal_cassandra(&cluster, b, Signal::KILL)
    )?;
    tokio::time::sleep(SLOW_START).await;
    kill_process(slow, Signal::CONT)?;
    cluster.ready().await?;
    ensure!(
        (restarts(&cluster, a).await?, restarts(&cluster, b).await?) == (0, 1),
        "only the crashed container should restart"
    );

    ensure!(cluster.hosts().await? == hosts, "other members came back");
    hands::ensure_whole_ring(&cluster).await?;
    workload.end_phase().await?;
    workload.stop().await?.ensure_kept(&cluster).await?;
    operator::remove(&cluster)
}

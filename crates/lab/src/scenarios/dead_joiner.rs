//! A joiner that dies while one member is frozen. That member's timer for forgetting it is then out of step.

use std::time::Duration;

use anyhow::{Result, ensure};
use k8s_openapi::jiff::Timestamp;
use rustix::process::Signal;

use super::{
    evidence,
    hands::{self, Frozen},
    operator,
    workload::Workload,
};
use crate::handle::Handle;

const JOINER: &str = "shop-dc1-a-1";
const SLEEPER: &str = "shop-dc1-b-0";
/// Half of the time for which the lab's members remember a dead joiner.
const SLEEP: Duration = Duration::from_secs(20);

pub async fn run() -> Result<()> {
    let mut cluster = Handle::new(&operator::install().await?, "dead-joiner").await?;
    cluster.resize(3).await?;
    let mut workload = Workload::light(&cluster, "three", 3).await?;
    workload.end_phase().await?;

    let since = Timestamp::now();
    cluster.set_size(4);
    cluster.apply().await?;
    hands::await_log(&cluster, JOINER, "JOINING: sleeping", since).await?;
    println!("   freezing {SLEEPER}, and killing {JOINER}");
    let sleeper = Frozen::new(hands::signal_cassandra(&cluster, SLEEPER, Signal::STOP).await?)?;
    // On waking it hears of heartbeats that it has missed, and takes them for new.
    tokio::time::sleep(Duration::from_secs(2)).await;
    hands::signal_cassandra(&cluster, JOINER, Signal::KILL).await?;
    tokio::time::sleep(SLEEP).await;
    drop(sleeper);

    ensure!(cluster.ready().await?.size == Some(4), "the join did not finish");
    let log = evidence::cassandra_log(&cluster.namespace)?;
    let assassinations = log.iter().filter(|(_, _, line)| line.contains("Finished assassinating")).count();
    ensure!(assassinations > 0, "the members forgot the joiner by themselves, so nothing was shown");
    hands::ensure_whole_ring(&cluster).await?;

    println!("   restarting {SLEEPER} and shrinking, with the assassinated address still in gossip");
    hands::delete_pod(&cluster, SLEEPER).await?;
    hands::recovery(&cluster).await?;
    cluster.resize(3).await?;
    hands::ensure_whole_ring(&cluster).await?;
    workload.stop().await?.ensure_kept(&cluster).await?;
    operator::remove(&cluster)
}

//! The operator's main job, start to end.

use std::{process::ExitCode, time::Duration};

use anyhow::{Result, ensure};

use super::{evidence, operator, workload::Workload};
use crate::handle::{Handle, until};

pub async fn run() -> Result<ExitCode> {
    println!("1/6 Installing the operator");
    let mut cluster = Handle::new(&operator::install().await?, "demo").await?;

    println!("2/6 Creating 3 nodes in 3 racks");
    cluster.resize(3).await?;
    let mut workload = Workload::start(&cluster, "shop", 3, 100).await?;
    println!("   {} writes at LOCAL_QUORUM with RF 3; they go on from here", workload.end_phase().await?);

    println!("3/6 Growing to 5");
    ensure!(cluster.resize(5).await?.up == Some(5), "the cluster is Ready, but not with 5 nodes");
    println!("   {} writes meanwhile", workload.end_phase().await?);

    println!("4/6 Shrinking to 3, and killing the operator during a decommission");
    cluster.set_size(3);
    cluster.apply().await?;
    kill_operator_during_decommission(&cluster).await?;
    ensure!(cluster.ready().await?.size == Some(3), "the cluster is Ready, but not with 3 nodes");
    println!("   {} writes meanwhile", workload.end_phase().await?);

    println!("5/6 Reading back every acknowledged row");
    let tally = workload.stop().await?;
    let lost = tally.lost(&cluster).await?;
    if let Some(error) = tally.failures.first() {
        println!("   the first failed request: {error}");
    }

    println!("6/6 Tearing down");
    operator::remove(&cluster)?;
    println!("acknowledged {}, lost {lost}, failed requests {}", tally.acknowledged.len(), tally.failures.len());
    Ok(if lost == 0 && tally.few_failed() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn kill_operator_during_decommission(cluster: &Handle) -> Result<()> {
    let who_logged = |sign: &str| -> Result<Option<String>> {
        Ok(evidence::cassandra_log(&cluster.namespace)?
            .into_iter()
            .find(|(_, _, line)| line.contains(sign))
            .map(|(_, pod, _)| pod))
    };
    let leaver =
        until("a decommission to begin", Duration::from_secs(120), async || who_logged("LEAVING: sleeping")).await?;
    let killed = operator::kill()?;
    ensure!(
        who_logged("Announcing that I have left")?.is_none(),
        "the decommission ended before the operator was killed"
    );
    println!("   sent SIGKILL to the operator while {leaver} is leaving");
    operator::await_successor(killed).await
}

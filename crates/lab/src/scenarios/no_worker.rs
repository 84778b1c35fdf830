//! A replacement whose pod has no worker, and what goes on meanwhile.

use anyhow::{Result, ensure};
use rustix::process::Signal;
use serde_json::json;

use super::{
    hands::{self, Cordon},
    operator,
    workload::Workload,
};
use crate::handle::Handle;

const WIPED: &str = "shop-dc1-a-0";
const UNPLACED: &str = "shop-dc1-c-0";

pub async fn run() -> Result<()> {
    let mut cluster = Handle::new(&operator::install().await?, "no-worker").await?;
    cluster.resize(3).await?;
    // With two of three replicas lost no write could be acknowledged, so they all come first.
    let mut workload = Workload::light(&cluster, "three", 3).await?;
    workload.end_phase().await?;
    let written = workload.stop().await?;

    println!("   a disk is lost while a replacement has no worker");
    let (_, cordon) = replace_with_no_worker(&cluster, "first").await?;
    let (old, volume) =
        (cluster.hosts().await?[WIPED].clone(), hands::volume(&cluster, &format!("data-{WIPED}")).await?);
    hands::wipe(&volume, hands::signal_cassandra(&cluster, WIPED, Signal::STOP).await?)?;
    cluster
        .wait("the wiped member to be replaced", |status| {
            let mut hosts =
                status.members.iter().filter(|member| member.pod == WIPED).flat_map(|member| &member.host_id);
            status.up == Some(2) && hosts.any(|host| *host != old)
        })
        .await?;
    cluster.blocked("PodCannotStart").await?;
    drop(cordon);
    cluster.succeeded("first").await?;
    cluster.ready().await?;
    hands::ensure_whole_ring(&cluster).await?;

    println!("   such a member is removed instead");
    let (host, cordon) = replace_with_no_worker(&cluster, "second").await?;
    cluster.submit("remove", json!({"operation": "removenode", "hostId": host})).await?;
    cluster.succeeded("remove").await?;
    ensure!(hands::ledger(&cluster).await?.replacement().is_none(), "the removal did not end the replacement");
    drop(cordon);
    ensure!(cluster.ready().await?.up == Some(3), "the slot has no fresh node");
    hands::ensure_whole_ring(&cluster).await?;
    written.ensure_kept(&cluster).await?;
    operator::remove(&cluster)
}

/// Returns the host that has been given up.
async fn replace_with_no_worker(cluster: &Handle, task: &str) -> Result<(String, Cordon)> {
    let (host, cordon) = (cluster.hosts().await?[UNPLACED].clone(), Cordon::around("worker3")?);
    cluster.submit(task, json!({"operation": "replace", "hostId": host})).await?;
    println!("   {}", cluster.blocked("PodCannotStart").await?);
    Ok((host, cordon))
}

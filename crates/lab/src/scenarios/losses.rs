//! Members that are lost at the worst moments, where it takes the real Cassandra to show the way on.

use anyhow::{Result, ensure};
use k8s_openapi::{api::core::v1::Pod, jiff::Timestamp};
use kube::api::DeleteParams;
use rustix::process::Signal;
use serde_json::json;

use super::{
    evidence,
    hands::{self, DeadWorker, versions},
    operator,
    workload::{self, Workload},
};
use crate::{
    handle::{Handle, until},
    lab::{self, CASSANDRA_VERSION as NEW, OLD_CASSANDRA_VERSION as OLD},
};

const FIRST: &str = "shop-dc1-a-0";
const SECOND: &str = "shop-dc1-b-0";
const CANARY: &str = "shop-dc1-c-0";

pub async fn run() -> Result<()> {
    lab::load_cassandra(OLD)?;
    let mut cluster = Handle::new(&operator::install().await?, "losses").await?;
    cluster.edit(&json!({"version": OLD}));
    cluster.resize(3).await?;
    let mut workload = Workload::light(&cluster, "three", 3).await?;
    workload.end_phase().await?;

    cluster.edit(&json!({"version": NEW, "rollout": {"canary": 1}}));
    cluster.apply().await?;
    cluster.blocked("RolloutPaused").await?;
    ensure!(versions(&cluster).await? == [OLD, OLD, NEW], "exactly the canary should run {NEW}");
    println!("   wiping the only member that runs {NEW}");
    lose(&cluster, CANARY).await?;
    ensure!(versions(&cluster).await? == [OLD; 3], "its successor could get the schema only from {OLD}");

    cluster.edit(&json!({"rollout": {"canary": 2}}));
    cluster.apply().await?;
    cluster.blocked("RolloutPaused").await?;
    let mixed = versions(&cluster).await?;
    ensure!(mixed[0] == OLD && mixed[2] == NEW, "the members run {mixed:?}");
    println!("   wiping a member, beside one of each version");
    lose(&cluster, SECOND).await?;
    ensure!(versions(&cluster).await? == [OLD, NEW, NEW], "its successor should run {NEW}");
    cluster.manifest["spec"]["rollout"] = json!({});
    cluster.resize(3).await?;
    ensure!(versions(&cluster).await? == [NEW; 3], "the upgrade did not end");
    hands::ensure_whole_ring(&cluster).await?;

    move_a_receiver(&cluster).await?;
    workload.stop().await?.ensure_kept(&cluster).await?;
    operator::remove(&cluster)
}

async fn lose(cluster: &Handle, pod: &str) -> Result<()> {
    let (old, volume) = (cluster.hosts().await?[pod].clone(), hands::volume(cluster, &format!("data-{pod}")).await?);
    hands::wipe(&volume, hands::signal_cassandra(cluster, pod, Signal::STOP).await?)?;
    cluster
        .wait("a replacement, and the rollout to pause again", |status| {
            let mut hosts = status.members.iter().filter(|member| member.pod == pod).flat_map(|member| &member.host_id);
            let is_paused = status.condition("Blocked").is_some_and(|blocked| blocked.reason == "RolloutPaused");
            status.up == Some(3) && hosts.any(|host| *host != old) && is_paused
        })
        .await
        .map(drop)
}

/// The member that leads a removal waits for word from the addresses that the receivers had at its start.
async fn move_a_receiver(cluster: &Handle) -> Result<()> {
    println!("   removing a dead member, while a receiver comes back at another address");
    // With two replicas in three racks, the removal has ranges to copy.
    workload::create_table(&workload::connect(cluster).await?, "two", 2).await?;
    let (dead, address) = (cluster.hosts().await?[CANARY].clone(), hands::address(cluster, SECOND).await?);
    let (pods, since) = (cluster.pod_uids().await?, Timestamp::now());
    let worker = DeadWorker::under(cluster, CANARY).await?;
    cluster.submit("remove", json!({"operation": "removenode", "hostId": dead})).await?;
    hands::await_log(cluster, FIRST, "Removing host", since).await?;
    hands::signal_cassandra(cluster, SECOND, Signal::KILL).await?;
    cluster.api::<Pod>().delete(SECOND, &DeleteParams::default().grace_period(1)).await?;

    cluster.succeeded("remove").await?;
    ensure!(hands::address(cluster, SECOND).await? != address, "the receiver kept its address");
    let is_forced = |(_, pod, line): &(_, String, String)| pod == FIRST && line.contains("Removal not confirmed for");
    ensure!(evidence::cassandra_log(&cluster.namespace)?.iter().any(is_forced), "the removal did not hang");
    println!("   it hung, and was ended after {} s", Timestamp::now().duration_since(since).as_secs());
    let is_gone = async || Ok((cluster.kept(&pods).await? == 1).then_some(()));
    until("the dead worker's pod to go", cluster.patience, is_gone).await?;
    drop(worker);
    cluster.ready().await?;
    ensure!(cluster.hosts().await?[CANARY] != dead, "the slot has no fresh node");
    hands::ensure_whole_ring(cluster).await
}

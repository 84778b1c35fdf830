//! The operator's own life: installed by Helm, its leader killed during a join, and upgraded under a running cluster.

mod release;
mod second_build;

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use k8s_openapi::{api::core::v1::Pod, jiff::Timestamp};
use kube::ResourceExt;
use serde_json::json;

pub use self::release::CHART;
use self::second_build::{FIRST, Marks, SECOND};
use super::{evidence, hands, operator, workload::Workload};
use crate::{
    handle::{Handle, until},
    lab, tools,
};

const FOURTH: &str = "shop-dc1-a-1";

/// Fetches what cannot be fetched inside the lab.
pub fn prepare() -> Result<()> {
    tools::helm().map(drop)
}

pub async fn run() -> Result<()> {
    operator::uninstall()?;
    let mut cluster = Handle::new(&lab::client().await?, "install").await?;
    release::install(&cluster.namespace)?;
    second_build::load()?;
    cluster.resize(3).await?;
    let mut workloads =
        [Workload::start(&cluster, "three", 3, 100).await?, Workload::start(&cluster, "one", 1, 100).await?];

    kill_leader_during_join(&mut cluster).await?;
    let pods = lives(&cluster).await?;
    let leader = upgrade(&cluster).await?;
    ensure!(lives(&cluster).await? == pods, "the upgrade restarted a database pod");
    ensure!(count(&cluster, &FIRST).await? == 4, "every pod should still be of the first build");
    println!("   all 4 database pods are untouched; shrinking with their launchers");

    let since = Timestamp::now();
    ensure!(cluster.resize(3).await?.size == Some(3), "the shrink did not finish");
    let steps = evidence::steps_taken(&cluster.namespace, since)?;
    ensure!(steps.contains(&format!("decommission {FOURTH}")), "the steps were {steps:?}");
    let mut remaining = pods;
    remaining.remove(FOURTH);
    ensure!(lives(&cluster).await? == remaining, "the shrink restarted a database pod");
    for workload in &mut workloads {
        workload.end_phase().await?;
    }
    for workload in workloads {
        workload.stop().await?.ensure_intact(&cluster).await?;
    }

    // This also proves that the two builds differ.
    println!("   an edit, with a canary of one");
    cluster.edit(&json!({"config": {"cassandraYaml": {"tombstone_warn_threshold": 1111}}, "rollout": {"canary": 1}}));
    cluster.apply().await?;
    cluster.blocked("RolloutPaused").await?;
    let builds = (count(&cluster, &FIRST).await?, count(&cluster, &SECOND).await?);
    ensure!(builds == (2, 1), "only the canary should have the new launcher and default, but the split is {builds:?}");
    hands::ensure_whole_ring(&cluster).await?;
    release::ensure_alerts_have_metrics(&leader)?;
    release::ensure_untroubled(&leader)?;

    release::uninstall()?;
    ensure!(cluster.status().await?.is_some(), "uninstalling took the cluster with it");
    operator::remove(&cluster)?;
    operator::uninstall()
}

async fn kill_leader_during_join(cluster: &mut Handle) -> Result<()> {
    let (leader, replicas) = (release::leader(&[]).await?, release::replicas()?);
    ensure!(replicas.len() == 2, "the replicas are {replicas:?}");
    for pod in &replicas {
        let gauge = release::metric(pod, "ringwright_leader")?;
        ensure!(gauge == f64::from(*pod == leader), "{pod} has ringwright_leader {gauge}, and {leader} the Lease");
        release::ensure_untroubled(pod)?;
    }

    let since = Timestamp::now();
    cluster.set_size(4);
    cluster.apply().await?;
    hands::await_log(cluster, FOURTH, "JOINING", since).await?;
    release::kill(&leader)?;
    let killed = Instant::now();
    let log = evidence::cassandra_log(&cluster.namespace)?;
    let has_joined = log.iter().any(|(_, pod, line)| pod == FOURTH && line.contains("Startup complete"));
    ensure!(!has_joined, "the join ended before the leader was killed");

    let successor = release::leader(std::slice::from_ref(&leader)).await?;
    println!("   killed {leader} while {FOURTH} joins; {successor} leads {} s later", killed.elapsed().as_secs());
    ensure!(cluster.ready().await?.size == Some(4), "the growth did not finish");
    hands::await_log(cluster, FOURTH, "Startup complete", since).await?;
    let steps = evidence::steps_taken(&cluster.namespace, since)?;
    ensure!(steps.iter().filter(|step| step.starts_with("join ")).count() == 1, "the steps were {steps:?}");
    hands::ensure_whole_ring(cluster).await
}

/// Returns the new leader, once it has twice found nothing to do.
async fn upgrade(cluster: &Handle) -> Result<String> {
    let (old, since) = (release::replicas()?, Timestamp::now());
    release::upgrade(second_build::TAG)?;
    let leader = release::leader(&old).await?;
    until("two idle passes", Duration::from_secs(120), async || {
        Ok((release::metric(&leader, r#"ringwright_passes_total{outcome="idle"}"#)? >= 2.0).then_some(()))
    })
    .await?;
    let writes = evidence::operator_writes(&cluster.namespace, since)?;
    // Every write is fenced by one of the ledger.
    let objects = writes.iter().map(|(_, write)| &write["objectRef"]).filter(|object| object["name"] != "shop-ledger");
    let written: Vec<_> = objects.map(|object| &object["resource"]).collect();
    ensure!(
        written == ["statefulsets"; 3],
        "the upgrade should write only each rack's template, but wrote {written:?}"
    );
    println!("   upgraded; {leader} leads, and has only put its image into the racks' templates");
    Ok(leader)
}

/// Each pod's UID and its containers' IDs, by its name.
async fn lives(cluster: &Handle) -> Result<BTreeMap<String, Vec<Option<String>>>> {
    let life = |pod: &Pod| {
        let containers = pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten());
        [pod.uid()].into_iter().chain(containers.map(|container| container.container_id.clone())).collect()
    };
    Ok(cluster.pods().await?.iter().map(|pod| (pod.name_any(), life(pod))).collect())
}

/// How many pods have both the default and the running launcher of a build.
async fn count(cluster: &Handle, build: &Marks<'_>) -> Result<usize> {
    let mut count = 0;
    for pod in cluster.pods().await? {
        let usage = hands::in_pod(cluster, &pod.name_any(), "/proc/1/exe 2>&1; true")?;
        let pod = json!(pod);
        let memory = pod["spec"]["initContainers"][0]["resources"]["limits"]["memory"].as_str();
        count += usize::from(memory.context("there is no limit")? == build.memory && usage.contains(build.usage));
    }
    Ok(count)
}

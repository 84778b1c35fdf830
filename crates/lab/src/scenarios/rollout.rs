//! Edits that reach the pods, under a client that must not notice.

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Patch, PatchParams};
use serde_json::json;

use super::{
    hands, operator,
    workload::{self, Workload},
};
use crate::{command, handle::Handle};

const FIRST: &str = "shop-dc1-a-0";

pub async fn run() -> Result<()> {
    let mut cluster = Handle::new(&operator::install().await?, "rollout").await?;
    set_fragment(&cluster, "tombstone_warn_threshold: 1111").await?;
    cluster.edit(&json!({"config": {"configMapName": "tuning"}, "rollout": {"canary": 1}}));
    cluster.resize(3).await?;
    let workload = Workload::light(&cluster, "three", 3).await?;

    println!("   editing the ConfigMap, with a canary of one");
    let before = cluster.pod_uids().await?;
    set_fragment(&cluster, "tombstone_warn_threshold: 2222").await?;
    cluster.blocked("RolloutPaused").await?;
    ensure!(thresholds(&cluster).await? == ["1111", "1111", "2222"], "the canary alone should have the edit");
    cluster.manifest["spec"]["rollout"] = json!({});
    cluster.apply().await?;
    cluster.ready().await?;
    ensure!(
        thresholds(&cluster).await? == ["2222"; 3] && cluster.kept(&before).await? == 0,
        "the edit did not reach every pod"
    );

    failed_trials(&mut cluster).await?;

    println!("   a bad edit with no trial, a drain while it has one node down, and its revert");
    let (good, before) = (cluster.manifest.clone(), cluster.pod_uids().await?);
    cluster.edit(&json!({"rollout": {"trial": false}, "config": {"cassandraYaml": {"concurrent_reads": 1}}}));
    cluster.apply().await?;
    cluster.blocked("PodCannotStart").await?;
    ensure!(!evict(&cluster, FIRST)?, "a drain could take a second member down");
    cluster.manifest = good;
    cluster.apply().await?;
    cluster.ready().await?;
    ensure!(cluster.kept(&before).await? == 2, "the bad edit and its revert should touch one pod");

    println!("   a restart on request");
    let before = cluster.pod_uids().await?;
    hands::task(&cluster, "restart", "--rack b").await?;
    ensure!(cluster.kept(&before).await? == 2, "the task should restart one pod");
    cluster.ready().await?;
    let tally = workload.stop().await?;
    tally.ensure_kept(&cluster).await?;
    ensure!(tally.failures.is_empty(), "requests failed: {:?}", tally.failures);

    ensure!(evict(&cluster, FIRST)?, "a drain is refused although every member is up");
    operator::remove(&cluster)
}

async fn failed_trials(cluster: &mut Handle) -> Result<()> {
    let (good, before) = (cluster.manifest.clone(), cluster.pod_uids().await?);
    let edits = [
        (json!({"config": {"cassandraYaml": {"concurrent_reads": 1}}}), "concurrent_reads must be"),
        (json!({"image": {"repository": "localhost:1/absent"}}), "localhost:1/absent"),
    ];
    for (edit, cause) in edits {
        cluster.edit(&edit);
        cluster.apply().await?;
        cluster.blocked_by(cause).await?;
        println!("   {}", cluster.blocked("TrialFailed").await?);
        let up = cluster.status().await?.and_then(|status| status.up);
        ensure!(up == Some(3) && cluster.kept(&before).await? == 3, "the edit has taken a member down");
        cluster.manifest = good.clone();
    }
    cluster.apply().await?;
    cluster.ready().await?;
    ensure!(cluster.kept(&before).await? == 3, "the revert has restarted a member");
    Ok(())
}

async fn set_fragment(cluster: &Handle, text: &str) -> Result<()> {
    let map =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "tuning"}, "data": {"tuning.yaml": text}});
    cluster.api::<ConfigMap>().patch("tuning", &PatchParams::apply("lab"), &Patch::Apply(map)).await?;
    Ok(())
}

/// What each node says that it runs with.
async fn thresholds(cluster: &Handle) -> Result<Vec<String>> {
    let mut all = Vec::new();
    for pod in cluster.hosts().await?.keys() {
        all.push(workload::setting(&hands::login(cluster, pod).await?, "tombstone_warn_threshold").await?);
    }
    Ok(all)
}

/// Whether a drain of its worker gets the pod.
fn evict(cluster: &Handle, pod: &str) -> Result<bool> {
    let selector = format!("--pod-selector=statefulset.kubernetes.io/pod-name={pod}");
    let options = ["drain", "worker1", &selector, "--delete-emptydir-data", "--dry-run=server", "--timeout=3s"];
    let outcome = command::run(std::process::Command::new("kubectl").args(options).args(["-n", &cluster.namespace]));
    match outcome {
        Err(error) if error.to_string().contains("disruption budget") => Ok(false),
        outcome => outcome.map(|_| true),
    }
}

//! Real 4.1 to real 5.0, under load.

use anyhow::{Result, ensure};
use serde_json::json;

use super::{
    hands::{self, data_files, versions},
    operator,
    workload::{self, Workload},
};
use crate::{handle::Handle, lab};

const FIRST: &str = "shop-dc1-a-0";
const CANARY: &str = "shop-dc1-c-0";

pub async fn run() -> Result<()> {
    let (old, new) = (lab::OLD_CASSANDRA_VERSION, lab::CASSANDRA_VERSION);
    lab::load_cassandra(old)?;
    let mut cluster = Handle::new(&operator::install().await?, "upgrade").await?;
    cluster.edit(&json!({"version": old}));
    cluster.resize(3).await?;
    // Written once, so that no compaction rewrites its files unasked.
    let mut still = Workload::light(&cluster, "still", 3).await?;
    let workload = Workload::light(&cluster, "three", 3).await?;
    still.end_phase().await?;
    let still = still.stop().await?;

    println!("   to {new} on one node, with a larger size that has to wait");
    cluster.edit(&json!({"version": new, "rollout": {"canary": 1}}));
    cluster.set_size(4);
    cluster.apply().await?;
    cluster.blocked("RolloutPaused").await?;
    ensure!(versions(&cluster).await? == [old, old, new], "exactly the canary should run {new}, and no node join");
    ensure!(!data_files(&cluster, FIRST, "still", Some("before-upgrade")).await?.is_empty(), "there is no snapshot");

    println!("   back to {old}, after a compaction on {new}");
    for operation in ["flush", "compact"] {
        hands::task(&cluster, operation, &format!("--pod {CANARY} --keyspace three")).await?;
    }
    cluster.edit(&json!({"version": old}));
    cluster.resize(3).await?;
    ensure!(versions(&cluster).await? == [old; 3], "the upgrade was not taken back");

    println!("   to {new} on all");
    cluster.edit(&json!({"version": new, "rollout": {"canary": 3}}));
    cluster.resize(3).await?;
    ensure!(
        versions(&cluster).await? == [new; 3] && formats(&cluster, CANARY).await? == ["nb"],
        "the files should still be those of 4.1"
    );

    println!("   finalizing, with an upgradesstables task on the canary");
    cluster.edit(&json!({"upgrade": {"finalize": new}, "rollout": {"canary": 1}}));
    cluster.apply().await?;
    cluster.blocked("RolloutPaused").await?;
    hands::task(&cluster, "upgradesstables", &format!("--pod {CANARY} --keyspace still")).await?;
    ensure!(
        formats(&cluster, CANARY).await? == ["oa"] && formats(&cluster, FIRST).await? == ["nb"],
        "the task should rewrite one node's files"
    );
    cluster.manifest["spec"]["rollout"] = json!({});
    cluster.resize(3).await?;
    ensure!(formats(&cluster, FIRST).await? == ["oa"], "the files were not rewritten");
    let mode = workload::setting(&hands::login(&cluster, FIRST).await?, "storage_compatibility_mode").await?;
    ensure!(mode == "NONE", "the storage compatibility mode is {mode}");

    let (pods, good) = (cluster.pod_uids().await?, cluster.manifest.clone());
    for edit in [
        json!({"version": old}),
        json!({"clusterName": "other"}),
        json!({"config": {"cassandraYaml": {"num_tokens": 4}}}),
    ] {
        cluster.edit(&edit);
        cluster.apply().await?;
        cluster.blocked("ImmutableField").await?;
        cluster.manifest = good.clone();
    }
    cluster.resize(3).await?;
    ensure!(cluster.kept(&pods).await? == 3, "a refused edit stopped a pod");
    still.ensure_kept(&cluster).await?;
    workload.stop().await?.ensure_intact(&cluster).await?;
    operator::remove(&cluster)
}

/// A file's name starts with its format.
async fn formats(cluster: &Handle, pod: &str) -> Result<Vec<String>> {
    let files = data_files(cluster, pod, "still", None).await?;
    let formats: std::collections::BTreeSet<String> =
        files.iter().map(|(name, _)| name.chars().take(2).collect()).collect();
    Ok(formats.into_iter().collect())
}

//! A cluster that the released operator made, and an upgrade of the operator under load, during a decommission.

use std::{path::PathBuf, process::Command};

use anyhow::{Context, Result, ensure};
use k8s_openapi::{
    api::{apps::v1::StatefulSet, core::v1::ConfigMap},
    jiff::Timestamp,
};
use kube::api::ListParams;
use ringwright_api::CassandraClusterStatus;
use serde_json::{Value, json};

use super::{
    evidence, hands, interrupted, operator, stranger,
    workload::{self, Workload},
};
use crate::{
    cache, command,
    handle::{Handle, operator_binary, until},
    lab::{self, Build},
};

const RELEASED: &str = "b54eaf6";
const IMAGE: &str = "ringwright:released";
const LEAVER: &str = "shop-dc1-a-1";
/// At the rate set below, the leaver streams for this many seconds.
const SLOW_MIB: i32 = 30;

/// Builds the released commit, from this repository's history.
pub fn prepare() -> Result<Build> {
    let built = cache::entry(&format!("released-{RELEASED}"), |dir| {
        let (source, target) = (dir.join("source"), cache::root().join(format!("released-{RELEASED}-target")));
        let repository = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../..");
        let archive = dir.join("source.tar");
        let mut git = Command::new("git");
        command::run(
            git.current_dir(repository).args(["archive", "--prefix=source/", RELEASED, "--output"]).arg(&archive),
        )?;
        command::run(Command::new("tar").current_dir(dir).arg("-xf").arg(archive))?;
        let mut cargo = Command::new("cargo");
        cargo.current_dir(source).env("CARGO_TARGET_DIR", &target);
        command::run(cargo.args(["xtask", "image", "--dev", "--unpacked"]))?;
        Ok(std::fs::rename(target.join("image/root"), dir.join("root"))?)
    })?;
    Ok(Build { operator: built.join("root/ringwright"), launcher: built.join("root/ringwright-launcher") })
}

pub async fn run() -> Result<()> {
    let released = prepare()?;
    operator::install().await?;
    operator::uninstall()?;
    lab::load_operator(&released, IMAGE)?;
    operator::deploy(&released.operator, IMAGE)?;
    let mut cluster = Handle::new(&lab::client().await?, "from-release").await?;
    let slow = json!({"stream_throughput_outbound": "1MiB/s", "stream_entire_sstables": false});
    cluster.edit(&json!({"config": {"cassandraYaml": slow}}));
    let nodes = workload::addresses(&cluster.resize(3).await?)?;
    let mut workload = Workload::light(&cluster, "three", 3).await?;
    workload.end_phase().await?;
    // The fixture of the saved state is this file.
    let mut save = Command::new(&released.operator);
    let manifest = lab::state_dir().join("next.json");
    std::fs::write(&manifest, cluster.manifest.to_string())?;
    save.args(["plan", "--live", "--to"])
        .arg(manifest)
        .arg("--save-state")
        .arg(lab::state_dir().join("log/released.json"));
    command::run(&mut save)?;
    let session = workload::connect(&cluster).await?;
    workload::create_table(&session, "one", 1).await?;
    ensure!(stranger::is_taken_for_peer(nodes[0]).await?, "the released cluster does not take a stranger for a peer");

    let (hosts, pods) = (cluster.hosts().await?, cluster.pod_uids().await?);
    upgrade_during_a_decommission(&mut cluster).await?;
    println!("   a keyspace with one replica holds the restarts back");
    let is_held = |status: &CassandraClusterStatus| {
        status.condition("Exposed").is_some_and(|exposed| exposed.message.contains("keyspace one"))
    };
    cluster.wait("the status to name the keyspace", is_held).await?;
    println!("   {}", cluster.condition("Exposed", "InternodeOpen").await?);
    manage_old_pods(&mut cluster).await?;
    ensure!(cluster.kept(&pods).await? == 3, "a pod of the released operator was restarted");
    hands::ensure_no_restarts(&cluster).await?;

    println!("   dropping that keyspace");
    let since = Timestamp::now();
    session.query_unpaged("DROP KEYSPACE one", ()).await?;
    let is_closed =
        |status: &CassandraClusterStatus| status.condition("Exposed").is_some_and(|one| one.status == "False");
    cluster.patience *= 2;
    cluster.wait("every port to be closed", is_closed).await?;
    let (status, steps) = (cluster.ready().await?, evidence::steps_taken(&cluster.namespace, since)?);
    ensure!(steps.len() == 9 && steps.iter().all(|step| step.starts_with("restart")), "the steps were {steps:?}");
    println!("   9 restarts and {} s later, nothing is open", Timestamp::now().duration_since(since).as_secs());
    for node in workload::addresses(&status)? {
        ensure!(!stranger::is_taken_for_peer(node).await?, "{node} still takes a stranger for a peer");
    }
    ensure!(cluster.hosts().await? == hosts, "other members came back");
    hands::ensure_whole_ring(&cluster).await?;
    workload.end_phase().await?;
    let tally = workload.stop().await?;
    tally.ensure_kept(&cluster).await?;
    ensure!(tally.failures.is_empty(), "requests failed: {:?}", tally.failures);
    operator::remove(&cluster)
}

async fn upgrade_during_a_decommission(cluster: &mut Handle) -> Result<()> {
    cluster.resize(4).await?;
    let ledger = async |cluster: &Handle| -> Result<Value> {
        let data = cluster.api::<ConfigMap>().get("shop-ledger").await?.data.unwrap_or_default();
        Ok(serde_json::from_str(data.get("ledger.json").context("the ledger is empty")?)?)
    };
    interrupted::put_large_partition_on(cluster, hands::address(cluster, LEAVER).await?, SLOW_MIB).await?;
    let since = Timestamp::now();
    cluster.set_size(3);
    cluster.apply().await?;
    hands::await_log(cluster, LEAVER, "LEAVING: sleeping", since).await?;
    let stored = ledger(cluster).await?;
    ensure!(stored["version"] == 1 && stored["change"]["sent"] == true, "the released ledger is {stored}");

    operator::deploy(&operator_binary()?, lab::OPERATOR_IMAGE)?;
    let is_migrated = async || Ok(Some(ledger(cluster).await?).filter(|stored| stored["version"] == 2));
    let migrated = until("the ledger to be migrated", cluster.patience, is_migrated).await?;
    ensure!(migrated["change"]["kind"] == "decommission", "the decommission had ended before the upgrade: {migrated}");
    println!("   the operator was upgraded while {LEAVER} was leaving");
    ensure!(cluster.ready().await?.size == Some(3), "the shrink did not finish");
    let mut steps = evidence::steps_taken(&cluster.namespace, since)?;
    steps.retain(|step| step.ends_with(LEAVER));
    ensure!(steps == [format!("decommission {LEAVER}"), format!("deleteVolume {LEAVER}")], "the steps were {steps:?}");
    workload::connect(cluster).await?.query_unpaged("DROP TABLE one.large", ()).await?;
    Ok(())
}

async fn manage_old_pods(cluster: &mut Handle) -> Result<()> {
    let needs_no_old_image = async || {
        let sets = cluster.api::<StatefulSet>().list(&ListParams::default()).await?.items;
        Ok((sets.len() == 3 && !json!(sets).to_string().contains(IMAGE)).then_some(()))
    };
    until("the templates to have only the present image", cluster.patience, needs_no_old_image).await?;
    ensure!(hands::plan(cluster)?.is_empty(), "the plan has steps");
    hands::task(cluster, "snapshot", "").await?;
    let files = hands::data_files(cluster, "shop-dc1-a-0", "three", Some("")).await?;
    ensure!(!files.is_empty(), "the snapshot has no data");
    for size in [4, 3] {
        ensure!(cluster.resize(size).await?.up == Some(size as _), "the cluster is Ready, but not with {size} nodes");
        hands::ensure_whole_ring(cluster).await?;
    }
    println!("   the old pods took a snapshot, and a pod with the new launcher joined them and left");
    Ok(())
}

//! `kubectl ringwright status` on a real ring. Streaming is slowed until the progress has been seen to move.

use std::{process::Command, time::Duration};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{door::Key, hands, workload};
use crate::{
    command,
    handle::{Handle, operator_binary, until},
    host, lab,
};

const FIRST_MEMBERS: [&str; 3] = ["shop-dc1-a-0", "shop-dc1-b-0", "shop-dc1-c-0"];
const JOINER: &str = "shop-dc1-a-1";
/// The joiner takes about half of these rows, which at the lowest limit lasts over half a minute.
const ROWS: i64 = 600;
const ROW_BYTES: usize = 16 << 10;
const LOWEST_MEGABITS: u32 = 1;
const DEFAULT_MEGABITS: u32 = 200;

async fn status(cluster: &Handle, options: &[&str]) -> Result<String> {
    let plugins = tempfile::tempdir_in(lab::state_dir())?;
    std::os::unix::fs::symlink(operator_binary()?, plugins.path().join("kubectl-ringwright"))?;
    let mut kubectl = Command::new("kubectl");
    kubectl.env("PATH", std::env::join_paths([plugins.path().to_owned()].into_iter().chain(host::search_path()))?);
    kubectl
        .args(["ringwright", "status", cluster.name(), "-n", &cluster.namespace, "--keyspace", "bulk"])
        .args(options);
    tokio::task::spawn_blocking(move || command::run(&mut kubectl)).await?
}

async fn sheet(cluster: &Handle) -> Result<Value> {
    Ok(serde_json::from_str::<Value>(&status(cluster, &["-o", "json"]).await?)?["clusters"][0].take())
}

async fn limit_streams(cluster: &Handle, megabits: u32) -> Result<()> {
    let (key, mbean) = (Key::of(cluster).await?, "org.apache.cassandra.db:type=StorageService");
    let write = json!({"type": "write", "mbean": mbean, "attribute": "StreamThroughputMbitPerSec", "value": megabits});
    for pod in FIRST_MEMBERS {
        let reply = key.jolokia(hands::address(cluster, pod).await?, &write).await?;
        ensure!(reply["status"] == 200, "{pod} does not take the limit: {reply}");
    }
    Ok(())
}

/// Checks the ring of three at rest, and readies it for [`follow_join`].
pub async fn prepare(cluster: &Handle) -> Result<()> {
    let session = workload::connect(cluster).await?;
    workload::create_table(&session, "bulk", 3).await?;
    let insert = session.prepare("INSERT INTO bulk.rows (id, value) VALUES (?, ?)").await?;
    for id in 0..ROWS {
        session.execute_unpaged(&insert, (id, workload::value(id, ROW_BYTES))).await?;
    }
    let hosts = cluster.hosts().await?;
    let is_whole = |(node, (pod, host)): (&Value, (&String, &String))| {
        // With as many replicas as nodes, each has all of the data.
        let owns_all = node["owns"].as_f64().is_some_and(|share| (share - 1.0).abs() < 0.001);
        node["pod"] == **pod && node["hostId"] == **host && node["code"] == "UN" && node["tokens"] == 8 && owns_all
    };
    let mut last = Value::Null;
    let shown = until("status to show the ring", cluster.patience, async || {
        last = sheet(cluster).await?;
        let nodes = last["nodes"].as_array().context("there is no list of nodes")?;
        Ok((last["ready"] == true && nodes.len() == 3 && nodes.iter().zip(&hosts).all(is_whole)).then_some(()))
    });
    shown.await.with_context(|| format!("it shows {last}"))?;
    limit_streams(cluster, LOWEST_MEGABITS).await
}

/// Watches the first join of a growth to five, and then lets it go at full speed.
pub async fn follow_join(cluster: &Handle) -> Result<()> {
    let (mut first, mut last) = (None, Value::Null);
    let moved = until("status to show a join that moves", cluster.patience, async || {
        tokio::time::sleep(Duration::from_secs(1)).await;
        last = sheet(cluster).await?;
        let stream = &last["streams"][0];
        let lists = |list: &str, field: &str, value: &str, pod: &str| {
            last[list].as_array().is_some_and(|all| all.iter().any(|one| one[field] == value && one["pod"] == pod))
        };
        let is_shown = (&stream["operation"], &stream["to"]) == (&json!("Bootstrap"), &json!([JOINER]))
            && last["step"].as_str().is_some_and(|step| step.contains("dc1-a-1"))
            && lists("nodes", "code", "UJ", JOINER)
            && lists("next", "action", "join", "shop-dc1-b-1")
            && !lists("next", "action", "join", JOINER);
        let bytes = stream["bytes"].as_u64().filter(|_| is_shown);
        first = first.or(bytes);
        Ok((bytes > first).then_some(()))
    });
    moved.await.with_context(|| format!("it shows {last}"))?;
    status(cluster, &[]).await?.lines().for_each(|line| println!("     | {line}"));
    limit_streams(cluster, DEFAULT_MEGABITS).await
}

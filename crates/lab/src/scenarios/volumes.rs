//! Volumes that grow under running nodes.

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::{hands, operator, workload::Workload};
use crate::handle::Handle;

fn size_in_mib(cluster: &Handle, pod: &str, path: &str) -> Result<u64> {
    Ok(hands::in_pod(cluster, pod, &format!("df -Pm {path}"))?
        .split_whitespace()
        .nth_back(4)
        .context("df printed too little")?
        .parse()?)
}

pub async fn run() -> Result<()> {
    let mut cluster = Handle::new(&operator::install().await?, "volumes").await?;
    cluster.resize(2).await?;
    let workload = Workload::light(&cluster, "two", 2).await?;
    let pods = cluster.pod_uids().await?;
    let sizes = |cluster: &Handle, pod| {
        Ok::<_, anyhow::Error>((
            size_in_mib(cluster, pod, "/var/lib/cassandra")?,
            size_in_mib(cluster, pod, "/var/lib/cassandra-commitlog")?,
        ))
    };
    let before = sizes(&cluster, "shop-dc1-a-0")?;

    cluster.edit(&json!({"storage": {"size": "1Gi", "volumes": [{"name": "commitlog", "size": "256Mi"}]}}));
    cluster.resize(2).await?;
    for pod in pods.keys() {
        let after = sizes(&cluster, pod)?;
        println!("   df in {pod}: {before:?} MiB became {after:?}");
        ensure!(before == (512, 128) && after == (1024, 256), "the volumes did not grow");
    }

    let good = cluster.manifest.clone();
    for edit in [json!({"size": "600Mi"}), json!({"storageClassName": "other"})] {
        cluster.edit(&json!({"storage": edit}));
        cluster.apply().await?;
        ensure!(
            cluster.blocked("UnsupportedChange").await?.contains("add a datacenter"),
            "the message lacks the way out"
        );
        cluster.manifest = good.clone();
    }
    cluster.manifest["spec"]["datacenters"][0]["racks"] =
        json!([{"name": "a", "zone": "zone1"}, {"name": "b", "zone": "zone2"}]);
    cluster.resize(3).await?;
    ensure!(sizes(&cluster, "shop-dc1-a-1")? == (1024, 256), "a new node should get the new size");
    ensure!(cluster.kept(&pods).await? == 2, "a pod was restarted");
    workload.stop().await?.ensure_intact(&cluster).await?;
    operator::remove(&cluster)
}

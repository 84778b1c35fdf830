//! A schedule of snapshots, through three of its times.

use std::time::Duration;

use anyhow::{Result, ensure};
use kube::{ResourceExt, api::ListParams};
use ringwright_api::{CassandraSchedule, CassandraTask};
use serde_json::json;

use crate::{
    handle::until,
    rig::{kubelet::Kubelet, operator::Rig},
};

pub async fn run() -> Result<()> {
    let rig = Rig::start("schedule").await?;
    let mut cluster = rig.cluster("schedule").await?;
    let _operator = rig.operate(&cluster.namespace)?;
    let mut kubelet = Kubelet::start(&cluster.client, &cluster.namespace, cluster.name(), || {});
    cluster.resize(2).await?;
    cluster.submit("by-hand", json!({"operation": "snapshot"})).await?;
    let task = json!({"cluster": cluster.name(), "operation": "snapshot"});
    let spec = json!({"schedule": "* * * * *", "timeZone": "Asia/Kathmandu", "historyLimit": 1, "task": task});
    cluster.create::<CassandraSchedule>(json!({"metadata": {"name": "often"}, "spec": spec})).await?;

    let mut kept = Vec::new();
    for _ in 0..3 {
        let next = until("the next snapshot to be the only one", Duration::from_secs(150), async || {
            let tasks = cluster.api::<CassandraTask>().list(&ListParams::default()).await?.items;
            let [_, only] = &tasks[..] else { return Ok(None) };
            Ok(Some(only.name_any()).filter(|name| only.has_ended() && !kept.contains(name)))
        });
        let name = next.await?;
        for (slot, site) in &kubelet.cassandra.nodes().sites {
            let found: Vec<_> = site.disk.snapshots.iter().map(|tag| &**tag).collect();
            ensure!(found == ["by-hand", &name], "with only the task {name} left, {slot} has {found:?}");
        }
        kept.push(name);
    }
    println!("   each of {kept:?} took the place of the last on every node, and a snapshot taken by hand stayed");
    kubelet.check()
}

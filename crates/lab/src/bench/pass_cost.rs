//! What one pass over a settled cluster costs, at 100 nodes and at 1,000.

use std::{sync::atomic::Ordering, time::Duration};

use anyhow::{Context, Result};
use k8s_openapi::api::{
    apps::v1::StatefulSet,
    core::v1::{ConfigMap, Service},
};
use kube::{
    ResourceExt,
    api::{ListParams, Patch, PatchParams, PostParams},
};
use ringwright_api::names::Names;
use ringwright_planner::{Ledger, ledger::Member, split_racks};
use serde_json::json;

use super::{
    figures::Figures,
    ours::Ours,
    process::Process,
    workload::{PATIENCE, RACKS, add_keyspace},
};
use crate::{
    handle::until,
    rig::{kubelet::is_ready, operator::Rig},
};

const PASSES: u32 = 20;
/// Long enough for the operator to come to rest, as it does between two polls of a settled cluster.
const REST: Duration = Duration::from_secs(1);

pub async fn measure(figures: &mut Figures) -> Result<()> {
    eprintln!("== pass cost: one cluster of 100 nodes, and then of 1,000");
    let rig = Rig::start("bench-pass-cost").await?;
    let mut ours = Ours::new(&rig.plane.client()).await?;
    let founder = Process::start(&rig, "founder")?;
    // A first repair of 1,000 nodes would outlast the run. The tables and tokens are read all the same.
    ours.cluster.edit(&json!({"repair": {"enabled": false}}));
    ours.resize(3).await?;
    add_keyspace(&ours.kubelet);
    drop(founder);

    let (small, large) =
        (at_size(&rig, &mut ours, 100, figures).await?, at_size(&rig, &mut ours, 1000, figures).await?);
    figures.record("pass_cost_ratio", large.0 / small.0);
    figures.record("node_bytes_ratio", large.1 / small.1);
    Ok(())
}

/// The processor time of a pass, and the bytes that it reads from nodes.
async fn at_size(rig: &Rig, ours: &mut Ours, size: u32, figures: &mut Figures) -> Result<(f64, f64)> {
    inflate(ours, size).await?;
    let operator = Process::start(rig, &format!("at-{size}"))?;
    ours.until_ready(true).await?;
    let bytes = || ours.kubelet.cassandra.bytes_sent.load(Ordering::Relaxed) as f64;

    // The first ones still hear the echo of the last writes.
    provoke(ours, &operator, 3).await?;
    let before = (operator.passes().await?, operator.cpu()?, bytes());
    provoke(ours, &operator, PASSES).await?;
    let passes = operator.passes().await? - before.0;
    let cost = ((operator.cpu()? - before.1).as_secs_f64() * 1000.0 / passes, (bytes() - before.2) / 1024.0 / passes);
    figures.record(format!("pass_{size}_cpu_ms"), cost.0);
    figures.record(format!("pass_{size}_node_kib"), cost.1);
    figures.record(format!("pass_{size}_rss_mib"), operator.mebibytes("VmRSS")?);
    Ok(cost)
}

/// Any change to one of a cluster's objects starts a pass, and a Service is small.
async fn provoke(ours: &Ours, operator: &Process, passes: u32) -> Result<()> {
    let services = ours.cluster.api::<Service>();
    let name = services.list(&ListParams::default()).await?.iter().next().context("there is no Service")?.name_any();
    for _ in 0..passes {
        let before = operator.passes().await?;
        let touch = json!({"metadata": {"annotations": {"pass": before.to_string()}}});
        services.patch(&name, &PatchParams::default(), &Patch::Merge(touch)).await?;
        // Reading the metrics costs the operator time too, so it must not happen much more often than a pass.
        tokio::time::sleep(REST).await;
        until("a pass", PATIENCE, async || Ok((operator.passes().await? > before).then_some(()))).await?;
        tokio::time::sleep(REST).await;
    }
    Ok(())
}

/// Makes the cluster larger while no operator runs. A thousand joins, one by one, would take most of an hour.
async fn inflate(ours: &mut Ours, size: u32) -> Result<()> {
    let sets = ours.cluster.api::<StatefulSet>();
    for (set, replicas) in sets.list(&ListParams::default()).await?.iter().zip(split_racks(size, RACKS.len() as u32)) {
        let more = Patch::Merge(json!({"spec": {"replicas": replicas}}));
        sets.patch(&set.name_any(), &PatchParams::default(), &more).await?;
    }
    let maps = ours.cluster.api::<ConfigMap>();
    let mut map = maps.get(&Names::new(&ours.cluster.namespace, ours.cluster.name()).ledger()).await?;
    let text = map.data.as_mut().and_then(|data| data.get_mut("ledger.json")).context("the ledger is empty")?;
    let mut ledger: Ledger = serde_json::from_str(text)?;
    let identity = ledger.cluster.clone().context("the ledger names no cluster")?;
    until("the pods", PATIENCE, async || {
        ours.kubelet.check()?;
        if ours.kubelet.cassandra.nodes().sites.len() == size as usize {
            let admitted = ours.kubelet.cassandra.stir().admit_all(&identity);
            ledger.members.extend(admitted.into_iter().map(|(slot, host)| (slot, Member::new(host))));
        }
        Ok((ours.kubelet.pods.state().iter().filter(|pod| is_ready(pod)).count() == size as usize).then_some(()))
    })
    .await?;
    *text = json!(ledger).to_string();
    maps.replace(&map.name_any(), &PostParams::default(), &map).await?;
    ours.cluster.set_size(size);
    ours.cluster.apply().await
}

//! A hundred clusters of ten nodes: what they cost at rest, and how soon an edit is acted on.

use std::{
    pin::pin,
    sync::atomic::Ordering,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::apps::v1::StatefulSet;
use kube::{
    Client,
    api::{ListParams, WatchEvent, WatchParams},
};

use super::{
    figures::{Figures, percentile},
    ours::Ours,
    process::{Process, total},
    workload::add_keyspace,
};
use crate::rig::operator::Rig;

const CLUSTERS: usize = 100;
const SILENT: usize = 10;
const SIZE: u32 = 10;
const CREATED_AT_ONCE: usize = 20;
const EDITED_AT_ONCE: usize = 3;
/// Kubernetes' own controllers are still writing statuses when the last cluster is Ready.
const SETTLING: Duration = Duration::from_secs(10);
const REST_SECONDS: u32 = 60;

pub async fn measure(figures: &mut Figures) -> Result<()> {
    eprintln!("== fleet: {CLUSTERS} clusters of {SIZE} nodes");
    let rig = Rig::start("bench-fleet").await?;
    let (client, operator) = (rig.plane.client(), Process::start(&rig, "ringwright")?);
    let create = async |_| {
        let mut ours = Ours::new(&client).await?;
        ours.resize(SIZE).await?;
        add_keyspace(&ours.kubelet);
        anyhow::Ok(ours)
    };
    let start = Instant::now();
    let mut fleet: Vec<_> =
        stream::iter(0..CLUSTERS).map(create).buffer_unordered(CREATED_AT_ONCE).try_collect().await?;
    figures.record("fleet_create_s", start.elapsed().as_secs_f64());
    for ours in &fleet {
        ours.until_fresh().await?;
    }
    tokio::time::sleep(SETTLING).await;
    at_rest(&client, &operator, figures).await?;

    // Each cluster is edited once, so that the two halves do the same work.
    let (silent, others) = fleet.split_at_mut(SILENT);
    let (first_half, second_half) = others.split_at_mut(others.len() / 2);
    let (warm_up, before) = (grow_each(silent).await?, grow_each(first_half).await?);
    silent.iter().for_each(|ours| ours.kubelet.cassandra.silent.store(true, Ordering::Relaxed));
    for ours in silent.iter_mut() {
        ours.until_ready(false).await?;
    }
    let after = grow_each(second_half).await?;

    let reactions: Vec<_> = [&warm_up, &before, &after].into_iter().flatten().map(|edit| edit.reaction_ms).collect();
    figures.record("reaction_p50_ms", percentile(&reactions, 50));
    figures.record("reaction_p99_ms", percentile(&reactions, 99));
    figures.record("reaction_max_ms", percentile(&reactions, 100));
    let mean = |edits: &[Edit]| edits.iter().map(|edit| edit.seconds).sum::<f64>() / edits.len() as f64;
    figures.record("grow_s", mean(&before));
    figures.record("grow_beside_silent_s", mean(&after));
    figures.record("neighbour_slowdown", mean(&after) / mean(&before));
    figures.record("fleet_peak_rss_mib", operator.mebibytes("VmHWM")?);

    drop(operator);
    let operator = Process::start(&rig, "restarted")?;
    tokio::time::sleep(SETTLING * 2).await;
    ensure!(operator.passes().await? >= CLUSTERS as f64, "the restarted operator has not looked at every cluster");
    figures.record("fleet_restarted_peak_rss_mib", operator.mebibytes("VmHWM")?);
    Ok(())
}

async fn at_rest(client: &Client, operator: &Process, figures: &mut Figures) -> Result<()> {
    let (requests, passes) = (Requests::so_far(client).await?, operator.passes().await?);
    ensure!(requests.writes > 0.0, "the API server's metrics show no write even for the fleet's creation");
    let (start, cpu, mut resident) = (Instant::now(), operator.cpu()?, 0.0_f64);
    for _ in 0..REST_SECONDS {
        tokio::time::sleep(Duration::from_secs(1)).await;
        resident = resident.max(operator.mebibytes("VmRSS")?);
    }
    let (took, cpu) = (start.elapsed(), operator.cpu()? - cpu);
    let now = Requests::so_far(client).await?;
    figures.record("fleet_rss_mib", resident);
    figures.record("fleet_cpu_percent", 100.0 * cpu.div_duration_f64(took));
    figures.record("idle_writes", now.writes - requests.writes);
    figures.record("idle_reads_per_s", (now.reads - requests.reads) / took.as_secs_f64());
    figures.record("idle_passes_per_s", (operator.passes().await? - passes) / took.as_secs_f64());
    Ok(())
}

/// Everybody's requests as the API server counts them, so a write counts even if it is refused or changes nothing.
struct Requests {
    reads: f64,
    writes: f64,
}

impl Requests {
    async fn so_far(client: &Client) -> Result<Self> {
        let metrics = client.request_text(http::Request::get("/metrics").body(Vec::new())?).await?;
        let count = |verbs: &[&str]| {
            // The API server renews a Lease of its own.
            total(&metrics, "apiserver_request_total", |labels| {
                !labels.contains(r#"resource="leases""#)
                    && verbs.iter().any(|verb| labels.contains(&format!(r#"verb="{verb}""#)))
            })
        };
        Ok(Self {
            reads: count(&["GET", "LIST"]),
            writes: count(&["POST", "PUT", "PATCH", "APPLY", "DELETE", "DELETECOLLECTION"]),
        })
    }
}

struct Edit {
    /// From sending the edit to seeing a StatefulSet ask for the new pod.
    reaction_ms: f64,
    /// Until the cluster is Ready again.
    seconds: f64,
}

async fn grow_each(clusters: &mut [Ours]) -> Result<Vec<Edit>> {
    stream::iter(clusters).map(grow).buffer_unordered(EDITED_AT_ONCE).try_collect().await
}

async fn grow(ours: &mut Ours) -> Result<Edit> {
    let sets = ours.cluster.api::<StatefulSet>();
    let before = sets.list(&ListParams::default()).await?;
    let version = before.metadata.resource_version.as_deref().unwrap_or_default();
    let mut events = pin!(sets.watch(&WatchParams::default(), version).await?);
    let is_known = |set: &StatefulSet| {
        before
            .iter()
            .any(|old| (&old.metadata.uid, old.metadata.generation) == (&set.metadata.uid, set.metadata.generation))
    };

    ours.cluster.set_size(SIZE + 1);
    let start = Instant::now();
    ours.cluster.apply().await?;
    while !matches!(events.try_next().await?.context("the edit was not acted on")?, WatchEvent::Modified(set) if !is_known(&set))
    {
    }
    let reaction_ms = start.elapsed().as_secs_f64() * 1000.0;
    ours.until_ready(true).await?;
    Ok(Edit { reaction_ms, seconds: start.elapsed().as_secs_f64() })
}

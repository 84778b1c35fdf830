//! A node that is slow to stop, beside a container that does not stop at all.

use std::time::{Duration, Instant};

use anyhow::Result;
use k8s_openapi::{api::core::v1::Pod, jiff::Timestamp};
use rustix::process::{Signal, kill_process};
use serde_json::json;

use super::{hands, operator, workload::Workload};
use crate::{
    handle::{Handle, until},
    lab,
};

const FIRST: &str = "shop-dc1-a-0";
/// Longer than Kubernetes' default grace period.
const SLOW_DRAIN: Duration = Duration::from_secs(35);

pub async fn run() -> Result<()> {
    let mut cluster = Handle::new(&operator::install().await?, "drain").await?;
    let confined = json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
    // A container's first process gets no signal that it has not asked for.
    let deaf = json!({"name": "deaf", "image": lab::BUSYBOX_IMAGE, "securityContext": confined});
    cluster.edit(&json!({"podTemplate": {"spec": {"containers": [deaf]}}}));
    cluster.resize(1).await?;
    let mut workload = Workload::light(&cluster, "one", 1).await?;
    workload.end_phase().await?;
    let tally = workload.stop().await?;

    let (before, since) = (cluster.pod_uids().await?, Timestamp::now());
    let jvm = hands::signal_cassandra(&cluster, FIRST, Signal::STOP).await?;
    hands::delete_pod(&cluster, FIRST).await?;
    tokio::time::sleep(SLOW_DRAIN).await;
    kill_process(jvm, Signal::CONT)?;
    hands::await_log(&cluster, FIRST, "Announcing shutdown", since).await?;
    let drained = Instant::now();
    until("the pod to go, long before its grace period ends", Duration::from_secs(120), async || {
        Ok(cluster.api::<Pod>().get_opt(FIRST).await?.is_none_or(|pod| pod.metadata.uid != before[FIRST]).then_some(()))
    })
    .await?;
    println!(
        "   a node held for {} s still drained; its pod went {} s later, despite a deaf side container",
        SLOW_DRAIN.as_secs(),
        drained.elapsed().as_secs()
    );
    hands::recovery(&cluster).await?;
    tally.ensure_kept(&cluster).await?;
    operator::remove(&cluster)
}

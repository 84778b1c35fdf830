//! Growth and shrinkage under load. At RF 1, a hand-over that is skipped loses rows.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use k8s_openapi::jiff::Timestamp;

use super::{evidence, hands, operator, status, workload::Workload};
use crate::handle::Handle;

pub async fn run() -> Result<()> {
    let mut cluster = Handle::new(&operator::install().await?, "scale").await?;
    let first = resize_as_planned(&mut cluster, 3, false).await?;
    let claims = cluster.claims().await?;
    let mut workloads =
        [Workload::start(&cluster, "three", 3, 100).await?, Workload::start(&cluster, "one", 1, 100).await?];

    status::prepare(&cluster).await?;

    let (mut last, onlooker) = (Vec::new(), cluster.clone());
    for size in [5, 3] {
        let watched = async { if size == 5 { status::follow_join(&onlooker).await } else { Ok(()) } };
        (last, ()) = tokio::try_join!(resize_as_planned(&mut cluster, size, true), watched)?;
        for workload in &mut workloads {
            workload.end_phase().await?;
        }
    }
    for workload in workloads {
        workload.stop().await?.ensure_intact(&cluster).await?;
    }
    ensure!(last == first, "the first three members should remain: {first:?} became {last:?}");
    ensure!(cluster.claims().await? == claims, "exactly the first three members' claims should remain");

    cluster
        .wait("every range to be fresh", |status| status.repair.as_ref().is_some_and(|one| one.state == "Fresh"))
        .await?;
    let idle = Timestamp::now();
    tokio::time::sleep(Duration::from_secs(12)).await;
    let writes = evidence::operator_writes(&cluster.namespace, idle)?;
    ensure!(writes.is_empty(), "an idle cluster was written to: {:?}", writes.first());
    operator::remove(&cluster)
}

/// Returns the members' host IDs.
async fn resize_as_planned(cluster: &mut Handle, size: u32, compare: bool) -> Result<Vec<String>> {
    println!("   to {size} nodes");
    cluster.set_size(size);
    let planned = if compare { Some(hands::plan(cluster)?) } else { None };
    let since = Timestamp::now();
    let status = cluster.resize(size).await?;
    if let Some(planned) = planned {
        let taken = evidence::steps_taken(&cluster.namespace, since)?;
        ensure!(
            !taken.is_empty() && taken == planned,
            "the plan was {planned:#?}, but the steps taken were {taken:#?}"
        );
        println!("   the {} steps taken equal the plan: {}", taken.len(), taken.join(", "));
    }
    ensure!(status.members.len() == size as usize, "the status lists {} members", status.members.len());
    let latest = status.members.iter().map(|member| member.started_at.as_ref()).max().flatten();
    ensure!(
        latest.is_some() && status.last_node_started_at.as_ref() >= latest,
        "the time of the last start is unset or stale"
    );
    status.members.into_iter().map(|member| member.host_id.context("a member has no host ID")).collect()
}

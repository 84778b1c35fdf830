//! What a real Prometheus sees of a cluster, and a volume that fills and grows.

mod prometheus;

use std::{fs, time::Duration};

use anyhow::{Context, Result, ensure};
use ringwright_api::{CassandraCluster, json::items};
use serde_json::json;

use self::prometheus::Prometheus;
use super::{backup::store_for, hands, operator, workload::Workload};
use crate::{
    command::run_line,
    control_plane::GATEWAY,
    handle::{Handle, until},
    stores::Server,
    tools,
};

const POD: &str = "shop-dc1-b-0";
const FIRING: &str = r#"ALERTS{alertstate="firing", alertname="RingwrightDiskFilling", cassandra_pod="shop-dc1-b-0"}"#;
const PATIENCE: Duration = Duration::from_secs(180);

/// Fetches what cannot be fetched inside the lab.
pub fn prepare() -> Result<()> {
    tools::helm().and(tools::minio()).and(tools::prometheus()).map(drop)
}

pub async fn run() -> Result<()> {
    let mut cluster = Handle::new(&operator::install().await?, "monitoring").await?;
    let (store, prometheus) = (Server::minio(GATEWAY.into()).await?, Prometheus::start()?);
    let backup = store_for(&cluster, &store).await?;
    cluster.edit(&json!({"backup": backup, "storage": {"maxSize": "1Gi"}}));
    cluster.resize(3).await?;
    let workload = Workload::light(&cluster, "shop", 3).await?;
    ensure_every_query_has_data(&cluster, &prometheus).await?;
    let served = prometheus.query(r#"sum(rate(ringwright_node_requests_total{kind="write"}[30s]))"#)?;
    let latency = prometheus.query(r#"max(ringwright_node_request_latency_seconds{kind="write", percentile="50"})"#)?;
    println!("   writes per second: {served:?}; their median in seconds: {latency:?}");
    ensure!(
        served.first() > Some(&1.0) && latency.first().is_some_and(|it| (1e-5..1.0).contains(it)),
        "that is not the workload"
    );

    fill_and_grow(&cluster, &prometheus).await?;
    workload.stop().await?.ensure_intact(&cluster).await?;
    hands::ensure_no_restarts(&cluster).await?;
    operator::remove(&cluster)
}

async fn ensure_every_query_has_data(cluster: &Handle, prometheus: &Prometheus) -> Result<()> {
    ensure!(prometheus.dashboards.len() == 2, "the chart should have two dashboards");
    for (name, dashboard) in &prometheus.dashboards {
        let targets = items(&dashboard["panels"]).iter().flat_map(|panel| items(&panel["targets"]));
        let variables = items(&dashboard["templating"]["list"]).iter().filter_map(|variable| {
            let (series, label) =
                variable["query"].as_str()?.strip_prefix("label_values(")?.strip_suffix(')')?.rsplit_once(", ")?;
            Some(format!("count(count by ({label}) ({series}) and on ({label}) {{{label}!=\"\"}})"))
        });
        let queries: Vec<_> =
            targets.filter_map(|target| Some(target["expr"].as_str()?.to_owned())).chain(variables).collect();
        for query in &queries {
            let query = query
                .replace("$namespace", &cluster.namespace)
                .replace("$cluster", cluster.name())
                .replace("$__rate_interval", "1m");
            let mut said = None;
            let has_data = until("data", PATIENCE, async || {
                let values =
                    prometheus.query(&query).inspect_err(|error| said = Some(error.to_string())).unwrap_or_default();
                Ok((!values.is_empty() && values.iter().all(|value| value.is_finite())).then_some(()))
            });
            has_data.await.with_context(|| format!("from {query}: {said:?}"))?;
        }
        ensure!(!queries.is_empty(), "{name} has no queries");
        println!("   all {} queries of {name} return data", queries.len());
    }
    Ok(())
}

async fn fill_and_grow(cluster: &Handle, prometheus: &Prometheus) -> Result<()> {
    let (volume, pods) = (hands::volume(cluster, &format!("data-{POD}")).await?, cluster.pod_uids().await?);
    let mebibytes = || anyhow::Ok(rustix::fs::statvfs(&volume).map(|it| (it.f_blocks * it.f_frsize) >> 20)?);
    let fill = |mebibytes: usize| fs::write(volume.join("ballast"), vec![1; mebibytes << 20]);
    let generation =
        async || anyhow::Ok(cluster.api::<CassandraCluster>().get(cluster.name()).await?.metadata.generation);
    let (before, status) =
        (generation().await?, || run_line(&format!("ringwright status shop -n {}", cluster.namespace)));
    ensure!(prometheus.query(FIRING)?.is_empty() && !status()?.contains("Warning:"), "an empty volume is warned of");

    fill(370)?;
    until("the alert to fire", PATIENCE, async || Ok(prometheus.query(FIRING)?.pop())).await?;
    let warned = status()?;
    warned.lines().for_each(|line| println!("     {line}"));
    ensure!(
        warned.contains(&format!("no room on {POD} (7")) && mebibytes()? == 512,
        "it should be warned of, and not grow yet"
    );
    for (ballast, size) in [(430, 768), (640, 1024)] {
        fill(ballast)?;
        until("the volume to grow", PATIENCE, async || Ok((mebibytes()? == size).then_some(()))).await?;
        println!("   with {ballast} MiB more on it, the volume has grown to {size} MiB");
    }
    until("the alert to end", PATIENCE, async || Ok(prometheus.query(FIRING)?.is_empty().then_some(()))).await?;
    fill(850)?;
    tokio::time::sleep(Duration::from_secs(25)).await;
    ensure!(mebibytes()? == 1024, "it has grown past its limit");
    ensure!(
        generation().await? == before && cluster.kept(&pods).await? == 3,
        "the spec was written, or a pod restarted"
    );
    cluster.ready().await.map(drop)
}

//! A manifest with no security field, and a stranger in another pod.

mod flood;
mod logins;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, api::ListParams};
use ringwright_pod::{CQL_PORT, INTERNODE_PORT, PORT, PROMETHEUS_PORT};
use serde_json::json;

use super::{
    door::Key,
    hands, operator,
    stranger::{self, Stranger},
    tls,
    workload::{self, Workload},
};
use crate::handle::{Handle, until};

const OPERATOR_PORT: u16 = 8080;

pub async fn run() -> Result<()> {
    let client = operator::install().await?;
    let stranger = Stranger::start(&client).await?;
    let mut cluster = Handle::new(&client, "defaults").await?;
    cluster.edit(&json!({"prometheus": {"enabled": true}}));
    logins::create_under_siege(&stranger, &mut cluster, 3).await?;
    let exposed = cluster.ready().await?.condition("Exposed").cloned();
    ensure!(exposed.as_ref().is_some_and(|one| one.status == "False"), "the status says {exposed:?}");

    ensure_shut(&stranger, &cluster).await?;
    endure_floods(&stranger, &cluster).await?;
    operator::remove(&cluster)?;

    println!("   with caches that last an hour");
    let mut cached = Handle::new(&client, "cached").await?;
    let hour = json!({"roles_validity": "1h", "credentials_validity": "1h", "permissions_validity": "1h"});
    cached.edit(&json!({"config": {"cassandraYaml": hour}}));
    logins::create_under_siege(&stranger, &mut cached, 2).await?;
    change_password(&cached).await?;
    operator::remove(&cached)
}

async fn ensure_shut(stranger: &Stranger, cluster: &Handle) -> Result<()> {
    let (key, client, superuser) = (Key::of(cluster).await?, tls::client(cluster).await?, cluster.superuser().await?);
    let nodes = workload::addresses(&cluster.ready().await?)?;
    let tried = stranger.spawn(async move {
        for node in nodes {
            let open = stranger::open_ports(node).await;
            ensure!(open == [INTERNODE_PORT, PORT, CQL_PORT, PROMETHEUS_PORT], "{node} has the ports {open:?}");
            ensure!(!stranger::is_taken_for_peer(node).await?, "{node} takes a stranger for a peer");
            stranger::ensure_certificate_needed(&client, node, INTERNODE_PORT).await?;
            stranger::ensure_door_is_shut(&key, node, PORT).await?;
            workload::login_with(node, Some(&superuser), Some(&client)).await?;
            workload::login(node, &superuser).await?;
        }
        Ok(())
    });
    tried?.await??;
    println!("   of all ports, only 7000, 8779, 9042 and 9404 take a connection from another pod");
    println!("   7000 and 8779 refuse plain text, no certificate and another CA's; 9042 takes TLS and plain text");
    Ok(())
}

/// The restart counts, and when each pod last became ready.
async fn lives(cluster: &Handle) -> Result<Vec<(i64, String)>> {
    let operators = Api::<Pod>::namespaced(cluster.client.clone(), operator::NAMESPACE);
    let mut pods = operators.list(&ListParams::default()).await?.items;
    pods.retain(|pod| pod.metadata.deletion_timestamp.is_none());
    let life = |pod: Pod| {
        let status = &json!(pod)["status"];
        let ready = status["conditions"].as_array()?.iter().find(|one| one["type"] == "Ready")?;
        Some((status["containerStatuses"][0]["restartCount"].as_i64()?, ready.to_string()))
    };
    pods.into_iter().chain(cluster.pods().await?).map(|pod| life(pod).context("a pod has no status")).collect()
}

async fn endure_floods(stranger: &Stranger, cluster: &Handle) -> Result<()> {
    let (before, workload) = (lives(cluster).await?, Workload::light(cluster, "three", 3).await?);
    let (node, operator) = (hands::address(cluster, "shop-dc1-a-0").await?, operator::address()?);
    let ports = [(node, PORT, "/ready"), (node, PROMETHEUS_PORT, "/metrics"), (operator, OPERATOR_PORT, "/metrics")];
    let floods = stranger.spawn(futures::future::try_join_all(ports.map(flood::run)))?;
    tokio::time::sleep(flood::LENGTH / 4).await;
    hands::task(cluster, "flush", "").await?;
    ensure!(!floods.is_finished(), "the floods ended before the task did");
    for ((_, port, _), ended) in ports.iter().zip(floods.await??) {
        println!("   port {port} refused each oversized request, and ended {ended} stalled or endless connections");
    }
    let huge = format!("POST /jolokia/ HTTP/1.1\r\nHost: pod\r\nContent-Length: {}\r\n\r\n", i64::MAX);
    let reply = Key::of(cluster).await?.exchange(node, &huge).await?;
    ensure!(reply.starts_with("HTTP/1.1 413"), "with the certificate, a huge body gets: {reply}");

    let (after, tally) = (lives(cluster).await?, workload.stop().await?);
    ensure!(after == before && after.iter().all(|(restarts, _)| *restarts == 0), "{before:?} became {after:?}");
    println!("   meanwhile a task ran, all {} pods stayed ready, and every restart count is 0", after.len());
    tally.ensure_intact(cluster).await
}

async fn change_password(cluster: &Handle) -> Result<()> {
    let (nodes, old, start) =
        (workload::addresses(&cluster.ready().await?)?, cluster.superuser().await?, Instant::now());
    cluster.set_password("another").await?;
    let new = cluster.superuser().await?;
    for node in nodes {
        let is_in = async |login| stranger::is_let_in(node, CQL_PORT, login).await;
        let only_new = async || Ok(((is_in(&new).await, is_in(&old).await) == (Some(true), Some(false))).then_some(()));
        until("the new password, and only it", Duration::from_secs(120), only_new).await?;
    }
    println!("   every node took only a new password {} s after the Secret was edited", start.elapsed().as_secs());
    cluster.ready().await.map(drop)
}

//! A restore drill: all that a cluster stores is copied into another namespace, while the original takes writes.

use std::{net::IpAddr, process::Command, time::Duration};

use anyhow::{Context, Result, ensure};
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use ringwright_pod::INTERNODE_PORT;
use rustix::process::Signal;
use serde_json::json;

use super::{
    evidence,
    hands::{self, Frozen},
    operator,
    stranger::{self, Stranger},
    tls,
    workload::{self, Workload},
};
use crate::{
    command,
    handle::{Handle, until},
    restore,
};

const PODS: [&str; 3] = ["shop-dc1-a-0", "shop-dc1-b-0", "shop-dc1-c-0"];
const TABLE: &str = "bridge copy";
/// Longer than a node takes to start and greet its saved peers.
const WAIT: Duration = Duration::from_secs(30);

pub async fn run() -> Result<()> {
    let client = operator::install().await?;
    let (mut original, mut copy) = (Handle::new(&client, "original").await?, Handle::new(&client, "copy").await?);
    // As many teams do. The launchers have to find each other all the same.
    original.edit(&json!({"podTemplate": {"spec": {"dnsConfig": {"options": [{"name": "ndots", "value": "2"}]}}}}));
    copy.manifest["spec"] = original.manifest["spec"].clone();
    let nodes = workload::addresses(&original.resize(3).await?)?;
    let (hosts, pods) = (original.hosts().await?, original.pod_uids().await?);
    let mut workload = Workload::light(&original, "three", 3).await?;
    workload.end_phase().await?;
    let copied = workload.so_far();
    // What is acknowledged reaches the commit log's file only with its next sync.
    hands::task(&original, "flush", "").await?;

    let (counter, since) = (Counter::new(&nodes)?, Timestamp::now());
    restore::objects(&original, &copy).await?;
    copy_volumes(&original, &copy).await?;
    copy.apply().await?;
    copy.blocked("CopiedVolumes").await?;
    tokio::time::sleep(WAIT).await;
    let log = evidence::cassandra_log(&copy.namespace)?;
    let waits = |pod: &str| log.iter().any(|(_, who, line)| who == pod && line.contains("waiting"));
    let other = log.iter().find(|(_, _, line)| !line.contains("ringwright-launcher: waiting"));
    ensure!(PODS.into_iter().all(waits) && other.is_none(), "not all of the copy waits: {other:?}");

    println!("   the copy has waited for {} s; giving the word", WAIT.as_secs());
    restore::separate(&mut copy).await?;
    let strangers = workload::addresses(&copy.ready().await?)?;
    hands::ensure_whole_ring(&copy).await?;
    ensure!(copied.lost(&copy).await? == 0, "the copy lacks rows");
    let session = workload::connect(&copy).await?;
    for id in &copied.acknowledged {
        session.query_unpaged(format!("DELETE FROM three.rows WHERE id = {id}"), ()).await?;
    }
    ensure!(copied.lost(&copy).await? == copied.acknowledged.len(), "the deletes had no effect on the copy");
    println!(
        "   the copy served all {} copied rows as a ring of its own, and they were deleted there",
        copied.acknowledged.len()
    );

    workload.end_phase().await?;
    workload.stop().await?.ensure_intact(&original).await?;
    hands::ensure_whole_ring(&original).await?;
    ensure!(original.kept(&pods).await? == 3, "a pod of the original was restarted");
    ensure_unseen(&original, &strangers, since)?;
    counter.ensure_none(&client, nodes[0]).await?;
    let theirs = tls::authorities(&original).await?;
    let is_dropped = async || Ok((!tls::authorities(&copy).await?.contains(theirs.trim())).then_some(()));
    until("the copy to stop trusting its original's CA", copy.patience, is_dropped).await?;
    hands::ensure_whole_ring(&copy).await?;
    println!("   the copy has CAs of its own");
    operator::remove(&copy)?;

    restart_with_no_operator(&original).await?;
    let moved = hands::address(&original, PODS[0]).await?.to_string();
    original
        .wait("the operator's return", |status| status.members.iter().any(|one| one.address.as_ref() == Some(&moved)))
        .await?;
    ensure!(original.ready().await?.up == Some(3) && original.hosts().await? == hosts, "other members came back");
    copied.ensure_kept(&original).await?;
    operator::remove(&original)
}

/// Each member is held still while its volumes are read, as a snapshot of them would have it.
async fn copy_volumes(original: &Handle, copy: &Handle) -> Result<()> {
    for pod in original.pods().await? {
        let mut pairs = Vec::new();
        for claim in ["data", "commitlog"].map(|volume| format!("{volume}-{}", pod.name_any())) {
            let to = until("a volume", copy.patience, async || Ok(hands::volume(copy, &claim).await.ok())).await?;
            pairs.push((hands::volume(original, &claim).await?.join("."), to));
        }
        let _frozen = Frozen::new(hands::jvm(&pod.uid().unwrap_or_default())?.context("a member is down")?)?;
        for (from, to) in pairs {
            command::run(Command::new("cp").arg("--archive").args([from, to]))?;
        }
    }
    Ok(())
}

fn ensure_unseen(original: &Handle, strangers: &[IpAddr], since: Timestamp) -> Result<()> {
    let log = evidence::cassandra_log(&original.namespace)?;
    let names_one = |line: &str| strangers.iter().any(|address| line.contains(&format!("/{address}:")));
    let line = log.iter().find(|(time, _, line)| *time >= since && names_one(line));
    ensure!(line.is_none(), "the original has heard of the copy: {line:?}");
    Ok(())
}

async fn restart_with_no_operator(cluster: &Handle) -> Result<()> {
    let _stopped = operator::Stopped::new().await?;
    let [a, b, _] = PODS;
    let (address, since) = (hands::address(cluster, a).await?, Timestamp::now());
    hands::signal_cassandra(cluster, b, Signal::KILL).await?;
    hands::await_log(cluster, b, "Startup complete", since).await?;
    hands::renew_pods(cluster, &[a]).await?;
    ensure!(hands::address(cluster, a).await? != address, "the new pod has the old address");
    hands::renew_pods(cluster, &PODS).await?;
    println!("   with the operator stopped, a killed member, a deleted pod and then all pods at once came back");
    Ok(())
}

/// Counts the packets that reach a ring from any pod but its own and the operator's.
struct Counter(());

impl Counter {
    fn new(ring: &[IpAddr]) -> Result<Self> {
        let list = |addresses: &[IpAddr]| addresses.iter().map(IpAddr::to_string).collect::<Vec<_>>().join(", ");
        let rule = format!("ip daddr {{ {0} }} ip saddr != {{ {0}, {1} }} counter", list(ring), operator::address()?);
        hands::nft(&format!("table {TABLE} {{ chain forward {{ type filter hook forward priority 0; {rule}; }}; }}"))?;
        Ok(Self(()))
    }

    async fn ensure_none(self, client: &kube::Client, member: IpAddr) -> Result<()> {
        let read = || hands::nft(&format!("list table {TABLE}"));
        let counted = read()?;
        ensure!(counted.contains("packets 0 "), "packets have reached the original: {counted}");
        let stranger = Stranger::start(client).await?;
        stranger.spawn(stranger::is_taken_for_peer(member))?.await??;
        ensure!(read()? != counted, "a connection to port {INTERNODE_PORT} from another pod is not counted");
        println!("   no packet of the copy reached the original");
        Ok(())
    }
}

impl Drop for Counter {
    fn drop(&mut self) {
        if let Err(error) = hands::nft(&format!("delete table {TABLE}")) {
            eprintln!("cannot remove the counter: {error:#}");
        }
    }
}

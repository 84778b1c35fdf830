//! Adopts a datacenter from a real cass-operator, which keeps running.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::api::GroupVersionKind;
use ringwright_adopt::Source;
use serde_json::json;

use super::adoption::{Command, SIZE, User, define_keyspaces};
use crate::rig::{
    inherited::lacks_launcher,
    kubelet::Kubelet,
    operator::Rig,
    peer::{Release, datacenter},
};

const PATIENCE: Duration = Duration::from_secs(180);
/// Longer than any of its waits between two passes.
const WATCHED_FOR: Duration = Duration::from_secs(25);

pub async fn run(release: &Release) -> Result<()> {
    let rig = Rig::start("adopt-cass-operator").await?;
    let mut peer =
        release.start(&rig, |client, namespace| Kubelet::start_for_adoption(client, namespace, "shop", || {})).await?;
    let mut cluster = rig.cluster("unused").await?;
    (cluster.namespace, cluster.narrate) = (peer.namespace.clone(), true);
    let _operator = rig.operate(&cluster.namespace)?;
    peer.resize(SIZE).await?;
    peer.settle(PATIENCE).await?;
    define_keyspaces(&peer.kubelet.cassandra);
    let hosts = |kubelet: &Kubelet| kubelet.cassandra.nodes().ring.owners().map(|(host, _)| host).collect::<Vec<_>>();
    let before = (hosts(&peer.kubelet), cluster.claims().await?);
    let user = User::new(rig.plane.client(), &cluster, Source::Datacenter("dc1".to_owned()));

    println!("   one node, and back");
    user.run(Command::Apply).await?;
    cluster.blocked("RolloutPaused").await?;
    let outcome = user.run(Command::RollBack).await;
    peer.kubelet.check().and(outcome)?;
    let pods = cluster.pod_uids().await?;
    peer.resize(SIZE + 1).await?;
    tokio::time::sleep(WATCHED_FOR).await;
    peer.settle(PATIENCE).await?;
    ensure!(hosts(&peer.kubelet).len() == SIZE as usize + 1, "cass-operator has not taken its datacenter up again");
    println!("   cass-operator has added a node, and kept {} of {SIZE} pods", cluster.kept(&pods).await?);
    let grown = (hosts(&peer.kubelet), cluster.claims().await?);
    let is_kept =
        before.0.iter().all(|host| grown.0.contains(host)) && before.1.iter().all(|one| grown.1.contains(one));
    ensure!(is_kept, "{before:?} became {grown:?}");

    println!("   all nodes");
    // The rig's nodes cannot run its cleanup, which `adopt` would wait for.
    let tasks = GroupVersionKind::gvk("control.k8ssandra.io", "v1alpha1", "CassandraTask");
    peer.api(&tasks).delete_collection(&Default::default(), &Default::default()).await?;
    user.run(Command::Apply).await?;
    cluster.blocked("RolloutPaused").await?;
    user.run(Command::Resume).await?;
    cluster.blocked("Adopting").await?;
    user.run(Command::Finalize).await?;
    cluster.ready().await?;
    tokio::time::sleep(WATCHED_FOR).await;
    peer.process.ensure_running().context("cass-operator has stopped")?;
    peer.kubelet.check()?;
    cluster.ready().await?;
    ensure!(peer.api(&datacenter()).get_opt("dc1").await?.is_none(), "its resource is still there");
    ensure!(!cluster.pods().await?.iter().any(lacks_launcher), "a pod is not ours");
    let after = (hosts(&peer.kubelet), cluster.claims().await?);
    ensure!(after == grown, "{grown:?} became {after:?}");
    let claims = cluster.api::<PersistentVolumeClaim>().list(&Default::default()).await?;
    ensure!(
        claims.iter().all(|claim| claim.metadata.deletion_timestamp.is_none()),
        "a claim is going: {}",
        json!(claims.items)
    );
    println!("   its resource has gone, and all {} claims and host IDs are the same", after.1.len());
    Ok(())
}

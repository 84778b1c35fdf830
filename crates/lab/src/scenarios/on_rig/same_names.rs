//! A cluster is restored into a second Kubernetes cluster, under the names that it has in the first.

use std::{sync::PoisonError, time::Duration};

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, api::PostParams};
use ringwright_api::names::Names;
use serde_json::json;

use crate::{
    handle::{Handle, until},
    restore,
    rig::{kubelet::Kubelet, operator::Rig},
};

pub async fn run() -> Result<()> {
    let (here, there) = tokio::try_join!(Rig::start("same-names"), Rig::start("same-names-copy"))?;
    let mut original = here.cluster("prod").await?;
    let _operator = here.operate(&original.namespace)?;
    let mut first = Kubelet::start(&original.client, &original.namespace, original.name(), || {});
    original.resize(2).await?;

    let mut copy = Handle { client: there.plane.client(), ..original.clone() };
    let namespace: Namespace = serde_json::from_value(json!({"metadata": {"name": copy.namespace}}))?;
    Api::all(copy.client.clone()).create(&PostParams::default(), &namespace).await?;
    restore::objects(&original, &copy).await?;
    let mut second = Kubelet::start(&copy.client, &copy.namespace, copy.name(), || {});
    let mut nodes = first.cassandra.nodes().clone();
    nodes.sites.keys().cloned().collect::<Vec<_>>().iter().for_each(|slot| nodes.detach(slot));
    *second.cassandra.stir() = nodes;
    let logins = first.cassandra.logins.lock().unwrap_or_else(PoisonError::into_inner).clone();
    *second.cassandra.logins.lock().unwrap_or_else(PoisonError::into_inner) = logins;
    let _second_operator = there.operate(&copy.namespace)?;
    copy.apply().await?;

    println!("   {}", copy.blocked("CopiedVolumes").await?);
    copy.edit(&json!({"separateCopy": "the word for another copy"}));
    copy.apply().await?;
    copy.blocked("CopiedVolumes").await?;
    tokio::time::sleep(Duration::from_secs(2)).await;
    let sites = second.cassandra.nodes().sites.clone();
    let waiting = sites.values().filter_map(|site| site.process.as_ref()).filter(|one| one.started.is_none()).count();
    ensure!(waiting == 2, "{waiting} of the copy's 2 launchers wait");

    restore::separate(&mut copy).await?;
    ensure!(copy.ready().await?.up == Some(2), "the copy is Ready, but not with 2 nodes");
    ensure!(copy.hosts().await? == original.hosts().await?, "the copy does not run on the copied data");
    let names = Names::new(&copy.namespace, copy.name());
    for secret in [names.keystore_secret(), names.management_keystore_secret()] {
        let theirs = original.entry(&secret, "ca.crt").await?;
        let is_dropped = async || Ok((!copy.entry(&secret, "ca.crt").await?.contains(theirs.trim())).then_some(()));
        until("the copy to stop trusting its original's CA", copy.patience, is_dropped).await?;
    }
    println!("   on the user's word it runs on the copied data, under CAs of its own");
    first.check().and(second.check())
}

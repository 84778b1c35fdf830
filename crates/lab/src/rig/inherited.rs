//! The pods of another manager, which have no launcher.

use std::net::IpAddr;

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use ringwright_adopt::Pods;
use ringwright_api::{names, pod::CONTAINER};
use ringwright_node::{Credentials, Target, Tcp, cql::inherited::Testimony};
use ringwright_planner::{Slot, observation::INHERITED};
use ringwright_pod::{CQL_PORT, MANAGEMENT_API_PORT};
use serde_json::Value;
use tokio::{net::TcpListener, task::JoinSet};

use super::{
    cassandra::{Cassandra, Node},
    cql, management_api,
};

pub fn lacks_launcher(pod: &Pod) -> bool {
    pod.annotations().get(names::REVISION).is_none_or(|revision| revision == INHERITED)
}

pub(super) async fn open(node: Node, address: IpAddr, servers: &mut JoinSet<()>) -> Result<()> {
    servers.spawn(cql::serve(TcpListener::bind((address, CQL_PORT)).await?, node.clone()));
    let listener = TcpListener::bind((address, MANAGEMENT_API_PORT)).await?;
    servers.spawn(async move { drop(axum::serve(listener, management_api::routes(node)).await) });
    Ok(())
}

/// As the management API does, it waits to be told if its variable says so.
pub(super) fn start(cassandra: &Cassandra, slot: &Slot, pod: &Pod) {
    let containers = pod.spec.iter().flat_map(|spec| &spec.containers);
    let waits = containers
        .flat_map(|container| container.env.iter().flatten())
        .any(|one| one.name == "MGMT_API_EXPLICIT_START" && one.value.as_deref() == Some("true"));
    let mut nodes = cassandra.stir();
    if let Some(process) = nodes.sites.get_mut(slot).and_then(|site| site.process.as_mut()) {
        (process.is_inherited, process.awaits_manager) = (true, waits);
    }
    if !waits {
        nodes.start_ungated(slot);
    }
}

/// Asks over CQL only, since nothing can be run in a pod of the rig.
pub struct Directly;

impl Pods for Directly {
    async fn ask(&self, pod: &Value, login: Option<&Credentials>) -> Result<ringwright_adopt::Node, String> {
        let address = pod["status"]["podIP"].as_str().and_then(|text| text.parse().ok());
        let mut target = Target::new(address.ok_or("it has no address")?);
        target.superuser = login.cloned();
        Ok(ringwright_adopt::Node {
            testimony: Testimony::of(&target, Tcp::new(CQL_PORT)).await.map_err(|error| error.to_string())?,
            container: CONTAINER.to_owned(),
            arguments: Vec::new(),
            user: [999; 2],
            yaml: Default::default(),
        })
    }
}

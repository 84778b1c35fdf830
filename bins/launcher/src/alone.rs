//! Runs Cassandra by itself, for a change that has to be made before any peer or client can reach it.
//!
//! Every port is then on loopback and asks for the door's certificate. No login is asked for, since none may exist.

use std::{
    net::Ipv4Addr,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use ringwright_node::{NodeError, Target, cql::alone::Alone};
use ringwright_pod::{FirstRole, Founder, Identity, Start, inner};
use ringwright_vocabulary::{Encryption, Name};
use serde_json::{Map, Value, json};

use crate::{
    config::{self, Node, layered, stores},
    jvm::Installation,
    keystore::Keystore,
    output::Cassandra,
    pod::Pod,
};

const POLL: Duration = Duration::from_millis(100);
/// The user's entries of `cassandra.yaml` that would get in the way, by how their keys begin.
const REPLACED: [&str; 6] = [
    "client_encryption_options",
    "server_encryption_options",
    "native_transport_port",
    "network_authorizer",
    "cidr_authorizer",
    "internode_authenticator",
];

pub struct Runner<'a> {
    pub pod: &'a Pod,
    pub installation: &'a Installation,
    pub stopping: &'a AtomicBool,
}

impl Runner<'_> {
    /// Founds the ring, with the superuser as its only login.
    pub async fn found(&self, cluster: &Identity, start: &Start, first: &FirstRole) -> Result<()> {
        self.run(cluster, start, async |node| node.make_first_roles(first).await).await
    }

    /// Makes the node one of `founders`, with `first` as its only login.
    pub async fn prepare(
        &self,
        cluster: &Identity,
        own: &Founder,
        founders: &[Founder],
        first: Option<&FirstRole>,
    ) -> Result<()> {
        let prepare = async |node: &mut Alone| {
            if let Some(first) = first {
                node.make_first_roles(first).await?;
            }
            node.join_founders(own, founders).await
        };
        self.run(cluster, &Start::Found { allocation_factor: 1 }, prepare).await
    }

    /// Turns a node of `original` into one of `copy`.
    pub async fn separate(&self, original: &Identity, copy: &Identity, datacenters: &[Name]) -> Result<()> {
        let name = copy.cluster_name().context("the cluster has no name")?;
        let separate = async |node: &mut Alone| node.separate(&name, datacenters).await;
        let Err(error) = self.run(original, &Start::Member, separate).await else { return Ok(()) };
        // An earlier try may have come as far as the new name, and Cassandra starts under no other.
        self.run(copy, &Start::Member, separate).await.map_err(|_| error)
    }

    /// Returns once Cassandra has drained, and so has the change on its disk.
    async fn run(
        &self,
        cluster: &Identity,
        start: &Start,
        change: impl AsyncFnOnce(&mut Alone) -> Result<(), NodeError>,
    ) -> Result<()> {
        self.check_wanted()?;
        let conf = config::write(self.pod, yaml(self.pod, cluster, start), None)?;
        let mut target = Target::new(Ipv4Addr::LOCALHOST.into());
        target.client_tls = Some(Keystore::door().tls(&self.pod.domain)?);
        let mut cassandra =
            Cassandra::spawn(self.installation.command_alone(self.pod, *start != Start::Member, &conf)?)?;
        let changed = async {
            let mut node = self.connect(&mut cassandra, &target).await?;
            anyhow::Ok(change(&mut node).await?)
        };
        if let Err(error) = changed.await {
            cassandra.kill()?;
            return Err(error);
        }
        cassandra.stop()?;
        while cassandra.ended()?.is_none() {
            tokio::time::sleep(POLL).await;
        }
        Ok(())
    }

    async fn connect(&self, cassandra: &mut Cassandra, target: &Target) -> Result<Alone> {
        loop {
            self.check_wanted()?;
            if let Some(status) = cassandra.ended()? {
                bail!("{}", cassandra.cause(status));
            }
            match Alone::open(target, inner::CQL).await {
                Err(NodeError::NotSent { .. }) => tokio::time::sleep(POLL).await,
                opened => return Ok(opened?),
            }
        }
    }

    fn check_wanted(&self) -> Result<()> {
        if self.stopping.load(Ordering::Relaxed) {
            bail!("the pod was stopped while Cassandra ran on loopback; that is done again at the next start");
        }
        Ok(())
    }
}

fn yaml(pod: &Pod, cluster: &Identity, start: &Start) -> Map<String, Value> {
    let own = Ipv4Addr::LOCALHOST;
    let seeds = &[config::seed(own.into())];
    let node = Node { cluster, start, seeds, encryption: Encryption::Off, offers_client_tls: false };
    let mut yaml = config::cassandra_yaml(pod, &node);
    yaml.retain(|key, _| !REPLACED.iter().any(|start| key.starts_with(start)));
    let mutual = |switch: Value| {
        layered([
            Some(&stores(&Keystore::door())),
            Some(&json!({"optional": false, "require_client_auth": true})),
            Some(&switch),
        ])
    };
    let ours = [
        ("listen_address", json!(own)),
        ("rpc_address", json!(own)),
        ("broadcast_rpc_address", json!(own)),
        ("native_transport_port", json!(inner::CQL)),
        ("authenticator", json!("AllowAllAuthenticator")),
        ("authorizer", json!("AllowAllAuthorizer")),
        ("client_encryption_options", mutual(json!({"enabled": true}))),
        ("server_encryption_options", mutual(json!({"internode_encryption": "all"}))),
    ];
    yaml.extend(ours.map(|(key, value)| (key.to_owned(), value)));
    yaml
}

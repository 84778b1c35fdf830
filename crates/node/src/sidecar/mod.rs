//! The backend for Icarus, Instaclustr's sidecar: an HTTP server in its own JVM, which calls JMX.
//!
//! # Caveats
//! By itself it tells a node's mode and the ring's hosts, and nothing else: no peer is alive, a joining one counts as
//! an owner, and there are no keyspaces. `cql::WithCql` fills those gaps, and is needed before a decommission or a
//! rebuild: Cassandra skips the ranges that an earlier try has streamed, and only CQL can make it forget them.

mod work;

use std::{net::IpAddr, sync::LazyLock, time::Duration};

use async_trait::async_trait;
use ringwright_planner::{
    Backend, HostId, Keyspaces, Name,
    observation::{Mode, NodeStatus, Peer, PeerState, Ring},
};
use ringwright_pod::SIDECAR_PORT;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    Capabilities, Job, NodeClient, NodeError, Operation, OperationKind, Request, Response, Target, Transport,
    client::{expect_host, operations_of},
    http::{READ_DEADLINE, decode},
    text,
};

/// The sidecar pauses for a second before each JMX call, and makes two for every node of the ring.
const TOPOLOGY_DEADLINE: Duration = Duration::from_secs(60);

/// A client for Icarus sidecars.
pub struct Icarus {
    transport: Box<dyn Transport>,
    port: u16,
}

#[derive(Deserialize)]
struct Topology {
    topology: Vec<Host>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Host {
    node_id: HostId,
    ip_address: IpAddr,
    dc: Option<Name>,
}

impl Icarus {
    /// A client that sends through `transport`, to the sidecar's default port.
    pub fn new(transport: impl Transport + 'static) -> Self {
        Self { transport: Box::new(transport), port: SIDECAR_PORT }
    }

    /// Uses another port.
    #[must_use]
    pub fn with_port(mut self, port: u16) -> Self {
        self.port = port;
        self
    }

    async fn get(&self, node: &Target, path: &str, deadline: Duration) -> Result<Response, NodeError> {
        self.transport.send(node, Request::new("GET", self.port, path, deadline)).await
    }

    async fn mode(&self, node: &Target) -> Result<Mode, NodeError> {
        let reply = self.get(node, "/status", READ_DEADLINE).await?;
        // The sidecar predates Cassandra 5.0's two modes of failure, and names them only in its complaint.
        let complaint = exception(&reply).filter(|text| text.starts_with("No enum constant"));
        if let Some((_, mode)) = complaint.as_ref().and_then(|text| text.rsplit_once(".NodeState.")) {
            return Ok(text::mode(mode));
        }
        let status: Value = decode(node, "status", &accepted(node, reply)?)?;
        Ok(text::mode(status["nodeState"].as_str().unwrap_or_default()))
    }
}

/// The message of a failure that comes as a whole exception, with its stack trace first.
fn exception(reply: &Response) -> Option<String> {
    let body: Value = serde_json::from_slice(&reply.body).ok().filter(|_| reply.status == 500)?;
    let message = body.get("exception").unwrap_or(&body)["message"].as_str()?;
    Some(message.lines().next()?.chars().take(300).collect())
}

fn accepted(node: &Target, reply: Response) -> Result<Vec<u8>, NodeError> {
    match exception(&reply) {
        Some(message) => Err(NodeError::refused(node.address, format!("the sidecar cannot ask Cassandra: {message}"))),
        None => reply.accepted(node),
    }
}

fn unsupported(operation: &'static str) -> NodeError {
    NodeError::Unsupported { backend: "Icarus", operation }
}

#[async_trait]
impl NodeClient for Icarus {
    fn capabilities(&self) -> Capabilities {
        static OPERATIONS: LazyLock<Vec<OperationKind>> = LazyLock::new(|| operations_of(Backend::Icarus));
        Capabilities { peer_liveness: false, keyspaces: false, operations: &OPERATIONS }
    }

    /// Leaves out the host ID, which takes as long to find as the ring.
    async fn status(&self, node: &Target) -> Result<NodeStatus, NodeError> {
        let (mode, running) = tokio::try_join!(self.mode(node), self.running(node))?;
        let runs = |kinds: &[&str]| running.iter().any(|operation| kinds.contains(&&*operation.kind));
        let mut status = NodeStatus::default();
        status.mode = mode;
        status.decommissioning = runs(&["decommission"]);
        status.cleaning = runs(&["cleanup"]);
        status.maintaining = runs(&["rebuild", "scrub", "upgradesstables"]);
        Ok(status)
    }

    async fn ring(&self, node: &Target) -> Result<Ring, NodeError> {
        let reply = accepted(node, self.get(node, "/topology", TOPOLOGY_DEADLINE).await?)?;
        let Topology { topology } = decode(node, "ring", &reply)?;
        if topology.is_empty() {
            return Err(NodeError::unknown(node.address, "its ring is empty"));
        }
        let peer =
            |host: Host| Peer::new(host.node_id, host.ip_address, PeerState::Other, true, false).in_datacenter(host.dc);
        Ok(text::ring(topology.into_iter().map(peer).collect()))
    }

    async fn keyspaces(&self, _: &Target) -> Result<Keyspaces, NodeError> {
        Err(unsupported("list keyspaces"))
    }

    async fn snapshots(&self, _: &Target) -> Result<Vec<Name>, NodeError> {
        Err(unsupported("list snapshots"))
    }

    async fn start(&self, node: &Target, operation: &Operation) -> Result<Option<Job>, NodeError> {
        self.begin(node, operation).await.map(Some)
    }

    async fn follow(&self, node: &Target, job: &Job) -> Result<(), NodeError> {
        self.await_job(node, job).await
    }

    async fn confirm(&self, node: &Target, host: HostId) -> Result<(), NodeError> {
        let own = self.ring(node).await?.peers.into_iter().find(|peer| peer.address == node.address);
        expect_host(node, own.map(|peer| peer.host), host)
    }
}

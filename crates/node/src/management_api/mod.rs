//! The backend for k8ssandra's management API: an HTTP server beside Cassandra, which talks to an agent inside it.
//!
//! # Caveats
//! The server answers for Cassandra only once start-up, bootstrap included, has ended. It reports an aborted cleanup,
//! scrub or rewrite as a success, so behind a [door](Target::door) those go to the Jolokia agent that is there too.
//! Wrap this client in `cql::WithCql` before a decommission or a rebuild: Cassandra skips the ranges
//! that an earlier try has streamed, and only CQL can make it forget them.

mod gossip;
mod work;

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
    sync::{Arc, LazyLock},
    time::Duration,
};

use async_trait::async_trait;
use ringwright_planner::{
    Backend, Keyspaces, Name,
    observation::{NodeStatus, Ring},
    overview::{Holding, Transfer},
};
use ringwright_pod::MANAGEMENT_API_PORT;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use self::gossip::Endpoint;
use crate::{
    Capabilities, Job, NodeClient, NodeError, Operation, OperationKind, Request, Response, Target, Transport,
    client::operations_of,
    http::{READ_DEADLINE, decode, encode},
    jolokia::Jolokia,
    text,
};

/// The server gives up on Cassandra after 30 s.
const CALL_DEADLINE: Duration = Duration::from_secs(40);
const ROLES: &str = "/api/v0/ops/auth/role";

/// A client for management API servers.
pub struct ManagementApi {
    transport: Arc<dyn Transport>,
    jolokia: Jolokia,
    port: u16,
}

/// How the server wraps some of its lists.
#[derive(Deserialize)]
struct Wrapped<T> {
    entity: Vec<T>,
}

/// A stream's sessions, one for each peer, under the stream's ID.
type Plan = BTreeMap<Name, Vec<Value>>;

#[derive(Deserialize)]
struct Role {
    name: String,
    login: bool,
}

#[derive(Deserialize)]
struct Snapshot {
    #[serde(rename = "Snapshot name")]
    tag: Name,
}

impl ManagementApi {
    /// A client that sends through `transport`, to the server's default port.
    pub fn new(transport: impl Transport + 'static) -> Self {
        let transport: Arc<dyn Transport> = Arc::new(transport);
        Self { jolokia: Jolokia::sharing(Arc::clone(&transport)), transport, port: MANAGEMENT_API_PORT }
    }

    /// Uses another port.
    #[must_use]
    pub fn with_port(mut self, port: u16) -> Self {
        self.port = port;
        self
    }

    async fn read<T: DeserializeOwned>(&self, node: &Target, what: &str, path: &str) -> Result<T, NodeError> {
        let reply = self.transport.send(node, Request::new("GET", self.port, path, READ_DEADLINE)).await?;
        decode(node, what, &accepted(node, reply)?)
    }

    async fn call(
        &self,
        node: &Target,
        method: &'static str,
        path: &str,
        body: Option<Value>,
    ) -> Result<Response, NodeError> {
        let request = Request::new(method, self.port, path, CALL_DEADLINE);
        self.transport.send(node, body.iter().fold(request, Request::with_json)).await
    }

    async fn endpoints(&self, node: &Target) -> Result<Vec<Endpoint>, NodeError> {
        Ok(self.read::<Wrapped<_>>(node, "ring", "/api/v0/metadata/endpoints").await?.entity)
    }

    async fn plans(&self, node: &Target) -> Result<Vec<Plan>, NodeError> {
        Ok(self.read::<Wrapped<_>>(node, "streams", "/api/v0/ops/node/streaminfo").await?.entity)
    }

    async fn own_status(&self, node: &Target) -> Result<NodeStatus, NodeError> {
        gossip::status(&self.endpoints(node).await?)
            .ok_or_else(|| NodeError::unknown(node.address, "it is not in its own ring"))
    }
}

fn transfer(plan: &Name, session: &Value) -> Option<Transfer> {
    let (mut transfer, bytes) = (Transfer::default(), |field| text::bytes(&session[field]));
    (transfer.plan, transfer.operation) = (plan.clone(), session["STREAM_OPERATION"].as_str()?.into());
    (transfer.received, transfer.to_receive) = (bytes("TOTAL_SIZE_RECEIVED")?, bytes("TOTAL_SIZE_TO_RECEIVE")?);
    (transfer.sent, transfer.to_send) = (bytes("TOTAL_SIZE_SENT")?, bytes("TOTAL_SIZE_TO_SEND")?);
    Some(transfer)
}

/// Every failure is a 500 with the exception's text, so the text has to tell them apart.
fn accepted(node: &Target, reply: Response) -> Result<Vec<u8>, NodeError> {
    if reply.status != 500 {
        return reply.accepted(node);
    }
    let text = reply.excerpt();
    let lower = text.to_lowercase();
    Err(if text == "Internal connection to Cassandra closed" {
        NodeError::not_sent(node.address, "Cassandra is starting, bootstrapping or stopped")
    } else if ["timed out", "connection", "channel"].iter().any(|sign| lower.contains(sign)) {
        NodeError::unknown(node.address, text)
    } else {
        NodeError::refused(node.address, text)
    })
}

#[async_trait]
impl NodeClient for ManagementApi {
    fn capabilities(&self) -> Capabilities {
        static OPERATIONS: LazyLock<Vec<OperationKind>> = LazyLock::new(|| operations_of(Backend::ManagementApi));
        Capabilities { peer_liveness: true, keyspaces: true, operations: &OPERATIONS }
    }

    async fn status(&self, node: &Target) -> Result<NodeStatus, NodeError> {
        let mut status = self.own_status(node).await?;
        // The server's list of compactions names every file. A node that cannot list its work still has a status.
        if node.door {
            let _ = self.jolokia.add_work(node, &mut status).await;
            return Ok(status);
        }
        let (plans, compactions) = tokio::join!(
            self.plans(node),
            self.read::<Vec<Value>>(node, "compactions", "/api/v1/ops/tables/compactions"),
        );
        // These only ever add to what is known, so a node that cannot list them still has a status.
        let (plans, compactions) = (plans.unwrap_or_default(), compactions.unwrap_or_default());
        let streams = |kind: &str| {
            plans.iter().flat_map(BTreeMap::values).flatten().any(|session| session["STREAM_OPERATION"] == kind)
        };
        let compacts = |kind: &str| compactions.iter().any(|task| task["taskType"] == kind);
        status.decommissioning = streams("Unbootstrap");
        status.cleaning = compacts("Cleanup");
        status.maintaining = streams("Rebuild") || crate::jolokia::REWRITES.into_iter().any(compacts);
        Ok(status)
    }

    async fn ring(&self, node: &Target) -> Result<Ring, NodeError> {
        gossip::ring(&self.endpoints(node).await?).map_err(|detail| NodeError::unknown(node.address, detail))
    }

    async fn keyspaces(&self, node: &Target) -> Result<Keyspaces, NodeError> {
        let unreadable = || NodeError::unknown(node.address, "its keyspaces cannot be read");
        let mut keyspaces = Keyspaces::new();
        for name in self.read::<Vec<Name>>(node, "keyspaces", "/api/v0/ops/keyspace").await? {
            let path = format!("/api/v0/ops/keyspace/replication?keyspaceName={}", encode(&name));
            let options = self.read(node, "keyspaces", &path).await?;
            keyspaces.insert(name, text::replication_map(&options).ok_or_else(unreadable)?);
        }
        keyspaces.retain(|_, replication| text::is_replicated(replication));
        // Every node has system keyspaces, so an empty list is no answer.
        if keyspaces.is_empty() { Err(unreadable()) } else { Ok(keyspaces) }
    }

    async fn snapshots(&self, node: &Target) -> Result<Vec<Name>, NodeError> {
        let reply = accepted(node, self.call(node, "GET", work::SNAPSHOTS, None).await?)?;
        // There is an entry for each table.
        let tables: Wrapped<Snapshot> = decode(node, "snapshots", &reply)?;
        Ok(tables.entity.into_iter().map(|table| table.tag).collect::<BTreeSet<_>>().into_iter().collect())
    }

    async fn transfers(&self, node: &Target) -> Result<Vec<Transfer>, NodeError> {
        let plans = self.plans(node).await?;
        let each = plans.iter().flatten().flat_map(|(plan, sessions)| sessions.iter().map(|one| transfer(plan, one)));
        each.collect::<Option<_>>().ok_or_else(|| NodeError::unknown(node.address, "its streams cannot be read"))
    }

    async fn holdings(&self, node: &Target) -> Result<BTreeMap<IpAddr, Holding>, NodeError> {
        Ok(self.endpoints(node).await?.into_iter().map(Endpoint::holding).collect())
    }

    async fn start(&self, node: &Target, operation: &Operation) -> Result<Option<Job>, NodeError> {
        self.begin(node, operation).await
    }

    async fn follow(&self, node: &Target, job: &Job) -> Result<(), NodeError> {
        self.await_job(node, job).await
    }

    async fn abort_repairs(&self, node: &Target) -> Result<(), NodeError> {
        accepted(node, self.call(node, "DELETE", work::REPAIRS, None).await?).map(drop)
    }

    async fn provide_default_role(&self, node: &Target) -> Result<(), NodeError> {
        if node.door {
            return Ok(());
        }
        let roles: Vec<Role> = decode(node, "roles", &accepted(node, self.call(node, "GET", ROLES, None).await?)?)?;
        // In place of the default role the agent leaves one that cannot log in. Any other means that somebody has been
        // here, and this call would overwrite their choice.
        if roles.iter().any(|role| role.name != "cassandra" || role.login) {
            return Ok(());
        }
        // The server takes a password only in the URL, so it is given none but this well-known one.
        let path = format!("{ROLES}?username=cassandra&password=cassandra&is_superuser=true&can_login=true");
        accepted(node, self.call(node, "POST", &path, None).await?).map(drop)
    }
}

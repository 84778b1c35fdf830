//! The Jolokia backend: JMX over HTTP, from an agent inside Cassandra's JVM. Agents 1.x and 2.x both work.
//!
//! The agent must run with `executor=cached`. With its default, one decommission blocks every other request.

mod parse;
mod repair;
mod wire;
mod work;

use std::{
    borrow::Borrow,
    collections::BTreeMap,
    net::IpAddr,
    sync::{Arc, LazyLock},
    time::Duration,
};

use async_trait::async_trait;
use ringwright_planner::{
    Keyspaces, Name,
    observation::{NodeStatus, Ring},
    overview::{Holding, Transfer},
};
use ringwright_pod::JOLOKIA_PORT;
use serde_json::{Value, json};

use self::wire::{Reply, exec, read};
pub(crate) use self::work::REWRITES;
use self::work::{TEXT, TEXTS, WORK_DEADLINE};
use crate::{
    Capabilities, Job, NodeClient, NodeError, Operation, OperationKind, Target, Transport,
    http::{READ_DEADLINE, Request},
    text,
};

const STORAGE: &str = "org.apache.cassandra.db:type=StorageService";
const COMPACTIONS: &str = "org.apache.cassandra.db:type=CompactionManager";
const FAILURE_DETECTOR: &str = "org.apache.cassandra.net:type=FailureDetector";
const GOSSIPER: &str = "org.apache.cassandra.net:type=Gossiper";
const STREAMS: &str = "org.apache.cassandra.net:type=StreamManager";
const LOAD: &str = "org.apache.cassandra.metrics:type=Storage,name=Load";
const PENDING_COMPACTIONS: &str = "org.apache.cassandra.metrics:type=Compaction,name=PendingTasks";

/// A client for Jolokia agents.
pub struct Jolokia {
    transport: Arc<dyn Transport>,
    port: u16,
}

impl Jolokia {
    /// A client that sends through `transport`, to the agent's default port.
    pub fn new(transport: impl Transport + 'static) -> Self {
        Self::sharing(Arc::new(transport))
    }

    pub(crate) fn sharing(transport: Arc<dyn Transport>) -> Self {
        Self { transport, port: JOLOKIA_PORT }
    }

    /// Uses another port.
    #[must_use]
    pub fn with_port(mut self, port: u16) -> Self {
        self.port = port;
        self
    }

    async fn send(&self, node: &Target, requests: &[Value], deadline: Duration) -> Result<Vec<Reply>, NodeError> {
        let mut request = Request::new("POST", self.port, wire::PATH, deadline).with_json(&requests);
        request.credentials = node.credentials.as_ref();
        let reply = self.transport.send(node, request).await?.accepted(node)?;
        wire::replies(node.address, &reply, requests.len())
    }

    async fn ask<const N: usize>(
        &self,
        node: &Target,
        requests: impl Borrow<[Value; N]>,
        deadline: Duration,
    ) -> Result<[Reply; N], NodeError> {
        let replies = self.send(node, requests.borrow(), deadline).await?;
        replies.try_into().map_err(|_| NodeError::unknown(node.address, "it did not answer every request"))
    }

    /// Adds to `status` the work that is running.
    pub(crate) async fn add_work(&self, node: &Target, status: &mut NodeStatus) -> Result<(), NodeError> {
        let [compactions, streams] = self.ask(node, [compactions(), streams()], READ_DEADLINE).await?;
        note_work(status, &compactions, &streams);
        Ok(())
    }

    async fn call(&self, node: &Target, operation: &str, arguments: Value, deadline: Duration) -> Reply {
        let [reply] = self.ask(node, [exec(STORAGE, operation, arguments)], deadline).await?;
        reply
    }
}

/// `Compactions` names every file of each, and this does not.
fn compactions() -> Value {
    read(COMPACTIONS, "CompactionSummary")
}

fn streams() -> Value {
    let mut request = read(STREAMS, "CurrentStreams");
    // Further down is an entry for every file.
    request["config"] = json!({"maxDepth": 2});
    request
}

fn note_work(status: &mut NodeStatus, compactions: &Reply, streams: &Reply) {
    let has = |reply: &Reply, is_it: &dyn Fn(&Value) -> bool| {
        reply.as_ref().is_ok_and(|list| list.as_array().is_some_and(|list| list.iter().any(is_it)))
    };
    let compacts =
        |kind: &str| has(compactions, &|line| line.as_str().and_then(|line| line.split('(').next()) == Some(kind));
    // A plan that had no source stays listed until the node restarts. At this depth, numbers come as text.
    let receives = |kind: &str| has(streams, &|stream| stream["description"] == kind && stream["totalRxBytes"] != "0");
    let streams = |kind: &str| has(streams, &|stream| stream["description"] == kind);
    (status.decommissioning, status.cleaning) = (streams("Unbootstrap"), compacts("Cleanup"));
    status.maintaining = receives("Rebuild") || REWRITES.into_iter().any(compacts);
    status.restoring_replicas = receives("Restore replica count");
}

#[async_trait]
impl NodeClient for Jolokia {
    fn capabilities(&self) -> Capabilities {
        Capabilities { peer_liveness: true, keyspaces: true, operations: OperationKind::ALL }
    }

    async fn status(&self, node: &Target) -> Result<NodeStatus, NodeError> {
        // One request each, since one attribute that fails would fail a combined read.
        static REQUESTS: LazyLock<[Value; 9]> = LazyLock::new(|| {
            [
                read(STORAGE, "OperationMode"),
                read(STORAGE, "LocalHostId"),
                read(STORAGE, "NativeTransportRunning"),
                read(STORAGE, "SchemaVersion"),
                read(STORAGE, "Decommissioning"),
                read(STORAGE, "RemovalStatusWithPort"),
                read(LOAD, "Count"),
                compactions(),
                streams(),
            ]
        });
        let [mode, host, serving, schema, leaving, removal, load, compactions, streams] =
            self.ask(node, &*REQUESTS, READ_DEADLINE).await?;
        let mut status = NodeStatus::default();
        status.mode = text::mode(mode?.as_str().unwrap_or_default());
        status.host = host.ok().and_then(|host| host.as_str()?.parse().ok());
        status.serving = serving.is_ok_and(|serving| serving == true);
        status.schema = schema.ok().and_then(|schema| schema.as_str().map(Name::from));
        status.load = load.ok().and_then(|load| load.as_u64());
        status.removal_awaits = removal.ok().and_then(|text| parse::awaited(text.as_str()?)).unwrap_or_default();
        note_work(&mut status, &compactions, &streams);
        // 4.1 has no such attribute, so there only a running stream tells.
        status.decommissioning |= leaving.is_ok_and(|leaving| leaving == true);
        Ok(status)
    }

    async fn ring(&self, node: &Target) -> Result<Ring, NodeError> {
        let requests = [
            read(STORAGE, "JoiningNodesWithPort"),
            read(STORAGE, "EndpointWithPortToHostId"),
            read(STORAGE, "LiveNodesWithPort"),
            read(FAILURE_DETECTOR, "AllEndpointStatesWithPort"),
        ];
        let [joining, hosts, live, gossip] = self.ask(node, requests, READ_DEADLINE).await?;
        parse::ring(&hosts?, &joining?, &live?, &gossip?)
            .ok_or_else(|| NodeError::unknown(node.address, "its ring cannot be read"))
    }

    async fn keyspaces(&self, node: &Target) -> Result<Keyspaces, NodeError> {
        let unreadable = || NodeError::unknown(node.address, "its keyspaces cannot be read");
        let [names] = self.ask(node, [read(STORAGE, "NonLocalStrategyKeyspaces")], READ_DEADLINE).await?;
        let names: Vec<Name> = serde_json::from_value(names?).map_err(|_| unreadable())?;
        // Every node has system keyspaces, so an empty list is no answer.
        if names.is_empty() {
            return Err(unreadable());
        }
        let ask = |name| exec(STORAGE, "getKeyspaceReplicationInfo(java.lang.String)", json!([name]));
        let replies = self.send(node, &names.iter().map(ask).collect::<Vec<_>>(), READ_DEADLINE).await?;
        let parsed = |(name, reply): (Name, Reply)| {
            Ok((name, reply?.as_str().and_then(parse::replication).ok_or_else(unreadable)?))
        };
        names.into_iter().zip(replies).map(parsed).collect()
    }

    async fn snapshots(&self, node: &Target) -> Result<Vec<Name>, NodeError> {
        // Cassandra measures every snapshot's files for this.
        let mut request = read(STORAGE, "SnapshotDetails");
        // Further down is a null key, at which the agent breaks off its reply.
        request["config"] = json!({"maxDepth": 1});
        let [details] = self.ask(node, [request], READ_DEADLINE * 24).await?;
        let tags = details?.as_object().map(|tags| tags.keys().map(|tag| tag.as_str().into()).collect());
        tags.ok_or_else(|| NodeError::unknown(node.address, "its snapshots cannot be read"))
    }

    async fn transfers(&self, node: &Target) -> Result<Vec<Transfer>, NodeError> {
        let [streams] = self.ask(node, [streams()], READ_DEADLINE).await?;
        parse::transfers(&streams?).ok_or_else(|| NodeError::unknown(node.address, "its streams cannot be read"))
    }

    async fn holdings(&self, node: &Target) -> Result<BTreeMap<IpAddr, Holding>, NodeError> {
        let requests =
            [read(STORAGE, "TokenToEndpointWithPortMap"), read(FAILURE_DETECTOR, "AllEndpointStatesWithPort")];
        let [tokens, gossip] = self.ask(node, requests, READ_DEADLINE).await?;
        parse::holdings(&tokens?, &gossip?).ok_or_else(|| NodeError::unknown(node.address, "its tokens cannot be read"))
    }

    async fn ownership(&self, node: &Target, keyspace: Option<Name>) -> Result<BTreeMap<IpAddr, f64>, NodeError> {
        let operation = "effectiveOwnershipWithPort(java.lang.String)";
        let shares = self.call(node, operation, json!([keyspace]), READ_DEADLINE).await?;
        parse::ownership(&shares).ok_or_else(|| NodeError::unknown(node.address, "its ownership cannot be read"))
    }

    async fn pending_compactions(&self, node: &Target) -> Result<u64, NodeError> {
        let [count] = self.ask(node, [read(PENDING_COMPACTIONS, "Value")], READ_DEADLINE).await?;
        count?.as_u64().ok_or_else(|| NodeError::unknown(node.address, "its pending compactions cannot be read"))
    }

    async fn await_repairs(&self, node: &Target) -> Result<(), NodeError> {
        self.await_no_repair(node).await
    }

    async fn abort_repairs(&self, node: &Target) -> Result<(), NodeError> {
        self.call(node, "forceTerminateAllRepairSessions()", json!([]), READ_DEADLINE * 6).await.map(drop)
    }

    async fn expiring_snapshot(&self, node: &Target, tag: &str, life: Duration) -> Result<(), NodeError> {
        let arguments = json!([tag, {"ttl": format!("{}s", life.as_secs())}, []]);
        self.call(node, &format!("takeSnapshot({TEXT},java.util.Map,{TEXTS})"), arguments, WORK_DEADLINE)
            .await
            .map(drop)
    }

    async fn keep_tombstones(&self, node: &Target, keyspace: &str, table: &str, keep: bool) -> Result<(), NodeError> {
        let mbean = format!("org.apache.cassandra.db:type=Tables,keyspace={keyspace},table={table}");
        let write = json!({"type": "write", "mbean": mbean, "attribute": "NeverPurgeTombstones", "value": keep});
        let [reply] = self.ask(node, [write], READ_DEADLINE).await?;
        reply.map(drop)
    }

    async fn load(&self, node: &Target, directory: &str) -> Result<(), NodeError> {
        self.call(node, &format!("bulkLoad({TEXT})"), json!([directory]), WORK_DEADLINE).await.map(drop)
    }

    async fn replay(&self, node: &Target, segment: &str) -> Result<(), NodeError> {
        let request = exec("org.apache.cassandra.db:type=Commitlog", &format!("recover({TEXT})"), json!([segment]));
        let [reply] = self.ask(node, [request], WORK_DEADLINE).await?;
        reply.map(drop)
    }

    async fn invalidate_logins(&self, node: &Target) -> Result<(), NodeError> {
        let cache = |name| exec(&format!("org.apache.cassandra.auth:type={name}"), "invalidate()", json!([]));
        let replies = self.ask(node, ["CredentialsCache", "RolesCache"].map(cache), READ_DEADLINE).await?;
        replies.into_iter().try_for_each(|reply| match reply {
            // A node that asks for no password has no such cache.
            Err(NodeError::Refused { detail, .. }) if detail == wire::NO_SUCH_BEAN => Ok(()),
            reply => reply.map(drop),
        })
    }

    async fn start(&self, node: &Target, operation: &Operation) -> Result<Option<Job>, NodeError> {
        self.begin(node, operation).await
    }

    async fn follow(&self, node: &Target, job: &Job) -> Result<(), NodeError> {
        self.follow_repair(node, job).await
    }
}

//! The Jolokia backend: JMX over HTTP, from an agent inside Cassandra's JVM.
//!
//! The agent must run with `executor=cached`. With its default, one decommission blocks every other request.

mod parse;
mod wire;

use std::time::Duration;

use async_trait::async_trait;
use ringwright_planner::{
    Keyspaces, Name,
    launch::JOLOKIA_PORT,
    observation::{NodeStatus, Ring},
};
use serde_json::{Value, json};

use self::wire::{Reply, exec, read};
use crate::{Capabilities, NodeClient, NodeError, Operation, Target, Transport, http::READ_DEADLINE};

const STORAGE: &str = "org.apache.cassandra.db:type=StorageService";
const COMPACTIONS: &str = "org.apache.cassandra.db:type=CompactionManager";
const FAILURE_DETECTOR: &str = "org.apache.cassandra.net:type=FailureDetector";
const STREAMS: &str = "org.apache.cassandra.net:type=StreamManager";
const LOAD: &str = "org.apache.cassandra.metrics:type=Storage,name=Load";

/// Streaming can take days. A dead node ends the call much sooner, through TCP keep-alive.
const WORK_DEADLINE: Duration = Duration::from_secs(7 * 24 * 3600);

/// Twice Cassandra's own limit.
const TRUNCATE_DEADLINE: Duration = Duration::from_secs(120);

/// A client for Jolokia agents.
pub struct Jolokia {
    transport: Box<dyn Transport>,
    port: u16,
}

impl Jolokia {
    /// A client that sends through `transport`, to the agent's default port.
    pub fn new(transport: impl Transport + 'static) -> Self {
        Self { transport: Box::new(transport), port: JOLOKIA_PORT }
    }

    /// Uses another port.
    #[must_use]
    pub fn with_port(mut self, port: u16) -> Self {
        self.port = port;
        self
    }

    async fn send(&self, node: &Target, requests: &[Value], deadline: Duration) -> Result<Vec<Reply>, NodeError> {
        let body = json!(requests).to_string().into_bytes();
        let reply = self.transport.send(node, self.port, wire::PATH, Some(body), deadline).await?;
        wire::replies(node.address, &reply, requests.len())
    }

    async fn ask<const N: usize>(
        &self,
        node: &Target,
        requests: [Value; N],
        deadline: Duration,
    ) -> Result<[Reply; N], NodeError> {
        let replies = self.send(node, &requests, deadline).await?;
        replies.try_into().map_err(|_| NodeError::unknown(node.address, "it did not answer every request"))
    }

    async fn call(&self, node: &Target, operation: &str, arguments: Value, deadline: Duration) -> Reply {
        let [reply] = self.ask(node, [exec(STORAGE, operation, arguments)], deadline).await?;
        reply
    }

    async fn decommission(&self, node: &Target, force: bool) -> Result<(), NodeError> {
        // Cassandra skips the ranges that an earlier try has sent. But if the node has restarted since, it has taken
        // writes to them that their receivers never got.
        let sent_before = json!(["system", "transferred_ranges_v2"]);
        self.call(node, "truncate(java.lang.String,java.lang.String)", sent_before, TRUNCATE_DEADLINE).await?;
        self.call(node, "decommission(boolean)", json!([force]), WORK_DEADLINE).await.map(drop)
    }

    async fn cleanup(&self, node: &Target, keyspace: &Name) -> Result<(), NodeError> {
        // A cleanup rewrites files only, and the last writes to a range that has moved are still in memory.
        self.call(
            node,
            "forceKeyspaceFlush(java.lang.String,[Ljava.lang.String;)",
            json!([keyspace, []]),
            WORK_DEADLINE,
        )
        .await?;
        let operation = "forceKeyspaceCleanup(int,java.lang.String,[Ljava.lang.String;)";
        // Cassandra reports an aborted cleanup in its result, not as an error.
        match self.call(node, operation, json!([2, keyspace, []]), WORK_DEADLINE).await?.as_i64() {
            Some(0) => Ok(()),
            Some(code) => {
                Err(NodeError::refused(node.address, format!("the cleanup of {keyspace} was aborted (status {code})")))
            }
            None => Err(NodeError::unknown(node.address, "the cleanup returned no status")),
        }
    }

    async fn repair(&self, node: &Target, keyspace: &Name) -> Result<(), NodeError> {
        let options = json!({"incremental": "false", "parallelism": "parallel"});
        let start = self.call(
            node,
            "repairAsync(java.lang.String,java.util.Map)",
            json!([keyspace, options]),
            READ_DEADLINE * 6,
        );
        let command = match start.await?.as_i64() {
            Some(0) => return Ok(()),
            Some(command) => command,
            None => return Err(NodeError::unknown(node.address, "the repair returned no command number")),
        };
        let mut pause = Duration::from_millis(50);
        let mut unlisted = 0;
        loop {
            tokio::time::sleep(pause).await;
            pause = (pause * 3 / 2).min(Duration::from_secs(5));
            let status = self.call(node, "getParentRepairStatus(int)", json!([command]), READ_DEADLINE * 6).await?;
            let lines: Vec<_> = status.as_array().into_iter().flatten().filter_map(Value::as_str).collect();
            match lines.split_first() {
                Some((&"COMPLETED", _)) => return Ok(()),
                Some((&"IN_PROGRESS", _)) => {}
                Some((_, messages)) => {
                    return Err(NodeError::refused(
                        node.address,
                        format!("the repair failed: {}", messages.join("; ")),
                    ));
                }
                // A repair is listed only once it leaves the queue, and no longer after a restart.
                None if unlisted < 15 => unlisted += 1,
                None => return Err(NodeError::unknown(node.address, "it no longer knows of the repair")),
            }
        }
    }
}

#[async_trait]
impl NodeClient for Jolokia {
    fn capabilities(&self) -> Capabilities {
        Capabilities { operation_mode: true, peer_liveness: true, keyspaces: true, repair: true }
    }

    async fn status(&self, node: &Target) -> Result<NodeStatus, NodeError> {
        // One request each, since one attribute that fails would fail a combined read.
        let requests = [
            read(STORAGE, "OperationMode"),
            read(STORAGE, "LocalHostId"),
            read(STORAGE, "NativeTransportRunning"),
            read(STORAGE, "SchemaVersion"),
            read(STORAGE, "Decommissioning"),
            read(LOAD, "Count"),
            read(COMPACTIONS, "Compactions"),
            read(STREAMS, "CurrentStreams"),
        ];
        let [mode, host, serving, schema, leaving, load, compactions, streams] =
            self.ask(node, requests, READ_DEADLINE).await?;
        let lists = |reply: Reply, field: &str, value: &str| {
            reply.is_ok_and(|list| list.as_array().is_some_and(|list| list.iter().any(|item| item[field] == value)))
        };
        let mut status = NodeStatus::default();
        status.mode = parse::mode(mode?.as_str().unwrap_or_default());
        status.host = host.ok().and_then(|host| host.as_str()?.parse().ok());
        status.serving = serving.is_ok_and(|serving| serving == true);
        status.schema = schema.ok().and_then(|schema| schema.as_str().map(Name::from));
        status.load = load.ok().and_then(|load| load.as_u64());
        // 4.1 has no such attribute, so there only a running stream tells.
        status.decommissioning =
            leaving.is_ok_and(|leaving| leaving == true) || lists(streams, "description", "Unbootstrap");
        status.cleaning = lists(compactions, "taskType", "Cleanup");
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

    async fn run(&self, node: &Target, operation: &Operation) -> Result<(), NodeError> {
        match operation {
            Operation::Decommission { force } => self.decommission(node, *force).await,
            Operation::Cleanup(keyspace) => self.cleanup(node, keyspace).await,
            Operation::Repair(keyspace) => self.repair(node, keyspace).await,
        }
    }
}

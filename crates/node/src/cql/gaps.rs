//! Does over CQL what a backend cannot.

use std::{collections::BTreeMap, net::IpAddr, sync::Mutex, time::Duration};

use async_trait::async_trait;
use ringwright_planner::{
    HostId, Keyspaces, Name, SYSTEM_AUTH,
    observation::{Mode, NodeStatus, Ring},
    overview::{Holding, Transfer},
};
use serde::Deserialize;

use super::{
    Dial, default_port,
    heartbeats::Heartbeats,
    identifier, literal, overview, ring,
    sessions::{Sessions, is_wrong_login},
    wire::{Consistency, Statement},
};
use crate::{Capabilities, Job, NodeClient, NodeError, Operation, OperationKind, Target, text};

/// Twice Cassandra's own limit on a truncation, which is its longest.
const WORK_DEADLINE: Duration = Duration::from_secs(120);

/// A backend, with CQL for its gaps. It logs in as [`Target::superuser`] or, before that exists, as the default role.
///
/// | Gap | Filled by |
/// |---|---|
/// | Host ID, schema, load and serving | `system.local` and `system_views.gossip_info` |
/// | Keyspaces | `system_schema.keyspaces` |
/// | The ring | `system.peers_v2` and the gossip table. A peer is alive only if its heartbeat is seen to advance. |
/// | Streams, and the nodes' racks, loads and tokens | `system_views.streaming`, and the tables of the ring |
/// | A repair of `system_auth`, and no other | Reading all of it at consistency `ALL` |
/// | Forgetting what was streamed before | Truncating Cassandra's record of it, before a decommission or a rebuild |
pub struct WithCql<C> {
    backend: C,
    pub(super) sessions: Sessions,
    heartbeats: Mutex<Heartbeats>,
}

#[derive(Deserialize)]
struct Local {
    host_id: HostId,
    schema_version: Option<Name>,
}

#[derive(Deserialize)]
struct Load {
    load: Option<String>,
}

#[derive(Deserialize)]
struct Keyspace {
    keyspace_name: Name,
    replication: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Table {
    table_name: Name,
}

impl<C: NodeClient> WithCql<C> {
    /// Reaches CQL at each node's address and the default port.
    pub fn new(backend: C) -> Self {
        Self::through(backend, default_port())
    }

    /// Reaches CQL some other way.
    pub fn through(backend: C, dial: impl Dial + 'static) -> Self {
        Self { backend, sessions: Sessions::new(Box::new(dial)), heartbeats: Mutex::default() }
    }

    async fn local(&self, node: &Target) -> Result<Local, NodeError> {
        let rows = self.sessions.select(node, "SELECT JSON host_id, schema_version FROM system.local").await?;
        rows.into_iter().next().ok_or_else(|| NodeError::unknown(node.address, "its system.local is empty"))
    }

    async fn complete(&self, node: &Target, status: &mut NodeStatus) -> Result<(), NodeError> {
        match self.local(node).await {
            Ok(local) => {
                (status.host, status.schema, status.serving) = (Some(local.host_id), local.schema_version, true)
            }
            Err(error) if is_wrong_login(&error) => return Err(error),
            // It listens, but the nodes that hold the roles are down. That must not make this one a stranger too.
            Err(NodeError::Refused { .. }) => {
                let own = self.backend.ring(node).await?.peers.into_iter().find(|peer| peer.address == node.address);
                (status.host, status.serving) = (own.map(|peer| peer.host), true);
                return Ok(());
            }
            // The port opens after the mode turns NORMAL, and closes before a decommission ends.
            Err(NodeError::NotSent { .. }) => return Ok(()),
            Err(error) => return Err(error),
        }
        let address = literal(&node.address.to_string());
        let load = format!("SELECT JSON load FROM system_views.gossip_info WHERE address = {address}");
        let rows: Vec<Load> = self.sessions.select(node, &load).await.unwrap_or_default();
        status.load = rows.first().and_then(|row| text::load(row.load.as_ref()?));
        Ok(())
    }

    async fn execute(&self, node: &Target, text: &str, consistency: Consistency) -> Result<(), NodeError> {
        self.sessions.execute(node, &Statement { text, consistency, deadline: WORK_DEADLINE }).await
    }

    /// A read that finds replicas to differ mends them before it answers.
    async fn repair_roles(&self, node: &Target) -> Result<(), NodeError> {
        let list = format!("SELECT JSON table_name FROM system_schema.tables WHERE keyspace_name = '{SYSTEM_AUTH}'");
        let tables: Vec<Table> = self.sessions.select(node, &list).await?;
        if tables.is_empty() {
            return Err(NodeError::unknown(node.address, "it lists no table of system_auth"));
        }
        for Table { table_name } in tables {
            // Only the columns that are asked for are mended.
            let all = format!("SELECT JSON * FROM {SYSTEM_AUTH}.{}", identifier(&table_name));
            self.execute(node, &all, Consistency::All).await?;
        }
        Ok(())
    }
}

#[async_trait]
impl<C: NodeClient> NodeClient for WithCql<C> {
    fn capabilities(&self) -> Capabilities {
        Capabilities { keyspaces: true, ..self.backend.capabilities() }
    }

    async fn status(&self, node: &Target) -> Result<NodeStatus, NodeError> {
        let mut status = self.backend.status(node).await?;
        let may_serve = matches!(status.mode, Mode::Normal | Mode::Leaving | Mode::DecommissionFailed | Mode::Moving);
        if status.host.is_none() && may_serve {
            self.complete(node, &mut status).await?;
        }
        Ok(status)
    }

    async fn ring(&self, node: &Target) -> Result<Ring, NodeError> {
        let from_tables = || ring::read(&self.sessions, &self.heartbeats, node);
        if self.backend.capabilities().peer_liveness {
            return match self.backend.ring(node).await {
                Err(error @ NodeError::OutcomeUnknown { .. }) => from_tables().await.map_err(|_| error),
                outcome => outcome,
            };
        }
        match from_tables().await {
            // With a replica of the roles down, who is in the ring must still be known, or it could not be restarted.
            Err(error @ NodeError::Refused { .. }) if !is_wrong_login(&error) => self.backend.ring(node).await,
            outcome => outcome,
        }
    }

    async fn keyspaces(&self, node: &Target) -> Result<Keyspaces, NodeError> {
        if self.backend.capabilities().keyspaces {
            return self.backend.keyspaces(node).await;
        }
        let all = "SELECT JSON keyspace_name, replication FROM system_schema.keyspaces";
        let read = |row: Keyspace| Some((row.keyspace_name, text::replication_map(&row.replication)?));
        let found: Option<Keyspaces> = self.sessions.select(node, all).await?.into_iter().map(read).collect();
        let mut keyspaces = found.unwrap_or_default();
        keyspaces.retain(|_, replication| text::is_replicated(replication));
        // Every node has system keyspaces, so an empty list is no answer.
        if keyspaces.is_empty() {
            return Err(NodeError::unknown(node.address, "its keyspaces cannot be read"));
        }
        Ok(keyspaces)
    }

    async fn snapshots(&self, node: &Target) -> Result<Vec<Name>, NodeError> {
        self.backend.snapshots(node).await
    }

    async fn transfers(&self, node: &Target) -> Result<Vec<Transfer>, NodeError> {
        match self.backend.transfers(node).await {
            Err(NodeError::Unsupported { .. }) => overview::transfers(&self.sessions, node).await,
            outcome => outcome,
        }
    }

    async fn holdings(&self, node: &Target) -> Result<BTreeMap<IpAddr, Holding>, NodeError> {
        match self.backend.holdings(node).await {
            Err(NodeError::Unsupported { .. }) => overview::holdings(&self.sessions, node).await,
            outcome => outcome,
        }
    }

    async fn ownership(&self, node: &Target, keyspace: Option<Name>) -> Result<BTreeMap<IpAddr, f64>, NodeError> {
        self.backend.ownership(node, keyspace).await
    }

    async fn start(&self, node: &Target, operation: &Operation) -> Result<Option<Job>, NodeError> {
        let repairs = self.backend.capabilities().operations.contains(&OperationKind::Repair);
        match operation {
            Operation::Repair { scope, .. }
                if !repairs && *scope.keyspace == *SYSTEM_AUTH && scope.ranges.is_empty() =>
            {
                return self.repair_roles(node).await.map(|()| None);
            }
            // Cassandra skips the ranges that an earlier try has sent. But if the node has restarted since, it has
            // taken writes to them that their receivers never got.
            Operation::Decommission { .. } => {
                self.execute(node, "TRUNCATE system.transferred_ranges_v2", Consistency::One).await?;
            }
            // It likewise skips the ranges that were ever received, by a bootstrap or an earlier rebuild.
            Operation::Rebuild { .. } => {
                self.execute(node, "TRUNCATE system.available_ranges_v2", Consistency::One).await?;
            }
            _ => {}
        }
        self.backend.start(node, operation).await
    }

    async fn follow(&self, node: &Target, job: &Job) -> Result<(), NodeError> {
        self.backend.follow(node, job).await
    }

    async fn pending_compactions(&self, node: &Target) -> Result<u64, NodeError> {
        self.backend.pending_compactions(node).await
    }

    async fn await_repairs(&self, node: &Target) -> Result<(), NodeError> {
        self.backend.await_repairs(node).await
    }

    async fn abort_repairs(&self, node: &Target) -> Result<(), NodeError> {
        self.backend.abort_repairs(node).await
    }

    async fn invalidate_logins(&self, node: &Target) -> Result<(), NodeError> {
        self.backend.invalidate_logins(node).await
    }

    async fn provide_default_role(&self, node: &Target) -> Result<(), NodeError> {
        self.backend.provide_default_role(node).await
    }
}

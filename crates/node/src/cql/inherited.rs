//! A node whose pod someone else has made, so that there is nothing but CQL to ask it through.

use std::{collections::BTreeMap, net::IpAddr};

use async_trait::async_trait;
use ringwright_planner::{
    Keyspaces, Name,
    observation::{Mode, NodeStatus, Ring},
};
use serde::Deserialize;
use serde_json::Value;

use super::{Dial, WithCql, literal, peers::select, wire::Connection};
use crate::{Capabilities, Credentials, Job, NodeClient, NodeError, Operation, Target};

/// The backend of such a node, which can do nothing. [`WithCql`] reads its status, its ring and its keyspaces.
#[derive(Clone, Copy, Debug)]
pub struct NoBackend;

fn lacks<T>(operation: &'static str) -> Result<T, NodeError> {
    Err(NodeError::Unsupported { backend: "former manager's", operation })
}

#[async_trait]
impl NodeClient for NoBackend {
    fn capabilities(&self) -> Capabilities {
        Capabilities::default()
    }

    /// CQL tells whether it serves, and the views of the ring whether it is on the move.
    async fn status(&self, _: &Target) -> Result<NodeStatus, NodeError> {
        let mut status = NodeStatus::default();
        status.mode = Mode::Normal;
        Ok(status)
    }

    async fn ring(&self, _: &Target) -> Result<Ring, NodeError> {
        lacks("read the ring while no login works")
    }

    async fn keyspaces(&self, _: &Target) -> Result<Keyspaces, NodeError> {
        lacks("list keyspaces")
    }

    async fn snapshots(&self, _: &Target) -> Result<Vec<Name>, NodeError> {
        lacks("list snapshots")
    }

    async fn start(&self, _: &Target, _: &Operation) -> Result<Option<Job>, NodeError> {
        lacks("run anything")
    }

    async fn follow(&self, _: &Target, _: &Job) -> Result<(), NodeError> {
        lacks("follow a job")
    }
}

/// A node's row of `system.local`.
#[derive(Clone, Debug, Deserialize)]
#[allow(missing_docs, reason = "these are Cassandra's own names")]
pub struct Local {
    pub cluster_name: String,
    pub data_center: Name,
    pub rack: Name,
    pub release_version: String,
    pub partitioner: String,
    pub broadcast_address: IpAddr,
    pub tokens: Vec<String>,
}

/// What a node says that it is.
#[derive(Clone, Debug)]
pub struct Testimony {
    /// Its names and tokens.
    pub local: Local,
    /// Whether it has asked for a login.
    pub asks_for_login: bool,
    /// Its host ID and schema.
    pub status: NodeStatus,
    /// Its view of the ring.
    pub ring: Ring,
    /// The replicated keyspaces.
    pub keyspaces: Keyspaces,
    /// The entries of `cassandra.yaml` that it runs with, by their dotted names.
    pub settings: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Setting {
    name: String,
    value: Option<String>,
}

impl Testimony {
    /// Asks the node at the CQL port that `dial` reaches.
    ///
    /// # Errors
    /// If it does not answer, or the login is not that of a superuser.
    pub async fn of(node: &Target, dial: impl Dial + 'static) -> Result<Self, NodeError> {
        const LOCAL: &str = "SELECT JSON cluster_name, data_center, rack, release_version, partitioner, broadcast_address, tokens FROM system.local";
        // A session would fall back on the default role, and so hide a Secret that is out of date.
        let login = node.superuser.clone().unwrap_or_else(|| Credentials::new("nobody", "nothing"));
        let mut first = Connection::open(&dial, node, &login).await?;
        if first.has_login {
            let text =
                format!("SELECT JSON is_superuser FROM system_auth.roles WHERE role = {}", literal(login.username()));
            let rows: Vec<Value> = select(&mut first, node.address, &text).await?;
            if rows.first().is_none_or(|row| row["is_superuser"] != true) {
                return Err(NodeError::refused(node.address, format!("{} is no superuser", login.username())));
            }
        }
        let client = WithCql::through(NoBackend, dial);
        let local = client.sessions.select(node, LOCAL).await?.pop();
        let settings: Vec<Setting> =
            client.sessions.select(node, "SELECT JSON name, value FROM system_views.settings").await?;
        Ok(Self {
            local: local.ok_or_else(|| NodeError::unknown(node.address, "its system.local is empty"))?,
            asks_for_login: first.has_login,
            status: client.status(node).await?,
            ring: client.ring(node).await?,
            keyspaces: client.keyspaces(node).await?,
            settings: settings.into_iter().filter_map(|Setting { name, value }| Some((name, value?))).collect(),
        })
    }
}

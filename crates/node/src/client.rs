//! The traits that the engine is written against.

// mockall documents only some of what it generates.
#![cfg_attr(feature = "mock", allow(missing_docs))]

use std::net::IpAddr;

use async_trait::async_trait;
use ringwright_planner::{
    HostId, Keyspaces, Name, Replication,
    launch::LauncherState,
    observation::{NodeStatus, Ring},
};
use secrecy::{ExposeSecret, SecretString};

use crate::NodeError;

/// A user name and a password. The password is never printed.
#[derive(Clone, Debug)]
pub struct Credentials {
    username: String,
    password: SecretString,
}

impl Credentials {
    /// Pairs a user name with its password.
    pub fn new(username: impl Into<String>, password: impl Into<String>) -> Self {
        Self { username: username.into(), password: password.into().into() }
    }

    /// The user name.
    pub fn username(&self) -> &str {
        &self.username
    }

    /// The password, for sending only.
    pub fn expose_password(&self) -> &str {
        self.password.expose_secret()
    }
}

/// A node to talk to.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Target {
    /// Its address.
    pub address: IpAddr,
    /// What its management port asks for.
    pub credentials: Option<Credentials>,
    /// Its pod's name, for transports that cannot reach addresses.
    pub pod: Option<String>,
}

impl Target {
    /// The node at `address`.
    pub fn new(address: IpAddr) -> Self {
        Self { address, credentials: None, pod: None }
    }

    /// Adds the management credentials.
    #[must_use]
    pub fn with_credentials(mut self, credentials: Credentials) -> Self {
        self.credentials = Some(credentials);
        self
    }
}

/// What a backend can tell. Where it cannot, the answer holds "unknown", never a guess.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Capabilities {
    /// The node's own operation mode, as opposed to one inferred from gossip.
    pub operation_mode: bool,
    /// Which peers a node hears from, and what they last announced.
    pub peer_liveness: bool,
    /// The keyspaces and their replication.
    pub keyspaces: bool,
    /// Whether [`Operation::Repair`] can be run.
    pub repair: bool,
}

/// Work that a node is asked to do.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Operation {
    /// Hand over all data and leave the ring.
    Decommission {
        /// Skip Cassandra's replication check, for user keyspaces too.
        force: bool,
    },
    /// Drop the data that the node no longer owns in this keyspace.
    Cleanup(Name),
    /// Run a full repair of every range of this keyspace that the node holds.
    Repair(Name),
}

/// A node's management interface.
///
/// The backends differ in how work is tracked: Jolokia blocks, while others hand out a job to poll. [`Self::run`]
/// hides that. It ends when the work does, and dropping it does not stop the work.
#[cfg_attr(feature = "mock", mockall::automock)]
#[async_trait]
pub trait NodeClient: Send + Sync {
    /// What this backend can tell.
    fn capabilities(&self) -> Capabilities;

    /// What the node says about itself.
    async fn status(&self, node: &Target) -> Result<NodeStatus, NodeError>;

    /// The node's view of the ring.
    async fn ring(&self, node: &Target) -> Result<Ring, NodeError>;

    /// The replicated keyspaces.
    async fn keyspaces(&self, node: &Target) -> Result<Keyspaces, NodeError>;

    /// Does the work, on whichever node has that address. Call [`Self::confirm`] first.
    async fn run(&self, node: &Target, operation: &Operation) -> Result<(), NodeError>;

    /// Fails unless the node at that address is `host`. Addresses are reused, even between clusters.
    async fn confirm(&self, node: &Target, host: HostId) -> Result<(), NodeError> {
        match self.status(node).await?.host {
            Some(found) if found == host => Ok(()),
            Some(found) => Err(NodeError::refused(node.address, format!("it is host {found}, not {host}"))),
            None => Err(NodeError::refused(node.address, "it has no host ID yet")),
        }
    }
}

/// The changes to roles and their keyspace, which only CQL can make.
#[cfg_attr(feature = "mock", mockall::automock)]
#[async_trait]
pub trait Roles: Send + Sync {
    /// Makes sure that `superuser` exists and that the `cassandra` role cannot log in. It can be run again after an
    /// interruption at any point.
    async fn secure(&self, node: IpAddr, superuser: &Credentials) -> Result<(), NodeError>;

    /// Sets the replication of `system_auth`.
    async fn replicate(
        &self,
        node: IpAddr,
        superuser: &Credentials,
        replication: &Replication,
    ) -> Result<(), NodeError>;
}

/// Reads launchers.
#[cfg_attr(feature = "mock", mockall::automock)]
#[async_trait]
pub trait Launchers: Send + Sync {
    /// What the launcher beside this node reports.
    async fn state(&self, node: &Target) -> Result<LauncherState, NodeError>;
}

//! The traits that the engine is written against.

// mockall documents only some of what it generates.
#![cfg_attr(feature = "mock", allow(missing_docs))]

use std::{collections::BTreeMap, net::IpAddr, time::Duration};

use async_trait::async_trait;
use ringwright_planner::{
    Backend, HostId, Keyspaces, Name, Replication,
    observation::{NodeStatus, Ring},
    operation::{Operation, OperationKind},
    overview::{Holding, Transfer},
};
use ringwright_pod::{LauncherState, LocalSnapshot};
use secrecy::{ExposeSecret, SecretString};

use crate::{NodeError, Tls};

/// A user name and a password. The password is never printed.
#[derive(Clone, Debug)]
pub struct Credentials {
    username: String,
    password: SecretString,
}

impl PartialEq for Credentials {
    fn eq(&self, other: &Self) -> bool {
        (self.username(), self.expose_password()) == (other.username(), other.expose_password())
    }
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
    /// What its management port asks for, where that is mutual TLS.
    pub management_tls: Option<Tls>,
    /// Whether its backend and its CQL port are reached through its pod's door, with `management_tls`.
    pub door: bool,
    /// A CQL login, for what a backend cannot do by itself.
    pub superuser: Option<Credentials>,
    /// Logins that may still be in force instead, since the change to `superuser` has not been seen to end.
    pub earlier_superusers: Vec<Credentials>,
    /// Whether the role `cassandra` is to be left as it is.
    pub keeps_default_role: bool,
    /// What its CQL port asks for, if that speaks TLS.
    pub client_tls: Option<Tls>,
    /// Its pod's name, for transports that cannot reach addresses.
    pub pod: Option<String>,
}

impl Target {
    /// The node at `address`.
    pub fn new(address: IpAddr) -> Self {
        Self {
            address,
            credentials: None,
            management_tls: None,
            door: false,
            superuser: None,
            earlier_superusers: Vec::new(),
            keeps_default_role: false,
            client_tls: None,
            pod: None,
        }
    }

    /// Adds the management credentials.
    #[must_use]
    pub fn with_credentials(mut self, credentials: Credentials) -> Self {
        self.credentials = Some(credentials);
        self
    }

    /// Has every call go through the pod's door, with the certificate in the Secret `<name>.management-api`.
    #[must_use]
    pub fn with_door(mut self, tls: Tls) -> Self {
        (self.door, self.management_tls) = (true, Some(tls));
        self
    }

    /// Adds the CQL login.
    #[must_use]
    pub fn with_superuser(mut self, superuser: Credentials) -> Self {
        self.superuser = Some(superuser);
        self
    }
}

/// What a backend can tell. Where it cannot, the answer holds "unknown", never a guess.
///
/// The default claims nothing. A backend of your own starts from it, and sets what it has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Capabilities {
    /// Which peers the node's own failure detector hears from, as opposed to liveness inferred from heartbeats.
    pub peer_liveness: bool,
    /// The keyspaces and their replication.
    pub keyspaces: bool,
    /// The work that it can start.
    pub operations: &'static [OperationKind],
}

/// The work that one of our own backends can start.
pub(crate) fn operations_of(backend: Backend) -> Vec<OperationKind> {
    OperationKind::ALL.iter().copied().filter(|kind| kind.runs_on(backend)).collect()
}

/// Names work that a node has begun, so that another process can wait for it. It means nothing once Cassandra has
/// restarted, and may then name other work.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Job(pub String);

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

    /// The names of the node's snapshots.
    async fn snapshots(&self, node: &Target) -> Result<Vec<Name>, NodeError>;

    /// The node's part in the streams that are running. Like the next two, this is only shown to people.
    async fn transfers(&self, _node: &Target) -> Result<Vec<Transfer>, NodeError> {
        Err(NodeError::Unsupported { backend: "chosen", operation: "list streams" })
    }

    /// What the node knows of the racks, loads and tokens of the ring's nodes.
    async fn holdings(&self, _node: &Target) -> Result<BTreeMap<IpAddr, Holding>, NodeError> {
        Err(NodeError::Unsupported { backend: "chosen", operation: "count tokens" })
    }

    /// The share of `keyspace` that each node has a replica of, from 0 to 1. With no keyspace, Cassandra refuses
    /// unless all of the users' keyspaces are replicated alike.
    async fn ownership(&self, _node: &Target, _keyspace: Option<Name>) -> Result<BTreeMap<IpAddr, f64>, NodeError> {
        Err(NodeError::Unsupported { backend: "chosen", operation: "tell ownership" })
    }

    /// Begins the work, on whichever node has that address; call [`Self::confirm`] first. Returns a job to follow, or
    /// nothing if the work has been done.
    async fn start(&self, node: &Target, operation: &Operation) -> Result<Option<Job>, NodeError>;

    /// Waits until `job` ends. If the node no longer knows of it, the outcome is unknown.
    async fn follow(&self, node: &Target, job: &Job) -> Result<(), NodeError>;

    /// Starts the work, and waits until it ends.
    async fn run(&self, node: &Target, operation: &Operation) -> Result<(), NodeError> {
        match self.start(node, operation).await? {
            Some(job) => self.follow(node, &job).await,
            None => Ok(()),
        }
    }

    /// How many compactions the node has yet to run.
    async fn pending_compactions(&self, _node: &Target) -> Result<u64, NodeError> {
        Err(NodeError::Unsupported { backend: "chosen", operation: "count pending compactions" })
    }

    /// Waits until the node coordinates no repair, whoever began it.
    async fn await_repairs(&self, _node: &Target) -> Result<(), NodeError> {
        Err(NodeError::Unsupported { backend: "chosen", operation: "list repairs" })
    }

    /// Ends every repair that the node takes part in.
    async fn abort_repairs(&self, _node: &Target) -> Result<(), NodeError> {
        Err(NodeError::Unsupported { backend: "chosen", operation: "abort repairs" })
    }

    /// Takes a snapshot of everything, which the node itself clears after `life`.
    async fn expiring_snapshot(&self, _node: &Target, _tag: &str, _life: Duration) -> Result<(), NodeError> {
        Err(NodeError::Unsupported { backend: "chosen", operation: "take a snapshot that expires" })
    }

    /// Says whether compaction has to keep all tombstones of a table. The node forgets that when it restarts.
    async fn keep_tombstones(
        &self,
        _node: &Target,
        _keyspace: &str,
        _table: &str,
        _keep: bool,
    ) -> Result<(), NodeError> {
        Err(NodeError::Unsupported { backend: "chosen", operation: "keep tombstones" })
    }

    /// Streams the SSTables in a directory of the node to their replicas. It ends in the keyspace and the table.
    async fn load(&self, _node: &Target, _directory: &str) -> Result<(), NodeError> {
        Err(NodeError::Unsupported { backend: "chosen", operation: "load SSTables" })
    }

    /// Applies the mutations in a segment of the commit log to this node alone, and flushes them.
    async fn replay(&self, _node: &Target, _segment: &str) -> Result<(), NodeError> {
        Err(NodeError::Unsupported { backend: "chosen", operation: "replay a commit log" })
    }

    /// Has the node forget the roles and passwords that it has cached.
    async fn invalidate_logins(&self, _node: &Target) -> Result<(), NodeError> {
        Err(NodeError::Unsupported { backend: "chosen", operation: "invalidate cached logins" })
    }

    /// Makes Cassandra's default role, where the backend keeps Cassandra from doing so and no role has been made yet.
    /// A launcher with a door makes the superuser instead.
    async fn provide_default_role(&self, _node: &Target) -> Result<(), NodeError> {
        Ok(())
    }

    /// Fails unless the node at that address is `host`. Addresses are reused, even between clusters.
    async fn confirm(&self, node: &Target, host: HostId) -> Result<(), NodeError> {
        expect_host(node, self.status(node).await?.host, host)
    }
}

pub(crate) fn expect_host(node: &Target, found: Option<HostId>, host: HostId) -> Result<(), NodeError> {
    match found {
        Some(found) if found == host => Ok(()),
        Some(found) => Err(NodeError::refused(node.address, format!("it is host {found}, not {host}"))),
        None => Err(NodeError::refused(node.address, "it has no host ID yet")),
    }
}

/// The changes that only CQL can make: to roles, to replication and to a node's table of peers.
#[cfg_attr(feature = "mock", mockall::automock)]
#[async_trait]
pub trait CqlAdmin: Send + Sync {
    /// Makes sure that [`Target::superuser`] logs in, and that the `cassandra` role cannot. It can be run again after
    /// an interruption at any point.
    async fn secure(&self, node: &Target) -> Result<(), NodeError>;

    /// Sets the replication of `keyspace`.
    async fn replicate(&self, node: &Target, keyspace: &str, replication: &Replication) -> Result<(), NodeError>;

    /// Deletes `hosts` from this node's table of peers, if they are there. They must have left the ring for good.
    async fn forget_peers(&self, node: &Target, hosts: &[HostId]) -> Result<(), NodeError>;
}

/// Reads launchers.
#[async_trait]
pub trait Launchers: Send + Sync {
    /// What the launcher beside this node reports.
    async fn state(&self, node: &Target) -> Result<LauncherState, NodeError>;

    /// The snapshots on its disks, by name.
    async fn snapshots(&self, _node: &Target) -> Result<BTreeMap<String, LocalSnapshot>, NodeError> {
        Err(NodeError::Unsupported { backend: "chosen", operation: "measure snapshots" })
    }
}

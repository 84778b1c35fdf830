//! The contract between the operator and the launcher, and the rule that gates every start of Cassandra.
//!
//! Old launchers outlive operator upgrades, so every document here carries a version and only ever gains fields.

mod addresses;
mod gate;
mod options;
mod state;

use std::{net::IpAddr, sync::Arc};

use serde::{Deserialize, Serialize};

pub(crate) use self::gate::storage_stage;
pub use self::{
    addresses::{Addresses, Notice},
    gate::{NEW_ADDRESS, Run, Start, next_marker, separated_marker, start_rule, upgraded_marker},
    options::{JVM_VARIABLES, TLS_KEYS, refused_option},
    state::LauncherState,
};
use crate::{Encryption, HostId, Name, Pins, Slot, Timestamp, Uid};

/// The version of the marker, ticket, roster and state that this build writes.
pub const VERSION: u32 = 1;
/// Where the launcher serves its door over mutual TLS, and `/ready` without.
pub const PORT: u16 = 8779;
/// The door's path to the [`LauncherState`].
pub const STATE_PATH: &str = "/state";
/// The door's path to which other launchers post a [`Notice`]. The answer is the host ID of the one that agrees.
pub const NOTICE_PATH: &str = "/notice";
/// The protocol, in the TLS handshake, of a connection that the door passes on to the CQL port.
pub const CQL_PROTOCOL: &[u8] = b"cql";
/// The header of the door's own answer, when the server behind it does not listen.
pub const CLOSED_HEADER: &str = "ringwright-closed";
/// Where the Jolokia agent listens, on loopback.
pub const JOLOKIA_PORT: u16 = 8778;
/// Where the door listens too, for tools that know the management API.
pub const MANAGEMENT_API_PORT: u16 = 8080;
/// Where the Icarus sidecar listens, on loopback.
pub const SIDECAR_PORT: u16 = 4567;
/// Where Cassandra's metrics are served, if that is asked for.
pub const PROMETHEUS_PORT: u16 = 9404;
/// Where nodes talk to each other.
pub const INTERNODE_PORT: u16 = 7000;
/// Where Cassandra's clients connect.
pub const CQL_PORT: u16 = 9042;
/// Where the management API's agent has its own metrics.
pub const AGENT_METRICS_PORT: u16 = 9000;

/// The ports of a pod's loopback on which servers listen behind the launcher.
pub mod inner {
    /// The management API's server.
    pub const MANAGEMENT_API: u16 = 18080;
    /// The Prometheus agent.
    pub const METRICS: u16 = 19404;
    /// The metrics of the management API's agent.
    pub const AGENT_METRICS: u16 = 19000;
    /// Cassandra, while it runs alone. It is not the usual port, which the probe and side containers try.
    pub const CQL: u16 = 19042;
}

/// The key of the logins' Secret, and the mounted file, with the superuser's name and the hash of its password.
pub const FIRST_ROLE: &str = "first-role.json";
/// The name of the volume that holds the data and the marker.
pub const DATA_VOLUME: &str = "data";
/// The name of the volume that holds the commit log, where there is a separate one.
pub const COMMIT_LOG_VOLUME: &str = "commitlog";
/// The one entry of `cassandra.yaml` that is pinned and yet moves, when an upgrade is finalized.
pub const STORAGE_MODE: &str = "storage_compatibility_mode";

/// Where the pod's volumes are mounted in the Cassandra container.
pub mod mounts {
    /// The data volume.
    pub const DATA: &str = "/var/lib/cassandra";
    /// The commit log's own volume, if it has one.
    pub const COMMIT_LOG: &str = "/var/lib/cassandra-commitlog";
    /// The launcher, the agent and the files that the launcher writes.
    pub const TOOLS: &str = "/opt/ringwright/tools";
    /// The rack's configuration, as `node.json`.
    pub const CONFIG: &str = "/opt/ringwright/config";
    /// The roster as `roster.json`, and its seeds' DNS names as `seeds`.
    pub const ROSTER: &str = "/opt/ringwright/roster";
    /// The pod's `ticket` annotation.
    pub const POD: &str = "/opt/ringwright/pod";
    /// The management `username` and `password`.
    pub const MANAGEMENT: &str = "/opt/ringwright/management";
    /// Cassandra's `tls.crt`, `tls.key` and `ca.crt`, and their `revision`. It is empty until TLS is asked for.
    pub const KEYSTORE: &str = "/opt/ringwright/keystore";
    /// The same files for the door.
    pub const MANAGEMENT_KEYSTORE: &str = "/opt/ringwright/management-keystore";
    /// A `token` that names the pod's service account.
    pub const ACCOUNT: &str = "/opt/ringwright/account";
    /// The file [`FIRST_ROLE`](super::FIRST_ROLE).
    pub const LOGINS: &str = "/opt/ringwright/logins";
}

/// Which cluster a node belongs to, and the values that its data depends on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Identity {
    /// Unique to this cluster: the UID of the resource that created it.
    pub id: Uid,
    /// The values fixed at creation.
    pub pins: Arc<Pins>,
    /// The cluster whose volumes this one's are copies of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub original: Option<Uid>,
}

impl Identity {
    /// Names a cluster.
    pub fn new(id: Uid, pins: Pins) -> Self {
        Self { id, pins: Arc::new(pins), original: None }
    }

    /// A copy of this cluster, as a ring of its own.
    pub(crate) fn separated(&self, id: Uid) -> Self {
        let pins = Pins { guest: false, ..(*self.pins).clone() };
        Self { original: Some(self.id.clone()), ..Self::new(id, pins) }
    }

    /// Cassandra's `cluster_name`. Nodes ignore the gossip of any other, so a copy's differs from its original's.
    pub fn cluster_name(&self) -> Option<String> {
        let name = self.pins.settings.get("cluster_name")?;
        Some(if self.original.is_some() { format!("{name} (copy {})", self.id) } else { name.clone() })
    }

    /// The same cluster, past the point from which it could go back to 4.1.
    pub(crate) fn with_storage_mode(&self, mode: &str) -> Self {
        let mut pins = Pins { series: "5.0".to_owned(), ..(*self.pins).clone() };
        pins.settings.insert(STORAGE_MODE.to_owned(), mode.to_owned());
        Self { pins: Arc::new(pins), ..self.clone() }
    }
}

/// The superuser that the first node has before any client can reach it.
#[derive(Clone, Serialize, Deserialize)]
pub struct FirstRole {
    /// Its name.
    pub role: String,
    /// Its password's bcrypt hash, as Cassandra stores it.
    pub hash: String,
}

/// Where a pod runs. A restore can repeat every name, but not the UID of a service account.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Home {
    /// The pod's namespace.
    pub namespace: Name,
    /// The name of its cluster's resource.
    pub cluster: Name,
    /// The UID of its service account.
    pub account: Uid,
}

/// What a volume says about its own contents.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Marker {
    /// The format's version.
    pub version: u32,
    /// The cluster that the data belongs to.
    pub cluster: Identity,
    /// How far the node has come.
    pub role: Role,
    /// Where the volume was last allowed to be used. The first release did not record that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub home: Option<Home>,
}

impl Marker {
    /// A marker in the current format.
    pub fn new(cluster: Identity, role: Role, home: &Home) -> Self {
        Self { version: VERSION, cluster, role, home: Some(home.clone()) }
    }
}

/// A node's place in its ring, as far as its volume knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "is", content = "host", rename_all = "camelCase")]
#[non_exhaustive]
pub enum Role {
    /// It was allowed to found or join; it may or may not have finished.
    Joining,
    /// It was allowed to take over the tokens of this dead host; it may or may not have finished.
    Replacing(HostId),
    /// It owns tokens.
    Member(HostId),
    /// It may have been told to decommission.
    Leaving(HostId),
}

impl Role {
    /// The host ID, once the node has joined.
    pub fn host(self) -> Option<HostId> {
        match self {
            Self::Joining | Self::Replacing(_) => None,
            Self::Member(host) | Self::Leaving(host) => Some(host),
        }
    }
}

/// What the launcher found on the data volume.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "holds", rename_all = "camelCase")]
#[non_exhaustive]
pub enum Volume {
    /// No marker and no data.
    Empty,
    /// A marker.
    Marked(Marker),
    /// A marker whose data has gone.
    Gutted(Marker),
    /// No marker and no data, but a commit log.
    OnlyCommitLog,
    /// Data without a readable marker.
    Unmarked,
}

impl Volume {
    /// The node's role, if the volume belongs to `cluster`.
    pub fn role_in(&self, cluster: &Uid) -> Option<Role> {
        match self {
            Self::Marked(marker) if marker.cluster.id == *cluster => Some(marker.role),
            _ => None,
        }
    }
}

/// The operator's word to one run of one launcher.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Ticket {
    /// The format's version.
    pub version: u32,
    /// The launcher run that it is for. A restarted container has to ask again.
    pub run: Uid,
    /// The cluster that it is for.
    pub cluster: Identity,
    /// What it allows.
    pub grant: Grant,
}

impl Ticket {
    /// A ticket in the current format.
    pub fn new(run: Uid, cluster: Identity, grant: Grant) -> Self {
        Self { version: VERSION, run, cluster, grant }
    }
}

/// What a ticket allows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "to", rename_all = "camelCase", rename_all_fields = "camelCase")]
#[non_exhaustive]
pub enum Grant {
    /// Start a new ring.
    Found {
        /// The replication factor that tokens are chosen for.
        allocation_factor: u32,
    },
    /// Bootstrap into the ring.
    Join {
        /// Members to contact; never the node itself, which would skip streaming.
        seeds: Vec<IpAddr>,
        /// The replication factor that tokens are chosen for.
        allocation_factor: u32,
    },
    /// Take over a dead member's tokens, and stream their data.
    Replace {
        /// The dead member.
        host: HostId,
        /// Where the ring knows it.
        address: IpAddr,
        /// Members to contact; never the node itself.
        seeds: Vec<IpAddr>,
    },
    /// Mark the volume as a member's.
    Stay {
        /// The member.
        host: HostId,
    },
    /// Mark the volume as leaving, so that a restart needs a ticket.
    Leave {
        /// The member.
        host: HostId,
    },
    /// Start a leaving member again, so that it can finish leaving.
    Resume {
        /// The member.
        host: HostId,
    },
    /// Start a member in this pod and at its address, which the roster now holds.
    Return,
    /// Nothing. It changes the pod, so that the write of an earlier ticket fails if it is still on its way.
    Hold {
        /// When the last start was allowed, which makes this ticket differ from an earlier one.
        after: Option<Timestamp>,
    },
    /// Make the original's data this cluster's, with no address of the original's ring left in it.
    Separate {
        /// The datacenters that were copied. The nodes of any other are forgotten.
        datacenters: Vec<Name>,
    },
}

/// What every launcher of a cluster may read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Roster {
    /// The format's version.
    pub version: u32,
    /// The cluster's ID; absent while it is being recovered.
    pub cluster: Option<Uid>,
    /// The members that others contact first.
    pub seeds: Vec<Slot>,
    /// The members.
    #[serde(default)]
    pub members: Vec<(HostId, Slot)>,
    /// Each member's last address, and those that it has been allowed to start at since.
    pub addresses: Vec<(HostId, IpAddr)>,
    /// Where a joining node may have become a member, unseen so far.
    pub reserved: Vec<IpAddr>,
    /// Hosts that must never start again.
    pub retired: Vec<HostId>,
    /// Names or addresses of nodes in a ring that someone else runs.
    #[serde(default, rename = "extraSeeds")]
    pub extra_seeds: Vec<String>,
    /// The storage compatibility mode that a member takes up at its next start.
    #[serde(default, rename = "storageMode")]
    pub storage_mode: Option<String>,
    /// The stage of TLS between nodes that a node takes up at its next start.
    #[serde(default)]
    pub encryption: Encryption,
    /// Whether a node offers TLS to clients from its next start, although its pod was not made to demand it.
    #[serde(default, rename = "offersClientTls")]
    pub offers_client_tls: bool,
}

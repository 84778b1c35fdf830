//! The contract between the operator and the launcher, and the rule that gates every start of Cassandra.
//!
//! Old launchers outlive operator upgrades, so every document here carries a version and only ever gains fields.

mod gate;

use std::{net::IpAddr, sync::Arc};

use serde::{Deserialize, Serialize};

pub(crate) use self::gate::storage_stage;
pub use self::gate::{Start, next_marker, start_rule, upgraded_marker};
use crate::{Encryption, HostId, Pins, Slot, Timestamp, Uid};

/// The version of the marker, ticket, roster and state that this build writes.
pub const VERSION: u32 = 1;
/// Where the launcher serves its probes and `/state`.
pub const PORT: u16 = 8779;
/// Where the Jolokia agent listens.
pub const JOLOKIA_PORT: u16 = 8778;
/// Where the management API listens.
pub const MANAGEMENT_API_PORT: u16 = 8080;
/// Where the Icarus sidecar listens.
pub const SIDECAR_PORT: u16 = 4567;
/// Where Cassandra's metrics are served, if that is asked for.
pub const PROMETHEUS_PORT: u16 = 9404;
/// Where Cassandra's clients connect.
pub const CQL_PORT: u16 = 9042;

/// The name of the volume that holds the data and the marker.
pub const DATA_VOLUME: &str = "data";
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
    /// The same files for the management API.
    pub const MANAGEMENT_KEYSTORE: &str = "/opt/ringwright/management-keystore";
}

/// Which cluster a node belongs to, and the values that its data depends on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Identity {
    /// Unique to this cluster: the UID of the resource that created it.
    pub id: Uid,
    /// The values fixed at creation.
    pub pins: Arc<Pins>,
}

impl Identity {
    /// Names a cluster.
    pub fn new(id: Uid, pins: Pins) -> Self {
        Self { id, pins: Arc::new(pins) }
    }

    /// The same cluster, past the point from which it could go back to 4.1.
    pub(crate) fn with_storage_mode(&self, mode: &str) -> Self {
        let mut pins = Pins { series: "5.0".to_owned(), ..(*self.pins).clone() };
        pins.settings.insert(STORAGE_MODE.to_owned(), mode.to_owned());
        Self::new(self.id.clone(), pins)
    }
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
}

impl Marker {
    /// A marker in the current format.
    pub fn new(cluster: Identity, role: Role) -> Self {
        Self { version: VERSION, cluster, role }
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
    /// Each member's last address.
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
}

/// What a launcher reports about itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct LauncherState {
    /// The format's version.
    pub version: u32,
    /// The pod that answers. An address alone may by now be another pod's.
    pub pod: Uid,
    /// Unique to this run of the launcher.
    pub run: Uid,
    /// What is on the data volume.
    pub volume: Volume,
    /// When this run started Cassandra, if it has.
    pub started: Option<Timestamp>,
    /// Why it has not.
    pub waiting: Option<String>,
    /// The bytes that Cassandra can still write to the data volume.
    pub free_bytes: Option<u64>,
    /// Whether it was told to stop, and Cassandra has exited.
    #[serde(default)]
    pub drained: bool,
    /// The stage of TLS between nodes that Cassandra was started with.
    #[serde(default)]
    pub encryption: Encryption,
    /// The stage in the roster that the pod has now.
    #[serde(default)]
    pub next_encryption: Encryption,
    /// Whether the user's own configuration has the node encrypt what it sends to others.
    #[serde(default)]
    pub own_encryption: bool,
    /// The revision of Cassandra's certificates that is in use.
    pub keystore: Option<String>,
    /// The revision of the management API's.
    pub management_keystore: Option<String>,
}

impl LauncherState {
    /// A launcher that has not started Cassandra.
    pub fn new(pod: Uid, run: Uid, volume: Volume) -> Self {
        Self {
            version: VERSION,
            pod,
            run,
            volume,
            started: None,
            waiting: None,
            free_bytes: None,
            drained: false,
            encryption: Encryption::Off,
            next_encryption: Encryption::Off,
            own_encryption: false,
            keystore: None,
            management_keystore: None,
        }
    }
}

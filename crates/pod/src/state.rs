//! What a launcher tells the operator.

use ringwright_vocabulary::{Encryption, HostId, Name, Timestamp, Uid};
use serde::{Deserialize, Serialize};

use crate::{Home, Marker, VERSION, Volume, backup::Shipped};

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
    /// The revision of the door's.
    pub management_keystore: Option<String>,
    /// Where the pod runs. The first release's launcher does not know.
    #[serde(default)]
    pub home: Option<Home>,
    /// Whether it waits because not every other member has agreed to its address.
    #[serde(default)]
    pub new_address: bool,
    /// The other members that have told it that they use its pod's address.
    #[serde(default)]
    pub address_used_by: Vec<HostId>,
    /// The type of the data volume's filesystem, and the directory of it that is mounted.
    #[serde(default)]
    pub filesystem: Option<Name>,
    /// Why no data may be put on the volumes as they are mounted.
    #[serde(default)]
    pub mount_fault: Option<String>,
    /// The bytes that Cassandra can still write to the commit log's own volume.
    #[serde(default)]
    pub commit_log_free_bytes: Option<u64>,
    /// Ports that should be behind the door, and that something in the pod has opened to the network.
    #[serde(default)]
    pub open_ports: Vec<u16>,
    /// How far its commit log is in the store.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log: Option<Box<Shipped>>,
    /// The bytes of the data volume's filesystem.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub total_bytes: Option<u64>,
    /// The address of the load balancer that Cassandra was started with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub balancer: Option<Name>,
}

/// A node's snapshots of one name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LocalSnapshot {
    /// The tables, as `keyspace.table`.
    pub tables: Vec<String>,
    /// The size of its files.
    pub bytes: u64,
    /// How much of that nothing else shares, so that clearing it would free it.
    pub own_bytes: u64,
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
            home: None,
            new_address: false,
            address_used_by: Vec::new(),
            filesystem: None,
            mount_fault: None,
            commit_log_free_bytes: None,
            open_ports: Vec::new(),
            log: None,
            total_bytes: None,
            balancer: None,
        }
    }

    /// The marker, if the launcher waits on a volume that is not known to belong where its pod is.
    pub fn displaced(&self) -> Option<&Marker> {
        let Volume::Marked(marker) = &self.volume else { return None };
        (self.started.is_none() && self.home.is_some() && marker.home != self.home).then_some(marker)
    }
}

//! The marker, the ticket and the roster.

use std::{net::IpAddr, sync::Arc};

use ringwright_vocabulary::{
    Encryption, HostId, Name, Pins, RackSizes, Replication, SYSTEM_REPLICAS, Series, Slot, StorageMode, Timestamp, Uid,
};
use serde::{Deserialize, Serialize};

/// The version of the marker, ticket, roster and state that this build writes.
pub const VERSION: u32 = 1;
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
    #[must_use]
    pub fn separated(&self, id: Uid) -> Self {
        let mut pins = (*self.pins).clone();
        pins.guest = false;
        Self { original: Some(self.id.clone()), ..Self::new(id, pins) }
    }

    /// Cassandra's `cluster_name`. Nodes ignore the gossip of any other, so a copy's differs from its original's.
    pub fn cluster_name(&self) -> Option<String> {
        let name = self.pins.settings.get("cluster_name")?;
        Some(if self.original.is_some() { format!("{name} (copy {})", self.id) } else { name.clone() })
    }

    /// The mode that a node with this identity runs in.
    pub fn storage_mode(&self) -> StorageMode {
        self.pins.storage_mode().unwrap_or_default()
    }

    /// The same cluster, past the point from which it could go back to 4.1.
    #[must_use]
    pub fn with_storage_mode(&self, mode: StorageMode) -> Self {
        let mut pins = (*self.pins).clone();
        pins.series = Series::V5_0.to_string();
        pins.settings.insert(StorageMode::SETTING.to_owned(), mode.to_string());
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
pub enum Role {
    /// It was allowed to found or join; it may or may not have finished.
    Joining,
    /// It is being made ready to found a ring with others, or is ready as this host. It has never been in a ring.
    Founding(Option<HostId>),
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
            Self::Joining | Self::Founding(_) | Self::Replacing(_) => None,
            Self::Member(host) | Self::Leaving(host) => Some(host),
        }
    }
}

/// What the launcher found on the data volume.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "holds", rename_all = "camelCase")]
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

    /// Whether it may be the data of `host` that `cluster` has yet to mark. An adoption that was rolled back has left its marker.
    pub fn is_inherited_by(&self, cluster: &Uid, host: HostId) -> bool {
        match self {
            Self::Marked(marker) => marker.cluster.id != *cluster && marker.role == Role::Member(host),
            other => *other == Self::Unmarked,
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
pub enum Grant {
    /// Become ready to start as this founder of the roster.
    Prepare {
        /// The founder.
        host: HostId,
    },
    /// Start a new ring alone.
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
        /// Schema versions not to wait for. During an upgrade, only members of another series have them.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        other_schemas: Vec<Name>,
    },
    /// Mark the data that another manager's pod has left as this member's.
    Adopt {
        /// The member.
        host: HostId,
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

/// One of the nodes that found a ring together. Each knows all of them before any starts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Founder {
    /// Where it is.
    pub slot: Slot,
    /// Who it is to be.
    pub host: HostId,
    /// Where the others first look for it.
    pub address: IpAddr,
    /// Its tokens of the Murmur3 partitioner.
    pub tokens: Vec<i64>,
    /// When that was decided. It is the same for all.
    pub planned: Timestamp,
}

impl Founder {
    /// How Cassandra's own keyspaces are replicated in the ring that `all` found.
    pub fn system_replication(all: &[Self]) -> Replication {
        let sizes: RackSizes = all.iter().map(|founder| &founder.slot).collect();
        let factor = |name: &Name| (name.clone(), sizes.in_datacenter(name).min(SYSTEM_REPLICAS));
        Replication::per_datacenter(sizes.datacenters().into_iter().map(factor))
    }
}

/// What every launcher of a cluster may read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
    /// Members that must not run for now, since they would bring deleted rows back.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub held: Vec<HostId>,
    /// Names or addresses of nodes in a ring that someone else runs.
    #[serde(default, rename = "extraSeeds")]
    pub extra_seeds: Vec<String>,
    /// The storage compatibility mode that a member takes up at its next start.
    #[serde(default, rename = "storageMode")]
    pub storage_mode: Option<StorageMode>,
    /// The stage of TLS between nodes that a node takes up at its next start.
    #[serde(default)]
    pub encryption: Encryption,
    /// Whether a node offers TLS to clients from its next start, although its pod was not made to demand it.
    #[serde(default, rename = "offersClientTls")]
    pub offers_client_tls: bool,
    /// Whether a node asks for passwords from its next start, although its marker does not say so yet.
    #[serde(default)]
    pub authentication: bool,
    /// The nodes of a new ring, until all are ready to start.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub founders: Arc<[Founder]>,
    /// The address of each node's load balancer.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub balancers: Vec<(Slot, Name)>,
}

impl Roster {
    /// Its key in the ConfigMap, and its file in [`mounts::ROSTER`](crate::mounts::ROSTER).
    pub const FILE: &str = "roster.json";
    /// The file beside it with each seed's DNS name on a line.
    pub const SEEDS_FILE: &str = "seeds";
    /// The file beside it with each member's host ID, a space and its DNS name on a line.
    pub const MEMBERS_FILE: &str = "members";

    /// Whether the node on `volume` must not start, and has to be stopped if it runs.
    pub fn holds(&self, volume: &Volume) -> bool {
        let role = self.cluster.as_ref().and_then(|cluster| volume.role_in(cluster));
        role.and_then(Role::host).is_some_and(|host| self.held.contains(&host))
    }
}

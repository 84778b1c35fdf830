//! Node calls, as the ledger remembers them.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::{HostId, Name, Timestamp, Uid};

/// Something that takes a node call, and is tried until it succeeds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", content = "of", rename_all = "camelCase")]
#[non_exhaustive]
pub enum Work {
    /// Making this member leave.
    Decommission(HostId),
    /// Dropping what this member no longer owns.
    Cleanup(HostId),
    /// Repairing `system_auth` on this member.
    RepairAuth(HostId),
    /// Changing the replication of `system_auth`.
    ReplicateAuth,
    /// Creating the superuser and disabling the `cassandra` role.
    SecureLogins,
    /// Starting a joining node again after its streaming failed.
    RetryJoin,
    /// Starting a replacement again after its streaming failed.
    RetryReplacement,
    /// Ending the gossip about a node that died at this address while it was joining.
    Banish(IpAddr),
    /// Waiting, with no call, until the members listen again to the addresses of a joiner's earlier tries.
    Quarantine,
    /// Dropping this dead host from the ring.
    Remove(HostId),
    /// Repairing every keyspace on this member.
    Repair(HostId),
    /// Taking the retired hosts out of this member's table of peers.
    ForgetPeers(HostId),
    /// Copying a keyspace to this member from another datacenter.
    Rebuild(HostId, Name),
    /// Changing the replication of a keyspace other than `system_auth`.
    Replicate(Name),
    /// Taking the snapshot that comes before an upgrade.
    Snapshot(HostId),
    /// Rewriting this member's files in the current format.
    Rewrite(HostId),
    /// This member's next part of the task whose turn it is.
    Task(HostId),
}

impl Work {
    /// The host that it is about.
    pub(crate) fn host(&self) -> Option<HostId> {
        match self {
            Self::Decommission(host)
            | Self::Cleanup(host)
            | Self::RepairAuth(host)
            | Self::Remove(host)
            | Self::Repair(host)
            | Self::ForgetPeers(host)
            | Self::Rebuild(host, _)
            | Self::Snapshot(host)
            | Self::Rewrite(host)
            | Self::Task(host) => Some(*host),
            Self::ReplicateAuth
            | Self::SecureLogins
            | Self::RetryJoin
            | Self::RetryReplacement
            | Self::Banish(_)
            | Self::Quarantine
            | Self::Replicate(_) => None,
        }
    }
}

/// The latest try at a piece of work.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Attempt {
    /// What is being tried.
    pub work: Work,
    /// The call's serial number, under which its result is reported.
    pub call: u64,
    /// How many tries there have been.
    pub count: u32,
    /// When the try began or, once `ended`, when it failed.
    pub at: Timestamp,
    /// Whether this try's failure has been recorded.
    pub ended: bool,
    /// The latest error.
    pub error: Option<String>,
    /// The node's name for the work, and the launcher run in which that name holds.
    pub job: Option<(String, Uid)>,
}

//! Work that a user asks for once, and the ledger's record of it.

use serde::{Deserialize, Serialize};

use crate::{HostId, Name, Slot, Timestamp, Uid, operation::OperationKind};

/// A request that has not been reported as finished.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Task {
    /// Tells it from an earlier task of the same name.
    pub id: Uid,
    /// Its name.
    pub name: Name,
    /// What to do.
    pub chore: Chore,
    /// Only the members of this datacenter.
    pub datacenter: Option<Name>,
    /// Only the members of racks with this name.
    pub rack: Option<Name>,
    /// Only these members. Empty means all.
    pub slots: Vec<Slot>,
    /// Only these keyspaces. Empty means all.
    pub keyspaces: Vec<Name>,
    /// Only these tables of the one keyspace. Empty means all.
    pub tables: Vec<Name>,
    /// How many nodes of one rack may work at once.
    pub parallelism: u32,
    /// How often a node's failure is followed by another try.
    pub retries: u32,
    /// Why it cannot be run. It then fails at once.
    pub refusal: Option<String>,
}

impl Task {
    /// `chore` on every member, one at a time.
    pub fn new(name: &str, chore: Chore) -> Self {
        Self {
            id: Uid::new(name),
            name: name.into(),
            chore,
            datacenter: None,
            rack: None,
            slots: Vec::new(),
            keyspaces: Vec::new(),
            tables: Vec::new(),
            parallelism: 1,
            retries: 3,
            refusal: None,
        }
    }

    pub(crate) fn covers(&self, slot: &Slot) -> bool {
        self.datacenter.as_ref().is_none_or(|datacenter| *datacenter == slot.rack.datacenter)
            && self.rack.as_ref().is_none_or(|rack| *rack == slot.rack.name)
            && (self.slots.is_empty() || self.slots.contains(slot))
    }
}

/// What a task does.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "most are the operations of the same name")]
pub enum Chore {
    Cleanup,
    Rebuild {
        source: Name,
    },
    UpgradeSstables,
    Repair,
    Flush,
    Compact,
    GarbageCollect,
    Scrub,
    Snapshot {
        tag: Name,
    },
    ClearSnapshot {
        tag: Name,
    },
    /// Restart the members, as a rollout does.
    Restart,
    /// Drop a dead member. Its slot then gets a fresh node.
    RemoveNode {
        host: HostId,
    },
    /// Give up a member's volumes, and stream its ranges to a new node that takes over its tokens.
    Replace {
        host: HostId,
        /// Go ahead even if it holds the only copy of something.
        accept_data_loss: bool,
    },
}

impl Chore {
    /// The operation that a backend has to offer for it.
    #[doc(hidden)]
    pub fn operation(&self) -> Option<OperationKind> {
        Some(match self {
            Self::Cleanup => OperationKind::Cleanup,
            Self::Rebuild { .. } => OperationKind::Rebuild,
            Self::UpgradeSstables => OperationKind::UpgradeSstables,
            Self::Repair => OperationKind::Repair,
            Self::Flush => OperationKind::Flush,
            Self::Compact => OperationKind::Compact,
            Self::GarbageCollect => OperationKind::GarbageCollect,
            Self::Scrub => OperationKind::Scrub,
            Self::Snapshot { .. } => OperationKind::Snapshot,
            Self::ClearSnapshot { .. } => OperationKind::ClearSnapshot,
            Self::RemoveNode { .. } => OperationKind::RemoveNode,
            Self::Restart | Self::Replace { .. } => return None,
        })
    }

    /// The member that it gives up. Such a task does not queue: the tasks before it may be waiting for that member.
    #[doc(hidden)]
    pub fn victim(&self) -> Option<HostId> {
        match self {
            Self::RemoveNode { host } | Self::Replace { host, .. } => Some(*host),
            _ => None,
        }
    }

    /// Whether it may run while ranges move or members restart.
    pub(crate) fn is_harmless(&self) -> bool {
        matches!(self, Self::Flush | Self::Snapshot { .. } | Self::ClearSnapshot { .. })
    }

    /// Whether each of a node's calls is for one keyspace, and so does not depend on the one before.
    pub(crate) fn is_by_keyspace(&self) -> bool {
        !matches!(self, Self::Snapshot { .. } | Self::ClearSnapshot { .. })
            && self.victim().is_none()
            && *self != Self::Restart
    }

    /// Whether it is about ranges, and so needs a whole and steady ring.
    pub(crate) fn needs_ring(&self) -> bool {
        matches!(self, Self::Cleanup | Self::Repair | Self::Rebuild { .. })
    }
}

/// A task that has begun. It stays in the ledger until its end has been reported.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TaskRun {
    /// The task.
    pub id: Uid,
    /// Whether it took its turn in the queue. At most one such run is open.
    #[doc(hidden)]
    pub queued: bool,
    /// When it began.
    pub began: Timestamp,
    /// The keyspaces that each node goes through.
    pub keyspaces: Vec<Name>,
    /// The nodes.
    #[doc(hidden)]
    pub nodes: Vec<TaskNode>,
    /// How it ended.
    pub end: Option<TaskEnd>,
}

/// One node's part in a task.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[doc(hidden)]
pub struct TaskNode {
    /// Where it is.
    pub slot: Slot,
    /// Who it is.
    pub host: HostId,
    /// How many of its calls are behind it.
    pub done: usize,
    /// How often the present one has failed.
    pub failures: u32,
    /// The last error of the first call that used up its tries.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
    /// When its first call was sent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub began: Option<Timestamp>,
    /// When it succeeded, or failed for the last time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended: Option<Timestamp>,
    /// Its latest error, until it succeeds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// For a restart, the pod that has to go.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pod: Option<Uid>,
}

impl TaskNode {
    pub(crate) fn new(slot: Slot, host: HostId) -> Self {
        Self { slot, host, done: 0, failures: 0, failure: None, began: None, ended: None, error: None, pod: None }
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.ended.is_some() && self.error.is_some()
    }
}

/// How a task ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TaskEnd {
    /// When.
    pub at: Timestamp,
    /// Whether all of it was done.
    pub succeeded: bool,
    /// For people.
    pub message: String,
}

/// A task that has been run, so that a stale read of it is not.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Finished {
    /// The task.
    pub id: Uid,
    /// Whether all of it was done.
    pub succeeded: bool,
}

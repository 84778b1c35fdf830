//! Work that a user asks for once, and the ledger's record of it.

use serde::{Deserialize, Serialize};

#[doc(inline)]
pub use crate::operation::Chore;
use crate::{
    HostId, Name, Slot, Timestamp, Uid,
    operation::{Course, OperationKind, Scope},
};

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
    /// How many nodes of one rack may work at once. A snapshot is taken by all at once, and a repair goes by segments.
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

impl Chore {
    /// The member that it gives up. Such a task waits for no other, since they may be waiting for that member.
    pub fn given_up(&self) -> Option<HostId> {
        match self.course() {
            Course::RemoveNode(host) | Course::Replace(host) => Some(host),
            Course::Keyspaces(_)
            | Course::Repair
            | Course::Rebuild(_)
            | Course::Snapshot(_)
            | Course::ClearSnapshot(_)
            | Course::Restart
            | Course::Release(_)
            | Course::Store => None,
        }
    }

    /// The operation that a backend has to offer for it.
    pub(crate) fn operation(&self) -> Option<OperationKind> {
        match self.course() {
            Course::Keyspaces(operation) => Some(operation(Scope::new("")).kind()),
            Course::Repair => Some(OperationKind::Repair),
            Course::Rebuild(_) => Some(OperationKind::Rebuild),
            Course::Snapshot(_) => Some(OperationKind::Snapshot),
            Course::ClearSnapshot(_) => Some(OperationKind::ClearSnapshot),
            Course::RemoveNode(_) => Some(OperationKind::RemoveNode),
            Course::Restart | Course::Replace(_) | Course::Release(_) | Course::Store => None,
        }
    }

    /// Whether each call is for one keyspace, and so does not depend on the one before.
    pub(crate) fn is_by_keyspace(&self) -> bool {
        matches!(self.course(), Course::Keyspaces(_) | Course::Repair | Course::Rebuild(_))
    }

    /// Whether it keeps a node's disks busy for long, and must not meet a topology change or a restart.
    pub(crate) fn is_heavy(&self) -> bool {
        (self.is_by_keyspace() && *self != Self::Flush) || matches!(self, Self::Restore(_))
    }

    /// Whether it makes other nodes work too, and needs them all to be of one version.
    pub(crate) fn streams(&self) -> bool {
        matches!(self.course(), Course::Repair | Course::Rebuild(_))
    }

    /// Whether it is about ranges, and so needs every member up.
    pub(crate) fn needs_ring(&self) -> bool {
        self.streams() || *self == Self::Cleanup
    }
}

/// A task that has begun. It stays in the ledger until its end has been reported.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TaskRun {
    /// The task.
    pub id: Uid,
    /// Whether its calls hold up topology changes and restarts, even once the task has been deleted.
    pub heavy: bool,
    /// When it began.
    pub began: Timestamp,
    /// The keyspaces that each node goes through.
    pub keyspaces: Vec<Name>,
    /// The nodes.
    pub nodes: Vec<TaskNode>,
    /// How it ended.
    pub end: Option<TaskEnd>,
}

/// One node's part in a task.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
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
pub struct Finished {
    /// The task.
    pub id: Uid,
    /// Whether all of it was done.
    pub succeeded: bool,
}

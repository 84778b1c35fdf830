//! Work that a node can be asked to do, in terms that every backend shares.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::{HostId, Name, step::Milestone};

/// One keyspace, or some of its tables.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Scope {
    /// The keyspace.
    pub keyspace: Name,
    /// The tables. Empty means all.
    pub tables: Vec<Name>,
}

impl Scope {
    /// All tables of `keyspace`.
    pub fn new(keyspace: impl Into<Name>) -> Self {
        Self { keyspace: keyspace.into(), tables: Vec::new() }
    }

    /// Narrows it to these tables.
    #[must_use]
    pub fn with_tables(mut self, tables: impl IntoIterator<Item = impl Into<Name>>) -> Self {
        self.tables = tables.into_iter().map(Into::into).collect();
        self
    }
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
    /// Drop a dead member from the ring, and copy its ranges from the other replicas.
    RemoveNode(HostId),
    /// Announce that the node at this address has left. Nothing is copied, so it must own no tokens.
    Assassinate(IpAddr),
    /// Drop the data that the node no longer owns.
    Cleanup(Scope),
    /// Run a full repair of the ranges that the node holds.
    Repair {
        /// What to repair.
        scope: Scope,
        /// Whether the node's primary ranges are enough. A backend may repair more.
        primary: bool,
    },
    /// Copy the node's ranges from another datacenter.
    Rebuild {
        /// That datacenter.
        source: Name,
        /// The keyspace. A backend may rebuild more.
        keyspace: Name,
    },
    /// Rewrite the files that are in an older format.
    UpgradeSstables(Scope),
    /// Write the memtables to disk.
    Flush(Scope),
    /// Run a major compaction.
    Compact(Scope),
    /// Rewrite files without the rows that have been deleted.
    GarbageCollect(Scope),
    /// Rewrite files, checking every row. Cassandra takes a snapshot first.
    Scrub(Scope),
    /// Take a snapshot.
    Snapshot {
        /// Its name. It must not be empty, or in use.
        tag: Name,
        /// What it holds. Empty means everything.
        scopes: Vec<Scope>,
    },
    /// Delete a snapshot, if it exists.
    ClearSnapshot {
        /// Its name. It must not be empty, which Cassandra would take for every snapshot.
        tag: Name,
        /// The keyspaces to delete it from. Empty means all.
        keyspaces: Vec<Name>,
    },
}

/// An operation, its kind and its step in a plan share one name, so one list serves for all three.
macro_rules! operation_kinds {
    ($($name:ident,)*) => {
        /// An [`Operation`] without its arguments.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(rename_all = "lowercase")]
        #[non_exhaustive]
        #[allow(missing_docs, reason = "these are the names of the operations")]
        pub enum OperationKind {
            $($name,)*
        }

        impl OperationKind {
            /// Every kind.
            pub const ALL: &[Self] = &[$(Self::$name,)*];
        }

        impl Operation {
            /// What kind of work this is.
            pub fn kind(&self) -> OperationKind {
                match self {
                    $(Self::$name { .. } => OperationKind::$name,)*
                }
            }

            pub(crate) fn milestone(&self) -> Milestone {
                match self {
                    $(Self::$name { .. } => Milestone::$name,)*
                }
            }
        }
    };
}

operation_kinds! {
    Decommission,
    RemoveNode,
    Assassinate,
    Cleanup,
    Repair,
    Rebuild,
    UpgradeSstables,
    Flush,
    Compact,
    GarbageCollect,
    Scrub,
    Snapshot,
    ClearSnapshot,
}

/// Prints nodetool's name for it.
impl std::fmt::Display for OperationKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

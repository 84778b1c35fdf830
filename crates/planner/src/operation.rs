//! Work that a node can be asked to do, in terms that every backend shares.
//!
//! To add an operation that takes only a keyspace and tables, put it in the list at the end of this file. The compiler
//! then names the one match here, and the one in each backend, that has to say what becomes of it.

use std::{fmt, net::IpAddr, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{Backend, HostId, Name, backup::RestoreRequest, repair::TokenRange};

/// One keyspace, or some of its tables.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Scope {
    /// The keyspace.
    pub keyspace: Name,
    /// The tables. Empty means all.
    pub tables: Vec<Name>,
    /// For a repair, the ranges, each inside one that the node has a replica of. Empty means all of those.
    pub ranges: Vec<TokenRange>,
}

impl Scope {
    /// All tables of `keyspace`.
    pub fn new(keyspace: impl Into<Name>) -> Self {
        Self { keyspace: keyspace.into(), tables: Vec::new(), ranges: Vec::new() }
    }

    /// Narrows it to these tables.
    #[must_use]
    pub fn with_tables(mut self, tables: impl IntoIterator<Item = impl Into<Name>>) -> Self {
        self.tables = tables.into_iter().map(Into::into).collect();
        self
    }
}

/// An operation, its kind, its task and its step in a plan share one name, so one list serves for all.
macro_rules! operations {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// Work that a node is asked to do.
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub enum Operation {
            /// Hand over all data and leave the ring.
            Decommission {
                /// Skip Cassandra's replication check, for user keyspaces too.
                force: bool,
            },
            /// Drop a dead member from the ring, and copy its ranges from the other replicas.
            RemoveNode(HostId),
            /// End the removal that this node leads, with no more waiting. Every node that is leaving is dropped too.
            ForceRemoveNode,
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
            $($(#[$doc])* $name(Scope),)*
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

        kinds!(Decommission, RemoveNode, Assassinate, Cleanup, Repair, Rebuild, UpgradeSstables, Flush, $($name,)*
            Snapshot, ClearSnapshot,);

        /// A task's operation, as its manifest names it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
        #[serde(rename_all = "lowercase")]
        #[non_exhaustive]
        pub enum TaskOperation {
            /// Drop the data that a node no longer owns.
            Cleanup,
            /// Copy a node's ranges from another datacenter.
            Rebuild,
            /// Rewrite files that are in an older format.
            UpgradeSstables,
            /// Run a full repair.
            Repair,
            /// Write memtables to disk.
            Flush,
            $($(#[$doc])* $name,)*
            /// Take a snapshot.
            Snapshot,
            /// Delete a snapshot.
            ClearSnapshot,
            /// Restart members, as a rollout does.
            Restart,
            /// Drop a dead member. Its slot gets a fresh node.
            RemoveNode,
            /// Give up a member's volumes. A new node takes over its tokens.
            Replace,
            /// Let a member that is held start with its data.
            Release,
            /// Back the whole cluster up now.
            Backup,
            /// Bring tables back from a backup.
            Restore,
        }

        /// What a task does: its [`TaskOperation`], with the arguments that go with it.
        #[derive(Clone, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        #[allow(missing_docs, reason = "these are the operations of the same name")]
        pub enum Chore {
            Cleanup,
            Rebuild { source: Name },
            UpgradeSstables,
            Repair,
            Flush,
            $($name,)*
            Snapshot { tag: Name },
            ClearSnapshot { tag: Name },
            Restart,
            RemoveNode { host: HostId },
            Replace {
                host: HostId,
                /// Go ahead even if it holds the only copy of something.
                accept_data_loss: bool,
            },
            Release { host: HostId },
            Backup,
            Restore(RestoreRequest),
        }

        impl TaskOperation {
            /// Every operation.
            pub const ALL: &[Self] = &[Self::Cleanup, Self::Rebuild, Self::UpgradeSstables, Self::Repair, Self::Flush,
                $(Self::$name,)* Self::Snapshot, Self::ClearSnapshot, Self::Restart, Self::RemoveNode, Self::Replace,
                Self::Release, Self::Backup, Self::Restore];

            /// Adds those of a task's arguments that this operation takes.
            pub fn chore(self, source: Name, tag: Name, host: HostId, accept_data_loss: bool, restore: RestoreRequest) -> Chore {
                match self {
                    Self::Cleanup => Chore::Cleanup,
                    Self::Rebuild => Chore::Rebuild { source },
                    Self::UpgradeSstables => Chore::UpgradeSstables,
                    Self::Repair => Chore::Repair,
                    Self::Flush => Chore::Flush,
                    $(Self::$name => Chore::$name,)*
                    Self::Snapshot => Chore::Snapshot { tag },
                    Self::ClearSnapshot => Chore::ClearSnapshot { tag },
                    Self::Restart => Chore::Restart,
                    Self::RemoveNode => Chore::RemoveNode { host },
                    Self::Replace => Chore::Replace { host, accept_data_loss },
                    Self::Release => Chore::Release { host },
                    Self::Backup => Chore::Backup,
                    Self::Restore => Chore::Restore(restore),
                }
            }
        }

        impl Chore {
            pub(crate) fn course(&self) -> Course<'_> {
                match self {
                    Self::Cleanup => Course::Keyspaces(Operation::Cleanup),
                    Self::Rebuild { source } => Course::Rebuild(source),
                    Self::UpgradeSstables => Course::Keyspaces(Operation::UpgradeSstables),
                    Self::Repair => Course::Repair,
                    Self::Flush => Course::Keyspaces(Operation::Flush),
                    $(Self::$name => Course::Keyspaces(Operation::$name),)*
                    Self::Snapshot { tag } => Course::Snapshot(tag),
                    Self::ClearSnapshot { tag } => Course::ClearSnapshot(tag),
                    Self::Restart => Course::Restart,
                    Self::RemoveNode { host } => Course::RemoveNode(*host),
                    Self::Replace { host, .. } => Course::Replace(*host),
                    Self::Release { host } => Course::Release(*host),
                    Self::Backup | Self::Restore(_) => Course::Store,
                }
            }
        }
    };
}

macro_rules! kinds {
    ($($name:ident,)*) => {
        /// An [`Operation`] without its arguments.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(rename_all = "lowercase")]
        #[non_exhaustive]
        #[allow(missing_docs, reason = "these are the names of the operations")]
        pub enum OperationKind {
            $($name,)*
        }

        /// A step as an administrator would name it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(rename_all = "camelCase")]
        #[non_exhaustive]
        pub enum Milestone {
            /// A node starts a new ring, alone or with the others.
            Found,
            /// A node bootstraps.
            Join,
            /// A node takes over a dead member's tokens.
            Replace,
            $(#[doc = concat!("A node runs [`Operation::", stringify!($name), "`].")] $name,)*
            /// A departed node's claims are deleted.
            DeleteVolume,
            /// A pod is replaced on the same volumes.
            Restart,
            /// A node stops, with the whole cluster.
            Stop,
            /// A node of a stopped cluster starts.
            Start,
            /// A volume grows in place.
            ExpandVolume,
            /// The replication of a keyspace changes.
            AlterKeyspace,
            /// A declared keyspace is created.
            CreateKeyspace,
            /// A declared role is created or changed.
            SetRole,
            /// One is dropped with its resource.
            DropRole,
            /// The superuser is created or gets a new password, and the `cassandra` role is disabled.
            SecureLogins,
            /// A node of a copy forgets the ring that it was copied from.
            Separate,
            /// A node stores its part of a backup.
            Backup,
            /// Another manager's pod is replaced with ours, on the same volumes.
            Adopt,
            /// A node loads its share of a backup.
            Restore,
        }

        impl OperationKind {
            /// Every kind.
            pub const ALL: &[Self] = &[$(Self::$name,)*];

            pub(crate) fn milestone(self) -> Milestone {
                match self {
                    $(Self::$name => Milestone::$name,)*
                }
            }
        }

        impl Operation {
            /// What kind of work this is.
            pub fn kind(&self) -> OperationKind {
                match self {
                    $(Self::$name { .. } => OperationKind::$name,)*
                    Self::ForceRemoveNode => OperationKind::RemoveNode,
                }
            }
        }
    };
}

/// How a task is carried out.
#[derive(Clone, Copy)]
pub(crate) enum Course<'a> {
    /// Each node runs this on one keyspace after another.
    Keyspaces(fn(Scope) -> Operation),
    Repair,
    Rebuild(&'a Name),
    Snapshot(&'a Name),
    ClearSnapshot(&'a Name),
    Restart,
    RemoveNode(HostId),
    Replace(HostId),
    Release(HostId),
    /// The workflow of a backup or a restore does it all.
    Store,
}

impl fmt::Display for OperationKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Milestone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for TaskOperation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for TaskOperation {
    type Err = serde::de::value::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::deserialize(serde::de::value::StrDeserializer::new(text))
    }
}

impl OperationKind {
    /// Whether `backend` can do such work by itself. Plans, the simulator and the clients all go by this.
    pub const fn runs_on(self, backend: Backend) -> bool {
        match self {
            Self::Decommission | Self::Cleanup | Self::Rebuild | Self::UpgradeSstables | Self::Flush | Self::Scrub => {
                true
            }
            Self::Assassinate
            | Self::Repair
            | Self::Compact
            | Self::GarbageCollect
            | Self::Snapshot
            | Self::ClearSnapshot => !matches!(backend, Backend::Icarus),
            Self::RemoveNode | Self::Verify => matches!(backend, Backend::Jolokia),
        }
    }
}

operations! {
    /// Run a major compaction.
    Compact,
    /// Rewrite files without deleted rows.
    GarbageCollect,
    /// Rewrite files, checking every row. Cassandra takes a snapshot first.
    Scrub,
    /// Check the files against their checksums. Nothing is changed.
    Verify,
}

//! Why a wanted change is refused.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A wanted change that is refused. It clears by itself once its reason is gone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Block {
    /// The kind of obstacle.
    pub reason: BlockReason,
    /// The obstacle and the way out, for people.
    pub message: String,
}

impl Block {
    /// Describes a refusal.
    pub fn new(reason: BlockReason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }
}

macro_rules! block_reasons {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// Why a change is refused.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum BlockReason { $($(#[$doc])* $name,)* }

        impl BlockReason {
            /// Every reason.
            pub const ALL: &[Self] = &[$(Self::$name,)*];
        }
    };
}

block_reasons! {
    /// The spec breaks a rule.
    InvalidSpec,
    /// The spec changes something that is fixed once there is data.
    ImmutableField,
    /// The spec asks for a change that the operator cannot make.
    UnsupportedChange,
    /// A keyspace needs more nodes than would remain.
    ReplicationFactor,
    /// A keyspace that a datacenter lists cannot be extended to it.
    KeyspaceUnusable,
    /// Pods are out of date, and the rollout is paused or has reached its canary count.
    RolloutPaused,
    /// A node has no room for the data that it would receive, or its room is unknown.
    DiskSpace,
    /// A member is down.
    MemberDown,
    /// A member is held, since the ring went on without it for too long.
    LeftBehind,
    /// A pod cannot run.
    PodCannotStart,
    /// The ring holds a node that is not ours.
    UnknownMember,
    /// A member's volume no longer holds its data.
    VolumeLost,
    /// A pod keeps its data somewhere other than its claim.
    DataMisplaced,
    /// The volumes may be copies of another cluster's.
    CopiedVolumes,
    /// A member that would be replaced may hold the only copy of some data.
    LastReplica,
    /// Every member's data is gone.
    DataLost,
    /// A volume holds someone else's data.
    ForeignVolume,
    /// A leaving member has vanished from the ring without being seen to finish.
    DepartureUnconfirmed,
    /// A node call keeps failing.
    OperationFailing,
    /// A Secret is missing or incomplete.
    SecretUnusable,
    /// An object that we need belongs to someone else.
    NameClash,
    /// The ledger is damaged, or was written by a newer operator.
    LedgerUnreadable,
    /// A new image or configuration has failed its trial.
    TrialFailed,
    /// An adoption waits to be finalized, or to be handed back.
    Adopting,
    /// The API server refuses one of our writes.
    WriteRefused,
}

impl fmt::Display for BlockReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

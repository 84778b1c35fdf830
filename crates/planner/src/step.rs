//! What [`decide`](crate::decide) returns.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{
    HostId, Ledger, Name, RackId, Replication, Slot, Uid,
    launch::{Grant, Roster, Ticket},
    observation::ClaimView,
};

/// The outcome of one pass.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct Decision {
    /// What to do now.
    pub next: Next,
    /// Every wanted change that is refused at present.
    pub blocked: Vec<Block>,
}

/// What to do now.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Next {
    /// Take this step.
    Act(Box<Step>),
    /// Something is under way; this says what.
    Wait(String),
    /// Ask every node for its view of the ring, and decide again.
    Survey,
    /// The spec is older than one that was already acted on. Write nothing.
    Stale,
    /// Nothing can be done: the cluster matches the goal, apart from what is blocked.
    Settled,
}

/// One write of the ledger, then at most one action.
///
/// The ledger is written by compare-and-swap even where it is unchanged, and the action follows only if that write
/// succeeded. So nothing is ever done on the strength of a stale ledger.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Step {
    /// The ledger to store.
    pub ledger: Ledger,
    /// What to do once it is stored.
    pub action: Option<Action>,
    /// Why, for people.
    pub reason: String,
}

/// One Kubernetes write or one node call. Writes name the version of the object that was seen.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Action {
    /// Publish the roster.
    PublishRoster(Roster),
    /// Create the rack's StatefulSet, or give it the goal's pod template.
    ApplyRack { rack: RackId, replicas: u32 },
    /// Change only the StatefulSet's replica count.
    ScaleRack { rack: RackId, replicas: u32 },
    /// Delete a StatefulSet that has no pods.
    DeleteRack(RackId),
    /// Hand a ticket to the slot's pod.
    GiveTicket { slot: Slot, ticket: Ticket },
    /// Delete a pod that serves nobody, so that it is created again.
    RecreatePod { slot: Slot, pod: Uid },
    /// Evict a serving member's pod, so that it is created again.
    RestartPod { slot: Slot, pod: Uid },
    /// Delete a claim.
    DeleteClaim(Discarded),
    /// Start a call on the slot's node, if it is still `host`, and report its result under `serial`.
    Call { slot: Slot, host: HostId, serial: u64, call: Call },
}

/// Proof that a claim may be deleted. Only the planner can make one, and only from the ledger's record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Discarded {
    slot: Slot,
    claim: ClaimView,
}

impl Discarded {
    pub(crate) fn prove(ledger: &Ledger, slot: &Slot, claim: &ClaimView) -> Option<Self> {
        let proven = !ledger.members.contains_key(slot) && ledger.discarded.contains(&claim.uid);
        proven.then(|| Self { slot: slot.clone(), claim: claim.clone() })
    }

    /// Where the claim was used.
    pub fn slot(&self) -> &Slot {
        &self.slot
    }

    /// The claim. Its UID must be a precondition of the deletion.
    pub fn claim(&self) -> &ClaimView {
        &self.claim
    }
}

/// Something that a node is asked to do. Each is harmless to repeat.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Call {
    /// Hand over its data and leave the ring.
    Decommission {
        /// Skip Cassandra's own replication check, which the system keyspaces would fail.
        force: bool,
    },
    /// Drop the data that it no longer owns in these keyspaces.
    Cleanup(Vec<Name>),
    /// Run a full repair of `system_auth`.
    RepairAuth,
    /// Alter `system_auth`, but only if it and the ring are still as they were seen. Sent late, this could ask for
    /// more replicas than there are nodes, and then nobody could log in to undo it.
    ReplicateAuth {
        /// The replication that was seen.
        from: Replication,
        /// The number of token owners that was seen.
        members: usize,
        /// The new replication.
        to: Replication,
    },
    /// Create the superuser, then disable the `cassandra` role.
    SecureLogins,
}

/// A step as an administrator would name it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Milestone {
    /// The first node starts a ring.
    Found,
    /// A node bootstraps.
    Join,
    /// A node drops data that it no longer owns.
    Cleanup,
    /// A node hands over its data and leaves.
    Decommission,
    /// A departed node's claims are deleted.
    DeleteVolume,
    /// A pod is replaced on the same volumes.
    Restart,
    /// A node repairs.
    Repair,
    /// The replication of a system keyspace changes.
    AlterKeyspace,
    /// The superuser is created and the `cassandra` role disabled.
    SecureLogins,
}

impl fmt::Display for Milestone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Action {
    /// What an administrator would call this action, and where it happens. Bookkeeping has no name.
    pub fn milestone(&self) -> Option<(Milestone, &Slot)> {
        match self {
            Self::GiveTicket { slot, ticket } => match ticket.grant {
                Grant::Found { .. } => Some((Milestone::Found, slot)),
                Grant::Join { .. } => Some((Milestone::Join, slot)),
                Grant::Stay { .. } | Grant::Leave { .. } | Grant::Resume { .. } => None,
            },
            Self::RecreatePod { slot, .. } | Self::RestartPod { slot, .. } => Some((Milestone::Restart, slot)),
            Self::DeleteClaim(proof) => Some((Milestone::DeleteVolume, proof.slot())),
            Self::Call { slot, call, .. } => Some((
                match call {
                    Call::Decommission { .. } => Milestone::Decommission,
                    Call::Cleanup(_) => Milestone::Cleanup,
                    Call::RepairAuth => Milestone::Repair,
                    Call::ReplicateAuth { .. } => Milestone::AlterKeyspace,
                    Call::SecureLogins => Milestone::SecureLogins,
                },
                slot,
            )),
            Self::PublishRoster(_) | Self::ApplyRack { .. } | Self::ScaleRack { .. } | Self::DeleteRack(_) => None,
        }
    }
}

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
    /// A node has no room for the data that it would receive, or its room is unknown.
    DiskSpace,
    /// A member is down.
    MemberDown,
    /// A pod cannot run.
    PodCannotStart,
    /// The ring holds a node that is not ours.
    UnknownMember,
    /// A member's volume no longer holds its data.
    VolumeLost,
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
    /// The API server refuses one of our writes.
    WriteRefused,
}

impl fmt::Display for BlockReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

//! What [`decide`](crate::decide) returns.

use std::{fmt, net::IpAddr};

use serde::{Deserialize, Serialize};

use crate::{
    Block, HostId, Ledger, Name, RackId, Replication, Slot, Uid,
    launch::{Grant, Roster, Ticket},
    observation::ClaimView,
    operation::Operation,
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
    /// What the tasks are waiting for, if there are any.
    pub tasks_wait: Option<String>,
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
    #[doc(hidden)]
    pub action: Option<Action>,
    /// Why, for people.
    pub reason: String,
    /// What an administrator would call the action, for each node that it is about. Bookkeeping has no name.
    pub milestones: Vec<(Milestone, Slot)>,
    /// Whether it is a task's step, and says nothing about how near the cluster is to its spec.
    #[doc(hidden)]
    pub for_task: bool,
    /// Whether it may follow another step with no new look. It then only copies the ledger, records an intent that
    /// can be taken back, or starts a cleanup. It never starts, stops or decommissions a node.
    #[doc(hidden)]
    pub may_be_sequel: bool,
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
    /// Delete a StatefulSet and leave its pods running, so that it can be made again with other claim templates.
    ReleaseRack(RackId),
    /// Create the disruption budget, or change it.
    SetBudget { min_available: u32 },
    /// Ask for a larger volume.
    ExpandClaim { slot: Slot, claim: ClaimView, bytes: u64 },
    /// Hand a ticket to the slot's pod.
    GiveTicket { slot: Slot, ticket: Ticket },
    /// Delete a pod that serves nobody, so that it is created again.
    RecreatePod { slot: Slot, pod: Uid },
    /// Evict a serving member's pod, so that it is created again.
    RestartPod { slot: Slot, pod: Uid },
    /// Delete these pods of one rack together. The budget, which is closed, would refuse to evict them.
    RestartPods(Vec<(Slot, Uid)>),
    /// Delete a stopping pod without waiting for its worker. Its Cassandra has exited, or has been given up.
    AbandonPod { slot: Slot, pod: Uid },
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
    /// Run a full repair of these keyspaces.
    Repair(Vec<Name>),
    /// Delete these hosts from its table of peers, if they are there.
    ForgetPeers(Vec<HostId>),
    /// Rewrite the old files of these keyspaces.
    UpgradeSstables(Vec<Name>),
    /// Fail if a snapshot has this name.
    CheckSnapshot(Name),
    /// Do one piece of work. A snapshot takes the place of one with the same name.
    Run {
        /// The work.
        operation: Operation,
        /// A job to wait for instead, unless the node has forgotten it.
        resume: Option<String>,
    },
    /// Alter a keyspace, but only if it and the ring are still as they were seen. Sent late, this could ask for more
    /// replicas of `system_auth` than there are nodes, and then nobody could log in to undo it.
    Replicate {
        /// The keyspace.
        keyspace: Name,
        /// The replication that was seen.
        from: Replication,
        /// The number of token owners that was seen.
        members: usize,
        /// The new replication.
        to: Replication,
        /// Someone else's node to log in at, while none of ours can check a password.
        gateway: Option<IpAddr>,
    },
    /// Create the superuser or change its password, then disable the `cassandra` role.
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
    /// A node takes over a dead member's tokens.
    Replace,
    /// A dead member is dropped from the ring.
    RemoveNode,
    /// A member ends the gossip about a node that died while it was joining.
    Assassinate,
    /// A node copies a keyspace from another datacenter.
    Rebuild,
    /// A node rewrites its old files.
    UpgradeSstables,
    /// A node flushes its memtables.
    Flush,
    /// A node runs a major compaction.
    Compact,
    /// A node drops deleted rows.
    GarbageCollect,
    /// A node checks and rewrites its files.
    Scrub,
    /// A node takes a snapshot.
    Snapshot,
    /// A node deletes a snapshot.
    ClearSnapshot,
    /// A node stops, with the whole cluster.
    Stop,
    /// A node of a stopped cluster starts.
    Start,
    /// A volume grows in place.
    ExpandVolume,
    /// The replication of a keyspace changes.
    AlterKeyspace,
    /// The superuser is created or gets a new password, and the `cassandra` role is disabled.
    SecureLogins,
    /// A node of a copy forgets the ring that it was copied from.
    Separate,
}

impl fmt::Display for Milestone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Call {
    fn milestone(&self) -> Option<Milestone> {
        Some(match self {
            Self::Decommission { .. } => Milestone::Decommission,
            Self::Cleanup(_) => Milestone::Cleanup,
            Self::RepairAuth | Self::Repair(_) => Milestone::Repair,
            Self::UpgradeSstables(_) => Milestone::UpgradeSstables,
            Self::Replicate { .. } => Milestone::AlterKeyspace,
            Self::SecureLogins => Milestone::SecureLogins,
            Self::CheckSnapshot(_) | Self::ForgetPeers(_) | Self::Run { resume: Some(_), .. } => return None,
            Self::Run { operation, .. } => operation.milestone(),
        })
    }
}

impl Action {
    pub(crate) fn milestones(&self) -> Vec<(Milestone, Slot)> {
        let (milestone, slot) = match self {
            Self::GiveTicket { slot, ticket } => match ticket.grant {
                Grant::Found { .. } => (Some(Milestone::Found), slot),
                Grant::Join { .. } => (Some(Milestone::Join), slot),
                Grant::Replace { .. } => (Some(Milestone::Replace), slot),
                Grant::Separate { .. } => (Some(Milestone::Separate), slot),
                Grant::Stay { .. }
                | Grant::Leave { .. }
                | Grant::Resume { .. }
                | Grant::Return
                | Grant::Hold { .. } => (None, slot),
            },
            Self::RecreatePod { slot, .. } | Self::RestartPod { slot, .. } => (Some(Milestone::Restart), slot),
            Self::RestartPods(pods) => {
                return pods.iter().map(|(slot, _)| (Milestone::Restart, slot.clone())).collect();
            }
            Self::DeleteClaim(proof) => (Some(Milestone::DeleteVolume), proof.slot()),
            Self::ExpandClaim { slot, .. } => (Some(Milestone::ExpandVolume), slot),
            Self::Call { slot, call, .. } => (call.milestone(), slot),
            Self::PublishRoster(_)
            | Self::ApplyRack { .. }
            | Self::ScaleRack { .. }
            | Self::DeleteRack(_)
            | Self::ReleaseRack(_)
            | Self::AbandonPod { .. }
            | Self::SetBudget { .. } => return Vec::new(),
        };
        milestone.map(|milestone| (milestone, slot.clone())).into_iter().collect()
    }
}

//! What [`decide`](crate::decide) returns.

use std::{collections::BTreeMap, net::IpAddr, sync::Arc};

use ringwright_pod::{Grant, Roster, Ticket};

use crate::{
    Block, HostId, Ledger, Milestone, Name, RackId, Replication, Slot, Uid,
    backup::{Backup, BackupPhase, Restore, RestorePhase},
    declared::{RoleChange, RoleEdit},
    observation::{ClaimView, Write},
    operation::Operation,
    precondition::Precondition,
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
    /// The same for each task, by its ID.
    pub waits_by_task: BTreeMap<Uid, String>,
}

impl From<Next> for Decision {
    fn from(next: Next) -> Self {
        Self { next, blocked: Vec::new(), tasks_wait: None, waits_by_task: BTreeMap::new() }
    }
}

/// What to do now.
#[derive(Clone, Debug, PartialEq, Eq)]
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
    /// What an administrator would call the action, for each node that it is about. Bookkeeping has no name.
    pub milestones: Vec<(Milestone, Slot)>,
    /// Whether it is a step of a task, a backup or a routine repair, and says nothing about how near the cluster is
    /// to its spec.
    pub for_task: bool,
    /// Whether it may follow another step with no new look. It then only copies the ledger, records an intent that
    /// can be taken back, or starts a cleanup. It never starts, stops or decommissions a node.
    pub needs_no_look: bool,
}

impl Step {
    pub(crate) fn new(ledger: Ledger, action: Option<Action>, reason: String) -> Self {
        let milestones = action.as_ref().map(Action::milestones).unwrap_or_default();
        Self { ledger, action, reason, milestones, for_task: false, needs_no_look: false }
    }
}

/// One Kubernetes write, or calls to nodes. Writes name the version of the object that was seen.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Action {
    /// Publish the roster.
    PublishRoster(Roster),
    /// Create the rack's StatefulSet, or give it the goal's pod template.
    ApplyRack { rack: RackId, replicas: u32 },
    /// Give the StatefulSet the pod template that it had before the upgrade.
    RevertRack(RackId),
    /// Like `ApplyRack`, with the pod template of the cluster's former manager.
    HandBackRack { rack: RackId, replicas: u32 },
    /// Create the pod that tries what the goal has for this rack.
    StartTrial(RackId),
    /// Delete that pod.
    EndTrial,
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
    /// The same for several pods together.
    GiveTickets(Vec<(Slot, Ticket)>),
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
    /// Create the Secret of the role with this resource, with a new password.
    GenerateLogin(Name),
    /// Start these calls together. They run detached from the pass.
    Calls(Vec<NodeCall>),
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

/// A call to one node.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NodeCall {
    /// Where the node is.
    pub slot: Slot,
    /// Who it has to be. Addresses are reused, so this is checked first.
    pub host: HostId,
    /// The number under which the result is to be reported, in [`Observation::calls`](crate::Observation::calls).
    pub serial: u64,
    /// What it is asked to do.
    pub call: Call,
    /// What it has to confirm just before.
    pub requires: Vec<Precondition>,
}

/// Something that a node is asked to do. Each is harmless to repeat.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Call {
    /// Nothing but confirm the preconditions.
    Check,
    /// Do one piece of work. A snapshot takes the place of one with the same name.
    Run {
        /// The work.
        operation: Operation,
        /// A job to wait for instead, unless the node has forgotten it.
        resume: Option<String>,
    },
    /// Do these in turn, and stop at the first that fails.
    RunEach(Vec<Operation>),
    /// Wait for the repair that is this job. Its outcome is unknown if the node has forgotten it.
    FollowRepair(String),
    /// Wait until it coordinates no repair.
    AwaitRepairs,
    /// End every repair that it takes part in.
    AbortRepairs,
    /// Delete these hosts from its table of peers, if they are there.
    ForgetPeers(Vec<HostId>),
    /// Change the replication of a keyspace.
    AlterKeyspace {
        /// The keyspace.
        keyspace: Name,
        /// The new replication.
        to: Replication,
        /// Someone else's node to log in at, while none of ours can check a password.
        gateway: Option<IpAddr>,
    },
    /// Create a keyspace, unless it exists.
    CreateKeyspace {
        /// The keyspace.
        keyspace: Name,
        /// Its replication.
        replication: Replication,
    },
    /// Create, change or drop a role.
    Role(Arc<RoleChange>),
    /// Create the superuser or change its password, then disable the `cassandra` role.
    SecureLogins,
    /// Do its part in the present phase of this backup.
    Backup(Arc<Backup>),
    /// The same for this restore.
    Restore(Arc<Restore>),
}

impl From<Operation> for Call {
    fn from(operation: Operation) -> Self {
        Self::Run { operation, resume: None }
    }
}

impl Call {
    /// The work that it has the backend do.
    pub fn operations(&self) -> &[Operation] {
        match self {
            Self::Run { operation, .. } => std::slice::from_ref(operation),
            Self::RunEach(operations) => operations,
            Self::Check | Self::ForgetPeers(_) | Self::AlterKeyspace { .. } | Self::SecureLogins => &[],
            Self::FollowRepair(_) | Self::AwaitRepairs | Self::AbortRepairs => &[],
            Self::Backup(_) | Self::Restore(_) | Self::CreateKeyspace { .. } | Self::Role(_) => &[],
        }
    }

    /// Whether it starts, follows or ends a repair.
    pub fn is_repair(&self) -> bool {
        matches!(self, Self::FollowRepair(_) | Self::AwaitRepairs | Self::AbortRepairs)
            || matches!(self.operations(), [Operation::Repair { .. }])
    }

    fn milestone(&self) -> Option<Milestone> {
        match self {
            Self::AlterKeyspace { .. } => Some(Milestone::AlterKeyspace),
            Self::CreateKeyspace { .. } => Some(Milestone::CreateKeyspace),
            Self::Role(change) if change.edits == [RoleEdit::Drop] => Some(Milestone::DropRole),
            Self::Role(_) => Some(Milestone::SetRole),
            Self::SecureLogins => Some(Milestone::SecureLogins),
            Self::Backup(backup) => (backup.phase == BackupPhase::Upload).then_some(Milestone::Backup),
            Self::Restore(restore) => (restore.phase == RestorePhase::Load).then_some(Milestone::Restore),
            Self::Check | Self::ForgetPeers(_) | Self::Run { resume: Some(_), .. } => None,
            Self::FollowRepair(_) | Self::AwaitRepairs | Self::AbortRepairs => None,
            // Segments depend on tokens, which no plan knows. The step that decides on a repair has its name.
            Self::Run { operation: Operation::Repair { .. }, .. } => None,
            Self::Run { .. } | Self::RunEach(_) => Some(self.operations().first()?.kind().milestone()),
        }
    }
}

impl Action {
    /// The write that it makes, by which a refusal is [reported](crate::Observation::refused).
    pub fn write(&self) -> Option<Write> {
        Some(match self {
            Self::PublishRoster(_) => Write::Roster,
            Self::SetBudget { .. } => Write::Budget,
            Self::GenerateLogin(resource) => Write::Login(resource.clone()),
            Self::StartTrial(_) => Write::Trial,
            Self::ApplyRack { rack, .. } | Self::HandBackRack { rack, .. } | Self::RevertRack(rack) => {
                Write::Template(rack.clone())
            }
            Self::ScaleRack { rack, .. } => Write::Replicas(rack.clone()),
            Self::DeleteRack(rack) | Self::ReleaseRack(rack) => Write::Rack(rack.clone()),
            Self::GiveTicket { slot, .. } => Write::Ticket(slot.clone()),
            Self::GiveTickets(tickets) => Write::Ticket(tickets.first()?.0.clone()),
            Self::RecreatePod { slot, .. } | Self::RestartPod { slot, .. } | Self::AbandonPod { slot, .. } => {
                Write::Pod(slot.clone())
            }
            Self::RestartPods(pods) => Write::Pod(pods.first()?.0.clone()),
            Self::ExpandClaim { claim, .. } | Self::DeleteClaim(Discarded { claim, .. }) => {
                Write::Claim(claim.uid.clone())
            }
            Self::EndTrial | Self::Calls(_) => return None,
        })
    }

    fn milestones(&self) -> Vec<(Milestone, Slot)> {
        let (milestone, slot) = match self {
            Self::GiveTicket { slot, ticket } => return Vec::from_iter(milestone_of(slot, ticket)),
            Self::GiveTickets(all) => {
                return all.iter().filter_map(|(slot, ticket)| milestone_of(slot, ticket)).collect();
            }
            Self::RecreatePod { slot, .. } | Self::RestartPod { slot, .. } => (Milestone::Restart, slot),
            Self::RestartPods(pods) => {
                return pods.iter().map(|(slot, _)| (Milestone::Restart, slot.clone())).collect();
            }
            Self::DeleteClaim(proof) => (Milestone::DeleteVolume, proof.slot()),
            Self::ExpandClaim { slot, .. } => (Milestone::ExpandVolume, slot),
            Self::Calls(calls) => {
                return calls.iter().filter_map(|one| Some((one.call.milestone()?, one.slot.clone()))).collect();
            }
            Self::PublishRoster(_)
            | Self::ApplyRack { .. }
            | Self::RevertRack(_)
            | Self::HandBackRack { .. }
            | Self::StartTrial(_)
            | Self::EndTrial
            | Self::GenerateLogin(_)
            | Self::ScaleRack { .. }
            | Self::DeleteRack(_)
            | Self::ReleaseRack(_)
            | Self::AbandonPod { .. }
            | Self::SetBudget { .. } => return Vec::new(),
        };
        vec![(milestone, slot.clone())]
    }
}

fn milestone_of(slot: &Slot, ticket: &Ticket) -> Option<(Milestone, Slot)> {
    let milestone = match ticket.grant {
        Grant::Prepare { .. } | Grant::Found { .. } => Milestone::Found,
        Grant::Join { .. } => Milestone::Join,
        Grant::Replace { .. } => Milestone::Replace,
        Grant::Separate { .. } => Milestone::Separate,
        Grant::Adopt { .. }
        | Grant::Stay { .. }
        | Grant::Leave { .. }
        | Grant::Resume { .. }
        | Grant::Return
        | Grant::Hold { .. } => {
            return None;
        }
    };
    Some((milestone, slot.clone()))
}

//! Counts how often each fault has met each kind of step, so that a gap in the testing shows.

use std::{collections::BTreeMap, fmt};

use ringwright_planner::{
    Next,
    operation::{Operation, OperationKind},
    step::{Action, Call},
};
use ringwright_pod::{Grant, Ticket};

use crate::{Fault, World, model::Phase};

macro_rules! step_kinds {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// What the operator was doing in a pass.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum StepKind { $($(#[$doc])* $name,)* }

        impl StepKind {
            /// Every kind.
            pub const ALL: &[Self] = &[$(Self::$name,)*];
        }
    };
}

step_kinds! {
    /// Writing only the ledger.
    Record,
    /// Publishing the roster.
    Roster,
    /// Creating a StatefulSet, or trying or changing its template.
    ApplyRack,
    /// Changing a replica count.
    ScaleRack,
    /// Deleting an empty StatefulSet.
    DeleteRack,
    /// Changing the disruption budget.
    Budget,
    /// Growing a claim, or the templates of new ones.
    Expand,
    /// Giving a ticket to replace a dead member.
    Replace,
    /// Sending a removal.
    RemoveNode,
    /// Sending a rebuild.
    Rebuild,
    /// Sending any other work of a task or an upgrade.
    Maintain,
    /// Restarting a whole rack.
    RestartRack,
    /// Giving the ticket to found the ring.
    Found,
    /// Giving a ticket to join.
    Join,
    /// Marking a volume as a member's.
    Stay,
    /// Marking a volume as leaving.
    Leave,
    /// Starting a leaver again.
    Resume,
    /// Deleting a pod that serves nobody.
    RecreatePod,
    /// Evicting a serving pod.
    RestartPod,
    /// Deleting a claim.
    DeleteClaim,
    /// Sending a decommission.
    Decommission,
    /// Sending a cleanup.
    Cleanup,
    /// Sending a repair.
    Repair,
    /// Creating or altering a keyspace.
    AlterKeyspace,
    /// Creating the superuser, or changing a declared role.
    SecureLogins,
    /// Waiting while data is streamed.
    Streaming,
    /// Waiting for anything else, or idle.
    Waiting,
}

impl StepKind {
    pub(crate) fn of(next: &Next, world: &World) -> Self {
        let Next::Act(step) = next else {
            let mut phases =
                world.nodes.sites.values().filter_map(|site| site.process.as_ref()).map(|process| &process.phase);
            return if phases.any(|phase| matches!(phase, Phase::Bootstrapping | Phase::Leaving)) {
                Self::Streaming
            } else {
                Self::Waiting
            };
        };
        let Some(action) = &step.action else { return Self::Record };
        match action {
            Action::PublishRoster(_) => Self::Roster,
            Action::GenerateLogin(_) => Self::SecureLogins,
            Action::ApplyRack { .. }
            | Action::RevertRack(_)
            | Action::HandBackRack { .. }
            | Action::StartTrial(_)
            | Action::EndTrial => Self::ApplyRack,
            Action::ScaleRack { .. } => Self::ScaleRack,
            Action::DeleteRack(_) => Self::DeleteRack,
            Action::GiveTicket { ticket, .. } => Self::of_ticket(ticket),
            Action::GiveTickets(all) => all.first().map_or(Self::Record, |(_, ticket)| Self::of_ticket(ticket)),
            Action::RecreatePod { .. } | Action::AbandonPod { .. } => Self::RecreatePod,
            Action::RestartPods(_) => Self::RestartRack,
            Action::SetBudget { .. } => Self::Budget,
            Action::ExpandClaim { .. } | Action::ReleaseRack(_) => Self::Expand,
            Action::RestartPod { .. } => Self::RestartPod,
            Action::DeleteClaim(_) => Self::DeleteClaim,
            Action::Calls(calls) => calls.first().map_or(Self::Record, |first| Self::of_call(&first.call)),
        }
    }

    fn of_ticket(ticket: &Ticket) -> Self {
        match ticket.grant {
            Grant::Prepare { .. } | Grant::Found { .. } => Self::Found,
            Grant::Join { .. } => Self::Join,
            Grant::Replace { .. } => Self::Replace,
            Grant::Stay { .. } | Grant::Adopt { .. } => Self::Stay,
            Grant::Leave { .. } => Self::Leave,
            Grant::Resume { .. } | Grant::Return | Grant::Hold { .. } | Grant::Separate { .. } => Self::Resume,
        }
    }

    fn of_call(call: &Call) -> Self {
        match (call, call.operations().first().map(Operation::kind)) {
            (Call::AlterKeyspace { .. } | Call::CreateKeyspace { .. }, _) => Self::AlterKeyspace,
            (Call::SecureLogins | Call::Role(_), _) => Self::SecureLogins,
            (Call::RunEach(_), Some(OperationKind::Cleanup)) => Self::Cleanup,
            (Call::FollowRepair(_) | Call::AwaitRepairs | Call::AbortRepairs, _) | (_, Some(OperationKind::Repair)) => {
                Self::Repair
            }
            (_, Some(OperationKind::Decommission)) => Self::Decommission,
            (_, Some(OperationKind::RemoveNode)) => Self::RemoveNode,
            (_, Some(OperationKind::Rebuild)) => Self::Rebuild,
            (
                Call::Check
                | Call::Run { .. }
                | Call::RunEach(_)
                | Call::ForgetPeers(_)
                | Call::Backup(_)
                | Call::Restore(_),
                _,
            ) => Self::Maintain,
        }
    }

    /// Whether `fault` has anything to strike during a pass of this kind.
    pub fn admits(self, fault: Fault) -> bool {
        let is_call = matches!(
            self,
            Self::Decommission
                | Self::Cleanup
                | Self::Repair
                | Self::AlterKeyspace
                | Self::SecureLogins
                | Self::RemoveNode
                | Self::Rebuild
                | Self::Maintain
        );
        match fault {
            Fault::CrashMidStep | Fault::LateStep => !matches!(self, Self::Record | Self::Streaming | Self::Waiting),
            // The engine keeps nothing from the reply to a Kubernetes write, so losing one is the same as a crash.
            Fault::LostReply => is_call,
            Fault::BrokenStream => matches!(self, Self::Decommission | Self::Streaming),
            // There is no member yet.
            Fault::WorkerLoss => self != Self::Found,
            _ => true,
        }
    }
}

/// How often each fault has met each kind of step.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Coverage(BTreeMap<(Fault, StepKind), u64>);

impl Coverage {
    pub(crate) fn note(&mut self, fault: Fault, kind: StepKind) {
        *self.0.entry((fault, kind)).or_default() += 1;
    }

    /// Adds another run's counts.
    pub fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|(pair, count)| *self.0.entry(*pair).or_default() += count);
    }

    /// Every pair that can occur, with its count.
    pub fn pairs(&self) -> impl Iterator<Item = (Fault, StepKind, u64)> {
        let all = Fault::ALL.iter().flat_map(|fault| StepKind::ALL.iter().map(|kind| (*fault, *kind)));
        all.filter(|(fault, kind)| kind.admits(*fault))
            .map(|pair| (pair.0, pair.1, self.0.get(&pair).copied().unwrap_or(0)))
    }

    /// How often `fault` has struck.
    pub fn strikes(&self, fault: Fault) -> u64 {
        self.0.iter().filter(|((other, _), _)| *other == fault).map(|(_, count)| count).sum()
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = |fault: &Fault| fault.to_string().len() + 1;
        write!(f, "{:<14}", "")?;
        Fault::ALL.iter().try_for_each(|fault| write!(f, "{fault:>0$}", width(fault).max(7)))?;
        for kind in StepKind::ALL {
            write!(f, "\n{:<14}", format!("{kind:?}"))?;
            for fault in Fault::ALL {
                let count = self.0.get(&(*fault, *kind)).copied().unwrap_or(0);
                write!(
                    f,
                    "{:>1$}",
                    if kind.admits(*fault) { count.to_string() } else { "-".to_owned() },
                    width(fault).max(7)
                )?;
            }
        }
        Ok(())
    }
}

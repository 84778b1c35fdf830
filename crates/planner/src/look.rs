//! What a look at a cluster has to include, and for how many steps it serves. The engine and the simulator share this.

use std::sync::Arc;

use crate::{
    Block, Ledger, Observation, Slot, Step,
    observation::{BudgetView, Mode, PodView},
    step::Action,
};

const ROUTINE_VIEWS: usize = 3;
/// More than follow any one look, so that a pass ends whatever the planner says.
pub const MOST_STEPS: usize = 12;

/// The nodes whose view of the ring a routine look reads, once every pod has answered about itself. Before anything
/// that cannot be taken back, the planner asks for a [survey](crate::Next::Survey) of all.
pub fn routine_viewers(ledger: Option<&Ledger>, seen: &Observation) -> Vec<Slot> {
    let Some(ledger) = ledger else { return Vec::new() };
    let changing = ledger.change.as_ref().map(|change| change.slot());
    let is_steady = |(slot, pod): &(&Slot, &PodView)| {
        pod.node.as_ref().is_some_and(|node| matches!(node.mode, Mode::Normal | Mode::DecommissionFailed))
            && changing != Some(slot)
    };
    let mut steady: Vec<_> = seen.pods.iter().filter(is_steady).map(|(slot, _)| slot).collect();
    // One from each rack, before a second from any.
    steady.sort_by_key(|slot| slot.ordinal);
    steady.into_iter().filter(|slot| ledger.members.contains_key(slot)).take(ROUTINE_VIEWS).cloned().collect()
}

/// Whether reading the views of `viewers` leaves out no node that answers.
pub fn is_survey(viewers: &[Slot], seen: &Observation) -> bool {
    seen.pods.iter().all(|(slot, pod)| pod.node.is_none() || viewers.contains(slot))
}

impl Observation {
    /// Brings this look up to date with a step that was taken on it. Returns whether it can be decided on once more.
    ///
    /// Of that decision, only a step that [needs no look](Step::needs_no_look) is to be taken.
    pub fn follow(&mut self, taken: &Step) -> bool {
        let Some(action) = &taken.action else { return true };
        match action {
            Action::PublishRoster(roster) => self.roster = Some(Arc::new(roster.clone())),
            Action::SetBudget { min_available } => {
                self.budget = Some(BudgetView { min_available: *min_available, allows: false });
            }
            Action::ScaleRack { rack, replicas } => {
                if let Some(view) = self.racks.get_mut(rack) {
                    (view.replicas, view.synced) = (*replicas, false);
                }
            }
            Action::GiveTicket { slot, ticket } if taken.needs_no_look => {
                if let Some(pod) = self.pods.get_mut(slot) {
                    pod.ticket = Some(Arc::new(ticket.clone()));
                }
            }
            Action::DeleteClaim(proof) => {
                for claim in self.claims.get_mut(proof.slot()).map(Arc::make_mut).unwrap_or_default() {
                    claim.terminating |= claim.uid == proof.claim().uid;
                }
            }
            Action::GiveTicket { .. }
            | Action::ApplyRack { .. }
            | Action::RevertRack(_)
            | Action::DeleteRack(_)
            | Action::ReleaseRack(_)
            | Action::ExpandClaim { .. }
            | Action::RecreatePod { .. }
            | Action::RestartPod { .. }
            | Action::RestartPods(_)
            | Action::AbandonPod { .. }
            | Action::Calls(_) => return false,
        }
        true
    }

    /// Notes that Kubernetes has refused `action`. Returns whether that is news, so that this look is to be decided on
    /// once more: a write that keeps being refused must not starve the work behind it.
    pub fn refuse(&mut self, action: &Action, why: Block) -> bool {
        let new = action.write().filter(|write| self.refused.iter().all(|(known, _)| known != write));
        new.map(|write| self.refused.push((write, why))).is_some()
    }
}

//! Lets one look at a cluster serve for several steps, where the later ones risk nothing.

use std::sync::Arc;

use crate::{Observation, Step, observation::BudgetView, step::Action};

impl Observation {
    /// Brings this look up to date with a step that was taken on it. Returns whether it can be decided on once more.
    ///
    /// Of that decision, only a step that [may be a sequel](Step::may_be_sequel) is to be taken.
    #[doc(hidden)]
    pub fn follow(&mut self, taken: &Step) -> bool {
        match &taken.action {
            None => {}
            Some(Action::PublishRoster(roster)) => self.roster = Some(Arc::new(roster.clone())),
            Some(Action::SetBudget { min_available }) => {
                self.budget = Some(BudgetView { min_available: *min_available, allows: false });
            }
            Some(Action::ScaleRack { rack, replicas }) => {
                if let Some(view) = self.racks.get_mut(rack) {
                    (view.replicas, view.synced) = (*replicas, false);
                }
            }
            Some(Action::GiveTicket { slot, ticket }) if taken.may_be_sequel => {
                if let Some(pod) = self.pods.get_mut(slot) {
                    pod.ticket = Some(Arc::new(ticket.clone()));
                }
            }
            Some(Action::DeleteClaim(proof)) => {
                for claim in self.claims.get_mut(proof.slot()).map(Arc::make_mut).unwrap_or_default() {
                    claim.terminating |= claim.uid == proof.claim().uid;
                }
            }
            Some(_) => return false,
        }
        true
    }
}

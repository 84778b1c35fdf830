//! A cluster that another manager has made.

use std::sync::Arc;

use ringwright_planner::{Adoption, observation::INHERITED};
use ringwright_pod::Volume;

use crate::World;

impl World {
    /// Turns a settled cluster into what `ringwright adopt` leaves to the operator.
    pub(crate) fn give_to_former_manager(&mut self) {
        let mut adoption = Adoption::default();
        for (slot, host) in self.members() {
            adoption.members.extend(self.claim(&slot).map(|claim| (slot.clone(), (host, claim.clone()))));
            self.kube.edit_pod(&slot, |pod| pod.revision = INHERITED.into());
            self.kube.edit_rack(&slot.rack, |set| (set.revision, set.foreign) = (INHERITED.into(), true));
        }
        for site in self.nodes.sites.values_mut() {
            (site.disk.former_mode, site.disk.volume) = (site.mode(), Volume::Unmarked);
            site.process.iter_mut().for_each(|process| process.is_inherited = true);
        }
        (self.kube.ledger, self.kube.roster) = (None, None);
        Arc::make_mut(&mut self.kube.goal).adoption = Some(adoption);
    }

    /// Whether the cluster is being adopted, and can still be handed back.
    pub(crate) fn is_adopting(&self) -> bool {
        self.goal().adoption.is_some()
    }

    /// Whether every member serves, in a pod of whoever is to have it.
    pub(crate) fn awaits_word(&self) -> bool {
        let is_there = |goes_back| {
            self.members()
                .keys()
                .all(|slot| self.serves(slot) && self.pod(slot).is_some_and(|pod| pod.is_inherited() == goes_back))
        };
        self.goal().adoption.as_ref().is_some_and(|adoption| is_there(adoption.roll_back))
    }
}

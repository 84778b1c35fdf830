//! The nodes that have a load balancer each.

use super::Facts;
use crate::{Slot, observation::PodView};

impl<'a> Facts<'a> {
    /// Whether the spec gives the node in `slot` one.
    pub fn wants_balancer(&self, slot: &Slot) -> bool {
        self.goal.datacenters.get(&slot.rack.datacenter).is_some_and(|datacenter| datacenter.balanced)
    }

    /// The nodes that have or need an address. A pod that was made for one needs it to start, whatever the spec says.
    pub fn balanced_slots(&self) -> impl Iterator<Item = &'a Slot> {
        let may_need = |slot: &Slot| self.held || self.seen.pods.get(slot).is_none_or(|pod| pod.exposed);
        self.ledger.slots().filter(move |slot| {
            self.wants_balancer(slot) || (self.ledger.balancers.contains_key(slot) && may_need(slot))
        })
    }

    /// Whether the node tells clients of an address that its load balancer no longer has.
    pub fn has_old_balancer(&self, slot: &Slot, pod: &PodView) -> bool {
        let told = pod.launcher.as_ref().and_then(|launcher| launcher.balancer.as_ref());
        told.zip(self.ledger.balancers.get(slot)).is_some_and(|(told, address)| told != address)
    }
}

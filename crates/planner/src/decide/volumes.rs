//! Grows volumes in place, and then the templates that new ones are made from.

use std::ops::ControlFlow::Continue;

use super::{Flow, Pass, wait};
use crate::{BlockReason, Name, RackId, capacity::size, observation::ClaimView, step::Action};

impl Pass<'_> {
    /// Whether a new claim in `rack` would differ from what the spec asks for.
    pub(super) fn has_other_storage(&self, rack: &RackId) -> bool {
        let both = self.goal.rack(rack).zip(self.seen.racks.get(rack));
        both.is_some_and(|(wanted, view)| {
            let differs = |(name, bytes)| wanted.volumes.get(name).is_some_and(|wanted| wanted != bytes);
            wanted.storage != view.storage || view.volumes.iter().any(differs)
        })
    }

    /// What the spec asks of the volumes of `rack` that growth cannot give.
    fn impossible_change(&self, rack: &RackId) -> Option<String> {
        let (wanted, view) = self.goal.rack(rack).zip(self.seen.racks.get(rack))?;
        if wanted.storage != view.storage {
            return Some("change in anything but size".to_owned());
        }
        let shrinks = |(name, bytes): &(&Name, &u64)| wanted.volumes.get(*name).is_some_and(|wanted| wanted < *bytes);
        view.volumes.iter().find(shrinks).map(|(name, bytes)| format!("shrink (`{name}` has {})", size(*bytes)))
    }

    /// Why the members of `rack` would be cut off from their volumes.
    fn zone_change(&self, rack: &RackId) -> Option<String> {
        let view = self.seen.racks.get(rack)?;
        let (from, to) = view.zone.as_ref().zip(self.goal.rack(rack)?.zone.as_ref()).filter(|(from, to)| from != to)?;
        // If no pod can run in the present zone, that zone is wrong or lost, and the edit is the cure.
        let mut pods = self.seen.pods.range(rack.slot(0)..rack.slot(view.replicas));
        let is_stranded =
            pods.any(|(_, pod)| pod.revision == view.revision && pod.address.is_none() && pod.problem.is_some());
        (!is_stranded).then(|| format!(
        "rack {rack} cannot move from zone {from} to {to}, since its volumes would not follow; set its zone back, \
         add a rack in {to}, and then remove this one"
    ))
    }

    pub(super) fn check_storage(&mut self) {
        let moved = self.shape.racks().find_map(|(rack, _)| self.zone_change(rack));
        if let Some(message) = moved {
            self.held = true;
            self.block(BlockReason::UnsupportedChange, message);
        }
        let refused = self.shape.racks().find_map(|(rack, _)| Some((rack.clone(), self.impossible_change(rack)?)));
        if let Some((rack, change)) = refused {
            let message = format!(
                "the volumes of rack {rack} cannot {change}; set spec.storage back, and to move to other volumes \
                 add a datacenter that has them and remove this one"
            );
            self.block(BlockReason::UnsupportedChange, message);
        }
    }

    pub(super) fn grow_volumes(&self) -> Flow {
        let can_grow = |rack: &&RackId| self.seen.racks.contains_key(rack) && self.impossible_change(rack).is_none();
        let racks = self.shape.racks().map(|(rack, _)| rack).filter(can_grow).filter(|_| !self.held);
        let mut growing = None;
        for (rack, wanted) in racks.filter_map(|rack| Some((rack, self.goal.rack(rack)?))) {
            let mut is_grown = true;
            let slots = self.seen.claims.range(rack.slot(0)..rack.slot(self.pods_needed(rack)));
            let claims = slots.flat_map(|(slot, claims)| claims.iter().map(move |claim| (slot, claim)));
            let is_bound = |claim: &ClaimView| claim.capacity.is_some() && !claim.terminating;
            for (slot, claim) in claims.filter(|(_, claim)| is_bound(claim)) {
                let Some(&bytes) = wanted.volumes.get(&claim.volume) else { continue };
                if claim.requested < bytes {
                    let reason = format!("volume `{}` of {slot} grows to {}", claim.volume, size(bytes));
                    return self.act(reason, Action::ExpandClaim { slot: slot.clone(), claim: claim.clone(), bytes });
                }
                if claim.capacity < Some(bytes) {
                    (growing, is_grown) = (growing.or(Some(&claim.name)), false);
                }
            }
            // Until then, a size that the driver cannot deliver can still be taken back.
            if is_grown {
                self.renew_claim_templates(rack)?;
            }
        }
        match growing {
            Some(claim) if !self.ledger.stopped => {
                wait(format!("waiting for claim {claim} to grow (if that lasts, its events say why)"))
            }
            _ => Continue(()),
        }
    }

    /// They cannot be edited. The StatefulSet that takes this one's place must give the pods nothing else that is new.
    fn renew_claim_templates(&self, rack: &RackId) -> Flow {
        let Some((wanted, view)) = self.goal.rack(rack).zip(self.seen.racks.get(rack)) else { return Continue(()) };
        let is_quiet = self.is_steady() && self.ledger.change.is_none() && view.replicas == self.pods_needed(rack);
        if !self.has_other_storage(rack) || !is_quiet || wanted.revision != view.revision {
            return Continue(());
        }
        let reason = format!("rack {rack} gets claim templates of the new size");
        if view.terminating { wait(reason) } else { self.act(reason, Action::ReleaseRack(rack.clone())) }
    }
}

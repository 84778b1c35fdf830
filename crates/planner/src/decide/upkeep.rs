//! Keeps a pod under every member, and none where there should be none.

use std::{collections::BTreeMap, ops::ControlFlow::Continue};

use super::{Flow, Pass, rollout::holds_deleted_claim, wait};
use crate::{RackId, Slot, launch::Volume, observation::PodView, step::Action, topology::members_of};

impl Pass<'_> {
    pub(super) fn publish_roster(&self) -> Flow {
        let roster = self.ledger.roster();
        if self.seen.roster.as_deref() == Some(&roster) {
            return Continue(());
        }
        self.act("telling the launchers who the members are", Action::PublishRoster(roster))
    }

    /// The replica count that gives every member of `rack`, and its joiner, a pod.
    pub(super) fn pods_needed(&self, rack: &RackId) -> u32 {
        let joiner = self.ledger.joiner().filter(|slot| slot.rack == *rack);
        members_of(self.ledger, rack).next_back().max(joiner).map_or(0, |slot| slot.ordinal + 1)
    }

    /// Raises replica counts. It never lowers one.
    pub(super) fn keep_pods(&self) -> Flow {
        let racks = self.shape.racks().map(|(rack, _)| rack).chain(self.ledger.joiner().map(|slot| &slot.rack));
        let mut needed: BTreeMap<_, _> = racks.map(|rack| (rack, self.pods_needed(rack))).collect();
        // A member that the ledger has missed can only be found by looking at the volumes that have no pod.
        if self.seen.claims.len() > self.members.len() && self.ledger.change.is_none() && self.has_unknown_member() {
            for slot in self.seen.claims.keys().filter(|slot| self.leftovers().all(|(other, _)| other != *slot)) {
                let replicas = needed.entry(&slot.rack).or_default();
                *replicas = (slot.ordinal + 1).max(*replicas);
            }
        }
        for (rack, replicas) in needed {
            let is_joining = self.ledger.joiner().is_some_and(|slot| slot.rack == *rack);
            let action = match self.seen.racks.get(rack) {
                Some(view) if view.replicas >= replicas => continue,
                // A new node is not made from an old template only to be restarted.
                Some(_) if !(is_joining && self.has_old_template(rack)) => {
                    Action::ScaleRack { rack: rack.clone(), replicas }
                }
                None if self.goal.refusal.is_some() => continue,
                _ => Action::ApplyRack { rack: rack.clone(), replicas },
            };
            return self.act(format!("rack {rack} needs {replicas} pod(s)"), action);
        }
        Continue(())
    }

    fn has_unknown_member(&self) -> bool {
        self.stranger().is_some_and(|peer| !self.ledger.retired.contains(&peer.host))
    }

    /// Removes pods that nobody planned, and StatefulSets that are empty and unwanted.
    pub(super) fn trim_racks(&mut self) -> Flow {
        for (rack, view) in &self.seen.racks {
            let replicas = self.pods_needed(rack);
            if view.replicas > replicas {
                // The proof that those pods hold no member: the ring is exactly the ledger, or their volumes are empty.
                self.await_health(None)?;
                let is_empty = |slot: Slot| self.launcher(&slot).is_some_and(|(_, l)| l.volume == Volume::Empty);
                let has_no_claim = |slot: &Slot| self.claims(slot).is_empty();
                let mut surplus = (replicas..view.replicas).map(|ordinal| rack.slot(ordinal));
                if self.members.is_empty() && !surplus.all(|slot| has_no_claim(&slot) || is_empty(slot)) {
                    continue;
                }
                let action = Action::ScaleRack { rack: rack.clone(), replicas };
                return self.act(format!("rack {rack} has pods that are not part of the ring"), action);
            }
            if view.replicas == 0 && !self.held && (self.goal.rack(rack).is_none() || self.has_other_storage(rack)) {
                return self
                    .act(format!("rack {rack} is empty, and not wanted as it is"), Action::DeleteRack(rack.clone()));
            }
        }
        Continue(())
    }

    /// Re-creates pods in which Cassandra can never start.
    pub(super) fn mend_pods(&self) -> Flow {
        let idle = self
            .seen
            .pods
            .iter()
            .filter(|(_, pod)| !pod.terminating && !pod.node.as_ref().is_some_and(|node| node.serving));
        for (slot, pod) in idle {
            if let Some(why) = self
                .address_clash(slot, pod)
                .or_else(|| self.refused_address(slot, pod))
                .or_else(|| self.lost_claim(slot))
            {
                return self
                    .act(format!("{slot} {why}"), Action::RecreatePod { slot: slot.clone(), pod: pod.uid.clone() });
            }
            self.update_idle_pod(slot, pod)?;
        }
        self.update_podless_racks()
    }

    fn address_clash(&self, slot: &Slot, pod: &PodView) -> Option<String> {
        // Only a launcher that answers from that address proves that the pod has it.
        let address =
            pod.address.filter(|_| pod.launcher.as_ref().is_some_and(|launcher| launcher.started.is_none()))?;
        let joiner = self.ledger.joiner();
        let member = self.members.iter().find(|known| known.slot != slot && known.member.address == Some(address));
        let reserver = joiner.filter(|joiner| *joiner != slot && self.ledger.joiner_addresses.contains(&address));
        let holder = member.map(|known| known.slot).or(reserver)?;
        let wanted = self.ledger.members.contains_key(slot) || joiner == Some(slot);
        wanted.then(|| format!("has the last address of {holder}, and needs another"))
    }

    /// Peers can know a member at an address that we never saw it use. Cassandra then exits at every start there.
    fn refused_address(&self, slot: &Slot, pod: &PodView) -> Option<String> {
        let address = pod
            .address
            .filter(|_| pod.problem.is_some() && pod.launcher.is_none() && !holds_deleted_claim(self.seen, slot))?;
        let views = self.views(None);
        let there = views.iter().flat_map(|(_, ring)| &ring.peers).filter(|peer| peer.owner && peer.address == address);
        let holder = there
            .filter_map(|peer| self.members.iter().find(|known| known.member.host == peer.host))
            .find(|known| known.slot != slot)?;
        Some(format!("cannot start at the address that the ring has for {}, and needs another", holder.slot))
    }

    /// A pod keeps a deleted claim alive for as long as it exists.
    fn lost_claim(&self, slot: &Slot) -> Option<String> {
        let within = self.seen.racks.get(&slot.rack).is_some_and(|view| slot.ordinal < view.replicas);
        let holds =
            |claim: &crate::observation::ClaimView| claim.terminating && self.ledger.discarded.contains(&claim.uid);
        (within && !self.ledger.members.contains_key(slot) && self.claims(slot).iter().any(holds))
            .then(|| "still holds the volume of a node that has left".to_owned())
    }

    pub(super) fn await_sync(&self, rack: &RackId) -> Flow {
        match self.seen.racks.get(rack) {
            Some(view) if view.synced => Continue(()),
            _ => wait(format!("waiting for Kubernetes to take up the new template of rack {rack}")),
        }
    }
}

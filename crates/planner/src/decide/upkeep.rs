//! Keeps a pod under every member, and none where there should be none.

use std::{collections::BTreeMap, ops::ControlFlow::Continue};

use super::{Flow, Pass, named, rollout::deletion_loses_data, sequel, wait};
use crate::{
    Block, BlockReason, RackId, Slot,
    launch::Volume,
    observation::PodView,
    step::{Action, Milestone},
    topology::members_of,
};

impl<'a> Pass<'a> {
    /// The slots that are to get a node.
    pub(super) fn newcomers(&self) -> impl Iterator<Item = &'a Slot> + use<'a> {
        self.ledger.joiner().into_iter().chain(self.ledger.replacement())
    }

    pub(super) fn publish_roster(&self) -> Flow {
        let roster = self.ledger.roster();
        if self.seen.roster.as_deref() == Some(&roster) {
            return Continue(());
        }
        self.act("telling the launchers who the members are", Action::PublishRoster(roster))
    }

    /// The replica count that gives every member of `rack`, and its joiner, a pod.
    pub(super) fn pods_needed(&self, rack: &RackId) -> u32 {
        let joiner = self.newcomers().filter(|slot| slot.rack == *rack).max();
        members_of(self.ledger, rack).next_back().max(joiner).map_or(0, |slot| slot.ordinal + 1)
    }

    /// Raises replica counts. It never lowers one.
    pub(super) fn keep_pods(&mut self) -> Flow {
        let shape = self.shape.clone();
        let racks = shape.racks().map(|(rack, _)| rack).chain(self.ledger.joiner().map(|slot| &slot.rack));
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
                Some(view) if view.replicas >= replicas || view.terminating => continue,
                // A new node is not made from an old template only to be restarted.
                Some(view) if !((is_joining || view.replicas == 0) && self.has_old_template(rack)) => {
                    Action::ScaleRack { rack: rack.clone(), replicas }
                }
                None if self.goal.refusal.is_some()
                    || (self.held && self.cluster.pins.series != self.goal.pins.series) =>
                {
                    continue;
                }
                None if self.awaits_upgrade() => {
                    let series = &self.cluster.pins.series;
                    let message = format!(
                        "rack {rack} has no pods, and only a running cluster is upgraded; start it on {series} first"
                    );
                    return self.halt(Block::new(BlockReason::UnsupportedChange, message));
                }
                _ => Action::ApplyRack { rack: rack.clone(), replicas },
            };
            let idle = members_of(self.ledger, rack).filter(|slot| !self.seen.pods.contains_key(slot));
            let is_for_joiner = is_joining && matches!(action, Action::ScaleRack { .. });
            let flow = named(self.act(format!("rack {rack} needs {replicas} pod(s)"), action), Milestone::Start, idle);
            return if is_for_joiner { sequel(flow) } else { flow };
        }
        Continue(())
    }

    fn has_unknown_member(&self) -> bool {
        self.stranger().is_some() && self.ledger.rescue.is_none()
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

    /// The grace period is for the drain. A side container that ignores the stop signal would use all of it, and a
    /// kubelet does not shorten one that has begun.
    pub(super) fn hurry_pods(&self) -> Flow {
        match self
            .seen
            .pods
            .iter()
            .find(|(_, pod)| pod.lingering && pod.launcher.as_ref().is_some_and(|launcher| launcher.drained))
        {
            Some((slot, pod)) => {
                let action = Action::AbandonPod { slot: slot.clone(), pod: pod.uid.clone() };
                self.act(format!("{slot} has drained, and its other containers have had time to stop"), action)
            }
            None => Continue(()),
        }
    }

    /// Re-creates pods in which Cassandra can never start.
    pub(super) fn mend_pods(&self) -> Flow {
        self.release_claims()?;
        let idle = self
            .seen
            .pods
            .iter()
            .filter(|(_, pod)| !pod.terminating && !pod.node.as_ref().is_some_and(|node| node.serving));
        for (slot, pod) in idle {
            if let Some(why) = self
                .address_clash(slot, pod)
                .or_else(|| self.refused_address(slot, pod))
                .or_else(|| self.vanished_claim(slot, pod))
                .filter(|_| self.next_pod_finds_data(slot, pod))
            {
                return self
                    .act(format!("{slot} {why}"), Action::RecreatePod { slot: slot.clone(), pod: pod.uid.clone() });
            }
            self.update_idle_pod(slot, pod)?;
        }
        self.update_unready_pods()?;
        self.update_podless_racks()
    }

    fn next_pod_finds_data(&self, slot: &Slot, pod: &PodView) -> bool {
        let is_alike = self.seen.racks.get(&slot.rack).is_some_and(|view| view.revision == pod.revision);
        pod.misplaced_data().is_none_or(|misplaced| !misplaced.goes_with_pod && is_alike)
    }

    /// A pod keeps a deleted claim alive for as long as it exists.
    fn release_claims(&self) -> Flow {
        for (slot, _) in self.leftovers().filter(|(_, claim)| claim.terminating) {
            let within = self.seen.racks.get(&slot.rack).is_some_and(|view| slot.ordinal < view.replicas);
            // The pod that follows must not find some of the old claims still there.
            let all_going = self.leftovers().all(|(other, claim)| other != slot || claim.terminating);
            let Some(pod) = self.seen.pods.get(slot).filter(|_| all_going) else { continue };
            let (slot, uid) = (slot.clone(), pod.uid.clone());
            let reason = format!("{slot} still holds the volume of a node that has gone");
            // A dead worker never confirms a deletion. The host is retired, so its return would do no harm.
            if pod.launcher.is_none() && pod.terminating && pod.lingering {
                return self
                    .act(format!("{reason}, and its worker does not answer"), Action::AbandonPod { slot, pod: uid });
            }
            // A member that is replaced on request may still serve, and another may have gone down since.
            let is_needed =
                pod.node.as_ref().is_some_and(|node| node.serving) && !self.members.iter().all(super::Known::is_up);
            if within && !pod.terminating && !is_needed {
                return self.act(reason, Action::RecreatePod { slot, pod: uid });
            }
        }
        Continue(())
    }

    /// A pod that was made while its claim was being deleted waits for that claim for ever.
    fn vanished_claim(&self, slot: &Slot, pod: &PodView) -> Option<String> {
        let volumes = self.seen.racks.get(&slot.rack)?.volumes.len().max(1);
        (pod.address.is_none()
            && pod.problem.is_some()
            && self.claims(slot).len() < volumes
            && !deletion_loses_data(self.seen, slot))
        .then(|| "waits for a claim that no longer exists".to_owned())
    }

    pub(super) fn await_sync(&self, rack: &RackId) -> Flow {
        match self.seen.racks.get(rack) {
            Some(view) if view.synced => Continue(()),
            _ => wait(format!("waiting for Kubernetes to take up the new template of rack {rack}")),
        }
    }
}

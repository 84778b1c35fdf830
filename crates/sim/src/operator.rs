//! The engine's part, on the model: observe through some view, and carry out a step with the engine's preconditions.

use std::{collections::BTreeMap, sync::Arc};

use ringwright_planner::{
    HostId, Ledger, Observation, Slot,
    launch::DATA_VOLUME,
    observation::{BudgetView, CallState, ClaimView, PodView, RackView},
    step::{Action, Call},
};

use crate::{
    Invariant, World,
    model::{
        Job,
        kube::{Kube, version},
    },
};

/// What one operator process remembers: its calls, by serial number.
#[derive(Clone, Debug, Default)]
pub(crate) struct Memory(pub BTreeMap<u64, Result<Job, &'static str>>);

impl World {
    /// The Kubernetes objects come from `view`, which may be old. The nodes always answer afresh.
    pub(crate) fn observe(&self, view: &Kube, memory: &Memory) -> Observation {
        let mut seen = Observation::default();
        (seen.now, seen.surveyed) = (self.now(), true);
        seen.racks = view.racks.iter().map(|(rack, set)| (rack.clone(), set.value.clone())).collect();
        seen.claims = (*view.claims).clone();
        seen.roster = view.roster.as_ref().map(|roster| Arc::clone(&roster.value));

        seen.budget = view.budget.as_ref().map(|budget| {
            let mut seen = BudgetView::default();
            (seen.min_available, seen.allows) = (budget.value, self.allows_eviction());
            seen
        });

        let mut sites = self.nodes.sites.iter().peekable();
        let mut rack_view = None;
        let asked = |(slot, pod): (&Slot, &crate::model::kube::Versioned<PodView>)| {
            let mut pod = pod.value.clone();
            while sites.next_if(|(other, _)| *other < slot).is_some() {}
            let site = sites.next_if(|(other, _)| *other == slot).map(|(_, site)| site);
            let answers =
                |process: &crate::model::Process| process.pod == pod.uid && Some(process.address) == pod.address;
            if let Some(site) = site.filter(|site| site.process.as_ref().is_some_and(answers)) {
                (pod.launcher, pod.node) = (self.nodes.launcher_state(site), self.nodes.status(site));
                // A rack's nodes hear gossip together.
                rack_view.take_if(|(rack, _)| *rack != slot.rack || !self.nodes.echoed.is_empty());
                let (_, ring) = rack_view.get_or_insert_with(|| (slot.rack.clone(), self.nodes.view(slot)));
                pod.ring = pod.node.as_ref().and_then(|_| ring.clone());
            }
            (slot.clone(), pod)
        };
        seen.pods = view.pods.iter().map(asked).collect();
        let answered = seen.pods.values().any(|pod| pod.node.as_ref().is_some_and(|node| node.serving));
        seen.keyspaces = answered.then(|| Arc::clone(&self.nodes.ring.keyspaces));

        for (&serial, call) in &memory.0 {
            let state = match call.map(|job| self.nodes.result(job)) {
                Ok(None) => call
                    .ok()
                    .filter(|job| self.nodes.is_named(*job))
                    .map_or(CallState::Running, |job| CallState::Following(job.to_string())),
                Ok(Some(Ok(()))) => CallState::Succeeded,
                Ok(Some(Err(error))) => CallState::Failed(error.clone()),
                Err(error) => CallState::Failed(error.to_owned()),
            };
            seen.calls.insert(serial, state);
        }
        seen
    }

    /// Compare-and-swap. Returns whether the ledger in `view` was the stored one.
    pub(crate) fn store(&mut self, view: &Kube, ledger: Ledger) -> bool {
        let current = version(view.ledger.as_ref()) == version(self.kube.ledger.as_ref());
        // The API server gives no new version to a write that changes nothing.
        if current && self.kube.ledger.as_ref().is_none_or(|stored| *stored.value != ledger) {
            let version = self.kube.ledger.as_ref().map_or(self.kube.clock << 32, |stored| stored.version) + 1;
            self.kube.ledger = Some(crate::model::kube::Versioned { value: Arc::new(ledger), version });
        }
        current
    }

    /// Returns whether it was carried out. `late` says that a deposed leader sends it.
    pub(crate) fn carry_out(&mut self, view: &Kube, action: &Action, memory: &mut Memory, late: bool) -> bool {
        let same_rack = |rack| version(view.racks.get(rack)) == version(self.kube.racks.get(rack));
        let same_pod =
            |slot| view.pods.contains_key(slot) && version(view.pods.get(slot)) == version(self.kube.pods.get(slot));
        match action {
            Action::PublishRoster(roster) if version(view.roster.as_ref()) == version(self.kube.roster.as_ref()) => {
                self.kube.roster = Some(self.kube.stamp(Arc::new(roster.clone())));
            }
            Action::ApplyRack { rack, replicas } if same_rack(rack) => {
                let wanted = view.goal.rack(rack).cloned().unwrap_or_default();
                let mut set = RackView::default();
                (set.storage, set.volumes) =
                    self.kube.racks.get(rack).map_or((wanted.storage, wanted.volumes), |present| {
                        (present.value.storage.clone(), present.value.volumes.clone())
                    });
                self.orphaned.remove(rack);
                (set.replicas, set.revision, set.zone) = (*replicas, wanted.revision, wanted.zone);
                self.kube.put_rack(rack, set);
                self.meddled.remove(rack);
            }
            Action::ScaleRack { rack, replicas } if same_rack(rack) => {
                self.kube.edit_rack(rack, |set| (set.replicas, set.synced) = (*replicas, false));
                self.meddled.remove(rack);
                self.meddled.extend(view.goal.stopped.then(|| rack.clone()));
            }
            Action::DeleteRack(rack) if same_rack(rack) => {
                Arc::make_mut(&mut self.kube.racks).remove(rack);
                self.stir();
            }
            Action::ReleaseRack(rack) if same_rack(rack) => {
                Arc::make_mut(&mut self.kube.racks).remove(rack);
                self.orphaned.insert(rack.clone());
            }
            Action::SetBudget { min_available }
                if version(view.budget.as_ref()) == version(self.kube.budget.as_ref()) =>
            {
                self.kube.budget = Some(self.kube.stamp(*min_available));
            }
            Action::ExpandClaim { slot, claim, bytes } if !self.fixed_volumes => {
                return self.expand(slot, claim, *bytes);
            }
            Action::GiveTicket { slot, ticket } if same_pod(slot) => {
                let ticket = Arc::new(ticket.clone());
                self.kube.edit_pod(slot, |pod| pod.ticket = Some(Arc::clone(&ticket)));
                self.nodes.hand_ticket(slot, Some(ticket));
            }
            // A pod that has become ready since has a new version, although the model does not write readiness.
            Action::RecreatePod { slot, .. } if same_pod(slot) && !(late && self.serves(slot)) => {
                self.take_down(slot, late)
            }
            Action::RestartPod { slot, .. } if same_pod(slot) && self.allows_eviction() => self.take_down(slot, late),
            Action::RestartPods(pods) => {
                let unchanged: Vec<_> = pods.iter().map(|(slot, _)| slot).filter(|slot| same_pod(slot)).collect();
                unchanged.into_iter().for_each(|slot| self.take_down(slot, late));
            }
            Action::AbandonPod { slot, .. } if same_pod(slot) => {
                Arc::make_mut(&mut self.kube.pods).remove(slot);
                self.stir();
            }
            Action::DeleteClaim(proof)
                if self.kube.claims.get(proof.slot()).is_some_and(|all| all.contains(proof.claim())) =>
            {
                self.delete_claims(proof.slot(), |claim| claim == proof.claim());
            }
            Action::Call { slot, host, serial, call } => {
                let job = self.send(view, slot, *host, call);
                memory.0.insert(*serial, job);
            }
            _ => return false,
        }
        true
    }

    fn expand(&mut self, slot: &Slot, seen: &ClaimView, bytes: u64) -> bool {
        let claims = Arc::make_mut(&mut self.kube.claims).get_mut(slot).map(Arc::make_mut);
        let Some(claim) = claims.into_iter().flatten().find(|claim| *claim == seen) else { return false };
        let gained = bytes.saturating_sub(claim.requested) * u64::from(&*claim.volume == DATA_VOLUME);
        (claim.requested, claim.capacity) = (bytes, Some(bytes));
        self.nodes.sites.entry(slot.clone()).and_modify(|site| site.disk.free = site.disk.free.saturating_add(gained));
        true
    }

    /// A call goes to whoever has the address now, and only if that is still the same host.
    fn send(&mut self, view: &Kube, slot: &Slot, host: HostId, call: &Call) -> Result<Job, &'static str> {
        let address = view.pods.get(slot).and_then(|pod| pod.value.address);
        let is_there = |site: &crate::model::Site| {
            site.disk.host == Some(host) && site.process.as_ref().map(|p| p.address) == address
        };
        let (found, _) =
            self.nodes.sites.iter().find(|(_, site)| is_there(site)).ok_or("that host is not at this address")?;
        Ok(self.nodes.begin(&found.clone(), call))
    }

    pub(crate) fn take_down(&mut self, slot: &Slot, late: bool) {
        if self.serves(slot) {
            // A deposed leader cannot know of faults that came after its decision.
            if let Some(other) = self.down_partner(slot).filter(|other| !late || self.stopped.contains(other)) {
                self.nodes
                    .accidents
                    .push((Invariant::OneReplicaDown, format!("{slot} was stopped while {other} was down")));
            }
            self.stopped.insert(slot.clone());
        }
        self.delete_pod(slot);
    }

    /// A member that is down, and shares a range with the member in `slot`.
    fn down_partner(&self, slot: &Slot) -> Option<Slot> {
        let (ring, host) = (&self.nodes.ring, self.nodes.sites.get(slot)?.disk.host?);
        let shared = ring
            .placements
            .values()
            .flat_map(|placement| &placement.replicas)
            .filter(|replicas| replicas.contains(&host));
        shared
            .flatten()
            .filter_map(|partner| ring.entries.get(partner))
            .find(|entry| !entry.alive)
            .map(|entry| entry.slot.clone())
    }
}

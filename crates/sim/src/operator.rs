//! The engine's part, on the model: observe through some view, and carry out a step with the engine's preconditions.

use std::{collections::BTreeMap, sync::Arc};

use ringwright_planner::{
    Block, BlockReason, Ledger, Observation, RackId, SYSTEM_AUTH, Slot,
    observation::{BudgetView, CallState, ClaimView, INHERITED, PodView, RackView, TrialView},
    operation::Operation,
    precondition,
    repair::Layout,
    step::{Action, NodeCall},
};
use ringwright_pod::Ticket;

use crate::{
    Invariant, World,
    kube::{Kube, Versioned, version},
    model::{Job, Process, Site},
};

/// What one operator process remembers.
#[derive(Clone, Debug, Default)]
pub(crate) struct Memory {
    /// By serial number.
    pub calls: BTreeMap<u64, Result<Job, String>>,
    pub layout: Option<Arc<Layout>>,
}

impl World {
    /// The Kubernetes objects come from `view`, which may be old. The nodes always answer afresh, so far only about themselves.
    pub(crate) fn observe(&self, view: &Kube, memory: &Memory) -> Observation {
        let mut seen = Observation::default();
        seen.now = self.now();
        seen.racks = view.racks.iter().map(|(rack, set)| (rack.clone(), set.value.clone())).collect();
        seen.claims = (*view.claims).clone();
        seen.trial =
            self.kube.trial.clone().filter(|_| view.ledger.as_ref().is_some_and(|ledger| ledger.value.trial.is_some()));
        seen.roster = view.roster.as_ref().map(|roster| Arc::clone(&roster.value));

        seen.budget = view.budget.as_ref().map(|budget| {
            let mut seen = BudgetView::default();
            (seen.min_available, seen.allows) = (budget.value, self.allows_eviction());
            seen
        });

        let mut sites = self.nodes.sites.iter().peekable();
        let asked = |(slot, pod): (&Slot, &Versioned<PodView>)| {
            let mut pod = pod.value.clone();
            while sites.next_if(|(other, _)| *other < slot).is_some() {}
            let site = sites.next_if(|(other, _)| *other == slot).map(|(_, site)| site);
            let answers = |process: &Process| process.pod == pod.uid && Some(process.address) == pod.address;
            if let Some(site) = site.filter(|site| site.process.as_ref().is_some_and(answers)) {
                (pod.launcher, pod.node) = (self.nodes.launcher_state(site), self.nodes.status(site));
                pod.pending_compactions = site.process.as_ref().map(|process| process.pending_compactions);
            }
            (slot.clone(), pod)
        };
        seen.pods = view.pods.iter().map(asked).collect();
        let answered = seen.pods.values().any(|pod| pod.node.as_ref().is_some_and(|node| node.serving));
        seen.keyspaces = answered.then(|| Arc::clone(&self.nodes.ring.keyspaces));

        let ledger = view.ledger.as_ref().map(|ledger| &ledger.value);
        // No view has been read yet, by which a source would be chosen.
        let wants_roles = !view.goal.roles.is_empty() || ledger.is_some_and(|ledger| !ledger.roles.is_empty());
        seen.roles = (wants_roles && answered).then(|| Ok(Arc::new(self.nodes.read_roles(&view.goal))));
        let is_balanced = |slot: &&Slot| view.goal.datacenters.get(&slot.rack.datacenter).is_some_and(|it| it.balanced);
        if let Some(pool) = self.balancer_pool {
            let known =
                |slot: &Slot| ledger.and_then(|ledger| ledger.balancers.get(slot)).filter(|_| pool == 0).cloned();
            let address = |slot: &Slot| (slot.clone(), known(slot).unwrap_or_else(|| format!("{slot}.{pool}").into()));
            seen.balancers = view.pods.keys().filter(is_balanced).map(address).collect();
        }
        for (&serial, call) in &memory.calls {
            let state = match call.as_ref().map(|job| (job, self.nodes.result(*job))) {
                Ok((job, None)) if self.nodes.is_named(*job) => CallState::Following(job.to_string()),
                Ok((_, None)) => CallState::Running,
                Ok((_, Some(Ok(())))) => CallState::Succeeded,
                Ok((_, Some(Err(error)))) | Err(error) => CallState::Failed(error.clone()),
            };
            seen.calls.insert(serial, state);
            seen.reports
                .extend(call.as_ref().ok().and_then(|job| Some((serial, self.nodes.store.reports.get(job)?.clone()))));
        }
        seen
    }

    /// Adds the views of the nodes that are `chosen` and answer.
    pub(crate) fn read_views(&self, seen: &mut Observation, chosen: impl Fn(&Slot) -> bool) {
        let mut last = None;
        for (slot, pod) in
            seen.pods.iter_mut().filter(|(slot, pod)| pod.node.is_some() && pod.ring.is_none() && chosen(slot))
        {
            // A rack's nodes hear gossip together.
            last.take_if(|(rack, _)| *rack != &slot.rack || !self.nodes.echoed.is_empty());
            pod.ring.clone_from(&last.get_or_insert_with(|| (&slot.rack, self.nodes.view(slot))).1);
        }
    }

    /// Why Kubernetes would refuse `action`.
    pub(crate) fn refusal(&self, action: &Action) -> Option<Block> {
        let cause = match action {
            Action::ExpandClaim { .. } if self.fixed_volumes => "the storage class cannot expand",
            _ if self.refusing.contains(&action.write()?) => "an admission webhook refuses the write",
            _ => return None,
        };
        Some(Block::new(BlockReason::WriteRefused, cause))
    }

    /// Compare-and-swap. Returns whether the ledger in `view` was the stored one.
    pub(crate) fn store(&mut self, view: &Kube, ledger: Ledger) -> bool {
        let current = version(view.ledger.as_ref()) == version(self.kube.ledger.as_ref());
        // The API server gives no new version to a write that changes nothing.
        if current && self.kube.ledger.as_ref().is_none_or(|stored| *stored.value != ledger) {
            let version = self.kube.ledger.as_ref().map_or(self.kube.clock << 32, |stored| stored.version) + 1;
            self.kube.ledger = Some(Versioned { value: Arc::new(ledger), version });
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
            Action::StartTrial(rack) if self.kube.trial.is_none() => {
                let subject = view.goal.rack(rack).and_then(|rack| rack.trial.clone());
                self.kube.trial = subject.map(|subject| TrialView { subject, outcome: self.trial_outcome.clone() });
            }
            Action::EndTrial => self.kube.trial = None,
            Action::GenerateLogin(resource) => _ = self.nodes.accounts.generate(resource),
            Action::ApplyRack { rack, replicas } | Action::HandBackRack { rack, replicas } if same_rack(rack) => {
                let mut wanted = view.goal.rack(rack).cloned().unwrap_or_default();
                if matches!(action, Action::HandBackRack { .. }) {
                    wanted.revision = INHERITED.into();
                }
                let mut set = RackView::default();
                (set.storage, set.volumes) =
                    self.kube.racks.get(rack).map_or((wanted.storage, wanted.volumes), |present| {
                        (present.value.storage.clone(), present.value.volumes.clone())
                    });
                self.orphaned.remove(rack);
                (set.replicas, set.revision, set.zone) = (*replicas, wanted.revision, wanted.zone);
                set.series = view.goal.pins.release_series();
                self.put_template(rack, set);
                self.meddled.remove(rack);
            }
            Action::RevertRack(rack) if same_rack(rack) => {
                let Some((set, revision)) = self.kube.racks.get(rack).zip(self.previous_templates.get(rack)) else {
                    return false;
                };
                let mut set = set.value.clone();
                (set.revision, set.series, set.synced) = (revision.clone(), set.previous_series, false);
                self.put_template(rack, set);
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
            Action::ExpandClaim { slot, claim, bytes } => return self.expand(slot, claim, *bytes),
            Action::GiveTicket { slot, ticket } if same_pod(slot) => self.give(slot, ticket),
            Action::GiveTickets(all) => {
                let unchanged: Vec<_> = all.iter().filter(|(slot, _)| same_pod(slot)).collect();
                unchanged.iter().for_each(|(slot, ticket)| self.give(slot, ticket));
                return !unchanged.is_empty();
            }
            // A pod that has become ready since has a new version, although the model does not write readiness.
            Action::RecreatePod { slot, .. } if same_pod(slot) && !(late && self.serves(slot)) => {
                self.take_down(slot, late)
            }
            Action::RestartPod { slot, .. } if same_pod(slot) && self.allows_eviction() => {
                self.restart(view, slot, late)
            }
            Action::RestartPods(pods) => {
                let unchanged: Vec<_> = pods.iter().map(|(slot, _)| slot).filter(|slot| same_pod(slot)).collect();
                unchanged.into_iter().for_each(|slot| self.restart(view, slot, late));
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
            Action::Calls(calls) => {
                self.nodes.sends_late = late;
                for call in calls {
                    let job = self.send(view, call);
                    memory.calls.insert(call.serial, job);
                }
            }
            // The object has changed since it was seen.
            _ => return false,
        }
        true
    }

    fn give(&mut self, slot: &Slot, ticket: &Ticket) {
        let ticket = Arc::new(ticket.clone());
        self.kube.edit_pod(slot, |pod| pod.ticket = Some(Arc::clone(&ticket)));
        self.nodes.hand_ticket(slot, Some(ticket));
    }

    fn expand(&mut self, slot: &Slot, seen: &ClaimView, bytes: u64) -> bool {
        let claims = Arc::make_mut(&mut self.kube.claims).get_mut(slot).map(Arc::make_mut);
        let Some(claim) = claims.into_iter().flatten().find(|claim| *claim == seen) else { return false };
        claim.requested = bytes;
        self.stir();
        true
    }

    fn put_template(&mut self, rack: &RackId, mut set: RackView) {
        if let Some(Versioned { value: present, .. }) = self.kube.racks.get(rack) {
            set.previous_series = if present.series == set.series { present.previous_series } else { present.series };
            self.previous_templates
                .extend((present.series != set.series).then(|| (rack.clone(), present.revision.clone())));
        }
        self.kube.put_rack(rack, set);
    }

    fn restart(&mut self, view: &Kube, slot: &Slot, late: bool) {
        let (goal, set) = (&self.kube.goal, self.kube.racks.get(&slot.rack).map(|set| &set.value.revision));
        let wanted = goal.rack(&slot.rack).map(|rack| &rack.revision);
        if !late
            && view.goal.source == goal.source
            && set == wanted
            && self.pod(slot).map(|pod| &pod.revision) != wanted
        {
            self.rolled_out.insert(slot.clone());
            if goal.rollout.canary.is_some_and(|most| self.rolled_out.len() > most as usize) {
                self.nodes.accidents.push((Invariant::Canaries, format!("{slot} is one restart too many")));
            }
        }
        self.take_down(slot, late);
    }

    /// A call goes to whoever has the address now, and only if that is the same host and confirms the preconditions.
    fn send(&mut self, view: &Kube, NodeCall { slot, host, call, requires, .. }: &NodeCall) -> Result<Job, String> {
        // Every backend can repair the roles, if only by reading them.
        let is_on_roles =
            |work: &&Operation| matches!(work, Operation::Repair { scope, .. } if &*scope.keyspace == SYSTEM_AUTH);
        let mut kinds = call.operations().iter().filter(|work| !is_on_roles(work)).map(Operation::kind);
        if let Some(kind) = kinds.find(|kind| view.goal.unsupported.contains(kind)) {
            self.nodes.accidents.push((Invariant::SupportedWork, format!("{slot} is asked for {kind}")));
        }
        let address = view.pods.get(slot).and_then(|pod| pod.value.address);
        let is_there =
            |site: &Site| site.disk.host == Some(*host) && site.process.as_ref().map(|p| p.address) == address;
        let (found, _) =
            self.nodes.sites.iter().find(|(_, site)| is_there(site)).ok_or("that host is not at this address")?;
        if !requires.is_empty() {
            precondition::check(requires, &self.nodes.answers(found))?;
        }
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
            .filter(|partner| !self.nodes.foreign.contains(partner))
            .filter_map(|partner| ring.entries.get(partner))
            .find(|entry| !entry.alive)
            .map(|entry| entry.slot.clone())
    }
}

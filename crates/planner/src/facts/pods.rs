//! The pods and claims: whose they are, and what would be lost with them.

use std::{net::IpAddr, sync::Arc};

use ringwright_pod::{Grant, LauncherState, Marker, Role, Ticket};

use super::{Facts, Known};
use crate::{
    Block, BlockReason, RackId, Slot,
    ledger::{Member, Replacement},
    observation::{ClaimView, Misplaced, PodView, Write},
    step::Action,
    topology::{cursor, members_of},
};

impl<'a> Facts<'a> {
    pub fn claims(&self, slot: &Slot) -> &'a [ClaimView] {
        self.seen.claims.get(slot).map_or(&[], |claims| claims)
    }

    /// The pod in `slot` and its launcher's answer, unless the pod is on its way out.
    pub fn launcher(&self, slot: &Slot) -> Option<(&'a PodView, &'a LauncherState)> {
        let pod = self.seen.pods.get(slot).filter(|pod| !pod.terminating)?;
        Some((pod, pod.launcher.as_ref()?))
    }

    /// Whether `slot` has no pod, and Kubernetes refuses to make one.
    pub fn gets_no_pod(&self, slot: &Slot) -> bool {
        !self.seen.pods.contains_key(slot) && self.seen.racks.get(&slot.rack).is_some_and(|view| view.problem.is_some())
    }

    pub fn role(&self, pod: &PodView) -> Option<Role> {
        pod.launcher.as_ref()?.volume.role_in(&self.cluster.id)
    }

    /// The ticket with `grant` for the slot's launcher, unless it has that already or cannot be reached.
    fn new_ticket(&self, slot: &Slot, grant: Grant) -> Option<(Slot, Ticket)> {
        let (pod, launcher) = self.launcher(slot)?;
        let ticket = Ticket::new(launcher.run.clone(), self.cluster.clone(), grant);
        (pod.ticket.as_deref() != Some(&ticket)).then(|| (slot.clone(), ticket))
    }

    /// The action that gives that ticket.
    pub fn ticket(&self, slot: &Slot, grant: Grant) -> Option<Action> {
        self.new_ticket(slot, grant).map(|(slot, ticket)| Action::GiveTicket { slot, ticket })
    }

    /// The same for several launchers together.
    pub fn tickets<'s>(&self, grants: impl Iterator<Item = (&'s Slot, Grant)>) -> Option<Action> {
        let tickets: Vec<_> = grants.filter_map(|(slot, grant)| self.new_ticket(slot, grant)).collect();
        (!tickets.is_empty()).then_some(Action::GiveTickets(tickets))
    }

    /// What the present run of the slot's launcher has been allowed.
    pub fn grant(&self, slot: &Slot) -> Option<&'a Grant> {
        let (pod, launcher) = self.launcher(slot)?;
        pod.ticket.as_ref().filter(|ticket| ticket.run == launcher.run).map(|ticket| &ticket.grant)
    }

    pub fn refusal(&self, write: &Write) -> Option<&'a Block> {
        self.seen.refused.iter().find(|(refused, _)| refused == write).map(|(_, why)| why)
    }

    /// The slots that are to get a node.
    pub fn new_nodes(&self) -> impl Iterator<Item = &'a Slot> + use<'a> {
        self.ledger.new_nodes()
    }

    pub fn is_new_node(&self, slot: &Slot) -> bool {
        self.new_nodes().any(|other| other == slot)
    }

    /// The replica count that gives every member of `rack`, and its new node, a pod.
    pub fn pods_needed(&self, rack: &RackId) -> u32 {
        let new = self.new_nodes().filter(|slot| slot.rack == *rack).max();
        members_of(self.ledger, rack).next_back().max(new).map_or(0, |slot| slot.ordinal + 1)
    }

    /// The pods that hold no member.
    pub fn vacant_pods(&self) -> impl Iterator<Item = (&'a Slot, &'a PodView)> + use<'a> {
        let mut members = cursor(&self.ledger.members);
        self.seen.pods.iter().filter(move |(slot, _)| members(slot).is_none())
    }

    /// Discarded claims that still exist.
    pub fn leftovers(&self) -> impl Iterator<Item = (&'a Slot, &'a ClaimView)> + use<'a> {
        let (mut members, discarded) = (cursor(&self.ledger.members), &self.ledger.discarded);
        let vacant = self.seen.claims.iter().filter(move |(slot, _)| !discarded.is_empty() && members(slot).is_none());
        let claims = vacant.flat_map(|(slot, claims)| claims.iter().map(move |claim| (slot, claim)));
        claims.filter(|(_, claim)| discarded.contains(&claim.uid))
    }

    pub fn has_leftovers(&self, slot: &Slot) -> bool {
        self.leftovers().any(|(other, _)| other == slot)
    }

    /// The members whose data is not where a new pod would look for it.
    pub fn misplaced_members(&self) -> impl Iterator<Item = (&Known<'a>, &'a Misplaced)> {
        self.members.iter().filter_map(|known| Some((known, known.pod?.misplaced_data()?)))
    }

    /// Whether a new claim in `rack` would differ from what the spec asks for.
    pub fn has_other_storage(&self, rack: &RackId) -> bool {
        let both = self.goal.rack(rack).zip(self.seen.racks.get(rack));
        both.is_some_and(|(wanted, view)| {
            let differs = |(name, bytes)| wanted.volumes.get(name).is_some_and(|wanted| wanted != bytes);
            wanted.storage != view.storage || view.volumes.iter().any(differs)
        })
    }

    pub fn cannot_start(&self, slot: &Slot, problem: &str) -> Block {
        let message = match self.ledger.is_restarting(slot) {
            true => format!("{slot} does not start after its restart: {problem}; correct or revert the edit"),
            false => format!("{slot} cannot start: {problem}; put that right, or correct the spec"),
        };
        Block::new(BlockReason::PodCannotStart, message)
    }

    /// Whether deleting the pod of a member that does not serve takes no replica away from a ring that is short of one.
    pub fn is_safe_to_cure(&self, known: &Known) -> bool {
        // Silence alone proves nothing.
        let is_down = |pod: &PodView| match known.node {
            Some(node) => !node.serving,
            None => pod.is_gated() || pod.problem.is_some() || pod.unready,
        };
        let is_heard = || self.peers().any(|peer| peer.host == known.host && peer.alive);
        let is_only_one = self.ledger.dead_member.is_none() && self.others(Some(known.slot)).all(Known::is_up);
        known.pod.is_some_and(|pod| !pod.terminating && is_down(pod))
            && !self.seen.deletion_loses_data(known.slot)
            && (is_only_one || !is_heard())
    }

    /// `member` with what its pod shows now. The caller has made sure that the pod holds that member's volume.
    pub fn refreshed(&self, claims: &[ClaimView], pod: &PodView, member: &Member) -> Member {
        let mut member = member.clone();
        // Until it serves, its peers may still know it by the old address.
        if pod.node.as_ref().is_some_and(|node| node.host == Some(member.host) && node.serving) {
            member.address = pod.address.or(member.address);
            member.starting_at.clear();
        }
        member.filesystem =
            pod.launcher.as_ref().and_then(|launcher| launcher.filesystem.clone()).or(member.filesystem);
        member.started = member.started.max(pod.launcher.as_ref().and_then(|launcher| launcher.started));
        // A volume restored from a backup has a new claim. A discarded claim can only come from a stale view.
        for claim in claims {
            if member.claims.get(&claim.name) != Some(&claim.uid) && !self.ledger.discarded.contains(&claim.uid) {
                Arc::make_mut(&mut member.claims).insert(claim.name.clone(), claim.uid.clone());
            }
        }
        member
    }

    /// Whether this is the resource that founded the cluster, or a member is still on the claim that it had. These
    /// proofs are UIDs, which no restore repeats.
    fn is_original(&self) -> bool {
        let keeps_claim =
            |known: &Known| known.claims.iter().any(|claim| known.member.claims.get(&claim.name) == Some(&claim.uid));
        self.cluster.id == self.goal.source.uid || self.members.iter().any(keeps_claim)
    }

    /// The marker of a volume that may be a copy, with no word on it yet. Nothing about its pod may be recorded.
    pub fn possible_copy<'p>(&self, pod: &'p PodView) -> Option<&'p Marker> {
        let marker = pod.launcher.as_ref()?.displaced();
        marker.filter(|marker| marker.cluster.id == self.cluster.id && !self.is_original())
    }

    /// Whether a pod of the first release, whose launcher starts on any volume, was restored along with a copy.
    pub fn runs_a_copy(&self, known: &Known) -> bool {
        let is_other = |claim: &ClaimView| known.member.claims.get(&claim.name).is_some_and(|uid| *uid != claim.uid);
        known.pod.is_some_and(|pod| pod.doorless) && known.claims.iter().any(is_other) && !self.is_original()
    }

    /// Whether a pod of ours has found the data that the member's former pod left, as far as can be told.
    pub fn is_unadopted(&self, known: &Known) -> bool {
        let is_other = |claim: &ClaimView| known.member.claims.get(&claim.name).is_some_and(|uid| *uid != claim.uid);
        let pod = known.pod.filter(|pod| self.ledger.adoption.is_some() && pod.off_claim().is_none());
        pod.and_then(|pod| pod.launcher.as_ref())
            .is_some_and(|launcher| launcher.volume.is_inherited_by(&self.cluster.id, known.host))
            && !known.claims.iter().any(is_other)
    }

    /// The action that gives `rack` the pod template that it is to have.
    pub fn template_action(&self, rack: &RackId, replicas: u32) -> Action {
        let rack = rack.clone();
        if self.ledger.is_rolling_back() {
            Action::HandBackRack { rack, replicas }
        } else {
            Action::ApplyRack { rack, replicas }
        }
    }

    /// Whether the pod's volume still holds the data of the cluster that this one was separated from.
    pub fn awaits_separation(&self, pod: &PodView) -> bool {
        pod.marker().is_some_and(|marker| self.cluster.original.as_ref() == Some(&marker.cluster.id))
    }

    /// The address that the member waits to start at, if it needs the operator's leave and can have it.
    pub fn wanted_address(&self, known: &Known) -> Option<IpAddr> {
        let (pod, launcher) = self.launcher(known.slot).filter(|(pod, _)| pod.is_gated())?;
        let needs_leave = match self.role(pod)? {
            Role::Member(host) => host == known.host && (launcher.new_address || launcher.displaced().is_some()),
            Role::Leaving(host) => host == known.host,
            Role::Joining | Role::Founding(_) | Role::Replacing(_) => false,
        };
        pod.address.filter(|_| needs_leave && self.address_clash(known.slot, pod).is_none())
    }

    /// Why Cassandra must not start at the pod's address.
    pub fn address_clash(&self, slot: &Slot, pod: &PodView) -> Option<String> {
        // Only a launcher that answers from that address proves that the pod has it.
        let address = pod.address.filter(|_| pod.is_gated())?;
        if self.ledger.barred_addresses.contains(&address) && self.is_new_node(slot) {
            return Some("has the address of a node that did not finish joining, and needs another".to_owned());
        }
        // A member may have moved here with no operator to record it. Once it serves elsewhere, that is past.
        let told = pod.launcher.as_ref().map_or(&[][..], |launcher| &launcher.address_used_by);
        let holds = |known: &&Known| {
            known.member.addresses().any(|theirs| theirs == address) || (told.contains(&known.host) && !known.serves())
        };
        let member = self.others(Some(slot)).find(holds);
        let joiner =
            self.ledger.joiner().filter(|joiner| *joiner != slot && self.ledger.joiner_addresses().contains(&address));
        let replaced =
            self.ledger.replacements().find(|Replacement { slot: other, address: old, reserved, .. }| {
                *old == Some(address) || (other != slot && reserved.contains(&address))
            });
        let holder = member.map(|known| known.slot).or(joiner).or(replaced.map(|replacement| &replacement.slot))?;
        let wanted = self.ledger.members.contains_key(slot) || self.is_new_node(slot);
        let holder = if holder == slot { "the member that it replaces".to_owned() } else { holder.to_string() };
        wanted.then(|| format!("has the last address of {holder}, and needs another"))
    }
}

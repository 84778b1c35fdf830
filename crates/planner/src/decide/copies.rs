//! Tells volumes that were copied from the cluster's own, and at the user's word makes them a ring of their own.
//!
//! Launchers hold a volume whose marker names another home. That is a copy unless the operator can prove otherwise,
//! and its proofs are UIDs, which no restore repeats.

use std::ops::ControlFlow::Continue;

use super::{Flow, Known, Pass, wait};
use crate::{
    Block, BlockReason, Ledger, Name, Slot,
    launch::{Grant, Marker, Volume},
    ledger::Member,
    observation::{ClaimView, PodView},
    step::Action,
};

impl Pass<'_> {
    /// Whether this is the resource that founded the cluster, or a member is still on the claim that it had.
    fn is_original(&self) -> bool {
        let keeps_claim =
            |known: &Known| known.claims.iter().any(|claim| known.member.claims.get(&claim.name) == Some(&claim.uid));
        self.cluster.id == self.goal.source.uid || self.members.iter().any(keeps_claim)
    }

    /// The marker of a volume that may be a copy, with no word on it yet. Nothing about its pod may be recorded.
    pub(super) fn unproven<'p>(&self, pod: &'p PodView) -> Option<&'p Marker> {
        let marker = pod.launcher.as_ref()?.displaced();
        marker.filter(|marker| marker.cluster.id == self.cluster.id && !self.is_original())
    }

    /// Whether a pod of the first release, whose launcher starts on any volume, was restored along with a copy.
    pub(super) fn runs_a_copy(&self, known: &Known) -> bool {
        let is_other = |claim: &ClaimView| known.member.claims.get(&claim.name).is_some_and(|uid| *uid != claim.uid);
        known.pod.is_some_and(|pod| pod.doorless) && known.claims.iter().any(is_other) && !self.is_original()
    }

    /// Whether the pod's volume still holds the data of the cluster that this one was separated from.
    pub(super) fn awaits_separation(&self, pod: &PodView) -> bool {
        let volume = pod.launcher.as_ref().map(|launcher| &launcher.volume);
        matches!(volume, Some(Volume::Marked(marker)) if self.cluster.original.as_ref() == Some(&marker.cluster.id))
    }

    pub(super) fn hold_copies(&mut self) -> Flow {
        let loose = || {
            self.members
                .iter()
                .filter(|known| self.runs_a_copy(known))
                .filter_map(|known| Some((known.slot, known.pod?)))
        };
        if let Some((slot, pod)) = loose().find(|(_, pod)| !pod.terminating) {
            let action = Action::RecreatePod { slot: slot.clone(), pod: pod.uid.clone() };
            return self.act(format!("{slot} may be a copy, and needs a launcher that holds it"), action);
        }
        if let Some((slot, _)) = loose().next() {
            return wait(format!("{slot} may be a copy, and is stopping"));
        }
        if let Some((slot, marker)) = self.seen.pods.iter().find_map(|(slot, pod)| Some((slot, self.unproven(pod)?))) {
            return self.await_word(slot, marker);
        }
        let due: Vec<_> = self.seen.pods.iter().filter(|(_, pod)| self.awaits_separation(pod)).collect();
        let Some(&(first, pod)) = due.first() else { return Continue(()) };
        let mut datacenters: Vec<Name> = self.seen.racks.keys().map(|rack| rack.datacenter.clone()).collect();
        datacenters.dedup();
        let grant = Grant::Separate { datacenters };
        if let Some((slot, ticket)) = due.iter().find_map(|(slot, _)| Some((slot, self.ticket(slot, grant.clone())?))) {
            return self.act(format!("{slot} forgets the ring that it was copied from"), ticket);
        }
        match &pod.problem {
            Some(problem) => self.halt(self.cannot_start(first, problem)),
            None => wait(format!("{first} is forgetting the ring that it was copied from")),
        }
    }

    fn await_word(&mut self, slot: &Slot, marker: &Marker) -> Flow {
        let uid = &self.goal.source.uid;
        // With them, it would join the ring that its original is in.
        let has_seeds = !self.goal.extra_seeds.is_empty();
        if self.goal.separate_copy.as_ref() == Some(uid) && !self.held && !has_seeds {
            return self.record("the copy becomes a ring of its own", |ledger| self.separate(ledger));
        }
        let place = marker.home.as_ref().map_or("somewhere that it does not name".to_owned(), |home| {
            format!(
                "by cluster {} of namespace {}, under another service account or name",
                home.cluster, home.namespace
            )
        });
        let seeds = if has_seeds { "remove spec.extraSeeds and " } else { "" };
        let message = format!(
            "the volume of {slot} was last used {place}, so it may be a copy, and nothing starts; to run these \
             volumes as a ring of their own, {seeds}set spec.separateCopy to \"{uid}\""
        );
        self.halt(Block::new(BlockReason::CopiedVolumes, message))
    }

    fn separate(&self, ledger: &mut Ledger) {
        ledger.cluster = Some(self.cluster.separated(self.goal.source.uid.clone()));
        ledger.members.values_mut().for_each(|member| *member = Member::new(member.host));
        ledger.extra_seeds.clear();
        ledger.joiner_addresses.clear();
    }
}

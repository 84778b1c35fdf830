//! How the members forget a node that died while it was joining, and how they can fail to.

use std::{net::IpAddr, sync::Arc};

use ringwright_planner::{
    Slot,
    observation::{PeerState, Ring},
};

use super::{Entry, Nodes, Site};
use crate::Invariant;

/// How long a member remembers a dead joiner.
const FORGET_TICKS: u32 = 8;
/// How long it then refuses news of it.
const QUARANTINE_TICKS: u32 = 2;

fn is_dead_joiner(entry: &Entry) -> bool {
    entry.state == PeerState::Joining && !entry.alive
}

impl Nodes {
    /// A member that starts learns of every dead joiner anew, so its timer is out of step with the others'.
    pub(super) fn relearn_dead_joiners(&mut self) {
        self.echoed.extend(self.ring.entries.values().filter(|entry| is_dead_joiner(entry)).map(|entry| entry.address));
    }

    /// Returns whether one is still to be forgotten.
    pub(super) fn forget_dead_joiners(&mut self) -> bool {
        if !self.ring.entries.values().any(is_dead_joiner) {
            self.echoed.clear();
            return false;
        }
        // It takes two to tell each other.
        if self.ring.owners().filter(|(_, entry)| entry.alive).count() < 2 {
            self.echoed.clear();
        }
        let (before, now, patience) = (self.ring.entries.len(), self.now, self.tick * FORGET_TICKS);
        let is_due = |_: &_, entry: &mut Entry| {
            is_dead_joiner(entry) && now >= entry.heard.after(patience) && !self.echoed.contains(&entry.address)
        };
        let until = now.after(self.tick * QUARANTINE_TICKS);
        self.quarantined.extend(self.ring.entries.extract_if(.., is_due).map(|(_, entry)| (entry.address, until)));
        self.gossip_changed |= self.ring.entries.len() != before;
        self.ring.entries.values().any(|entry| is_dead_joiner(entry) && !self.echoed.contains(&entry.address))
    }

    pub(super) fn assassinate(&mut self, via: &Slot, address: IpAddr) -> Result<(), String> {
        let runs = |site: &Site| site.process.as_ref().is_some_and(|p| p.address == address && p.started.is_some());
        if self.sites.values().any(runs) || self.ring.owners().any(|(_, entry)| entry.address == address) {
            self.accidents
                .push((Invariant::HandOver, format!("{via} assassinates a node at {address} that is needed")));
        }
        self.ring.entries.retain(|_, entry| entry.address != address || entry.is_owner());
        self.echoed.remove(&address);
        self.gossip_changed = true;
        Ok(())
    }

    /// Takes out of `ring` the dead joiners that the member in `slot` has forgotten for the moment.
    pub(super) fn without_quarantined(&self, slot: &Slot, ring: Arc<Ring>) -> Arc<Ring> {
        if self.echoed.is_empty() {
            return ring;
        }
        let period = u128::from(FORGET_TICKS + QUARANTINE_TICKS);
        let living = self.ring.owners().filter(|(_, entry)| entry.alive);
        let is_late = living.map(|(_, entry)| &entry.slot).min() == Some(slot);
        let is_quarantined = |address: IpAddr| {
            let mut echoed = self.ring.entries.values().filter(|entry| self.echoed.contains(&entry.address));
            echoed.find(|entry| entry.address == address).is_some_and(|entry| {
                let ticks = u128::from(self.now.0.saturating_sub(entry.heard.0)) / self.tick.as_millis().max(1);
                ticks.saturating_sub(if is_late { period / 2 } else { 0 }) % period >= FORGET_TICKS.into()
            })
        };
        Arc::new(ring.peers.iter().filter(|peer| !is_quarantined(peer.address)).cloned().collect())
    }
}

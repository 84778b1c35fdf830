//! Nodes that are made ready on loopback, and then found a ring together.

use std::sync::Arc;

use ringwright_planner::{SYSTEM_KEYSPACES, Slot, observation::PeerState};
use ringwright_pod::{Founder, Roster, Run, Volume, due_founder};

use super::{Entry, Nodes, Phase, Site};
use crate::Invariant;

const PREPARING: Phase = Phase::Gated("Cassandra runs on loopback only");

impl Nodes {
    /// Returns whether the launcher in `slot` is at that. It takes as long as a start does.
    pub(super) fn become_founder(&mut self, slot: &Slot, roster: &Roster) -> bool {
        let Some(Site { disk, process: Some(process) }) = self.sites.get_mut(slot) else { return false };
        let run = Run { id: &process.run, home: &self.home, address: process.address, owns_address: false };
        let Some((own, [before, after])) = due_founder(&disk.volume, run, roster, process.ticket.as_deref()) else {
            return false;
        };
        if process.phase != PREPARING {
            disk.volume = Volume::Marked(before);
            self.enter(slot, PREPARING, Some(self.move_ticks.unwrap_or(1)));
        } else if process.due.is_none() {
            disk.addresses.serve_at(own.address);
            (disk.volume, disk.host, disk.founders) =
                (Volume::Marked(after), Some(own.host), Some(Arc::clone(&roster.founders)));
            process.phase = Phase::Gated("starting");
            self.made_again.push(own.host);
        }
        true
    }

    /// The ring exists once the first of its founders starts, since that knows all the others.
    pub(super) fn seat_founders(&mut self, slot: &Slot) {
        let Some(founders) = self.sites.get(slot).and_then(|site| site.disk.founders.clone()) else { return };
        self.forget_lost_ring();
        if self.ring.size() > 0 {
            self.accidents.push((Invariant::OneRing, format!("{slot} founds a second ring")));
        }
        for Founder { slot, host, address, .. } in founders.iter() {
            self.seat(*host, slot);
            let entry = Entry {
                slot: slot.clone(),
                address: *address,
                state: PeerState::Normal,
                alive: false,
                heard: self.now,
            };
            self.ring.entries.insert(*host, entry);
            if let Some(Site { disk, .. }) = self.sites.get_mut(slot).filter(|site| site.disk.host == Some(*host)) {
                (disk.bootstrapped, disk.founders) = (true, None);
            }
        }
        let system = SYSTEM_KEYSPACES.map(|name| (name.into(), Founder::system_replication(&founders)));
        for (name, replication) in (*self.ring.keyspaces).clone().into_iter().chain(system) {
            self.define_keyspace(name, replication);
        }
    }

    /// A ring lives only on its members' disks.
    pub(super) fn forget_lost_ring(&mut self) {
        if self.sites.values().all(|site| !site.disk.bootstrapped) {
            for (host, entry) in std::mem::take(&mut self.ring.entries).iter().filter(|(_, entry)| entry.is_owner()) {
                self.ring.leave(*host, &entry.slot.rack);
            }
            self.ring.thinned.clear();
        }
    }
}

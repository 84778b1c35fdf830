//! What Cassandra 5.0 does when it starts, joins, leaves and dies.

use std::collections::BTreeSet;

use ringwright_planner::{HostId, RackId, Slot, Uid, observation::PeerState};
use ringwright_pod::Start;

use super::{Entry, Nodes, Phase, Site, nodes::STREAM_TICKS};
use crate::Invariant;

const CRASH_TICKS: u32 = 2;

impl Nodes {
    /// A join has a tick of starting before it streams, and a departure one of announcing afterwards.
    pub(super) fn stream_ticks(&self) -> u32 {
        self.move_ticks.map_or(STREAM_TICKS, |ticks| ticks.saturating_sub(1))
    }

    pub(super) fn enter(&mut self, slot: &Slot, phase: Phase, ticks: Option<u32>) {
        let due = ticks.map(|ticks| self.in_ticks(ticks));
        if let Some(process) = self.process_mut(slot) {
            (process.phase, process.due) = (phase, due);
        }
    }

    pub(crate) fn announce(&mut self, slot: &Slot, state: PeerState) {
        let Some(Site { disk, process: Some(process) }) = self.sites.get_mut(slot) else { return };
        let (Some(host), address) = (disk.host, process.address) else { return };
        if state == PeerState::Normal {
            disk.addresses.serve_at(address);
        }
        // Gossip is keyed by address, so what was known of an earlier holder is overwritten.
        self.ring.entries.retain(|other, entry| *other == host || entry.address != address || entry.is_owner());
        self.echoed.remove(&address);
        self.ring.entries.insert(host, Entry { slot: slot.clone(), address, state, alive: true, heard: self.now });
        self.gossip_changed = true;
    }

    pub(crate) fn fall_silent(&mut self, slot: &Slot) {
        self.fail_repairs(slot, "Endpoint died");
        let host = self.sites.get(slot).and_then(|site| site.disk.host);
        if let Some(entry) = host.and_then(|host| self.ring.entries.get_mut(&host)).filter(|entry| entry.alive) {
            (entry.alive, entry.heard, self.gossip_changed) = (false, self.now, true);
        }
    }

    /// Kills the container. It is started again after `ticks`.
    pub(crate) fn crash(&mut self, slot: &Slot, ticks: u32) {
        let was_receiving = self.process(slot).is_some_and(|process| process.serves());
        self.finish_jobs(slot, Err("connection reset"));
        self.forget_removal(slot);
        self.fall_silent(slot);
        self.enter(slot, Phase::Crashed, Some(ticks));
        if was_receiving {
            self.break_stream();
        }
    }

    /// Fills the data volume with a snapshot. Cassandra then stops its transports.
    pub(crate) fn fill(&mut self, slot: &Slot) {
        if let Some(Site { disk, .. }) = self.sites.get_mut(slot) {
            disk.snapshot_bytes += std::mem::take(&mut disk.free);
        }
        self.fall_silent(slot);
        self.enter(slot, Phase::Full, None);
    }

    /// Has a node that someone else runs go down, or come back.
    pub(crate) fn set_alive(&mut self, host: HostId, alive: bool) {
        self.ring.entries.entry(host).and_modify(|entry| entry.alive = alive);
        self.gossip_changed = true;
    }

    /// Fails the streaming of a join or a departure. Returns whether there was one.
    pub(crate) fn break_stream(&mut self) -> bool {
        let streaming = |site: &Site| {
            site.process.as_ref().is_some_and(|p| matches!(p.phase, Phase::Bootstrapping | Phase::Leaving))
        };
        let Some(slot) = self.sites.iter().find(|(_, site)| streaming(site)).map(|(slot, _)| slot.clone()) else {
            return false;
        };
        self.fail_stream(&slot, "Stream failed");
        true
    }

    fn fail_stream(&mut self, slot: &Slot, error: &str) {
        let leaving = self.process(slot).is_some_and(|process| process.phase == Phase::Leaving);
        self.finish_jobs(slot, Err(error));
        self.enter(slot, if leaving { Phase::LeaveFailed } else { Phase::BootstrapFailed }, None);
    }

    pub(super) fn all_owners_alive(&self) -> bool {
        self.ring.owners().all(|(_, entry)| entry.alive)
    }

    pub(super) fn end_phase(&mut self, slot: &Slot) {
        let Some(phase) = self.process(slot).map(|process| process.phase.clone()) else { return };
        match phase {
            Phase::Crashed => {
                self.refusals.remove(slot);
                let run = Uid::new(format!("run-{}", self.next_serial()));
                self.process_mut(slot)
                    .into_iter()
                    .for_each(|process| (process.run, process.started, process.replacing) = (run.clone(), None, None));
                self.enter(slot, Phase::Gated("starting"), None);
            }
            Phase::Starting(start) => {
                if self.start(slot, &start).is_none() {
                    self.crash(slot, CRASH_TICKS);
                }
            }
            Phase::Bootstrapping if let Some(dead) = self.process(slot).and_then(|process| process.replacing) => {
                self.finish_replacing(slot, dead)
            }
            Phase::Bootstrapping | Phase::Leaving if !self.all_owners_alive() => {
                self.fail_stream(slot, "Stream failed: a peer is down")
            }
            Phase::Bootstrapping => self.take_tokens(slot),
            Phase::Leaving => self.hand_over(slot),
            Phase::Announcing => {
                self.sites.entry(slot.clone()).and_modify(|site| site.disk.decommissioned = true);
                self.finish_jobs(slot, Ok(()));
                self.fall_silent(slot);
                self.enter(slot, Phase::Decommissioned, None);
            }
            resting => {
                self.run_jobs(slot);
                self.enter(slot, resting, None);
            }
        }
    }

    /// `None` if Cassandra refuses to start.
    fn start(&mut self, slot: &Slot, start: &Start) -> Option<()> {
        match start {
            Start::Found { .. } => self.forget_lost_ring(),
            Start::Member => self.seat_founders(slot),
            Start::Join { .. } | Start::Replace { .. } => {}
        }
        let fresh = HostId::from_u128(self.random.u128(..));
        let Site { disk, process } = self.sites.get_mut(slot).filter(|site| !site.disk.decommissioned)?;
        let (host, address, bootstrapped) =
            (*disk.host.get_or_insert(fresh), process.as_ref()?.address, disk.bootstrapped);
        let taken = self.ring.owners().find(|(other, entry)| *other != host && entry.address == address);
        if let Some(other) = taken.map(|(_, entry)| entry.slot.clone()) {
            // Only a live peer can object.
            if self.ring.owners().any(|(_, entry)| entry.alive) || !bootstrapped {
                self.refusals.insert(slot.clone(), "a node with this address already exists");
                return None;
            }
            let what = format!("{slot} started on the address of {other}, which loses its tokens");
            self.accidents.push((Invariant::OwnAddress, what));
        }
        let known = self.ring.entries.get(&host).map(|entry| entry.state);
        match start {
            _ if bootstrapped && known.is_some_and(|state| matches!(state, PeerState::Normal | PeerState::Leaving)) => {
                self.announce(slot, PeerState::Normal);
                self.relearn_dead_joiners();
                self.relearn_removals(slot);
                self.enter(slot, Phase::Normal, None);
            }
            Start::Replace { address, seeds, other_schemas } => {
                self.start_replacing(slot, *address, seeds, other_schemas)?
            }
            Start::Join { seeds, .. } => {
                let peers =
                    || self.ring.entries.iter().filter(|(_, entry)| entry.address != address).map(|(_, entry)| entry);
                let moving = peers().any(|entry| matches!(entry.state, PeerState::Joining | PeerState::Leaving));
                let reached = !self.foreign.is_empty()
                    || peers().any(|entry| entry.alive && entry.is_owner() && seeds.contains(&entry.address));
                (reached && !moving && self.removing.is_empty() && self.all_owners_alive()).then_some(())?;
                if self.quarantined.get(&address).is_some_and(|until| self.now <= *until) {
                    let what = format!("{slot} streams while the members ignore it, and send it no writes");
                    self.accidents.push((Invariant::HandOver, what));
                }
                self.announce(slot, PeerState::Joining);
                self.enter(slot, Phase::Bootstrapping, Some(self.stream_ticks()));
            }
            Start::Found { .. } if self.ring.size() == 0 => self.take_tokens(slot),
            Start::Found { .. } => {
                self.accidents.push((Invariant::OneRing, format!("{slot} founds a second ring")));
                return None;
            }
            Start::Member => {
                self.accidents.push((Invariant::HandOver, format!("{slot} takes tokens without receiving their data")));
                return None;
            }
        }
        Some(())
    }

    fn take_tokens(&mut self, slot: &Slot) {
        let Some(host) = self.sites.get(slot).and_then(|site| site.disk.host) else { return };
        self.ring.join(host, &slot.rack, &mut self.random);
        // It takes an equal share from the nodes that now hold outdated copies, or else a copy of what a peer has.
        let users = self.ring.placements.iter().filter(|(name, _)| super::ring::is_users(name));
        let donors =
            users.flat_map(|(_, placement)| &placement.outdated).filter_map(|(host, _)| self.ring.entries.get(host));
        let spreads = donors.into_iter().any(|entry| entry.slot.rack != slot.rack);
        let has_rack_mates = self.ring.owners().any(|(_, entry)| entry.slot.rack == slot.rack);
        let gives = |other: &Slot| {
            other.rack == slot.rack || ((spreads || !has_rack_mates) && other.rack.datacenter == slot.rack.datacenter)
        };
        let mut donors: Vec<_> = self
            .sites
            .iter_mut()
            .filter(|(other, site)| site.disk.bootstrapped && gives(other))
            .map(|(_, site)| &mut site.disk)
            .collect();
        let (parts, mut intake) = (donors.len() as u64 + 1, 0_u64);
        for disk in &mut donors {
            let share = disk.load.saturating_sub(disk.surplus) / parts;
            disk.surplus += share;
            intake = intake.saturating_add(share);
        }
        if let Some(Site { disk, .. }) = self.sites.get_mut(slot) {
            (disk.bootstrapped, disk.load, disk.free) = (true, intake, disk.free.saturating_sub(intake));
        }
        self.announce(slot, PeerState::Normal);
        self.enter(slot, Phase::Normal, None);
    }

    fn hand_over(&mut self, slot: &Slot) {
        let Some((host, load)) = self.sites.get(slot).and_then(|site| Some((site.disk.host?, site.disk.load))) else {
            return;
        };
        let racks: BTreeSet<RackId> = self.ring.leave(host, &slot.rack);
        // A real node has more tokens than the model's, enough to reach every rack if it reaches any other.
        let spreads = racks.iter().any(|rack| *rack != slot.rack);
        let receives =
            |other: &Slot| racks.contains(&other.rack) || (spreads && other.rack.datacenter == slot.rack.datacenter);
        let mut receivers: Vec<_> = self
            .sites
            .iter_mut()
            .filter(|(other, site)| *other != slot && site.disk.bootstrapped && receives(other))
            .collect();
        let share = load / receivers.len().max(1) as u64;
        for (other, Site { disk, .. }) in &mut receivers {
            if share > disk.free {
                self.accidents.push((Invariant::HandOver, format!("{other} has no room for the data of {slot}")));
            }
            (disk.load, disk.free) = (disk.load.saturating_add(share), disk.free.saturating_sub(share));
        }
        self.sites.entry(slot.clone()).and_modify(|site| site.disk.bootstrapped = false);
        self.announce(slot, PeerState::Left);
        self.enter(slot, Phase::Announcing, Some(1));
    }

    pub(super) fn finish_jobs(&mut self, slot: &Slot, result: Result<(), &str>) {
        let jobs = self.process_mut(slot).map(|process| std::mem::take(&mut process.jobs)).unwrap_or_default();
        self.results.extend(jobs.into_iter().map(|(job, _)| (job, result.map_err(str::to_owned))));
    }
}

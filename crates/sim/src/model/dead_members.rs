//! What Cassandra 5.0 does about a dead member.

use std::{collections::BTreeSet, net::IpAddr};

use ringwright_planner::{HostId, Name, Slot, StorageMode, observation::PeerState, operation::Operation};

use super::{Entry, Job, Nodes, Phase, Process, Removal, Site, nodes::STREAM_TICKS};
use crate::Invariant;

impl Nodes {
    /// `None` if Cassandra refuses to start.
    pub(super) fn start_replacing(
        &mut self,
        slot: &Slot,
        address: IpAddr,
        seeds: &[IpAddr],
        ignored: &[Name],
    ) -> Option<()> {
        let (dead, _) = self.ring.owners().find(|(_, entry)| entry.address == address && !entry.alive)?;
        self.ring.owners().find(|(_, entry)| entry.alive && seeds.contains(&entry.address))?;
        // It waits for every schema that it hears of, and can get only that of nodes like itself.
        let own = self.schema(self.sites.get(slot)?);
        let serving = self.sites.values().filter(|site| site.process.as_ref().is_some_and(Process::serves));
        let mut awaited = serving.map(|site| self.schema(site)).filter(|schema| !ignored.contains(schema)).peekable();
        if awaited.peek().is_none() || !awaited.all(|schema| schema == own) {
            self.refusals.insert(slot.clone(), "didn't receive schemas for all known versions");
            return None;
        }
        self.announce(slot, PeerState::Joining);
        self.enter(slot, Phase::Bootstrapping, Some(STREAM_TICKS));
        self.process_mut(slot)?.replacing = Some(dead);
        Some(())
    }

    pub(super) fn finish_replacing(&mut self, slot: &Slot, dead: HostId) {
        let Some(heir) = self.sites.get(slot).and_then(|site| site.disk.host) else { return };
        let is_alive = |host: &HostId| self.ring.entries.get(host).is_some_and(|entry| entry.alive);
        let unserved: Vec<_> = self.ring.partners(dead).filter(|others| !others.iter().any(is_alive)).collect();
        let is_owner = self.ring.entries.get(&dead).is_some_and(|entry| entry.is_owner() && !entry.alive);
        // Only a range with one replica may have no source.
        let is_early = |slot: &Slot| self.mode(slot) == StorageMode::Cassandra4;
        let is_out_of_reach = |(host, entry): (HostId, &Entry)| {
            entry.alive && !self.foreign.contains(&host) && is_early(&entry.slot) != is_early(slot)
        };
        if !is_owner || self.ring.lacks_source(dead) || self.ring.owners().any(is_out_of_reach) {
            return self.enter(slot, Phase::BootstrapFailed, None);
        }
        if !unserved.is_empty() && !self.forsaken.contains(&dead) {
            self.accidents.push((Invariant::HandOver, format!("{slot} serves a range whose every copy is gone")));
        }
        // Only a node that sees the replacement end drops the dead host from its table of peers.
        for Site { disk, process } in self.sites.values_mut().filter(|site| site.disk.host.is_some()) {
            let is_away =
                |process: &Process| matches!(process.phase, Phase::Crashed | Phase::Gated(_) | Phase::Starting(_));
            disk.stale_peers.extend(process.as_ref().is_none_or(is_away).then_some(dead));
        }
        self.ring.inherit(dead, heir);
        self.ring.entries.remove(&dead);
        self.removing.remove(&dead);
        self.sites.entry(slot.clone()).and_modify(|site| site.disk.bootstrapped = true);
        self.announce(slot, PeerState::Normal);
        self.enter(slot, Phase::Normal, None);
    }

    pub(super) fn remove_node(&mut self, leader: &Slot, job: Job, host: HostId) -> Result<(), &'static str> {
        let entry = self.ring.entries.get(&host).filter(|entry| entry.is_owner()).ok_or("Host ID not found.")?;
        if entry.alive {
            return Err("Node is alive and owns this ID.");
        }
        if self.process(leader).is_some_and(|process| process.removal.is_some()) {
            return Err("This node is already processing a removal.");
        }
        if self.foreign.contains(&host) {
            self.accidents
                .push((Invariant::ForeignRingKept, format!("{leader} removes a node that someone else runs")));
        }
        let (done, mut awaited) = (self.in_ticks(STREAM_TICKS * 2), BTreeSet::new());
        for process in self.sites.values_mut().filter_map(|site| site.process.as_mut()).filter(|one| one.serves()) {
            process.restored_at = Some(done);
            awaited.insert(process.address);
        }
        self.process_mut(leader).ok_or("connection reset")?.removal = Some(Removal { job, host, awaited });
        self.removing.insert(host);
        self.gossip_changed = true;
        Ok(())
    }

    /// A member that starts hears of the removal, and copies its share again.
    pub(super) fn relearn_removals(&mut self, slot: &Slot) {
        let done = Some(self.in_ticks(STREAM_TICKS * 2)).filter(|_| !self.removing.is_empty());
        self.process_mut(slot).into_iter().for_each(|process| process.restored_at = done);
    }

    pub(super) fn forget_removal(&mut self, slot: &Slot) {
        let led = self.process_mut(slot).and_then(|process| {
            process.restored_at = None;
            process.removal.take()
        });
        self.results.extend(led.map(|removal| (removal.job, Err("connection reset".to_owned()))));
    }

    /// Each member says from its present address that it has its share. Returns whether one is still copying.
    pub(super) fn restore_replicas(&mut self) -> bool {
        if self.removing.is_empty() {
            return false;
        }
        let (now, mut done, mut is_busy) = (self.now, Vec::new(), false);
        for process in self.sites.values_mut().filter_map(|site| site.process.as_mut()) {
            is_busy |= process.restored_at.is_some();
            done.extend(process.restored_at.take_if(|due| *due <= now).map(|_| process.address));
        }
        let mut ended = Vec::new();
        for (slot, process) in self.sites.iter_mut().filter_map(|(slot, site)| Some((slot, site.process.as_mut()?))) {
            process.removal.iter_mut().for_each(|removal| removal.awaited.retain(|address| !done.contains(address)));
            ended.extend(process.removal.take_if(|removal| removal.awaited.is_empty()).map(|one| (slot.clone(), one)));
        }
        ended.into_iter().for_each(|(slot, removal)| self.end_removal(&slot, &removal));
        is_busy
    }

    /// It drops every node that is leaving, and not only the one that was being removed.
    pub(super) fn force_removal(&mut self, leader: &Slot) {
        let copying =
            self.sites.iter().find(|(_, site)| site.process.as_ref().is_some_and(|one| one.restored_at.is_some()));
        let leaving =
            self.ring.owners().find(|(host, entry)| entry.state == PeerState::Leaving && !self.removing.contains(host));
        let harm =
            leaving.map(|(_, entry)| format!("{leader} drops {}, which had not handed over its data", entry.slot));
        let harm = harm.or(copying.map(|(slot, _)| format!("{leader} ends a removal while {slot} is copying")));
        if let Some(removal) = self.process_mut(leader).and_then(|process| process.removal.take()) {
            self.accidents.extend(harm.map(|harm| (Invariant::HandOver, harm)));
            self.end_removal(leader, &removal);
        }
    }

    fn end_removal(&mut self, leader: &Slot, &Removal { job, host, .. }: &Removal) {
        self.results.insert(job, Ok(()));
        self.removing.remove(&host);
        let Some(entry) = self.ring.entries.get_mut(&host).filter(|entry| entry.is_owner()) else { return };
        entry.state = PeerState::Removed;
        let rack = entry.slot.rack.clone();
        self.ring.remove(host, &rack);
        for Site { disk, process } in self.sites.values_mut() {
            process.iter_mut().for_each(|process| process.restored_at = None);
            if disk.host == Some(host) {
                (disk.bootstrapped, disk.decommissioned) = (false, true);
            }
        }
        self.work_done.push((leader.clone(), Operation::RemoveNode(host)));
        (self.gossip_changed, self.has_removed) = (true, true);
    }
}

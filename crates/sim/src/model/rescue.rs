//! What Cassandra 5.0 does about a dead member.

use std::net::IpAddr;

use ringwright_planner::{HostId, Slot, observation::PeerState};

use super::{Nodes, Phase, Site, cassandra::STREAM_TICKS, nodes::Process};
use crate::Invariant;

impl Nodes {
    /// `None` if Cassandra refuses to start.
    pub(super) fn start_replacing(&mut self, slot: &Slot, address: IpAddr, seeds: &[IpAddr]) -> Option<()> {
        let (dead, _) = self.ring.owners().find(|(_, entry)| entry.address == address && !entry.alive)?;
        self.ring.owners().find(|(_, entry)| entry.alive && seeds.contains(&entry.address))?;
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
        if !is_owner || unserved.iter().any(|others| !others.is_empty()) {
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
        self.sites.entry(slot.clone()).and_modify(|site| site.disk.bootstrapped = true);
        self.announce(slot, PeerState::Normal);
        self.enter(slot, Phase::Normal, None);
    }

    pub(super) fn remove_node(&mut self, dead: HostId) -> Result<(), &'static str> {
        let entry = self.ring.entries.get_mut(&dead).filter(|entry| entry.is_owner()).ok_or("Host ID not found.")?;
        if entry.alive {
            return Err("Node is alive and owns this ID.");
        }
        entry.state = PeerState::Removed;
        let rack = entry.slot.rack.clone();
        self.ring.remove(dead, &rack);
        for site in self.sites.values_mut().filter(|site| site.disk.host == Some(dead)) {
            (site.disk.bootstrapped, site.disk.decommissioned) = (false, true);
        }
        (self.gossip_changed, self.has_removed) = (true, true);
        Ok(())
    }
}

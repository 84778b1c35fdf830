//! Ways into the ring that pass no launcher's gate, for the benchmark.

use ringwright_planner::{HostId, Slot, observation::PeerState};
use ringwright_pod::{Founder, Identity, Marker, Role, Start, Volume};

use super::{Nodes, Phase};

impl Nodes {
    /// Starts Cassandra as a pod with no launcher does: on its data if it has any, and else as a new node.
    pub fn start_ungated(&mut self, slot: &Slot) {
        let Some(site) = self.sites.get(slot).filter(|site| site.process.as_ref().is_some_and(|p| p.started.is_none()))
        else {
            return;
        };
        let (seeds, allocation_factor) = (self.ring.owners().map(|(_, entry)| entry.address).collect::<Vec<_>>(), 3);
        let start = match (site.disk.bootstrapped, seeds.is_empty()) {
            (true, _) => Start::Member,
            (false, true) => Start::Found { allocation_factor },
            (false, false) => Start::Join { seeds, allocation_factor },
        };
        if let Some(site) = self.sites.get_mut(slot).filter(|site| site.disk.volume == Volume::Empty) {
            site.disk.volume = Volume::Unmarked;
        }
        self.launch(slot, start);
    }

    /// Starts every pod at once, as a ring whose nodes have been given their tokens.
    pub fn found_ungated(&mut self) {
        let places = self.sites.iter().filter_map(|(slot, site)| Some((slot.clone(), site.process.as_ref()?.address)));
        let founder = |(slot, address)| Founder {
            slot,
            host: HostId::from_u128(self.random.u128(..)),
            address,
            tokens: Vec::new(),
            planned: self.now,
        };
        let founders: std::sync::Arc<[_]> = places.map(founder).collect();
        for Founder { slot, host, .. } in founders.iter() {
            self.sites
                .entry(slot.clone())
                .and_modify(|site| (site.disk.host, site.disk.founders) = (Some(*host), Some(founders.clone())));
        }
        founders.iter().for_each(|founder| self.launch(&founder.slot, Start::Member));
    }

    /// Makes every waiting pod with an empty volume a running member of `cluster`, at once. Returns the new members.
    pub fn admit_all(&mut self, cluster: &Identity) -> Vec<(Slot, HostId)> {
        let (now, mut admitted) = (self.now, Vec::new());
        for (slot, site) in self.sites.iter_mut().filter(|(_, site)| site.disk.volume == Volume::Empty) {
            let Some(process) = site.process.as_mut().filter(|process| matches!(process.phase, Phase::Gated(_))) else {
                continue;
            };
            let host = HostId::from_u128(self.random.u128(..));
            site.disk.volume = Volume::Marked(Marker::new(cluster.clone(), Role::Member(host), &self.home));
            (site.disk.host, site.disk.bootstrapped) = (Some(host), true);
            (process.phase, process.started, process.encryption) = (Phase::Normal, Some(now), self.next_encryption);
            admitted.push((slot.clone(), host));
        }
        for (slot, host) in &admitted {
            self.seat(*host, slot);
            self.announce(slot, PeerState::Normal);
        }
        for (name, replication) in (*self.ring.keyspaces).clone() {
            self.define_keyspace(name, replication);
        }
        self.spread_gossip();
        admitted
    }
}

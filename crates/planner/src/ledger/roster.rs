//! The part of the ledger that launchers are given.

use ringwright_pod::Roster;

use super::{DeadMember, Ledger, Replacement};
use crate::Slot;

const SEEDS_PER_DATACENTER: usize = 3;

impl Ledger {
    /// What launchers are told about the cluster.
    pub fn roster(&self) -> Roster {
        let mut staying: Vec<&Slot> = self.members.keys().filter(|slot| Some(*slot) != self.leaver()).collect();
        // Low ordinals leave last, and taking them in this order spreads the seeds over the racks.
        staying.retain(|slot| (slot.ordinal as usize) < SEEDS_PER_DATACENTER);
        staying.sort_by_key(|slot| (&slot.rack.datacenter, slot.ordinal));
        let seeds = staying.chunk_by(|a, b| a.rack.datacenter == b.rack.datacenter);
        let mut roster = Roster {
            version: ringwright_pod::VERSION,
            cluster: self.cluster.as_ref().map(|identity| identity.id.clone()),
            seeds: seeds.flat_map(|slots| slots.iter().take(SEEDS_PER_DATACENTER)).map(|&slot| slot.clone()).collect(),
            members: self.members.iter().map(|(slot, member)| (member.host, slot.clone())).collect(),
            addresses: self.members.values().flat_map(|one| one.addresses().map(|at| (one.host, at))).collect(),
            reserved: self.joiner_addresses().to_vec(),
            retired: self.retired.clone(),
            held: self.members.values().filter(|member| member.is_held()).map(|member| member.host).collect(),
            extra_seeds: self.extra_seeds.clone(),
            encryption: self.encryption,
            offers_client_tls: self.offers_client_tls,
            authentication: self.has_passwords(),
            founders: self.founders().cloned().unwrap_or_default(),
            balancers: self.balancers.clone().into_iter().collect(),
            storage_mode: self.cluster.as_ref().and_then(|cluster| cluster.pins.storage_mode()),
        };
        if let Some(DeadMember::Removal { host }) = self.dead_member {
            roster.retired.push(host);
        }
        for Replacement { host, address, reserved, .. } in self.replacements() {
            roster.addresses.extend(address.map(|address| (*host, address)));
            roster.reserved.extend(reserved);
        }
        roster
    }
}

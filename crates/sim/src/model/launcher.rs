//! What a launcher does before and beside Cassandra. It runs the real rules.

use std::net::IpAddr;

use ringwright_planner::Slot;
use ringwright_pod::{
    NEW_ADDRESS, Roster, Run, Start, Volume, adopted_marker, next_marker, separated_marker, start_rule, upgraded_marker,
};

use super::{Nodes, Phase, Site};

impl Nodes {
    /// Returns whether anything has changed.
    pub(super) fn run_launcher(&mut self, slot: &Slot, roster: Option<&Roster>) -> bool {
        let is_gated = || self.process(slot).is_some_and(|process| matches!(process.phase, Phase::Gated(_)));
        if roster
            .filter(|roster| !roster.founders.is_empty() && is_gated())
            .is_some_and(|roster| self.become_founder(slot, roster))
        {
            return true;
        }
        let Some(Site { disk, process: Some(process) }) = self.sites.get_mut(slot) else { return false };
        if process.phase == Phase::Crashed {
            return false;
        }
        if process.is_inherited {
            let starts = process.started.is_none() && disk.bootstrapped && !process.awaits_manager;
            if starts {
                self.launch(slot, Start::Member);
            }
            return starts;
        }
        if process.started.is_some() && roster.is_some_and(|roster| roster.holds(&disk.volume)) {
            self.crash(slot, 1);
            return true;
        }
        let (address, ticket) = (process.address, process.ticket.as_deref());
        let run = Run { id: &process.run, home: &self.home, address, owns_address: disk.addresses.is_own(address) };
        let marker = next_marker(&disk.volume, run, ticket).or_else(|| separated_marker(&disk.volume, run, ticket));
        let adopted = adopted_marker(&disk.volume, run, ticket).inspect(|_| disk.addresses = Default::default());
        let changed = marker.or(adopted).map(|marker| disk.volume = Volume::Marked(marker)).is_some();
        let Some(roster) = roster.filter(|_| matches!(process.phase, Phase::Gated(_))) else {
            // Once Cassandra runs, a ticket that has been obeyed can do nothing more.
            process.ticket.take_if(|_| process.started.is_some());
            return changed;
        };
        let verdict = match start_rule(&disk.volume, run, roster, ticket) {
            Err(NEW_ADDRESS) if self.others_agree(slot, address, roster) => Ok(Start::Member),
            verdict => verdict,
        };
        let Some(Site { disk, process: Some(process) }) = self.sites.get_mut(slot) else { return changed };
        match verdict {
            Ok(start) => {
                upgraded_marker(&disk.volume, roster)
                    .into_iter()
                    .for_each(|marker| disk.volume = Volume::Marked(marker));
                disk.addresses.start_at(address);
                process.encryption = roster.encryption;
                self.launch(slot, start);
                true
            }
            // The operator acts on the reason.
            Err(reason) => {
                std::mem::replace(&mut process.phase, Phase::Gated(reason)) != Phase::Gated(reason) || changed
            }
        }
    }

    /// Sends a notice to every launcher that runs, and returns whether each other member of the roster has agreed.
    fn others_agree(&mut self, slot: &Slot, address: IpAddr, roster: &Roster) -> bool {
        let Some(cluster) = &roster.cluster else { return false };
        let host_of = |site: &Site| site.disk.volume.role_in(cluster)?.host();
        let own =
            self.sites.get(slot).and_then(|site| Some(site.disk.addresses.notice(cluster, host_of(site)?, address)));
        let Some(notice) = own else { return false };
        let mut agreed = vec![notice.host];
        for (_, site) in self.sites.iter_mut().filter(|(other, _)| *other != slot) {
            let runs =
                site.process.as_ref().is_some_and(|process| process.phase != Phase::Crashed && !process.is_inherited);
            agreed.extend(host_of(site).filter(|_| runs && site.disk.addresses.hear(&notice)));
        }
        agreed.sort_unstable();
        roster.members.iter().all(|(host, _)| agreed.binary_search(host).is_ok())
    }
}

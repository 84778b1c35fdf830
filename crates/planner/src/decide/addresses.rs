//! The operator's part in keeping members off each other's addresses. [`crate::launch::Addresses`] has the launchers'.

use std::{net::IpAddr, ops::ControlFlow::Continue};

use super::{Flow, Known, Pass, rollout::deletion_loses_data};
use crate::{
    Slot,
    launch::{Grant, Role},
    ledger::Rescue,
    observation::PodView,
};

impl Pass<'_> {
    /// The address that the member waits to start at, if it needs the operator's leave and can have it.
    pub(super) fn wanted_address(&self, known: &Known) -> Option<IpAddr> {
        let (pod, launcher) = self.launcher(known.slot).filter(|(_, launcher)| launcher.started.is_none())?;
        let needs_leave = match self.role(pod)? {
            Role::Member(host) => host == known.member.host && (launcher.new_address || launcher.displaced().is_some()),
            Role::Leaving(host) => host == known.member.host,
            Role::Joining | Role::Replacing(_) => false,
        };
        pod.address.filter(|_| needs_leave && self.address_clash(known.slot, pod).is_none())
    }

    /// Comes after the roster has been published with that address. A leaver gets its leave with a ticket to resume.
    pub(super) fn let_members_return(&self) -> Flow {
        let waiting = |known: &&Known| known.node.is_none() && self.wanted_address(known).is_some();
        for Known { slot, .. } in self.others(self.ledger.leaver()).filter(waiting) {
            let is_member = self.launcher(slot).is_some_and(|(pod, _)| matches!(self.role(pod), Some(Role::Member(_))));
            if let Some(ticket) = self.ticket(slot, Grant::Return).filter(|_| is_member) {
                return self.act(format!("{slot} may start in its new pod"), ticket);
            }
        }
        Continue(())
    }

    pub(super) fn address_clash(&self, slot: &Slot, pod: &PodView) -> Option<String> {
        // Only a launcher that answers from that address proves that the pod has it.
        let address =
            pod.address.filter(|_| pod.launcher.as_ref().is_some_and(|launcher| launcher.started.is_none()))?;
        if self.ledger.barred_addresses.contains(&address) && self.newcomers().any(|other| other == slot) {
            return Some("has the address of a node that did not finish joining, and needs another".to_owned());
        }
        // A member may have moved here with no operator to record it. Once it serves elsewhere, that is past.
        let told = pod.launcher.as_ref().map_or(&[][..], |launcher| &launcher.address_used_by);
        let holds = |known: &&Known| {
            known.member.addresses().any(|theirs| theirs == address)
                || (told.contains(&known.member.host) && !known.node.is_some_and(|node| node.serving))
        };
        let member = self.members.iter().filter(|known| known.slot != slot).find(holds);
        let joiner =
            self.ledger.joiner().filter(|joiner| *joiner != slot && self.ledger.joiner_addresses.contains(&address));
        let replaced = match &self.ledger.rescue {
            Some(Rescue::Replacement { slot: other, address: old, reserved, .. }) => {
                (*old == Some(address) || (other != slot && reserved.contains(&address))).then_some(other)
            }
            _ => None,
        };
        let holder = member.map(|known| known.slot).or(joiner).or(replaced)?;
        let wanted = self.ledger.members.contains_key(slot) || self.newcomers().any(|other| other == slot);
        let holder = if holder == slot { "the member that it replaces".to_owned() } else { holder.to_string() };
        wanted.then(|| format!("has the last address of {holder}, and needs another"))
    }

    /// Peers can know a member at an address that we never saw it use. Cassandra then exits at every start there.
    pub(super) fn refused_address(&self, slot: &Slot, pod: &PodView) -> Option<String> {
        let address = pod
            .address
            .filter(|_| pod.problem.is_some() && pod.launcher.is_none() && !deletion_loses_data(self.seen, slot))?;
        let views = self.views(None);
        let there = views.iter().flat_map(|(_, ring)| &ring.peers).filter(|peer| peer.owner && peer.address == address);
        let is_given_up = |host| self.ledger.rescue.as_ref().is_some_and(|rescue| rescue.host() == host);
        let is_another = |host: &_| self.member(*host).map_or(is_given_up(*host), |known| known.slot != slot);
        let holder = there.map(|peer| peer.host).find(is_another)?;
        Some(format!("cannot start at the address that the ring has for {}, and needs another", self.name(holder)))
    }
}

//! Puts a new node on the tokens of a host that has been given up.

use std::{net::IpAddr, ops::ControlFlow::Continue};

use super::{Flow, Pass, wait};
use crate::{
    Block, BlockReason, HostId, Ledger, Slot,
    launch::{Grant, Role, Volume},
    ledger::{Member, Rescue, Work, remember},
    observation::{Mode, Peer, PeerState, PodView},
};

impl<'a> Pass<'a> {
    pub(super) fn replace(&mut self, slot: &'a Slot, dead: HostId, reserved: &[IpAddr]) -> Flow {
        self.delete_discarded()?;
        if self.leftovers().any(|(other, _)| other == slot) {
            let serves = self.seen.pods.get(slot).and_then(|pod| pod.node.as_ref()).is_some_and(|node| node.serving);
            if let Some(down) = self.members.iter().find(|known| serves && !known.is_up()).map(|known| known.slot) {
                let message = format!(
                    "{slot} is being replaced, but keeps running while {down} is down; bring that back, or delete the pod of {slot}"
                );
                return self.halt(Block::new(BlockReason::MemberDown, message));
            }
            return wait(format!("waiting for the old claims of {slot} to go"));
        }
        let Some((pod, launcher)) = self.launcher(slot) else { return self.await_pod(slot) };
        if launcher.volume == Volume::OnlyCommitLog {
            self.discard_commit_log(slot)?;
        }
        let marked = match self.role(pod) {
            Some(Role::Replacing(host)) => Some(host),
            _ if launcher.volume == Volume::Empty => None,
            _ => return self.await_empty_volume(slot, pod),
        };
        if marked.is_some() && launcher.started.is_some() {
            return self.follow_replacement(slot, pod, dead);
        }
        self.await_real_volume(slot, pod)?;
        if self.claims(slot).is_empty() {
            return wait(format!("waiting for fresh claims for {slot}"));
        }
        if pod.ticket.as_ref().is_some_and(|ticket| ticket.run == launcher.run) {
            return wait(format!("{slot} is starting"));
        }
        if let Some(address) = pod.address.filter(|address| !reserved.contains(address)) {
            return self.record(format!("{slot} will start at {address}"), |ledger| {
                if let Some(Rescue::Replacement { reserved, .. }) = &mut ledger.rescue {
                    remember(reserved, address);
                }
            });
        }
        self.admit_replacement(slot, marked.unwrap_or(dead), marked.is_some(), reserved)
    }

    fn admit_replacement(&mut self, slot: &'a Slot, dead: HostId, resumed: bool, reserved: &[IpAddr]) -> Flow {
        let views = self.living_views()?;
        let peers = || views.iter().flat_map(|(_, ring)| &ring.peers);
        let is_heir = |peer: &&Peer| peer.owner && reserved.contains(&peer.address) && self.member(peer.host).is_none();
        let heir = peers().find(is_heir).filter(|heir| heir.host != dead);
        let address = match (peers().find(|peer| peer.host == dead && peer.owner), heir) {
            // It had finished before it stopped. Cassandra then ignores the address, and waits for nothing.
            (_, Some(_)) if resumed => IpAddr::from([0, 0, 0, 0]),
            (None, Some(heir)) => {
                return self.record(format!("the node that took over in {slot} has lost its volume too"), |ledger| {
                    remember(&mut ledger.retired, heir.host);
                    let (slot, host, address) = (slot.clone(), heir.host, Some(heir.address));
                    ledger.rescue = Some(Rescue::Replacement { slot, host, address, reserved: Vec::new() });
                });
            }
            (None, None) => return self.abandon_replacement(slot, dead),
            (Some(_), Some(_)) => return wait(format!("waiting for the members to agree on who is in {slot}")),
            (Some(old), None) => {
                if let Err(block) = self.check_copies(slot, dead)? {
                    return self.halt(block);
                }
                self.await_sources(dead)?;
                self.await_streams()?;
                self.await_no_stranger()?;
                let joiner = self.ledger.joiner().and_then(|slot| self.seen.pods.get(slot)?.node.as_ref()?.host);
                if peers().any(|peer| peer.host == dead && peer.alive) {
                    return wait(format!("waiting for the members to see that host {dead} is down"));
                }
                if peers().any(|peer| peer.state == PeerState::Joining && Some(peer.host) != joiner) {
                    return wait("waiting for the members to forget a node that did not finish joining");
                }
                if self.seen.pods.get(slot).is_some_and(|pod| pod.address == Some(old.address)) {
                    return self.record(format!("the ring knows host {dead} at {}", old.address), |ledger| {
                        if let Some(Rescue::Replacement { address, .. }) = &mut ledger.rescue {
                            *address = Some(old.address);
                        }
                    });
                }
                old.address
            }
        };
        let grant = Grant::Replace { host: dead, address, seeds: self.seeds() };
        let Some(ticket) = self.ticket(slot, grant) else { return wait(format!("{slot} is starting")) };
        self.record_and_act(format!("{slot} takes over the tokens of host {dead}"), ticket, |ledger| {
            ledger.last_start = Some(self.seen.now);
        })
    }

    /// Somebody has removed the dead host, so the slot gets an ordinary new node.
    fn abandon_replacement(&self, slot: &Slot, dead: HostId) -> Flow {
        self.record(format!("host {dead} is no longer in the ring, so there is nothing to replace"), |ledger| {
            self.claims(slot).iter().for_each(|claim| ledger.discard(claim.uid.clone()));
            ledger.repairs.extend(self.members.iter().map(|known| known.member.host));
            ledger.end_rescue();
        })
    }

    fn follow_replacement(&mut self, slot: &'a Slot, pod: &'a PodView, dead: HostId) -> Flow {
        let progress = || wait(format!("{slot} is streaming the data of host {dead}"));
        let Some(node) = &pod.node else { return progress() };
        if node.mode == Mode::JoiningFailed {
            self.await_sources(dead)?;
            return self.start_over(slot, pod, Work::RetryReplacement);
        }
        let Some(host) = node.host.filter(|_| node.mode == Mode::Normal && node.serving) else { return progress() };
        let accepted = |ring: &crate::observation::Ring| {
            ring.has_owner(host) && ring.shows(host, PeerState::Normal) && !ring.has_owner(dead)
        };
        if !self.living_views()?.iter().all(|(_, ring)| accepted(ring)) {
            return wait(format!("waiting for the members to see that {slot} has taken over"));
        }
        self.record(format!("{slot} has taken over as host {host}"), |ledger: &mut Ledger| {
            ledger.welcome(slot, self.refreshed(self.claims(slot), pod, &Member::new(host)));
            // It got each range from one replica, and the dead host may have been the only other with some write.
            ledger.repairs.insert(host);
            ledger.stale_peers.extend(ledger.members.values().map(|member| member.host));
            // A call that was sent before now did not name this dead host.
            ledger.attempts.retain(|attempt| !matches!(attempt.work, Work::ForgetPeers(_)));
            ledger.end_rescue();
        })
    }

    /// Takes on a replacement that a lost ledger knew of.
    pub(super) fn adopt_replacement(&self) -> Flow {
        let begun = self.vacant_pods().filter(|_| self.ledger.rescue.is_none()).find_map(|(slot, pod)| {
            let is_spent = self.leftovers().any(|(other, _)| other == slot);
            match self.role(pod) {
                Some(Role::Replacing(host)) if !is_spent => Some((slot.clone(), host)),
                _ => None,
            }
        });
        let Some((slot, host)) = begun else { return Continue(()) };
        self.record(format!("{slot} had begun to replace host {host}"), |ledger| {
            remember(&mut ledger.retired, host);
            if ledger.joiner() == Some(&slot) {
                ledger.end_change();
            }
            let reserved =
                self.stranger().filter(|peer| peer.host != host).map(|peer| peer.address).into_iter().collect();
            ledger.rescue = Some(Rescue::Replacement { slot, host, address: None, reserved });
        })
    }
}

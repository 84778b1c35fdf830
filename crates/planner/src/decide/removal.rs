//! Drops a dead host from the ring, at the user's word. Its slot then gets a fresh node, like any that is free.

use std::ops::ControlFlow::Continue;

use super::{Flow, Known, Pass, named, wait};
use crate::{
    HostId, Keyspaces, Ledger, Replication,
    ledger::{Change, Rescue, Work, remember},
    observation::{Peer, PeerState},
    operation::Operation,
    replication::user_keyspaces,
    step::{Call, Milestone},
};

impl Pass<'_> {
    pub(super) fn answers(&self, host: HostId) -> bool {
        self.member(host).is_some_and(|known| known.node.is_some())
    }

    /// Whether anything says that `host` runs.
    pub(super) fn is_alive(&self, host: HostId) -> bool {
        let views = self.views(None);
        let mut peers = views.iter().flat_map(|(_, ring)| &ring.peers);
        self.answers(host) || peers.any(|peer| peer.host == host && peer.alive)
    }

    pub(super) fn remove(&mut self, host: HostId) -> Flow {
        let (name, work, views) = (self.name(host), Work::Remove(host), self.living_views()?);
        if views.iter().all(|(_, ring)| !ring.has_owner(host)) {
            return self.confirm_removal(host);
        }
        self.await_running_calls()?;
        if self.is_alive(host) {
            let untouched = views
                .iter()
                .all(|(_, ring)| ring.shows(host, PeerState::Normal) || ring.shows(host, PeerState::Leaving));
            return match &self.ledger.rescue {
                Some(Rescue::Replacement { .. }) => Continue(()),
                Some(_) if untouched => self.record(format!("{name} is alive after all"), Ledger::end_rescue),
                Some(_) => wait(format!("{name} is being removed, but still runs; stop it")),
                None => Continue(()),
            };
        }
        self.await_streams()?;
        // Ranges are about to flow back, and an old copy would bring deleted rows with it. While a node is leaving,
        // Cassandra refuses a cleanup, and none is owed.
        let is_first = self.ledger.attempt(&work).is_none() && self.ledger.leaver().is_none();
        let has_joined = |peer: Peer| peer.host != host && self.ledger.joiner_addresses.contains(&peer.address);
        let joiner = self.ledger.joiner().and_then(|slot| self.launcher(slot));
        if is_first && self.stranger().is_some_and(has_joined) && joiner.is_none_or(|(pod, _)| self.role(pod).is_some())
        {
            return wait("waiting for a join to be recorded");
        }
        let owes = |known: &&Known| {
            !self.is_lost(known) && known.member.host != host && self.ledger.cleanups.contains(&known.member.host)
        };
        if let Some((slot, owing)) =
            self.members.iter().find(owes).filter(|_| is_first).map(|known| (known.slot, known.member.host))
        {
            self.await_sources(host)?;
            self.await_back_off(&Work::Cleanup(owing))?;
            return self.send_cleanup(slot, owing);
        }
        self.await_back_off(&work)?;
        // Always the same member, since only the one that runs a removal refuses a second.
        let Some(via) = self
            .members
            .iter()
            .filter(|known| known.can_lead())
            .min_by_key(|known| self.ledger.leaver() == Some(known.slot))
        else {
            return wait(format!("waiting for a member that can remove {name}"));
        };
        let call = Call::Run { operation: Operation::RemoveNode(host), resume: None };
        let reason = format!("{name} is dead, and a task asks for its removal");
        let step = self.record_and_act(reason, self.call_action(via.slot, via.member.host, call), |ledger| {
            self.note_attempt(ledger, work);
            ledger.rescue.get_or_insert(Rescue::Removal { host });
        });
        named(step, Milestone::RemoveNode, [self.member(host).unwrap_or(via).slot])
    }

    pub(super) fn confirm_removal(&self, host: HostId) -> Flow {
        let dead = self.member(host);
        let is_local =
            |keyspaces: &Keyspaces| user_keyspaces(keyspaces).all(|(_, r)| matches!(r, Replication::PerDatacenter(_)));
        let datacenter = dead
            .map(|known| &known.slot.rack.datacenter)
            .filter(|_| self.seen.keyspaces.as_deref().is_some_and(is_local));
        let others = self.others(dead.map(|known| known.slot));
        // Each range was copied from whichever replica was nearest, and that one may have missed writes.
        let receivers = others.filter(|known| datacenter.is_none_or(|name| known.slot.rack.datacenter == *name));
        let mut receivers: Vec<_> = receivers.map(|known| known.member.host).collect();
        // While any repair is owed, a new node owes one too.
        receivers.extend(
            self.others(dead.map(|known| known.slot))
                .take(usize::from(receivers.is_empty()))
                .map(|known| known.member.host),
        );
        self.record(format!("every member that is up agrees that {} has been removed", self.name(host)), |ledger| {
            if let Some(known) = dead {
                ledger.retire(known.slot);
                let claims = known.member.claims.values().chain(known.claims.iter().map(|claim| &claim.uid));
                claims.for_each(|claim| ledger.discard(claim.clone()));
                if ledger.leaver() == Some(known.slot) {
                    ledger.change = Some(Change::Retirement { slot: known.slot.clone() });
                }
            }
            remember(&mut ledger.retired, host);
            ledger.repairs.extend(receivers);
            ledger.attempts.retain(|attempt| !matches!(attempt.work, Work::Repair(_)));
            ledger.forget(&Work::Remove(host));
            if ledger.replacement().is_none() {
                ledger.end_rescue();
            }
        })
    }
}

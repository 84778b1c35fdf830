//! Sees to it that the members have forgotten a node that died while it was joining, before it tries again.
//!
//! Each member forgets such a node by its own timer, and then refuses news of it for a much shorter time. If the timers
//! are out of step, say after a restart, the members teach it to each other for ever, and nothing can join.

use std::{net::IpAddr, ops::ControlFlow::Continue, time::Duration};

use super::{Flow, Known, Pass, wait};
use crate::{
    BlockReason, Slot,
    ledger::{Rescue, Work},
    observation::PeerState,
    operation::{Operation, OperationKind},
    step::Call,
};

/// Members whose timers are in step all forget within this time.
const GRACE: Duration = Duration::from_secs(30);
/// Cassandra's default. Members ignore a forgotten address for two of these, and a joiner waits one before it streams.
const RING_DELAY: Duration = Duration::from_secs(30);

impl<'a> Pass<'a> {
    pub(super) fn banish_dead_joiners(&mut self) -> Flow {
        let replacements = match &self.ledger.rescue {
            Some(Rescue::Replacement { reserved, .. }) => &reserved[..],
            _ => &[],
        };
        for &address in self.ledger.joiner_addresses.iter().chain(replacements) {
            if self.seen.surveyed && self.holds_dead_joiner(address) {
                if self.ledger.attempt(&Work::Quarantine).is_some() {
                    let reason =
                        format!("the node at {address} that did not finish joining is not forgotten after all");
                    return self.record(reason, |ledger| ledger.forget(&Work::Quarantine));
                }
                self.banish(address)?;
            }
        }
        Continue(())
    }

    /// A node that streamed while the members still ignored its address would miss the writes of that time.
    pub(super) fn await_quarantine(&self, slot: &Slot) -> Flow {
        let reason = format!("{slot} tries again once the quarantine of its last try is over");
        match self.ledger.attempt(&Work::Quarantine) {
            None => self.record(reason, |ledger| _ = self.note_attempt(ledger, Work::Quarantine)),
            Some(forgotten) if self.seen.now < forgotten.at.after(RING_DELAY) => wait(reason),
            Some(_) => Continue(()),
        }
    }

    /// Whether some member knows a node at `address`, and all that do know it as a silent joiner.
    fn holds_dead_joiner(&self, address: IpAddr) -> bool {
        let views = self.views(None);
        let peers = views.iter().flat_map(|(_, ring)| &ring.peers);
        let mut there = peers.filter(|peer| peer.address == address).peekable();
        there.peek().is_some() && there.all(|peer| peer.state == PeerState::Joining && !peer.alive && !peer.owner)
    }

    fn banish(&mut self, address: IpAddr) -> Flow {
        let (work, is_barred) = (Work::Banish(address), self.ledger.barred_addresses.contains(&address));
        let news = format!("the members keep telling each other of a node at {address} that did not finish joining");
        if is_barred && self.goal.unsupported.contains(&OperationKind::Assassinate) {
            self.block(
                BlockReason::UnknownMember,
                format!("{news}; run `nodetool assassinate {address}` on any member"),
            );
            return Continue(());
        }
        // A member that still knows it would stop gossiping for a ring delay, and announce that its host ID has left.
        let has_forgotten = |known: &&Known| {
            let peers = known.pod.and_then(|pod| pod.ring.as_ref()).map_or(&[][..], |ring| &ring.peers);
            known.can_lead() && !peers.is_empty() && peers.iter().all(|peer| peer.address != address)
        };
        let Some(via) = self.members.iter().find(has_forgotten) else { return Continue(()) };
        let Some(attempt) = self.ledger.attempt(&work) else {
            let reason = format!("{} has forgotten the node at {address} that did not finish joining", via.slot);
            return self.record(reason, |ledger| _ = self.note_attempt(ledger, work));
        };
        if self.seen.now < attempt.at.after(GRACE) || self.running_calls().any(|running| running.work == work) {
            return Continue(());
        }
        // The members would ignore a node that started there just before or after.
        if !is_barred {
            return self.record(news, |ledger| ledger.barred_addresses.push(address));
        }
        let is_vacant = self.seen.pods.values().all(|pod| pod.address != Some(address));
        if !is_vacant || self.newcomers().any(|slot| self.launcher(slot).is_none()) {
            return Continue(());
        }
        let call = Call::Run { operation: Operation::Assassinate(address), resume: None };
        self.call(news, work, via.slot, via.member.host, call)
    }
}

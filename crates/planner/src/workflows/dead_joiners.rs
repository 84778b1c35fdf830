//! Sees to it that the members have forgotten a node that died while it was joining, before it tries again.
//!
//! Each member forgets such a node by its own timer, and then refuses news of it for a much shorter time. If the timers
//! are out of step, say after a restart, the members teach it to each other for ever, and nothing can join.

use std::{net::IpAddr, ops::ControlFlow::Continue, time::Duration};

use crate::{
    BlockReason, Slot,
    facts::{Facts, Known},
    ledger::WorkKind,
    observation::PeerState,
    operation::{Operation, OperationKind},
    precondition::Precondition,
    proposal::{Flow, Need, Propose, Request, call_all, record, refuse, several},
};

/// Members whose timers are in step all forget within this time.
const GRACE: Duration = Duration::from_secs(30);

pub fn assassinate(facts: &Facts) -> Flow {
    let replacements = facts.ledger.replacements().flat_map(|replacement| &replacement.reserved);
    let addresses = facts.ledger.joiner_addresses().iter().chain(replacements);
    several(
        addresses
            .filter(|address| holds_dead_joiner(facts, **address) || will_be_taught_again(facts, **address))
            .map(|address| end_gossip(facts, *address).needing([Need::Survey])),
    )
}

/// Whether some member knows a node at `address`, and all that do know it as a silent joiner.
fn holds_dead_joiner(facts: &Facts, address: IpAddr) -> bool {
    let mut there = facts.peers().filter(|peer| peer.address == address).peekable();
    there.peek().is_some() && there.all(|peer| peer.state == PeerState::Joining && !peer.alive && !peer.owner)
}

/// Someone else's nodes can teach it to all our members at once, so that no survey shows these disagreeing.
fn will_be_taught_again(facts: &Facts, address: IpAddr) -> bool {
    facts.cluster.pins.guest
        && facts.ledger.pending.contains(&WorkKind::Assassinate.within(address.to_string()))
        && !facts.goal.unsupported.contains(&OperationKind::Assassinate)
        && facts.peers().all(|peer| peer.address != address)
}

fn end_gossip(facts: &Facts, address: IpAddr) -> Flow {
    let (work, is_barred) =
        (WorkKind::Assassinate.within(address.to_string()), facts.ledger.barred_addresses.contains(&address));
    if facts.ledger.pending.has(WorkKind::Quarantine) && holds_dead_joiner(facts, address) {
        let reason = format!("the node at {address} that did not finish joining is not forgotten after all");
        return record(facts, reason, |ledger| {
            ledger.pending.clear(WorkKind::Quarantine);
            if !ledger.pending.contains(&work) {
                ledger.note_attempt(work, facts.seen.now);
            }
        });
    }
    let news = format!("the members keep telling each other of a node at {address} that did not finish joining");
    if is_barred && facts.goal.unsupported.contains(&OperationKind::Assassinate) {
        return refuse(
            BlockReason::UnknownMember,
            format!("{news}; run `nodetool assassinate {address}` on any member"),
        );
    }
    // A member that still knows it would stop gossiping for a ring delay, and announce that its host ID has left.
    let has_forgotten = |known: &&Known| {
        known.is_living() && known.view().is_some_and(|ring| ring.peers.iter().all(|peer| peer.address != address))
    };
    let Some(via) = facts.members.iter().find(has_forgotten) else { return Continue(()) };
    let Some(attempt) = facts.ledger.pending.attempt(&work) else {
        let reason = format!("{} has forgotten the node at {address} that did not finish joining", via.slot);
        return record(facts, reason, |ledger| _ = ledger.note_attempt(work, facts.seen.now));
    };
    if facts.seen.now < attempt.at.after(GRACE) || facts.is_running(&work) {
        return Continue(());
    }
    // The members would ignore a node that started there just before or after.
    if !is_barred {
        return record(facts, news, |ledger| ledger.barred_addresses.push(address));
    }
    let is_vacant = facts.seen.pods.values().all(|pod| pod.address != Some(address));
    let may_start = |slot: &&Slot| facts.ledger.set_aside.iter().all(|replacement| replacement.slot != **slot);
    if !is_vacant || facts.new_nodes().filter(may_start).any(|slot| facts.launcher(slot).is_none()) {
        return Continue(());
    }
    // Sent late, this could strike a node that has started at that address since.
    let (call, requires) = (Operation::Assassinate(address).into(), vec![Precondition::NobodyAt(address)]);
    call_all(facts, news, [Request { work, to: via, call, requires }])
}

//! Which members are due to be replaced, and whether the ring can do without them.

use std::ops::ControlFlow::Continue;

use super::enter;
use crate::{
    Block, BlockReason, HostId, Ledger, RackId, RackSizes, SYSTEM_AUTH, Slot,
    facts::{Facts, Known},
    observation::PodView,
    proposal::{Flow, Need, Outcome, Propose, keyspaces, propose, record, several},
    replication::{is_system, last_copy},
    task::Chore,
};

pub(super) fn due_members(facts: &Facts) -> Flow {
    let asked = facts.open_tasks().filter_map(|(task, _)| {
        let Chore::Replace { host, .. } = task.chore else { return None };
        Some((facts.member(host)?, true))
    });
    let has_data = facts.members.iter().any(|known| !known.is_emptied());
    let emptied = facts.members.iter().filter(|known| has_data && known.is_emptied()).map(|known| (known, false));
    // A leaver's empty volume may be the user's word that it has left.
    let due = asked.chain(emptied).filter(|(known, _)| !facts.ledger.has_left(known.slot));
    several(due.map(|(known, is_asked)| begin(facts, known, is_asked)))
}

/// Why the host that was in `slot` must not be replaced.
pub(super) fn objection(facts: &Facts, slot: &Slot, host: HostId) -> Flow<Option<Block>> {
    // A member that has left holds nothing any more.
    let holders = facts.others(Some(slot)).filter(|known| !facts.ledger.has_left(known.slot));
    let mut lost: RackSizes = holders.clone().filter(|known| facts.is_lost(known)).map(|one| one.slot).collect();
    let mut all: RackSizes = holders.map(|known| known.slot).collect();
    for given_up in facts.ledger.replacement_slots().filter(|other| *other != slot).chain([slot]) {
        lost.add(&given_up.rack);
        all.add(&given_up.rack);
    }
    let refusal = |message| Continue(Some(Block::new(BlockReason::LastReplica, message)));
    if lost.total() >= all.total() {
        return refusal(format!("{slot} cannot be replaced, since no other member has data; restore a volume"));
    }
    let is_accepted = facts.open_tasks().any(|(task, _)| task.chore == Chore::Replace { host, accept_data_loss: true });
    if is_accepted || !facts.members.iter().any(Known::is_living) {
        return Continue(None);
    }
    let way_out = match lost.total() {
        1 => format!("a `replace` task that has `hostId: {host}` and `acceptDataLoss: true`"),
        _ => format!("a `removenode` task for each lost member, such as host {host}"),
    };
    // Someone else's nodes are sources too. Their racks are unknown, so the worst case is that they share one.
    for (peer, datacenter) in facts.foreigners().filter_map(|peer| Some((peer, peer.datacenter.clone()?))) {
        let rack = RackId::new(datacenter, "");
        all.add(&rack);
        if !peer.alive {
            lost.add(&rack);
        }
    }
    match last_copy(keyspaces(facts)?, facts.cluster.pins.authentication, &all, slot, &lost) {
        None => Continue(None),
        Some(keyspace) if is_system(keyspace) && &**keyspace != SYSTEM_AUTH => refusal(format!(
            "Cassandra would find no copy of part of {keyspace} for {slot}, and refuse to start; give that keyspace \
             more replicas, or go on with {way_out}"
        )),
        Some(keyspace) => refusal(format!(
            "{slot} may hold the only copy of part of keyspace {keyspace}, so it is not replaced; restore a volume, or \
             accept the loss with {way_out}"
        )),
    }
}

fn begin(facts: &Facts, known @ &Known { slot, host, member, claims, .. }: &Known, is_asked: bool) -> Flow {
    if let Some(block) = objection(facts, slot, host)? {
        // Only a view tells of the copies that someone else holds.
        return propose(Outcome::Refuse(block)).needing(facts.cluster.pins.guest.then_some(Need::Survey));
    }
    // A member that serves is taken down by choice, so everything else comes first.
    let is_calm =
        facts.is_steady() && facts.ledger.change.is_none() && !facts.members.iter().any(|one| facts.is_lost(one));
    // One that is silent only to us does not go before another replacement either.
    let is_silent = known.node.is_none() && !known.pod.is_some_and(PodView::is_gated);
    let may_serve = facts.ledger.replacement().is_some() && is_silent && facts.is_alive(host);
    if (known.serves() || may_serve) && !is_calm {
        return Continue(());
    }
    let why = if known.is_emptied() { "its volume is empty" } else { "a task asks for it" };
    let give_up = |ledger: &mut Ledger| {
        ledger.retire(slot);
        if ledger.leaver() == Some(slot) {
            ledger.end_change();
        }
        // An empty data volume is used as it is. It may be a mount that is missing, over a disk that is not.
        if is_asked {
            ledger.discard(claims.iter().map(|claim| &claim.uid).chain(member.claims.values()));
        }
        enter(slot, host, member.address, Vec::new())(ledger);
    };
    let step = match facts.living_views().iter().any(|ring| ring.has_owner(host)) {
        true => record(facts, format!("giving up host {host} in {slot}: {why}"), give_up),
        false => Continue(()),
    };
    let by_choice = [Need::Idle, Need::Health(None)].into_iter().filter(|_| known.serves());
    step.needing(by_choice.chain([Need::LivingViews, Need::Sources(host), Need::NoStreams]))
}

//! Adds one node: a pod first, then a ticket, then the ring's word that it has joined.
//!
//! A join is `Recorded`, and then `Ticketed`. Until its ticket it can be `Abandoned`.

use std::ops::ControlFlow::Continue;

use ringwright_pod::{Grant, Role, Volume};
use ringwright_vocabulary::remember;

use super::shared::{
    GOSSIP_ROUNDS, await_empty_volume, await_own_claims, await_pod, discard_commit_log, end_change, is_last_pod, pause,
    remove_pod, start_over,
};
use crate::{
    HostId, Keyspaces, Ledger, Replication, SYSTEM_AUTH, Slot,
    facts::Facts,
    ledger::{Change, Join, JoinPhase, Member, WorkKind},
    observation::{ClaimView, Mode, PeerState, PodView, RING_DELAY},
    proposal::{Flow, Need, Propose, act, keyspaces, record, wait},
    replication::{Reach, roles_factor, user_keyspaces},
    topology::{allocation_factor, hole, next_to_join},
};

pub fn begin(facts: &Facts) -> Flow {
    let Some(slot) = next_to_join(facts.ledger, &facts.target).filter(|_| facts.may_resize()) else {
        return Continue(());
    };
    if facts.has_leftovers(&slot) {
        return wait(format!("waiting for the claims of the last {slot} to go"));
    }
    let add = || {
        // Without the keyspaces, the target has not been checked.
        if !facts.members.is_empty() {
            keyspaces(facts)?;
        }
        let spare = facts.claims(&slot).iter().map(|claim| claim.uid.clone()).collect();
        let join = Join { spare, ..Join::new(slot.clone(), JoinPhase::Recorded) };
        record(facts, format!("adding {slot}"), |ledger| ledger.change = Some(Change::Join(join)))
    };
    add().on_the_same_look().needing([Need::Room, Need::Idle, Need::Health(None), Need::ForeignersUp])
}

/// Takes on a join that a lost ledger knew of.
pub fn notice(facts: &Facts) -> Flow {
    let mut vacant = facts.vacant_pods().filter(|_| facts.ledger.change.is_none());
    let Some((slot, _)) = vacant.find(|(_, pod)| facts.role(pod) == Some(Role::Joining)) else { return Continue(()) };
    let join = Join::new(slot.clone(), JoinPhase::Ticketed);
    record(facts, format!("{slot} had begun to join"), |ledger| ledger.change = Some(Change::Join(join)))
}

pub fn go_on(facts: &Facts) -> Flow {
    let Some(join @ Join { slot, .. }) = facts.ledger.join() else { return Continue(()) };
    match join.phase {
        JoinPhase::Abandoned => clear_away(facts, join),
        JoinPhase::Recorded if is_unwanted(facts, slot) => {
            let reason = format!("{slot} is not wanted as it is, and was never allowed to start");
            record(facts, reason, enter(JoinPhase::Abandoned))
        }
        JoinPhase::Recorded | JoinPhase::Ticketed => prepare(facts, join),
    }
}

/// Keeps a joiner whose ticket is recorded from starting after all: the kubelet may be slow, or a deposed leader late.
pub fn hold(facts: &Facts) -> Flow {
    let is_gated = |join: &&Join| facts.launcher(&join.slot).is_some_and(|(pod, _)| pod.is_gated());
    let Some(Join { slot, phase: JoinPhase::Ticketed, .. }) = facts.ledger.join().filter(is_gated) else {
        return Continue(());
    };
    if matches!(facts.grant(slot), Some(Grant::Join { .. })) {
        return wait(format!("waiting for {slot}, which has leave to join"));
    }
    let hold = facts.ticket(slot, Grant::Hold { after: facts.ledger.last_start });
    hold.map_or(Continue(()), |hold| act(facts, format!("{slot} has to wait with its join"), hold))
}

fn edit(change: impl FnOnce(&mut Join)) -> impl FnOnce(&mut Ledger) {
    |ledger| {
        if let Some(Change::Join(join)) = &mut ledger.change {
            change(join);
        }
    }
}

fn enter(phase: JoinPhase) -> impl FnOnce(&mut Ledger) {
    edit(move |join| join.phase = phase)
}

fn is_unwanted(facts: &Facts, slot: &Slot) -> bool {
    let has = facts.sizes.in_rack(&slot.rack);
    let fills_hole = || facts.may_resize() && hole(facts.ledger, &facts.target).as_ref() == Some(slot);
    // A claim cannot be edited, so a corrected size or class takes new ones.
    (has >= facts.target.in_rack(&slot.rack) && !fills_hole()) || (has == 0 && facts.has_other_storage(&slot.rack))
}

fn clear_away(facts: &Facts, Join { slot, spare, .. }: &Join) -> Flow {
    remove_pod(facts, slot)?;
    // Unused claims are known only from a look, which should be as late as can be.
    let is_unused = |claim: &&ClaimView| !spare.contains(&claim.uid) && !facts.ledger.discarded.contains(&claim.uid);
    match facts.claims(slot).iter().find(is_unused).filter(|_| is_last_pod(facts, slot)) {
        Some(claim) => record(facts, format!("{} was never used", claim.name), |ledger| ledger.discard([&claim.uid])),
        None => end_change(facts, slot),
    }
}

fn prepare(facts: &Facts, Join { slot, phase, addresses, .. }: &Join) -> Flow {
    let Some((pod, launcher)) = facts.launcher(slot) else { return await_pod(facts, slot) };
    let (is_ticketed, is_resumed) = (*phase == JoinPhase::Ticketed, facts.role(pod) == Some(Role::Joining));
    if is_resumed && !is_ticketed {
        return record(facts, format!("{slot} had begun to join"), enter(JoinPhase::Ticketed));
    }
    if is_resumed && launcher.started.is_some() {
        return follow(facts, slot, pod);
    }
    // Before a ticket, a commit log can only be somebody else's.
    if is_ticketed && launcher.volume == Volume::OnlyCommitLog {
        discard_commit_log(facts, slot)?;
    }
    if !is_resumed && launcher.volume != Volume::Empty {
        return await_empty_volume(facts, slot, pod);
    }
    await_own_claims(facts, slot, pod)?;
    if matches!(facts.grant(slot), Some(Grant::Found { .. } | Grant::Join { .. })) {
        let why = launcher.waiting.as_ref().filter(|_| is_resumed).map(|why| format!(": {why}"));
        return wait(format!("{slot} is starting{}", why.unwrap_or_default()));
    }
    // It had joined before its volume was emptied, and is replaced like any member.
    if let Some(peer) = facts.stranger().filter(|peer| !is_resumed && !peer.alive && addresses.contains(&peer.address))
    {
        let member = Member { address: Some(peer.address), ..Member::new(peer.host) };
        return take_in(facts, slot, pod, &member, facts.hosts().to_vec());
    }
    // The roster has the address before Cassandra uses it, so that no member can start there afterwards.
    if let Some(address) = pod.address.filter(|address| !addresses.contains(address)) {
        let reserve = edit(|join| remember(&mut join.addresses, address));
        return record(facts, format!("{slot} will join at {address}"), reserve);
    }
    // The node may have joined just before its volume was emptied. If so the members soon say, and it is not started again.
    if !is_resumed && pod.ticket.is_some() {
        let reason = format!("the volume of {slot} is empty although it had leave to join");
        pause(facts, WorkKind::RetryJoin, GOSSIP_ROUNDS, reason)?;
    }
    // If it finished joining before it stopped, it is a replica that is down, and must not wait for anything.
    let has_finished = is_resumed
        && facts.stranger().is_some_and(|peer| facts.ledger.dead_member.is_none() || addresses.contains(&peer.address));
    if has_finished {
        return give_ticket(facts, slot);
    }
    let admit = || {
        // A node that streamed while the members still ignored its address would miss the writes of that time.
        if (is_resumed || pod.ticket.is_some() || addresses.len() > 1) && !facts.members.is_empty() {
            let reason = format!("{slot} tries again once the quarantine of its last try is over");
            pause(facts, WorkKind::Quarantine, RING_DELAY, reason)?;
        }
        give_ticket(facts, slot).needing([Need::ClosedBudget])
    };
    admit()
        .needing([Need::CoolDown(slot.clone()), Need::Balancers, Need::Idle, Need::Health(None), Need::ForeignersUp])
        .needing([Need::Grown(slot.clone())])
}

fn give_ticket(facts: &Facts, slot: &Slot) -> Flow {
    let allocation_factor = allocation_factor(&facts.sizes, &facts.target, &slot.rack, facts.seen.keyspaces.as_deref());
    let seeds = facts.seeds();
    let (grant, reason) = if facts.members.is_empty() && facts.cluster.pins.guest {
        (Grant::Join { seeds, allocation_factor }, format!("{slot} joins the ring of the extra seeds"))
    } else if facts.members.is_empty() {
        (Grant::Found { allocation_factor }, format!("{slot} founds the ring"))
    } else if seeds.is_empty() {
        return wait(format!("waiting for a member that {slot} can contact"));
    } else {
        let (has, wanted) = (facts.sizes.in_rack(&slot.rack), facts.target.in_rack(&slot.rack));
        (Grant::Join { seeds, allocation_factor }, format!("{slot} joins: its rack has {has} of {wanted} node(s)"))
    };
    let Some(ticket) = facts.ticket(slot, grant) else { return wait(format!("{slot} is starting")) };
    act(facts, reason, ticket).recording(enter(JoinPhase::Ticketed)).recording(|ledger| {
        ledger.pending.clear(WorkKind::Quarantine);
        ledger.last_start = Some(facts.seen.now);
    })
}

fn follow(facts: &Facts, slot: &Slot, pod: &PodView) -> Flow {
    let node = pod.node.as_ref();
    if node.is_some_and(|node| node.mode == Mode::JoiningFailed) {
        return start_over(facts, slot, pod, WorkKind::RetryJoin).needing([Need::AllViews(None), Need::ForeignersUp]);
    }
    let Some(host) = node.filter(|node| node.mode == Mode::Normal && node.serving).and_then(|node| node.host) else {
        return wait(format!("{slot} is joining")).needing([Need::ClosedBudget]);
    };
    let accepted = facts.views.iter().all(|(_, ring)| ring.has_owner(host) && ring.shows(host, PeerState::Normal));
    if !accepted || (facts.views.is_empty() && !facts.members.iter().all(|known| facts.is_lost(known))) {
        return wait(format!("waiting for the members to see that {slot} has joined"));
    }
    take_in(facts, slot, pod, &Member::new(host), donors(facts, slot, keyspaces(facts)?))
}

fn take_in(facts: &Facts, slot: &Slot, pod: &PodView, member: &Member, donors: Vec<HostId>) -> Flow {
    record(facts, format!("{slot} has joined as host {}", member.host), |ledger| {
        ledger.welcome(slot, facts.refreshed(facts.claims(slot), pod, member));
        ledger.pending.owe(WorkKind::Cleanup, donors);
        // A cleanup that began before this join cannot have dropped what the join took over.
        ledger.pending.start_afresh(WorkKind::Cleanup);
        ledger.end_change();
    })
}

/// The members that may have given up ranges to `joiner`.
fn donors(facts: &Facts, joiner: &Slot, keyspaces: &Keyspaces) -> Vec<HostId> {
    let mut with = facts.sizes.clone();
    with.add(&joiner.rack);
    // The roles are about to be replicated to the new node too, which gives back what it took of them.
    let datacenter = &joiner.rack.datacenter;
    let roles = keyspaces.get(SYSTEM_AUTH).filter(|_| facts.cluster.pins.authentication).map(|current| {
        let eventual = roles_factor(current.factor(datacenter), with.in_datacenter(datacenter));
        Replication::per_datacenter([(datacenter.clone(), eventual)])
    });
    let replications = user_keyspaces(keyspaces).map(|(_, replication)| replication).chain(&roles);
    let reach = replications.map(|replication| Reach::of(replication, &with, joiner)).max().unwrap_or(Reach::Nobody);
    facts.members.iter().filter(|known| reach.covers(joiner, &known.slot.rack)).map(|known| known.host).collect()
}

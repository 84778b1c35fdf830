//! Founds a new ring with all its nodes at once.
//!
//! | Phase | What happens | What ends it |
//! |---|---|---|
//! | `Recorded` | Every node gets a pod | Each launcher has a volume of its own that holds no data |
//! | `Planned` | Each runs Cassandra on loopback, and writes the whole ring into it | Each says that it is ready |
//! | `Starting` | They are members, and start as after a stop of the cluster | Each serves, or one is in trouble |
//!
//! So no node ever knows a part of the ring, or lets a client in before that is whole. Until `Starting`, any edit that
//! asks for other nodes has it `Abandoned` and begun again.

use std::{ops::ControlFlow::Continue, sync::Arc};

use ringwright_pod::{Founder, Grant, Role, Volume};

use super::shared::{await_empty_volume, await_own_claims, await_pod, discard_commit_log};
use crate::{
    HostId, Ledger, SYSTEM_REPLICAS, Slot,
    balance::{self, Draws},
    facts::{Facts, Known},
    ledger::{Founding, FoundingPhase as Phase, Member, WorkKind},
    observation::{PodView, trouble},
    proposal::{Flow, Outcome, Propose, act, propose, record, wait},
    step::Action,
};

/// They all have to fit into the ledger and the roster. Further nodes join in turn.
const MOST_TOKENS: usize = 8192;

/// Where this has none, the first node founds the ring alone.
fn tokens_per_node(facts: &Facts) -> Option<usize> {
    let pins = &facts.cluster.pins;
    let is_murmur3 = pins.settings.get("partitioner").is_none_or(|name| name.ends_with("Murmur3Partitioner"));
    let count = pins.settings.get("num_tokens").map_or(Some(16), |count| count.parse().ok());
    count.filter(|count| *count > 0 && is_murmur3 && !pins.guest && facts.goal.cool_down.is_zero())
}

fn wanted(facts: &Facts) -> Vec<Slot> {
    let racks = facts.target.racks();
    let mut slots: Vec<_> = racks.flat_map(|(rack, size)| (0..size).map(|ordinal| rack.slot(ordinal))).collect();
    slots.sort_by_key(|slot| slot.ordinal);
    slots.truncate(tokens_per_node(facts).map_or(0, |count| MOST_TOKENS / count));
    slots.sort();
    slots
}

fn enter(phase: Phase) -> impl FnOnce(&mut Ledger) {
    |ledger| {
        if let Some(founding) = &mut ledger.founding {
            founding.phase = phase;
        }
    }
}

pub fn begin(facts: &Facts) -> Flow {
    let is_new = !facts.ledger.may_hold_data() && !facts.ledger.is_changing();
    let Some(slots) = is_new.then(|| wanted(facts)).filter(|slots| !slots.is_empty()) else { return Continue(()) };
    if let Some((slot, _)) = facts.leftovers().next() {
        return wait(format!("waiting for the claims of the last {slot} to go"));
    }
    let spare = slots.iter().flat_map(|slot| facts.claims(slot)).map(|claim| claim.uid.clone()).collect();
    record(facts, format!("founding a ring of {} node(s)", slots.len()), |ledger| {
        ledger.founding = Some(Founding { slots, spare, phase: Phase::Recorded });
    })
    .on_the_same_look()
}

pub fn go_on(facts: &Facts) -> Flow {
    let Some(founding @ Founding { slots, phase, .. }) = &facts.ledger.founding else { return Continue(()) };
    match phase {
        Phase::Starting => await_members(facts),
        _ if !facts.members.is_empty() || facts.ledger.change.is_some() => {
            record(facts, "the ring has been founded already", |ledger| ledger.founding = None)
        }
        Phase::Abandoned => clear_away(facts, founding),
        _ if *slots != wanted(facts) || slots.iter().any(|slot| facts.has_other_storage(&slot.rack)) => {
            // A ledger that was restored may be from before the ring started, which only the volumes can tell.
            let is_unread = |pod: &PodView| pod.launcher.is_none() && pod.problem.is_none();
            let is_made = |slot: &Slot| facts.seen.racks.get(&slot.rack).is_some_and(|rack| rack.problem.is_none());
            let mut used = slots.iter().filter(|slot| matches!(phase, Phase::Planned(_)) && is_made(slot));
            match used.find(|slot| facts.seen.pods.get(slot).is_none_or(is_unread)) {
                Some(slot) => await_pod(facts, slot),
                None => {
                    record(facts, "the new ring is not wanted as it is, and never started", enter(Phase::Abandoned))
                }
            }
        }
        Phase::Recorded => {
            slots.iter().try_for_each(|slot| await_volume(facts, slot))?;
            record(facts, "the founders get their tokens", enter(Phase::Planned(plan(facts, slots))))
        }
        Phase::Planned(founders) => prepare(facts, founders),
    }
}

fn await_volume(facts: &Facts, slot: &Slot) -> Flow {
    let Some((pod, launcher)) = facts.launcher(slot).filter(|(pod, _)| pod.address.is_some()) else {
        return await_pod(facts, slot);
    };
    // Before a ticket, a commit log can only be somebody else's.
    if launcher.volume == Volume::OnlyCommitLog && facts.ledger.founders().is_some() {
        discard_commit_log(facts, slot)?;
    }
    if launcher.volume != Volume::Empty && !matches!(facts.role(pod), Some(Role::Founding(_))) {
        return await_empty_volume(facts, slot, pod);
    }
    await_own_claims(facts, slot, pod)
}

fn plan(facts: &Facts, slots: &[Slot]) -> Arc<[Founder]> {
    let mix = |seed: u64, byte: u8| Draws(seed ^ u64::from(byte)).bits();
    let mut draws = Draws(facts.cluster.id.to_string().bytes().fold(facts.seen.now.0, mix));
    let tokens = balance::tokens(slots, tokens_per_node(facts).unwrap_or(0), &mut draws);
    let founder = |(slot, tokens): (&Slot, _)| {
        let host = HostId::from_random((u128::from(draws.bits()) << 64) | u128::from(draws.bits()));
        Some(Founder {
            slot: slot.clone(),
            host,
            address: facts.seen.pods.get(slot)?.address?,
            tokens,
            planned: facts.seen.now,
        })
    };
    slots.iter().zip(tokens).filter_map(founder).collect()
}

fn prepare(facts: &Facts, founders: &[Founder]) -> Flow {
    founders.iter().try_for_each(|founder| await_volume(facts, &founder.slot))?;
    let is_ready = |founder: &&Founder| {
        facts.seen.pods.get(&founder.slot).and_then(|pod| facts.role(pod)) == Some(Role::Founding(Some(founder.host)))
    };
    let mut due = founders.iter().filter(|founder| !is_ready(founder));
    if let Some(tickets) = facts.tickets(due.clone().map(|one| (&one.slot, Grant::Prepare { host: one.host }))) {
        return act(facts, format!("{} node(s) found the ring together", founders.len()), tickets);
    }
    if let Some(Founder { slot, .. }) = due.next() {
        return wait(format!("waiting for {slot} to be ready to start: {}", trouble(facts.seen.pods.get(slot))));
    }
    record(facts, "every founder knows the whole ring, and is a member", |ledger| {
        for (founder, pod) in founders.iter().filter_map(|one| Some((one, facts.seen.pods.get(&one.slot)?))) {
            let member = Member { address: Some(founder.address), ..Member::new(founder.host) };
            ledger.welcome(&founder.slot, facts.refreshed(facts.claims(&founder.slot), pod, &member));
        }
        enter(Phase::Starting)(ledger);
        if facts.cluster.pins.authentication {
            // Every node has the first roles, so no replica needs a repair, and the others have to drop them.
            ledger.logins.replication = Some(Founder::system_replication(founders));
            let has_spare = |one: &&Founder| facts.target.in_datacenter(&one.slot.rack.datacenter) > SYSTEM_REPLICAS;
            ledger.pending.owe(WorkKind::Cleanup, founders.iter().filter(has_spare).map(|founder| founder.host));
        }
    })
}

fn await_members(facts: &Facts) -> Flow {
    let is_in_trouble = |known: &Known| {
        facts.is_lost(known) || known.pod.is_some_and(|pod| pod.problem.is_some()) || !facts.obstacles.is_empty()
    };
    match facts.members.iter().find(|known| !known.is_up()).filter(|_| !facts.members.iter().any(is_in_trouble)) {
        Some(Known { slot, pod, .. }) => wait(format!("{slot} is starting: {}", trouble(*pod))),
        None => record(facts, "the ring has been founded", |ledger| ledger.founding = None),
    }
}

fn clear_away(facts: &Facts, Founding { slots, spare, .. }: &Founding) -> Flow {
    if let Some(slot) = slots.iter().find(|slot| facts.seen.racks.get(&slot.rack).is_some_and(|set| set.replicas > 0)) {
        let none = Action::ScaleRack { rack: slot.rack.clone(), replicas: 0 };
        return act(facts, format!("removing the pods of rack {}", slot.rack), none);
    }
    let claims = slots.iter().flat_map(|slot| facts.claims(slot));
    let mut unused = claims.filter(|claim| !spare.contains(&claim.uid) && !claim.terminating);
    // The ledger remembers only so many claims, so each is deleted before the next is recorded.
    match unused.next() {
        _ if facts.leftovers().any(|(_, claim)| !claim.terminating) => {
            propose(Outcome::Queue("waiting for unused claims to be deleted".to_owned()))
        }
        Some(claim) => record(facts, format!("{} was never used", claim.name), |ledger| ledger.discard([&claim.uid])),
        None => record(facts, "the new ring is gone", |ledger| ledger.founding = None),
    }
}

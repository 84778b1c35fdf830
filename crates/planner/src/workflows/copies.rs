//! Holds volumes that may be copies of another cluster's, and at the user's word makes them a ring of their own.

use std::ops::ControlFlow::Continue;

use ringwright_pod::{Grant, Marker};

use super::shared::recreate;
use crate::{
    BlockReason, Name, Slot,
    facts::Facts,
    ledger::{Change, Member},
    proposal::{Flow, Outcome, act, halt, propose, record, wait},
};

pub fn hold(facts: &Facts) -> Flow {
    let loose = facts.members.iter().filter(|known| facts.runs_a_copy(known));
    if let Some((slot, pod)) =
        loose.filter_map(|known| Some((known.slot, known.pod?))).min_by_key(|(_, pod)| pod.terminating)
    {
        return match pod.terminating {
            true => wait(format!("{slot} may be a copy, and is stopping")),
            false => recreate(facts, format!("{slot} may be a copy, and needs a launcher that holds it"), slot, pod),
        };
    }
    if let Some((slot, marker)) = facts.seen.pods.iter().find_map(|(slot, pod)| Some((slot, facts.possible_copy(pod)?)))
    {
        return await_word(facts, slot, marker);
    }
    let due: Vec<_> = facts.seen.pods.iter().filter(|(_, pod)| facts.awaits_separation(pod)).collect();
    let Some(&(first, pod)) = due.first() else { return Continue(()) };
    let mut datacenters: Vec<Name> = facts.seen.racks.keys().map(|rack| rack.datacenter.clone()).collect();
    datacenters.dedup();
    let grant = Grant::Separate { datacenters };
    if let Some((slot, ticket)) = due.iter().find_map(|(slot, _)| Some((slot, facts.ticket(slot, grant.clone())?))) {
        return act(facts, format!("{slot} forgets the ring that it was copied from"), ticket);
    }
    match &pod.problem {
        Some(problem) => propose(Outcome::Halt(facts.cannot_start(first, problem))),
        None => wait(format!("{first} is forgetting the ring that it was copied from")),
    }
}

fn await_word(facts: &Facts, slot: &Slot, marker: &Marker) -> Flow {
    let uid = &facts.goal.source.uid;
    // With them, it would join the ring that its original is in.
    let has_seeds = !facts.goal.extra_seeds.is_empty();
    if facts.goal.separate_copy.as_ref() == Some(uid) && !facts.held && !has_seeds {
        return record(facts, "the copy becomes a ring of its own", |ledger| {
            ledger.cluster = Some(facts.cluster.separated(uid.clone()));
            ledger.members.values_mut().for_each(|member| *member = Member::new(member.host));
            ledger.extra_seeds.clear();
            ledger.balancers.clear();
            // Their resources may not have been copied, which is no deletion.
            ledger.roles.values_mut().for_each(|role| role.created = false);
            if let Some(Change::Join(join)) = &mut ledger.change {
                join.addresses.clear();
            }
        });
    }
    let place = marker.home.as_ref().map_or("somewhere that it does not name".to_owned(), |home| {
        format!("by cluster {} of namespace {}, under another service account or name", home.cluster, home.namespace)
    });
    let seeds = if has_seeds { "remove spec.extraSeeds and " } else { "" };
    let message = format!(
        "the volume of {slot} was last used {place}, so it may be a copy, and nothing starts; to run these volumes as a \
         ring of their own, {seeds}set spec.separateCopy to \"{uid}\""
    );
    halt(BlockReason::CopiedVolumes, message)
}

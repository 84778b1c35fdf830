//! Grows volumes in place, brings back the members that a full one had stopped, and deletes those that are discarded.

use std::ops::ControlFlow::Continue;

use ringwright_pod::DATA_VOLUME;

use super::shared::recreate;
use crate::{
    RackGoal, RackId, Slot,
    capacity::{DiskUse, full_claim, size},
    facts::{Facts, Known},
    ledger::{Work, WorkKind},
    observation::{ClaimView, Write},
    proposal::{Flow, Propose, act, record, several, wait},
    step::{Action, Discarded},
};

pub fn grow(facts: &Facts) -> Flow {
    let can_grow =
        |rack: &&RackId| !facts.held && facts.seen.racks.contains_key(rack) && facts.impossible_storage(rack).is_none();
    let racks = facts.sizes.racks().map(|(rack, _)| rack).filter(can_grow);
    // One rack's wait stands for all.
    let mut is_told = facts.ledger.stopped;
    let as_stated = racks.filter_map(|rack| Some(grow_rack(facts, rack, facts.goal.rack(rack)?, &mut is_told)));
    several(as_stated.chain([grow_unasked(facts)]))
}

/// One refusal stands for all, since the claims share a storage class.
fn is_refused(facts: &Facts) -> bool {
    facts
        .seen
        .refused
        .iter()
        .any(|(write, _)| matches!(write, Write::Claim(uid) if !facts.ledger.discarded.contains(uid)))
}

fn data_claim(claims: &[ClaimView]) -> Option<&ClaimView> {
    claims.iter().find(|claim| &*claim.volume == DATA_VOLUME && !claim.terminating)
}

/// The largest data volume in the datacenter, as far as the volume in `slot` may grow by itself.
fn size_of_peers(facts: &Facts, slot: &Slot) -> Option<u64> {
    let limit = facts.goal.rack(&slot.rack)?.volume_limit?;
    let peers = facts.members.iter().filter(|known| known.slot.rack.datacenter == slot.rack.datacenter);
    Some(peers.filter_map(|known| Some(data_claim(known.claims)?.requested)).max()?.min(limit))
}

/// A new node streams nothing into a volume that is smaller than its peers have needed.
pub fn await_growth(facts: &Facts, slot: &Slot) -> Flow {
    let is_small = |claim: &&ClaimView| claim.capacity.is_some_and(|has| Some(has) < size_of_peers(facts, slot));
    data_claim(facts.claims(slot)).filter(is_small).map_or(Continue(()), waiting_for)
}

fn waiting_for(claim: &ClaimView) -> Flow {
    wait(format!("waiting for claim {} to grow (if that lasts, its events say why)", claim.name))
}

/// Only the claim changes. A new node starts with the size in the spec, and is first brought to that of its peers.
fn grow_unasked(facts: &Facts) -> Flow {
    let due = |slot: &Slot| {
        let limit = facts.goal.rack(&slot.rack)?.volume_limit.filter(|_| !facts.held && !is_refused(facts))?;
        let claim = data_claim(facts.claims(slot)).filter(|claim| !facts.ledger.discarded.contains(&claim.uid))?;
        let capacity = claim.capacity.filter(|capacity| *capacity >= claim.requested)?;
        let disk = facts.launcher(slot).and_then(|(_, launcher)| DiskUse::of(facts.claims(slot), launcher));
        let filling = disk.and_then(|disk| Some((disk.growth(capacity)?, format!("it is {}% full", disk.percent()))));
        let like_peers = || Some((size_of_peers(facts, slot)?, "its peers have grown".to_owned()));
        let (bytes, why) = filling.or_else(|| facts.is_new_node(slot).then(like_peers).flatten())?;
        let bytes = Some(bytes.min(limit)).filter(|bytes| *bytes > capacity)?;
        let reason = format!("the data volume of {slot} grows to {}, since {why}", size(bytes));
        Some(act(facts, reason, Action::ExpandClaim { slot: slot.clone(), claim: claim.clone(), bytes }))
    };
    facts.ledger.slots().find_map(due).unwrap_or(Continue(()))
}

fn grow_rack(facts: &Facts, rack: &RackId, wanted: &RackGoal, is_told: &mut bool) -> Flow {
    let slots = facts.seen.claims.range(rack.slot(0)..rack.slot(facts.pods_needed(rack)));
    let claims = slots.flat_map(|(slot, claims)| claims.iter().map(move |claim| (slot, claim)));
    let size_for = |claim: &ClaimView| {
        wanted.volumes.get(&claim.volume).copied().filter(|bytes| {
            !claim.terminating && claim.capacity.is_some_and(|has| has < *bytes || claim.requested < *bytes)
        })
    };
    let small: Vec<_> = claims.filter_map(|(slot, claim)| Some((slot, claim, size_for(claim)?))).collect();
    match (small.iter().find(|(_, claim, bytes)| claim.requested < *bytes), small.first()) {
        (Some(_), _) if is_refused(facts) => Continue(()),
        (Some(&(slot, claim, bytes)), _) => {
            let reason = format!("volume `{}` of {slot} grows to {}", claim.volume, size(bytes));
            act(facts, reason, Action::ExpandClaim { slot: slot.clone(), claim: claim.clone(), bytes })
        }
        (None, Some(_)) if std::mem::replace(is_told, true) => Continue(()),
        (None, Some((_, claim, _))) => waiting_for(claim),
        // Until then, a size that the driver cannot deliver can still be taken back.
        (None, None) => renew_claim_templates(facts, rack, wanted),
    }
}

/// They cannot be edited. The StatefulSet that takes this one's place must give the pods nothing else that is new.
fn renew_claim_templates(facts: &Facts, rack: &RackId, wanted: &RackGoal) -> Flow {
    let Some(view) = facts.seen.racks.get(rack).filter(|_| facts.has_other_storage(rack)) else { return Continue(()) };
    let is_quiet = facts.is_steady() && facts.ledger.change.is_none() && view.replicas == facts.pods_needed(rack);
    if !is_quiet || wanted.revision != view.revision || facts.refusal(&Write::Rack(rack.clone())).is_some() {
        return Continue(());
    }
    let reason = format!("rack {rack} gets claim templates of the new size");
    if view.terminating { wait(reason) } else { act(facts, reason, Action::ReleaseRack(rack.clone())) }
}

/// Cassandra stops serving when its disk is full, and does not start again by itself.
pub fn restart_with_room(facts: &Facts) -> Flow {
    let stopped_run = |known: &Known| {
        let (_, launcher) = facts.launcher(known.slot).filter(|(pod, _)| !pod.is_gated() && !known.serves())?;
        Some((
            WorkKind::RestartWithRoom.within(&launcher.run).on(known.host),
            full_claim(known.claims, launcher).is_some(),
        ))
    };
    let is_past = |work: &&Work| {
        let known = work.host.and_then(|host| facts.member(host));
        known.is_some_and(|known| {
            facts.launcher(known.slot).is_some() && stopped_run(known).is_none_or(|(now, _)| now != **work)
        })
    };
    if let Some(work) = facts.ledger.pending.of(WorkKind::RestartWithRoom).find(is_past) {
        return record(facts, format!("{} is no longer needed", facts.describe(work)), |ledger| {
            ledger.pending.remove(work)
        });
    }
    for known @ Known { slot, pod, .. } in facts.members.iter().filter(|known| !known.serves()) {
        let Some(((work, is_full), pod)) = stopped_run(known).zip(*pod) else { continue };
        let is_noted = facts.ledger.pending.contains(&work);
        if is_full && !is_noted {
            let reason = format!("{slot} does not serve, and will restart once its volume has room");
            return record(facts, reason, |ledger| ledger.pending.owe(work, [known.host]));
        }
        if !is_full && is_noted && facts.is_safe_to_cure(known) {
            return recreate(facts, format!("{slot} has room again, and restarts"), slot, pod);
        }
    }
    Continue(())
}

/// A stale view can hide a claim while its member's end is being recorded, so this is never done with.
pub fn delete_discarded(facts: &Facts) -> Flow {
    let due = facts.leftovers().filter(|(_, claim)| !claim.terminating);
    several(due.filter_map(|(slot, claim)| Discarded::prove(facts.ledger, slot, claim)).map(|proof| {
        let reason = format!("the ring needs nothing that is on the volumes of {}", proof.slot());
        act(facts, reason, Action::DeleteClaim(proof)).on_the_same_look()
    }))
}

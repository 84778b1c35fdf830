//! Keeps a pod under every member, and none where there should be none.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::ControlFlow::Continue,
};

use ringwright_pod::Volume;

use super::shared::recreate as recreate_pod;
use crate::{
    BlockReason, Milestone, RackId, Slot,
    facts::Facts,
    observation::{PodView, Write},
    proposal::{Flow, Need, Propose, act, halt, several},
    step::Action,
    topology::members_of,
};

/// Raises replica counts. It never lowers one.
pub fn restore(facts: &Facts) -> Flow {
    let racks = facts.sizes.racks().map(|(rack, _)| rack).chain(facts.new_nodes().map(|slot| &slot.rack));
    let racks: BTreeSet<_> = racks.collect();
    let mut needed: BTreeMap<_, _> = racks.into_iter().map(|rack| (rack, facts.pods_needed(rack))).collect();
    if facts.seen.claims.len() > facts.members.len() && looks_for_a_member(facts) {
        for slot in facts.seen.claims.keys().filter(|slot| !facts.has_leftovers(slot)) {
            let replicas = needed.entry(&slot.rack).or_default();
            *replicas = (slot.ordinal + 1).max(*replicas);
        }
    }
    several(needed.into_iter().map(|(rack, replicas)| restore_rack(facts, rack, replicas)))
}

/// A member that the ledger has missed can only be found by looking at the volumes that have no pod.
fn looks_for_a_member(facts: &Facts) -> bool {
    facts.ledger.change.is_none() && facts.ledger.dead_member.is_none() && facts.stranger().is_some()
}

fn restore_rack(facts: &Facts, rack: &RackId, replicas: u32) -> Flow {
    let is_joining = facts.ledger.joiner().is_some_and(|slot| slot.rack == *rack);
    // A new node is not made from an old template only to be restarted.
    let wants_template = |has: u32| {
        (is_joining || has == 0)
            && facts.has_old_template(rack)
            && facts.refusal(&Write::Template(rack.clone())).is_none()
    };
    let action = match facts.seen.racks.get(rack) {
        Some(view) if view.replicas >= replicas || view.terminating => return Continue(()),
        Some(view) if !wants_template(view.replicas) => Action::ScaleRack { rack: rack.clone(), replicas },
        None if facts.goal.refusal.is_some() || (facts.held && facts.cluster.pins.series != facts.goal.pins.series) => {
            return Continue(());
        }
        None if facts.awaits_upgrade() => {
            let series = &facts.cluster.pins.series;
            let message =
                format!("rack {rack} has no pods, and only a running cluster is upgraded; start it on {series} first");
            return halt(BlockReason::UnsupportedChange, message);
        }
        Some(_) | None => Action::ApplyRack { rack: rack.clone(), replicas },
    };
    let idle = members_of(facts.ledger, rack).filter(|slot| !facts.seen.pods.contains_key(slot));
    let is_for_joiner = is_joining && matches!(action, Action::ScaleRack { .. });
    let step = act(facts, format!("rack {rack} needs {replicas} pod(s)"), action).named(Milestone::Start, idle);
    if is_for_joiner { step.on_the_same_look() } else { step }
}

fn scale_down(facts: &Facts, rack: &RackId) -> Flow {
    let action = Action::ScaleRack { rack: rack.clone(), replicas: facts.pods_needed(rack) };
    act(facts, format!("rack {rack} has pods that are not part of the ring"), action)
}

/// Removes pods that nobody planned, where their own launchers prove that they hold no member.
pub fn remove_surplus(facts: &Facts) -> Flow {
    let is_empty = |slot: Slot| {
        facts
            .launcher(&slot)
            .is_some_and(|(pod, launcher)| launcher.volume == Volume::Empty && pod.off_claim().is_none())
            && facts.ledger.change.as_ref().is_none_or(|change| *change.slot() != slot)
    };
    let surplus = facts.seen.racks.iter().filter(|(rack, view)| {
        let mut ordinals = facts.pods_needed(rack)..view.replicas;
        !ordinals.is_empty() && ordinals.all(|ordinal| is_empty(rack.slot(ordinal))) && !looks_for_a_member(facts)
    });
    several(surplus.map(|(rack, _)| scale_down(facts, rack)))
}

/// Removes other such pods once the ring is exactly the ledger, and StatefulSets that are empty and unwanted.
pub fn trim_racks(facts: &Facts) -> Flow {
    several(facts.seen.racks.iter().map(|(rack, view)| {
        let mut surplus = facts.pods_needed(rack)..view.replicas;
        if !surplus.is_empty() {
            // With no member there is no ring to ask.
            let is_proven =
                !facts.members.is_empty() || surplus.all(|ordinal| facts.claims(&rack.slot(ordinal)).is_empty());
            return if is_proven { scale_down(facts, rack).needing([Need::Health(None)]) } else { Continue(()) };
        }
        if view.replicas > 0 || facts.held || (facts.goal.rack(rack).is_some() && !facts.has_other_storage(rack)) {
            return Continue(());
        }
        act(facts, format!("rack {rack} is empty, and not wanted as it is"), Action::DeleteRack(rack.clone()))
    }))
}

/// The grace period is for the drain. A side container that ignores the stop signal would use all of it, and a kubelet
/// does not shorten one that has begun.
pub fn finish_stopping(facts: &Facts) -> Flow {
    let has_drained = |pod: &PodView| pod.lingering && pod.launcher.as_ref().is_some_and(|launcher| launcher.drained);
    let Some((slot, pod)) = facts.seen.pods.iter().find(|(_, pod)| has_drained(pod)) else { return Continue(()) };
    let action = Action::AbandonPod { slot: slot.clone(), pod: pod.uid.clone() };
    act(facts, format!("{slot} has drained, and its other containers have had time to stop"), action)
}

/// Re-creates pods in which Cassandra can never start.
pub fn recreate(facts: &Facts) -> Flow {
    release_claims(facts)?;
    for (slot, pod) in facts.seen.pods.iter().filter(|(_, pod)| !pod.terminating && !pod.serves()) {
        let why = facts
            .address_clash(slot, pod)
            .or_else(|| refused_address(facts, slot, pod))
            .or_else(|| vanished_claim(facts, slot, pod));
        if let Some(why) = why.filter(|_| next_pod_finds_data(facts, slot, pod)) {
            return recreate_pod(facts, format!("{slot} {why}"), slot, pod);
        }
    }
    Continue(())
}

fn next_pod_finds_data(facts: &Facts, slot: &Slot, pod: &PodView) -> bool {
    let is_alike = facts.seen.racks.get(&slot.rack).is_some_and(|view| view.revision == pod.revision);
    pod.misplaced_data().is_none_or(|misplaced| !misplaced.goes_with_pod && is_alike)
}

/// A pod keeps a deleted claim alive for as long as it exists.
fn release_claims(facts: &Facts) -> Flow {
    for (slot, _) in facts.leftovers().filter(|(_, claim)| claim.terminating) {
        let is_kept = facts.seen.racks.get(&slot.rack).is_some_and(|view| slot.ordinal < view.replicas);
        // The pod that follows must not find some of the old claims still there.
        let all_going = facts.leftovers().all(|(other, claim)| other != slot || claim.terminating);
        let Some(pod) = facts.seen.pods.get(slot).filter(|_| all_going) else { continue };
        let reason = format!("{slot} still holds the volume of a node that has gone");
        // A dead worker never confirms a deletion. The host is retired, so its return would do no harm.
        if pod.launcher.is_none() && pod.terminating && pod.lingering {
            let action = Action::AbandonPod { slot: slot.clone(), pod: pod.uid.clone() };
            return act(facts, format!("{reason}, and its worker does not answer"), action);
        }
        // A member that is replaced on request may still serve, and another may have gone down since.
        if is_kept && !pod.terminating && (!facts.may_serve(slot) || facts.other_gap(slot).is_none()) {
            return recreate_pod(facts, reason, slot, pod);
        }
    }
    Continue(())
}

/// Peers can know a member at an address that we never saw it use. Cassandra then exits at every start there.
fn refused_address(facts: &Facts, slot: &Slot, pod: &PodView) -> Option<String> {
    let has_exited = pod.problem.is_some() && pod.launcher.is_none() && !facts.seen.deletion_loses_data(slot);
    let address = pod.address.filter(|_| has_exited)?;
    let is_another =
        |host: &_| facts.member(*host).map_or(facts.ledger.is_giving_up(*host), |known| known.slot != slot);
    let holder =
        facts.peers().filter(|peer| peer.owner && peer.address == address).map(|peer| peer.host).find(is_another)?;
    Some(format!("cannot start at the address that the ring has for {}, and needs another", facts.name(holder)))
}

/// A pod that was made while its claim was being deleted waits for that claim for ever.
fn vanished_claim(facts: &Facts, slot: &Slot, pod: &PodView) -> Option<String> {
    let volumes = facts.seen.racks.get(&slot.rack)?.volumes.len().max(1);
    let is_waiting = pod.address.is_none() && pod.problem.is_some() && facts.claims(slot).len() < volumes;
    (is_waiting && !facts.seen.deletion_loses_data(slot)).then(|| "waits for a claim that no longer exists".to_owned())
}

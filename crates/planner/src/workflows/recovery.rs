//! Opens a ledger. Where volumes exist already, it is rebuilt from their markers, and nothing is founded or deleted.

use std::collections::BTreeMap;

use ringwright_pod::{Identity, Marker, Role, Volume};

use crate::{
    Block, BlockReason, Decision, Encryption, EncryptionChoice, Goal, Ledger, Next, Observation, RackId, Slot, Step,
    Timestamp,
    ledger::{Absence, AbsencePhase, Change, Decommission, DecommissionPhase, Join, JoinPhase, Member, WorkKind},
    observation::trouble,
    step::Action,
};

fn step(ledger: Ledger, action: Option<Action>, reason: impl Into<String>) -> Next {
    Next::Act(Box::new(Step::new(ledger, action, reason.into())))
}

fn fresh_identity(goal: &Goal) -> Identity {
    Identity::new(goal.source.uid.clone(), goal.founding_pins())
}

pub fn open(goal: &Goal, seen: &Observation) -> Next {
    let ledger = |cluster| {
        let mut ledger = Ledger::new(goal.source.clone(), cluster);
        ledger.encryption = seen.roster.as_ref().map_or(goal.encryption, |roster| roster.encryption);
        ledger.balancers.extend(seen.roster.iter().flat_map(|roster| roster.balancers.clone()));
        ledger
    };
    if goal.refusal.is_some() {
        Next::Settled
    } else if goal.adoption.is_some() {
        step(ledger(None), None, "there is a running cluster to adopt")
    } else if seen.claims.is_empty() && seen.pods.is_empty() && seen.racks.is_empty() && seen.roster.is_none() {
        step(ledger(Some(fresh_identity(goal))), None, "starting a new cluster")
    } else {
        step(ledger(None), None, "there is no ledger; rebuilding it from the volumes")
    }
}

pub fn recover(goal: &Goal, ledger: &Ledger, seen: &Observation) -> Decision {
    let refusal = goal.refusal.as_ref().or(seen.refused.first().map(|(_, why)| why));
    match refusal.map_or_else(|| read_volumes(goal, ledger, seen), |refusal| Err(refusal.clone())) {
        Ok(next) => next.into(),
        Err(block) => Decision { blocked: vec![block], ..Next::Settled.into() },
    }
}

fn read_volumes(goal: &Goal, ledger: &Ledger, seen: &Observation) -> Result<Next, Block> {
    if let Some(adoption) = &goal.adoption {
        return super::adoption::open(goal, adoption, ledger, seen);
    }
    if seen.roster.is_none() {
        let action = Action::PublishRoster(ledger.roster());
        return Ok(step(ledger.clone(), Some(action), "holding the launchers while their volumes are read"));
    }
    let mut slots: Vec<&Slot> = seen.claims.keys().chain(seen.pods.keys()).collect();
    slots.sort();
    slots.dedup();
    let needed: BTreeMap<&RackId, u32> = slots.iter().map(|slot| (&slot.rack, slot.ordinal + 1)).collect();
    for (rack, replicas) in needed {
        let action = match seen.racks.get(rack) {
            Some(view) if view.replicas >= replicas => continue,
            Some(_) => Action::ScaleRack { rack: rack.clone(), replicas },
            None => Action::ApplyRack { rack: rack.clone(), replicas },
        };
        return Ok(step(ledger.clone(), Some(action), format!("starting launchers on the volumes of rack {rack}")));
    }

    let mut marked = Vec::new();
    for slot in slots {
        let pod = seen.pods.get(slot);
        match pod.and_then(|pod| pod.launcher.as_ref()).map(|launcher| &launcher.volume) {
            Some(Volume::Marked(marker)) => marked.push((slot, marker)),
            Some(Volume::Empty | Volume::OnlyCommitLog | Volume::Gutted(_)) => {}
            Some(Volume::Unmarked) => return Err(foreign(slot)),
            None => return Ok(await_launcher(goal, ledger, seen, slot)),
        }
    }
    let rebuilt = rebuild(goal, ledger, seen, &marked)?;
    let reason = format!("found {} member(s) on the volumes", rebuilt.members.len());
    Ok(step(rebuilt, None, reason))
}

/// If the pod cannot run and the spec has changed, the change may be the cure.
fn await_launcher(goal: &Goal, ledger: &Ledger, seen: &Observation, slot: &Slot) -> Next {
    let pod = seen.pods.get(slot);
    let (wanted, set) = (goal.rack(&slot.rack).map(|rack| &rack.revision), seen.racks.get(&slot.rack));
    let action = match (wanted.zip(set), pod) {
        (_, Some(pod)) if pod.problem.is_none() || pod.terminating => None,
        (Some((wanted, set)), _) if set.revision != *wanted => {
            Some(Action::ApplyRack { rack: slot.rack.clone(), replicas: set.replicas })
        }
        (Some((wanted, set)), Some(pod))
            if set.synced && pod.revision != *wanted && !seen.deletion_loses_data(slot) =>
        {
            Some(Action::RecreatePod { slot: slot.clone(), pod: pod.uid.clone() })
        }
        _ => None,
    };
    match action {
        Some(action) => step(ledger.clone(), Some(action), format!("{slot} is not running, so it gets the new spec")),
        None => Next::Wait(format!("waiting to read the volume of {slot}: {}", trouble(pod))),
    }
}

fn has_started(seen: &Observation) -> bool {
    seen.pods.values().any(|pod| pod.launcher.as_ref().is_some_and(|launcher| launcher.started.is_some()))
}

fn rebuild(goal: &Goal, ledger: &Ledger, seen: &Observation, marked: &[(&Slot, &Marker)]) -> Result<Ledger, Block> {
    // Half-way through an upgrade, the volume that has come furthest counts.
    let cluster = marked
        .iter()
        .rev()
        .max_by_key(|(_, marker)| {
            (marker.cluster.id == goal.source.uid, marker.cluster.storage_mode(), marker.cluster.pins.authentication)
        })
        .map_or_else(|| fresh_identity(goal), |(_, marker)| marker.cluster.clone());
    let mut rebuilt = ledger.clone();
    for &(slot, marker) in marked {
        // A copy may have been half separated.
        if marker.cluster.id != cluster.id && cluster.original.as_ref() != Some(&marker.cluster.id) {
            return Err(foreign(slot));
        }
        if let Some(host) = marker.role.host() {
            let is_held = seen.roster.as_ref().is_some_and(|roster| roster.held.contains(&host));
            let absence = is_held.then_some(Absence { since: Timestamp(0), phase: AbsencePhase::Held(None) });
            rebuilt.members.insert(slot.clone(), Member { absence, ..Member::new(host) });
            // What was owed is not on the volumes, and a needless cleanup does no harm.
            rebuilt.pending.owe(WorkKind::Cleanup, [host]);
        }
        match marker.role {
            Role::Leaving(host) => {
                rebuilt.change = Some(Change::Decommission(Decommission {
                    slot: slot.clone(),
                    host,
                    phase: DecommissionPhase::Recorded,
                }));
            }
            Role::Joining if rebuilt.change.is_none() => {
                rebuilt.change = Some(Change::Join(Join::new(slot.clone(), JoinPhase::Ticketed)));
            }
            Role::Joining | Role::Founding(_) | Role::Replacing(_) | Role::Member(_) => {}
        }
    }
    // Nor does anything say whether a keyspace has new replicas that are still empty.
    for keyspace in goal.keyspaces.iter().filter(|keyspace| keyspace.allows_change) {
        let hosts: Vec<_> = rebuilt.members.values().map(|member| member.host).collect();
        rebuilt.owe_repair(Some(keyspace.declaration.name.clone()), hosts);
    }
    // Nothing says that its host's ring encrypts.
    if cluster.pins.guest && goal.encryption_choice == EncryptionChoice::Default && !has_started(seen) {
        rebuilt.encryption = Encryption::Off;
    }
    rebuilt.cluster = Some(cluster);
    Ok(rebuilt)
}

fn foreign(slot: &Slot) -> Block {
    let message = format!(
        "the volume of {slot} does not belong with the others, or was not written by Ringwright; \
         if it is not needed, delete that pod's claims and then the pod"
    );
    Block::new(BlockReason::ForeignVolume, message)
}

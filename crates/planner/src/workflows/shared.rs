//! Proposals that several workflows make alike.

use std::{ops::ControlFlow::Continue, time::Duration};

use ringwright_pod::{DATA_VOLUME, Role};

use crate::{
    BlockReason, Ledger, Name, RackId, Replication, SYSTEM_AUTH, Slot,
    facts::{Facts, Known},
    ledger::{Work, WorkKind},
    observation::{PodView, trouble},
    precondition::Precondition,
    proposal::{Flow, Need, Outcome, Propose, Request, act, call_all, halt, keyspaces, propose, record, wait},
    step::{Action, Call},
};

/// Time enough for the members to hear that a node has taken its tokens.
pub const GOSSIP_ROUNDS: Duration = Duration::from_secs(10);

/// Goes on once `length` has passed since this was first asked.
pub fn pause(facts: &Facts, kind: WorkKind, length: Duration, reason: String) -> Flow {
    match facts.ledger.pending.attempt(&kind.into()) {
        None => record(facts, reason, |ledger| _ = ledger.note_attempt(kind.into(), facts.seen.now)),
        Some(first) if facts.seen.now < first.at.after(length) => wait(reason),
        Some(_) => Continue(()),
    }
}

pub fn recreate(facts: &Facts, reason: String, slot: &Slot, pod: &PodView) -> Flow {
    act(facts, reason, Action::RecreatePod { slot: slot.clone(), pod: pod.uid.clone() })
}

/// Goes on once a new pod in `rack` would be made from its StatefulSet's present template.
pub fn await_template(facts: &Facts, rack: &RackId) -> Flow {
    if facts.seen.racks.get(rack).is_some_and(|view| view.synced) {
        return Continue(());
    }
    wait(format!("waiting for Kubernetes to take up the new template of rack {rack}"))
}

/// For a new node whose launcher does not answer.
pub fn await_pod(facts: &Facts, slot: &Slot) -> Flow {
    let pod = facts.seen.pods.get(slot);
    match pod.and_then(|pod| pod.problem.as_ref()) {
        Some(problem) => propose(Outcome::Halt(facts.cannot_start(slot, problem))),
        None => wait(format!("waiting for {slot}: {}", trouble(pod))),
    }
}

/// It would be replayed into the new node. The other further volumes go with it, but not the data volume.
pub fn discard_commit_log(facts: &Facts, slot: &Slot) -> Flow {
    let further = facts.claims(slot).iter().filter(|claim| &*claim.volume != DATA_VOLUME).map(|claim| &claim.uid);
    if further.clone().next().is_none() {
        Continue(())
    } else if further.clone().all(|claim| facts.ledger.discarded.contains(claim)) {
        wait(format!("waiting for the old commit log of {slot} to go"))
    } else {
        record(facts, format!("the commit log of {slot} has outlived its data"), |ledger| ledger.discard(further))
    }
}

/// For a new node whose volume is not empty.
pub fn await_empty_volume(facts: &Facts, slot: &Slot, pod: &PodView) -> Flow {
    let is_retired = |role: Role| role.host().is_some_and(|host| facts.ledger.retired.contains(&host));
    if facts.role(pod).is_some_and(is_retired) && facts.has_leftovers(slot) {
        return wait(format!("waiting for the volume that the last {slot} left behind to go"));
    }
    let message = format!(
        "the volume of {slot} holds data that is not a member's of this cluster; if it is not needed, delete that \
         pod's claims and then the pod"
    );
    halt(BlockReason::ForeignVolume, message)
}

/// Goes on only if what a new node writes will be on claims that stay.
pub fn await_own_claims(facts: &Facts, slot: &Slot, pod: &PodView) -> Flow {
    if let Some(cause) = pod.off_claim() {
        let message = format!(
            "{slot} would not keep its data on its claim ({cause}), so it is not started; correct spec.podTemplate or \
             the webhook that does this, and delete the pod"
        );
        return halt(BlockReason::DataMisplaced, message);
    }
    if facts.claims(slot).is_empty() || facts.has_leftovers(slot) {
        return wait(format!("waiting for fresh claims for {slot}"));
    }
    Continue(())
}

/// For a new node whose streaming has failed.
pub fn start_over(facts: &Facts, slot: &Slot, pod: &PodView, kind: WorkKind) -> Flow {
    let error = format!("streaming to {slot} failed, as its log explains");
    recreate(facts, format!("streaming to {slot} failed, so it starts over"), slot, pod)
        .recording(|ledger| ledger.note_attempt(kind.into(), facts.seen.now).error = Some(error))
        .needing([Need::Idle, Need::Due(kind.into())])
}

/// Whether the slot of a change that is over loses its pod. From the middle of a rack the pod stays, on new claims.
pub fn is_last_pod(facts: &Facts, slot: &Slot) -> bool {
    facts.pods_needed(&slot.rack) <= slot.ordinal
}

pub fn remove_pod(facts: &Facts, slot: &Slot) -> Flow {
    let is_there = facts.seen.racks.get(&slot.rack).is_some_and(|view| view.replicas == slot.ordinal + 1);
    if !is_there || !is_last_pod(facts, slot) {
        return Continue(());
    }
    let fewer = Action::ScaleRack { rack: slot.rack.clone(), replicas: slot.ordinal };
    act(facts, format!("removing the pod of {slot}"), fewer).on_the_same_look()
}

/// Ends the change in `slot`, once the claims that it has discarded have been deleted.
pub fn end_change(facts: &Facts, slot: &Slot) -> Flow {
    if facts.leftovers().any(|(other, claim)| other == slot && !claim.terminating) {
        return propose(Outcome::Queue(format!("waiting for the claims of {slot} to be deleted")));
    }
    record(facts, format!("{slot} is gone"), Ledger::end_change)
}

/// A member that can check a password: one whose datacenter holds the roles.
pub fn gateway<'f>(facts: &'f Facts) -> Flow<Option<&'f Known<'f>>> {
    let roles = keyspaces(facts)?.get(SYSTEM_AUTH);
    let has_roles = |known: &&Known| roles.is_some_and(|roles| roles.factor(&known.slot.rack.datacenter) > 0);
    Continue(facts.others(facts.ledger.leaver()).find(has_roles).or(facts.members.first()))
}

pub fn alteration(keyspace: &str) -> Work {
    WorkKind::AlterKeyspace.within(keyspace)
}

pub fn alter(facts: &Facts, reason: String, keyspace: &str, from: &Replication, to: Replication) -> Flow {
    let Some(via) = gateway(facts)? else { return Continue(()) };
    let roles = keyspaces(facts)?.get(SYSTEM_AUTH);
    let has_roles = |datacenter: &Name| roles.is_some_and(|roles| roles.factor(datacenter) > 0);
    let host = facts.foreigners().find(|peer| peer.alive && peer.datacenter.as_ref().is_some_and(has_roles));
    let gateway = host.filter(|_| !has_roles(&via.slot.rack.datacenter)).map(|peer| peer.address);
    // Sent late, this could ask for more replicas of the roles than there are nodes, and nobody could log in to undo it.
    let requires = vec![
        Precondition::Owners(facts.members.len() + facts.foreigners().count()),
        Precondition::Replicated(keyspace.into(), from.clone()),
    ];
    let call = Call::AlterKeyspace { keyspace: keyspace.into(), to, gateway };
    call_all(facts, reason, [Request { work: alteration(keyspace), to: via, call, requires }]).needing([
        Need::Idle,
        Need::Due(alteration(keyspace)),
        Need::Health(None),
    ])
}

/// What work that a member owes needs. It runs on one node at a time, while the ring is well.
pub fn owed_needs(work: &Work, known: &Known) -> [Need; 4] {
    [Need::Idle, Need::Due(work.on(known.host)), Need::IdleNode(known.slot.clone()), Need::Health(None)]
}

/// Sends `call` to all that owe a call of this kind, are `able`, and have none running or just failed.
pub fn call_owing(facts: &Facts, kind: WorkKind, reason: String, call: &Call, able: impl Fn(&Known) -> bool) -> Flow {
    let requests = facts.owing(kind).filter(|(known, _)| able(known)).filter_map(|(to, _)| {
        let work = kind.on(to.host);
        let is_due = !facts.is_running(&work) && !facts.is_backing_off(&work);
        is_due.then(|| Request { work, to, call: call.clone(), requires: Vec::new() })
    });
    let requests: Vec<_> = requests.collect();
    if requests.is_empty() { Continue(()) } else { call_all(facts, reason, requests) }
}

/// Drops the tries at background work of this kind whose scope is no longer `wanted`.
pub fn forget_tries(facts: &Facts, kind: WorkKind, wanted: impl Fn(&Name) -> bool) -> Flow {
    let is_over = |work: &&Work| !facts.is_running(work) && !work.scope.as_ref().is_some_and(&wanted);
    facts.ledger.pending.of(kind).find(is_over).map_or(Continue(()), |work| {
        record(facts, format!("{} is no longer needed", facts.describe(work)), |ledger| ledger.pending.remove(work))
            .in_the_background()
    })
}

/// The error of a member whose call of this kind has failed in each of so many `tries`.
pub fn last_failure(facts: &Facts, kind: WorkKind, tries: impl Fn(&Known) -> u32) -> Option<String> {
    facts.owing(kind).find_map(|(known, attempt)| {
        let spent = attempt.filter(|attempt| attempt.ended && attempt.count >= tries(known))?;
        Some(format!("on {}: {}", known.slot, spent.error.as_ref()?))
    })
}

/// An error, short enough that the ledger still fits into a ConfigMap.
pub fn shortened(error: &str) -> String {
    error.chars().take(400).collect()
}

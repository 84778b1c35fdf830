//! Takes over a running cluster. Each rack gets a StatefulSet of ours under its old name, and the rest is a rollout.
//!
//! A roll-back is a rollout too, to the pod template of the former manager.

use std::{ops::ControlFlow::Continue, sync::Arc};

use ringwright_pod::{Grant, Identity};

use super::{
    shared::{await_template, recreate},
    trial,
};
use crate::{
    Adoption, Block, BlockReason, Goal, Ledger, Milestone, Next, Observation, RackId, Step,
    facts::{Facts, Known},
    ledger::{Member, Takeover, TakeoverPhase as Phase},
    proposal::{Flow, Need, Propose, act, halt, record, refuse, several, wait},
    step::Action,
};

/// Records the members. Their claims' UIDs prove that these are the volumes that `ringwright adopt` saw, and no copies.
pub fn open(goal: &Goal, adoption: &Adoption, ledger: &Ledger, seen: &Observation) -> Result<Next, Block> {
    let mut opened = ledger.clone();
    for (slot, (host, uid)) in &adoption.members {
        let Some(claim) = seen.claims.get(slot).and_then(|all| all.iter().find(|claim| claim.uid == *uid)) else {
            let message = format!(
                "the claim that spec.adoption names for {slot} has not been handed over; run `ringwright adopt` with \
                 --apply, or remove spec.adoption if it was finalized"
            );
            return Err(Block::new(BlockReason::Adopting, message));
        };
        let claims = Arc::new([(claim.name.clone(), uid.clone())].into());
        let address = seen.pods.get(slot).filter(|pod| pod.is_inherited()).and_then(|pod| pod.address);
        opened.members.insert(slot.clone(), Member { claims, address, ..Member::new(*host) });
    }
    opened.cluster = Some(Identity::new(goal.source.uid.clone(), goal.founding_pins()));
    opened.adoption = Some(Takeover { terms: goal.adoption_terms.clone(), phase: Phase::Adopting });
    (opened.logins.secured, opened.logins.keeps_default_role) = (goal.pins.authentication, goal.pins.authentication);
    Ok(Next::Act(Box::new(Step::new(opened, None, format!("adopting {} member(s)", adoption.members.len())))))
}

/// Follows the spec from phase to phase.
pub fn follow(facts: &Facts) -> Flow {
    let Some(own) = facts.ledger.adoption.as_ref().filter(|_| facts.goal.refusal.is_none()) else {
        return Continue(());
    };
    let has_racks =
        || facts.sizes.racks().all(|(rack, _)| facts.seen.racks.get(rack).is_some_and(|view| !view.foreign));
    let is_marked = |known: &Known| known.pod.and_then(|pod| facts.role(pod)).is_some();
    let (phase, reason) = match &facts.goal.adoption {
        _ if own.phase == Phase::Finalized && facts.members.iter().all(is_marked) => {
            return record(facts, "the adoption has ended", |ledger| ledger.adoption = None);
        }
        _ if own.phase == Phase::Finalized => return Continue(()),
        Some(Adoption { roll_back: true, .. }) => (Phase::RollingBack, "the adoption is rolled back"),
        None if has_racks() => (Phase::Finalized, "the adoption is finalized"),
        _ => (Phase::Adopting, "the adoption goes on"),
    };
    if phase == own.phase {
        return Continue(());
    }
    record(facts, reason, |ledger| {
        ledger.adoption = Some(Takeover { phase, ..own.clone() });
        ledger.canaries.clear();
    })
}

pub fn take_racks(facts: &Facts) -> Flow {
    facts.sizes.racks().try_for_each(|(rack, _)| take_rack(facts, rack))
}

fn take_rack(facts: &Facts, rack: &RackId) -> Flow {
    let (replicas, is_rolling_back) = (facts.pods_needed(rack), facts.ledger.is_rolling_back());
    match facts.seen.racks.get(rack) {
        Some(view) if view.terminating => wait(format!("waiting for the StatefulSet of rack {rack} to go")),
        Some(view) if view.foreign && (is_rolling_back || facts.held) => Continue(()),
        Some(view) if view.foreign && view.replicas != replicas => {
            let message =
                format!("something else has resized rack {rack}; stop it, and set its replicas back to {replicas}");
            halt(BlockReason::UnknownMember, message)
        }
        Some(view) if view.foreign => {
            facts.sizes.racks().try_for_each(|(rack, _)| trial::pass(facts, rack))?;
            act(facts, format!("rack {rack} leaves its former StatefulSet"), Action::ReleaseRack(rack.clone()))
        }
        None if facts.held && !is_rolling_back => Continue(()),
        // With fewer replicas it would delete pods.
        None => act(facts, format!("rack {rack} gets a StatefulSet of ours"), facts.template_action(rack, replicas)),
        Some(view) if view.replicas < replicas => act(
            facts,
            format!("rack {rack} needs {replicas} pod(s)"),
            Action::ScaleRack { rack: rack.clone(), replicas },
        ),
        Some(_) if is_rolling_back && facts.has_old_template(rack) => {
            act(facts, format!("rack {rack} gets its former pod template"), facts.template_action(rack, replicas))
        }
        Some(_) => Continue(()),
    }
}

/// Lets the launcher of a new pod mark the data that it finds, if that is on the member's own claim.
pub fn mark_volumes(facts: &Facts) -> Flow {
    let has_own_claim =
        |known: &Known| known.claims.iter().any(|claim| known.member.claims.get(&claim.name) == Some(&claim.uid));
    let due = facts.members.iter().filter(|known| facts.is_unadopted(known) && has_own_claim(known));
    several(due.filter_map(|&Known { slot, host, .. }| {
        Some(act(
            facts,
            format!("marking the volume of {slot} as a member's"),
            facts.ticket(slot, Grant::Adopt { host })?,
        ))
    }))
}

/// A former manager's container may wait for that manager to start Cassandra. So a member that is down goes first.
pub fn replace_down_pods(facts: &Facts) -> Flow {
    let pods = facts.members.iter().filter_map(|known| Some((known, known.pod?)));
    let mut due = pods.filter(|(known, pod)| {
        pod.is_inherited() != facts.ledger.is_rolling_back()
            && facts.has_old_revision(known.slot, pod)
            && !facts.has_old_template(&known.slot.rack)
            && facts.is_safe_to_cure(known)
    });
    let Some((Known { slot, .. }, pod)) = due.next() else { return Continue(()) };
    await_template(facts, &slot.rack)?;
    let milestone = if pod.is_inherited() { Milestone::Adopt } else { Milestone::Restart };
    recreate(facts, format!("{slot} is down, so its pod is the next to be replaced"), slot, pod)
        .named(milestone, [*slot])
}

/// Says what the user has to do next.
pub fn await_word(facts: &Facts) -> Flow {
    if let Some(Known { slot, .. }) = facts.members.iter().find(|known| known.is_emptied()) {
        let message = format!(
            "the volume of {slot} is empty, and no member is replaced during an adoption; restore it, or remove \
             spec.adoption, which gives up the way back"
        );
        return refuse(BlockReason::VolumeLost, message);
    }
    let is_settled = !facts.held && facts.ledger.restarts.is_empty() && !facts.has_outdated_pod();
    let message = if facts.ledger.is_rolling_back() {
        "every pod is as its former manager made it; `ringwright adopt` with --roll-back hands them back"
    } else if facts.members.iter().all(|known| known.pod.is_some_and(|pod| !pod.is_inherited())) {
        "every member runs in a pod of ours; nothing is repaired, backed up or resized until you run `ringwright adopt` \
         with --finalize"
    } else {
        return Continue(());
    };
    if is_settled { refuse(BlockReason::Adopting, message).needing([Need::Agreement(None)]) } else { Continue(()) }
}

pub fn hold_tasks(facts: &Facts) -> Flow {
    several(facts.goal.tasks.iter().map(|task| wait("waiting for the adoption to be finalized").for_task(&task.id)))
}

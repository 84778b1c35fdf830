//! Stops every node on request, and lets them start again.

use std::ops::ControlFlow::Continue;

use crate::{
    BlockReason, Milestone,
    facts::Facts,
    proposal::{Flow, Outcome, Propose, act, halt, propose, record, wait},
    step::Action,
    topology::members_of,
};

pub fn begin(facts: &Facts) -> Flow {
    if !facts.goal.stopped || facts.goal.refusal.is_some() || facts.misplaced_members().next().is_some() {
        return Continue(());
    }
    record(facts, "stopping the cluster", |ledger| ledger.stopped = true)
}

pub fn stay_stopped(facts: &Facts) -> Flow {
    if !facts.ledger.stopped {
        return Continue(());
    }
    if !facts.goal.stopped && !facts.held {
        return record(facts, "starting the cluster", |ledger| ledger.stopped = false);
    }
    if let Some((rack, _)) = facts.seen.racks.iter().find(|(_, view)| view.replicas > 0) {
        let action = Action::ScaleRack { rack: rack.clone(), replicas: 0 };
        return act(facts, format!("rack {rack} stops"), action).named(Milestone::Stop, members_of(facts.ledger, rack));
    }
    if let Some((slot, _)) = facts.seen.pods.iter().find(|(_, pod)| pod.lingering && pod.launcher.is_none()) {
        let message = format!(
            "the worker of {slot} does not confirm that its pod has stopped; bring it back, or delete that Node"
        );
        return halt(BlockReason::MemberDown, message);
    }
    match facts.seen.pods.keys().next() {
        Some(slot) => wait(format!("waiting for {slot} to drain and stop")),
        None => propose(Outcome::Rest),
    }
}

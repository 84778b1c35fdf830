//! Tries a new image or configuration in a pod of its own, before any member is stopped for it.

use std::ops::ControlFlow::Continue;

use crate::{
    BlockReason, Name, RackId,
    facts::Facts,
    observation::{TrialOutcome, TrialView, Write},
    proposal::{Flow, act, record, refuse, wait},
    step::Action,
};

fn is_wanted(facts: &Facts, subject: &Name) -> bool {
    let mut racks = facts.goal.datacenters.values().flat_map(|datacenter| datacenter.racks.values());
    racks.any(|rack| rack.trial.as_ref() == Some(subject)) && !facts.ledger.is_rolling_back()
}

/// Goes on once what the goal has for `rack` has been tried, or cannot be.
pub fn pass(facts: &Facts, rack: &RackId) -> Flow {
    let subject = facts.goal.rack(rack).and_then(|rack| rack.trial.as_ref());
    let is_due = |subject: &&Name| is_wanted(facts, subject) && !facts.ledger.tried.contains(subject);
    let Some(subject) = subject.filter(is_due) else { return Continue(()) };
    let end = |reason: String| {
        record(facts, reason, |ledger| {
            ledger.tried.retain(|earlier| is_wanted(facts, earlier));
            ledger.tried.push(subject.clone());
        })
    };
    let reason = format!("trying the image and configuration of rack {rack} in a pod of their own");
    match (&facts.seen.trial, facts.refusal(&Write::Trial)) {
        _ if facts.ledger.trial.as_ref() != Some(subject) => {
            record(facts, reason, |ledger| ledger.trial = Some(subject.clone()))
        }
        (None, Some(refusal)) => end(format!("there is no trial: {}", refusal.message)),
        (None, None) => act(facts, reason, Action::StartTrial(rack.clone())),
        (Some(view), _) if view.subject != *subject => {
            act(facts, "removing the pod of an earlier trial", Action::EndTrial)
        }
        (Some(TrialView { outcome, .. }), _) => match outcome {
            TrialOutcome::Running => wait(reason),
            TrialOutcome::Passed => end("the trial has passed".to_owned()),
            TrialOutcome::NoRoom => end("there is no room for a trial".to_owned()),
            TrialOutcome::Failed(why) => refuse(
                BlockReason::TrialFailed,
                format!(
                    "the spec of rack {rack} has failed its trial, so no member is restarted: {why}; correct or revert the edit"
                ),
            ),
        },
    }
}

/// Removes the pod of a trial that has ended, or whose edit was taken back.
pub fn tidy(facts: &Facts) -> Flow {
    let is_over = |subject: &Name| facts.ledger.tried.contains(subject) || !is_wanted(facts, subject);
    match (facts.ledger.trial.as_ref().is_some_and(is_over), &facts.seen.trial) {
        (false, _) => Continue(()),
        (true, Some(_)) => act(facts, "removing the trial's pod", Action::EndTrial),
        (true, None) => record(facts, "the trial is over", |ledger| ledger.trial = None),
    }
}

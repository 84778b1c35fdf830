//! One replacement runs at a time. One that is Blocked is set aside for another that can go on, since a block can last
//! for days, and each lost member leaves ranges with fewer copies.

use std::ops::ControlFlow::{Break, Continue};

use ringwright_pod::Grant;

use super::{give_up, new_node::prepare};
use crate::{
    Slot,
    facts::Facts,
    ledger::{Replacement, WorkKind},
    proposal::{Flow, Need, Outcome, Proposal, Propose, act, record, several, wait},
};

pub(super) fn go_on(facts: &Facts, current: &Replacement) -> Flow {
    let own = prepare(facts, current);
    let keeps_failing = facts.failing().any(|(work, _)| work.kind == WorkKind::RetryReplacement);
    let is_stuck = is_blocked(facts, &current.slot, &own) || (keeps_failing && !is_under_way(facts, current));
    // An old member that still serves may be a source, and becomes a member again as soon as that is certain.
    let yields = is_stuck && !facts.may_serve(&current.slot);
    let others = facts.ledger.set_aside.iter().map(|other| {
        let flow = prepare(facts, other);
        if is_blocked(facts, &other.slot, &flow) {
            flow
        } else if yields || (is_under_way(facts, other) && !is_under_way(facts, current)) {
            let reason = format!("the replacement in {} goes on before that in {}", other.slot, current.slot);
            record(facts, reason, |ledger| ledger.give_turn(other.clone())).needing([Need::Survey])
        } else {
            Continue(())
        }
    });
    // A new node that took over unseen is a member that is down, and has to come back first.
    let fresh = (yields && facts.stranger().is_none()).then(|| give_up::due_members(facts));
    several(others.chain([own]).chain(fresh))
}

fn is_blocked(facts: &Facts, slot: &Slot, flow: &Flow) -> bool {
    match flow {
        Break(Proposal { outcome: Outcome::Halt(_), .. }) => true,
        Break(Proposal { outcome: Outcome::Wait(_), .. }) => facts.gets_no_pod(slot),
        Break(_) | Continue(()) => false,
    }
}

/// Whether its node may start, runs or has taken over. A stale look can set aside one that does.
fn is_under_way(facts: &Facts, replacement @ Replacement { slot, host, .. }: &Replacement) -> bool {
    matches!(facts.grant(slot), Some(Grant::Replace { .. }))
        || facts.launcher(slot).is_some_and(|(pod, _)| !pod.is_gated())
        || facts.heir(replacement, *host).is_some()
}

/// Keeps these from starting after all: the kubelet may be slow, or a deposed leader late.
pub fn hold<'r>(facts: &Facts, replacements: impl IntoIterator<Item = &'r Replacement>) -> Flow {
    // No ticket is given before its address is reserved.
    replacements.into_iter().filter(|one| !one.reserved.is_empty()).try_for_each(|Replacement { slot, .. }| {
        if !facts.launcher(slot).is_some_and(|(pod, _)| pod.is_gated()) {
            return Continue(());
        }
        if matches!(facts.grant(slot), Some(Grant::Replace { .. })) {
            return wait(format!("waiting for {slot}, which has leave to replace"));
        }
        let hold = facts.ticket(slot, Grant::Hold { after: facts.ledger.last_start });
        hold.map_or(Continue(()), |hold| act(facts, format!("{slot} has to wait with its replacement"), hold))
    })
}

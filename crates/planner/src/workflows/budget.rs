//! One allowance of disruption, shared by evictions, restarts and topology changes.

use std::ops::ControlFlow::Continue;

use crate::{
    facts::Facts,
    observation::{BudgetView, Write},
    proposal::{Flow, Propose, act, record},
    step::Action,
};

fn is_closed(facts: &Facts) -> bool {
    let ledger = facts.ledger;
    ledger.budget_closed
        || ledger.dead_member.is_some()
        || ledger.restarts.len() > 1
        || facts.misplaced_members().any(|(_, misplaced)| misplaced.goes_with_pod)
        // A restarted pod is ready before its peers see it up, so the budget stays closed until they do.
        || ledger.restarts.iter().any(|restart| facts.old_pod(restart).is_none())
}

/// Makes the budget what the ledger calls for. Kubernetes refuses evictions while a budget's status lags behind its
/// spec, so there is no need to wait for that.
pub fn keep(facts: &Facts) -> Flow {
    let (is_closed, size) = (is_closed(facts), facts.sizes.total());
    // A joiner is ready a moment before it is recorded as a member.
    let min_available = if is_closed { size + 1 } else { size.saturating_sub(1) };
    let is_right = |budget: BudgetView| {
        budget.min_available == min_available || (is_closed && budget.min_available > min_available)
    };
    if facts.members.is_empty() || facts.seen.budget.is_some_and(is_right) {
        return Continue(());
    }
    let reason = if is_closed { "refusing evictions for now" } else { "allowing one eviction at a time" };
    act(facts, reason, Action::SetBudget { min_available }).on_the_same_look()
}

pub fn close(facts: &Facts) -> Flow {
    if facts.ledger.budget_closed || facts.members.is_empty() {
        return Continue(());
    }
    record(facts, "ranges are about to move, so evictions will be refused", |ledger| ledger.budget_closed = true)
        .on_the_same_look()
}

/// For a change that is Blocked.
pub fn reopen(facts: &Facts) -> Flow {
    // A refused ticket is tried again at every look, which would close the budget each time.
    let is_retried = facts.seen.refused.iter().any(|(write, _)| matches!(write, Write::Ticket(_)));
    if !facts.ledger.budget_closed || is_retried || !facts.is_at_a_standstill() {
        return Continue(());
    }
    record(facts, "no range is moving, so evictions will be allowed", |ledger| ledger.budget_closed = false)
}

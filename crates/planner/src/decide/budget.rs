//! One allowance of disruption, shared by evictions, restarts and topology changes.

use std::ops::ControlFlow::Continue;

use super::{Flow, Pass, sequel, wait};
use crate::{observation::BudgetView, step::Action};

impl Pass<'_> {
    /// A restarted pod is ready before its peers see it up, so the budget stays closed until they do.
    fn is_closed(&self) -> bool {
        self.ledger.guarded
            || self.ledger.rescue.is_some()
            || self.ledger.restarts.len() > 1
            || self.holds_data_in_pods()
            || self.ledger.restarts.iter().any(|restart| self.old_pod(restart).is_none())
    }

    fn min_available(&self) -> u32 {
        // A joiner is ready a moment before it is recorded as a member.
        if self.is_closed() { self.shape.total() + 1 } else { self.shape.total().saturating_sub(1) }
    }

    /// Once this has passed, the budget is as the ledger wants it. Kubernetes refuses evictions while a budget's
    /// status lags behind its spec, so there is no need to wait for that.
    pub(super) fn keep_budget(&self) -> Flow {
        let min_available = self.min_available();
        let is_right = |budget: BudgetView| {
            budget.min_available == min_available || (self.is_closed() && budget.min_available > min_available)
        };
        if self.members.is_empty() || self.seen.budget.is_some_and(is_right) {
            return Continue(());
        }
        let reason = if self.is_closed() { "refusing evictions for now" } else { "allowing one eviction at a time" };
        self.act(reason, Action::SetBudget { min_available })
    }

    /// Goes on only once the budget is closed. The checks before this then run again, with no eviction to come.
    pub(super) fn guard(&self) -> Flow {
        if self.ledger.guarded || self.members.is_empty() {
            return Continue(());
        }
        sequel(self.record("ranges are about to move, so evictions will be refused", |ledger| ledger.guarded = true))
    }

    pub(super) fn await_allowance(&self) -> Flow {
        match self.seen.budget {
            Some(budget) if budget.allows => Continue(()),
            _ => {
                let unready = self.members.iter().find(|known| known.pod.is_some_and(|pod| pod.unready));
                let why = unready.map(|known| format!(": the pod of {} is not ready", known.slot)).unwrap_or_default();
                wait(format!("waiting for the disruption budget to allow a restart{why}"))
            }
        }
    }
}

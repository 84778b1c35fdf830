//! Stops every node on request, and lets them start again.

use std::ops::ControlFlow::{Break, Continue};

use super::{Flow, Pass, named, wait};
use crate::{
    Block, BlockReason, Next,
    ledger::Change,
    step::{Action, Milestone},
    topology::members_of,
};

impl Pass<'_> {
    /// `change_goes_on` says that the change in flight is waiting, and not blocked.
    pub(super) fn stop(&self, change_goes_on: bool) -> Flow {
        // Gossip does not outlive a stop, and with it would go the proof that the leaver has left.
        let is_leaving = matches!(self.ledger.change, Some(Change::Departure { sent: true, left: false, .. }));
        let is_refused = self.goal.refusal.is_some() || self.misplaced_members().next().is_some();
        if !self.goal.stopped || is_refused || (is_leaving && change_goes_on) {
            return Continue(());
        }
        self.record("stopping the cluster", |ledger| ledger.stopped = true)
    }

    /// Ends every pass of a stopped cluster.
    pub(super) fn stay_stopped(&mut self) -> Flow {
        if !self.ledger.stopped {
            return Continue(());
        }
        if !self.goal.stopped && !self.held {
            return self.record("starting the cluster", |ledger| ledger.stopped = false);
        }
        if let Some((rack, _)) = self.seen.racks.iter().find(|(_, view)| view.replicas > 0) {
            let step = self.act(format!("rack {rack} stops"), Action::ScaleRack { rack: rack.clone(), replicas: 0 });
            return named(step, Milestone::Stop, members_of(self.ledger, rack));
        }
        if let Some((slot, _)) = self.seen.pods.iter().find(|(_, pod)| pod.lingering && pod.launcher.is_none()) {
            let message = format!(
                "the worker of {slot} does not confirm that its pod has stopped; bring it back, or delete that Node"
            );
            return self.halt(Block::new(BlockReason::MemberDown, message));
        }
        match self.seen.pods.keys().next() {
            Some(slot) => wait(format!("waiting for {slot} to drain and stop")),
            None => Break(Next::Settled),
        }
    }
}

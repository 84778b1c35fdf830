//! Turns TLS between nodes on or off, with one rolling restart for each stage.

use std::ops::ControlFlow::Continue;

use super::{Flow, Pass, wait};
use crate::{
    Block, BlockReason, Encryption, EncryptionChoice,
    encryption::{not_ours_to_move, restart_obstacle},
    observation::PodView,
};

/// The stage that the pod's Cassandra was started with.
fn running(pod: &PodView) -> Option<Encryption> {
    pod.launcher.as_ref().filter(|launcher| launcher.started.is_some()).map(|launcher| launcher.encryption)
}

impl Pass<'_> {
    pub(super) fn has_other_encryption(&self, pod: &PodView) -> bool {
        running(pod).is_some_and(|stage| stage != self.ledger.encryption)
    }

    /// Where the spec is silent, a ring without TLS moves once that costs no quorum, or with the user's own rollout.
    fn wanted_encryption(&self) -> Encryption {
        let (goal, ledger, seen) = (self.goal, self.ledger, self.seen);
        let has_to_wait = || {
            ledger.encryption == Encryption::Off
                && !self.members.is_empty()
                && (self.stranger().is_some() || (restart_obstacle(goal, ledger, seen).is_some() && !self.rolls_out()))
        };
        match goal.encryption_choice {
            _ if self.held => ledger.encryption,
            EncryptionChoice::Stated => goal.encryption,
            _ if !ledger.may_hold_data() => goal.encryption,
            _ if not_ours_to_move(goal, ledger, seen).is_some() || has_to_wait() => ledger.encryption,
            _ => goal.encryption,
        }
    }

    fn set_encryption(&self, stage: Encryption) -> Flow {
        self.record(format!("TLS between nodes is now {stage}"), |ledger| ledger.encryption = stage)
    }

    /// The moves that need no healthy ring, since they only make the next start more like the nodes that run.
    pub(super) fn follow_encryption(&self) -> Flow {
        let now = self.ledger.encryption;
        let wanted = self.wanted_encryption();
        if self.members.is_empty() && self.ledger.rescue.is_none() {
            return if now == wanted { Continue(()) } else { self.set_encryption(wanted) };
        }
        let stages = self.seen.pods.values().filter_map(running);
        let Some((low, high)) = stages.clone().min().zip(stages.max()) else { return Continue(()) };
        // A ledger that was rebuilt, or edited before the first member was known, can be wrong about the nodes.
        if low.reaches(high) && !(now.reaches(low) && now.reaches(high)) {
            return self.set_encryption(low);
        }
        // The nodes are at two stages at most, so a stage that is still running can always be gone back to.
        let next = now.towards(wanted);
        if next != now && (low == next || high == next) && next.reaches(low) && next.reaches(high) {
            return self.set_encryption(next);
        }
        Continue(())
    }

    /// Each stage has to be on every member before any gets the next.
    pub(super) fn advance_encryption(&mut self) -> Flow {
        let now = self.ledger.encryption;
        let is_changing = self.ledger.change.is_some() || self.ledger.rescue.is_some();
        let wanted = self.wanted_encryption();
        if now == wanted || is_changing {
            return Continue(());
        }
        if self.seen.pods.values().any(|pod| self.has_other_encryption(pod)) {
            return Continue(());
        }
        let has_own = |pod: &PodView| pod.launcher.as_ref().is_some_and(|launcher| launcher.own_encryption);
        if let Some((slot, _)) = self.seen.pods.iter().find(|(_, pod)| now == Encryption::Off && has_own(pod)) {
            let message = format!(
                "{slot} encrypts by server_encryption_options, and would refuse the first stage of spec.tls.internode; \
                 take this edit back, roll out `optional: true`, and then `internode_encryption: none`"
            );
            return self.halt(Block::new(BlockReason::UnsupportedChange, message));
        }
        self.await_health(None)?;
        // A member that crashed would come back at the stage of the roster that it has now.
        let lags = |pod: &PodView| pod.launcher.as_ref().is_none_or(|launcher| launcher.next_encryption != now);
        if let Some(known) = self.members.iter().find(|known| known.pod.is_none_or(lags)) {
            return wait(format!("waiting for the roster to reach {}", known.slot));
        }
        self.set_encryption(now.towards(wanted))
    }
}

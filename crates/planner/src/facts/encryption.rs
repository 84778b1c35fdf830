//! Where TLS between nodes is headed.

use super::Facts;
use crate::{
    Encryption, EncryptionChoice, Slot,
    encryption::{not_ours_to_move, restart_obstacle},
    observation::PodView,
};

impl<'a> Facts<'a> {
    /// Where the spec is silent, a ring without TLS moves once that costs no quorum, or with the user's own rollout.
    pub fn wanted_encryption(&self) -> Encryption {
        let (goal, ledger, seen) = (self.goal, self.ledger, self.seen);
        // A restart of only some members is no rollout.
        let rolls_out = || {
            !goal.rollout.paused && (self.has_outdated_pod() || self.restarts_due().len() >= self.members.len().max(1))
        };
        let has_to_wait = || {
            ledger.encryption == Encryption::Off
                && !self.members.is_empty()
                && (self.stranger().is_some() || (restart_obstacle(goal, ledger, seen).is_some() && !rolls_out()))
        };
        let is_asked = goal.encryption_choice == EncryptionChoice::Stated || !ledger.may_hold_data();
        let stays = self.held || (!is_asked && (not_ours_to_move(goal, ledger, seen).is_some() || has_to_wait()));
        if stays { ledger.encryption } else { goal.encryption }
    }

    /// A pod that encrypts by the user's own options, although the spec has replaced those with ours.
    pub fn encrypts_by_itself(&self) -> Option<&'a Slot> {
        let has_own = |pod: &PodView| pod.launcher.as_ref().is_some_and(|launcher| launcher.own_encryption);
        let (slot, _) = self.seen.pods.iter().find(|(_, pod)| has_own(pod))?;
        (self.ledger.encryption == Encryption::Off && self.wanted_encryption() != Encryption::Off).then_some(slot)
    }
}

//! Keeps data on the claims: nothing is streamed onto another filesystem, and no pod that holds data is restarted.

use std::ops::ControlFlow::Continue;

use super::{Flow, Known, Pass};
use crate::{
    Block, BlockReason, Slot,
    launch::DATA_VOLUME,
    observation::{Misplaced, PodView},
};

/// Why what the pod has in place of its data volume is not the claim.
pub(super) fn off_claim(pod: &PodView) -> Option<&String> {
    pod.misplaced.as_ref().map(|misplaced| &misplaced.cause).or(pod.launcher.as_ref()?.mount_fault.as_ref())
}

impl Known<'_> {
    /// Why its volume may look empty although the data is not gone.
    pub fn wrong_mount(&self) -> Option<String> {
        let pod = self.pod?;
        off_claim(pod).cloned().or_else(|| {
            let (had, has) = self.member.filesystem.as_ref().zip(pod.launcher.as_ref()?.filesystem.as_ref())?;
            let claim = self.claims.iter().find(|claim| &*claim.volume == DATA_VOLUME)?;
            (had != has && self.member.claims.get(&claim.name) == Some(&claim.uid))
                .then(|| format!("its claim held the filesystem `{had}`, and now `{has}` is mounted"))
        })
    }
}

impl<'a> Pass<'a> {
    /// The members whose data is not where a new pod would look for it.
    pub(super) fn misplaced_members(&self) -> impl Iterator<Item = (&Known<'a>, &'a Misplaced)> {
        self.members.iter().filter_map(|known| Some((known, known.pod?.misplaced_data()?)))
    }

    /// Whether an eviction would destroy a member's data.
    pub(super) fn holds_data_in_pods(&self) -> bool {
        self.misplaced_members().any(|(_, misplaced)| misplaced.goes_with_pod)
    }

    pub(super) fn check_mounts(&mut self) {
        // Until its launcher answers, the pod may hold nothing, with the data safe on the claim.
        let answers = |(known, _): &(&Known, _)| known.pod.is_some_and(|pod| pod.launcher.is_some());
        let first = self.misplaced_members().find(answers).map(|(known, misplaced)| {
            format!(
                "the data of {} is not at the root of its claim ({}), so no member is restarted; correct \
                 spec.podTemplate or the webhook that does this, and then run a `replace` task for host {}",
                known.slot, misplaced.cause, known.member.host
            )
        });
        first.into_iter().for_each(|message| self.block(BlockReason::DataMisplaced, message));
    }

    /// Goes on only if what a new node writes will be on its claims.
    pub(super) fn await_real_volume(&mut self, slot: &Slot, pod: &PodView) -> Flow {
        let Some(cause) = off_claim(pod) else { return Continue(()) };
        let message = format!(
            "{slot} would not keep its data on its claim ({cause}), so it is not started; correct spec.podTemplate or \
             the webhook that does this, and delete the pod"
        );
        self.halt(Block::new(BlockReason::DataMisplaced, message))
    }
}

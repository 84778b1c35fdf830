//! Each member, and whether it is well.

use ringwright_pod::{DATA_VOLUME, Volume};

use crate::{
    HostId, Slot,
    ledger::Member,
    observation::{ClaimView, Mode, NodeStatus, PodView, Ring},
};

/// A member, and what this look saw of it.
#[derive(Clone, Copy)]
pub(crate) struct Known<'a> {
    pub slot: &'a Slot,
    pub host: HostId,
    pub member: &'a Member,
    pub pod: Option<&'a PodView>,
    pub claims: &'a [ClaimView],
    /// Its answer about itself. An answer from any other host at its address does not count.
    pub node: Option<&'a NodeStatus>,
}

impl<'a> Known<'a> {
    pub fn serves(&self) -> bool {
        self.node.is_some_and(|node| node.serving)
    }

    pub fn is_up(&self) -> bool {
        // A refused decommission leaves a 5.0 node in that mode, although it goes on serving.
        let is_normal = self.node.is_some_and(|node| matches!(node.mode, Mode::Normal | Mode::DecommissionFailed));
        self.serves() && is_normal && self.pod.is_some_and(|pod| !pod.terminating)
    }

    /// Whether it can stream and take commands. A leaver whose hand-over has broken still can.
    pub fn is_living(&self) -> bool {
        self.is_up() || self.node.is_some_and(|node| node.serving && node.mode == Mode::Leaving)
    }

    /// Every real view holds the viewer, so an empty one is a broken answer.
    pub fn view(&self) -> Option<&'a Ring> {
        self.pod?.ring.as_deref().filter(|ring| !ring.peers.is_empty())
    }

    /// Whether its launcher says that the data volume is empty, and it is the real one.
    pub fn is_emptied(&self) -> bool {
        let launcher = self.pod.and_then(|pod| pod.launcher.as_ref());
        launcher.is_some_and(|launcher| matches!(launcher.volume, Volume::Empty | Volume::OnlyCommitLog))
            && self.wrong_mount().is_none()
    }

    /// Why its volume may look empty although the data is not gone.
    pub fn wrong_mount(&self) -> Option<String> {
        let pod = self.pod?;
        pod.off_claim().cloned().or_else(|| {
            let (had, has) = self.member.filesystem.as_ref().zip(pod.launcher.as_ref()?.filesystem.as_ref())?;
            let claim = self.claims.iter().find(|claim| &*claim.volume == DATA_VOLUME)?;
            (had != has && self.member.claims.get(&claim.name) == Some(&claim.uid))
                .then(|| format!("its claim held the filesystem `{had}`, and now `{has}` is mounted"))
        })
    }
}

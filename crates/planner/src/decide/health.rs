//! Whether the ring is well enough to be changed.

use std::{
    collections::BTreeMap,
    ops::ControlFlow::{Break, Continue},
    sync::Arc,
};

use super::{Flow, Known, Pass, wait};
use crate::{
    Block, BlockReason, HostId, Keyspaces, Next, Slot,
    observation::{Mode, Peer, PeerState, PodView, Ring},
};

/// Why a pod is of no use at present.
pub(crate) fn trouble(pod: Option<&PodView>) -> String {
    let Some(pod) = pod else {
        return "its pod does not exist".into();
    };
    let waiting = pod.launcher.as_ref().and_then(|launcher| launcher.waiting.clone());
    match &pod.node {
        _ if pod.terminating => "its pod is stopping".into(),
        // A container that keeps exiting goes through all the states below, again and again.
        node if !node.as_ref().is_some_and(|node| node.serving)
            && let Some(problem) = &pod.problem =>
        {
            problem.clone()
        }
        Some(node) if node.mode == Mode::Normal && !node.serving => "it does not accept clients".into(),
        Some(node) if node.mode == Mode::Normal && pod.unready => "its pod is not ready".into(),
        Some(node) => format!("its mode is {:?}", node.mode),
        None => waiting.or(pod.last_exit.clone()).or(pod.silence.clone()).unwrap_or_else(|| "it is starting".into()),
    }
}

impl Known<'_> {
    pub fn is_up(&self) -> bool {
        // A refused decommission leaves a 5.0 node in that mode, although it goes on serving.
        let normal =
            self.node.is_some_and(|node| node.serving && matches!(node.mode, Mode::Normal | Mode::DecommissionFailed));
        normal && self.pod.is_some_and(|pod| !pod.terminating)
    }
}

impl<'a> Pass<'a> {
    pub(super) fn cannot_start(&self, slot: &Slot, problem: &str) -> Block {
        let message = match self.ledger.is_restarting(slot) {
            true => format!("{slot} does not start after its restart: {problem}; correct or revert the edit"),
            false => format!("{slot} cannot start: {problem}; put that right, or correct the spec"),
        };
        Block::new(BlockReason::PodCannotStart, message)
    }

    /// Names the pods that cannot be made or keep exiting, whichever rule ended this pass, so that the status is steady.
    pub(super) fn check_starts(&mut self, has_halted: bool) {
        for (rack, problem) in self.seen.racks.iter().filter_map(|(rack, view)| Some((rack, view.problem.as_ref()?))) {
            self.block(BlockReason::PodCannotStart, format!("Kubernetes makes no pod for rack {rack}: {problem}"));
        }
        let awaited = self.newcomers().chain(self.ledger.restarts.iter().map(|restart| &restart.slot));
        let failing = |slot| Some(self.cannot_start(slot, self.seen.pods.get(slot)?.problem.as_ref()?));
        if let Some(block) = awaited.filter(|_| !has_halted).find_map(failing) {
            self.refuse(block);
        }
    }

    pub(super) fn others(&self, except: Option<&'a Slot>) -> impl Iterator<Item = &Known<'a>> {
        self.members.iter().filter(move |known| Some(known.slot) != except)
    }

    /// The ring views of the members that answered, without repeats of the one before.
    pub(super) fn views(&self, except: Option<&'a Slot>) -> Vec<(&'a Slot, &'a Ring)> {
        let answered = self.others(except).filter(|known| known.node.is_some());
        let mut views: Vec<_> = answered.filter_map(|known| Some((known.slot, known.pod?.ring.as_ref()?))).collect();
        views.dedup_by(|(_, a), (_, b)| Arc::ptr_eq(a, b));
        views.into_iter().map(|(slot, ring)| (slot, &**ring)).collect()
    }

    fn hosts(&self) -> Vec<HostId> {
        let mut hosts: Vec<_> = self.members.iter().map(|known| known.member.host).collect();
        hosts.sort_unstable();
        hosts
    }

    /// A token owner that some member knows and the ledger does not.
    pub(super) fn stranger(&self) -> Option<Peer> {
        let hosts = self.hosts();
        let mut peers = self.views(None).into_iter().flat_map(|(_, ring)| &ring.peers);
        peers
            .find(|peer| {
                peer.owner
                    && hosts.binary_search(&peer.host).is_err()
                    && !self.ledger.retired.contains(&peer.host)
                    && !self.is_foreign(peer)
            })
            .cloned()
    }

    pub(super) fn keyspaces(&self) -> Flow<&'a Keyspaces> {
        self.seen.keyspaces.as_deref().map_or_else(|| wait("waiting for a member to list its keyspaces"), Continue)
    }

    /// Goes on only if every member has just answered, apart from `except`.
    pub(super) fn await_survey(&mut self, except: Option<&'a Slot>) -> Flow {
        let down = self.others(except).find(|known| !known.is_up()).map(|known| (known.slot, known.pod));
        if let Some((slot, pod)) = down {
            let message = format!(
                "{slot} is down: {}; nothing changes until every member is up, so bring it back or replace it",
                trouble(pod)
            );
            return self.halt(Block::new(BlockReason::MemberDown, message));
        }
        if !self.seen.surveyed {
            return Break(Next::Survey);
        }
        let is_blind = |known: &&Known| {
            let ring = known.pod.and_then(|pod| pod.ring.as_ref());
            // Every real view holds the viewer. One that does not is an empty or broken answer.
            ring.is_none_or(|ring| ring.peers.is_empty())
        };
        match self.others(except).find(is_blind) {
            Some(known) => {
                let why = known.pod.and_then(|pod| pod.silence.as_ref()).map(|why| format!(": {why}"));
                wait(format!("waiting for {} to tell its view of the ring{}", known.slot, why.unwrap_or_default()))
            }
            None => Continue(()),
        }
    }

    /// Goes on only if every member is up and NORMAL in the eyes of every other, and the ring holds nobody else.
    pub(super) fn await_health(&mut self, except: Option<&'a Slot>) -> Flow {
        self.await_survey(except)?;
        self.await_health_seen(except)
    }

    /// Like [`Self::await_health`], but content with the views that were read.
    pub(super) fn await_health_seen(&mut self, except: Option<&'a Slot>) -> Flow {
        if let Some(rescue) = &self.ledger.rescue {
            return wait(format!("waiting for {} to be given up", self.name(rescue.host())));
        }
        if let Some(known) = self.others(except).find(|known| !known.is_up()) {
            if !self.blocked.is_empty() {
                return Break(Next::Settled);
            }
            return wait(format!("waiting for {}: {}", known.slot, trouble(known.pod)));
        }
        self.await_no_stranger()?;
        let spared = except.and_then(|slot| self.ledger.members.get(slot)).map(|member| member.host);
        let mut hosts = self.hosts();
        hosts.retain(|&host| Some(host) != spared);
        for (viewer, ring) in self.views(except) {
            if let Some(objection) = self.objection(ring, &hosts, spared) {
                return wait(format!("waiting for gossip to settle: {viewer} {objection}"));
            }
        }
        // The two series need not agree, so during an upgrade only pods that are alike are compared.
        let mixed = self.is_mixed();
        let mut firsts = BTreeMap::new();
        for (known, schema) in self.others(except).filter_map(|known| Some((known, known.node?.schema.as_ref()?))) {
            let kind = known.pod.filter(|_| mixed).map(|pod| (&pod.revision, self.has_old_mode(pod)));
            let (first, theirs) = firsts.entry(kind).or_insert((known.slot, schema));
            if *theirs != schema {
                return wait(format!("waiting for {first} and {} to agree on the schema", known.slot));
            }
        }
        Continue(())
    }

    pub(super) fn await_no_stranger(&mut self) -> Flow {
        if let Some(peer) = self.stranger() {
            let message = format!(
                "host {} at {} owns tokens, but is on none of this cluster's volumes; \
                 decommission it, or if it is dead give it up with a `removenode` task",
                peer.host, peer.address
            );
            return self.halt(Block::new(BlockReason::UnknownMember, message));
        }
        Continue(())
    }

    /// How `ring` differs from one in which exactly `hosts` are up and NORMAL.
    fn objection(&self, ring: &Ring, hosts: &[HostId], spared: Option<HostId>) -> Option<String> {
        let name = |host| self.name(host);
        let mut well = vec![false; hosts.len()];
        for peer in ring.peers.iter().filter(|peer| Some(peer.host) != spared) {
            let member = hosts.binary_search(&peer.host).ok();
            match (member, peer.state) {
                (Some(index), PeerState::Normal) if peer.owner && peer.alive => well[index] = true,
                (_, PeerState::Joining) => return Some(format!("sees {} joining", name(peer.host))),
                (None, PeerState::Normal) if self.is_foreign(peer) => {}
                (None, _) if peer.owner && self.is_foreign(peer) => {
                    return Some(format!("sees host {} on the move", peer.host));
                }
                (None, _) if peer.owner => return Some(format!("still counts {} as a member", name(peer.host))),
                _ => {}
            }
        }
        let (missing, _) = hosts.iter().zip(well).find(|(_, well)| !well)?;
        Some(format!("does not see {} up and NORMAL", name(*missing)))
    }
}

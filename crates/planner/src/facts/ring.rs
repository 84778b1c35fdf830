//! Who is in the ring, by the ledger and in the members' own views.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
    sync::Arc,
};

use super::{Facts, Known, View};
use crate::{
    Block, BlockReason, HostId, Name, Slot,
    ledger::Replacement,
    observation::{Peer, PeerState, Ring},
};

impl<'a> Facts<'a> {
    pub fn member(&self, host: HostId) -> Option<&Known<'a>> {
        self.members.iter().find(|known| known.host == host)
    }

    pub fn member_in(&self, slot: &Slot) -> Option<&Known<'a>> {
        self.members.get(self.members.binary_search_by(|known| known.slot.cmp(slot)).ok()?)
    }

    pub fn others<'s>(&'s self, except: Option<&'s Slot>) -> impl Iterator<Item = &'s Known<'a>> + Clone {
        self.members.iter().filter(move |known| Some(known.slot) != except)
    }

    /// Sorted.
    pub fn hosts(&self) -> &[HostId] {
        self.hosts.get_or_init(|| {
            let mut hosts: Vec<_> = self.members.iter().map(|known| known.host).collect();
            hosts.sort_unstable();
            hosts
        })
    }

    pub fn hosts_in<'s>(&'s self, datacenter: &'s Name) -> impl Iterator<Item = HostId> {
        self.members.iter().filter(move |known| known.slot.rack.datacenter == *datacenter).map(|known| known.host)
    }

    pub fn all_up(&self) -> bool {
        self.members.iter().all(Known::is_up)
    }

    /// A slot other than `slot` whose member is down, or has been given up and has no successor yet.
    pub fn other_gap(&self, slot: &Slot) -> Option<&'a Slot> {
        let down = self.members.iter().filter(|known| !known.is_up()).map(|known| known.slot);
        down.chain(self.ledger.replacement_slots()).find(|other| *other != slot)
    }

    /// A host as people know it.
    pub fn name(&self, host: HostId) -> String {
        self.member(host).map_or_else(|| format!("host {host}"), |known| known.slot.to_string())
    }

    /// Like `views`, but without that of one member.
    pub fn views_without(&self, except: Option<&Slot>) -> Vec<View<'a>> {
        let answered = self.others(except).filter(|known| known.node.is_some());
        let mut views: Vec<_> = answered.filter_map(|known| Some((known.slot, known.pod?.ring.as_ref()?))).collect();
        views.dedup_by(|(_, a), (_, b)| Arc::ptr_eq(a, b));
        views.into_iter().map(|(slot, ring)| (slot, &**ring)).collect()
    }

    /// The views of the living members. Only after a survey are they all there.
    pub fn living_views(&self) -> Vec<&'a Ring> {
        let mut views: Vec<_> = self.members.iter().filter(|known| known.is_living()).filter_map(Known::view).collect();
        views.dedup_by(|a, b| std::ptr::eq(*a, *b));
        views
    }

    /// Whether the node in `slot` serves, or is being replaced and is silent to us, with no peer to say that it is down.
    pub fn may_serve(&self, slot: &Slot) -> bool {
        let Some(pod) = self.seen.pods.get(slot) else { return false };
        let is_silent = pod.node.is_none() && !pod.is_gated() && pod.problem.is_none();
        let old = self.ledger.replacement_in(slot).filter(|_| is_silent);
        pod.serves() || old.is_some_and(|old| self.peers().next().is_none() || self.is_alive(old.host))
    }

    /// Every entry of every view.
    pub fn peers(&self) -> impl Iterator<Item = &'a Peer> + Clone {
        self.views.iter().flat_map(|(_, ring)| &ring.peers)
    }

    /// Whether any view has `host` own tokens.
    pub fn is_counted(&self, host: HostId) -> bool {
        self.views.iter().any(|(_, ring)| ring.has_owner(host))
    }

    pub fn answers(&self, host: HostId) -> bool {
        self.member(host).is_some_and(|known| known.node.is_some())
    }

    /// Whether anything says that `host` runs.
    pub fn is_alive(&self, host: HostId) -> bool {
        self.answers(host) || self.peers().any(|peer| peer.host == host && peer.alive)
    }

    /// Whether a member is down for good, as opposed to for now.
    pub fn is_lost(&self, known: &Known) -> bool {
        let is_named = || self.open_tasks().any(|(task, _)| task.chore.given_up() == Some(known.host));
        known.is_emptied() || (!known.is_up() && is_named())
    }

    /// A token owner that some member knows and the ledger does not.
    pub fn stranger(&self) -> Option<&Peer> {
        let is_strange = |peer: &&Peer| {
            peer.owner
                && self.hosts().binary_search(&peer.host).is_err()
                && !self.ledger.retired.contains(&peer.host)
                && !self.is_foreign(peer)
        };
        self.stranger.get_or_init(|| self.peers().find(is_strange).cloned()).as_ref()
    }

    /// The new node of `replacement`, if a living member has seen it take over from host `dead`.
    pub fn heir(&self, replacement: &Replacement, dead: HostId) -> Option<&'a Peer> {
        let is_heir = |peer: &&Peer| {
            peer.owner
                && peer.host != dead
                && replacement.reserved.contains(&peer.address)
                && self.member(peer.host).is_none()
        };
        self.living_views().into_iter().flat_map(|ring| &ring.peers).find(is_heir)
    }

    /// Whether `peer` is a node of the ring that this cluster joined as a guest.
    pub fn is_foreign(&self, peer: &Peer) -> bool {
        let is_ours = |name: &Name| {
            self.goal.datacenters.contains_key(name)
                || self.sizes.in_datacenter(name) > 0
                || self.ledger.former_datacenters.contains(name)
        };
        self.cluster.pins.guest && peer.datacenter.as_ref().is_some_and(|name| !is_ours(name))
    }

    /// Those that own tokens, in one view.
    pub fn foreigners(&self) -> impl Iterator<Item = &'a Peer> {
        let view = self.views.iter().find(|(_, ring)| self.cluster.pins.guest && !ring.peers.is_empty());
        view.into_iter().flat_map(|(_, ring)| &ring.peers).filter(|peer| peer.owner && self.is_foreign(peer))
    }

    /// Whether someone else may still have nodes in the ring.
    pub fn has_foreigners(&self) -> bool {
        let is_known = self.peers().next().is_some();
        self.cluster.pins.guest && (!is_known || self.peers().any(|peer| peer.owner && self.is_foreign(peer)))
    }

    /// Ours first.
    pub fn datacenters_in_ring(&self) -> Vec<Name> {
        let foreign: BTreeSet<_> = self.foreigners().filter_map(|peer| peer.datacenter.as_ref()).collect();
        self.sizes.datacenters().into_iter().chain(foreign).cloned().collect()
    }

    /// `factors` without the datacenters that we have removed. Cassandra refuses any change that still names one.
    pub fn without_former(&self, factors: &BTreeMap<Name, u32>) -> BTreeMap<Name, u32> {
        let is_gone =
            |name: &Name| self.ledger.former_datacenters.contains(name) && self.sizes.in_datacenter(name) == 0;
        factors.iter().filter(|(name, _)| !is_gone(name)).map(|(name, factor)| (name.clone(), *factor)).collect()
    }

    /// Members for a new node to contact. It needs only one that answers.
    pub fn seeds(&self) -> Vec<IpAddr> {
        self.members.iter().filter(|known| known.is_up()).filter_map(|known| known.pod?.address).take(3).collect()
    }

    /// Why no range may move, if a node that someone else runs is down.
    pub fn foreigner_down(&self) -> Option<Block> {
        let peer = self.peers().find(|peer| peer.owner && !peer.alive && self.is_foreign(peer))?;
        let message = format!(
            "host {} at {} is down in datacenter {}, which someone else runs; no range moves and nothing is repaired \
             until they have brought it back or removed it",
            peer.host,
            peer.address,
            peer.datacenter.as_ref()?
        );
        Some(Block::new(BlockReason::MemberDown, message))
    }

    /// Why the views that were read do not show one ring, with every member but `except` up, NORMAL and of one schema.
    pub fn disagreement(&self, except: Option<&Slot>) -> Option<String> {
        let spared = except.and_then(|slot| self.ledger.members.get(slot)).map(|member| member.host);
        let hosts: Vec<_> = self.hosts().iter().copied().filter(|host| Some(*host) != spared).collect();
        for (viewer, ring) in self.views_without(except) {
            if let Some(objection) = self.objection(ring, &hosts, spared) {
                return Some(format!("waiting for gossip to settle: {viewer} {objection}"));
            }
        }
        // The two series need not agree, so during an upgrade only pods that are alike are compared.
        let mut firsts = BTreeMap::new();
        for (known, schema) in self.others(except).filter_map(|known| Some((known, known.node?.schema.as_ref()?))) {
            let kind = known.pod.filter(|_| self.is_mixed()).map(|pod| (&pod.revision, self.has_old_mode(pod)));
            let (first, theirs) = firsts.entry(kind).or_insert((known.slot, schema));
            if *theirs != schema {
                return Some(format!("waiting for {first} and {} to agree on the schema", known.slot));
            }
        }
        None
    }

    /// How `ring` differs from one in which exactly `hosts` are up and NORMAL.
    fn objection(&self, ring: &Ring, hosts: &[HostId], spared: Option<HostId>) -> Option<String> {
        let mut well = vec![false; hosts.len()];
        for peer in ring.peers.iter().filter(|peer| Some(peer.host) != spared) {
            let is_normal = peer.state == PeerState::Normal;
            match hosts.binary_search(&peer.host).ok() {
                _ if peer.state == PeerState::Joining => return Some(format!("sees {} joining", self.name(peer.host))),
                Some(index) => well[index] |= is_normal && peer.owner && peer.alive,
                None if !peer.owner || (is_normal && self.is_foreign(peer)) => {}
                None if self.is_foreign(peer) => return Some(format!("sees host {} on the move", peer.host)),
                None => return Some(format!("still counts {} as a member", self.name(peer.host))),
            }
        }
        let (missing, _) = hosts.iter().zip(well).find(|(_, well)| !well)?;
        Some(format!("does not see {} up and NORMAL", self.name(*missing)))
    }
}

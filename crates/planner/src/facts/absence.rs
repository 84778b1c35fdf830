//! The members that the ring has gone on without.

use super::{Facts, Known};
use crate::{Block, BlockReason, RackSizes, replication::has_local_quorum};

impl Facts<'_> {
    /// Whether any other living member hears from `known`, unless none has told.
    pub fn is_heard(&self, known: &Known) -> Option<bool> {
        let others = self.others(Some(known.slot)).filter(|other| other.is_living());
        let mut views: Vec<_> = others.filter_map(Known::view).collect();
        views.dedup_by(|a, b| std::ptr::eq(*a, *b));
        let entries = views.iter().flat_map(|ring| &ring.peers).filter(|peer| peer.host == known.host && peer.owner);
        entries.map(|peer| peer.alive).max()
    }

    /// Whether some range needs `known` for a local quorum while the members that are `down` are. That covers a last copy.
    pub fn is_needed(&self, known: &Known, down: impl Fn(&Known) -> bool) -> Option<bool> {
        let others =
            self.members.iter().filter(|other| other.host == known.host || down(other)).map(|other| other.slot);
        let local = others.chain(self.ledger.replacement_slots());
        let down: RackSizes = local.filter(|slot| slot.rack.datacenter == known.slot.rack.datacenter).collect();
        Some(!has_local_quorum(self.seen.keyspaces.as_deref()?, self.cluster.pins.authentication, &self.sizes, &down))
    }

    pub(super) fn held_members(&self) -> impl Iterator<Item = Block> {
        self.members.iter().filter(|known| known.member.is_held()).map(|Known { slot, host, .. }| {
            let message = format!(
                "{slot} is held, since the ring has gone on without it for about as long as gc_grace_seconds, and it \
                 would bring deleted rows back; give it up with a `replace` task for host {host}, or start it with its \
                 data with a `release` task"
            );
            Block::new(BlockReason::LeftBehind, message)
        })
    }
}

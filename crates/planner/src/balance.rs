//! Tokens for a new ring, on which all nodes own the same share.
//!
//! Evenly spaced tokens in a fixed order would do that too. But then a node that leaves would hand all to one
//! neighbour, and Cassandra, which gives a new node parts of the largest ranges, would find none large enough. So the
//! order is shuffled and the widths differ, and those are then scaled until the shares are even.

use std::collections::BTreeSet;

use crate::{
    HostId, RackSizes, Replication, SYSTEM_REPLICAS, Slot,
    repair::{Owner, Token, place},
};

const ROUNDS: usize = 200;

/// Bits that look random, and follow from a seed alone.
pub(crate) struct Draws(pub u64);

impl Draws {
    /// SplitMix64.
    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let bits = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        bits ^ (bits >> 31)
    }

    fn shuffled(&mut self, count: usize) -> Vec<usize> {
        let mut all: Vec<_> = (0..count).collect();
        all.sort_by_cached_key(|_| self.bits());
        all
    }
}

/// The Murmur3 tokens of each of `slots`, which are sorted. No two are equal, even across datacenters.
pub(crate) fn tokens(slots: &[Slot], per_node: usize, draws: &mut Draws) -> Vec<Vec<i64>> {
    // No key has the least token, and Cassandra lets no node have it.
    let (mut all, mut taken) = (Vec::new(), BTreeSet::from([i64::MIN]));
    for local in slots.chunk_by(|a, b| a.rack.datacenter == b.rack.datacenter) {
        let order: Vec<_> = (0..per_node).flat_map(|_| round(local, draws)).collect();
        let (mut own, mut end) = (vec![Vec::new(); local.len()], draws.bits().cast_signed());
        for (&node, width) in order.iter().zip(widths(local, &order)) {
            end = end.wrapping_add_unsigned((width * u64::MAX as f64) as u64);
            while !taken.insert(end) {
                end = end.wrapping_add(1);
            }
            own[node].push(end);
        }
        all.extend(own);
    }
    all
}

/// Each node once, with the racks taking turns.
fn round(slots: &[Slot], draws: &mut Draws) -> Vec<usize> {
    let racks: Vec<_> = slots.chunk_by(|a, b| a.rack == b.rack).map(<[Slot]>::len).collect();
    let mut places = Vec::new();
    for (&size, turn) in racks.iter().zip(draws.shuffled(racks.len())) {
        let offset = (turn as f64 + 0.5) / racks.len() as f64;
        places.extend(draws.shuffled(size).into_iter().map(|place| (place as f64 + offset) / size as f64));
    }
    let mut order: Vec<_> = (0..slots.len()).collect();
    order.sort_by(|a, b| places[*a].total_cmp(&places[*b]));
    order
}

/// For each node, the ranges that it has a replica of. Range `i` ends at a token of node `order[i]`.
fn replicated(slots: &[Slot], order: &[usize], factor: u32) -> Vec<Vec<usize>> {
    let owner = |slot: &Slot| Owner { host: HostId::from_u128(0), rack: slot.rack.clone(), tokens: vec![Token(0)] };
    let owners: Vec<_> = slots.iter().map(owner).collect();
    let ring: Vec<_> = order.iter().zip(0..).map(|(node, at)| (Token(at), *node as u32)).collect();
    let ends: Vec<_> = ring.iter().map(|(token, _)| *token).collect();
    let replication = Replication::per_datacenter(slots.first().map(|slot| (slot.rack.datacenter.clone(), factor)));
    let mut held = vec![Vec::new(); slots.len()];
    for (range, replicas) in place(&replication, &owners, &ring, &ends).ranges().enumerate() {
        replicas.iter().for_each(|node| held[*node as usize].push(range));
    }
    held
}

/// The share of the ring that each range gets. Nodes are even with one replica, and with the usual three.
fn widths(slots: &[Slot], order: &[usize]) -> Vec<f64> {
    let count = order.len() as f64;
    let mut widths: Vec<_> = (0..order.len()).map(|range| (1.0 + range as f64 / count) / count).collect();
    let sizes: RackSizes = slots.iter().collect();
    let are_equal = sizes.racks().all(|(_, nodes)| nodes * sizes.racks().count() as u32 == sizes.total());
    let held = [SYSTEM_REPLICAS, 1].map(|factor| (factor, replicated(slots, order, factor)));
    for (factor, held) in held.iter().cycle().take(2 * ROUNDS) {
        let share = |widths: &[f64], ranges: &Vec<usize>| ranges.iter().map(|range| widths[*range]).sum::<f64>();
        // Where replicas go to different racks, the nodes of a small rack have to hold more.
        let is_alike = |a: &usize, b: &usize| *factor == 1 || are_equal || slots[*a].rack == slots[*b].rack;
        for group in Vec::from_iter(0..slots.len()).chunk_by(is_alike) {
            let even = group.iter().map(|node| share(&widths, &held[*node])).sum::<f64>() / group.len() as f64;
            for ranges in group.iter().map(|node| &held[*node]) {
                let scale = even / share(&widths, ranges);
                ranges.iter().for_each(|range| widths[*range] = (widths[*range] * scale).max(0.05 / count));
            }
        }
    }
    let total: f64 = widths.iter().sum();
    widths.into_iter().map(|width| width / total).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::RackId;

    fn datacenter(name: &str, racks: &[u32]) -> Vec<Slot> {
        let rack = |(index, size): (usize, &u32)| {
            let rack = RackId::new(name, format!("r{index}"));
            (0..*size).map(move |ordinal| rack.slot(ordinal))
        };
        racks.iter().enumerate().flat_map(rack).collect()
    }

    /// Each node's share, worked out from the tokens alone.
    fn shares(slots: &[Slot], tokens: &[Vec<i64>], factor: u32) -> Vec<f64> {
        let mut ring: Vec<_> =
            tokens.iter().enumerate().flat_map(|(node, own)| own.iter().map(move |token| (*token, node))).collect();
        ring.sort_unstable();
        let width = |range: &usize| ring[*range].0.wrapping_sub(ring[(range + ring.len() - 1) % ring.len()].0);
        let order: Vec<_> = ring.iter().map(|(_, node)| *node).collect();
        let share = |ranges: Vec<usize>| ranges.iter().map(|range| width(range).cast_unsigned() as f64).sum();
        replicated(slots, &order, factor).into_iter().map(share).collect()
    }

    fn deviation(shares: &[f64]) -> f64 {
        let mean = shares.iter().sum::<f64>() / shares.len() as f64;
        shares.iter().map(|share| (share / mean - 1.0).abs()).fold(0.0, f64::max)
    }

    #[test]
    fn ownership_is_even_with_one_replica_and_with_three() {
        let shapes: [&[u32]; 8] = [&[30], &[10, 10, 10], &[15, 15], &[6; 5], &[2, 2, 2], &[4], &[1, 1, 1], &[4, 3, 3]];
        for (racks, per_node, seed) in
            shapes.iter().flat_map(|racks| [(racks, 16, 0), (racks, 16, 1), (racks, 8, 2), (racks, 256, 3)])
        {
            let slots = datacenter("dc1", racks);
            let tokens = tokens(&slots, per_node, &mut Draws(seed));
            assert!(tokens.iter().all(|own| own.len() == per_node));
            let three = shares(&slots, &tokens, 3);
            let compared = if racks == &[4, 3, 3] { vec![&three[..4], &three[4..]] } else { vec![&three[..]] };
            let worst = compared.into_iter().map(deviation).fold(deviation(&shares(&slots, &tokens, 1)), f64::max);
            println!("{racks:?} with {per_node} tokens: {:.3}%", worst * 100.0);
            assert!(worst < 0.05, "{racks:?} with {per_node} tokens is off by {worst}");
        }
    }

    #[test]
    fn no_token_recurs_in_another_datacenter_or_on_a_lone_node() {
        let slots = [datacenter("a", &[3]), datacenter("b", &[3]), datacenter("c", &[1])].concat();
        for per_node in [1, 16] {
            let all: BTreeSet<_> = tokens(&slots, per_node, &mut Draws(0)).concat().into_iter().collect();
            assert_eq!(all.len(), slots.len() * per_node);
        }
    }

    #[test]
    fn a_node_has_many_successors_to_hand_over_to() {
        let tokens = tokens(&datacenter("dc1", &[10, 10, 10]), 16, &mut Draws(0));
        let next = |token: &i64| {
            (1..30)
                .min_by_key(|node| tokens[*node].iter().map(|other| other.wrapping_sub(*token).cast_unsigned()).min())
        };
        assert!(tokens[0].iter().map(next).collect::<BTreeSet<_>>().len() >= 8);
    }
}

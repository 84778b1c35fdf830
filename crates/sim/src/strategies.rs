//! Inputs for `proptest`. They shrink towards small clusters and few, early faults.

use std::ops::RangeInclusive;

use proptest::{collection::vec, prelude::*, sample::select};
use ringwright_planner::{DatacenterGoal, Goal, Replication};

use crate::{Fault, Injection, Scenario};

fn sized(nodes: u32, racks: usize) -> Goal {
    Goal::new().with_datacenter("dc1", DatacenterGoal::spread(nodes, ["a", "b", "c", "d"].into_iter().take(racks)))
}

/// One datacenter, `dc1`, with a size in `nodes` and one to four racks.
pub fn goal(nodes: RangeInclusive<u32>) -> impl Strategy<Value = Goal> {
    (nodes, 1..=4_usize).prop_map(|(nodes, racks)| sized(nodes, racks))
}

/// A change between two sizes in `nodes`, with a keyspace that allows it.
pub fn resize(nodes: RangeInclusive<u32>) -> impl Strategy<Value = Scenario> {
    (nodes.clone(), nodes, 1..=4_usize, 1..=3_u32, any::<u16>()).prop_map(|(from, to, racks, factor, seed)| {
        let replication = Replication::per_datacenter([("dc1", factor.min(from).min(to))]);
        Scenario::new(sized(to, racks))
            .starting_from(sized(from, racks))
            .with_keyspace("app", replication)
            .with_seed(seed.into())
    })
}

/// Up to `most` faults from `kinds`, within the operator's first `passes` passes.
///
/// # Panics
/// If `kinds` is empty.
pub fn faults(kinds: &[Fault], most: usize, passes: usize) -> impl Strategy<Value = Vec<Injection>> + use<> {
    let one = (select(kinds.to_vec()), 0..passes.max(1), any::<u16>());
    vec(one.prop_map(|(fault, pass, seed)| fault.at(pass).with_seed(seed.into())), 0..=most)
}

/// Like [`faults`], with only those that pass by themselves: a feasible change settles in spite of them.
pub fn transient_faults(most: usize, passes: usize) -> impl Strategy<Value = Vec<Injection>> {
    let kinds: Vec<_> = Fault::ALL
        .iter()
        .copied()
        .filter(|fault| !matches!(fault, Fault::DiskLoss | Fault::WorkerLoss | Fault::SpecEdit))
        .collect();
    faults(&kinds, most, passes)
}

//! Records the address that each node gives to clients outside Kubernetes, for the roster to pass on.

use std::{collections::BTreeMap, ops::ControlFlow::Continue};

use crate::{
    facts::Facts,
    proposal::{Flow, record},
};

/// An address is kept while its Service is missing or has none, so that the member can still restart.
pub fn note(facts: &Facts) -> Flow {
    let known = &facts.ledger.balancers;
    let addressed = facts.balanced_slots().filter_map(|slot| {
        let address = facts.seen.balancers.get(slot).or(known.get(slot))?;
        Some((slot.clone(), address.clone()))
    });
    let next: BTreeMap<_, _> = addressed.collect();
    if next == *known {
        return Continue(());
    }
    record(facts, "recording the addresses of the load balancers", |ledger| ledger.balancers = next)
}

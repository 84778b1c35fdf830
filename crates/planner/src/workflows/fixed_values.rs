//! The two times at which the values that the data depends on change: before there is data, and after a migration.

use std::{ops::ControlFlow::Continue, sync::Arc};

use ringwright_pod::Identity;

use crate::{
    facts::Facts,
    proposal::{Flow, Need, Propose, record},
};

/// Until the first node may have started, the values follow the spec.
pub fn follow(facts: &Facts) -> Flow {
    let is_open = !facts.held && !facts.ledger.may_hold_data();
    let Some(pins) = is_open.then(|| facts.goal.founding_pins()).filter(|pins| *pins != *facts.cluster.pins) else {
        return Continue(());
    };
    let cluster = Identity::new(facts.cluster.id.clone(), pins);
    record(facts, "the cluster has no data yet, so its fixed values can change", |ledger| {
        ledger.cluster = Some(cluster)
    })
}

/// A cluster is an ordinary one once the ring that it joined has no other nodes, and the spec no seeds of it.
pub fn outlive_host_ring(facts: &Facts) -> Flow {
    let is_alone = facts.cluster.pins.guest && !facts.has_foreigners() && !facts.members.is_empty();
    if !is_alone || facts.held || facts.goal.pins.guest {
        return Continue(());
    }
    record(facts, "the ring has no members but this cluster's any more", |ledger| {
        ledger.cluster.iter_mut().for_each(|cluster| Arc::make_mut(&mut cluster.pins).guest = false);
    })
    .needing([Need::Health(None)])
}

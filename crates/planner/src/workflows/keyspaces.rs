//! Makes keyspaces follow the racks and datacenters. A datacenter that is not ours is never dropped from one.

use std::{collections::BTreeMap, ops::ControlFlow::Continue};

use super::shared::{alter, alteration};
use crate::{
    BlockReason, Keyspaces, Name, Replication, SYSTEM_AUTH, SYSTEM_REPLICAS,
    facts::Facts,
    ledger::{Work, WorkKind},
    operation::OperationKind,
    proposal::{Flow, Propose, record, refuse, several},
    replication::{is_system, user_keyspaces},
};

fn alterable<'a>(facts: &Facts<'a>) -> Option<&'a Keyspaces> {
    facts.seen.keyspaces.as_deref().filter(|_| !facts.held && !facts.is_mixed())
}

/// With passwords, the roles are moved with more care.
fn is_plain_system(facts: &Facts, keyspace: &str) -> bool {
    is_system(keyspace) && !(keyspace == SYSTEM_AUTH && facts.cluster.pins.authentication)
}

fn replicate(facts: &Facts, keyspace: &Name, current: &Replication, next: Replication) -> Flow {
    alter(facts, format!("replicating {keyspace} as {next}"), keyspace, current, next)
}

/// Cassandra refuses to replace a node if any range of any keyspace has no replica left, and by then it may refuse to
/// alter one too. So the system keyspaces, which it makes with no regard for racks, are spread like the roles.
pub fn spread_over_racks(facts: &Facts) -> Flow {
    let is_due = facts.sizes.total() >= SYSTEM_REPLICAS && facts.sizes.datacenters().len() == 1 && !facts.cluster.pins.guest
 // Nobody has asked for this, so a member that is down does not make it a block.
 && facts.all_up();
    let is_blind = |(name, current): &(&Name, &Replication)| {
        matches!(current, Replication::Simple(2..))
            && is_plain_system(facts, name)
            && !facts.is_resting(&alteration(name))
    };
    let Some((name, current)) = alterable(facts).filter(|_| is_due).and_then(|all| all.iter().find(is_blind)) else {
        return Continue(());
    };
    let factor = current.demand(&facts.sizes, &Name::default()).map_or(0, |(factor, _)| factor).max(SYSTEM_REPLICAS);
    let next = Replication::per_datacenter(facts.sizes.datacenters().into_iter().map(|name| (name.clone(), factor)));
    // Each range keeps its first replica, and a repair fills the others. Traces expire within a week anyway.
    let moves = facts.sizes.total() > factor && facts.sizes.racks().count() > 1 && &**name != "system_traces";
    let owing =
        facts.hosts().iter().copied().filter(|_| moves && !facts.goal.unsupported.contains(&OperationKind::Repair));
    replicate(facts, name, current, next).recording(|ledger| ledger.owe_repair(Some(name.clone()), owing))
}

pub fn extend(facts: &Facts) -> Flow {
    let Some(keyspaces) = alterable(facts) else { return Continue(()) };
    let mut system = keyspaces.iter().filter(|(name, _)| is_plain_system(facts, name));
    if let Some((name, current, next)) =
        system.find_map(|(name, current)| Some((name, current, spread(facts, current)?)))
    {
        return replicate(facts, name, current, next);
    }
    // A new cluster has no keyspaces yet, and their owners will make them as they see fit.
    let datacenters = facts.goal.datacenters.iter().filter(|_| user_keyspaces(keyspaces).next().is_some());
    let listed =
        datacenters.flat_map(|(datacenter, goal)| goal.keyspaces.iter().map(move |listed| (datacenter, listed)));
    // A resource that names the datacenter has the last word, also with a zero.
    let is_declared = |datacenter: &Name, name: &Name| {
        facts.goal.keyspaces.iter().any(|one| one.declaration.name == *name && one.replicas.contains_key(datacenter))
    };
    let due = listed.filter(|(datacenter, (name, _))| {
        !is_declared(datacenter, name) && keyspaces.get(*name).is_none_or(|current| current.factor(datacenter) == 0)
    });
    let is_done = |work: &Work| {
        let is_wanted = |name: &Name| {
            due.clone().any(|(_, (listed, _))| listed == name)
                || facts.ledger.replication.as_ref().is_some_and(|change| change.keyspace == *name)
                || matches!(keyspaces.get(name), Some(Replication::Simple(2..))) && is_system(name)
        };
        work.kind == WorkKind::AlterKeyspace
            && work
                .scope
                .as_ref()
                .is_some_and(|name| (!is_system(name) || is_plain_system(facts, name)) && !is_wanted(name))
    };
    let is_named = |name: &Name| keyspaces.iter().any(|(keyspace, one)| is_system(keyspace) && one.factor(name) > 0);
    let ledger = facts.ledger;
    if !ledger.former_datacenters.iter().all(is_named) || ledger.pending.of(WorkKind::AlterKeyspace).any(is_done) {
        return record(facts, "the keyspaces have the datacenters that they need", |ledger| {
            ledger.former_datacenters.retain(is_named);
            ledger.pending.retain(|work| !is_done(work));
        });
    }
    several(
        due.clone()
            .map(|(datacenter, (name, factor))| extend_listed(facts, keyspaces.get(name), name, datacenter, *factor)),
    )
}

/// What a system keyspace has to become, so that each of our datacenters can write to it locally.
fn spread(facts: &Facts, current: &Replication) -> Option<Replication> {
    let ours = facts.sizes.datacenters();
    let mut factors = match current {
        Replication::PerDatacenter(factors) => facts.without_former(factors),
        Replication::Simple(_) if ours.len() > 1 && !facts.cluster.pins.guest => BTreeMap::new(),
        Replication::Simple(_) | Replication::Other(_) => return None,
    };
    for datacenter in ours {
        let factor = factors.entry(datacenter.clone()).or_default();
        *factor = SYSTEM_REPLICAS.min(facts.sizes.in_datacenter(datacenter)).max(*factor);
    }
    Some(Replication::PerDatacenter(factors)).filter(|next| next != current)
}

fn extend_listed(facts: &Facts, current: Option<&Replication>, name: &Name, datacenter: &Name, factor: u32) -> Flow {
    let nodes = facts.sizes.in_datacenter(datacenter).min(facts.target.in_datacenter(datacenter));
    let problem = match current {
        None => "it does not exist; create it".to_owned(),
        Some(_) if factor > nodes => format!("that has {nodes} node(s) for {factor} replicas; add nodes"),
        Some(current @ Replication::PerDatacenter(factors)) => {
            // Recorded before the keyspace is altered, since afterwards nothing shows that the new replicas are empty.
            let rebuild = WorkKind::Rebuild.within(name.clone());
            if !facts.hosts_in(datacenter).all(|host| facts.ledger.pending.contains(&rebuild.on(host))) {
                return record(facts, format!("{datacenter} will have to copy keyspace {name}"), |ledger| {
                    ledger.pending.owe(rebuild, facts.hosts_in(datacenter));
                });
            }
            let next = factors.clone().into_iter().chain([(datacenter.clone(), factor)]).collect();
            return replicate(facts, name, current, Replication::PerDatacenter(next));
        }
        Some(Replication::Simple(_) | Replication::Other(_)) => {
            "it does not use NetworkTopologyStrategy; alter it".to_owned()
        }
    };
    let message =
        format!("keyspace {name} cannot be extended to {datacenter}: {problem}, or take it off that datacenter's list");
    refuse(BlockReason::KeyspaceUnusable, message)
}

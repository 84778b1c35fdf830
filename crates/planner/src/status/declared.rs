//! How the declared keyspaces and roles stand, for their statuses. Nothing is decided from this.

use std::collections::BTreeMap;

use crate::{
    Goal, Ledger, Name, Observation,
    declared::{DeclaredKeyspace, DeclaredRole, Reason, ReplicationPhase, Standing},
    facts::{Facts, KeyspaceNeed, RoleNeed},
    ledger::{Work, WorkKind},
};

/// By the resource's name. One is left out if this look cannot tell, and then stands as it did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeclaredReport {
    /// The keyspaces.
    pub keyspaces: BTreeMap<Name, Standing>,
    /// The roles.
    pub roles: BTreeMap<Name, Standing>,
}

/// Describes the keyspaces and roles that `goal` declares.
pub fn declared_report(goal: &Goal, ledger: &Ledger, seen: &Observation) -> DeclaredReport {
    let cluster = ledger.cluster.as_ref().filter(|_| !goal.keyspaces.is_empty() || !goal.roles.is_empty());
    let Some(cluster) = cluster else { return DeclaredReport::default() };
    let facts = Facts::new(goal, ledger, cluster, seen);
    let keyspaces =
        goal.keyspaces.iter().filter_map(|it| Some((it.declaration.resource.clone(), keyspace(&facts, it)?)));
    let roles = goal.roles.iter().filter_map(|it| Some((it.declaration.resource.clone(), role(&facts, it)?)));
    DeclaredReport { keyspaces: keyspaces.collect(), roles: roles.collect() }
}

fn under_way(facts: &Facts, work: &Work, message: String) -> Standing {
    match facts.ledger.pending.attempt(work).and_then(|attempt| attempt.error.as_ref()) {
        Some(error) => Standing::new(Reason::Failing, format!("{} failed: {error}", facts.describe(work))),
        None => Standing::new(Reason::Progressing, message),
    }
}

fn keyspace(facts: &Facts, wanted: &DeclaredKeyspace) -> Option<Standing> {
    let name = &wanted.declaration.name;
    let altering = |message| under_way(facts, &WorkKind::AlterKeyspace.within(name.clone()), message);
    match (facts.keyspace_need(wanted), facts.ledger.replication.as_ref().filter(|it| it.keyspace == *name)) {
        (Err(Some(standing)), _) if standing.reason.is_refusal() => Some(standing),
        (_, Some(change)) => Some(altering(match change.phase {
            ReplicationPhase::Preparing => format!("it is repaired before it becomes {}", change.to),
            ReplicationPhase::Sent => format!("it is becoming {}", change.to),
            ReplicationPhase::Settling => format!("it has become {}, and is being repaired or cleaned up", change.to),
        })),
        (Ok(KeyspaceNeed::Step(_, to)), None) => Some(altering(format!("it becomes {to} once the ring is free"))),
        (Ok(KeyspaceNeed::Creation), None) => {
            let message = "it is created once every member is up and agrees on the ring".to_owned();
            Some(under_way(facts, &WorkKind::CreateKeyspace.within(name.clone()), message))
        }
        (Err(standing), None) => standing,
    }
}

fn role(facts: &Facts, wanted: &DeclaredRole) -> Option<Standing> {
    let work = WorkKind::Role.within(wanted.declaration.name.clone());
    match facts.role_need(wanted) {
        Ok(RoleNeed::Secret) => Some(under_way(facts, &work, "its Secret is being generated".to_owned())),
        Ok(RoleNeed::Edits(_, edits, after)) => {
            Some(edits.first().map_or(after, |edit| under_way(facts, &work, format!("next, it {edit}"))))
        }
        Err(standing) => standing,
    }
}

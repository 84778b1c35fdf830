//! Creates declared keyspaces, and changes their replication one step at a time: repair, alter, and then repair the new
//! replicas or clean up the former ones. Those are debts in the queue, which other rows pay.

use std::ops::ControlFlow::Continue;

use super::shared::{alter, alteration, forget_tries};
use crate::{
    Ledger, Name, Replication,
    declared::{DeclaredKeyspace, ReplicationChange, ReplicationPhase},
    facts::{Facts, KeyspaceNeed},
    ledger::WorkKind,
    operation::OperationKind,
    proposal::{Flow, Need, Propose, call, record, several, wait},
    step::Call,
};

pub fn create(facts: &Facts) -> Flow {
    let is_due = |wanted: &&DeclaredKeyspace| matches!(facts.keyspace_need(wanted), Ok(KeyspaceNeed::Creation));
    let due: Vec<_> = facts.goal.keyspaces.iter().filter(is_due).collect();
    if facts.seen.keyspaces.is_some() {
        forget_tries(facts, WorkKind::CreateKeyspace, |name| due.iter().any(|one| one.declaration.name == *name))?;
    }
    several(due.into_iter().map(|wanted| create_one(facts, wanted).for_task(&wanted.declaration.id("keyspace"))))
}

fn create_one(facts: &Facts, wanted: &DeclaredKeyspace) -> Flow {
    let (keyspace, replication) = (wanted.declaration.name.clone(), wanted.replication());
    let work = WorkKind::CreateKeyspace.within(keyspace.clone());
    let Some(via) = facts.members.first().filter(|_| !facts.has_given_way(&work)) else { return Continue(()) };
    // Changes of the schema that run at once can leave the nodes in disagreement.
    if let Some(other) =
        facts.running().find(|work| matches!(work.kind, WorkKind::CreateKeyspace | WorkKind::AlterKeyspace))
    {
        return wait(format!("{} is running", facts.describe(other)));
    }
    let reason = format!("creating keyspace {keyspace}, replicated as {replication}");
    call(facts, reason, work.clone(), via, Call::CreateKeyspace { keyspace, replication })
        .needing([Need::Due(work), Need::Agreement(None)])
}

/// Judged by what is there and not by what was sent, so that a lost reply is repaired too.
pub fn notice(facts: &Facts) -> Flow {
    let sent = facts.ledger.replication.as_ref().filter(|change| change.phase == ReplicationPhase::Sent);
    let Some((change, keyspaces)) = sent.zip(facts.seen.keyspaces.as_deref()) else { return Continue(()) };
    let ReplicationChange { keyspace, from, .. } = change;
    let Some(now) = keyspaces.get(keyspace) else { return end(facts, format!("keyspace {keyspace} has been dropped")) };
    if now == from {
        return Continue(());
    }
    record(facts, format!("{keyspace} is now replicated as {now}"), |ledger| {
        for datacenter in facts.sizes.datacenters() {
            let (before, after, hosts) = (from.factor(datacenter), now.factor(datacenter), facts.hosts_in(datacenter));
            if after < before {
                ledger.pending.owe(WorkKind::Cleanup, hosts);
            } else if before == 0 && after > 0 && facts.goal.lacks(OperationKind::Rebuild).is_none() {
                ledger.pending.owe(WorkKind::Rebuild.within(keyspace.clone()), hosts);
            } else if after > before {
                ledger.owe_repair(Some(keyspace.clone()), hosts);
            }
        }
        // A cleanup that began before the change proves nothing about it.
        ledger.pending.start_afresh(WorkKind::Cleanup);
        ledger.pending.remove(&alteration(keyspace));
        enter(ledger, keyspace, (from, now), ReplicationPhase::Settling);
    })
}

/// The rows before this one have paid the debts by the time that it is asked.
pub fn go_on(facts: &Facts) -> Flow {
    let open = facts.ledger.replication.as_ref();
    let mut wanted =
        facts.goal.keyspaces.iter().filter(|one| open.is_none_or(|it| it.keyspace == one.declaration.name));
    let step = wanted.find_map(|one| match facts.keyspace_need(one) {
        Ok(KeyspaceNeed::Step(from, to)) => Some((one, from, to)),
        Ok(KeyspaceNeed::Creation) | Err(_) => None,
    });
    if facts.seen.keyspaces.is_none() || (open.is_some() && facts.ledger.pending.has(WorkKind::Repair)) {
        return Continue(());
    }
    match (open, step) {
        (None, None) => Continue(()),
        (Some(ReplicationChange { keyspace, from, to, phase: ReplicationPhase::Sent }), step) => {
            // A statement that Cassandra keeps refusing holds up nothing else, and can be taken back.
            match (facts.is_resting(&alteration(keyspace)), step) {
                (false, _) => send(facts, keyspace, from, to),
                (true, Some((.., next))) if next == *to => Continue(()),
                (true, _) => end(facts, format!("the change of {keyspace} is no longer wanted")),
            }
        }
        (Some(change), None) => end(facts, format!("the change of {} has ended", change.keyspace)),
        (_, Some((wanted, from, to))) => {
            let (keyspace, source) = (&wanted.declaration.name, &wanted.declaration.source);
            let next = if is_repaired(open, from) {
                send(facts, keyspace, from, &to)
            } else {
                prepare(facts, keyspace, from, &to)
            };
            next.recording(|ledger| {
                ledger
                    .altered
                    .retain(|name, _| facts.seen.keyspaces.as_ref().is_some_and(|all| all.contains_key(name)));
                ledger.altered.insert(keyspace.clone(), source.clone());
            })
        }
    }
}

fn is_repaired(open: Option<&ReplicationChange>, now: &Replication) -> bool {
    let copies = |replication: &Replication| match replication {
        Replication::PerDatacenter(factors) => factors.values().sum(),
        Replication::Simple(_) | Replication::Other(_) => u32::MAX,
    };
    let has_just_been = open.is_some_and(|change| match change.phase {
        ReplicationPhase::Preparing => change.from == *now,
        ReplicationPhase::Settling => change.to == *now && copies(&change.to) > copies(&change.from),
        ReplicationPhase::Sent => false,
    });
    has_just_been || copies(now) <= 1
}

fn prepare(facts: &Facts, keyspace: &Name, from: &Replication, to: &Replication) -> Flow {
    record(facts, format!("{keyspace} is repaired before it goes from {from} to {to}"), |ledger| {
        ledger.owe_repair(Some(keyspace.clone()), facts.hosts().iter().copied());
        enter(ledger, keyspace, (from, to), ReplicationPhase::Preparing);
    })
    .needing([Need::Health(None)])
}

fn send(facts: &Facts, keyspace: &Name, from: &Replication, to: &Replication) -> Flow {
    alter(facts, format!("replicating {keyspace} as {to}, in place of {from}"), keyspace, from, to.clone())
        .recording(|ledger| enter(ledger, keyspace, (from, to), ReplicationPhase::Sent))
        .needing([Need::NoChange, Need::ForeignersUp])
}

fn enter(ledger: &mut Ledger, keyspace: &Name, (from, to): (&Replication, &Replication), phase: ReplicationPhase) {
    ledger.replication =
        Some(ReplicationChange { keyspace: keyspace.clone(), from: from.clone(), to: to.clone(), phase });
}

fn end(facts: &Facts, reason: String) -> Flow {
    record(facts, reason, |ledger| {
        ledger.replication.take().into_iter().for_each(|change| ledger.pending.remove(&alteration(&change.keyspace)));
    })
}

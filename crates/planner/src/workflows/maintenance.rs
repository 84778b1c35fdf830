//! Works off what changes have left the members owing.

use std::ops::ControlFlow::Continue;

use super::shared::{call_owing, owed_needs};
use crate::{
    BlockReason, HostId, Name,
    facts::{Facts, Known},
    ledger::{Work, WorkKind},
    operation::{Operation, Scope},
    proposal::{Flow, Need, Propose, call, halt, keyspaces, record},
    replication::{LOCAL_KEYSPACES, user_keyspaces},
    step::Call,
};

/// Has `known` run `operation` on each replicated keyspace, and on those of `more`.
fn run(
    facts: &Facts,
    reason: String,
    work: &Work,
    known: &Known,
    operation: fn(Scope) -> Operation,
    more: &[&str],
) -> Flow {
    let scopes = keyspaces(facts)?.keys().cloned().chain(more.iter().copied().map(Name::from)).map(Scope::new);
    call(facts, reason, work.on(known.host), known, Call::RunEach(scopes.map(operation).collect()))
}

fn send_cleanup(facts: &Facts, known: &Known) -> Flow {
    let reason = match &facts.ledger.replication {
        Some(change) => format!("{} drops what it no longer holds of {}", known.slot, change.keyspace),
        None => format!("{} drops the ranges that it gave up to new nodes", known.slot),
    };
    run(facts, reason, &WorkKind::Cleanup.into(), known, Operation::Cleanup, &[])
}

pub fn clean_up(facts: &Facts) -> Flow {
    let work = WorkKind::Cleanup.into();
    let Some(known) = facts.first_owing(&work) else { return Continue(()) };
    // With no keyspace of a user's there is next to nothing to rewrite.
    let empty = facts.seen.keyspaces.as_deref().filter(|all| user_keyspaces(all).next().is_none());
    let step = empty.map_or_else(
        || send_cleanup(facts, known),
        |keyspaces| {
            let each = keyspaces.keys().map(|name| Operation::Cleanup(Scope::new(name.clone())));
            let reason = "the members drop the ranges that they do not own".to_owned();
            call_owing(facts, WorkKind::Cleanup, reason, &Call::RunEach(each.collect()), |known| known.is_up())
        },
    );
    step.on_the_same_look().needing(owed_needs(&work, known))
}

/// Ranges are about to flow back from `dead`, and an old copy would bring deleted rows with it.
pub fn clean_up_before_removal(facts: &Facts, dead: HostId) -> Flow {
    let owes = |known: &&Known| {
        facts.ledger.pending.contains(&WorkKind::Cleanup.on(known.host)) && known.host != dead && !facts.is_lost(known)
    };
    let Some(known) = facts.members.iter().find(owes) else { return Continue(()) };
    send_cleanup(facts, known).needing([Need::Sources(dead), Need::Due(WorkKind::Cleanup.on(known.host))])
}

pub fn upgrade_sstables(facts: &Facts) -> Flow {
    let work = WorkKind::UpgradeSstables.into();
    let Some(known) = facts.first_owing(&work).filter(|_| !facts.is_mixed()) else { return Continue(()) };
    let reason = format!("{} rewrites its files in the format of 5.0", known.slot);
    run(facts, reason, &work, known, Operation::UpgradeSstables, &LOCAL_KEYSPACES).needing(owed_needs(&work, known))
}

/// A node that misses the end of a replacement keeps the dead host in its table of peers. It hands that to drivers,
/// and loads it as a token owner at every start.
pub fn forget_peers(facts: &Facts) -> Flow {
    // This needs no agreed ring: a backend that reads that table would never show one.
    let Some(known) = facts.first_owing(&WorkKind::ForgetPeers.into()).filter(|_| facts.all_up()) else {
        return Continue(());
    };
    let work = WorkKind::ForgetPeers.on(known.host);
    if facts.is_resting(&work) {
        return Continue(());
    }
    let reason = format!("making sure that {} has forgotten the hosts that were replaced", known.slot);
    call(facts, reason, work.clone(), known, Call::ForgetPeers(facts.ledger.retired.clone()))
        .needing([Need::Idle, Need::Due(work)])
}

pub fn rebuild(facts: &Facts) -> Flow {
    let first = facts.ledger.pending.of(WorkKind::Rebuild).next().filter(|_| !facts.is_mixed());
    let Some((work, keyspace)) = first.and_then(|work| Some((work, work.scope.as_ref()?))) else { return Continue(()) };
    let Some(known @ Known { slot, .. }) = facts.first_owing(work) else { return Continue(()) };
    let copy = || {
        let replication = keyspaces(facts)?.get(keyspace).filter(|one| one.factor(&slot.rack.datacenter) > 0);
        let Some(replication) = replication else {
            let reason = format!("keyspace {keyspace} is not replicated to {slot} after all");
            return record(facts, reason, |ledger| ledger.pending.remove(&work.on(known.host)));
        };
        let is_whole = |datacenter: &Name| {
            replication.factor(datacenter) > 0
                && !facts.hosts_in(datacenter).any(|host| facts.ledger.pending.contains(&work.on(host)))
        };
        let Some(source) = facts.datacenters_in_ring().into_iter().find(is_whole) else {
            let message = format!(
                "{slot} has yet to copy keyspace {keyspace}, but no other datacenter has it; replicate it again to \
                 the one that had it"
            );
            return halt(BlockReason::KeyspaceUnusable, message);
        };
        let reason = format!("{slot} copies keyspace {keyspace} from {source}");
        call(facts, reason, work.on(known.host), known, Operation::Rebuild { source, keyspace: keyspace.clone() })
            // It copies each range from one replica, which may have missed writes.
            .recording(|ledger| ledger.owe_repair(Some(keyspace.clone()), [known.host]))
    };
    copy().needing(owed_needs(work, known).into_iter().chain([Need::ForeignersUp]))
}

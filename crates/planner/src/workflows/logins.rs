//! Keeps logins working: one superuser, no default role, and `system_auth` on up to three nodes of each datacenter.
//!
//! A login reads a quorum of `system_auth`. Its factor therefore moves by one at a time, with a repair in between:
//! a quorum of the new replicas then always includes one that has the data.

use std::{ops::ControlFlow::Continue, sync::Arc};

use super::shared::{alter, alteration, gateway};
use crate::{
    Name, RackSizes, Replication, SYSTEM_AUTH,
    facts::Facts,
    ledger::{Work, WorkKind},
    operation::{Operation, Scope},
    proposal::{Flow, Need, Propose, call, keyspaces, record},
    replication::roles_factor,
    step::Call,
};

/// No node asks for a password before the roles are on their replicas and the superuser exists. A rollout follows.
pub fn turn_on(facts: &Facts) -> Flow {
    let is_due = facts.goal.pins.authentication && !facts.cluster.pins.authentication;
    if !is_due || facts.held || facts.members.is_empty() || facts.is_mixed() {
        return Continue(());
    }
    let Some(current) = keyspaces(facts)?.get(SYSTEM_AUTH) else { return Continue(()) };
    let factor = |name: &Name| (name.clone(), roles_factor(0, facts.sizes.in_datacenter(name)));
    let wanted = Replication::per_datacenter(facts.sizes.datacenters().into_iter().map(factor));
    if *current != wanted {
        alter(
            facts,
            format!("replicating system_auth as {wanted}, since passwords are to be turned on"),
            SYSTEM_AUTH,
            current,
            wanted,
        )?;
    }
    if !facts.ledger.logins.secured {
        set_logins(facts, "making the superuser, since passwords are to be turned on")?;
    }
    record(facts, "passwords are turned on", |ledger| {
        ledger.cluster.iter_mut().for_each(|cluster| Arc::make_mut(&mut cluster.pins).authentication = true);
        ledger.logins.replication = None;
    })
    .needing([Need::Health(None)])
}

pub fn secure(facts: &Facts) -> Flow {
    let (work, logins) = (Work::from(WorkKind::SecureLogins), &facts.ledger.logins);
    let closes_default_role = logins.keeps_default_role && !facts.goal.keeps_default_role && !facts.held;
    let is_due =
        !logins.secured || closes_default_role || facts.goal.new_password || facts.ledger.pending.contains(&work);
    // The roles of someone else's ring are left as they are.
    if !is_due || !facts.cluster.pins.authentication || facts.cluster.pins.guest || facts.members.is_empty() {
        return Continue(());
    }
    // The old password still works, so a change that keeps failing need not hold up the ring.
    if logins.secured && facts.is_resting(&work) {
        return Continue(());
    }
    match logins.secured && !closes_default_role {
        true => set_logins(facts, "giving the superuser the password in its Secret"),
        false if facts.goal.keeps_default_role => set_logins(facts, "making sure that the superuser can log in"),
        false => set_logins(facts, "making sure that the superuser can log in, and the cassandra role cannot"),
    }
}

fn set_logins(facts: &Facts, reason: &str) -> Flow {
    let work = Work::from(WorkKind::SecureLogins);
    let send = || {
        gateway(facts)?
            .map_or(Continue(()), |via| call(facts, reason.to_owned(), work.clone(), via, Call::SecureLogins))
    };
    send().recording(|ledger| ledger.logins.keeps_default_role = facts.goal.keeps_default_role).needing([
        Need::Idle,
        Need::Due(work.clone()),
        Need::Health(None),
    ])
}

/// Brings `system_auth` to what the members that stay call for, and repairs it after every change.
pub fn replicate(facts: &Facts) -> Flow {
    if !facts.cluster.pins.authentication || facts.is_mixed() {
        return Continue(());
    }
    // A leaver must not go before the roles have been looked at.
    let all = if facts.ledger.leaver().is_some() { Some(keyspaces(facts)?) } else { facts.seen.keyspaces.as_deref() };
    let Some(current) = all.and_then(|all| all.get(SYSTEM_AUTH)) else { return Continue(()) };
    // Judged by what is there and not by what we sent, so that a lost reply or a late ALTER is repaired too.
    if facts.ledger.logins.replication.as_ref() != Some(current) {
        return owe_repairs(facts, current).needing([Need::Health(None)]);
    }
    if let Some(known) = facts.first_owing(&WorkKind::RepairRoles.into()) {
        let work = WorkKind::RepairRoles.on(known.host);
        let reason = format!("repairing system_auth on {}, because its replication is now {current}", known.slot);
        let repair = Operation::Repair { scope: Scope::new(SYSTEM_AUTH), primary: false };
        return call(facts, reason, work.clone(), known, Call::RunEach(vec![repair])).needing([
            Need::Idle,
            Need::Due(work),
            Need::Health(None),
            Need::ForeignersUp,
        ]);
    }

    let staying: RackSizes = facts.others(facts.ledger.leaver()).map(|known| known.slot).collect();
    let work = alteration(SYSTEM_AUTH);
    let Some(next) = next_replication(facts, current, &staying) else {
        if facts.ledger.pending.contains(&work) {
            return record(facts, "system_auth has the replication that it needs", |ledger| {
                ledger.pending.remove(&work)
            });
        }
        return Continue(());
    };
    // Too few replicas of the roles need not hold up a growth; too many would fail logins after a departure.
    if matches!(current, Replication::PerDatacenter(_)) && facts.ledger.leaver().is_none() && facts.is_resting(&work) {
        return Continue(());
    }
    let reason = format!("replicating system_auth as {next}, so that logins work with {} node(s)", staying.total());
    alter(facts, reason, SYSTEM_AUTH, current, next)
}

/// The next replication on the way to what `sizes` calls for.
fn next_replication(facts: &Facts, current: &Replication, sizes: &RackSizes) -> Option<Replication> {
    let Replication::PerDatacenter(factors) = current else {
        // On a larger ring another strategy would move the only copy of the roles to a node that lacks them.
        let only =
            sizes.datacenters().into_iter().next().filter(|_| sizes.total() == 1 && !facts.cluster.pins.guest)?;
        return Some(Replication::per_datacenter([(only.clone(), 1)]));
    };
    // Datacenters that are not ours stay as they are.
    let mut next = facts.without_former(factors);
    for datacenter in sizes.datacenters() {
        let now = current.factor(datacenter);
        let mut wanted = roles_factor(now, sizes.in_datacenter(datacenter));
        // After a removal there may be no quorum to log in with, until the fresh node has joined.
        if facts.ledger.leaver().is_none() && facts.target.in_datacenter(datacenter) >= now {
            wanted = wanted.max(now);
        }
        next.insert(datacenter.clone(), wanted.clamp(now.saturating_sub(1), now + 1));
    }
    (next != *factors).then_some(Replication::PerDatacenter(next))
}

fn owe_repairs(facts: &Facts, current: &Replication) -> Flow {
    let before = facts.ledger.logins.replication.as_ref();
    let copies: u32 = facts.datacenters_in_ring().iter().map(|datacenter| current.factor(datacenter)).sum();
    record(facts, format!("system_auth is replicated as {current}"), |ledger| {
        for datacenter in facts.sizes.datacenters().into_iter().filter(|_| copies > 1) {
            let now = current.factor(datacenter);
            if now > 0 && before.is_none_or(|before| before.factor(datacenter) != now) {
                // Any range has `now` replicas here, so it cannot be missing from all of these.
                let enough = facts.sizes.in_datacenter(datacenter).saturating_sub(now) + 1;
                ledger.pending.owe(WorkKind::RepairRoles, facts.hosts_in(datacenter).take(enough as usize));
            }
        }
        // A repair that began before the change proves nothing about it.
        ledger.pending.start_afresh(WorkKind::RepairRoles);
        ledger.pending.remove(&alteration(SYSTEM_AUTH));
        ledger.logins.replication = Some(current.clone());
    })
}

//! Keeps declared roles as they are declared. What is about to be granted is recorded first.

use std::{ops::ControlFlow::Continue, sync::Arc};

use crate::{
    Ledger, Name, Uid,
    declared::{Declaration, DeclaredRole, ManagedRole, RoleChange, RoleEdit, Roles},
    facts::{Facts, RoleNeed},
    ledger::WorkKind,
    proposal::{Flow, Need, Propose, act, call, record, several, wait},
    step::{Action, Call},
};

/// Beyond this many, a step's reason only counts its statements.
const EDITS_NAMED: usize = 4;

pub fn go_on(facts: &Facts) -> Flow {
    let Ok(roles) = facts.roles() else { return Continue(()) };
    // What was read says nothing about a role while a statement is on its way.
    if let Some(work) = facts.running().find(|work| work.kind == WorkKind::Role) {
        return wait(format!("{} is running", facts.describe(work))).for_task(&Uid::new("roles"));
    }

    let is_gone = |(name, record): &(&Name, &ManagedRole)| {
        facts
            .goal
            .roles
            .iter()
            .all(|one| (&one.declaration.name, &one.declaration.resource) != (name, &record.resource))
    };
    let gone = facts.ledger.roles.iter().filter(is_gone).map(|(name, record)| release(facts, roles, name, record));
    let kept = facts.goal.roles.iter().map(|wanted| keep(facts, wanted).for_task(&wanted.declaration.id("role")));
    several(gone.chain(kept))
}

/// The wish to keep a role counts even while nothing else about it can be acted on.
pub fn note_retention(facts: &Facts) -> Flow {
    let is_to_be_dropped = |wanted: &&DeclaredRole| {
        let own = &wanted.declaration;
        facts
            .ledger
            .roles
            .get(&own.name)
            .is_some_and(|it| it.drops && it.resource == own.resource && !own.is_behind(&it.source))
    };
    let Some(kept) = facts.goal.roles.iter().filter(|wanted| !wanted.drops).find(is_to_be_dropped) else {
        return Continue(());
    };
    let Declaration { name, source, .. } = &kept.declaration;
    record(facts, format!("role {name} is to outlive its resource"), |ledger| {
        ledger.roles.entry(name.clone()).and_modify(|it| (it.drops, it.source) = (false, source.clone()));
    })
}

fn keep(facts: &Facts, wanted: &DeclaredRole) -> Flow {
    let (resource, name) = (&wanted.declaration.resource, &wanted.declaration.name);
    let (next, edits) = match facts.role_need(wanted) {
        Ok(RoleNeed::Edits(next, edits, _)) => (next, edits),
        Ok(RoleNeed::Secret) => {
            return act(
                facts,
                format!("generating the password of role {name}"),
                Action::GenerateLogin(resource.clone()),
            );
        }
        Err(_) => return Continue(()),
    };
    let (work, is_noted) = (WorkKind::Role.within(name.clone()), facts.ledger.roles.get(name) == Some(&next));
    let note = |ledger: &mut Ledger| drop(ledger.roles.insert(name.clone(), next));
    if !edits.is_empty() && is_noted {
        send(facts, RoleChange { resource: resource.clone(), role: name.clone(), edits })
    } else if !is_noted || facts.ledger.pending.contains(&work) {
        // The pause after a failure does not hold for an edit, which may be the cure.
        record(facts, format!("recording what role {name} is granted"), note).recording(|it| it.pending.remove(&work))
    } else {
        Continue(())
    }
}

fn release(facts: &Facts, roles: &Roles, name: &Name, managed: &ManagedRole) -> Flow {
    let has_heir = facts.goal.roles.iter().any(|other| other.declaration.name == *name);
    let is_ours = managed.created && managed.seen && !has_heir;
    let flow = if managed.drops && is_ours && roles.all.contains_key(name) && !roles.is_superuser(name) {
        send(facts, RoleChange { resource: managed.resource.clone(), role: name.clone(), edits: vec![RoleEdit::Drop] })
    } else {
        record(facts, format!("role {name} is no longer declared"), |ledger| {
            ledger.roles.remove(name);
            ledger.pending.remove(&WorkKind::Role.within(name.clone()));
        })
    };
    flow.for_task(&Uid::new(format!("role/{}", managed.resource)))
}

fn send(facts: &Facts, change: RoleChange) -> Flow {
    let work = WorkKind::Role.within(change.role.clone());
    let via = facts.others(facts.ledger.leaver()).find(|known| known.is_up());
    let Some(via) = via.filter(|_| !facts.has_given_way(&work)) else { return Continue(()) };
    let named: Vec<_> = change.edits.iter().take(EDITS_NAMED).map(ToString::to_string).collect();
    let more = change.edits.len().checked_sub(EDITS_NAMED + 1).map(|more| format!(", and {} more", more + 1));
    let reason = format!("role {} {}{}", change.role, named.join(", "), more.unwrap_or_default());
    call(facts, reason, work.clone(), via, Call::Role(Arc::new(change))).needing([Need::Due(work)])
}

//! Puts a new node on the tokens of a member that a task names, or whose disk has come back empty.

mod give_up;
mod new_node;
mod turns;

use std::{net::IpAddr, ops::ControlFlow::Continue};

use ringwright_pod::Role;
use ringwright_vocabulary::remember;

pub use self::turns::hold;
use crate::{
    HostId, Ledger, Slot,
    facts::Facts,
    ledger::{DeadMember, Replacement},
    proposal::{Flow, record},
};

fn enter(slot: &Slot, host: HostId, address: Option<IpAddr>, reserved: Vec<IpAddr>) -> impl FnOnce(&mut Ledger) {
    let replacement = Replacement { slot: slot.clone(), host, address, reserved };
    move |ledger| {
        remember(&mut ledger.retired, host);
        ledger.give_turn(replacement);
    }
}

/// Takes on a replacement that a lost ledger knew of.
pub fn notice(facts: &Facts) -> Flow {
    let is_removing = matches!(facts.ledger.dead_member, Some(DeadMember::Removal { .. }));
    let begun = facts.vacant_pods().filter(|_| !is_removing).filter_map(|(slot, pod)| {
        let Some(Role::Replacing(host)) = facts.role(pod) else { return None };
        (!facts.has_leftovers(slot) && facts.ledger.replacement_in(slot).is_none()).then_some((slot, host))
    });
    let may_have_heir = |host| facts.views.iter().any(|(_, ring)| !ring.has_owner(host));
    // The dead hosts that the ring still counts go first, or they would be taken for the heir of another.
    let Some((slot, host)) = begun.min_by_key(|(_, host)| may_have_heir(*host)) else { return Continue(()) };
    let heir = facts.stranger().filter(|peer| peer.host != host && may_have_heir(host));
    record(facts, format!("{slot} had begun to replace host {host}"), |ledger| {
        if ledger.joiner() == Some(slot) {
            ledger.end_change();
        }
        enter(slot, host, None, heir.map(|peer| peer.address).into_iter().collect())(ledger);
    })
}

pub fn go_on(facts: &Facts) -> Flow {
    match &facts.ledger.dead_member {
        Some(DeadMember::Replacement(replacement)) => turns::go_on(facts, replacement),
        Some(DeadMember::Removal { .. }) => Continue(()),
        None => give_up::due_members(facts),
    }
}

//! Keeps the ledger's members, the roster, their volumes' markers and the real ring in step.

use std::ops::ControlFlow::Continue;

use ringwright_pod::{Grant, Role};
use ringwright_vocabulary::remember;

use crate::{
    facts::{Facts, Known},
    ledger::{Member, WorkKind},
    proposal::{Flow, Need, Propose, act, record, several, wait},
    step::Action,
};

/// Records new addresses, claims and start times, and what the spec has for the roster.
pub fn note(facts: &Facts) -> Flow {
    let (goal, ledger) = (facts.goal, facts.ledger);
    if !facts.held && ledger.extra_seeds != goal.extra_seeds {
        return record(facts, "taking up the extra seeds", |ledger| ledger.extra_seeds.clone_from(&goal.extra_seeds));
    }
    if !facts.held && ledger.offers_client_tls != goal.offers_client_tls {
        let offers = goal.offers_client_tls;
        return record(facts, "taking up what clients are offered", |ledger| ledger.offers_client_tls = offers);
    }
    let changed = facts.members.iter().filter_map(|known| {
        let pod = known.pod.filter(|pod| facts.possible_copy(pod).is_none() && !facts.runs_a_copy(known))?;
        let is_own = known.node.is_some() || facts.role(pod).and_then(Role::host) == Some(known.host);
        let mut member = is_own.then(|| facts.refreshed(known.claims, pod, known.member))?;
        let wanted = known.node.is_none().then(|| facts.wanted_address(known)).flatten();
        if let Some(address) = wanted.filter(|address| member.address != Some(*address)) {
            remember(&mut member.starting_at, address);
        }
        // A volume on another claim was restored, and lacks all that was written since its backup.
        if known.member.claims.iter().any(|(name, uid)| member.claims.get(name) != Some(uid)) {
            member.missed_until = Some(facts.seen.now);
        }
        (member != *known.member).then(|| (known.slot.clone(), member))
    });
    let changed: Vec<_> = changed.collect();
    let starts = facts.seen.pods.values().filter_map(|pod| pod.launcher.as_ref()?.started);
    let last_start = starts.max().max(ledger.last_start);
    if changed.is_empty() && last_start == ledger.last_start {
        return Continue(());
    }
    record(facts, "recording where and when nodes started", |ledger| {
        ledger.members.extend(changed);
        ledger.last_start = last_start;
    })
}

pub fn publish_roster(facts: &Facts) -> Flow {
    let roster = facts.ledger.roster();
    if facts.seen.roster.as_deref() == Some(&roster) {
        return Continue(());
    }
    act(facts, "telling the launchers who the members are", Action::PublishRoster(roster)).on_the_same_look()
}

/// Takes on members that a restored ledger has missed.
pub fn notice(facts: &Facts) -> Flow {
    for (slot, pod) in facts.vacant_pods() {
        // The ledger took the cluster for new, and has to look at the volumes first.
        if pod.marker().is_some_and(|marker| marker.cluster.id != facts.cluster.id) && !facts.ledger.may_hold_data() {
            return record(facts, format!("{slot} holds the data of an earlier cluster"), |ledger| {
                (ledger.cluster, ledger.founding) = (None, None);
                ledger.end_change();
            });
        }
        let is_missed = |host: &_| {
            !facts.ledger.retired.contains(host)
                && facts.member(*host).is_none()
                && (facts.members.is_empty() || facts.is_counted(*host))
        };
        let host = facts.role(pod).and_then(|role| match role {
            Role::Founding(host) => host.filter(|_| !facts.members.is_empty()),
            Role::Joining | Role::Replacing(_) | Role::Member(_) | Role::Leaving(_) => role.host(),
        });
        if let Some(host) = host.filter(is_missed) {
            return record(facts, format!("{slot} holds host {host}, which is a member"), |ledger| {
                ledger.welcome(slot, facts.refreshed(facts.claims(slot), pod, &Member::new(host)));
                ledger.pending.owe(WorkKind::Cleanup, facts.hosts().iter().copied());
                if ledger.change.as_ref().is_some_and(|change| change.slot() == slot) {
                    ledger.end_change();
                }
            });
        }
    }
    Continue(())
}

/// Marks a member's volume as a member's, so that it restarts without us.
pub fn mark_volumes(facts: &Facts) -> Flow {
    let is_founder =
        |known: &&Known| known.pod.and_then(|pod| facts.role(pod)) == Some(Role::Founding(Some(known.host)));
    let founders = facts.members.iter().filter(is_founder).map(|known| (known.slot, Grant::Stay { host: known.host }));
    if let Some(tickets) = facts.tickets(founders) {
        return act(facts, "the founders start together", tickets);
    }
    let unmarked =
        facts.others(facts.ledger.leaver()).filter(|known| match known.pod.and_then(|pod| facts.role(pod)) {
            Some(Role::Joining | Role::Replacing(_)) => true,
            Some(Role::Leaving(host)) => host == known.host,
            Some(Role::Founding(_) | Role::Member(_)) | None => false,
        });
    several(unmarked.filter_map(|&Known { slot, host, .. }| {
        let ticket = facts.ticket(slot, Grant::Stay { host })?;
        Some(act(facts, format!("marking the volume of {slot} as a member's"), ticket).on_the_same_look())
    }))
}

/// Lets a member start at a new address, which the roster has by now. A leaver gets its leave with a ticket to resume.
pub fn let_return(facts: &Facts) -> Flow {
    let is_waiting = |known: &&Known| {
        known.node.is_none()
            && matches!(known.pod.and_then(|pod| facts.role(pod)), Some(Role::Member(_)))
            && facts.wanted_address(known).is_some()
    };
    let mut waiting = facts.others(facts.ledger.leaver()).filter(is_waiting);
    match waiting.find_map(|known| Some((known.slot, facts.ticket(known.slot, Grant::Return)?))) {
        Some((slot, ticket)) => act(facts, format!("{slot} may start in its new pod"), ticket),
        None => Continue(()),
    }
}

/// With nothing left to do, the cluster is settled only if it is also well.
pub fn settle(facts: &Facts) -> Flow {
    match facts.leftovers().next() {
        Some((slot, _)) => wait(format!("waiting for the claims of {slot} to go")),
        None => Continue(()).needing([Need::Agreement(None)]),
    }
}

//! Removes one member: it hands over its data, the ring confirms that, and only then do its pod and claims go.
//!
//! | Phase | What happens | What ends it |
//! |---|---|---|
//! | `Recorded` | Its volume is marked as leaving, `system_auth` is made to fit, and room is checked | The command, or the spec wanting it after all |
//! | `Sent` | It streams. If it stops or a stream breaks, it is started and told again | Its word that it has left |
//! | `Left` | Every other member has to agree | Their word, which makes its claims deletable |
//! | `Retired` | Its pod is removed, and `volumes` deletes its claims. A `removenode` of the leaver also leads here. | Their deletion |

use std::{collections::BTreeSet, ops::ControlFlow::Continue};

use ringwright_pod::{Grant, Role};

use super::shared::{end_change, recreate, remove_pod};
use crate::{
    BlockReason, Ledger,
    capacity::Forecast,
    facts::{Facts, Known},
    ledger::{Change, Decommission, DecommissionPhase as Phase, WorkKind},
    observation::{Mode, NodeStatus, PeerState, trouble},
    operation::Operation,
    precondition::Precondition,
    proposal::{Flow, Lock, Need, Outcome, Propose, Request, act, call_all, halt, keyspaces, propose, record, wait},
    replication,
    topology::{first_free, next_to_leave},
};

fn enter(leaver: &Known, phase: Phase) -> impl FnOnce(&mut Ledger) {
    let decommission = Decommission { slot: leaver.slot.clone(), host: leaver.host, phase };
    |ledger| ledger.change = Some(Change::Decommission(decommission))
}

pub fn begin(facts: &Facts) -> Flow {
    let Some(leaver) = next_to_leave(facts.ledger, &facts.target).and_then(|slot| facts.member_in(slot)) else {
        return Continue(());
    };
    if facts.ledger.backups.restore.as_ref().is_some_and(|restore| restore.request.source.snapshot.is_some()) {
        return wait(format!("{} leaves once its snapshot has been restored", leaver.slot));
    }
    let remove = || {
        // Without the keyspaces, the target has not been checked.
        keyspaces(facts)?;
        record(facts, format!("removing {}", leaver.slot), enter(leaver, Phase::Recorded))
    };
    remove().on_the_same_look().needing([Need::Room, Need::Idle, Need::Health(None), Need::ForeignersUp])
}

/// Takes on a decommission that somebody else began, or that a lost ledger knew of.
pub fn notice(facts: &Facts) -> Flow {
    if facts.ledger.change.is_some() {
        return Continue(());
    }
    let named: BTreeSet<_> = facts.peers().filter(|peer| peer.state == PeerState::Left).map(|peer| peer.host).collect();
    for known in &facts.members {
        let has_left = named.contains(&known.host) && facts.views.iter().any(|(_, ring)| ring.has_left(known.host));
        if has_left || known.node.is_some_and(|node| matches!(node.mode, Mode::Leaving | Mode::Decommissioned)) {
            let reason = format!("{} is leaving without having been told to by us", known.slot);
            return record(facts, reason, enter(known, if has_left { Phase::Left } else { Phase::Sent }));
        }
    }
    Continue(())
}

pub fn go_on(facts: &Facts) -> Flow {
    let Some(Decommission { slot, phase, .. }) = facts.ledger.decommission() else { return Continue(()) };
    match (phase, facts.member_in(slot)) {
        (Phase::Retired, _) | (_, None) => {
            remove_pod(facts, slot)?;
            end_change(facts, slot).on_the_same_look()
        }
        (Phase::Recorded, Some(leaver)) => hand_over(facts, leaver, false),
        // Gossip does not outlive a stop of the cluster, and with it would go the proof that the leaver has left.
        (Phase::Sent, Some(leaver)) => hand_over(facts, leaver, true).locking(Lock::Gossip),
        (Phase::Left, Some(leaver)) => confirm(facts, leaver),
    }
}

fn hand_over(facts: &Facts, leaver @ &Known { slot, host, pod, node, .. }: &Known, is_sent: bool) -> Flow {
    let views = facts.views_without(Some(slot));
    if node.is_some_and(|node| node.mode == Mode::Decommissioned) || views.iter().any(|(_, ring)| ring.has_left(host)) {
        return record(facts, format!("{slot} says that it has left"), enter(leaver, Phase::Left));
    }
    if !is_sent && node.is_some_and(|node| node.mode == Mode::Leaving) {
        return record(facts, format!("{slot} is already leaving"), enter(leaver, Phase::Sent));
    }
    let wanted = facts.target.in_rack(&slot.rack);
    let has_hole = first_free(facts.ledger, &slot.rack) < *slot && wanted > 0;
    if !is_sent && (has_hole || facts.sizes.in_rack(&slot.rack) <= wanted) {
        return record(facts, format!("{slot} stays: it was never told to leave"), Ledger::end_change);
    }
    let is_counted = facts.sizes.total() == 1 || views.iter().any(|(_, ring)| ring.has_owner(host));
    if !is_counted && views.iter().any(|(_, ring)| !ring.peers.is_empty()) {
        return vanished(facts, leaver);
    }
    // Once all others are lost, nobody can say whether it had left, and its volume has all the data that remains.
    let is_last = facts.others(Some(slot)).all(|other| facts.is_lost(other));
    keep_running(facts, leaver, is_counted || !is_sent || is_last)?;
    match (node.filter(|node| node.serving), pod.and_then(|pod| pod.problem.as_ref())) {
        (Some(node), _) if node.decommissioning || facts.may_still_be_leaving(host) => {
            wait(format!("{slot} is handing over its data")).needing([Need::ClosedBudget])
        }
        (Some(node), _) => send(facts, leaver, node, is_sent),
        (None, _) if facts.is_lost(leaver) => propose(Outcome::Queue(format!("waiting for {slot} to be given up"))),
        (None, Some(problem)) => {
            let message = format!(
                "{slot} has to run to hand over its data, but cannot: {problem}; bring it back, or give it up with a \
                 `removenode` task for host {host}"
            );
            halt(BlockReason::MemberDown, message)
        }
        (None, None) => wait(format!("{slot} is leaving; waiting for it: {}", trouble(pod))),
    }
}

/// Marks the volume as leaving, and starts the node again if it has stopped half-way.
fn keep_running(facts: &Facts, &Known { slot, host, .. }: &Known, may_resume: bool) -> Flow {
    let Some((pod, _)) = facts.launcher(slot) else { return Continue(()) };
    let give = |grant, reason: String| match facts.ticket(slot, grant) {
        Some(ticket) => act(facts, reason, ticket),
        None => wait(reason),
    };
    match facts.role(pod) {
        Some(Role::Joining | Role::Replacing(_) | Role::Member(_)) => {
            give(Grant::Leave { host }, format!("marking {slot} as leaving")).on_the_same_look()
        }
        Some(Role::Leaving(_)) if pod.is_gated() && may_resume => {
            give(Grant::Resume { host }, format!("{slot} stopped before it had left, so it starts again"))
        }
        Some(Role::Founding(_) | Role::Leaving(_)) | None => Continue(()),
    }
}

fn send(facts: &Facts, leaver @ &Known { slot, host, .. }: &Known, node: &NodeStatus, is_sent: bool) -> Flow {
    // Cassandra refuses to alter a keyspace once a node is leaving.
    let is_untouched = node.mode != Mode::Leaving
        && facts.views_without(Some(slot)).iter().all(|(_, ring)| !ring.shows(host, PeerState::Leaving));
    let needs = is_untouched.then_some(Need::RolesFit).into_iter();
    // Without the mark, a restart just after it has left would bootstrap it back in.
    let is_marked = facts.launcher(slot).is_some_and(|(pod, _)| facts.role(pod) == Some(Role::Leaving(host)));
    let command = match is_marked && matches!(node.mode, Mode::Normal | Mode::Leaving | Mode::DecommissionFailed) {
        true => command(facts, leaver, node, is_sent).needing([Need::Health(Some(slot.clone())), Need::ForeignersUp]),
        false => wait(format!("waiting for {slot} to be ready to leave")),
    };
    command.needing(needs.chain([Need::Idle, Need::Due(WorkKind::Decommission.on(host))]))
}

fn command(facts: &Facts, leaver @ &Known { slot, host, .. }: &Known, node: &NodeStatus, is_sent: bool) -> Flow {
    let (keyspaces, datacenter, mut after) = (keyspaces(facts)?, &slot.rack.datacenter, facts.sizes.clone());
    after.remove(&slot.rack);
    let is_wanted = facts.sizes.in_datacenter(datacenter) <= facts.target.in_datacenter(datacenter) && !facts.held;
    let checks = replication::check(keyspaces, &after, datacenter)
        .and_then(|()| Forecast::new(facts.ledger, &facts.sizes, facts.seen, keyspaces).leave(slot));
    match checks {
        Err(block) if block.reason == BlockReason::ReplicationFactor && is_wanted => {
            return withdraw(facts, leaver, node);
        }
        Err(block) => return propose(Outcome::Halt(block)),
        Ok(()) if after.total() == 0 => return withdraw(facts, leaver, node),
        Ok(()) => {}
    }
    let force = replication::system_keyspaces_object(keyspaces, &after, datacenter);
    let reason = match (is_sent, force) {
        (true, _) => format!("{slot} has not left yet, so its decommission is sent again"),
        (false, false) => format!("{slot} leaves: it is the last pod of the fullest rack"),
        (false, true) => format!("{slot} leaves, with force since only system keyspaces ask for more nodes"),
    };
    // Sent late, this could start while a dead member is being replaced.
    let (call, requires) = (Operation::Decommission { force }.into(), vec![Precondition::WholeRing]);
    call_all(facts, reason, [Request { work: WorkKind::Decommission.on(host), to: leaver, call, requires }])
        .recording(enter(leaver, Phase::Sent))
        .needing([Need::ClosedBudget])
}

/// Once another member has been removed, the ring may be unable to spare the leaver. Only a restart makes it NORMAL.
fn withdraw(facts: &Facts, leaver: &Known, node: &NodeStatus) -> Flow {
    let reason = format!("{} stays, since the ring can no longer spare it", leaver.slot);
    match leaver.pod.filter(|_| node.mode != Mode::Normal) {
        Some(pod) => recreate(facts, reason, leaver.slot, pod),
        None => record(facts, reason, |ledger| {
            ledger.pending.clear(WorkKind::Decommission);
            ledger.end_change();
        }),
    }
}

/// The members no longer count the leaver, yet nobody saw it finish. Its volume may hold the only copy.
fn vanished(facts: &Facts, leaver @ &Known { slot, host, .. }: &Known) -> Flow {
    if leaver.is_emptied() {
        return confirm(facts, leaver);
    }
    let message = format!(
        "{slot} (host {host}) is no longer in the ring, but was not seen to hand over its data; once you are sure \
         that the data is safe, delete its claims and then its pod"
    );
    let refusal = match facts.ledger.is_giving_up(host) {
        true => propose(Outcome::Queue(format!("waiting for {slot} to be given up"))),
        false => halt(BlockReason::DepartureUnconfirmed, message),
    };
    refusal.needing([Need::AllViews(Some(slot.clone()))])
}

/// The only place where the claims of a member that no task has named become deletable.
fn confirm(facts: &Facts, leaver @ &Known { slot, host, member, .. }: &Known) -> Flow {
    let agreed = match facts.views_without(Some(slot)).iter().find(|(_, ring)| ring.has_owner(host)) {
        Some((viewer, _)) => wait(format!("waiting for {viewer} to see that {slot} has left")),
        None => {
            record(facts, format!("every remaining member agrees that {slot} has left"), enter(leaver, Phase::Retired))
                .recording(|ledger| {
                    ledger.retire(slot);
                    ledger.discard(member.claims.values());
                })
                .needing([Need::Agreement(Some(slot.clone()))])
        }
    };
    agreed.needing([Need::AllViews(Some(slot.clone()))])
}

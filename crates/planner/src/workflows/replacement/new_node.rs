//! The new node, from its empty volume until it is a member.

use std::{
    net::IpAddr,
    ops::ControlFlow::{Break, Continue},
};

use ringwright_pod::{Grant, Role, Ticket, Volume};
use ringwright_vocabulary::remember;

use super::{enter, give_up::objection};
use crate::{
    Block, BlockReason, HostId, Ledger, Name, Slot, StorageMode,
    facts::{Facts, Known},
    ledger::{Member, Replacement, WorkKind},
    observation::{Mode, PeerState, PodView, Ring},
    proposal::{Flow, Need, Outcome, Propose, act, halt, propose, record, wait},
    step::Action,
    workflows::shared::{
        GOSSIP_ROUNDS, await_empty_volume, await_own_claims, await_pod, await_template, discard_commit_log, pause,
        recreate, start_over,
    },
};

pub(super) fn prepare(
    facts: &Facts,
    replacement @ Replacement { slot, host, address, reserved }: &Replacement,
) -> Flow {
    give_way(facts, slot, *host)?;
    if facts.has_leftovers(slot) {
        let stays = facts.seen.pods.get(slot).is_some_and(|pod| !pod.terminating);
        let Some(down) = facts.other_gap(slot).filter(|_| stays && facts.may_serve(slot)) else {
            return wait(format!("waiting for the old claims of {slot} to go"));
        };
        let message = format!(
            "{slot} is being replaced, but keeps running while {down} is down; bring that back, or delete the pod of {slot}"
        );
        return halt(BlockReason::MemberDown, message);
    }
    match_series(facts, slot, *host)?;
    let Some((pod, launcher)) = facts.launcher(slot) else { return await_pod(facts, slot) };
    if launcher.volume == Volume::OnlyCommitLog {
        discard_commit_log(facts, slot)?;
    }
    let marked = match facts.role(pod) {
        Some(Role::Replacing(host)) => Some(host),
        _ if launcher.volume == Volume::Empty => None,
        _ => return await_empty_volume(facts, slot, pod),
    };
    if marked.is_some() && launcher.started.is_some() {
        return follow(facts, slot, pod, *host);
    }
    await_own_claims(facts, slot, pod)?;
    if facts.grant(slot).is_some_and(|grant| !matches!(grant, Grant::Hold { .. })) {
        return wait(format!("{slot} is starting"));
    }
    if let Some(new) = pod.address.filter(|address| !reserved.contains(address)) {
        let mut reserved = reserved.clone();
        remember(&mut reserved, new);
        return record(facts, format!("{slot} will start at {new}"), enter(slot, *host, *address, reserved));
    }
    admit(facts, replacement, pod, marked).needing([Need::LivingViews])
}

/// A member that is replaced on request and still serves is needed as a source if another is lost meanwhile. So it is
/// a member again, and its task gives it up afterwards.
fn give_way(facts: &Facts, slot: &Slot, host: HostId) -> Flow {
    let is_old = |pod: &&PodView| {
        !pod.terminating && pod.node.as_ref().is_some_and(|node| node.serving && node.host == Some(host))
    };
    let lost = facts.members.iter().filter(|known| facts.is_lost(known)).map(|known| known.slot);
    let lost = lost.chain(facts.ledger.replacement_slots()).find(|other| *other != slot);
    let Some((pod, lost)) = facts.seen.pods.get(slot).filter(is_old).zip(lost) else { return Continue(()) };
    record(facts, format!("{slot} stays until {lost} has been given up"), |ledger| {
        ledger.end_giving_up();
        ledger.retired.retain(|retired| *retired != host);
        ledger.welcome(slot, facts.refreshed(facts.claims(slot), pod, &Member::new(host)));
        ledger.pending.owe(WorkKind::Cleanup, [host]);
    })
}

/// During an upgrade the new node has to be of a series that some member runs, or it would get no schema.
fn match_series(facts: &Facts, slot: &Slot, dead: HostId) -> Flow {
    let (rack, pod) = (&slot.rack, facts.seen.pods.get(slot).filter(|pod| !pod.terminating && !pod.serves()));
    let Some((pod, view)) = pod.filter(|pod| facts.lacks_schema_for(pod.series)).zip(facts.seen.racks.get(rack)) else {
        return Continue(());
    };
    // It may have finished while its series still had a member.
    if !facts.is_counted(dead) && !facts.views.is_empty() {
        return Continue(());
    }
    if !facts.lacks_schema_for(view.series) {
        await_template(facts, rack)?;
        recreate(facts, format!("{slot} starts on the version that the other members run"), slot, pod)
    } else if facts.has_old_template(rack) {
        wait(format!("waiting for rack {rack} to get its new pod template"))
    } else if view.previous_series.is_some() && !facts.lacks_schema_for(view.previous_series) {
        let reason =
            format!("rack {rack} goes back to its earlier version, since no member could give {slot} the schema");
        act(facts, reason, Action::RevertRack(rack.clone()))
    } else {
        let message = format!(
            "{slot} would get no schema, since no other member runs its version; set spec.version back until it has \
             been replaced"
        );
        halt(BlockReason::UnsupportedChange, message)
    }
}

fn admit(facts: &Facts, replacement: &Replacement, pod: &PodView, marked: Option<HostId>) -> Flow {
    let (Replacement { slot, reserved, .. }, dead) = (replacement, marked.unwrap_or(replacement.host));
    let views = facts.living_views();
    let peers = || views.iter().flat_map(|ring| &ring.peers);
    let heir = facts.heir(replacement, dead);
    let old = match (peers().find(|peer| peer.host == dead && peer.owner), heir) {
        // It had finished before it stopped. Cassandra then ignores the address, and waits for nothing.
        (_, Some(_)) if marked.is_some() => return give_ticket(facts, slot, pod, dead, IpAddr::from([0, 0, 0, 0])),
        (None, Some(heir)) => {
            let reason = format!("the node that took over in {slot} has lost its volume too");
            return record(facts, reason, enter(slot, heir.host, Some(heir.address), Vec::new()));
        }
        // Somebody has removed the dead host, so the slot gets an ordinary new node.
        (None, None) => {
            return record(
                facts,
                format!("host {dead} is no longer in the ring, so there is nothing to replace"),
                |ledger| {
                    ledger.discard(facts.claims(slot).iter().map(|claim| &claim.uid));
                    ledger.owe_repair(None, facts.hosts().iter().copied());
                    ledger.end_giving_up();
                },
            );
        }
        (Some(_), Some(_)) => return wait(format!("waiting for the members to agree on who is in {slot}")),
        (Some(old), None) => old.address,
    };
    if let Some(block) = objection(facts, slot, dead)?.or_else(|| two_protocols(facts, slot, dead)) {
        return propose(Outcome::Halt(block));
    }
    let joiner = facts.ledger.joiner().and_then(|slot| facts.seen.pods.get(slot)?.node.as_ref()?.host);
    let next = if peers().any(|peer| peer.host == dead && peer.alive) {
        wait(format!("waiting for the members to see that host {dead} is down"))
    } else if peers().any(|peer| peer.state == PeerState::Joining && Some(peer.host) != joiner) {
        wait("waiting for the members to forget a node that did not finish joining")
    } else if pod.address == Some(old) {
        let known_at = enter(slot, replacement.host, Some(old), reserved.clone());
        record(facts, format!("the ring knows host {dead} at {old}"), known_at)
    } else {
        await_news(facts, replacement, pod)
            .break_value()
            .map_or_else(|| give_ticket(facts, slot, pod, dead, old), Break)
    };
    next.needing([Need::Sources(dead), Need::NoStreams, Need::NoStranger])
}

/// The node may have taken over just before its volume was emptied. If so the members soon say, and name another host.
fn await_news(facts: &Facts, Replacement { slot, reserved, .. }: &Replacement, pod: &PodView) -> Flow {
    let had_leave = pod.ticket.as_ref().is_some_and(|ticket| matches!(ticket.grant, Grant::Replace { .. }));
    if facts.role(pod).is_some() || !(had_leave || reserved.len() > 1) {
        return Continue(());
    }
    let reason = format!("the volume of {slot} is empty although it may have had leave to replace");
    pause(facts, WorkKind::RetryReplacement, GOSSIP_ROUNDS, reason)
}

/// The living members, each with the storage mode that it runs in.
fn modes<'f>(facts: &'f Facts) -> impl Iterator<Item = (&'f Known<'f>, StorageMode)> + Clone {
    let living = facts.members.iter().filter(|known| known.is_living());
    living.filter_map(|known| Some((known, known.pod?.marker()?.cluster.storage_mode())))
}

/// Nodes in the first storage mode cannot stream with the others, and only restarts end that.
fn two_protocols(facts: &Facts, slot: &Slot, dead: HostId) -> Option<Block> {
    let (behind, ahead): (Vec<_>, Vec<_>) = modes(facts).partition(|(_, mode)| *mode == StorageMode::Cassandra4);
    let (first, _) = behind.first().filter(|_| !ahead.is_empty())?;
    let message = format!(
        "{slot} cannot stream from members in two storage modes, and a restart would take a second member down; \
         delete the pods of the {} in mode CASSANDRA_4 one at a time, {} first, or run a `removenode` task for host {dead}",
        behind.len(),
        first.slot
    );
    Some(Block::new(BlockReason::MemberDown, message))
}

fn give_ticket(facts: &Facts, slot: &Slot, pod: &PodView, dead: HostId, address: IpAddr) -> Flow {
    // It starts like the members that are furthest behind, and catches up in the rollout.
    let lowest = modes(facts).min_by_key(|(_, mode)| *mode).filter(|(_, mode)| *mode < facts.cluster.storage_mode());
    let cluster = lowest.and_then(|(known, _)| known.pod?.marker()).map_or(facts.cluster, |marker| &marker.cluster);
    let is_alike = |(known, mode): &(&Known, StorageMode)| {
        *mode == cluster.storage_mode() && known.pod.is_some_and(|other| other.series == pod.series)
    };
    let schema = |(known, _): (&Known, _)| known.node?.schema.clone();
    let own: Vec<Name> = modes(facts).filter(is_alike).filter_map(schema).collect();
    let mut other_schemas: Vec<_> =
        modes(facts).filter(|_| facts.is_mixed() && !own.is_empty()).filter_map(schema).collect();
    other_schemas.retain(|schema| !own.contains(schema));
    other_schemas.sort();
    other_schemas.dedup();

    let Some(launcher) = &pod.launcher else { return wait(format!("{slot} is starting")) };
    let grant = Grant::Replace { host: dead, address, seeds: facts.seeds(), other_schemas };
    let ticket = Ticket::new(launcher.run.clone(), cluster.clone(), grant);
    act(
        facts,
        format!("{slot} takes over the tokens of host {dead}"),
        Action::GiveTicket { slot: slot.clone(), ticket },
    )
    .recording(|ledger| ledger.last_start = Some(facts.seen.now))
}

fn follow(facts: &Facts, slot: &Slot, pod: &PodView, dead: HostId) -> Flow {
    let node = pod.node.as_ref();
    if node.is_some_and(|node| node.mode == Mode::JoiningFailed) {
        return start_over(facts, slot, pod, WorkKind::RetryReplacement).needing([Need::Sources(dead)]);
    }
    let Some(host) = node.filter(|node| node.mode == Mode::Normal && node.serving).and_then(|node| node.host) else {
        return wait(format!("{slot} is streaming the data of host {dead}"));
    };
    let accepts = |ring: &&Ring| ring.has_owner(host) && ring.shows(host, PeerState::Normal) && !ring.has_owner(dead);
    let take_in = |ledger: &mut Ledger| {
        ledger.welcome(slot, facts.refreshed(facts.claims(slot), pod, &Member::new(host)));
        // It got each range from one replica, and the dead host may have been the only other with some write.
        ledger.owe_repair(None, [host]);
        ledger.pending.owe(WorkKind::ForgetPeers, facts.hosts().iter().copied().chain([host]));
        // A call that was sent before now did not name this dead host.
        ledger.pending.start_afresh(WorkKind::ForgetPeers);
        ledger.end_giving_up();
    };
    // With every other member lost, its own view is the only one.
    let is_alone = facts.members.iter().all(|known| facts.is_lost(known));
    let views = if is_alone { pod.ring.as_deref().into_iter().collect() } else { facts.living_views() };
    let next = match !views.is_empty() && views.iter().all(accepts) {
        true => record(facts, format!("{slot} has taken over as host {host}"), take_in),
        false => wait(format!("waiting for the members to see that {slot} has taken over")),
    };
    next.needing([if is_alone { Need::Survey } else { Need::LivingViews }])
}

//! Drops a dead host from the ring, at the user's word. Its slot then gets a fresh node, like any that is free.

use std::{ops::ControlFlow::Continue, time::Duration};

use ringwright_vocabulary::remember;

use crate::{
    BlockReason, HostId, Keyspaces, Milestone, Replication,
    facts::{Facts, Known},
    ledger::{Change, DeadMember, DecommissionPhase, WorkKind},
    observation::{Peer, PeerState, PodView, RING_DELAY, Ring},
    operation::Operation,
    precondition::Precondition,
    proposal::{Flow, Need, Propose, Request, call, call_all, halt, record, refuse, several, wait},
    replication::user_keyspaces,
    task::{Chore, Task, TaskRun},
};

/// Word from a member that is where it was can only have been lost if nothing streams for this long after the start.
const LOST_WORD: Duration = Duration::from_secs(600);

fn is_removed(facts: &Facts, host: HostId) -> bool {
    let views = facts.living_views();
    views.iter().any(|ring| ring.shows(host, PeerState::Removed)) && views.iter().all(|ring| !ring.has_owner(host))
}

/// Takes on a removal that somebody else ran. The host handed nothing over, so it is let go only once its volume has
/// nothing to lose.
pub fn notice(facts: &Facts) -> Flow {
    let mut emptied = facts.others(facts.ledger.leaver()).filter(|known| known.is_emptied());
    match emptied.find(|known| facts.ledger.dead_member.is_none() && is_removed(facts, known.host)) {
        Some(known) => confirm(facts, known.host).needing([Need::LivingViews]),
        None => Continue(()),
    }
}

pub fn go_on(facts: &Facts) -> Flow {
    let asked = facts.open_tasks().filter_map(|(task, _)| {
        let Chore::RemoveNode { host } = task.chore else { return None };
        Some(host)
    });
    let hosts: Vec<_> = match &facts.ledger.dead_member {
        None => asked.collect(),
        Some(DeadMember::Removal { host }) => vec![*host],
        // Removals are the only way on if every replica of a range is gone, or there is no worker for the new node.
        Some(DeadMember::Replacement(new))
            if facts.seen.pods.get(&new.slot).is_some_and(PodView::is_unstarted) || facts.gets_no_pod(&new.slot) =>
        {
            // One that has been sent does not end with its task.
            let sent = facts.ledger.pending.of(WorkKind::RemoveNode).filter_map(|work| work.host);
            asked.chain(sent).collect()
        }
        Some(DeadMember::Replacement(_)) => Vec::new(),
    };
    // One that has been sent is seen through before the next.
    let sent = hosts.iter().find(|host| {
        facts.ledger.pending.contains(&WorkKind::RemoveNode.on(**host))
            && !facts.is_alive(**host)
            && !has_heir(facts, **host)
    });
    let hosts = sent.map_or(&hosts[..], std::slice::from_ref);
    several(hosts.iter().map(|host| remove(facts, *host).needing([Need::LivingViews])))
}

fn has_heir(facts: &Facts, host: HostId) -> bool {
    facts.ledger.replacement_of(host).is_some_and(|replacement| facts.heir(replacement, host).is_some())
}

fn remove(facts: &Facts, host: HostId) -> Flow {
    let (name, views) = (facts.name(host), facts.living_views());
    let replacement = facts.ledger.replacement_of(host);
    if let Some((slot, heir)) = replacement.and_then(|one| Some((&one.slot, facts.heir(one, host)?.host))) {
        let message = format!(
            "{name} cannot be removed, since host {heir} has taken over from it in {slot}; bring that pod back, or run a \
             `removenode` task for host {heir}"
        );
        return refuse(BlockReason::MemberDown, message);
    }
    if views.iter().all(|ring| !ring.has_owner(host)) {
        // The stranger may be its heir, at an address that a lost ledger knew.
        if replacement.is_some() && facts.stranger().is_some() && !is_removed(facts, host) {
            return Continue(());
        }
        // Views that have not seen a member go may be from before it had joined.
        let is_new = |(task, run): (&Task, &TaskRun)| {
            task.chore == Chore::RemoveNode { host } && facts.seen.now < run.began.after(RING_DELAY)
        };
        let is_unheard_of = facts.member(host).is_some()
            && views.iter().all(|ring| !ring.shows(host, PeerState::Removed) && !ring.shows(host, PeerState::Left))
            && !facts.ledger.pending.contains(&WorkKind::RemoveNode.on(host))
            && facts.open_tasks().any(is_new);
        return if is_unheard_of {
            wait(format!("waiting for the members to hear of {name}"))
        } else {
            confirm(facts, host)
        };
    }
    if let Some(leader) =
        facts.members.iter().find(|known| known.node.is_some_and(|node| !node.removal_awaits.is_empty()))
    {
        return follow(facts, host, leader).needing([Need::Sources(host)]);
    }
    if !facts.is_alive(host) {
        return send(facts, host).needing([Need::NoCalls, Need::NoStreams, Need::HeldReplacement]);
    }
    let is_untouched = |ring: &&Ring| ring.shows(host, PeerState::Normal) || ring.shows(host, PeerState::Leaving);
    let work = WorkKind::RemoveNode.on(host);
    let is_begun =
        matches!(facts.ledger.dead_member, Some(DeadMember::Removal { .. })) || facts.ledger.pending.contains(&work);
    let alive = if !is_begun {
        Continue(())
    } else if views.iter().all(is_untouched) {
        record(facts, format!("{name} is alive after all"), |ledger| match ledger.replacement() {
            Some(_) => ledger.pending.remove(&work),
            None => ledger.end_giving_up(),
        })
    } else {
        wait(format!("{name} is being removed, but still runs; stop it"))
    };
    alive.needing([Need::NoCalls])
}

fn send(facts: &Facts, host: HostId) -> Flow {
    let (name, work) = (facts.name(host), WorkKind::RemoveNode.on(host));
    // While a node is leaving, Cassandra refuses a cleanup, and none is owed.
    let is_first = !facts.ledger.pending.contains(&work) && facts.ledger.leaver().is_none();
    let has_joined = |peer: &Peer| peer.host != host && facts.ledger.joiner_addresses().contains(&peer.address);
    let joiner = facts.ledger.joiner().and_then(|slot| facts.launcher(slot));
    if is_first && facts.stranger().is_some_and(has_joined) && joiner.is_none_or(|(pod, _)| facts.role(pod).is_some()) {
        return wait("waiting for a join to be recorded");
    }
    // Always the same member, since only the one that runs a removal refuses a second.
    let living = facts.members.iter().filter(|known| known.is_living());
    let Some(leader) = living.min_by_key(|known| facts.ledger.leaver() == Some(known.slot)) else {
        return wait(format!("waiting for a member that can remove {name}"));
    };
    let reason = format!("{name} is dead, and a task asks for its removal");
    call(facts, reason, work.clone(), leader, Operation::RemoveNode(host))
        .recording(|ledger| _ = ledger.dead_member.get_or_insert(DeadMember::Removal { host }))
        .named(Milestone::RemoveNode, [facts.member(host).unwrap_or(leader).slot])
        .needing(is_first.then_some(Need::CleanedUp(host)).into_iter().chain([Need::Due(work)]))
}

/// The leader awaits word from each receiver's address, and waits for ever if one has moved or is gone for good.
fn follow(facts: &Facts, host: HostId, leader: &Known) -> Flow {
    let (name, awaited) = (facts.name(host), leader.node.map_or(&[][..], |node| &node.removal_awaits));
    let mut living = facts.members.iter().filter(|known| known.is_living());
    let can_answer =
        living.clone().any(|known| known.pod.and_then(|pod| pod.address).is_some_and(|at| awaited.contains(&at)));
    let sent = facts.ledger.pending.attempt(&WorkKind::RemoveNode.on(host)).map(|attempt| attempt.at);
    let patience = if can_answer { LOST_WORD } else { RING_DELAY };
    let is_overdue = sent.max(facts.ledger.last_start).is_none_or(|since| facts.seen.now >= since.after(patience));
    let work = WorkKind::ForceRemoveNode.on(host);
    if !is_overdue
        || facts.is_running(&work)
        || living.any(|known| known.node.is_some_and(|node| node.restoring_replicas))
    {
        return wait(format!("the members are copying the ranges of {name}"));
    }
    // A removal that failed before it was announced leaves the same state on its leader, with nothing copied.
    let mut witnesses =
        facts.others(Some(leader.slot)).filter(|known| known.is_living()).filter_map(Known::view).peekable();
    if witnesses.peek().is_some() && witnesses.all(|ring| ring.shows(host, PeerState::Normal)) {
        let message = format!(
            "no other member has heard of the removal of {name}; delete the pod of {}, and it is run again",
            leader.slot
        );
        return halt(BlockReason::OperationFailing, message);
    }
    if let Some(leaver) = facts.peers().find(|peer| peer.state == PeerState::Leaving && peer.host != host) {
        let message = format!(
            "the removal of {name} waits for word that cannot come, and ending it would drop {} too, which is leaving; \
             delete the pod of {}, and it is run again",
            facts.name(leaver.host),
            leader.slot
        );
        return halt(BlockReason::OperationFailing, message);
    }
    let reason = format!("the removal of {name} has nothing more to copy, and waits for word that cannot come");
    let (call, requires) = (Operation::ForceRemoveNode.into(), vec![Precondition::OnlyLeaving(host)]);
    call_all(facts, reason, [Request { work: work.clone(), to: leader, call, requires }])
        .named(Milestone::RemoveNode, [facts.member(host).unwrap_or(leader).slot])
        .needing([Need::Due(work)])
}

fn confirm(facts: &Facts, host: HostId) -> Flow {
    let dead = facts.member(host);
    let is_local =
        |keyspaces: &Keyspaces| user_keyspaces(keyspaces).all(|(_, r)| matches!(r, Replication::PerDatacenter(_)));
    let datacenter =
        dead.map(|known| &known.slot.rack.datacenter).filter(|_| facts.seen.keyspaces.as_deref().is_some_and(is_local));
    let others = facts.others(dead.map(|known| known.slot));
    // Each range was copied from whichever replica was nearest, and that one may have missed writes.
    let is_receiver = |known: &&Known| datacenter.is_none_or(|name| known.slot.rack.datacenter == *name);
    let mut receivers: Vec<_> = others.clone().filter(is_receiver).map(|known| known.host).collect();
    // While any repair is owed, a new node owes one too.
    receivers.extend(others.take(usize::from(receivers.is_empty())).map(|known| known.host));
    record(facts, format!("every member that is up agrees that {} has been removed", facts.name(host)), |ledger| {
        if let Some(known) = dead {
            ledger.retire(known.slot);
            ledger.discard(known.member.claims.values().chain(known.claims.iter().map(|claim| &claim.uid)));
        }
        if let Some(Change::Decommission(decommission)) = &mut ledger.change
            && decommission.host == host
        {
            decommission.phase = DecommissionPhase::Retired;
        }
        remember(&mut ledger.retired, host);
        ledger.pending.retain(|work| work.host != Some(host));
        ledger.owe_repair(None, receivers);
        if let Some(replacement) = facts.ledger.replacement_of(host) {
            ledger.discard(facts.claims(&replacement.slot).iter().map(|claim| &claim.uid));
            ledger.set_aside.retain(|other| other.host != host);
        }
        if ledger.replacement().is_none_or(|replacement| replacement.host == host) {
            ledger.end_giving_up();
        }
    })
}

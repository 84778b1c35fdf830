//! Brings pods up to date, one or one rack at a time. A new template reaches a rack only when it is that rack's turn.

use std::ops::ControlFlow::Continue;

use super::{
    shared::{await_template, recreate},
    trial,
};
use crate::{
    BlockReason, Ledger, Milestone, Name, RackId, Slot,
    facts::{Facts, Known},
    ledger::Restart,
    observation::{PodView, trouble},
    proposal::{Flow, Need, Outcome, Propose, act, halt, keyspaces, propose, record, refuse, wait},
    replication,
    step::Action,
};

fn update_template(facts: &Facts, rack: &RackId) -> Flow {
    let Some(view) = facts.seen.racks.get(rack).filter(|_| facts.has_old_template(rack)) else {
        return await_template(facts, rack);
    };
    let action = facts.template_action(rack, view.replicas);
    act(facts, format!("rack {rack} gets its new pod template"), action)
}

/// A pod that serves nobody costs nothing to replace, and the edit may be what it needs in order to start.
pub fn update_broken_pods(facts: &Facts) -> Flow {
    let idle = facts.seen.pods.iter().filter(|(_, pod)| !pod.terminating && !pod.serves());
    let broken = idle.filter(|(slot, pod)| cannot_run(facts, slot, pod)).map(|pod| (pod, "running"));
    let unready = unready_pods(facts).map(|pod| (pod, "ready"));
    if let Some(((slot, pod), state)) = broken.chain(unready).find(|((slot, pod), _)| facts.has_old_revision(slot, pod))
    {
        update_template(facts, &slot.rack)?;
        return recreate(facts, format!("{slot} is not {state}, so it gets the new spec first"), slot, pod);
    }
    // A template can be so bad that Kubernetes makes no pod from it, and then there is none to replace.
    let is_its_turn = |slot: &&Slot| facts.ledger.restarts.is_empty() || facts.ledger.is_restarting(slot);
    let members = facts.members.iter().filter(|known| known.pod.is_none()).map(|known| known.slot).filter(is_its_turn);
    let mut podless = members.chain(facts.new_nodes().filter(|slot| !facts.seen.pods.contains_key(slot)));
    podless
        .find(|slot| facts.has_old_template(&slot.rack))
        .map_or(Continue(()), |slot| update_template(facts, &slot.rack))
}

fn cannot_run(facts: &Facts, slot: &Slot, pod: &PodView) -> bool {
    let is_broken = if facts.is_new_node(slot) {
        pod.is_unstarted()
    } else {
        let is_stuck = pod.problem.is_some() || (pod.is_gated() && pod.off_claim().is_some());
        facts.ledger.members.contains_key(slot) && is_stuck && pod.node.is_none()
    };
    // A member that is being replaced has been given up, with whatever its pod holds.
    let is_given_up = facts.ledger.replacement_in(slot).is_some() && pod.misplaced.is_some();
    is_broken && (is_given_up || !facts.seen.deletion_loses_data(slot))
}

/// An edit can leave Cassandra running in a pod that never gets ready.
fn unready_pods<'a>(facts: &Facts<'a>) -> impl Iterator<Item = (&'a Slot, &'a PodView)> {
    let restarted = facts.ledger.restarts.iter().filter(|restart| facts.old_pod(restart).is_none());
    restarted.filter_map(|restart| facts.seen.pods.get_key_value(&restart.slot)).filter(|(slot, pod)| {
        (pod.side_problem.is_some() || (pod.unready && pod.serves()))
            && !pod.terminating
            && !facts.seen.deletion_loses_data(slot)
            && facts.members.iter().all(|known| known.is_up() || facts.ledger.is_restarting(known.slot))
    })
}

/// A restart that a task asks for may be the cure for a member that is down, so it cannot wait for that to be up.
pub fn restart_down_members(facts: &Facts) -> Flow {
    let asked = facts.pods_to_restart();
    let mut due =
        facts.members.iter().filter_map(|known| Some((known, known.pod.filter(|pod| asked.contains(&pod.uid))?)));
    due.find(|(known, _)| facts.is_safe_to_cure(known)).map_or(Continue(()), |(Known { slot, .. }, pod)| {
        recreate(facts, format!("{slot} is down, and restarts on request"), slot, pod)
    })
}

/// Sees through the restarts that have begun, until those members are back as seen by their peers.
pub fn finish(facts: &Facts) -> Flow {
    let restarts = &facts.ledger.restarts;
    let Some(Restart { slot: first, .. }) = restarts.first() else { return Continue(()) };
    let (remaining, stopped): (Vec<_>, Vec<_>) = restarts.iter().cloned().partition(|one| facts.old_pod(one).is_some());
    let is_away = |known: &&Known| !known.is_up() || known.pod.is_some_and(|pod| pod.unready);
    let away = stopped.iter().filter_map(|restart| facts.member_in(&restart.slot)).filter(is_away);
    let problem = |known: &Known| {
        let problem = known.pod.and_then(|pod| pod.problem.as_ref().or(pod.side_problem.as_ref()))?;
        Some(facts.cannot_start(known.slot, problem))
    };
    if let Some(block) = away.clone().find_map(problem) {
        return propose(Outcome::Halt(block));
    }
    if let Some(Known { slot, pod, .. }) = away.min_by_key(|known| known.slot) {
        return wait(format!("{slot} is restarting: {}", trouble(*pod)));
    }
    let (is_wave, rack) = (restarts.len() > 1, &first.rack);
    let go_on = || {
        if remaining.is_empty() {
            let who = if is_wave { format!("rack {rack}") } else { first.to_string() };
            return record(facts, format!("{who} is back"), |ledger| ledger.restarts.clear());
        }
        // A member may have been removed since the wave was recorded, or a keyspace altered.
        if is_wave && let Some(hazard) = rack_hazard(facts, rack)? {
            return record(facts, format!("rack {rack} goes one at a time, because {hazard}"), |ledger| {
                ledger.restarts = remaining.into_iter().take(1).collect();
            });
        }
        // A request that was refused or lost is sent again even if no longer needed, since it may yet arrive.
        restart(facts, remaining, is_wave, "")
    };
    go_on().needing([Need::Health(None)])
}

pub fn begin(facts: &Facts) -> Flow {
    if !facts.ledger.restarts.is_empty() {
        return Continue(());
    }
    let (mut due, left) = (facts.restarts_due(), restarts_left(facts));
    let Some(Restart { slot, .. }) = due.first().cloned() else {
        if !facts.ledger.canaries.is_empty() && !facts.held && facts.all_up() {
            return record(facts, "the rollout has ended", |ledger| ledger.canaries.clear());
        }
        return Continue(());
    };
    if left == 0 {
        let way_out = match (facts.ledger.is_adopting(), facts.goal.rollout.paused) {
            (true, _) => "see that the clients are well, and run `ringwright adopt` with --resume",
            (false, true) => "unset spec.rollout.paused",
            (false, false) => "raise or remove spec.rollout.canary",
        };
        return refuse(
            BlockReason::RolloutPaused,
            format!("{} member(s) have yet to restart; {way_out} to go on", due.len()),
        );
    }
    // With the new template in place, a pod that somebody deleted would not find its data either, or would come back
    // in plain text among peers that encrypt.
    if facts.misplaced_members().next().is_some() || facts.encrypts_by_itself().is_some() {
        return Continue(());
    }
    due.retain(|restart| restart.slot.rack == slot.rack);
    due.truncate(left);
    let next = || {
        if facts.has_old_template(&slot.rack)
            || facts.seen.pods.get(&slot).is_some_and(|pod| facts.has_old_revision(&slot, pod))
        {
            trial::pass(facts, &slot.rack)?;
        }
        update_template(facts, &slot.rack)?;
        restart_rack(facts, &slot.rack, due).needing([Need::CoolDown(slot.clone())])
    };
    next().needing([Need::NoChange, Need::Balancers, Need::Idle, Need::Health(None)])
}

/// How many more members may restart before the user has to say so.
fn restarts_left(facts: &Facts) -> usize {
    let is_current = |(slot, revision): &(&Slot, &Name)| facts.wanted_revision(&slot.rack) == Some(revision);
    match facts.goal.rollout.canary {
        _ if facts.ledger.is_rolling_back() => usize::MAX,
        _ if facts.goal.rollout.paused => 0,
        Some(count) if facts.has_outdated_pod() => {
            (count as usize).saturating_sub(facts.ledger.canaries.iter().filter(is_current).count())
        }
        _ => usize::MAX,
    }
}

fn rack_hazard(facts: &Facts, rack: &RackId) -> Flow<Option<String>> {
    let has_passwords = facts.cluster.pins.authentication;
    Continue(replication::rack_hazard(keyspaces(facts)?, has_passwords, &facts.sizes, &rack.datacenter))
}

fn restart_rack(facts: &Facts, rack: &RackId, mut due: Vec<Restart>) -> Flow {
    let mut note = String::new();
    if facts.goal.rollout.by_rack && due.len() > 1 && facts.ledger.adoption.is_none() {
        let Some(hazard) = rack_hazard(facts, rack)? else {
            due.iter().try_for_each(|restart| keeps_claims(facts, &restart.slot))?;
            // They go once the budget has been closed, and the ring looked at again.
            return record(facts, format!("rack {rack} is next"), |ledger| note_restarts(facts, ledger, due));
        };
        note = format!(", alone because {hazard}");
    }
    due.truncate(1);
    restart(facts, due, false, &note)
}

fn note_restarts(facts: &Facts, ledger: &mut Ledger, restarts: Vec<Restart>) {
    if facts.goal.rollout.canary.is_some() && facts.has_outdated_pod() {
        let canary = |Restart { slot, .. }: &Restart| Some((slot.clone(), facts.wanted_revision(&slot.rack)?.clone()));
        ledger.canaries.extend(restarts.iter().filter_map(canary));
    }
    ledger.restarts = restarts;
}

fn restart(facts: &Facts, restarts: Vec<Restart>, together: bool, note: &str) -> Flow {
    restarts.iter().try_for_each(|restart| keeps_claims(facts, &restart.slot))?;
    let Some(Restart { slot, pod }) = restarts.first().cloned() else { return Continue(()) };
    let why = match facts.member_in(&slot).filter(|known| facts.is_outdated(known)).map(|known| known.pod) {
        Some(Some(pod)) if facts.has_other_encryption(pod) && !facts.has_old_revision(&slot, pod) => {
            "for the next stage of TLS between nodes"
        }
        Some(Some(pod)) if facts.lacks_passwords(pod) => "to ask for passwords",
        Some(Some(pod)) if facts.has_old_balancer(&slot, pod) => "since its load balancer has a new address",
        Some(Some(pod)) if pod.is_inherited() => "in a pod of ours",
        Some(_) if facts.ledger.is_rolling_back() => "in a pod as its former manager made it",
        Some(_) => "to take up the new spec",
        None => "on request",
    };
    if together {
        let pods = restarts.into_iter().map(|restart| (restart.slot, restart.pod)).collect();
        return act(facts, format!("rack {} restarts {why}", slot.rack), Action::RestartPods(pods));
    }
    let milestone = if facts.seen.pods.get(&slot).is_some_and(PodView::is_inherited) {
        Milestone::Adopt
    } else {
        Milestone::Restart
    };
    act(facts, format!("{slot} restarts {why}{note}"), Action::RestartPod { slot: slot.clone(), pod })
        .named(milestone, [&slot])
        .recording(|ledger| note_restarts(facts, ledger, restarts))
        .needing([Need::Eviction])
}

/// Goes on only if the next pod in `slot` will find the member's data.
fn keeps_claims(facts: &Facts, slot: &Slot) -> Flow {
    if facts.misplaced_members().any(|(known, _)| known.slot == slot) {
        return record(facts, format!("{slot} is not restarted after all"), |ledger| {
            ledger.restarts.retain(|restart| restart.slot != *slot);
        });
    }
    let Some(claim) = facts.claims(slot).iter().find(|claim| claim.terminating) else { return Continue(()) };
    let message = format!(
        "claim {} is being deleted and would go with the pod of {slot}, so that pod is not restarted; set its volume's \
         reclaim policy to Retain and bind the volume to a new claim, or replace the member",
        claim.name
    );
    halt(BlockReason::VolumeLost, message)
}

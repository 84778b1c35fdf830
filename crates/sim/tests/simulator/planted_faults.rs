//! The checks can fail: each test wraps the planner in a classic mistake, and `verify` has to catch it.

use std::sync::Arc;

use ringwright_pod::{Grant, Volume};
use ringwright_sim::{
    Fault, Invariant, Scenario,
    planner::{
        Backend, Decision, Encryption, Goal, Ledger, Next, Observation, Replication,
        backup::{BackupPhase, RestorePhase},
        decide,
        ledger::{Change, Decommission, DecommissionPhase, Join, JoinPhase, WorkKind},
        observation::{CallState, Mode, NodeStatus, PeerState},
        step::{Action, Call},
        task::{Chore, Task},
    },
};

use crate::common::*;

/// Alters what the real planner is told.
type Lie = fn(&mut Ledger, &mut Observation);
/// Alters the action that it chose.
type Slip = fn(&Goal, &mut Ledger, &mut Option<Action>);

fn planted(lie: Lie, slip: Slip) -> impl Fn(&Goal, Option<&Ledger>, &Observation) -> Decision {
    move |goal, ledger, seen| {
        let (mut ledger, mut seen) = (ledger.cloned(), seen.clone());
        ledger.iter_mut().for_each(|ledger| lie(ledger, &mut seen));
        let mut decision = decide(goal, ledger.as_ref(), &seen);
        if let Next::Act(step) = &mut decision.next {
            slip(goal, &mut step.ledger, &mut step.action);
        }
        decision
    }
}

#[track_caller]
fn is_caught(scenario: &Scenario, lie: Lie, slip: Slip, by: Invariant) {
    let verify = |scenario: &Scenario| scenario.verify(100, 0, |_, _| {});
    assert_eq!(verify(scenario).err(), None, "the real planner has to pass");
    let mistaken = scenario.clone().with_planner(planted(lie, slip));
    let first = verify(&mistaken).expect_err("the mistake went unnoticed");
    // `verify` stops at the first promise that breaks, and under some faults that is a lesser one.
    let singles = (0..40).flat_map(|pass| {
        Fault::ALL.iter().flat_map(move |fault| (0..3).map(move |seed| fault.at(pass).with_seed(seed)))
    });
    let mut failures = [first.clone()].into_iter().chain(singles.filter_map(|fault| mistaken.run(&[fault]).err()));
    let failure =
        failures.find(|failure| failure.invariant == by).unwrap_or_else(|| panic!("only this broke: {first}"));
    assert!(failure.faults.len() <= 2 && failure.trace.len() <= 25, "{failure}");
}

const HONEST: Lie = |_, _| {};
const NO_CLEANUPS: Lie = |ledger, _| ledger.pending.retain(|work| work.kind != WorkKind::Cleanup);
const STEADY: Slip = |_, _, _| {};

/// Makes it look as if the leaver had finished.
fn pretend_left(ledger: &Ledger, seen: &mut Observation) {
    let Some(Decommission { host, .. }) = ledger.decommission() else { return };
    for ring in seen.pods.values_mut().filter_map(|pod| pod.ring.as_mut()) {
        let theirs = Arc::make_mut(ring).peers.iter_mut().filter(|peer| peer.host == *host);
        theirs.for_each(|peer| (peer.state, peer.owner) = (PeerState::Left, false));
    }
}

#[test]
fn treating_no_answer_as_departed() {
    let lie: Lie = |ledger, seen| {
        if seen.pods.get(&pod(3)).is_none_or(|pod| pod.node.is_none()) {
            pretend_left(ledger, seen);
        }
    };
    is_caught(&resize(4, 3), lie, STEADY, Invariant::HandOver);
}

#[test]
fn treating_an_idle_node_as_finished() {
    let lie: Lie = |ledger, seen| {
        let is_idle = seen.pods.values().all(|pod| pod.node.as_ref().is_some_and(|node| !node.decommissioning));
        if is_idle && ledger.decommission().is_some_and(|one| one.phase != DecommissionPhase::Recorded) {
            pretend_left(ledger, seen);
        }
    };
    is_caught(&resize(4, 3), lie, STEADY, Invariant::HandOver);
}

#[test]
fn sorting_ordinals_as_text() {
    // The pod that sorts last as text is decommissioned, and then the rack is scaled down by one.
    let slip: Slip = |goal, ledger, action| {
        let last = ledger.members.iter().max_by_key(|(slot, _)| slot.to_string());
        match (&mut ledger.change, last) {
            (Some(Change::Decommission(Decommission { slot, phase: DecommissionPhase::Retired, .. })), _) => {
                *action = Some(Action::ScaleRack { rack: slot.rack.clone(), replicas: goal.size() as u32 })
            }
            (Some(Change::Decommission(Decommission { slot, host, .. })), Some((other, member))) => {
                (*slot, *host) = (other.clone(), member.host)
            }
            _ => {}
        }
    };
    is_caught(&resize(12, 11), HONEST, slip, Invariant::HandOver);
}

#[test]
fn jumping_replicas_to_the_target() {
    let slip: Slip = |goal, _, action| {
        if let Some(Action::ScaleRack { replicas, .. }) = action {
            *replicas = goal.size() as u32;
        }
    };
    is_caught(&resize(5, 3), HONEST, slip, Invariant::HandOver);
}

#[test]
fn deleting_a_claim_by_name() {
    // Whatever claim now has the name of one that was retired is taken for it.
    let lie: Lie = |ledger, seen| {
        let namesake =
            seen.claims.get(&pod(3)).filter(|_| !ledger.retired.is_empty() && ledger.members.contains_key(&pod(3)));
        if let Some(claims) = namesake {
            ledger.discarded.extend(claims.iter().map(|claim| claim.uid.clone()));
            ledger.members.remove(&pod(3));
            ledger.change = Some(Change::Join(Join::new(pod(3), JoinPhase::Abandoned)));
            seen.racks.values_mut().for_each(|rack| rack.replicas = 3);
            seen.pods.remove(&pod(3));
            seen.roster = Some(Arc::new(ledger.roster()));
        }
    };
    is_caught(&resize(4, 3), lie, STEADY, Invariant::ClaimsKept);
}

#[test]
fn letting_every_new_node_found_a_ring() {
    let slip: Slip = |_, _, action| {
        if let Some(Action::GiveTicket { ticket, .. }) = action
            && let Grant::Join { allocation_factor, .. } = ticket.grant
        {
            ticket.grant = Grant::Found { allocation_factor };
        }
    };
    is_caught(&resize(3, 4), HONEST, slip, Invariant::OneRing);
}

#[test]
fn decommissioning_every_surplus_node_at_once() {
    // While one node leaves, the next is told to as well.
    let hasty = |goal: &Goal, ledger: Option<&Ledger>, seen: &Observation| {
        let mut decision = decide(goal, ledger, seen);
        if let (Next::Act(step), true) = (&mut decision.next, ledger.is_some_and(|ledger| ledger.last_call > 0))
            && let Some(Action::Calls(calls)) = &mut step.action
        {
            calls.iter_mut().for_each(|one| (one.slot, one.host) = (pod(3), step.ledger.members[&pod(3)].host));
        }
        decision
    };
    // It does not look whether the first is still at work.
    let blind = move |goal: &Goal, ledger: Option<&Ledger>, seen: &Observation| {
        let (mut ledger, mut seen) = (ledger.cloned(), seen.clone());
        ledger.iter_mut().for_each(|ledger| ledger.pending.retain(|_| false));
        seen.pods.values_mut().filter_map(|pod| pod.node.as_mut()).for_each(|node| node.decommissioning = false);
        hasty(goal, ledger.as_ref(), &seen)
    };
    assert_eq!(
        resize(5, 3).with_planner(blind).run(&[]).err().map(|failure| failure.invariant),
        Some(Invariant::OneChange)
    );
}

#[test]
fn skipping_the_cleanup() {
    is_caught(&resize(3, 4), NO_CLEANUPS, STEADY, Invariant::Converges);
}

#[test]
fn shrinking_before_the_cleanup() -> Test {
    let mut sim = resize(3, 4).with_planner(planted(NO_CLEANUPS, STEADY)).start();
    sim.run_until(is(PeerState::Normal, 3))?;
    sim.edit(sized(3));
    assert_eq!(sim.settle().err().map(|failure| failure.invariant), Some(Invariant::NoResurrection));
    Ok(())
}

#[test]
fn forcing_past_a_users_keyspace() {
    let lie: Lie = |_, seen| {
        seen.keyspaces.iter_mut().for_each(|all| Arc::make_mut(all).retain(|name, _| name.starts_with("system")))
    };
    is_caught(&resize(3, 2), lie, STEADY, Invariant::HandOver);
}

#[test]
fn leaving_system_auth_as_it_is() {
    let lie: Lie = |ledger, seen| {
        let enough = Replication::per_datacenter([(
            "dc1",
            ledger.members.len() as u32
                - u32::from(ledger.decommission().is_some_and(|one| one.phase != DecommissionPhase::Retired)),
        )]);
        seen.keyspaces.iter_mut().for_each(|all| drop(Arc::make_mut(all).insert("system_auth".into(), enough.clone())));
    };
    is_caught(&resize(3, 1).with_keyspace("app", Replication::Simple(1)), lie, STEADY, Invariant::LoginsWork);
}

#[test]
fn restarting_the_next_pod_without_waiting_for_the_last() {
    // Any pod that exists is taken for a healthy member.
    let lie: Lie = |ledger, seen| {
        let Some(ring) = seen.pods.values().find_map(|pod| pod.ring.clone()) else { return };
        let mut ring = (*ring).clone();
        ring.peers.iter_mut().for_each(|peer| peer.alive = true);
        seen.budget.iter_mut().for_each(|budget| budget.allows = true);
        for (slot, pod) in &mut seen.pods {
            let mut node = NodeStatus::default();
            (node.host, node.mode, node.serving) =
                (ledger.members.get(slot).map(|member| member.host), Mode::Normal, true);
            (pod.node, pod.ring) = (Some(node), Some(Arc::new(ring.clone())));
        }
    };
    let scenario = Scenario::new(sized(3).with_revision("new")).starting_from(sized(3));
    // It deletes the pod, since the budget would refuse an eviction.
    let slip: Slip = |_, _, action| {
        if let Some(Action::RestartPod { slot, pod }) = action.clone() {
            *action = Some(Action::RecreatePod { slot, pod });
        }
    };
    is_caught(&scenario, lie, slip, Invariant::OneReplicaDown);
}

#[test]
fn blocking_for_a_reason_that_is_not_true() {
    let lie: Lie = |_, seen| {
        seen.pods
            .values_mut()
            .filter_map(|pod| pod.launcher.as_mut())
            .take(1)
            .for_each(|launcher| launcher.volume = Volume::Empty)
    };
    is_caught(&resize(3, 3), lie, STEADY, Invariant::Converges);
}

/// What breaks when the planner is given another goal than the user's.
fn misread(scenario: Scenario, change: fn(&mut Goal)) -> Option<Invariant> {
    assert_eq!(scenario.run(&[]).err(), None, "the real planner has to pass");
    let mistaken = scenario.with_planner(move |goal, ledger, seen| {
        let mut goal = goal.clone();
        change(&mut goal);
        decide(&goal, ledger, seen)
    });
    mistaken.run(&[]).err().map(|failure| failure.invariant)
}

#[test]
fn counting_on_what_the_backend_cannot_do() {
    let goal = sized(3).with_backend(Backend::Icarus).with_task(Task::new("compact", Chore::Compact));
    assert_eq!(misread(running(goal), |goal| goal.unsupported.clear()), Some(Invariant::SupportedWork));
}

#[test]
fn rolling_past_the_canaries() {
    let mut goal = sized(3).with_revision("new");
    goal.rollout.canary = Some(1);
    let scenario = Scenario::new(goal).starting_from(sized(3));
    assert_eq!(misread(scenario, |goal| goal.rollout.canary = Some(2)), Some(Invariant::Canaries));
}

#[test]
fn securing_the_logins_of_someone_elses_ring() {
    let slip: Slip = |_, _, action| {
        if let Some(Action::Calls(calls)) = action {
            calls.iter_mut().for_each(|one| one.call = Call::SecureLogins);
        }
    };
    is_caught(&Scenario::new(guest(4)).starting_from(guest(3)), HONEST, slip, Invariant::ForeignRingKept);
}

#[test]
fn keeping_the_budget_closed_while_blocked() -> Test {
    // Once the shrink has met a dead node of someone else's, it takes no further step.
    let idle = |goal: &Goal, ledger: Option<&Ledger>, seen: &Observation| {
        let mut decision = decide(goal, ledger, seen);
        if !decision.blocked.is_empty() {
            decision.next = Next::Settled;
        }
        decision
    };
    let scenario = Scenario::new(guest(3)).starting_from(guest(4));
    for (scenario, broken) in [(scenario.clone(), None), (scenario.with_planner(idle), Some(Invariant::Drainable))] {
        let mut sim = scenario.start();
        sim.run_until(|sim| {
            sim.ledger()
                .is_some_and(|ledger| ledger.decommission().is_some_and(|one| one.phase == DecommissionPhase::Sent))
        })?;
        sim.set_foreigner_alive(false);
        assert_eq!(sim.settle().err().map(|failure| failure.invariant), broken);
    }
    Ok(())
}

#[test]
fn giving_up_at_a_true_obstacle_to_something_else() {
    // The shrink is rightly refused, and the rollout that came with it is forgotten.
    let scenario = Scenario::new(sized(2).with_revision("new")).starting_from(sized(3));
    let forget = |goal: &mut Goal| *goal = goal.clone().with_revision("");
    assert_eq!(misread(scenario, forget), Some(Invariant::NoSafeStepLeft));
}

#[test]
fn requiring_tls_with_no_stage_between() {
    let slip: Slip = |goal, _, action| {
        if let Some(Action::PublishRoster(roster)) = action {
            roster.encryption = goal.encryption;
        }
    };
    let lie: Lie = |ledger, seen| {
        if seen.roster.as_ref().is_some_and(|roster| roster.encryption == Encryption::Required) {
            seen.roster = Some(Arc::new(ledger.roster()));
        }
    };
    let mut goal = sized(3);
    goal.encryption = Encryption::Required;
    let hasty = Scenario::new(goal).starting_from(sized(3)).with_planner(planted(lie, slip));
    assert_eq!(hasty.run(&[]).err().map(|failure| failure.invariant), Some(Invariant::OneRing));
}

#[test]
fn counting_a_segment_whose_outcome_was_lost() {
    let lie: Lie = |ledger, seen| {
        let lost = ledger.pending.attempts().filter(|(work, _)| work.kind == WorkKind::Segment);
        lost.for_each(|(_, attempt)| _ = seen.calls.entry(attempt.call).or_insert(CallState::Succeeded));
    };
    is_caught(&resize(3, 3).with_routine_repair(), lie, STEADY, Invariant::HonestFreshness);
}

#[test]
fn freeing_the_replicas_of_a_segment_whose_outcome_was_lost() {
    let lie: Lie = |ledger, seen| ledger.repairs.segments.retain(|_| !seen.calls.is_empty());
    is_caught(&resize(3, 3).with_routine_repair(), lie, STEADY, Invariant::SegmentsApart);
}

#[test]
fn reporting_a_backup_once_its_uploads_have_ended() {
    let lie: Lie = |ledger, _| {
        let is_committing = ledger.backups.running.as_ref().is_some_and(|backup| backup.phase == BackupPhase::Commit);
        ledger.pending.retain(|work| !is_committing || work.kind != WorkKind::Backup);
    };
    is_caught(&Scenario::new(backed_up(3)).starting_from(zones(3)), lie, STEADY, Invariant::WholeBackups);
}

#[test]
fn loading_a_backup_while_tombstones_can_be_purged() {
    let lie: Lie = |ledger, _| {
        let is_guarding = ledger.backups.restore.as_ref().is_some_and(|restore| restore.phase == RestorePhase::Guard);
        ledger.pending.retain(|work| !is_guarding || work.kind != WorkKind::Restore);
    };
    let scenario = Scenario::new(backed_up(3).with_task(overwrite())).starting_from(backed_up(3));
    is_caught(&scenario, lie, STEADY, Invariant::CarefulRestores);
}

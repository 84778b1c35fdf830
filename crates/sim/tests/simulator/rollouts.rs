//! Edits that restart pods, upgrades, and stops.

use ringwright_sim::{
    Scenario,
    planner::{
        BlockReason, Replication, decide,
        observation::{PeerState, PodView},
        task::{Chore, Task},
    },
};

use crate::common::*;

fn by_rack(nodes: u32) -> Scenario {
    let mut goal = zones(nodes).with_revision("new");
    goal.rollout.by_rack = true;
    Scenario::new(goal).starting_from(zones(nodes))
}

#[test]
fn three_racks_restart_in_three_waves() -> Test {
    let steps = by_rack(300).plan()?.steps;
    assert_eq!((steps.len(), steps[299].wave), (300, 3));
    assert!(
        steps.chunk_by(|a, b| a.wave == b.wave).all(|wave| wave.iter().all(|step| step.slot.rack == wave[0].slot.rack))
    );
    Ok(())
}

#[test]
fn a_keyspace_that_may_have_two_replicas_in_a_rack_allows_no_waves() -> Test {
    for (replication, why) in [
        (Replication::Simple(3), "app uses SimpleStrategy"),
        (Replication::per_datacenter([("dc1", 4)]), "app has 4 replicas in 3 rack(s)"),
    ] {
        let steps = by_rack(300).with_keyspace("app", replication).plan()?.steps;
        assert!(steps[299].wave == 300 && steps[0].reason.contains(why), "{:?}", steps[0]);
    }
    Ok(())
}

#[test]
fn rollouts_hold_under_every_fault_and_share_their_allowance_with_drains() -> Test {
    for scenario in [by_rack(6), Scenario::new(zones(4).with_revision("new")).starting_from(zones(3))] {
        assert!(scenario.verify(100, 0, |_, _| {})?.coverage.strikes(ringwright_sim::Fault::Drain) > 20);
    }
    Ok(())
}

#[test]
fn the_budget_allows_one_drain_at_rest_and_none_while_ranges_move() -> Test {
    let mut sim = resize(3, 3).start();
    assert!(sim.drain(&pod(0)) && !sim.drain(&pod(1)));
    for (size, state) in [(4, PeerState::Joining), (3, PeerState::Leaving)] {
        sim.edit(sized(size));
        sim.run_until(is(state, 3))?;
        assert!(!sim.drain(&pod(1)));
        settles_at(&mut sim, size as usize)?;
    }
    assert!(sim.drain(&pod(1)) && !sim.drain(&pod(2)));
    Ok(())
}

#[test]
fn a_canary_count_and_a_pause_halt_a_rollout() -> Test {
    let mut goal = zones(6).with_revision("new");
    let mut sim = running(zones(6)).start();
    for (canary, paused, restarts) in [(Some(3), false, 3), (None, true, 3), (Some(4), false, 4)] {
        (goal.rollout.canary, goal.rollout.paused) = (canary, paused);
        sim.edit(goal.clone());
        let outcome = sim.settle()?;
        assert_eq!((reasons(&outcome), count(&outcome, "restart")), (vec![BlockReason::RolloutPaused], restarts));
    }
    goal.rollout.canary = None;
    sim.edit(goal);
    assert_eq!(count(&settles_at(&mut sim, 6)?, "restart"), 6);
    Ok(())
}

#[test]
fn a_bad_edit_halts_with_one_node_down_and_its_revert_reaches_that_pod() -> Test {
    let mut sim = Scenario::new(sized(3).with_revision("bad")).starting_from(sized(3)).start();
    sim.set_schedulable(&pod(2), false);
    assert_eq!(reasons(&sim.settle()?), [BlockReason::PodCannotStart]);
    sim.edit(sized(3));
    sim.run_until(|sim| sim.world().pod(&pod(2)).is_some_and(|pod| pod.revision.is_empty()))?;
    sim.set_schedulable(&pod(2), true);
    assert_eq!(steps(&settles_at(&mut sim, 3)?), ["restart dc1-a-2"; 2]);
    Ok(())
}

#[test]
fn a_dark_zone_pauses_a_rollout_but_not_another_members_restart() -> Test {
    let mut sim = running(zones(6)).start();
    (0..2).for_each(|ordinal| sim.lose_worker(&slot("c", ordinal)));
    sim.evict(&slot("a", 0));
    sim.edit(zones(7).with_revision("new"));
    let outcome = sim.settle()?;
    assert_eq!((reasons(&outcome), steps(&outcome)), (vec![BlockReason::MemberDown], Vec::new()));
    assert!(sim.world().serves(&slot("a", 0)));
    Ok(())
}

#[test]
fn a_restart_task_restarts_only_what_it_names() -> Test {
    let mut task = Task::new("restart", Chore::Restart);
    task.rack = Some("b".into());
    let outcome = settles_at(&mut running(zones(6).with_task(task)).start(), 6)?;
    assert_eq!(steps(&outcome), ["restart dc1-b-1", "restart dc1-b-0"]);
    Ok(())
}

#[test]
fn an_upgrade_takes_snapshots_first_and_holds_back_joins_and_repairs() -> Test {
    let mut sim = Scenario::new(sized(4)).starting_from(on_4_1(sized(3))).start();
    sim.run_until(|sim| count(sim.outcome(), "restart") == 1)?;
    sim.submit(Task::new("repair", Chore::Repair));
    let mut actions: Vec<_> = settles_at(&mut sim, 4)?.steps.iter().map(|step| step.action.to_string()).collect();
    actions.dedup();
    assert_eq!(actions, ["snapshot", "restart", "join", "cleanup", "repair"]);
    Ok(())
}

#[test]
fn an_upgrade_can_be_taken_back_until_it_is_finalized() -> Test {
    let mut sim = Scenario::new(sized(3)).starting_from(on_4_1(sized(3))).start();
    settles_at(&mut sim, 3)?;
    sim.edit(on_4_1(sized(3)));
    assert_eq!(count(&settles_at(&mut sim, 3)?, "restart"), 6);

    let mut for_good = sized(3);
    for_good.finalize_upgrade = true;
    sim.edit(for_good);
    let outcome = settles_at(&mut sim, 3)?;
    assert_eq!(["snapshot", "restart", "upgradeSstables"].map(|action| count(&outcome, action)), [6, 15, 3]);

    // Even a ledger that is rebuilt from the volumes knows.
    sim.delete_ledger();
    sim.edit(on_4_1(sized(3)));
    let outcome = sim.settle()?;
    assert_eq!((reasons(&outcome), count(&outcome, "restart")), (vec![BlockReason::ImmutableField], 15));
    Ok(())
}

#[test]
fn a_stopped_cluster_comes_back_with_the_same_members_and_the_new_spec() -> Test {
    let mut stopped = zones(3);
    stopped.stopped = true;
    let mut sim = Scenario::new(stopped).starting_from(zones(3)).start();
    let members = sim.world().members();
    assert_eq!(count(&sim.settle()?, "stop"), 3);
    sim.edit(zones(3).with_revision("new"));
    let outcome = settles_at(&mut sim, 3)?;
    assert_eq!((count(&outcome, "start"), count(&outcome, "restart"), sim.world().members()), (3, 0, members));
    Ok(())
}

#[test]
fn a_stop_lets_a_departure_finish() -> Test {
    let mut sim = resize(4, 3).start();
    sim.run_until(is(PeerState::Leaving, 3))?;
    let mut stopped = sized(3);
    stopped.stopped = true;
    sim.edit(stopped);
    sim.settle()?;
    sim.edit(sized(3));
    assert_eq!(count(&settles_at(&mut sim, 3)?, "decommission"), 1);
    Ok(())
}

#[test]
fn one_ring_forms_again_after_every_pod_is_deleted_at_once() -> Test {
    for size in [1, 3] {
        let mut sim = resize(size, size).start();
        let members = sim.world().members();
        (0..size).for_each(|ordinal| sim.evict(&pod(ordinal)));
        assert_eq!((steps(&settles_at(&mut sim, size as usize)?), sim.world().members()), (Vec::new(), members));
    }
    Ok(())
}

#[test]
fn a_side_container_that_fails_halts_a_rollout_and_the_revert_reaches_its_pod() -> Test {
    for by_rack in [false, true] {
        let mut goal = zones(6).with_revision("bad");
        goal.rollout.by_rack = by_rack;
        let scenario = Scenario::new(goal).starting_from(zones(6)).with_planner(|goal, ledger, seen| {
            let mut seen = seen.clone();
            for pod in seen.pods.values_mut().filter(|pod| &*pod.revision == "bad") {
                (pod.unready, pod.side_problem) = (true, Some("container logs exits".to_owned()));
            }
            ringwright_sim::planner::decide(goal, ledger, &seen)
        });
        let (mut sim, wave) = (scenario.start(), if by_rack { 2 } else { 1 });
        sim.run_until(|sim| {
            reasons(sim.outcome()) == [BlockReason::PodCannotStart] && sim.world().serves(&slot("c", 1))
        })?;
        sim.edit(zones(6));
        assert_eq!(count(&settles_at(&mut sim, 6)?, "restart"), wave * 2);
    }
    Ok(())
}

#[test]
fn a_canary_count_does_not_halt_a_restart_task() -> Test {
    let mut goal = sized(3).with_task(Task::new("restart", Chore::Restart));
    goal.rollout.canary = Some(1);
    assert_eq!(count(&settles_at(&mut running(goal).start(), 3)?, "restart"), 3);
    Ok(())
}

#[test]
fn a_cluster_that_was_created_in_the_mode_of_4_1_can_leave_it() -> Test {
    let (mut from, mut to) = (sized(2), sized(2));
    from.pins.settings.insert("storage_compatibility_mode".into(), "CASSANDRA_4".into());
    to.finalize_upgrade = true;
    let outcome = settles_at(&mut Scenario::new(to).starting_from(from).start(), 2)?;
    assert_eq!((count(&outcome, "restart"), count(&outcome, "upgradeSstables")), (4, 2));
    Ok(())
}

#[test]
fn a_wave_that_has_become_unsafe_goes_one_at_a_time() -> Test {
    let mut sim = by_rack(6).start();
    sim.run_until(|sim| sim.ledger().is_some_and(|ledger| ledger.restarts.len() == 2))?;
    sim.set_keyspace("late", Replication::Simple(3));
    assert_eq!(settles_at(&mut sim, 6)?.steps.last().map(|step| step.wave), Some(6));
    Ok(())
}

#[test]
fn a_plan_made_while_a_restarted_pod_is_not_yet_ready_goes_on_from_there() -> Test {
    let (goal, state) = (zones(3).with_revision("new"), std::sync::Arc::new(std::sync::Mutex::new(None)));
    let kept = std::sync::Arc::clone(&state);
    let watched = Scenario::new(goal.clone()).starting_from(zones(3)).with_planner(move |goal, ledger, seen| {
        let is_back = |pod: &PodView| &*pod.revision == "new" && pod.node.as_ref().is_some_and(|node| node.serving);
        if seen.pods.values().any(is_back) {
            kept.lock().unwrap().get_or_insert((ledger.cloned(), seen.clone()));
        }
        decide(goal, ledger, seen)
    });
    watched.plan()?;
    let (ledger, mut seen) = state.lock().unwrap().take().unwrap();
    seen.pods.values_mut().for_each(|pod| pod.unready = &*pod.revision == "new");
    assert_eq!(Scenario::new(goal).starting_from_observation(ledger, seen).plan()?.steps.len(), 2);
    Ok(())
}

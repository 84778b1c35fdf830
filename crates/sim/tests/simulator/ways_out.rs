//! Troubles that must not leave a cluster waiting for ever, or Blocked while there is something to do.

use std::sync::{Arc, Mutex};

use ringwright_sim::{
    Failure, History, Scenario, Sim,
    planner::{
        BlockReason, Goal, RackId, Replication, Slot, decide,
        ledger::DecommissionPhase,
        observation::PeerState,
        operation::Operation,
        task::{Chore, Task},
    },
};

use crate::common::*;

#[test]
fn a_member_that_is_lost_at_any_point_of_an_upgrade_is_replaced_and_the_upgrade_ends() -> Test {
    let scenario = Scenario::new(zones(3).with_revision("5.0")).starting_from(on_4_1(zones(3)));
    for passes in 0..scenario.run(&[])?.passes.len() {
        for lost in [slot("a", 0), slot("b", 0), slot("c", 0)] {
            let mut sim = scenario.start();
            pass(&mut sim, passes)?;
            // With another member down as well, the loss would be of a different kind.
            if sim.world().members().keys().all(|other| *other == lost || sim.world().serves(other)) {
                sim.wipe(&lost);
                assert!(count(&settles_at(&mut sim, 3)?, "replace") >= 1, "{lost} after {passes} passes");
            }
        }
    }
    Ok(())
}

#[test]
fn a_removal_ends_although_a_receiver_has_changed_its_address() -> Test {
    let mut sim = running(sized(4)).start();
    let host = sim.world().members()[&pod(3)];
    sim.lose_worker(&pod(3));
    sim.submit(Task::new("remove", Chore::RemoveNode { host }));
    sim.run_until(|sim| count(sim.outcome(), "removeNode") == 1)?;
    sim.evict(&pod(1));
    let outcome = settles_at(&mut sim, 4)?;
    assert_eq!((succeeded(&sim, "remove"), count(&outcome, "removeNode")), (Some(true), 2));
    Ok(())
}

#[test]
fn two_lost_members_of_a_new_cluster_are_replaced_whatever_its_traces_keep() -> Test {
    let mut sim = Scenario::new(zones(6)).with_keyspace("app", Replication::per_datacenter([("dc1", 3)])).start();
    settles_at(&mut sim, 6)?;
    [slot("a", 0), slot("b", 1)].iter().for_each(|lost| sim.wipe(lost));
    assert_eq!(count(&settles_at(&mut sim, 6)?, "replace"), 2);
    Ok(())
}

#[test]
fn a_dead_node_of_someone_elses_blocks_a_shrink_and_no_drain() -> Test {
    for phase in [DecommissionPhase::Recorded, DecommissionPhase::Sent] {
        let mut sim = Scenario::new(guest(3)).starting_from(guest(4)).start();
        sim.run_until(|sim| {
            sim.ledger().and_then(|ledger| ledger.decommission()).is_some_and(|one| one.phase == phase)
        })?;
        sim.set_foreigner_alive(false);
        let outcome = sim.settle()?;
        assert_eq!(reasons(&outcome), [BlockReason::MemberDown], "{phase:?}");
        assert!(outcome.blocked[0].message.contains("external") && sim.drain(&pod(0)), "{:?}", outcome.blocked);
        sim.set_foreigner_alive(true);
        settles_at(&mut sim, 3)?;
    }
    Ok(())
}

#[test]
fn a_cluster_that_has_outlived_its_host_ring_is_an_ordinary_one() -> Test {
    let mut sim = running(guest(3)).start();
    let is_guest =
        |sim: &Sim| sim.ledger().and_then(|ledger| ledger.cluster.as_ref()).is_some_and(|one| one.pins.guest);
    sim.edit(sized(3));
    assert!(count(&sim.settle()?, "secureLogins") == 0 && is_guest(&sim));
    sim.retire_foreigners();
    assert!(count(&settles_at(&mut sim, 3)?, "secureLogins") == 1 && !is_guest(&sim));
    Ok(())
}

#[test]
fn a_stateful_set_that_was_scaled_by_hand_is_put_right_in_a_blocked_cluster() -> Test {
    let mut sim = resize(3, 2).start();
    assert_eq!(reasons(&sim.settle()?), [BlockReason::ReplicationFactor]);
    sim.set_replicas(&RackId::new("dc1", "a"), 1);
    assert_eq!(reasons(&sim.settle()?), [BlockReason::ReplicationFactor]);
    assert!((0..3).all(|ordinal| sim.world().serves(&pod(ordinal))));
    Ok(())
}

fn with_full_member() -> Result<Sim, Failure> {
    let mut sim = running(with_volumes(1 << 30)).start();
    sim.fill_volume(&pod(1));
    assert!(!sim.world().serves(&pod(1)));
    pass(&mut sim, 3).map(|()| sim)
}

fn with_volumes(bytes: u64) -> Goal {
    let mut goal = sized(3);
    goal.datacenters.values_mut().for_each(|one| *one = one.clone().with_volume_bytes(bytes));
    goal
}

#[test]
fn a_full_member_returns_once_its_volume_has_grown() -> Test {
    let mut sim = with_full_member()?;
    sim.edit(with_volumes(2 << 30));
    assert_eq!(
        steps(&settles_at(&mut sim, 3)?).iter().filter(|step| step.starts_with("restart")).collect::<Vec<_>>(),
        ["restart dc1-a-1"]
    );
    Ok(())
}

#[test]
fn a_snapshot_is_cleared_from_a_member_that_it_keeps_from_serving() -> Test {
    let mut sim = with_full_member()?;
    sim.submit(Task::new("clear", Chore::ClearSnapshot { tag: "old".into() }));
    settles_at(&mut sim, 3)?;
    let is_it = |(slot, work): &(_, Operation)| *slot == pod(1) && matches!(work, Operation::ClearSnapshot { .. });
    assert!(succeeded(&sim, "clear") == Some(true) && sim.world().work_done().iter().any(is_it));
    Ok(())
}

#[test]
fn a_restart_task_reaches_the_member_that_is_down() -> Test {
    let mut sim = with_full_member()?;
    let mut restart = Task::new("restart", Chore::Restart);
    restart.slots = vec![pod(1)];
    sim.submit(restart);
    sim.run_until(|sim| steps(sim.outcome()).contains(&"restart dc1-a-1".to_owned()))
}

#[test]
fn a_snapshot_waits_for_no_repair_and_starts_everywhere_together() -> Test {
    let mut sim = running(zones(6).with_task(Task::new("repair", Chore::Repair))).start();
    sim.run_until(|sim| !sim.world().repairs().running.is_empty())?;
    sim.submit(Task::new("snapshot", Chore::Snapshot { tag: "now".into() }));
    sim.run_until(|sim| succeeded(sim, "snapshot") == Some(true))?;
    let waves: Vec<_> =
        sim.outcome().steps.iter().filter(|step| step.action.to_string() == "snapshot").map(|step| step.wave).collect();
    assert_eq!((&waves[..], succeeded(&sim, "repair")), (&[waves[0]; 6][..], None));
    Ok(())
}

#[test]
fn a_task_that_waits_says_for_what() -> Test {
    let told = Arc::new(Mutex::new(Vec::new()));
    let heard = told.clone();
    let goal = sized(4).with_task(Task::new("repair", Chore::Repair)).with_task(Task::new("scrub", Chore::Scrub));
    let scenario = Scenario::new(goal).starting_from(sized(3)).with_planner(move |goal, ledger, seen| {
        let decision = decide(goal, ledger, seen);
        heard.lock().unwrap().extend(
            decision.waits_by_task.get(&goal.tasks.last().map(|task| task.id.clone()).unwrap_or_default()).cloned(),
        );
        decision
    });
    let mut sim = scenario.start();
    sim.run_until(is(PeerState::Normal, 3))?;
    settles_at(&mut sim, 4)?;
    let told = told.lock().unwrap();
    assert!(["dc1-a-3", "task repair"].iter().all(|cause| told.iter().any(|wait| wait.contains(cause))), "{told:#?}");
    Ok(())
}

#[test]
fn a_restart_runs_while_a_join_waits_for_volumes_that_grow_only_when_mounted() -> Test {
    let mut goal = with_volumes(2 << 30);
    goal.datacenters.values_mut().for_each(|one| one.total = Some(4));
    let scenario = Scenario::new(goal).starting_from(with_volumes(1 << 30)).with_planner(|goal, ledger, seen| {
        let mut seen = seen.clone();
        let is_first = |slot: &Slot| seen.pods.get(slot).is_some_and(|pod| pod.uid.to_string().starts_with("first"));
        let mounted = seen.claims.iter_mut().filter(|(slot, _)| is_first(slot));
        mounted.flat_map(|(_, claims)| Arc::make_mut(claims)).for_each(|claim| claim.capacity = Some(1 << 30));
        decide(goal, ledger, &seen)
    });
    let mut sim = scenario.start();
    pass(&mut sim, 20)?;
    assert_eq!(count(sim.outcome(), "join"), 0);
    sim.submit(Task::new("restart", Chore::Restart));
    assert_eq!(count(&settles_at(&mut sim, 4)?, "restart"), 3);
    Ok(())
}

#[test]
fn a_guest_changes_no_role_while_its_spec_has_the_seeds() -> Test {
    let mut sim = running(guest(3)).start();
    let mut goal = guest(3);
    goal.new_password = true;
    sim.edit(goal);
    sim.retire_foreigners();
    assert_eq!(count(&settles_at(&mut sim, 3)?, "secureLogins"), 0);
    Ok(())
}

/// Each of these once ended in a wait for ever, or Blocked with a safe step left.
#[test]
fn histories_that_found_gaps_have_a_way_out() -> Test {
    [2342, 9523, 22_568, 31_256, 31_292, 45_073].into_iter().try_for_each(|seed| History::random(seed).run().map(drop))
}

#[test]
fn a_member_that_is_replaced_on_request_stays_until_a_lost_one_has_been_replaced() -> Test {
    let mut sim = running(zones(3)).start();
    let host = sim.world().members()[&slot("a", 0)];
    sim.submit(Task::new("replace", Chore::Replace { host, accept_data_loss: false }));
    sim.run_until(|sim| count(sim.outcome(), "deleteVolume") == 1)?;
    sim.wipe(&slot("b", 0));
    let mut replaced = steps(&settles_at(&mut sim, 3)?);
    replaced.retain(|step| step.starts_with("replace"));
    assert_eq!(
        (replaced, succeeded(&sim, "replace")),
        (vec!["replace dc1-b-0".to_owned(), "replace dc1-a-0".to_owned()], Some(true))
    );
    Ok(())
}

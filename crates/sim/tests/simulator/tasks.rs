//! Maintenance tasks.

use ringwright_sim::{
    Fault, Sim,
    planner::{
        BlockReason, DatacenterGoal, Replication,
        observation::PeerState,
        task::{Chore, Task},
    },
};

use crate::common::*;

fn task(name: &str, chore: Chore) -> Task {
    let mut task = Task::new(name, chore);
    task.keyspaces = vec!["assumed".into()];
    task
}

fn work(sim: &Sim) -> Vec<String> {
    sim.world().work_done().iter().map(|(slot, operation)| format!("{} {slot}", operation.kind())).collect()
}

fn message(sim: &Sim, task: &str) -> String {
    sim.world().task(task).and_then(|run| run.end.clone()).map(|end| end.message).unwrap_or_default()
}

#[test]
fn heavy_tasks_run_in_order_and_one_node_at_a_time() -> Test {
    let goal = sized(2).with_task(task("z", Chore::Scrub)).with_task(task("a", Chore::Compact));
    let mut sim = running(goal).start();
    sim.run_until(|sim| {
        assert!(sim.ledger().is_some_and(|ledger| ledger.pending.attempts().count() <= 1));
        succeeded(sim, "a") == Some(true)
    })?;
    assert_eq!(work(&sim), ["scrub dc1-a-0", "scrub dc1-a-1", "compact dc1-a-0", "compact dc1-a-1"]);
    Ok(())
}

#[test]
fn parallel_work_stays_within_one_rack() -> Test {
    let mut scrub = task("scrub", Chore::Scrub);
    scrub.parallelism = 8;
    let (mut sim, mut most) = (running(zones(6).with_task(scrub)).start(), 0);
    sim.run_until(|sim| {
        let nodes = sim.ledger().into_iter().flat_map(|ledger| &ledger.tasks).flat_map(|run| &run.nodes);
        let busy: Vec<_> = nodes.filter(|node| node.began.is_some() && node.ended.is_none()).collect();
        assert!(busy.iter().all(|node| node.slot.rack == busy[0].slot.rack));
        most = most.max(busy.len());
        succeeded(sim, "scrub") == Some(true)
    })?;
    assert_eq!(most, 2);
    Ok(())
}

#[test]
fn a_task_and_a_topology_change_wait_for_each_other() -> Test {
    let mut sim = resize(3, 4).start();
    sim.run_until(is(PeerState::Joining, 3))?;
    sim.submit(task("repair", Chore::Repair));
    sim.run_until(|sim| !segments(sim).is_empty())?;
    assert_eq!(sim.world().members().len(), 4);
    sim.edit(sized(3));
    sim.run_until(is(PeerState::Leaving, 3))?;
    assert_eq!(succeeded(&sim, "repair"), Some(true));
    Ok(())
}

#[test]
fn a_task_runs_in_a_blocked_cluster() -> Test {
    let mut sim = resize(3, 2).start();
    sim.submit(task("compact", Chore::Compact));
    assert_eq!(reasons(&sim.settle()?), [BlockReason::ReplicationFactor]);
    assert_eq!(succeeded(&sim, "compact"), Some(true));
    Ok(())
}

#[test]
fn retries_are_bounded_and_one_nodes_failure_stops_no_other() -> Test {
    for (failures, expected) in [(3, true), (4, false)] {
        let mut sim = running(sized(2).with_task(task("scrub", Chore::Scrub))).start();
        sim.fail_work(&pod(0), failures);
        settles_at(&mut sim, 2)?;
        assert_eq!(
            (succeeded(&sim, "scrub"), work(&sim).contains(&"scrub dc1-a-1".to_owned())),
            (Some(expected), true)
        );
        assert_eq!(message(&sim, "scrub").contains("the disk gave an error"), !expected);
    }
    Ok(())
}

#[test]
fn after_a_crash_work_that_has_no_name_is_run_again() -> Test {
    let mut sim = running(sized(1).with_task(task("task", Chore::Scrub))).start();
    sim.run_until(|sim| sim.ledger().is_some_and(|ledger| ledger.tasks.len() == 1))?;
    sim.inject(Fault::Crash, 0);
    settles_at(&mut sim, 1)?;
    assert_eq!((succeeded(&sim, "task"), work(&sim).len()), (Some(true), 2));
    Ok(())
}

#[test]
fn deleting_a_task_cancels_it_and_the_next_one_runs() -> Test {
    let mut sim =
        running(sized(3).with_task(task("scrub", Chore::Scrub)).with_task(task("flush", Chore::Flush))).start();
    sim.run_until(|sim| !sim.world().work_done().is_empty())?;
    sim.cancel("scrub");
    settles_at(&mut sim, 3)?;
    assert_eq!(work(&sim), ["scrub dc1-a-0", "flush dc1-a-0", "flush dc1-a-1", "flush dc1-a-2"]);
    Ok(())
}

#[test]
fn a_task_that_is_made_again_runs_again_and_a_stale_read_of_one_does_not() -> Test {
    let mut sim = running(sized(1).with_task(task("scrub", Chore::Scrub))).start();
    settles_at(&mut sim, 1)?;
    sim.submit(task("scrub", Chore::Scrub));
    settles_at(&mut sim, 1)?;
    assert!(work(&sim).len() == 1 && message(&sim, "scrub").contains("run already"));
    let mut again = task("scrub", Chore::Scrub);
    again.id = ringwright_sim::planner::Uid::new("another");
    sim.submit(again);
    settles_at(&mut sim, 1)?;
    assert_eq!((work(&sim).len(), succeeded(&sim, "scrub")), (2, Some(true)));
    Ok(())
}

#[test]
fn a_snapshot_never_takes_the_place_of_an_older_one() -> Test {
    let snapshot = |name| task(name, Chore::Snapshot { tag: "monday".into() });
    let mut sim = running(sized(1).with_task(snapshot("first")).with_task(snapshot("second"))).start();
    settles_at(&mut sim, 1)?;
    assert_eq!((succeeded(&sim, "first"), succeeded(&sim, "second"), work(&sim).len()), (Some(true), Some(false), 1));
    Ok(())
}

#[test]
fn a_bad_request_fails_visibly_and_blocks_nothing() -> Test {
    let two = sized(2).with_datacenter("dc2", DatacenterGoal::spread(1, ["a"]));
    let in_dc2 = |source: &str| {
        let mut rebuild = Task::new("bad", Chore::Rebuild { source: source.into() });
        (rebuild.datacenter, rebuild.keyspaces) = (Some("dc2".into()), vec!["assumed".into()]);
        rebuild
    };
    let (mut no_pod, mut no_keyspace) = (task("bad", Chore::Flush), task("bad", Chore::Flush));
    (no_pod.slots, no_keyspace.keyspaces) = (vec![pod(9)], vec!["absent".into()]);
    let no_host = Chore::Replace { host: ringwright_sim::planner::HostId::from_u128(99), accept_data_loss: false };
    for (bad, expected) in [
        (no_pod, "no member in dc1-a-9"),
        (no_keyspace, "no keyspace absent"),
        (Task::new("bad", no_host), "no member has host ID"),
        (in_dc2("dc3"), "no datacenter dc3"),
        (in_dc2("dc2"), "is itself in dc2"),
        (in_dc2("dc1"), "alter it first"),
    ] {
        let goal = two.clone().with_task(bad).with_task(task("good", Chore::Flush));
        let mut sim = running(goal).with_keyspace("assumed", Replication::per_datacenter([("dc1", 2)])).start();
        settles_at(&mut sim, 3)?;
        assert_eq!((succeeded(&sim, "bad"), succeeded(&sim, "good")), (Some(false), Some(true)));
        assert!(message(&sim, "bad").contains(expected), "{}", message(&sim, "bad"));
    }
    Ok(())
}

#[test]
fn tasks_end_under_every_fault() -> Test {
    let goal = zones(3).with_task(task("repair", Chore::Repair)).with_task(Task::new("restart", Chore::Restart));
    assert!(running(goal).verify(100, 0, |_, _| {})?.single_faults > 500);
    Ok(())
}

#[test]
fn a_keyspace_that_keeps_failing_does_not_cost_the_others_their_turn() -> Test {
    let mut both = task("scrub", Chore::Scrub);
    both.keyspaces.push("system_auth".into());
    let mut sim = running(sized(1).with_task(both)).start();
    sim.fail_work(&pod(0), 4);
    settles_at(&mut sim, 1)?;
    assert!(
        work(&sim).len() == 1
            && succeeded(&sim, "scrub") == Some(false)
            && message(&sim, "scrub").contains("in assumed")
    );
    Ok(())
}

#[test]
fn a_task_runs_while_owed_work_keeps_failing() -> Test {
    let mut sim = resize(3, 4).start();
    sim.fail_cleanups(1000);
    sim.run_until(|sim| reasons(sim.outcome()) == [BlockReason::OperationFailing])?;
    sim.submit(task("scrub", Chore::Scrub));
    sim.run_until(|sim| succeeded(sim, "scrub") == Some(true))
}

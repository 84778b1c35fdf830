//! The repair that runs unasked, and its record.

use std::time::Duration;

use ringwright_sim::{
    Fault, Scenario, Sim,
    planner::{Backend, RepairReport, RepairState, Replication, observation::PeerState},
};

use crate::common::*;

fn counts(sim: &Sim) -> Option<[usize; 4]> {
    sim.repair_report().map(|RepairReport { fresh, due, never, excluded, .. }| [fresh, due, never, excluded])
}

#[test]
fn each_table_is_repaired_within_half_of_its_own_grace_and_at_an_even_pace() -> Test {
    let mut sim = repairing(zones(12), [table("short", 2 * DAY, 20_000), table("long", 10 * DAY, 100_000)]);
    sim.pass_time(12 * HOUR, 5 * MINUTE)?;
    let rings = |sim: &Sim, name: &str| {
        let own = segments(sim).into_iter().filter(|one| one.scope.tables.iter().any(|table| &**table == name));
        own.flat_map(|one| &one.scope.ranges).map(|range| range.width() as f64 / 2_f64.powi(64)).sum::<f64>()
    };
    assert!((0.8..1.0).contains(&rings(&sim, "short")) && (0.15..0.35).contains(&rings(&sim, "long")));
    sim.pass_time(3 * DAY, 5 * MINUTE)?;
    for _ in 0..40 {
        sim.pass_time(5 * HOUR, 5 * MINUTE)?;
        let (record, keyspace) = (&sim.ledger().expect("a ledger").repairs, "assumed".into());
        for (name, cycle) in [("short", DAY), ("long", 5 * DAY)] {
            let table = name.into();
            let repaired = record.repaired(&keyspace, &sim.world().keyspaces()[&keyspace], &table);
            let tokens = (-500..500).map(|step| ringwright_sim::planner::repair::Token(step << 54));
            assert!(tokens.map(repaired).min().flatten() >= Some(sim.world().now().before(cycle)), "{name}");
        }
    }
    // Nor is it repaired much more often than that takes.
    assert!(
        rings(&sim, "long") < 3.5 && rings(&sim, "short") < 16.5,
        "{} {}",
        rings(&sim, "long"),
        rings(&sim, "short")
    );
    Ok(())
}

#[test]
fn segments_with_no_replica_in_common_run_at_once() -> Test {
    let (mut sim, mut most) = (repairing(zones(18), [table("rows", 10 * DAY, 100_000)]), 0);
    sim.run_until(|sim| {
        most = most.max(sim.world().repairs().running.len());
        most >= 3
    })
}

#[test]
fn with_nothing_due_nothing_is_written() -> Test {
    let mut sim = repairing(zones(6), [table("rows", 10 * DAY, 10)]);
    sim.run_until(is_fresh)?;
    let before = (sim.ledger().cloned(), sim.repair_report());
    sim.pass_time(3 * DAY, 10 * MINUTE)?;
    assert_eq!((sim.ledger().cloned(), sim.repair_report()), before);
    sim.pass_time(2 * DAY, 10 * MINUTE)?;
    assert_eq!(rings_repaired(&sim, 0), 2.0);
    Ok(())
}

#[test]
fn never_repaired_excluded_and_fresh_are_told_apart() -> Test {
    let (mut goal, mut windowed) = (zones(3), table("windowed", 10 * DAY, 1));
    windowed.time_window = true;
    goal.repair.exclude.push(("assumed".into(), Some("logs".into())));
    let tables = [table("orders", 4 * DAY, 1), table("logs", DAY, 1), table("cache", HOUR, 1), windowed];
    let mut sim = repairing(goal.clone(), tables.clone());
    sim.run_until(|sim| counts(sim) == Some([0, 0, 2, 2]))?;
    let nearest = sim.repair_report().and_then(|report| report.nearest).expect("a deadline");
    assert_eq!((&*nearest.table, nearest.repaired_at), ("assumed.orders", None));
    sim.run_until(is_fresh)?;
    assert_eq!(counts(&sim), Some([2, 0, 0, 2]));

    // A grace under the floor follows the default cycle, and a new table is not fresh for its neighbours' sake.
    sim.set_tables("assumed", tables.into_iter().chain([table("new", 4 * DAY, 1)]));
    sim.run_until(|sim| counts(sim) == Some([2, 0, 1, 2]))?;
    sim.pass_time(3 * DAY, HOUR)?;
    let repairs =
        |sim: &Sim, name: &str| segments(sim).iter().filter(|one| one.scope.tables.contains(&name.into())).count();
    assert_eq!(["orders", "new", "cache", "logs", "windowed"].map(|name| repairs(&sim, name)), [2, 2, 1, 0, 0]);
    assert_eq!(segments(&sim).last().map(|last| last.scope.tables.len()), Some(2), "alike tables share a segment");

    (goal.repair.exclude, goal.repair.time_window_tables) = (Vec::new(), true);
    sim.edit(goal);
    sim.run_until(|sim| counts(sim) == Some([5, 0, 0, 0]))
}

#[test]
fn a_new_replica_ends_the_freshness_of_its_keyspace_and_losing_one_does_not() -> Test {
    let mut sim = repairing(zones(6), [table("rows", 10 * DAY, 1)]);
    sim.run_until(is_fresh)?;
    for (factor, expected) in [(2, [1, 0, 0, 0]), (3, [0, 0, 1, 0])] {
        sim.alter_keyspace("assumed", &Replication::per_datacenter([("dc1", factor)])).expect("the ring is still");
        assert_eq!(counts(&sim), Some(expected));
        sim.pass_time(HOUR, MINUTE)?;
    }
    assert_eq!((counts(&sim), rings_repaired(&sim, 0)), (Some([1, 0, 0, 0]), 2.0));
    Ok(())
}

#[test]
fn the_roles_are_neither_fresh_with_a_replica_that_came_back_nor_repaired_ahead_of_their_own_repair() -> Test {
    [88_422, 36_261].into_iter().try_for_each(|seed| ringwright_sim::History::random(seed).run().map(drop))
}

#[test]
fn it_yields_to_a_resize_a_rollout_and_an_upgrade_between_segments() -> Test {
    let old = on_4_1(zones(6));
    for next in [on_4_1(zones(7)), on_4_1(zones(5)), old.clone().with_revision("new"), zones(6)] {
        let mut sim = repairing(old.clone(), [table("rows", 10 * DAY, 1000), table("more", 8 * DAY, 1000)]);
        sim.run_until(|sim| !sim.world().repairs().running.is_empty())?;
        let running = sim.world().repairs().running.len() + sim.world().repairs().done.len();
        sim.edit(next);
        sim.run_until(|sim| !sim.outcome().steps.is_empty())?;
        assert_eq!((sim.world().repairs().running.len(), sim.world().repairs().done.len()), (0, running));
        sim.run_until(|sim| {
            let (world, members) = (sim.world(), sim.world().members());
            let is_moving = [slot("a", 2), slot("c", 1)]
                .iter()
                .any(|one| matches!(world.state(one), Some(PeerState::Joining | PeerState::Leaving)));
            assert!(world.repairs().running.is_empty() || !(is_moving || members.keys().any(|one| !world.serves(one))));
            world.repairs().done.len() > running
        })?;
    }
    Ok(())
}

#[test]
fn it_pauses_while_a_replica_is_short_of_disk_or_behind_on_compaction() -> Test {
    let mut goal = zones(3);
    goal.datacenters.values_mut().for_each(|one| *one = one.clone().with_volume_bytes(100 << 30));
    type Trouble = fn(&mut Sim, bool);
    let troubles: [(Trouble, &str); 2] = [
        (|sim, on| sim.set_free_bytes(&slot("b", 0), if on { 9 << 30 } else { 11 << 30 }), "dc1-b-0 is short of disk"),
        (
            |sim, on| sim.set_pending_compactions(&slot("b", 0), if on { 21 } else { 20 }),
            "dc1-b-0 is behind on compaction",
        ),
    ];
    for (trouble, said) in troubles {
        let mut sim = repairing(goal.clone(), [table("rows", 10 * DAY, 1)]);
        trouble(&mut sim, true);
        sim.pass_time(HOUR, MINUTE)?;
        assert_eq!((repair_state(&sim), segments(&sim).len()), ((Some(RepairState::Paused), said.to_owned()), 0));
        trouble(&mut sim, false);
        sim.run_until(is_fresh)?;
    }
    Ok(())
}

#[test]
fn the_ranges_of_other_members_are_repaired_while_one_is_down() -> Test {
    let mut sim = repairing(zones(9), [table("rows", 10 * DAY, 1)]);
    sim.set_schedulable(&slot("a", 0), false);
    sim.evict(&slot("a", 0));
    sim.pass_time(HOUR, Duration::from_secs(20))?;
    assert_eq!(repair_state(&sim), (Some(RepairState::Paused), "dc1-a-0 is down".to_owned()));
    assert!((0.3..0.95).contains(&rings_repaired(&sim, 0)));
    Ok(())
}

#[test]
fn it_says_who_repairs_in_its_place_and_then_does_nothing() -> Test {
    let stated = |mut goal: ringwright_sim::planner::Goal, enabled| {
        goal.repair.enabled = Some(enabled);
        goal
    };
    for (goal, scheduler, state, said) in [
        (stated(zones(3), false), false, RepairState::Disabled, "spec.repair.enabled is false"),
        (stated(zones(3), true), true, RepairState::Delegated, "auto_repair"),
        (guest(3), false, RepairState::Delegated, "other datacenters"),
        (stated(guest(3), true), false, RepairState::Fresh, "no range is due"),
        (zones(3).with_backend(Backend::Icarus), false, RepairState::Fresh, "no range is due"),
    ] {
        let mut sim = repairing(goal, [table("rows", 10 * DAY, 1)]);
        sim.repairs_mut().scheduler = scheduler;
        sim.pass_time(HOUR, MINUTE)?;
        let report = sim.repair_report().expect("a report");
        assert!(report.state == state && report.message.contains(said), "{report:?}");
        let is_ours = state == RepairState::Fresh;
        assert_eq!((report.nearest.is_some(), !sim.world().repairs().done.is_empty()), (is_ours, is_ours));
    }
    Ok(())
}

#[test]
fn no_fault_makes_a_range_look_fresher_than_it_is_or_keeps_it_from_its_repair() -> Test {
    let scenario = Scenario::new(zones(5)).starting_from(zones(5)).with_routine_repair();
    let passes = scenario.run(&[])?.passes.len();
    for (fault, pass) in Fault::ALL.iter().flat_map(|fault| (0..passes).map(move |pass| (*fault, pass))) {
        let mut sim = scenario.start();
        sim.run_until(|sim| sim.outcome().passes.len() == pass)?;
        sim.inject(fault, pass as u64);
        if sim.settle()?.blocked.is_empty() {
            sim.pass_time(20 * MINUTE, MINUTE)?;
            assert!(is_fresh(&sim), "{fault} at {pass}: {:?}", repair_state(&sim));
        }
    }
    Ok(())
}

#[test]
fn a_range_that_has_outlasted_its_cycle_is_repaired_beside_cleanups_that_do_not_end() -> Test {
    let mut sim = repairing(zones(6), [table("rows", 10 * DAY, 1)]);
    sim.run_until(is_fresh)?;
    sim.fail_cleanups(u32::MAX);
    sim.edit(zones(7));
    sim.pass_time(6 * DAY, 10 * MINUTE)?;
    assert_eq!((rings_repaired(&sim, 0), is_fresh(&sim)), (2.0, true));
    Ok(())
}

//! The repairs that a change owes, and the task. They use the same segments, and count towards the same record.

use ringwright_sim::{
    Scenario, Sim,
    planner::{
        BlockReason, DatacenterGoal, Replication,
        repair::Token,
        task::{Chore, Task},
    },
};

use crate::common::*;

fn repair_task(edit: impl FnOnce(&mut Task)) -> Task {
    let mut task = Task::new("repair", Chore::Repair);
    task.keyspaces = vec!["assumed".into()];
    edit(&mut task);
    task
}

fn fresh_tables(sim: &Sim) -> Option<usize> {
    sim.repair_report().map(|report| report.fresh)
}

#[test]
fn a_repair_of_more_than_a_day_succeeds_since_no_command_is_long() -> Test {
    let mut sim = running(zones(3).with_task(repair_task(|_| {}))).start();
    sim.set_tables("assumed", [table("rows", 10 * DAY, 5 << 20)]);
    sim.pass_time(DAY, MINUTE / 4)?;
    assert_eq!(succeeded(&sim, "repair"), None);
    sim.pass_time(DAY, MINUTE / 4)?;
    assert_eq!((succeeded(&sim, "repair"), rings_repaired(&sim, 0), fresh_tables(&sim)), (Some(true), 1.0, Some(1)));
    assert!(sim.world().repairs().done.iter().all(|(session, end)| *end < session.began.after(2 * MINUTE)));
    Ok(())
}

#[test]
fn a_task_repairs_only_the_ranges_and_tables_that_it_names_even_if_they_are_fresh() -> Test {
    let mut sim = repairing(zones(6), [table("one", 10 * DAY, 1), table("other", 10 * DAY, 1)]);
    sim.pass_time(HOUR, MINUTE)?;
    let before = segments(&sim).len();
    sim.submit(repair_task(|task| (task.slots, task.tables) = (vec![slot("a", 0)], vec!["one".into()])));
    settles_at(&mut sim, 6)?;
    let host = sim.world().members()[&slot("a", 0)];
    assert!(
        segments(&sim)[before..].iter().all(|one| one.scope.tables == ["one".into()] && one.replicas.contains(&host))
    );
    assert!(succeeded(&sim, "repair") == Some(true) && (0.1..0.9).contains(&rings_repaired(&sim, before)));

    let mut absent = repair_task(|task| task.tables = vec!["absent".into()]);
    (absent.name, absent.id) = ("absent".into(), ringwright_sim::planner::Uid::new("absent"));
    sim.submit(absent);
    settles_at(&mut sim, 6)?;
    assert_eq!(succeeded(&sim, "absent"), Some(false));
    Ok(())
}

#[test]
fn a_task_succeeds_only_once_every_range_is_repaired_although_a_member_has_left() -> Test {
    for passes in 0..30 {
        let mut sim = running(zones(7).with_task(repair_task(|_| {}))).start();
        sim.set_tables("assumed", [table("rows", 10 * DAY, 100)]);
        pass(&mut sim, passes)?;
        let host = sim.world().members()[&slot("b", 0)];
        sim.lose_worker(&slot("b", 0));
        sim.submit(Task::new("remove", Chore::RemoveNode { host }));
        sim.run_until(|sim| succeeded(sim, "repair").is_some())?;
        assert_eq!((succeeded(&sim, "repair"), fresh_tables(&sim)), (Some(true), Some(1)), "after {passes} passes");
    }
    Ok(())
}

#[test]
fn a_replacement_has_exactly_the_new_members_ranges_repaired_even_in_an_excluded_table() -> Test {
    let mut goal = zones(9);
    goal.repair.exclude.push(("assumed".into(), None));
    let mut sim = repairing(goal, [table("rows", 10 * DAY, 1000)]);
    sim.wipe(&slot("a", 0));
    settles_at(&mut sim, 9)?;
    let host = sim.world().members()[&slot("a", 0)];
    assert!(!segments(&sim).is_empty() && segments(&sim).iter().all(|one| one.replicas.contains(&host)));
    Ok(())
}

#[test]
fn an_owed_repair_that_keeps_failing_is_a_block_that_names_its_range() -> Test {
    let mut sim = running(zones(3)).start();
    sim.repairs_mut().bad_tokens.push(Token(7));
    sim.wipe(&slot("a", 0));
    sim.run_until(|sim| reasons(sim.outcome()) == [BlockReason::OperationFailing])?;
    assert!(sim.outcome().blocked[0].message.contains("Validation failed"));
    sim.repairs_mut().bad_tokens.clear();
    sim.pass_time(HOUR, MINUTE)?;
    settles_at(&mut sim, 3).map(drop)
}

#[test]
fn a_new_datacenter_is_repaired_after_its_rebuild_and_before_it_is_ready() -> Test {
    let mut added = DatacenterGoal::spread(2, ["a"]);
    added.keyspaces.insert("assumed".into(), 2);
    let scenario = Scenario::new(zones(3).with_datacenter("dc2", added)).starting_from(zones(3));
    let mut sim = scenario.with_keyspace("assumed", Replication::per_datacenter([("dc1", 3)])).start();
    sim.run_until(|sim| sim.world().work_done().len() == 2)?;
    assert!(segments(&sim).is_empty());
    let steps = steps(&settles_at(&mut sim, 5)?);
    assert_eq!(steps[steps.len() - 3..], ["rebuild dc2-a-1", "repair dc2-a-0", "repair dc2-a-1"]);
    assert!(rings_repaired(&sim, 0) == 1.0 && segments(&sim).iter().all(|one| one.replicas.len() == 5));
    Ok(())
}

#[test]
fn a_repair_that_is_paused_does_not_hold_up_the_rollout_that_may_cure_it() -> Test {
    for is_owed in [true, false] {
        let mut sim = running(zones(3)).start();
        sim.set_pending_compactions(&slot("b", 0), 100);
        if is_owed {
            sim.wipe(&slot("a", 0))
        } else {
            sim.submit(repair_task(|_| {}))
        }
        sim.pass_time(HOUR, MINUTE)?;
        let before = count(sim.outcome(), "restart");
        sim.edit(zones(3).with_revision("new"));
        sim.pass_time(HOUR, MINUTE)?;
        assert_eq!(count(sim.outcome(), "restart"), before + 3, "owed: {is_owed}");
    }
    Ok(())
}

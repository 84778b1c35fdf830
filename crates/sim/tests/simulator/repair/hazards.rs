//! What goes wrong during a repair.

use std::time::Duration;

use ringwright_sim::{
    Fault, Sim,
    planner::{
        RepairState,
        repair::Token,
        task::{Chore, Task},
    },
};

use crate::common::*;

/// Six nodes whose table takes many segments of over a minute, half-way through its first repair.
fn midway() -> Result<Sim, ringwright_sim::Failure> {
    let mut sim = repairing(zones(6), [table("rows", 10 * DAY, 50_000)]);
    sim.pass_time(36 * HOUR, 10 * MINUTE)?;
    assert!((0.4..0.7).contains(&rings_repaired(&sim, 0)), "{}", rings_repaired(&sim, 0));
    Ok(sim)
}

fn until_a_segment_runs(sim: &mut Sim) -> Test {
    while sim.world().repairs().running.iter().all(|one| &*one.scope.keyspace != "assumed") {
        sim.pass_time(MINUTE / 4, MINUTE / 4)?;
    }
    Ok(())
}

/// The rest of the first cycle has to cover the ring, with nothing done twice.
fn finishes(sim: &mut Sim) -> Test {
    sim.pass_time(40 * HOUR, 10 * MINUTE)?;
    assert_eq!((repair_state(sim).0, rings_repaired(sim, 0)), (Some(RepairState::Fresh), 1.0));
    Ok(())
}

#[test]
fn progress_is_kept_when_the_ring_grows_or_shrinks() -> Test {
    for size in [8, 4] {
        let mut sim = midway()?;
        sim.edit(zones(size));
        settles_at(&mut sim, size as usize)?;
        finishes(&mut sim)?;
    }
    Ok(())
}

#[test]
fn it_goes_on_when_pods_change_their_addresses() -> Test {
    let mut sim = midway()?;
    until_a_segment_runs(&mut sim)?;
    sim.swap_addresses(&slot("a", 0), &slot("b", 1));
    ["a", "b", "c"].iter().for_each(|rack| sim.evict(&slot(rack, 0)));
    settles_at(&mut sim, 6)?;
    finishes(&mut sim)
}

#[test]
fn a_segment_is_followed_after_a_restart_of_the_operator() -> Test {
    let mut sim = midway()?;
    until_a_segment_runs(&mut sim)?;
    pass(&mut sim, 2)?;
    sim.inject(Fault::Crash, 0);
    finishes(&mut sim)
}

#[test]
fn one_whose_outcome_never_arrives_keeps_its_replicas_until_it_ends_and_no_longer() -> Test {
    for fault in [Fault::LostReply, Fault::Crash, Fault::CrashMidStep] {
        let scenario = running(zones(3)).with_routine_repair();
        let first = scenario.run(&[])?.passes.iter().position(|kind| *kind == ringwright_sim::StepKind::Repair);
        let mut sim = scenario.start();
        sim.set_tables("assumed", [table("rows", 10 * DAY, 2000)]);
        pass(&mut sim, first.expect("a segment is sent"))?;
        sim.inject(fault, 0);
        sim.pass_time(5 * MINUTE, Duration::from_secs(1))?;
        assert!(is_fresh(&sim) && sim.outcome().coverage.strikes(fault) == 1, "{fault}");
        assert_eq!(rings_repaired(&sim, 0), if fault == Fault::CrashMidStep { 1.0 } else { 2.0 }, "{fault}");
    }
    Ok(())
}

#[test]
fn a_range_that_always_fails_is_named_and_rests_and_the_others_are_repaired() -> Test {
    let mut sim = running(zones(6)).with_routine_repair().with_tokens(16).start();
    sim.repairs_mut().bad_tokens.push(Token(7));
    sim.pass_time(2 * HOUR, Duration::from_secs(5))?;
    let (state, message) = repair_state(&sim);
    let (start, end) = message.split(' ').find_map(|word| word.split_once(':')).expect("a range is named");
    assert!(
        start.parse::<i128>().is_ok_and(|start| start < 7) && end.parse::<i128>().is_ok_and(|end| end >= 7),
        "{message}"
    );
    assert!(state == Some(RepairState::Failing) && message.contains("Validation failed"), "{message}");
    assert!((0.9..1.0).contains(&rings_repaired(&sim, 0)));

    let calls = |sim: &Sim| sim.ledger().map_or(0, |ledger| ledger.last_call);
    let before = calls(&sim);
    sim.pass_time(HOUR, Duration::from_secs(5))?;
    // Three keyspaces, four tries of each, and one call more to see that each has ended.
    assert!((12..=24).contains(&(calls(&sim) - before)), "{}", calls(&sim) - before);
    sim.repairs_mut().bad_tokens.clear();
    sim.pass_time(HOUR, MINUTE)?;
    assert!(is_fresh(&sim));
    Ok(())
}

#[test]
fn a_task_fails_on_such_a_range_after_it_has_repaired_the_others() -> Test {
    let mut task = Task::new("repair", Chore::Repair);
    task.keyspaces = vec!["assumed".into()];
    let mut sim = running(zones(6).with_task(task)).start();
    sim.repairs_mut().bad_tokens.push(Token(7));
    settles_at(&mut sim, 6)?;
    let run = sim.world().task("repair").expect("it has ended");
    assert!(
        run.end.as_ref().is_some_and(|end| !end.succeeded && end.message.starts_with("1 range(s) were not repaired"))
    );
    assert_eq!(run.nodes.iter().filter(|node| node.error.is_some()).count(), 3);
    assert!((0.7..1.0).contains(&rings_repaired(&sim, 0)));
    Ok(())
}

#[test]
fn a_segment_that_always_times_out_is_split() -> Test {
    let mut sim = repairing(zones(3), [table("rows", 10 * DAY, 1)]);
    sim.repairs_mut().hangs_above = Some(0.05);
    sim.pass_time(3 * DAY, MINUTE)?;
    assert_eq!((repair_state(&sim).0, rings_repaired(&sim, 0)), (Some(RepairState::Fresh), 1.0));
    Ok(())
}

#[test]
fn a_token_that_always_hangs_is_cut_out_and_leaves_the_other_segments_wide() -> Test {
    let mut sim = repairing(zones(3), [table("rows", 10 * DAY, 1)]);
    sim.repairs_mut().hangs_at = Some(Token(7));
    sim.pass_time(4 * DAY, 2 * MINUTE)?;
    assert_eq!(repair_state(&sim).0, Some(RepairState::Failing));
    assert!(rings_repaired(&sim, 0) > 0.98 && segments(&sim).len() < 50, "{}", rings_repaired(&sim, 0));
    Ok(())
}

#[test]
fn a_narrow_segment_that_times_out_is_not_sent_again_as_it_was() -> Test {
    let mut sim = running(zones(12)).with_tokens(16).start();
    sim.set_tables("assumed", [table("rows", 10 * DAY, 200)]);
    sim.submit(Task::new("repair", Chore::Repair));
    sim.repairs_mut().hangs_at = Some(Token(7));
    let mut sent = std::collections::BTreeMap::new();
    for _ in 0..180 {
        sim.pass_time(MINUTE, MINUTE / 4)?;
        let hung = sim.world().repairs().running.iter().filter(|one| one.due.is_none());
        sent.extend(hung.map(|one| (one.began, (one.scope.keyspace.clone(), one.scope.ranges.clone()))));
    }
    assert!(sent.len() > 2 && sent.values().collect::<std::collections::BTreeSet<_>>().len() == sent.len(), "{sent:?}");
    Ok(())
}

#[test]
fn one_that_ended_while_no_operator_ran_counts_however_long_ago() -> Test {
    let mut sim = midway()?;
    until_a_segment_runs(&mut sim)?;
    pass(&mut sim, 2)?;
    sim.inject(Fault::Crash, 0);
    sim.pass_time(HOUR, HOUR)?;
    finishes(&mut sim)?;
    assert!(sim.world().repairs().aborted_on.is_empty());
    Ok(())
}

#[test]
fn only_the_replicas_of_a_hung_segment_are_told_to_abort() -> Test {
    let mut sim = repairing(zones(12), [table("rows", 10 * DAY, 50_000)]);
    sim.pass_time(HOUR, MINUTE)?;
    sim.repairs_mut().hangs_above = Some(0.0);
    until_a_segment_runs(&mut sim)?;
    sim.repairs_mut().hangs_above = None;
    let replicas = sim.world().repairs().running[0].replicas.clone();
    sim.pass_time(29 * MINUTE, MINUTE)?;
    assert!(sim.world().repairs().aborted_on.is_empty());
    sim.pass_time(5 * MINUTE, MINUTE)?;
    assert_eq!((&sim.world().repairs().aborted_on, replicas.len()), (&replicas, 3));
    Ok(())
}

#[test]
fn a_table_that_is_dropped_midway_is_forgotten_and_the_others_are_repaired() -> Test {
    let kept = table("kept", 10 * DAY, 1000);
    let mut sim = repairing(zones(3), [table("dropped", 10 * DAY, 1000), kept.clone()]);
    until_a_segment_runs(&mut sim)?;
    sim.set_tables("assumed", [kept]);
    sim.pass_time(4 * DAY, 10 * MINUTE)?;
    assert_eq!(
        sim.repair_report().map(|report| (report.state, report.fresh, report.never)),
        Some((RepairState::Fresh, 1, 0))
    );
    Ok(())
}

#[test]
fn a_nearly_empty_keyspace_takes_seconds() -> Test {
    let mut sim = running(zones(12)).with_routine_repair().with_tokens(16).start();
    sim.set_tables("assumed", [table("rows", 10 * DAY, 1)]);
    let start = sim.world().now();
    sim.run_until(|sim| rings_repaired(sim, 0) == 1.0)?;
    // Its 193 ranges have some 60 sets of replicas, and the model takes 2 s for any command.
    let took = Duration::from_millis(sim.world().now().0 - start.0);
    assert!(segments(&sim).len() <= 12 && took < MINUTE, "{} segments in {took:?}", segments(&sim).len());
    Ok(())
}

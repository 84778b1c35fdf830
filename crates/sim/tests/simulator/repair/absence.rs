//! Members that the ring goes on without.

use std::time::Duration;

use ringwright_sim::{
    Failure, Sim,
    planner::{
        BlockReason, Goal, Slot, report,
        task::{Chore, Task},
    },
};

use crate::common::*;

fn away() -> Slot {
    slot("a", 0)
}

fn fresh(goal: Goal, grace: Duration) -> Result<Sim, Failure> {
    let mut sim = repairing(goal, [table("rows", grace, 1)]);
    sim.pass_time(HOUR, MINUTE)?;
    Ok(sim)
}

fn keep_away(sim: &mut Sim, slot: &Slot, span: Duration) -> Test {
    sim.set_schedulable(slot, false);
    sim.evict(slot);
    sim.pass_time(MINUTE, Duration::from_secs(1))?;
    sim.pass_time(span - MINUTE, span / 200)?;
    sim.set_schedulable(slot, true);
    sim.pass_time(2 * MINUTE, Duration::from_secs(1))
}

fn held(grace: Duration) -> Result<Sim, Failure> {
    let mut sim = fresh(zones(3), grace)?;
    keep_away(&mut sim, &away(), grace)?;
    assert!(!sim.world().serves(&away()) && reasons(sim.outcome()) == [BlockReason::LeftBehind]);
    Ok(sim)
}

#[test]
fn what_a_member_missed_beyond_the_hint_window_is_repaired_at_once_and_first() -> Test {
    for (span, is_repaired) in [(2 * HOUR, false), (4 * HOUR, true)] {
        let mut sim = fresh(zones(9), 10 * DAY)?;
        let before = segments(&sim).len();
        keep_away(&mut sim, &away(), span)?;
        let host = sim.world().members()[&away()];
        assert!(is_fresh(&sim) && segments(&sim)[before..].iter().all(|one| one.replicas.contains(&host)));
        assert_eq!(segments(&sim).len() > before, is_repaired);
    }
    // With everything due, and a pace that would take days, its ranges still go first.
    let mut sim = repairing(zones(9), [table("rows", 10 * DAY, 20_000)]);
    keep_away(&mut sim, &away(), 4 * HOUR)?;
    sim.pass_time(30 * MINUTE, Duration::from_secs(5))?;
    assert!(sim.ledger().is_some_and(|ledger| ledger.members[&away()].missed_until.is_none()));
    let host = sim.world().members()[&away()];
    assert!(segments(&sim).iter().filter(|one| one.replicas.contains(&host)).count() >= 5 && !is_fresh(&sim));
    Ok(())
}

#[test]
fn a_restored_volume_is_repaired_too() -> Test {
    let mut sim = fresh(zones(3), 10 * DAY)?;
    sim.restore_claims();
    sim.pass_time(HOUR, MINUTE)?;
    assert_eq!(rings_repaired(&sim, 0), 2.0);
    Ok(())
}

#[test]
fn one_that_was_away_for_the_grace_is_held_and_replaced_on_request() -> Test {
    let mut sim = held(2 * DAY)?;
    let host = sim.world().members()[&away()];
    assert!(sim.outcome().blocked[0].message.contains(&format!("`replace` task for host {host}")));
    // The roster holds it with no operator too.
    sim.evict(&away());
    sim.pause_operator();
    assert!(!sim.world().serves(&away()));
    sim.submit(Task::new("replace", Chore::Replace { host, accept_data_loss: false }));
    settles_at(&mut sim, 3)?;
    assert_ne!(sim.world().members()[&away()], host);
    Ok(())
}

#[test]
fn it_stays_held_if_the_ledger_is_lost() -> Test {
    let mut sim = held(2 * DAY)?;
    sim.delete_ledger();
    sim.pass_time(HOUR, MINUTE)?;
    assert!(!sim.world().serves(&away()) && reasons(sim.outcome()).contains(&BlockReason::LeftBehind));
    Ok(())
}

#[test]
fn a_return_starts_the_deadline_again_only_if_the_member_is_repaired() -> Test {
    for (compactions, is_held) in [(0, false), (100, true)] {
        let mut sim = fresh(zones(3), 2 * DAY)?;
        sim.set_pending_compactions(&slot("b", 0), compactions);
        keep_away(&mut sim, &away(), DAY)?;
        keep_away(&mut sim, &away(), DAY)?;
        assert_eq!(sim.world().serves(&away()), !is_held);
    }
    Ok(())
}

#[test]
fn an_earlier_absence_does_not_count_once_the_member_was_let_in_or_repair_is_off() -> Test {
    for is_off in [false, true] {
        let mut sim = fresh(zones(3), 2 * DAY)?;
        sim.set_pending_compactions(&slot("c", 0), 100);
        keep_away(&mut sim, &away(), if is_off { DAY } else { 2 * DAY })?;
        keep_away(&mut sim, &slot("b", 0), 10 * MINUTE)?;
        let mut next = zones(3);
        next.repair.enabled = Some(!is_off);
        sim.edit(next);
        keep_away(&mut sim, &away(), DAY)?;
        assert!(sim.world().serves(&away()), "off: {is_off}");
    }
    Ok(())
}

#[test]
fn a_task_releases_it_with_its_data_and_releases_no_other() -> Test {
    let mut sim = held(2 * DAY)?;
    let hosts = sim.world().members();
    sim.submit(Task::new("other", Chore::Release { host: hosts[&slot("b", 0)] }));
    sim.submit(Task::new("release", Chore::Release { host: hosts[&away()] }));
    settles_at(&mut sim, 3)?;
    assert_eq!((succeeded(&sim, "other"), succeeded(&sim, "release")), (Some(false), Some(true)));
    assert!(sim.world().members() == hosts && is_fresh(&sim));
    Ok(())
}

#[test]
fn one_that_is_cut_off_is_stopped_before_the_deadline_on_its_peers_word() -> Test {
    let mut sim = fresh(zones(3), 2 * DAY)?;
    sim.cut_off(&away());
    sim.pass_time(43 * HOUR, MINUTE)?;
    assert!(sim.world().serves(&away()));
    sim.pass_time(HOUR, MINUTE)?;
    assert!(!sim.world().serves(&away()) && reasons(sim.outcome()) == [BlockReason::LeftBehind]);
    Ok(())
}

#[test]
fn one_that_a_quorum_needs_is_not_held_and_the_status_warns() -> Test {
    let mut sim = fresh(zones(2), 2 * DAY)?;
    sim.set_schedulable(&away(), false);
    sim.evict(&away());
    sim.pass_time(3 * DAY, HOUR)?;
    let mut seen = ringwright_sim::planner::Observation::default();
    seen.now = sim.world().now();
    let degraded = sim.ledger().and_then(|ledger| report(ledger, &seen).degraded);
    assert_eq!(degraded.map(|degraded| degraded.reason), Some("AwayTooLong"));
    sim.set_schedulable(&away(), true);
    settles_at(&mut sim, 2).map(drop)
}

#[test]
fn one_that_is_held_comes_back_if_a_quorum_needs_it_for_more_than_a_restart() -> Test {
    let mut sim = held(2 * DAY)?;
    keep_away(&mut sim, &slot("b", 0), 3 * MINUTE)?;
    assert!(!sim.world().serves(&away()));
    keep_away(&mut sim, &slot("b", 0), 10 * MINUTE)?;
    settles_at(&mut sim, 3).map(drop)
}

#[test]
fn a_ring_that_stopped_as_a_whole_is_not_held() -> Test {
    let mut sim = fresh(zones(3), 2 * DAY)?;
    let mut stopped = zones(3);
    stopped.stopped = true;
    sim.edit(stopped);
    sim.pass_time(5 * DAY, HOUR)?;
    sim.edit(zones(3));
    settles_at(&mut sim, 3)?;

    let all = ["a", "b", "c"].map(|rack| slot(rack, 0));
    for one in &all {
        sim.set_schedulable(one, false);
        sim.evict(one);
        sim.pass_time(MINUTE, Duration::from_secs(1))?;
    }
    sim.pass_time(5 * DAY, HOUR)?;
    for one in all.iter().rev() {
        sim.set_schedulable(one, true);
        sim.pass_time(10 * MINUTE, Duration::from_secs(5))?;
    }
    settles_at(&mut sim, 3).map(drop)
}

#[test]
fn neither_a_system_table_nor_a_grace_under_the_floor_holds_a_member() -> Test {
    let mut sim = fresh(zones(3), 23 * HOUR)?;
    keep_away(&mut sim, &away(), 20 * DAY)?;
    settles_at(&mut sim, 3)?;

    let mut lowered = zones(3);
    lowered.repair.grace_floor = 3600;
    sim.edit(lowered);
    keep_away(&mut sim, &away(), DAY)?;
    assert_eq!(reasons(sim.outcome()), [BlockReason::LeftBehind]);
    Ok(())
}

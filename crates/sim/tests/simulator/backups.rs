//! Backups and restores, as far as the planner decides them.

use ringwright_pod::backup::Moment;
use ringwright_sim::{
    Fault, Scenario, Sim,
    planner::{
        BackupState, BlockReason, Goal, Timestamp, Window,
        backup::{BackupPhase, RestorePhase, RestoreRequest},
        task::{Chore, Task},
    },
};

use crate::common::*;

/// The schedule's time has come.
fn fall_due(sim: &mut Sim) {
    let mut goal = sim.world().goal().clone();
    goal.backup.iter_mut().for_each(|policy| policy.due_at = sim.world().now());
    sim.edit(goal);
}

fn backing_up(phase: BackupPhase) -> impl Fn(&Sim) -> bool {
    move |sim| sim.ledger().and_then(|ledger| ledger.backups.running.as_ref()).is_some_and(|one| one.phase == phase)
}

fn restoring(phase: RestorePhase) -> impl Fn(&Sim) -> bool {
    move |sim| sim.ledger().and_then(|ledger| ledger.backups.restore.as_ref()).is_some_and(|one| one.phase == phase)
}

fn state(sim: &Sim) -> (Option<BackupState>, String) {
    sim.backup_report().map(|report| (Some(report.state), report.message)).unwrap_or_default()
}

fn with_log(nodes: u32) -> Goal {
    let mut goal = backed_up(nodes);
    goal.backup.iter_mut().for_each(|policy| policy.point_in_time = true);
    goal
}

fn to_a_time() -> Task {
    let mut request = RestoreRequest { overwrite: true, ..RestoreRequest::default() };
    request.source.moment = Moment::At(Timestamp(1));
    Task::new("restore", Chore::Restore(request))
}

fn window(sim: &Sim) -> Window {
    sim.backup_report().and_then(|report| report.window).expect("a window")
}

fn is_tidy(sim: &Sim) -> bool {
    let world = sim.world();
    !world.backups().has_staging
        && world
            .members()
            .iter()
            .all(|(slot, host)| world.snapshots(slot).next().is_none() && !world.backups().is_in_use_by(*host))
}

#[test]
fn a_cluster_with_no_store_says_so_and_turns_a_backup_down() -> Test {
    let mut sim = running(zones(3)).start();
    sim.submit(Task::new("now", Chore::Backup));
    settles_at(&mut sim, 3)?;
    assert_eq!((succeeded(&sim, "now"), state(&sim).0), (Some(false), Some(BackupState::NotConfigured)));
    Ok(())
}

#[test]
fn a_new_cluster_is_backed_up_once_when_it_is_whole_and_then_when_that_is_due_or_asked_for() -> Test {
    let mut sim = Scenario::new(backed_up(4)).start();
    assert_eq!(count(&settles_at(&mut sim, 4)?, "backup"), 4);
    sim.pass_time(HOUR, MINUTE)?;
    assert_eq!((sim.world().backups().whole.len(), state(&sim).0), (1, Some(BackupState::Current)));
    fall_due(&mut sim);
    settles_at(&mut sim, 4)?;
    sim.submit(Task::new("now", Chore::Backup));
    settles_at(&mut sim, 4)?;
    assert_eq!((sim.world().backups().whole.len(), succeeded(&sim, "now"), is_tidy(&sim)), (3, Some(true), true));
    Ok(())
}

#[test]
fn failing_backups_clear_their_snapshots_and_keep_the_last_good_one_past_its_time() -> Test {
    let mut sim = running(backed_up(3)).start();
    let good = sim.world().backups().whole.clone();
    sim.pass_time(DAY * 20, DAY)?;
    sim.fail_store(u32::MAX);
    sim.submit(Task::new("now", Chore::Backup));
    settles_at(&mut sim, 3)?;
    assert_eq!((succeeded(&sim, "now"), is_tidy(&sim), &sim.world().backups().whole), (Some(false), true, &good));
    assert!(matches!(state(&sim), (Some(BackupState::Failed), why) if why.contains("the store cannot be used")));

    // The cluster is not held up meanwhile, and the next try needs no word from anybody.
    let mut goal = backed_up(4);
    goal.backup.iter_mut().for_each(|policy| policy.due_at = sim.world().now());
    sim.edit(goal);
    sim.pass_time(HOUR, MINUTE / 6)?;
    assert_eq!((sim.world().members().len(), &sim.outcome().blocked[..]), (4, &[][..]));
    sim.fail_store(0);
    sim.pass_time(HOUR, MINUTE / 6)?;
    assert_eq!(
        (state(&sim).0, sim.world().backups().whole.len(), is_tidy(&sim)),
        (Some(BackupState::Current), 1, true)
    );
    assert!(sim.world().backups().whole.is_disjoint(&good));
    Ok(())
}

#[test]
fn a_backup_goes_by_host_id_through_a_swap_of_addresses() -> Test {
    let mut sim = running(backed_up(3)).start();
    fall_due(&mut sim);
    sim.run_until(backing_up(BackupPhase::Upload))?;
    let begun = sim.ledger().and_then(|ledger| Some(ledger.backups.running.as_ref()?.name.id));
    sim.swap_addresses(&slot("a", 0), &slot("b", 0));
    settles_at(&mut sim, 3)?;
    assert_eq!(sim.world().backups().whole.last().copied(), begun);
    Ok(())
}

#[test]
fn a_backup_starts_over_when_a_member_goes_before_its_upload() -> Test {
    let mut sim = running(backed_up(4)).start();
    fall_due(&mut sim);
    sim.run_until(backing_up(BackupPhase::Describe))?;
    let begun = sim.ledger().and_then(|ledger| Some(ledger.backups.running.as_ref()?.name.id));
    sim.wipe(&slot("b", 0));
    settles_at(&mut sim, 4)?;
    assert!(sim.world().backups().whole.last().copied() > begun && is_tidy(&sim), "{:?}", state(&sim));
    assert!(begun.is_some_and(|id| !sim.world().backups().whole.contains(&id)));
    Ok(())
}

#[test]
fn a_long_growth_does_not_keep_a_backup_waiting() -> Test {
    let mut sim = Scenario::new(backed_up(9)).starting_from(backed_up(3)).start();
    sim.run_until(|sim| sim.world().members().len() == 4)?;
    fall_due(&mut sim);
    sim.run_until(|sim| sim.world().backups().whole.len() == 2)?;
    assert!(sim.world().members().len() < 9);
    Ok(())
}

#[test]
fn a_new_cluster_is_not_ready_or_backed_up_before_its_restore_and_is_never_restored_again() -> Test {
    let mut goal = backed_up(3);
    goal.restore_from = Some(RestoreRequest::default());
    let mut sim = Scenario::new(goal).start();
    sim.fail_store(u32::MAX);
    sim.run_until(|sim| reasons(sim.outcome()) == [BlockReason::OperationFailing])?;
    assert_eq!((state(&sim).0, sim.world().backups().whole.len()), (Some(BackupState::Restoring), 0));
    sim.fail_store(0);
    let outcome = settles_at(&mut sim, 3)?;
    assert!(steps(&outcome).ends_with(&["backup dc1-a-0", "backup dc1-b-0", "backup dc1-c-0"].map(String::from)));
    sim.evict(&slot("a", 0));
    sim.delete_ledger();
    assert_eq!((count(&settles_at(&mut sim, 3)?, "restore"), sim.world().backups().restored.len()), (3, 1));
    Ok(())
}

#[test]
fn restore_from_means_nothing_to_a_cluster_that_has_data() -> Test {
    let mut goal = zones(3);
    goal.restore_from = Some(RestoreRequest::default());
    assert_eq!(count(&settles_at(&mut Scenario::new(goal).starting_from(zones(3)).start(), 3)?, "restore"), 0);
    Ok(())
}

#[test]
fn a_restore_whose_download_fails_truncates_nothing() -> Test {
    let mut sim = running(backed_up(3)).start();
    sim.submit(overwrite());
    sim.run_until(restoring(RestorePhase::Stage))?;
    sim.fail_store(u32::MAX);
    settles_at(&mut sim, 3)?;
    assert_eq!((succeeded(&sim, "restore"), sim.world().backups().truncations, is_tidy(&sim)), (Some(false), 0, true));
    Ok(())
}

#[test]
fn a_node_that_restarts_during_the_load_has_everything_loaded_again_and_nothing_truncated_again() -> Test {
    let mut sim = running(backed_up(3)).start();
    sim.submit(overwrite());
    sim.run_until(restoring(RestorePhase::Load))?;
    // From here on it needs no store.
    sim.fail_store(u32::MAX);
    sim.evict(&slot("b", 0));
    sim.inject(Fault::Crash, 0);
    let outcome = settles_at(&mut sim, 3)?;
    assert_eq!((succeeded(&sim, "restore"), sim.world().backups().truncations, is_tidy(&sim)), (Some(true), 1, true));
    assert!(count(&outcome, "restore") >= 6, "{:?}", steps(&outcome));
    Ok(())
}

#[test]
fn a_deleted_restore_leaves_nothing_behind() -> Test {
    for phase in [RestorePhase::Stage, RestorePhase::Discard, RestorePhase::Load] {
        let mut sim = running(backed_up(3)).start();
        sim.submit(overwrite());
        sim.run_until(restoring(phase))?;
        pass(&mut sim, 1)?;
        sim.cancel("restore");
        settles_at(&mut sim, 3)?;
        assert!(is_tidy(&sim) && sim.world().backups().restored.is_empty(), "{phase:?}");
    }
    Ok(())
}

#[test]
fn a_change_of_the_schema_or_the_ring_ends_the_window_and_a_backup_opens_the_next() -> Test {
    let mut sim = running(with_log(3)).start();
    sim.pass_time(HOUR, MINUTE)?;
    assert!(window(&sim).from.is_some() && window(&sim).to.is_none() && sim.world().backups().whole.len() == 1);
    sim.set_tables("app", Vec::new());
    assert!(window(&sim).to == Some(sim.world().now()) && window(&sim).message.contains("the schema has changed"));
    sim.pass_time(MINUTE * 5, MINUTE / 6)?;
    assert_eq!((window(&sim).to, sim.world().backups().whole.len()), (None, 2));

    // The next has to wait its turn, however often that happens.
    for (size, why) in [(4, "has joined"), (3, "a node has left")] {
        let made = sim.world().backups().whole.len();
        sim.edit(with_log(size));
        settles_at(&mut sim, size as usize)?;
        assert!(window(&sim).message.contains(why) && sim.world().backups().whole.len() == made, "{:?}", window(&sim));
        sim.pass_time(MINUTE * 16, MINUTE / 6)?;
        assert!(
            window(&sim).from.is_some() && window(&sim).to.is_none() && sim.world().backups().whole.len() == made + 1
        );
    }
    Ok(())
}

#[test]
fn a_restore_to_a_time_that_is_given_up_drops_its_staging_tables() -> Test {
    for phase in [RestorePhase::Replay, RestorePhase::Load, RestorePhase::Tidy] {
        let mut sim = running(with_log(3)).start();
        sim.submit(to_a_time());
        sim.run_until(restoring(phase))?;
        assert!(sim.world().backups().has_staging);
        sim.cancel("restore");
        settles_at(&mut sim, 3)?;
        assert!(is_tidy(&sim), "{phase:?}");
    }
    Ok(())
}

#[test]
fn each_survives_every_fault_at_every_step() -> Test {
    let mut restored = zones(2);
    restored.restore_from = Some(RestoreRequest {
        selection: ringwright_pod::backup::Selection::everything(),
        ..RestoreRequest::default()
    });
    let changes = [
        Scenario::new(backed_up(3)).starting_from(zones(3)),
        Scenario::new(with_log(3).with_task(to_a_time())).starting_from(with_log(3)),
        Scenario::new(restored),
    ];
    changes.iter().try_for_each(|change| change.verify(30, 0, |_, _| {}).map(drop))
}

#[test]
fn a_member_that_joins_after_the_load_is_not_asked_for_the_indexes() -> Test {
    ringwright_sim::History::random(62_053).run().map(drop)
}

#[test]
fn a_deposed_leaders_load_of_a_loaded_share_spoils_nothing() -> Test {
    ringwright_sim::History::random(27_848).run().map(drop)
}

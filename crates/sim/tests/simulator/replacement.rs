//! Members that lose their disk or their worker.

use ringwright_pod::{Grant, Ticket, Volume};
use ringwright_sim::{
    Scenario, Sim,
    planner::{
        BlockReason, Goal, HostId, Ledger, Observation, Replication, Slot, decide,
        observation::PeerState,
        task::{Chore, Task},
    },
};

use crate::common::*;

fn host(sim: &Sim, slot: &Slot) -> HostId {
    sim.world().members()[slot]
}

fn replace(name: &str, host: HostId, accept_data_loss: bool) -> Task {
    Task::new(name, Chore::Replace { host, accept_data_loss })
}

#[test]
fn a_seed_with_an_empty_disk_is_replaced_and_then_repaired() -> Test {
    let mut sim = resize(3, 3).start();
    let (old, claim) = (host(&sim, &pod(0)), sim.world().claim(&pod(0)).cloned());
    sim.wipe(&pod(0));
    assert_eq!(steps(&settles_at(&mut sim, 3)?), ["restart dc1-a-0", "replace dc1-a-0", "repair dc1-a-0"]);
    assert!(host(&sim, &pod(0)) != old && sim.world().claim(&pod(0)).cloned() == claim);
    Ok(())
}

#[test]
fn an_old_commit_log_goes_even_if_a_stopping_pod_reported_it() -> Test {
    // The model's pods stop at once, while a real launcher answers for a moment more.
    let stopping = |goal: &Goal, ledger: Option<&Ledger>, seen: &Observation| {
        let mut seen = seen.clone();
        for pod in seen.pods.values_mut().filter(|_| ledger.is_some_and(|ledger| ledger.dead_member.is_none())) {
            pod.terminating |= pod.launcher.as_ref().is_some_and(|launcher| launcher.volume == Volume::OnlyCommitLog);
        }
        decide(goal, ledger, &seen)
    };
    for scenario in [running(with_commit_logs(sized(3))), running(with_commit_logs(sized(3))).with_planner(stopping)] {
        let mut sim = scenario.start();
        let claim = sim.world().claim(&pod(0)).cloned();
        sim.wipe(&pod(0));
        let outcome = settles_at(&mut sim, 3)?;
        assert_eq!((count(&outcome, "replace"), count(&outcome, "deleteVolume")), (1, 1));
        assert_eq!(sim.world().claim(&pod(0)).cloned(), claim);
    }
    Ok(())
}

#[test]
fn a_replacement_that_loses_its_data_gets_a_new_commit_log_too() -> Test {
    let mut sim = running(with_commit_logs(sized(3))).start();
    sim.wipe(&pod(0));
    sim.run_until(is(PeerState::Joining, 0))?;
    sim.wipe(&pod(0));
    assert_eq!(count(&settles_at(&mut sim, 3)?, "deleteVolume"), 2);
    Ok(())
}

#[test]
fn a_joiner_that_loses_its_data_fares_no_worse_for_a_commit_log() -> Test {
    let wiped = |goal: fn(u32) -> Goal, passes| {
        let mut sim = Scenario::new(goal(4)).starting_from(goal(3)).start();
        sim.run_until(is(PeerState::Joining, 3))?;
        pass(&mut sim, passes)?;
        sim.wipe(&pod(3));
        sim.settle()
    };
    assert!(wiped(sized, 0)?.blocked.is_empty());
    for passes in 0..12 {
        let (with, without) = (wiped(|nodes| with_commit_logs(sized(nodes)), passes)?, wiped(sized, passes)?);
        assert_eq!(reasons(&with), reasons(&without), "after {passes} passes");
        assert!(!with.blocked.is_empty() || count(&with, "deleteVolume") == 1, "after {passes} passes");
    }
    Ok(())
}

#[test]
fn a_dead_workers_volume_is_given_up_only_on_request() -> Test {
    let mut sim = resize(3, 3).start();
    let (old, claim) = (host(&sim, &pod(1)), sim.world().claim(&pod(1)).cloned());
    sim.lose_worker(&pod(1));
    assert!(sim.settle().is_err_and(|failure| failure.detail.contains("waits for ever")));
    assert_eq!(sim.world().claim(&pod(1)).cloned(), claim);
    sim.submit(replace("task", old, false));
    settles_at(&mut sim, 3)?;
    assert!(
        succeeded(&sim, "task") == Some(true) && sim.ledger().is_some_and(|ledger| ledger.roster().retired == [old])
    );
    Ok(())
}

#[test]
fn the_last_copy_is_given_up_only_if_the_user_accepts_the_loss() -> Test {
    let mut sim = resize(3, 3).with_keyspace("single", Replication::per_datacenter([("dc1", 1)])).start();
    let old = host(&sim, &pod(1));
    sim.wipe(&pod(1));
    sim.submit(replace("careful", old, false));
    let blocked = sim.settle()?.blocked;
    assert!(blocked[0].reason == BlockReason::LastReplica && blocked[0].message.contains(&old.to_string()));
    sim.submit(replace("accepting", old, true));
    assert_eq!(count(&settles_at(&mut sim, 3)?, "replace"), 1);
    Ok(())
}

#[test]
fn two_lost_disks_are_replaced_in_turn_unless_they_may_share_all_replicas() -> Test {
    for (factor, expected) in
        [((3, 3), &[][..]), ((2, 3), &[BlockReason::LastReplica; 2]), ((3, 2), &[BlockReason::LastReplica; 2])]
    {
        let scenario = running(zones(3)).with_keyspace("app", Replication::per_datacenter([("dc1", factor.0)]));
        let mut sim = scenario.with_keyspace("system_traces", Replication::Simple(factor.1)).start();
        ["a", "b"].iter().for_each(|rack| sim.wipe(&slot(rack, 0)));
        assert_eq!(reasons(&sim.settle()?), expected);
    }
    Ok(())
}

#[test]
fn an_interrupted_or_repeated_replacement_goes_on_against_the_same_host() -> Test {
    let mut sim = resize(3, 3).start();
    let old = host(&sim, &pod(2));
    sim.submit(replace("once", old, false));
    sim.run_until(is(PeerState::Joining, 2))?;
    let claim = sim.world().claim(&pod(2)).cloned();
    sim.evict(&pod(2));
    sim.submit(replace("twice", old, false));
    let outcome = settles_at(&mut sim, 3)?;
    assert_eq!((count(&outcome, "replace"), count(&outcome, "deleteVolume")), (2, 1));
    assert_eq!((sim.world().claim(&pod(2)).cloned(), succeeded(&sim, "twice")), (claim, Some(true)));
    Ok(())
}

#[test]
fn a_replacement_outlives_the_ledger() -> Test {
    let mut sim = resize(3, 3).start();
    sim.wipe(&pod(0));
    sim.run_until(is(PeerState::Joining, 0))?;
    sim.delete_ledger();
    assert_eq!(count(&settles_at(&mut sim, 3)?, "join"), 0);
    Ok(())
}

#[test]
fn a_receiver_that_loses_its_disk_is_replaced_before_the_change_resumes() -> Test {
    for (from, to, state, moving) in [(4, 3, PeerState::Leaving, "decommission"), (3, 4, PeerState::Joining, "join")] {
        let mut sim = resize(from, to).start();
        sim.run_until(is(state, 3))?;
        sim.wipe(&pod(0));
        let mut taken = steps(&settles_at(&mut sim, to as usize)?);
        taken.retain(|step| step.starts_with(moving) || step.starts_with("replace"));
        assert_eq!(taken, [format!("{moving} dc1-a-3"), "replace dc1-a-0".to_owned(), format!("{moving} dc1-a-3")]);
    }
    Ok(())
}

/// Settling checks each member's table of peers.
#[test]
fn a_joiner_that_sat_out_a_replacement_forgets_the_dead_host() -> Test {
    let mut sim = resize(3, 4).start();
    sim.run_until(is(PeerState::Joining, 3))?;
    sim.wipe(&pod(0));
    sim.evict(&pod(3));
    assert_eq!(count(&settles_at(&mut sim, 4)?, "replace"), 1);
    Ok(())
}

#[test]
fn a_member_that_was_down_as_a_replacement_ended_forgets_the_dead_host() -> Test {
    let mut sim = resize(5, 5).start();
    let old = host(&sim, &pod(0));
    sim.wipe(&pod(0));
    sim.run_until(|sim| count(sim.outcome(), "replace") == 1)?;
    sim.set_schedulable(&pod(4), false);
    sim.evict(&pod(4));
    sim.run_until(|sim| sim.world().members().get(&pod(0)).is_some_and(|heir| *heir != old))?;
    assert!(!sim.world().serves(&pod(4)));
    sim.set_schedulable(&pod(4), true);
    settles_at(&mut sim, 5).map(drop)
}

#[test]
fn removenode_refuses_a_live_member() -> Test {
    let mut sim = resize(4, 4).start();
    sim.submit(Task::new("task", Chore::RemoveNode { host: host(&sim, &pod(1)) }));
    assert!(steps(&settles_at(&mut sim, 4)?).is_empty() && succeeded(&sim, "task") == Some(false));
    Ok(())
}

#[test]
fn a_removed_members_slot_gets_a_fresh_node_and_a_repair_follows() -> Test {
    let mut sim = resize(4, 4).start();
    let old = host(&sim, &pod(1));
    sim.lose_worker(&pod(1));
    // It has to pass a task that waits for the dead member.
    sim.submit(Task::new("repair", Chore::Repair));
    sim.submit(Task::new("remove", Chore::RemoveNode { host: old }));
    let taken = steps(&settles_at(&mut sim, 4)?);
    let position = |step: &str| taken.iter().rposition(|taken| taken == step);
    assert!(
        position("removeNode dc1-a-1").is_some() && position("join dc1-a-1") < position("repair dc1-a-1"),
        "{taken:?}"
    );
    assert_eq!((succeeded(&sim, "remove"), succeeded(&sim, "repair")), (Some(true), Some(true)));
    Ok(())
}

#[test]
fn a_departure_that_a_removal_makes_impossible_is_withdrawn() -> Test {
    let mut sim = resize(4, 3).start();
    sim.run_until(is(PeerState::Leaving, 3))?;
    sim.submit(Task::new("remove", Chore::RemoveNode { host: host(&sim, &pod(0)) }));
    sim.lose_worker(&pod(0));
    settles_at(&mut sim, 3).map(drop)
}

#[test]
fn a_task_that_is_made_again_leaves_the_successor_alone() -> Test {
    let mut sim = resize(3, 3).start();
    let old = host(&sim, &pod(1));
    sim.submit(replace("first", old, false));
    let taken = settles_at(&mut sim, 3)?.steps.len();
    sim.submit(replace("again", old, false));
    sim.submit(Task::new("remove", Chore::RemoveNode { host: old }));
    assert_eq!(settles_at(&mut sim, 3)?.steps.len(), taken);
    Ok(())
}

#[test]
fn a_replacement_holds_under_every_fault() -> Test {
    let goal = zones(4).with_task(replace("task", HostId::from_u128(1), false));
    assert!(running(goal).verify(200, 0, |_, _| {})?.single_faults > 300);
    Ok(())
}

#[test]
fn restored_volumes_are_recognised_by_host_id_and_retired_with_their_member() -> Test {
    let mut sim = resize(4, 4).start();
    let members = sim.world().members();
    sim.restore_claims();
    sim.recreate_resource(sized(4));
    assert_eq!((count(&settles_at(&mut sim, 4)?, "replace"), sim.world().members()), (0, members));
    sim.edit(sized(3));
    settles_at(&mut sim, 3)?;
    assert_eq!(sim.world().claim(&pod(3)), None);
    Ok(())
}

#[test]
fn a_pod_that_was_once_held_back_from_joining_can_replace() -> Test {
    let held = |goal: &Goal, ledger: Option<&Ledger>, seen: &Observation| {
        let mut seen = seen.clone();
        let pod = seen.pods.get_mut(&pod(0)).filter(|_| ledger.is_some_and(|ledger| ledger.dead_member.is_some()));
        if let Some((pod, cluster)) = pod.zip(ledger.and_then(|ledger| ledger.cluster.clone()))
            && let Some(launcher) = &pod.launcher
        {
            pod.ticket.get_or_insert(Ticket::new(launcher.run.clone(), cluster, Grant::Hold { after: None }).into());
        }
        decide(goal, ledger, &seen)
    };
    let mut sim = resize(3, 3).with_planner(held).start();
    sim.wipe(&pod(0));
    assert_eq!(count(&settles_at(&mut sim, 3)?, "replace"), 1);
    Ok(())
}

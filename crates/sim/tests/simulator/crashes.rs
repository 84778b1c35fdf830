//! Crashes, stale reads, and what others do behind the operator's back.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use ringwright_sim::{
    Fault, Scenario, StepKind,
    planner::{BlockReason, Goal, Ledger, Next, Observation, RackId, Replication, decide, observation::PeerState},
};

use crate::common::*;

/// Calls `check` for `fault` at every pass that it can strike in.
fn at_every_pass(scenario: &Scenario, fault: Fault, seeds: u64, check: impl Fn(&ringwright_sim::Sim)) -> Test {
    let passes = scenario.run(&[])?.passes;
    for (number, _) in passes.iter().enumerate().filter(|(_, kind)| kind.admits(fault)) {
        for seed in 0..seeds {
            let mut sim = scenario.start();
            pass(&mut sim, number)?;
            sim.inject(fault, seed);
            let outcome = sim.settle()?;
            assert_eq!(
                (&outcome.blocked[..], outcome.coverage.strikes(fault)),
                (&[][..], 1),
                "{fault} at pass {number}"
            );
            check(&sim);
        }
    }
    Ok(())
}

#[test]
fn no_crash_between_two_writes_leaves_the_last_start_unset_or_stale() -> Test {
    for fault in [Fault::CrashMidStep, Fault::Crash] {
        at_every_pass(&Scenario::new(sized(3)), fault, 1, |sim| {
            let (world, ledger) = (sim.world(), sim.ledger().unwrap());
            assert!(
                ledger
                    .members
                    .iter()
                    .all(|(slot, member)| member.started.is_some() && member.started == world.started(slot))
            );
            assert_eq!(ledger.last_start, world.started(&pod(2)));
        })?;
    }
    Ok(())
}

#[test]
fn the_cool_down_holds_whenever_the_operator_crashes() -> Test {
    let scenario = Scenario::new(sized(3).with_cool_down(Duration::from_secs(600)));
    at_every_pass(&scenario, Fault::CrashMidStep, 1, |sim| {
        let starts: Vec<_> = (0..3).map(|ordinal| sim.world().started(&pod(ordinal)).unwrap().0).collect();
        assert!(starts.windows(2).all(|pair| pair[1] >= pair[0] + 600_000), "{starts:?}");
    })
}

#[test]
fn a_call_is_resumed_from_what_the_node_shows_after_a_crash_or_a_lost_reply() -> Test {
    for fault in [Fault::CrashMidStep, Fault::Crash, Fault::LostReply] {
        at_every_pass(&resize(4, 3), fault, 1, |sim| {
            assert_eq!(steps(sim.outcome()), ["decommission dc1-a-3", "deleteVolume dc1-a-3"])
        })?;
        at_every_pass(&resize(3, 4), fault, 1, |sim| {
            assert!(steps(sim.outcome()).contains(&"cleanup dc1-a-2".to_owned()))
        })?;
    }
    Ok(())
}

type View = (Goal, Option<Ledger>, Observation);

/// A scenario that keeps every view that its planner was given.
fn recorded(scenario: Scenario) -> (Scenario, Arc<Mutex<Vec<View>>>) {
    let views = Arc::new(Mutex::new(Vec::new()));
    let kept = Arc::clone(&views);
    let scenario = scenario.with_planner(move |goal, ledger, seen| {
        kept.lock().expect("no test panics with the lock held").push((goal.clone(), ledger.cloned(), seen.clone()));
        decide(goal, ledger, seen)
    });
    (scenario, views)
}

#[test]
fn a_view_of_the_earlier_resource_of_the_same_name_is_not_acted_on() -> Test {
    let (scenario, views) = recorded(resize(4, 3));
    let mut sim = scenario.start();
    settles_at(&mut sim, 3)?;
    let old = views.lock().unwrap().clone();
    sim.recreate_resource(sized(4));
    settles_at(&mut sim, 4)?;
    assert!(old.iter().all(|(goal, _, seen)| decide(goal, sim.ledger(), seen).next == Next::Stale));
    Ok(())
}

#[test]
fn old_views_of_a_departed_pod_never_touch_its_successor() -> Test {
    for seed in 0..150 {
        let mut sim = resize(4, 3).start();
        sim.run_until(is(PeerState::Left, 3))?;
        sim.edit(sized(4));
        sim.run_until(is(PeerState::Normal, 3))?;
        let successor = (sim.world().claim(&pod(3)).cloned(), sim.world().pod(&pod(3)).map(|pod| pod.uid.clone()));
        pass(&mut sim, seed as usize % 6)?;
        sim.inject(Fault::StaleView, seed);
        settles_at(&mut sim, 4)?;
        assert_eq!(
            (sim.world().claim(&pod(3)).cloned(), sim.world().pod(&pod(3)).map(|pod| pod.uid.clone())),
            successor
        );
    }
    Ok(())
}

#[test]
fn an_older_generation_rolls_nothing_back() -> Test {
    let grow = resize(3, 3);
    for seed in 0..150 {
        let mut sim = grow.start();
        settles_at(&mut sim, 3)?;
        sim.edit(sized(4));
        sim.run_until(is(PeerState::Normal, 3))?;
        pass(&mut sim, seed as usize % 10)?;
        sim.inject(Fault::Crash, 0);
        sim.inject(Fault::StaleView, seed);
        assert!(
            steps(&settles_at(&mut sim, 4)?).iter().all(|step| step.starts_with("join") || step.starts_with("cleanup"))
        );
    }
    Ok(())
}

#[test]
fn the_result_follows_from_the_present_spec_and_not_from_edits_that_were_missed() -> Test {
    let mut sim = resize(5, 5).start();
    sim.edit(sized(4));
    sim.edit(sized(0));
    let outcome = sim.settle()?;
    assert_eq!((reasons(&outcome), steps(&outcome)), (vec![BlockReason::InvalidSpec], vec![]));
    assert_eq!(sim.ledger().map(|ledger| ledger.members.len()), Some(5));
    Ok(())
}

#[test]
fn an_invalid_spec_does_not_stop_a_departure_from_being_tidied_up() -> Test {
    let mut sim = resize(5, 3).start();
    sim.run_until(is(PeerState::Left, 4))?;
    sim.evict(&pod(4));
    sim.edit(sized(0));
    let outcome = sim.settle()?;
    assert_eq!(steps(&outcome), ["decommission dc1-a-4", "deleteVolume dc1-a-4"]);
    assert_eq!((reasons(&outcome), sim.world().pod(&pod(4))), (vec![BlockReason::InvalidSpec], None));
    Ok(())
}

#[test]
fn a_deposed_leaders_late_step_is_rejected_or_harmless() -> Test {
    let one = Replication::per_datacenter([("dc1", 1)]);
    for (from, to) in [(3, 5), (4, 1), (1, 3)] {
        let scenario = resize(from, to).with_keyspace("app", one.clone());
        at_every_pass(&scenario, Fault::LateStep, 12, |sim| assert_eq!(sim.world().members().len(), to as usize))?;
    }
    Ok(())
}

#[test]
fn a_restored_resource_starts_every_member_before_any_is_decommissioned() -> Test {
    for loses_the_ledger in [false, true] {
        let mut sim = resize(5, 5).start();
        let members = sim.world().members();
        sim.recreate_resource(sized(3));
        if loses_the_ledger {
            sim.delete_ledger();
        }
        sim.run_until(is(PeerState::Leaving, 4))?;
        assert!(sim.world().members() == members && members.keys().all(|slot| sim.world().serves(slot)));
        assert!(
            !steps(&settles_at(&mut sim, 3)?).iter().any(|step| step.starts_with("found") || step.starts_with("join"))
        );
    }
    Ok(())
}

#[test]
fn a_ledger_that_is_lost_at_any_pass_is_rebuilt() -> Test {
    for scenario in [resize(3, 4), resize(4, 3), Scenario::new(sized(2))] {
        for number in 0..scenario.run(&[])?.passes.len() - 1 {
            let mut sim = scenario.start();
            pass(&mut sim, number)?;
            sim.delete_ledger();
            assert_eq!(sim.settle()?.blocked, [], "{scenario:?} at pass {number}");
        }
    }
    Ok(())
}

#[test]
fn replicas_that_are_changed_by_hand_add_no_member_and_lose_none() -> Test {
    for replicas in [1, 5] {
        let mut sim = resize(3, 3).start();
        settles_at(&mut sim, 3)?;
        let members = sim.world().members();
        sim.set_replicas(&RackId::new("dc1", "a"), replicas);
        sim.inject(Fault::StaleView, 1);
        assert_eq!((steps(&settles_at(&mut sim, 3)?), sim.world().members()), (vec![], members));
    }
    Ok(())
}

#[test]
fn a_decommission_by_hand_is_adopted_and_the_slot_refilled() -> Test {
    let mut sim = resize(4, 4).start();
    sim.decommission_by_hand(&pod(1));
    assert_eq!(steps(&settles_at(&mut sim, 4)?)[..3], ["deleteVolume dc1-a-1", "restart dc1-a-1", "join dc1-a-1"]);
    Ok(())
}

#[test]
fn with_every_disk_empty_nothing_starts() -> Test {
    let mut sim = resize(3, 3).start();
    (0..3).for_each(|ordinal| sim.wipe(&pod(ordinal)));
    assert_eq!(reasons(&sim.settle()?), [BlockReason::DataLost]);
    Ok(())
}

#[test]
fn members_at_each_others_address_get_new_ones_although_no_peer_can_object() -> Test {
    let mut sim = resize(2, 2).start();
    sim.swap_addresses(&pod(0), &pod(1));
    let outcome = settles_at(&mut sim, 2)?;
    assert_eq!(steps(&outcome), ["restart dc1-a-0", "restart dc1-a-1"]);
    Ok(())
}

#[test]
fn a_join_that_finished_unseen_is_resumed_and_then_decommissioned() -> Test {
    let mut sim = resize(3, 4).start();
    sim.run_until(is(PeerState::Normal, 3))?;
    assert_eq!(sim.ledger().map(|ledger| ledger.members.len()), Some(3));
    sim.evict(&pod(3));
    sim.edit(sized(3));
    assert!(
        steps(&settles_at(&mut sim, 3)?).ends_with(&["decommission dc1-a-3".into(), "deleteVolume dc1-a-3".into()])
    );
    Ok(())
}

#[test]
fn nodes_found_one_ring_together_whenever_a_fault_strikes() -> Test {
    for fault in [Fault::Crash, Fault::CrashMidStep, Fault::LateStep, Fault::StaleView] {
        at_every_pass(&Scenario::new(zones(4)), fault, 4, |sim| assert_eq!(sim.world().members().len(), 4))?;
    }
    Ok(())
}

#[test]
fn a_lone_founder_that_is_evicted_stays_the_only_founder() -> Test {
    let mut sim = Scenario::new(sized(3).with_cool_down(Duration::from_secs(1))).start();
    sim.run_until(|sim| sim.outcome().passes.last() == Some(&StepKind::ScaleRack))?;
    sim.evict(&pod(0));
    assert_eq!(steps(&settles_at(&mut sim, 3)?).iter().filter(|step| step.starts_with("found")).count(), 1);
    Ok(())
}

#[test]
fn members_that_swap_addresses_which_were_never_recorded_get_new_ones() -> Test {
    let away = Arc::new(AtomicBool::new(true));
    let is_away = Arc::clone(&away);
    let mut sim = resize(3, 3)
        .with_planner(move |goal, ledger, seen| {
            let mut decision = decide(goal, ledger, seen);
            if is_away.load(Ordering::Relaxed) {
                decision.next = Next::Stale;
            }
            decision
        })
        .start();
    (0..2).for_each(|ordinal| sim.evict(&pod(ordinal)));
    sim.run_until(|sim| (0..2).all(|ordinal| sim.world().serves(&pod(ordinal))))?;
    sim.swap_addresses(&pod(0), &pod(1));
    away.store(false, Ordering::Relaxed);
    assert!(steps(&settles_at(&mut sim, 3)?).contains(&"restart dc1-a-0".to_owned()));
    Ok(())
}

//! Taking over a running cluster, and giving it back.

use std::sync::{Arc, Mutex};

use ringwright_sim::{
    Failure, Fault, Scenario, Sim,
    planner::{
        BlockReason, Goal, HostId, Slot, Uid, decide,
        observation::TrialOutcome,
        task::{Chore, Task},
    },
};

use crate::common::*;

fn adoption() -> Scenario {
    Scenario::new(zones(4).with_revision("ours").with_trials()).adopting()
}

fn edit(sim: &mut Sim, change: impl FnOnce(&mut Goal)) {
    let mut goal = sim.world().goal().clone();
    change(&mut goal);
    sim.edit(goal);
}

fn roll_back(sim: &mut Sim) {
    edit(sim, |goal| goal.adoption.iter_mut().for_each(|adoption| adoption.roll_back = true));
}

/// Who is where, and on which claim.
fn identities(sim: &Sim) -> Vec<(Slot, HostId, Option<Uid>)> {
    sim.world()
        .members()
        .into_iter()
        .map(|(slot, host)| (slot.clone(), host, sim.world().claim(&slot).cloned()))
        .collect()
}

fn inherited(sim: &Sim) -> usize {
    sim.world().members().keys().filter(|slot| sim.world().pod(slot).is_some_and(|pod| pod.is_inherited())).count()
}

fn awaits_word(sim: &mut Sim) -> Result<bool, Failure> {
    Ok(reasons(&sim.settle()?) == [BlockReason::Adopting])
}

#[test]
fn it_pauses_after_the_first_member_and_is_an_ordinary_cluster_once_finalized() -> Test {
    let mut sim = adoption().start();
    let before = identities(&sim);
    edit(&mut sim, |goal| goal.rollout.canary = Some(1));
    assert_eq!((reasons(&sim.settle()?), inherited(&sim)), (vec![BlockReason::RolloutPaused], 3));
    edit(&mut sim, |goal| goal.rollout.canary = None);
    assert!(awaits_word(&mut sim)?);
    assert_eq!(steps(sim.outcome()), ["adopt dc1-c-0", "adopt dc1-b-0", "adopt dc1-a-1", "adopt dc1-a-0"]);
    assert_eq!(identities(&sim), before);
    sim.edit(zones(5).with_revision("ours"));
    settles_at(&mut sim, 5)?;
    assert_eq!(sim.ledger().unwrap().adoption, None);
    Ok(())
}

#[test]
fn it_can_be_rolled_back_from_any_point_and_be_adopted_again() -> Test {
    for point in 0..adoption().run(&[])?.passes.len() {
        let mut sim = adoption().start();
        let before = identities(&sim);
        pass(&mut sim, point)?;
        roll_back(&mut sim);
        assert!(awaits_word(&mut sim)? && inherited(&sim) == 4, "at pass {point}");
        edit(&mut sim, |goal| goal.adoption.iter_mut().for_each(|adoption| adoption.roll_back = false));
        assert!(awaits_word(&mut sim)? && identities(&sim) == before, "at pass {point}");
    }
    Ok(())
}

#[test]
fn no_fault_at_any_pass_of_an_adoption_or_its_roll_back_changes_a_member() -> Test {
    let lasting = [Fault::DiskLoss, Fault::WorkerLoss, Fault::SpecEdit, Fault::BrokenStream, Fault::LostReply];
    for goes_back in [false, true] {
        let mut start = adoption().start();
        if goes_back {
            start.settle()?;
            roll_back(&mut start);
        }
        let passes = start.clone().settle()?.passes.len() - start.outcome().passes.len();
        for point in 0..passes {
            let mut start = start.clone();
            pass(&mut start, point)?;
            for fault in Fault::ALL.iter().filter(|fault| !lasting.contains(fault)) {
                let mut sim = start.clone();
                sim.inject(*fault, point as u64);
                assert!(awaits_word(&mut sim)? && identities(&sim) == identities(&start), "{fault} at pass {point}");
            }
        }
    }
    Ok(())
}

#[test]
fn a_lost_ledger_is_made_again_from_the_spec() -> Test {
    for point in 0..adoption().run(&[])?.passes.len() {
        let mut sim = adoption().start();
        pass(&mut sim, point)?;
        sim.delete_ledger();
        assert!(awaits_word(&mut sim)?, "at pass {point}");
    }
    Ok(())
}

#[test]
fn a_pod_that_waits_for_its_former_manager_goes_next_and_no_other_is_stopped() -> Test {
    let mut sim = adoption().start();
    sim.stall(&slot("a", 0));
    assert!(awaits_word(&mut sim)?);
    assert_eq!(steps(sim.outcome())[0], "adopt dc1-a-0");
    Ok(())
}

#[test]
fn a_failed_trial_leaves_every_pod_and_stateful_set_as_it_was() -> Test {
    let mut sim = adoption().start();
    sim.set_trial_outcome(TrialOutcome::Failed("no such image".to_owned()));
    assert_eq!(reasons(&sim.settle()?), [BlockReason::TrialFailed]);
    sim.evict(&slot("a", 0));
    assert_eq!((steps(&sim.settle()?).len(), inherited(&sim)), (0, 4));
    Ok(())
}

#[test]
fn nothing_else_is_done_until_it_is_finalized() -> Test {
    let mut sim = adoption().start();
    sim.submit(Task::new("tidy", Chore::Restart));
    edit(&mut sim, |goal| goal.datacenters = zones(3).with_revision("ours").datacenters);
    sim.settle()?;
    sim.wipe(&slot("b", 0));
    assert_eq!(reasons(&sim.settle()?), [BlockReason::VolumeLost]);
    assert!(steps(sim.outcome()).iter().all(|step| step.starts_with("adopt")));
    edit(&mut sim, |goal| goal.adoption = None);
    assert_eq!(count(&settles_at(&mut sim, 3)?, "replace"), 1);
    Ok(())
}

#[test]
fn copies_of_the_claims_are_never_marked() {
    let mut sim = adoption().start();
    sim.restore_claims();
    assert!(pass(&mut sim, 2).is_ok() && sim.ledger().unwrap().members.is_empty());
    assert!(sim.outcome().blocked[0].message.contains("has not been handed over"));
}

#[test]
fn it_has_a_plan_in_the_newest_storage_mode() -> Test {
    let mut goal = zones(3);
    goal.pins.settings.insert("storage_compatibility_mode".into(), "NONE".into());
    assert_eq!(Scenario::new(goal).adopting().plan()?.steps.len(), 3);
    Ok(())
}

#[test]
fn the_rest_of_an_adoption_is_planned_from_what_is_seen() -> Test {
    let state = Arc::new(Mutex::new(None));
    let kept = Arc::clone(&state);
    let mut sim = adoption()
        .with_planner(move |goal, ledger, seen| {
            *kept.lock().unwrap() = Some((ledger.cloned(), seen.clone()));
            decide(goal, ledger, seen)
        })
        .start();
    edit(&mut sim, |goal| goal.rollout.canary = Some(1));
    sim.settle()?;
    let (mut goal, (ledger, seen)) = (sim.world().goal().clone(), state.lock().unwrap().take().unwrap());
    goal.rollout.canary = None;
    let rest = Scenario::new(goal).starting_from_observation(ledger, seen).run(&[])?;
    assert_eq!(steps(&rest), ["adopt dc1-b-0", "adopt dc1-a-1", "adopt dc1-a-0"]);
    Ok(())
}

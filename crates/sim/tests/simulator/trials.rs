//! The trial before a rollout, and the rollout that turns passwords on.

use ringwright_sim::{
    Fault, Scenario,
    planner::{
        BlockReason,
        observation::{TrialOutcome, Write},
    },
};

use crate::common::*;

fn edit() -> Scenario {
    Scenario::new(zones(3).with_revision("new").with_trials()).starting_from(zones(3))
}

#[test]
fn an_edit_that_fails_its_trial_restarts_nothing_until_it_is_corrected() -> Test {
    let mut sim = edit().start();
    sim.set_trial_outcome(TrialOutcome::Failed("a bad value".to_owned()));
    let outcome = sim.settle()?;
    assert_eq!((reasons(&outcome), steps(&outcome).len()), (vec![BlockReason::TrialFailed], 0));
    assert!(outcome.blocked[0].message.contains("a bad value"));
    let mut reverted = sim.clone();
    reverted.edit(zones(3).with_trials());
    assert_eq!(steps(&settles_at(&mut reverted, 3)?).len(), 0);
    sim.set_trial_outcome(TrialOutcome::Passed);
    sim.edit(zones(3).with_revision("better").with_trials());
    assert_eq!(count(&settles_at(&mut sim, 3)?, "restart"), 3);
    Ok(())
}

#[test]
fn a_cluster_with_no_room_for_a_trial_is_not_held_up() -> Test {
    let (mut full, mut refused) = (edit().start(), edit().start());
    full.set_trial_outcome(TrialOutcome::NoRoom);
    refused.refuse_writes([Write::Trial]);
    for sim in [&mut full, &mut refused] {
        assert_eq!(count(&settles_at(sim, 3)?, "restart"), 3);
    }
    Ok(())
}

#[test]
fn passwords_are_turned_on_after_the_superuser_exists_whenever_a_fault_strikes() -> Test {
    let mut open = zones(4);
    open.pins.authentication = false;
    let scenario = Scenario::new(zones(4)).starting_from(open);
    let outcome = scenario.run(&[])?;
    assert_eq!(steps(&outcome)[..2], ["alterKeyspace dc1-a-0", "secureLogins dc1-a-0"]);
    assert_eq!(count(&outcome, "restart"), 4);
    for point in 0..outcome.passes.len() {
        for fault in [Fault::Crash, Fault::CrashMidStep, Fault::LostReply, Fault::StaleView, Fault::LateStep] {
            assert_eq!(reasons(&scenario.run(&[fault.at(point)])?), [], "{fault} at pass {point}");
        }
    }
    Ok(())
}

//! Turning TLS between nodes on and off.

use ringwright_sim::{
    Scenario,
    planner::{BlockReason, Encryption, Goal, Next, decide},
};

use crate::common::*;

fn encrypted(nodes: u32) -> Goal {
    let mut goal = zones(nodes);
    goal.encryption = Encryption::Required;
    goal
}

#[test]
fn a_running_cluster_restarts_once_for_each_stage_and_a_new_one_never() -> Test {
    let restarts = |scenario: Scenario| Ok(count(&scenario.start().settle()?, "restart"));
    assert_eq!(restarts(Scenario::new(encrypted(3)).starting_from(zones(3)))?, 9);
    assert_eq!(restarts(Scenario::new(zones(3)).starting_from(encrypted(3)))?, 9);
    assert_eq!(restarts(Scenario::new(encrypted(3).with_revision("new")).starting_from(zones(3)))?, 9);
    assert_eq!(restarts(Scenario::new(encrypted(3)))?, 0);
    Ok(())
}

#[test]
fn a_change_of_mind_at_any_moment_leaves_no_two_nodes_unable_to_talk() -> Test {
    for (from, to) in [(zones(3), encrypted(4)), (encrypted(3), zones(4))] {
        let scenario = Scenario::new(to).starting_from(from.clone());
        for passes in 1..scenario.start().settle()?.passes.len() {
            let mut sim = scenario.start();
            pass(&mut sim, passes)?;
            sim.edit(from.clone());
            settles_at(&mut sim, 3)?;
        }
    }
    Ok(())
}

#[test]
fn the_stages_hold_under_every_fault() -> Test {
    for (from, to) in [(zones(3), encrypted(4)), (encrypted(4), zones(3))] {
        Scenario::new(to).starting_from(from).verify(150, 0, |_, _| {})?;
    }
    Ok(())
}

#[test]
fn nodes_that_encrypt_by_the_users_own_options_are_not_restarted_into_plain_text() -> Test {
    let scenario = Scenario::new(encrypted(3).with_revision("new")).starting_from(zones(3));
    let scenario = scenario.with_planner(|goal, ledger, seen| {
        let mut seen = seen.clone();
        seen.pods.values_mut().flat_map(|pod| &mut pod.launcher).for_each(|launcher| launcher.own_encryption = true);
        let mut decision = decide(goal, ledger, &seen);
        // The model has no such options, and would call the block untrue.
        if decision.next == Next::Settled
            && decision.blocked.iter().any(|block| block.reason == BlockReason::UnsupportedChange)
        {
            decision.next = Next::Wait("refused".into());
        }
        decision
    });
    let mut sim = scenario.start();
    pass(&mut sim, 20)?;
    assert_eq!(
        (count(sim.outcome(), "restart"), sim.ledger().map(|ledger| ledger.encryption)),
        (0, Some(Encryption::Off))
    );
    Ok(())
}

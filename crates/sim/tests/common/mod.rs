//! Short ways to say what the tests' clusters look like.

#![allow(dead_code, reason = "each test file uses some of these")]

use ringwright_sim::{
    Failure, Outcome, Scenario, Sim,
    planner::{BlockReason, DatacenterGoal, Goal, RackId, Slot, observation::PeerState},
};

pub type Test = Result<(), Failure>;

pub fn spread(nodes: u32, racks: &[&str]) -> Goal {
    Goal::new().with_datacenter("dc1", DatacenterGoal::spread(nodes, racks.iter().copied()))
}

/// `nodes` in the one rack `a`.
pub fn sized(nodes: u32) -> Goal {
    spread(nodes, &["a"])
}

pub fn resize(from: u32, to: u32) -> Scenario {
    Scenario::new(sized(to)).starting_from(sized(from))
}

pub fn pod(ordinal: u32) -> Slot {
    RackId::new("dc1", "a").slot(ordinal)
}

pub fn is(state: PeerState, ordinal: u32) -> impl Fn(&Sim) -> bool {
    move |sim| sim.world().state(&pod(ordinal)) == Some(state)
}

pub fn steps(outcome: &Outcome) -> Vec<String> {
    outcome.steps.iter().map(ToString::to_string).collect()
}

pub fn reasons(outcome: &Outcome) -> Vec<BlockReason> {
    outcome.blocked.iter().map(|block| block.reason).collect()
}

/// Runs to the end, which must be Ready with `nodes` members.
pub fn settles_at(sim: &mut Sim, nodes: usize) -> Result<Outcome, Failure> {
    let outcome = sim.settle()?;
    assert_eq!((&outcome.blocked[..], sim.world().members().len()), (&[][..], nodes));
    Ok(outcome)
}

/// Lets the operator make this many passes.
pub fn pass(sim: &mut Sim, passes: usize) -> Test {
    let until = sim.outcome().passes.len() + passes;
    sim.run_until(|sim| sim.outcome().passes.len() >= until)
}

/// `nodes` in the racks `a`, `b` and `c`.
pub fn zones(nodes: u32) -> Goal {
    spread(nodes, &["a", "b", "c"])
}

pub fn slot(rack: &str, ordinal: u32) -> Slot {
    RackId::new("dc1", rack).slot(ordinal)
}

/// A healthy cluster that matches `goal`.
pub fn running(goal: Goal) -> Scenario {
    Scenario::new(goal.clone()).starting_from(goal)
}

pub fn count(outcome: &Outcome, action: &str) -> usize {
    outcome.steps.iter().filter(|step| step.action.to_string() == action).count()
}

/// Whether the task of this name has ended, and how.
pub fn succeeded(sim: &Sim, task: &str) -> Option<bool> {
    sim.world().task(task)?.end.as_ref().map(|end| end.succeeded)
}

/// `nodes` in a datacenter that has joined a ring which someone else runs.
pub fn guest(nodes: u32) -> Goal {
    let mut goal = sized(nodes);
    (goal.pins.guest, goal.extra_seeds) = (true, vec!["seed".to_owned()]);
    goal
}

pub fn on_4_1(mut goal: Goal) -> Goal {
    goal.pins.series = "4.1".into();
    goal.with_revision("4.1")
}

//! Short ways to say what the tests' clusters look like.

use std::time::Duration;

use ringwright_sim::{
    Failure, Outcome, Scenario, Sim,
    model::Session,
    planner::{
        BlockReason, DatacenterGoal, Goal, RackId, RepairState, Slot,
        backup::{BackupPolicy, RestoreRequest},
        observation::PeerState,
        repair::{Partitioner, Table},
        task::{Chore, Task},
    },
};

pub type Test = Result<(), Failure>;

pub fn spread(nodes: u32, racks: &[&str]) -> Goal {
    Goal::new().with_datacenter("dc1", DatacenterGoal::spread(nodes, racks.iter().copied()))
}

/// `nodes` in the one rack `a`.
pub fn sized(nodes: u32) -> Goal {
    spread(nodes, &["a"])
}

pub fn with_commit_logs(mut goal: Goal) -> Goal {
    for rack in goal.datacenters.values_mut().flat_map(|datacenter| datacenter.racks.values_mut()) {
        rack.volumes.insert("commitlog".into(), 1 << 30);
    }
    goal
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

pub const MINUTE: Duration = Duration::from_secs(60);
pub const HOUR: Duration = Duration::from_secs(3600);
pub const DAY: Duration = Duration::from_secs(86_400);

/// A table with this grace, and this many MiB on each node.
pub fn table(name: &str, grace: Duration, mebibytes: u64) -> Table {
    let mut table = Table::new(name);
    (table.grace, table.bytes) = (grace.as_secs() as u32, mebibytes << 20);
    table
}

/// A running cluster that repairs unasked, with these tables in the keyspace `assumed`. None has been repaired yet.
pub fn repairing(goal: Goal, tables: impl IntoIterator<Item = Table>) -> Sim {
    let mut sim = running(goal).with_routine_repair().start();
    sim.set_tables("assumed", tables);
    sim
}

/// The segments of `assumed` that have succeeded.
pub fn segments(sim: &Sim) -> Vec<&Session> {
    let done = sim.world().repairs().done.iter().map(|(session, _)| session);
    done.filter(|session| &*session.scope.keyspace == "assumed").collect()
}

/// How many times over those have covered the ring, from the one of this number on.
pub fn rings_repaired(sim: &Sim, from: usize) -> f64 {
    let ranges = segments(sim).into_iter().skip(from).flat_map(|session| &session.scope.ranges);
    (ranges.map(|range| Partitioner::Murmur3.share(range.width())).sum::<f64>() * 1e6).round() / 1e6
}

pub fn repair_state(sim: &Sim) -> (Option<RepairState>, String) {
    sim.repair_report().map(|report| (Some(report.state), report.message)).unwrap_or_default()
}

pub fn is_fresh(sim: &Sim) -> bool {
    repair_state(sim).0 == Some(RepairState::Fresh)
}

pub fn backed_up(nodes: u32) -> Goal {
    let (mut goal, mut policy) = (zones(nodes), BackupPolicy::default());
    policy.retention = DAY * 14;
    goal.backup = Some(policy);
    goal
}

pub fn overwrite() -> Task {
    Task::new("restore", Chore::Restore(RestoreRequest { overwrite: true, ..RestoreRequest::default() }))
}

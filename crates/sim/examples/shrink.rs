//! Plans a shrink from six nodes to four, and then runs it under random faults.

use ringwright_sim::{
    Failure, Scenario,
    planner::{DatacenterGoal, Goal, Replication},
};

const HISTORIES: usize = 50;

fn main() -> Result<(), Failure> {
    let sized = |nodes| Goal::new().with_datacenter("dc1", DatacenterGoal::spread(nodes, ["a", "b", "c"]));
    let scenario = Scenario::new(sized(4))
        .starting_from(sized(6))
        .with_keyspace("orders", Replication::per_datacenter([("dc1", 3)]));
    for step in scenario.plan()?.steps {
        println!("{step}: {}", step.reason);
    }
    scenario.verify(HISTORIES, 0, |_, _| {})?;
    println!("{HISTORIES} histories with faults broke no invariant");
    Ok(())
}

//! Asks the planner about a cluster that does not exist yet, until it wants something done.

use ringwright_planner::{DatacenterGoal, Goal, Next, Observation, decide};

fn main() {
    let goal = Goal::new().with_datacenter("dc1", DatacenterGoal::spread(3, ["a", "b", "c"]));
    let (mut ledger, seen) = (None, Observation::default());
    while let Next::Act(step) = decide(&goal, ledger.as_ref(), &seen).next {
        println!("{}", step.reason);
        // Nobody carries the steps out here, so one that leaves the ledger as it is would come again and again.
        if ledger.as_ref() == Some(&step.ledger) {
            break;
        }
        ledger = Some(step.ledger);
    }
}

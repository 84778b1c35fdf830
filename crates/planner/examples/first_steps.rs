//! Asks the planner about a cluster that does not exist yet, until it wants something done.

use ringwright_planner::{DatacenterGoal, Goal, Next, Observation, decide};

fn main() {
    let goal = Goal::new().with_datacenter("dc1", DatacenterGoal::spread(3, ["a", "b", "c"]));
    let (mut ledger, seen) = (None, Observation::default());
    while let Next::Act(step) = decide(&goal, ledger.as_ref(), &seen).next {
        println!("{}", step.reason);
        // An engine stores the ledger first, then acts, and then looks again.
        if let Some(action) = &step.action {
            println!("  {action:?}");
            break;
        }
        ledger = Some(step.ledger);
    }
}

//! Ledgers of format 1, which the first release's planner wrote in its simulator in the middle of each operation.

use ringwright_sim::{
    Scenario,
    planner::{
        DatacenterGoal, Encryption, Goal, Ledger, Observation,
        ledger::WorkKind,
        task::{Chore, Task},
    },
};
use serde_json::{Value, from_value, json};

use crate::common::*;

/// The spec under which a ledger was written.
fn goal(during: &str, ledger: &Value) -> Goal {
    let mut goal = sized(2);
    match during {
        "decommission" | "join" | "abandoned join" | "replacement" => goal = sized(3),
        "creation" => {}
        "removal" => {
            let member = ledger["members"][2][1].get("host").or(ledger["retired"].get(0));
            let host = from_value(member.expect("the host is named").clone()).expect("it is a host ID");
            goal = sized(3).with_task(Task::new("task", Chore::RemoveNode { host }));
        }
        "rollout" => goal = goal.with_revision("new"),
        "upgrade" => {
            goal = goal.with_revision("5.0");
            goal.finalize_upgrade = true;
        }
        "encryption" => goal.encryption = Encryption::Required,
        "new datacenter" => {
            let mut added = DatacenterGoal::spread(1, ["a"]);
            added.keyspaces.insert("app".into(), 1);
            goal = goal.with_datacenter("dc2", added);
        }
        "stop" => goal.stopped = true,
        "repair task" => goal = goal.with_task(Task::new("task", Chore::Repair)),
        "restart task" => goal = goal.with_task(Task::new("task", Chore::Restart)),
        other => panic!("no spec is known for `{other}`"),
    }
    goal
}

#[test]
fn each_is_migrated_and_its_operation_finishes() {
    let (mut tried, mut failures) = (0, Vec::new());
    for line in include_str!("../../../../fixtures/formats/ledgers-v1.jsonl").lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let (during, stored) = (case["during"].as_str().unwrap(), &case["ledger"]);
        let (ledger, seen): (Ledger, Observation) =
            (from_value(stored.clone()).unwrap(), from_value(case["observation"].clone()).unwrap());
        assert_eq!((&stored["version"], &json!(ledger)["version"]), (&json!(1), &json!(2)));
        assert_eq!(from_value::<Ledger>(json!(ledger)).unwrap(), ledger);
        let owed =
            ["cleanups", "repairs", "rewrites", "stalePeers"].map(|key| stored[key].as_array().map_or(0, Vec::len));
        let kinds = [WorkKind::Cleanup, WorkKind::Repair, WorkKind::UpgradeSstables, WorkKind::ForgetPeers];
        assert_eq!(kinds.map(|kind| ledger.pending.of(kind).count()), owed, "{stored}");

        let goal = goal(during, stored);
        let has_task = !goal.tasks.is_empty();
        let mut sim = Scenario::new(goal).starting_from_observation(Some(ledger), seen).start();
        tried += 1;
        match sim.settle() {
            Ok(outcome) if outcome.blocked.is_empty() && (!has_task || succeeded(&sim, "task") == Some(true)) => {}
            ending => {
                failures.push(format!("line {tried}, during {during}: {:?}", ending.map(|outcome| outcome.blocked)))
            }
        }
    }
    assert!(tried >= 40 && failures.is_empty(), "{tried} were tried:\n{}", failures.join("\n"));
}

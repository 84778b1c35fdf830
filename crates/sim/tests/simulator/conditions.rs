//! What the status says of a cluster that is unwell.

use std::sync::{Arc, Mutex};

use ringwright_sim::{
    Scenario,
    planner::{DatacenterGoal, Goal, Ledger, Observation, decide, ledger::Restart, report},
};

use crate::common::*;

/// The ledger and the look of a healthy cluster of three, with volumes of 100 GiB.
fn healthy() -> (Ledger, Observation) {
    let goal = Goal::new().with_datacenter("dc1", DatacenterGoal::spread(3, ["a"]).with_volume_bytes(100 << 30));
    let last = Arc::new(Mutex::new(None));
    let kept = Arc::clone(&last);
    let recorded = running(goal).with_planner(move |goal, ledger, seen| {
        *kept.lock().expect("no test has failed") = Some((ledger.expect("the cluster exists").clone(), seen.clone()));
        decide(goal, ledger, seen)
    });
    recorded.run(&[]).expect("it settles");
    last.lock().expect("no test has failed").take().expect("the planner has run")
}

fn verdict(edit: impl FnOnce(&mut Ledger, &mut Observation)) -> Option<(&'static str, String, bool)> {
    let (mut ledger, mut seen) = healthy();
    edit(&mut ledger, &mut seen);
    report(&ledger, &seen).degraded.map(|degraded| (degraded.reason, degraded.message, degraded.unready))
}

#[test]
fn a_member_that_keeps_exiting_has_one_cause_at_every_point_of_its_loop_even_after_our_restart() {
    for (has_launcher, has_node) in [(false, false), (true, false), (true, true)] {
        let said = verdict(|ledger, seen| {
            let view = seen.pods.get_mut(&pod(1)).unwrap();
            ledger
                .restarts
                .push(serde_json::from_value::<Restart>(serde_json::json!({"slot": pod(1), "pod": "old"})).unwrap());
            view.problem = Some("container cassandra was OOMKilled".into());
            view.launcher.take_if(|_| !has_launcher);
            view.node.take_if(|_| !has_node);
            view.node.iter_mut().for_each(|node| node.serving = false);
        });
        assert_eq!(said, Some(("MemberDown", "dc1-a-1 is down: container cassandra was OOMKilled".into(), false)));
    }
}

#[test]
fn a_full_volume_is_the_cause_whether_or_not_its_node_still_serves() {
    let with = |free: u64, serving| {
        verdict(|_, seen| {
            let view = seen.pods.get_mut(&pod(2)).unwrap();
            view.launcher.as_mut().unwrap().free_bytes = Some(free);
            view.node.as_mut().unwrap().serving = serving;
        })
    };
    assert_eq!(with(6 << 30, true), None);
    for (free, serving) in [(2 << 30, true), (0, false)] {
        let (reason, message, unready) = with(free, serving).unwrap();
        assert!(
            reason == "DiskFull" && unready && message.starts_with("volume `data` of dc1-a-2 is full"),
            "{message}"
        );
    }
}

#[test]
fn a_host_at_a_strangers_address_or_with_no_tokens_is_a_conflict() {
    for (is_elsewhere, expected) in [(true, "at 10.9.9.9, which is not its pod"), (false, "own no tokens")] {
        let said = verdict(|_, seen| {
            let peer = &mut Arc::make_mut(seen.pods.get_mut(&pod(0)).unwrap().ring.as_mut().unwrap()).peers[1];
            match is_elsewhere {
                true => peer.address = [10, 9, 9, 9].into(),
                false => peer.owner = false,
            }
        });
        assert!(
            said.as_ref().is_some_and(|said| said.0 == "IdentityConflict" && said.1.contains(expected)),
            "{said:?}"
        );
    }
}

#[test]
fn a_new_cluster_is_degraded_at_no_point() -> Test {
    let watched = Scenario::new(zones(4)).with_planner(|goal, ledger, seen| {
        assert_eq!(ledger.and_then(|ledger| report(ledger, seen).degraded), None);
        decide(goal, ledger, seen)
    });
    watched.run(&[]).map(drop)
}

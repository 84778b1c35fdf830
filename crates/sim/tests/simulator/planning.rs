//! What the planner does when nothing goes wrong.

use std::{sync::Arc, time::Duration};

use proptest::{prelude::*, test_runner::RngSeed};
use ringwright_sim::{
    History, Scenario, StepKind,
    planner::{BlockReason, DatacenterGoal, Goal, Milestone, Replication, decide, report},
    strategies,
};

use crate::common::*;

const RACKS: [&str; 3] = ["a", "b", "c"];
const GIB: u64 = 1 << 30;

fn named(scenario: &Scenario, actions: &[Milestone]) -> Vec<String> {
    let steps = scenario.plan().expect("the plan keeps every invariant").steps;
    steps.iter().filter(|step| actions.contains(&step.action)).map(ToString::to_string).collect()
}

#[test]
fn all_nodes_found_together_or_every_rack_gets_a_node_before_any_gets_a_second() {
    let goal = spread(3, &["a", "b"]).with_datacenter("dc2", DatacenterGoal::spread(2, ["x"]));
    assert_eq!(named(&Scenario::new(goal.clone()), &[Milestone::Found]).len(), 5);
    let starts =
        named(&Scenario::new(goal.with_cool_down(Duration::from_secs(1))), &[Milestone::Found, Milestone::Join]);
    assert_eq!(starts, ["found dc1-a-0", "join dc1-b-0", "join dc2-x-0", "join dc1-a-1", "join dc2-x-1"]);
}

#[test]
fn one_cleanup_follows_the_last_join_on_the_nodes_that_gave_up_ranges() {
    let grow = Scenario::new(spread(5, &RACKS)).starting_from(spread(3, &RACKS));
    let both = [Milestone::Join, Milestone::Cleanup];
    assert_eq!(named(&grow, &both), ["join dc1-a-1", "join dc1-b-1", "cleanup dc1-a-0", "cleanup dc1-b-0"]);
    // With fewer replicas than racks, a new node takes ranges from every rack.
    let thin = grow.with_keyspace("app", Replication::per_datacenter([("dc1", 1)]));
    assert_eq!(named(&thin, &both)[2..], ["cleanup dc1-a-0", "cleanup dc1-a-1", "cleanup dc1-b-0", "cleanup dc1-c-0"]);
}

#[test]
fn a_cluster_grows_only_while_every_member_is_up() -> Test {
    let mut sim = resize(3, 4).start();
    sim.set_schedulable(&pod(0), false);
    sim.evict(&pod(0));
    assert_eq!((reasons(&sim.settle()?), sim.world().pod(&pod(3))), (vec![BlockReason::MemberDown], None));
    Ok(())
}

#[test]
fn a_blocked_datacenter_holds_up_no_other() -> Test {
    let both = |one, two| sized(one).with_datacenter("dc2", DatacenterGoal::spread(two, ["a"]));
    let plan = Scenario::new(both(2, 4)).starting_from(both(3, 3)).plan()?;
    assert_eq!(plan.blocked[0].reason, BlockReason::ReplicationFactor);
    assert_eq!(plan.racks.iter().map(|rack| rack.after).collect::<Vec<_>>(), [3, 4]);
    Ok(())
}

#[test]
fn a_second_rack_is_blocked_if_a_full_copy_would_not_fit() -> Test {
    let goal = |nodes, racks: &[&str]| {
        Goal::new()
            .with_datacenter("dc1", DatacenterGoal::spread(nodes, racks.iter().copied()).with_volume_bytes(100 * GIB))
    };
    let plan = Scenario::new(goal(24, &["a", "b"])).starting_from(goal(12, &["a"])).with_load(60 * GIB).plan()?;
    assert!(plan.steps.is_empty() && plan.blocked[0].message.contains("add a new datacenter"), "{plan:?}");
    Ok(())
}

#[test]
fn what_the_data_depends_on_is_refused_before_any_pod_restarts() -> Test {
    let mut tokens = sized(3).with_revision("new");
    tokens.pins.settings.insert("num_tokens".into(), "8".into());
    for goal in [tokens, spread(3, &["renamed"])] {
        let outcome = Scenario::new(goal).starting_from(sized(3)).run(&[])?;
        assert_eq!((reasons(&outcome), steps(&outcome)), (vec![BlockReason::ImmutableField], vec![]));
    }
    Ok(())
}

#[test]
fn seeded_histories_keep_every_invariant_and_mostly_settle() -> Test {
    let mut settled = 0;
    for seed in 0..600 {
        settled += usize::from(History::random(seed).run()?.blocked.is_empty());
    }
    assert!(settled > 450, "only {settled} settled");
    Ok(())
}

#[test]
fn a_removal_is_not_taken_as_done_from_views_of_before_the_join() -> Test {
    assert!(count(&History::random(20_853).run()?, "removeNode") > 0);
    Ok(())
}

#[test]
fn a_deposed_leaders_ticket_starts_no_join_during_a_replacement() -> Test {
    let outcome = History::random(35_994).run()?;
    assert_eq!((count(&outcome, "replace"), outcome.blocked.len()), (1, 0));
    Ok(())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn racks_stay_within_one_node_of_each_other_at_every_step(scenario in strategies::resize(1..=14)) {
        let balanced = scenario.with_invariant("racks stay balanced", |world| {
            let members = world.members();
            let racks = world.goal().datacenters.values().flat_map(|datacenter| datacenter.racks.keys());
            let sizes: Vec<_> = racks.map(|rack| members.keys().filter(|slot| slot.rack.name == *rack).count()).collect();
            let spread = sizes.iter().max().zip(sizes.iter().min()).map_or(0, |(most, least)| most - least);
            if spread <= 1 { Ok(()) } else { Err(format!("{sizes:?}")) }
        });
        prop_assert_eq!(balanced.run(&[])?.blocked, []);
    }

    #[test]
    fn the_leaver_is_always_its_racks_last_pod(scenario in strategies::resize(1..=14), faults in strategies::transient_faults(4, 80)) {
        let last = scenario.with_invariant("the leaver is last", |world| {
            let members = world.members();
            let is_leaving = |slot: &&_| world.state(slot) == Some(ringwright_sim::planner::observation::PeerState::Leaving);
            match members.keys().filter(is_leaving).find(|slot| members.contains_key(&slot.rack.slot(slot.ordinal + 1))) {
                Some(slot) => Err(format!("{slot} leaves")),
                None => Ok(()),
            }
        });
        prop_assert_eq!(last.run(&faults)?.blocked, []);
    }

    #[test]
    fn a_settled_cluster_plans_nothing(goal in strategies::goal(1..=9), resize in strategies::resize(1..=9)) {
        prop_assert_eq!(Scenario::new(goal.clone()).starting_from(goal.clone()).plan()?.steps, []);
        for scenario in [Scenario::new(goal), resize] {
            let mut sim = scenario.start();
            let done = sim.settle()?.passes.len();
            prop_assert!(sim.settle()?.passes[done..].iter().all(|kind| *kind == StepKind::Waiting));
        }
    }

    #[test]
    fn a_plan_lists_the_steps_of_the_run(scenario in strategies::resize(1..=9)) {
        prop_assert_eq!(scenario.plan()?.steps, scenario.run(&[])?.steps);
    }
}

#[test]
fn an_edit_is_rolled_out_although_a_call_keeps_failing() -> Test {
    let mut sim = resize(3, 4).start();
    sim.fail_cleanups(1000);
    sim.run_until(|sim| reasons(sim.outcome()) == [BlockReason::OperationFailing])?;
    sim.edit(sized(4).with_revision("more-heap"));
    sim.run_until(|sim| sim.outcome().steps.iter().filter(|step| step.action == Milestone::Restart).count() == 4)?;
    sim.fail_cleanups(0);
    settles_at(&mut sim, 4).map(drop)
}

#[test]
fn a_template_from_which_no_pod_can_be_made_is_reverted() -> Test {
    let refusing =
        Scenario::new(sized(3).with_revision("bad")).starting_from(sized(3)).with_planner(|goal, ledger, seen| {
            let mut seen = seen.clone();
            seen.pods.retain(|_, pod| &*pod.revision != "bad");
            decide(goal, ledger, &seen)
        });
    let mut sim = refusing.start();
    sim.run_until(|sim| sim.world().pod(&pod(2)).is_some_and(|pod| &*pod.revision == "bad"))?;
    sim.edit(sized(3));
    pass(&mut sim, 4)?;
    // The pod stood in for one that Kubernetes would have refused.
    sim.evict(&pod(2));
    settles_at(&mut sim, 3).map(drop)
}

#[test]
fn members_that_cannot_hear_each_other_are_not_available() -> Test {
    let checked = resize(3, 3).with_planner(|goal, ledger, seen| {
        let mut split = seen.clone();
        for pod in split.pods.values_mut() {
            let own = pod.address;
            pod.ring
                .iter_mut()
                .flat_map(|ring| &mut Arc::make_mut(ring).peers)
                .for_each(|peer| peer.alive = Some(peer.address) == own);
        }
        let (whole, split) = (report(ledger.unwrap(), seen), report(ledger.unwrap(), &split));
        assert_eq!((whole.available, whole.degraded, split.available), (true, None, false));
        assert_eq!(split.degraded.unwrap().message, "dc1-a-0 does not hear from dc1-a-1");
        decide(goal, ledger, seen)
    });
    checked.run(&[]).map(drop)
}

#[test]
fn several_datacenters_without_passwords_can_be_planned() -> Test {
    let mut goal = zones(3).with_datacenter("dc2", DatacenterGoal::spread(3, RACKS));
    goal.pins.authentication = false;
    settles_at(&mut Scenario::new(goal).start(), 6).map(drop)
}

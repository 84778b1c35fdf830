//! A replacement that is Blocked, and other members that are lost meanwhile.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use fastrand::Rng;
use ringwright_sim::{
    Failure, Fault, Scenario, Sim,
    planner::{
        BlockReason, DatacenterGoal, HostId, RackId, Replication, Slot, decide,
        observation::PeerState,
        task::{Chore, Task},
    },
};

use crate::common::*;

fn replaced(sim: &Sim) -> Vec<String> {
    steps(sim.outcome()).into_iter().filter(|step| step.starts_with("replace")).collect()
}

fn six_nodes(replicas: u32) -> Scenario {
    running(zones(6)).with_keyspace("app", Replication::per_datacenter([("dc1", replicas)]))
}

/// `dc1-a-0` has been given up, and no worker has room for its new node.
fn short_of_a_worker(scenario: &Scenario, has_streamed: bool) -> Result<(Sim, HostId), Failure> {
    let mut sim = scenario.start();
    let (first, host) = (slot("a", 0), sim.world().members()[&slot("a", 0)]);
    if has_streamed {
        sim.wipe(&first);
        sim.run_until(is(PeerState::Joining, 0))?;
        sim.set_schedulable(&first, false);
        sim.evict(&first);
    } else {
        sim.lose_worker(&first);
        sim.set_schedulable(&first, false);
        sim.submit(Task::new("replace", Chore::Replace { host, accept_data_loss: false }));
    }
    assert_eq!(reasons(&sim.settle()?), [BlockReason::PodCannotStart]);
    Ok((sim, host))
}

#[test]
fn a_replacement_that_has_no_worker_lets_another_go_first() -> Test {
    for has_streamed in [false, true] {
        let (mut sim, _) = short_of_a_worker(&six_nodes(3), has_streamed)?;
        let earlier = replaced(&sim).len();
        sim.wipe(&slot("b", 0));
        assert_eq!(reasons(&sim.settle()?), [BlockReason::PodCannotStart]);
        assert!(sim.world().serves(&slot("b", 0)));
        sim.set_schedulable(&slot("a", 0), true);
        settles_at(&mut sim, 6)?;
        assert_eq!(replaced(&sim)[earlier..], ["replace dc1-b-0", "replace dc1-a-0"]);
    }
    Ok(())
}

#[test]
fn the_member_that_is_set_aside_counts_as_lost() -> Test {
    let (mut sim, _) = short_of_a_worker(&six_nodes(2), false)?;
    let host = sim.world().members()[&slot("b", 0)];
    sim.wipe(&slot("b", 0));
    assert!(reasons(&sim.settle()?).contains(&BlockReason::LastReplica));
    assert!(sim.ledger().is_some_and(|ledger| ledger.members[&slot("b", 0)].host == host));
    Ok(())
}

#[test]
fn a_member_whose_volume_nobody_can_read_holds_up_a_replacement_until_it_is_given_up() -> Test {
    for has_lost_its_data in [false, true] {
        let (mut sim, unread) = (six_nodes(3).start(), slot("a", 0));
        let host = sim.world().members()[&unread];
        sim.set_schedulable(&unread, false);
        if has_lost_its_data {
            sim.wipe(&unread);
        }
        sim.evict(&unread);
        sim.wipe(&slot("b", 0));
        assert!(reasons(&sim.settle()?).contains(&BlockReason::MemberDown));
        assert!(replaced(&sim).is_empty());
        sim.submit(Task::new("replace", Chore::Replace { host, accept_data_loss: false }));
        assert_eq!(reasons(&sim.settle()?), [BlockReason::PodCannotStart]);
        assert_eq!(replaced(&sim), ["replace dc1-b-0"]);
    }
    Ok(())
}

#[test]
fn a_member_whose_new_node_has_no_worker_can_be_removed_instead() -> Test {
    for (has_streamed, is_set_aside) in [(false, false), (false, true), (true, false), (true, true)] {
        let (mut sim, host) = short_of_a_worker(&six_nodes(3), has_streamed)?;
        if is_set_aside {
            sim.wipe(&slot("b", 0));
            sim.run_until(|sim| sim.ledger().is_some_and(|ledger| !ledger.set_aside.is_empty()))?;
        }
        sim.submit(Task::new("remove", Chore::RemoveNode { host }));
        sim.settle()?;
        assert_eq!((succeeded(&sim, "remove"), sim.world().members().len()), (Some(true), 5));
        sim.set_schedulable(&slot("a", 0), true);
        settles_at(&mut sim, 6)?;
    }
    Ok(())
}

/// One keyspace has two replicas, both in `dc1`. The disk of `dc1-a-0` has just been lost.
fn two_datacenters() -> Sim {
    let goal = zones(3).with_datacenter("dc2", DatacenterGoal::spread(3, ["a", "b", "c"]));
    let scenario = running(goal).with_keyspace("app", Replication::per_datacenter([("dc1", 3), ("dc2", 3)]));
    let mut sim = scenario.with_keyspace("local", Replication::per_datacenter([("dc1", 2)])).start();
    sim.wipe(&slot("a", 0));
    sim
}

fn lose_a_disk_in_each(sim: &mut Sim) {
    [slot("b", 0), RackId::new("dc2", "a").slot(0)].iter().for_each(|lost| sim.wipe(lost));
}

#[test]
fn a_last_copy_in_one_datacenter_holds_up_no_replacement_in_another() -> Test {
    let mut sim = two_datacenters();
    sim.run_until(is(PeerState::Joining, 0))?;
    sim.evict(&slot("a", 0));
    lose_a_disk_in_each(&mut sim);
    assert_eq!(reasons(&sim.settle()?), [BlockReason::LastReplica; 2]);
    assert_eq!(replaced(&sim), ["replace dc1-a-0", "replace dc2-a-0"]);
    Ok(())
}

#[test]
fn a_deposed_leaders_ticket_starts_no_replacement_that_is_set_aside() -> Test {
    let mut undisturbed = two_datacenters();
    undisturbed.run_until(|sim| replaced(sim).len() == 1)?;
    for seed in 0..60 {
        let mut sim = two_datacenters();
        pass(&mut sim, undisturbed.outcome().passes.len() - 1)?;
        sim.inject(Fault::LateStep, seed);
        pass(&mut sim, 1)?;
        lose_a_disk_in_each(&mut sim);
        sim.settle()?;
        assert!(sim.world().serves(&RackId::new("dc2", "a").slot(0)), "seed {seed}");
    }
    Ok(())
}

#[test]
fn both_replacements_outlive_the_ledger() -> Test {
    let (mut sim, _) = short_of_a_worker(&six_nodes(3), true)?;
    sim.wipe(&slot("b", 0));
    sim.run_until(|sim| sim.world().state(&slot("b", 0)) == Some(PeerState::Joining))?;
    sim.set_schedulable(&slot("a", 0), true);
    sim.delete_ledger();
    assert_eq!(count(&settles_at(&mut sim, 6)?, "join"), 0);
    Ok(())
}

#[test]
fn a_live_member_that_is_silent_for_a_moment_does_not_go_first() -> Test {
    let silent = six_nodes(3).with_planner(|goal, ledger, seen| {
        let mut seen = seen.clone();
        let second = ledger.and_then(|ledger| ledger.tasks.get(1));
        if second.is_some_and(|run| seen.now < run.began.after(Duration::from_secs(5))) {
            seen.pods.entry(slot("b", 0)).and_modify(|pod| (pod.node, pod.ring) = (None, None));
        }
        decide(goal, ledger, &seen)
    });
    let (mut sim, _) = short_of_a_worker(&silent, false)?;
    let host = sim.world().members()[&slot("b", 0)];
    sim.submit(Task::new("second", Chore::Replace { host, accept_data_loss: false }));
    sim.settle()?;
    assert_eq!((count(sim.outcome(), "deleteVolume"), sim.world().members()[&slot("b", 0)]), (1, host));
    sim.set_schedulable(&slot("a", 0), true);
    settles_at(&mut sim, 6)?;
    assert_eq!(replaced(&sim), ["replace dc1-a-0", "replace dc1-b-0"]);
    Ok(())
}

#[test]
fn a_replacement_whose_streaming_keeps_failing_lets_another_go_first() -> Test {
    let mut sim = six_nodes(3).start();
    let host = sim.world().members()[&slot("b", 0)];
    sim.wipe(&slot("a", 0));
    for tries in 1..=8 {
        sim.run_until(|sim| {
            replaced(sim).len() == tries && is(PeerState::Joining, 0)(sim) || replaced(sim).len() > tries
        })?;
        sim.inject(Fault::BrokenStream, 0);
        pass(&mut sim, 1)?;
        if tries == 1 {
            sim.wipe(&slot("b", 0));
        }
    }
    assert_ne!(sim.world().members()[&slot("b", 0)], host);
    settles_at(&mut sim, 6).map(drop)
}

#[test]
fn a_failed_joiner_is_not_taken_for_the_node_that_has_no_worker() -> Test {
    let scenario = Scenario::new(zones(7)).starting_from(zones(6));
    let mut sim = scenario.with_keyspace("app", Replication::per_datacenter([("dc1", 3)])).start();
    let host = sim.world().members()[&slot("a", 0)];
    sim.run_until(is(PeerState::Joining, 2))?;
    sim.lose_worker(&slot("a", 0));
    sim.set_schedulable(&slot("a", 0), false);
    sim.submit(Task::new("replace", Chore::Replace { host, accept_data_loss: false }));
    sim.wipe(&slot("b", 0));
    sim.settle()?;
    assert_eq!(replaced(&sim), ["replace dc1-b-0"]);
    sim.set_schedulable(&slot("a", 0), true);
    settles_at(&mut sim, 7).map(drop)
}

#[test]
fn a_deposed_leaders_ticket_starts_no_replacement_during_a_removal() -> Test {
    let mut undisturbed = six_nodes(2).start();
    let host = undisturbed.world().members()[&slot("a", 0)];
    undisturbed.wipe(&slot("a", 0));
    undisturbed.run_until(|sim| replaced(sim).len() == 1)?;
    for seed in 0..60 {
        let mut sim = six_nodes(2).start();
        sim.wipe(&slot("a", 0));
        pass(&mut sim, undisturbed.outcome().passes.len() - 1)?;
        sim.inject(Fault::LateStep, seed);
        pass(&mut sim, 1)?;
        sim.wipe(&slot("b", 0));
        sim.submit(Task::new("remove", Chore::RemoveNode { host }));
        sim.settle()?;
    }
    Ok(())
}

#[test]
fn a_removal_beside_a_replacement_is_seen_through_without_its_task() -> Test {
    let (mut sim, host) = short_of_a_worker(&six_nodes(3), false)?;
    sim.submit(Task::new("remove", Chore::RemoveNode { host }));
    sim.run_until(|sim| count(sim.outcome(), "removeNode") == 1)?;
    sim.cancel("remove");
    sim.set_schedulable(&slot("a", 0), true);
    let outcome = settles_at(&mut sim, 6)?;
    assert_eq!((count(&outcome, "replace"), count(&outcome, "join")), (0, 1));
    Ok(())
}

#[test]
fn a_node_that_took_over_unseen_is_removed_only_by_its_own_host_id() -> Test {
    for comes_back in [true, false] {
        let (mut sim, first) = (six_nodes(3).start(), slot("a", 0));
        let old = sim.world().members()[&first];
        sim.wipe(&first);
        sim.run_until(|sim| sim.world().members()[&first] != old)?;
        let (heir, claim) = (sim.world().members()[&first], sim.world().claim(&first).cloned());
        sim.set_schedulable(&first, false);
        sim.evict(&first);
        sim.submit(Task::new("old", Chore::RemoveNode { host: old }));
        let blocked = sim.settle()?.blocked;
        assert!(blocked.iter().any(|block| block.message.contains(&heir.to_string())), "{blocked:?}");
        if !comes_back {
            sim.lose_worker(&first);
            sim.submit(Task::new("heir", Chore::RemoveNode { host: heir }));
            sim.run_until(|sim| succeeded(sim, "old") == Some(true))?;
        }
        sim.set_schedulable(&first, true);
        settles_at(&mut sim, 6)?;
        assert_eq!(sim.world().claim(&first).cloned() == claim, comes_back);
    }
    Ok(())
}

#[test]
fn a_pod_that_is_being_deleted_is_not_said_to_keep_running() -> Test {
    let blocks = Arc::new(Mutex::new(Vec::new()));
    let keep = Arc::clone(&blocks);
    // The model's pods stop at once, while a real one is silent for a moment first.
    let scenario = running(with_commit_logs(zones(6))).with_planner(move |goal, ledger, seen| {
        if ledger.is_some_and(|ledger| !ledger.set_aside.is_empty()) {
            let mut seen = seen.clone();
            seen.surveyed = false;
            seen.pods.values_mut().for_each(|pod| pod.ring = None);
            seen.pods
                .entry(slot("b", 0))
                .and_modify(|pod| (pod.terminating, pod.launcher, pod.node) = (true, None, None));
            keep.lock().unwrap().extend(decide(goal, ledger, &seen).blocked);
        }
        decide(goal, ledger, seen)
    });
    let (mut sim, _) = short_of_a_worker(&scenario, false)?;
    sim.wipe(&slot("b", 0));
    sim.settle()?;
    let blocks = blocks.lock().unwrap();
    assert!(!blocks.is_empty());
    assert_eq!(blocks.iter().find(|block| block.message.contains("keeps running")), None);
    Ok(())
}

#[test]
fn a_plan_has_the_replacement_that_is_set_aside() -> Test {
    let last = Arc::new(Mutex::new(None));
    let keep = Arc::clone(&last);
    let scenario = six_nodes(3).with_planner(move |goal, ledger, seen| {
        if ledger.is_some_and(|ledger| !ledger.set_aside.is_empty()) && seen.surveyed {
            keep.lock().unwrap().get_or_insert_with(|| (goal.clone(), ledger.cloned(), seen.clone()));
        }
        decide(goal, ledger, seen)
    });
    let (mut sim, host) = short_of_a_worker(&scenario, false)?;
    sim.wipe(&slot("b", 0));
    sim.settle()?;
    let (goal, ledger, seen) = last.lock().unwrap().take().unwrap();
    let mut sim = Scenario::new(goal).starting_from_observation(ledger, seen).start();
    assert_eq!(sim.world().members().get(&slot("a", 0)), Some(&host));
    sim.settle()?;
    assert_eq!(replaced(&sim), ["replace dc1-b-0"]);
    Ok(())
}

/// Settling checks every invariant, and that no safe step is left.
#[test]
fn workers_may_come_and_go_among_any_faults() {
    let history = |random: &mut Rng| -> Result<bool, Failure> {
        let (mut sim, _) = short_of_a_worker(&six_nodes(3), random.bool())?;
        let lost: [Slot; 2] = [slot("a", 0), [slot("a", 1), slot("b", 0)][random.usize(..2)].clone()];
        sim.wipe(&lost[1]);
        let mut has_set_aside = false;
        for _ in 0..random.usize(2..8) {
            let until = sim.outcome().passes.len() + random.usize(..12);
            let moved_on = sim.run_until(|sim| {
                has_set_aside |= sim.ledger().is_some_and(|ledger| !ledger.set_aside.is_empty());
                sim.outcome().passes.len() >= until
            });
            // It may come to rest before then.
            moved_on.or_else(|failure| if failure.detail.contains("never came") { Ok(()) } else { Err(failure) })?;
            match random.u8(..3) {
                0 => sim.set_schedulable(&lost[random.usize(..2)], random.bool()),
                _ => sim.inject(Fault::ALL[random.usize(..Fault::ALL.len())], random.u32(..).into()),
            }
        }
        sim.settle()?;
        lost.iter().for_each(|slot| sim.set_schedulable(slot, true));
        sim.settle().map(|_| has_set_aside)
    };
    // In the last two, a new node takes over and loses its disk before any member has heard of it.
    let seeds = (0..200).chain([18_284, 20_641]);
    let runs = seeds.map(|seed| history(&mut Rng::with_seed(seed)).unwrap_or_else(|why| panic!("seed {seed}: {why}")));
    assert!(runs.filter(|has_set_aside| *has_set_aside).count() > 100);
}

//! What can go wrong while the ring shrinks. The simulator checks its invariants after every step of each.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use ringwright_sim::{
    Fault, Scenario, Sim, StepKind,
    planner::{
        BlockReason, DatacenterGoal, Goal, Observation, Replication, decide,
        ledger::JoinPhase,
        observation::{Mode, PeerState, Ring},
    },
};

use crate::common::*;

const GIB: u64 = 1 << 30;

/// A run whose observations are spoilt while the returned switch is on.
fn spoilt(scenario: Scenario, spoil: fn(&mut Observation)) -> (Sim, Arc<AtomicBool>) {
    let switch = Arc::new(AtomicBool::new(false));
    let on = Arc::clone(&switch);
    let scenario = scenario.with_planner(move |goal, ledger, seen| {
        let mut seen = seen.clone();
        if on.load(Ordering::Relaxed) {
            spoil(&mut seen);
        }
        decide(goal, ledger, &seen)
    });
    (scenario.start(), switch)
}

#[test]
fn an_unclear_answer_never_means_that_a_node_has_left() -> Test {
    let spoilers: [fn(&mut Observation); 4] = [
        |seen| seen.pods.values_mut().for_each(|pod| (pod.node, pod.ring) = (None, None)),
        |seen| seen.pods.values_mut().filter_map(|pod| pod.node.as_mut()).for_each(|node| node.mode = Mode::Unknown),
        |seen| seen.pods.values_mut().for_each(|pod| pod.ring = Some(Arc::new(Ring::default()))),
        |seen| {
            // The leaver is silent, and has dropped out of every list without a word.
            let leaver = seen.pods.get_mut(&pod(3)).and_then(|pod| pod.node.take()?.host);
            for ring in seen.pods.values_mut().filter_map(|pod| pod.ring.as_mut()) {
                Arc::make_mut(ring).peers.retain(|peer| Some(peer.host) != leaver);
            }
        },
    ];
    for spoil in spoilers {
        let (mut sim, switch) = spoilt(resize(4, 3), spoil);
        sim.run_until(is(PeerState::Leaving, 3))?;
        switch.store(true, Ordering::Relaxed);
        // It may wait for ever, but must break nothing else.
        assert!(sim.settle().err().is_none_or(|failure| failure.invariant == ringwright_sim::Invariant::Converges));
        assert!(sim.world().claim(&pod(3)).is_some() && sim.world().pod(&pod(3)).is_some_and(|pod| !pod.terminating));
        switch.store(false, Ordering::Relaxed);
        settles_at(&mut sim, 3)?;
    }
    Ok(())
}

#[test]
fn a_leaver_that_is_evicted_keeps_its_claim_and_decommissions_again() -> Test {
    let mut sim = resize(4, 3).start();
    sim.run_until(is(PeerState::Leaving, 3))?;
    sim.evict(&pod(3));
    assert_eq!(
        steps(&settles_at(&mut sim, 3)?),
        ["decommission dc1-a-3", "decommission dc1-a-3", "deleteVolume dc1-a-3"]
    );
    Ok(())
}

#[test]
fn a_member_that_cannot_run_blocks_the_shrink_until_it_can() -> Test {
    let mut sim = resize(4, 4).start();
    sim.set_schedulable(&pod(3), false);
    sim.evict(&pod(3));
    sim.edit(sized(3));
    let outcome = sim.settle()?;
    assert_eq!((reasons(&outcome), steps(&outcome)), (vec![BlockReason::MemberDown], vec![]));
    assert!(outcome.blocked[0].message.contains("dc1-a-3 is down: no worker has room"));
    sim.set_schedulable(&pod(3), true);
    settles_at(&mut sim, 3).map(drop)
}

#[test]
fn an_old_left_entry_at_the_leavers_address_is_not_the_leaver() -> Test {
    // Real gossip can keep such an entry beside the new one, which the model's does not.
    let (mut sim, switch) = spoilt(resize(4, 3), |seen| {
        let Some(address) = seen.pods.get(&pod(3)).and_then(|pod| pod.address) else { return };
        let yesterday = ringwright_sim::planner::HostId::from_u128(999);
        let ghost = ringwright_sim::planner::observation::Peer::new(yesterday, address, PeerState::Left, false, false);
        seen.pods
            .values_mut()
            .filter_map(|pod| pod.ring.as_mut())
            .for_each(|ring| Arc::make_mut(ring).peers.push(ghost.clone()));
    });
    switch.store(true, Ordering::Relaxed);
    assert_eq!(steps(&settles_at(&mut sim, 3)?), ["decommission dc1-a-3", "deleteVolume dc1-a-3"]);
    Ok(())
}

#[test]
fn a_large_shrink_is_one_whole_departure_after_another() -> Test {
    let racks = ["a", "b", "c"];
    let outcome = Scenario::new(spread(3, &racks)).starting_from(spread(6, &racks)).run(&[])?;
    let expected =
        ["c", "b", "a"].map(|rack| [format!("decommission dc1-{rack}-1"), format!("deleteVolume dc1-{rack}-1")]);
    assert_eq!(steps(&outcome), expected.concat());
    Ok(())
}

#[test]
fn the_leaver_is_the_highest_ordinal_by_number_even_while_its_pod_is_missing() -> Test {
    let mut sim = resize(12, 11).start();
    sim.evict(&pod(11));
    assert_eq!(steps(&settles_at(&mut sim, 11)?), ["decommission dc1-a-11", "deleteVolume dc1-a-11"]);
    Ok(())
}

#[test]
fn a_departure_is_finished_and_a_fresh_node_joins_when_the_size_goes_back_up() -> Test {
    for (moment, size) in [(PeerState::Leaving, 4), (PeerState::Left, 4), (PeerState::Leaving, 5)] {
        let mut sim = resize(4, 3).start();
        let (host, claim) = (sim.world().members()[&pod(3)], sim.world().claim(&pod(3)).cloned());
        sim.run_until(is(moment, 3))?;
        sim.edit(sized(size));
        let outcome = settles_at(&mut sim, size as usize)?;
        assert_eq!(steps(&outcome)[..3], ["decommission dc1-a-3", "deleteVolume dc1-a-3", "join dc1-a-3"]);
        assert!(sim.world().members()[&pod(3)] != host && sim.world().claim(&pod(3)) != claim.as_ref());
    }
    Ok(())
}

#[test]
fn a_departure_that_was_never_sent_is_withdrawn_when_the_size_goes_back_up() -> Test {
    let mut sim = resize(4, 3).start();
    sim.run_until(|sim| sim.outcome().passes.last() == Some(&StepKind::Leave))?;
    sim.edit(sized(4));
    assert_eq!(steps(&settles_at(&mut sim, 4)?), [""; 0]);
    Ok(())
}

#[test]
fn the_final_size_is_checked_before_the_first_step() -> Test {
    let racks = ["a", "b", "c"];
    for (from, to, reason) in [
        (3, 2, BlockReason::ReplicationFactor),
        (6, 2, BlockReason::ReplicationFactor),
        (3, 0, BlockReason::InvalidSpec),
    ] {
        let scenario = Scenario::new(spread(to, &racks)).starting_from(spread(from, &racks));
        let outcome = scenario.with_keyspace("orders", Replication::per_datacenter([("dc1", 3)])).run(&[])?;
        assert_eq!((reasons(&outcome), steps(&outcome)), (vec![reason], vec![]));
        assert!(to == 0 || outcome.blocked[0].message.contains("keyspace orders"));
    }
    Ok(())
}

#[test]
fn replication_is_checked_again_before_each_departure() -> Test {
    let mut sim = resize(5, 3).start();
    sim.run_until(is(PeerState::Left, 4))?;
    sim.set_keyspace("wide", Replication::Simple(4));
    assert_eq!(reasons(&sim.settle()?), [BlockReason::ReplicationFactor]);
    assert_eq!(sim.world().members().len(), 4);
    sim.set_keyspace("wide", Replication::Simple(3));
    settles_at(&mut sim, 3).map(drop)
}

#[test]
fn force_is_used_only_where_system_keyspaces_alone_object() -> Test {
    let plan = resize(4, 1).with_keyspace("app", Replication::per_datacenter([("dc1", 1)])).plan()?;
    let departures = plan.steps.iter().filter(|step| step.to_string().starts_with("decommission"));
    assert_eq!(departures.map(|step| step.reason.contains("force")).collect::<Vec<_>>(), [false, true, true]);
    Ok(())
}

#[test]
fn a_broken_decommission_is_reported_and_retried_with_back_off() -> Test {
    let mut sim = resize(4, 4).start();
    settles_at(&mut sim, 4)?;
    sim.edit(sized(3));
    let mut sent = Vec::new();
    for count in 1..=6 {
        sim.run_until(|sim| steps(sim.outcome()).len() == count)?;
        sent.push(sim.world().now().0);
        sim.inject(Fault::BrokenStream, 0);
    }
    pass(&mut sim, 3)?;
    let blocked = &sim.outcome().blocked;
    assert!(
        blocked[0].reason == BlockReason::OperationFailing && blocked[0].message.contains("Stream failed"),
        "{blocked:?}"
    );
    for (gap, least) in sent.windows(2).map(|pair| pair[1] - pair[0]).zip([1000, 2000, 4000, 8000, 16_000]) {
        assert!(gap >= least, "{sent:?}");
    }
    settles_at(&mut sim, 3).map(drop)
}

#[test]
fn a_running_decommission_is_not_sent_again_although_its_mode_says_failed() -> Test {
    let (mut sim, switch) = spoilt(resize(4, 3), |seen| {
        let leaving =
            seen.pods.values_mut().filter_map(|pod| pod.node.as_mut()).filter(|node| node.mode == Mode::Leaving);
        leaving.for_each(|node| node.mode = Mode::DecommissionFailed);
    });
    switch.store(true, Ordering::Relaxed);
    sim.run_until(is(PeerState::Leaving, 3))?;
    sim.inject(Fault::Crash, 0);
    assert_eq!(steps(&settles_at(&mut sim, 3)?), ["decommission dc1-a-3", "deleteVolume dc1-a-3"]);
    Ok(())
}

#[test]
fn a_shrink_is_blocked_only_while_space_is_short() -> Test {
    for restores_the_size in [false, true] {
        let mut sim = resize(4, 3).with_load(30 * GIB).start();
        sim.set_free_bytes(&pod(1), 5 * GIB);
        let outcome = sim.settle()?;
        assert_eq!((reasons(&outcome), steps(&outcome)), (vec![BlockReason::DiskSpace], vec![]));
        assert!(
            outcome.blocked[0]
                .message
                .starts_with("dc1-a-1 has 5368709120 bytes (5.0 GiB) free, but needs 13421772800 bytes")
        );
        if restores_the_size {
            sim.edit(sized(4))
        } else {
            sim.set_free_bytes(&pod(1), 13 * GIB)
        }
        settles_at(&mut sim, if restores_the_size { 4 } else { 3 })?;
    }
    Ok(())
}

#[test]
fn space_is_checked_for_the_whole_shrink_before_its_first_step() -> Test {
    // The first departure would fit; the third would not.
    let sized =
        |nodes| Goal::new().with_datacenter("dc1", DatacenterGoal::spread(nodes, ["a"]).with_volume_bytes(100 * GIB));
    let plan = |to| Scenario::new(sized(to)).starting_from(sized(6)).with_load(55 * GIB).plan();
    assert!(plan(5)?.blocked.is_empty());
    assert_eq!((plan(3)?.blocked[0].reason, plan(3)?.steps), (BlockReason::DiskSpace, vec![]));
    Ok(())
}

#[test]
fn a_missing_load_is_not_zero() -> Test {
    let (mut sim, switch) = spoilt(resize(4, 3), |seen| {
        seen.pods.values_mut().filter_map(|pod| pod.node.as_mut()).for_each(|node| node.load = None)
    });
    switch.store(true, Ordering::Relaxed);
    sim.run_until(|sim| reasons(sim.outcome()) == [BlockReason::DiskSpace])?;
    assert_eq!(steps(sim.outcome()), [""; 0]);
    switch.store(false, Ordering::Relaxed);
    settles_at(&mut sim, 3).map(drop)
}

#[test]
fn a_new_node_never_starts_on_a_departed_nodes_claim() -> Test {
    // The claim is out of sight for the whole retirement, and until the new pod is there.
    let (mut sim, switch) = spoilt(resize(4, 3), |seen| drop(seen.claims.remove(&pod(3))));
    let old = sim.world().claim(&pod(3)).cloned();
    switch.store(true, Ordering::Relaxed);
    sim.run_until(|sim| sim.world().pod(&pod(3)).is_none())?;
    sim.edit(sized(4));
    sim.run_until(|sim| sim.world().pod(&pod(3)).is_some_and(|pod| pod.address.is_some()))?;
    assert_eq!(sim.world().claim(&pod(3)), old.as_ref());
    switch.store(false, Ordering::Relaxed);
    settles_at(&mut sim, 4)?;
    assert_ne!(sim.world().claim(&pod(3)), old.as_ref());
    Ok(())
}

#[test]
fn retiring_a_claim_is_resumed_after_a_crash() -> Test {
    let mut sim = resize(4, 3).start();
    sim.run_until(|sim| sim.outcome().passes.last() == Some(&StepKind::ScaleRack))?;
    sim.inject(Fault::CrashMidStep, 0);
    let outcome = settles_at(&mut sim, 3)?;
    assert_eq!((outcome.coverage.strikes(Fault::CrashMidStep), sim.world().claim(&pod(3))), (1, None));
    Ok(())
}

#[test]
fn owed_cleanup_is_finished_before_ranges_flow_back() -> Test {
    let mut sim = resize(3, 4).start();
    sim.fail_cleanups(1);
    sim.run_until(|sim| steps(sim.outcome()).last().is_some_and(|step| step == "cleanup dc1-a-1"))?;
    sim.evict(&pod(1));
    sim.edit(sized(3));
    let cleanups = ["cleanup dc1-a-0", "cleanup dc1-a-0", "cleanup dc1-a-1", "cleanup dc1-a-1", "cleanup dc1-a-2"];
    assert_eq!(
        steps(&settles_at(&mut sim, 3)?)[1..],
        [&cleanups[..], &["decommission dc1-a-3", "deleteVolume dc1-a-3"]].concat()
    );
    Ok(())
}

#[test]
fn a_pod_that_never_started_is_removed_without_a_decommission() -> Test {
    let mut sim = resize(3, 4).start();
    sim.set_schedulable(&pod(3), false);
    assert_eq!(reasons(&sim.settle()?), [BlockReason::PodCannotStart]);
    assert_eq!(sim.ledger().and_then(|ledger| ledger.join()).map(|join| join.phase), Some(JoinPhase::Recorded));
    sim.edit(sized(3));
    assert_eq!(steps(&settles_at(&mut sim, 3)?), ["deleteVolume dc1-a-3"]);
    Ok(())
}

//! A joiner that dies, and that the members then keep telling each other of.

use std::sync::Arc;

use ringwright_sim::{
    Failure, Fault, Scenario, Sim,
    planner::{
        BlockReason, decide,
        observation::{Peer, PeerState},
        operation::OperationKind,
    },
};

use crate::common::*;

/// The fourth node is evicted while it joins, and a member restarts before that is forgotten.
fn echoing(scenario: &Scenario) -> Result<Sim, Failure> {
    let mut sim = scenario.start();
    sim.run_until(is(PeerState::Joining, 3))?;
    sim.evict(&pod(3));
    sim.evict(&pod(1));
    Ok(sim)
}

#[test]
fn a_join_goes_on_although_the_members_never_forget_its_first_try() -> Test {
    let outcome = settles_at(&mut echoing(&resize(3, 4))?, 4)?;
    assert_eq!(count(&outcome, "assassinate"), 1, "{:?}", steps(&outcome));
    Ok(())
}

#[test]
fn so_does_a_replacement() -> Test {
    let mut sim = running(sized(4)).start();
    sim.wipe(&pod(3));
    sim.run_until(|sim| count(sim.outcome(), "replace") == 1)?;
    pass(&mut sim, 3)?;
    sim.evict(&pod(3));
    sim.evict(&pod(1));
    let outcome = settles_at(&mut sim, 4)?;
    assert_eq!(count(&outcome, "assassinate"), 1, "{:?}", steps(&outcome));
    Ok(())
}

#[test]
fn nothing_is_assassinated_if_the_members_forget_by_themselves() -> Test {
    let mut sim = Scenario::new(zones(4)).starting_from(zones(3)).start();
    sim.run_until(is(PeerState::Joining, 1))?;
    sim.evict(&pod(1));
    sim.inject(Fault::SlowGossip, 0);
    assert_eq!(count(&settles_at(&mut sim, 4)?, "assassinate"), 0);
    Ok(())
}

#[test]
fn a_joiner_that_is_killed_does_not_stream_while_its_address_is_in_quarantine() -> Test {
    for seed in 0..20 {
        let mut sim = resize(3, 4).start();
        sim.run_until(is(PeerState::Joining, 3))?;
        sim.inject(Fault::ContainerCrash, seed);
        settles_at(&mut sim, 4)?;
    }
    Ok(())
}

#[test]
fn no_further_fault_makes_an_assassination_unsafe() -> Test {
    let (scenario, mut assassinations) = (resize(3, 4), 0);
    for (seed, delay) in (0..).zip(0..40) {
        for &fault in Fault::ALL {
            let mut sim = echoing(&scenario)?;
            pass(&mut sim, delay)?;
            sim.inject(fault, seed);
            assassinations += count(&sim.settle()?, "assassinate");
        }
    }
    assert!(assassinations > 400, "{assassinations}");
    Ok(())
}

#[test]
fn a_backend_that_cannot_assassinate_leaves_it_to_the_user() -> Test {
    let mut goal = sized(4);
    goal.unsupported.push(OperationKind::Assassinate);
    let outcome = echoing(&Scenario::new(goal).starting_from(sized(3)))?.settle()?;
    assert_eq!((reasons(&outcome), count(&outcome, "assassinate")), (vec![BlockReason::UnknownMember], 0));
    Ok(())
}

/// That is what `nodetool assassinate` leaves behind, where the joiner was still known.
#[test]
fn a_member_has_not_left_because_an_earlier_address_of_it_has() -> Test {
    let scenario = resize(4, 3).with_planner(|goal, ledger, seen| {
        let mut seen = seen.clone();
        for ring in seen.pods.values_mut().filter_map(|pod| pod.ring.as_mut()) {
            let earlier = |peer: &Peer| Peer::new(peer.host, [127, 0, 0, 9].into(), PeerState::Left, false, false);
            *ring = Arc::new(ring.peers.iter().flat_map(|peer| [earlier(peer), peer.clone()]).collect());
        }
        decide(goal, ledger, &seen)
    });
    assert_eq!(count(&settles_at(&mut scenario.start(), 3)?, "decommission"), 1);
    Ok(())
}

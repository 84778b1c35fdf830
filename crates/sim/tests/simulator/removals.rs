//! A member that somebody else has removed from the ring.

use std::sync::{Arc, Mutex};

use ringwright_sim::planner::{
    Goal, Ledger, Next, Observation, decide,
    observation::{Peer, PeerState},
};

use crate::common::*;

/// Whether the planner would give up the first member's claims if every view that it has said that it is removed.
fn gives_up(goal: &Goal, ledger: &Ledger, seen: &Observation, surveyed: bool) -> bool {
    let (Some(member), mut seen) = (ledger.members.get(&pod(0)), seen.clone()) else { return false };
    let removed = |peer: &Peer| match peer.host == member.host {
        true => Peer::new(peer.host, peer.address, PeerState::Removed, false, false),
        false => peer.clone(),
    };
    for ring in seen.pods.values_mut().filter_map(|pod| pod.ring.as_mut()) {
        *ring = Arc::new(ring.peers.iter().map(removed).collect());
    }
    seen.surveyed = surveyed;
    matches!(decide(goal, Some(ledger), &seen).next, Next::Act(step) if step.reason.contains("has been removed"))
}

#[test]
fn its_claims_are_given_up_only_on_the_word_of_every_member() -> Test {
    let verdicts = Arc::new(Mutex::new([false; 2]));
    let shared = Arc::clone(&verdicts);
    let planner = move |goal: &Goal, ledger: Option<&Ledger>, seen: &Observation| {
        for (verdict, surveyed) in shared.lock().unwrap().iter_mut().zip([false, true]) {
            *verdict |= ledger.is_some_and(|ledger| gives_up(goal, ledger, seen, surveyed));
        }
        decide(goal, ledger, seen)
    };
    let mut sim = resize(5, 5).with_planner(planner).start();
    sim.wipe(&pod(0));
    settles_at(&mut sim, 5)?;
    assert_eq!(*verdicts.lock().unwrap(), [false, true]);
    Ok(())
}

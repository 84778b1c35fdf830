//! How a cluster without TLS between nodes comes to have it when its spec says nothing.

use ringwright_sim::{
    Scenario, Sim,
    planner::{
        Encryption, EncryptionChoice, Goal, Replication, decide, exposures,
        task::{Chore, Task},
    },
};

use crate::common::*;

fn silent(mut goal: Goal) -> Goal {
    (goal.encryption, goal.encryption_choice) = (Encryption::Required, EncryptionChoice::Default);
    goal
}

/// A cluster without TLS, whose status has to give `reason` for as long as no move has begun.
fn released(from: Goal, to: Goal, factor: u32, reason: &'static str) -> Sim {
    let scenario = Scenario::new(to).starting_from(from);
    let scenario = scenario.with_keyspace("shop", Replication::per_datacenter([("dc1", factor)]));
    let checked = scenario.with_planner(move |goal, ledger, seen| {
        let open = exposures(goal, ledger.expect("the cluster exists"), seen);
        if ledger.expect("the cluster exists").encryption == Encryption::Off {
            assert!(open[0].reason == "InternodeOpen" && open[0].message.contains(reason), "{open:?}");
        }
        decide(goal, ledger, seen)
    });
    checked.start()
}

fn end(sim: &mut Sim, nodes: usize) -> (Encryption, usize) {
    let outcome = settles_at(sim, nodes).expect("it settles");
    (sim.ledger().expect("the cluster exists").encryption, count(&outcome, "restart"))
}

#[test]
fn a_new_cluster_begins_encrypted_and_one_that_can_spare_a_member_moves_at_once() {
    assert_eq!(end(&mut Scenario::new(silent(zones(3))).start(), 3), (Encryption::Required, 0));
    assert_eq!(end(&mut released(zones(3), silent(zones(3)), 3, "being turned on"), 3), (Encryption::Required, 9));
}

#[test]
fn a_cluster_that_would_lose_a_quorum_waits_for_an_edit_or_a_restart_task() {
    for (nodes, factor, keyspace) in [(3, 2, "keyspace shop"), (3, 1, "keyspace shop"), (1, 1, "keyspace")] {
        for by_task in [false, true] {
            let mut sim = released(zones(nodes), silent(zones(nodes)), factor, keyspace);
            assert_eq!(end(&mut sim, nodes as usize), (Encryption::Off, 0));
            match by_task {
                true => sim.submit(Task::new("restart", Chore::Restart)),
                false => sim.edit(silent(zones(nodes).with_revision("edited"))),
            }
            assert_eq!(end(&mut sim, nodes as usize), (Encryption::Required, 3 * nodes as usize));
        }
    }
}

#[test]
fn a_paused_rollout_own_options_and_an_explicit_false_each_keep_the_ring_as_it_is() {
    let (mut paused, mut own) = (silent(zones(3)), zones(3));
    (paused.rollout.paused, own.encryption_choice) = (true, EncryptionChoice::Keep);
    for (goal, reason) in [(paused, "paused"), (own, "of its own"), (zones(3), "is false")] {
        assert_eq!(end(&mut released(zones(3), goal, 3, reason), 3), (Encryption::Off, 0));
    }
}

#[test]
fn a_ring_with_someone_elses_members_does_not_move_even_with_a_rollout() {
    let mut guest = zones(3);
    guest.pins.guest = true;
    let mut edited = silent(zones(3).with_revision("edited"));
    edited.pins.guest = false;
    assert_eq!(end(&mut released(guest, edited, 3, "someone else's"), 3), (Encryption::Off, 3));
}

#[test]
fn a_restart_of_one_member_is_no_rollout() {
    let mut sim = released(zones(3), silent(zones(3)), 2, "keyspace shop");
    let mut task = Task::new("restart", Chore::Restart);
    task.rack = sim.world().members().keys().next().map(|slot| slot.rack.name.clone());
    sim.submit(task);
    assert_eq!(end(&mut sim, 3), (Encryption::Off, 1));
}

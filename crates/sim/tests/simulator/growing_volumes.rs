//! Volumes that grow by themselves.

use ringwright_sim::{
    Sim,
    planner::{BlockReason, Goal},
};

use crate::common::*;

const GIB: u64 = 1 << 30;

/// Volumes of 100 GiB that may grow to `limit`.
fn growing(nodes: u32, limit: Option<u64>) -> Goal {
    let mut goal = sized(nodes);
    for rack in goal.datacenters.values_mut().flat_map(|datacenter| datacenter.racks.values_mut()) {
        (rack.volumes, rack.volume_limit) = ([("data".into(), 100 * GIB)].into(), limit.map(|limit| limit * GIB));
    }
    goal
}

fn sizes(sim: &Sim) -> Vec<u64> {
    sim.world().members().keys().filter_map(|slot| Some(sim.world().capacity(slot)? / GIB)).collect()
}

#[test]
fn a_filling_volume_grows_by_half_up_to_its_limit_and_no_other_does() -> Test {
    let mut sim = running(growing(3, Some(200))).start();
    for (free, expected) in [(21, 100), (20, 150), (1, 200), (1, 200)] {
        sim.set_free_bytes(&pod(1), free * GIB);
        settles_at(&mut sim, 3)?;
        assert_eq!(sizes(&sim), [100, expected, 100]);
    }
    assert_eq!(steps(sim.outcome()), ["expandVolume dc1-a-1"; 2]);
    Ok(())
}

#[test]
fn none_grows_without_a_limit() -> Test {
    let mut sim = running(growing(3, None)).start();
    sim.set_free_bytes(&pod(1), GIB);
    assert_eq!(steps(&settles_at(&mut sim, 3)?), [""; 0]);
    Ok(())
}

#[test]
fn a_new_node_is_as_large_as_its_peers_before_it_joins() -> Test {
    let mut sim = running(growing(3, Some(200))).start();
    sim.set_free_bytes(&pod(1), GIB);
    settles_at(&mut sim, 3)?;
    sim.edit(growing(4, Some(200)));
    let taken = steps(&settles_at(&mut sim, 4)?);
    let place = |step: &str| taken.iter().position(|taken| taken == step).expect(step);
    assert!(place("expandVolume dc1-a-3") < place("join dc1-a-3"), "{taken:?}");
    assert_eq!(sizes(&sim), [100, 150, 100, 150]);
    Ok(())
}

#[test]
fn a_storage_class_that_cannot_expand_holds_up_no_rollout() -> Test {
    let mut sim = running(growing(3, Some(200))).start();
    sim.forbid_expansion();
    sim.set_free_bytes(&pod(1), 15 * GIB);
    sim.edit(growing(3, Some(200)).with_revision("new"));
    assert_eq!((count(&sim.settle()?, "restart"), sizes(&sim)), (3, vec![100; 3]));
    Ok(())
}

#[test]
fn a_new_node_does_not_stream_into_a_volume_that_cannot_grow_to_hold_its_share() -> Test {
    let mut sim = running(growing(3, Some(200))).with_load(140 * GIB).start();
    settles_at(&mut sim, 3)?;
    sim.forbid_expansion();
    sim.edit(growing(4, Some(200)));
    let outcome = sim.settle()?;
    assert_eq!((reasons(&outcome), count(&outcome, "join")), (vec![BlockReason::WriteRefused], 0));
    Ok(())
}

//! Datacenters and volumes.

use ringwright_sim::{
    Scenario,
    planner::{BlockReason, DatacenterGoal, Goal, Replication},
};

use crate::common::*;

fn with_dc2(keyspace: Option<(&str, u32)>) -> Goal {
    let mut added = DatacenterGoal::spread(1, ["a"]);
    added.keyspaces.extend(keyspace.map(|(name, factor)| (name.into(), factor)));
    zones(3).with_datacenter("dc2", added)
}

fn holding(bytes: u64, nodes: u32) -> Goal {
    Goal::new().with_datacenter("dc1", DatacenterGoal::spread(nodes, ["a"]).with_volume_bytes(bytes))
}

#[test]
fn a_new_datacenter_gets_roles_and_data_before_it_is_ready() -> Test {
    let scenario = Scenario::new(with_dc2(Some(("assumed", 1)))).starting_from(zones(3));
    let mut sim = scenario.start();
    assert!(steps(&settles_at(&mut sim, 4)?).contains(&"rebuild dc2-a-0".to_owned()));
    assert!(sim.world().keyspaces().values().all(|replication| replication.to_string() == "dc1:3,dc2:1"));
    scenario.verify(100, 0, |_, _| {}).map(drop)
}

#[test]
fn a_listed_keyspace_that_cannot_be_extended_is_blocked() -> Test {
    for listed in [("absent", 1), ("simple", 1), ("app", 2)] {
        // The datacenter is there already, or the first keyspace would keep it from being added.
        let scenario = Scenario::new(with_dc2(Some(listed)))
            .starting_from(with_dc2(None))
            .with_keyspace("simple", Replication::Simple(1));
        let blocked = scenario.with_keyspace("app", Replication::per_datacenter([("dc1", 3)])).run(&[])?.blocked;
        assert!(blocked[0].reason == BlockReason::KeyspaceUnusable && blocked[0].message.contains(listed.0));
    }
    Ok(())
}

#[test]
fn a_datacenter_is_removed_only_once_no_user_keyspace_replicates_there() -> Test {
    let mut sim = Scenario::new(zones(3)).starting_from(with_dc2(None)).start();
    assert_eq!(reasons(&sim.settle()?), [BlockReason::ReplicationFactor]);
    sim.set_keyspace("assumed", Replication::per_datacenter([("dc1", 3)]));
    assert_eq!(
        steps(&settles_at(&mut sim, 3)?)[..3],
        ["decommission dc2-a-0", "deleteVolume dc2-a-0", "alterKeyspace dc1-a-0"]
    );
    assert!(sim.world().keyspaces().values().all(|replication| replication.to_string() == "dc1:3"));
    Ok(())
}

#[test]
fn a_guest_founds_nothing_alters_no_role_and_drops_no_datacenter() -> Test {
    let mut goal = zones(3);
    (goal.pins.guest, goal.extra_seeds) = (true, vec!["legacy.example".into()]);
    let scenario = Scenario::new(goal.clone());
    let mut sim = scenario.start();
    let outcome = settles_at(&mut sim, 3)?;
    assert_eq!((count(&outcome, "found"), count(&outcome, "secureLogins")), (0, 0));
    assert_eq!(sim.world().keyspaces()["system_auth"].to_string(), "dc1:3,external:3");

    let merging = Scenario::new(goal).starting_from(zones(3)).run(&[])?;
    assert_eq!(reasons(&merging), [BlockReason::ImmutableField]);
    Ok(())
}

#[test]
fn volumes_grow_in_place_and_a_new_node_gets_the_new_size() -> Test {
    let scenario = Scenario::new(holding(200 << 30, 3)).starting_from(holding(100 << 30, 3));
    let mut sim = scenario.start();
    assert_eq!(
        steps(&settles_at(&mut sim, 3)?),
        ["expandVolume dc1-a-0", "expandVolume dc1-a-1", "expandVolume dc1-a-2"]
    );
    sim.edit(holding(200 << 30, 4));
    assert_eq!((count(&settles_at(&mut sim, 4)?, "expandVolume"), sim.world().capacity(&pod(3))), (3, Some(200 << 30)));
    scenario.verify(50, 0, |_, _| {}).map(drop)
}

#[test]
fn an_impossible_change_of_volumes_is_blocked_and_holds_up_no_other_edit() -> Test {
    for (bytes, reason) in [(50 << 30, BlockReason::UnsupportedChange), (200 << 30, BlockReason::WriteRefused)] {
        let mut sim =
            Scenario::new(holding(bytes, 3).with_revision("new")).starting_from(holding(100 << 30, 3)).start();
        sim.forbid_expansion();
        let outcome = sim.settle()?;
        assert_eq!((reasons(&outcome), count(&outcome, "restart")), (vec![reason], 3));
    }
    Ok(())
}

#[test]
fn larger_volumes_lift_a_block_for_want_of_space() -> Test {
    let mut sim = Scenario::new(holding(100 << 30, 3)).starting_from(holding(100 << 30, 4)).with_load(90 << 30).start();
    assert_eq!(reasons(&sim.settle()?), [BlockReason::DiskSpace]);
    sim.edit(holding(200 << 30, 3));
    settles_at(&mut sim, 3).map(drop)
}

#[test]
fn a_rack_that_is_added_during_a_rollout_waits_its_turn_and_is_removed_node_by_node() -> Test {
    let mut sim = Scenario::new(zones(6).with_revision("new")).starting_from(zones(6)).start();
    sim.run_until(|sim| count(sim.outcome(), "restart") == 1)?;
    sim.edit(spread(8, &["front", "c", "a", "b"]).with_revision("new"));
    assert_eq!(count(&settles_at(&mut sim, 8)?, "restart"), 6);
    sim.edit(zones(6).with_revision("new"));
    let mut taken = steps(&settles_at(&mut sim, 6)?);
    taken.retain(|step| step.starts_with("decommission"));
    assert_eq!(taken, ["decommission dc1-front-1", "decommission dc1-front-0"]);
    Ok(())
}

#[test]
fn a_datacenter_is_not_added_beside_a_keyspace_that_would_spread_to_it() -> Test {
    let scenario = Scenario::new(with_dc2(None)).starting_from(zones(3));
    let mut sim = scenario.with_keyspace("orders", Replication::Simple(3)).start();
    let outcome = sim.settle()?;
    assert_eq!((reasons(&outcome), steps(&outcome).len()), (vec![BlockReason::ReplicationFactor], 0));
    assert!(outcome.blocked[0].message.contains("keyspace orders uses SimpleStrategy"));
    sim.set_keyspace("orders", Replication::per_datacenter([("dc1", 3)]));
    settles_at(&mut sim, 4).map(drop)?;
    Ok(())
}

#[test]
fn a_rack_changes_its_zone_only_if_no_pod_can_run_in_the_old_one() -> Test {
    let in_zone = |zone: &str| {
        let mut goal = sized(3).with_revision(zone);
        let racks = goal.datacenters.values_mut().flat_map(|datacenter| datacenter.racks.values_mut());
        racks.for_each(|rack| rack.zone = Some(zone.into()));
        goal
    };
    let mut sim = running(in_zone("east")).start();
    sim.edit(in_zone("west"));
    let outcome = sim.settle()?;
    assert_eq!((reasons(&outcome), steps(&outcome).len()), (vec![BlockReason::UnsupportedChange], 0));
    assert!(outcome.blocked[0].message.contains("add a rack in west"));

    sim.set_schedulable(&pod(0), false);
    sim.evict(&pod(0));
    sim.settle()?;
    sim.set_schedulable(&pod(0), true);
    settles_at(&mut sim, 3).map(drop)?;
    Ok(())
}

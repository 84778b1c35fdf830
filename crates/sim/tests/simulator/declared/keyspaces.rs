//! Creating keyspaces, and changing their replication.

use ringwright_sim::{
    Scenario, Sim,
    planner::{
        BlockReason, DatacenterGoal, Goal, Replication,
        declared::{DeclaredKeyspace, Reason, ReplicationPhase},
    },
};

use super::version;
use crate::common::*;

fn shop(replicas: u32) -> DeclaredKeyspace {
    DeclaredKeyspace::new("shop", [("dc1", replicas)])
}

fn change(nodes: u32, from: u32, to: u32) -> Scenario {
    Scenario::new(zones(nodes).with_keyspace(shop(to).allowing_change()))
        .starting_from(zones(nodes).with_keyspace(shop(from)))
}

fn replication(sim: &Sim) -> String {
    sim.world().keyspaces().get("shop").map(ToString::to_string).unwrap_or_default()
}

fn reason(sim: &Sim, resource: &str) -> Option<Reason> {
    sim.declared_report().keyspaces.get(resource).map(|standing| standing.reason)
}

fn is_in(phase: ReplicationPhase) -> impl Fn(&Sim) -> bool {
    move |sim| sim.ledger().and_then(|ledger| ledger.replication.as_ref()).is_some_and(|change| change.phase == phase)
}

/// The kinds of step in turn, each named once for all the nodes that take it.
fn outline(sim: &Sim) -> Vec<String> {
    let mut actions: Vec<_> = sim.outcome().steps.iter().map(|step| step.action.to_string()).collect();
    actions.dedup();
    actions
}

fn two_datacenters() -> Goal {
    zones(3).with_datacenter("dc2", DatacenterGoal::spread(3, ["a"]))
}

#[test]
fn one_that_is_declared_with_its_cluster_is_created_once_it_has_the_nodes() -> Test {
    let scenario = Scenario::new(zones(3).with_keyspace(shop(3)));
    let mut sim = scenario.start();
    sim.run_until(|sim| sim.world().keyspaces().contains_key("shop"))?;
    assert_eq!(sim.world().members().len(), 3);
    assert_eq!(count(&settles_at(&mut sim, 3)?, "createKeyspace"), 1);
    assert_eq!((&*replication(&sim), reason(&sim, "shop")), ("dc1:3", Some(Reason::Settled)));
    scenario.verify(20, 0, |_, _| {}).map(drop)
}

#[test]
fn deleting_the_resource_leaves_the_keyspace_and_still_fills_its_new_replicas() -> Test {
    let mut sim = change(3, 2, 3).start();
    sim.run_until(is_in(ReplicationPhase::Settling))?;
    assert_eq!(sim.world().empty_replicas("shop"), 1);
    sim.edit(zones(3));
    settles_at(&mut sim, 3)?;
    assert_eq!((&*replication(&sim), sim.world().empty_replicas("shop")), ("dc1:3", 0));
    assert!(sim.ledger().is_some_and(|ledger| ledger.replication.is_none()));
    Ok(())
}

#[test]
fn a_change_of_replication_waits_for_consent_and_the_plan_says_so() -> Test {
    let scenario = Scenario::new(zones(3).with_keyspace(shop(3))).starting_from(zones(3).with_keyspace(shop(2)));
    let mut sim = scenario.start();
    assert_eq!(steps(&settles_at(&mut sim, 3)?), [""; 0]);
    assert_eq!((&*replication(&sim), reason(&sim, "shop")), ("dc1:2", Some(Reason::ChangeNotAllowed)));
    let blocked = scenario.plan()?.blocked;
    assert!(blocked.iter().any(|block| block.message.contains("allowReplicationChange")), "{blocked:?}");
    Ok(())
}

#[test]
fn replicas_are_added_one_at_a_time_with_a_repair_before_and_after_whatever_fails() -> Test {
    let first = change(4, 2, 4).start().world().members();
    let scenario = change(4, 2, 4).with_invariant("a quorum has the data", move |world| {
        // The replacement of a lost disk is a second replica that only a repair makes whole.
        match world.empty_replicas("shop") {
            empty if empty > 1 && world.members() == first => Err(format!("{empty} replicas of one range are empty")),
            _ => Ok(()),
        }
    });
    let mut sim = scenario.start();
    settles_at(&mut sim, 4)?;
    assert_eq!(outline(&sim), ["repair", "alterKeyspace", "repair", "alterKeyspace", "repair"]);
    assert_eq!((&*replication(&sim), sim.world().empty_replicas("shop")), ("dc1:4", 0));
    scenario.verify(30, 0, |_, _| {}).map(drop)
}

#[test]
fn replicas_are_removed_after_a_repair_and_then_cleaned_up() -> Test {
    let mut sim = change(4, 3, 2).start();
    assert_eq!(count(&settles_at(&mut sim, 4)?, "cleanup"), 4);
    assert_eq!(outline(&sim), ["repair", "alterKeyspace", "cleanup"]);
    change(4, 3, 2).verify(30, 0, |_, _| {}).map(drop)
}

#[test]
fn no_node_leaves_while_a_replica_is_empty_and_a_join_adds_no_second() -> Test {
    for (nodes, most_empty) in [(4, 0), (7, 1)] {
        let mut sim = change(6, 2, 3).start();
        sim.run_until(is_in(ReplicationPhase::Sent))?;
        sim.edit(zones(nodes).with_keyspace(shop(3).allowing_change()));
        sim.run_until(|sim| sim.world().members().len() != 6)?;
        assert!(sim.world().empty_replicas("shop") <= most_empty);
        settles_at(&mut sim, nodes as usize)?;
        assert_eq!((&*replication(&sim), sim.world().empty_replicas("shop")), ("dc1:3", 0));
    }
    Ok(())
}

#[test]
fn a_ledger_that_is_lost_in_the_middle_of_a_change_leaves_no_replica_empty() -> Test {
    let mut sim = change(3, 2, 3).start();
    sim.run_until(is_in(ReplicationPhase::Settling))?;
    sim.delete_ledger();
    settles_at(&mut sim, 3)?;
    assert_eq!((&*replication(&sim), sim.world().empty_replicas("shop")), ("dc1:3", 0));
    Ok(())
}

#[test]
fn a_stale_read_of_the_resource_takes_no_replica_away() -> Test {
    let at = |generation, replicas| {
        let mut keyspace = shop(replicas).allowing_change();
        keyspace.declaration.source = version(1, generation);
        zones(3).with_keyspace(keyspace)
    };
    let mut sim = Scenario::new(at(2, 3)).starting_from(at(1, 2)).start();
    settles_at(&mut sim, 3)?;
    sim.edit(at(1, 2));
    settles_at(&mut sim, 3)?;
    assert_eq!(replication(&sim), "dc1:3");
    sim.edit(at(3, 2));
    settles_at(&mut sim, 3)?;
    assert_eq!(replication(&sim), "dc1:2");
    Ok(())
}

#[test]
fn a_datacenter_that_is_left_out_keeps_its_replicas_and_only_a_zero_removes_them() -> Test {
    let with = |replicas: &[(&str, u32)]| {
        two_datacenters().with_keyspace(DeclaredKeyspace::new("shop", replicas.iter().copied()).allowing_change())
    };
    let mut sim = Scenario::new(with(&[("dc1", 3)])).starting_from(with(&[("dc1", 2), ("dc2", 2)])).start();
    settles_at(&mut sim, 6)?;
    assert_eq!(replication(&sim), "dc1:3,dc2:2");
    sim.edit(with(&[("dc1", 3), ("dc2", 0)]));
    settles_at(&mut sim, 6)?;
    assert_eq!(replication(&sim), "dc1:3");
    Ok(())
}

#[test]
fn a_new_datacenter_gets_its_replicas_filled_and_the_clusters_own_list_does_not_compete() -> Test {
    let declared = DeclaredKeyspace::new("shop", [("dc1", 3), ("dc2", 3)]).allowing_change();
    let mut goal = two_datacenters().with_keyspace(declared);
    goal.datacenters.get_mut("dc2").unwrap().keyspaces.insert("shop".into(), 2);
    let scenario = Scenario::new(goal).starting_from(zones(3).with_keyspace(shop(3)));
    let mut sim = scenario.start();
    settles_at(&mut sim, 6)?;
    assert_eq!((&*replication(&sim), sim.world().empty_replicas("shop")), ("dc1:3,dc2:3", 0));
    let taken = sim.outcome().steps.len();
    sim.pass_time(HOUR, MINUTE)?;
    assert_eq!((&*replication(&sim), sim.outcome().steps.len()), ("dc1:3,dc2:3", taken));
    Ok(())
}

#[test]
fn the_older_of_two_resources_wins_even_while_it_is_invalid() -> Test {
    let named = |resource: &str, created, replicas| {
        let mut keyspace = shop(replicas).allowing_change();
        (keyspace.declaration.resource, keyspace.declaration.source) = (resource.into(), version(created, 1));
        keyspace
    };
    let mut older = named("z-older", 1, 3);
    let mut sim = running(zones(3)).start();
    for problem in [None, Some("a typing mistake".to_owned())] {
        older.declaration.problem = problem;
        sim.edit(zones(3).with_keyspace(named("a-newer", 2, 1)).with_keyspace(older.clone()));
        settles_at(&mut sim, 3)?;
        assert_eq!((&*replication(&sim), reason(&sim, "a-newer")), ("dc1:3", Some(Reason::Duplicate)));
    }
    Ok(())
}

#[test]
fn one_that_cannot_be_had_is_refused_and_holds_up_nothing_else() -> Test {
    let simple = running(zones(3)).with_keyspace("shop", Replication::Simple(2));
    for (scenario, keyspace) in [
        (running(zones(3)), shop(5)),
        (running(zones(3)), DeclaredKeyspace::new("shop", [("elsewhere", 1)])),
        (simple, shop(3).allowing_change()),
    ] {
        let mut sim = scenario.start();
        let before = replication(&sim);
        sim.edit(zones(4).with_keyspace(keyspace));
        settles_at(&mut sim, 4)?;
        assert_eq!((replication(&sim), reason(&sim, "shop")), (before, Some(Reason::Unsupported)));
    }
    Ok(())
}

#[test]
fn a_shrink_waits_for_the_replicas_to_be_lowered_with_it() -> Test {
    let from = sized(3).with_keyspace(shop(3));
    let alone = Scenario::new(sized(2).with_keyspace(shop(3))).starting_from(from.clone()).run(&[])?;
    assert_eq!(reasons(&alone), [BlockReason::ReplicationFactor]);
    let mut sim = Scenario::new(sized(2).with_keyspace(shop(2).allowing_change())).starting_from(from).start();
    settles_at(&mut sim, 2)?;
    assert_eq!(replication(&sim), "dc1:2");
    Ok(())
}

//! Nodes that have a load balancer each.

use ringwright_sim::{
    Scenario, Sim,
    planner::{Goal, decide},
};

use crate::common::*;

fn balanced(nodes: u32) -> Goal {
    let mut goal = sized(nodes).with_revision("exposed");
    goal.datacenters.values_mut().for_each(|datacenter| datacenter.balanced = true);
    goal
}

fn addressed(sim: &Sim) -> usize {
    sim.ledger().map_or(0, |ledger| ledger.balancers.len())
}

#[test]
fn no_node_is_restarted_or_joins_before_it_has_an_address() -> Test {
    for (from, action) in [(sized(4), "restart"), (balanced(3), "join")] {
        let mut sim = Scenario::new(balanced(4)).starting_from(from).start();
        sim.set_balancer_pool(None);
        assert!(sim.settle().is_err_and(|end| end.detail.contains("waiting for the load balancer of")));
        assert_eq!(count(sim.outcome(), action), 0);
        sim.set_balancer_pool(Some(0));
        assert!(count(&settles_at(&mut sim, 4)?, action) > 0);
        assert_eq!(addressed(&sim), 4);
    }
    Ok(())
}

#[test]
fn a_leaver_keeps_its_address_until_it_has_left() -> Test {
    let mut sim = Scenario::new(balanced(3)).starting_from(balanced(4)).start();
    sim.run_until(|sim| addressed(sim) < 4)?;
    assert_eq!(sim.world().members().len(), 3);
    settles_at(&mut sim, 3)?;
    assert_eq!(addressed(&sim), 3);
    Ok(())
}

#[test]
fn the_addresses_outlast_their_services_and_the_ledger() -> Test {
    let mut sim = running(balanced(3)).start();
    settles_at(&mut sim, 3)?;
    sim.set_balancer_pool(None);
    sim.delete_ledger();
    settles_at(&mut sim, 3)?;
    assert_eq!(addressed(&sim), 3);
    Ok(())
}

#[test]
fn a_node_is_restarted_once_when_its_load_balancer_gets_another_address() -> Test {
    let scenario = running(balanced(3)).with_planner(|goal, ledger, seen| {
        let mut seen = seen.clone();
        let first = seen.pods.iter_mut().filter(|(_, pod)| pod.uid.to_string().starts_with("first"));
        for (slot, pod) in first {
            pod.launcher.iter_mut().for_each(|launcher| launcher.balancer = Some(format!("{slot}.0").into()));
        }
        decide(goal, ledger, &seen)
    });
    let mut sim = scenario.start();
    assert_eq!(count(&settles_at(&mut sim, 3)?, "restart"), 0);
    sim.set_balancer_pool(Some(1));
    assert_eq!(count(&settles_at(&mut sim, 3)?, "restart"), 3);
    Ok(())
}

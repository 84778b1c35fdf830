//! Members that move while the operator is away.

use std::net::IpAddr;

use crate::common::*;

const MOVED: IpAddr = IpAddr::V4(std::net::Ipv4Addr::new(10, 9, 9, 9));

#[test]
fn one_member_or_all_restart_with_no_operator() {
    for restarted in [1, 3] {
        let mut sim = resize(3, 3).start();
        (0..restarted).for_each(|ordinal| sim.evict(&pod(ordinal)));
        sim.pause_operator();
        assert!((0..3).all(|ordinal| sim.world().serves(&pod(ordinal))));
    }
}

#[test]
fn no_member_starts_at_an_address_that_only_the_others_have_heard_of() -> Test {
    // With its pod gone for now, the member that moved cannot object.
    for mover_returns in [true, false] {
        let mut sim = resize(3, 3).start();
        sim.evict_to(&pod(1), MOVED);
        sim.pause_operator();
        assert!(sim.world().serves(&pod(1)));

        sim.set_schedulable(&pod(1), mover_returns);
        sim.evict(&pod(1));
        sim.evict(&pod(2));
        sim.evict_to(&pod(0), MOVED);
        let is_held = |sim: &ringwright_sim::Sim| sim.world().started(&pod(0)).is_none();
        if !mover_returns {
            sim.pause_operator();
            assert!(sim.world().pod(&pod(0)).unwrap().address == Some(MOVED) && is_held(&sim));
        }
        sim.run_until(|sim| sim.world().serves(&pod(0)) && sim.world().serves(&pod(2)))?;
        assert!(mover_returns || sim.world().pod(&pod(0)).unwrap().address != Some(MOVED));
        sim.set_schedulable(&pod(1), true);
        settles_at(&mut sim, 3)?;
    }
    Ok(())
}

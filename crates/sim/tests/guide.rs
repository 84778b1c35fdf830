//! The example in docs/property-testing.md.

use proptest::{prelude::*, test_runner::RngSeed};
use ringwright_sim::{Scenario, planner::Replication, strategies};

fn resize_to(size: i32) -> Result<Scenario, ringwright_api::LoadError> {
    let mut cluster = ringwright_api::load_file("../../docs/examples/three-zones.yaml")?.remove(0);
    let today = cluster.goal();
    cluster.spec.datacenters[0].size = Some(size);

    Ok(Scenario::new(cluster.goal())
        .starting_from(today)
        .with_keyspace("orders", Replication::per_datacenter([("dc1", 3)]))
        .with_load(20 << 30)
        .with_invariant("three members at all times", |world| match world.members().len() {
            3.. => Ok(()),
            fewer => Err(format!("only {fewer} are left")),
        }))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_size_from_three_up_is_reached(size in 3..=12, faults in strategies::transient_faults(5, 100)) {
        let outcome = resize_to(size)?.run(&faults)?;
        prop_assert_eq!(outcome.blocked, []);
    }
}

//! The hashes that running clusters have stored.

use ringwright_api::load_str;

#[test]
fn a_manifest_keeps_the_hashes_that_the_first_release_gave_it() {
    let cases: Vec<_> = include_str!("revisions.txt").lines().filter(|line| !line.starts_with('#')).collect();
    assert!(cases.len() > 20);
    for case in cases {
        let (stored, spec) = case.split_at(case.find(" {").unwrap());
        let rest = "{version: 5.0.9, storage: {size: 1Gi}, datacenters: [{name: dc1, size: 1}]}";
        let head = "apiVersion: ringwright.dev/v1beta1\nkind: CassandraCluster\nmetadata: {name: shop}";
        let cluster = load_str("f", &format!("{head}\nspec:\n  <<: [{spec}, {rest}]\n")).unwrap().remove(0);
        let goal = cluster.goal();
        let rack = goal.rack(&cluster.spec.racks()[0]).unwrap();
        assert_eq!(format!("{} {}", rack.revision, rack.storage), stored, "{spec}");
    }
}

//! Builds a cluster in code, validates it, and names each rack's StatefulSet.

use std::process::ExitCode;

use ringwright_api::{CassandraCluster, CassandraClusterSpec, Datacenter};

fn main() -> ExitCode {
    let datacenter = Datacenter::new("DC_1", 4).with_rack("a", Some("zone-a")).with_rack("b", Some("zone-b"));
    let cluster = CassandraCluster::new("shop", CassandraClusterSpec::new("5.0.9", "100Gi", datacenter));
    if let Some(problem) = cluster.validate().first() {
        eprintln!("{problem}");
        return ExitCode::FAILURE;
    }
    for rack in cluster.spec.racks() {
        println!("rack {rack} is StatefulSet {}", cluster.names().stateful_set(&rack));
    }
    ExitCode::SUCCESS
}

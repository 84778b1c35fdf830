//! The rules for the variables of the Cassandra container. Values from `envFrom` and `valueFrom` cannot be seen
//! here, so the launcher applies the rules for JVM options once more.

use ringwright_pod::{JVM_VARIABLES, refused_option};

use super::merged::{Merged, text};
use crate::json::items;
use crate::problem::{Problems, excerpt};

/// What the start-up scripts of Cassandra and of its images would read, and what takes their place.
const FOR_SCRIPTS: [(&[&str], &str); 8] = [
    (&["MAX_HEAP_SIZE"], "use config.jvm.heap"),
    (
        &["HEAP_NEWSIZE", "JVM_EXTRA_OPTS", "JVM_OPTS", "MAX_DIRECT_MEMORY_SIZE", "CASSANDRA_HEAPDUMP_DIR"],
        "use config.jvm.options",
    ),
    (&["CASSANDRA_SEEDS"], "use spec.extraSeeds"),
    (&["CASSANDRA_CLUSTER_NAME"], "use spec.clusterName"),
    (&["CASSANDRA_DC", "CASSANDRA_RACK"], "use spec.datacenters"),
    (&["CASSANDRA_NUM_TOKENS"], "use config.cassandraYaml"),
    (&["EXTRA_CLASSPATH"], "put the jars into the image's /opt/cassandra/lib"),
    (
        &[
            "CASSANDRA_BROADCAST_ADDRESS",
            "CASSANDRA_BROADCAST_RPC_ADDRESS",
            "CASSANDRA_ENDPOINT_SNITCH",
            "CASSANDRA_LISTEN_ADDRESS",
            "CASSANDRA_RPC_ADDRESS",
            "CASSANDRA_START_RPC",
            "LOCAL_JMX",
        ],
        "remove it",
    ),
];

pub(super) fn check(rack: &Merged<'_>, problems: &mut Problems) {
    for container in rack.containers().filter(|container| container.is_main() || container.is_installer()) {
        let own = items(&container.own["env"]);
        for variable in items(&container.merged["env"]).iter().filter(|variable| !own.contains(variable)) {
            let name = text(&variable["name"]);
            let why = if name.starts_with("RINGWRIGHT_") {
                Some(format!("`{}` is the operator's word to the launcher; remove it", excerpt(name)))
            } else {
                objection(name, text(&variable["value"])).filter(|_| container.is_main())
            };
            if let Some(why) = why {
                rack.forbid(&container.place().field("env").named(name), why, problems);
            }
        }
    }
}

fn objection(name: &str, value: &str) -> Option<String> {
    if let Some((_, fix)) = FOR_SCRIPTS.iter().find(|(names, _)| names.contains(&name)) {
        return Some(format!("`{name}` does nothing, since no start-up script is run; {fix}"));
    }
    let mut options = JVM_VARIABLES.contains(&name).then(|| value.split_whitespace())?;
    options.find_map(|option| {
        // The launcher adds G1 unless it sees another collector, and the JVM does not start with two.
        let is_collector = option.starts_with("-XX:+Use") && option.ends_with("GC") && option != "-XX:+UseG1GC";
        let why = refused_option(option).or(is_collector.then_some("choose the collector in config.jvm.options"))?;
        // The value may be a password.
        let option = option.split('=').next().unwrap_or_default();
        Some(format!("`{name}` has `{}`: {why}", excerpt(option)))
    })
}

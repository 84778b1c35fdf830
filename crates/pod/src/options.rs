//! The JVM options and TLS settings that are not the user's to give. Validation refuses them, and the launcher drops those that reach
//! it through the environment.

use std::net::IpAddr;

use crate::JOLOKIA_PORT;

/// The variables from which a JVM takes further options.
pub const JVM_VARIABLES: [&str; 3] = ["_JAVA_OPTIONS", "JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS"];

/// The entries of Cassandra's encryption options that `spec.tls` sets or rules out.
pub const TLS_KEYS: [&str; 14] = [
    "enabled",
    "optional",
    "internode_encryption",
    "ssl_context_factory",
    "keystore",
    "keystore_password",
    "outbound_keystore",
    "outbound_keystore_password",
    "truststore",
    "truststore_password",
    "store_type",
    "require_endpoint_verification",
    "legacy_ssl_storage_port_enabled",
    "enable_legacy_ssl_storage_port",
];

const HEAP: &str = "the operator sets the heap; use config.jvm.heap";
const PROGRAM: &str = "the launcher chooses the class path and what Java runs; remove it";
const LISTENER: &str = "this would let the network manage the node past the operator's guard; remove it";

/// Properties by the reason for which they are refused. A name that ends in `*` stands for all that begin so, and
/// the value after `=` is the one that changes nothing.
const PROPERTIES: [(&[&str], &str); 7] = [
    (
        &[
            "cassandra.allow_empty_replace_address",
            "cassandra.allow_unsafe_join",
            "cassandra.allow_unsafe_replace",
            "cassandra.auto_bootstrap",
            "cassandra.consistent.rangemovement=true",
            "cassandra.consistent.simultaneousmoves.allow",
            "cassandra.join_ring",
            "cassandra.load_ring_state=true",
            "cassandra.override_decommission",
            "cassandra.replace_*",
            "cassandra.reset_bootstrap_progress=true",
            "cassandra.start_gossip=true",
            "cassandra.write_survey=false",
        ],
        "the operator's safety depends on this property, which steers how a node joins its ring; remove it",
    ),
    (
        &[
            "cassandra-rackdc.properties",
            "cassandra.ignore_dc=false",
            "cassandra.ignore_rack=false",
            "cassandra.initial_token",
            "cassandra.partitioner",
        ],
        "this could change a node's tokens, datacenter or rack under its data; remove it",
    ),
    (
        &[
            "cassandra.config",
            "cassandra.config.loader",
            "cassandra.settings.*",
            "cassandra.skip_sync=false",
            "cassandra.storagedir",
            "cassandra.unsafesystem=false",
        ],
        "this could keep data off the claims, or replace the settings that put it there; remove it",
    ),
    (
        &[
            "cassandra.jmx.local.port=7199",
            "cassandra.native_transport_port=9042",
            "cassandra.ssl_storage_port=7001",
            "cassandra.start_native_transport=true",
            "cassandra.storage_port=7000",
            "db.unix_socket_file",
            "org.apache.cassandra.disable_mbean_registration=false",
        ],
        "the operator could no longer reach the node; remove it",
    ),
    (
        &["cassandra.skip_default_role_setup", "cassandra.superuser_setup_delay_ms"],
        "the launcher sets this, so that the role `cassandra` is never made; remove it",
    ),
    (
        &[
            "cassandra.jmx.remote.port",
            "com.sun.management.config.file",
            "com.sun.management.jmxremote.port",
            "jolokia.*",
        ],
        LISTENER,
    ),
    (&["java.class.path", "java.system.class.loader"], PROGRAM),
];

/// Why Cassandra's JVM may not be given `option`, and what to do instead.
pub fn refused_option(option: &str) -> Option<&'static str> {
    // A JVM takes the quotes out of what it finds in a variable, wherever they are.
    let option = option.replace(['"', '\''], "");
    let (name, value) = option.split_once('=').unwrap_or((&option, ""));
    if let Some(property) = name.strip_prefix("-D") {
        let refuses = |rule: &&str| match (rule.strip_suffix('*'), rule.split_once('=')) {
            (Some(start), _) => property.starts_with(start),
            (_, Some((managed, harmless))) => property == managed && value != harmless,
            _ => property == *rule,
        };
        return PROPERTIES.iter().find(|(rules, _)| rules.iter().any(refuses)).map(|(_, why)| *why);
    }
    let begins = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
    match name.split_whitespace().next().unwrap_or_default() {
        _ if begins(&["-X"]) && name.contains(char::is_whitespace) => Some("give each option an entry of its own"),
        _ if begins(&["-Xmx", "-Xms", "-mx", "-ms"]) => Some(HEAP),
        "-XX:MaxHeapSize" | "-XX:InitialHeapSize" | "-XX:MinHeapSize" => Some(HEAP),
        _ if begins(&["@", "-XX:VMOptionsFile", "-XX:Flags"]) => {
            Some("options in a file cannot be checked; list them in config.jvm.options")
        }
        "-cp" | "-classpath" | "--class-path" | "-jar" | "-m" | "--module" | "--source" | "--dry-run" | "-version"
        | "--version" | "-help" | "--help" => Some(PROGRAM),
        agent if agent.starts_with("-javaagent:") && is_exposed_jolokia(agent, value) => Some(
            "a second Jolokia agent has to keep off the network and off port 8778; give it `host=127.0.0.1` and \
             another `port`, or remove it",
        ),
        _ if (begins(&["-agentlib:", "-agentpath:", "-Xrun"]) && name.contains("jdwp"))
            && is_exposed_debugger(&option) =>
        {
            Some("a debugger on the network can run anything in the node; give it an address on 127.0.0.1")
        }
        _ => None,
    }
}

fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

/// Unless told otherwise, Jolokia listens on the loopback, on the port that the operator's own agent needs.
fn is_exposed_jolokia(jar: &str, options: &str) -> bool {
    let values = |key: &'static str| options.split(',').filter_map(move |option| option.trim().strip_prefix(key));
    let is_named = |text: &str| text.to_ascii_lowercase().contains("jolokia");
    (is_named(jar) && !values("host=").all(is_loopback))
        || (jar.rsplit('/').next().is_some_and(is_named)
            && (values("config=").next().is_some()
                || values("port=").next_back().is_none_or(|port| port.parse() == Ok(JOLOKIA_PORT))))
}

/// An address with no host is on the loopback.
fn is_exposed_debugger(option: &str) -> bool {
    let addresses = option.split(',').filter_map(|part| Some(part.split_once("address=")?.1));
    addresses.filter_map(|address| address.rsplit_once(':')).any(|(host, _port)| !is_loopback(host))
}

#[cfg(test)]
mod tests {
    use super::refused_option;

    #[test]
    fn options_that_undo_the_launchers_are_refused_in_any_spelling() {
        let options = "-Xmx1g -mx1g -XX:MaxHeapSize=1g @more -XX:VMOptionsFile=/x -XX:Flags=/x -cp --class-path=/x \
            -Dcassandra.config=file:///x -Dcassandra.config.loader=X -Dcassandra.settings.cluster_name=x \
            \"-Dcassandra.storagedir=/x\" -Dcassandra.'storagedir'=/x -Dcassandra.replace_address=x \
            -Dcassandra.reset_bootstrap_progress=false -Dcassandra.load_ring_state -Dcassandra.ignore_dc=true \
            -Dcassandra.storage_port=7001 -Dcassandra.superuser_setup_delay_ms=0 -Dcassandra.jmx.remote.port=7199 \
            -javaagent:/a/jolokia.jar -javaagent:/a/jolokia-jvm.jar=port=9,host=0.0.0.0 \
            -javaagent:/a/jolokia.jar=port=9,config=/x -agentlib:jdwp=server=y,address=*:5005 \
            -javaagent:/jolokia/agent.jar=port=9,host=0.0.0.0 -agentpath:/lib/libjdwp.so=address=*:5005";
        for option in options.split_whitespace().chain(["-XX:+UseG1GC -Xmx4g"]) {
            assert!(refused_option(option).is_some(), "{option}");
        }
    }

    #[test]
    fn tuning_agents_and_stated_defaults_pass() {
        let options = "-Xmn1g -Xss1m -XX:+UseZGC -XX:MaxDirectMemorySize=1g -Dcassandra.ring_delay_ms=4000 \
            -Dcassandra.consistent.rangemovement=true -Dcassandra.consistent_directory_listings=true \
            -javaagent:/jolokia/exporter.jar=7070:/rules.yaml -javaagent:/a/jolokia.jar=port=8780,host=127.0.0.1 \
            -agentlib:jdwp=server=y,address=5005 --add-opens=a/b=c --module-path=/x";
        for option in options.split_whitespace() {
            assert_eq!(refused_option(option), None, "{option}");
        }
    }
}

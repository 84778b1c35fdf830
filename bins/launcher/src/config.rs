//! The text of Cassandra's configuration files.

use std::{
    collections::BTreeMap,
    fs,
    net::{Ipv4Addr, SocketAddr},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use ringwright_pod::{
    INTERNODE_PORT, Identity, JOLOKIA_PORT, Start, TLS_KEYS,
    backup::{ARCHIVING, log_folders},
    mounts,
};
use ringwright_vocabulary::Encryption;
use serde_json::{Map, Value, json};

use crate::{
    keystore::{self, Keystore},
    pod::Pod,
    volume,
};

/// Cassandra's own default.
const MOST_AUDIT_BYTES: u64 = 16 << 30;
const AUDIT: &str = "audit_logging_options";
const PROMETHEUS_RULES: &str = include_str!("prometheus.yaml");

pub const LOGBACK: &str = r#"<configuration>
  <appender name="out" class="ch.qos.logback.core.ConsoleAppender">
    <encoder><pattern>%-5level %date{ISO8601} [%thread] %logger{0}: %msg%n</pattern></encoder>
  </appender>
  <root level="INFO"><appender-ref ref="out"/></root>
</configuration>
"#;

/// How a node takes part in its ring.
pub struct Node<'a> {
    pub cluster: &'a Identity,
    pub start: &'a Start,
    pub seeds: &'a [String],
    pub encryption: Encryption,
    pub offers_client_tls: bool,
}

/// Writes the configuration directory, with `yaml` from [`cassandra_yaml`], and returns it.
pub fn write(pod: &Pod, yaml: Map<String, Value>, jolokia: Option<&(String, String)>) -> Result<PathBuf> {
    if !pod.config.ships_log {
        crate::spool::remove(&spool(pod)).context("cannot remove the segments that were kept for the store")?;
    }
    let conf = Path::new(mounts::TOOLS).join("conf");
    fs::DirBuilder::new().recursive(true).mode(0o700).create(conf.join("triggers"))?;
    let jolokia = jolokia.map(|(user, password)| ("jolokia.properties".to_owned(), jolokia_properties(user, password)));
    for (name, text) in files(pod, yaml)?.into_iter().chain(jolokia) {
        fs::write(conf.join(&name), text).with_context(|| format!("cannot write {name}"))?;
    }
    Ok(conf)
}

/// The user's files replace our defaults, but never those that safety depends on.
fn files(pod: &Pod, yaml: Map<String, Value>) -> Result<BTreeMap<String, String>> {
    let mut files = BTreeMap::from([("logback.xml".to_owned(), LOGBACK.to_owned())]);
    if pod.config.prometheus {
        files.insert("prometheus.rules".to_owned(), PROMETHEUS_RULES.to_owned());
    }
    for (name, text) in &pod.config.files {
        ensure!(!name.contains('/') && !["", ".", "..", "triggers"].contains(&&**name), "{name:?} cannot name a file");
        files.insert(name.clone(), text.clone());
    }
    if pod.config.ships_log {
        files.insert(
            ARCHIVING.to_owned(),
            format!("archive_command={}/ringwright-launcher archive %path\n", mounts::TOOLS),
        );
    }
    // JSON is YAML, and keeps text as text. But YAML allows fewer characters in a file.
    let yaml = escape(&format!("{:#}\n", Value::Object(yaml)), |c| c == '\n' || (' '..='~').contains(&c));
    files.insert("cassandra.yaml".to_owned(), yaml);
    files.insert("cassandra-rackdc.properties".to_owned(), rack_properties(pod));
    Ok(files)
}

pub fn commit_log_directory(pod: &Pod) -> String {
    log_folders(pod.has_commit_log_volume)[0].display().to_string()
}

pub fn spool(pod: &Pod) -> PathBuf {
    let [_, spool] = log_folders(pod.has_commit_log_volume);
    spool
}

pub fn seed(address: std::net::IpAddr) -> String {
    SocketAddr::new(address, INTERNODE_PORT).to_string()
}

/// Defaults, then the user's settings, then those that safety depends on.
pub fn cassandra_yaml(pod: &Pod, node: &Node) -> Map<String, Value> {
    let (user, pins, Node { start, seeds, encryption, .. }) = (&pod.config.cassandra_yaml, &node.cluster.pins, node);
    let mut yaml = Map::new();
    let mut set = |key: &str, value: Value| drop(yaml.insert(key.to_owned(), value));

    set("commitlog_sync", json!("periodic"));
    // Cassandra refuses a period with any other mode, and the old and the new name of a setting together.
    if user.get("commitlog_sync").is_none_or(|mode| mode == "periodic")
        && !user.contains_key("commitlog_sync_period_in_ms")
    {
        set("commitlog_sync_period", json!("10000ms"));
    }
    set("disk_failure_policy", json!("stop"));
    set("internode_compression", json!("dc"));
    if pins.authentication {
        set("authorizer", json!("CassandraAuthorizer"));
    }
    if let Start::Found { allocation_factor } | Start::Join { allocation_factor, .. } = start {
        set("allocate_tokens_for_local_replication_factor", json!(allocation_factor));
    }

    // Cassandra links each segment into this directory, which a link cannot leave its filesystem for.
    if pod.has_commit_log_volume {
        set("cdc_raw_directory", json!(format!("{}/cdc_raw", mounts::COMMIT_LOG)));
    }
    user.iter().for_each(|(key, value)| set(key, value.clone()));
    let audit_bytes =
        volume::total_bytes(Path::new(mounts::DATA)).map_or(MOST_AUDIT_BYTES, |all| MOST_AUDIT_BYTES.min(all / 10));
    set(AUDIT, layered([Some(&json!({"max_log_size": audit_bytes})), user.get(AUDIT)]));

    for (key, value) in &pins.settings {
        set(key, value.parse::<u32>().ok().filter(|_| key == "num_tokens").map_or_else(|| json!(value), Value::from));
    }
    node.cluster.cluster_name().into_iter().for_each(|name| set("cluster_name", json!(name)));
    set("authenticator", json!(if pins.authentication { "PasswordAuthenticator" } else { "AllowAllAuthenticator" }));
    set("auto_bootstrap", json!(start.bootstraps()));
    set("endpoint_snitch", json!("GossipingPropertyFileSnitch"));
    set("listen_address", json!(pod.address));
    // The wildcard lets `kubectl port-forward` and tools in the pod connect.
    set("rpc_address", json!(if pod.address.is_ipv4() { "0.0.0.0" } else { "::" }));
    set("broadcast_rpc_address", json!(pod.address));
    set("commitlog_directory", json!(commit_log_directory(pod)));
    let provider = "org.apache.cassandra.locator.SimpleSeedProvider";
    set("seed_provider", json!([{"class_name": provider, "parameters": [{"seeds": seeds.join(",")}]}]));
    if *encryption != Encryption::Off {
        let ours = json!({
            "internode_encryption": if *encryption >= Encryption::Sent { "all" } else { "none" },
            "optional": *encryption < Encryption::Required,
            "require_client_auth": true,
        });
        take_over(&mut yaml, "server_encryption_options", &ours);
    }
    if uses_client_tls(pod, node.offers_client_tls) {
        let ours = json!({"enabled": true, "optional": !pod.config.client_tls || pod.config.allow_plain_clients});
        take_over(&mut yaml, "client_encryption_options", &ours);
    }
    yaml
}

/// Puts `ours` and our certificates into a section, and leaves the user only what cannot undo them.
fn take_over(yaml: &mut Map<String, Value>, section: &str, ours: &Value) {
    let is_ours = |name: &str| TLS_KEYS.contains(&name) || ours.get(name).is_some();
    // Cassandra reads a dotted key after the section.
    yaml.retain(|key, _| {
        let mut parts = key.split('.');
        parts.next() != Some(section) || !parts.next().is_some_and(is_ours)
    });
    let mut theirs = yaml.remove(section).unwrap_or_default();
    theirs
        .as_object_mut()
        .into_iter()
        .for_each(|options| options.retain(|name, _| !name.split('.').take(1).any(is_ours)));
    yaml.insert(section.to_owned(), layered([Some(&theirs), Some(&stores(&Keystore::cassandra())), Some(ours)]));
}

/// The roster follows the newest spec, and a pod that has yet to get that may have a certificate of the user's.
pub fn uses_client_tls(pod: &Pod, is_offered: bool) -> bool {
    let is_own = |(key, value): (&String, &Value)| {
        key == "client_encryption_options.enabled"
            || (key == "client_encryption_options" && value.get("enabled").is_some())
    };
    pod.config.client_tls || (is_offered && !pod.config.cassandra_yaml.iter().any(is_own))
}

pub fn stores(files: &Keystore) -> Value {
    json!({
        "ssl_context_factory": {"class_name": "org.apache.cassandra.security.PEMBasedSslContextFactory"},
        "keystore": files.file(keystore::BOTH),
        "truststore": files.file(keystore::AUTHORITIES),
    })
}

/// One map of options, in which the later layers win.
pub fn layered<const N: usize>(layers: [Option<&Value>; N]) -> Value {
    let entries = layers.into_iter().flatten().filter_map(Value::as_object).flatten();
    entries.map(|(key, value)| (key.clone(), value.clone())).collect()
}

fn rack_properties(pod: &Pod) -> String {
    properties(&[("dc", &pod.config.datacenter), ("rack", &pod.config.rack)])
}

fn jolokia_properties(user: &str, password: &str) -> String {
    properties(&[
        ("host", &Ipv4Addr::LOCALHOST.to_string()),
        ("port", &JOLOKIA_PORT.to_string()),
        ("user", user),
        ("password", password),
        // With the default of one thread, a decommission would block every question about it.
        ("executor", "cached"),
        ("discoveryEnabled", "false"),
        ("historyMaxEntries", "0"),
    ])
}

fn properties(entries: &[(&str, &str)]) -> String {
    let line = |(key, value): &(&str, &str)| {
        format!("{key}={}\n", escape(value, |c| c.is_ascii_alphanumeric() || "-_.".contains(c)))
    };
    entries.iter().map(line).collect()
}

/// Writes every character that is not `plain` as `\uXXXX`, which Java properties and YAML both read.
fn escape(text: &str, plain: impl Fn(char) -> bool) -> String {
    let mut escaped = String::new();
    for c in text.chars() {
        if plain(c) {
            escaped.push(c);
        } else {
            escaped.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use ringwright_vocabulary::{Pins, Uid};

    use super::*;
    use ringwright_pod::NodeConfig;

    fn pod(yaml: Value) -> Pod {
        let config = NodeConfig {
            datacenter: "Zürich 1".into(),
            rack: "a\\\nprefer_local".into(),
            cassandra_yaml: serde_json::from_value(yaml).unwrap(),
            ..NodeConfig::default()
        };
        Pod::with(config)
    }

    fn text(pod: &Pod, start: &Start, encryption: Encryption) -> Value {
        let mut pins = Pins::new("5.0", true);
        pins.settings.extend([("cluster_name".into(), "007".into()), ("num_tokens".into(), "16".into())]);
        let (cluster, seeds) = (&Identity::new(Uid::new("c"), pins), &[seed("fd00::8".parse().unwrap())]);
        let yaml = cassandra_yaml(pod, &Node { cluster, start, seeds, encryption, offers_client_tls: true });
        let text = &files(pod, yaml).unwrap()["cassandra.yaml"];
        assert!(text.is_ascii());
        serde_json::from_str(text).unwrap()
    }

    fn written(user: Value, start: &Start) -> Value {
        text(&pod(user), start, Encryption::Off)
    }

    #[test]
    fn clients_are_offered_tls_unless_it_is_demanded_or_the_users_own() {
        let options = |user, client_tls| {
            let mut pod = pod(json!({"client_encryption_options": user}));
            pod.config.client_tls = client_tls;
            let options = text(&pod, &Start::Member, Encryption::Off)["client_encryption_options"].take();
            json!([options["enabled"], options["optional"], options["keystore"] == "theirs"])
        };
        assert_eq!(options(json!({}), false), json!([true, true, false]));
        assert_eq!(options(json!({}), true), json!([true, false, false]));
        assert_eq!(options(json!({"enabled": true, "keystore": "theirs"}), false), json!([true, null, true]));
    }

    #[test]
    fn no_entry_of_the_users_undoes_tls_between_nodes() {
        let user = json!({
            "server_encryption_options": {"require_endpoint_verification": true, "protocol": "TLSv1.3"},
            "server_encryption_options.optional": true,
            "server_encryption_options.require_client_auth": false,
            "server_encryption_options.ssl_context_factory.class_name": "Theirs",
            "server_encryption_options.cipher_suites": ["theirs"],
        });
        let yaml = text(&pod(user), &Start::Member, Encryption::Required);
        let dotted = yaml.as_object().unwrap().keys().filter(|key| key.contains('.'));
        assert!(dotted.eq(["server_encryption_options.cipher_suites"]));
        let options = &yaml["server_encryption_options"];
        assert!(options["protocol"] == "TLSv1.3" && options["require_endpoint_verification"].is_null());
    }

    #[test]
    fn changes_stay_beside_the_commit_log_and_the_audit_log_is_bounded() {
        let yaml = written(json!({"cdc_enabled": true, AUDIT: {"enabled": true}}), &Start::Member);
        assert_eq!(yaml["cdc_raw_directory"], "/var/lib/cassandra-commitlog/cdc_raw");
        assert!(yaml[AUDIT]["enabled"] == true && yaml[AUDIT]["max_log_size"].is_u64());
        assert_eq!(written(json!({AUDIT: {"max_log_size": 7}}), &Start::Member)[AUDIT]["max_log_size"], 7);
    }

    #[test]
    fn only_a_join_bootstraps_whatever_the_user_says() {
        let join = Start::Join { seeds: Vec::new(), allocation_factor: 2 };
        assert_eq!(written(json!({"auto_bootstrap": false}), &join)["auto_bootstrap"], true);
        assert_eq!(written(json!({"auto_bootstrap": true}), &Start::Member)["auto_bootstrap"], false);
    }

    #[test]
    fn pinned_values_win_and_text_stays_text() {
        let yaml = written(json!({"num_tokens": 4, "note": "a: \"b\"\u{85}😀"}), &Start::Member);
        assert_eq!((&yaml["num_tokens"], &yaml["cluster_name"]), (&json!(16), &json!("007")));
        assert_eq!(yaml["note"], "a: \"b\"\u{85}😀");
        assert_eq!(yaml["seed_provider"][0]["parameters"][0]["seeds"], "[fd00::8]:7000");
        assert_eq!(rack_properties(&pod(json!({}))), "dc=Z\\u00fcrich\\u00201\nrack=a\\u005c\\u000aprefer_local\n");
    }

    #[test]
    fn a_users_file_replaces_a_default_but_not_the_topology_or_anything_outside() {
        let with = |name: &str| {
            let mut pod = pod(json!({}));
            pod.config.files.insert(name.to_owned(), "theirs".to_owned());
            files(&pod, Map::new()).map(|files| files[name] == "theirs").ok()
        };
        assert_eq!([with("logback.xml"), with("commitlog_archiving.properties")], [Some(true); 2]);
        assert_eq!([with("cassandra.yaml"), with("cassandra-rackdc.properties")], [Some(false); 2]);
        assert_eq!([with("../ringwright-launcher"), with("..")], [None; 2]);
    }

    #[test]
    fn each_stage_of_tls_sends_only_what_its_neighbours_accept_and_keeps_the_users_ciphers() {
        let options = |stage| {
            let pod = pod(json!({"server_encryption_options": {"cipher_suites": ["x"]}}));
            let options = &text(&pod, &Start::Member, stage)["server_encryption_options"];
            assert_eq!(options["cipher_suites"], json!(["x"]));
            json!([options["internode_encryption"], options["optional"]])
        };
        assert_eq!(
            [Encryption::Off, Encryption::Accepted, Encryption::Sent, Encryption::Required].map(options),
            [json!([null, null]), json!(["none", true]), json!(["all", true]), json!(["all", false])]
        );
    }

    #[test]
    fn the_default_sync_period_gives_way_to_settings_that_exclude_it() {
        for user in [json!({"commitlog_sync": "batch"}), json!({"commitlog_sync_period_in_ms": 5000})] {
            assert_eq!(written(user, &Start::Member).get("commitlog_sync_period"), None);
        }
        assert_eq!(written(json!({}), &Start::Member)["commitlog_sync_period"], "10000ms");
    }
}

//! The text of Cassandra's configuration files.

use std::{collections::BTreeMap, net::SocketAddr};

use anyhow::{Result, ensure};
use ringwright_planner::{
    Encryption, Pins,
    launch::{JOLOKIA_PORT, Start, mounts},
};
use serde_json::{Map, Value, json};

use crate::{
    keystore::{self, Keystore},
    pod::Pod,
};

const STORAGE_PORT: u16 = 7000;

const PROMETHEUS_RULES: &str = include_str!("prometheus.yaml");

pub const LOGBACK: &str = r#"<configuration>
  <appender name="out" class="ch.qos.logback.core.ConsoleAppender">
    <encoder><pattern>%-5level %date{ISO8601} [%thread] %logger{0}: %msg%n</pattern></encoder>
  </appender>
  <root level="INFO"><appender-ref ref="out"/></root>
</configuration>
"#;

/// Every file of the configuration directory but Jolokia's. The user's replace our defaults, but never those that
/// safety depends on.
pub fn files(
    pod: &Pod,
    pins: &Pins,
    start: &Start,
    seeds: &[String],
    encryption: Encryption,
) -> Result<BTreeMap<String, String>> {
    let mut files = BTreeMap::from([("logback.xml".to_owned(), LOGBACK.to_owned())]);
    if pod.config.prometheus {
        files.insert("prometheus.rules".to_owned(), PROMETHEUS_RULES.to_owned());
    }
    for (name, text) in &pod.config.files {
        ensure!(!name.contains('/') && !["", ".", "..", "triggers"].contains(&&**name), "{name:?} cannot name a file");
        files.insert(name.clone(), text.clone());
    }
    files.insert("cassandra.yaml".to_owned(), cassandra_yaml(pod, pins, start, seeds, encryption));
    files.insert("cassandra-rackdc.properties".to_owned(), rack_properties(pod));
    Ok(files)
}

pub fn commit_log_directory(pod: &Pod) -> String {
    format!("{}/commitlog", if pod.has_commit_log_volume { mounts::COMMIT_LOG } else { mounts::DATA })
}

pub fn seed(address: std::net::IpAddr) -> String {
    SocketAddr::new(address, STORAGE_PORT).to_string()
}

/// Defaults, then the user's settings, then those that safety depends on. JSON is YAML, and keeps text as text.
fn cassandra_yaml(pod: &Pod, pins: &Pins, start: &Start, seeds: &[String], encryption: Encryption) -> String {
    let user = &pod.config.cassandra_yaml;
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

    user.iter().for_each(|(key, value)| set(key, value.clone()));

    for (key, value) in &pins.settings {
        set(key, value.parse::<u32>().ok().filter(|_| key == "num_tokens").map_or_else(|| json!(value), Value::from));
    }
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
    if encryption != Encryption::Off {
        let ours = json!({
            "internode_encryption": if encryption >= Encryption::Sent { "all" } else { "none" },
            "optional": encryption < Encryption::Required,
            "require_client_auth": true,
        });
        set("server_encryption_options", encryption_options(user.get("server_encryption_options"), ours));
    }
    if pod.config.client_tls {
        let ours = json!({"enabled": true, "optional": pod.config.allow_plain_clients});
        set("client_encryption_options", encryption_options(user.get("client_encryption_options"), ours));
    }
    // YAML allows fewer characters in a file than JSON does.
    escape(&format!("{:#}\n", Value::Object(yaml)), |c| c == '\n' || (' '..='~').contains(&c))
}

/// The user's options, such as ciphers, under ours.
fn encryption_options(user: Option<&Value>, ours: Value) -> Value {
    let files = Keystore::cassandra();
    let stores = json!({
        "ssl_context_factory": {"class_name": "org.apache.cassandra.security.PEMBasedSslContextFactory"},
        "keystore": files.file(keystore::BOTH),
        "truststore": files.file(keystore::AUTHORITIES),
    });
    let layers = user.into_iter().chain([&stores, &ours]).filter_map(Value::as_object);
    layers.flatten().map(|(key, value)| (key.clone(), value.clone())).collect()
}

fn rack_properties(pod: &Pod) -> String {
    properties(&[("dc", &pod.config.datacenter), ("rack", &pod.config.rack)])
}

pub fn jolokia_properties(pod: &Pod, user: &str, password: &str) -> String {
    properties(&[
        ("host", &pod.address.to_string()),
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
    use ringwright_planner::Uid;

    use super::*;
    use crate::pod::NodeConfig;

    fn pod(yaml: Value) -> Pod {
        let config = NodeConfig {
            datacenter: "Zürich 1".into(),
            rack: "a\\\nprefer_local".into(),
            cassandra_yaml: serde_json::from_value(yaml).unwrap(),
            ..NodeConfig::default()
        };
        Pod {
            uid: Uid::new("p"),
            name: "p".into(),
            address: "fd00::7".parse().unwrap(),
            has_commit_log_volume: true,
            config,
        }
    }

    fn written(user: Value, start: &Start) -> Value {
        let mut pins = Pins::new("5.0", true);
        pins.settings.extend([("cluster_name".into(), "007".into()), ("num_tokens".into(), "16".into())]);
        let text = cassandra_yaml(&pod(user), &pins, start, &[seed("fd00::8".parse().unwrap())], Encryption::Off);
        assert!(text.is_ascii());
        serde_json::from_str(&text).unwrap()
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
            files(&pod, &Pins::new("5.0", true), &Start::Member, &[], Encryption::Off)
                .map(|files| files[name] == "theirs")
                .ok()
        };
        assert_eq!([with("logback.xml"), with("commitlog_archiving.properties")], [Some(true); 2]);
        assert_eq!([with("cassandra.yaml"), with("cassandra-rackdc.properties")], [Some(false); 2]);
        assert_eq!([with("../ringwright-launcher"), with("..")], [None; 2]);
    }

    #[test]
    fn each_stage_of_tls_sends_only_what_its_neighbours_accept_and_keeps_the_users_ciphers() {
        let options = |stage| {
            let pod = pod(json!({"server_encryption_options": {"cipher_suites": ["x"]}}));
            let text = cassandra_yaml(&pod, &Pins::new("5.0", true), &Start::Member, &[], stage);
            let options = &serde_json::from_str::<Value>(&text).unwrap()["server_encryption_options"];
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

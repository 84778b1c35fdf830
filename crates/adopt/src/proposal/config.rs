//! Carries a node's settings over: its `cassandra.yaml`, corrected by what it really runs with, and its JVM's.

use ringwright_api::is_managed_setting;
use ringwright_api::json::items;
use ringwright_pod::{mounts::DATA, refused_option};
use serde_json::{Map, Value, json};

use super::{
    Findings,
    racks::{Member, Rack},
    volumes::{Layout, Place},
};
use crate::objects::{name, text};

/// These hold for the whole cluster, and are taken from the node itself.
const FIXED: [&str; 3] = ["num_tokens", "partitioner", "storage_compatibility_mode"];
/// The launcher gives these itself, by how they begin.
const OUR_OPTIONS: [&str; 3] = ["-Dcassandra.jmx.", "-XX:+HeapDumpOnOutOfMemoryError", "-XX:OnOutOfMemoryError"];

/// The rack's `config`, and the Secrets and ConfigMaps that it needs mounted.
pub(super) fn carry<'a>(
    rack: &Rack,
    member: &Member<'a>,
    layout: &Layout,
    keeps_java: bool,
    findings: &mut Findings,
) -> (Value, Vec<(&'a Value, &'a Value)>) {
    let mut yaml = member.node.yaml.clone();
    yaml.retain(|key, value| {
        !value.is_null() && !is_managed_setting(key) && !FIXED.contains(&&**key) && key != "saved_caches_directory"
    });
    follow_the_node(member, &mut yaml);
    for (key, folder) in [("hints_directory", "hints"), ("cdc_raw_directory", "cdc_raw")] {
        yaml.remove(key);
        match layout.moved(rack, member, member.setting(key)) {
            _ if folder == "cdc_raw" && member.setting("cdc_enabled") != "true" => {}
            Some(path) if path == format!("{DATA}/{folder}") => {}
            Some(path) => drop(yaml.insert(key.to_owned(), json!(path))),
            None => findings.note(format!("what is in {key} is on no claim that is kept, and stays behind")),
        }
    }
    if member.has_passwords() {
        // Ours would be CassandraAuthorizer, and roles with no grants would be locked out.
        yaml.entry("authorizer").or_insert(json!("AllowAllAuthorizer"));
    } else {
        // It would let every role do anything once passwords are turned on.
        yaml.remove("authorizer");
    }
    let mounts = key_stores(member, &mut yaml, findings);
    (json!({"cassandraYaml": yaml, "jvm": jvm(member, keeps_java, findings)}), mounts)
}

/// The file may have changed since the start, and a node does not start without the settings that its files were written with.
fn follow_the_node(member: &Member, yaml: &mut Map<String, Value>) {
    for (key, value) in yaml.iter_mut().filter(|(_, value)| value.is_boolean()) {
        *value = member.setting(key).parse().map_or_else(|_| value.take(), Value::Bool);
    }
    if member.setting("uuid_sstable_identifiers_enabled") == "true" {
        yaml.remove("enable_uuid_sstable_identifiers");
        yaml.insert("uuid_sstable_identifiers_enabled".to_owned(), json!(true));
    }
    let format = member.setting("sstable.selected_format");
    if !["", "big"].contains(&format) {
        ringwright_api::merge(yaml.entry("sstable").or_insert(Value::Null), &json!({"selected_format": format}));
    }
}

/// Keeps the encryption options that are in use, and returns the mount and the volume of each store that they name.
fn key_stores<'a>(
    member: &Member<'a>,
    yaml: &mut Map<String, Value>,
    findings: &mut Findings,
) -> Vec<(&'a Value, &'a Value)> {
    let mut mounts = Vec::new();
    let switches = [
        ("server_encryption_options", "internode_encryption", "none"),
        ("client_encryption_options", "enabled", "false"),
    ];
    for (section, switch, off) in switches {
        let store = |name: &str| yaml.get(section).and_then(|options| options[name].as_str());
        // With a key store that exists, a node that has TLS disabled still takes it from clients, unless told not to.
        let is_offered = switch == "enabled"
            && yaml.get(section).is_some_and(|options| options["optional"] != false)
            && store("keystore").is_some_and(|path| lasting_mount(member, path).is_some());
        let is_optional = switch == "enabled" && member.setting(&format!("{section}.optional")) == "true";
        if ["", off].contains(&member.setting(&format!("{section}.{switch}"))) && !is_offered && !is_optional {
            yaml.retain(|key, _| !key.starts_with(section));
            continue;
        }
        findings.note(format!("{section} is kept, so its passwords are in the manifest and in a ConfigMap"));
        for path in ["keystore", "outbound_keystore", "truststore"].into_iter().filter_map(store) {
            match lasting_mount(member, path) {
                Some(mount) => mounts.extend(Some(mount).filter(|mount| !mounts.contains(mount))),
                None => findings.refuse(format!(
                    "the key store {path} of {} would go with its pod; mount it from a Secret first",
                    name(member.pod)
                )),
            }
        }
    }
    mounts
}

/// The mount and the volume that hold `path`, if another pod can have them too.
fn lasting_mount<'a>(member: &Member<'a>, path: &str) -> Option<(&'a Value, &'a Value)> {
    let place = Place::of(member, path)?;
    let volume = items(&member.pod["spec"]["volumes"]).iter().find(|volume| volume["name"] == place.volume())?;
    ["secret", "configMap", "projected", "csi"]
        .iter()
        .any(|kind| volume[kind].is_object())
        .then_some((place.mount, volume))
}

/// Another Java may not know an option of this one.
fn jvm(member: &Member, keeps_java: bool, findings: &mut Findings) -> Value {
    let arguments = || member.node.arguments.iter().map(String::as_str);
    let is_kept = |option: &&str| {
        (option.starts_with("-Dcassandra.")
            || (keeps_java && (option.starts_with("-XX:") || option.starts_with("-Xmn"))))
            && !option.contains('/')
            && refused_option(option).is_none()
            && !OUR_OPTIONS.iter().any(|ours| option.starts_with(ours))
    };
    for agent in arguments()
        .filter_map(|option| option.strip_prefix("-javaagent:")?.split('=').next())
        .filter(|jar| !jar.contains("jamm"))
    {
        findings.note(format!("the Java agent {agent} is left out; spec.prometheus serves metrics"));
    }
    if !keeps_java {
        findings.note(format!(
            "the image {} is replaced, so of the JVM's options only the heap and Cassandra's properties are kept",
            text(&member.container()["image"])
        ));
    }
    let heap = arguments().rev().find_map(|option| option.strip_prefix("-Xmx")).map(|size| {
        let size = size.to_uppercase();
        if size.ends_with(['K', 'M', 'G']) { format!("{size}i") } else { size }
    });
    let options: Vec<_> = arguments().filter(is_kept).collect();
    json!({"heap": heap, "options": (!options.is_empty()).then_some(options)})
}

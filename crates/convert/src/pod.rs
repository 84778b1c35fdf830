//! What the three operators' pods have in common: resources, placement by labels, and mounts.

use std::collections::BTreeSet;

use ringwright_api::json::items;
use serde_json::{Map, Value, json};

use crate::{
    draft::{Rack, put},
    field::Field,
    note::{Log, NoteKind::Check, quoted},
    probe,
};

pub(crate) const ZONE: &str = "topology.kubernetes.io/zone";
const OLD_TOPOLOGY: &str = "failure-domain.beta.kubernetes.io/";
const LOG_DIRECTORY: &str = "/var/log/cassandra";

/// Our form of a container's `resources`.
pub(crate) fn resources(mut old: Field<'_>) -> Value {
    let mut resources = Value::Null;
    for kind in ["requests", "limits"] {
        let amounts = old.take(kind).entries().into_iter();
        let amounts: Map<_, _> =
            amounts.filter_map(|(name, mut amount)| Some((name, amount.scalar()?.into()))).collect();
        put(&mut resources, kind, amounts);
    }
    old.take("claims").leave(Check, "left out: set it on the `cassandra` container of spec.podTemplate");
    resources
}

/// Keeps the rack on workers with all of these labels.
pub(crate) fn select_workers(mut labels: Map<String, Value>, log: &Log, rack: &mut Rack) {
    if labels.keys().any(|key| key.starts_with(OLD_TOPOLOGY)) {
        let advice = "if the workers lack them, use the rack's `zone` and topology.kubernetes.io/region";
        log.note(Check, "", &format!("the deprecated {OLD_TOPOLOGY}* labels are kept in nodeSelector; {advice}"));
    }
    if rack.zone.is_none()
        && let Some(Value::String(zone)) = labels.remove(ZONE)
    {
        rack.zone = Some(zone);
    }
    rack.set_pod("nodeSelector", labels);
}

/// Gives the Cassandra container these variables.
pub(crate) fn carry_env(mut env: Field<'_>, rack: &mut Rack) {
    const FOR_SCRIPTS: [&str; 6] = ["CASSANDRA_", "HEAP_NEWSIZE", "JVM_", "LOCAL_JMX", "MAX_HEAP_SIZE", "MGMT_API_"];
    let variables = env.items().into_iter().map(|mut variable| {
        let name = variable.peek()["name"].as_str().unwrap_or_default();
        // Those that validation knows to do nothing are left out later, with its advice.
        if FOR_SCRIPTS.iter().any(|start| name.starts_with(start)) && probe::accepts_variable(name) {
            variable.note(
                Check,
                &format!("{} is kept, but no start-up script reads it now; use spec.config", quoted(name)),
            );
        }
        variable.map()
    });
    rack.set_container("env", variables.collect::<Vec<_>>());
}

/// The names in a list of `{name: …}`.
pub(crate) fn secret_names(references: Vec<Field<'_>>) -> Vec<String> {
    references.into_iter().filter_map(|mut reference| reference.take("name").text()).collect()
}

fn mounts(pod: &mut Value) -> impl Iterator<Item = &mut Value> {
    let lists = pod.as_object_mut().into_iter().flatten();
    let containers = lists.filter(|(key, _)| ["containers", "initContainers"].contains(&key.as_str()));
    let containers = containers.filter_map(|(_, list)| list.as_array_mut()).flatten();
    containers.filter_map(|container| container.get_mut("volumeMounts")?.as_array_mut()).flatten()
}

/// Makes the user's containers mount `new` where they mounted `old`.
pub(crate) fn rename_volume(rack: &mut Rack, old: &str, new: &str) {
    let pod = rack.settings.pointer_mut("/podTemplate/spec");
    pod.into_iter().flat_map(mounts).filter(|mount| mount["name"] == old).for_each(|mount| put(mount, "name", new));
}

/// Our pod has `runAsNonRoot`, under which a container that the old one ran as root would not start.
fn allow_root(rack: &mut Rack, log: &Log) {
    let allow = |holder: &mut Value| {
        if holder["securityContext"]["runAsUser"] == 0 && holder["securityContext"]["runAsNonRoot"].is_null() {
            let message = "runAsUser 0 is kept, with runAsNonRoot off; such a pod is not `restricted`";
            log.note(Check, "", message);
            put(holder, "securityContext.runAsNonRoot", false);
        }
    };
    let Some(pod) = rack.settings.pointer_mut("/podTemplate/spec") else { return };
    allow(pod);
    for list in ["containers", "initContainers"] {
        pod.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten().for_each(allow);
    }
}

/// Supplies what the old operator's pod had and ours has not. `domain` is in the names of that operator's labels.
pub(crate) fn finish(rack: &mut Rack, domain: &str, log: &Log) {
    allow_root(rack, log);
    let mut pod = rack.settings["podTemplate"]["spec"].clone();
    if pod.to_string().contains(domain) {
        let message = format!(
            "the pod template refers to {domain} labels; ours are ringwright.dev/cluster, /datacenter and /rack"
        );
        log.note(Check, "", &message);
    }
    let claims = rack.settings["storage"]["volumes"].clone();
    let declared = items(&pod["volumes"]).iter().chain(items(&claims)).filter_map(|volume| volume["name"].as_str());
    let mut declared: BTreeSet<_> = declared.chain(["data"]).map(str::to_owned).collect();
    let is_for_logs = |mount: &Value| mount["mountPath"].as_str().is_some_and(|path| path.starts_with(LOG_DIRECTORY));
    let main = items(&pod["containers"]).iter().filter(|container| container["name"] == "cassandra");
    let has_log_directory = main.flat_map(|main| items(&main["volumeMounts"])).chain(items(&claims)).any(is_for_logs);

    let mut expects_logs = has_log_directory;
    for mount in mounts(&mut pod) {
        expects_logs |= is_for_logs(mount);
        if let Some(name) = mount["name"].as_str().filter(|name| declared.insert((*name).to_owned())) {
            log.note(
                Check,
                "",
                &format!("a container mounts the old operator's volume {}, which is now empty", quoted(name)),
            );
            rack.set_pod("volumes", json!([{"name": name, "emptyDir": {}}]));
        }
    }
    if expects_logs {
        let advice = "to get files there, put a logback.xml in spec.config.files";
        log.note(Check, "", &format!("Cassandra now logs to standard output, not to {LOG_DIRECTORY}; {advice}"));
    }
    // Our root file system is read-only.
    if !has_log_directory && rack.settings["config"].to_string().contains(LOG_DIRECTORY) {
        let message = format!("the configuration writes to {LOG_DIRECTORY}, so an emptyDir is mounted there");
        log.note(crate::NoteKind::Default, "", &message);
        rack.mount("cassandra-logs", json!({"emptyDir": {}}), LOG_DIRECTORY);
    }
}

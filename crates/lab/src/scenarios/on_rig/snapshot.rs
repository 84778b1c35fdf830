//! The objects, ring and status of a cluster, with times and IDs blanked out so that two runs can be compared.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
    sync::PoisonError,
};

use anyhow::Result;
use k8s_openapi::{
    api::{
        apps::v1::StatefulSet,
        core::v1::{ConfigMap, PersistentVolumeClaim, Pod, Secret, Service},
        policy::v1::PodDisruptionBudget,
    },
    jiff::Timestamp,
};
use kube::{ResourceExt, api::ListParams};
use ringwright_api::{CassandraCluster, CassandraTask};
use ringwright_planner::HostId;
use serde_json::{Value, json};

use crate::{handle::Handle, rig::cassandra::Cassandra};

/// Every value, by its path.
pub type Snapshot = BTreeMap<String, String>;

/// Counters of how often something was written or tried, and Kubernetes' own bookkeeping. The sets of tables depend on
/// tokens, and the status has what follows from them.
const UNCOMPARED: [&str; 6] = ["resourceVersion", "managedFields", "generation", "lastCall", "lastSet", "sets"];
/// These differ from run to run, but must be set in both or in neither.
const BLANKED: [&str; 17] = [
    "began",
    "from",
    "containerID",
    "logins.json",
    "ca.crt",
    "tls.crt",
    "tls.key",
    "issuer.crt",
    "issuer.key",
    "revision",
    "first-role.json",
    "tag",
    "started",
    "lastStart",
    "created",
    "run",
    "password",
];

pub async fn take(cluster: &Handle, cassandra: &Cassandra) -> Result<Snapshot> {
    let mut all = json!({
        "resource": list::<CassandraCluster>(cluster).await?,
        "statefulSets": list::<StatefulSet>(cluster).await?,
        "pods": list::<Pod>(cluster).await?,
        "claims": list::<PersistentVolumeClaim>(cluster).await?,
        "configMaps": list::<ConfigMap>(cluster).await?,
        "services": list::<Service>(cluster).await?,
        "budgets": list::<PodDisruptionBudget>(cluster).await?,
        "tasks": list::<CassandraTask>(cluster).await?,
        "secrets": list::<Secret>(cluster).await?,
    });
    let has_passwords = cluster.manifest["spec"]["authentication"]["enabled"] != false;
    if has_passwords {
        let superuser = cluster.superuser().await?;
        let only_superuser =
            BTreeMap::from([(superuser.username().to_owned(), superuser.expose_password().to_owned())]);
        all["onlyTheSecretLogsIn"] =
            json!(*cassandra.logins.lock().unwrap_or_else(PoisonError::into_inner) == only_superuser);
        let history =
            cluster.api::<Secret>().get(&format!("{}-logins", cluster.name())).await?.data.unwrap_or_default();
        let history: Value = serde_json::from_slice(history.get("logins.json").map_or(&[], |text| &text.0))?;
        all["loginsKept"] = json!(history["logins"].as_array().map(Vec::len));
    }
    all["roles"] = json!(*cassandra.roles());
    let hash = cassandra.roles().0.get("checkout").and_then(|role| role.hash.clone());
    if let Some(hash) = hash {
        all["roleLogsIn"] = json!(cluster.credentials("checkout-login").await?.has_hash(&hash));
    }
    all["store"] = cassandra.store().summary();
    let nodes = cassandra.nodes();
    all["keyspaces"] = json!(nodes.ring.keyspaces);
    all["unfinished"] = json!(nodes.unfinished_work(has_passwords, true));
    for (slot, site) in &nodes.sites {
        let state = site.disk.host.and_then(|host| nodes.ring.entries.get(&host)).map(|entry| entry.state);
        let process = site.process.as_ref().map(|process| format!("{:?}, TLS {}", process.phase, process.encryption));
        // Each try at the one before a restore has a name of its own.
        let snapshots: BTreeSet<_> =
            site.disk.snapshots.iter().map(|tag| if tag.starts_with("before-restore-") { "" } else { tag }).collect();
        all["ring"][slot.to_string()] =
            json!({"state": state, "process": process, "volume": site.disk.volume, "snapshots": snapshots.len()});
    }
    all["owners"] = json!(nodes.ring.size());

    let mut snapshot = Snapshot::new();
    flatten(&all, "", &cluster.namespace, &mut snapshot);
    Ok(snapshot)
}

async fn list<K>(cluster: &Handle) -> Result<Value>
where
    K: kube::Resource<DynamicType = (), Scope = k8s_openapi::NamespaceResourceScope>,
    K: Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned,
{
    Ok(cluster
        .api::<K>()
        .list(&ListParams::default())
        .await?
        .iter()
        .map(|object| (object.name_any(), json!(object)))
        .collect())
}

fn flatten(value: &Value, path: &str, namespace: &str, into: &mut Snapshot) {
    let key = path.rsplit('/').next().unwrap_or_default();
    match value {
        _ if UNCOMPARED.contains(&key)
            || ((path.starts_with("/statefulSets") || path.starts_with("/budgets")) && key == "status") => {}
        // These have the namespace in them, in Base64.
        _ if path.starts_with("/secrets") && ["hosts", "serverName"].contains(&key) => {
            drop(into.insert(path.to_owned(), "set".to_owned()))
        }
        _ if BLANKED.contains(&key) && !value.is_null() => drop(into.insert(path.to_owned(), "set".to_owned())),
        Value::Object(fields) => {
            fields.iter().for_each(|(name, field)| flatten(field, &format!("{path}/{name}"), namespace, into))
        }
        // The StatefulSet controller lists a pod's claims in no fixed order.
        Value::Array(items) if key == "volumes" => {
            items.iter().for_each(|item| flatten(item, &format!("{path}/{}", item["name"]), namespace, into));
        }
        Value::Array(items) => items
            .iter()
            .enumerate()
            .for_each(|(index, item)| flatten(item, &format!("{path}/{index}"), namespace, into)),
        Value::String(text) => match serde_json::from_str::<Value>(text) {
            // A member in a new pod gets this ticket only if the operator looks before the roster has reached that pod.
            Ok(document) if document["grant"]["to"] == "return" => {}
            Ok(document) if document.is_object() => flatten(&document, path, namespace, into),
            _ => {
                let varies = text.parse::<HostId>().is_ok()
                    || text.parse::<IpAddr>().is_ok()
                    || text.parse::<Timestamp>().is_ok();
                into.insert(
                    path.to_owned(),
                    if varies { "set".to_owned() } else { without_hosts(&text.replace(namespace, "NAMESPACE")) },
                );
            }
        },
        other => drop(into.insert(path.to_owned(), other.to_string())),
    }
}

/// A backup's ID is one too.
fn has_time(word: &str) -> bool {
    word.trim_matches(|c: char| !c.is_ascii_digit() && c != 'Z').parse::<Timestamp>().is_ok()
}

fn without_hosts(text: &str) -> String {
    text.split([' ', '\n'])
        .map(|word| {
            if word.parse::<HostId>().is_ok() {
                "HOST"
            } else if has_time(word) {
                "TIME"
            } else {
                word
            }
        })
        .collect::<Vec<_>>()
        .join(" ")
}

/// The first few values that differ.
pub fn differences(expected: &Snapshot, found: &Snapshot) -> Vec<String> {
    let paths = expected.keys().chain(found.keys().filter(|path| !expected.contains_key(*path)));
    let differing = paths.filter(|path| expected.get(*path) != found.get(*path));
    differing.take(8).map(|path| format!("{path}: {:?} instead of {:?}", found.get(path), expected.get(path))).collect()
}

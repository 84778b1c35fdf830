//! Pure functions from a resource to the Kubernetes objects that are made for it.

mod inherited;
mod metadata;
mod rack;
mod services;

use std::collections::BTreeMap;

use k8s_openapi::{
    api::{
        core::v1::ConfigMap,
        networking::v1::NetworkPolicy,
        policy::v1::{PodDisruptionBudget, PodDisruptionBudgetSpec},
    },
    apimachinery::pkg::{apis::meta::v1::LabelSelector, util::intstr::IntOrString},
};
use ringwright_api::names;
use ringwright_planner::Slot;
use ringwright_pod::{CQL_PORT, INTERNODE_PORT, Roster};
use serde_json::json;

use self::metadata::metadata;
pub(crate) use self::{
    inherited::{former_template, mount_name},
    metadata::{MANAGED_BY, lasting_metadata},
    rack::{
        config, has_other_launcher, launcher_hash, previous_template, stateful_set, storage_of, template_of,
        with_launcher, with_template,
    },
    services::{service_patch, services},
};
use crate::{Error, cluster::Cluster};

pub(crate) fn roster(cluster: &Cluster, roster: &Roster) -> ConfigMap {
    let names = cluster.names();
    let line = |slot: &Slot| {
        format!("{}.{}.{}.svc\n", names.pod(slot), names.governing_service(&slot.rack), names.namespace())
    };
    let data = [
        (Roster::FILE, json!(roster).to_string()),
        (Roster::SEEDS_FILE, roster.seeds.iter().map(line).collect()),
        (Roster::MEMBERS_FILE, roster.members.iter().map(|(host, slot)| format!("{host} {}", line(slot))).collect()),
    ];
    ConfigMap {
        metadata: metadata(cluster, names.roster(), names.labels()),
        data: Some(data.map(|(key, text)| (key.to_owned(), text)).into()),
        ..ConfigMap::default()
    }
}

pub(crate) fn budget(cluster: &Cluster, min_available: u32) -> PodDisruptionBudget {
    let names = cluster.names();
    let spec = PodDisruptionBudgetSpec {
        // A count, since a share would be taken of replica counts that run ahead of the ring.
        min_available: Some(IntOrString::Int(i32::try_from(min_available).unwrap_or(i32::MAX))),
        selector: Some(LabelSelector { match_labels: Some(names.labels()), match_expressions: None }),
        ..PodDisruptionBudgetSpec::default()
    };
    PodDisruptionBudget { metadata: metadata(cluster, names.budget(), names.labels()), spec: Some(spec), status: None }
}

/// For clients, who need no access to Secrets in order to trust the nodes.
pub(crate) fn authorities(cluster: &Cluster, pem: String) -> ConfigMap {
    let names = cluster.names();
    ConfigMap {
        metadata: metadata(cluster, names.authorities(), names.labels()),
        data: Some(BTreeMap::from([("ca.crt".to_owned(), pem)])),
        ..ConfigMap::default()
    }
}

/// Leaves the port of Icarus to the operator. A policy can only allow, so it has to name the ports that stay open.
pub(crate) fn network_policy(cluster: &Cluster, operator_namespace: &str) -> Result<NetworkPolicy, Error> {
    let names = cluster.names();
    let open = [CQL_PORT, INTERNODE_PORT, ringwright_pod::PORT, ringwright_pod::PROMETHEUS_PORT];
    let operator = json!({
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": operator_namespace}},
        "podSelector": {"matchLabels": {names::OPERATOR: "true"}},
    });
    let policy = json!({
        "metadata": metadata(cluster, names.network_policy(), names.labels()),
        "spec": {
            "podSelector": {"matchLabels": names.labels()},
            "policyTypes": ["Ingress"],
            "ingress": [{"from": [operator]}, {"ports": open.map(|port| json!({"port": port, "protocol": "TCP"}))}],
        },
    });
    serde_json::from_value(policy).map_err(|error| Error::Internal(format!("cannot make the NetworkPolicy: {error}")))
}

#[cfg(test)]
mod tests;

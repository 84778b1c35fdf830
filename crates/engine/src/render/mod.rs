//! Pure functions from a resource to the Kubernetes objects that are made for it.

mod backend;
mod pod;
mod rack;

use std::collections::BTreeMap;

use k8s_openapi::{
    api::{
        core::v1::{ConfigMap, Service, ServicePort, ServiceSpec},
        policy::v1::{PodDisruptionBudget, PodDisruptionBudgetSpec},
    },
    apimachinery::pkg::{
        apis::meta::v1::{LabelSelector, ObjectMeta, OwnerReference},
        util::intstr::IntOrString,
    },
};
use kube::Resource;
use ringwright_api::{CassandraCluster, WhenDeleted};
use ringwright_planner::launch::{CQL_PORT, Roster};
use serde_json::json;

pub(crate) use self::{
    pod::{CONTAINER, MANAGEMENT_VOLUME},
    rack::{config, stateful_set, storage_of},
};

pub(crate) const ROSTER_KEY: &str = "roster.json";

pub(crate) fn owner(cluster: &CassandraCluster) -> Option<OwnerReference> {
    cluster.controller_owner_ref(&())
}

/// For an object that goes when the resource does. The resource's own labels are not copied: GitOps tools would take
/// the object for one of theirs, and prune it.
fn metadata(cluster: &CassandraCluster, name: String, mut labels: BTreeMap<String, String>) -> ObjectMeta {
    labels.insert("app.kubernetes.io/managed-by".to_owned(), "ringwright".to_owned());
    ObjectMeta {
        name: Some(name),
        namespace: cluster.metadata.namespace.clone(),
        labels: Some(labels),
        owner_references: owner(cluster).map(|owner| vec![owner]),
        ..ObjectMeta::default()
    }
}

/// For an object that lives as long as the data.
pub(crate) fn lasting_metadata(cluster: &CassandraCluster, name: String) -> ObjectMeta {
    let mut metadata = metadata(cluster, name, cluster.names().labels());
    metadata.owner_references.take_if(|_| cluster.spec.when_deleted() != WhenDeleted::Delete);
    metadata
}

pub(crate) fn roster(cluster: &CassandraCluster, roster: &Roster) -> ConfigMap {
    let names = cluster.names();
    let seeds = roster.seeds.iter().map(|slot| format!("{}.{}\n", names.pod(slot), names.pod_domain())).collect();
    ConfigMap {
        metadata: metadata(cluster, names.roster(), names.labels()),
        data: Some(BTreeMap::from([(ROSTER_KEY.to_owned(), json!(roster).to_string()), ("seeds".to_owned(), seeds)])),
        ..ConfigMap::default()
    }
}

pub(crate) fn budget(cluster: &CassandraCluster, min_available: u32) -> PodDisruptionBudget {
    let names = cluster.names();
    let spec = PodDisruptionBudgetSpec {
        // A count, since a share would be taken of replica counts that run ahead of the ring.
        min_available: Some(IntOrString::Int(i32::try_from(min_available).unwrap_or(i32::MAX))),
        selector: Some(LabelSelector { match_labels: Some(names.labels()), match_expressions: None }),
        ..PodDisruptionBudgetSpec::default()
    };
    PodDisruptionBudget { metadata: metadata(cluster, names.budget(), names.labels()), spec: Some(spec), status: None }
}

/// The headless Service of all pods, and one Service for the clients of each datacenter.
pub(crate) fn services(cluster: &CassandraCluster) -> Vec<Service> {
    let names = cluster.names();
    let service = |name, selector: BTreeMap<String, String>, spec| {
        let cql = ServicePort { name: Some("cql".to_owned()), port: CQL_PORT.into(), ..ServicePort::default() };
        Service {
            metadata: metadata(cluster, name, selector.clone()),
            spec: Some(ServiceSpec { selector: Some(selector), ports: Some(vec![cql]), ..spec }),
            status: None,
        }
    };
    // In a cold start no pod is ready, and the seeds have to be found all the same.
    let headless = ServiceSpec {
        cluster_ip: Some("None".to_owned()),
        publish_not_ready_addresses: Some(true),
        ..ServiceSpec::default()
    };
    let clients = cluster.spec.datacenters.iter().map(|datacenter| {
        service(
            names.client_service(&datacenter.name),
            names.datacenter_labels(&datacenter.name),
            ServiceSpec::default(),
        )
    });
    [service(names.nodes_service(), names.labels(), headless)].into_iter().chain(clients).collect()
}

#[cfg(test)]
mod tests;

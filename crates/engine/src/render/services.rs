//! A cluster's Services.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{Service, ServicePort, ServiceSpec};
use kube::ResourceExt;
use ringwright_api::{Expose, ExposeType, ServiceMetadata, names};
use ringwright_planner::Slot;
use ringwright_pod::CQL_PORT;
use serde_json::{Value, json};

use super::metadata::metadata;
use crate::cluster::Cluster;

type Entries = BTreeMap<String, String>;

/// `own` is for this Service alone.
fn service(
    cluster: &Cluster,
    name: String,
    labels: Entries,
    spec: ServiceSpec,
    own: Option<&ServiceMetadata>,
) -> Service {
    let cql = ServicePort { name: Some("cql".to_owned()), port: CQL_PORT.into(), ..ServicePort::default() };
    let spec = ServiceSpec { selector: spec.selector.or_else(|| Some(labels.clone())), ports: Some(vec![cql]), ..spec };
    let mut service = Service { metadata: metadata(cluster, name, labels), spec: Some(spec), status: None };
    let stated = |part: fn(&ServiceMetadata) -> &Option<Entries>| -> Entries {
        cluster.spec.service.iter().chain(own).flat_map(|layer| part(layer).clone().unwrap_or_default()).collect()
    };
    let (labels, mut annotations) = (stated(|layer| &layer.labels), stated(|layer| &layer.annotations));
    if !labels.is_empty() || !annotations.is_empty() {
        let keys = json!({"labels": Vec::from_iter(labels.keys()), "annotations": Vec::from_iter(annotations.keys())});
        annotations.insert(names::APPLIED.to_owned(), keys.to_string());
        service.labels_mut().extend(labels);
        service.annotations_mut().extend(annotations);
    }
    service
}

/// The headless Services of the pods, one Service for the clients of each datacenter, and the load balancers of `slots`.
pub(crate) fn services<'s>(cluster: &Cluster, slots: impl IntoIterator<Item = &'s Slot>) -> Vec<Service> {
    let names = cluster.names();
    // In a cold start no pod is ready, and the seeds have to be found all the same.
    let headless = ServiceSpec {
        cluster_ip: Some("None".to_owned()),
        publish_not_ready_addresses: Some(true),
        ..ServiceSpec::default()
    };
    let inherited = cluster.spec.inherited_racks.iter().flatten().map(|rack| rack.service.clone());
    let governing: BTreeSet<_> = inherited.chain([names.nodes_service()]).collect();
    let governing = governing.into_iter().map(|name| service(cluster, name, names.labels(), headless.clone(), None));
    let clients = cluster.spec.datacenters.iter().map(|one| {
        service(
            cluster,
            names.client_service(&one.name),
            names.datacenter_labels(&one.name),
            ServiceSpec::default(),
            None,
        )
    });
    // Those of a datacenter that is leaving stay as they are, since its own limits on them have left the spec too.
    let stays = |slot: &&Slot| cluster.spec.datacenters.iter().any(|one| *one.name == *slot.rack.datacenter);
    let balancers = slots.into_iter().filter(stays).filter_map(|slot| {
        let expose = cluster.spec.expose_of(&slot.rack.datacenter).filter(|it| it.type_ == ExposeType::LoadBalancer)?;
        Some(balancer(cluster, slot, expose))
    });
    governing.chain(clients).chain(balancers).collect()
}

fn balancer(cluster: &Cluster, slot: &Slot, expose: &Expose) -> Service {
    let names = cluster.names();
    // A pod that was made earlier may take clients without TLS, and must not be reached.
    let pod = [("statefulset.kubernetes.io/pod-name", names.pod(slot)), (names::EXPOSED, "LoadBalancer".to_owned())];
    let spec = ServiceSpec {
        type_: Some("LoadBalancer".to_owned()),
        selector: Some(names.labels().into_iter().chain(pod.map(|(key, value)| (key.to_owned(), value))).collect()),
        // Drivers connect as soon as gossip says that the node is up, which is before its pod is ready.
        publish_not_ready_addresses: Some(true),
        load_balancer_class: expose.load_balancer_class.clone(),
        load_balancer_source_ranges: expose.source_ranges.clone(),
        ..ServiceSpec::default()
    };
    let mut service =
        service(cluster, names.balancer(slot), names.rack_labels(&slot.rack), spec, Some(&expose.metadata));
    service.annotations_mut().extend(names::rack_annotations(&slot.rack));
    service
}

/// The patch that gives `present` what the spec has for it. Labels and annotations that others have set are kept.
pub(crate) fn service_patch(present: &Service, wanted: &Service) -> Option<Value> {
    let applied: Value =
        present.annotations().get(names::APPLIED).and_then(|it| serde_json::from_str(it).ok()).unwrap_or_default();
    let mut patch = json!({});
    for (part, has, wants) in
        [("labels", present.labels(), wanted.labels()), ("annotations", present.annotations(), wanted.annotations())]
    {
        let earlier =
            ringwright_api::json::items(&applied[part]).iter().filter_map(Value::as_str).chain([names::APPLIED]);
        for key in earlier.chain(wants.keys().map(String::as_str)).filter(|key| has.get(*key) != wants.get(*key)) {
            patch["metadata"][part][key] = json!(wants.get(key));
        }
    }
    let ranges = |service: &Service| service.spec.as_ref().and_then(|spec| spec.load_balancer_source_ranges.clone());
    let is_balancer = wanted.annotations().contains_key(names::RACK);
    if is_balancer && ranges(present) != ranges(wanted) {
        patch["spec"]["loadBalancerSourceRanges"] = json!(ranges(wanted));
    }
    (patch != json!({})).then_some(patch)
}

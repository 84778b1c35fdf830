//! The rules for Services, and for clients outside Kubernetes.

use std::net::IpAddr;

use crate::{
    CassandraCluster, Expose, ExposeType, ServiceMetadata,
    names::{is_label_value, is_object_name},
    problem::{Path, Problems},
};

impl CassandraCluster {
    pub(super) fn check_services(&self, problems: &mut Problems) {
        let (root, spec) = (Path::default().at("spec"), &self.spec);
        spec.service.iter().for_each(|metadata| check_metadata(metadata, &root.field("service"), problems));
        let below =
            spec.datacenters.iter().enumerate().map(|(index, it)| (root.field("datacenters").item(index), &it.expose));
        for (path, expose) in below.chain([(root.clone(), &spec.expose)]) {
            let (Some(expose), path) = (expose, path.field("expose")) else { continue };
            check_expose(expose, &path, problems);
            let is_plain =
                !spec.encrypts_clients() || spec.tls.as_ref().is_some_and(|tls| tls.allow_plain_clients == Some(true));
            let lacks = [
                (!spec.authenticates(), "passwords; remove spec.authentication.enabled"),
                (is_plain, "TLS; set spec.tls.client to true, without allowPlainClients"),
                (
                    spec.keeps_cassandra_role(),
                    "the role `cassandra` disabled; remove spec.authentication.keepCassandraRole",
                ),
                (
                    spec.extra_seeds.iter().flatten().next().is_some(),
                    "a ring whose roles are ours; remove spec.extraSeeds first",
                ),
                (spec.adoption.is_some(), "pods of ours; finalize the adoption first"),
            ];
            for (_, need) in lacks.iter().filter(|(is_lacking, _)| *is_lacking) {
                problems.add(path.clone(), format!("clients outside Kubernetes need {need}"));
            }
        }
    }
}

fn check_expose(expose: &Expose, path: &Path, problems: &mut Problems) {
    let Expose { type_, metadata, load_balancer_class, source_ranges } = expose;
    check_metadata(metadata, path, problems);
    let has_more = *metadata != ServiceMetadata::default() || load_balancer_class.is_some() || source_ranges.is_some();
    if *type_ == ExposeType::HostPort && has_more {
        problems.add(path.clone(), "a host port has no Service, so nothing but `type` would count; remove the rest");
    }
    let is_range = |text: &String| {
        let (address, bits) = text.split_once('/')?;
        Some(bits.parse::<u8>().ok()? <= if address.parse::<IpAddr>().ok()?.is_ipv4() { 32 } else { 128 })
    };
    for (index, _) in source_ranges.iter().flatten().enumerate().filter(|(_, range)| is_range(range) != Some(true)) {
        problems.add(path.field("sourceRanges").item(index), "write a range such as 192.0.2.0/24");
    }
}

fn check_metadata(ServiceMetadata { labels, annotations }: &ServiceMetadata, path: &Path, problems: &mut Problems) {
    for (field, entries) in [("labels", labels), ("annotations", annotations)] {
        for (key, value) in entries.iter().flatten() {
            let (prefix, name) = key.split_once('/').map_or((None, &**key), |(prefix, name)| (Some(prefix), name));
            let message = if prefix == Some("ringwright.dev") || key == "app.kubernetes.io/managed-by" {
                "the operator sets this; remove it"
            } else if !is_label_value(name) || prefix.is_some_and(|prefix| !is_object_name(prefix)) {
                "Kubernetes takes no such key; write one such as example.com/team"
            } else if field == "labels" && !value.is_empty() && !is_label_value(value) {
                "use at most 63 letters, digits, dashes, dots and underscores, or make this an annotation"
            } else {
                continue;
            };
            problems.add(path.field(field).field(key), message);
        }
    }
}

//! The labels and owner of what is made for a cluster.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use ringwright_api::WhenDeleted;

use crate::cluster::Cluster;

pub(crate) const MANAGED_BY: (&str, &str) = ("app.kubernetes.io/managed-by", "ringwright");

/// For an object that goes when the resource does. The resource's own labels are not copied: GitOps tools would take
/// the object for one of theirs, and prune it.
pub(super) fn metadata(cluster: &Cluster, name: String, mut labels: BTreeMap<String, String>) -> ObjectMeta {
    labels.insert(MANAGED_BY.0.to_owned(), MANAGED_BY.1.to_owned());
    ObjectMeta {
        name: Some(name),
        namespace: cluster.metadata.namespace.clone(),
        labels: Some(labels),
        owner_references: cluster.as_owner().map(|owner| vec![owner]),
        ..ObjectMeta::default()
    }
}

/// For an object that lives as long as the data.
pub(crate) fn lasting_metadata(cluster: &Cluster, name: String) -> ObjectMeta {
    let mut metadata = metadata(cluster, name, cluster.names().labels());
    metadata.owner_references.take_if(|_| cluster.spec.when_deleted() != WhenDeleted::Delete);
    metadata
}

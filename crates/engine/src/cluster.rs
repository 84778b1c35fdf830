//! The cluster that a pass is about, and the resource that asked for it.

use std::ops::Deref;

use k8s_openapi::{
    api::core::v1::{ObjectReference, PodTemplateSpec},
    apimachinery::pkg::apis::meta::v1::OwnerReference,
};
use kube::{Resource, ResourceExt, api::ApiResource};
use ringwright_api::{CassandraCluster, Rack, merge};
use ringwright_planner::RackId;
use serde_json::json;

pub(crate) type PodHook = dyn Fn(&CassandraCluster, &RackId, &mut PodTemplateSpec) + Send + Sync;

/// A cluster with the metadata of its resource, which is of any kind.
pub(crate) struct Cluster {
    pub cluster: CassandraCluster,
    /// The kind, if the resource is an embedder's. Its status is then the embedder's to write.
    pub foreign: Option<ApiResource>,
}

impl Deref for Cluster {
    type Target = CassandraCluster;

    fn deref(&self) -> &CassandraCluster {
        &self.cluster
    }
}

impl From<CassandraCluster> for Cluster {
    fn from(cluster: CassandraCluster) -> Self {
        Self { cluster, foreign: None }
    }
}

impl Cluster {
    pub fn kind(&self) -> ApiResource {
        self.foreign.clone().unwrap_or_else(|| ApiResource::erase::<CassandraCluster>(&()))
    }

    pub fn reference(&self) -> ObjectReference {
        let ApiResource { api_version, kind, .. } = self.kind();
        ObjectReference { api_version: Some(api_version), kind: Some(kind), ..self.cluster.object_ref(&()) }
    }

    pub fn as_owner(&self) -> Option<OwnerReference> {
        let ApiResource { api_version, kind, .. } = self.kind();
        Some(OwnerReference { api_version, kind, ..self.cluster.controller_owner_ref(&())? })
    }

    /// Whether `owner` is this resource, or an earlier one of its kind.
    pub fn is_kind_of(&self, owner: &OwnerReference) -> bool {
        let kind = self.kind();
        owner.kind == kind.kind && owner.api_version.rsplit_once('/').map_or("", |(group, _)| group) == kind.group
    }

    pub fn key(&self) -> crate::objects::Key {
        (self.cluster.namespace().unwrap_or_default(), self.cluster.name_any())
    }

    /// Lays what `hook` asks for over each rack's pod template. From there on it is an edit like any other.
    pub fn apply(&mut self, hook: &PodHook) {
        let layer = |rack: RackId| {
            let mut layer = PodTemplateSpec::default();
            hook(&self.cluster, &rack, &mut layer);
            (layer != PodTemplateSpec::default()).then_some((rack, layer))
        };
        let layers: Vec<_> = self.cluster.spec.racks().into_iter().filter_map(layer).collect();
        for (id, layer) in layers {
            let datacenters = self.cluster.spec.datacenters.iter_mut().filter(|dc| dc.name == *id.datacenter);
            let implied = || {
                let mut rack = Rack::default();
                rack.name = id.name.to_string();
                vec![rack]
            };
            let racks = datacenters.flat_map(|datacenter| datacenter.racks.get_or_insert_with(implied));
            for rack in racks.filter(|rack| rack.name == *id.name) {
                let mut template = json!(rack.overrides.pod_template);
                merge(&mut template, &json!(layer));
                rack.overrides.pod_template = template.as_object().cloned();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use ringwright_api::{CassandraClusterSpec, Datacenter};

    use super::*;

    fn hooked(hook: &PodHook) -> Cluster {
        let spec = CassandraClusterSpec::new("5.0.9", "1Gi", Datacenter::new("dc1", 3));
        let mut subject = Cluster::from(CassandraCluster::new("shop", spec));
        subject.apply(hook);
        subject
    }

    fn labelled(key: &'static str, value: &'static str) -> Cluster {
        hooked(&move |_, _, pod| {
            pod.metadata.get_or_insert_default().labels = Some([(key.into(), value.into())].into())
        })
    }

    #[test]
    fn what_a_hook_changes_is_a_new_revision_and_is_validated() {
        let revision = |subject: Cluster| subject.goal().rack(&RackId::new("dc1", "rack1")).unwrap().revision.clone();
        assert_eq!(revision(labelled("team", "a")), revision(labelled("team", "a")));
        assert_ne!(revision(labelled("team", "a")), revision(labelled("team", "b")));
        assert_eq!(hooked(&|_, _, _| {}).spec.datacenters[0].racks, None);
        assert!(labelled("ringwright.dev/rack", "x").goal().refusal.is_some());
    }
}

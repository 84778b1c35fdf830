//! What `spec.adoption` and `spec.inheritedRacks` mean.

use ringwright_planner::{RackId, Slot, Uid};
use ringwright_pod::{COMMIT_LOG_VOLUME, DATA_VOLUME};
use serde_json::json;

use crate::{CassandraCluster, InheritedRack, InheritedVolume, rack::fingerprint};

impl InheritedRack {
    /// The rack that it is about.
    pub fn id(&self) -> RackId {
        RackId::new(self.datacenter.as_str(), self.rack.as_str())
    }

    /// Each of its volumes, with the name that we know it by.
    pub fn volumes(&self) -> impl Iterator<Item = (&'static str, &InheritedVolume)> {
        [(DATA_VOLUME, &self.data)].into_iter().chain(self.commit_log.iter().map(|volume| (COMMIT_LOG_VOLUME, volume)))
    }
}

impl CassandraCluster {
    /// The slot of an inherited rack's pod.
    pub(crate) fn inherited_slot(&self, pod: &str) -> Option<Slot> {
        let (set, ordinal) = pod.rsplit_once('-')?;
        let rack = self.spec.inherited_racks.iter().flatten().find(|rack| rack.stateful_set == set)?;
        Some(rack.id().slot(ordinal.parse::<u16>().ok()?.into()))
    }

    pub(crate) fn describe_adoption(&self, goal: &mut ringwright_planner::Goal) {
        let (spec, Some(racks)) = (&self.spec, &self.spec.inherited_racks) else { return };
        // This is stored, so its form must not change.
        let described = |rack: &InheritedRack| {
            let volumes: Vec<_> =
                rack.volumes().map(|(_, volume)| json!([volume.claim_template, volume.sub_path])).collect();
            json!([rack.datacenter, rack.rack, rack.stateful_set, rack.service, volumes]).to_string()
        };
        goal.pins.inherited =
            Some(fingerprint(&racks.iter().map(described).collect::<std::collections::BTreeSet<_>>()).to_string());

        let shape = goal.datacenters.values().map(|datacenter| {
            json!([
                datacenter.size(),
                datacenter.racks.values().map(|rack| json!([rack.storage, rack.volumes])).collect::<Vec<_>>()
            ])
        });
        let security =
            [spec.authenticates(), spec.encrypts_internode(), spec.offers_client_tls(), spec.encrypts_clients()];
        let shape: Vec<_> = shape.collect();
        goal.adoption_terms = fingerprint(&json!([spec.version, shape, security, goal.stopped, spec.backup.is_some()]));

        goal.adoption = spec.adoption.as_ref().map(|stated| {
            let mut adoption = ringwright_planner::Adoption::default();
            adoption.roll_back = stated.roll_back == Some(true);
            adoption.members.extend(stated.members.iter().filter_map(|member| {
                Some((self.inherited_slot(&member.pod)?, (member.host_id.parse().ok()?, Uid::new(&*member.claim_uid))))
            }));
            adoption
        });
    }
}

//! The rules for what an adopted cluster keeps.

use std::collections::BTreeSet;

use ringwright_planner::HostId;

use crate::{
    CassandraCluster, WhenDeleted,
    names::is_dns_label,
    problem::{Path, Problems},
};

const AS_PRINTED: &str = "write it as `ringwright adopt` printed it";

impl CassandraCluster {
    pub(super) fn check_adoption(&self, problems: &mut Problems) {
        let (spec, path, mut seen) = (&self.spec, Path::default().at("spec"), BTreeSet::new());
        for (index, rack) in spec.inherited_racks.iter().flatten().enumerate() {
            let path = path.field("inheritedRacks").item(index);
            let templates = rack.volumes().map(|(_, volume)| &volume.claim_template);
            if !seen.insert(rack.id())
                || !templates.chain([&rack.stateful_set, &rack.service]).all(|name| is_dns_label(name))
            {
                problems.add(
                    path.clone(),
                    format!("this rack is named twice, or Kubernetes allows no such name; {AS_PRINTED}"),
                );
            }
            let mut folders =
                rack.volumes().filter_map(|(_, volume)| volume.sub_path.as_ref()).flat_map(|path| path.split('/'));
            if folders.any(|folder| ["", ".", ".."].contains(&folder)) {
                problems.add(path, format!("a subPath has to lie within its volume; {AS_PRINTED}"));
            }
        }
        if spec.keeps_cassandra_role() && spec.inherited_racks.is_none() {
            problems
                .add(path.at("authentication.keepCassandraRole"), "only an adopted cluster has that role; remove this");
        }
        let Some(adoption) = &spec.adoption else { return };
        let (mut slots, mut hosts) = (BTreeSet::new(), BTreeSet::new());
        for (index, member) in adoption.members.iter().enumerate() {
            let is_new = self.inherited_slot(&member.pod).is_some_and(|slot| slots.insert(slot))
                && member.host_id.parse().is_ok_and(|host: HostId| hosts.insert(host));
            if !is_new {
                let message =
                    format!("each member needs a pod of an inherited rack and a host ID of its own; {AS_PRINTED}");
                problems.add(path.at("adoption.members").item(index), message);
            }
        }
        let ruled_out = [
            ("storage.whenDeleted", spec.when_deleted() == WhenDeleted::Delete),
            ("extraSeeds", spec.extra_seeds.is_some()),
            ("restoreFrom", spec.restore_from.is_some()),
            ("tls.internode", spec.encrypts_internode()),
        ];
        for (field, _) in ruled_out.into_iter().filter(|(_, is_set)| *is_set) {
            problems.add(path.at(field), format!("this cannot change until the adoption is finalized; {AS_PRINTED}"));
        }
    }
}

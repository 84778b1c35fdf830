//! What a rack keeps of its former manager's.

use k8s_openapi::api::core::v1::PodTemplateSpec;
use ringwright_api::{
    InheritedRack,
    names::{self, Names},
};
use ringwright_planner::{BlockReason, RackId};
use serde_json::{Value, json};

use crate::{Error, objects::Objects};

pub(crate) fn mount_name(volume: &str, folder: Option<&String>) -> String {
    format!("{volume}/{}", folder.map_or("", String::as_str))
}

fn items(list: Option<&mut Value>) -> impl Iterator<Item = &mut Value> {
    list.and_then(Value::as_array_mut).into_iter().flatten()
}

/// Gives the claim templates of a StatefulSet's `spec`, and every mount of them, their former names and folders.
pub(super) fn keep_volumes(spec: &mut Value, rack: &InheritedRack) {
    let former = |name: &Value| rack.volumes().find(|(ours, _)| name == ours).map(|(_, volume)| volume);
    for claim in items(spec.get_mut("volumeClaimTemplates")) {
        if let Some(volume) = former(&claim["metadata"]["name"]) {
            claim["metadata"]["name"] = json!(volume.claim_template);
        }
    }
    for list in ["containers", "initContainers"] {
        for mount in items(spec["template"]["spec"].get_mut(list)).flat_map(|one| items(one.get_mut("volumeMounts"))) {
            let Some(volume) = former(&mount["name"]) else { continue };
            let folders: Vec<_> = volume.sub_path.as_deref().into_iter().chain(mount["subPath"].as_str()).collect();
            (mount["name"], mount["subPath"]) =
                (json!(volume.claim_template), json!((!folders.is_empty()).then(|| folders.join("/"))));
        }
    }
    spec["template"]["metadata"]["annotations"][names::DATA_MOUNT] =
        json!(mount_name(&rack.data.claim_template, rack.data.sub_path.as_ref()));
}

/// The pod template that `ringwright adopt` has saved for a roll-back.
pub(crate) fn former_template(names: &Names, objects: &Objects, rack: &RackId) -> Result<PodTemplateSpec, Error> {
    let text =
        objects.config_maps.get(&names.adoption()).and_then(|map| map.data.as_ref()?.get(&names.stateful_set(rack)));
    text.and_then(|text| serde_json::from_str(text).ok()).ok_or_else(|| {
        let message =
            format!("ConfigMap {} lacks the former pod template of rack {rack}; restore it", names.adoption());
        Error::blocked(BlockReason::Adopting, message)
    })
}

//! The old resource's name, labels and annotations.

use serde_json::{Map, Value};

use crate::{
    draft::{Rack, put},
    field::Field,
    note::NoteKind::{Check, Dropped},
};

const SERVER_FIELDS: [&str; 10] = [
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "finalizers",
    "generateName",
    "generation",
    "managedFields",
    "resourceVersion",
    "selfLink",
    "uid",
];
const STORED: &str = "this belongs to the stored copy of the old resource";

pub(crate) struct Metadata {
    pub name: String,
    pub namespace: Option<String>,
    pub labels: Map<String, Value>,
}

/// Labels and annotations go to our resource, except those that contain `domain`, which is the old operator's.
/// The caller has mapped the annotations in `mapped`.
pub(crate) fn read(mut metadata: Field<'_>, domain: &str, mapped: &[&str], rack: &mut Rack) -> Metadata {
    let name = metadata.take("name").required("this is missing; give the resource a name").text().unwrap_or_default();
    let namespace = metadata.take("namespace").text();
    metadata.leave_all(&SERVER_FIELDS, Dropped, STORED);
    metadata.take("ownerReferences").leave(Check, "left out: its owner may create the old resource again");
    let mut carry = |field: &str| {
        let mut kept = Map::new();
        for (key, mut value) in metadata.take(field).entries() {
            if field == "annotations" && mapped.contains(&key.as_str()) {
                value.text();
            } else if key.contains(domain) {
                value.leave(Dropped, "only the old operator reads this");
            } else if key.starts_with("kubectl.kubernetes.io/") {
                value.leave(Dropped, STORED);
            } else if key.starts_with("meta.helm.sh/") || key == "argocd.argoproj.io/tracking-id" {
                value.leave(Dropped, "this marks the old resource as part of a release");
            } else {
                kept.insert(key, value.text().unwrap_or_default().into());
            }
        }
        put(&mut rack.shared, &format!("metadata.{field}"), kept.clone());
        kept
    };
    carry("annotations");
    Metadata { name, namespace, labels: carry("labels") }
}

pub(crate) fn leave_status(resource: &mut Field<'_>) {
    resource.take("status").leave(Dropped, STORED);
}

//! Reading a Secret, and which of them a pod needs.

use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::ResourceExt;
use ringwright_api::names;

use crate::{Error, objects::Kube};

/// An invalid spec can hold any text, and the name goes into a URL.
pub(crate) async fn read_named(kube: &Kube, name: &str) -> Result<Option<Secret>, Error> {
    if names::is_object_name(name) { kube.get(name).await } else { Ok(None) }
}

pub(super) fn text<'a>(secret: &'a Secret, key: &str) -> Option<&'a str> {
    std::str::from_utf8(&secret.data.as_ref()?.get(key)?.0).ok().filter(|text| !text.is_empty())
}

pub(crate) fn has_door(pod: &Pod) -> bool {
    pod.annotations().contains_key(names::DOOR)
}

/// Whether a pod is as the cluster's former manager made it.
pub(crate) fn is_inherited(pod: &Pod) -> bool {
    pod.annotations()
        .get(names::REVISION)
        .is_some_and(|revision| revision == ringwright_planner::observation::INHERITED)
}

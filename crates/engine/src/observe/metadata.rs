//! What any object says of its identity and age.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use ringwright_planner::{Timestamp, Uid};

use crate::objects::Object;

pub(super) fn uid_of(object: &impl Object) -> Uid {
    Uid::new(object.uid().unwrap_or_default())
}

pub(super) fn has_lasted(since: Option<&Time>, patience: Duration, now: Timestamp) -> bool {
    since
        .and_then(|since| u64::try_from(since.0.as_millisecond()).ok())
        .is_some_and(|since| now >= Timestamp(since).after(patience))
}

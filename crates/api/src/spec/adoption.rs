//! The part of the spec that `ringwright adopt` writes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A running cluster that is being taken over. Removing this finalizes that.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Adoption {
    /// Its nodes.
    #[schemars(length(min = 1, max = 1000))]
    pub members: Vec<AdoptedMember>,
    /// Makes the pods again what their former manager had. The default is false.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub roll_back: Option<bool>,
}

/// A node as it was found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct AdoptedMember {
    /// Its pod's name.
    #[schemars(length(min = 1, max = 253))]
    pub pod: String,
    /// Its host ID.
    #[schemars(length(min = 36, max = 36))]
    pub host_id: String,
    /// The UID of the claim that holds its data. No other is ever marked as this member's.
    #[schemars(length(min = 1, max = 64))]
    pub claim_uid: String,
}

/// The names and mounts that a rack keeps from the manager that it was adopted from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct InheritedRack {
    /// The name of its datacenter.
    #[schemars(length(min = 1, max = 128))]
    pub datacenter: String,
    /// Its own name.
    #[schemars(length(min = 1, max = 128))]
    pub rack: String,
    /// The name of its StatefulSet.
    #[schemars(length(min = 1, max = 63))]
    pub stateful_set: String,
    /// The headless Service under which its pods have their DNS names.
    #[schemars(length(min = 1, max = 63))]
    pub service: String,
    /// Where its data volume is.
    pub data: InheritedVolume,
    /// Where the volume `commitlog` is, if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit_log: Option<InheritedVolume>,
}

/// A volume under its former name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct InheritedVolume {
    /// The name of its claim template.
    #[schemars(length(min = 1, max = 63))]
    pub claim_template: String,
    /// The folder of the volume that is mounted. The default is its root.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 255))]
    pub sub_path: Option<String>,
}

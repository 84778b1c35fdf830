//! The `CassandraCluster` spec. These doc comments are also what `kubectl explain` prints.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{CassandraClusterStatus, Quantity};

/// The `controllerName` of a resource that states none.
pub const DEFAULT_CONTROLLER: &str = "ringwright";

/// An Apache Cassandra cluster.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "ringwright.dev",
    version = "v1beta1",
    kind = "CassandraCluster",
    shortname = "rwc",
    namespaced,
    status = "CassandraClusterStatus",
    derive = "PartialEq",
    doc = "An Apache Cassandra cluster, run by Ringwright.",
    printcolumn = r#"{"name":"Version","type":"string","jsonPath":".spec.version"}"#,
    printcolumn = r#"{"name":"Members","type":"integer","jsonPath":".status.size"}"#,
    printcolumn = r#"{"name":"Up","type":"integer","jsonPath":".status.up"}"#,
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name":"Message","type":"string","priority":1,"jsonPath":".status.conditions[?(@.type==\"Ready\")].message"}"#
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.storage) && has(self.storage.size)",
    "message": "spec.storage.size is required, such as 100Gi",
}, {
    "rule": r"self.version.matches('^(4\\.1|5\\.0)\\.[0-9]+$')",
    "message": "spec.version must be a full Cassandra 4.1 or 5.0 version, such as 5.0.9",
}]))]
#[non_exhaustive]
pub struct CassandraClusterSpec {
    /// The Cassandra version, such as 5.0.9. The major and minor version are fixed at creation.
    #[schemars(length(max = 16))]
    pub version: String,
    /// Cassandra's `cluster_name`. The default is the resource's name, a dot and its namespace. Fixed at creation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 255))]
    pub cluster_name: Option<String>,
    /// The operator that handles this resource. The default is `ringwright`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub controller_name: Option<String>,
    /// The Cassandra image.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<Image>,
    /// How clients log in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub authentication: Option<Authentication>,
    /// How the operator talks to the nodes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub management: Option<Management>,
    /// Lets several members run on one worker. The default is false.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allow_shared_workers: Option<bool>,
    /// Reserved for stopping the cluster. Only false is accepted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stopped: Option<bool>,
    /// The least time between one node's start and the next join or restart. The default is none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 604_800))]
    pub cool_down_seconds: Option<i32>,
    /// The settings that a datacenter or a rack can override.
    #[serde(flatten)]
    pub defaults: Overrides,
    /// The datacenters. Their order means nothing.
    #[schemars(length(min = 1, max = 32), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub datacenters: Vec<Datacenter>,
}

/// Settings for pods. Maps merge by key and named lists by name; other lists replace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Overrides {
    /// Each node's volumes. They cannot change once a rack has members.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub storage: Option<Storage>,
    /// The Cassandra container's processor and memory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resources: Option<Resources>,
    /// Cassandra's and the JVM's settings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub config: Option<Config>,
    /// A pod template, merged over the operator's. The main container is named `cassandra`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub pod_template: Option<Map<String, Value>>,
}

fn any_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

/// A Cassandra datacenter.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.size) ? !has(self.racks) || self.racks.all(r, !has(r.size)) \
             : has(self.racks) && self.racks.all(r, has(r.size)) && self.racks.exists(r, has(r.size) && r.size > 0)",
    "message": "give the datacenter a size, or give every rack one, but not both; it needs at least one node",
}]))]
#[non_exhaustive]
pub struct Datacenter {
    /// The name that Cassandra and its clients use.
    #[schemars(length(min = 1, max = 128))]
    pub name: String,
    /// The number of nodes, spread evenly over the racks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 5000))]
    pub size: Option<i32>,
    /// The racks. Their order means nothing. The default is one rack, `rack1`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub racks: Option<Vec<Rack>>,
    /// Settings for this datacenter's pods.
    #[serde(flatten)]
    pub overrides: Overrides,
}

/// A Cassandra rack: one StatefulSet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Rack {
    /// The name that Cassandra uses.
    #[schemars(length(min = 1, max = 128))]
    pub name: String,
    /// Keeps the rack's pods on workers with this `topology.kubernetes.io/zone`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub zone: Option<String>,
    /// The number of nodes, where the datacenter has no size.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 5000))]
    pub size: Option<i32>,
    /// Settings for this rack's pods.
    #[serde(flatten)]
    pub overrides: Overrides,
}

/// An image with the layout of the official one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Image {
    /// The repository. The default is `cassandra`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 255))]
    pub repository: Option<String>,
    /// The tag, which may end in `@` and a digest. The default is the version.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 255))]
    pub tag: Option<String>,
}

/// Password authentication.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Authentication {
    /// Whether clients need a password. The default is true. Fixed at creation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub enabled: Option<bool>,
    /// A Secret with the superuser's `username` and `password`. By default one is generated.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub superuser_secret_name: Option<String>,
}

/// The nodes' management interface.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Management {
    /// The protocol. The default is Jolokia.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub backend: Option<Backend>,
    /// A Secret with the `username` and `password` that guard it. By default one is generated.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub secret_name: Option<String>,
}

/// A protocol for managing nodes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum Backend {
    /// JMX over HTTP, from an agent inside Cassandra's JVM.
    #[default]
    Jolokia,
}

/// A node's volumes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Storage {
    /// The data volume's claim.
    #[serde(flatten)]
    pub claim: ClaimSettings,
    /// What deleting the resource does to the claims, the ledger and generated Secrets. The default is Retain.
    /// It is set for the whole cluster only.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub when_deleted: Option<WhenDeleted>,
    /// Further claims for each node, retired together with its data. One named `commitlog` holds the commit log.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 8), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub volumes: Option<Vec<Volume>>,
}

/// What is asked of a PersistentVolumeClaim.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ClaimSettings {
    /// The volume's size, such as 100Gi.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size: Option<Quantity>,
    /// The storage class. A further volume takes that of the data; otherwise Kubernetes chooses.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub storage_class_name: Option<String>,
    /// The volume attributes class.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub volume_attributes_class_name: Option<String>,
    /// The access modes. The default is ReadWriteOnce.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 4))]
    pub access_modes: Option<Vec<String>>,
    /// Labels that the volume must have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub match_labels: Option<BTreeMap<String, String>>,
}

/// A further claim for each node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Volume {
    /// The volume's name in the pod, and the start of the claim's name.
    #[schemars(length(min = 1, max = 63))]
    pub name: String,
    /// Where the Cassandra container mounts it. Leave it out for `commitlog`, or if only other containers use it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub mount_path: Option<String>,
    /// Its claim.
    #[serde(flatten)]
    pub claim: ClaimSettings,
}

/// What happens to the data when the resource is deleted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum WhenDeleted {
    /// It stays, and applying the manifest again brings the cluster back.
    #[default]
    Retain,
    /// It is deleted.
    Delete,
}

/// A container's processor and memory.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Resources {
    /// What is reserved, by resource name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub requests: Option<BTreeMap<String, Quantity>>,
    /// What may be used, by resource name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limits: Option<BTreeMap<String, Quantity>>,
}

/// Cassandra's and the JVM's settings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Config {
    /// Entries of `cassandra.yaml`. `num_tokens`, `partitioner` and `storage_compatibility_mode` are set for the
    /// whole cluster only, and fixed at creation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub cassandra_yaml: Option<Map<String, Value>>,
    /// The JVM's settings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub jvm: Option<Jvm>,
}

/// The JVM's settings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Jvm {
    /// The heap. The default is half the memory limit, at most 31Gi, or 1Gi without a limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub heap: Option<Quantity>,
    /// Further arguments for `java`, one per entry. They come after the operator's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256))]
    pub options: Option<Vec<String>>,
}

impl CassandraClusterSpec {
    /// The smallest spec: a version, a volume size and one datacenter.
    pub fn new(version: &str, volume_size: &str, datacenter: Datacenter) -> Self {
        let claim = ClaimSettings { size: Some(volume_size.into()), ..ClaimSettings::default() };
        let defaults = Overrides { storage: Some(Storage { claim, ..Storage::default() }), ..Overrides::default() };
        Self { version: version.to_owned(), defaults, datacenters: vec![datacenter], ..Self::default() }
    }

    /// Whether clients need a password.
    pub fn authenticates(&self) -> bool {
        self.authentication.as_ref().and_then(|authentication| authentication.enabled).unwrap_or(true)
    }

    /// What deleting the resource does to the data.
    pub fn when_deleted(&self) -> WhenDeleted {
        self.defaults.storage.as_ref().and_then(|storage| storage.when_deleted).unwrap_or_default()
    }

    /// The operator that handles this resource.
    pub fn controller(&self) -> &str {
        self.controller_name.as_deref().unwrap_or(DEFAULT_CONTROLLER)
    }
}

impl Datacenter {
    /// A datacenter of `size` nodes in the default rack.
    pub fn new(name: &str, size: i32) -> Self {
        Self { name: name.to_owned(), size: Some(size), ..Self::default() }
    }

    /// Adds a rack, which replaces the default one.
    #[must_use]
    pub fn with_rack(mut self, name: &str, zone: Option<&str>) -> Self {
        let rack = Rack { name: name.to_owned(), zone: zone.map(str::to_owned), ..Rack::default() };
        self.racks.get_or_insert_default().push(rack);
        self
    }

    pub(crate) fn racks_or_default(&self) -> std::borrow::Cow<'_, [Rack]> {
        match &self.racks {
            Some(racks) => racks.into(),
            None => vec![Rack { name: "rack1".to_owned(), ..Rack::default() }].into(),
        }
    }
}

//! The `CassandraCluster` spec. These doc comments are also what `kubectl explain` prints.

mod access;
mod adoption;
mod backup;
mod changes;
mod repair;
mod services;
mod storage;

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use self::{
    access::{Authentication, Management, Prometheus, Sidecar, Tls},
    adoption::{AdoptedMember, Adoption, InheritedRack, InheritedVolume},
    backup::{Backup, RestoreFrom, Store},
    changes::{Keyspace, Parallelism, Rollout, Upgrade},
    repair::Repair,
    services::{Expose, ServiceMetadata},
    storage::{ClaimSettings, Storage, Volume, WhenDeleted},
};
use ringwright_planner::Backend;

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
    /// The Cassandra version, such as 5.0.9. It can go from 4.1 to 5.0, and back until that is finalized.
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
    /// Encryption of Cassandra's traffic.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tls: Option<Tls>,
    /// Opens each node's CQL port to clients outside Kubernetes. It needs passwords, and `tls.client: true`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expose: Option<Expose>,
    /// Labels and annotations for every Service of the cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub service: Option<ServiceMetadata>,
    /// How the operator talks to the nodes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub management: Option<Management>,
    /// A port that serves Cassandra's metrics.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prometheus: Option<Prometheus>,
    /// Raises the worker's `vm.max_map_count` from a privileged init container, and gives Cassandra's container the
    /// IPC_LOCK and SYS_RESOURCE capabilities. The namespace must allow privileged pods. The default is false.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tune_kernel: Option<bool>,
    /// Lets several members run on one worker. The default is false.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allow_shared_workers: Option<bool>,
    /// Stops every node, and keeps the volumes. The default is false.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stopped: Option<bool>,
    /// How an edit reaches the pods.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rollout: Option<Rollout>,
    /// The repair that runs by itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repair: Option<Repair>,
    /// Where and when the cluster is backed up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub backup: Option<Backup>,
    /// The backup that a new cluster is filled from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restore_from: Option<RestoreFrom>,
    /// How an upgrade from 4.1 ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub upgrade: Option<Upgrade>,
    /// DNS names or addresses of nodes in a ring that someone else runs. The cluster then joins that ring, founds
    /// none and changes no role. They cannot be added once there is data.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32))]
    pub extra_seeds: Option<Vec<String>>,
    /// The least time between one node's start and the next join or restart. The default is none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 604_800))]
    pub cool_down_seconds: Option<i32>,
    /// The word for a cluster whose volumes are copies of another's to start as a ring of its own. It is the UID of
    /// this resource, so that it does not hold for a later copy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64))]
    pub separate_copy: Option<String>,
    /// The running cluster that this one takes over. `ringwright adopt` sets and removes it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub adoption: Option<Adoption>,
    /// The names that adopted racks keep. `ringwright adopt` writes them, and they never change, even if a rack goes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 256))]
    pub inherited_racks: Option<Vec<InheritedRack>>,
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
    /// Each node's volumes. Once a rack has members, they can only grow.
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
    /// Existing keyspaces to extend to this datacenter. One that has replicas here already is left as it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub keyspaces: Option<Vec<Keyspace>>,
    /// Takes the place of `spec.expose` for this datacenter.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expose: Option<Expose>,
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
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Image {
    /// The repository. The default is `cassandra`, or the management API's own image for that backend.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 255))]
    pub repository: Option<String>,
    /// The tag, which may end in `@` and a digest. The default is the version.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 255))]
    pub tag: Option<String>,
    /// When the image is pulled. By default Kubernetes chooses.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pull_policy: Option<PullPolicy>,
    /// Secrets with which all of the pod's images are pulled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 16))]
    pub pull_secrets: Option<Vec<String>>,
}

/// When an image is pulled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum PullPolicy {
    /// At every start.
    Always,
    /// Only if the worker lacks it.
    IfNotPresent,
    /// Never.
    Never,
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
    /// Further files for Cassandra's configuration directory, by name, such as `logback.xml`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub files: Option<BTreeMap<String, String>>,
    /// A ConfigMap of fragments, which go beneath the fields beside this one. Keys that end in `.yaml` hold entries
    /// of `cassandra.yaml`, those that end in `.options` hold one JVM option a line, and the rest are files.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub config_map_name: Option<String>,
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

    /// Whether the role `cassandra` is left as it is.
    pub fn keeps_cassandra_role(&self) -> bool {
        self.authentication.as_ref().is_some_and(|authentication| authentication.keep_cassandra_role == Some(true))
    }

    /// Whether the nodes of a new cluster talk to each other with TLS.
    pub fn encrypts_internode(&self) -> bool {
        self.tls.as_ref().and_then(|tls| tls.internode).unwrap_or_else(|| {
            self.extra_seeds.as_ref().is_none_or(Vec::is_empty) && !self.has_own_tls("server_encryption_options")
        })
    }

    /// Whether clients are offered TLS with the operator's certificate.
    pub fn offers_client_tls(&self) -> bool {
        self.tls.as_ref().and_then(|tls| tls.client).unwrap_or_else(|| !self.has_own_tls("client_encryption_options"))
    }

    /// Whether these options of `cassandra.yaml`, for any rack, switch encryption or name certificates.
    fn has_own_tls(&self, options: &str) -> bool {
        let is_own = |name: &str| {
            ["enabled", "internode_encryption", "ssl_context_factory"].contains(&name) || name.ends_with("store")
        };
        self.tls_options(options).any(|(name, _)| is_own(name))
    }

    /// Whether the user's own options leave a new cluster without TLS between its nodes.
    pub(crate) fn own_tls_is_off(&self) -> bool {
        let options = "server_encryption_options";
        let encrypts = |(name, value): (&str, &Value)| name == "internode_encryption" && *value != "none";
        self.tls.as_ref().is_none_or(|tls| tls.internode.is_none())
            && self.has_own_tls(options)
            && !self.tls_options(options).any(encrypts)
    }

    /// The entries of one section of `cassandra.yaml`, dotted or not, of every level.
    fn tls_options<'a>(&'a self, section: &'a str) -> impl Iterator<Item = (&'a str, &'a Value)> {
        let below = self.datacenters.iter().flat_map(|datacenter| {
            datacenter.racks.iter().flatten().map(|rack| &rack.overrides).chain([&datacenter.overrides])
        });
        let layers = below.chain([&self.defaults]).filter_map(|layer| layer.config.as_ref()?.cassandra_yaml.as_ref());
        layers.flatten().filter(move |(key, _)| key.split('.').next() == Some(section)).flat_map(|(key, value)| {
            let dotted = key.split('.').nth(1).map(|name| (name, value));
            let nested = value.as_object().filter(|_| dotted.is_none()).into_iter().flatten();
            nested.map(|(name, value)| (name.as_str(), value)).chain(dotted)
        })
    }

    /// Whether the spec says `tls.client: true`.
    pub fn encrypts_clients(&self) -> bool {
        self.tls.as_ref().is_some_and(|tls| tls.client == Some(true))
    }

    /// How the operator talks to the nodes.
    pub fn backend(&self) -> Backend {
        self.management.as_ref().and_then(|management| management.backend).unwrap_or_default()
    }

    /// How clients outside Kubernetes reach the nodes of this datacenter. One that has left the spec gets the cluster's.
    pub fn expose_of(&self, datacenter: &str) -> Option<&Expose> {
        let own = self.datacenters.iter().find(|one| one.name == datacenter).and_then(|one| one.expose.as_ref());
        own.or(self.expose.as_ref())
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

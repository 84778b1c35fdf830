//! The settings that one rack ends up with, once the overrides are applied.

use std::collections::BTreeMap;

use ringwright_planner::{Name, RackId};
use ringwright_pod::{DATA_VOLUME, backup::Side};
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::{
    Backend, CassandraClusterSpec, Config, ExposeType, Image, Overrides, Resources, Sidecar, Storage, merge,
    names::digest,
};

/// The entries of `cassandra.yaml` that are fixed at creation. They reach a node through its marker.
pub(crate) const PINNED_KEYS: [&str; 3] = ["num_tokens", "partitioner", "storage_compatibility_mode"];

/// Everything that the user asked of one rack's pods. It holds none of the operator's defaults.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RackSettings {
    /// The Cassandra version.
    pub version: String,
    /// The image, as far as it was stated.
    pub image: Image,
    /// The zone.
    pub zone: Option<String>,
    /// Whether members may share a worker.
    pub allow_shared_workers: bool,
    /// The user's own Secret with the management credentials.
    pub management_secret: Option<String>,
    /// The backend, unless it is the default.
    pub backend: Option<Backend>,
    /// The sidecar, where the backend has one.
    pub sidecar: Option<Sidecar>,
    /// Whether clients can connect with TLS. TLS between nodes moves in stages, and comes from the roster.
    pub client_tls: bool,
    /// Whether they can then still connect without it.
    pub allow_plain_clients: bool,
    /// Whether metrics are served.
    pub prometheus: bool,
    /// Whether the worker's kernel is tuned.
    pub tune_kernel: bool,
    /// How clients outside Kubernetes reach them.
    pub expose: Option<ExposeType>,
    /// What the store of `spec.backup` needs mounted.
    pub backup: Option<StoreMounts>,
    /// The same for `spec.restoreFrom`.
    pub restore_from: Option<StoreMounts>,
    /// The container's resources.
    pub resources: Resources,
    /// The configuration, without the values that are fixed at creation.
    pub config: Config,
    /// The pod template.
    pub pod_template: Map<String, Value>,
    /// The volumes. A running pod cannot follow a change of them, so they are no part of its revision.
    #[serde(skip)]
    pub storage: Storage,
}

/// What a pod needs for a store. Its other settings reach a pod with each order, and restart nothing.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct StoreMounts {
    /// The Secret with the credentials.
    pub credentials: Option<String>,
    /// That with the encryption key.
    pub key: Option<String>,
    /// The claim.
    pub claim: Option<String>,
    /// Whether the commit log goes there.
    pub ships_log: bool,
}

/// A hash of a value, in which a field at the top that is null, false or an empty map counts as absent.
pub(crate) fn fingerprint(value: &impl Serialize) -> Name {
    let mut value = json!(value);
    if let Some(fields) = value.as_object_mut() {
        let unset = |value: &Value| value.is_null() || *value == false || value.as_object().is_some_and(Map::is_empty);
        fields.retain(|_, value| !unset(value));
    }
    value.sort_all_objects();
    digest(&value.to_string(), 5).into()
}

impl Storage {
    /// The bytes of each volume, by its name.
    pub fn sizes(&self) -> BTreeMap<Name, u64> {
        let further = self.volumes.iter().flatten().map(|volume| (volume.name.as_str(), &volume.claim));
        let all = further.chain([(DATA_VOLUME, &self.claim)]);
        all.filter_map(|(name, claim)| Some((name.into(), claim.size.as_ref()?.value()?))).collect()
    }
}

impl CassandraClusterSpec {
    /// The settings of `rack`. One that is no longer in the spec gets those of its datacenter, or of the cluster.
    pub fn rack_settings(&self, rack: &RackId) -> RackSettings {
        let expose = self.expose_of(&rack.datacenter).map(|expose| expose.type_);
        let datacenter = self.datacenters.iter().find(|datacenter| datacenter.name == *rack.datacenter);
        let rack = datacenter.and_then(|dc| dc.racks.as_ref()?.iter().find(|other| other.name == *rack.name));
        let mut merged = json!(self.defaults);
        for layer in [datacenter.map(|dc| &dc.overrides), rack.map(|rack| &rack.overrides)].into_iter().flatten() {
            merge(&mut merged, &json!(layer));
        }
        // Two values of one type merge into a value of that type.
        let merged: Overrides = serde_json::from_value(merged).unwrap_or_else(|_| self.defaults.clone());
        let mut config = merged.config.unwrap_or_default();
        if let Some(yaml) = &mut config.cassandra_yaml {
            yaml.retain(|key, _| !PINNED_KEYS.contains(&key.as_str()));
        }
        config.cassandra_yaml.take_if(|yaml| yaml.is_empty());
        RackSettings {
            version: self.version.clone(),
            image: self.image.clone().unwrap_or_default(),
            zone: rack.and_then(|rack| rack.zone.clone()),
            allow_shared_workers: self.allow_shared_workers.unwrap_or(false),
            management_secret: self.management.as_ref().and_then(|management| management.secret_name.clone()),
            backend: Some(self.backend()).filter(|backend| *backend != Backend::default()),
            sidecar: self.management.as_ref().and_then(|management| management.sidecar.clone()),
            client_tls: self.encrypts_clients(),
            allow_plain_clients: self.encrypts_clients()
                && self.tls.as_ref().is_some_and(|tls| tls.allow_plain_clients == Some(true)),
            prometheus: self.prometheus.as_ref().and_then(|prometheus| prometheus.enabled).unwrap_or(false),
            tune_kernel: self.tune_kernel.unwrap_or(false),
            expose,
            backup: self.store_mounts(Side::Backup),
            restore_from: self.store_mounts(Side::Restore),
            resources: merged.resources.unwrap_or_default(),
            config,
            pod_template: merged.pod_template.unwrap_or_default(),
            storage: merged.storage.unwrap_or_default(),
        }
    }

    /// Every rack that the spec names.
    pub fn racks(&self) -> Vec<RackId> {
        let of = |dc: &crate::Datacenter| -> Vec<_> {
            dc.racks_or_default().iter().map(|rack| RackId::new(dc.name.as_str(), rack.name.as_str())).collect()
        };
        self.datacenters.iter().flat_map(of).collect()
    }
}

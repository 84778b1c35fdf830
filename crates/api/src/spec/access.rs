//! The part of the spec that says how clients, the operator and monitoring reach the nodes.

use std::collections::BTreeMap;

use ringwright_planner::Backend;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{PullPolicy, Resources};

/// Password authentication.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Authentication {
    /// Whether clients need a password. The default is true. It can be turned on later, but not off.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub enabled: Option<bool>,
    /// A Secret with the superuser's `username` and `password`. By default one is generated. To change the
    /// password, edit the Secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub superuser_secret_name: Option<String>,
    /// Leaves the role `cassandra` of an adopted cluster as it is, for the clients that use it. By default it is disabled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keep_cassandra_role: Option<bool>,
}

/// The nodes' management interface.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Management {
    /// The protocol. The default is Jolokia.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub backend: Option<Backend>,
    /// A Secret with the `username` and `password` that guard Jolokia on the pod's loopback. By default one is
    /// generated.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub secret_name: Option<String>,
    /// The sidecar container, for the Icarus backend.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sidecar: Option<Sidecar>,
    /// With Icarus, whether a NetworkPolicy leaves only Cassandra's and the launcher's ports open to pods other than
    /// the operator's. The default is true.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub network_policy: Option<bool>,
}

/// Encryption of Cassandra's traffic.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Tls {
    /// Whether nodes talk to each other only with mutual TLS. In a running cluster, a change takes three rolling
    /// restarts. Unset, it is on, unless the cluster has `extraSeeds` or encryption options of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub internode: Option<bool>,
    /// With true, clients have to connect with TLS; with false, they cannot. Unset, they are offered TLS and may
    /// connect without it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub client: Option<bool>,
    /// With `client: true`, whether clients may still connect without TLS. With `extraSeeds`, also whether the
    /// operator may log in to a node of the other ring without it. The default is false.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allow_plain_clients: Option<bool>,
    /// A Secret with `tls.crt`, `tls.key` and `ca.crt`, as cert-manager writes them. The certificate must name the
    /// cluster's headless Service, as in `shop-nodes.prod.svc`. By default a CA and a certificate are generated.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub secret_name: Option<String>,
    /// How long a generated certificate is valid. It is renewed after two thirds of that. The default is a year.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 300, max = 63_072_000))]
    pub certificate_lifetime_seconds: Option<i32>,
}

/// The Icarus container.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Sidecar {
    /// Its image, with a tag. The Icarus backend needs one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 512))]
    pub image: Option<String>,
    /// When its image is pulled. The default is that of `spec.image`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pull_policy: Option<PullPolicy>,
    /// Its environment variables. For values from Secrets, use `podTemplate`; the container is named `sidecar`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub env: Option<BTreeMap<String, String>>,
    /// Its processor and memory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resources: Option<Resources>,
    /// A Secret with credentials for backups. It is mounted where `GOOGLE_APPLICATION_CREDENTIALS` points.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub backup_secret_name: Option<String>,
    /// The key of that Secret which holds them. The default is `gcp.json`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub backup_secret_key: Option<String>,
}

/// Cassandra's metrics.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Prometheus {
    /// Serves them at `/metrics` on port 9404 of each pod, with no password. The default is false.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub enabled: Option<bool>,
}

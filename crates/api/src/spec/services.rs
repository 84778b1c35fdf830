//! The part of the spec that is about Services, and about clients outside Kubernetes.

use std::collections::BTreeMap;

use ringwright_planner::ExposeType;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Labels and annotations for Services.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ServiceMetadata {
    /// Labels for the Services.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub labels: Option<BTreeMap<String, String>>,
    /// Annotations for the Services.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub annotations: Option<BTreeMap<String, String>>,
}

/// A way to each node's CQL port for clients outside Kubernetes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Expose {
    /// LoadBalancer gives each node a Service of that type, and HostPort opens port 9042 of its worker.
    #[serde(rename = "type")]
    pub type_: ExposeType,
    /// For the nodes' own Services only.
    #[serde(flatten)]
    pub metadata: ServiceMetadata,
    /// The class of the load balancers. Kubernetes fixes it when a Service is created.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 317))]
    pub load_balancer_class: Option<String>,
    /// The address ranges that the load balancers admit. The default is all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64))]
    pub source_ranges: Option<Vec<String>>,
}

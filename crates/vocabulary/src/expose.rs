//! The ways in for clients outside Kubernetes.

use serde::{Deserialize, Serialize};

/// How clients outside Kubernetes reach each node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub enum ExposeType {
    /// Through a Service of this type for each node.
    LoadBalancer,
    /// At port 9042 of its worker.
    HostPort,
}

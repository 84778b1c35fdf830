//! The protocols for managing nodes.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A protocol for managing nodes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub enum Backend {
    /// JMX over HTTP, from an agent inside Cassandra's JVM.
    #[default]
    Jolokia,
    /// The k8ssandra management API, a server that starts Cassandra.
    ManagementApi,
    /// Instaclustr's sidecar, in a container of its own.
    Icarus,
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

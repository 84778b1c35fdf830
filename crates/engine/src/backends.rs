//! Chooses the client for each pod. During a change of backend, a cluster's pods differ.

use std::sync::Arc;

use ringwright_api::Backend;
use ringwright_node::{
    NodeClient, NodeError, Transport,
    cql::{Dial, Tcp, WithCql},
    jolokia::Jolokia,
    management_api::ManagementApi,
    sidecar::Icarus,
};

pub(crate) struct Backends {
    jolokia: Arc<dyn NodeClient>,
    management_api: Arc<dyn NodeClient>,
    icarus: Arc<dyn NodeClient>,
}

impl Backends {
    pub fn new(transport: impl Transport + Clone + 'static) -> Self {
        Self::through(transport, Tcp::default())
    }

    /// For a caller that cannot reach the pods' CQL ports directly.
    pub fn through(transport: impl Transport + Clone + 'static, cql: impl Dial + Clone + 'static) -> Self {
        Self {
            jolokia: Arc::new(Jolokia::new(transport.clone())),
            management_api: Arc::new(WithCql::through(ManagementApi::new(transport.clone()), cql.clone())),
            icarus: Arc::new(WithCql::through(Icarus::new(transport), cql)),
        }
    }

    pub fn get(&self, backend: Backend) -> Result<&Arc<dyn NodeClient>, NodeError> {
        match backend {
            Backend::Jolokia => Ok(&self.jolokia),
            Backend::ManagementApi => Ok(&self.management_api),
            Backend::Icarus => Ok(&self.icarus),
            _ => Err(NodeError::Setup(format!("this build has no client for the {backend} backend"))),
        }
    }
}

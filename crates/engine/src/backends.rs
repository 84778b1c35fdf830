//! Chooses the client for each pod. During a change of backend, a cluster's pods differ.

use std::sync::Arc;

use ringwright_api::Backend;
use ringwright_node::{NodeClient, NodeError, Transport, jolokia::Jolokia};

pub(crate) struct Backends {
    jolokia: Arc<dyn NodeClient>,
}

impl Backends {
    pub fn new(transport: impl Transport + Clone + 'static) -> Self {
        Self { jolokia: Arc::new(Jolokia::new(transport)) }
    }

    pub fn get(&self, backend: Backend) -> Result<&Arc<dyn NodeClient>, NodeError> {
        match backend {
            Backend::Jolokia => Ok(&self.jolokia),
            _ => Err(NodeError::Setup(format!("this build has no client for the {backend} backend"))),
        }
    }
}

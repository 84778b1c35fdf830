//! Chooses the client for each pod. During a change of backend, a cluster's pods differ.

use std::sync::Arc;

use ringwright_api::Backend;
use ringwright_node::{
    Dial, Dialled, Http, NodeClient, NodeError, Tcp, Transport, cql::WithCql, jolokia::Jolokia,
    management_api::ManagementApi, sidecar::Icarus,
};
use ringwright_planner::launch::{CQL_PORT, MANAGEMENT_API_PORT};

pub(crate) struct Backends {
    jolokia: Arc<dyn NodeClient>,
    management_api: Arc<dyn NodeClient>,
    icarus: Arc<dyn NodeClient>,
}

impl Backends {
    pub fn direct(http: Http) -> Self {
        Self::through(http.clone(), http, Tcp::new)
    }

    /// `dial` gives a way to reach each port.
    pub fn through<D: Dial + 'static>(
        jolokia: impl Transport + 'static,
        icarus: impl Transport + 'static,
        dial: impl Fn(u16) -> D,
    ) -> Self {
        let management_api = ManagementApi::new(Dialled::mutual_tls(dial(MANAGEMENT_API_PORT)));
        Self {
            jolokia: Arc::new(Jolokia::new(jolokia)),
            management_api: Arc::new(WithCql::through(management_api, dial(CQL_PORT))),
            icarus: Arc::new(WithCql::through(Icarus::new(icarus), dial(CQL_PORT))),
        }
    }

    pub fn only(nodes: Arc<dyn NodeClient>) -> Self {
        Self { jolokia: Arc::clone(&nodes), management_api: Arc::clone(&nodes), icarus: nodes }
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

//! Chooses the client for each pod. During a change of backend, a cluster's pods differ.

use std::sync::Arc;

use ringwright_api::Backend;
use ringwright_node::{
    CqlPort, Dial, Dialled, Doors, Http, NodeClient, Tcp, Transport,
    cql::{WithCql, inherited::NoBackend},
    jolokia::Jolokia,
    management_api::ManagementApi,
    sidecar::Icarus,
};
use ringwright_pod::MANAGEMENT_API_PORT;

pub(crate) struct Backends {
    jolokia: Arc<dyn NodeClient>,
    management_api: Arc<dyn NodeClient>,
    icarus: Arc<dyn NodeClient>,
    /// For the pods of a former manager.
    pub inherited: Arc<dyn NodeClient>,
}

impl Backends {
    pub fn direct(http: &Http) -> Self {
        Self::through(http.doors(), http.clone(), http.clone(), Tcp::new)
    }

    /// `dial` gives a way to reach each port. `jolokia` and `icarus` reach those servers in pods that have no door.
    pub fn through<D: Dial + 'static>(
        doors: &Doors,
        jolokia: impl Transport + 'static,
        icarus: impl Transport + 'static,
        dial: impl Fn(u16) -> D,
    ) -> Self {
        let management_api = ManagementApi::new(doors.or(Dialled::mutual_tls(dial(MANAGEMENT_API_PORT))));
        Self {
            jolokia: Arc::new(Jolokia::new(doors.or(jolokia))),
            management_api: Arc::new(WithCql::through(management_api, CqlPort::new(&dial))),
            icarus: Arc::new(WithCql::through(Icarus::new(doors.or(icarus)), CqlPort::new(&dial))),
            inherited: Arc::new(WithCql::through(NoBackend, CqlPort::new(&dial))),
        }
    }

    pub fn only(nodes: Arc<dyn NodeClient>) -> Self {
        Self {
            jolokia: Arc::clone(&nodes),
            management_api: Arc::clone(&nodes),
            inherited: Arc::clone(&nodes),
            icarus: nodes,
        }
    }

    pub fn get(&self, backend: Backend) -> &Arc<dyn NodeClient> {
        match backend {
            Backend::Jolokia => &self.jolokia,
            Backend::ManagementApi => &self.management_api,
            Backend::Icarus => &self.icarus,
        }
    }

    /// An embedder's client, which stands in for all three.
    pub fn custom(&self) -> Option<&dyn NodeClient> {
        Arc::ptr_eq(&self.jolokia, &self.icarus).then_some(&*self.jolokia)
    }
}

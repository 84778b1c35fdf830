//! Chooses the client for each pod. During a change of backend, a cluster's pods differ.

use std::sync::Arc;

use ringwright_api::Backend;
use ringwright_node::{
    CqlPort, Dial, Dialled, Doors, Http, NodeClient, NodeError, Tcp, Transport, cql::WithCql, jolokia::Jolokia,
    management_api::ManagementApi, sidecar::Icarus,
};
use ringwright_planner::launch::MANAGEMENT_API_PORT;

pub(crate) struct Backends {
    jolokia: Arc<dyn NodeClient>,
    management_api: Arc<dyn NodeClient>,
    icarus: Arc<dyn NodeClient>,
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

#[cfg(test)]
mod tests {
    use ringwright_node::OperationKind;

    use super::*;

    #[test]
    fn a_plan_counts_on_just_the_work_that_each_client_can_do() {
        let backends = Backends::direct(&Http::new().unwrap());
        for backend in [Backend::Jolokia, Backend::ManagementApi, Backend::Icarus] {
            let able = backends.get(backend).unwrap().capabilities().operations;
            assert!(
                OperationKind::ALL.iter().filter(|work| !able.contains(work)).eq(backend.unsupported()),
                "{backend}"
            );
        }
    }
}

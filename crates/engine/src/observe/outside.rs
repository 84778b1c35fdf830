//! The addresses at which clients outside Kubernetes reach the nodes.

use std::collections::BTreeMap;

use kube::ResourceExt;
use ringwright_api::{ExposeType, names};
use ringwright_planner::{Observation, Slot};
use serde_json::json;

use crate::pass::Pass;

impl Pass<'_> {
    /// Each load balancer that the ledger has or is about to get, and the worker of each pod with a host port.
    pub fn outside_addresses(&self, seen: &Observation) -> BTreeMap<Slot, String> {
        let recorded = self.ledger().into_iter().flat_map(|ledger| &ledger.balancers);
        let balancers = recorded.chain(&seen.balancers).map(|(slot, address)| (slot.clone(), address.to_string()));
        let workers = seen.pods.iter().filter(|(_, pod)| pod.exposed).filter_map(|(slot, _)| {
            let pod = self.objects.pods.get(&self.kube.names.pod(slot))?;
            let has_port = json!(pod.labels().get(names::EXPOSED)) == json!(ExposeType::HostPort);
            Some((slot.clone(), pod.status.as_ref()?.host_ip.clone().filter(|_| has_port)?))
        });
        balancers.chain(workers).collect()
    }
}

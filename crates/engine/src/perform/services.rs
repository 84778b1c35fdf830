//! Keeps the Services as the spec has them.

use std::collections::BTreeSet;

use futures::FutureExt;
use k8s_openapi::api::core::v1::Service;
use kube::{Resource, ResourceExt};
use ringwright_planner::Ledger;

use crate::{
    pass::{Pass, Write},
    render,
};

impl Pass<'_> {
    /// A node has its load balancer for as long as the ledger has the node.
    fn wanted_services(&self) -> Vec<Service> {
        render::services(self.cluster, self.ledger().into_iter().flat_map(Ledger::slots))
    }

    pub(super) fn changes_of_services(&self) -> Vec<Write<'_>> {
        let change = |wanted: Service| {
            let Some(present) = self.objects.services.get(&wanted.name_any()) else { return Some(self.put(wanted)) };
            // The Service of an adopted rack is still its former manager's.
            let is_ours = present.labels().get(render::MANAGED_BY.0).is_some_and(|by| by == render::MANAGED_BY.1);
            Some(self.kube.patch(&**present, render::service_patch(present, &wanted).filter(|_| is_ours)?).boxed())
        };
        self.wanted_services().into_iter().filter_map(change).collect()
    }

    /// The cluster must be settled, so that no node still gives clients the address of one.
    pub(super) fn removals_of_services(&self) -> Vec<Write<'_>> {
        let wanted: BTreeSet<_> = self.wanted_services().iter().map(ResourceExt::name_any).collect();
        let is_unused = |service: &&Service| {
            service.owner_references().iter().any(|owner| Some(&owner.uid) == self.cluster.meta().uid.as_ref())
                && !wanted.contains(&service.name_any())
                // A load balancer takes a while to go.
                && service.metadata.deletion_timestamp.is_none()
        };
        let unused = self.objects.services.values().map(|service| &**service).filter(is_unused);
        unused.map(|service| self.kube.delete(service).boxed()).collect()
    }
}

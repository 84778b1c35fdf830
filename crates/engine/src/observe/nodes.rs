//! Adds the answers of launchers and nodes to what the planner reads.

use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use ringwright_api::names::Names;
use ringwright_node::{Launchers, NodeClient, Target, cql::Cql};
use ringwright_planner::{
    Backend, Ledger, Observation, Slot, look,
    observation::{PodView, Ring},
    repair::Layout,
};

use crate::{backends::Backends, error::one_line, pass::Pass, secrets::Keyring};

pub(crate) const CONCURRENT_CALLS: usize = 64;
/// A pass has other work to get to.
const LAYOUT_DEADLINE: Duration = Duration::from_secs(20);

/// Asks the launchers and nodes of one cluster.
pub(crate) struct Reader<'a> {
    pub names: &'a Names,
    pub backends: &'a Backends,
    pub launchers: &'a dyn Launchers,
    pub keyring: &'a Keyring,
}

impl Pass<'_> {
    pub fn reader(&self) -> Reader<'_> {
        let (backends, launchers) = (&self.context.backends, &*self.context.launchers);
        Reader { names: &self.kube.names, backends, launchers, keyring: &self.keyring }
    }
}

impl Reader<'_> {
    /// Where the pod is, and the client that speaks to it.
    pub fn target(&self, slot: &Slot, pod: &PodView) -> Option<(Target, &Arc<dyn NodeClient>)> {
        let mut target = Target::new(pod.address?);
        let name = self.names.pod(slot);
        let keys = self.keyring.pods.get(&name).cloned().unwrap_or_default();
        (target.credentials, target.management_tls, target.client_tls) =
            (keys.credentials, keys.management_tls, keys.client_tls);
        (target.superuser, target.pod) = (self.keyring.superuser.clone(), Some(name));
        target.door = keys.door;
        target.earlier_superusers.clone_from(&self.keyring.earlier_superusers);
        Some((target, if pod.is_inherited() { &self.backends.inherited } else { self.backends.get(keys.backend) }))
    }

    /// Asks every pod about itself, and a few members about the ring and the keyspaces.
    pub async fn ask(&self, seen: &mut Observation, ledger: Option<&Ledger>) {
        let questions: Vec<_> = seen.pods.iter_mut().map(|(slot, pod)| self.ask_pod(slot, pod)).collect();
        futures::stream::iter(questions).buffer_unordered(CONCURRENT_CALLS).collect::<()>().await;

        let steady = look::routine_viewers(ledger, seen);
        self.read_rings(seen, |slot| steady.contains(slot)).await;
        seen.surveyed = look::is_survey(&steady, seen);

        let serving = |(_, pod): &(&Slot, &PodView)| pod.node.as_ref().is_some_and(|node| node.serving);
        let sources = steady
            .iter()
            .filter_map(|slot| seen.pods.get_key_value(slot))
            .chain(seen.pods.iter().filter(serving).take(1));
        let targets: Vec<_> = sources.filter_map(|(slot, pod)| self.target(slot, pod)).collect();
        for (target, nodes) in targets {
            if let Ok(keyspaces) = nodes.keyspaces(&target).await {
                seen.keyspaces = Some(Arc::new(keyspaces));
                break;
            }
        }
    }

    /// Asks every node for its view of the ring.
    pub async fn survey(&self, seen: &mut Observation) {
        self.read_rings(seen, |_| true).await;
        seen.surveyed = true;
    }

    /// The client for repairs, backups and restores. Behind every door there is Jolokia, which can do all that they need.
    pub fn fullest<'c>(&'c self, node: &Target, own: &'c Arc<dyn NodeClient>) -> &'c Arc<dyn NodeClient> {
        if node.door { self.backends.get(Backend::Jolokia) } else { own }
    }

    pub async fn count_compactions(&self, seen: &mut Observation) {
        let answering = seen.pods.iter_mut().filter(|(_, pod)| pod.node.is_some());
        let questions: Vec<_> = answering
            .map(|(slot, pod)| async move {
                let Some((node, own)) = self.target(slot, pod) else { return };
                pod.pending_compactions = self.fullest(&node, own).pending_compactions(&node).await.ok();
            })
            .collect();
        futures::stream::iter(questions).buffer_unordered(CONCURRENT_CALLS).collect::<()>().await;
    }

    pub async fn read_layout(&self, seen: &mut Observation) {
        let sources = look::layout_sources(seen).into_iter().filter_map(|(slot, pod)| self.target(slot, pod));
        let reads: Vec<_> = sources.map(|(node, _)| async move { Cql::new().catalog(&node).await }).collect();
        seen.layout = match tokio::time::timeout(LAYOUT_DEADLINE, futures::future::try_join_all(reads)).await {
            Ok(Ok(catalogs)) => Layout::of(seen, catalogs),
            Ok(Err(error)) => Some(Err(one_line(&error))),
            Err(_) => Some(Err("the nodes take too long to answer".to_owned())),
        };
    }

    async fn ask_pod(&self, slot: &Slot, pod: &mut PodView) {
        let Some((target, nodes)) = self.target(slot, pod) else { return };
        if pod.is_inherited() {
            // The address of a pod that is stopping may soon be another's.
            if !pod.terminating {
                pod.node = nodes.status(&target).await.inspect_err(|error| pod.silence = Some(one_line(error))).ok();
            }
            return;
        }
        match self.launchers.state(&target).await {
            // The address may be another pod's by now, which must get neither our trust nor our password.
            Ok(state) if state.pod != pod.uid => pod.silence = Some("another pod answers at its address".to_owned()),
            Ok(state) => pod.launcher = Some(state),
            Err(error) => pod.silence = Some(one_line(&error)),
        }
        if pod.launcher.as_ref().is_some_and(|launcher| launcher.started.is_some()) {
            match nodes.status(&target).await {
                Ok(status) => pod.node = Some(status),
                Err(error) => pod.silence = Some(one_line(&error)),
            }
        }
    }

    async fn read_rings(&self, seen: &mut Observation, chosen: impl Fn(&Slot) -> bool) {
        let due = seen.pods.iter_mut().filter(|(slot, pod)| pod.node.is_some() && pod.ring.is_none() && chosen(slot));
        let reads: Vec<_> = due
            .map(|(slot, pod)| async {
                let ring = match self.target(slot, pod) {
                    Some((target, nodes)) => {
                        nodes.ring(&target).await.inspect_err(|error| pod.silence = Some(one_line(&error))).ok()
                    }
                    None => None,
                };
                (pod, ring)
            })
            .collect();
        let mut answers = futures::stream::iter(reads).buffered(CONCURRENT_CALLS);
        // In a healthy ring all views are equal. Sharing one keeps memory and the planner's checks linear.
        let mut last: Option<Arc<Ring>> = None;
        while let Some((pod, ring)) = answers.next().await {
            if let Some(ring) = ring {
                last = last.filter(|last| **last == ring).or_else(|| Some(Arc::new(ring)));
                pod.ring.clone_from(&last);
            }
        }
    }
}

//! The workloads with no operator: a script that knows the steps, checks nothing and records nothing.

use anyhow::{Context, Result};
use k8s_openapi::api::{
    apps::v1::StatefulSet,
    core::v1::{PersistentVolumeClaim, Pod},
};
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, Patch, PatchParams, PostParams},
};
use ringwright_planner::{RackId, Slot};
use ringwright_pod::MANAGEMENT_API_PORT;
use ringwright_sim::model::Phase;
use serde_json::json;

use super::workload::{Contender, DATACENTER, RACKS, Workload, prepare, watch};
use crate::{
    handle::new_namespace,
    rig::kubelet::{DATACENTER_LABEL, Kubelet, RACK_LABEL, is_ready},
};

pub struct Floor {
    sets: Api<StatefulSet>,
    pods: Api<Pod>,
    claims: Api<PersistentVolumeClaim>,
    http: reqwest::Client,
    kubelet: Kubelet,
}

fn pod_name(slot: &Slot) -> String {
    format!("{}-{}", slot.rack.name, slot.ordinal)
}

/// The racks take turns.
fn slots(size: u32) -> Vec<Slot> {
    let row = |ordinal| RACKS.map(|rack| RackId::new(DATACENTER, rack).slot(ordinal));
    (0..).flat_map(row).take(size as usize).collect()
}

impl Floor {
    pub async fn new(client: &Client) -> Result<Self> {
        let namespace = new_namespace(client, "floor", "privileged").await?;
        let kubelet = Kubelet::start_without_launchers(client, &namespace);
        prepare(&kubelet);
        Ok(Self {
            sets: Api::namespaced(client.clone(), &namespace),
            pods: Api::namespaced(client.clone(), &namespace),
            claims: Api::namespaced(client.clone(), &namespace),
            http: reqwest::Client::builder().no_proxy().build()?,
            kubelet,
        })
    }

    async fn until<T>(&mut self, probe: impl Fn(&Kubelet) -> Option<T>) -> Result<T> {
        watch(&mut self.kubelet, "the floor's script", probe).await
    }

    async fn pod(&mut self, slot: &Slot, holds: impl Fn(&Pod) -> bool) -> Result<std::sync::Arc<Pod>> {
        let name = Some(pod_name(slot));
        self.until(|kubelet| kubelet.pods.find(|pod| pod.metadata.name == name && holds(pod))).await
    }

    /// Sends a command to any pod in `slot` but the one whose UID is `old`.
    async fn command(&mut self, slot: &Slot, old: Option<String>, path: &str) -> Result<()> {
        let address = |pod: &Pod| pod.status.as_ref()?.pod_ip.clone();
        let pod = self.pod(slot, |pod| pod.uid() != old && address(pod).is_some()).await?;
        let address = address(&pod).context("the pod has no address")?;
        self.http.post(format!("http://{address}:{MANAGEMENT_API_PORT}{path}")).send().await?.error_for_status()?;
        Ok(())
    }

    async fn start(&mut self, slot: &Slot, old: Option<String>) -> Result<()> {
        self.command(slot, old, "/api/v0/lifecycle/start").await?;
        self.pod(slot, is_ready).await.map(drop)
    }

    /// All pods are made at once, and their nodes start together on tokens that they have been given.
    async fn create(&mut self, size: u32) -> Result<()> {
        for rack in RACKS {
            let labels = json!({DATACENTER_LABEL: DATACENTER, RACK_LABEL: rack});
            let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "512Mi"}}});
            let set = json!({"metadata": {"name": rack}, "spec": {
                "replicas": size as usize / RACKS.len(),
                "podManagementPolicy": "Parallel",
                "selector": {"matchLabels": labels},
                "template": {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "cassandra", "image": "none"}]}},
                "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
            }});
            self.sets.create(&PostParams::default(), &serde_json::from_value(set)?).await?;
        }
        self.until(|kubelet| (kubelet.cassandra.nodes().sites.len() == size as usize).then_some(())).await?;
        self.kubelet.cassandra.stir().found_ungated();
        Ok(())
    }

    async fn restart(&mut self, size: u32) -> Result<()> {
        for slot in slots(size) {
            let old = self.pod(&slot, is_ready).await?.uid();
            self.pods.delete(&pod_name(&slot), &DeleteParams::default()).await?;
            self.start(&slot, old).await?;
        }
        Ok(())
    }

    /// The next node begins to leave while the last one's pod is still stopping.
    async fn shrink(&mut self, size: u32) -> Result<()> {
        for slot in slots(Workload::Create.size()).into_iter().skip(size as usize).rev() {
            self.command(&slot, None, "/api/v1/ops/node/decommission").await?;
            let has_left = |kubelet: &Kubelet| {
                kubelet.cassandra.nodes().process(&slot).filter(|p| p.phase == Phase::Decommissioned).map(drop)
            };
            self.until(has_left).await?;
            let fewer = Patch::Merge(json!({"spec": {"replicas": slot.ordinal}}));
            self.sets.patch(&slot.rack.name, &PatchParams::default(), &fewer).await?;
            self.claims.delete(&format!("data-{}", pod_name(&slot)), &DeleteParams::default()).await?;
        }
        Ok(())
    }
}

impl Contender for Floor {
    fn kubelet(&mut self) -> &mut Kubelet {
        &mut self.kubelet
    }

    async fn perform(&mut self, workload: Workload) -> Result<()> {
        match workload {
            Workload::Create => self.create(workload.size()).await,
            Workload::Restart => self.restart(workload.size()).await,
            Workload::Shrink => self.shrink(workload.size()).await,
        }
    }
}

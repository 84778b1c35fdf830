//! The workloads, as cass-operator is asked for them.

use std::time::Duration;

use anyhow::Result;
use kube::api::GroupVersionKind;
use serde_json::json;

use super::workload::{Contender, DATACENTER, PATIENCE, Workload};
use crate::rig::{kubelet::Kubelet, peer::Peer};

/// After a node's start it does nothing for 20 s, which should not count against the next workload.
const COOL_DOWN: Duration = Duration::from_secs(25);

impl Contender for Peer {
    fn kubelet(&mut self) -> &mut Kubelet {
        &mut self.kubelet
    }

    /// Returns at once, so the time does not include the wait for its status.
    async fn perform(&mut self, workload: Workload) -> Result<()> {
        if workload == Workload::Restart {
            let target = json!({"name": DATACENTER, "namespace": self.namespace});
            let task = json!({"datacenter": target, "jobs": [{"name": "restart", "command": "restart"}]});
            return self
                .apply(GroupVersionKind::gvk("control.k8ssandra.io", "v1alpha1", "CassandraTask"), "restart", task)
                .await;
        }
        self.resize(workload.size()).await
    }

    async fn rest(&mut self) -> Result<()> {
        self.settle(PATIENCE).await?;
        tokio::time::sleep(COOL_DOWN).await;
        Ok(())
    }
}

//! A cluster that Ringwright runs.

use anyhow::Result;
use kube::{Client, runtime::wait::await_condition};
use ringwright_api::{CassandraCluster, CassandraTask};
use serde_json::json;

use super::workload::{Contender, PATIENCE, Workload, prepare};
use crate::{handle::Handle, rig::kubelet::Kubelet};

pub struct Ours {
    pub cluster: Handle,
    pub kubelet: Kubelet,
}

impl Ours {
    /// Makes its namespace. The cluster is not applied yet.
    pub async fn new(client: &Client) -> Result<Self> {
        let cluster = Handle::new(client, "bench").await?;
        let kubelet = Kubelet::start(client, &cluster.namespace, cluster.name(), || {});
        prepare(&kubelet);
        Ok(Self { cluster, kubelet })
    }

    pub async fn resize(&mut self, size: u32) -> Result<()> {
        self.cluster.set_size(size);
        self.cluster.apply().await?;
        self.until_ready(true).await
    }

    /// Waits until the keyspace that was added has had its first repair.
    pub async fn until_fresh(&self) -> Result<()> {
        let is_fresh = |cluster: Option<&CassandraCluster>| {
            let repair = cluster.and_then(|cluster| cluster.status.as_ref()?.repair.as_ref());
            repair.is_some_and(|repair| repair.state == "Fresh" && repair.tables.fresh > 0)
        };
        tokio::time::timeout(PATIENCE, await_condition(self.cluster.api(), self.cluster.name(), is_fresh)).await??;
        Ok(())
    }

    /// Watches, since polling would load the API server and blur the time.
    pub async fn until_ready(&mut self, wanted: bool) -> Result<()> {
        let is_so = |cluster: Option<&CassandraCluster>| {
            let ready = cluster.and_then(|cluster| {
                let ready = cluster.status.as_ref()?.condition("Ready")?;
                (ready.observed_generation == cluster.metadata.generation).then(|| ready.status == "True")
            });
            ready == Some(wanted)
        };
        let watch = await_condition(self.cluster.api(), self.cluster.name(), is_so);
        let outcome = tokio::time::timeout(PATIENCE, watch).await;
        self.kubelet.check()?;
        match outcome {
            Ok(outcome) => Ok(outcome.map(drop)?),
            Err(_) => anyhow::bail!("gave up on {}: {:?}", self.cluster.namespace, self.cluster.status().await?),
        }
    }
}

impl Contender for Ours {
    fn kubelet(&mut self) -> &mut Kubelet {
        &mut self.kubelet
    }

    async fn perform(&mut self, workload: Workload) -> Result<()> {
        if workload == Workload::Restart {
            self.cluster.submit("restart", json!({"operation": "restart"})).await?;
            let has_ended = |task: Option<&CassandraTask>| task.is_some_and(CassandraTask::has_ended);
            tokio::time::timeout(PATIENCE, await_condition(self.cluster.api(), "restart", has_ended)).await??;
        }
        self.resize(workload.size()).await
    }
}

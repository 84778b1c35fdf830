//! The real binary on the rig, behind its own proxy.

use std::{
    fs::File,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::{Mutex, PoisonError},
    time::Duration,
};

use anyhow::{Context, Result};
use k8s_openapi::api::storage::v1::StorageClass;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Api, api::PostParams};
use ringwright_api::{CassandraCluster, CassandraSchedule};
use tempfile::TempDir;

use super::ControlPlane;
use crate::{
    cache,
    handle::{Handle, operator_binary, until},
};

/// A control plane with the CRD installed.
pub struct Rig {
    pub plane: ControlPlane,
    /// The operators' logs, which are kept until the next run.
    pub logs: PathBuf,
    _data: TempDir,
}

impl Rig {
    pub async fn start(name: &str) -> Result<Self> {
        let (data, logs) = (TempDir::new()?, cache::root().join("rig").join(name));
        cache::remove(&logs)?;
        std::fs::create_dir_all(&logs)?;
        let plane = ControlPlane::start(data.path()).await?;
        let definitions = Api::<CustomResourceDefinition>::all(plane.client());
        for crd in ringwright_api::crds() {
            definitions.create(&PostParams::default(), &crd).await?;
        }
        let class = serde_json::json!({
            "metadata": {"name": "standard", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
            "provisioner": "rig.ringwright.test/none",
            "allowVolumeExpansion": true,
        });
        Api::<StorageClass>::all(plane.client())
            .create(&PostParams::default(), &serde_json::from_value(class)?)
            .await?;
        let last = Api::<CassandraSchedule>::all(plane.client());
        until("the CRDs", Duration::from_secs(30), async || Ok(last.list(&Default::default()).await.ok())).await?;
        // A watch is refused for a little longer, until the API server has filled its cache of that kind.
        let clusters = Api::<CassandraCluster>::all(plane.client());
        let can_watch = async || Ok(clusters.watch(&Default::default(), "0").await.ok().map(drop));
        until("a watch of clusters", Duration::from_secs(30), can_watch).await?;
        Ok(Self { plane, logs, _data: data })
    }

    /// Starts an operator that talks to the API server itself.
    pub fn operate(&self, namespace: &str) -> Result<Operator> {
        let operator = Operator::new(&self.logs, namespace);
        std::fs::copy(self.plane.kubeconfig(), &operator.kubeconfig)?;
        operator.start().map(|()| operator)
    }

    /// A cluster of two nodes in a new namespace, which is not applied yet.
    pub async fn cluster(&self, prefix: &str) -> Result<Handle> {
        let mut cluster = Handle::new(&self.plane.client(), prefix).await?;
        (cluster.narrate, cluster.patience) = (false, Duration::from_secs(90));
        cluster.manifest["spec"]["datacenters"] = serde_json::json!([{"name": "dc1", "size": 2}]);
        Ok(cluster)
    }
}

/// An operator for one namespace. It is killed when this is dropped.
pub struct Operator {
    namespace: String,
    pub kubeconfig: PathBuf,
    pub log: PathBuf,
    process: Mutex<Option<Child>>,
}

impl Operator {
    pub fn new(logs: &Path, namespace: &str) -> Self {
        let file = |extension| logs.join(namespace).with_extension(extension);
        Self {
            namespace: namespace.to_owned(),
            kubeconfig: file("kubeconfig"),
            log: file("log"),
            process: Mutex::new(None),
        }
    }

    pub fn start(&self) -> Result<()> {
        let log = File::options().create(true).append(true).open(&self.log)?;
        let mut command = Command::new(operator_binary()?);
        command.args(["run", "--namespace", &self.namespace]).env("KUBECONFIG", &self.kubeconfig);
        let child = command
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            .spawn()
            .context("cannot run the operator")?;
        self.kill();
        *self.process.lock().unwrap_or_else(PoisonError::into_inner) = Some(child);
        Ok(())
    }

    /// Sends SIGKILL, and returns once the process is gone.
    pub fn kill(&self) {
        if let Some(mut child) = self.process.lock().unwrap_or_else(PoisonError::into_inner).take() {
            // Either fails only if it is gone already.
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

impl Drop for Operator {
    fn drop(&mut self) {
        self.kill();
    }
}

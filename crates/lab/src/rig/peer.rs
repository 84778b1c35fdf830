//! A cluster that cass-operator runs, with its default settings.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use k8s_openapi::{
    api::core::v1::{ConfigMap, Pod},
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams, PostParams},
};
use serde_json::{Value, json};

use super::{kubelet::Kubelet, operator::Rig};
use crate::{
    command::{Daemons, log_tail},
    handle::{new_namespace, until},
};

/// It reads its namespace from the file that a pod has. Only its own mount namespace sees this one.
const AS_IN_A_POD: &str = r#"dir=/var/run/secrets/kubernetes.io/serviceaccount
mount -t tmpfs tmpfs /var/run && mkdir -p $dir && echo "$WATCH_NAMESPACE" > $dir/namespace && exec "$@""#;
pub const DATACENTER: &str = "dc1";
pub const RACKS: [&str; 3] = ["a", "b", "c"];
const NODE_STATE: &str = "cassandra.datastax.com/node-state";

/// A binary and its CRDs.
pub struct Release {
    binary: PathBuf,
    crds: Vec<CustomResourceDefinition>,
}

pub struct Peer {
    client: Client,
    pub namespace: String,
    pub kubelet: Kubelet,
    pub process: Daemons,
    log: PathBuf,
    has_cluster: bool,
}

impl Release {
    pub fn read(binary: &Path, folder: &Path) -> Result<Self> {
        ensure!(binary.is_file(), "--peer: {} is not a file", binary.display());
        let mut crds = Vec::<CustomResourceDefinition>::new();
        for entry in fs::read_dir(folder).with_context(|| format!("--peer-crds: cannot read {}", folder.display()))? {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == "yaml") {
                let crd = serde_saphyr::from_str(&fs::read_to_string(&path)?);
                crds.push(crd.with_context(|| format!("--peer-crds: {} is not a CRD", path.display()))?);
            }
        }
        for kind in ["CassandraDatacenter", "CassandraTask"] {
            let is_there = crds.iter().any(|crd| crd.spec.names.kind == kind);
            ensure!(is_there, "--peer-crds: {} has no CRD for {kind}", folder.display());
        }
        Ok(Self { binary: std::path::absolute(binary)?, crds })
    }

    /// `kubelet` is given the new namespace.
    pub async fn start(&self, rig: &Rig, kubelet: impl FnOnce(&Client, &str) -> Kubelet) -> Result<Peer> {
        let client = rig.plane.client();
        let definitions = Api::<CustomResourceDefinition>::all(client.clone());
        for crd in &self.crds {
            definitions.create(&PostParams::default(), crd).await?;
            let is_established = kube::runtime::conditions::is_crd_established();
            kube::runtime::wait::await_condition(definitions.clone(), &crd.name_any(), is_established).await?;
        }
        let namespace = new_namespace(&client, "peer", "privileged").await?;
        Api::namespaced(client.clone(), &namespace).create(&PostParams::default(), &image_names()?).await?;
        let kubelet = kubelet(&client, &namespace);

        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--mount", "sh", "-c", AS_IN_A_POD, "sh"]).arg(&self.binary);
        command
            .arg("--health-probe-bind-address=0")
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap_or_default());
        command.env("KUBECONFIG", rig.plane.kubeconfig()).env("WATCH_NAMESPACE", &namespace);
        let (mut process, log) = (Daemons::default(), rig.logs.join("peer.log"));
        process.spawn(&mut command, log.clone())?;
        Ok(Peer { client, namespace, kubelet, process, log, has_cluster: false })
    }
}

/// It will not start without these. No image is pulled on the rig.
fn image_names() -> Result<ConfigMap> {
    let image = json!({"repository": "rig", "name": "none", "tag": "1"});
    let config = json!({
        "apiVersion": "config.k8ssandra.io/v1beta2", "kind": "ImageConfig",
        "images": {"system-logger": image, "config-builder": image, "k8ssandra-client": image},
        "defaults": {"registry": "rig.ringwright.test"},
        "types": {"cassandra": {"repository": "rig", "name": "none"}},
    });
    Ok(serde_json::from_value(json!({
        "metadata": {"name": "images", "labels": {"k8ssandra.io/config": "image"}},
        "data": {"image_config.yaml": config.to_string()},
    }))?)
}

impl Peer {
    pub fn api(&self, kind: &GroupVersionKind) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), &self.namespace, &ApiResource::from_gvk(kind))
    }

    pub async fn apply(&self, kind: GroupVersionKind, name: &str, spec: Value) -> Result<()> {
        let object =
            json!({"apiVersion": kind.api_version(), "kind": kind.kind, "metadata": {"name": name}, "spec": spec});
        self.api(&kind).patch(name, &PatchParams::apply("bench"), &Patch::Apply(object)).await?;
        Ok(())
    }

    pub async fn resize(&mut self, size: u32) -> Result<()> {
        let claim = json!({"storageClassName": "standard", "accessModes": ["ReadWriteOnce"],
            "resources": {"requests": {"storage": "512Mi"}}});
        let spec = json!({
            "clusterName": "shop", "serverType": "cassandra", "serverVersion": "5.0.9", "size": size,
            // Its CRD wants names of two letters or more.
            "racks": RACKS.map(|rack| json!({"name": format!("rack-{rack}")})),
            "storageConfig": {"cassandraDataVolumeClaimSpec": claim},
        });
        self.has_cluster = true;
        self.apply(datacenter(), DATACENTER, spec).await
    }

    /// Waits until it calls its datacenter Ready.
    pub async fn settle(&mut self, patience: Duration) -> Result<()> {
        let (api, mut nudges) = (self.api(&datacenter()), 0);
        let settled = until("the peer to settle", patience, async || {
            self.process.ensure_running()?;
            let is_unlabelled = |pod: &Pod| pod.labels().get(NODE_STATE).is_none_or(|state| state != "Started");
            // After a restart it labels one pod a pass, and backs off ever longer. That is no part of the next workload.
            if self.kubelet.pods.find(is_unlabelled).is_some() {
                nudges += 1;
                let nudge = Patch::Merge(json!({"metadata": {"annotations": {"nudge": nudges.to_string()}}}));
                api.patch(DATACENTER, &PatchParams::default(), &nudge).await?;
                tokio::time::sleep(Duration::from_secs(1)).await;
                return Ok(None);
            }
            let found = api.get_opt(DATACENTER).await?;
            let is_ready = found.is_some_and(|found| found.data["status"]["cassandraOperatorProgress"] == "Ready");
            Ok((is_ready || !self.has_cluster).then_some(()))
        });
        settled.await.with_context(|| log_tail(&self.log))
    }
}

pub fn datacenter() -> GroupVersionKind {
    GroupVersionKind::gvk("cassandra.datastax.com", "v1beta1", "CassandraDatacenter")
}

//! One worker: a containerd and a kubelet, with their own host name and mounts.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::isolation::{self, BRIDGE, POD_RANGE};
use super::{BUSYBOX_IMAGE, first_process, kubeconfig, log_file, state_dir};
use crate::command::{Daemons, run, run_line};
use crate::control_plane::GATEWAY;
use crate::host;

/// Holds the archives that a worker imports before it joins.
pub fn first_images() -> PathBuf {
    state_dir().join("images")
}

/// Exists once kubelets may start. One that finds no API server backs off for seconds.
pub fn start_file() -> PathBuf {
    state_dir().join("control-plane-ready")
}

#[derive(Clone, Copy)]
pub struct Worker(pub u8);

impl Worker {
    pub const ALL: [Self; 3] = [Self(1), Self(2), Self(3)];

    pub fn name(self) -> String {
        format!("worker{}", self.0)
    }

    pub fn home(self) -> PathBuf {
        state_dir().join(self.name())
    }

    pub fn pod_logs(self) -> PathBuf {
        self.home().join("pod-logs")
    }

    fn socket(self) -> PathBuf {
        self.home().join("containerd.sock")
    }

    /// Works from outside the lab too, because the socket is a file.
    pub fn import(self, archive: &Path) -> Result<()> {
        let mut ctr = Command::new("ctr");
        run(ctr.arg("--address").arg(self.socket()).args(["--namespace=k8s.io", "images", "import"]).arg(archive))
            .with_context(|| format!("cannot import {} into {}", archive.display(), self.name()))
            .map(drop)
    }

    /// Becomes the kubelet. Returns only on failure.
    pub fn run(self) -> Result<()> {
        first_process::ensure_descendant()?;
        let home = self.home();
        fs::write("/proc/sys/kernel/hostname", self.name())?;
        // Receives the lab's mounts, but keeps its own from the other workers.
        run_line("mount --make-rslave /")?;
        isolation::cover(&["/var/lib/kubelet", "/var/log", "/run/containerd"])?;
        run_line("mount --make-rshared /")?;

        fs::create_dir_all(home.join("cni"))?;
        fs::write(home.join("cni/lab.conflist"), network_config().to_string())?;
        fs::write(home.join("containerd.toml"), self.containerd_config()?)?;
        fs::write(home.join("kubelet.json"), self.kubelet_config().to_string())?;

        let mut daemons = Daemons::default();
        let log = log_file(&format!("{}-containerd", self.name()));
        daemons.spawn(Command::new("containerd").arg("--config").arg(home.join("containerd.toml")), log)?;
        wait_for_file(&self.socket(), &mut daemons)?;
        for archive in fs::read_dir(first_images())? {
            self.import(&archive?.path())?;
        }
        wait_for_file(&start_file(), &mut daemons)?;

        let mut kubelet = Command::new("kubelet");
        kubelet.arg("--config").arg(home.join("kubelet.json")).arg("--kubeconfig").arg(kubeconfig());
        kubelet.arg("--root-dir").arg(home.join("kubelet")).arg("--cert-dir").arg(home.join("pki"));
        kubelet.arg(format!("--node-ip={GATEWAY}"));
        kubelet.arg(format!("--node-labels=topology.kubernetes.io/zone=zone{}", self.0));
        // Every kubelet measures every worker's containers, and nothing here reads the figures.
        Err(kubelet.arg("--housekeeping-interval=5m").exec()).context("cannot run kubelet")
    }

    fn containerd_config(self) -> Result<String> {
        let quoted = |path: PathBuf| Value::from(path.to_string_lossy());
        let home = self.home();
        Ok(format!(
            r#"version = 2
root = {root}
state = {state}
disabled_plugins = ["io.containerd.internal.v1.opt"]
grpc.address = {socket}
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{BUSYBOX_IMAGE}"
restrict_oom_score_adj = true
disable_apparmor = true
stats_collect_period = 300
cni = {{bin_dir = {plugins}, conf_dir = {networks}}}
"#,
            root = quoted(home.join("root")),
            state = quoted(home.join("state")),
            socket = quoted(self.socket()),
            plugins = quoted(host::cni_plugins().context("the CNI plugins are not installed")?),
            networks = quoted(home.join("cni")),
        ))
    }

    fn kubelet_config(self) -> Value {
        json!({
            "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
            "containerRuntimeEndpoint": format!("unix://{}", self.socket().display()),
            "port": 10250 + u16::from(self.0),
            "healthzPort": 0,
            // The kubelets share one cgroup tree, and would remove each other's pod groups.
            "cgroupDriver": "cgroupfs", "cgroupsPerQOS": false, "enforceNodeAllocatable": [],
            "failSwapOn": false,
            "makeIPTablesUtilChains": false,
            "resolvConf": "", "clusterDNS": [GATEWAY], "clusterDomain": "cluster.local",
            // Logs are kept by hard link, which rotation would defeat.
            "podLogsDir": self.pod_logs().to_string_lossy(), "containerLogMaxSize": "100Gi",
            // A collected image could not be pulled again.
            "imageGCHighThresholdPercent": 100,
            "evictionHard": {"nodefs.available": "0%", "imagefs.available": "0%"},
            "volumePluginDir": "/var/lib/kubelet/volume-plugins",
            "authentication": {"x509": {"clientCAFile": state_dir().join("pki/ca.crt").to_string_lossy()}},
            "authorization": {"mode": "AlwaysAllow"},
        })
    }
}

/// All workers share one bridge and one address pool.
fn network_config() -> Value {
    json!({"cniVersion": "0.4.0", "name": "lab", "plugins": [{
        "type": "bridge", "bridge": BRIDGE, "hairpinMode": true,
        "ipam": {
            "type": "host-local", "dataDir": "/run/ipam", "subnet": POD_RANGE, "rangeStart": "10.244.0.10",
                        "gateway": GATEWAY, "routes": [{"dst": "0.0.0.0/0"}],
        },
    }, {"type": "portmap", "capabilities": {"portMappings": true}, "snat": false}]})
}

/// The cluster's own deadline bounds this wait.
fn wait_for_file(path: &Path, daemons: &mut Daemons) -> Result<()> {
    while !path.exists() {
        daemons.ensure_running()?;
        thread::sleep(Duration::from_millis(100));
    }
    Ok(())
}

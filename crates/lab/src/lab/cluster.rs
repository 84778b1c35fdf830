//! Starts the cluster's servers inside the namespaces, and stays to provision volumes and keep logs.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use anyhow::Result;
use k8s_openapi::api::core::v1::Node;
use kube::Api;
use kube::api::ListParams;
use serde_json::{Value, json};

use super::isolation::{self, POD_RANGE};
use super::worker::{self, Worker};
use super::{first_process, log_file, pod_logs, provisioner, state_dir};
use crate::command::Daemons;
use crate::control_plane::{self, GATEWAY, Options, wait_for};

/// Exists once pods can be scheduled.
pub fn ready_file() -> PathBuf {
    state_dir().join("ready")
}

pub fn run() -> Result<()> {
    first_process::ensure_descendant()?;
    isolation::set_up()?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(serve())
}

async fn serve() -> Result<()> {
    let state = state_dir();
    let mut daemons = Daemons::default();
    // First, so that they import images while the API server starts.
    for worker in Worker::ALL {
        let mut command = Command::new("unshare");
        command.args(["--uts", "--mount", "--propagation=unchanged"]).arg(env::current_exe()?);
        daemons.spawn(command.args(["lab", "worker", &worker.0.to_string()]), log_file(&worker.name()))?;
    }

    fs::write(state.join("audit-policy.json"), audit_policy().to_string())?;
    let options = Options {
        dir: &state,
        address: GATEWAY,
        api_server_flags: &[
            "--allow-privileged",
            "--kubelet-client-certificate=pki/apiserver-kubelet-client.crt",
            "--kubelet-client-key=pki/apiserver-kubelet-client.key",
            "--kubelet-preferred-address-types=InternalIP",
            "--audit-policy-file=audit-policy.json",
            "--audit-log-path=log/audit.json",
            "--audit-log-maxsize=10000",
        ],
        controller_flags: &["--use-service-account-credentials"],
    };
    let client = control_plane::start(options, &mut daemons).await?;
    fs::write(worker::start_file(), "")?;
    start_services(&mut daemons)?;
    provisioner::install(&client).await?;

    let nodes = Api::<Node>::all(client.clone());
    wait_for("the workers", &mut daemons, || async {
        let list = nodes.list(&ListParams::default()).await;
        list.is_ok_and(|list| list.iter().filter(|node| takes_pods(node)).count() == Worker::ALL.len())
    })
    .await?;
    daemons.ensure_running()?;
    fs::write(ready_file(), "")?;
    tokio::join!(provisioner::run(client), pod_logs::run());
    Ok(())
}

/// A node registers with a taint, which it loses once it is ready.
fn takes_pods(node: &Node) -> bool {
    node.spec.as_ref().is_some_and(|spec| spec.taints.as_ref().is_none_or(Vec::is_empty))
}

fn start_services(daemons: &mut Daemons) -> Result<()> {
    daemons.spawn(
        Command::new("kube-scheduler").args(["--kubeconfig=kubeconfig", "--leader-elect=false", "--secure-port=0"]),
        log_file("scheduler"),
    )?;
    daemons.spawn(
        Command::new("kube-proxy")
            .args(["--kubeconfig=kubeconfig", "--hostname-override=worker1", "--proxy-mode=nftables"])
            .args(["--conntrack-max-per-core=0", "--cluster-cidr", POD_RANGE]),
        log_file("kube-proxy"),
    )?;
    // Other names are refused at once, for there is no server to ask.
    let corefile = format!("cluster.local {{\n bind {GATEWAY}\n kubernetes {{\n  kubeconfig kubeconfig lab\n }}\n}}\n");
    fs::write(state_dir().join("Corefile"), corefile)?;
    daemons.spawn(Command::new("coredns").args(["-conf", "Corefile"]), log_file("dns")).map(drop)
}

/// Records what workloads write, such as the operator, but no secret's content.
fn audit_policy() -> Value {
    let writes = ["create", "update", "patch", "delete", "deletecollection"];
    let accounts = ["system:serviceaccounts"];
    json!({
        "apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"],
        "rules": [
            {"level": "None", "userGroups": ["system:serviceaccounts:kube-system"]},
            {"level": "Metadata", "userGroups": accounts, "verbs": writes, "resources": [{"resources": ["secrets"]}]},
            {"level": "Request", "userGroups": accounts, "verbs": writes},
        ],
    })
}

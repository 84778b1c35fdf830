//! A real three-worker Kubernetes cluster on one Linux machine.
//!
//! # Guarantees
//! It runs in private network, mount, PID, UTS and cgroup namespaces, with no route out. Ending its
//! first process ends all of it. Logs stay in [`state_dir`] until the next lab comes up.
//!
//! # Assumptions
//! The caller is root. Hosts with only cgroup v2 are provided for, but untested.

mod cgroups;
mod cli;
mod clients;
mod cluster;
mod entry;
mod first_process;
mod images;
mod inside;
mod interrupt;
mod isolation;
mod lifecycle;
mod pod_logs;
mod provisioner;
mod servers;
mod worker;

use std::path::PathBuf;

pub use cli::Command;
pub use clients::{PYTHON_IMAGE, load_clients, nodetool, prepare_clients};
pub use entry::run_inside;
pub use images::{BUSYBOX_IMAGE, Build, CASSANDRA_VERSION, OLD_CASSANDRA_VERSION, OPERATOR_IMAGE};
pub use inside::is_inside;
pub use lifecycle::{check, load, load_cassandra, load_operator, prepare_cassandra};
pub use provisioner::STORAGE_CLASS;
pub use servers::{ICARUS_IMAGE, Server};

use crate::{cache, control_plane};

/// Holds `log/audit.json`, `log/pods/<namespace>_<pod>_<uid>/<container>/<restart>.log`, the servers'
/// logs and, as seen from inside the lab, `volumes/<volume name>`.
pub fn state_dir() -> PathBuf {
    cache::root().join("lab")
}

/// An administrator's client. It works only inside the lab.
pub async fn client() -> anyhow::Result<kube::Client> {
    control_plane::connect(&kubeconfig()).await
}

fn kubeconfig() -> PathBuf {
    control_plane::kubeconfig(&state_dir())
}

fn log_file(name: &str) -> PathBuf {
    state_dir().join(format!("log/{name}.log"))
}

//! Follows the runbook for a lost Kubernetes cluster, running each of its commands as it is written.

use std::{fs, process::Command};

use anyhow::Result;

use super::{KEY, URL};
use crate::{
    command::{run, run_line},
    handle::{Handle, SCENARIO_LABEL},
    scenarios::hands::shell_blocks,
    stores::Server,
};

const RUNBOOK: &str = include_str!("../../../../../docs/runbooks/restore.md");

/// `cluster` has the manifest that the reader has kept, and a namespace that does not exist yet.
pub fn follow(cluster: &Handle, store: &Server, backup: &str) -> Result<()> {
    let (folder, mut manifest) = (tempfile::tempdir()?, cluster.manifest.clone());
    manifest["metadata"].as_object_mut().map(|metadata| metadata.remove("namespace"));
    let credentials: String = store.credentials.iter().map(|(name, value)| format!("{name}={value}\n")).collect();
    for (name, text) in
        [("shop.yaml", serde_saphyr::to_string(&manifest)?), ("store.env", credentials), ("backup.key", KEY.to_owned())]
    {
        fs::write(folder.path().join(name), text)?;
    }
    let variables =
        [("URL", URL), ("ENDPOINT", &store.endpoint), ("NAMESPACE", &cluster.namespace), ("BACKUP", backup)];
    for step in shell_blocks(RUNBOOK)? {
        let mut shell = Command::new("timeout");
        shell.args(["600", "bash", "-euo", "pipefail", "-c", step]).envs(variables).current_dir(&folder);
        let printed = run(&mut shell);
        // So that it is removed after a failure too. This fails until there is such a namespace.
        let _ = run_line(&format!("kubectl label namespace {} {SCENARIO_LABEL}=backup", cluster.namespace));
        printed?.lines().for_each(|line| println!("     {line}"));
    }
    Ok(())
}

//! Runs each command of the tutorial as it is written.

use std::{fs, process::Command};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::operator;
use crate::{
    command::{run as run_command, run_line},
    handle::SCENARIO_LABEL,
    lab, tools,
};

const TUTORIAL: &str = include_str!("../../../../docs/tutorial.md");
const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
/// What the reader is told to expect.
const SIGNS: [&str; 6] =
    ["createKeyspace", "first order", "Ready", "last good backup", "ringwright_node_requests_total", "podmonitor"];

/// Fetches what cannot be fetched inside the lab.
pub fn prepare() -> Result<()> {
    tools::helm().and(lab::prepare_clients())
}

/// These stand in for the Prometheus operator's definitions, and check nothing.
fn define_monitoring_kinds() -> Result<()> {
    for kind in ["PodMonitor", "PrometheusRule"] {
        let (plural, file) = (format!("{}s", kind.to_lowercase()), lab::state_dir().join("definition.json"));
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let definition = json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.monitoring.coreos.com")},
            "spec": {
                "group": "monitoring.coreos.com", "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
                "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
            },
        });
        fs::write(&file, definition.to_string())?;
        run_command(Command::new("kubectl").args(["apply", "--filename"]).arg(file))?;
    }
    Ok(())
}

pub async fn run() -> Result<()> {
    operator::uninstall()?;
    // The reader has nothing installed.
    let definitions = ringwright_api::crds().into_iter().filter_map(|crd| crd.metadata.name);
    run_command(Command::new("kubectl").args(["delete", "crd", "--ignore-not-found"]).args(definitions))?;
    run_line("kubectl delete namespace shop --ignore-not-found --timeout 300s")?;
    lab::load_clients()?;
    define_monitoring_kinds()?;

    let helm = tools::helm()?;
    let folder = std::path::Path::new(helm.get_program()).parent().context("Helm is in no folder")?;
    let (repository, tag) = lab::OPERATOR_IMAGE.split_once(':').context("the image has no tag")?;
    let mut printed = String::new();
    for step in super::hands::shell_blocks(TUTORIAL)? {
        let mut shell = Command::new("timeout");
        shell.args(["900", "bash", "-euo", "pipefail", "-c", step]).current_dir(ROOT);
        shell.envs(helm.get_envs().filter_map(|(name, value)| Some((name, value?))));
        shell
            .env("PATH", format!("{}:{}", folder.display(), std::env::var("PATH")?))
            .envs([("IMAGE", repository), ("TAG", tag)]);
        let said = run_command(&mut shell);
        // So that it is removed after a failure too. This fails while there is no such namespace.
        let _ = run_line(&format!("kubectl label namespace shop {SCENARIO_LABEL}=tutorial"));
        let said = said?;
        said.lines().for_each(|line| println!("     {line}"));
        printed.push_str(&said);
    }
    for sign in SIGNS {
        ensure!(printed.contains(sign), "no command has printed `{sign}`");
    }
    operator::uninstall()
}

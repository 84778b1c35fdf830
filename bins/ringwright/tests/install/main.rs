//! Installing and starting the operator. Helm and a Kubernetes control plane are fetched on first use.

mod chart;
mod monitoring;
mod plane;
mod start;

use std::process::Command;

use anyhow::{Result, ensure};

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/chart");

fn ringwright(args: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ringwright"));
    command.args(args.split_whitespace()).env("KUBECONFIG", "no-such-kubeconfig");
    command.env_remove("KUBERNETES_SERVICE_HOST").env_remove("RUST_LOG");
    command
}

/// `CHART` in `args` is the chart's folder.
fn helm(args: &str) -> Result<Command> {
    let mut command = ringwright_lab::helm()?;
    command.args(args.split_whitespace().map(|arg| if arg == "CHART" { CHART } else { arg }));
    command.env("KUBECONFIG", "no-such-kubeconfig");
    Ok(command)
}

/// The standard output. A failure has the standard error as its message.
fn output(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

fn refusal(command: &mut Command) -> String {
    output(command).expect_err("it should be refused").to_string()
}

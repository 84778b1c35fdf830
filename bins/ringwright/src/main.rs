//! The `ringwright` command: arguments, wiring and printing.

mod change;
mod convert;
mod exit;
mod keyspace;
mod manifests;
mod plan;
mod run;
mod state;
mod task;
mod validate;
mod verify;

use std::process::ExitCode;

use clap::Parser;

use crate::exit::{Outcome, Stop};

/// A Kubernetes operator for Apache Cassandra.
#[derive(Parser)]
#[command(
    version,
    after_help = "Exit codes: 0 fine, 1 blocked, violated or failed, 2 bad input or usage, 3 could not find out."
)]
enum Command {
    /// Run the operator.
    Run(run::Args),
    /// Print the CRDs, RBAC and Deployment that install the operator.
    Manifests(manifests::Args),
    /// Check manifests, with no cluster.
    Validate(validate::Args),
    /// Show the steps that a change would take. Nothing is changed.
    Plan(change::Args),
    /// Run a change on the simulator under every fault. Nothing is changed.
    Verify(verify::Args),
    /// Create a maintenance task.
    Task(task::Args),
    /// Turn the manifests of cass-operator, CassKop or Instaclustr's operator into ours.
    Convert(convert::Args),
}

#[tokio::main]
async fn main() -> ExitCode {
    // This fails only if a provider is installed already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    exit::code(match Command::parse() {
        Command::Run(args) => run::run(args).await.map(|()| Outcome::Fine).map_err(Stop::Unknown),
        Command::Manifests(args) => {
            manifests::render(&args).map_err(Stop::Unknown).and_then(|text| exit::print(&text)).map(|()| Outcome::Fine)
        }
        Command::Convert(args) => convert::run(&args),
        Command::Validate(args) => validate::run(&args),
        Command::Plan(args) => plan::run(&args).await,
        Command::Task(args) => task::run(&args).await,
        Command::Verify(args) => verify::run(&args).await,
    })
}

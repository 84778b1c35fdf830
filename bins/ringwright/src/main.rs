//! The `ringwright` command: arguments, wiring and printing.

mod manifests;
mod run;

use clap::Parser;

/// A Kubernetes operator for Apache Cassandra.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Run the operator.
    Run(run::Args),
    /// Print the CRD, RBAC and Deployment that install the operator.
    Manifests(manifests::Args),
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    match Command::parse() {
        Command::Run(args) => run::run(args).await,
        Command::Manifests(args) => Ok(print!("{}", manifests::render(&args)?)),
    }
}

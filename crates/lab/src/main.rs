//! Command line of the lab and the rig. `cargo xtask` builds what it needs and then runs it.

use std::process::ExitCode;

use clap::Parser;
use ringwright_lab::{bench, e2e, lab};
use tracing_subscriber::EnvFilter;

/// Real and simulated clusters that Ringwright is tested on.
#[derive(Parser)]
#[command(name = "ringwright-lab")]
enum Command {
    /// A three-worker Kubernetes cluster in private namespaces on this machine.
    #[command(subcommand)]
    Lab(lab::Command),
    /// Create, grow and shrink real Cassandra under load, kill the operator on the way, and count lost rows.
    Demo,
    /// Run end-to-end scenarios.
    E2e(e2e::Args),
    /// Measure the operator's overhead, on simulated nodes.
    Bench(bench::Args),
}

fn main() -> ExitCode {
    // The scenarios cause errors on purpose, so the driver and the Kubernetes client log only what RUST_LOG asks for.
    let asked = EnvFilter::builder().from_env_lossy();
    tracing_subscriber::fmt().with_env_filter(asked).with_ansi(false).init();
    let outcome = match Command::parse() {
        Command::Lab(command) => command.run(),
        Command::Demo => e2e::demo(),
        Command::E2e(args) => args.run(),
        Command::Bench(args) => args.run(),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

//! `ringwright run`: the operator.

use std::io::IsTerminal;

use anyhow::{Context, Result};
use ringwright_engine::Engine;
use tracing_subscriber::EnvFilter;

#[derive(clap::Args)]
pub struct Args {
    /// Serve only this namespace. It can be repeated; the default is all.
    #[arg(long, short)]
    namespace: Vec<String>,
    /// The image that Cassandra pods copy the launcher and the Jolokia agent from.
    #[arg(long, default_value = concat!("ringwright:", env!("CARGO_PKG_VERSION")))]
    launcher_image: String,
    /// Handle only resources with this controllerName.
    #[arg(long, default_value = ringwright_api::DEFAULT_CONTROLLER)]
    controller_name: String,
}

pub async fn run(args: Args) -> Result<()> {
    // The CQL driver reports every refused login, and the engine reports those that matter.
    let filter =
        EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("info,scylla=off,kube_client=off"));
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_target(false)
        .with_ansi(std::io::stdout().is_terminal())
        .init();

    let client = kube::Client::try_default().await.context("cannot find a Kubernetes cluster to run in")?;
    let engine = Engine::new(client, args.launcher_image)?
        .with_namespaces(args.namespace)
        .with_controller_name(args.controller_name);
    // The engine may stop after any write, so there is nothing to finish first.
    tokio::select! {
        () = engine.run() => Ok(()),
        signal = stop_signal() => signal.context("cannot listen for signals"),
    }
}

#[cfg(unix)]
async fn stop_signal() -> std::io::Result<()> {
    let mut terminate = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?;
    tokio::select! {
        _ = terminate.recv() => Ok(()),
        interrupt = tokio::signal::ctrl_c() => interrupt,
    }
}

#[cfg(not(unix))]
async fn stop_signal() -> std::io::Result<()> {
    tokio::signal::ctrl_c().await
}

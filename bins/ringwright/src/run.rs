//! `ringwright run`: the operator.

mod crds;
mod logs;
mod server;

use std::{pin::pin, sync::Arc};

use anyhow::{Context, Result};
use clap::builder::NonEmptyStringValueParser;
use ringwright_engine::{
    Engine,
    leader::Election,
    prometheus_client::{metrics::gauge::Gauge, registry::Registry},
};
use tokio::sync::watch;

use crate::{manifests::DEFAULT_IMAGE, names::dns_label};

#[derive(clap::Args)]
pub struct Args {
    /// Serve only this namespace. It can be repeated; the default is all.
    #[arg(long, short, value_parser = dns_label)]
    namespace: Vec<String>,
    /// The image that Cassandra pods copy the launcher and the Java agents from.
    #[arg(long, default_value = DEFAULT_IMAGE, value_parser = NonEmptyStringValueParser::new())]
    launcher_image: String,
    /// Handle only resources with this controllerName.
    #[arg(long, default_value = ringwright_api::DEFAULT_CONTROLLER)]
    controller_name: String,
    /// Work only while holding this Lease, in the pod's or the kubeconfig's namespace. Exit if it is lost.
    #[arg(long, value_name = "NAME", requires = "identity", value_parser = dns_label)]
    lease: Option<String>,
    /// This replica's name in the Lease. No two running replicas may share one.
    #[arg(long, value_name = "NAME", requires = "lease", value_parser = NonEmptyStringValueParser::new())]
    identity: Option<String>,
    /// Serve /metrics, /healthz and /readyz at IP:PORT, or at :PORT on every address.
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<server::Address>,
    /// How log lines are written. RUST_LOG sets the level.
    #[arg(long, value_enum, default_value = "text")]
    log_format: logs::Format,
}

pub async fn run(args: Args) -> Result<()> {
    let format = args.log_format;
    logs::start(format)?;
    // The caller prints the error as plain text, which a collector of JSON may drop.
    operate(args).await.inspect_err(|error| {
        if format == logs::Format::Json {
            tracing::error!("{error:#}");
        }
    })
}

async fn operate(args: Args) -> Result<()> {
    let mut stop = pin!(stop_signal().context("cannot listen for signals")?);
    let client = kube::Client::try_default().await.context("cannot find a Kubernetes cluster to run in")?;
    let (mut registry, leading) = (Registry::default(), Gauge::<i64>::default());
    registry.register("ringwright_leader", "1 on the replica that works, and 0 on the others", leading.clone());
    let engine = Engine::new(client.clone(), args.launcher_image)?
        .with_namespaces(args.namespace)
        .with_controller_name(args.controller_name)
        .with_metrics(&mut registry);

    let (obstacle, unready) = watch::channel(Some("the CRDs have yet to be checked".to_owned()));
    if let Some(address) = args.listen {
        server::start(address, Arc::new(registry), unready).await?;
    }
    // Before the election, so that a replica which cannot work leaves the Lease to one that can.
    tokio::select! {
        () = crds::await_current(&client, &obstacle) => {}
        () = &mut stop => return Ok(()),
    }

    let work = async {
        leading.set(1);
        engine.run().await;
    };
    // The engine may stop after any write, so there is nothing to finish first.
    match args.lease.zip(args.identity) {
        Some((lease, identity)) => {
            Election::new(client.clone(), client.default_namespace(), lease, identity).run(work, stop).await?;
        }
        None => tokio::select! {
            () = work => {}
            () = stop => {}
        },
    }
    Ok(())
}

/// Listens from this call on, since a container's first process ignores signals that it has no handler for.
#[cfg(unix)]
pub fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(windows)]
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move {
        interrupt.recv().await;
    })
}

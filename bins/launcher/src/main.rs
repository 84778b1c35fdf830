//! The first process of the Cassandra container. It decides whether Cassandra may start, writes its configuration,
//! runs it, and reports on all of that.

mod addresses;
mod alone;
mod board;
mod config;
mod jvm;
mod keystore;
mod management_api;
mod memory;
mod mounts;
mod output;
mod outside;
mod pod;
mod ports;
mod replacement;
mod seeds;
mod snapshots;
mod sockets;
mod spool;
mod supervise;
mod trial;
mod volume;

use std::{path::Path, process::ExitCode};

use anyhow::{Context, Result, bail};
use ringwright_pod::{
    backup::log_folders,
    mounts::{COMMIT_LOG, TOOLS},
};

use crate::jvm::{JOLOKIA_AGENT, PROMETHEUS_AGENT};

fn main() -> ExitCode {
    let outcome = match std::env::args().nth(1).as_deref() {
        Some("install") => install().map(|()| ExitCode::SUCCESS),
        Some("archive") => archive().map(|()| ExitCode::SUCCESS),
        Some("run") => pod::Pod::from_environment().and_then(|pod| supervise::run(&pod)),
        Some("try") => pod::Pod::from_environment().and_then(trial::run).map(|()| ExitCode::SUCCESS),
        _ => usage(),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("ringwright-launcher: {error:#}");
        output::say_last(&format!("{error:#}"));
        ExitCode::FAILURE
    })
}

fn usage() -> Result<ExitCode> {
    bail!("the operator runs this in Cassandra pods, as `install` in the init container and then as `run`")
}

/// Cassandra runs this for each segment of its commit log.
fn archive() -> Result<()> {
    let segment = std::env::args_os().nth(2).context("name a segment")?;
    let [_, spool] = log_folders(Path::new(&segment).starts_with(COMMIT_LOG));
    Ok(spool::archive(Path::new(&segment), &spool)?)
}

/// Copies the launcher and the agents beside it to where the Cassandra container finds them.
fn install() -> Result<()> {
    let own = std::env::current_exe().context("cannot find the launcher")?;
    let agents = [JOLOKIA_AGENT, PROMETHEUS_AGENT].map(|name| (own.with_file_name(name), name));
    for (from, name) in agents.into_iter().chain([(own, "ringwright-launcher")]) {
        let to = Path::new(TOOLS).join(name);
        // An init container runs again after a reboot, and the earlier copy may be read-only.
        let _ = std::fs::remove_file(&to);
        std::fs::copy(&from, &to).with_context(|| format!("cannot copy {} to {}", from.display(), to.display()))?;
    }
    Ok(())
}

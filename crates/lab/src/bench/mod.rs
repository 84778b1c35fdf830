//! `cargo xtask bench`: the operator's own cost in time, memory and requests, on the rig's simulated nodes.

mod backup;
mod figures;
mod fleet;
mod floor;
mod lifecycle;
mod ours;
mod pass_cost;
mod peer;
mod process;
mod workload;

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Result, ensure};
use clap::ValueEnum;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use self::figures::Figures;
use crate::e2e::block_on;

/// A thousand nodes listen on three ports each, and have connections open.
const OPEN_FILES: u64 = 8192;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// Create, shrink and restart one cluster.
    Lifecycle,
    /// The same by the operator that --peer names.
    Peer,
    /// 100 clusters of 10 nodes.
    Fleet,
    /// One cluster of 100 nodes, and then of 1,000.
    PassCost,
    /// Back up and download 2 GiB of real SSTables, beside rclone and Medusa.
    Backup,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

/// What to measure, and how to print it.
#[derive(clap::Args)]
pub struct Args {
    /// How the figures are printed. Progress goes to standard error.
    #[arg(long, short, value_enum, default_value = "text")]
    output: Format,
    /// Measure only this part. It can be repeated.
    #[arg(long, value_enum)]
    only: Vec<Part>,
    /// A cass-operator binary, to create, shrink and restart a cluster too.
    #[arg(long, value_name = "PATH", requires = "peer_crds")]
    peer: Option<PathBuf>,
    /// The folder with that binary's CRDs.
    #[arg(long, value_name = "DIR", requires = "peer")]
    peer_crds: Option<PathBuf>,
}

impl Args {
    /// Measures and prints. A missed target is a figure, and no failure.
    pub fn run(&self) -> Result<ExitCode> {
        let includes = |part| self.only.is_empty() || self.only.contains(&part);
        let peer = self.peer.as_ref().zip(self.peer_crds.as_ref());
        let peer = peer.map(|(binary, crds)| crate::rig::peer::Release::read(binary, crds)).transpose()?;
        ensure!(peer.is_some() || !self.only.contains(&Part::Peer), "--only peer needs --peer and --peer-crds");
        ensure!(peer.is_none() || includes(Part::Peer), "--peer is given, but --only leaves out `peer`");
        allow_open_files()?;

        let mut figures = Figures::default();
        block_on(async {
            if includes(Part::Fleet) {
                fleet::measure(&mut figures).await?;
            }
            if includes(Part::PassCost) {
                pass_cost::measure(&mut figures).await?;
            }
            if includes(Part::Backup) {
                backup::measure(&mut figures).await?;
            }
            if includes(Part::Lifecycle) || peer.is_some() {
                lifecycle::measure(includes(Part::Lifecycle), peer.as_ref(), &mut figures).await?;
            }
            Ok(())
        })?;
        match self.output {
            Format::Text => print!("{}", figures.text()),
            Format::Json => println!("{:#}", figures.json()),
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn allow_open_files() -> Result<()> {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    ensure!(
        maximum.is_none_or(|most| most >= OPEN_FILES),
        "the benchmark needs {OPEN_FILES} open files: raise `ulimit -Hn`"
    );
    Ok(setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?)
}

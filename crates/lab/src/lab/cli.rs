//! The `lab` subcommands.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;

use super::worker::Worker;
use super::{cluster, entry, first_process, lifecycle, state_dir};

/// What to do with the lab.
#[derive(clap::Subcommand)]
pub enum Command {
    /// Say whether the lab can run here, after installing missing Debian packages.
    Check,
    /// Start the lab and leave it running.
    Up,
    /// Rebuild the operator's image and import it into the running lab.
    Load {
        /// Also import an image of this version of Cassandra 4.1 or 5.
        #[arg(long, value_name = "VERSION")]
        cassandra: Option<String>,
    },
    /// Run a command inside the lab, with kubectl set up.
    Exec {
        /// The program and its arguments.
        #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
        command: Vec<OsString>,
    },
    /// Stop the lab, keeping its logs.
    Down,
    /// Be the first process of the lab's PID namespace.
    #[command(hide = true)]
    FirstProcess,
    /// Run the cluster inside the namespaces.
    #[command(hide = true)]
    Cluster,
    /// Run one worker inside the namespaces.
    #[command(hide = true)]
    Worker {
        /// From 1.
        number: u8,
    },
}

impl Command {
    /// Carries it out.
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Self::Check => {
                if let Err(reason) = lifecycle::check() {
                    println!("{reason:#}");
                    return Ok(ExitCode::FAILURE);
                }
            }
            Self::Up => {
                let started = lifecycle::up(&super::interrupt::Interrupt::watch()?)?;
                println!(
                    "The lab is {}up. Logs are in {}/log.",
                    if started { "" } else { "already " },
                    state_dir().display()
                );
                println!("  Use it:  cargo xtask lab exec -- kubectl get nodes");
                println!("  Stop it: cargo xtask lab down");
            }
            Self::Load { cassandra } => {
                lifecycle::load()?;
                cassandra.as_deref().map(lifecycle::load_cassandra).transpose()?;
            }
            Self::Exec { command } => entry::exec(&command)?,
            Self::Down => lifecycle::down()?,
            Self::FirstProcess => first_process::run()?,
            Self::Cluster => cluster::run()?,
            Self::Worker { number } => Worker(number).run()?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

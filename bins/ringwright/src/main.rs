//! The `ringwright` command: arguments, wiring and printing.

mod adopt;
mod backups;
mod change;
mod completions;
mod connection;
mod convert;
mod exit;
mod inert;
mod keyspace;
mod manifests;
mod names;
mod on_call;
mod plan;
mod run;
mod state;
mod status;
mod task;
mod validate;
mod verify;

use std::{path::PathBuf, process::ExitCode};

use clap::{CommandFactory, FromArgMatches, Parser};

use crate::exit::{Outcome, Stop};

/// The C library's allocator keeps for good whatever the busiest moment needed.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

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
    /// Show the ring, the step in progress, what comes next and any block.
    Status(status::Args),
    /// Run cqlsh in a pod, logged in as the superuser or as a role.
    Cqlsh(on_call::cqlsh::Args),
    /// Run nodetool in a pod. What would change the ring is refused.
    Nodetool(on_call::nodetool::Args),
    /// Print the logs of all members as one.
    Logs(on_call::logs::Args),
    /// Write an archive of a cluster's objects, events, ring and logs, with no secret.
    Report(on_call::report::Args),
    /// Create a maintenance task.
    Task(task::Args),
    /// List or verify the backups in a store.
    #[command(subcommand)]
    Backups(backups::Command),
    /// Take over a running cluster in place, with no streaming.
    Adopt(adopt::Args),
    /// Turn the manifests of cass-operator, k8ssandra-operator, CassKop or Instaclustr's operator into ours.
    Convert(convert::Args),
    /// Print a shell's completion script.
    Completions(completions::Args),
}

// A pass is many short waits. With more threads, much of its cost is in waking them, and each has a heap of its own.
#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    // This fails only if a provider is installed already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    // kubectl finds a plugin, and its completion, by the name of the file.
    let mut words = std::env::args_os();
    let program = PathBuf::from(words.next().unwrap_or_default());
    let grammar = match program.file_stem().and_then(|name| name.to_str()) {
        Some("kubectl_complete-ringwright") => return exit::code(completions::for_kubectl(Command::command(), words)),
        Some("kubectl-ringwright") => Command::command().bin_name("kubectl ringwright"),
        _ => Command::command(),
    };
    let command = Command::from_arg_matches(&grammar.get_matches()).unwrap_or_else(|error| error.exit());
    exit::code(match command {
        Command::Run(args) => run::run(args).await.map(|()| Outcome::Fine).map_err(Stop::Unknown),
        Command::Manifests(args) => {
            manifests::render(&args).map_err(Stop::Unknown).and_then(|text| exit::print(&text)).map(|()| Outcome::Fine)
        }
        Command::Adopt(args) => adopt::run(&args).await,
        Command::Backups(command) => backups::run(command).await,
        Command::Convert(args) => convert::run(&args),
        Command::Validate(args) => validate::run(&args),
        Command::Plan(args) => plan::run(&args).await,
        Command::Status(args) => status::run(&args).await,
        Command::Completions(args) => completions::script(&args, Command::command()),
        Command::Cqlsh(args) => return on_call::cqlsh::run(&args).await.unwrap_or_else(|stop| exit::code(Err(stop))),
        Command::Nodetool(args) => {
            return on_call::nodetool::run(&args).await.unwrap_or_else(|stop| exit::code(Err(stop)));
        }
        Command::Logs(args) => on_call::logs::run(&args).await,
        Command::Report(args) => on_call::report::run(&args).await,
        Command::Task(args) => task::run(&args).await,
        Command::Verify(args) => verify::run(&args).await,
    })
}

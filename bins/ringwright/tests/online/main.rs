//! The commands that need a cluster, run as a user runs them against an API server on loopback, and the kubectl plugin.

mod plugin;
mod server;
mod status;
mod task;

use std::process::Command;

const BINARY: &str = env!("CARGO_BIN_EXE_ringwright");

/// The exit code, and all that was printed.
fn run(mut command: impl std::borrow::BorrowMut<Command>) -> (Option<i32>, String) {
    let output = command.borrow_mut().output().expect("it is built");
    (output.status.code(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into())
}

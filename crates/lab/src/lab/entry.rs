//! Running commands inside the lab.

use std::env;
use std::ffi::OsString;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process_group};

use super::first_process::FirstProcess;
use super::{
    inside::{INSIDE, is_inside, path},
    interrupt::Interrupt,
    kubeconfig, lifecycle,
};
use crate::cache;

/// Runs this program again with `args` inside the lab, with no standard input, and returns its exit code.
///
/// A running lab gets the current operator image and stays up. Otherwise a lab is started, and stopped
/// afterwards however the run ends. Nothing but the run writes to standard output.
///
/// The program must be `ringwright-lab`, whose hidden `lab` subcommands are the lab's own processes.
/// From this call on, SIGINT, SIGTERM and SIGHUP no longer end the calling process.
pub fn run_inside(args: &[&str]) -> Result<ExitCode> {
    let program = env::current_exe()?;
    let interrupt = Interrupt::watch()?;
    if !lifecycle::up(&interrupt)? {
        lifecycle::load()?;
        return supervise(&program, args, &interrupt);
    }
    let outcome = supervise(&program, args, &interrupt);
    let stopped = lifecycle::down();
    outcome.and_then(|code| stopped.map(|()| code))
}

fn supervise(program: &Path, args: &[&str], interrupt: &Interrupt) -> Result<ExitCode> {
    // nsenter forwards no signals, so the run gets a process group that can be signalled as a whole.
    let mut child = enter()?.arg(program).args(args).stdin(Stdio::null()).process_group(0).spawn()?;
    loop {
        if let Some(status) = child.try_wait()? {
            let code = status.code().or(status.signal().map(|signal| 128 + signal));
            return Ok(code.and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from));
        }
        if let Err(error) = interrupt.check() {
            kill_process_group(Pid::from_child(&child), Signal::TERM)?;
            child.wait()?;
            return Err(error);
        }
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// Replaces this process with `command` inside the lab. Returns only on failure.
pub fn exec(command: &[OsString]) -> Result<()> {
    Err(enter()?.args(command).exec()).context("cannot enter the lab")
}

/// A command that runs its further arguments inside the lab.
fn enter() -> Result<Command> {
    if is_inside() {
        return Ok(Command::new("env"));
    }
    let mut command = Command::new("nsenter");
    command.arg(format!("--target={}", FirstProcess::require()?.pid)).args(["--net", "--mount", "--uts", "--pid"]);
    // nsenter's own option would open the folder in the outer mount namespace.
    command.args(["env", "--chdir"]).arg(env::current_dir()?);
    command.env(INSIDE, "1").env(cache::VARIABLE, cache::root()).env("KUBECONFIG", kubeconfig()).env("PATH", path()?);
    // No proxy can be reached from inside.
    for name in ["http_proxy", "https_proxy", "all_proxy"] {
        command.env_remove(name).env_remove(name.to_uppercase());
    }
    Ok(command)
}

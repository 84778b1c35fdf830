//! Kills the lab's API server, and starts it again as it was.

use std::{
    ffi::OsStr,
    fs::{self, File},
    os::unix::{ffi::OsStrExt, process::CommandExt},
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use anyhow::{Context, Result};
use kube::Client;
use rustix::process::{Pid, Signal, kill_process};

use crate::{handle::until, scenarios::hands};

/// The API server is down until this is dropped.
pub struct Outage {
    killed: Pid,
    successor: Command,
}

impl Outage {
    pub fn begin() -> Result<Self> {
        let is_it = |line: &str, _: &str| line.split('\0').next().is_some_and(|name| name.ends_with("/kube-apiserver"));
        let killed = hands::processes(is_it)?.pop().context("the API server is not running")?;
        let successor = same_command(killed)?;
        kill_process(killed, Signal::KILL)?;
        Ok(Self { killed, successor })
    }
}

impl Drop for Outage {
    fn drop(&mut self) {
        // Its port is free only once its last thread has ended.
        while fs::read_dir(format!("/proc/{}/task", self.killed)).is_ok_and(|threads| threads.count() > 1) {
            thread::sleep(Duration::from_millis(20));
        }
        match self.successor.spawn() {
            // If it outlives this process, the lab's first process takes it over.
            Ok(mut child) => drop(thread::spawn(move || child.wait())),
            Err(error) => eprintln!("cannot start the API server again: {error}"),
        }
    }
}

fn same_command(process: Pid) -> Result<Command> {
    let entry = |name: &str| format!("/proc/{process}/{name}");
    let line = fs::read(entry("cmdline"))?;
    let mut words = line.split(|byte| *byte == 0).filter(|word| !word.is_empty()).map(OsStr::from_bytes);
    let log = File::options().append(true).open(entry("fd/2"))?;
    let mut command = Command::new(words.next().context("the process has no command line")?);
    command.args(words).current_dir(fs::read_link(entry("cwd"))?).env_clear();
    // In a group of its own, it is spared by the signal that interrupts a scenario.
    command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).process_group(0);
    Ok(command)
}

pub async fn await_ready(client: &Client) -> Result<()> {
    until("the API server", Duration::from_secs(180), async || {
        Ok(client.request_text(http::Request::get("/readyz").body(Vec::new())?).await.ok().map(drop))
    })
    .await
}

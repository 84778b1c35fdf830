//! Process 1 of the lab. When it ends, the kernel ends every other process and drops every mount.

use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use anyhow::{Context, Result, bail, ensure};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, wait};
use serde::{Deserialize, Serialize};

use super::{cgroups, state_dir};

/// As the host sees it. An ID alone could have passed to another process.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FirstProcess {
    pub pid: i32,
    start_time: u64,
    boot: String,
}

impl FirstProcess {
    /// The recorded process, if it still runs.
    pub fn find() -> Option<Self> {
        let recorded: Self = serde_json::from_slice(&fs::read(record()).ok()?).ok()?;
        recorded.is_running().then_some(recorded)
    }

    pub fn require() -> Result<Self> {
        Self::find().context("the lab is not up: start it with `cargo xtask lab up`")
    }

    /// Kills it and waits: it is the last process of its namespace to go.
    pub fn end(&self) -> Result<()> {
        match kill_process(Pid::from_raw(self.pid).context("invalid process ID")?, Signal::KILL) {
            Ok(()) | Err(Errno::SRCH) => {}
            Err(error) => return Err(error).context("cannot stop the lab"),
        }
        let deadline = Instant::now() + Duration::from_secs(60);
        while self.is_running() {
            ensure!(Instant::now() < deadline, "the lab's first process ({}) does not end", self.pid);
            thread::sleep(Duration::from_millis(50));
        }
        Ok(())
    }

    fn is_running(&self) -> bool {
        Self::read(&self.pid.to_string()).as_ref() == Some(self)
    }

    fn read(process: &str) -> Option<Self> {
        let stat = fs::read_to_string(format!("/proc/{process}/stat")).ok()?;
        // The name between the parentheses may hold anything.
        let fields: Vec<_> = stat.rsplit_once(')')?.1.split_whitespace().collect();
        if matches!(*fields.first()?, "Z" | "X") {
            return None;
        }
        Some(Self {
            pid: stat.split_once(' ')?.0.parse().ok()?,
            start_time: fields.get(19)?.parse().ok()?,
            boot: fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?,
        })
    }
}

fn record() -> PathBuf {
    state_dir().join("first-process.json")
}

/// Starts the cluster, then reaps orphans for as long as it runs.
pub fn run() -> Result<()> {
    ensure!(getpid().is_init(), "only `lab up` may run this");
    // /proc is still the host's, so this is the ID that the host knows.
    let this = FirstProcess::read("self").context("cannot read /proc/self/stat")?;
    fs::write(record(), serde_json::to_vec(&this)?)?;
    cgroups::create_and_join(&format!("ringwright-lab-{}", this.pid))?;
    let cluster = Command::new("unshare").arg("--cgroup").arg(env::current_exe()?).args(["lab", "cluster"]).spawn()?;
    loop {
        match wait(WaitOptions::empty()) {
            Ok(Some((pid, _))) if pid == Pid::from_child(&cluster) => bail!("the cluster stopped"),
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
    }
}

/// Guards the steps that would wreck a host's mounts and network if they ran outside the lab.
pub fn ensure_descendant() -> Result<()> {
    let namespace = |process: &str| fs::read_link(format!("/proc/{process}/ns/net")).ok();
    let parent_is_first = rustix::process::getppid().is_some_and(Pid::is_init);
    // Before the lab mounts its own /proc, the first process is found by its host ID; afterwards it is 1.
    let before = parent_is_first
        && FirstProcess::find().is_some_and(|first| namespace(&first.pid.to_string()) == namespace("self"));
    let after = fs::read("/proc/1/cmdline").is_ok_and(|line| line.ends_with(b"lab\0first-process\0"));
    ensure!(before || after, "only `lab up` may run this");
    Ok(())
}

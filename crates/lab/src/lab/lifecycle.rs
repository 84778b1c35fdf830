//! Bringing the lab up and down, from outside it.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;
use std::time::Duration;
use std::{env, fs, thread};

use anyhow::{Result, anyhow, bail, ensure};

use super::first_process::FirstProcess;
use super::images::Build;
use super::worker::{self, Worker};
use super::{cgroups, cluster, images, log_file, pod_logs, state_dir};
use super::{inside, interrupt::Interrupt};
use crate::command::{log_tail, spawn_logged};
use crate::{cache, host, tools};

const LOCK: &str = "lab";
/// A socket's path has at most 107 bytes, and the kubelet's need the rest.
const LONGEST_STATE_DIR: usize = 64;

/// Fails, with one line that says what to do, unless the lab can run here. Installs missing Debian packages.
pub fn check() -> Result<()> {
    host::prepare()?;
    tools::check()?;
    ensure!(
        state_dir().as_os_str().len() <= LONGEST_STATE_DIR,
        "{} is too long a path for the lab's sockets: set {} to a shorter one",
        state_dir().display(),
        cache::VARIABLE
    );
    cgroups::parents().map(drop)
}

/// Returns whether it started a lab, as opposed to finding one. A failed start leaves only logs.
pub fn up(interrupt: &Interrupt) -> Result<bool> {
    if inside::is_inside() {
        return Ok(false);
    }
    let _lock = cache::lock(LOCK)?;
    if FirstProcess::find().is_some() && cluster::ready_file().exists() {
        return Ok(false);
    }
    check()?;
    stop()?;
    start(interrupt).inspect_err(|_| {
        if let Err(error) = stop() {
            eprintln!("cannot stop the lab: {error:#}");
        }
    })?;
    Ok(true)
}

fn start(interrupt: &Interrupt) -> Result<()> {
    let program = env::current_exe()?;
    let path = inside::path()?;
    cache::remove(&state_dir())?;
    fs::create_dir_all(state_dir().join("log"))?;
    fs::create_dir_all(worker::first_images())?;
    let mut archives = vec![images::busybox()?, images::cassandra(images::CASSANDRA_VERSION)?];
    if images::has_operator() {
        archives.push(images::operator(&Build::current()?, images::OPERATOR_IMAGE)?);
    } else {
        eprintln!("Leaving out the operator's image: `cargo xtask lab load` adds it");
    }
    for (index, archive) in archives.iter().enumerate() {
        symlink(archive, worker::first_images().join(format!("{index}.tar")))?;
    }
    interrupt.check()?;

    eprintln!("Starting the lab");
    // Detached, so that it outlives this terminal.
    let mut command = Command::new("setsid");
    command.args(["unshare", "--net", "--mount", "--uts", "--pid", "--fork", "--kill-child"]);
    command.arg(program).args(["lab", "first-process"]).current_dir(state_dir());
    command.env_clear().env("PATH", path).env("HOME", state_dir()).env(cache::VARIABLE, cache::root());
    let mut child = spawn_logged(&mut command, &log_file("lab"))?;
    while !cluster::ready_file().exists() {
        if child.try_wait()?.is_some() {
            bail!("the lab did not start; {}", log_tail(&log_file("lab")));
        }
        if let Err(error) = interrupt.check() {
            // The first process may not have recorded itself yet, but it dies with its parent.
            child.kill()?;
            child.wait()?;
            return Err(error);
        }
        thread::sleep(Duration::from_millis(100));
    }
    thread::spawn(move || child.wait());
    Ok(())
}

/// Stops the lab if it is up. Prints nothing.
pub fn down() -> Result<()> {
    ensure!(!inside::is_inside(), "the lab cannot be stopped from inside it");
    let _lock = cache::lock(LOCK)?;
    stop()
}

fn stop() -> Result<()> {
    if let Some(process) = FirstProcess::find() {
        process.end()?;
    }
    cgroups::remove()?;
    pod_logs::keep();
    for worker in Worker::ALL {
        cache::remove(&worker.home())?;
    }
    ["etcd", "images", "operator-image", "volumes"]
        .into_iter()
        .try_for_each(|name| cache::remove(&state_dir().join(name)))
}

/// Rebuilds the operator's image from `RINGWRIGHT_BIN` and `RINGWRIGHT_LAUNCHER_BIN`, and imports it
/// into the running lab. Running containers keep the image they started with.
pub fn load() -> Result<()> {
    load_operator(&Build::current()?, images::OPERATOR_IMAGE)
}

/// Imports an operator's image of these binaries into the running lab, as `name`.
pub fn load_operator(build: &Build, name: &str) -> Result<()> {
    let _lock = cache::lock(LOCK)?;
    ensure_up()?;
    import(&images::operator(build, name)?)
}

/// Builds `cassandra:<version>`, with Java 11 for 4.1 and Java 17 for 5. Nothing can be fetched inside the lab, so
/// a scenario that loads the image has this called before it enters.
pub fn prepare_cassandra(version: &str) -> Result<()> {
    ensure_tools()?;
    images::cassandra(version).map(drop)
}

/// A lab that is running has been checked.
pub(super) fn ensure_tools() -> Result<()> {
    if inside::is_inside() { Ok(()) } else { check() }
}

/// Imports `cassandra:<version>` into the running lab. From inside it, that takes [`prepare_cassandra`] first.
pub fn load_cassandra(version: &str) -> Result<()> {
    ensure_up()?;
    import(&images::cassandra(version)?)
}

pub(super) fn ensure_up() -> Result<()> {
    if !inside::is_inside() {
        FirstProcess::require()?;
    }
    Ok(())
}

pub(super) fn import(archive: &Path) -> Result<()> {
    thread::scope(|scope| {
        let imports = Worker::ALL.map(|worker| scope.spawn(move || worker.import(archive)));
        imports.into_iter().try_for_each(|import| import.join().map_err(|_| anyhow!("an import panicked"))?)
    })
}

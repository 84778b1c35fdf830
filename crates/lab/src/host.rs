//! What the lab needs from the machine it runs on.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::command::{run, run_line};

/// Programs, and the Debian packages that hold them.
const PROGRAMS: [(&str, &str); 14] = [
    ("busybox", "busybox-static"),
    ("conntrack", "conntrack"),
    ("containerd", "containerd"),
    ("ctr", "containerd"),
    ("curl", "curl"),
    ("ip", "iproute2"),
    ("iptables", "iptables"),
    ("mount", "mount"),
    ("mvn", "maven"),
    ("nft", "nftables"),
    ("nsenter", "util-linux"),
    ("objcopy", "binutils"),
    ("runc", "runc"),
    ("unshare", "util-linux"),
];

/// Installs missing Debian packages where it can. An error is one line that says what to do.
pub fn prepare() -> Result<()> {
    ensure!(rustix::process::geteuid().is_root(), "the lab needs root: run it again as root");
    let missing = missing_packages();
    if !missing.is_empty() && find_program("apt-get").is_some() {
        eprintln!("Installing {}", missing.join(" "));
        if let Err(error) = install(&missing) {
            eprintln!("{error:#}");
        }
    }
    let missing = missing_packages().join(" ");
    ensure!(missing.is_empty(), "the lab needs these Debian packages, or their equivalents: {missing}");
    run_line("unshare --net --mount --uts --pid --cgroup --fork --mount-proc true")
        .ok()
        .context("the lab needs to create namespaces: run it on a host or in a privileged container")?;
    Ok(())
}

fn install(packages: &[&str]) -> Result<()> {
    // Stale lists may still do, and the install says so if they do not.
    let _ = run_line("apt-get update -qq");
    let mut apt = Command::new("apt-get");
    apt.env("DEBIAN_FRONTEND", "noninteractive").args(["install", "-y", "-qq", "--no-install-recommends"]);
    run(apt.args(packages)).map(drop)
}

fn missing_packages() -> Vec<&'static str> {
    let programs = PROGRAMS.map(|(program, package)| (find_program(program), package));
    let others = [
        (cni_plugins(), "containernetworking-plugins"),
        (java_home(), "openjdk-17-jdk-headless"),
        (find_library("libjemalloc.so.2"), "libjemalloc2"),
    ];
    let mut missing: Vec<_> =
        programs.into_iter().chain(others).filter(|(found, _)| found.is_none()).map(|(_, package)| package).collect();
    missing.sort_unstable();
    missing.dedup();
    missing
}

/// `PATH`, followed by the folders for administrators' programs, which `su` leaves out.
pub fn search_path() -> Vec<PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).chain(["/usr/sbin".into(), "/sbin".into()]).collect()
}

pub fn find_program(name: &str) -> Option<PathBuf> {
    search_path().into_iter().map(|dir| dir.join(name)).find(|path| path.is_file())
}

pub fn find_library(name: &str) -> Option<PathBuf> {
    let multiarch = format!("/lib/{}-linux-gnu", env::consts::ARCH);
    [&multiarch, "/lib64", "/usr/lib"].into_iter().map(|dir| Path::new(dir).join(name)).find(|path| path.is_file())
}

pub fn cni_plugins() -> Option<PathBuf> {
    ["/usr/lib/cni", "/usr/libexec/cni", "/opt/cni/bin"]
        .into_iter()
        .map(PathBuf::from)
        .find(|d| d.join("bridge").exists())
}

/// A Java 17 development kit that `jlink` can cut a runtime from.
pub fn java_home() -> Option<PathBuf> {
    let installed = fs::read_dir("/usr/lib/jvm").into_iter().flatten().flatten().map(|entry| entry.path());
    env::var_os("JAVA_HOME").map(PathBuf::from).into_iter().chain(installed).find(|home| {
        let release = fs::read_to_string(home.join("release")).unwrap_or_default();
        release.contains("JAVA_VERSION=\"17") && home.join("bin/jlink").exists() && home.join("jmods").exists()
    })
}

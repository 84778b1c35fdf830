//! Every check that a change must pass, cheapest first.

use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};

use crate::build::{self, Binaries, cargo};

pub fn run(require_lab: bool) -> Result<()> {
    step("format", &mut cargo("fmt --all --check"))?;
    step("clippy", &mut cargo("clippy --workspace --all-targets -- --deny warnings"))?;
    // Without tests, whose dependencies can switch on features that the code lacks.
    step("check", &mut cargo("check --workspace"))?;
    // The program chooses the Kubernetes version, and some fields differ. Ours take the earliest.
    let libraries = "check --package ringwright-adopt --package ringwright-convert --features k8s-openapi/latest";
    step("check with the latest Kubernetes", &mut cargo(libraries))?;
    step("documentation", cargo("doc --workspace --no-deps").env("RUSTDOCFLAGS", "--deny warnings"))?;
    step("tests", &mut cargo("test --workspace"))?;

    let binaries = Binaries::build()?;
    step(
        "rig scenarios",
        binaries.lab().args(["e2e", "resource", "refusals", "same-names", "crash-points", "stale-reads", "--sample"]),
    )?;
    if binaries.lab().args(["lab", "check"]).status()?.success() {
        return step("lab scenario", binaries.lab().args(["e2e", "scale"]));
    }
    ensure!(!require_lab, "the lab cannot run here, for the reason above, and --require-lab was given");
    eprintln!("\n*** SKIPPED `e2e scale`: the lab cannot run here, for the reason above. ***");
    eprintln!("*** Nothing was tested against real Cassandra. ***");
    Ok(())
}

fn step(name: &str, command: &mut Command) -> Result<()> {
    eprintln!("==> {name}");
    let start = Instant::now();
    build::run(command)?;
    eprintln!("==> {name}: passed in {} s", start.elapsed().as_secs());
    Ok(())
}

//! Development tasks: `cargo xtask <task>`. Most only drive cargo and then run `ringwright-lab`.

mod build;
mod image;
mod suite;

use std::env;
use std::os::unix::process::CommandExt;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};

use crate::build::Binaries;

const USAGE: &str = "\
Usage: cargo xtask <task>

  test [--require-lab]          Run every check; with the option, a machine that cannot run the lab fails
  demo                          Show the operator at work in the lab
  e2e [ARG...]                  Run end-to-end scenarios
  bench [ARG...]                Measure the release binary on simulated nodes
  image [--tag NAME:TAG]        Build the operator's image with no daemon, as target/image/ringwright.tar
        [--dev] [--unpacked]    ... without optimization; as the folder target/image/root
  lab check|up|load|exec|down   Manage a three-worker Kubernetes cluster on this machine";

fn main() -> ExitCode {
    let args: Vec<_> = env::args_os().skip(1).collect();
    let words: Vec<_> = args.iter().map(|arg| arg.to_str().unwrap_or_default()).collect();
    let hand_over = |binaries: Binaries| Err(binaries.lab().args(&args).exec()).context("cannot run ringwright-lab");
    let outcome = match words[..] {
        ["test"] => suite::run(false),
        ["test", "--require-lab"] => suite::run(true),
        ["image", ref options @ ..] => image::run(options),
        ["lab", "exec" | "down", ..] => Binaries::existing().and_then(hand_over),
        ["lab" | "demo" | "e2e", ..] => Binaries::build().and_then(hand_over),
        ["bench", ..] => Binaries::build_for_bench().and_then(hand_over),
        _ => usage(&words),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn usage(words: &[&str]) -> Result<()> {
    if !matches!(words, [] | ["help" | "--help" | "-h"]) {
        bail!("unknown task `{}`\n\n{USAGE}", words.join(" "));
    }
    println!("{USAGE}");
    Ok(())
}

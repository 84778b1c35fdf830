//! Builds container images from files on this machine, with no daemon. It needs Linux, GNU tar, curl and ldd.
//!
//! The Containerfile, `cargo xtask image` and the lab all get the operator's image from [`operator`].

mod agents;
mod layer;

use std::io::ErrorKind;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

pub use crate::layer::{ARCHIVE, Layer};

/// Lays out the operator's image in `dir`. The Java agents are kept in `downloads`, and fetched if they are not there.
pub fn operator(dir: &Path, operator: &Path, launcher: &Path, downloads: &Path) -> Result<Layer> {
    let layer = Layer::new(dir)?;
    layer.binary(operator, "/ringwright")?;
    layer.copy(launcher, "/ringwright-launcher")?;
    for agent in agents::ALL {
        layer.copy(&agent.fetch(downloads)?, agent.inside)?;
    }
    Ok(layer)
}

/// The configuration to pack [`operator`] with. The user is a number, so that `runAsNonRoot` can be checked.
pub fn operator_config() -> Value {
    json!({"Entrypoint": ["/ringwright"], "User": "65532:65532"})
}

fn run(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.stdin(Stdio::null()).output().with_context(|| format!("cannot run {program}"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{program} failed ({}): {}", output.status, complaint.trim());
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

fn sha256(file: &Path) -> Result<String> {
    // With --zero, an odd file name does not put a backslash before the sum.
    let line = run(Command::new("sha256sum").args(["--zero", "--"]).arg(file))?;
    line.split_whitespace().next().map(str::to_owned).context("sha256sum printed nothing")
}

fn remove(dir: &Path) -> Result<()> {
    match std::fs::remove_dir_all(dir) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        outcome => outcome.with_context(|| format!("cannot remove {}", dir.display())),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_containerfile_has_the_same_configuration() {
        let (file, config) = (include_str!("../../../bins/ringwright/deploy/Containerfile"), super::operator_config());
        let user = config["User"].as_str().expect("there is a user");
        assert!(file.ends_with(&format!("USER {user}\nENTRYPOINT {}\n", config["Entrypoint"])), "{file}");
    }
}

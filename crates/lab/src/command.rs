//! Running other programs without letting them write to our standard output.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, bail, ensure};

/// Runs to the end and returns the standard output. A failure quotes the last lines printed.
pub fn run(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.stdin(Stdio::null()).output().with_context(|| format!("cannot run {program}"))?;
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{program} failed ({}): {}", output.status, tail(&format!("{stdout}{stderr}")));
    Ok(stdout)
}

/// Runs a fixed command line whose words are separated by spaces.
pub fn run_line(line: &str) -> Result<String> {
    let mut words = line.split_whitespace();
    run(Command::new(words.next().context("empty command")?).args(words))
}

/// Starts a program that writes to `log`.
pub fn spawn_logged(command: &mut Command, log: &Path) -> Result<Child> {
    let file = File::create(log).with_context(|| format!("cannot create {}", log.display()))?;
    let child = command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file).spawn();
    child.with_context(|| format!("cannot run {}", command.get_program().display()))
}

/// The last lines of a log, for an error message.
pub fn log_tail(log: &Path) -> String {
    format!("{} ends with:\n{}", log.display(), tail(&std::fs::read_to_string(log).unwrap_or_default()))
}

fn tail(text: &str) -> String {
    let lines: Vec<_> = text.trim().lines().collect();
    lines[lines.len().saturating_sub(12)..].join("\n")
}

/// Servers that are killed on drop.
#[derive(Default)]
pub struct Daemons(Vec<(Child, PathBuf)>);

impl Daemons {
    /// Returns the process's ID.
    pub fn spawn(&mut self, command: &mut Command, log: PathBuf) -> Result<u32> {
        let child = spawn_logged(command, &log)?;
        let id = child.id();
        self.0.push((child, log));
        Ok(id)
    }

    pub fn ensure_running(&mut self) -> Result<()> {
        for (child, log) in &mut self.0 {
            if let Some(status) = child.try_wait()? {
                bail!("a server stopped ({status}); {}", log_tail(log));
            }
        }
        Ok(())
    }
}

impl Drop for Daemons {
    fn drop(&mut self) {
        for (child, _) in self.0.iter_mut().rev() {
            // Either fails only if the child is gone already.
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

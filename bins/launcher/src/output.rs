//! Passes Cassandra's output on, and keeps the line that says why it ended.
//!
//! Kubernetes keeps only the end of a log, which holds stack frames and the messages of the shutdown.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    process::{Child, Command, ExitStatus},
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};

const LONGEST_LINE: u64 = 64 << 10;
const LONGEST_CAUSE: usize = 400;
/// An error that was logged longer before the end did not cause it.
const RECENT: Duration = Duration::from_secs(60);
/// What the JVM and Cassandra's start-up print as they give up, past any logger.
const FATAL: [&str; 6] = [
    "Exception (",
    "Exception in thread \"main\"",
    "Error",
    "Unrecognized",
    "Terminating due to",
    "Improperly specified",
];

/// A running Cassandra.
pub struct Cassandra {
    process: Child,
    cause: Arc<Mutex<Option<Cause>>>,
    /// Ends once the output has been read to its end.
    reader: std::sync::mpsc::Receiver<()>,
}

struct Cause {
    line: String,
    is_fatal: bool,
    at: Instant,
}

/// The first fatal line counts, or else the last error.
fn note(cause: &mut Option<Cause>, line: &str) {
    let is_fatal = FATAL.iter().any(|start| line.starts_with(start));
    let is_settled = cause.as_ref().is_some_and(|cause| cause.is_fatal && cause.at.elapsed() < RECENT);
    if !is_settled && (is_fatal || line.split_whitespace().take(4).any(|word| word == "ERROR")) {
        *cause = Some(Cause { line: line.trim().chars().take(LONGEST_CAUSE).collect(), is_fatal, at: Instant::now() });
    }
}

impl Cassandra {
    pub fn spawn(mut command: Command) -> Result<Self> {
        let (output, input) = io::pipe()?;
        let process = command.stdout(input.try_clone()?).stderr(input).spawn().context("cannot run java")?;
        let (cause, (done, reader)) = (Arc::new(Mutex::new(None)), std::sync::mpsc::channel());
        let shared = Arc::clone(&cause);
        std::thread::spawn(move || {
            let (_done, mut output, mut line) = (done, BufReader::new(output), Vec::new());
            while output.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line).is_ok_and(|bytes| bytes > 0) {
                // Cassandra would block if this stopped reading.
                let _ = io::stdout().write_all(&line);
                let text = String::from_utf8_lossy(&line);
                note(&mut shared.lock().unwrap_or_else(PoisonError::into_inner), &text);
                if text.contains("Skipping file ") {
                    let _ = std::fs::write(ringwright_pod::backup::SKIPPED, text.trim());
                }
                line.clear();
            }
        });
        Ok(Self { process, cause, reader })
    }

    pub fn ended(&mut self) -> io::Result<Option<ExitStatus>> {
        let status = self.process.try_wait()?;
        if status.is_some() {
            // Something that it started may hold the pipe open.
            let _ = self.reader.recv_timeout(Duration::from_secs(1));
        }
        Ok(status)
    }

    /// Why it has ended, in one line.
    pub fn cause(&self, status: ExitStatus) -> String {
        let cause = self.cause.lock().unwrap_or_else(PoisonError::into_inner);
        let said = cause.as_ref().filter(|cause| status.code().is_some() && cause.at.elapsed() < RECENT);
        said.map_or_else(|| format!("Cassandra ended with {status}"), |cause| cause.line.clone())
    }

    /// Cassandra drains itself on this signal.
    pub fn stop(&self) -> io::Result<()> {
        Ok(kill_process(Pid::from_child(&self.process), Signal::TERM)?)
    }

    pub fn kill(&mut self) -> io::Result<()> {
        self.process.kill().and(self.process.wait().map(drop))
    }
}

/// Gives Kubernetes the container's termination message. Without one it takes the end of the log.
pub fn say_last(cause: &str) {
    let file = std::fs::File::options().write(true).truncate(true).open("/dev/termination-log");
    let _ = file.and_then(|mut file| file.write_all(cause.as_bytes()));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cause_of(script: &str) -> String {
        let mut shell = Command::new("sh");
        shell.args(["-c", script]);
        let mut cassandra = Cassandra::spawn(shell).unwrap();
        cassandra.process.wait().unwrap();
        let status = cassandra.ended().unwrap().unwrap();
        cassandra.cause(status)
    }

    #[test]
    fn the_cause_is_the_error_and_not_what_follows_it() {
        let tail = r"printf '\tat org.apache.X(X.java:1)\nINFO  2026 Announcing shutdown\n'; exit 3";
        assert_eq!(
            cause_of(&format!("echo 'ERROR 2026 [main] No space left'; {tail}")),
            "ERROR 2026 [main] No space left"
        );
        let fatal = "Exception (X) encountered during startup: Invalid yaml";
        assert_eq!(cause_of(&format!("echo '{fatal}' >&2; echo 'ERROR 2026 later'; {tail}")), fatal);
        assert!(cause_of("echo 'ERROR 2026 harmless'; kill -9 $$").contains("signal: 9"));
    }
}

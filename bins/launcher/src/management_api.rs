//! Runs k8ssandra's management API server beside Cassandra, from the jars of its image.
//!
//! The server would start Cassandra itself, but through the image's shell scripts, with the log in files and no exit
//! code to be had. So the launcher starts Cassandra as for every backend, with the server's agent, and the server
//! finds it at the agent's socket. Its `cassandra` command starts nothing, so no call to it can pass the gate.

use std::{
    fs,
    net::IpAddr,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Child, Command},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use ringwright_pod::{inner, mounts};

use crate::{config, pod::Pod, sockets};

const SERVER: &str = "datastax-mgmtapi-server.jar";
const AGENT: &str = "datastax-mgmtapi-agent.jar";
const METRICS: &str = "metrics-collector.yaml";
const SOCKET: &str = "/tmp/cassandra.sock";
const RESTART_PAUSE: Duration = Duration::from_secs(10);
/// Many times what passes between the end of a bootstrap and the opening of the CQL port.
const CQL_PATIENCE: Duration = Duration::from_secs(120);

/// The server insists on asking its `cassandra` command for the version.
const STUB: &str = r#"#!/bin/sh
[ "$1" = -v ] && echo "$RINGWRIGHT_CASSANDRA_VERSION" && exit
echo "only the launcher starts Cassandra" >&2
exit 1
"#;

fn jar(name: &str) -> PathBuf {
    std::env::var_os("MAAC_PATH").map_or_else(|| "/opt/management-api".into(), PathBuf::from).join(name)
}

fn home() -> PathBuf {
    Path::new(mounts::TOOLS).join("management-api")
}

/// Whether the user has configured the agent's metrics, and with them their port.
pub fn has_own_metrics(pod: &Pod) -> bool {
    let has_file = [jar("configs"), "/configs".into()].iter().any(|folder| folder.join(METRICS).exists());
    has_file || pod.config.jvm_options.iter().any(|option| option.starts_with("-Dcollector-config-path="))
}

/// The options that the server would give Cassandra.
pub fn agent_options(pod: &Pod) -> Vec<String> {
    let mut options = vec![
        format!("-javaagent:{}", jar(AGENT).display()),
        format!("-Ddb.unix_socket_file={SOCKET}"),
        "-Dcassandra.skip_default_role_setup=true".to_owned(),
    ];
    options
        .extend((!has_own_metrics(pod)).then(|| format!("-Dcollector-config-path={}", home().join(METRICS).display())));
    options
}

/// Notices a failed bootstrap. Cassandra then stays up without CQL, and the agent cannot answer to say so.
#[derive(Debug, PartialEq)]
pub enum JoinWatch {
    Bootstrapping,
    EndedAt(Instant),
    Serving,
}

impl JoinWatch {
    pub fn has_failed(&mut self, address: IpAddr) -> bool {
        // The agent opens its socket once the bootstrap has ended, well or not.
        self.advance(Instant::now(), || Path::new(SOCKET).exists(), || sockets::accepts_clients(address))
    }

    fn advance(&mut self, now: Instant, has_ended: impl Fn() -> bool, serves: impl Fn() -> bool) -> bool {
        match *self {
            Self::Bootstrapping if has_ended() => *self = Self::EndedAt(now),
            Self::EndedAt(_) if serves() => *self = Self::Serving,
            Self::EndedAt(then) => return now.duration_since(then) > CQL_PATIENCE,
            _ => {}
        }
        false
    }
}

pub struct Server {
    command: Command,
    process: Option<Child>,
    last_start: Option<Instant>,
}

impl Server {
    /// Checks the image and writes the server's files. Nothing runs yet.
    pub fn prepare(pod: &Pod) -> Result<Self> {
        for jar in [jar(SERVER), jar(AGENT)] {
            ensure!(
                jar.is_file(),
                "the image has no {}; the ManagementApi backend needs one like k8ssandra/cass-management-api",
                jar.display()
            );
        }
        let home = home();
        let (bin, logback) = (home.join("bin"), home.join("logback.xml"));
        let write = || {
            fs::create_dir_all(&bin)?;
            fs::write(bin.join("cassandra"), STUB)?;
            fs::set_permissions(bin.join("cassandra"), fs::Permissions::from_mode(0o755))?;
            let endpoint = format!("endpoint: {{address: 127.0.0.1, port: {}}}\n", inner::AGENT_METRICS);
            fs::write(home.join(METRICS), endpoint)?;
            // It logs every request, and every try to reach a Cassandra that is still starting.
            fs::write(&logback, config::LOGBACK.replace("INFO", "ERROR"))
        };
        write().context("cannot write the management API's files")?;
        // An earlier run in this pod may have left it, and the agent does not bind over it.
        let _ = fs::remove_file(SOCKET);

        let inherited = std::env::var_os("PATH").unwrap_or_default();
        let path = std::env::join_paths([bin].into_iter().chain(std::env::split_paths(&inherited)))?;
        let heap = std::env::var("MGMT_API_HEAP_SIZE").unwrap_or_else(|_| "128m".to_owned());
        let mut command = Command::new("java");
        command.env("PATH", path).env("RINGWRIGHT_CASSANDRA_VERSION", &pod.config.version);
        // It does next to no work, and Cassandra needs the processors.
        command.args(["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:+ExitOnOutOfMemoryError"]);
        command.arg(format!("-Xmx{heap}")).arg(format!("-Dlogback.configurationFile={}", logback.display()));
        command.arg("-jar").arg(jar(SERVER)).args(["--cassandra-socket", SOCKET]).arg("--cassandra-home").arg(home);
        command.arg("--host").arg(format!("tcp://{}", sockets::loopback(inner::MANAGEMENT_API)));
        command.args(["--no-keep-alive", "true", "--explicit-start", "true"]);
        Ok(Self { command, process: None, last_start: None })
    }

    /// Starts the server unless it is running. Its end is no reason to take Cassandra down, where the jobs live.
    pub fn keep_running(&mut self) {
        if let Some(Ok(Some(status))) = self.process.as_mut().map(Child::try_wait) {
            eprintln!("ringwright-launcher: the management API has ended ({status})");
            self.process = None;
        }
        if self.process.is_none() && self.last_start.is_none_or(|then| then.elapsed() > RESTART_PAUSE) {
            self.last_start = Some(Instant::now());
            let started = self.command.spawn();
            self.process = started
                .inspect_err(|error| eprintln!("ringwright-launcher: cannot run the management API: {error}"))
                .ok();
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // It keeps nothing that a signal could save, and either call fails only if it is gone.
        if let Some(mut process) = self.process.take() {
            let _ = process.kill();
            let _ = process.wait();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether the join has failed after these looks: the hour, whether the bootstrap has ended, and whether CQL is up.
    fn fails(looks: &[(u64, bool, bool)]) -> bool {
        let (start, mut watch) = (Instant::now(), JoinWatch::Bootstrapping);
        let at = |hour: u64| start + Duration::from_secs(hour * 3600);
        looks.iter().any(|&(hour, ended, serves)| watch.advance(at(hour), || ended, || serves))
    }

    #[test]
    fn a_join_has_failed_only_if_it_ended_and_never_came_to_serve() {
        assert!(fails(&[(0, false, false), (6, true, false), (7, true, false)]));
        assert!(!fails(&[(0, false, false), (6, false, false), (12, true, false), (12, true, false)]), "a long one");
        assert!(!fails(&[(0, true, false), (0, true, true), (7, true, false)]), "CQL was switched off later");
    }
}

//! Waits until Cassandra may start, and then runs it. When Cassandra ends so does the launcher, so that every
//! start passes the gate again.

use std::{
    fs,
    os::unix::{fs::DirBuilderExt, process::ExitStatusExt},
    path::Path,
    process::{Child, ExitCode},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Context, Result, bail};
use ringwright_planner::{
    Encryption, Uid,
    launch::{LauncherState, Marker, Start, Volume, mounts, next_marker, start_rule, upgraded_marker},
};
use rustix::process::{Pid, Signal, kill_process};

use crate::{
    config,
    jvm::Installation,
    keystore::{Keystore, Reloader},
    management_api::{self, JoinWatch},
    pod::{self, Backend, Pod},
    seeds,
    server::{self, Board},
    volume,
};

const POLL: Duration = Duration::from_millis(100);
/// Long enough for the operator to learn that Cassandra has gone, in case a side container keeps the pod alive.
const LAST_WORD: Duration = Duration::from_secs(20);
/// A drain waits for start-up to end, and a bootstrap can take hours.
const JOINER_GRACE: Duration = Duration::from_secs(10);

struct Launcher<'a> {
    pod: &'a Pod,
    state: LauncherState,
    board: Board,
    stopping: Arc<AtomicBool>,
}

pub fn run(pod: &Pod) -> Result<ExitCode> {
    let stopping = Arc::new(AtomicBool::new(false));
    for signal in [signal_hook::consts::SIGTERM, signal_hook::consts::SIGINT] {
        signal_hook::flag::register(signal, Arc::clone(&stopping))?;
    }
    let home = std::env::var("CASSANDRA_HOME").unwrap_or_else(|_| "/opt/cassandra".to_owned());
    let installation = Installation::find(Path::new(&home), &pod.config.version)?;
    let management = (pod.config.backend == Backend::ManagementApi).then(|| management_api::Server::prepare(pod));
    let management = management.transpose()?;
    let run = fs::read_to_string("/proc/sys/kernel/random/uuid").context("cannot draw a run ID")?;
    let mut state = LauncherState::new(pod.uid.clone(), Uid::new(run.trim()), inspect(pod)?);
    let options = pod.config.cassandra_yaml.get("server_encryption_options");
    state.own_encryption =
        options.and_then(|options| options["internode_encryption"].as_str()).is_some_and(|mode| mode != "none");
    let board = server::start(pod.address, &state)?;
    let mut launcher = Launcher { pod, state, board, stopping };

    let Some((start, seeds)) = launcher.await_permission()? else { return Ok(ExitCode::SUCCESS) };
    let cassandra = launcher.start(&installation, &start, &seeds)?;
    let join = (management.is_some() && start.bootstraps()).then_some(JoinWatch::Bootstrapping);
    let reloader = Reloader::new(installation.reload_certificates()?, launcher.state.keystore.clone());
    let reloader = launcher.uses_tls().then_some(reloader);
    launcher.attend(cassandra, management, join, reloader)
}

fn inspect(pod: &Pod) -> Result<Volume> {
    volume::inspect(Path::new(mounts::DATA), Path::new(&config::commit_log_directory(pod)))
        .context("cannot read the data volume")
}

impl Launcher<'_> {
    fn obey(&mut self, ticket: Option<&ringwright_planner::launch::Ticket>) -> Result<()> {
        next_marker(&self.state.volume, &self.state.run, ticket).map_or(Ok(()), |marker| self.mark(marker))
    }

    fn mark(&mut self, marker: Marker) -> Result<()> {
        volume::mark(Path::new(mounts::DATA), &marker).context("cannot write the marker on the data volume")?;
        eprintln!("ringwright-launcher: the volume is marked {:?}", marker.role);
        self.state.volume = Volume::Marked(marker);
        self.board.publish(&self.state);
        Ok(())
    }

    fn uses_tls(&self) -> bool {
        self.pod.config.client_tls || self.state.encryption != Encryption::Off
    }

    /// Without a `reloader`, Cassandra has read no certificates, and will read the newest when it starts.
    fn follow_certificates(&mut self, reloader: Option<&mut Reloader>) -> Result<()> {
        let copied = Keystore::cassandra().refresh()?;
        let loaded =
            reloader.map_or_else(|| copied.clone(), |reloader| reloader.follow(copied.clone(), Instant::now()));
        let management = Keystore::management().refresh()?;
        if (&loaded, &management) != (&self.state.keystore, &self.state.management_keystore) {
            (self.state.keystore, self.state.management_keystore) = (loaded, management);
            self.board.publish(&self.state);
        }
        Ok(())
    }

    /// Returns how to start and with which seeds, or nothing if the pod is stopped first.
    fn await_permission(&mut self) -> Result<Option<(Start, Vec<String>)>> {
        let since = Instant::now();
        while !self.stopping.load(Ordering::Relaxed) {
            let ticket = pod::ticket();
            // Someone may be restoring or clearing the volume while we wait.
            self.state.volume = inspect(self.pod)?;
            self.obey(ticket.as_ref())?;
            let roster = pod::roster()?;
            self.state.encryption = roster.encryption;
            self.follow_certificates(None)?;
            let reason =
                match start_rule(&self.state.volume, &self.state.run, self.pod.address, &roster, ticket.as_ref()) {
                    Ok(_) if self.uses_tls() && self.state.keystore.is_none() => "the certificates have not arrived",
                    Ok(start) => match seeds::find(self.pod, &start, &roster, since)? {
                        Ok(seeds) => {
                            self.check_series()?;
                            upgraded_marker(&self.state.volume, &roster).map(|marker| self.mark(marker)).transpose()?;
                            return Ok(Some((start, seeds)));
                        }
                        Err(reason) => reason,
                    },
                    Err(reason) => reason,
                };
            if self.state.waiting.as_deref() != Some(reason) {
                eprintln!("ringwright-launcher: waiting: {reason}");
                self.state.waiting = Some(reason.to_owned());
            }
            self.board.publish(&self.state);
            std::thread::sleep(POLL);
        }
        Ok(None)
    }

    /// Cassandra 4.1 cannot read what 5.0 writes once an upgrade is finalized.
    fn check_series(&self) -> Result<()> {
        match &self.state.volume {
            Volume::Marked(marker) if self.pod.config.version < marker.cluster.pins.series => {
                bail!(
                    "the volume holds data of Cassandra {}, so spec.version cannot be {}",
                    marker.cluster.pins.series,
                    self.pod.config.version
                )
            }
            _ => Ok(()),
        }
    }

    fn start(&mut self, installation: &Installation, start: &Start, seeds: &[String]) -> Result<Child> {
        let Volume::Marked(marker) = &self.state.volume else { bail!("the volume has lost its marker") };
        if marker.cluster.pins.series == "4.1" {
            volume::prepare_for(Path::new(mounts::DATA), &self.pod.config.version)
                .context("cannot prepare the data volume")?;
        }
        let conf = Path::new(mounts::TOOLS).join("conf");
        fs::DirBuilder::new().recursive(true).mode(0o700).create(conf.join("triggers"))?;
        let mut files = config::files(self.pod, &marker.cluster.pins, start, seeds, self.state.encryption)?;
        if self.pod.config.backend == Backend::Jolokia {
            let (user, password) = pod::management_credentials()?;
            files.insert("jolokia.properties".to_owned(), config::jolokia_properties(self.pod, &user, &password));
        }
        for (name, text) in files {
            fs::write(conf.join(&name), text).with_context(|| format!("cannot write {name}"))?;
        }
        eprintln!("ringwright-launcher: starting Cassandra: {start:?}");
        let cassandra = installation.command(self.pod, start, &conf)?.spawn().context("cannot run java")?;
        self.state.started = Some(SystemTime::now().into());
        self.state.waiting = None;
        self.board.publish(&self.state);
        Ok(cassandra)
    }

    fn attend(
        &mut self,
        mut cassandra: Child,
        mut management: Option<management_api::Server>,
        mut join: Option<JoinWatch>,
        mut reloader: Option<Reloader>,
    ) -> Result<ExitCode> {
        let mut told_to_stop: Option<Instant> = None;
        loop {
            if let Some(status) = cassandra.try_wait()? {
                if told_to_stop.is_some() && self.pod.config.side_containers {
                    self.state.drained = true;
                    self.board.publish(&self.state);
                    std::thread::sleep(LAST_WORD);
                }
                let code = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1);
                return Ok(if told_to_stop.is_some() {
                    ExitCode::SUCCESS
                } else {
                    u8::try_from(code).unwrap_or(1).into()
                });
            }
            if let Some(server) = &mut management {
                server.keep_running(self.state.management_keystore.as_deref());
            }
            // A full disk must not take a running node down. The operator waits until the marker is written.
            if let Err(error) = self.obey(pod::ticket().as_ref()).and(self.follow_certificates(reloader.as_mut())) {
                eprintln!("ringwright-launcher: {error:#}");
                std::thread::sleep(POLL * 20);
            }
            let joining = matches!(&self.state.volume, Volume::Marked(marker) if marker.role.host().is_none());
            if joining && join.as_mut().is_some_and(|join| join.has_failed(self.pod.address)) {
                cassandra.kill()?;
                cassandra.wait()?;
                bail!("streaming to this node failed, as its log explains; it joins again with a new ticket");
            }
            match told_to_stop {
                None if self.stopping.load(Ordering::Relaxed) => {
                    // Cassandra drains itself on this signal.
                    kill_process(Pid::from_child(&cassandra), Signal::TERM)?;
                    told_to_stop = Some(Instant::now());
                }
                Some(since) if joining && since.elapsed() > JOINER_GRACE => cassandra.kill()?,
                _ => {}
            }
            std::thread::sleep(POLL);
        }
    }
}

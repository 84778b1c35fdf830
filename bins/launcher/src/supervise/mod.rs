//! Waits until Cassandra may start, and then runs it. When Cassandra ends so does the launcher, so that every
//! start passes the gate again.

use std::{
    fs,
    os::unix::process::ExitStatusExt,
    path::Path,
    process::ExitCode,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Context, Result, anyhow, bail};
use ringwright_pod::{LauncherState, Marker, Run, Start, Ticket, Volume, mounts::DATA, next_marker};
use ringwright_server::{Door, Keys};
use ringwright_vocabulary::{Backend, Encryption, ExposeType, Name, Uid};
use tokio::runtime::Runtime;

use crate::{
    addresses::Record,
    alone,
    board::Board,
    config,
    jvm::Installation,
    keystore::{Keystore, Reloader},
    management_api::{self, JoinWatch},
    mounts::{self, Mounts},
    output::{self, Cassandra},
    pod::{self, Pod},
    ports, sockets, volume,
};

mod gate;

const POLL: Duration = Duration::from_millis(100);
const ROSTER_POLL: Duration = Duration::from_secs(2);
/// Long enough for the operator to learn that Cassandra has gone, in case a side container keeps the pod alive.
const LAST_WORD: Duration = Duration::from_secs(20);
/// A drain waits for start-up to end, and a bootstrap can take hours.
const JOINER_GRACE: Duration = Duration::from_secs(10);
/// Nor does it end on a node that has stopped serving, as one does whose disk is full. The commit log has its writes.
const STOPPED_GRACE: Duration = Duration::from_secs(20);

struct Launcher<'a> {
    pod: &'a Pod,
    installation: Installation,
    state: LauncherState,
    board: Board,
    door: Door,
    record: Record,
    mounts: Mounts,
    offers_client_tls: bool,
    /// What clients are told, in place of the pod's address.
    client_address: Option<Name>,
    stopping: Arc<AtomicBool>,
    runtime: Runtime,
}

pub fn run(pod: &Pod) -> Result<ExitCode> {
    let stopping = Arc::new(AtomicBool::new(false));
    for signal in [signal_hook::consts::SIGTERM, signal_hook::consts::SIGINT] {
        signal_hook::flag::register(signal, Arc::clone(&stopping))?;
    }
    let installation = Installation::of(pod)?;
    let management = (pod.config.backend == Backend::ManagementApi).then(|| management_api::Server::prepare(pod));
    let management = management.transpose()?;
    let run = fs::read_to_string("/proc/sys/kernel/random/uuid").context("cannot draw a run ID")?;
    let mut state = LauncherState::new(pod.uid.clone(), Uid::new(run.trim()), inspect(pod)?);
    let options = pod.config.cassandra_yaml.get("server_encryption_options");
    state.own_encryption =
        options.and_then(|options| options["internode_encryption"].as_str()).is_some_and(|mode| mode != "none");
    let table = fs::read_to_string("/proc/self/mountinfo").context("cannot read the mounts")?;
    let mounts = mounts::check(&table, Path::new(&config::commit_log_directory(pod)));
    (state.home, state.filesystem, state.mount_fault) =
        (Some(pod.home.clone()), mounts.filesystem.clone(), mounts.fault.clone());

    // Whatever strangers send, it costs one thread at most.
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let (board, record, login) = (Board::new(&state), Record::on(Path::new(DATA)), pod::management_credentials()?);
    let (door, open_ports) =
        runtime.block_on(ports::start(pod, &board, &record, format!("{}:{}", login.0, login.1)))?;
    state.open_ports = open_ports;
    let mut launcher = Launcher {
        pod,
        installation,
        state,
        board,
        door,
        record,
        mounts,
        offers_client_tls: false,
        client_address: None,
        stopping,
        runtime,
    };

    let Some((start, seeds)) = launcher.await_permission()? else { return Ok(ExitCode::SUCCESS) };
    let cassandra = launcher.start(&start, &seeds, &login)?;
    let join = (management.is_some() && start.bootstraps()).then_some(JoinWatch::Bootstrapping);
    let reloader = Reloader::new(launcher.installation.reload_certificates()?, launcher.state.keystore.clone());
    let reloader = launcher.uses_tls().then_some(reloader);
    launcher.attend(cassandra, management, join, reloader)
}

fn inspect(pod: &Pod) -> Result<Volume> {
    volume::inspect(Path::new(DATA), Path::new(&config::commit_log_directory(pod)))
        .context("cannot read the data volume")
}

impl Launcher<'_> {
    fn this_run(&self, owns_address: bool) -> Run<'_> {
        Run { id: &self.state.run, home: &self.pod.home, address: self.pod.address, owns_address }
    }

    fn alone(&self) -> alone::Runner<'_> {
        alone::Runner { pod: self.pod, installation: &self.installation, stopping: &self.stopping }
    }

    fn obey(&mut self, ticket: Option<&Ticket>) -> Result<()> {
        next_marker(&self.state.volume, self.this_run(false), ticket).map_or(Ok(()), |marker| self.mark(marker))
    }

    fn mark(&mut self, marker: Marker) -> Result<()> {
        volume::mark(Path::new(DATA), &marker).context("cannot write the marker on the data volume")?;
        eprintln!("ringwright-launcher: the volume is marked {:?}", marker.role);
        self.state.volume = Volume::Marked(marker);
        self.board.publish(&self.state);
        Ok(())
    }

    fn uses_tls(&self) -> bool {
        config::uses_client_tls(self.pod, self.offers_client_tls) || self.state.encryption != Encryption::Off
    }

    /// Without a `reloader`, Cassandra has read no certificates, and will read the newest when it starts.
    fn follow_certificates(&mut self, reloader: Option<&mut Reloader>) -> Result<()> {
        let copied = Keystore::cassandra().refresh()?;
        let loaded =
            reloader.map_or_else(|| copied.clone(), |reloader| reloader.follow(copied.clone(), Instant::now()));
        let management = Keystore::door().refresh()?;
        if management != self.state.management_keystore {
            let [authorities, chain, key] = Keystore::door().read()?;
            let keys = Keys::from_pem(&authorities, &chain, &key);
            self.door.set_keys(keys.map_err(|error| anyhow!("the door's certificates cannot be used: {error}"))?);
        }
        if (&loaded, &management) != (&self.state.keystore, &self.state.management_keystore) {
            (self.state.keystore, self.state.management_keystore) = (loaded, management);
            self.board.publish(&self.state);
        }
        Ok(())
    }

    fn start(&mut self, start: &Start, seeds: &[String], jolokia_login: &(String, String)) -> Result<Cassandra> {
        let Volume::Marked(marker) = &self.state.volume else { bail!("the volume has lost its marker") };
        let (encryption, offers_client_tls) = (self.state.encryption, self.offers_client_tls);
        let node = config::Node { cluster: &marker.cluster, start, seeds, encryption, offers_client_tls };
        let mut yaml = config::cassandra_yaml(self.pod, &node);
        yaml.extend(self.client_address.iter().map(|address| ("broadcast_rpc_address".to_owned(), (**address).into())));
        let conf = config::write(self.pod, yaml, Some(jolokia_login))?;
        self.state.balancer =
            self.client_address.clone().filter(|_| self.pod.config.expose == Some(ExposeType::LoadBalancer));
        eprintln!("ringwright-launcher: starting Cassandra: {start:?}");
        let cassandra = Cassandra::spawn(self.installation.command(self.pod, start, &conf)?)?;
        self.state.started = Some(SystemTime::now().into());
        (self.state.waiting, self.state.new_address) = (None, false);
        self.board.publish(&self.state);
        Ok(cassandra)
    }

    fn attend(
        &mut self,
        mut cassandra: Cassandra,
        mut management: Option<management_api::Server>,
        mut join: Option<JoinWatch>,
        mut reloader: Option<Reloader>,
    ) -> Result<ExitCode> {
        let (mut told_to_stop, mut grace, mut has_served): (Option<Instant>, _, _) = (None, None, false);
        let mut roster_read = Instant::now();
        loop {
            if let Some(status) = cassandra.ended()? {
                if told_to_stop.is_some() && self.pod.config.side_containers {
                    self.state.drained = true;
                    self.board.publish(&self.state);
                    std::thread::sleep(LAST_WORD);
                }
                let code = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1);
                return Ok(if told_to_stop.is_some() {
                    ExitCode::SUCCESS
                } else {
                    output::say_last(&cassandra.cause(status));
                    u8::try_from(code).unwrap_or(1).into()
                });
            }
            if let Some(server) = &mut management {
                server.keep_running();
            }
            if !has_served && sockets::accepts_clients(self.pod.address) {
                // If this fails, its earlier addresses are only kept from the others for longer.
                let _ = self.record.edit(|addresses| addresses.serve_at(self.pod.address));
                has_served = true;
            }
            // A full disk must not take a running node down. The operator waits until the marker is written.
            if let Err(error) = self.obey(pod::ticket().as_ref()).and(self.follow_certificates(reloader.as_mut())) {
                eprintln!("ringwright-launcher: {error:#}");
                std::thread::sleep(POLL * 20);
            }
            if roster_read.elapsed() > ROSTER_POLL {
                roster_read = Instant::now();
                // A drain would need a JVM that may be frozen. The commit log has its writes.
                if pod::roster().is_ok_and(|roster| roster.holds(&self.state.volume)) {
                    cassandra.kill()?;
                    bail!("the ring has gone on without this node for too long, so it is stopped");
                }
            }
            let joining = matches!(&self.state.volume, Volume::Marked(marker) if marker.role.host().is_none());
            if joining && join.as_mut().is_some_and(|join| join.has_failed(self.pod.address)) {
                cassandra.kill()?;
                bail!("streaming to this node failed, as its log explains; it joins again with a new ticket");
            }
            match told_to_stop {
                None if self.stopping.load(Ordering::Relaxed) => {
                    let is_full = volume::free_bytes(Path::new(DATA)) == Some(0);
                    grace = (is_full || (has_served && !sockets::accepts_clients(self.pod.address)))
                        .then_some(STOPPED_GRACE);
                    cassandra.stop()?;
                    told_to_stop = Some(Instant::now());
                }
                Some(since)
                    if joining.then_some(JOINER_GRACE).or(grace).is_some_and(|grace| since.elapsed() > grace) =>
                {
                    cassandra.kill()?
                }
                _ => {}
            }
            std::thread::sleep(POLL);
        }
    }
}

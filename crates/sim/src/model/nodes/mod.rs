//! Volumes, and the containers on them.

mod backups;
mod repair;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    net::IpAddr,
    sync::Arc,
    time::Duration,
};

use ringwright_planner::{
    Encryption, HostId, Name, Replication, SYSTEM_AUTH, Series, Slot, StorageMode, Timestamp, Uid,
    observation::{Mode, NodeStatus, PeerState, Ring},
    operation::Operation,
    step::Call,
};
use ringwright_pod::{
    Addresses, Founder, Home, LauncherState, NEW_ADDRESS, Roster, Start, Ticket, Volume,
    backup::{End, Shipped},
};

pub use self::{
    backups::Store,
    repair::{DEFAULT_TABLE, Repairs, Session},
};
use super::TokenRing;
use crate::Invariant;

/// How many ticks a lagging view of the ring can be behind.
pub(crate) const LONGEST_LAG: u32 = 6;
pub(super) const STREAM_TICKS: u32 = 2;

#[derive(Clone, Debug)]
pub struct Disk {
    pub volume: Volume,
    pub addresses: Addresses,
    pub filesystem: Option<Name>,
    /// The storage mode that its node runs in while it has no marker.
    pub former_mode: StorageMode,
    /// The identity in Cassandra's system tables.
    pub host: Option<HostId>,
    /// Whether those tables say that it has its tokens and data.
    pub bootstrapped: bool,
    pub decommissioned: bool,
    pub load: u64,
    /// Bytes that a cleanup would free.
    pub surplus: u64,
    pub free: u64,
    pub snapshots: BTreeSet<Name>,
    /// Bytes that clearing a snapshot would free.
    pub snapshot_bytes: u64,
    /// Replaced hosts that are still in its table of peers. Gossip does not show them.
    pub stale_peers: BTreeSet<HostId>,
    /// The ring that it has been made ready for, until that exists.
    pub founders: Option<Arc<[Founder]>>,
    /// How far its commit log has been shipped.
    pub log: Option<Box<Shipped>>,
}

impl Disk {
    pub fn empty(free: u64) -> Self {
        Self {
            volume: Volume::Empty,
            addresses: Addresses::default(),
            filesystem: None,
            former_mode: StorageMode::default(),
            host: None,
            bootstrapped: false,
            decommissioned: false,
            load: 0,
            surplus: 0,
            free,
            snapshots: BTreeSet::new(),
            snapshot_bytes: 0,
            stale_peers: BTreeSet::new(),
            founders: None,
            log: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Phase {
    /// The container has exited, and will be started again.
    Crashed,
    /// The launcher waits.
    Gated(&'static str),
    Starting(Start),
    Bootstrapping,
    BootstrapFailed,
    Normal,
    /// Its disk has filled, and it has stopped gossip and its clients. It answers, and does not recover.
    Full,
    Leaving,
    /// A decommission was refused or broke.
    LeaveFailed,
    /// It has said that it has left, and is waiting for that to spread.
    Announcing,
    Decommissioned,
}

pub type Job = u64;

/// The Cassandra container of one pod.
#[derive(Clone, Debug)]
pub struct Process {
    pub pod: Uid,
    pub address: IpAddr,
    pub run: Uid,
    pub ticket: Option<Arc<Ticket>>,
    pub started: Option<Timestamp>,
    pub encryption: Encryption,
    pub phase: Phase,
    /// When the phase, or a job, ends by itself.
    pub due: Option<Timestamp>,
    pub jobs: Vec<(Job, Call)>,
    /// The dead host whose ranges it is streaming.
    pub replacing: Option<HostId>,
    pub series: Option<Series>,
    /// When it will have copied its share of a member that is being removed.
    pub restored_at: Option<Timestamp>,
    /// The removal that it leads.
    pub removal: Option<Removal>,
    pub pending_compactions: u64,
    /// Whether its pod is a former manager's, which starts Cassandra with no launcher.
    pub is_inherited: bool,
    /// Whether such a pod waits for its manager to start Cassandra.
    pub awaits_manager: bool,
}

/// A `removenode` that has yet to return.
#[derive(Clone, Debug)]
pub struct Removal {
    pub job: Job,
    pub host: HostId,
    /// The addresses that have yet to say that they have their share.
    pub awaited: BTreeSet<IpAddr>,
}

impl Process {
    pub fn serves(&self) -> bool {
        matches!(self.phase, Phase::Normal | Phase::Leaving | Phase::LeaveFailed | Phase::Announcing)
    }
}

#[derive(Clone, Debug)]
pub struct Site {
    pub disk: Disk,
    pub process: Option<Process>,
}

impl Site {
    pub fn asks_for_passwords(&self) -> bool {
        matches!(&self.disk.volume, Volume::Marked(marker) if marker.cluster.pins.authentication)
    }

    pub(crate) fn mode(&self) -> StorageMode {
        let Volume::Marked(marker) = &self.disk.volume else { return self.disk.former_mode };
        marker.cluster.storage_mode()
    }
}

#[derive(Clone, Debug)]
pub struct Nodes {
    pub sites: BTreeMap<Slot, Site>,
    pub ring: TokenRing,
    pub repairs: Repairs,
    pub store: Store,
    pub accounts: super::Accounts,
    /// Whether what is being sent comes from a deposed leader.
    pub(crate) sends_late: bool,
    /// Whether the superuser exists and the default role is disabled.
    pub secured: bool,
    pub now: Timestamp,
    /// The stage of TLS in the roster that the pods have.
    pub(crate) next_encryption: Encryption,
    /// Things that happened and never should have.
    pub accidents: Vec<(Invariant, String)>,
    /// Where the pods run.
    pub home: Home,
    /// Why Cassandra would not start, until the container runs again.
    pub(crate) refusals: BTreeMap<Slot, &'static str>,
    pub(crate) tick: Duration,
    /// For the benchmark: how many ticks a whole start, join or departure takes. Other work then takes none.
    pub move_ticks: Option<u32>,
    /// Until then, every rack but the first hears gossip as late as it can.
    pub(crate) slow_gossip_until: Timestamp,
    /// The addresses of dead joiners that the members keep telling each other of.
    pub(crate) echoed: BTreeSet<IpAddr>,
    /// The addresses of forgotten joiners, and until when the members ignore gossip about them.
    pub(super) quarantined: BTreeMap<IpAddr, Timestamp>,
    /// How many of the next cleanups fail.
    pub(crate) failing_cleanups: u32,
    /// Nodes on which the work of tasks fails, and how many more times.
    pub(crate) failing_work: BTreeMap<Slot, u32>,
    /// The operations that have run to their end.
    pub work_done: Vec<(Slot, Operation)>,
    /// Hosts whose data the user has agreed to lose.
    pub(crate) forsaken: BTreeSet<HostId>,
    /// Founders that have just been made ready, whatever became of their earlier volumes.
    pub(crate) made_again: Vec<HostId>,
    /// Whether a member has been dropped with no hand-over.
    pub(crate) has_removed: bool,
    /// Hosts that someone else runs.
    pub(crate) foreign: BTreeSet<HostId>,
    /// Dead hosts whose removal has been announced, and has not ended.
    pub(crate) removing: BTreeSet<HostId>,
    pub(super) results: BTreeMap<Job, Result<(), String>>,
    pub(super) random: fastrand::Rng,
    pub(super) serial: u64,
    pub(super) gossip_changed: bool,
    gossip: VecDeque<(Timestamp, Arc<Ring>)>,
    /// Those of 4.1, of 5.0 in its first storage mode, and of 5.0 after that.
    schemas: [Name; 3],
}

impl Nodes {
    /// No nodes yet. Every wait in the model is a small multiple of `tick`.
    pub fn new(now: Timestamp, tick: Duration, seed: u64) -> Self {
        let mut ring = TokenRing::default();
        for (name, factor) in [(SYSTEM_AUTH, 1), ("system_traces", 2), ("system_distributed", 3)] {
            ring.define(name.into(), Replication::Simple(factor));
        }
        let mut repairs = Repairs::default();
        repairs.hint_window = Duration::from_secs(3 * 3600);
        Self {
            sites: BTreeMap::new(),
            ring,
            repairs,
            store: Store::default(),
            accounts: Default::default(),
            sends_late: false,
            secured: false,
            next_encryption: Encryption::Off,
            now,
            accidents: Vec::new(),
            home: Home::default(),
            refusals: BTreeMap::new(),
            tick,
            move_ticks: None,
            slow_gossip_until: Timestamp(0),
            echoed: BTreeSet::new(),
            quarantined: BTreeMap::new(),
            failing_cleanups: 0,
            failing_work: BTreeMap::new(),
            work_done: Vec::new(),
            forsaken: BTreeSet::new(),
            made_again: Vec::new(),
            foreign: BTreeSet::new(),
            removing: BTreeSet::new(),
            has_removed: false,
            results: BTreeMap::new(),
            random: fastrand::Rng::with_seed(seed),
            serial: 0,
            gossip_changed: true,
            gossip: VecDeque::new(),
            schemas: ["schema-4", "schema", "schema-5"].map(Name::from),
        }
    }

    pub fn define_keyspace(&mut self, name: Name, replication: Replication) {
        self.ring.define(name, replication);
    }

    pub(super) fn change_schema(&mut self) {
        self.end_logs(End::Schema);
        let serial = self.next_serial();
        self.schemas = ["4", "5", "5-final"].map(|kind| format!("schema-{kind}-{serial}").into());
    }

    pub(crate) fn seat(&mut self, host: HostId, slot: &Slot) {
        self.ring.seat(host, &slot.rack, &mut self.random);
    }

    pub(crate) fn in_ticks(&self, ticks: u32) -> Timestamp {
        self.now.after(self.tick * ticks)
    }

    pub(super) fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    pub fn process(&self, slot: &Slot) -> Option<&Process> {
        self.sites.get(slot)?.process.as_ref()
    }

    pub(crate) fn process_mut(&mut self, slot: &Slot) -> Option<&mut Process> {
        self.sites.get_mut(slot)?.process.as_mut()
    }

    /// Starts a pod's container on the slot's volume, which is made with `free` bytes if there is none.
    pub fn attach(&mut self, slot: &Slot, pod: Uid, address: IpAddr, free: u64) {
        let (run, phase, due) = (Uid::default(), Phase::Crashed, Some(self.now));
        let site = self.sites.entry(slot.clone()).or_insert_with(|| Site { disk: Disk::empty(free), process: None });
        site.process = Some(Process {
            pod,
            address,
            run,
            ticket: None,
            started: None,
            encryption: Encryption::Off,
            phase,
            due,
            jobs: Vec::new(),
            replacing: None,
            series: None,
            restored_at: None,
            removal: None,
            pending_compactions: 0,
            is_inherited: false,
            awaits_manager: false,
        });
    }

    pub fn detach(&mut self, slot: &Slot) {
        self.crash(slot, 0);
        self.sites.entry(slot.clone()).and_modify(|site| site.process = None);
    }

    /// Empties the volume in `slot`, and kills what runs on it.
    pub fn wipe(&mut self, slot: &Slot, free: u64) {
        self.crash(slot, 1);
        self.sites.entry(slot.clone()).and_modify(|site| site.disk = Disk::empty(free));
    }

    pub fn destroy_volume(&mut self, slot: &Slot) {
        self.crash(slot, 0);
        self.sites.remove(slot);
    }

    pub fn hand_ticket(&mut self, slot: &Slot, ticket: Option<Arc<Ticket>>) {
        if let Some(process) = self.process_mut(slot) {
            process.ticket = ticket;
        }
    }

    /// Lets everything happen that is due by `now`. Returns whether more will happen without anyone's help.
    pub fn advance(&mut self, now: Timestamp, roster: Option<&Roster>) -> bool {
        self.now = now;
        self.next_encryption = roster.map_or(self.next_encryption, |roster| roster.encryption);
        let holds_any = roster.is_some_and(|roster| !roster.held.is_empty());
        let is_active = |site: &Site| {
            holds_any
                || site
                    .process
                    .as_ref()
                    .is_some_and(|p| p.due.is_some() || p.ticket.is_some() || matches!(p.phase, Phase::Gated(_)))
        };
        let active: Vec<_> =
            self.sites.iter().filter(|(_, site)| is_active(site)).map(|(slot, _)| slot.clone()).collect();
        let mut busy = false;
        for slot in &active {
            if self.process(slot).and_then(|process| process.due).is_some_and(|due| due <= now) {
                self.end_phase(slot);
                busy = true;
            }
            busy |= self.run_launcher(slot, roster);
            busy |= self.process(slot).is_some_and(|process| process.due.is_some());
        }
        busy |= self.forget_dead_joiners() | self.restore_replicas() | self.end_repairs();
        self.spread_gossip();
        let heard_by_all = self.gossip.back().is_some_and(|(since, _)| since.after(self.lag()) <= now);
        busy || !heard_by_all
    }

    pub(super) fn launch(&mut self, slot: &Slot, start: Start) {
        let (now, ticks) = (self.now, self.move_ticks.filter(|_| !start.bootstraps()).unwrap_or(1));
        self.process_mut(slot).into_iter().for_each(|process| process.started = Some(now));
        self.enter(slot, Phase::Starting(start), Some(ticks));
    }

    fn lag(&self) -> Duration {
        self.tick * if self.now < self.slow_gossip_until { LONGEST_LAG } else { 1 }
    }

    pub(crate) fn spread_gossip(&mut self) {
        if std::mem::take(&mut self.gossip_changed) {
            self.gossip.push_back((self.now, Arc::new(self.ring.gossip(&self.removing))));
        }
        while self.gossip.get(1).is_some_and(|(since, _)| since.after(self.tick * LONGEST_LAG) <= self.now) {
            self.gossip.pop_front();
        }
    }

    /// The ring as the node in `slot` knows it. The first rack hears everything at once, and the others later.
    pub fn view(&self, slot: &Slot) -> Option<Arc<Ring>> {
        let is_prompt = self.sites.keys().next().is_some_and(|first| first.rack == slot.rack);
        let lag = if is_prompt { Duration::ZERO } else { self.lag() };
        let heard = self.gossip.iter().rev().find(|(since, _)| since.after(lag) <= self.now);
        heard.or(self.gossip.front()).map(|(_, ring)| self.without_quarantined(slot, Arc::clone(ring)))
    }

    pub fn launcher_state(&self, Site { disk, process }: &Site) -> Option<LauncherState> {
        let process = process.as_ref().filter(|process| process.phase != Phase::Crashed && !process.is_inherited)?;
        let mut state = LauncherState::new(process.pod.clone(), process.run.clone(), disk.volume.clone());
        (state.started, state.free_bytes) = (process.started, Some(disk.free));
        (state.encryption, state.next_encryption) = (process.encryption, self.next_encryption);
        (state.home, state.filesystem) = (Some(self.home.clone()), disk.filesystem.clone());
        state.log = disk.log.as_ref().map(|log| Box::new(Shipped { until: self.now, ..(**log).clone() }));
        if let Phase::Gated(reason) = process.phase {
            (state.waiting, state.new_address) = (Some(reason.to_owned()), reason == NEW_ADDRESS);
            state.address_used_by = disk.addresses.users_of(process.address);
        }
        Some(state)
    }

    /// The storage mode that the node in `slot` runs in.
    pub(crate) fn mode(&self, slot: &Slot) -> StorageMode {
        self.sites.get(slot).map(Site::mode).unwrap_or_default()
    }

    pub(super) fn schema(&self, site: &Site) -> &Name {
        let is_old = site.process.as_ref().is_some_and(|process| process.series == Some(Series::V4_1));
        &self.schemas[if is_old { 0 } else { 1 + usize::from(site.mode() > StorageMode::Cassandra4) }]
    }

    pub fn status(&self, site @ Site { disk, process }: &Site) -> Option<NodeStatus> {
        let process = process.as_ref()?;
        // 4.1 has no modes for failures.
        let is_old = process.series == Some(Series::V4_1);
        let has_announced = || {
            disk.host.and_then(|host| self.ring.entries.get(&host)).is_some_and(|own| own.state == PeerState::Leaving)
        };
        let mut status = NodeStatus::default();
        status.mode = match process.phase {
            Phase::Crashed | Phase::Gated(_) | Phase::Starting(_) => return None,
            Phase::Bootstrapping => Mode::Joining,
            Phase::BootstrapFailed => Mode::JoiningFailed,
            Phase::Normal | Phase::Full => Mode::Normal,
            Phase::Leaving | Phase::Announcing => Mode::Leaving,
            Phase::LeaveFailed if is_old && has_announced() => Mode::Leaving,
            Phase::LeaveFailed if is_old => Mode::Normal,
            Phase::LeaveFailed => Mode::DecommissionFailed,
            Phase::Decommissioned => Mode::Decommissioned,
        };
        (status.host, status.serving, status.load) = (disk.host, process.serves(), Some(disk.load));
        status.schema = Some(self.schema(site).clone());
        // It shows a decommission only while that streams, which is after a pause.
        let streams = process.phase == Phase::Leaving && process.due.is_some_and(|due| due <= self.in_ticks(1));
        status.decommissioning = if is_old { streams } else { status.mode == Mode::Leaving };
        status.restoring_replicas = process.restored_at.is_some();
        status.removal_awaits = process.removal.iter().flat_map(|removal| removal.awaited.iter().copied()).collect();
        status.cleaning =
            process.jobs.iter().any(|(_, call)| matches!(call.operations().first(), Some(Operation::Cleanup(_))));
        Some(status)
    }
}

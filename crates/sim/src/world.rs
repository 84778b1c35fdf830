//! The model's truth, and what Kubernetes' own controllers do to it.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{IpAddr, Ipv6Addr},
    sync::Arc,
    time::Duration,
};

use ringwright_planner::{
    Goal, HostId, Keyspaces, Name, RackId, Slot, Timestamp, Uid,
    observation::{ClaimView, PeerState, PodView, RackView, TrialOutcome, Write},
    operation::Operation,
    task::{Chore, Task, TaskRun},
};
use ringwright_pod::{COMMIT_LOG_VOLUME, DATA_VOLUME, Volume};

use crate::{
    kube::Kube,
    model::{Nodes, Repairs, Store},
};

pub(crate) const TICK: Duration = Duration::from_secs(1);
/// The size of a volume for which the goal states none.
pub(crate) const DEFAULT_VOLUME: u64 = 1 << 40;

/// What is really so, whatever the operator believes. Invariants read this.
#[derive(Clone, Debug)]
pub struct World {
    pub(crate) kube: Kube,
    pub(crate) nodes: Nodes,
    /// Racks whose workers are away, and until when.
    pub(crate) dark: BTreeMap<RackId, Timestamp>,
    /// Slots whose pods cannot run, and why.
    pub(crate) stuck: BTreeMap<Slot, String>,
    /// The address that a slot's next pod gets, instead of an unused one.
    pub(crate) next_address: BTreeMap<Slot, IpAddr>,
    /// Hosts whose data a fault has destroyed.
    pub(crate) wiped: BTreeSet<HostId>,
    /// Racks whose StatefulSet somebody else has changed, until the operator sets it right.
    pub(crate) meddled: BTreeSet<RackId>,
    /// Members that the operator has taken down.
    pub(crate) stopped: BTreeSet<Slot>,
    /// Slots whose worker is gone for good, and their volume with it.
    pub(crate) stranded: BTreeSet<Slot>,
    /// Racks whose StatefulSet was deleted without its pods.
    pub(crate) orphaned: BTreeSet<RackId>,
    /// Whether the storage class refuses to grow a volume.
    pub(crate) fixed_volumes: bool,
    /// Which addresses load balancers get, if any.
    pub(crate) balancer_pool: Option<u8>,
    /// The other writes that Kubernetes refuses.
    pub(crate) refusing: Vec<Write>,
    /// The template that each rack had before an upgrade, by its revision.
    pub(crate) previous_templates: BTreeMap<RackId, Name>,
    /// The members that the operator has restarted for the present spec.
    pub(crate) rolled_out: BTreeSet<Slot>,
    /// The nodes of someone else's that are down, and until when.
    pub(crate) foreign_outages: BTreeMap<HostId, Timestamp>,
    /// The tasks that have been reported as finished.
    pub(crate) reports: BTreeMap<Name, TaskRun>,
    /// What comes of the next trials.
    pub(crate) trial_outcome: TrialOutcome,
    /// Whether the goals that are set keep their policy for repair.
    pub(crate) routine_repair: bool,
    /// The clock of the API server when its controllers last found nothing to do.
    quiet_at: Option<u64>,
}

impl World {
    pub(crate) fn new(goal: Goal, now: Timestamp, seed: u64) -> Self {
        Self {
            kube: Kube::new(goal),
            nodes: Nodes::new(now, TICK, seed),
            dark: BTreeMap::new(),
            stuck: BTreeMap::new(),
            next_address: BTreeMap::new(),
            wiped: BTreeSet::new(),
            meddled: BTreeSet::new(),
            stopped: BTreeSet::new(),
            stranded: BTreeSet::new(),
            orphaned: BTreeSet::new(),
            fixed_volumes: false,
            balancer_pool: Some(0),
            refusing: Vec::new(),
            previous_templates: BTreeMap::new(),
            rolled_out: BTreeSet::new(),
            foreign_outages: BTreeMap::new(),
            reports: BTreeMap::new(),
            trial_outcome: TrialOutcome::Passed,
            routine_repair: false,
            quiet_at: None,
        }
    }

    pub(crate) fn set_goal(&mut self, mut goal: Goal) {
        if !self.routine_repair {
            (goal.repair.enabled, goal.repair.grace_floor) = (Some(false), u32::MAX);
        }
        self.kube.goal = Arc::new(goal);
    }

    /// The spec as it stands.
    pub fn goal(&self) -> &Goal {
        &self.kube.goal
    }

    /// The model's time.
    pub fn now(&self) -> Timestamp {
        self.nodes.now
    }

    /// The nodes that own tokens.
    pub fn members(&self) -> BTreeMap<Slot, HostId> {
        self.nodes
            .ring
            .owners()
            .filter(|(host, _)| !self.nodes.foreign.contains(host))
            .map(|(host, entry)| (entry.slot.clone(), host))
            .collect()
    }

    /// The replicated keyspaces.
    pub fn keyspaces(&self) -> &Keyspaces {
        &self.nodes.ring.keyspaces
    }

    /// Whether the node in `slot` takes requests.
    pub fn serves(&self, slot: &Slot) -> bool {
        self.nodes.process(slot).is_some_and(|process| process.serves())
    }

    /// What the node whose data is in `slot` last told the ring.
    pub fn state(&self, slot: &Slot) -> Option<PeerState> {
        Some(self.nodes.ring.entries.get(&self.nodes.sites.get(slot)?.disk.host?)?.state)
    }

    /// When Cassandra was started in the present container of `slot`.
    pub fn started(&self, slot: &Slot) -> Option<Timestamp> {
        self.nodes.process(slot)?.started
    }

    /// The pod in `slot`, as Kubernetes knows it.
    pub fn pod(&self, slot: &Slot) -> Option<&PodView> {
        self.kube.pods.get(slot).map(|pod| &pod.value)
    }

    /// The UID of the data claim in `slot`, unless there is none or it is being deleted.
    pub fn claim(&self, slot: &Slot) -> Option<&Uid> {
        self.kube.claims.get(slot)?.first().filter(|claim| !claim.terminating).map(|claim| &claim.uid)
    }

    /// The bytes of data in `slot`.
    pub fn load(&self, slot: &Slot) -> Option<u64> {
        self.nodes.sites.get(slot).map(|site| site.disk.load)
    }

    /// How the task of this name went, once it has ended.
    pub fn task(&self, name: &str) -> Option<&TaskRun> {
        self.reports.get(name)
    }

    /// The operations of tasks, rebuilds and removals that nodes have run to their end, apart from repairs.
    pub fn work_done(&self) -> &[(Slot, Operation)] {
        &self.nodes.work_done
    }

    /// The roles, and the Secrets with their passwords.
    pub fn accounts(&self) -> &crate::model::Accounts {
        &self.nodes.accounts
    }

    /// The most replicas of any one range of `keyspace` that lack its data.
    pub fn empty_replicas(&self, keyspace: &str) -> usize {
        let missing: Vec<_> = self.nodes.ring.placements.get(keyspace).iter().flat_map(|it| &it.missing).collect();
        missing.chunk_by(|a, b| a.0 == b.0).map(<[_]>::len).max().unwrap_or(0)
    }

    /// The repairs that run, and those that have succeeded.
    pub fn repairs(&self) -> &Repairs {
        &self.nodes.repairs
    }

    /// The backups that exist, and the restores that have ended.
    pub fn backups(&self) -> &Store {
        &self.nodes.store
    }

    /// The snapshots on the volume in `slot`.
    pub fn snapshots(&self, slot: &Slot) -> impl Iterator<Item = &Name> {
        self.nodes.sites.get(slot).into_iter().flat_map(|site| &site.disk.snapshots)
    }

    /// The size of the data volume in `slot`.
    pub fn capacity(&self, slot: &Slot) -> Option<u64> {
        self.kube.claims.get(slot)?.iter().find(|claim| &*claim.volume == DATA_VOLUME)?.capacity
    }

    /// Whether the disruption budget lets one more ready pod go.
    pub(crate) fn allows_eviction(&self) -> bool {
        let ready =
            self.nodes.sites.values().filter(|site| site.process.as_ref().is_some_and(|process| process.serves()));
        self.kube.budget.as_ref().is_some_and(|budget| ready.count() > budget.value as usize)
    }

    /// A task that names a host is the user's word that it may be given up.
    pub(crate) fn note_request(&mut self, task: &Task) {
        self.wiped.extend(task.chore.given_up());
        if let Chore::Replace { host, accept_data_loss: true } = task.chore {
            self.nodes.forsaken.insert(host);
        }
    }

    /// The engine's part: a task whose status says that it has ended leaves the goal.
    pub(crate) fn report_tasks(&mut self) {
        let Some(ledger) = self.kube.ledger.as_ref().map(|ledger| Arc::clone(&ledger.value)) else { return };
        for run in ledger.tasks.iter().filter(|run| run.end.is_some()) {
            if let Some(position) = self.goal().tasks.iter().position(|task| task.id == run.id) {
                let task = Arc::make_mut(&mut self.kube.goal).tasks.remove(position);
                self.reports.insert(task.name, run.clone());
            }
        }
    }

    pub(crate) fn volume_bytes(&self, rack: &RackId) -> u64 {
        self.kube.goal.rack(rack).and_then(|rack| rack.volume_bytes()).unwrap_or(DEFAULT_VOLUME)
    }

    /// Has the controllers look again after a change that is not in any object.
    pub(crate) fn stir(&mut self) {
        self.quiet_at = None;
    }

    pub(crate) fn delete_pod(&mut self, slot: &Slot) {
        self.kube.edit_pod(slot, |pod| pod.terminating = true);
        self.nodes.detach(slot);
    }

    pub(crate) fn delete_claims(&mut self, slot: &Slot, doomed: impl Fn(&ClaimView) -> bool) {
        if let Some(claims) = Arc::make_mut(&mut self.kube.claims).get_mut(slot) {
            Arc::make_mut(claims).iter_mut().for_each(|claim| claim.terminating |= doomed(claim));
        }
        self.stir();
    }

    pub(crate) fn wipe(&mut self, slot: &Slot) {
        self.write_off(slot);
        let has_run = self.nodes.sites.get(slot).is_some_and(|site| site.disk.volume != Volume::Empty);
        self.nodes.wipe(slot, self.volume_bytes(&slot.rack));
        let keeps_log = has_run && self.kube.claims.get(slot).is_some_and(|claims| holds_commit_log(claims));
        if let Some(site) = self.nodes.sites.get_mut(slot).filter(|_| keeps_log) {
            site.disk.volume = Volume::OnlyCommitLog;
        }
    }

    pub(crate) fn write_off(&mut self, slot: &Slot) {
        if let Some(host) = self.nodes.sites.get(slot).and_then(|site| site.disk.host) {
            self.wiped.insert(host);
            self.nodes.ring.forget_disk(host);
        }
    }

    /// Lets `pause` go by. Returns whether more will happen without anyone's help.
    pub(crate) fn advance(&mut self, pause: Duration) -> bool {
        let now = self.now().after(pause);
        if self.dark.values().any(|until| *until <= now) {
            self.dark.retain(|_, until| *until > now);
            self.stir();
        }
        for (host, _) in self.foreign_outages.extract_if(.., |_, until| *until <= now) {
            self.nodes.set_alive(host, true);
        }
        let changed = self.quiet_at != Some(self.kube.clock);
        if changed {
            let before = self.kube.clock;
            self.run_kubelets();
            self.grow_claims();
            self.collect_claims();
            self.run_stateful_sets();
            self.quiet_at = Some(before);
        }
        let roster = self.kube.roster.as_ref().map(|roster| &*roster.value);
        let refused = self.nodes.refusals.clone();
        let busy = self.nodes.advance(now, roster);
        self.nodes.made_again.drain(..).for_each(|host| _ = self.wiped.remove(&host));
        for slot in refused.keys().chain(self.nodes.refusals.keys()) {
            let problem = self.nodes.refusals.get(slot).map(|why| why.to_string());
            if self.nodes.process(slot).is_some()
                && self.kube.pods.get(slot).is_some_and(|pod| pod.value.problem != problem)
            {
                self.kube.edit_pod(slot, |pod| pod.problem = problem);
            }
        }
        let nodes = &self.nodes;
        self.stopped.retain(|slot| !nodes.process(slot).is_some_and(|process| process.serves()));
        busy || self.quiet_at != Some(self.kube.clock) || !self.dark.is_empty() || !self.foreign_outages.is_empty()
    }

    fn run_kubelets(&mut self) {
        let needs_work = |pod: &PodView| pod.terminating || pod.address.is_none();
        let due =
            self.kube.pods.iter().filter(|(slot, pod)| needs_work(&pod.value) && !self.dark.contains_key(&slot.rack));
        for (slot, pod) in due.map(|(slot, pod)| (slot.clone(), pod.value.clone())).collect::<Vec<_>>() {
            let is_stranded = self.stranded.contains(&slot);
            let problem = self
                .stuck
                .get(&slot)
                .cloned()
                .or_else(|| is_stranded.then(|| "its volume's worker is gone".to_owned()));
            if pod.terminating && is_stranded && pod.address.is_some() {
                if !pod.lingering {
                    self.kube.edit_pod(&slot, |pod| pod.lingering = true);
                }
            } else if pod.terminating {
                Arc::make_mut(&mut self.kube.pods).remove(&slot);
                self.kube.clock += 1;
            } else if problem.is_none() && (self.kube.roster.is_some() || pod.is_inherited()) {
                let is_free = |address: &IpAddr| self.kube.pods.values().all(|pod| pod.value.address != Some(*address));
                let unused = Ipv6Addr::from((0xfd00_5151_u128 << 96) | u128::from(self.kube.clock)).into();
                // Nothing guards the address of a pod with no launcher.
                let is_inherited = pod.is_inherited();
                let address = self
                    .next_address
                    .remove(&slot)
                    .filter(|address| is_free(address) && !is_inherited)
                    .unwrap_or(unused);
                self.kube.edit_pod(&slot, |pod| (pod.address, pod.problem) = (Some(address), None));
                self.nodes.attach(&slot, pod.uid, address, self.volume_bytes(&slot.rack));
                self.nodes
                    .process_mut(&slot)
                    .into_iter()
                    .for_each(|process| (process.series, process.is_inherited) = (pod.series, is_inherited));
            } else if pod.problem != problem {
                self.kube.edit_pod(&slot, |pod| pod.problem = problem);
            }
        }
    }

    fn grow_claims(&mut self) {
        let is_small = |claim: &ClaimView| claim.capacity.is_some_and(|bytes| bytes < claim.requested);
        if !self.kube.claims.values().any(|claims| claims.iter().any(is_small)) {
            return;
        }
        for (slot, claims) in Arc::make_mut(&mut self.kube.claims) {
            for claim in Arc::make_mut(claims).iter_mut().filter(|claim| is_small(claim)) {
                let before = claim.capacity.replace(claim.requested).unwrap_or(0);
                let gained = (claim.requested - before) * u64::from(&*claim.volume == DATA_VOLUME);
                self.nodes
                    .sites
                    .entry(slot.clone())
                    .and_modify(|site| site.disk.free = site.disk.free.saturating_add(gained));
            }
        }
        self.kube.clock += 1;
    }

    /// A claim that is being deleted goes once no pod uses it.
    fn collect_claims(&mut self) {
        let is_due = |slot: &Slot, claims: &[ClaimView]| {
            claims.iter().any(|claim| claim.terminating) && !self.kube.pods.contains_key(slot)
        };
        let due: Vec<_> = self
            .kube
            .claims
            .iter()
            .filter(|(slot, claims)| is_due(slot, claims))
            .map(|(slot, _)| slot.clone())
            .collect();
        for slot in due {
            let claims = Arc::make_mut(&mut self.kube.claims);
            let kept: Arc<[_]> = claims
                .remove(&slot)
                .iter()
                .flat_map(|all| all.iter())
                .filter(|claim| !claim.terminating)
                .cloned()
                .collect();
            if kept.is_empty() {
                self.nodes.destroy_volume(&slot);
                self.stranded.remove(&slot);
            } else {
                let site = self.nodes.sites.get_mut(&slot).filter(|site| site.disk.volume == Volume::OnlyCommitLog);
                if let Some(site) = site.filter(|_| !holds_commit_log(&kept)) {
                    site.disk.volume = Volume::Empty;
                }
                claims.insert(slot, kept);
            }
            self.kube.clock += 1;
        }
    }

    fn run_stateful_sets(&mut self) {
        for (rack, set) in Arc::clone(&self.kube.racks).iter() {
            let set = &set.value;
            if !set.synced {
                self.kube.edit_rack(rack, |set| set.synced = true);
            }
            if self.kube.pods.range(rack.slot(0)..rack.slot(set.replicas)).count() < set.replicas as usize {
                let missing: Vec<_> =
                    (0..set.replicas).map(|n| rack.slot(n)).filter(|slot| !self.kube.pods.contains_key(slot)).collect();
                missing.iter().for_each(|slot| self.create_pod(slot, set));
            }
        }
        let mut surplus = Vec::new();
        let mut next = self.kube.pods.keys().next();
        while let Some(Slot { rack, .. }) = next {
            let kept = if self.orphaned.contains(rack) { u32::MAX } else { 0 };
            let replicas = self.kube.racks.get(rack).map_or(kept, |set| set.value.replicas);
            let beyond = self.kube.pods.range(rack.slot(replicas)..rack.slot(u32::MAX));
            surplus.extend(beyond.filter(|(_, pod)| !pod.value.terminating).map(|(slot, _)| slot.clone()));
            next = self.kube.pods.range(rack.slot(u32::MAX)..).map(|(slot, _)| slot).next();
        }
        surplus.iter().for_each(|slot| self.delete_pod(slot));
    }

    fn create_pod(&mut self, slot: &Slot, set: &RackView) {
        let serial = self.kube.clock;
        let present = self.kube.claims.get(slot).cloned().unwrap_or_default();
        let fresh = fresh_claims(slot, &format!("claim-{serial}"), &set.volumes);
        let kept = |new: &ClaimView| present.iter().find(|old| old.volume == new.volume);
        if fresh.iter().any(|new| kept(new).is_none()) {
            let claims = fresh.iter().map(|new| kept(new).unwrap_or(new).clone()).collect();
            Arc::make_mut(&mut self.kube.claims).insert(slot.clone(), claims);
        }
        let mut pod = PodView::default();
        (pod.uid, pod.revision, pod.series) = (Uid::new(format!("pod-{serial}")), set.revision.clone(), set.series);
        self.kube.put_pod(slot, pod);
    }
}

fn holds_commit_log(claims: &[ClaimView]) -> bool {
    claims.iter().any(|claim| &*claim.volume == COMMIT_LOG_VOLUME)
}

/// One bound claim for each volume, that of the data first.
pub(crate) fn fresh_claims(slot: &Slot, uid: &str, volumes: &BTreeMap<Name, u64>) -> Arc<[ClaimView]> {
    let further = volumes.keys().map(|name| &**name).filter(|name| *name != DATA_VOLUME);
    let claim = |volume: &str| {
        let mut claim = ClaimView::new(format!("{volume}-{slot}").into(), Uid::new(format!("{uid}-{volume}")), false);
        (claim.volume, claim.capacity) = (volume.into(), volumes.get(volume).copied());
        claim.requested = claim.capacity.unwrap_or(0);
        claim
    };
    [DATA_VOLUME].into_iter().chain(further).map(claim).collect()
}

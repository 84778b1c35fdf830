//! Whether a run may end Blocked, judged from the model's truth alone: each obstacle has to exist, and no safe step
//! may be left. None of this uses the planner's reasoning.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use ringwright_planner::{
    Block, BlockReason, EncryptionChoice, HostId, Name, Replication, SYSTEM_AUTH, Slot, StorageMode,
    ledger::JoinPhase,
    observation::{PeerState, TrialOutcome},
    operation::OperationKind,
    task::Chore,
};
use ringwright_pod::{Role, Volume};

use crate::{
    Invariant, World,
    model::{Entry, Phase, is_users},
    promises::{Verdict, ensure},
};

impl World {
    pub(crate) fn check_blocked(&self, blocks: &[Block]) -> Verdict {
        for block in blocks {
            ensure(self.is_true(block), Invariant::Converges, || {
                format!("it is Blocked for a reason that is not true: {}", block.message)
            })?;
        }
        let first = blocks.first().map_or("", |block| &block.message);
        if let Some(step) = self.safe_step() {
            return Err((Invariant::NoSafeStepLeft, format!("{step}, yet it is Blocked: {first}")));
        }
        let members = self.members();
        let is_well = !members.is_empty() && members.keys().all(|slot| self.serves(slot)) && !self.goal().stopped;
        let needs_its_pod =
            self.kube.pods.values().any(|pod| pod.value.misplaced.is_some() || pod.value.side_problem.is_some());
        ensure(
            !is_well || needs_its_pod || !self.refusing.is_empty() || self.allows_eviction(),
            Invariant::Drainable,
            || format!("no pod may be evicted, and it is Blocked: {first}"),
        )
    }

    fn ours(&self) -> impl Iterator<Item = (HostId, &Entry)> {
        self.nodes.ring.owners().filter(|(host, _)| !self.nodes.foreign.contains(host))
    }

    /// The members that will not come back.
    fn lost(&self) -> impl Iterator<Item = (HostId, &Entry)> {
        self.ours().filter(|(host, entry)| !entry.alive && self.wiped.contains(host))
    }

    /// Nothing can tell the operator that none of them had started yet.
    fn has_lost_every_founder(&self) -> bool {
        let mut members = self.kube.ledger.iter().flat_map(|ledger| ledger.value.members.values()).peekable();
        members.peek().is_some() && members.all(|member| self.wiped.contains(&member.host))
    }

    /// Whether a member may by now lack tombstones that the others are about to purge.
    fn is_left_behind(&self, host: HostId, entry: &Entry) -> bool {
        let tables =
            self.nodes.ring.keyspaces.keys().filter(|name| is_users(name)).flat_map(|name| self.nodes.tables(name));
        let grace = tables.map(|table| Duration::from_secs(table.grace.into())).min();
        self.kube.roster.as_ref().is_some_and(|roster| roster.value.held.contains(&host))
            && grace.is_some_and(|grace| !entry.alive && self.now() >= entry.heard.after(grace / 10 * 9))
    }

    fn is_true(&self, block: &Block) -> bool {
        let (goal, ring) = (self.goal(), &self.nodes.ring);
        let is_anyone_down = ring.owners().any(|(_, entry)| !entry.alive);
        match block.reason {
            BlockReason::ReplicationFactor => {
                self.datacenters().iter().any(|name| self.is_needed_by(name, &block.message))
            }
            BlockReason::DiskSpace => self.may_lack_room(),
            BlockReason::MemberDown => is_anyone_down || !self.stranded.is_empty() || self.has_lost_every_founder(),
            BlockReason::PodCannotStart => {
                let is_refused = self.kube.racks.values().any(|set| set.value.problem.is_some());
                is_refused || !self.stuck.is_empty() || !self.stranded.is_empty()
            }
            BlockReason::RolloutPaused => goal.rollout.paused || goal.rollout.canary.is_some(),
            BlockReason::WriteRefused => self.fixed_volumes || !self.refusing.is_empty(),
            BlockReason::KeyspaceUnusable => goal.datacenters.iter().any(|(name, datacenter)| {
                datacenter.keyspaces.keys().any(|one| ring.keyspaces.get(one).is_none_or(|it| it.factor(name) == 0))
            }),
            BlockReason::DataMisplaced => self.kube.pods.values().any(|pod| pod.value.misplaced.is_some()),
            BlockReason::Adopting => self.awaits_word(),
            BlockReason::TrialFailed => self.has_failed_trial(),
            BlockReason::CopiedVolumes => self.is_copy(),
            BlockReason::LastReplica => {
                self.ours().any(|(host, entry)| self.wiped.contains(&host) && self.may_hold_last_copy(&entry.slot))
            }
            BlockReason::DataLost => self.ours().all(|(host, _)| self.wiped.contains(&host)) && !self.wiped.is_empty(),
            BlockReason::VolumeLost | BlockReason::DepartureUnconfirmed => !self.wiped.is_empty(),
            BlockReason::UnknownMember if block.message.contains("assassinate") => {
                !self.nodes.echoed.is_empty() && goal.unsupported.contains(&OperationKind::Assassinate)
            }
            BlockReason::UnknownMember => self
                .ours()
                .any(|(host, entry)| self.nodes.sites.get(&entry.slot).is_none_or(|site| site.disk.host != Some(host))),
            BlockReason::OperationFailing => {
                self.nodes.failing_cleanups > 0 || is_anyone_down || !self.nodes.repairs.bad_tokens.is_empty()
            }
            BlockReason::LeftBehind => self.ours().any(|(host, entry)| self.is_left_behind(host, entry)),
            BlockReason::ForeignVolume => self.nodes.sites.iter().any(|(slot, site)| match site.disk.volume {
                Volume::Empty => false,
                Volume::OnlyCommitLog => !self.has_claimed(slot),
                Volume::Marked(_) | Volume::Gutted(_) | Volume::Unmarked => !site.disk.bootstrapped,
            }),
            BlockReason::ImmutableField => {
                self.changes_pins() || self.datacenters().iter().any(|name| self.renames_rack(name))
            }
            BlockReason::UnsupportedChange => self.changes_storage() || self.changes_zone() || self.changes_series(),
            _ => {
                goal.refusal.as_ref() == Some(block)
                    || goal.datacenters.values().any(|datacenter| datacenter.size() == 0)
            }
        }
    }

    /// Something that would bring the cluster nearer to its spec, and break no promise.
    fn safe_step(&self) -> Option<String> {
        let is_stopped = self.goal().stopped || self.kube.ledger.as_ref().is_none_or(|ledger| ledger.value.stopped);
        if is_stopped || self.is_copy() || self.kube.pods.values().any(|pod| pod.value.misplaced.is_some()) {
            return None;
        }
        if self.is_adopting() {
            return self.safe_start();
        }
        self.safe_start().or_else(|| self.safe_giving_up()).or_else(|| self.safe_change())
    }

    fn has_failed_trial(&self) -> bool {
        self.kube.trial.as_ref().is_some_and(|trial| matches!(trial.outcome, TrialOutcome::Failed(_)))
    }

    fn can_run(&self, slot: &Slot) -> bool {
        let has_rack = self.kube.racks.get(&slot.rack).is_some_and(|set| set.value.problem.is_none());
        has_rack && !self.stuck.contains_key(slot)
    }

    fn safe_start(&self) -> Option<String> {
        let is_full = |slot| self.nodes.process(slot).is_some_and(|process| process.phase == Phase::Full);
        // A node that is not known to have finished joining must not be its own seed, or it could found a second ring.
        let has_seed = |slot| {
            let volume = self.nodes.sites.get(slot).map(|site| &site.disk.volume);
            let is_new = matches!(volume, Some(Volume::Marked(marker)) if matches!(marker.role, Role::Joining | Role::Replacing(_)));
            !is_new || self.nodes.ring.owners().any(|(_, entry)| entry.alive)
        };
        let mut down = self
            .ours()
            .filter(|(host, entry)| !entry.alive && !self.wiped.contains(host) && !self.is_left_behind(*host, entry));
        let (_, entry) =
            down.find(|(_, entry)| self.can_run(&entry.slot) && !is_full(&entry.slot) && has_seed(&entry.slot))?;
        Some(format!("{} could be started on its own data", entry.slot))
    }

    /// Whether a member has no worker to read its volume, and nobody has given it up. It then looks the same with its
    /// data as without.
    fn is_unread(&self, host: HostId, Entry { slot, .. }: &Entry) -> bool {
        let member = self.kube.ledger.as_ref().and_then(|ledger| ledger.value.members.get(slot));
        self.stuck.contains_key(slot)
            && self.pod(slot).is_none_or(|pod| pod.address.is_none())
            && member.is_some_and(|member| member.host == host)
            && self.goal().tasks.iter().all(|task| task.chore.given_up() != Some(host))
    }

    fn safe_giving_up(&self) -> Option<String> {
        let (living, down): (Vec<_>, Vec<_>) = self.ours().partition(|(_, entry)| entry.alive);
        let leavers: Vec<_> = self.ours().filter(|(_, entry)| entry.state == PeerState::Leaving).collect();
        let may_return = |(host, entry): &(HostId, &Entry)| !self.wiped.contains(host) || self.is_unread(*host, entry);
        if living.is_empty() || down.iter().any(may_return) || !self.refusing.is_empty() {
            return None;
        }
        let asks = |wanted: &dyn Fn(&Chore) -> bool| self.goal().tasks.iter().any(|task| wanted(&task.chore));
        let modes: BTreeSet<_> =
            living.iter().map(|(_, entry)| self.nodes.mode(&entry.slot) == StorageMode::Cassandra4).collect();
        self.lost().find_map(|(host, Entry { slot, .. })| {
            // A removal that hangs can only be ended by dropping every leaver with it.
            if asks(&|chore| *chore == Chore::RemoveNode { host }) {
                return (leavers.iter().all(|(leaver, _)| *leaver == host) || self.nodes.removing.is_empty())
                    .then(|| format!("{slot} could be removed, as asked"));
            }
            let is_empty = self.nodes.sites.get(slot).is_some_and(|site| site.disk.host.is_none())
                && !self.stranded.contains(slot);
            let is_due = is_empty || asks(&|chore| chore.given_up() == Some(host));
            let can_stream = modes.len() == 1 && self.nodes.removing.is_empty() && self.nodes.echoed.is_empty();
            (is_due && can_stream && self.can_run(slot) && !self.may_hold_last_copy(slot))
                .then(|| format!("{slot} could be replaced"))
        })
    }

    fn safe_change(&self) -> Option<String> {
        let (goal, members) = (self.goal(), self.members());
        let is_refused =
            goal.refusal.is_some() || self.changes_pins() || self.changes_zone() || !self.refusing.is_empty();
        let is_unready =
            self.kube.pods.values().any(|pod| pod.value.problem.is_some() || pod.value.side_problem.is_some());
        let is_failing = self.nodes.failing_cleanups > 0
            || !self.nodes.echoed.is_empty()
            || !self.nodes.repairs.bad_tokens.is_empty();
        if is_refused || is_unready || is_failing || members.is_empty() || members.keys().any(|slot| !self.serves(slot))
        {
            return None;
        }
        let is_small = |slot: &&Slot| {
            goal.rack(&slot.rack).is_some()
                && self.capacity(slot).is_some_and(|bytes| bytes < self.volume_bytes(&slot.rack))
        };
        if let Some(slot) = members.keys().find(is_small).filter(|_| !self.fixed_volumes && !self.changes_storage()) {
            return Some(format!("the volume of {slot} could grow"));
        }
        // A node that has begun to join or leave has to finish first.
        let is_moving = self.nodes.sites.iter().any(|(slot, site)| match &site.disk.volume {
            Volume::Marked(marker) => !matches!(marker.role, Role::Member(_)),
            Volume::Empty | Volume::OnlyCommitLog | Volume::Gutted(_) | Volume::Unmarked => !members.contains_key(slot),
        });
        let versions: BTreeSet<_> = members
            .keys()
            .map(|slot| (self.nodes.process(slot).map(|one| one.series), self.nodes.mode(slot)))
            .collect();
        let may_stream =
            self.nodes.ring.owners().all(|(_, entry)| entry.alive) && versions.len() == 1 && !self.changes_series();
        let resizable = self.datacenters().into_iter().find(|name| self.differs(name) && self.may_resize(name));
        match (resizable.filter(|_| may_stream), self.unfinished_work().filter(|_| may_stream && !is_moving)) {
            (Some(name), _) if !is_moving || !self.is_any_leaver_needed() => Some(format!("{name} could be resized")),
            (_, Some(work)) => Some(work.to_owned()),
            _ => members
                .keys()
                .find(|slot| !is_moving && self.may_restart(slot))
                .map(|slot| format!("{slot} could restart")),
        }
    }

    fn may_restart(&self, slot: &Slot) -> bool {
        let goal = self.goal();
        let is_old =
            goal.rack(&slot.rack).zip(self.pod(slot)).is_some_and(|(wanted, pod)| wanted.revision != pod.revision);
        let lags = goal.encryption_choice == EncryptionChoice::Stated
            && self.nodes.process(slot).is_some_and(|process| process.encryption != goal.encryption)
            && self.nodes.ring.owners().all(|(_, entry)| entry.alive);
        let is_held = goal.rollout.paused || goal.rollout.canary.is_some() || self.has_failed_trial();
        // An upgrade waits for a resize, and takes a snapshot first.
        (is_old || lags) && !is_held && !self.changes_series()
    }

    fn datacenters(&self) -> BTreeSet<Name> {
        let present = self.ours().map(|(_, entry)| &entry.slot.rack.datacenter);
        present.chain(self.goal().datacenters.keys()).cloned().collect()
    }

    fn wanted_size(&self, datacenter: &Name) -> u64 {
        match self.goal().datacenters.get(datacenter) {
            Some(goal) => goal.size(),
            None if self.datacenters().contains(datacenter) => 0,
            None => self.nodes.ring.nodes_in(datacenter) as u64,
        }
    }

    fn racks(&self, datacenter: &Name) -> BTreeMap<&Name, u64> {
        let mut racks = BTreeMap::new();
        for (_, Entry { slot, .. }) in
            self.nodes.ring.owners().filter(|(_, one)| one.slot.rack.datacenter == *datacenter)
        {
            *racks.entry(&slot.rack.name).or_default() += 1;
        }
        racks
    }

    fn has_unwanted_rack(&self, datacenter: &Name) -> bool {
        let goal = self.goal().datacenters.get(datacenter);
        self.racks(datacenter).keys().any(|rack| goal.is_none_or(|goal| !goal.racks.contains_key(*rack)))
    }

    fn renames_rack(&self, datacenter: &Name) -> bool {
        let mut wanted = self.goal().datacenters.get(datacenter).into_iter().flat_map(|goal| goal.racks.keys());
        self.has_unwanted_rack(datacenter) && wanted.any(|rack| !self.racks(datacenter).contains_key(rack))
    }

    fn differs(&self, datacenter: &Name) -> bool {
        self.wanted_size(datacenter) != self.nodes.ring.nodes_in(datacenter) as u64
            || self.has_unwanted_rack(datacenter)
    }

    fn may_resize(&self, datacenter: &Name) -> bool {
        let is_void = self.goal().datacenters.get(datacenter).is_some_and(|goal| goal.size() == 0);
        let ring = &self.nodes.ring;
        let surplus = (ring.nodes_in(datacenter) as u64).saturating_sub(self.wanted_size(datacenter));
        let needs_more = |(name, replication): (&Name, &Replication)| {
            is_users(name)
                && matches!(replication, Replication::Simple(factor) if u64::from(*factor) + surplus > ring.size() as u64)
        };
        let is_indispensable = surplus > 0 && ring.keyspaces.iter().any(needs_more);
        !is_void
            && !is_indispensable
            && !self.is_needed_by(datacenter, "")
            && !self.renames_rack(datacenter)
            && !self.may_lack_room()
    }

    /// Whether a user's keyspace that `message` names, or any if that is empty, rules out the change of `datacenter`.
    fn is_needed_by(&self, datacenter: &Name, message: &str) -> bool {
        let ring = &self.nodes.ring;
        let (has, leaving) = (ring.nodes_in(datacenter) as u64, u64::from(self.has_leaver(datacenter)));
        let left = if leaving > 0 { self.wanted_size(datacenter).min(has - 1) } else { self.wanted_size(datacenter) };
        let mut named = ring
            .keyspaces
            .iter()
            .filter(|(name, _)| is_users(name) && (message.is_empty() || message.contains(&***name)));
        named.any(|(_, replication)| match replication {
            Replication::PerDatacenter(_) => u64::from(replication.factor(datacenter)) > left,
            Replication::Simple(factor) => {
                let all = (self.goal().size() + self.nodes.foreign.len() as u64).min(ring.size() as u64 - leaving);
                u64::from(*factor) > all || (ring.size() > 0 && (has == 0 || left == 0))
            }
            Replication::Other(_) => true,
        })
    }

    fn has_leaver(&self, datacenter: &Name) -> bool {
        self.ours().filter(|(_, entry)| entry.slot.rack.datacenter == *datacenter).any(|(_, entry)| {
            let volume = self.nodes.sites.get(&entry.slot).map(|site| &site.disk.volume);
            matches!(volume, Some(Volume::Marked(marker)) if matches!(marker.role, Role::Leaving(_)))
        })
    }

    fn is_any_leaver_needed(&self) -> bool {
        let has_foreign_data =
            self.nodes.sites.values().any(|site| site.disk.volume != Volume::Empty && !site.disk.bootstrapped);
        has_foreign_data || self.datacenters().iter().any(|name| self.has_leaver(name) && self.is_needed_by(name, ""))
    }

    fn may_lack_room(&self) -> bool {
        let disks = || self.nodes.sites.values().map(|site| &site.disk);
        let all_data = disks().map(|disk| disk.load).fold(0, u64::saturating_add);
        let racks = self.goal().datacenters.values().flat_map(|datacenter| datacenter.racks.values());
        disks()
            .map(|disk| disk.free)
            .chain(racks.filter_map(|rack| rack.volume_bytes()))
            .any(|room| room / 2 < all_data)
    }

    /// Whether some choice of tokens would put every replica of a range of `slot` on members that are gone. The
    /// operator does not know the tokens.
    fn may_hold_last_copy(&self, slot: &Slot) -> bool {
        let ring = &self.nodes.ring;
        let is_gone = |entry: &Entry| !entry.alive || entry.slot == *slot;
        let gone: Vec<_> =
            ring.owners().filter(|(_, entry)| is_gone(entry)).map(|(_, entry)| &entry.slot.rack).collect();
        let covers = |(datacenter, factor): (&Name, &u32)| {
            let (replicas, racks) = (ring.nodes_in(datacenter).min(*factor as usize), self.racks(datacenter).len());
            let there: Vec<_> = gone.iter().filter(|rack| rack.datacenter == *datacenter).collect();
            there.len() >= replicas && there.iter().collect::<BTreeSet<_>>().len() >= replicas.min(racks)
        };
        let is_needed = |(name, replication): &(&Name, &Replication)| {
            is_users(name)
                || (&***name == SYSTEM_AUTH && self.goal().pins.authentication)
                || **replication != Replication::Simple(1)
        };
        self.ours().all(|(_, entry)| is_gone(entry))
            || ring.keyspaces.iter().filter(is_needed).any(|(_, replication)| match replication {
                Replication::PerDatacenter(factors) => {
                    replication.factor(&slot.rack.datacenter) > 0 && factors.iter().all(covers)
                }
                Replication::Simple(factor) => gone.len() >= ring.size().min(*factor as usize),
                Replication::Other(_) => true,
            })
    }

    fn is_copy(&self) -> bool {
        let mut volumes = self.nodes.sites.values().map(|site| &site.disk.volume);
        volumes.any(|one| matches!(one, Volume::Marked(marker) if marker.home.as_ref() != Some(&self.nodes.home)))
    }

    fn changes_pins(&self) -> bool {
        let wanted = &self.goal().pins;
        self.kube.ledger.as_ref().and_then(|ledger| ledger.value.cluster.as_ref()).is_some_and(|cluster| {
            let pins = &cluster.pins;
            (pins.authentication != wanted.authentication && (pins.authentication || pins.guest))
                || (wanted.guest && !pins.guest)
                || wanted.release_series() < pins.release_series()
                || wanted.settings.iter().any(|(key, value)| pins.settings.get(key) != Some(value))
        })
    }

    fn changes_series(&self) -> bool {
        let wanted = self.goal().pins.release_series();
        let pinned = self.kube.ledger.as_ref().and_then(|ledger| ledger.value.cluster.as_ref()?.pins.release_series());
        let mut running = self.nodes.sites.values().filter_map(|site| site.process.as_ref()?.series).peekable();
        if running.peek().is_some() { running.any(|series| Some(series) != wanted) } else { pinned != wanted }
    }

    fn changes_zone(&self) -> bool {
        self.kube
            .racks
            .iter()
            .any(|(rack, set)| self.goal().rack(rack).is_some_and(|wanted| wanted.zone != set.value.zone))
    }

    fn changes_storage(&self) -> bool {
        self.kube.racks.iter().any(|(rack, set)| {
            let wanted = self.goal().rack(rack);
            wanted.is_some_and(|wanted| wanted.storage != set.value.storage || wanted.volumes < set.value.volumes)
        })
    }

    /// Whether the ledger says that whatever has run in `slot` was this cluster's.
    fn has_claimed(&self, slot: &Slot) -> bool {
        self.kube.ledger.as_ref().map(|ledger| &ledger.value).is_some_and(|ledger| {
            ledger.founders().is_some_and(|all| all.iter().any(|founder| founder.slot == *slot))
                || ledger.join().is_some_and(|join| join.phase == JoinPhase::Ticketed && join.slot == *slot)
                || ledger.replacements().any(|replacement| replacement.slot == *slot)
        })
    }
}

//! The operator's promises, judged from the model's truth alone.

use std::{collections::BTreeMap, fmt};

use ringwright_planner::{
    Block, BlockReason, EncryptionChoice, Name, Replication, SYSTEM_AUTH, Slot,
    launch::{Start, Volume},
    ledger::Change,
};

use crate::{
    World,
    model::{Nodes, Phase},
};

/// A promise that a run can break.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Invariant {
    /// No range loses a replica without hand-over.
    HandOver,
    /// No second replica of a range goes down by our choice.
    OneReplicaDown,
    /// One topology change at a time.
    OneChange,
    /// There is one ring.
    OneRing,
    /// No member starts at an address that the ring has for another.
    OwnAddress,
    /// No live member's claim is deleted.
    ClaimsKept,
    /// No range returns to a node that still has its old copy, which would bring deleted rows back.
    NoResurrection,
    /// Once logins work in a datacenter, they keep working.
    LoginsWork,
    /// Once faults stop, the cluster matches the spec or is Blocked for a true reason.
    Converges,
    /// One of your own, by its name.
    Custom(String),
}

impl fmt::Display for Invariant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::HandOver => "no range loses a replica without hand-over",
            Self::OneReplicaDown => "no second replica goes down by our choice",
            Self::OneChange => "one topology change at a time",
            Self::OneRing => "one ring",
            Self::OwnAddress => "no member starts at the address of another",
            Self::ClaimsKept => "no live member's claim is deleted",
            Self::NoResurrection => "no range returns to a node before its cleanup",
            Self::LoginsWork => "logins keep working",
            Self::Converges => "it settles, or is Blocked for a true reason",
            Self::Custom(name) => name,
        })
    }
}

pub(crate) type Verdict = Result<(), (Invariant, String)>;

fn ensure(holds: bool, invariant: Invariant, otherwise: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err((invariant, otherwise())) }
}

impl Nodes {
    /// The promises that need nothing from Kubernetes.
    pub fn check(&self) -> Result<(), (Invariant, String)> {
        self.accidents.first().cloned().map_or(Ok(()), Err)?;
        if let Some(keyspace) = self.ring.thinned.first() {
            return Err((Invariant::HandOver, format!("keyspace {keyspace} has fewer replicas than it asks for")));
        }
        if let Some(keyspace) = self.ring.resurrected.first() {
            return Err((
                Invariant::NoResurrection,
                format!("a range of {keyspace} went back to a node with an old copy"),
            ));
        }
        let mut moving = self.sites.iter().filter(|(_, site)| {
            let first_start = |phase: &Phase| {
                matches!(phase, Phase::Starting(Start::Join { .. } | Start::Replace { .. })) && !site.disk.bootstrapped
            };
            site.process
                .as_ref()
                .is_some_and(|p| matches!(p.phase, Phase::Bootstrapping | Phase::Leaving) || first_start(&p.phase))
        });
        if let (Some((first, _)), Some((second, _))) = (moving.next(), moving.next()) {
            return Err((Invariant::OneChange, format!("{first} and {second} are moving at once")));
        }
        self.check_encryption()?;
        self.check_logins()
    }

    fn check_encryption(&self) -> Verdict {
        let processes = self.sites.values().filter_map(|site| site.process.as_ref());
        let running = processes.filter(|process| !matches!(process.phase, Phase::Crashed | Phase::Gated(_)));
        let stages = running.map(|process| process.encryption);
        let Some((low, high)) = stages.clone().min().zip(stages.max()) else { return Ok(()) };
        ensure(low.reaches(high), Invariant::OneRing, || format!("TLS is {low} on one node, and {high} on another"))
    }

    /// What a settled cluster would have done by now.
    pub fn unfinished_work(&self) -> Option<&'static str> {
        self.unfinished_work_in(|_| true)
    }

    fn unfinished_work_in(&self, matters: impl Fn(&str) -> bool) -> Option<&'static str> {
        let is_member = |host| self.ring.entries.get(host).is_some_and(|entry| entry.is_owner());
        let mut disks = self.sites.values().map(|site| &site.disk);
        if disks.any(|disk| disk.host.as_ref().is_some_and(is_member) && !disk.stale_peers.is_empty()) {
            return Some("a member still lists a replaced host as its peer");
        }
        self.ring.placements.iter().filter(|(name, _)| matters(name)).find_map(|(name, placement)| {
            let untidy = &**name != SYSTEM_AUTH && placement.outdated.iter().any(|(host, _)| is_member(host));
            // A removal can take a range's only copy with it, and no repair brings that back.
            let is_lost = |probe: usize| {
                self.has_removed
                    && placement.replicas[probe].iter().all(|host| placement.missing.contains(&(probe, *host)))
            };
            if placement.missing.iter().all(|(probe, _)| is_lost(*probe)) {
                untidy.then_some("a cleanup is missing")
            } else {
                Some("a repair is missing")
            }
        })
    }

    /// A login reads a local quorum, so every possible quorum has to hold the role.
    fn check_logins(&self) -> Verdict {
        let (Some(Replication::PerDatacenter(factors)), Some(placement)) =
            (self.ring.keyspaces.get(SYSTEM_AUTH), self.ring.placements.get(SYSTEM_AUTH))
        else {
            return Ok(());
        };
        for (datacenter, &factor) in factors {
            let (quorum, nodes) = (factor as usize / 2 + 1, self.ring.nodes_in(datacenter));
            // A removal that the user asked for can take the quorum with it, until a fresh node has joined.
            let has_removed = self.has_removed;
            ensure(nodes == 0 || nodes >= quorum || has_removed, Invariant::LoginsWork, || {
                format!("{datacenter} has no quorum of system_auth")
            })?;
            let is_local =
                |host| self.ring.entries.get(host).is_some_and(|entry| entry.slot.rack.datacenter == *datacenter);
            let mut lacking = BTreeMap::<usize, usize>::new();
            placement
                .missing
                .iter()
                .filter(|(_, host)| is_local(host))
                .for_each(|(probe, _)| *lacking.entry(*probe).or_default() += 1);
            // The first replica in a new datacenter is empty until its repair.
            let is_new = factor == 1 && factors.len() > 1 && lacking.len() == placement.replicas.len();
            let covered = is_new || has_removed || lacking.values().all(|lacking| *lacking < quorum);
            ensure(covered, Invariant::LoginsWork, || {
                format!("a quorum of system_auth in {datacenter} can miss a role")
            })?;
        }
        Ok(())
    }
}

impl World {
    pub(crate) fn check(&self) -> Verdict {
        match self.nodes.check() {
            // Without passwords no login reads the roles.
            Err((Invariant::LoginsWork, _)) if !self.goal().pins.authentication => {}
            verdict => verdict?,
        }
        let mut claims = self.kube.claims.iter().peekable();
        let mut kept = 0;
        for (slot, site) in
            self.nodes.sites.iter().filter(|(_, site)| {
                site.disk.bootstrapped && site.disk.host.is_none_or(|host| !self.wiped.contains(&host))
            })
        {
            while claims.next_if(|(other, _)| *other < slot).is_some() {}
            let intact =
                claims.peek().is_some_and(|(other, all)| *other == slot && all.iter().all(|claim| !claim.terminating));
            ensure(intact, Invariant::ClaimsKept, || format!("a claim of {slot} was deleted while it owned tokens"))?;
            let has_pod =
                self.kube.wants_pod(slot) || self.meddled.contains(&slot.rack) || self.orphaned.contains(&slot.rack);
            ensure(has_pod, Invariant::HandOver, || format!("the pod of {slot} was removed while it owned tokens"))?;
            kept += usize::from(site.disk.host.is_some());
        }
        let excused =
            self.wiped.iter().filter(|host| self.nodes.ring.entries.get(host).is_some_and(|entry| entry.is_owner()));
        ensure(
            kept + excused.count() + self.nodes.foreign.len() >= self.nodes.ring.size(),
            Invariant::ClaimsKept,
            || "the volume of a member is gone".to_owned(),
        )
    }

    /// Whether the cluster really is what the spec asks for.
    pub(crate) fn check_settled(&self) -> Verdict {
        let holds =
            |holds: bool, what: &str| ensure(holds, Invariant::Converges, || format!("it has settled, but {what}"));
        let (goal, members, ring) = (self.goal(), self.members(), &self.nodes.ring);
        if goal.stopped {
            return holds(self.kube.pods.is_empty(), "a pod still runs");
        }
        holds(goal.tasks.is_empty(), "a task has not ended")?;
        holds(
            self.kube.budget.as_ref().is_some_and(|budget| budget.value as usize + 1 == members.len()),
            "its budget is wrong",
        )?;
        holds(members.len() as u64 == goal.size(), "with another number of nodes")?;
        for (name, datacenter) in &goal.datacenters {
            let count = |rack: &Name| {
                members.keys().filter(|slot| slot.rack.datacenter == *name && slot.rack.name == *rack).count()
            };
            let sizes: Vec<_> = datacenter.racks.keys().map(count).collect();
            holds(sizes.iter().sum::<usize>() as u64 == datacenter.size(), "a datacenter has another size")?;
            let balanced = sizes.iter().max().zip(sizes.iter().min()).is_none_or(|(most, least)| most - least <= 1);
            let as_stated = datacenter.racks.values().map(|rack| rack.size as usize).eq(sizes.iter().copied());
            holds(if datacenter.total.is_some() { balanced } else { as_stated }, "its racks have other sizes")?;
            let factor = match ring.keyspaces.get(SYSTEM_AUTH) {
                Some(Replication::PerDatacenter(factors)) => factors.get(name).map_or(0, |factor| u64::from(*factor)),
                _ => 0,
            };
            holds(!goal.pins.authentication || factor >= datacenter.size().min(3), "system_auth has too few replicas")?;
            let is_here =
                |keyspace| ring.keyspaces.get(keyspace).is_none_or(|replication| replication.factor(name) > 0);
            holds(datacenter.keyspaces.keys().all(is_here), "a listed keyspace has not been extended")?;
        }
        holds(members.keys().all(|slot| self.serves(slot)), "a member is down")?;
        let is_current =
            |slot| self.pod(slot).map(|pod| &pod.revision) == goal.rack(&slot.rack).map(|rack| &rack.revision);
        holds(members.keys().all(is_current), "a pod is out of date")?;
        // Where the spec is silent, a ring may have to stay as it was.
        let stage = match goal.encryption_choice {
            EncryptionChoice::Stated => goal.encryption,
            _ => self.nodes.next_encryption,
        };
        let encrypts = |slot| self.nodes.process(slot).is_some_and(|process| process.encryption == stage);
        holds(members.keys().all(encrypts), "a member has another stage of TLS")?;
        let has_room = |slot: &Slot| self.capacity(slot).is_none_or(|bytes| bytes >= self.volume_bytes(&slot.rack));
        holds(members.keys().all(has_room), "a volume is too small")?;
        holds(self.kube.pods.keys().all(|slot| members.contains_key(slot)), "a pod holds no member")?;
        holds(
            self.nodes.sites.iter().all(|(slot, site)| site.disk.host.is_none() || members.contains_key(slot)),
            "a departed node's volume remains",
        )?;
        holds(self.nodes.secured || !goal.pins.authentication, "the default role can log in")?;
        let matters = |keyspace: &str| keyspace != SYSTEM_AUTH || goal.pins.authentication;
        self.nodes.unfinished_work_in(matters).map_or(Ok(()), |what| holds(false, what))
    }

    /// Whether the obstacle that `block` names really exists.
    pub(crate) fn check_block(&self, block: &Block) -> Verdict {
        let (goal, ring) = (self.goal(), &self.nodes.ring);
        let size_of = |datacenter: &Name| goal.datacenters.get(datacenter).map_or(0, |datacenter| datacenter.size());
        let has_lost_data = !self.wiped.is_empty();
        let is_true = match block.reason {
            BlockReason::ReplicationFactor => ring.keyspaces.iter().any(|(name, replication)| {
                block.message.contains(&**name)
                    && match replication {
                        Replication::PerDatacenter(factors) => factors.iter().any(|(name, factor)| {
                            u64::from(*factor)
                                > size_of(name).min(ring.nodes_in(name) as u64 - u64::from(self.is_mid_departure(name)))
                        }),
                        Replication::Simple(factor) => {
                            u64::from(*factor) > goal.size().min((ring.size() as u64).saturating_sub(1)) || self.has_unwanted_rack() || (ring.size() > 0 && goal.datacenters.keys().any(|name| ring.nodes_in(name) == 0))
                        }
                        _ => true,
                    }
            }),
            BlockReason::DiskSpace => {
                let all_data = self.nodes.sites.values().map(|site| site.disk.load).fold(0, u64::saturating_add);
                let new_volumes = goal
                    .datacenters
                    .values()
                    .flat_map(|datacenter| datacenter.racks.values())
                    .filter_map(|rack| rack.volume_bytes());
                self.nodes.sites.values().map(|site| site.disk.free).chain(new_volumes).any(|room| room / 2 < all_data)
            }
            BlockReason::MemberDown => ring.owners().any(|(_, entry)| !entry.alive),
            BlockReason::PodCannotStart => {
                let is_refused = self.kube.racks.values().any(|set| set.value.problem.is_some());
                is_refused || !self.stuck.is_empty() || !self.stranded.is_empty()
            }
            BlockReason::RolloutPaused => goal.rollout.paused || goal.rollout.canary.is_some(),
            BlockReason::WriteRefused => self.fixed_volumes,
            BlockReason::KeyspaceUnusable => goal.datacenters.iter().any(|(name, datacenter)| {
                datacenter
                    .keyspaces
                    .keys()
                    .any(|keyspace| ring.keyspaces.get(keyspace).is_none_or(|r| r.factor(name) == 0))
            }),
            BlockReason::DataMisplaced => self.kube.pods.values().any(|pod| pod.value.misplaced.is_some()),
            BlockReason::CopiedVolumes => self.nodes.sites.values().any(|site| {
                matches!(&site.disk.volume, Volume::Marked(marker) if marker.home.as_ref() != Some(&self.nodes.home))
            }),
            BlockReason::VolumeLost | BlockReason::LastReplica
            | BlockReason::DataLost
            | BlockReason::DepartureUnconfirmed => has_lost_data,
            BlockReason::UnknownMember if block.message.contains("assassinate") => {
                !self.nodes.echoed.is_empty()
                    && goal.unsupported.contains(&ringwright_planner::operation::OperationKind::Assassinate)
            }
            BlockReason::UnknownMember => ring
                .owners()
                .any(|(host, entry)| self.nodes.sites.get(&entry.slot).is_none_or(|site| site.disk.host != Some(host))),
            BlockReason::OperationFailing => {
                self.nodes.failing_cleanups > 0 || ring.owners().any(|(_, entry)| !entry.alive)
            }
            BlockReason::ForeignVolume => self.nodes.sites.iter().any(|(slot, site)| match site.disk.volume {
                Volume::Empty => false,
                Volume::OnlyCommitLog => !self.has_claimed(slot),
                _ => !site.disk.bootstrapped,
            }),
            BlockReason::ImmutableField => {
                let pinned = self.kube.ledger.as_ref().and_then(|ledger| ledger.value.cluster.as_ref());
                pinned.is_some_and(|cluster| *cluster.pins != goal.pins) || self.has_unwanted_rack()
            }
            BlockReason::UnsupportedChange => {
                self.has_unwanted_rack()
                    || self.kube.racks.iter().any(|(rack, set)| {
                        goal.rack(rack).is_some_and(|wanted| {
                            wanted.storage != set.value.storage || wanted.volumes < set.value.volumes || wanted.zone != set.value.zone
                        })
                    })
                    || self
                        .kube
                        .ledger
                        .as_ref()
                        .and_then(|ledger| ledger.value.cluster.as_ref())
                        .is_some_and(|cluster| cluster.pins.series != goal.pins.series)
            }
            _ => {
                goal.refusal.as_ref() == Some(block)
                    || goal.datacenters.values().any(|datacenter| datacenter.size() == 0)
            }
        };
        ensure(is_true, Invariant::Converges, || {
            format!("it is Blocked for a reason that is not true: {}", block.message)
        })
    }

    /// Whether the ledger says that whatever has run in `slot` was this cluster's.
    fn has_claimed(&self, slot: &Slot) -> bool {
        self.kube.ledger.as_ref().map(|ledger| &ledger.value).is_some_and(|ledger| {
            let is_joiner = matches!(&ledger.change, Some(Change::Join { slot: at, ticketed: true, .. }) if at == slot);
            is_joiner || ledger.replacement() == Some(slot)
        })
    }

    fn is_mid_departure(&self, datacenter: &Name) -> bool {
        let change = self.kube.ledger.as_ref().and_then(|ledger| ledger.value.change.as_ref());
        matches!(change, Some(Change::Departure { slot, .. }) if slot.rack.datacenter == *datacenter && self.nodes.ring.nodes_in(datacenter) > 0)
    }

    fn has_unwanted_rack(&self) -> bool {
        self.members().keys().any(|slot| self.goal().rack(&slot.rack).is_none())
    }
}

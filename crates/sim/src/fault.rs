//! What can go wrong, and what each fault does to the model.

use std::{fmt, sync::Arc};

use ringwright_planner::{
    Observation, Slot,
    observation::{Mode, Ring},
    task::{Chore, Task},
};

use crate::{
    Sim,
    model::{Phase, kube::Kube},
    world::TICK,
};

/// Something that goes wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Fault {
    /// The operator dies after storing the ledger, before the step's action.
    CrashMidStep,
    /// The operator dies after the step, and forgets its calls.
    Crash,
    /// A node acts on a call, but its answer is lost.
    LostReply,
    /// The operator freezes before the step's action, another takes over, and the first then sends it.
    LateStep,
    /// For a while, some kinds of object are read as they were earlier.
    StaleView,
    /// For a while, a pod, a claim or part of a node's answer is missing.
    PartialView,
    /// For a while, gossip takes long to arrive.
    SlowGossip,
    /// A pod is deleted, and comes back at a new address.
    Eviction,
    /// A container is killed, and comes back at the same address.
    ContainerCrash,
    /// Two pods are deleted, and come back at each other's address.
    AddressSwap,
    /// The streaming of a join or a departure fails.
    BrokenStream,
    /// A rack's workers are away for a while.
    ZoneOutage,
    /// A volume comes back empty.
    DiskLoss,
    /// A member's worker is gone for good, and the user asks for that member to be replaced or removed.
    WorkerLoss,
    /// A worker is drained, which evicts a pod if the disruption budget allows.
    Drain,
    /// The user changes a size or the pods' configuration.
    SpecEdit,
}

impl Fault {
    /// Every fault.
    pub const ALL: &[Self] = &[
        Self::CrashMidStep,
        Self::Crash,
        Self::LostReply,
        Self::LateStep,
        Self::StaleView,
        Self::PartialView,
        Self::SlowGossip,
        Self::Eviction,
        Self::ContainerCrash,
        Self::AddressSwap,
        Self::BrokenStream,
        Self::ZoneOutage,
        Self::DiskLoss,
        Self::WorkerLoss,
        Self::Drain,
        Self::SpecEdit,
    ];

    /// This fault at the operator's pass number `pass`, counted from 0.
    pub fn at(self, pass: usize) -> Injection {
        Injection { pass, fault: self, seed: 0 }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}"))
    }
}

/// A fault, and when it strikes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Injection {
    /// The operator's pass during or after which it strikes, counted from 0.
    pub pass: usize,
    /// The fault.
    pub fault: Fault,
    /// Chooses its victim and its length.
    pub seed: u64,
}

impl Injection {
    /// The same fault with another victim and length.
    #[must_use]
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }
}

/// A way in which the operator sees less than there is, for some more passes.
#[derive(Clone, Debug)]
pub(crate) struct Blindness {
    pub passes: u32,
    kind: Blind,
}

#[derive(Clone, Debug)]
enum Blind {
    /// The set bits choose the kinds that are old.
    Stale(Kube, u8),
    Pod(Slot),
    Claim(Slot),
    Answer(Slot, u8),
}

impl Blindness {
    pub fn distort_objects(&self, view: &mut Kube) {
        match &self.kind {
            Blind::Stale(old, kinds) => {
                let old = old.clone();
                let is_old = |bit: u8| kinds & (1 << bit) != 0;
                macro_rules! take {
                    ($($bit:literal $kind:ident)*) => { $(if is_old($bit) { view.$kind = old.$kind; })* };
                }
                take!(0 goal 1 ledger 2 roster 3 racks 4 pods 5 claims 6 budget);
            }
            Blind::Pod(slot) => drop(Arc::make_mut(&mut view.pods).remove(slot)),
            Blind::Claim(slot) => drop(Arc::make_mut(&mut view.claims).remove(slot)),
            Blind::Answer(..) => {}
        }
    }

    pub fn distort_answers(&self, seen: &mut Observation) {
        let Blind::Answer(slot, how) = &self.kind else { return };
        let Some(pod) = seen.pods.get_mut(slot) else { return };
        match (how, &mut pod.node) {
            (0, _) => (pod.launcher, pod.node, pod.ring) = (None, None, None),
            (1, _) => (pod.node, pod.ring) = (None, None),
            (2, Some(_)) => pod.ring = Some(Arc::new(Ring::default())),
            (3, Some(node)) => node.mode = Mode::Unknown,
            (4, Some(node)) => node.load = None,
            _ => seen.keyspaces = None,
        }
    }
}

impl Sim {
    /// Half of the time the node that is being changed, since that is where faults do harm.
    fn victim(&self, random: &mut fastrand::Rng) -> Option<Slot> {
        let kube = &self.world.kube;
        let changing = kube.ledger.as_ref().and_then(|ledger| ledger.value.change.as_ref()).map(|change| change.slot());
        let any = kube.pods.keys().nth(random.usize(..kube.pods.len().max(1)));
        changing.filter(|slot| random.bool() && kube.pods.contains_key(slot)).or(any).cloned()
    }

    /// Lets a fault strike between two passes. Says what happened, or nothing if the fault had nothing to strike.
    pub(crate) fn strike(&mut self, fault: Fault, seed: u64) -> Option<String> {
        let random = &mut fastrand::Rng::with_seed(seed);
        let passes = random.u32(1..12);
        match fault {
            Fault::CrashMidStep | Fault::LostReply | Fault::LateStep => None,
            Fault::Crash => {
                self.memory.0.clear();
                Some("the operator restarts".to_owned())
            }
            Fault::StaleView => {
                let old = self.past.get(random.usize(..self.past.len().max(1)))?.clone();
                let kinds = if random.bool() { u8::MAX } else { random.u8(1..128) };
                self.blindness.push(Blindness { passes, kind: Blind::Stale(old, kinds) });
                Some(format!("the operator reads an old view for {passes} passes"))
            }
            Fault::PartialView => {
                let slot = self.victim(random)?;
                let (kind, what) = match random.u8(..8) {
                    6 => (Blind::Pod(slot.clone()), "pod"),
                    7 => (Blind::Claim(slot.clone()), "claim"),
                    how => (Blind::Answer(slot.clone(), how), "full answer"),
                };
                self.blindness.push(Blindness { passes, kind });
                Some(format!("the operator misses the {what} of {slot} for {passes} passes"))
            }
            Fault::SlowGossip => {
                self.world.nodes.slow_gossip_until = self.world.nodes.in_ticks(passes + 5);
                Some("gossip is slow".to_owned())
            }
            Fault::BrokenStream => self.world.nodes.break_stream().then(|| "the stream breaks".to_owned()),
            Fault::Drain => {
                let slot = self.victim(random)?;
                Some(format!("a drain {} {slot}", if self.drain(&slot) { "evicts" } else { "may not evict" }))
            }
            Fault::WorkerLoss => {
                let is_recorded = |(slot, host): &(Slot, _)| {
                    self.world.nodes.sites.get(slot).is_some_and(|site| site.disk.host == Some(*host))
                        && self
                            .ledger()
                            .is_some_and(|ledger| ledger.members.get(slot).is_some_and(|member| member.host == *host))
                };
                let members: Vec<_> = self.world.members().into_iter().filter(is_recorded).collect();
                let (slot, host) = random.choice(members)?;
                self.lose_worker(&slot);
                let chore = if random.bool() {
                    Chore::RemoveNode { host }
                } else {
                    Chore::Replace { host, accept_data_loss: false }
                };
                let what = format!("the worker of {slot} is gone, and the user asks for {chore:?}");
                self.submit(Task::new(&format!("rescue-{}", self.world.kube.clock), chore));
                Some(what)
            }
            Fault::SpecEdit => self.edit_at_random(random),
            _ => self.strike_pod(fault, passes, random),
        }
    }

    fn strike_pod(&mut self, fault: Fault, ticks: u32, random: &mut fastrand::Rng) -> Option<String> {
        let slot = self.victim(random)?;
        let world = &mut self.world;
        Some(match fault {
            Fault::Eviction => {
                world.delete_pod(&slot);
                format!("{slot} is evicted")
            }
            Fault::ContainerCrash => {
                world.nodes.process(&slot).filter(|process| process.phase != Phase::Crashed)?;
                world.nodes.crash(&slot, 1);
                format!("the container of {slot} is killed")
            }
            Fault::AddressSwap => {
                let others: Vec<_> = world.kube.pods.keys().filter(|other| **other != slot).cloned().collect();
                let other = random.choice(others)?;
                self.swap_addresses(&slot, &other);
                format!("{slot} and {other} come back at each other's address")
            }
            Fault::ZoneOutage => {
                let until = world.dark.entry(slot.rack.clone()).or_default();
                *until = world.nodes.now.after(TICK * (ticks + 2)).max(*until);
                let there: Vec<_> = world.nodes.sites.keys().filter(|other| other.rack == slot.rack).cloned().collect();
                there.iter().for_each(|other| world.nodes.crash(other, ticks + 2));
                format!("the zone of rack {} goes dark", slot.rack)
            }
            _ => {
                world.nodes.sites.get(&slot)?;
                world.wipe(&slot);
                format!("the disk of {slot} is wiped")
            }
        })
    }

    fn edit_at_random(&mut self, random: &mut fastrand::Rng) -> Option<String> {
        let mut goal = self.world.goal().clone();
        let which = random.usize(..goal.datacenters.len().max(1));
        let (name, datacenter) = goal.datacenters.iter_mut().nth(which)?;
        let present = u32::try_from(self.world.nodes.ring.nodes_in(name)).unwrap_or(u32::MAX);
        let what = match (random.u8(..4), &mut datacenter.total) {
            (1.., Some(total)) => {
                // Around the present size, so that a change in flight is often taken back.
                *total = (present + random.u32(..4)).saturating_sub(1).max(1);
                format!("the size of {name} becomes {total}")
            }
            (1.., None) => {
                let which = random.usize(..datacenter.racks.len().max(1));
                let (rack_name, rack) = datacenter.racks.iter_mut().nth(which)?;
                rack.size = (rack.size + random.u32(..3)).saturating_sub(1).max(1);
                format!("the size of rack {rack_name} becomes {}", rack.size)
            }
            (0, _) => {
                goal = goal.with_revision(&format!("edit-{}", random.u8(..2)));
                "the configuration changes".to_owned()
            }
        };
        self.edit(goal);
        Some(what)
    }
}

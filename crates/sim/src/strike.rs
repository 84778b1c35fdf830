//! What each fault does to the model.

use ringwright_planner::{
    Slot,
    operation::OperationKind,
    task::{Chore, Task},
};

use crate::{
    Fault, Sim,
    blindness::{Blind, Blindness},
    model::Phase,
    operator::Memory,
    world::TICK,
};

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
        let has_foreigners = !self.world.nodes.foreign.is_empty();
        match fault {
            Fault::ZoneOutage | Fault::WorkerLoss if has_foreigners && random.bool() => {
                let host = *random.choice(&self.world.nodes.foreign)?;
                let is_alive = self.world.nodes.ring.entries.get(&host)?.alive;
                let until = self.world.nodes.in_ticks(passes + 2);
                self.world.foreign_outages.extend((fault == Fault::ZoneOutage && is_alive).then_some((host, until)));
                self.world.nodes.set_alive(host, false);
                Some("a node that someone else runs goes down".to_owned())
            }
            Fault::CrashMidStep | Fault::LostReply | Fault::LateStep => None,
            Fault::Crash => {
                self.memory = Memory::default();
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
                let chore = if random.bool() && !self.world.goal().unsupported.contains(&OperationKind::RemoveNode) {
                    Chore::RemoveNode { host }
                } else {
                    Chore::Replace { host, accept_data_loss: false }
                };
                let what = format!("the worker of {slot} is gone, and the user asks for {chore:?}");
                self.submit(Task::new(&format!("rescue-{}", self.world.kube.clock), chore));
                Some(what)
            }
            Fault::SpecEdit => self.edit_at_random(random),
            Fault::Eviction | Fault::ContainerCrash | Fault::AddressSwap | Fault::ZoneOutage | Fault::DiskLoss => {
                self.strike_pod(fault, passes, random)
            }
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

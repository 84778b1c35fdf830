//! What Cassandra 5.0 does when it is told to.

use ringwright_planner::{
    HostId, Name, Replication, SYSTEM_AUTH, Slot, observation::PeerState, operation::Operation, step::Call,
};

use super::{Job, Nodes, Phase, cassandra::STREAM_TICKS};

impl Nodes {
    /// Sends `call` to the node in `slot`. Its outcome appears under the returned job.
    pub fn begin(&mut self, slot: &Slot, call: &Call) -> Job {
        let job = self.next_serial();
        let phase = self.process(slot).map(|process| process.phase.clone());
        let outcome = match (call, phase) {
            (_, None | Some(Phase::Crashed | Phase::Gated(_) | Phase::Starting(_))) => {
                Some(Err("connection refused".to_owned()))
            }
            // Cassandra answers at once, although the work is not done.
            (Call::Decommission { .. }, Some(Phase::Leaving | Phase::Announcing | Phase::Decommissioned)) => {
                Some(Ok(()))
            }
            // The engine looks at the ring just before it sends this.
            (Call::Decommission { .. }, _)
                if !self.all_owners_alive()
                    || self.ring.entries.values().any(|entry| entry.state == PeerState::Joining) =>
            {
                Some(Err("the ring has changed since this was decided".to_owned()))
            }
            (Call::Decommission { force }, Some(Phase::Normal | Phase::LeaveFailed)) => {
                self.decommission(slot, *force).err().map(Err)
            }
            (Call::Run { operation: Operation::Assassinate(address), .. }, _) => Some(self.assassinate(slot, *address)),
            (Call::Run { resume: Some(name), .. }, _) if let Ok(job) = name.parse() => return job,
            (
                Call::Cleanup(_)
                | Call::RepairAuth
                | Call::Repair(_)
                | Call::UpgradeSstables(_)
                | Call::CheckSnapshot(_)
                | Call::Run { .. },
                Some(phase @ (Phase::Normal | Phase::LeaveFailed)),
            ) => {
                let is_long = matches!(call, Call::Run { operation: Operation::Repair { .. }, .. });
                let ticks = if is_long { STREAM_TICKS + 1 } else { 1 };
                self.enter(slot, phase, Some(if self.move_ticks.is_some() { 0 } else { ticks }));
                None
            }
            (Call::Replicate { keyspace, from, members, to, .. }, Some(Phase::Normal | Phase::LeaveFailed)) => {
                let unchanged = self.ring.keyspaces.get(keyspace) == Some(from) && self.ring.size() == *members;
                Some(if unchanged {
                    self.alter(keyspace, to)
                } else {
                    Err("the ring has changed since this was decided".to_owned())
                })
            }
            (Call::ForgetPeers(hosts), Some(Phase::Normal | Phase::LeaveFailed)) => {
                self.sites.entry(slot.clone()).and_modify(|site| site.disk.stale_peers.retain(|h| !hosts.contains(h)));
                Some(Ok(()))
            }
            (Call::SecureLogins, Some(Phase::Normal | Phase::LeaveFailed)) => {
                self.secured = true;
                Some(Ok(()))
            }
            (_, Some(phase)) => Some(Err(format!("Node in {phase:?} state"))),
        };
        match outcome {
            Some(outcome) => self.results.extend([(job, outcome)]),
            None => self.process_mut(slot).into_iter().for_each(|process| process.jobs.push((job, call.clone()))),
        }
        self.spread_gossip();
        job
    }

    pub fn result(&self, job: Job) -> Option<&Result<(), String>> {
        self.results.get(&job)
    }

    /// Whether `job` is running, and is of a kind that has a name.
    pub fn is_named(&self, job: Job) -> bool {
        let mut jobs = self.sites.values().filter_map(|site| site.process.as_ref()).flat_map(|process| &process.jobs);
        jobs.any(|(other, call)| *other == job && matches!(call, Call::Run { operation: Operation::Repair { .. }, .. }))
    }

    fn is_moving(&self) -> bool {
        self.ring.entries.values().any(|entry| matches!(entry.state, PeerState::Joining | PeerState::Leaving))
    }

    fn decommission(&mut self, slot: &Slot, force: bool) -> Result<(), String> {
        if self.ring.size() < 2 {
            return Err("no other normal nodes in the ring; decommission would be pointless".to_owned());
        }
        let datacenter = &slot.rack.datacenter;
        let objects = |replication: &Replication| match replication {
            Replication::PerDatacenter(factors) => {
                factors.get(datacenter).is_some_and(|n| self.ring.nodes_in(datacenter) <= *n as usize)
            }
            Replication::Simple(factor) => self.ring.size() <= *factor as usize,
            _ => true,
        };
        if let Some((keyspace, _)) = self.ring.keyspaces.iter().find(|(_, replication)| !force && objects(replication))
        {
            let refusal = format!("Not enough live nodes to maintain replication factor in keyspace {keyspace}");
            self.enter(slot, Phase::LeaveFailed, None);
            return Err(refusal);
        }
        self.announce(slot, PeerState::Leaving);
        self.enter(slot, Phase::Leaving, Some(self.stream_ticks()));
        Ok(())
    }

    pub fn alter(&mut self, keyspace: &Name, replication: &Replication) -> Result<(), String> {
        if self.is_moving() {
            return Err("Cannot alter RF while some endpoints are not in normal state".to_owned());
        }
        if let Replication::PerDatacenter(factors) = replication {
            if let Some(unknown) = factors.keys().find(|name| self.ring.nodes_in(name) == 0) {
                return Err(format!("Unrecognized strategy option {{{unknown}}}"));
            }
            let is_left_out = |datacenter: &Name| !factors.contains_key(datacenter);
            if &**keyspace == SYSTEM_AUTH
                && self.ring.owners().any(|(_, entry)| is_left_out(&entry.slot.rack.datacenter))
            {
                return Err("Following datacenters have active nodes and must be present".to_owned());
            }
        }
        self.ring.alter(keyspace.clone(), replication.clone());
        Ok(())
    }

    pub(super) fn run_jobs(&mut self, slot: &Slot) {
        let Some(host) = self.sites.get(slot).and_then(|site| site.disk.host) else { return };
        for (job, call) in self.process_mut(slot).map(|process| std::mem::take(&mut process.jobs)).unwrap_or_default() {
            let outcome = match call {
                Call::Cleanup(keyspaces) => self.clean_up(slot, host, &keyspaces),
                Call::RepairAuth => self.repair(host, &[SYSTEM_AUTH.into()], false),
                Call::Repair(keyspaces) => self.repair(host, &keyspaces, false),
                Call::CheckSnapshot(tag) if self.sites[slot].disk.snapshots.contains(&tag) => {
                    Err("the snapshot exists")
                }
                Call::Run { operation, .. } => self.operate(slot, host, operation),
                _ => Ok(()),
            };
            self.results.insert(job, outcome.map_err(str::to_owned));
        }
    }

    fn operate(&mut self, slot: &Slot, host: HostId, operation: Operation) -> Result<(), &'static str> {
        if let Some(left) = self.failing_work.get_mut(slot).filter(|left| **left > 0) {
            *left -= 1;
            return Err("the disk gave an error");
        }
        let snapshots = &mut self.sites.get_mut(slot).ok_or("connection reset")?.disk.snapshots;
        match &operation {
            Operation::Snapshot { tag, .. } => drop(snapshots.insert(tag.clone())),
            Operation::ClearSnapshot { tag, .. } => drop(snapshots.remove(tag)),
            Operation::RemoveNode(dead) => self.remove_node(*dead)?,
            Operation::Cleanup(scope) => self.clean_up(slot, host, std::slice::from_ref(&scope.keyspace))?,
            Operation::Repair { scope, primary } => {
                self.repair(host, std::slice::from_ref(&scope.keyspace), *primary)?
            }
            Operation::Rebuild { .. } if !self.all_owners_alive() => return Err("Stream failed"),
            Operation::Rebuild { source, keyspace } => self.ring.rebuild(host, keyspace, source),
            _ => {}
        }
        self.work_done.push((slot.clone(), operation));
        Ok(())
    }

    fn clean_up(&mut self, slot: &Slot, host: HostId, keyspaces: &[Name]) -> Result<(), &'static str> {
        // Only a node that is about to receive ranges objects.
        if self.ring.entries.values().any(|entry| entry.state == PeerState::Leaving) {
            return Err("Node is involved in cluster membership changes");
        }
        if self.failing_cleanups > 0 {
            self.failing_cleanups -= 1;
            return Err("the cleanup was aborted");
        }
        keyspaces.iter().for_each(|keyspace| self.ring.clean_up(host, keyspace));
        if let Some(site) = self.sites.get_mut(slot) {
            let freed = std::mem::take(&mut site.disk.surplus).min(site.disk.load);
            (site.disk.load, site.disk.free) = (site.disk.load - freed, site.disk.free.saturating_add(freed));
        }
        Ok(())
    }

    fn repair(&mut self, host: HostId, keyspaces: &[Name], primary: bool) -> Result<(), &'static str> {
        if !self.all_owners_alive() {
            return Err("Endpoint not alive");
        }
        keyspaces.iter().for_each(|keyspace| self.ring.repair(host, keyspace, primary));
        Ok(())
    }
}

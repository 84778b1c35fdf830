//! What Cassandra 5.0 does when it is told to.

use ringwright_planner::{
    HostId, Name, Replication, SYSTEM_AUTH, Slot, observation::PeerState, operation::Operation, precondition::Answers,
    step::Call,
};

use super::{Job, Nodes, Phase};
use crate::Invariant;

impl Nodes {
    /// What the node in `slot` says when it is asked just before a call.
    pub fn answers(&self, slot: &Slot) -> Answers {
        Answers {
            ring: self.view(slot).as_deref().cloned().unwrap_or_default(),
            keyspaces: (*self.ring.keyspaces).clone(),
            snapshots: self.sites.get(slot).into_iter().flat_map(|site| site.disk.snapshots.iter().cloned()).collect(),
        }
    }

    /// Sends `call` to the node in `slot`. Its outcome appears under the returned job.
    pub fn begin(&mut self, slot: &Slot, call: &Call) -> Job {
        let job = self.next_serial();
        let phase = self.process(slot).map_or(Phase::Crashed, |process| process.phase.clone());
        let is_ready = matches!(phase, Phase::Normal | Phase::LeaveFailed);
        let outcome = match (call, call.operations().first()) {
            _ if matches!(phase, Phase::Crashed | Phase::Gated(_) | Phase::Starting(_)) => {
                Some(Err("connection refused".to_owned()))
            }
            // The answer comes at once, although the work is not done.
            (_, Some(Operation::Decommission { .. }))
                if matches!(phase, Phase::Leaving | Phase::Announcing | Phase::Decommissioned) =>
            {
                Some(Ok(()))
            }
            (_, Some(Operation::Assassinate(address))) => Some(self.assassinate(slot, *address)),
            (Call::AwaitRepairs, _) => {
                self.await_repairs(slot, job);
                return job;
            }
            (Call::AbortRepairs, _) => {
                let host = self.fail_repairs(slot, "Terminate session is called");
                self.repairs.aborted_on.extend(host);
                Some(Ok(()))
            }
            (Call::FollowRepair(name), _) => match name.parse() {
                Ok(job) => return job,
                Err(_) => Some(Err("it no longer knows of the job".to_owned())),
            },
            (Call::Run { resume: Some(name), .. }, _) if let Ok(job) = name.parse() => return job,
            (_, first)
                if !is_ready && (phase != Phase::Full || !matches!(first, Some(Operation::ClearSnapshot { .. }))) =>
            {
                Some(Err(format!("Node in {phase:?} state")))
            }
            (_, Some(Operation::Decommission { force })) => self.decommission(slot, *force).err().map(Err),
            (_, Some(Operation::RemoveNode(host))) => match self.remove_node(slot, job, *host) {
                Ok(()) => return job,
                Err(refusal) => Some(Err(refusal.to_owned())),
            },
            (_, Some(Operation::ForceRemoveNode)) => {
                self.force_removal(slot);
                Some(Ok(()))
            }
            (_, Some(Operation::Repair { scope, .. })) if !scope.ranges.is_empty() => {
                match self.begin_repair(slot, job, scope) {
                    Ok(()) => return job,
                    Err(refusal) => Some(Err(refusal)),
                }
            }
            (Call::Run { .. } | Call::RunEach(_) | Call::Backup(_) | Call::Restore(_), first) => {
                // One chore outlasts a few looks, so that calls on several nodes can overlap.
                let ticks = if matches!(first, Some(Operation::Scrub(_))) { 4 } else { 1 };
                self.enter(slot, phase, Some(if self.move_ticks.is_none() { ticks } else { 0 }));
                None
            }
            (Call::Check, _) => Some(Ok(())),
            (Call::AlterKeyspace { keyspace, to, .. }, _) => Some(self.alter(keyspace, to)),
            (Call::CreateKeyspace { keyspace, replication }, _) => {
                self.create_keyspace(keyspace, replication);
                Some(Ok(()))
            }
            (Call::Role(change), _) => Some(self.change_role(change)),
            (Call::ForgetPeers(hosts), _) => {
                self.sites.entry(slot.clone()).and_modify(|site| site.disk.stale_peers.retain(|h| !hosts.contains(h)));
                Some(Ok(()))
            }
            (Call::SecureLogins, _) => {
                let harm = (Invariant::ForeignRingKept, format!("{slot} changes the roles of someone else's ring"));
                self.accidents.extend(Some(harm).filter(|_| !self.foreign.is_empty()));
                self.secured = true;
                Some(Ok(()))
            }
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
        self.repairs.running.iter().any(|session| session.job == job)
    }

    fn is_moving(&self) -> bool {
        self.ring.entries.values().any(|entry| matches!(entry.state, PeerState::Joining | PeerState::Leaving))
            || !self.removing.is_empty()
    }

    fn decommission(&mut self, slot: &Slot, force: bool) -> Result<(), String> {
        if self.ring.size() < 2 {
            return Err("no other normal nodes in the ring; decommission would be pointless".to_owned());
        }
        if !self.removing.is_empty() {
            return Err("data is currently moving to this node; unable to leave the ring".to_owned());
        }
        let datacenter = &slot.rack.datacenter;
        let objects = |replication: &Replication| match replication {
            Replication::PerDatacenter(factors) => {
                factors.get(datacenter).is_some_and(|n| self.ring.nodes_in(datacenter) <= *n as usize)
            }
            Replication::Simple(factor) => self.ring.size() <= *factor as usize,
            Replication::Other(_) => true,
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

    pub fn create_keyspace(&mut self, keyspace: &Name, replication: &Replication) {
        if !self.ring.keyspaces.contains_key(keyspace) {
            self.define_keyspace(keyspace.clone(), replication.clone());
        }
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
        let mut foreign =
            self.foreign.iter().filter_map(|host| Some(&self.ring.entries.get(host)?.slot.rack.datacenter));
        let before = self.ring.keyspaces.get(keyspace);
        let changes = |name: &&Name| {
            before.is_some_and(|before| {
                matches!(before, Replication::Simple(_)) || before.factor(name) != replication.factor(name)
            })
        };
        if let Some(name) = foreign.find(changes) {
            self.accidents.push((Invariant::ForeignRingKept, format!("the replicas of {keyspace} in {name} change")));
        }
        self.ring.alter(keyspace.clone(), replication.clone());
        Ok(())
    }

    pub(super) fn run_jobs(&mut self, slot: &Slot) {
        let Some(host) = self.sites.get(slot).and_then(|site| site.disk.host) else { return };
        for (job, call) in self.process_mut(slot).map(|process| std::mem::take(&mut process.jobs)).unwrap_or_default() {
            let outcome = match call {
                Call::Run { operation, .. } => self.run_asked(slot, host, operation),
                Call::Backup(backup) => self.back_up(slot, host, &backup),
                Call::Restore(restore) => self.restore(job, slot, host, &restore),
                other => other.operations().iter().try_for_each(|operation| self.operate(slot, host, operation)),
            };
            self.results.insert(job, outcome.map_err(str::to_owned));
        }
    }

    fn run_asked(&mut self, slot: &Slot, host: HostId, operation: Operation) -> Result<(), &'static str> {
        if let Some(left) = self.failing_work.get_mut(slot).filter(|left| **left > 0) {
            *left -= 1;
            return Err("the disk gave an error");
        }
        self.operate(slot, host, &operation)?;
        self.work_done.push((slot.clone(), operation));
        Ok(())
    }

    fn operate(&mut self, slot: &Slot, host: HostId, operation: &Operation) -> Result<(), &'static str> {
        let disk = &mut self.sites.get_mut(slot).ok_or("connection reset")?.disk;
        match operation {
            Operation::Snapshot { tag, .. } => drop(disk.snapshots.insert(tag.clone())),
            Operation::ClearSnapshot { tag, .. } => {
                disk.snapshots.remove(tag);
                disk.free += std::mem::take(&mut disk.snapshot_bytes);
            }
            Operation::Cleanup(scope) => self.clean_up(slot, host, &scope.keyspace)?,
            Operation::Repair { .. } | Operation::Rebuild { .. } if !self.all_owners_alive() => {
                return Err("Endpoint not alive");
            }
            Operation::Repair { scope, .. } => self.ring.repair(host, &scope.keyspace),
            Operation::Rebuild { source, keyspace } => self.ring.rebuild(host, keyspace, source),
            // The rest change only files, which the model has not got.
            _ => {}
        }
        Ok(())
    }

    fn clean_up(&mut self, slot: &Slot, host: HostId, keyspace: &Name) -> Result<(), &'static str> {
        // Only a node that is about to receive ranges objects.
        if self.ring.entries.values().any(|entry| entry.state == PeerState::Leaving) || !self.removing.is_empty() {
            return Err("Node is involved in cluster membership changes");
        }
        if self.failing_cleanups > 0 {
            self.failing_cleanups -= 1;
            return Err("the cleanup was aborted");
        }
        self.ring.clean_up(host, keyspace);
        if let Some(site) = self.sites.get_mut(slot) {
            let freed = std::mem::take(&mut site.disk.surplus).min(site.disk.load);
            (site.disk.load, site.disk.free) = (site.disk.load - freed, site.disk.free.saturating_add(freed));
        }
        Ok(())
    }
}

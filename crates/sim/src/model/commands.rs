//! What Cassandra 5.0 does when it is told to.

use ringwright_planner::{Replication, SYSTEM_AUTH, Slot, observation::PeerState, step::Call};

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
            (Call::Decommission { force }, Some(Phase::Normal | Phase::LeaveFailed)) => {
                self.decommission(slot, *force).err().map(Err)
            }
            (Call::Cleanup(_) | Call::RepairAuth, Some(phase @ (Phase::Normal | Phase::LeaveFailed))) => {
                self.enter(slot, phase, Some(1));
                None
            }
            (Call::ReplicateAuth { from, members, to }, Some(Phase::Normal | Phase::LeaveFailed)) => {
                let unchanged = self.ring.keyspaces.get(SYSTEM_AUTH) == Some(from) && self.ring.size() == *members;
                Some(if unchanged {
                    self.alter(to)
                } else {
                    Err("the ring has changed since this was decided".to_owned())
                })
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
        self.enter(slot, Phase::Leaving, Some(STREAM_TICKS));
        Ok(())
    }

    pub fn alter(&mut self, replication: &Replication) -> Result<(), String> {
        if self.is_moving() {
            return Err("Cannot alter RF while some endpoints are not in normal state".to_owned());
        }
        self.ring.alter_auth(replication.clone());
        Ok(())
    }

    pub(super) fn run_jobs(&mut self, slot: &Slot) {
        let Some(host) = self.sites.get(slot).and_then(|site| site.disk.host) else { return };
        for (job, call) in self.process_mut(slot).map(|process| std::mem::take(&mut process.jobs)).unwrap_or_default() {
            let outcome = match call {
                Call::Cleanup(_) if self.is_moving() => Err("Node is involved in cluster membership changes"),
                Call::Cleanup(_) if self.failing_cleanups > 0 => {
                    self.failing_cleanups -= 1;
                    Err("the cleanup was aborted")
                }
                Call::Cleanup(keyspaces) => {
                    keyspaces.iter().for_each(|keyspace| self.ring.clean_up(host, keyspace));
                    if let Some(site) = self.sites.get_mut(slot) {
                        let freed = std::mem::take(&mut site.disk.surplus).min(site.disk.load);
                        (site.disk.load, site.disk.free) =
                            (site.disk.load - freed, site.disk.free.saturating_add(freed));
                    }
                    Ok(())
                }
                _ if !self.all_owners_alive() => Err("Endpoint not alive"),
                _ => {
                    self.ring.repair_auth(host);
                    Ok(())
                }
            };
            self.results.insert(job, outcome.map_err(str::to_owned));
        }
    }
}

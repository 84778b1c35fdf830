//! Work that changes have made necessary. It runs on one node at a time, while the ring is well.

use std::{collections::BTreeSet, ops::ControlFlow::Continue};

use super::{Flow, Known, Pass, wait};
use crate::{
    Block, BlockReason, HostId, Name, Slot,
    ledger::Work,
    operation::{Operation, OperationKind},
    step::Call,
};

impl<'a> Pass<'a> {
    /// The first member among `owing`, once it may be called.
    pub(super) fn next_owing(
        &mut self,
        owing: &BTreeSet<HostId>,
        work: impl Fn(HostId) -> Work,
    ) -> Flow<Option<(&'a Slot, HostId)>> {
        let first = self.members.iter().find(|known| owing.contains(&known.member.host));
        let Some((slot, host, node)) = first.map(|known| (known.slot, known.member.host, known.node)) else {
            return Continue(None);
        };
        self.await_turn(&work(host))?;
        if node.is_some_and(|node| node.cleaning || node.maintaining) {
            return wait(format!("earlier work is still running on {slot}"));
        }
        self.await_health(None)?;
        Continue(Some((slot, host)))
    }

    pub(super) fn keyspace_names(&self) -> Flow<Vec<Name>> {
        Continue(self.keyspaces()?.keys().cloned().collect())
    }

    pub(super) fn clean_up(&mut self) -> Flow {
        let Some((slot, host)) = self.next_owing(&self.ledger.cleanups, Work::Cleanup)? else { return Continue(()) };
        self.send_cleanup(slot, host)
    }

    pub(super) fn send_cleanup(&self, slot: &Slot, host: HostId) -> Flow {
        let reason = format!("{slot} drops the ranges that it gave up to new nodes");
        self.call(reason, Work::Cleanup(host), slot, host, Call::Cleanup(self.keyspace_names()?))
    }

    pub(super) fn repair(&mut self) -> Flow {
        // The debt stays, and the cluster Degraded, until there is a backend that can pay it.
        if self.is_mixed() || self.goal.unsupported.contains(&OperationKind::Repair) {
            return Continue(());
        }
        let Some((slot, host)) = self.next_owing(&self.ledger.repairs, Work::Repair)? else { return Continue(()) };
        let reason = format!("{slot} repairs, since a member was given up without handing over its data");
        self.call(reason, Work::Repair(host), slot, host, Call::Repair(self.keyspace_names()?))
    }

    /// A node that misses the end of a replacement keeps the dead host in its table of peers. It hands that to drivers,
    /// and loads it as a token owner at every start.
    pub(super) fn forget_peers(&mut self) -> Flow {
        let first = self.members.iter().find(|known| self.ledger.stale_peers.contains(&known.member.host));
        // This does not wait for a healthy ring: a backend that reads that table would never show one.
        let Some(known) = first.filter(|_| self.members.iter().all(Known::is_up)) else { return Continue(()) };
        let (slot, host) = (known.slot, known.member.host);
        let work = Work::ForgetPeers(host);
        if self.keeps_failing(&work) && self.is_backing_off(&work) {
            return Continue(());
        }
        self.await_turn(&work)?;
        let reason = format!("making sure that {slot} has forgotten the hosts that were replaced");
        self.call(reason, work, slot, host, Call::ForgetPeers(self.ledger.retired.clone()))
    }

    pub(super) fn rewrite(&mut self) -> Flow {
        if self.is_mixed() {
            return Continue(());
        }
        let Some((slot, host)) = self.next_owing(&self.ledger.rewrites, Work::Rewrite)? else { return Continue(()) };
        let keyspaces = self.keyspace_names()?.into_iter().chain(super::queue::LOCAL_KEYSPACES.map(Name::from));
        let reason = format!("{slot} rewrites its files in the format of 5.0");
        self.call(reason, Work::Rewrite(host), slot, host, Call::UpgradeSstables(keyspaces.collect()))
    }

    pub(super) fn rebuild(&mut self) -> Flow {
        let Some((keyspace, owing)) = self.ledger.rebuilds.first_key_value().filter(|_| !self.is_mixed()) else {
            return Continue(());
        };
        let work = |host| Work::Rebuild(host, keyspace.clone());
        let Some((slot, host)) = self.next_owing(owing, work)? else { return Continue(()) };
        let replication = self.keyspaces()?.get(keyspace);
        let Some(replication) = replication.filter(|replication| replication.factor(&slot.rack.datacenter) > 0) else {
            return self.record(format!("keyspace {keyspace} is not replicated to {slot} after all"), |ledger| {
                super::calls::complete(ledger, &work(host));
            });
        };
        let is_whole = |datacenter: &&Name| {
            let mut local = self.members.iter().filter(|known| known.slot.rack.datacenter == **datacenter);
            replication.factor(datacenter) > 0 && !local.any(|known| owing.contains(&known.member.host))
        };
        let Some(source) = self.datacenters_in_ring().iter().find(is_whole).cloned() else {
            let message = format!(
                "{slot} has yet to copy keyspace {keyspace}, but no other datacenter has it; \
                 replicate it again to the one that had it"
            );
            return self.halt(Block::new(BlockReason::KeyspaceUnusable, message));
        };
        let reason = format!("{slot} copies keyspace {keyspace} from {source}");
        let operation = Operation::Rebuild { source, keyspace: keyspace.clone() };
        self.call(reason, work(host), slot, host, Call::Run { operation, resume: None })
    }
}

//! Changes that several workflows make, and that keep the ledger's fields in step with each other.

use std::collections::BTreeSet;

use ringwright_vocabulary::remember;

use super::{Attempt, DeadMember, Ledger, Member, Replacement, Work, WorkKind};
use crate::{
    HostId, Name, Slot, Timestamp, Uid,
    task::{Finished, TaskEnd},
};

impl Ledger {
    /// Records one more try of `work`, under the next serial number.
    pub(crate) fn note_attempt(&mut self, work: Work, now: Timestamp) -> &mut Attempt {
        let (count, error) = self.pending.attempt(&work).map_or((0, None), |last| (last.count, last.error.clone()));
        self.last_call += 1;
        let (call, count) = (self.last_call, count.saturating_add(1));
        self.pending.set_attempt(work, Attempt { call, count, at: now, ended: false, error, job: None })
    }

    /// Has the ranges of `hosts` repaired before the cluster is settled. No segment that has begun by now counts.
    pub(crate) fn owe_repair(&mut self, keyspace: Option<Name>, hosts: impl IntoIterator<Item = HostId>) {
        self.pending.owe(Work { scope: keyspace, ..WorkKind::Repair.into() }, hosts);
        self.repairs.owed_since = None;
    }

    /// Takes in a new member. It got its data from nodes that may themselves lack some, so it shares their debts.
    pub(crate) fn welcome(&mut self, slot: &Slot, member: Member) {
        let local = self.members.iter().filter(|(other, _)| other.rack.datacenter == slot.rack.datacenter);
        let local: BTreeSet<_> = local.map(|(_, other)| Some(other.host)).collect();
        let rebuilds = self.pending.of(WorkKind::Rebuild).filter(|work| local.contains(&work.host));
        let shared = self.pending.of(WorkKind::Repair).chain(self.pending.of(WorkKind::ForgetPeers)).chain(rebuilds);
        let shared: BTreeSet<_> = shared.map(|work| work.on(member.host)).collect();
        shared.into_iter().for_each(|work| self.pending.owe(work, [member.host]));
        self.former_datacenters.remove(&slot.rack.datacenter);
        self.members.insert(slot.clone(), member);
    }

    /// Drops the member in `slot`, with all that it owed.
    pub(crate) fn retire(&mut self, slot: &Slot) -> Option<Member> {
        let member = self.members.remove(slot)?;
        remember(&mut self.retired, member.host);
        // Its repair was also for others, so the debts are worked out again.
        self.logins.replication.take_if(|_| self.pending.contains(&WorkKind::RepairRoles.on(member.host)));
        self.pending.retain(|work| work.host != Some(member.host));
        self.restarts.retain(|restart| restart.slot != *slot);
        if self.members.keys().all(|other| other.rack.datacenter != slot.rack.datacenter) {
            self.former_datacenters.insert(slot.rack.datacenter.clone());
        }
        Some(member)
    }

    /// Ends the task, unless it has ended or is gone.
    pub(crate) fn end_task(&mut self, id: &Uid, end: TaskEnd) {
        if let Some(run) = self.tasks.iter_mut().find(|run| run.id == *id && run.end.is_none()) {
            remember(&mut self.finished_tasks, Finished { id: id.clone(), succeeded: end.succeeded });
            run.end = Some(end);
        }
    }

    pub(crate) fn end_change(&mut self) {
        self.change = None;
        self.pending.retain(|work| !matches!(work.kind, WorkKind::RetryJoin | WorkKind::Quarantine));
        self.relax();
    }

    /// Makes `replacement` the one in flight. That of another slot is set aside.
    pub(crate) fn give_turn(&mut self, replacement: Replacement) {
        self.set_aside.retain(|other| other.slot != replacement.slot);
        if let Some(former) = self.replacement().filter(|former| former.slot != replacement.slot) {
            self.set_aside.push(former.clone());
            self.pending.clear(WorkKind::RetryReplacement);
        }
        self.dead_member = Some(DeadMember::Replacement(replacement));
    }

    pub(crate) fn end_giving_up(&mut self) {
        self.dead_member = self.set_aside.pop().map(DeadMember::Replacement);
        let kinds = [WorkKind::RemoveNode, WorkKind::ForceRemoveNode, WorkKind::RetryReplacement];
        self.pending.retain(|work| !kinds.contains(&work.kind));
        self.relax();
    }

    /// Drops what holds only while ranges may be moving.
    fn relax(&mut self) {
        if self.change.is_none() && self.dead_member.is_none() {
            self.budget_closed = false;
            self.barred_addresses.clear();
            self.pending.clear(WorkKind::Assassinate);
        }
    }

    pub(crate) fn discard<'a>(&mut self, claims: impl IntoIterator<Item = &'a Uid>) {
        claims.into_iter().for_each(|claim| remember(&mut self.discarded, claim.clone()));
    }
}

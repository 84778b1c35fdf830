//! Keeps logins working: one superuser, no default role, and `system_auth` on up to three nodes of each datacenter.
//!
//! A login reads a quorum of `system_auth`. Its factor therefore moves by one at a time, with a repair in between:
//! a quorum of the new replicas then always includes one that has the data.

use std::ops::ControlFlow::Continue;

use super::{Flow, Known, Pass};
use crate::{Name, Replication, SYSTEM_AUTH, ledger::Work, step::Call, topology::Shape};

const REPLICAS: u32 = 3;

/// The factor that `system_auth` should end at. A higher one that someone chose is kept, as far as it fits.
pub(super) fn wanted_factor(current: u32, nodes: u32) -> u32 {
    current.clamp(REPLICAS.min(nodes), nodes)
}

impl<'a> Pass<'a> {
    /// The next replication on the way to what `shape` calls for.
    fn next_replication(&self, current: &Replication, shape: &Shape, target: &Shape) -> Option<Replication> {
        let Replication::PerDatacenter(factors) = current else {
            // On a larger ring another strategy would move the only copy of the roles to a node that lacks them.
            let only =
                shape.datacenters().into_iter().next().filter(|_| shape.total() == 1 && !self.cluster.pins.guest)?;
            return Some(Replication::per_datacenter([(only.clone(), 1)]));
        };
        // Datacenters that are not ours stay as they are.
        let mut next = self.without_former(factors);
        for datacenter in shape.datacenters() {
            let now = current.factor(datacenter);
            let mut wanted = wanted_factor(now, shape.in_datacenter(datacenter));
            // After a removal there may be no quorum to log in with, until the fresh node has joined.
            if self.ledger.leaver().is_none() && target.in_datacenter(datacenter) >= now {
                wanted = wanted.max(now);
            }
            next.insert(datacenter.clone(), wanted.clamp(now.saturating_sub(1), now + 1));
        }
        (next != *factors).then_some(Replication::PerDatacenter(next))
    }

    pub(super) fn send_alter(
        &self,
        reason: String,
        work: Work,
        keyspace: Name,
        from: &Replication,
        to: Replication,
    ) -> Flow {
        let roles = self.keyspaces()?.get(SYSTEM_AUTH);
        let Some(via) = self.gateway(roles) else { return Continue(()) };
        let has_roles = |datacenter: &Name| roles.is_some_and(|roles| roles.factor(datacenter) > 0);
        let host = self.foreigners().find(|peer| peer.alive && peer.datacenter.as_ref().is_some_and(has_roles));
        let gateway = host.filter(|_| !has_roles(&via.slot.rack.datacenter)).map(|peer| peer.address);
        let members = self.members.len() + self.foreigners().count();
        self.call(
            reason,
            work,
            via.slot,
            via.member.host,
            Call::Replicate { keyspace, from: from.clone(), members, to, gateway },
        )
    }

    /// A member that can check a password: one whose datacenter holds the roles.
    fn gateway(&self, replication: Option<&Replication>) -> Option<&Known<'a>> {
        let has_roles = |known: &&Known| replication.is_some_and(|r| r.factor(&known.slot.rack.datacenter) > 0);
        self.others(self.ledger.leaver()).find(has_roles).or_else(|| self.members.first())
    }

    pub(super) fn secure_logins(&mut self) -> Flow {
        let is_due =
            !self.ledger.auth.secured || self.goal.new_password || self.ledger.attempt(&Work::SecureLogins).is_some();
        // A guest leaves the roles of its host's ring as they are.
        if !is_due || !self.cluster.pins.authentication || self.cluster.pins.guest || self.members.is_empty() {
            return Continue(());
        }
        // The old password still works, so a change that keeps failing need not hold up the ring.
        let work = Work::SecureLogins;
        if self.ledger.auth.secured && self.keeps_failing(&work) && self.is_backing_off(&work) {
            return Continue(());
        }
        self.await_turn(&work)?;
        self.await_health(None)?;
        let Some(via) = self.gateway(self.keyspaces()?.get(SYSTEM_AUTH)) else { return Continue(()) };
        let reason = match self.ledger.auth.secured {
            true => "giving the superuser the password in its Secret",
            false => "making sure that the superuser can log in, and the cassandra role cannot",
        };
        self.call(reason.to_owned(), work, via.slot, via.member.host, Call::SecureLogins)
    }

    /// Brings `system_auth` to what the members that stay call for, and repairs it after every change.
    pub(super) fn replicate_auth(&mut self, target: &Shape) -> Flow {
        let Some(current) = self.seen.keyspaces.as_ref().and_then(|keyspaces| keyspaces.get(SYSTEM_AUTH)) else {
            return Continue(());
        };
        if !self.cluster.pins.authentication || self.is_mixed() {
            return Continue(());
        }
        // Judged by what is there and not by what we sent, so that a lost reply or a late ALTER is repaired too.
        if self.ledger.auth.replication.as_ref() != Some(current) {
            self.await_health(None)?;
            return self.owe_repairs(current);
        }
        let owed = self.members.iter().find(|known| self.ledger.auth.repairs.contains(&known.member.host));
        if let Some((slot, host)) = owed.map(|known| (known.slot, known.member.host)) {
            self.await_turn(&Work::RepairAuth(host))?;
            self.await_health(None)?;
            let reason = format!("repairing system_auth on {slot}, because its replication is now {current}");
            return self.call(reason, Work::RepairAuth(host), slot, host, Call::RepairAuth);
        }

        let staying: Shape = self.others(self.ledger.leaver()).map(|known| known.slot).collect();
        let work = Work::ReplicateAuth;
        let Some(next) = self.next_replication(current, &staying, target) else {
            if self.ledger.attempt(&work).is_some() {
                return self.record("system_auth has the replication that it needs", |ledger| ledger.forget(&work));
            }
            return Continue(());
        };
        // Too few replicas of the roles need not hold up a growth; too many would fail logins after a departure.
        let raises = matches!(current, Replication::PerDatacenter(_)) && self.ledger.leaver().is_none();
        if raises && self.keeps_failing(&work) && self.is_backing_off(&work) {
            return Continue(());
        }
        self.await_turn(&work)?;
        self.await_health(None)?;
        let reason = format!("replicating system_auth as {next}, so that logins work with {} node(s)", staying.total());
        self.send_alter(reason, work, SYSTEM_AUTH.into(), current, next)
    }

    fn owe_repairs(&self, current: &Replication) -> Flow {
        let before = self.ledger.auth.replication.as_ref();
        let copies: u32 = self.datacenters_in_ring().iter().map(|datacenter| current.factor(datacenter)).sum();
        self.record(format!("system_auth is replicated as {current}"), |ledger| {
            for datacenter in self.shape.datacenters().into_iter().filter(|_| copies > 1) {
                let now = current.factor(datacenter);
                if now > 0 && before.is_none_or(|before| before.factor(datacenter) != now) {
                    // Any range has `now` replicas here, so it cannot be missing from all of these.
                    let enough = self.shape.in_datacenter(datacenter).saturating_sub(now) + 1;
                    let local = self.members.iter().filter(|known| known.slot.rack.datacenter == *datacenter);
                    ledger.auth.repairs.extend(local.take(enough as usize).map(|known| known.member.host));
                }
            }
            // A repair that began before the change proves nothing about it.
            ledger.attempts.retain(|attempt| !matches!(attempt.work, Work::RepairAuth(_) | Work::ReplicateAuth));
            ledger.auth.replication = Some(current.clone());
        })
    }
}

//! The operator's promises, judged from the model's truth alone.

use std::collections::BTreeMap;

use ringwright_planner::{EncryptionChoice, Name, Replication, SYSTEM_AUTH, Slot, operation::OperationKind};
use ringwright_pod::Start;

use crate::{
    Invariant, World,
    model::{Nodes, Phase, Placement, Process, Site, probes},
    promises::{Verdict, ensure},
};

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
        let is_replacing = |process: &Process| process.phase == Phase::Bootstrapping && process.replacing.is_some();
        let mut replacing = self.sites.iter().filter(|(_, site)| site.process.as_ref().is_some_and(is_replacing));
        if let Some((slot, _)) = replacing.next().filter(|_| !self.removing.is_empty()) {
            return Err((Invariant::OneChange, format!("{slot} replaces a member during a removal")));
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
    pub fn unfinished_work(&self, has_passwords: bool, can_repair: bool) -> Option<&'static str> {
        let matters = |keyspace: &str| keyspace != SYSTEM_AUTH || has_passwords;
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
            if (!can_repair && &**name != SYSTEM_AUTH) || placement.missing.iter().all(|(probe, _)| is_lost(*probe)) {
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
            Err((Invariant::LoginsWork, _)) if !self.nodes.sites.values().any(Site::asks_for_passwords) => {}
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

    pub(crate) fn check_backups(&self) -> Verdict {
        let last = self.kube.ledger.as_ref().and_then(|ledger| ledger.value.backups.last.as_ref());
        let lost = last.filter(|last| !self.nodes.store.whole.contains(&last.id));
        lost.map_or(Ok(()), |last| {
            Err((Invariant::WholeBackups, format!("{} is reported, and is not in the store", last.id)))
        })
    }

    pub(crate) fn check_freshness(&self) -> Verdict {
        let Some(record) = self.kube.ledger.as_ref().map(|ledger| &ledger.value.repairs) else { return Ok(()) };
        let (nodes, ring) = (&self.nodes, &self.nodes.ring);
        for (keyspace, table, replication) in
            record.tables().filter_map(|(of, one)| Some((of, one, ring.keyspaces.get(of)?)))
        {
            let synced = nodes.repairs.synced.get(&(keyspace.clone(), table.clone()));
            let said = record.repaired(keyspace, replication, table);
            for (probe, token, said) in probes().filter_map(|(probe, token)| Some((probe, token, said(token)?))) {
                let is_blank = |placement: &Placement| {
                    placement.replicas[probe].iter().any(|host| placement.blank.contains(&(probe, *host)))
                };
                let is_blank = ring.placements.get(keyspace).is_some_and(is_blank);
                let truth = synced.and_then(|all| all.get(&probe)).copied().filter(|_| !is_blank);
                ensure(Some(said) <= truth, Invariant::HonestFreshness, || {
                    format!("{keyspace}.{table} at {token:?} is recorded as {said:?}, and was repaired at {truth:?}")
                })?;
            }
        }
        Ok(())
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
        let backups = self.kube.ledger.as_ref().map(|ledger| ledger.value.backups.clone()).unwrap_or_default();
        holds(backups.running.is_none() && backups.restore.is_none(), "a backup or a restore has not ended")?;
        holds(goal.backup.is_none() || backups.last.is_some() || backups.failed.is_some(), "no backup was tried")?;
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
        let asks = |slot| self.nodes.sites.get(slot).is_some_and(Site::asks_for_passwords) == goal.pins.authentication;
        holds(members.keys().all(asks), "a member differs from the spec in asking for passwords")?;
        holds(self.kube.trial.is_none(), "a trial's pod remains")?;
        let is_new = |slot| {
            self.nodes.process(slot).is_some_and(|one| one.series.is_none() || one.series == goal.pins.release_series())
        };
        holds(members.keys().all(is_new), "a member runs another version")?;
        self.unfinished_work().map_or(Ok(()), |what| holds(false, what))
    }

    /// With a backend that cannot repair, the status says that a repair is owed.
    pub(crate) fn unfinished_work(&self) -> Option<&'static str> {
        self.nodes
            .unfinished_work(self.goal().pins.authentication, !self.goal().unsupported.contains(&OperationKind::Repair))
    }
}

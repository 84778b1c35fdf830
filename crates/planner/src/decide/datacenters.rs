//! Makes keyspaces follow the datacenters. A datacenter that is not ours is never dropped from one.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::ControlFlow::Continue,
};

use super::{Flow, Pass};
use crate::{
    BlockReason, Keyspaces, Name, Replication, SYSTEM_AUTH,
    ledger::Work,
    observation::Peer,
    replication::{is_system, user_keyspaces},
    topology::Shape,
};

const SYSTEM_REPLICAS: u32 = 3;

impl<'a> Pass<'a> {
    /// Whether `peer` is a node of the ring that this cluster joined as a guest.
    pub(super) fn is_foreign(&self, peer: &Peer) -> bool {
        let is_ours = |name: &Name| {
            self.goal.datacenters.contains_key(name)
                || self.shape.in_datacenter(name) > 0
                || self.ledger.former_datacenters.contains(name)
        };
        self.cluster.pins.guest && peer.datacenter.as_ref().is_some_and(|name| !is_ours(name))
    }

    pub(super) fn foreigners(&self) -> impl Iterator<Item = &'a Peer> {
        let view = self.cluster.pins.guest.then(|| self.views(None).into_iter().next()).flatten();
        view.into_iter().flat_map(|(_, ring)| &ring.peers).filter(|peer| peer.owner && self.is_foreign(peer))
    }

    /// Ours first.
    pub(super) fn datacenters_in_ring(&self) -> Vec<Name> {
        let foreign: BTreeSet<_> = self.foreigners().filter_map(|peer| peer.datacenter.as_ref()).collect();
        self.shape.datacenters().into_iter().chain(foreign).cloned().collect()
    }

    /// `factors` without the datacenters that we have removed. Cassandra refuses any change that still names one.
    pub(super) fn without_former(&self, factors: &BTreeMap<Name, u32>) -> BTreeMap<Name, u32> {
        let is_gone =
            |name: &Name| self.ledger.former_datacenters.contains(name) && self.shape.in_datacenter(name) == 0;
        factors.iter().filter(|(name, _)| !is_gone(name)).map(|(name, factor)| (name.clone(), *factor)).collect()
    }

    pub(super) fn extend_keyspaces(&mut self, target: &Shape) -> Flow {
        let Some(keyspaces) = self.seen.keyspaces.as_deref().filter(|_| !self.held && !self.is_mixed()) else {
            return Continue(());
        };
        // With passwords, the roles are moved with more care.
        let careful = |name: &str| name == SYSTEM_AUTH && self.cluster.pins.authentication;
        let system = keyspaces.iter().filter(|(name, _)| is_system(name) && !careful(name));
        let next = system.filter_map(|(name, current)| Some((name, current, self.spread(current)?))).next();
        if let Some((name, current, next)) = next {
            return self.alter(name, current, next);
        }
        self.extend_listed(keyspaces, target)?;

        let is_named = |name: &Name| keyspaces.iter().any(|(keyspace, r)| is_system(keyspace) && r.factor(name) > 0);
        let is_done = |work: &Work| matches!(work, Work::Replicate(_));
        if self.ledger.former_datacenters.iter().any(|name| !is_named(name))
            || self.ledger.attempts.iter().any(|attempt| is_done(&attempt.work))
        {
            return self.record("the keyspaces have the datacenters that they need", |ledger| {
                ledger.former_datacenters.retain(is_named);
                ledger.attempts.retain(|attempt| !is_done(&attempt.work));
            });
        }
        Continue(())
    }

    /// What a system keyspace has to become, so that each of our datacenters can write to it locally.
    fn spread(&self, current: &Replication) -> Option<Replication> {
        let ours = self.shape.datacenters();
        let mut factors = match current {
            Replication::PerDatacenter(factors) => self.without_former(factors),
            Replication::Simple(_) if ours.len() > 1 && !self.cluster.pins.guest => BTreeMap::new(),
            _ => return None,
        };
        for datacenter in ours {
            let factor = factors.entry(datacenter.clone()).or_default();
            *factor = SYSTEM_REPLICAS.min(self.shape.in_datacenter(datacenter)).max(*factor);
        }
        Some(Replication::PerDatacenter(factors)).filter(|next| next != current)
    }

    fn extend_listed(&mut self, keyspaces: &'a Keyspaces, target: &Shape) -> Flow {
        // A new cluster has no keyspaces yet, and their owners will make them as they see fit.
        let datacenters = self.goal.datacenters.iter().filter(|_| user_keyspaces(keyspaces).next().is_some());
        for (datacenter, goal) in datacenters {
            let nodes = self.shape.in_datacenter(datacenter).min(target.in_datacenter(datacenter));
            for (name, &factor) in &goal.keyspaces {
                let problem = match keyspaces.get(name) {
                    Some(current) if current.factor(datacenter) > 0 => continue,
                    None => "it does not exist; create it".to_owned(),
                    Some(_) if factor > nodes => format!("that has {nodes} node(s) for {factor} replicas; add nodes"),
                    Some(current @ Replication::PerDatacenter(factors)) => {
                        self.owe_rebuild(name, datacenter)?;
                        let next = factors.clone().into_iter().chain([(datacenter.clone(), factor)]).collect();
                        return self.alter(name, current, Replication::PerDatacenter(next));
                    }
                    Some(_) => "it does not use NetworkTopologyStrategy; alter it".to_owned(),
                };
                let message = format!(
                    "keyspace {name} cannot be extended to {datacenter}: {problem}, or take it off that datacenter's list"
                );
                self.block(BlockReason::KeyspaceUnusable, message);
            }
        }
        Continue(())
    }

    /// Recorded before the keyspace is altered, since afterwards nothing shows that the new replicas are empty.
    fn owe_rebuild(&self, keyspace: &Name, datacenter: &Name) -> Flow {
        let local = self.members.iter().filter(|known| known.slot.rack.datacenter == *datacenter);
        let hosts: BTreeSet<_> = local.map(|known| known.member.host).collect();
        if self.ledger.rebuilds.get(keyspace).is_some_and(|owing| owing.is_superset(&hosts)) {
            return Continue(());
        }
        self.record(format!("{datacenter} will have to copy keyspace {keyspace}"), |ledger| {
            ledger.rebuilds.entry(keyspace.clone()).or_default().extend(hosts);
        })
    }

    fn alter(&mut self, keyspace: &Name, current: &Replication, next: Replication) -> Flow {
        let work = Work::Replicate(keyspace.clone());
        self.await_turn(&work)?;
        self.await_health(None)?;
        self.send_alter(format!("replicating {keyspace} as {next}"), work, keyspace.clone(), current, next)
    }
}

//! What each declared keyspace calls for.

use std::collections::BTreeMap;

use super::Facts;
use crate::{
    Name, Replication,
    declared::{DeclaredKeyspace, Reason, Standing},
    operation::OperationKind,
};

/// What comes next for a keyspace.
pub(crate) enum KeyspaceNeed<'a> {
    Creation,
    /// One step, from what it has to this.
    Step(&'a Replication, Replication),
}

impl<'a> Facts<'a> {
    /// Why no keyspace or role may be made at present.
    pub fn declarations_obstacle(&self) -> Option<&'static str> {
        let backups = &self.ledger.backups;
        if self.ledger.stopped {
            Some("the cluster is stopped")
        } else if self.members.is_empty() || self.ledger.founding.is_some() {
            Some("waiting for the cluster to be founded")
        } else if self.ledger.is_adopting() {
            Some("waiting for the adoption to be finalized")
        } else if backups.is_owed_restore || backups.restore.is_some() {
            Some("waiting for the restore to end")
        } else {
            None
        }
    }

    /// The error is how it stands with nothing to do, unless this look cannot tell.
    pub fn keyspace_need(&self, wanted: &DeclaredKeyspace) -> Result<KeyspaceNeed<'a>, Option<Standing>> {
        let (own, stand) = (&wanted.declaration, |reason, message: String| Some(Standing::new(reason, message)));
        if let Some(refusal) = own.refusal(self.goal.keyspaces.iter().map(|other| &other.declaration)) {
            return Err(Some(refusal));
        }
        if self.ledger.altered.get(&own.name).is_some_and(|source| own.is_behind(source)) {
            return Err(None);
        }
        let current = self.seen.keyspaces.as_deref().ok_or(None)?.get(&own.name);
        let has = |datacenter: &Name| current.map_or(0, |current| current.factor(datacenter));
        let changes: Vec<_> = wanted.replicas.iter().filter(|(name, factor)| **factor != has(name)).collect();
        let factors = match current {
            Some(current) if changes.is_empty() => {
                return Err(stand(Reason::Settled, format!("it is replicated as {current}")));
            }
            Some(Replication::PerDatacenter(factors)) => Some(factors),
            Some(Replication::Simple(_) | Replication::Other(_)) => {
                let message = "it exists, and does not use NetworkTopologyStrategy; alter it and repair it first";
                return Err(stand(Reason::Unsupported, message.to_owned()));
            }
            None => None,
        };
        let obstacle = (self.declarations_obstacle())
            .or(self.held.then_some("waiting for the cluster's spec to be accepted"))
            .or(self.is_mixed().then_some("waiting for the upgrade to end"));
        if let Some(why) = obstacle {
            return Err(stand(Reason::Waiting, why.to_owned()));
        }
        if let Some(why) = changes.iter().find_map(|(name, factor)| self.misfit(name, has(name), **factor)) {
            return Err(Some(why));
        }
        let Some((current, factors)) = current.zip(factors) else { return Ok(KeyspaceNeed::Creation) };
        if !wanted.allows_change {
            let message = format!(
                "it is replicated as {current}. A new replica is empty until its repair, so a read at ONE can miss \
                 rows meanwhile, and a former one is wiped; to go ahead, set spec.allowReplicationChange"
            );
            return Err(stand(Reason::ChangeNotAllowed, message));
        }
        if let Some(why) = self.goal.lacks(OperationKind::Repair).or(self.goal.lacks(OperationKind::Cleanup)) {
            return Err(stand(Reason::Unsupported, why));
        }
        Ok(KeyspaceNeed::Step(current, next_step(self.without_former(factors), &changes)))
    }

    /// Why `datacenter` cannot go from so many replicas to so many.
    fn misfit(&self, datacenter: &Name, from: u32, to: u32) -> Option<Standing> {
        let (nodes, planned) = (self.sizes.in_datacenter(datacenter), self.goal.datacenters.get(datacenter));
        let (reason, message) = match planned.map(|planned| planned.size()) {
            _ if to < from && (nodes > 0 || !self.cluster.pins.guest) => return None,
            None => {
                (Reason::Unsupported, format!("the cluster's spec has no datacenter {datacenter}; correct the name"))
            }
            Some(size) if size < to.into() => (
                Reason::Unsupported,
                format!("{datacenter} has {size} node(s) for {to} replicas; add nodes, or ask for fewer"),
            ),
            Some(_) if nodes < to => (Reason::Waiting, format!("waiting for {datacenter} to have {to} node(s)")),
            Some(_) => return None,
        };
        Some(Standing::new(reason, message))
    }
}

/// By one replica, a quorum before the step always meets a quorum after it. A whole datacenter comes or goes at once,
/// since it has no local readers then. Gains come before losses.
fn next_step(mut factors: BTreeMap<Name, u32>, changes: &[(&Name, &u32)]) -> Replication {
    let has = |factors: &BTreeMap<Name, u32>, name: &Name| factors.get(name).copied().unwrap_or(0);
    if let Some(&(name, &to)) = changes.iter().min_by_key(|(name, to)| **to < has(&factors, name)) {
        let from = has(&factors, name);
        factors.insert(name.clone(), if from == 0 || to == 0 { to } else { to.clamp(from - 1, from + 1) });
    }
    factors.retain(|_, factor| *factor > 0);
    Replication::PerDatacenter(factors)
}

//! What a look at a cluster has to include, and for how many steps it serves. The engine and the simulator share this.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use crate::{
    Block, Decision, Goal, Ledger, Next, Observation, Slot, Step, Timestamp,
    ledger::WorkKind,
    observation::{BudgetView, Mode, NodeStatus, PodView},
    repair::{Catalog, Layout},
    step::Action,
    task::Chore,
};

const ROUTINE_VIEWS: usize = 3;
/// Sizes and settings change with no sign of it in a look.
const LAYOUT_LIFE: Duration = Duration::from_secs(900);
/// More than follow any one look, so that a pass ends whatever the planner says.
pub const MOST_STEPS: usize = 12;

/// The nodes whose view of the ring a routine look reads, once every pod has answered about itself. Before anything
/// that cannot be taken back, the planner asks for a [survey](crate::Next::Survey) of all.
pub fn routine_viewers(ledger: Option<&Ledger>, seen: &Observation) -> Vec<Slot> {
    let Some(ledger) = ledger else { return Vec::new() };
    let changing = ledger.change.as_ref().map(|change| change.slot());
    let is_steady = |(slot, pod): &(&Slot, &PodView)| {
        pod.node.as_ref().is_some_and(|node| matches!(node.mode, Mode::Normal | Mode::DecommissionFailed))
            && changing != Some(slot)
    };
    let mut steady: Vec<_> = seen.pods.iter().filter(is_steady).map(|(slot, _)| slot).collect();
    // One from each rack, before a second from any.
    steady.sort_by_key(|slot| slot.ordinal);
    steady.into_iter().filter(|slot| ledger.members.contains_key(slot)).take(ROUTINE_VIEWS).cloned().collect()
}

/// Whether reading the views of `viewers` leaves out no node that answers.
pub fn is_survey(viewers: &[Slot], seen: &Observation) -> bool {
    seen.pods.iter().all(|(slot, pod)| pod.node.is_none() || viewers.contains(slot))
}

/// Whether a look asks each node for its pending compactions, which only the start of a segment depends on.
pub fn wants_compactions(goal: &Goal, ledger: &Ledger, now: Timestamp) -> bool {
    ledger.pending.has(WorkKind::Repair)
        || goal.tasks.iter().any(|task| task.chore == Chore::Repair)
        || (goal.repair.enabled != Some(false) && !ledger.repairs.scheduler && ledger.wants_repair(now))
}

/// Whether to read the tables and tokens, and decide again. A change of the ring is not held up for that.
pub fn wants_layout(goal: &Goal, ledger: Option<&Ledger>, seen: &Observation, decision: &Decision) -> bool {
    let is_calm = |ledger: &Ledger| !ledger.is_changing() || !decision.blocked.is_empty() || !goal.tasks.is_empty();
    seen.layout.is_none()
        && seen.keyspaces.is_some()
        && matches!(decision.next, Next::Wait(_) | Next::Settled)
        && ledger.is_some_and(is_calm)
}

/// The node to read the roles from, if any role is declared or managed.
pub fn role_source<'s>(goal: &Goal, ledger: &Ledger, seen: &'s Observation) -> Option<(&'s Slot, &'s PodView)> {
    let is_wanted = !goal.roles.is_empty() || !ledger.roles.is_empty();
    let is_ours = ledger.has_passwords() && ledger.logins.secured && !ledger.is_adopting();
    (is_wanted && is_ours).then(|| layout_sources(seen).first().copied()).flatten()
}

/// The nodes to read the tables and tokens from: in each datacenter, the first that serves. The first of all has told its view.
pub fn layout_sources(seen: &Observation) -> Vec<(&Slot, &PodView)> {
    let is_normal = |node: &NodeStatus| node.serving && matches!(node.mode, Mode::Normal | Mode::DecommissionFailed);
    let serving = || seen.pods.iter().filter(|(_, pod)| pod.node.as_ref().is_some_and(is_normal));
    let Some(first) = serving().find(|(_, pod)| pod.ring.is_some()) else { return Vec::new() };
    let mut all: Vec<_> = serving().filter(|(slot, _)| slot.rack.datacenter != first.0.rack.datacenter).collect();
    all.dedup_by_key(|(slot, _)| &slot.rack.datacenter);
    all.insert(0, first);
    all
}

impl Layout {
    /// Lays out what the [sources](layout_sources) of this look have said, in their order. There is no outcome if
    /// the look has too little.
    pub fn of(seen: &Observation, catalogs: Vec<Catalog>) -> Option<Result<Arc<Self>, String>> {
        let (mut catalogs, (_, source)) = (catalogs.into_iter(), *layout_sources(seen).first()?);
        let (mut catalog, ring) = (catalogs.next()?, source.ring.as_ref()?);
        // A node's table of peers can keep a host that has been replaced.
        let owners: BTreeSet<_> = ring.peers.iter().filter(|peer| peer.owner).map(|peer| peer.host).collect();
        catalog.owners.retain(|owner| owners.contains(&owner.host));
        if catalog.owners.len() < owners.len() {
            return Some(Err("a member's table of peers lacks the tokens of another".to_owned()));
        }
        for (keyspace, theirs) in catalogs.flat_map(|other| other.tables) {
            for table in catalog.tables.get_mut(&keyspace).into_iter().flatten() {
                let same = theirs.iter().find(|other| other.name == table.name);
                table.bytes = table.bytes.max(same.map_or(0, |other| other.bytes));
            }
        }
        Some(Ok(Self::new(catalog, seen.keyspaces.as_deref()?, source.node.as_ref()?.schema.clone(), seen.now)))
    }

    /// Whether it can be used for this look too.
    pub fn fits(&self, seen: &Observation) -> bool {
        let Some((_, source)) = layout_sources(seen).first().copied() else { return false };
        let owners = source.ring.iter().flat_map(|ring| &ring.peers).filter(|peer| peer.owner);
        seen.now < self.read_at.after(LAYOUT_LIFE)
            && source.node.as_ref().is_some_and(|node| node.schema == self.schema)
            && seen.keyspaces.as_deref().is_some_and(|keyspaces| self.is_for(keyspaces))
            && owners.clone().count() == self.hosts.len()
            && owners.into_iter().all(|peer| self.hosts.binary_search(&peer.host).is_ok())
    }
}

impl Observation {
    /// Brings this look up to date with a step that was taken on it. Returns whether it can be decided on once more.
    ///
    /// Of that decision, only a step that [needs no look](Step::needs_no_look) is to be taken.
    pub fn follow(&mut self, taken: &Step) -> bool {
        let Some(action) = &taken.action else { return true };
        match action {
            Action::PublishRoster(roster) => self.roster = Some(Arc::new(roster.clone())),
            Action::SetBudget { min_available } => {
                self.budget = Some(BudgetView { min_available: *min_available, allows: false });
            }
            Action::ScaleRack { rack, replicas } => {
                if let Some(view) = self.racks.get_mut(rack) {
                    (view.replicas, view.synced) = (*replicas, false);
                }
            }
            Action::GiveTicket { slot, ticket } if taken.needs_no_look => {
                if let Some(pod) = self.pods.get_mut(slot) {
                    pod.ticket = Some(Arc::new(ticket.clone()));
                }
            }
            Action::DeleteClaim(proof) => {
                for claim in self.claims.get_mut(proof.slot()).map(Arc::make_mut).unwrap_or_default() {
                    claim.terminating |= claim.uid == proof.claim().uid;
                }
            }
            Action::GiveTicket { .. }
            | Action::GiveTickets(_)
            | Action::ApplyRack { .. }
            | Action::RevertRack(_)
            | Action::HandBackRack { .. }
            | Action::StartTrial(_)
            | Action::EndTrial
            | Action::GenerateLogin(_)
            | Action::DeleteRack(_)
            | Action::ReleaseRack(_)
            | Action::ExpandClaim { .. }
            | Action::RecreatePod { .. }
            | Action::RestartPod { .. }
            | Action::RestartPods(_)
            | Action::AbandonPod { .. }
            | Action::Calls(_) => return false,
        }
        true
    }

    /// Notes that Kubernetes has refused `action`. Returns whether that is news, so that this look is to be decided on
    /// once more: a write that keeps being refused must not starve the work behind it.
    pub fn refuse(&mut self, action: &Action, why: Block) -> bool {
        let new = action.write().filter(|write| self.refused.iter().all(|(known, _)| known != write));
        new.map(|write| self.refused.push((write, why))).is_some()
    }
}

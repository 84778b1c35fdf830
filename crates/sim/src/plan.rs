//! The steps of a change: what the planner does on the model when nothing goes wrong.

use std::collections::BTreeMap;

use ringwright_planner::{Block, BlockReason, Ledger, Milestone, RackId};

use crate::{Failure, Invariant, PlannedStep, Scenario, World, scenario::Origin, start};

/// What a change would do.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Plan {
    /// What was taken for granted, for people.
    pub assumptions: Vec<String>,
    /// Every rack's size before and after.
    pub racks: Vec<RackChange>,
    /// The steps, without bookkeeping.
    pub steps: Vec<PlannedStep>,
    /// What would be refused.
    pub blocked: Vec<Block>,
}

/// One rack's members before and after.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RackChange {
    /// The rack.
    pub rack: RackId,
    /// Its members now.
    pub before: usize,
    /// Its members once the steps are taken.
    pub after: usize,
}

impl Scenario {
    /// The steps that the operator takes when nothing goes wrong.
    ///
    /// # Errors
    /// If even that breaks an invariant.
    pub fn plan(&self) -> Result<Plan, Failure> {
        let mut sim = self.start();
        sim.hurried = true;
        let before = sim.world().members();
        let mut blocked = Vec::new();
        match (sim.settle(), silent_pod(sim.world())) {
            (Ok(outcome), _) => blocked.extend(outcome.blocked),
            // A real pod that does not answer is taken to stay silent, so the operator would go on waiting for it.
            (Err(failure), Some(block)) if failure.invariant == Invariant::Converges => blocked.push(block),
            (Err(failure), _) => return Err(failure),
        }

        let mut sizes: BTreeMap<RackId, (usize, usize)> = BTreeMap::new();
        for (name, datacenter) in &self.goal.datacenters {
            sizes.extend(datacenter.racks.keys().map(|rack| (RackId::new(name.clone(), rack.clone()), (0, 0))));
        }
        before.into_keys().for_each(|slot| sizes.entry(slot.rack).or_default().0 += 1);
        sim.world().members().into_keys().for_each(|slot| sizes.entry(slot.rack).or_default().1 += 1);
        let racks = sizes.into_iter().map(|(rack, (before, after))| RackChange { rack, before, after }).collect();

        let mut steps = sim.outcome().steps.clone();
        // A node's claims go one by one, but as one step.
        steps.dedup_by(|next, last| {
            matches!(next.action, Milestone::DeleteVolume | Milestone::ExpandVolume)
                && (next.action, &next.slot) == (last.action, &last.slot)
        });
        steps
            .chunk_by_mut(|a, b| a.wave == b.wave)
            .zip(1..)
            .for_each(|(all, wave)| all.iter_mut().for_each(|step| step.wave = wave));
        let failed = sim
            .world()
            .reports
            .iter()
            .filter_map(|(name, run)| Some((name, run.end.as_ref().filter(|end| !end.succeeded)?)));
        blocked.extend(
            failed.map(|(name, end)| Block::new(BlockReason::InvalidSpec, format!("task {name}: {}", end.message))),
        );
        let declared = sim.declared_report();
        for (kind, all) in [("keyspace", declared.keyspaces), ("role", declared.roles)] {
            let refused = all.into_iter().filter(|(_, standing)| standing.reason.is_refusal());
            blocked
                .extend(refused.map(|(name, why)| {
                    Block::new(BlockReason::InvalidSpec, format!("{kind} {name}: {}", why.message))
                }));
        }
        Ok(Plan { assumptions: self.assumptions(), racks, steps, blocked })
    }

    /// What the scenario takes for granted, for people.
    pub fn assumptions(&self) -> Vec<String> {
        let mut all = Vec::new();
        match &self.origin {
            Origin::Nothing => all.push("the cluster does not exist yet, and has left no volumes behind".to_owned()),
            Origin::Settled(goal) => {
                all.push("the cluster matches the old manifest, every member is up, and nothing is owed".to_owned());
                if self.keyspaces.is_empty() && goal.keyspaces.is_empty() {
                    let replication = start::assumed_replication(goal);
                    all.push(format!(
                        "no keyspace was stated, so there is one, `{}`, replicated as {replication}",
                        start::ASSUMED_KEYSPACE
                    ));
                }
                all.push(match self.load {
                    0 => "the nodes' loads are unknown, so free space is not checked".to_owned(),
                    load => format!("each node holds {load} bytes"),
                });
            }
            Origin::Inherited(_) => all.push("every member stays up until its turn".to_owned()),
            Origin::Observed(state) => {
                all.push("loads and keyspaces stay as they were seen, and what did not answer stays silent".to_owned());
                if state.1.keyspaces.is_none() && state.0.as_ref().is_some_and(Ledger::may_hold_data) {
                    all.push("no member listed its keyspaces, so their replication is not checked".to_owned());
                }
            }
        }
        all.extend(
            self.keyspaces.iter().map(|(name, replication)| format!("keyspace {name} is replicated as {replication}")),
        );
        if self.goal.pins.guest && !matches!(self.origin, Origin::Observed(_)) {
            all.push(format!(
                "the extra seeds lead to a healthy ring, with 3 nodes in datacenter `{}`",
                start::FOREIGN
            ));
        }
        all.push("new pods can be scheduled, and Cassandra accepts their configuration".to_owned());
        all
    }
}

fn silent_pod(world: &World) -> Option<Block> {
    let (slot, why) = world.stuck.iter().find(|(slot, _)| world.pod(slot).is_some())?;
    Some(Block::new(BlockReason::MemberDown, format!("{slot} does not answer: {why}; nothing changes until it does")))
}

//! Asks each workflow in turn, and admits one step. Only here does an unmet need become a wait or a block.

mod needs;
mod table;

use std::{
    collections::BTreeMap,
    ops::ControlFlow::{self, Break, Continue},
};

use crate::{
    Block, BlockReason, Decision, Goal, Ledger, Next, Observation, Step, Uid,
    facts::Facts,
    proposal::{Flow, Lock, Need, Outcome, Proposal, wait},
    workflows::{budget, recovery},
};

/// Decides the next step towards `goal`.
///
/// `ledger` is `None` only if none is stored. Both it and `seen` may be stale: see [`Step`] for why that is safe.
pub fn decide(goal: &Goal, ledger: Option<&Ledger>, seen: &Observation) -> Decision {
    let opening = match ledger {
        None => recovery::open(goal, seen),
        Some(ledger) if ledger.is_past(&goal.source) => Next::Stale,
        Some(ledger) if ledger.source != goal.source => take_up(goal, ledger),
        Some(ledger) => match &ledger.cluster {
            None => return recovery::recover(goal, ledger, seen),
            // Under other names the pods and claims would not be found, and every member would seem lost.
            Some(cluster)
                if cluster.pins.inherited != goal.pins.inherited
                    && goal.refusal.is_none()
                    && ledger.may_hold_data() =>
            {
                let message = "spec.inheritedRacks is fixed, since it names the pods and their claims; set it back";
                return Decision {
                    blocked: vec![Block::new(BlockReason::ImmutableField, message)],
                    ..Next::Settled.into()
                };
            }
            Some(cluster) => return Round::new(&Facts::new(goal, ledger, cluster, seen)).run(),
        },
    };
    Decision { blocked: goal.refusal.iter().cloned().collect(), ..opening.into() }
}

/// Records a new generation before anything is done for it, so that no older one can be acted on afterwards.
fn take_up(goal: &Goal, ledger: &Ledger) -> Next {
    let mut next = ledger.clone();
    if ledger.source.uid != goal.source.uid {
        next.previous_source = Some(ledger.source.uid.clone());
    }
    next.source = goal.source.clone();
    Next::Act(Box::new(Step::new(next, None, format!("taking up generation {} of the spec", goal.source.generation))))
}

/// How a workflow stands that has no step to take.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    Done,
    Blocked,
    Waiting,
}

/// `Break` is the step, or the survey, that ends the round.
type Verdict = ControlFlow<Next, Standing>;

/// One walk down the schedule.
struct Round<'f> {
    facts: &'f Facts<'f>,
    held: Vec<Lock>,
    blocked: Vec<Block>,
    waits: Vec<String>,
    queued: Option<String>,
    waits_by_task: BTreeMap<Uid, String>,
}

impl<'f> Round<'f> {
    fn new(facts: &'f Facts<'f>) -> Self {
        let mut round = Self {
            facts,
            held: Vec::new(),
            blocked: Vec::new(),
            waits: Vec::new(),
            queued: None,
            waits_by_task: BTreeMap::new(),
        };
        facts.obstacles.iter().for_each(|block| round.block(block.clone(), None));
        round
    }

    fn run(mut self) -> Decision {
        let next = self.walk().break_value();
        self.facts.failing_pods().for_each(|block| self.block(block, None));
        let next = next.unwrap_or_else(|| match self.queued.filter(|_| self.blocked.is_empty()) {
            _ if !self.waits.is_empty() => Next::Wait(self.waits.join("; ")),
            queued => queued.map_or(Next::Settled, Next::Wait),
        });
        let first = self.facts.goal.tasks.iter().find_map(|task| self.waits_by_task.get(&task.id));
        let tasks_wait = first.or(self.waits_by_task.values().next()).cloned();
        Decision { next, blocked: self.blocked, tasks_wait, waits_by_task: self.waits_by_task }
    }

    fn walk(&mut self) -> ControlFlow<Next> {
        for (workflow, needs_free, holds) in
            if self.facts.ledger.is_adopting() { table::ADOPTING } else { table::SCHEDULE }
        {
            if needs_free.iter().any(|lock| self.held.contains(lock)) {
                continue;
            }
            let standing = self.judge(workflow(self.facts), None, false)?;
            if standing != Standing::Done {
                let is_in_trouble = standing == Standing::Blocked || self.facts.may_need_a_cure();
                self.held.extend(holds.iter().filter(|lock| **lock != Lock::Turn || !is_in_trouble));
            }
        }
        // A block can last for days, and workers have to be drained meanwhile.
        if !self.blocked.is_empty() && !self.held.contains(&Lock::Nodes) {
            self.judge(budget::reopen(self.facts), None, false)?;
        }
        Continue(())
    }

    /// Segments hold up only a step that is `quiet` and otherwise ready. So a workflow that is stuck for days, on a
    /// member that is down, does not stop the repair of other ranges.
    fn judge(&mut self, flow: Flow, task: Option<&Uid>, quiet: bool) -> Verdict {
        let Break(Proposal { needs, locks, task: own, outcome }) = flow else { return Continue(Standing::Done) };
        let task = own.as_ref().or(task);
        let quiet = quiet || needs.iter().any(|need| matches!(need, Need::NoCalls | Need::Idle));
        let mut standing = Standing::Done;
        for need in needs {
            standing = self.judge(self.unmet(need), task, false)?;
            if standing != Standing::Done {
                break;
            }
        }
        if standing == Standing::Done {
            standing = self.admit(outcome, task, quiet)?;
        }
        self.held.extend(locks.into_iter().filter(|_| standing == Standing::Waiting));
        Continue(standing)
    }

    fn unmet(&self, need: Need) -> Flow {
        match &need {
            Need::Free(lock) if self.held.contains(lock) => {
                let cause = self.waits.first().or(self.queued.as_ref()).map(|cause| format!(": {cause}"));
                wait(format!("waiting for the cluster to settle{}", cause.unwrap_or_default()))
            }
            need => needs::unmet(self.facts, need),
        }
    }

    fn admit(&mut self, outcome: Outcome, task: Option<&Uid>, quiet: bool) -> Verdict {
        Continue(match outcome {
            Outcome::Step(_) if quiet && !self.facts.ledger.repairs.segments.is_empty() => {
                self.held.push(Lock::Segments);
                self.admit(
                    Outcome::Wait("waiting for the running segments of a repair to end".to_owned()),
                    task,
                    false,
                )?
            }
            Outcome::Step(step) => match step.action.as_ref().and_then(|action| self.facts.refusal(&action.write()?)) {
                Some(refusal) => self.admit(Outcome::Halt(refusal.clone()), task, false)?,
                None => return Break(Next::Act(Box::new(Step { for_task: step.for_task || task.is_some(), ..*step }))),
            },
            Outcome::Survey => return Break(Next::Survey),
            Outcome::Wait(reason) | Outcome::Queue(reason) if let Some(task) = task => {
                self.waits_by_task.entry(task.clone()).or_insert(reason);
                Standing::Waiting
            }
            Outcome::Wait(reason) => {
                self.waits.extend(Some(reason).filter(|reason| !self.waits.contains(reason)));
                Standing::Waiting
            }
            Outcome::Queue(reason) => {
                self.queued.get_or_insert(reason);
                Standing::Waiting
            }
            Outcome::Halt(block) => {
                self.block(block, task);
                Standing::Blocked
            }
            Outcome::Refuse(block) => {
                self.block(block, task);
                Standing::Done
            }
            Outcome::Rest => Standing::Waiting,
            Outcome::Nothing => Standing::Done,
            Outcome::Several(all) => all
                .into_iter()
                .try_fold(Standing::Done, |most, one| Continue(most.max(self.judge(Break(one), task, quiet)?)))?,
        })
    }

    fn block(&mut self, block: Block, task: Option<&Uid>) {
        match task {
            Some(task) => drop(self.waits_by_task.entry(task.clone()).or_insert(block.message)),
            None => self.blocked.extend(Some(block).filter(|block| !self.blocked.contains(block))),
        }
    }
}

//! One run: the planner and the model take turns, and every turn is checked.

use std::{collections::VecDeque, time::Duration};

use ringwright_planner::{
    BackupReport, Block, Decision, DeclaredReport, Ledger, Milestone, Next, Observation, RepairReport, Slot, Step,
    backup_report, declared_report, look, repair::Layout, repair_report, step::Action,
};

use crate::{
    Failure, Fault, Injection, Invariant, Outcome, PlannedStep, Scenario, StepKind, World, blindness::Blindness,
    kube::Kube, operator::Memory, promises::Verdict, world::TICK,
};

/// How many earlier views a stale read can come from.
const PAST_VIEWS: usize = 40;
/// An idle wait doubles this often before it counts as endless, which outlasts any back-off or cool-down.
const IDLE_WAITS: u32 = 22;
const TRACE_LINES: usize = 25;

/// A run in progress, which a test can stop, disturb and go on with.
#[derive(Clone)]
pub struct Sim {
    scenario: Scenario,
    pub(crate) world: World,
    pub(crate) memory: Memory,
    pub(crate) blindness: Vec<Blindness>,
    pub(crate) past: VecDeque<Kube>,
    /// Whether the world finishes all that it has begun between two passes. The steps are the same, and come sooner.
    pub(crate) hurried: bool,
    /// Actions that deposed leaders are about to send, and at which pass.
    late: Vec<(usize, Kube, Action)>,
    /// The last look, brought up to date with the step taken on it. The world goes on meanwhile.
    last_look: Option<(Kube, Observation)>,
    pub(crate) faults: Vec<Injection>,
    outcome: Outcome,
    trace: VecDeque<String>,
    idle_waits: u32,
    /// Whether the last pass found nothing to do, with nothing under way.
    at_rest: bool,
    waiting_for: Option<String>,
    /// While time is let go by, how much does at each wait.
    stride: Option<Duration>,
    /// The version of the ledger whose record of repairs was last compared with the truth.
    checked: Option<u64>,
}

impl Sim {
    pub(crate) fn new(scenario: Scenario, world: World) -> Self {
        Self {
            scenario,
            world,
            memory: Memory::default(),
            blindness: Vec::new(),
            past: VecDeque::new(),
            hurried: false,
            late: Vec::new(),
            last_look: None,
            faults: Vec::new(),
            outcome: Outcome::default(),
            trace: VecDeque::new(),
            idle_waits: 0,
            at_rest: false,
            waiting_for: None,
            stride: None,
            checked: None,
        }
    }

    /// The truth.
    pub fn world(&self) -> &World {
        &self.world
    }

    /// The stored ledger.
    pub fn ledger(&self) -> Option<&Ledger> {
        self.world.kube.ledger.as_ref().map(|ledger| &*ledger.value)
    }

    /// The run so far, with the blocks of the latest pass.
    pub fn outcome(&self) -> &Outcome {
        &self.outcome
    }

    /// What the status would say of repair.
    pub fn repair_report(&self) -> Option<RepairReport> {
        let (_, mut seen) = self.look();
        seen.layout = seen.layout.take().or_else(|| Layout::of(&seen, vec![self.world.nodes.catalog()]));
        repair_report(self.world.goal(), self.ledger()?, &seen)
    }

    /// What the statuses of the declared keyspaces and roles would say.
    pub fn declared_report(&self) -> DeclaredReport {
        self.ledger().map(|ledger| declared_report(self.world.goal(), ledger, &self.look().1)).unwrap_or_default()
    }

    /// What the status would say of backups.
    pub fn backup_report(&self) -> Option<BackupReport> {
        backup_report(self.world.goal(), self.ledger()?, &self.look().1)
    }

    /// Lets `span` go by, with the operator looking after each `stride` of it.
    ///
    /// # Errors
    /// If an invariant is broken.
    pub fn pass_time(&mut self, span: Duration, stride: Duration) -> Result<(), Failure> {
        let end = self.world.now().after(span);
        self.stride = Some(stride);
        let mut verdict = Ok(());
        while verdict.is_ok() && self.world.now() < end {
            verdict = self.pass();
        }
        self.stride = None;
        verdict.map_err(|broken| self.failure(broken))
    }

    /// Runs until `reached` holds.
    ///
    /// # Errors
    /// If an invariant is broken, or the run ends first.
    pub fn run_until(&mut self, mut reached: impl FnMut(&Self) -> bool) -> Result<(), Failure> {
        self.run(&mut reached)?;
        if reached(self) {
            Ok(())
        } else {
            Err(self.failure((Invariant::Converges, "the awaited state never came".to_owned())))
        }
    }

    /// Runs until nothing more happens.
    ///
    /// # Errors
    /// If an invariant is broken.
    pub fn settle(&mut self) -> Result<Outcome, Failure> {
        self.run(&mut |_| false)?;
        let verdict = match (&self.outcome.blocked[..], &self.waiting_for) {
            ([], Some(reason)) => Err((Invariant::Converges, format!("it waits for ever: {reason}"))),
            ([], None) => self.world.check_settled(),
            (blocked, _) => self.world.check_blocked(blocked),
        };
        verdict.map(|()| self.outcome.clone()).map_err(|broken| self.failure(broken))
    }

    fn run(&mut self, reached: &mut dyn FnMut(&Self) -> bool) -> Result<(), Failure> {
        let nodes = self.world.nodes.sites.len() + usize::try_from(self.world.goal().size()).unwrap_or(0);
        let budget = self.outcome.passes.len() + 3000 + 200 * nodes;
        (self.at_rest, self.idle_waits) = (false, 0);
        while !reached(self) && !self.at_rest {
            self.pass().map_err(|broken| self.failure(broken))?;
            if self.outcome.passes.len() > budget {
                return Err(self.failure((Invariant::Converges, "it never comes to rest".to_owned())));
            }
        }
        Ok(())
    }

    fn failure(&self, (invariant, detail): (Invariant, String)) -> Failure {
        Failure { invariant, detail, faults: self.faults.clone(), trace: self.trace.iter().cloned().collect() }
    }

    fn tell(&mut self, what: &str) {
        // A loop would push its own cause out of the trace.
        if self.trace.back().is_some_and(|last| last.ends_with(what)) {
            return;
        }
        if self.trace.len() == TRACE_LINES {
            self.trace.pop_front();
        }
        self.trace.push_back(format!("{:>4}  {what}", self.outcome.passes.len()));
    }

    fn check(&mut self) -> Verdict {
        self.world.check()?;
        let version = crate::kube::version(self.world.kube.ledger.as_ref());
        if std::mem::replace(&mut self.checked, version) != version {
            self.world.check_freshness()?;
            self.world.check_backups()?;
        }
        self.scenario
            .invariants
            .iter()
            .try_for_each(|(name, holds)| holds(&self.world).map_err(|why| (Invariant::Custom(name.clone()), why)))
    }

    fn decide(&mut self, view: &Kube, seen: &mut Observation) -> Decision {
        let decision = self.decide_with_views(view, seen);
        if !look::wants_layout(&view.goal, view.ledger.as_ref().map(|one| &*one.value), seen, &decision) {
            return decision;
        }
        seen.layout = Layout::of(seen, vec![self.world.nodes.catalog()]);
        self.memory.layout = seen.layout.clone().and_then(Result::ok);
        self.decide_with_views(view, seen)
    }

    fn decide_with_views(&self, view: &Kube, seen: &mut Observation) -> Decision {
        let decide = |seen: &_| (self.scenario.planner)(&view.goal, view.ledger.as_ref().map(|one| &*one.value), seen);
        let decision = decide(seen);
        if decision.next != Next::Survey {
            return decision;
        }
        self.world.read_views(seen, |_| true);
        self.blindness.iter().for_each(|blind| blind.distort_answers(seen));
        seen.surveyed = true;
        decide(seen)
    }

    fn look(&self) -> (Kube, Observation) {
        let mut view = self.world.kube.clone();
        self.blindness.iter().for_each(|blind| blind.distort_objects(&mut view));
        let mut seen = self.world.observe(&view, &self.memory);
        self.blindness.iter().for_each(|blind| blind.distort_answers(&mut seen));
        let viewers = look::routine_viewers(view.ledger.as_ref().map(|ledger| &*ledger.value), &seen);
        self.world.read_views(&mut seen, |slot| viewers.contains(slot));
        self.blindness.iter().for_each(|blind| blind.distort_answers(&mut seen));
        seen.surveyed = look::is_survey(&viewers, &seen);
        seen.layout = self.memory.layout.clone().filter(|layout| layout.fits(&seen)).map(Ok);
        (view, seen)
    }

    /// Like the engine, it takes a new look unless the last one serves, and goes on past a write that is refused.
    fn look_and_decide(&mut self) -> (Kube, Observation, Decision) {
        if let Some((view, mut seen)) = self.last_look.take() {
            let decision = self.decide_with_views(&view, &mut seen);
            if matches!(&decision.next, Next::Act(step) if step.needs_no_look && self.refusal(step).is_none()) {
                return (view, seen, decision);
            }
        }
        let (mut view, mut seen) = self.look();
        loop {
            let decision = self.decide(&view, &mut seen);
            let Next::Act(step) = &decision.next else { return (view, seen, decision) };
            let Some((action, why)) = self.refusal(step) else { return (view, seen, decision) };
            if !self.world.store(&view, step.ledger.clone()) || !seen.refuse(action, why) {
                return (view, seen, Next::Stale.into());
            }
            view.ledger.clone_from(&self.world.kube.ledger);
        }
    }

    fn refusal<'s>(&self, step: &'s Step) -> Option<(&'s Action, Block)> {
        step.action.as_ref().and_then(|action| Some((action, self.world.refusal(action)?)))
    }

    fn pass(&mut self) -> Verdict {
        let number = self.outcome.passes.len();
        if !self.hurried {
            self.past.truncate(PAST_VIEWS - 1);
            self.past.push_front(self.world.kube.clone());
        }
        let (view, mut seen, decision) = self.look_and_decide();
        let kind = StepKind::of(&decision.next, &self.world);
        let due: Vec<_> =
            self.faults.iter().filter(|one| one.pass == number && kind.admits(one.fault)).copied().collect();
        let was_disturbed = !due.is_empty() || !self.blindness.is_empty() || !self.late.is_empty();
        self.blindness.retain_mut(|blind| {
            blind.passes.checked_sub(1).inspect(|left| blind.passes = *left).is_some_and(|left| left > 0)
        });

        // The tasks of a stopped cluster rightly wait for ever.
        let view_is_stopped = view.goal.stopped;
        self.outcome.blocked = decision.blocked;
        self.waiting_for = None;
        let is_aside = matches!(&decision.next, Next::Act(step) if step.for_task && view.goal.tasks.is_empty())
            || self.ledger().is_some_and(|ledger| !ledger.repairs.segments.is_empty());
        let acted = match decision.next {
            Next::Act(step) => {
                let kept = (!self.hurried && seen.refused.is_empty() && seen.follow(&step)).then(|| view.clone());
                let acted = self.take(view, *step, &due, kind);
                let has_died =
                    due.iter().any(|one| matches!(one.fault, Fault::Crash | Fault::CrashMidStep | Fault::LateStep));
                self.last_look = kept.filter(|_| acted && !has_died).map(|mut view| {
                    view.ledger.clone_from(&self.world.kube.ledger);
                    (view, seen)
                });
                acted
            }
            Next::Wait(reason) => self.waiting_for.replace(reason).is_some(),
            Next::Survey | Next::Stale | Next::Settled => false,
        };
        if !acted && self.waiting_for.is_none() && !view_is_stopped {
            self.waiting_for = decision.tasks_wait;
        }
        self.world.report_tasks();
        // With no fault to come in between, the check at the end of the pass sees the same.
        if !self.hurried {
            self.check()?;
        }
        self.send_late_actions(number)?;
        for Injection { fault, seed, .. } in due {
            if let Some(what) = self.strike(fault, seed) {
                self.outcome.coverage.note(fault, kind);
                self.tell(&format!("FAULT: {what}"));
            }
        }
        self.outcome.passes.push(kind);

        // The world moves while the operator waits, and now and then between two of its steps too.
        let mut busy = true;
        let is_repairing = is_aside || self.ledger().is_some_and(|ledger| !ledger.repairs.segments.is_empty());
        if !acted || (number % 3 == 2 && !self.hurried) {
            let pause = match self.stride.filter(|_| !acted) {
                Some(stride) => stride,
                None if acted || was_disturbed || is_repairing => TICK,
                None => TICK * (1 << self.idle_waits.saturating_sub(1).min(IDLE_WAITS)),
            };
            busy = self.world.advance(pause);
            self.check()?;
        }
        let mut patience = 50;
        while self.hurried && busy && patience > 0 {
            (busy, patience) = (self.world.advance(TICK), patience - 1);
        }
        // Routine repair falls due again and again, so it must not keep an endless wait from being seen as one.
        self.idle_waits = match (is_repairing, acted || busy || was_disturbed) {
            (true, _) => self.idle_waits,
            (false, true) => 0,
            (false, false) => self.idle_waits + 1,
        };
        self.at_rest = !is_repairing && self.idle_waits >= if self.waiting_for.is_some() { IDLE_WAITS } else { 2 };
        if self.hurried { self.check() } else { Ok(()) }
    }

    /// Returns whether anything was stored.
    fn take(&mut self, view: Kube, step: Step, due: &[Injection], kind: StepKind) -> bool {
        let Step { ledger, action, reason, milestones, .. } = step;
        self.memory.calls.retain(|serial, _| ledger.pending.attempts().any(|(_, attempt)| attempt.call == *serial));
        if !self.world.store(&view, ledger) {
            return false;
        }
        let Some(action) = action else {
            self.tell(&reason);
            self.note_steps(milestones, &reason);
            return true;
        };
        let cut_short = due.iter().find(|one| matches!(one.fault, Fault::CrashMidStep | Fault::LateStep));
        if let Some(Injection { fault, pass, seed }) = cut_short.copied() {
            self.memory = Memory::default();
            self.outcome.coverage.note(fault, kind);
            self.tell(&format!(
                "FAULT: the operator {} before this: {reason}",
                if fault == Fault::LateStep { "freezes" } else { "dies" }
            ));
            if fault == Fault::LateStep {
                self.late.push((pass + fastrand::Rng::with_seed(seed).usize(1..40), view, action));
            }
            return true;
        }
        if !self.world.carry_out(&view, &action, &mut self.memory, false) {
            return false;
        }
        self.tell(&reason);
        if let Action::Calls(calls) = &action
            && due.iter().any(|one| one.fault == Fault::LostReply)
        {
            self.memory.calls.extend(calls.first().map(|call| (call.serial, Err("timed out".to_owned()))));
            self.outcome.coverage.note(Fault::LostReply, kind);
            self.tell("FAULT: the reply is lost");
        }
        self.note_steps(milestones, &reason);
        true
    }

    fn note_steps(&mut self, milestones: Vec<(Milestone, Slot)>, reason: &str) {
        let wave = self.outcome.steps.last().map_or(1, |last| last.wave + 1);
        let steps =
            milestones.into_iter().map(|(action, slot)| PlannedStep { action, slot, wave, reason: reason.to_owned() });
        self.outcome.steps.extend(steps);
    }

    fn send_late_actions(&mut self, number: usize) -> Verdict {
        for (_, view, action) in self.late.extract_if(.., |(at, ..)| *at <= number).collect::<Vec<_>>() {
            let landed = self.world.carry_out(&view, &action, &mut Memory::default(), true);
            self.tell(if landed {
                "the deposed leader's action arrives"
            } else {
                "the deposed leader's write is rejected"
            });
            self.check()?;
        }
        Ok(())
    }
}

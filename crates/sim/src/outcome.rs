//! How a run ended.

use std::fmt;

use ringwright_planner::{Block, Milestone, Slot};

use crate::{Coverage, Injection, Invariant, StepKind};

/// How a run ended, with every invariant kept.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outcome {
    /// Why the spec was not reached. Empty if it was.
    pub blocked: Vec<Block>,
    /// The steps taken, repeats included.
    pub steps: Vec<PlannedStep>,
    /// What the operator did in each of its passes.
    pub passes: Vec<StepKind>,
    /// The faults that struck.
    pub coverage: Coverage,
}

/// A broken invariant, and the story of how.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Failure {
    /// The promise.
    pub invariant: Invariant,
    /// How it was broken.
    pub detail: String,
    /// The faults that bring it about, for [`Scenario::run`](crate::Scenario::run).
    pub faults: Vec<Injection>,
    /// The last steps and faults before it.
    pub trace: Vec<String>,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "violated \"{}\": {}", self.invariant, self.detail)?;
        self.trace.iter().try_for_each(|line| write!(f, "\n  {line}"))?;
        let replay = |one: &Injection| format!("Fault::{}.at({}).with_seed({})", one.fault, one.pass, one.seed);
        write!(f, "\nfaults: [{}]", self.faults.iter().map(replay).collect::<Vec<_>>().join(", "))
    }
}

/// Tests print errors with `Debug`, and the trace is what they should show.
impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Failure {}

/// A step as an administrator would name it. It prints as its action and slot.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PlannedStep {
    /// What happens.
    pub action: Milestone,
    /// Where.
    pub slot: Slot,
    /// Counts from 1. Steps of one wave run together.
    pub wave: usize,
    /// Why: the same words that the status and events will have.
    pub reason: String,
}

impl fmt::Display for PlannedStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.action, self.slot)
    }
}

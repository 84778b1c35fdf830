//! What a workflow answers: a step, a wait or a refusal, with what has to hold first. It checks none of that itself.

use std::ops::ControlFlow::{self, Break, Continue};

use crate::{
    Block, BlockReason, HostId, Keyspaces, Ledger, Milestone, Slot, Step, Uid,
    facts::{Facts, Known},
    ledger::Work,
    precondition::Precondition,
    step::{Action, Call, NodeCall},
};

/// `Continue` means that there is nothing to propose so far.
pub(crate) type Flow<T = ()> = ControlFlow<Proposal, T>;

pub(crate) struct Proposal {
    /// What has to hold, in order. Until it all does, the outcome may rest on too little and counts for nothing.
    pub needs: Vec<Need>,
    /// What it locks while it waits, beyond what its workflow always does.
    pub locks: Vec<Lock>,
    /// The task that it is for. What holds up a task is that task's news, and no block of the cluster.
    pub task: Option<Uid>,
    pub outcome: Outcome,
}

pub(crate) enum Outcome {
    Step(Box<Step>),
    /// Something is under way; this says what.
    Wait(String),
    /// Like a wait, but told only if there is nothing else to tell, since the cause is another workflow's news.
    Queue(String),
    /// The workflow cannot go on, and keeps its locks.
    Halt(Block),
    /// This is refused, and holds up nothing else.
    Refuse(Block),
    /// There is nothing to do, and nothing that conflicts may be done.
    Rest,
    /// Every member's view of the ring has to be read.
    Survey,
    Nothing,
    /// These do not depend on each other. The first step that is admitted is taken.
    Several(Vec<Proposal>),
}

/// Something that has to hold before a proposal counts. A slot is that of a member which is left out.
#[derive(Clone)]
pub(crate) enum Need {
    /// Every node that answers has just been asked for its view of the ring.
    Survey,
    /// Every member is up, and has just told its view of the ring.
    AllViews(Option<Slot>),
    /// The views that were read show every member up and NORMAL, and nobody else.
    Agreement(Option<Slot>),
    /// Both of those.
    Health(Option<Slot>),
    /// The nodes of datacenters that someone else runs are up.
    ForeignersUp,
    /// Every living member has just told its view of the ring.
    LivingViews,
    /// Every member but this host is up, or is known not to come back.
    Sources(HostId),
    NoStranger,
    /// No join or decommission is in flight.
    NoChange,
    /// None is streaming or could begin to. Nor is a replacement streaming, and none that is set aside could begin to.
    NoStreams,
    /// The replacement that has the turn cannot begin to either.
    HeldReplacement,
    /// None of the cluster's own calls is running. A step also waits for the segments of repair, and no more begin.
    NoCalls,
    /// Nor is a heavy task at work.
    Idle,
    /// The same, but repairs may run.
    OnlyRepairs,
    /// This member's node is not busy with work that we have lost track of.
    IdleNode(Slot),
    /// The pause after this work's last try is over.
    Due(Work),
    /// The cool-down allows this slot's node to start.
    CoolDown(Slot),
    /// The disruption budget refuses evictions. The needs before this one are checked again once it does.
    ClosedBudget,
    /// It allows one.
    Eviction,
    /// Volumes have the size that the spec asks for, as far as they can.
    Room,
    /// The volume of this new node has followed those of its peers.
    Grown(Slot),

    /// Each node that is to have a load balancer knows its address, without which it would not start.
    Balancers,
    /// `system_auth` suits the members that stay.
    RolesFit,
    /// No member that outlives this host still has ranges that it gave up.
    CleanedUp(HostId),
    /// No workflow before this one holds the lock.
    Free(Lock),
}

/// What a workflow that has not ended keeps others from.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Lock {
    /// Making pods, and changing the budget.
    Pods,
    /// Letting any node start, or changing any.
    Nodes,
    /// Stopping the cluster.
    Gossip,
    /// Giving up a member.
    DeadMember,
    /// Changing who holds which ranges, and the work that follows from that.
    Ring,
    /// Beginning a rollout or a heavy task. Either may be a cure, so a workflow in trouble gives this up.
    Turn,
    /// Beginning a routine repair. Whoever waits for the running segments to end holds this.
    Segments,
}

impl From<Outcome> for Proposal {
    fn from(outcome: Outcome) -> Self {
        Self { needs: Vec::new(), locks: Vec::new(), task: None, outcome }
    }
}

pub(crate) fn propose<T>(outcome: Outcome) -> Flow<T> {
    Break(outcome.into())
}

pub(crate) fn wait<T>(reason: impl Into<String>) -> Flow<T> {
    propose(Outcome::Wait(reason.into()))
}

pub(crate) fn halt<T>(reason: BlockReason, message: impl Into<String>) -> Flow<T> {
    propose(Outcome::Halt(Block::new(reason, message)))
}

pub(crate) fn refuse(reason: BlockReason, message: impl Into<String>) -> Flow {
    propose(Outcome::Refuse(Block::new(reason, message)))
}

pub(crate) fn several(flows: impl IntoIterator<Item = Flow>) -> Flow {
    let all: Vec<_> = flows.into_iter().filter_map(Flow::break_value).collect();
    if all.is_empty() { Continue(()) } else { propose(Outcome::Several(all)) }
}

/// A step that only writes the ledger.
pub(crate) fn record<T>(facts: &Facts, reason: impl Into<String>, edit: impl FnOnce(&mut Ledger)) -> Flow<T> {
    let mut ledger = facts.ledger.clone();
    edit(&mut ledger);
    propose(Outcome::Step(Box::new(Step::new(ledger, None, reason.into()))))
}

pub(crate) fn act<T>(facts: &Facts, reason: impl Into<String>, action: Action) -> Flow<T> {
    propose(Outcome::Step(Box::new(Step::new(facts.ledger.clone(), Some(action), reason.into()))))
}

/// One call, and the work in the queue that it is a try at.
pub(crate) struct Request<'a> {
    pub work: Work,
    pub to: &'a Known<'a>,
    pub call: Call,
    pub requires: Vec<Precondition>,
}

/// A step that records a try at each piece of work, and then starts the calls together.
pub(crate) fn call_all<'a>(facts: &Facts, reason: String, requests: impl IntoIterator<Item = Request<'a>>) -> Flow {
    let mut ledger = facts.ledger.clone();
    let start = |Request { work, to, call, requires }| {
        let serial = ledger.note_attempt(work, facts.seen.now).call;
        NodeCall { slot: to.slot.clone(), host: to.host, serial, call, requires }
    };
    let calls = requests.into_iter().map(start).collect();
    propose(Outcome::Step(Box::new(Step::new(ledger, Some(Action::Calls(calls)), reason))))
}

pub(crate) fn call(facts: &Facts, reason: String, work: Work, to: &Known, call: impl Into<Call>) -> Flow {
    call_all(facts, reason, [Request { work, to, call: call.into(), requires: Vec::new() }])
}

pub(crate) fn keyspaces<'a>(facts: &Facts<'a>) -> Flow<&'a Keyspaces> {
    facts.seen.keyspaces.as_deref().map_or_else(|| wait("waiting for a member to list its keyspaces"), Continue)
}

/// Ways to add to a proposal.
pub(crate) trait Propose: Sized {
    fn with(self, change: impl FnOnce(&mut Proposal)) -> Self;

    /// Puts `needs` before those that it has. Even "nothing to do" then counts only once they hold.
    fn needing(self, needs: impl IntoIterator<Item = Need>) -> Self;

    fn with_step(self, change: impl FnOnce(&mut Step)) -> Self {
        self.with(|proposal| {
            if let Outcome::Step(step) = &mut proposal.outcome {
                change(step);
            }
        })
    }

    /// Has the step write this to the ledger before its action.
    fn recording(self, edit: impl FnOnce(&mut Ledger)) -> Self {
        self.with_step(|step| edit(&mut step.ledger))
    }

    /// Names a step whose action alone does not say what it is.
    fn named<'s>(self, milestone: Milestone, slots: impl IntoIterator<Item = &'s Slot>) -> Self {
        self.with_step(|step| step.milestones = slots.into_iter().map(|slot| (milestone, slot.clone())).collect())
    }

    /// See [`Step::needs_no_look`].
    fn on_the_same_look(self) -> Self {
        self.with_step(|step| step.needs_no_look = true)
    }

    /// For a step that is none towards the spec, so that the cluster stays Ready.
    fn in_the_background(self) -> Self {
        self.with_step(|step| step.for_task = true)
    }

    fn locking(self, lock: Lock) -> Self {
        self.with(|proposal| proposal.locks.push(lock))
    }

    fn for_task(self, task: &Uid) -> Self {
        self.with(|proposal| proposal.task = Some(task.clone()))
    }
}

impl Propose for Flow {
    fn with(mut self, change: impl FnOnce(&mut Proposal)) -> Self {
        if let Break(proposal) = &mut self {
            change(proposal);
        }
        self
    }

    fn needing(self, needs: impl IntoIterator<Item = Need>) -> Self {
        let mut proposal = self.break_value().unwrap_or(Outcome::Nothing.into());
        proposal.needs.splice(0..0, needs);
        Break(proposal)
    }
}

//! One pass: the rules in order of precedence. The first rule with something to do or to wait for ends it.

mod addresses;
mod auth;
mod budget;
mod calls;
mod copies;
mod datacenters;
mod dead_joiners;
mod departure;
mod encryption;
mod health;
mod join;
mod membership;
mod mounts;
mod owed;
mod queue;
mod recovery;
mod removal;
mod replacement;
mod rescue;
mod resize;
mod rollout;
mod stop;
mod tasks;
mod upgrade;
mod upkeep;
mod volumes;

use std::ops::ControlFlow::{self, Break, Continue};

use crate::{
    Block, BlockReason, Decision, Goal, HostId, Ledger, Next, Observation, Slot, Step,
    launch::{Grant, Identity, LauncherState, Role, Ticket},
    ledger::{Change, Member},
    observation::{ClaimView, NodeStatus, PodView},
    step::{Action, Milestone},
    topology::{Shape, cursor},
};

pub(crate) use self::health::trouble;

/// `Break` ends the pass; `Continue` leaves it to the next rule.
type Flow<T = ()> = ControlFlow<Next, T>;

/// Decides the next step towards `goal`.
///
/// `ledger` is `None` only if none is stored. Both it and `seen` may be stale: see [`Step`] for why that is safe.
pub fn decide(goal: &Goal, ledger: Option<&Ledger>, seen: &Observation) -> Decision {
    let opening = match ledger {
        None => recovery::open(goal, seen),
        Some(ledger) if ledger.is_past(&goal.source) => Next::Stale,
        Some(ledger) if ledger.source != goal.source => accept(goal, ledger),
        Some(ledger) => match &ledger.cluster {
            None => return recovery::recover(goal, ledger, seen),
            Some(cluster) => return Pass::new(goal, ledger, cluster, seen).run(),
        },
    };
    Decision { next: opening, blocked: goal.refusal.iter().cloned().collect(), tasks_wait: None }
}

/// Records a new generation before anything is done for it, so that no older one can be acted on afterwards.
fn accept(goal: &Goal, ledger: &Ledger) -> Next {
    let mut next = ledger.clone();
    if ledger.source.uid != goal.source.uid {
        next.previous_source = Some(ledger.source.uid.clone());
    }
    next.source = goal.source.clone();
    step(next, None, format!("taking up generation {} of the spec", goal.source.generation))
}

fn step(ledger: Ledger, action: Option<Action>, reason: impl Into<String>) -> Next {
    let milestones = action.as_ref().map(Action::milestones).unwrap_or_default();
    Next::Act(Box::new(Step {
        ledger,
        action,
        reason: reason.into(),
        milestones,
        for_task: false,
        may_be_sequel: false,
    }))
}

/// Names a step whose action alone does not say what it is.
fn named<'s>(mut flow: Flow, milestone: Milestone, slots: impl IntoIterator<Item = &'s Slot>) -> Flow {
    if let Break(Next::Act(step)) = &mut flow {
        step.milestones = slots.into_iter().map(|slot| (milestone, slot.clone())).collect();
    }
    flow
}

fn for_task(mut flow: Flow) -> Flow {
    if let Break(Next::Act(step)) = &mut flow {
        step.for_task = true;
    }
    flow
}

/// See [`Step::may_be_sequel`].
fn sequel(mut flow: Flow) -> Flow {
    if let Break(Next::Act(step)) = &mut flow {
        step.may_be_sequel = true;
    }
    flow
}

/// Whether a rule has something to do now, as opposed to something to wait for.
fn is_busy(flow: &Flow) -> bool {
    matches!(flow, Break(Next::Act(_) | Next::Survey))
}

fn wait<T>(reason: impl Into<String>) -> Flow<T> {
    Break(Next::Wait(reason.into()))
}

/// A member, and what this pass saw of it.
struct Known<'a> {
    slot: &'a Slot,
    member: &'a Member,
    pod: Option<&'a PodView>,
    claims: &'a [ClaimView],
    /// Its answer about itself. An answer from any other host at its address does not count.
    node: Option<&'a NodeStatus>,
}

struct Pass<'a> {
    goal: &'a Goal,
    ledger: &'a Ledger,
    cluster: &'a Identity,
    seen: &'a Observation,
    members: Vec<Known<'a>>,
    shape: Shape,
    /// Whether the spec as a whole is refused, so that nothing new may begin.
    held: bool,
    blocked: Vec<Block>,
}

impl<'a> Pass<'a> {
    fn new(goal: &'a Goal, ledger: &'a Ledger, cluster: &'a Identity, seen: &'a Observation) -> Self {
        let (mut pods, mut claims) = (cursor(&seen.pods), cursor(&seen.claims));
        let known = |(slot, member): (&'a Slot, &'a Member)| {
            let (pod, claims) = (pods(slot), claims(slot).map_or(&[][..], |claims| claims));
            let node = pod.and_then(|pod| pod.node.as_ref()).filter(|node| node.host == Some(member.host));
            Known { slot, member, pod, claims, node }
        };
        let members = ledger.members.iter().map(known).collect();
        let shape = ledger.members.keys().chain(ledger.replacement()).collect();
        Self { goal, ledger, cluster, seen, members, shape, held: false, blocked: Vec::new() }
    }

    /// Tasks and volumes come second, and get their turn whenever the ring has only to wait. One may be the cure.
    fn run(mut self) -> Decision {
        let mut flow = self.rules();
        let mut tasks_wait = None;
        if !is_busy(&flow) {
            let is_stuck = self.ledger.attempts.iter().any(|attempt| self.keeps_failing(&attempt.work));
            let (settled, blocks) = (is_stuck || !matches!(flow, Break(Next::Wait(_))), self.blocked.len());
            let tasks = for_task(self.run_tasks(settled));
            // What holds up a task is that task's news, and no block of the cluster.
            let obstacle = self.blocked.drain(blocks..).next().map(|block| block.message);
            if is_busy(&tasks) {
                flow = tasks;
            } else {
                tasks_wait = match tasks {
                    Break(Next::Wait(reason)) => Some(reason),
                    Break(_) => obstacle.or_else(|| Some("waiting for the cluster's block to be lifted".to_owned())),
                    Continue(()) => None,
                };
                let volumes = self.grow_volumes();
                if is_busy(&volumes) || flow.is_continue() {
                    flow = volumes;
                }
            }
        }
        self.check_starts(matches!(flow, Break(Next::Settled)));
        Decision { next: flow.break_value().unwrap_or(Next::Settled), blocked: self.blocked, tasks_wait }
    }

    fn rules(&mut self) -> Flow {
        self.check_spec();
        self.check_volumes();
        self.check_mounts();
        self.check_calls();
        let target = self.target();

        self.pin_until_founded()?;
        self.follow_encryption()?;
        self.note_members()?;
        self.note_call_results()?;
        for_task(self.note_tasks())?;
        sequel(self.publish_roster())?;
        self.hurry_pods()?;
        self.stay_stopped()?;
        self.keep_pods()?;
        sequel(self.keep_budget())?;
        self.hold_copies()?;
        self.adopt()?;
        sequel(self.confirm_members())?;
        self.mend_pods()?;
        self.let_members_return()?;
        self.banish_dead_joiners()?;

        self.change_or_rescue(&target)?;
        self.delete_discarded()?;
        self.finish_restarts()?;
        // An edit may be the cure for a call that keeps failing, so it must not have to wait for that call.
        if self.ledger.attempts.iter().any(|attempt| self.keeps_failing(&attempt.work)) {
            self.roll_out()?;
        }
        self.secure_logins()?;
        self.replicate_auth(&target)?;
        self.forget_peers()?;
        self.trim_racks()?;
        sequel(self.grow(&target))?;
        self.extend_keyspaces(&target)?;
        self.rebuild()?;
        sequel(self.clean_up())?;
        self.repair()?;
        sequel(self.shrink(&target))?;
        self.upgrade()?;
        self.advance_encryption()?;
        self.roll_out()?;
        self.rewrite()?;
        self.settle()
    }

    /// The change in flight goes on for as long as it can. If it cannot, a stop or a rescue need not wait for it.
    fn change_or_rescue(&mut self, target: &Shape) -> Flow {
        let blocks = self.blocked.len();
        let change = match &self.ledger.change {
            Some(Change::Join { slot, ticketed, spare }) => self.join(slot, *ticketed, spare, target),
            Some(Change::Departure { slot, host, sent, left }) => self.depart(slot, *host, *sent, *left, target),
            Some(Change::Retirement { slot }) => self.retire(slot, None),
            Some(Change::Abandonment { slot, spare }) => self.retire(slot, Some(spare)),
            None => Continue(()),
        };
        if is_busy(&change) {
            return change;
        }
        let obstacles = self.blocked.split_off(blocks);
        self.stop(matches!(change, Break(Next::Wait(_))))?;
        self.rescue()?;
        obstacles.into_iter().for_each(|block| self.refuse(block));
        change
    }

    /// With nothing left to do, the cluster is settled only if it is also well.
    fn settle(&mut self) -> Flow {
        if let Some((slot, _)) = self.leftovers().next() {
            return wait(format!("waiting for the claims of {slot} to go"));
        }
        self.await_health_seen(None)
    }

    fn block(&mut self, reason: BlockReason, message: impl Into<String>) {
        self.refuse(Block::new(reason, message));
    }

    fn refuse(&mut self, block: Block) {
        if !self.blocked.contains(&block) {
            self.blocked.push(block);
        }
    }

    /// Ends the pass on an obstacle that everything else has to wait behind.
    fn halt<T>(&mut self, block: Block) -> Flow<T> {
        self.refuse(block);
        Break(Next::Settled)
    }

    fn record<T>(&self, reason: impl Into<String>, edit: impl FnOnce(&mut Ledger)) -> Flow<T> {
        let mut ledger = self.ledger.clone();
        edit(&mut ledger);
        Break(step(ledger, None, reason))
    }

    fn act<T>(&self, reason: impl Into<String>, action: Action) -> Flow<T> {
        self.record_and_act(reason, action, |_| {})
    }

    fn record_and_act<T>(&self, reason: impl Into<String>, action: Action, edit: impl FnOnce(&mut Ledger)) -> Flow<T> {
        let mut ledger = self.ledger.clone();
        edit(&mut ledger);
        Break(step(ledger, Some(action), reason))
    }

    fn member(&self, host: HostId) -> Option<&Known<'a>> {
        self.members.iter().find(|known| known.member.host == host)
    }

    /// A host as people know it.
    fn name(&self, host: HostId) -> String {
        self.member(host).map_or_else(|| format!("host {host}"), |known| known.slot.to_string())
    }

    fn claims(&self, slot: &Slot) -> &'a [ClaimView] {
        self.seen.claims.get(slot).map_or(&[], |claims| claims)
    }

    /// The pod in `slot` and its launcher's answer, unless the pod is on its way out.
    fn launcher(&self, slot: &Slot) -> Option<(&'a PodView, &'a LauncherState)> {
        let pod = self.seen.pods.get(slot).filter(|pod| !pod.terminating)?;
        Some((pod, pod.launcher.as_ref()?))
    }

    fn role(&self, pod: &PodView) -> Option<Role> {
        pod.launcher.as_ref()?.volume.role_in(&self.cluster.id)
    }

    /// The action that gives `grant` to the slot's launcher, unless it has that ticket already or cannot be reached.
    fn ticket(&self, slot: &Slot, grant: Grant) -> Option<Action> {
        let (pod, launcher) = self.launcher(slot)?;
        let ticket = Ticket::new(launcher.run.clone(), self.cluster.clone(), grant);
        (pod.ticket.as_deref() != Some(&ticket)).then(|| Action::GiveTicket { slot: slot.clone(), ticket })
    }

    fn await_cool_down(&self, slot: &Slot) -> Flow {
        let cool_down = self.goal.cool_down;
        if !cool_down.is_zero() && self.ledger.last_start.is_some_and(|last| self.seen.now < last.after(cool_down)) {
            return wait(format!("{slot} starts {} s after the last node started", cool_down.as_secs()));
        }
        Continue(())
    }
}

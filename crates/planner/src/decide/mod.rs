//! One pass: the rules in order of precedence. The first rule with something to do or to wait for ends it.

mod auth;
mod calls;
mod departure;
mod health;
mod join;
mod membership;
mod recovery;
mod resize;
mod rollout;
mod upkeep;

use std::ops::ControlFlow::{self, Break, Continue};

use crate::{
    Block, BlockReason, Decision, Goal, Ledger, Next, Observation, Slot, Step,
    launch::{Grant, Identity, LauncherState, Role, Ticket},
    ledger::{Change, Member},
    observation::{ClaimView, NodeStatus, PodView},
    step::Action,
    topology::{Shape, cursor},
};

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
    Decision { next: opening, blocked: goal.refusal.iter().cloned().collect() }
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
    Next::Act(Box::new(Step { ledger, action, reason: reason.into() }))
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
        let shape = ledger.members.keys().collect();
        Self { goal, ledger, cluster, seen, members, shape, held: false, blocked: Vec::new() }
    }

    fn run(mut self) -> Decision {
        let next = self.rules().break_value().unwrap_or(Next::Settled);
        Decision { next, blocked: self.blocked }
    }

    fn rules(&mut self) -> Flow {
        self.check_spec();
        self.check_volumes();
        self.check_calls();
        let target = self.target();

        self.pin_until_founded()?;
        self.note_members()?;
        self.note_call_results()?;
        self.publish_roster()?;
        self.keep_pods()?;
        self.adopt()?;
        self.confirm_members()?;
        self.mend_pods()?;

        match &self.ledger.change {
            Some(Change::Join { slot, ticketed, spare }) => self.join(slot, *ticketed, spare, &target)?,
            Some(Change::Departure { slot, host, sent, left }) => self.depart(slot, *host, *sent, *left, &target)?,
            Some(Change::Retirement { slot }) => self.retire(slot, None)?,
            Some(Change::Abandonment { slot, spare }) => self.retire(slot, Some(spare))?,
            None => {}
        }
        self.delete_discarded()?;
        self.finish_restart()?;
        // An edit may be the cure for a call that keeps failing, so it must not have to wait for that call.
        if self.ledger.attempts.iter().any(|attempt| self.keeps_failing(&attempt.work)) {
            self.roll_out()?;
        }
        self.secure_logins()?;
        self.replicate_auth()?;
        self.trim_racks()?;
        self.grow(&target)?;
        self.clean_up()?;
        self.shrink(&target)?;
        self.roll_out()?;
        self.settle()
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

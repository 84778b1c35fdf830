//! What comes of each need that is not met: a wait, a block, a survey, or the step of a workflow that meets it.

use std::ops::ControlFlow::Continue;

use crate::{
    BlockReason, HostId, Slot,
    backup::BackupPhase,
    facts::{Cause, Facts, Known},
    ledger::{Work, WorkKind},
    observation::{Mode, NodeStatus, Peer, PeerState, trouble},
    proposal::{Flow, Need, Outcome, halt, propose, wait},
    task::{Chore, Task},
    workflows::{budget, join, logins, maintenance, replacement, volumes},
};

pub(super) fn unmet(facts: &Facts, need: &Need) -> Flow {
    match need {
        Need::Survey => survey(facts),
        Need::AllViews(except) => all_views(facts, except.as_ref()),
        Need::Agreement(except) => agreement(facts, except.as_ref()),
        Need::Health(except) => {
            all_views(facts, except.as_ref())?;
            agreement(facts, except.as_ref())
        }
        Need::ForeignersUp => facts.foreigner_down().map_or(Continue(()), |block| propose(Outcome::Halt(block))),
        Need::LivingViews => living_views(facts),
        Need::Sources(host) => sources(facts, *host),
        Need::NoStranger => no_stranger(facts),
        Need::NoChange => facts.ledger.change.as_ref().map_or(Continue(()), |change| {
            propose(Outcome::Queue(format!("waiting for {} to join or leave", change.slot())))
        }),
        Need::NoStreams => {
            join::hold(facts)?;
            replacement::hold(facts, &facts.ledger.set_aside)?;
            let change = facts.ledger.joiner().or(facts.ledger.leaver());
            change.into_iter().chain(facts.ledger.replacement_slots()).try_for_each(|slot| no_streams(facts, slot))
        }
        Need::HeldReplacement => replacement::hold(facts, facts.ledger.replacement()),
        Need::NoCalls => no_calls(facts),
        Need::Idle => {
            no_heavy_task(facts, |_| true)?;
            no_calls(facts)
        }
        Need::OnlyRepairs => {
            no_heavy_task(facts, |chore| *chore != Chore::Repair)?;
            no_calls(facts)
        }
        Need::IdleNode(slot) => match facts.member_in(slot).and_then(|known| known.node) {
            Some(node) if node.cleaning || node.maintaining => wait(format!("earlier work is still running on {slot}")),
            _ => Continue(()),
        },
        Need::Due(work) => due(facts, work),
        Need::CoolDown(slot) => cool_down(facts, slot),
        Need::ClosedBudget => budget::close(facts),
        Need::Eviction => eviction(facts),
        Need::Room => volumes::grow(facts),
        Need::Grown(slot) => volumes::await_growth(facts, slot),
        Need::Balancers => balancers(facts),
        Need::RolesFit => logins::replicate(facts),
        Need::CleanedUp(dead) => maintenance::clean_up_before_removal(facts, *dead),
        // The round itself knows which locks are held.
        Need::Free(_) => Continue(()),
    }
}

fn no_dead_member(facts: &Facts) -> Flow {
    facts.ledger.dead_member.as_ref().map_or(Continue(()), |dead| {
        propose(Outcome::Queue(format!("waiting for {} to be given up", facts.name(dead.host()))))
    })
}

fn survey(facts: &Facts) -> Flow {
    if facts.seen.surveyed { Continue(()) } else { propose(Outcome::Survey) }
}

fn await_view(known: Option<&Known>) -> Flow {
    let Some(known) = known else { return Continue(()) };
    let why = known.pod.and_then(|pod| pod.silence.as_ref()).map(|why| format!(": {why}"));
    wait(format!("waiting for {} to tell its view of the ring{}", known.slot, why.unwrap_or_default()))
}

fn all_views(facts: &Facts, except: Option<&Slot>) -> Flow {
    if let Some(Known { slot, pod, .. }) = facts.others(except).find(|known| !known.is_up()) {
        no_dead_member(facts)?;
        let message = format!(
            "{slot} is down: {}; nothing changes until every member is up, so bring it back or replace it",
            trouble(*pod)
        );
        return halt(BlockReason::MemberDown, message);
    }
    survey(facts)?;
    await_view(facts.others(except).find(|known| known.view().is_none()))
}

fn agreement(facts: &Facts, except: Option<&Slot>) -> Flow {
    no_dead_member(facts)?;
    if let Some(known) = facts.others(except).find(|known| !known.is_up()) {
        return propose(Outcome::Queue(format!("waiting for {}: {}", known.slot, trouble(known.pod))));
    }
    no_stranger(facts)?;
    facts.disagreement(except).map_or(Continue(()), wait)
}

fn living_views(facts: &Facts) -> Flow {
    if !facts.members.iter().any(Known::is_living) {
        let message = "no member is up, and one has to be before another is given up; bring one back";
        return halt(BlockReason::MemberDown, message);
    }
    survey(facts)?;
    await_view(facts.members.iter().find(|known| known.is_living() && known.view().is_none()))
}

fn sources(facts: &Facts, host: HostId) -> Flow {
    let is_missed = |known: &&Known| {
        known.host != host && !(known.is_living() || facts.ledger.has_left(known.slot) || facts.is_lost(known))
    };
    let Some(Known { slot, pod, .. }) = facts.members.iter().find(is_missed) else { return Continue(()) };
    let message = format!("{slot} is down too: {}; bring it back, or give it up with a task as well", trouble(*pod));
    halt(BlockReason::MemberDown, message)
}

fn no_stranger(facts: &Facts) -> Flow {
    let Some(Peer { host, address, .. }) = facts.stranger() else { return Continue(()) };
    let message = format!(
        "host {host} at {address} owns tokens, but is on none of this cluster's volumes; decommission it, or if it is \
         dead give it up with a `removenode` task"
    );
    halt(BlockReason::UnknownMember, message)
}

/// A join or decommission that needs a dead member fails by itself.
fn no_streams(facts: &Facts, slot: &Slot) -> Flow {
    let Some(pod) = facts.seen.pods.get(slot) else { return Continue(()) };
    let runs = pod.launcher.as_ref().is_some_and(|launcher| launcher.started.is_some());
    let is_idle = |node: &NodeStatus| {
        !node.decommissioning
            && !matches!(node.mode, Mode::Starting | Mode::Joining | Mode::Unknown)
            && !node.host.is_some_and(|host| facts.may_still_be_leaving(host))
    };
    // A joiner or a leaver whose streaming has broken keeps its state, which says nothing of a replacement.
    let may_be_it =
        |peer: &Peer| facts.ledger.replacement_in(slot).is_none_or(|one| one.reserved.contains(&peer.address));
    let is_moving =
        |peer: &Peer| peer.alive && matches!(peer.state, PeerState::Joining | PeerState::Leaving) && may_be_it(peer);
    if (runs && !pod.node.as_ref().is_some_and(is_idle)) || (pod.launcher.is_none() && facts.peers().any(is_moving)) {
        return wait(format!("waiting for the streams of {slot} to end"));
    }
    Continue(())
}

fn no_calls(facts: &Facts) -> Flow {
    // A backup's snapshots take seconds, and have to be of one ring.
    let takes_snapshots = facts.ledger.backups.running.as_ref().is_some_and(|one| one.phase == BackupPhase::Snapshot);
    let running =
        facts.running().find(|work| !work.kind.is_aside() || (takes_snapshots && work.kind == WorkKind::Backup));
    running.map_or(Continue(()), |work| wait(format!("{} is running", facts.describe(work))))
}

/// A task that cannot go on holds up nothing.
fn no_heavy_task(facts: &Facts, counts: fn(&Chore) -> bool) -> Flow {
    let is_paused = |task: &Task, run| task.chore == Chore::Repair && facts.is_hindered(Cause::Task(task, run));
    let open = facts.open_tasks().filter(|(task, run)| counts(&task.chore) && !is_paused(task, run));
    let mut open = open.map(|(task, _)| task);
    if let Some(task) = open.find(|task| task.chore.is_heavy() && facts.wrong_moment(task).is_none()) {
        return wait(format!("task {} is running", task.name));
    }
    let heavy = facts.ledger.tasks.iter().filter(|run| run.heavy);
    heavy.flat_map(|run| facts.running_for(run)).find_map(|work| work.host).map_or(Continue(()), |host| {
        wait(format!("a task's call is running on {}; if it hangs, deleting that pod ends it", facts.name(host)))
    })
}

fn due(facts: &Facts, work: &Work) -> Flow {
    let Some(attempt) = facts.ledger.pending.attempt(work).filter(|_| facts.is_backing_off(work)) else {
        return Continue(());
    };
    match &attempt.error {
        Some(error) => wait(format!("{} failed and will be tried again: {error}", facts.describe(work))),
        None => wait(format!("waiting for the outcome of {}", facts.describe(work))),
    }
}

fn cool_down(facts: &Facts, slot: &Slot) -> Flow {
    let pause = facts.goal.cool_down;
    if !pause.is_zero() && facts.ledger.last_start.is_some_and(|last| facts.seen.now < last.after(pause)) {
        return wait(format!("{slot} starts {} s after the last node started", pause.as_secs()));
    }
    Continue(())
}

fn balancers(facts: &Facts) -> Flow {
    let unknown = facts.balanced_slots().find(|slot| !facts.ledger.balancers.contains_key(slot));
    unknown.map_or(Continue(()), |slot| {
        wait(format!(
            "waiting for the load balancer of {slot} to get an address (if that lasts, its Service's events say why)"
        ))
    })
}

fn eviction(facts: &Facts) -> Flow {
    if facts.seen.budget.is_some_and(|budget| budget.allows) {
        return Continue(());
    }
    let unready = facts.members.iter().find(|known| known.pod.is_some_and(|pod| pod.unready));
    let why = unready.map(|known| format!(": the pod of {} is not ready", known.slot)).unwrap_or_default();
    wait(format!("waiting for the disruption budget to allow a restart{why}"))
}

//! Steps that follow another with no new look at the cluster.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use ringwright_pod::Grant;
use ringwright_sim::{
    History,
    planner::{
        Milestone, Next, decide,
        operation::OperationKind,
        step::{Action, Call},
    },
};

use crate::common::*;

#[test]
fn no_step_starts_stops_or_decommissions_a_node_without_a_new_look() -> Test {
    let unlooked = Arc::new(AtomicUsize::new(0));
    for seed in 0..300 {
        let (History { scenario, faults, .. }, unlooked) = (History::random(seed), Arc::clone(&unlooked));
        let watched = scenario.with_planner(move |goal, ledger, seen| {
            let decision = decide(goal, ledger, seen);
            if let Next::Act(step) = &decision.next
                && step.needs_no_look
            {
                let is_harmless = match &step.action {
                    None | Some(Action::PublishRoster(_) | Action::SetBudget { .. } | Action::DeleteClaim(_)) => true,
                    Some(Action::ScaleRack { rack, replicas }) => {
                        step.ledger.members.keys().all(|slot| slot.rack != *rack || slot.ordinal < *replicas)
                    }
                    Some(Action::GiveTicket { ticket, .. }) => {
                        matches!(ticket.grant, Grant::Stay { .. } | Grant::Leave { .. })
                    }
                    Some(Action::Calls(calls)) => calls.iter().all(|one| {
                        matches!(one.call, Call::RunEach(_))
                            && one.call.operations().iter().all(|work| work.kind() == OperationKind::Cleanup)
                    }),
                    Some(_) => false,
                };
                assert!(is_harmless, "seed {seed}: {}", step.reason);
                unlooked.fetch_add(1, Ordering::Relaxed);
            }
            decision
        });
        watched.run(&faults)?;
    }
    assert!(unlooked.load(Ordering::Relaxed) > 1000);
    Ok(())
}

#[test]
fn the_budget_is_closed_on_one_look_and_ranges_move_on_the_next() -> Test {
    let moves = Arc::new(AtomicUsize::new(0));
    for (from, to) in [(3, 5), (5, 3)] {
        let moves = Arc::clone(&moves);
        let watched = resize(from, to).with_planner(move |goal, ledger, seen| {
            let decision = decide(goal, ledger, seen);
            if let Next::Act(step) = &decision.next
                && step.milestones.iter().any(|(step, _)| matches!(step, Milestone::Join | Milestone::Decommission))
            {
                let members = u32::try_from(step.ledger.members.len()).unwrap();
                assert!(seen.budget.is_some_and(|budget| budget.min_available > members), "{}", step.reason);
                assert!(!step.needs_no_look && !seen.clone().follow(step), "{}", step.reason);
                moves.fetch_add(1, Ordering::Relaxed);
            }
            decision
        });
        settles_at(&mut watched.start(), to as usize)?;
    }
    assert!(moves.load(Ordering::Relaxed) >= 4);
    Ok(())
}

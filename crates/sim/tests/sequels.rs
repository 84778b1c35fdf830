//! Steps that follow another with no new look at the cluster.

mod common;

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use common::*;
use ringwright_sim::{
    History,
    planner::{
        Milestone, Next, decide,
        launch::Grant,
        step::{Action, Call},
    },
};

#[test]
fn no_step_that_starts_stops_or_decommissions_a_node_may_be_a_sequel() -> Test {
    let sequels = Arc::new(AtomicUsize::new(0));
    for seed in 0..300 {
        let (History { scenario, faults, .. }, sequels) = (History::random(seed), Arc::clone(&sequels));
        let watched = scenario.with_planner(move |goal, ledger, seen| {
            let decision = decide(goal, ledger, seen);
            if let Next::Act(step) = &decision.next
                && step.may_be_sequel
            {
                let is_harmless = match &step.action {
                    None | Some(Action::PublishRoster(_) | Action::SetBudget { .. } | Action::DeleteClaim(_)) => true,
                    Some(Action::ScaleRack { rack, replicas }) => {
                        step.ledger.members.keys().all(|slot| slot.rack != *rack || slot.ordinal < *replicas)
                    }
                    Some(Action::GiveTicket { ticket, .. }) => {
                        matches!(ticket.grant, Grant::Stay { .. } | Grant::Leave { .. })
                    }
                    Some(Action::Call { call, .. }) => matches!(call, Call::Cleanup(_)),
                    Some(_) => false,
                };
                assert!(is_harmless, "seed {seed}: {}", step.reason);
                sequels.fetch_add(1, Ordering::Relaxed);
            }
            decision
        });
        watched.run(&faults)?;
    }
    assert!(sequels.load(Ordering::Relaxed) > 1000);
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
                assert!(!step.may_be_sequel && !seen.clone().follow(step), "{}", step.reason);
                moves.fetch_add(1, Ordering::Relaxed);
            }
            decision
        });
        settles_at(&mut watched.start(), to as usize)?;
    }
    assert!(moves.load(Ordering::Relaxed) >= 4);
    Ok(())
}

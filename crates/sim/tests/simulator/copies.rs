//! Volumes that turn up somewhere other than where they were written.

use std::sync::Mutex;

use ringwright_sim::{
    Sim,
    planner::{BlockReason, Goal, Ledger, Observation, Uid, decide},
};

use crate::common::*;

fn nothing_runs(sim: &Sim) -> bool {
    sim.world().members().keys().all(|slot| sim.world().started(slot).is_none())
}

fn give_word(sim: &mut Sim, word: Uid) {
    let mut goal = sim.world().goal().clone();
    goal.separate_copy = Some(word);
    sim.edit(goal);
}

#[test]
fn a_copy_waits_for_the_word_that_names_it_with_or_without_its_ledger() -> Test {
    for has_ledger in [true, false] {
        let mut sim = running(zones(3)).start();
        let (hosts, original) = (sim.world().members(), sim.world().goal().source.uid.clone());
        sim.copy_elsewhere();
        if !has_ledger {
            sim.delete_ledger();
        }
        let outcome = sim.settle()?;
        assert!(reasons(&outcome) == [BlockReason::CopiedVolumes] && nothing_runs(&sim));

        give_word(&mut sim, original);
        assert!(reasons(&sim.settle()?) == [BlockReason::CopiedVolumes] && nothing_runs(&sim));

        let own = sim.world().goal().source.uid.clone();
        assert!(outcome.blocked[0].message.contains(&format!("spec.separateCopy to \"{own}\"")));
        give_word(&mut sim, own);
        assert_eq!(count(&settles_at(&mut sim, 3)?, "separate"), 3);
        assert_eq!(sim.world().members(), hosts);

        sim.copy_elsewhere();
        assert!(reasons(&sim.settle()?) == [BlockReason::CopiedVolumes] && nothing_runs(&sim), "a copy of the copy");
    }
    Ok(())
}

#[test]
fn a_separation_ends_whenever_its_ledger_is_lost() -> Test {
    for passes in 0..12 {
        let mut sim = running(zones(3)).start();
        sim.copy_elsewhere();
        sim.settle()?;
        let own = sim.world().goal().source.uid.clone();
        give_word(&mut sim, own);
        pass(&mut sim, passes)?;
        sim.delete_ledger();
        settles_at(&mut sim, 3)?;
    }
    Ok(())
}

#[test]
fn the_original_needs_no_word_for_another_service_account_or_for_restored_claims() -> Test {
    for (account, claims) in [(true, false), (false, true)] {
        let mut sim = running(zones(3)).start();
        sim.recreate_resource(zones(3));
        if account {
            sim.change_service_account();
        }
        if claims {
            sim.restore_claims();
        }
        assert_eq!(count(&settles_at(&mut sim, 3)?, "separate"), 0);
    }
    Ok(())
}

#[test]
fn a_restored_pod_of_the_first_release_is_stopped_and_vouches_for_no_other() -> Test {
    let old_pod = Mutex::new(None);
    // Such a launcher names no home.
    let planner = move |goal: &Goal, ledger: Option<&Ledger>, seen: &Observation| {
        let mut seen = seen.clone();
        let is_copy = ledger.and_then(|ledger| ledger.cluster.as_ref()).is_some_and(|one| one.id != goal.source.uid);
        if let Some(pod) = seen.pods.values_mut().next().filter(|pod| is_copy && !pod.terminating)
            && *old_pod.lock().unwrap().get_or_insert(pod.uid.clone()) == pod.uid
        {
            pod.doorless = true;
            pod.launcher.iter_mut().for_each(|launcher| launcher.home = None);
        }
        decide(goal, ledger, &seen)
    };
    let mut sim = running(zones(3)).with_planner(planner).start();
    sim.copy_elsewhere();
    let outcome = sim.settle()?;
    assert!(reasons(&outcome) == [BlockReason::CopiedVolumes] && nothing_runs(&sim));
    assert_eq!(count(&outcome, "restart"), 1);
    Ok(())
}

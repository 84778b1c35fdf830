//! Pods whose data is not where their claim is, and specs that are refused for it.

use ringwright_pod::Volume;
use ringwright_sim::{
    Invariant, Scenario, Sim,
    planner::{
        Block, BlockReason, Decision, Goal, Ledger, Next, Observation, decide,
        observation::{Misplaced, PodView},
        step::Action,
    },
};

use crate::common::*;

/// The planner sees the first pod as `edit` leaves it. Returns the run once it has had time to act, and its last decision.
fn seeing(scenario: Scenario, edit: fn(&mut PodView), disturb: fn(&mut Sim)) -> (Sim, Decision) {
    let last = std::sync::Arc::new(std::sync::Mutex::new(None));
    let kept = last.clone();
    let planner = move |goal: &Goal, ledger: Option<&Ledger>, seen: &Observation| {
        let mut seen = seen.clone();
        seen.pods.get_mut(&pod(0)).into_iter().for_each(edit);
        let decision = decide(goal, ledger, &seen);
        *kept.lock().expect("no test has failed") = Some(decision.clone());
        decision
    };
    let mut sim = scenario.with_planner(planner).start();
    // The model knows nothing of the edit, so it takes a block for needless. Any other invariant has to hold.
    let rest = |sim: &mut Sim| {
        assert!(
            sim.settle()
                .err()
                .is_none_or(|failure| [Invariant::Converges, Invariant::NoSafeStepLeft].contains(&failure.invariant))
        )
    };
    rest(&mut sim);
    disturb(&mut sim);
    rest(&mut sim);
    let last = last.lock().expect("no test has failed").take().expect("the planner has run");
    (sim, last)
}

fn on_an_empty_dir(pod: &mut PodView) {
    pod.misplaced = Some(Misplaced { cause: "an emptyDir".into(), goes_with_pod: true });
}

fn blocks(decision: &Decision) -> Vec<BlockReason> {
    assert_eq!(decision.next, Next::Settled);
    decision.blocked.iter().map(|block| block.reason).collect()
}

#[test]
fn a_pod_that_holds_the_data_is_not_restarted_stopped_or_evicted() {
    let mut stopped = sized(3);
    stopped.stopped = true;
    for goal in [sized(3).with_revision("corrected"), stopped] {
        let (mut sim, last) = seeing(Scenario::new(goal).starting_from(sized(3)), on_an_empty_dir, |_| {});
        assert_eq!((blocks(&last), steps(sim.outcome()).len()), (vec![BlockReason::DataMisplaced], 0));
        assert!(!sim.drain(&pod(0)));
    }
}

#[test]
fn no_node_is_started_on_what_is_not_its_claim() {
    let by_the_launcher = |pod: &mut PodView| {
        pod.launcher.iter_mut().for_each(|launcher| launcher.mount_fault = Some("an emptyDir".into()));
    };
    for edit in [on_an_empty_dir, by_the_launcher] {
        let (sim, last) = seeing(Scenario::new(sized(1)), edit, |_| {});
        assert!(blocks(&last) == [BlockReason::DataMisplaced] && sim.world().members().is_empty());
    }
}

#[test]
fn an_empty_volume_is_replaced_only_if_it_is_the_filesystem_that_held_the_data() {
    fn mounted(pod: &mut PodView, when_empty: &str) {
        if let Some(launcher) = &mut pod.launcher {
            launcher.filesystem = Some(if launcher.volume == Volume::Empty { when_empty } else { "xfs /" }.into());
        }
    }
    let (sim, last) = seeing(resize(3, 3), |pod| mounted(pod, "ext4 /mnt/ssd1"), |sim| sim.wipe(&pod(0)));
    assert_eq!((blocks(&last), count(sim.outcome(), "replace")), (vec![BlockReason::VolumeLost], 0));
    assert!(last.blocked[0].message.contains("`xfs /`, and now `ext4 /mnt/ssd1`"));
    let (sim, _) = seeing(resize(3, 3), |pod| mounted(pod, "xfs /"), |sim| sim.wipe(&pod(0)));
    assert_eq!(count(sim.outcome(), "replace"), 1);
}

#[test]
fn under_a_refused_spec_members_restart_and_a_lost_one_is_replaced() -> Test {
    let mut refused = Goal::new();
    refused.refusal = Some(Block::new(BlockReason::InvalidSpec, "spec.podTemplate: remove it"));
    let never_changes_a_template = |goal: &Goal, ledger: Option<&Ledger>, seen: &Observation| {
        let decision = decide(goal, ledger, seen);
        assert!(!matches!(&decision.next, Next::Act(step) if matches!(step.action, Some(Action::ApplyRack { .. }))));
        decision
    };
    let mut sim = resize(3, 3).with_planner(never_changes_a_template).start();
    sim.edit(refused);
    sim.evict(&pod(1));
    sim.wipe(&pod(0));
    let outcome = sim.settle()?;
    assert_eq!((reasons(&outcome), count(&outcome, "replace")), (vec![BlockReason::InvalidSpec], 1));
    assert!((0..3).all(|ordinal| sim.world().serves(&pod(ordinal))));
    Ok(())
}

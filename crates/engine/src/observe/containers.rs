//! Why a pod's containers do not run, in one line that stays the same while the cause does.

use std::time::Duration;

use k8s_openapi::api::core::v1::{ContainerStateTerminated, ContainerStatus, Pod, PodStatus};
use ringwright_api::pod::CONTAINER;
use ringwright_planner::{Timestamp, observation::PodView};

use super::metadata::has_lasted;

/// A new pod is unschedulable for a moment, until its claims exist.
pub(super) const SCHEDULING_PATIENCE: Duration = Duration::from_secs(15);
const CREATION_PATIENCE: Duration = Duration::from_secs(180);
/// A container has got past what ended it once it has run for twice as long as it did then, and this much more.
const RECOVERY: Duration = Duration::from_secs(60);

pub(super) fn describe(pod: &Pod, now: Timestamp, view: &mut PodView) {
    let Some(status) = &pod.status else { return };
    let all = || status.init_container_statuses.iter().chain(&status.container_statuses).flatten();
    view.problem = problem(status, now);
    view.side_problem = all().filter(|one| one.name != CONTAINER).find_map(|one| container_problem(one, now));
    view.last_exit =
        all().find(|one| one.name == CONTAINER).and_then(|main| Some(describe_exit(main, failure(main, now)?)));
}

pub(super) fn problem(status: &PodStatus, now: Timestamp) -> Option<String> {
    let unscheduled = status.conditions.iter().flatten().find(|c| c.type_ == "PodScheduled" && c.status == "False");
    if let Some(condition) = unscheduled {
        let has_waited = has_lasted(condition.last_transition_time.as_ref(), SCHEDULING_PATIENCE, now);
        return condition.message.clone().filter(|_| has_waited);
    }
    // Side containers are the user's business, and one that fails does not stop Cassandra.
    let main = status.container_statuses.iter().flatten().filter(|container| container.name == CONTAINER);
    let runs = main.clone().any(|main| main.state.as_ref().is_some_and(|state| state.running.is_some()));
    // An init container can be a sidecar that goes on running.
    let init = status.init_container_statuses.iter().flatten().filter(|_| !runs);
    let is_overdue =
        status.phase.as_deref() == Some("Pending") && has_lasted(status.start_time.as_ref(), CREATION_PATIENCE, now);
    let stated = init.chain(main).find_map(|container| container_problem(container, now));
    stated.or_else(|| is_overdue.then(|| "its containers are still being created".to_owned()))
}

/// The container's last exit, if that was a failure which it has not got past.
fn failure(container: &ContainerStatus, now: Timestamp) -> Option<&ContainerStateTerminated> {
    let state = container.state.as_ref().filter(|_| !container.ready)?;
    let exit = state.terminated.as_ref().or(container.last_state.as_ref()?.terminated.as_ref())?;
    let lasted =
        exit.finished_at.as_ref().zip(exit.started_at.as_ref()).map(|(end, start)| end.0.duration_since(start.0));
    let patience = lasted.unwrap_or_default().unsigned_abs() * 2 + RECOVERY;
    let has_recovered = state.running.as_ref().is_some_and(|run| has_lasted(run.started_at.as_ref(), patience, now));
    (exit.exit_code != 0 && !has_recovered).then_some(exit)
}

pub(super) fn describe_exit(container: &ContainerStatus, exit: &ContainerStateTerminated) -> String {
    let name = &container.name;
    if exit.reason.as_deref() == Some("OOMKilled") {
        return format!("container {name} was OOMKilled; raise its memory limit, or lower what it uses");
    }
    // Without a message of the launcher's, this is the end of a log.
    let lines = || exit.message.iter().flat_map(|text| text.lines().rev()).filter(|line| !line.starts_with('\t'));
    let error = lines().find(|line| line.starts_with("ERROR") || line.starts_with("Exception"));
    let line = error.or_else(|| lines().find(|line| !line.trim().is_empty() && !line.starts_with("INFO")));
    let words = line.or(exit.reason.as_deref()).unwrap_or_default().split_whitespace();
    // The time of a log's line would make each exit look like news.
    let is_time = |word: &&str| {
        word.len() > 7 && word.chars().all(|c| c.is_ascii_digit() || "-:,T".contains(c)) && word.contains(['-', ':'])
    };
    let cause: String = words.filter(|word| !is_time(word)).collect::<Vec<_>>().join(" ").chars().take(400).collect();
    format!("container {name} exits with code {} ({cause})", exit.exit_code)
}

fn container_problem(container: &ContainerStatus, now: Timestamp) -> Option<String> {
    let state = container.state.as_ref()?;
    let waiting =
        state.waiting.as_ref().and_then(|waiting| Some((waiting.reason.as_deref()?, waiting.message.as_deref())));
    match waiting {
        // The reason alternates while the kubelet backs off, and the status should not.
        Some(("ErrImagePull" | "ImagePullBackOff", _)) => Some(format!("image {} cannot be pulled", container.image)),
        None | Some(("ContainerCreating" | "PodInitializing" | "CrashLoopBackOff", _)) => {
            // One exit may be an accident. The count of restarts leaves out an exit that has had none yet.
            let exits = container.restart_count + i32::from(state.running.is_none());
            failure(container, now).filter(|_| exits > 1).map(|exit| describe_exit(container, exit))
        }
        Some((reason, message)) => {
            Some(format!("container {}: {reason} {}", container.name, message.unwrap_or_default()))
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const HOUR: u64 = 3_600_000;

    /// What is seen, at `now`, of a container whose last run ended as `exit` says.
    fn seen(name: &str, state: &str, restarts: i32, exit: &Value, now: u64) -> PodView {
        let state = match state {
            "running" => json!({"running": {"startedAt": "1970-01-01T00:00:00Z"}}),
            "waiting" => json!({"waiting": {"reason": "CrashLoopBackOff"}}),
            _ => json!({"terminated": exit}),
        };
        let container = json!({"name": name, "image": "", "imageID": "", "ready": false, "restartCount": restarts,
            "state": state, "lastState": {"terminated": exit}});
        let (pod, mut view) = (json!({"status": {"containerStatuses": [container]}}), PodView::default());
        describe(&serde_json::from_value(pod).unwrap(), Timestamp(now), &mut view);
        view
    }

    #[test]
    fn a_crash_loop_has_one_cause_throughout_until_a_run_outlasts_it() {
        let killed = json!({"exitCode": 137, "reason": "OOMKilled", "message": "INFO  Starting"});
        let causes = [("ended", 1), ("waiting", 1), ("running", 2), ("ended", 2)]
            .map(|(state, restarts)| seen(CONTAINER, state, restarts, &killed, 1000).problem.unwrap());
        assert!(causes[0].contains("was OOMKilled") && causes.iter().all(|cause| *cause == causes[0]));
        assert_eq!(seen(CONTAINER, "running", 2, &killed, HOUR).problem, None);
    }

    #[test]
    fn one_exit_is_told_but_is_no_reason_to_blame_the_spec() {
        for (state, restarts) in [("ended", 0), ("waiting", 0), ("running", 1)] {
            let view = seen(CONTAINER, state, restarts, &json!({"exitCode": 137, "reason": "Error"}), 1000);
            assert!(view.problem.is_none() && view.last_exit.is_some_and(|exit| exit.contains("137")));
        }
    }

    #[test]
    fn the_end_of_a_log_gives_its_error_without_time_or_frames() {
        let log =
            "ERROR 2026-01-02T03:04:05,678 [main] Daemon: Invalid yaml\n\tat X(X.java:1)\nINFO  Announcing shutdown\n";
        let problem = seen(CONTAINER, "ended", 3, &json!({"exitCode": 3, "message": log}), 0).problem;
        assert_eq!(problem.unwrap(), "container cassandra exits with code 3 (ERROR [main] Daemon: Invalid yaml)");
    }

    #[test]
    fn an_injected_container_that_fails_is_not_taken_for_cassandra() {
        let view = seen("istio-proxy", "ended", 3, &json!({"exitCode": 1}), 0);
        assert!(view.problem.is_none() && view.side_problem.is_some());
    }
}

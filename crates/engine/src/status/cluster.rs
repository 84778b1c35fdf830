//! A cluster's status, and its events.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1::ObjectReference,
    apimachinery::pkg::apis::meta::v1::{Condition, Time},
    jiff,
};
use kube::{
    ResourceExt,
    runtime::events::{Event, EventType, Recorder},
};
use ringwright_api::{
    BackupStatus, CassandraCluster, CassandraClusterStatus, DEFAULT_CONTROLLER, LastBackup, MemberStatus, PointInTime,
    RepairDeadline, RepairStatus,
};
use ringwright_planner::{
    BackupReport, Block, BlockReason, Exposure, Goal, Ledger, MemberState, Milestone, Observation, RepairReport,
    Report, Slot, Step, Timestamp, Window, backup_report, exposures, repair_report, report,
};

use crate::{Error, cluster::Cluster, objects::Kube};

/// When a whole cluster goes down, its pass must not spend its time on events.
const MOST_MEMBER_EVENTS: usize = 20;

/// How a pass ended.
pub(crate) enum Activity {
    Stepping(String),
    Waiting(String),
    /// Nothing can be done until a block is lifted.
    Halted,
    Settled,
    Stopped,
}

/// Kubernetes keeps whole seconds. With more, a stored status would never equal a new one.
pub(crate) fn time(moment: Timestamp) -> Time {
    Time(
        i64::try_from(moment.0 / 1000)
            .ok()
            .and_then(|seconds| jiff::Timestamp::from_second(seconds).ok())
            .unwrap_or_default(),
    )
}

fn is_current(cluster: &CassandraCluster) -> bool {
    cluster.status.as_ref().is_some_and(|status| status.observed_generation == cluster.metadata.generation)
}

/// Whether the published status says that this generation is Ready.
pub(crate) fn is_ready(cluster: &CassandraCluster) -> bool {
    let ready = cluster.status.as_ref().and_then(|status| status.condition("Ready"));
    is_current(cluster) && ready.is_some_and(|ready| ready.status == "True")
}

/// Whether the published status may stand until the next pass, after `step`.
pub(crate) fn can_wait(cluster: &CassandraCluster, step: &Step) -> bool {
    step.for_task || (is_current(cluster) && !is_ready(cluster) && step.milestones.is_empty())
}

pub(crate) fn project(
    cluster: &CassandraCluster,
    known: Option<(&Goal, &Ledger, &Observation)>,
    activity: &Activity,
    blocked: &[Block],
    now: Timestamp,
) -> CassandraClusterStatus {
    let health = known.map(|(_, ledger, seen)| report(ledger, seen)).unwrap_or_default();
    let ledger = known.map(|(_, ledger, _)| ledger);
    let names = cluster.names();
    let mut status = CassandraClusterStatus::default();
    status.observed_generation = cluster.metadata.generation;
    status.size = ledger.and_then(|ledger| i32::try_from(ledger.members.len()).ok());
    status.up = ledger
        .and_then(|_| i32::try_from(health.members.iter().filter(|m| m.state == MemberState::Normal).count()).ok());
    status.last_node_started_at = ledger.and_then(|ledger| ledger.last_start).map(time);
    status.repair = known.and_then(|(goal, ledger, seen)| repair_report(goal, ledger, seen)).map(repair);
    status.backup =
        known.and_then(|(goal, ledger, seen)| backup_report(goal, ledger, seen)).map(|report| backup(cluster, report));
    for member in &health.members {
        let mut entry = MemberStatus::default();
        entry.pod = names.pod(&member.slot);
        entry.datacenter = member.slot.rack.datacenter.to_string();
        entry.rack = member.slot.rack.name.to_string();
        entry.state = member.state.to_string();
        entry.host_id = member.host.map(|host| host.to_string());
        entry.address = member.address.map(|address| address.to_string());
        entry.started_at = member.started.map(time);
        status.members.push(entry);
    }
    let exposed = known.map(|(goal, ledger, seen)| exposed(&exposures(goal, ledger, seen)));
    for (kind, holds, reason, message) in conditions(ledger, &health, activity, blocked).into_iter().chain(exposed) {
        let value = if holds { "True" } else { "False" };
        let before =
            cluster.status.as_ref().and_then(|status| status.condition(kind)).filter(|before| before.status == value);
        status.conditions.push(Condition {
            type_: kind.to_owned(),
            status: value.to_owned(),
            reason,
            message: message.chars().take(8000).collect(),
            observed_generation: cluster.metadata.generation,
            last_transition_time: before.map_or_else(|| time(now), |before| before.last_transition_time.clone()),
        });
    }
    status
}

fn repair(report: RepairReport) -> RepairStatus {
    let count = |count: usize| i32::try_from(count).unwrap_or(i32::MAX);
    let mut status = RepairStatus::default();
    (status.state, status.message, status.percent) =
        (report.state.to_string(), report.message, report.percent.cast_signed());
    (status.tables.fresh, status.tables.due) = (count(report.fresh), count(report.due));
    (status.tables.never_repaired, status.tables.excluded) = (count(report.never), count(report.excluded));
    status.nearest = report
        .nearest
        .map(|one| RepairDeadline::new(one.table, one.grace.into(), one.repaired_at.map(time), time(one.at)));
    status
}

fn backup(cluster: &CassandraCluster, report: BackupReport) -> BackupStatus {
    let mut status = BackupStatus::default();
    (status.state, status.message) = (report.state.to_string(), report.message);
    status.last = report.last.map(|last| LastBackup {
        id: last.id.to_string(),
        started_at: time(last.began),
        bytes: last.bytes.cast_signed(),
    });
    status.point_in_time = report.window.map(|Window { from, to, message }| {
        // Seconds are cut off, which must not make it any longer.
        let (from, to) = (from.map(|from| time(Timestamp(from.0 + 999))), to.map(time));
        let from = from.filter(|from| to.as_ref().is_none_or(|to| from <= to));
        PointInTime { to: to.filter(|_| from.is_some()), from, message }
    });
    status.due_at = cluster.spec.backup.as_ref().and_then(|backup| match &status.last {
        Some(last) => backup.next_time(last.started_at.0).map(Time),
        None => cluster.metadata.creation_timestamp.clone(),
    });
    status
}

type Verdict = (&'static str, bool, String, String);

fn exposed(open: &[Exposure]) -> Verdict {
    let Some(worst) = open.first() else {
        return (
            "Exposed",
            false,
            "NothingOpen".to_owned(),
            "every port that takes commands or data asks for credentials".to_owned(),
        );
    };
    let all: Vec<_> = open.iter().map(|one| one.message.as_str()).collect();
    ("Exposed", true, worst.reason.to_owned(), all.join("\n"))
}

fn conditions(ledger: Option<&Ledger>, health: &Report, activity: &Activity, blocked: &[Block]) -> [Verdict; 5] {
    let verdict = |kind, holds, reason: &str, message: &str| (kind, holds, reason.to_owned(), message.to_owned());
    let is_down = health.members.iter().any(|member| member.state == MemberState::Down);
    let in_flight = ledger.is_some_and(Ledger::is_changing);
    let obstacles = blocked.iter().map(|block| block.message.as_str()).collect::<Vec<_>>().join("\n");
    let block = blocked.first().map(|block| block.reason.to_string());

    let (progressing, reason, message) = match activity {
        Activity::Waiting(_) if blocked.iter().any(|block| block.reason == BlockReason::PodCannotStart) => {
            (false, "Blocked", "nothing can be done until a block is lifted")
        }
        Activity::Waiting(why) if is_down && !in_flight => (false, "MemberDown", why.as_str()),
        Activity::Stepping(why) | Activity::Waiting(why) => (true, "Progressing", why.as_str()),
        Activity::Halted => (false, "Blocked", "nothing can be done until a block is lifted"),
        Activity::Stopped => (false, "Stopped", "every node is stopped, as spec.stopped asks"),
        Activity::Settled => (false, "Settled", "the cluster matches its spec, and every member serves"),
    };
    [
        match (&block, &health.degraded) {
            (Some(reason), _) => verdict("Ready", false, reason, &obstacles),
            (None, Some(degraded)) if degraded.unready => verdict("Ready", false, degraded.reason, &degraded.message),
            (None, _) => verdict("Ready", matches!(activity, Activity::Settled), reason, message),
        },
        match health.available {
            true => verdict("Available", true, "QuorumUp", "every range has a local quorum"),
            false => verdict("Available", false, "QuorumUnproven", "some range may lack a local quorum"),
        },
        verdict("Progressing", progressing, reason, message),
        verdict("Blocked", block.is_some(), block.as_deref().unwrap_or("NothingRefused"), &obstacles),
        match &health.degraded {
            Some(degraded) => verdict("Degraded", true, degraded.reason, &degraded.message),
            None => verdict("Degraded", false, "Healthy", ""),
        },
    ]
}

/// Writes `status` unless it is there already, so that an idle cluster gets no writes.
pub(crate) async fn publish(kube: &Kube, cluster: &Cluster, status: &CassandraClusterStatus) -> Result<(), Error> {
    let before = cluster.status.as_ref();
    if before == Some(status) {
        return Ok(());
    }
    if cluster.foreign.is_none() {
        kube.replace_status(&CassandraCluster { status: Some(status.clone()), ..cluster.cluster.clone() }).await?;
    }

    for (kind, type_) in
        [("Blocked", EventType::Warning), ("Degraded", EventType::Warning), ("Ready", EventType::Normal)]
    {
        let old = before.and_then(|before| before.condition(kind)).map(|old| (&old.status, &old.reason));
        let new = status.condition(kind);
        if let Some(new) = new.filter(|new| new.status == "True" && old != Some((&new.status, &new.reason))) {
            tracing::info!(reason = new.reason, "{kind}: {}", new.message);
            announce(kube, cluster, event(type_, kind, &new.reason, &new.message)).await;
        }
    }
    for event in before.into_iter().flat_map(|before| member_events(before, status)).take(MOST_MEMBER_EVENTS) {
        announce(kube, cluster, event).await;
    }
    Ok(())
}

/// Each member that has gone down by itself, or has come back from that.
fn member_events<'a>(
    before: &'a CassandraClusterStatus,
    now: &'a CassandraClusterStatus,
) -> impl Iterator<Item = Event> + Send + 'a {
    let earlier: BTreeMap<_, _> = before.members.iter().map(|member| (&member.pod, &*member.state)).collect();
    now.members.iter().filter_map(move |MemberStatus { pod, state, .. }| match (*earlier.get(pod)?, &**state) {
        ("Normal" | "Restarting", "Down") => {
            Some(event(EventType::Warning, "MemberDown", "observe", &format!("{pod} is down")))
        }
        ("Down", "Normal") => Some(event(EventType::Normal, "MemberUp", "observe", &format!("{pod} serves again"))),
        _ => None,
    })
}

pub(crate) async fn announce_step(kube: &Kube, cluster: &Cluster, milestone: Milestone, slot: &Slot, why: &str) {
    let mut event = event(EventType::Normal, &format!("{milestone:?}"), &milestone.to_string(), why);
    event.secondary = Some(ObjectReference {
        api_version: Some("v1".to_owned()),
        kind: Some("Pod".to_owned()),
        name: Some(cluster.names().pod(slot)),
        namespace: cluster.namespace(),
        ..ObjectReference::default()
    });
    announce(kube, cluster, event).await;
}

fn event(type_: EventType, reason: &str, action: &str, note: &str) -> Event {
    let note = note[..note.floor_char_boundary(1000)].to_owned();
    Event { type_, reason: reason.to_owned(), note: Some(note), action: action.to_owned(), secondary: None }
}

/// Nothing depends on an event, so a lost one is only logged.
async fn announce(kube: &Kube, cluster: &Cluster, event: Event) {
    // A recorder that is kept folds events of one kind into the first, whatever they say.
    let recorder = Recorder::new(kube.client.clone(), DEFAULT_CONTROLLER.into());
    if let Err(error) = recorder.publish(&event, &cluster.reference()).await {
        tracing::warn!(%error, "cannot publish an event");
    }
}

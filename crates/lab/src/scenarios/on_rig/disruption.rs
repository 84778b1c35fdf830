//! Disrupts the real binary after each of its writes and node commands in turn. Each run must end as an undisturbed
//! one does.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, future::try_join_all};
use k8s_openapi::api::core::v1::Service;
use ringwright_adopt::Source;
use serde_json::json;
use tokio::sync::Semaphore;

use super::{
    adoption::User,
    phases::{self, Phase},
    snapshot::{self, Snapshot},
};
use crate::{
    handle::{Handle, until},
    rig::{
        kubelet::Kubelet,
        operator::{Operator, Rig},
        proxy::{Moment, Proxy, Verdict},
    },
};

const PARALLEL_RUNS: usize = 5;
const SAMPLE_STRIDE: usize = 23;
/// Here a task has just begun, and the old view is from before it was created.
const FIRST_SAMPLE: usize = 4;
/// Long enough for a new process to start, list everything, and try to act on what it sees.
const STALE_FOR: Duration = Duration::from_millis(1500);
/// Long enough for a pass that has the present ledger and old tasks, which the simulator cannot show.
const TASKS_LAG: Duration = Duration::from_secs(1);
/// The runs share two cores with the API server, which each look keeps from other work.
const UNFINISHED_PAUSE: Duration = Duration::from_millis(200);
/// Names the lists to run, with commas between them. The default is all.
const CHOICE: &str = "RINGWRIGHT_CHANGES";

/// Changes that one cluster goes through in turn.
struct List {
    name: &'static str,
    phases: &'static [Phase],
    with_stale_views: bool,
}

const LISTS: [List; 8] = [
    List { name: "resizes", phases: phases::RESIZES, with_stale_views: true },
    List { name: "tasks", phases: phases::TASKS, with_stale_views: true },
    List { name: "operations", phases: phases::OPERATIONS, with_stale_views: false },
    List { name: "waves", phases: phases::WAVES, with_stale_views: false },
    List { name: "backups", phases: phases::BACKUPS, with_stale_views: true },
    List { name: "adoption", phases: phases::ADOPTION, with_stale_views: false },
    List { name: "declared", phases: phases::DECLARED, with_stale_views: true },
    List { name: "security", phases: phases::SECURITY, with_stale_views: true },
];

#[derive(Clone, Copy, PartialEq)]
pub enum Disruption {
    Crash,
    StaleView,
}

/// Counts the operator's writes and commands, and goes off at one of them.
#[derive(Default)]
struct Trigger {
    at: Option<usize>,
    writes: usize,
    commands: usize,
    went_off: bool,
    /// The API server's state after each write so far.
    moments: Vec<Moment>,
}

struct Run {
    disruption: Disruption,
    trigger: Mutex<Trigger>,
    operator: Operator,
}

impl Run {
    fn trigger(&self) -> MutexGuard<'_, Trigger> {
        self.trigger.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// With old views, every other run keeps its process, which then only loses that reply and its watches' news.
    fn kills(&self, at: usize) -> bool {
        self.disruption == Disruption::Crash || at.is_multiple_of(2)
    }

    fn count(&self, note: impl FnOnce(&mut Trigger)) -> Verdict {
        let mut trigger = self.trigger();
        note(&mut trigger);
        let Some(at) = trigger.at.filter(|at| *at == trigger.writes + trigger.commands) else { return Verdict::Reply };
        if self.kills(at) {
            self.operator.kill();
        }
        trigger.went_off = true;
        Verdict::DropReply
    }

    async fn recover(&self, proxy: &Proxy, at: usize) -> Result<()> {
        let moments = self.trigger().moments.clone();
        // A few writes ago, before the edit that began this phase, or half a lifetime ago.
        let back = [4, at + 2, moments.len() / 2][at / 2 % 3];
        if let Some(moment) =
            moments.get(moments.len().saturating_sub(back)).filter(|_| self.disruption == Disruption::StaleView)
        {
            proxy.rewind(*moment);
        }
        if self.kills(at) {
            self.operator.start()?;
        }
        if self.disruption == Disruption::StaleView {
            tokio::time::sleep(STALE_FOR).await;
            proxy.thaw_all_but("cassandratasks");
            tokio::time::sleep(TASKS_LAG).await;
            proxy.thaw();
        }
        Ok(())
    }
}

/// How one phase of one run went.
struct Ending {
    state: Snapshot,
    writes: usize,
    commands: usize,
    disrupted: bool,
}

async fn one_run(
    rig: &Rig,
    disruption: Disruption,
    phases: &[Phase],
    at: Option<usize>,
    expected: &[Ending],
) -> Result<Vec<Ending>> {
    let client = rig.plane.client();
    let mut cluster = Handle::new(&client, "run").await?;
    let run =
        Arc::new(Run { disruption, trigger: Mutex::default(), operator: Operator::new(&rig.logs, &cluster.namespace) });
    let (on_write, on_command) = (Arc::downgrade(&run), Arc::downgrade(&run));
    let hook = move |write: &crate::rig::proxy::Write| {
        on_write.upgrade().map_or(Verdict::Reply, |run| {
            run.count(|trigger| {
                trigger.writes += 1;
                trigger.moments.extend(write.moment);
            })
        })
    };
    let proxy = Proxy::start(client.clone(), Arc::new(hook)).await?;
    let start = if phases == phases::ADOPTION { Kubelet::start_for_adoption } else { Kubelet::start };
    let mut kubelet = start(&client, &cluster.namespace, cluster.name(), move || {
        on_command.upgrade().into_iter().for_each(|run| _ = run.count(|trigger| trigger.commands += 1));
    });
    proxy.write_kubeconfig(&run.operator.kubeconfig)?;
    run.operator.start()?;
    // The command's writes are counted and disrupted as the operator's are.
    let through_proxy = kube::Client::try_from(kube::Config::new(proxy.url().parse()?))?;
    let user = User::new(through_proxy, &cluster, Source::StatefulSet("db".to_owned()));
    cluster.narrate = false;
    // With three replicas of the roles in two racks, only a cluster without passwords restarts a rack at once.
    cluster.edit(
        &json!({"authentication": {"enabled": !phases.contains(&Phase::RackRestart) && phases != phases::ADOPTION}}),
    );

    if phases.contains(&Phase::Encrypt) {
        cluster.edit(&json!({"tls": {"internode": false}}));
    }

    if phases.contains(&Phase::Backup) {
        // That time never comes while this runs.
        cluster.edit(
            &json!({"backup": {"url": "s3://backups", "credentialsSecretName": "backups", "schedule": "0 3 29 2 *"}}),
        );
    }

    let mut endings = Vec::new();
    for (index, &phase) in phases.iter().enumerate() {
        let moments = std::mem::take(&mut run.trigger().moments);
        // Only the first list of phases is about its beginning.
        let at = at.filter(|_| phases == phases::RESIZES || !phases::RESIZES.contains(&phase));
        *run.trigger() = Trigger { at, moments, ..Trigger::default() };
        let cassandra = Arc::clone(&kubelet.cassandra);
        let watcher = cluster.clone();
        // A phase may wait for the operator as it begins, so the operator is looked after from the start.
        let begun = std::cell::Cell::new(false);
        let begin = async { phase.begin(&mut cluster, &cassandra, &user).await.map(|()| begun.set(true)) };
        let finish = finish(&run, &proxy, (phase, &begun), &watcher, &mut kubelet, expected.get(index));
        let ending = futures::future::try_join(begin, finish).await.map(|((), ending)| ending);
        endings.push(
            ending.with_context(|| {
                format!("{phase:?}, disrupted at {at:?}; the log is {}", run.operator.log.display())
            })?,
        );
    }
    // The range of Service addresses is small.
    run.operator.kill();
    cluster.api::<Service>().delete_collection(&Default::default(), &Default::default()).await?;
    Ok(endings)
}

async fn finish(
    run: &Run,
    proxy: &Proxy,
    (phase, begun): (Phase, &std::cell::Cell<bool>),
    cluster: &Handle,
    kubelet: &mut Kubelet,
    expected: Option<&Ending>,
) -> Result<Ending> {
    let (mut disrupted, mut last_seen) = (false, String::new());
    let settled = until("the undisturbed end state", Duration::from_secs(120), async || {
        kubelet.check()?;
        let went_off = {
            let mut trigger = run.trigger();
            trigger.at.filter(|_| std::mem::take(&mut trigger.went_off))
        };
        if let Some(at) = went_off {
            disrupted = true;
            run.recover(proxy, at).await?;
        }
        if !begun.get() {
            return Ok(None);
        }
        if let Some(reason) = phase.unfinished(cluster, &kubelet.cassandra).await? {
            last_seen = reason;
            tokio::time::sleep(UNFINISHED_PAUSE).await;
            return Ok(None);
        }
        // The Ready event, and Kubernetes' own tidying, come just after the status.
        tokio::time::sleep(Duration::from_millis(if expected.is_some() { 200 } else { 2000 })).await;
        let state = snapshot::take(cluster, &kubelet.cassandra).await?;
        let differences = expected.map(|expected| snapshot::differences(&expected.state, &state)).unwrap_or_default();
        last_seen = differences.join("\n");
        let mut trigger = run.trigger();
        let is_final = differences.is_empty() && !trigger.went_off;
        trigger.at.take_if(|_| is_final);
        Ok(is_final.then_some((state, trigger.writes, trigger.commands)))
    });
    let (state, writes, commands) = settled.await.with_context(|| format!("last seen: {last_seen}"))?;
    kubelet.check()?;
    Ok(Ending { state, writes, commands, disrupted })
}

impl Disruption {
    /// The lists that `choice` names, or all of this disruption's if it is empty.
    fn lists(self, choice: &str) -> Result<Vec<&'static [Phase]>> {
        let own = LISTS.iter().filter(|list| self == Self::Crash || list.with_stale_views);
        let lists = crate::choice::chosen(CHOICE, choice, own.clone(), |list| list.name)?;
        Ok(lists.unwrap_or_else(|| own.collect()).iter().map(|list| list.phases).collect())
    }
}

pub async fn run(disruption: Disruption, sample: bool) -> Result<()> {
    let name = match disruption {
        Disruption::Crash => "crash-points",
        Disruption::StaleView => "stale-reads",
    };
    let choice = std::env::var(CHOICE).unwrap_or_default();
    if !choice.is_empty() {
        println!("   only {choice}, as {CHOICE} asks");
    }
    let (lists, turns) = (disruption.lists(&choice)?, Semaphore::new(PARALLEL_RUNS));
    // etcd keeps every revision and so grows with each run. Only the few runs of a sample share a control plane.
    for together in lists.chunks(if sample { lists.len() } else { 1 }) {
        let rig = Rig::start(name).await?;
        try_join_all(together.iter().map(|phases| disrupt(&rig, &turns, disruption, phases, sample))).await?;
    }
    Ok(())
}

async fn disrupt(rig: &Rig, turns: &Semaphore, disruption: Disruption, phases: &[Phase], sample: bool) -> Result<()> {
    let in_turn = async |at, expected: &[Ending]| {
        let _turn = turns.acquire().await?;
        one_run(rig, disruption, phases, at, expected).await
    };
    let undisturbed = in_turn(None, &[]).await?;
    for (Ending { state, .. }, phase) in undisturbed.iter().zip(phases) {
        let value = |path: &str| state.get(path).map_or("", String::as_str);
        let is_right = value("/owners") == phase.size().to_string()
            && value("/onlyTheSecretLogsIn") != "false"
            && value("/roleLogsIn") != "false"
            && !state.values().any(|value| value == "Failed")
            && (*phase != Phase::Restore
                || (value("/store/leftovers") == "0" && state.contains_key("/store/loaded/3")))
            && value("/unfinished") == "null";
        ensure!(
            is_right && (value("/resource/shop/status/lastNodeStartedAt") == "set") != (*phase == Phase::RollBack),
            "the undisturbed {phase:?} ended wrongly: {state:#?}"
        );
    }

    // How many statuses are written depends on timing, so the runs go on until one ends before its turn has come.
    let is_tried = |(_, phase): &(_, &Phase)| phases == phases::RESIZES || !phases::RESIZES.contains(phase);
    let longest = undisturbed
        .iter()
        .zip(phases)
        .filter(is_tried)
        .map(|(ending, _)| ending.writes + ending.commands)
        .max()
        .unwrap_or(0);
    let exhausted = std::cell::Cell::new(false);
    let points = (if sample { FIRST_SAMPLE } else { 1 }..longest * 2)
        .step_by(if sample { SAMPLE_STRIDE } else { 1 })
        .take_while(|at| *at <= longest || !exhausted.get());
    let runs = futures::stream::iter(points).map(|at| in_turn(Some(at), &undisturbed)).buffer_unordered(PARALLEL_RUNS);
    let runs: Vec<_> = runs
        .inspect_ok(|endings| exhausted.set(exhausted.get() || endings.iter().all(|ending| !ending.disrupted)))
        .try_collect()
        .await?;

    for (index, (Ending { writes, commands, .. }, phase)) in
        undisturbed.iter().zip(phases).enumerate().filter(|(_, one)| is_tried(one))
    {
        let disrupted = runs.iter().filter(|endings| endings[index].disrupted).count();
        println!(
            "   {phase:?}: {writes} writes and {commands} node commands undisturbed; disrupted at {disrupted} points, each with the same end"
        );
        ensure!(disrupted > 0, "nothing was disrupted");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_are_chosen_by_name() {
        assert_eq!(Disruption::Crash.lists("").unwrap().len(), 8);
        assert_eq!(
            Disruption::StaleView.lists("").unwrap(),
            [phases::RESIZES, phases::TASKS, phases::BACKUPS, phases::DECLARED, phases::SECURITY]
        );
        assert_eq!(Disruption::Crash.lists("waves,tasks").unwrap(), [phases::WAVES, phases::TASKS]);
        let error = Disruption::StaleView.lists("waves").unwrap_err().to_string();
        assert_eq!(
            error,
            "RINGWRIGHT_CHANGES names `waves`, which is none of resizes, tasks, backups, declared, security"
        );
    }
}

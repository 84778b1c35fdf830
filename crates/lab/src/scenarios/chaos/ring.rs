//! Edits of the spec, and the faults that take a replica away.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use fastrand::Rng;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, EvictParams};
use ringwright_api::CassandraClusterStatus;
use ringwright_planner::HostId;
use rustix::process::{Signal, kill_process};
use serde_json::json;
use tokio::time::sleep;

use super::{
    cut::Cut,
    journal::{Journal, Kind},
    schedule::{self, Edit, RingFault, SIZES},
    survey::{Node, Surveyor},
};
use crate::{handle::Handle, scenarios::hands};

/// The setting that [`Edit::Configure`] changes. Nothing in the run comes near it.
pub const SETTING: &str = "tombstone_warn_threshold";
const POLL: Duration = Duration::from_millis(500);

pub struct Ring<'a> {
    cluster: &'a mut Handle,
    surveyor: &'a Surveyor,
    journal: &'a Journal,
    /// The last host whose disk was wiped.
    wiped: Option<HostId>,
}

/// Goes on until it is dropped, which ends the fault in progress.
pub async fn run(cluster: &mut Handle, surveyor: &Surveyor, journal: &Journal, random: Rng) -> Result<()> {
    let mut ring = Ring { cluster, surveyor, journal, wiped: None };
    for round in schedule::rounds(random) {
        if round.awaits_mending {
            ring.patiently("every member to be up", async || Ok(surveyor.is_whole(ring.cluster).await?.then_some(())))
                .await?;
        }
        ring.edit(round.edit).await?;
        sleep(round.pause).await;
        match round.fault {
            RingFault::KillMidStream => ring.kill_mid_stream(round.pick).await?,
            RingFault::Evict => ring.patiently("a pod to evict", async || ring.evict(round.pick).await).await?,
            RingFault::CutOff(length) => ring.cut_off(round.pick, length).await?,
            RingFault::Wipe => {
                ring.wiped = Some(ring.patiently("a disk to wipe", async || ring.wipe(round.pick).await).await?);
            }
        }
    }
    Ok(())
}

fn holds(status: &CassandraClusterStatus, condition: &str) -> bool {
    status.condition(condition).is_some_and(|condition| condition.status == "True")
}

impl Ring<'_> {
    /// Tries until `attempt` gives a value. An error is no reason to stop, for the API server may be down.
    async fn patiently<T>(&self, what: &str, attempt: impl AsyncFn() -> Result<Option<T>>) -> Result<T> {
        let deadline = Instant::now() + self.cluster.patience;
        loop {
            match attempt().await {
                Ok(Some(value)) => return Ok(value),
                _ if Instant::now() < deadline => sleep(POLL).await,
                Ok(None) => bail!("gave up waiting for {what}"),
                Err(error) => return Err(error.context(format!("gave up waiting for {what}"))),
            }
        }
    }

    async fn edit(&mut self, edit: Edit) -> Result<()> {
        match edit {
            Edit::Resize(size) => self.cluster.set_size(size),
            Edit::Configure { value, by_rack } => self.cluster.edit(&json!({
                "config": {"cassandraYaml": {SETTING: value}},
                "rollout": {"parallelism": if by_rack { "Rack" } else { "Node" }},
            })),
            Edit::GrowVolumes { mebibytes } => {
                self.cluster.edit(&json!({"storage": {"size": format!("{mebibytes}Mi")}}))
            }
        }
        self.journal.count(Kind::Edit, edit);
        self.patiently("an edit to be accepted", async || self.cluster.apply().await.map(Some)).await
    }

    /// One of the nodes that the ring can spare now, and that `suits`.
    async fn victim(&self, pick: u32, suits: impl Fn(&Node) -> bool) -> Result<Option<Node>> {
        let mut choices = self.surveyor.spare(self.cluster).await?;
        choices.retain(suits);
        Ok((pick as usize).checked_rem(choices.len()).map(|index| choices.swap_remove(index)))
    }

    /// Takes whichever stream comes. If the cluster settles without one, a further resize brings one about.
    async fn kill_mid_stream(&mut self, pick: u32) -> Result<()> {
        loop {
            let settled = self.patiently("a stream", async || {
                if let Some(node) = self.victim(pick, |node| node.stream.is_some()).await? {
                    kill_process(hands::jvm(&node.uid)?.context("the JVM has gone")?, Signal::KILL)?;
                    let what = format!("{} is killed mid-stream: {}", node.pod, node.stream.unwrap_or_default());
                    self.journal.count(Kind::KilledMidStream, what);
                    return Ok(Some(None));
                }
                Ok(self.cluster.status().await?.filter(|status| holds(status, "Ready")).map(Some))
            });
            let Some(status) = settled.await? else { return Ok(()) };
            let size = status.size.context("the status has no size")?.cast_unsigned();
            self.edit(Edit::Resize(if size > *SIZES.start() { size - 1 } else { size + 1 })).await?;
        }
    }

    /// A drain asks the disruption budget. A kubelet that is short of memory does not, and gives little time.
    async fn evict(&self, pick: u32) -> Result<Option<()>> {
        let Some(node) = self.victim(pick, |node| node.host.is_some()).await? else { return Ok(None) };
        let pods = self.cluster.api::<Pod>();
        let how = match pods.evict(&node.pod, &EvictParams::default()).await {
            Ok(_) => "as by a drain",
            Err(kube::Error::Api(refusal)) if refusal.code == 429 => {
                pods.delete(&node.pod, &DeleteParams::default().grace_period(2)).await?;
                "as by its kubelet, since the budget refuses a drain"
            }
            Err(error) => return Err(error.into()),
        };
        self.journal.count(Kind::Evicted, format!("{} is evicted {how}", node.pod));
        Ok(Some(()))
    }

    /// Each rack has one worker, so this takes away no more than the victim's rack.
    async fn cut_off(&self, pick: u32, length: Duration) -> Result<()> {
        let cut = self.patiently("a worker to cut off", async || {
            let Some(node) = self.victim(pick, |node| node.host.is_some()).await? else { return Ok(None) };
            let worker = node.worker.context("the pod has no worker")?;
            Ok(Some((Cut::off(&self.cluster.client, &worker).await?, worker, node.rack)))
        });
        let (cut, worker, rack) = cut.await?;
        self.journal.count(Kind::CutOff, format!("{worker}, with rack {rack}, is cut off for {} s", length.as_secs()));
        let (silence, ()) = tokio::join!(cut.ensure_silent(), sleep(length));
        drop(cut);
        self.journal.say(format!("{worker} is connected again"));
        silence
    }

    /// A write may have only two copies, so a disk goes only once the last one's loss has been repaired.
    async fn wipe(&self, pick: u32) -> Result<Option<HostId>> {
        let Some(status) = self.cluster.status().await? else { return Ok(None) };
        let is_listed = |host: HostId| status.members.iter().any(|member| member.host_id == Some(host.to_string()));
        if holds(&status, "Degraded") || self.wiped.is_some_and(is_listed) {
            return Ok(None);
        }
        let Some(node) = self.victim(pick, |node| !node.peers.is_empty()).await? else { return Ok(None) };
        let volume = hands::volume(self.cluster, &format!("data-{}", node.pod)).await?;
        let Some((host, jvm)) = node.host.zip(hands::jvm(&node.uid)?) else { return Ok(None) };
        hands::wipe(&volume, jvm)?;
        self.journal.count(Kind::Wiped, format!("the disk of {} is wiped", node.pod));
        Ok(Some(host))
    }
}

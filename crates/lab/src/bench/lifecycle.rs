//! Creates, restarts and shrinks one cluster: by a script, by Ringwright and by the peer, one after another.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use kube::ResourceExt;
use ringwright_planner::Replication;

use super::{figures::Figures, floor::Floor, ours::Ours, peer, process::Process};
use crate::rig::{
    cassandra::TICK,
    kubelet::{Kubelet, holds_data, is_ready},
    operator::Rig,
};

/// How long a node takes to start, join or leave.
const MOVE: Duration = Duration::from_secs(2);
pub const PATIENCE: Duration = Duration::from_secs(30 * 60);
pub const DATACENTER: &str = "dc1";
pub const RACKS: [&str; 3] = ["a", "b", "c"];

#[derive(Clone, Copy, PartialEq)]
pub enum Workload {
    Create,
    Restart,
    Shrink,
}

impl Workload {
    const ALL: [(Self, &str); 3] = [(Self::Create, "create"), (Self::Restart, "restart"), (Self::Shrink, "shrink")];

    /// How many nodes there are afterwards.
    pub fn size(self) -> u32 {
        if self == Self::Shrink { 24 } else { 30 }
    }
}

/// Whatever carries out the workloads.
pub trait Contender {
    fn kubelet(&mut self) -> &mut Kubelet;

    /// The time runs until this has returned, and the pods and the ring are as they should be.
    async fn perform(&mut self, workload: Workload) -> Result<()>;

    /// Waits, untimed, until it can take the next workload.
    async fn rest(&mut self) -> Result<()> {
        Ok(())
    }
}

/// Gives every contender the same nodes.
pub fn prepare(kubelet: &Kubelet) {
    kubelet.cassandra.nodes().move_ticks = Some(MOVE.div_duration_f64(TICK).round() as u32);
}

/// As a user would, once the cluster is there. So its creation needs no cleanup of the user's data.
pub fn add_keyspace(kubelet: &Kubelet) {
    kubelet.cassandra.nodes().define_keyspace("app".into(), Replication::per_datacenter([(DATACENTER, 3)]));
}

pub async fn measure(with_ours: bool, peer: Option<&peer::Release>, figures: &mut Figures) -> Result<()> {
    eprintln!("== lifecycle: create 30 nodes, restart them, and shrink to 24");
    let rig = Rig::start("bench-lifecycle").await?;
    let client = rig.plane.client();
    let mut ours = Vec::new();
    if with_ours {
        let floor = time(Floor::new(&client).await?, "_floor", figures).await?;
        let _operator = Process::start(&rig, "ringwright")?;
        ours = time(Ours::new(&client).await?, "", figures).await?;
        for (((_, name), ours), floor) in Workload::ALL.iter().zip(&ours).zip(floor) {
            figures.record(format!("{name}_over_floor"), ours / floor);
        }
    }

    let Some(peer) = peer else { return Ok(()) };
    let peer = time(peer.start(&rig).await?, "_peer", figures).await?;
    for (((_, name), ours), peer) in Workload::ALL.iter().zip(&ours).zip(peer) {
        figures.record(format!("{name}_peer_over_ours"), peer / ours);
    }
    Ok(())
}

/// The seconds that each workload takes.
async fn time(mut contender: impl Contender, suffix: &str, figures: &mut Figures) -> Result<Vec<f64>> {
    let mut times = Vec::new();
    for (workload, name) in Workload::ALL {
        contender.rest().await?;
        let pods = contender.kubelet().pods.state();
        let outdated: Vec<_> = pods.iter().filter(|_| workload == Workload::Restart).map(|pod| pod.uid()).collect();
        let start = Instant::now();
        contender.perform(workload).await?;
        let done = |kubelet: &Kubelet| is_done(kubelet, workload.size() as usize, &outdated).then_some(());
        watch(contender.kubelet(), &format!("{name}{suffix}"), done).await?;
        let seconds = start.elapsed().as_secs_f64();
        figures.record(format!("{name}{suffix}_s"), seconds);
        times.push(seconds);
        if workload == Workload::Create {
            add_keyspace(contender.kubelet());
        }
    }
    Ok(times)
}

/// Waits for something that the kubelet has in memory, so it can look often.
pub async fn watch<T>(kubelet: &mut Kubelet, what: &str, probe: impl Fn(&Kubelet) -> Option<T>) -> Result<T> {
    let start = Instant::now();
    loop {
        if let Some(value) = probe(kubelet) {
            return Ok(value);
        }
        kubelet.check()?;
        ensure!(start.elapsed() < PATIENCE, "gave up on {what}");
        tokio::time::sleep(Duration::from_millis(3)).await;
    }
}

fn is_done(kubelet: &Kubelet, size: usize, outdated: &[Option<String>]) -> bool {
    let (pods, claims) = (kubelet.pods.state(), kubelet.claims.state());
    let sizes =
        [pods.len(), claims.iter().filter(|claim| holds_data(claim)).count(), kubelet.cassandra.nodes().ring.size()];
    sizes == [size; 3] && pods.iter().all(|pod| is_ready(pod) && !outdated.contains(&pod.uid()))
}

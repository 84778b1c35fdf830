//! What every contender is asked to do, and on which nodes.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use ringwright_planner::Replication;

pub use crate::rig::peer::{DATACENTER, RACKS};
use crate::rig::{cassandra::TICK, kubelet::Kubelet};

/// How long a node takes to start, join or leave.
const MOVE: Duration = Duration::from_secs(2);
pub const PATIENCE: Duration = Duration::from_secs(30 * 60);

#[derive(Clone, Copy, PartialEq)]
pub enum Workload {
    Create,
    Restart,
    Shrink,
}

impl Workload {
    pub const ALL: [(Self, &str); 3] = [(Self::Create, "create"), (Self::Restart, "restart"), (Self::Shrink, "shrink")];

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

//! A node's part in each phase of a backup.

use std::time::{Duration, SystemTime};

use ringwright_node::{NodeError, Operation, cql::Cql};
use ringwright_planner::backup::{Backup, BackupPhase};
use ringwright_pod::backup::{Answer, Baseline, Description, Job, Order};

use super::{call::Caller, store::StoreAccess};

/// If the operator loses track of a backup, the nodes clear its snapshots after this. No upload may take longer.
const SNAPSHOT_LIFE: Duration = Duration::from_secs(7 * 86_400);
/// One a second, which is time enough for a node to hear that its peers have a change of the schema too.
const AGREEMENT_TRIES: u32 = 5;

impl Caller {
    pub(super) fn refusal(&self, detail: impl Into<String>) -> NodeError {
        NodeError::Refused { node: self.target.address, detail: detail.into() }
    }

    pub(super) fn access(&self) -> Result<&StoreAccess, NodeError> {
        self.store.as_ref().ok_or_else(|| self.refusal("the cluster has no identity yet"))
    }

    /// Has the pod's `backup` container do `job`.
    pub(super) async fn order(&self, job: Job) -> Result<Answer, NodeError> {
        let StoreAccess { client, side, settings, .. } = self.access()?;
        let order = Order { side: *side, store: settings.clone(), job };
        let tell = |progress: ringwright_pod::backup::Progress| {
            if progress.total > 0 {
                self.job.report(|report| report.progress = progress);
            }
        };
        client.run(&self.target, &order, tell).await
    }

    /// The cluster as it is now.
    pub(super) async fn description(&self) -> Result<Description, NodeError> {
        let (access, keyspaces) = (self.access()?, self.nodes.keyspaces(&self.target).await?);
        let mut session = Cql::new().schema(&self.target).await?;
        let (nodes, schema, read_at) =
            (session.tokens().await?, session.describe(&keyspaces).await?, SystemTime::now().into());
        Ok(Description { resource: access.resource.clone(), pins: (*access.pins).clone(), nodes, schema, read_at })
    }

    async fn baseline(&self) -> Result<Baseline, NodeError> {
        let peers = self.nodes.ring(&self.target).await?.peers;
        let ring = peers.iter().filter(|peer| peer.owner).map(|peer| peer.host).collect();
        let mut session = Cql::new().schema(&self.target).await?;
        for _ in 0..AGREEMENT_TRIES {
            let (read_at, keyspaces) = (SystemTime::now().into(), session.last_changes().await?);
            if session.is_agreed().await? {
                return Ok(Baseline { ring, keyspaces, read_at });
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        // The node may have missed one change and got a later one, so its next pull may bring news.
        Ok(Baseline { ring, ..Baseline::default() })
    }

    pub(super) async fn back_up(
        &self,
        Backup { name, phase, hosts, keep_from, ships_log, after, .. }: &Backup,
    ) -> Result<(), NodeError> {
        let (backup, tag) = (name.clone(), name.snapshot());
        let clear = Operation::ClearSnapshot { tag: tag.as_str().into(), keyspaces: Vec::new() };
        match phase {
            BackupPhase::Snapshot => {
                if *ships_log {
                    let baseline = self.baseline().await?;
                    self.order(Job::Cut { backup, host: self.host, baseline, last: *after }).await?;
                }
                self.nodes.run(&self.target, &clear).await?;
                self.nodes.expiring_snapshot(&self.target, &tag, SNAPSHOT_LIFE).await
            }
            BackupPhase::Describe => {
                let description = self.description().await?;
                self.order(Job::Describe { backup, description: Box::new(description) }).await.map(drop)
            }
            BackupPhase::Upload => {
                self.order(Job::Upload { backup, host: self.host }).await?;
                self.nodes.run(&self.target, &clear).await
            }
            BackupPhase::Commit => self.order(Job::Commit { backup, hosts: hosts.clone() }).await.map(drop),
            BackupPhase::Collect => self.order(Job::Collect { newest: backup, keep_from: *keep_from }).await.map(drop),
            BackupPhase::Clear => self.nodes.run(&self.target, &clear).await,
        }
    }
}

//! A node's part in each phase of a restore.
//!
//! Whatever changes a table first reads what this node has downloaded for the restore. That is gone once the restore
//! has ended, so a call that comes late from a deposed leader does nothing.

use ringwright_node::{
    NodeError, Operation, Scope,
    cql::{Cql, statements},
};
use ringwright_planner::backup::{Found, Restore, RestorePhase, examine};
use ringwright_pod::backup::{Answer, Job, Pick, Progress, Staged};

use super::call::Caller;

impl Caller {
    pub(super) async fn restore(&self, restore: &Restore, serial: u64) -> Result<(), NodeError> {
        let (id, selection) = (restore.id, &restore.request.selection);
        let found = match (restore.phase, &restore.found) {
            (RestorePhase::Release, _) => return self.release(restore).await,
            (RestorePhase::Find, _) | (_, None) => return self.find(restore).await,
            (_, Some(found)) => found,
        };
        let job = match (restore.phase, restore.round) {
            (RestorePhase::Stage, _) => {
                let share = (restore.hosts.iter().take_while(|host| **host != self.host).count(), restore.hosts.len());
                Job::Stage {
                    restore: id,
                    backup: found.backup.clone(),
                    selection: selection.clone(),
                    share,
                    spare: found.incoming,
                }
            }
            (RestorePhase::Guard, Some(round)) => Job::Seal { restore: id, round },
            _ => Job::Read { restore: id },
        };
        let staged = self.staged(job).await?;
        let picks = selection.picks(&staged.schema).map_err(|why| self.refusal(why))?;
        match restore.phase {
            RestorePhase::Find | RestorePhase::Stage | RestorePhase::Release => Ok(()),
            RestorePhase::Create => self.apply(statements::creations(selection, found, &staged.schema, &picks)).await,
            RestorePhase::Preserve => {
                let scopes = found
                    .existing
                    .iter()
                    .map(|(keyspace, tables)| Scope::new(keyspace.clone()).with_tables(tables.clone()));
                self.nodes
                    .run(&self.target, &Operation::Snapshot { tag: restore.snapshot(serial), scopes: scopes.collect() })
                    .await
            }
            RestorePhase::Discard => self.discard(restore, found).await,
            RestorePhase::Guard => self.keep_tombstones(&picks, true).await,
            RestorePhase::Load => self.load(restore, &staged).await,
            RestorePhase::Index => self.apply(statements::dependents(found, &picks)).await,
        }
    }

    async fn staged(&self, job: Job) -> Result<Staged, NodeError> {
        let Answer::Staged(staged) = self.order(job).await? else { return Err(self.refusal("its download is gone")) };
        Ok(staged)
    }

    async fn find(&self, Restore { request, .. }: &Restore) -> Result<(), NodeError> {
        let Answer::Contents(contents) = self.order(Job::Find(request.source.clone())).await? else {
            return Err(self.refusal("its `backup` container did not describe the backup"));
        };
        let (access, keyspaces) = (self.access()?, self.nodes.keyspaces(&self.target).await?);
        let live = Cql::new().schema(&self.target).await?.describe(&keyspaces).await?;
        let found = examine(request, &contents, &access.pins, &live, &access.racks).map_err(|why| self.refusal(why))?;
        self.job.report(|report| report.found = Some(found));
        Ok(())
    }

    async fn apply(&self, statements: Vec<String>) -> Result<(), NodeError> {
        let mut session = Cql::new().schema(&self.target).await?;
        for statement in statements {
            session.apply(&statement).await?;
        }
        Ok(())
    }

    async fn discard(&self, restore: &Restore, found: &Found) -> Result<(), NodeError> {
        let mut session = Cql::new().schema(&self.target).await?;
        for statement in statements::discards(found) {
            if self.staged(Job::Read { restore: restore.id }).await?.round.is_some() {
                return Err(self.refusal("the load has begun, so nothing is truncated"));
            }
            session.apply(&statement).await?;
        }
        Ok(())
    }

    async fn keep_tombstones(&self, picks: &[Pick<'_>], keep: bool) -> Result<(), NodeError> {
        for pick in picks {
            match self.nodes.keep_tombstones(&self.target, pick.keyspace, pick.target, keep).await {
                // It has been dropped.
                Err(NodeError::Refused { .. }) if !keep => {}
                outcome => outcome?,
            }
        }
        Ok(())
    }

    async fn load(&self, restore: &Restore, staged: &Staged) -> Result<(), NodeError> {
        let (total, mut done) = (staged.directories.values().sum(), 0);
        for (directory, bytes) in &staged.directories {
            self.job.report(|report| report.progress = Progress { done, total, seconds_left: None });
            if !staged.loaded.contains(directory) {
                self.confirm().await?;
                self.nodes.load(&self.target, directory).await?;
                self.staged(Job::Loaded { restore: restore.id, directory: directory.clone() }).await?;
            }
            done += bytes;
        }
        Ok(())
    }

    async fn release(&self, restore: &Restore) -> Result<(), NodeError> {
        // Nothing has been downloaded, and the store's container may be the very thing that is missing.
        if restore.found.is_none() {
            return Ok(());
        }
        if let Answer::Staged(Staged { schema, round: Some(_), .. }) =
            self.order(Job::Read { restore: restore.id }).await?
        {
            self.keep_tombstones(&restore.request.selection.picks(&schema).unwrap_or_default(), false).await?;
        }
        self.order(Job::Unstage { restore: restore.id }).await.map(drop)
    }
}

//! A node's part in each phase of a restore.
//!
//! Whatever changes a table first reads what this node has downloaded for the restore. That is gone once the restore
//! has ended, so a call that comes late from a deposed leader does nothing.

use ringwright_node::{
    NodeError, Operation, Scope,
    cql::{Cql, statements},
};
use ringwright_planner::{
    BackupName, Name, SYSTEM_AUTH,
    backup::{Found, Restore, RestorePhase, examine},
};
use ringwright_pod::backup::{Answer, Contents, Gathered, Job, Moment, Pick, Progress, Staged};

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
            (RestorePhase::Stage, _) if let Some(snapshot) = restore.request.source.snapshot.clone() => {
                let schema = self.description().await?.schema;
                let picks = selection.picks(&schema).map_err(|why| self.refusal(why))?;
                // A node that has come since the snapshots were copied has none.
                let has_any = restore.holders.is_empty() || restore.holders.contains(&self.host);
                let tables = picks.iter().filter(|_| has_any).map(|pick| gathered(pick, pick.name)).collect();
                Job::Gather { restore: id, snapshot, tables, schema: Some(schema) }
            }
            (RestorePhase::Stage, _) => {
                let share = (restore.hosts.iter().take_while(|host| **host != self.host).count(), restore.hosts.len());
                Job::Stage {
                    restore: id,
                    backup: found.backup.clone(),
                    selection: selection.clone(),
                    moment: if restore.replays() { restore.request.source.moment } else { Moment::Backup },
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
            RestorePhase::Create => {
                let staging = statements::staging(if restore.replays() { &picks } else { &[] }, id);
                self.apply([statements::creations(selection, found, &staged.schema, &picks), staging].concat()).await
            }
            RestorePhase::Replay => self.replay(restore, &staged, &picks).await,
            RestorePhase::Tidy => self.apply(statements::unstaging(&picks, id)).await,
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
            RestorePhase::Load | RestorePhase::Roles => self.load(restore, &staged).await,
            RestorePhase::Index => self.apply(statements::dependents(found, &picks)).await,
        }
    }

    async fn staged(&self, job: Job) -> Result<Staged, NodeError> {
        let Answer::Staged(staged) = self.order(job).await? else { return Err(self.refusal("its download is gone")) };
        Ok(staged)
    }

    async fn find(&self, Restore { id, request, .. }: &Restore) -> Result<(), NodeError> {
        let (access, live) = (self.access()?, self.description().await?);
        let contents = if request.source.snapshot.is_some() {
            if request.selection.picks(&live.schema).is_err() {
                return Err(self
                    .refusal("a snapshot is read with the table's present schema; create the table as it was first"));
            }
            let backup = BackupName { cluster: request.source.cluster.clone().unwrap_or_default(), id: *id };
            Contents { backup, description: live.clone(), sizes: Default::default(), until: None }
        } else if let Answer::Contents(contents) = self.order(Job::Find(request.source.clone())).await? {
            *contents
        } else {
            return Err(self.refusal("its `backup` container did not describe the backup"));
        };
        let found =
            examine(request, &contents, &access.pins, &live.schema, &access.racks).map_err(|why| self.refusal(why))?;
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

    /// Every try replays all segments, so nothing depends on what the staging tables had before it.
    async fn replay(&self, restore: &Restore, staged: &Staged, picks: &[Pick<'_>]) -> Result<(), NodeError> {
        let snapshot = Name::from(format!("ringwright-replay-{}", restore.id));
        let clear = Operation::ClearSnapshot { tag: snapshot.clone(), keyspaces: Vec::new() };
        if !staged.segments.is_empty() {
            let tables: Vec<_> =
                picks.iter().filter_map(|pick| Some(gathered(pick, &pick.staging(restore.id)?.0))).collect();
            // This also fails for a table that the node has yet to hear of, whose mutations it would pass over.
            for Gathered { keyspace, table, .. } in &tables {
                self.nodes.keep_tombstones(&self.target, keyspace, table, true).await?;
            }
            for segment in &staged.segments {
                self.nodes.replay(&self.target, segment).await?;
            }
            let scopes =
                tables.iter().map(|one| Scope::new(one.keyspace.clone()).with_tables([one.table.clone()])).collect();
            self.nodes.run(&self.target, &clear).await?;
            self.nodes.run(&self.target, &Operation::Snapshot { tag: snapshot.clone(), scopes }).await?;
            self.staged(Job::Gather { restore: restore.id, snapshot, tables, schema: None }).await?;
        }
        self.nodes.run(&self.target, &clear).await
    }

    async fn load(&self, restore: &Restore, staged: &Staged) -> Result<(), NodeError> {
        if !staged.segments.is_empty() {
            return Err(self.refusal("its commit log has not been replayed"));
        }
        let is_due =
            |path: &String| (path.rsplit('/').nth(1) == Some(SYSTEM_AUTH)) == (restore.phase == RestorePhase::Roles);
        let due = staged.directories.iter().filter(|(path, _)| is_due(path));
        let due: Vec<_> = due.collect();
        let (total, mut done) = (due.iter().map(|(_, bytes)| **bytes).sum(), 0);
        for (directory, bytes) in due {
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
        if restore.replays() {
            // Cassandra takes one of each table that is dropped.
            for tag in self.nodes.snapshots(&self.target).await?.into_iter().filter(|tag| is_of_staging(tag)) {
                self.nodes.run(&self.target, &Operation::ClearSnapshot { tag, keyspaces: Vec::new() }).await?;
            }
        }
        self.order(Job::Unstage { restore: restore.id }).await.map(drop)
    }
}

fn gathered(pick: &Pick, table: &Name) -> Gathered {
    Gathered { keyspace: pick.keyspace.clone(), table: table.clone(), into: pick.target.clone() }
}

fn is_of_staging(tag: &str) -> bool {
    let table = tag.strip_prefix("dropped-").and_then(|rest| rest.split_once("-ringwright_"));
    tag.starts_with("ringwright-replay-")
        || table.is_some_and(|(_, id)| id.len() == 32 && u128::from_str_radix(id, 16).is_ok())
}

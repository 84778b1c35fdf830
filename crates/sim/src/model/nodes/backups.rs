//! The store, and what each call of a backup or a restore does to it and to the nodes.

use std::collections::{BTreeMap, BTreeSet};

use ringwright_planner::{
    BackupId, BackupName, HostId, Name, Slot, Uid,
    backup::{Backup, BackupPhase, CallReport, Found, Restore, RestorePhase},
};

use ringwright_pod::backup::{End, Moment, Position, Shipped};

use super::{Job, Nodes};
use crate::{Invariant, model::Entry};

/// The backups that exist, and the files that are on their way to the store or from it.
#[derive(Clone, Debug, Default)]
pub struct Store {
    pub whole: BTreeSet<BackupId>,
    /// How many of the next requests fail.
    pub failures: u32,
    /// The restores whose rows are all in their tables, with the backup that each was of.
    pub restored: Vec<(BackupId, BackupId)>,
    /// How often tables have been truncated.
    pub truncations: u32,
    /// Whether the tables that a commit log is replayed into exist.
    pub has_staging: bool,
    /// The hosts that owned tokens as each snapshot was taken.
    owners: BTreeMap<BackupId, BTreeSet<HostId>>,
    uploads: BTreeSet<(BackupId, HostId)>,
    /// Each node's download.
    downloads: BTreeMap<HostId, Download>,
    /// The launcher runs in which a node keeps its tombstones.
    guards: BTreeMap<HostId, Uid>,
    /// The shares that were loaded while every node did so.
    loads: BTreeSet<(BackupId, (usize, usize))>,
    pub(crate) reports: BTreeMap<Job, CallReport>,
}

#[derive(Clone, Debug)]
struct Download {
    restore: BackupId,
    share: (usize, usize),
    round: Option<u64>,
    is_loaded: bool,
    /// Whether it has a commit log that has yet to be replayed.
    has_segments: bool,
}

type Outcome = Result<(), &'static str>;

fn is_whole(shares: impl Iterator<Item = (usize, usize)>) -> bool {
    let shares: BTreeSet<_> = shares.collect();
    shares.iter().any(|&(_, of)| (0..of).all(|share| shares.contains(&(share, of))))
}

impl Store {
    fn reach(&mut self) -> Outcome {
        self.failures.checked_sub(1).map_or(Ok(()), |left| {
            self.failures = left;
            Err("the store cannot be used")
        })
    }

    /// Whether the node has a download, or keeps tombstones, for a restore.
    pub fn is_in_use_by(&self, host: HostId) -> bool {
        self.downloads.contains_key(&host) || self.guards.contains_key(&host)
    }
}

impl Nodes {
    /// Every node notices something that a replay of its commit log would not repeat.
    pub fn end_logs(&mut self, why: End) {
        for log in self.sites.values_mut().filter_map(|site| site.disk.log.as_mut()) {
            log.ends.entry(log.latest).or_insert((self.now, why));
        }
    }

    /// The node in `slot` ships its commit log from `backup` on.
    pub fn cut_log(&mut self, slot: &Slot, backup: BackupId) {
        let Some(site) = self.sites.get_mut(slot) else { return };
        let log = site.disk.log.get_or_insert_with(|| Box::new(Shipped::new(backup, Position::default(), self.now)));
        log.latest = log.latest.max(backup);
    }

    pub(in crate::model) fn back_up(&mut self, slot: &Slot, host: HostId, backup: &Backup) -> Outcome {
        if backup.ships_log && backup.phase == BackupPhase::Snapshot {
            self.cut_log(slot, backup.name.id);
        }
        let (id, tag, store) = (backup.name.id, Name::from(backup.name.snapshot()), &mut self.store);
        let snapshots = &mut self.sites.get_mut(slot).ok_or("connection reset")?.disk.snapshots;
        match backup.phase {
            BackupPhase::Snapshot => {
                snapshots.insert(tag);
                let owners = self.ring.owners().map(|(host, _)| host).filter(|host| !self.foreign.contains(host));
                // A call that comes late changes nothing that has been stored.
                store.owners.entry(id).or_default().extend(owners.filter(|_| !self.sends_late));
            }
            BackupPhase::Describe => store.reach()?,
            BackupPhase::Upload => {
                store.reach()?;
                if !snapshots.remove(&tag) && !store.uploads.contains(&(id, host)) {
                    return Err("the snapshot was cleared");
                }
                store.uploads.insert((id, host));
            }
            BackupPhase::Commit => {
                store.reach()?;
                if !backup.hosts.iter().all(|host| store.uploads.contains(&(id, *host))) {
                    return Err("a manifest is missing");
                }
                let lacked = store.owners.get(&id).into_iter().flatten().find(|host| !backup.hosts.contains(host));
                self.accidents.extend(lacked.map(|host| (Invariant::WholeBackups, format!("{id} lacks host {host}"))));
                store.whole.insert(id);
            }
            BackupPhase::Collect => {
                store.reach()?;
                store.whole.contains(&id).then_some(()).ok_or("there is no such backup")?;
                store.whole.retain(|other| *other >= id || other.time() >= backup.keep_from);
            }
            BackupPhase::Clear => drop(snapshots.remove(&tag)),
        }
        Ok(())
    }

    pub(in crate::model) fn restore(&mut self, job: Job, slot: &Slot, host: HostId, restore: &Restore) -> Outcome {
        let id = restore.id;
        let own =
            self.store.downloads.get(&host).filter(|one| one.restore == id).cloned().ok_or("its download is gone");
        match restore.phase {
            RestorePhase::Find => return self.find(job, restore),
            RestorePhase::Stage => {
                self.store.reach()?;
                let share = (restore.hosts.iter().take_while(|other| **other != host).count(), restore.hosts.len());
                let has_segments = own
                    .as_ref()
                    .ok()
                    .filter(|own| own.share == share)
                    .map_or(restore.replays(), |own| own.has_segments);
                let round = own.ok().and_then(|own| own.round);
                self.store
                    .downloads
                    .insert(host, Download { restore: id, share, round, is_loaded: false, has_segments });
            }
            RestorePhase::Create => {
                own?;
                self.store.has_staging |= restore.replays() && !self.sends_late;
                self.end_logs(End::Schema);
            }
            RestorePhase::Replay => {
                let own = own?;
                (self.store.has_staging || !own.has_segments).then_some(()).ok_or("there is no staging table")?;
                self.store.downloads.insert(host, Download { has_segments: false, ..own });
            }
            RestorePhase::Tidy => own.map(|_| self.store.has_staging = false)?,
            RestorePhase::Preserve | RestorePhase::Roles => _ = own?,
            RestorePhase::Discard => {
                own?.round.map_or(Ok(()), |_| Err("the load has begun"))?;
                let downloads = self.store.downloads.values().filter(|one| one.restore == id);
                if !is_whole(downloads.filter(|one| !one.has_segments).map(|one| one.share)) {
                    self.accidents.push((
                        Invariant::CarefulRestores,
                        "tables are truncated before the download is whole".to_owned(),
                    ));
                }
                self.store.truncations += 1;
                self.store.loads.clear();
            }
            RestorePhase::Guard => {
                let own = own?;
                let is_loaded = own.is_loaded && own.round == restore.round;
                self.store.downloads.insert(host, Download { round: restore.round, is_loaded, ..own });
                self.store.guards.extend(self.process(slot).map(|process| (host, process.run.clone())));
            }
            RestorePhase::Load => self.load(host, own?)?,
            RestorePhase::Index => {
                own?;
                let is_loaded = is_whole(self.store.loads.iter().filter(|(of, _)| *of == id).map(|(_, share)| *share));
                match restore.found.as_ref().filter(|_| restore.error.is_none()) {
                    Some(found) if is_loaded => self.store.restored.push((id, found.backup.id)),
                    Some(_) => self
                        .accidents
                        .push((Invariant::CarefulRestores, "a restore ends with a share not safely loaded".to_owned())),
                    None => {}
                }
            }
            RestorePhase::Release if own.is_ok() => {
                drop((self.store.downloads.remove(&host), self.store.guards.remove(&host)))
            }
            RestorePhase::Release => {}
        }
        Ok(())
    }

    fn load(&mut self, host: HostId, own: Download) -> Outcome {
        self.all_owners_alive().then_some(()).ok_or("Stream failed")?;
        (!own.has_segments).then_some(()).ok_or("its commit log has not been replayed")?;
        let is_guarded = |(host, entry): (HostId, &Entry)| {
            self.store.guards.get(&host) == self.process(&entry.slot).map(|process| &process.run)
        };
        // The engine passes over what a node has loaded in this round, so such a call streams nothing.
        if own.is_loaded {
            return Ok(());
        }
        // A node that purges tombstones meanwhile spoils what has been loaded before, too.
        if !self.ring.owners().all(is_guarded) {
            self.store.loads.clear();
        } else {
            self.store.loads.insert((own.restore, own.share));
        }
        self.store.downloads.insert(host, Download { is_loaded: true, ..own });
        Ok(())
    }

    /// A plan knows of no store, so there the backup that is asked for is taken to exist, with all its tables in place.
    fn find(&mut self, job: Job, Restore { id, request, task, .. }: &Restore) -> Outcome {
        self.store.reach()?;
        let id = request.source.id.or(self.store.whole.last().copied()).unwrap_or(*id);
        let existing = task
            .as_ref()
            .filter(|_| request.overwrite)
            .map(|_| (Name::from("assumed"), vec![super::DEFAULT_TABLE.into()]));
        let backup = BackupName { cluster: request.source.cluster.clone().unwrap_or_default(), id };
        let found = Found {
            backup,
            until: match request.source.moment {
                Moment::Backup => None,
                Moment::At(time) => Some(time),
                Moment::Latest => Some(id.time()),
            },
            keyspaces: BTreeMap::new(),
            existing: existing.into_iter().collect(),
            indexes: Vec::new(),
            views: Vec::new(),
            incoming: 0,
        };
        self.store.reports.insert(job, CallReport { found: Some(found), ..CallReport::default() });
        Ok(())
    }
}

//! The times that a backup and the commit log after it can bring back.

use std::{collections::BTreeSet, fmt};

use ringwright_pod::backup::Position;
use ringwright_vocabulary::{BackupId, BackupName, HostId, Timestamp};

use super::piece::Piece;
use crate::{
    Error, Repository,
    format::{Key, LOG},
};

/// A stretch of time in which any moment can be restored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "both are included")]
pub struct Window {
    pub from: Timestamp,
    pub to: Timestamp,
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} to {}", self.from, self.to)
    }
}

/// One node's pieces that follow a backup with no gap.
#[derive(Default)]
pub(super) struct Chain {
    /// Those with writes, each with the time that was covered before it.
    pub pieces: Vec<(Timestamp, Piece)>,
    pub until: Timestamp,
}

impl Chain {
    pub fn of(all: &[Piece], backup: BackupId, mut reached: Position) -> Self {
        let mut chain = Self::default();
        for piece in &all[all.partition_point(|piece| piece.to < reached)..] {
            if piece.from > reached || piece.ends.is_some_and(|id| id < backup) {
                continue;
            }
            chain.pieces.extend((!piece.is_empty && piece.to > reached).then_some((chain.until, *piece)));
            (reached, chain.until) = (piece.to, chain.until.max(piece.until));
            if piece.ends.is_some() {
                return Self { until: piece.until, ..chain };
            }
        }
        chain
    }
}

impl Repository {
    /// The times that can be restored from `backup`. This needs no key.
    pub async fn window(&self, backup: &BackupName) -> Result<Option<Window>, Error> {
        Ok(self.windows(std::slice::from_ref(backup)).await?.pop().flatten())
    }

    /// The same for each of one cluster's `backups`. One that cannot be read has none.
    pub async fn windows(&self, backups: &[BackupName]) -> Result<Vec<Option<Window>>, Error> {
        let mut all = Vec::new();
        for backup in backups {
            all.push(match self.commit_of(backup).await {
                Err(Error::NotFound(_) | Error::Damaged(_)) => None,
                commit => commit?.log.map(|cuts| (backup, cuts, Timestamp(u64::MAX))),
            });
        }
        let hosts: BTreeSet<HostId> =
            all.iter().flatten().flat_map(|(_, cuts, _)| cuts.positions.keys().copied()).collect();
        for host in hosts {
            let own = all
                .iter_mut()
                .flatten()
                .filter_map(|(backup, cuts, to)| Some((*backup, *cuts.positions.get(&host)?, to)));
            let own: Vec<_> = own.collect();
            let Some((backup, first, _)) = own.iter().min_by_key(|(_, cut, _)| *cut) else { continue };
            let pieces = self.pieces(backup, host, first.segment).await?;
            own.into_iter().for_each(|(backup, cut, to)| *to = Chain::of(&pieces, backup.id, cut).until.min(*to));
        }
        Ok(all
            .into_iter()
            .map(|one| {
                one.map(|(_, cuts, to)| Window { from: cuts.from, to }).filter(|window| window.from <= window.to)
            })
            .collect())
    }

    /// The latest of one cluster's `backups` that can be brought to `time`.
    pub(crate) async fn covering(&self, backups: &[BackupName], time: Timestamp) -> Result<BackupName, Error> {
        for backup in backups.iter().rev().filter(|backup| backup.id.time() <= time).take(2) {
            if self.window(backup).await?.is_some_and(|window| (window.from..=window.to).contains(&time)) {
                return Ok(backup.clone());
            }
        }
        let mut joined: Vec<Window> = Vec::new();
        for (backup, window) in
            backups.iter().zip(self.windows(backups).await?).filter_map(|(backup, window)| Some((backup, window?)))
        {
            match joined.last_mut() {
                _ if (window.from..=window.to).contains(&time) => return Ok(backup.clone()),
                Some(last) if last.to >= window.from => last.to = last.to.max(window.to),
                _ => joined.push(window),
            }
        }
        let near = joined.partition_point(|window| window.to < time).saturating_sub(2);
        let named: Vec<_> = joined.iter().skip(near).take(4).map(Window::to_string).collect();
        Err(Error::NotFound(match &named[..] {
            [] => format!("{time} cannot be restored, since no backup has a commit log; name a backup instead"),
            _ => format!("{time} cannot be restored; choose a time from {}", named.join(", or from ")),
        }))
    }

    /// Removes the pieces that come before all of the `kept` backups.
    pub(crate) async fn collect_log(&self, newest: &BackupName, kept: &BTreeSet<BackupId>) -> Result<(), Error> {
        let (mut cuts, oldest) = (Vec::new(), kept.first().unwrap_or(&newest.id).time());
        for &id in kept {
            cuts.extend(self.commit_of(&BackupName { id, ..newest.clone() }).await?.log);
        }
        for folder in self.store.list_with_delimiter(Some(&self.path(&Key::folder(newest, LOG)))).await?.common_prefixes
        {
            let Some(host) = folder.filename().and_then(|name| name.parse().ok()) else { continue };
            let first = cuts.iter().filter_map(|cuts| cuts.positions.get(&host)).min();
            // A node that none of them has may be in a backup that is being made.
            let is_old = |piece: &Piece| first.map_or(piece.until < oldest, |cut| piece.to < *cut);
            self.delete(
                self.pieces(newest, host, 0).await?.into_iter().filter(is_old).map(|piece| piece.key(newest, host)),
            )
            .await?;
        }
        Ok(())
    }
}

//! Turns the pieces after a backup into segments that any node of any ring can replay.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use futures::{Stream, StreamExt, TryStreamExt, stream};
use ringwright_pod::backup::{Description, Moment, Selection};
use ringwright_vocabulary::{BackupId, BackupName, HostId, Timestamp};

use super::{
    mutation::{Update, contains},
    piece::{Content, Piece},
    segment::Writer,
    window::Chain,
};
use crate::{
    Error, Repository,
    error::blocking,
    format::DESCRIPTION,
    repository::{Opened, missing},
};

/// Cassandra flushes after each segment, so they are made large.
const SEGMENT_BYTES: u64 = 256 << 20;
/// A node leaves out what comes before its last flush, so these IDs are higher than any that it will have.
const FIRST_ID: u64 = 1 << 60;
const AT_ONCE: usize = 4;

/// What is to be replayed.
#[derive(Clone, Copy, Debug)]
pub struct Replay<'a> {
    /// The backup that it follows.
    pub backup: &'a BackupName,
    /// Until when.
    pub moment: Moment,
    /// The tables. Each one's mutations go to its [staging table](ringwright_pod::backup::Pick::staging).
    pub selection: &'a Selection,
    /// The restore that those belong to.
    pub restore: BackupId,
    /// Of the backup's nodes, the first number's share out of the second.
    pub share: (usize, usize),
}

struct Output {
    folder: PathBuf,
    /// Every table of the backup.
    tables: BTreeSet<u128>,
    /// The staging table and the columns of each that is restored.
    picked: BTreeMap<u128, (u128, BTreeSet<Vec<u8>>)>,
    open: Option<(u32, Writer)>,
    segments: Vec<PathBuf>,
    bytes: u64,
}

impl Output {
    fn add(&mut self, content: &Content, until: Option<Timestamp>) -> Result<(), Error> {
        // Clients choose timestamps, so those decide only within a piece that was read after the time.
        let until = until
            .filter(|time| content.read_at > *time)
            .map_or(i64::MAX, |time| time.0.saturating_mul(1000).cast_signed());
        for mutation in content.each() {
            let updates = match Update::all(mutation, |id| self.tables.contains(&id)) {
                Some(updates) => updates,
                // Views are built anew, and the backup does not know their IDs.
                None if !self.picked.keys().any(|id| contains(mutation, *id)) => continue,
                None => {
                    return Err(Error::Damaged(
                        "the commit log has a batch whose tables cannot be told apart".to_owned(),
                    ));
                }
            };
            for update in updates.iter().filter(|update| update.timestamp <= until) {
                let Some((staging, columns)) = self.picked.get(&update.table) else { continue };
                // Cassandra stops serving when it cannot read a mutation.
                if let Some(unknown) = update.columns.iter().find(|name| !columns.contains(**name)) {
                    let name = String::from_utf8_lossy(unknown);
                    return Err(Error::Damaged(format!(
                        "the commit log has a column {name} that its schema lacks; name the backup by its ID"
                    )));
                }
                self.write(content.version, &update.onto(*staging)).map_err(Error::on(&self.folder))?;
            }
        }
        Ok(())
    }

    fn write(&mut self, version: u32, mutation: &[u8]) -> std::io::Result<()> {
        let full = self.open.take_if(|(own, writer)| *own != version || writer.length >= SEGMENT_BYTES);
        full.map(|(_, writer)| writer.finish()).transpose()?;
        let (_, writer) = match &mut self.open {
            Some(open) => open,
            none => {
                let id = FIRST_ID + self.segments.len() as u64;
                let path = self.folder.join(format!("CommitLog-{version}-{id}.log"));
                self.segments.push(path.clone());
                none.insert((version, Writer::create(&path, version, id)?))
            }
        };
        self.bytes += mutation.len() as u64;
        writer.add(mutation)
    }
}

impl Repository {
    async fn chain(&self, opened: &Opened<'_>, host: HostId) -> Result<Chain, Error> {
        let Some(cut) = opened.commit.log.as_ref().and_then(|cuts| cuts.positions.get(&host)) else {
            return Ok(Chain::default());
        };
        Ok(Chain::of(&self.pieces(&opened.name, host, cut.segment).await?, opened.name.id, *cut))
    }

    fn contents_of<'a>(
        &'a self,
        opened: &'a Opened,
        host: HostId,
        pieces: Vec<Piece>,
    ) -> impl Stream<Item = Result<Content, Error>> + Send + Unpin + 'a {
        let fetch = move |piece: Piece| async move {
            let (key, cipher) = (piece.key(&opened.name, host), opened.cipher.clone());
            let object = self.get(&key).await?.ok_or_else(|| missing(&key))?;
            self.limits.pace(object.len() as u64).await;
            blocking(move || Content::open(&cipher, &key, object)).await
        };
        stream::iter(pieces).map(fetch).buffered(AT_ONCE).boxed()
    }

    pub(crate) async fn verify_log(&self, opened: &Opened<'_>) -> Result<(), Error> {
        for &host in &opened.commit.hosts {
            let pieces = self.chain(opened, host).await?.pieces.into_iter().map(|(_, piece)| piece).collect();
            let mut contents = self.contents_of(opened, host, pieces);
            while contents.try_next().await?.is_some() {}
        }
        Ok(())
    }

    /// Writes the segments into the folder `to`, and returns them. `has_room` is told how many bytes there are so far,
    /// and can refuse.
    pub async fn download_log(
        &self,
        replay: Replay<'_>,
        to: &Path,
        has_room: impl Fn(u64) -> Result<(), String>,
    ) -> Result<Vec<PathBuf>, Error> {
        let until = match replay.moment {
            Moment::Backup => return Ok(Vec::new()),
            Moment::At(time) => Some(time),
            Moment::Latest => None,
        };
        let opened = self.opened(replay.backup).await?;
        let Description { schema, .. } = opened.read(DESCRIPTION).await?;
        let picks = replay.selection.picks(&schema).map_err(Error::NotFound)?;
        let picked = picks.iter().filter_map(|pick| {
            let columns =
                pick.schema.columns.keys().chain(pick.schema.dropped.keys()).map(|name| name.clone().into_bytes());
            Some((pick.schema.number()?, (pick.staging(replay.restore)?.1, columns.collect())))
        });
        let tables =
            schema.values().flat_map(|keyspace| keyspace.tables.values()).filter_map(|table| table.number()).collect();
        let mut output = Output {
            folder: to.to_owned(),
            tables,
            picked: picked.collect(),
            open: None,
            segments: Vec::new(),
            bytes: 0,
        };
        fs::create_dir_all(to).map_err(Error::on(to))?;
        for &host in opened.commit.hosts.iter().skip(replay.share.0).step_by(replay.share.1.max(1)) {
            let chain = self.chain(&opened, host).await?;
            if let Some(time) = until.filter(|time| chain.until < *time) {
                return Err(Error::Damaged(format!("the commit log of host {host} no longer reaches {time}")));
            }
            // It may have ended at a truncation that came before the snapshot.
            if opened.commit.log.as_ref().is_some_and(|cuts| chain.until < cuts.from) {
                continue;
            }
            let needed = chain.pieces.into_iter().filter(|(covered, _)| until.is_none_or(|time| *covered < time));
            let mut contents = self.contents_of(&opened, host, needed.map(|(_, piece)| piece).collect());
            while let Some(content) = contents.try_next().await? {
                output = blocking(move || output.add(&content, until).map(|()| output)).await?;
                has_room(output.bytes).map_err(Error::Disk)?;
            }
        }
        output.open.map(|(_, writer)| writer.finish()).transpose().map_err(Error::on(to))?;
        crate::download::sync(to).map(|()| output.segments)
    }
}

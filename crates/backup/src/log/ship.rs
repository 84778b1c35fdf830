//! Sends a node's commit log to the store, from its last backup on.

use std::{
    fs,
    io::{ErrorKind, Write},
    sync::Arc,
    time::SystemTime,
};

use object_store::ObjectStoreExt;
use ringwright_pod::backup::{Baseline, End, Position, SHIPPED, Shipped, StoreSettings, segment_id};
use ringwright_vocabulary::{BackupId, BackupName, HostId};
use serde::{Deserialize, Serialize};

use super::{
    piece::{Content, Piece},
    read::{Mark, NodeLog, Read, Reading},
};
use crate::{Error, Repository, download::sync, error::blocking, repository::encode, snapshot::entries};

const MOST_MARKS: usize = 2000;

#[derive(Serialize, Deserialize)]
struct Record {
    #[serde(flatten)]
    shipped: Shipped,
    store: StoreSettings,
    key: Option<String>,
    backup: BackupName,
    host: HostId,
    /// There is none before the first cut.
    baseline: Option<Baseline>,
    /// Where the log stood before the latest backup's snapshot.
    cut: Position,
    version: u32,
    /// The last piece, if it is empty. The next empty one takes its place.
    idle: Option<Piece>,
    /// Where the log has stood while the store was down. Pieces end there, so that each is of a short time.
    marks: Vec<Mark>,
}

impl NodeLog {
    fn record(&self) -> Result<Option<Record>, Error> {
        let path = self.spool.join(SHIPPED);
        match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            text => Ok(serde_json::from_slice(&text.map_err(Error::on(&path))?).ok()),
        }
    }

    /// This fails once the spool has been removed.
    fn save(&self, record: &Record) -> Result<(), Error> {
        let (draft, text) = (self.spool.join(SHIPPED).with_extension("new"), encode(record)?);
        let written =
            fs::File::create(&draft).and_then(|mut file| file.write_all(&text).and_then(|()| file.sync_all()));
        written.and_then(|()| fs::rename(&draft, self.spool.join(SHIPPED))).map_err(Error::on(&draft))?;
        sync(&self.spool)?;
        let is_done = |name: &str| segment_id(name).is_some_and(|id| id < record.shipped.cursor.segment);
        let mut done = entries(&self.spool)?.into_iter().filter(|(name, _)| is_done(name));
        done.try_for_each(|(_, path)| fs::remove_file(&path).map_err(Error::on(&path)))
    }

    /// Where the log stood before the snapshot of `backup`, if it has been kept since.
    ///
    /// # Errors
    /// Here and below, if the disk or the store fails.
    pub fn cut_of(&self, backup: &BackupName) -> Result<Option<Position>, Error> {
        Ok(self.record()?.filter(|record| record.backup == *backup).map(|record| record.cut))
    }

    /// Comes before the snapshot of `backup`. The log is shipped to `store` from here on, for as long as `baseline`
    /// holds. What has ended the log of backups before `last` is forgotten.
    pub async fn cut(
        &self,
        (repository, store): (&Repository, &StoreSettings),
        (backup, last): (&BackupName, Option<BackupId>),
        host: HostId,
        baseline: Baseline,
    ) -> Result<(), Error> {
        let is_same = |record: &Record| {
            (&record.backup.cluster, record.host, &record.store.url, &record.store.endpoint)
                == (&backup.cluster, host, &store.url, &store.endpoint)
        };
        let mut record = match self.record()?.filter(is_same) {
            // A repeat may come after the snapshot.
            Some(record) if record.backup.id >= backup.id => return Ok(()),
            Some(record) => record,
            None => self.begin(store, backup, host)?,
        };
        // What has happened so far is in the snapshot, and must not end this backup's log.
        let newest = self.segments()?.last_key_value().map_or(0, |(id, _)| *id);
        while !self.advance(repository, &mut record).await? && record.shipped.cursor.segment <= newest {}
        record.shipped.ends.retain(|id, _| Some(*id) >= last && *id < backup.id);
        (record.shipped.latest, record.shipped.error, record.idle) = (backup.id, None, None);
        let key = repository.cipher.id().map(str::to_owned);
        self.save(&Record {
            store: store.clone(),
            key,
            backup: backup.clone(),
            baseline: Some(baseline),
            cut: record.shipped.cursor,
            ..record
        })
    }

    /// A record that keeps nothing yet.
    fn begin(&self, store: &StoreSettings, backup: &BackupName, host: HostId) -> Result<Record, Error> {
        fs::create_dir_all(&self.spool).map_err(Error::on(&self.spool))?;
        let _ = fs::remove_file(self.spool.join(SHIPPED));
        // Cassandra keeps one more segment ready.
        let segment = self.segments()?.into_keys().rev().take(2).min();
        let cut = Position {
            segment: segment.ok_or_else(|| Error::Disk("the commit log has no segment".to_owned()))?,
            offset: 0,
        };
        let (shipped, store, backup) =
            (Shipped::new(backup.id, cut, SystemTime::now().into()), store.clone(), backup.clone());
        Ok(Record {
            shipped,
            store,
            key: None,
            backup,
            host,
            baseline: None,
            cut,
            version: 0,
            idle: None,
            marks: Vec::new(),
        })
    }

    /// Ships the next piece to the store of the latest backup, which `open` connects to. Returns whether that was all.
    pub async fn ship(
        &self,
        open: impl FnOnce(&StoreSettings) -> Result<Arc<Repository>, Error>,
    ) -> Result<bool, Error> {
        let Some(mut record) = self.record()? else { return Ok(true) };
        let outcome = async { self.advance(&*open(&record.store)?, &mut record).await }.await;
        if let (Err(error), Some(mut record)) = (&outcome, self.record()?) {
            record.shipped.error = Some(error.to_string());
            // The log may be the very thing that cannot be read.
            let _ = self.mark(&mut record).await;
            self.save(&record)?;
        }
        outcome
    }

    async fn mark(&self, Record { marks, shipped, version, .. }: &mut Record) -> Result<(), Error> {
        let cursor = marks.last().map_or(shipped.cursor, |mark| mark.cursor);
        let (log, reading) =
            (self.clone(), Reading { cursor, until: shipped.until, version: *version, baseline: None, stop: None });
        let Some(Read { content, cursor, until: Some(until), .. }) = blocking(move || log.read(reading)).await? else {
            return Ok(());
        };
        let read_at = marks.pop_if(|last| last.cursor == cursor).map_or(content.read_at, |last| last.read_at);
        if marks.len() >= MOST_MARKS {
            *marks = marks.iter().copied().step_by(2).collect();
        }
        marks.push(Mark { cursor, until, read_at });
        Ok(())
    }

    async fn advance(&self, repository: &Repository, record: &mut Record) -> Result<bool, Error> {
        let Shipped { cursor: from, until, latest, .. } = record.shipped;
        let is_wanted = record.baseline.is_some() && record.shipped.end_of(latest).is_none();
        let stop = record.marks.first().copied();
        let read = if is_wanted && record.key.as_deref() != repository.cipher.id() {
            Some(Read { content: Content::default(), cursor: from, until: None, end: Some((until, End::Key)) })
        } else {
            let (log, baseline) = (self.clone(), record.baseline.clone().filter(|_| is_wanted));
            let reading = Reading { cursor: from, until, version: record.version, baseline, stop };
            blocking(move || log.read(reading)).await?
        };
        let Some(Read { content, cursor: to, until: reached, end }) = read else {
            fs::remove_dir_all(&self.spool).map_err(Error::on(&self.spool))?;
            return Err(Error::Disk("a segment of the commit log has gone before it was shipped".to_owned()));
        };
        let until = end.map(|(at, _)| at).or(reached).unwrap_or(until);
        let mut replaced = None;
        record.version = content.version;
        if is_wanted {
            let is_empty = content.mutations.is_empty();
            replaced = record.idle.take().filter(|_| is_empty);
            let piece =
                Piece { from: replaced.map_or(from, |idle| idle.from), to, until, is_empty, ends: end.map(|_| latest) };
            let (key, cipher) = (piece.key(&record.backup, record.host), Arc::clone(&repository.cipher));
            let path = repository.path(&key);
            let object = blocking(move || if is_empty { Ok(Vec::new()) } else { content.seal(&cipher, &key) }).await?;
            // The limit on the rate is not for this, which has to keep up with the writes.
            repository.store.put(&path, object.into()).await?;
            (record.idle, replaced) = (is_empty.then_some(piece), replaced.filter(|idle| *idle != piece));
        }
        (record.shipped.cursor, record.shipped.until, record.shipped.error) = (to, until, None);
        record.shipped.ends.extend(end.map(|end| (latest, end)));
        record.marks.retain(|mark| mark.cursor > to && (to > from || Some(*mark) != stop));
        // Before its first cut, a record would claim a log that is not kept.
        if record.baseline.is_some() {
            self.save(record)?;
        }
        repository.delete(replaced.iter().map(|idle| idle.key(&record.backup, record.host))).await?;
        Ok(stop.is_none() && (reached.is_some() || (to == from && end.is_none())))
    }
}

//! Reads what a node has added to its commit log, and notices what a replay would not repeat.

use std::{
    collections::BTreeMap,
    fs::File,
    path::PathBuf,
    time::{Duration, SystemTime},
};

use ringwright_pod::backup::{Baseline, End, Position, segment_id};
use ringwright_vocabulary::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    mutation::Update,
    piece::Content,
    segment::{Next, Reader},
    system::SystemTables,
};
use crate::{Error, format::CHUNK_BYTES, snapshot::entries};

/// An entry that is being written hides the later ones for a moment.
const IN_FLIGHT: Duration = Duration::from_secs(1);
/// A new member takes writes alone for a little while before the others hear of it.
const GOSSIP: Duration = Duration::from_secs(5);

/// A node's commit log. Only one of its methods may run at a time, and each can be dropped at any point.
#[derive(Clone, Debug)]
pub struct NodeLog {
    /// The commit log's directory.
    pub live: PathBuf,
    /// Where each segment is linked before Cassandra deletes it. This also holds the record of what has been shipped.
    pub spool: PathBuf,
    /// The data directories.
    pub data: Vec<PathBuf>,
}

/// Where the log stood at some time. The fields are as in a piece.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Mark {
    pub cursor: Position,
    pub until: Timestamp,
    pub read_at: Timestamp,
}

/// Where a read begins, and what it looks for.
pub(super) struct Reading {
    pub cursor: Position,
    pub until: Timestamp,
    pub version: u32,
    /// Without one nothing is kept, and the cursor only moves on.
    pub baseline: Option<Baseline>,
    pub stop: Option<Mark>,
}

pub(super) struct Read {
    pub content: Content,
    pub cursor: Position,
    /// There is none if it stopped before the end of the log.
    pub until: Option<Timestamp>,
    pub end: Option<(Timestamp, End)>,
}

impl NodeLog {
    /// The names of the segments, by ID. Each is in the spool before it leaves the log, so this order misses none.
    pub(super) fn segments(&self) -> Result<BTreeMap<u64, String>, Error> {
        let all = entries(&self.live)?.into_iter().chain(entries(&self.spool)?);
        Ok(all.filter_map(|(name, _)| Some((segment_id(&name)?, name))).collect())
    }

    fn open(&self, name: &str, id: u64, offset: u64) -> Result<Reader, Error> {
        let file = File::open(self.live.join(name)).or_else(|_| File::open(self.spool.join(name)));
        file.and_then(|file| Reader::open(file, id, offset)).map_err(Error::on(name.as_ref()))
    }

    /// There is nothing if a segment has been lost.
    pub(super) fn read(
        &self,
        Reading { mut cursor, until, version, baseline, stop }: Reading,
    ) -> Result<Option<Read>, Error> {
        let (began, segments, system) =
            (Timestamp::from(SystemTime::now()), self.segments()?, SystemTables::below(&self.data)?);
        if !segments.contains_key(&cursor.segment) {
            return Ok(None);
        }
        let (mut last, mut is_whole) = (cursor.segment, true);
        for (&id, name) in segments.range(cursor.segment + 1..).rev() {
            let (is_marked, is_used) = self.open(name, id, 0)?.usage().map_err(Error::on(name.as_ref()))?;
            if is_marked {
                last = id;
                break;
            }
            is_whole &= !is_used;
        }
        let (mut content, mut end) = (Content { version, ..Content::default() }, None);
        'segments: for (&id, name) in segments.range(cursor.segment..=last) {
            let mut reader = self.open(name, id, if id == cursor.segment { cursor.offset } else { 0 })?;
            if baseline.is_none() && reader.version != 0 {
                content.version = reader.version;
            }
            while end.is_none() {
                if stop.is_some_and(|mark| cursor >= mark.cursor) {
                    is_whole = true;
                    break 'segments;
                }
                let mutation = match reader.next().map_err(Error::on(name.as_ref()))? {
                    Next::Mutation(mutation) => mutation,
                    Next::Unreadable if id < last && baseline.is_some() => {
                        end = Some((until, End::Damage));
                        break;
                    }
                    Next::Unreadable => {
                        is_whole &= id < last;
                        continue 'segments;
                    }
                    Next::Nothing => continue 'segments,
                };
                cursor = Position { segment: id, offset: reader.offset };
                match (&baseline, Update::first(&mutation)) {
                    (None, _) => {}
                    _ if reader.version != version => end = Some((until, End::Format)),
                    (_, None) => end = Some((until, End::Damage)),
                    (Some(baseline), Some(update)) if system.has(update.table) => {
                        // A node that catches up on the schema writes it with old timestamps.
                        let at = Timestamp((update.timestamp / 1000).try_into().unwrap_or(0)).min(began).max(until);
                        end = system
                            .end(&mutation, &update, baseline)
                            .map(|why| (if why == End::Ring { at.before(GOSSIP) } else { at }, why));
                    }
                    _ => content.add(&mutation),
                }
                if content.mutations.len() as u64 >= CHUNK_BYTES {
                    is_whole = false;
                    break 'segments;
                }
            }
            break;
        }
        let (reached, read_at) =
            stop.map_or((began.before(IN_FLIGHT), SystemTime::now().into()), |mark| (mark.until, mark.read_at));
        content.read_at = read_at;
        Ok(Some(Read { content, cursor, until: (is_whole && end.is_none()).then_some(reached), end }))
    }
}

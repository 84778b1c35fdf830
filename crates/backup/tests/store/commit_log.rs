//! Writes and reads segments as Cassandra does, apart from the code under test.

use std::{fs, os::unix::fs::FileExt, path::PathBuf, time::SystemTime};

use ringwright_backup::NodeLog;
use ringwright_vocabulary::Timestamp;

pub const ROWS: u128 = 0xabcd;
pub const OTHER: u128 = 0xef01;
pub const LOCAL: u128 = 0x11;
pub const PEERS: u128 = 0x12;
pub const TABLES: u128 = 0x13;
const KEYSPACES: u128 = 0x14;
pub const OLDEST: Timestamp = Timestamp(1_600_000_000_000);

pub fn now() -> Timestamp {
    SystemTime::now().into()
}

/// What a mutation does to one table.
pub fn update(table: u128, key: &str, at: Timestamp, column: &str, value: &[u8]) -> Vec<u8> {
    let text = |text: &str| [&[text.len() as u8], text.as_bytes()].concat();
    let timestamp = (at.0.cast_signed() * 1000 - 1_442_880_000_000_000).to_be_bytes();
    [&table.to_be_bytes()[..], &text(key), &[0x10, 0xff], &timestamp, &[0x81, 0, 0, 1], &text(column), value].concat()
}

/// Some of a keyspace's schema. Its own row has been dropped or written, or both, that many microseconds after `OLDEST`.
pub fn schema(keyspace: &str, dropped: Option<u16>, written: Option<u8>) -> Vec<Vec<u8>> {
    let mut own = update(KEYSPACES, keyspace, OLDEST, "durable_writes", b"");
    if let Some(after) = dropped {
        own[17 + keyspace.len()] |= 0x04;
        own.extend([[0xc0].as_slice(), &after.to_be_bytes(), &[0x81, 7]].concat());
    }
    own.push(u8::from(written.is_some()));
    own.extend(written.into_iter().flat_map(|after| [0x24, after, 0x08, 1]).chain([0x01]));
    vec![update(TABLES, keyspace, OLDEST, "id", b""), own]
}

pub struct CommitLog {
    pub log: NodeLog,
    id: u64,
    marker: u64,
    end: u64,
}

impl CommitLog {
    pub fn new(log: NodeLog) -> Self {
        for (folder, id) in [
            ("system/local", LOCAL),
            ("system/peers_v2", PEERS),
            ("system_schema/tables", TABLES),
            ("system_schema/keyspaces", KEYSPACES),
        ] {
            fs::create_dir_all(log.data[0].join(format!("{folder}-{id:032x}")))
                .and(fs::create_dir_all(&log.live))
                .unwrap();
        }
        let log = Self { log, id: (7 << 32) + 1, marker: 20, end: 28 };
        [log.id, log.id + 1].into_iter().for_each(|id| log.create(id));
        log
    }

    pub fn path(&self, back: u64) -> PathBuf {
        self.log.live.join(format!("CommitLog-7-{}.log", self.id - back))
    }

    fn sum(id: u64, before: &[u8], after: &[u8]) -> [u8; 4] {
        crc32fast::hash(&[before, &(id as u32).to_be_bytes(), &((id >> 32) as u32).to_be_bytes(), after].concat())
            .to_be_bytes()
    }

    fn create(&self, id: u64) {
        let mut bytes =
            [&[0, 0, 0, 7][..], &id.to_be_bytes(), b"\0\x02{}", &Self::sum(id, &[0, 0, 0, 7], b"\0\0\0\x02{}")]
                .concat();
        bytes.resize(4096, 0);
        fs::write(self.log.live.join(format!("CommitLog-7-{id}.log")), bytes).unwrap();
    }

    pub fn put(&self, offset: u64, bytes: &[u8]) {
        fs::File::options().write(true).open(self.path(0)).and_then(|file| file.write_all_at(bytes, offset)).unwrap();
    }

    pub fn add(&mut self, updates: &[Vec<u8>]) -> &mut Self {
        let body = [vec![updates.len() as u8], updates.concat()].concat();
        let size = (body.len() as u32).to_be_bytes();
        let sums = [crc32fast::hash(&size), crc32fast::hash(&[&size, &body[..]].concat())].map(u32::to_be_bytes);
        self.put(self.end, &[&size, &sums[0], &body[..], &sums[1]].concat());
        self.end += body.len() as u64 + 12;
        self
    }

    pub fn row(&mut self, key: &str, at: Timestamp) -> &mut Self {
        self.add(&[update(ROWS, key, at, "value", b"x")])
    }

    pub fn sync(&mut self) -> &mut Self {
        self.put(
            self.marker,
            &[(self.end as u32).to_be_bytes(), Self::sum(self.id, &[], &(self.marker as u32).to_be_bytes())].concat(),
        );
        (self.marker, self.end) = (self.end, self.end + 8);
        self
    }

    /// Goes on to the next segment, and has the last one archived and deleted.
    pub fn turn(&mut self) -> &mut Self {
        let full = self.sync().path(0);
        (self.id, self.marker, self.end) = (self.id + 1, 20, 28);
        self.create(self.id + 1);
        let _ = fs::hard_link(&full, self.log.spool.join(full.file_name().unwrap()));
        fs::remove_file(full).map(|()| self).unwrap()
    }
}

/// The table and the key of each mutation in a segment with one batch.
pub fn mutations(segment: &PathBuf) -> Vec<(u128, String)> {
    let (bytes, mut at, mut all) = (fs::read(segment).unwrap(), 28, Vec::new());
    let number = |at: usize| u32::from_be_bytes(bytes[at..at + 4].try_into().unwrap());
    let id = u64::from_be_bytes(bytes[4..12].try_into().unwrap());
    assert_eq!((number(20) as usize, number(24).to_be_bytes()), (bytes.len(), CommitLog::sum(id, &[], &[0, 0, 0, 20])));
    while at < bytes.len() {
        let body = &bytes[at + 8..at + 8 + number(at) as usize];
        assert_eq!((body[0], number(at + 8 + body.len())), (1, crc32fast::hash(&[&bytes[at..at + 4], body].concat())));
        let key = String::from_utf8_lossy(&body[18..18 + usize::from(body[17])]).into_owned();
        all.push((u128::from_be_bytes(body[1..17].try_into().unwrap()), key));
        at += body.len() + 12;
    }
    all
}

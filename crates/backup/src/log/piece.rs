//! The objects that hold the commit log, and their names.

use futures::TryStreamExt;
use ringwright_pod::backup::Position;
use ringwright_vocabulary::{BackupId, BackupName, HostId, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{
    Error, Repository,
    cipher::Cipher,
    format::{Key, LOG},
    repository::altered,
};

/// What the name of a piece says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Piece {
    pub from: Position,
    pub to: Position,
    /// Every write that the node had acknowledged by then comes before `to`.
    pub until: Timestamp,
    /// Whether it has no mutation, and so no content.
    pub is_empty: bool,
    /// It is the last that is of use with this backup or an earlier one.
    pub ends: Option<BackupId>,
}

/// What is in a piece.
#[derive(Default)]
pub(super) struct Content {
    /// That of its segments.
    pub version: u32,
    /// Every mutation in it was written before this.
    pub read_at: Timestamp,
    /// Each after its length.
    pub mutations: Vec<u8>,
}

impl Piece {
    /// Names sort by where they end, so a listing can begin at a position.
    pub fn key(&self, backup: &BackupName, host: HostId) -> Key {
        let Self { from, to, until, .. } = self;
        let (kind, ends) =
            (if self.is_empty { "empty" } else { "writes" }, self.ends.map(|id| format!("-{id}")).unwrap_or_default());
        let name =
            format!("{:020}-{:010}-{}-{}-{}-{kind}{ends}", to.segment, to.offset, from.segment, from.offset, until.0);
        Key::folder(backup, LOG).join(host).join(name)
    }

    fn named(name: &str) -> Option<Self> {
        let mut parts = name.split('-');
        let mut number = || parts.next()?.parse().ok();
        let (to, from) =
            (Position { segment: number()?, offset: number()? }, Position { segment: number()?, offset: number()? });
        let (until, is_empty) = (Timestamp(number()?), parts.next()? == "empty");
        Some(Self { from, to, until, is_empty, ends: parts.next().map(str::parse).transpose().ok()? })
    }
}

impl Content {
    pub fn add(&mut self, mutation: &[u8]) {
        self.mutations.extend((mutation.len() as u32).to_be_bytes().iter().chain(mutation));
    }

    pub fn each(&self) -> impl Iterator<Item = &[u8]> {
        let mut left = &self.mutations[..];
        std::iter::from_fn(move || {
            let (length, mut rest) = left.split_first_chunk()?;
            let mutation = rest.split_off(..u32::from_be_bytes(*length) as usize);
            left = rest;
            mutation
        })
    }

    pub fn seal(&self, cipher: &Cipher, key: &Key) -> Result<Vec<u8>, Error> {
        let compressed = lz4_flex::compress_prepend_size(&self.mutations);
        let mut object = [&self.version.to_be_bytes()[..], &self.read_at.0.to_be_bytes(), &compressed].concat();
        object.extend(crc32fast::hash(&object).to_be_bytes());
        cipher.seal(&key.text(), object)
    }

    pub fn open(cipher: &Cipher, key: &Key, object: Vec<u8>) -> Result<Self, Error> {
        let read = |object: Vec<u8>| {
            let (text, _) =
                object.split_last_chunk().filter(|(text, sum)| crc32fast::hash(text).to_be_bytes() == **sum)?;
            let (version, text) = text.split_first_chunk()?;
            let (read_at, text) = text.split_first_chunk()?;
            let mutations = lz4_flex::decompress_size_prepended(text).ok()?;
            Some(Self {
                version: u32::from_be_bytes(*version),
                read_at: Timestamp(u64::from_be_bytes(*read_at)),
                mutations,
            })
        };
        cipher.open(&key.text(), object).and_then(read).ok_or_else(|| altered(key))
    }
}

impl Repository {
    /// A node's pieces that end in `segment` or later, in the order of their ends.
    pub(super) async fn pieces(&self, backup: &BackupName, host: HostId, segment: u64) -> Result<Vec<Piece>, Error> {
        let folder = || Key::folder(backup, LOG).join(host);
        let listing = self
            .store
            .list_with_offset(Some(&self.path(&folder())), &self.path(&folder().join(format!("{segment:020}"))));
        let mut pieces: Vec<_> = listing
            .try_filter_map(async |object| Ok(object.location.filename().and_then(Piece::named)))
            .try_collect()
            .await?;
        pieces.sort_by_key(|piece| (piece.to, piece.ends.is_some(), piece.until));
        Ok(pieces)
    }
}

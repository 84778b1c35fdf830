//! Stores one node's snapshot, sending only what the store lacks.

use std::{
    collections::BTreeMap,
    fs,
    io::{Read, Seek, SeekFrom},
    path::PathBuf,
    sync::Arc,
};

use futures::{StreamExt, TryStreamExt, stream};
use ringwright_pod::backup::{Description, Position};
use ringwright_vocabulary::{BackupName, HostId};

use crate::{
    Error, Meter, Repository,
    cipher::OVERHEAD,
    error::blocking,
    format::{CHUNKS, Chunk, DESCRIPTION, File, Key, Manifest, spans},
    meter::MOST_REQUESTS,
    repository::missing,
    snapshot::{self, Local, Snapshot},
};

/// Cassandra rewrites some small components in place, and a coarse clock could hide that.
const ALWAYS_READ: u64 = 1 << 20;

/// The chunks that this backup may refer to, by hash, with the size of their objects.
type Reusable = BTreeMap<String, (Chunk, u64)>;

impl Repository {
    /// Stores the description, which comes after the snapshots and before the uploads.
    pub async fn describe(&self, backup: &BackupName, description: &Description) -> Result<(), Error> {
        self.write_once(backup, DESCRIPTION, description).await.map(drop)
    }

    /// Stores the snapshot [`BackupName::snapshot`] that is below these data directories. With the `cut` of
    /// [`NodeLog::cut_of`](crate::NodeLog::cut_of), the backup can be brought forward by the commit log.
    pub async fn upload(
        &self,
        backup: &BackupName,
        host: HostId,
        directories: Vec<PathBuf>,
        cut: Option<Position>,
        meter: &Meter,
    ) -> Result<(), Error> {
        if let Some((done, _)) = self.draft::<Manifest>(backup, &host.to_string()).await? {
            let bytes = done.files().map(|(_, file)| file.size).sum();
            meter.begin(bytes, bytes);
            return Ok(());
        }
        let description = self.draft::<Description>(backup, DESCRIPTION).await?;
        let (description, _) = description.ok_or_else(|| missing(&Key::document(backup, DESCRIPTION)))?;
        let name = backup.clone();
        let snapshot = blocking(move || snapshot::read(&directories, &name, &description.schema)).await?;
        let parent = self.parent(backup, host).await?;
        let reusable = self.reusable(backup, host, &parent).await?;

        let is_there = |(chunk, length): (&Chunk, u64)| {
            reusable
                .get(&chunk.1)
                .is_some_and(|(known, size)| known == chunk && *size == length + self.cipher.overhead())
        };
        let earlier: BTreeMap<_, _> = parent.files().map(|(table, file)| ((table, &file.name), file)).collect();
        let (mut manifest, mut changed, mut total, mut skipped) =
            (Manifest { cut, ..Manifest::default() }, Vec::new(), 0, 0);
        for (table, files) in &snapshot {
            let kept = manifest.tables.entry(table.clone()).or_default();
            for (name, local) in files {
                let is_same = |file: &&&File| {
                    (file.size, &file.stamp) == (local.size, &local.stamp)
                        && file.size > ALWAYS_READ
                        && file.parts().all(is_there)
                };
                total += local.size;
                match earlier.get(&(table, name)).filter(is_same) {
                    Some(file) => {
                        skipped += file.size;
                        kept.push((*file).clone());
                    }
                    None => changed.push((table, name, local)),
                }
            }
        }
        meter.begin(total, skipped);

        let parts: Vec<_> =
            changed.iter().flat_map(|(.., local)| spans(local.size).map(|span| (local.path.clone(), span))).collect();
        let send = |(path, span)| self.send(backup, host, &reusable, path, span, meter);
        // Nothing polls the other transfers while this loop waits, so its own work is brief.
        let mut sent = stream::iter(parts).map(send).buffered(MOST_REQUESTS).boxed();
        for (table, name, local) in changed {
            let (mut chunks, mut checksum) = (Vec::new(), crc32fast::Hasher::new());
            let mut own = sent.by_ref().take(spans(local.size).count());
            while let Some((chunk, part)) = own.try_next().await? {
                checksum.combine(&part);
                chunks.push(chunk);
            }
            check_digest(&snapshot, table, name, checksum.finalize())?;
            let file = File { name: name.clone(), size: local.size, stamp: local.stamp.clone(), chunks };
            manifest.tables.entry(table.clone()).or_default().push(file);
        }
        self.write_once(backup, &host.to_string(), &manifest).await.map(drop)
    }

    /// The node's files in the backup before this one. If those cannot be had, everything is sent.
    async fn parent(&self, backup: &BackupName, host: HostId) -> Result<Manifest, Error> {
        let Some(&id) = self.ids(&backup.cluster).await?.range(..backup.id).next_back() else {
            return Ok(Manifest::default());
        };
        let read = async {
            let opened = self.opened(&BackupName { id, ..backup.clone() }).await?;
            let is_usable = opened.cipher.id() == self.cipher.id() && opened.commit.hosts.contains(&host);
            if is_usable { opened.read(&host.to_string()).await } else { Ok(Manifest::default()) }
        };
        match read.await {
            Err(Error::Key(_) | Error::Damaged(_)) => Ok(Manifest::default()),
            outcome => outcome,
        }
    }

    /// Only the parent's chunks and this backup's own, so that one which no backup refers to is never wanted again.
    /// They are listed and not taken on trust, since a bucket's lifecycle rule may have removed some.
    async fn reusable(&self, backup: &BackupName, host: HostId, parent: &Manifest) -> Result<Reusable, Error> {
        let parents: std::collections::BTreeSet<_> = parent.files().flat_map(|(_, file)| &file.chunks).collect();
        let stored = self.below(&Key::folder(backup, CHUNKS).join(host)).await?;
        let stored = stored.into_iter().filter_map(|(name, size)| Some((Chunk::named(name)?, size)));
        let allowed = stored.filter(|(chunk, _)| chunk.0 == backup.id || parents.contains(chunk));
        Ok(allowed.map(|(chunk, size)| (chunk.1.clone(), (chunk, size))).collect())
    }

    async fn send(
        &self,
        backup: &BackupName,
        host: HostId,
        reusable: &Reusable,
        path: PathBuf,
        (offset, length): (u64, u64),
        meter: &Meter,
    ) -> Result<(Chunk, crc32fast::Hasher), Error> {
        let (_held, cipher) = (self.limits.hold(length).await, Arc::clone(&self.cipher));
        let (content, hash, checksum) = blocking(move || {
            let (mut content, mut checksum) =
                (Vec::with_capacity(length as usize + OVERHEAD), crc32fast::Hasher::new());
            let mut file = fs::File::open(&path).map_err(Error::on(&path))?;
            file.seek(SeekFrom::Start(offset))
                .and_then(|_| file.take(length).read_to_end(&mut content))
                .map_err(Error::on(&path))?;
            if content.len() as u64 != length {
                return Err(Error::Disk(format!("{} has shrunk while it was read", path.display())));
            }
            checksum.update(&content);
            let hash = cipher.hash(&content);
            Ok((content, hash, checksum))
        })
        .await?;
        let chunk = match reusable.get(&hash).filter(|(_, size)| *size == length + self.cipher.overhead()) {
            Some((known, _)) => known.clone(),
            None => {
                let (chunk, cipher) = (Chunk(backup.id, hash), Arc::clone(&self.cipher));
                let key = Key::chunk(backup, host, &chunk);
                let name = key.text();
                self.put(&key, blocking(move || cipher.seal(&name, content)).await?).await?;
                chunk
            }
        };
        meter.advance(length);
        Ok((chunk, checksum))
    }
}

/// A data file that has rotted on the disk must not replace its last good copy.
fn check_digest(snapshot: &Snapshot, table: &str, name: &str, checksum: u32) -> Result<(), Error> {
    let digest = name.strip_suffix("Data.db").and_then(|stem| snapshot.get(table)?.get(&format!("{stem}Digest.crc32")));
    let Some(Local { path, .. }) = digest else { return Ok(()) };
    if fs::read_to_string(path).map_err(Error::on(path))?.trim() == checksum.to_string() {
        return Ok(());
    }
    Err(Error::Disk(format!(
        "{table}/{name} does not match its Digest.crc32; run a scrub task on this node, and then a repair"
    )))
}

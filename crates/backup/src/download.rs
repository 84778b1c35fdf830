//! Reads a backup's files back, checking every chunk.

use std::{
    collections::BTreeMap,
    fs,
    io::{Seek, SeekFrom, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use futures::{StreamExt, TryStreamExt, stream};
use ringwright_pod::backup::{Description, Selection};
use ringwright_vocabulary::{BackupName, HostId};

use crate::{
    Error, Meter, Repository,
    error::blocking,
    format::{Chunk, DESCRIPTION, File, Key, Manifest, spans},
    meter::MOST_REQUESTS,
    repository::{Opened, altered, missing},
};

/// A file that is to be read, and where it goes, if anywhere.
struct Wanted {
    host: HostId,
    file: File,
    to: Option<PathBuf>,
}

/// Whether a node loads this file. It builds indexes anew, and the rest describes the snapshot.
pub(crate) fn is_loaded(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.contains('-')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

fn draft(path: &Path) -> PathBuf {
    path.with_added_extension("part")
}

impl Repository {
    /// Reads all of a backup and of its commit log, and checks it against its hashes.
    pub async fn verify(&self, backup: &BackupName, meter: &Meter) -> Result<(), Error> {
        self.contents(backup).await?;
        let opened = self.opened(backup).await?;
        meter.begin(opened.commit.bytes, 0);
        for &host in &opened.commit.hosts {
            let manifest: Manifest = opened.read(&host.to_string()).await?;
            let wanted = manifest.tables.into_values().flatten().map(|file| Wanted { host, file, to: None });
            self.fetch(&opened, wanted.collect(), meter).await?;
        }
        self.verify_log(&opened).await
    }

    /// Puts SSTables into `to/<host>/<keyspace>/<table>`, and returns the bytes in each such directory.
    ///
    /// Of the backup's nodes, it takes the first number's `share` out of the second. `has_room` is told how many bytes
    /// are yet to come, and can refuse. A file has its name only once it is verified and on the disk.
    pub async fn download(
        &self,
        backup: &BackupName,
        selection: &Selection,
        (share, shares): (usize, usize),
        to: &Path,
        has_room: impl FnOnce(u64) -> Result<(), String>,
        meter: &Meter,
    ) -> Result<BTreeMap<PathBuf, u64>, Error> {
        let opened = self.opened(backup).await?;
        let description: Description = opened.read(DESCRIPTION).await?;
        let picks = selection.picks(&description.schema).map_err(Error::NotFound)?;
        let (mut directories, mut wanted) = (BTreeMap::new(), Vec::new());
        for &host in opened.commit.hosts.iter().skip(share).step_by(shares.max(1)) {
            let mut manifest: Manifest = opened.read(&host.to_string()).await?;
            for pick in &picks {
                let files = manifest.tables.remove(&pick.folder());
                let files =
                    files.ok_or_else(|| Error::Damaged(format!("host {host} has no files of {}", pick.folder())))?;
                let directory = to.join(host.to_string()).join(&**pick.keyspace).join(&**pick.target);
                for file in files.into_iter().filter(|file| is_loaded(&file.name)) {
                    *directories.entry(directory.clone()).or_insert(0) += file.size;
                    let path = directory.join(&file.name);
                    wanted.extend((!path.exists()).then_some(Wanted { host, file, to: Some(path) }));
                }
            }
        }
        let (total, left) = (directories.values().sum(), wanted.iter().map(|one| one.file.size).sum());
        // What an earlier try left half done takes room that it will take again.
        wanted.iter().flat_map(|one| &one.to).for_each(|path| drop(fs::remove_file(draft(path))));
        has_room(left).map_err(Error::Disk)?;
        meter.begin(total, total - left);
        directories.keys().try_for_each(|path| fs::create_dir_all(path).map_err(Error::on(path)))?;
        self.fetch(&opened, wanted, meter).await?;
        let made = directories.keys().cloned().collect::<Vec<_>>();
        blocking(move || made.iter().try_for_each(|path| sync(path))).await.map(|()| directories)
    }

    async fn fetch(&self, opened: &Opened<'_>, wanted: Vec<Wanted>, meter: &Meter) -> Result<(), Error> {
        let mut parts = Vec::new();
        for Wanted { host, file, to } in wanted {
            if file.chunks.len() != spans(file.size).count() {
                return Err(Error::Damaged(format!("{} of host {host} has the wrong number of chunks", file.name)));
            }
            let each = file.chunks.into_iter().zip(spans(file.size));
            parts.extend(each.map(|(chunk, span)| (host, chunk, span, to.clone(), span.0 + span.1 == file.size)));
        }
        let fetch = |(host, chunk, span, to, is_last): (_, _, _, Option<PathBuf>, bool)| async move {
            self.fetch_chunk(opened, host, chunk, span, to.as_deref().map(draft), meter).await?;
            Ok(to.filter(|_| is_last))
        };
        // The outcomes come in order, so with a file's last chunk all of it is there.
        let whole =
            stream::iter(parts).map(fetch).buffered(MOST_REQUESTS).try_filter_map(|path| async { Ok(path) }).boxed();
        let name = |path: PathBuf| {
            blocking(move || {
                sync(&draft(&path)).and_then(|()| fs::rename(draft(&path), &path).map_err(Error::on(&path)))
            })
        };
        whole.try_for_each_concurrent(MOST_REQUESTS, name).await
    }

    async fn fetch_chunk(
        &self,
        opened: &Opened<'_>,
        host: HostId,
        chunk: Chunk,
        (offset, length): (u64, u64),
        to: Option<PathBuf>,
        meter: &Meter,
    ) -> Result<(), Error> {
        let (_held, key) = (self.limits.hold(length).await, Key::chunk(&opened.name, host, &chunk));
        self.limits.pace(length).await;
        let (object, cipher) = (self.get(&key).await?.ok_or_else(|| missing(&key))?, Arc::clone(&opened.cipher));
        blocking(move || {
            let is_right = |content: &Vec<u8>| content.len() as u64 == length && cipher.hash(content) == chunk.1;
            let content = cipher.open(&key.text(), object).filter(is_right).ok_or_else(|| altered(&key))?;
            let Some(path) = to else { return Ok(()) };
            let mut file =
                fs::File::options().write(true).create(true).truncate(false).open(&path).map_err(Error::on(&path))?;
            file.seek(SeekFrom::Start(offset)).and_then(|_| file.write_all(&content)).map_err(Error::on(&path))
        })
        .await?;
        meter.advance(length);
        Ok(())
    }
}

pub(crate) fn sync(path: &Path) -> Result<(), Error> {
    fs::File::open(path).and_then(|file| file.sync_all()).map_err(Error::on(path))
}

//! Keeps the segments of the commit log that have yet to be shipped, as long as that does the node no harm.

use std::{fs, io, os::unix::fs::MetadataExt, path::Path};

use ringwright_pod::backup::{SHIPPED, Shipped, segment_id};

use crate::volume;

pub fn shipped(spool: &Path) -> Option<Shipped> {
    serde_json::from_slice(&fs::read(spool.join(SHIPPED)).ok()?).ok()
}

/// Cassandra deletes `segment` once this has returned.
pub fn archive(segment: &Path, spool: &Path) -> io::Result<()> {
    let room = volume::free_bytes(spool).zip(volume::total_bytes(spool));
    keep(segment, spool, room.unwrap_or_default()).or_else(|error| {
        eprintln!("ringwright-launcher: the commit log is not shipped until the next backup: {error}");
        remove(spool)
    })
}

fn keep(segment: &Path, spool: &Path, (free, total): (u64, u64)) -> io::Result<()> {
    let name = segment.file_name().unwrap_or_default();
    let first = shipped(spool).map_or(0, |shipped| shipped.cursor.segment);
    if !spool.exists() || segment_id(&name.to_string_lossy()).is_none_or(|id| id < first) {
        return Ok(());
    }
    // Segments are sparse, and Cassandra begins a new one for each table that is dropped.
    let on_disk = |entry: fs::DirEntry| Some(entry.metadata().ok()?.blocks() * 512);
    let sizes: Vec<_> = fs::read_dir(spool)?.flatten().filter_map(on_disk).collect();
    // The record and the segment that is being shipped are always there.
    if sizes.len() > 2 && (sizes.iter().sum::<u64>() > total / 4 || free < total / 10) {
        return Err(io::Error::other("its volume has no room for what the store has yet to take"));
    }
    match fs::hard_link(segment, spool.join(name)) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        linked => linked.and_then(|()| fs::File::open(spool)?.sync_all()),
    }
}

/// It is renamed first, so that the `backup` container never finds its record beside only some of the segments.
pub fn remove(spool: &Path) -> io::Result<()> {
    let unless_gone = |outcome: io::Result<()>| {
        outcome.or_else(|error| (error.kind() == io::ErrorKind::NotFound).then_some(()).ok_or(error))
    };
    let trash = spool.with_extension("old");
    unless_gone(fs::remove_dir_all(&trash))?;
    unless_gone(fs::rename(spool, &trash).and_then(|()| fs::remove_dir_all(&trash)))
}

#[cfg(test)]
mod tests {
    use ringwright_pod::backup::Position;
    use ringwright_vocabulary::{BackupId, Timestamp};

    use super::*;

    #[test]
    fn the_segments_that_dropped_tables_leave_nearly_empty_do_not_fill_the_spool() -> io::Result<()> {
        let folder = tempfile::tempdir()?;
        let spool = folder.path().join("spool");
        fs::create_dir(&spool)?;
        for id in 0..10 {
            let segment = folder.path().join(format!("CommitLog-7-{id}.log"));
            fs::write(&segment, [1; 1000])?;
            fs::File::options().write(true).open(&segment)?.set_len(32 << 20)?;
            keep(&segment, &spool, (200 << 20, 256 << 20))?;
        }
        assert_eq!(fs::read_dir(&spool)?.count(), 10);
        Ok(())
    }

    #[test]
    fn only_what_is_unshipped_is_kept_and_never_at_the_cost_of_the_node() -> io::Result<()> {
        let folder = tempfile::tempdir()?;
        let (spool, roomy) = (folder.path().join("spool"), (1 << 30, 1 << 30));
        let segment = |id: u64| {
            let path = folder.path().join(format!("CommitLog-7-{id}.log"));
            fs::write(&path, [0; 1000]).map(|()| path)
        };
        keep(&segment(1)?, &spool, roomy)?;
        fs::create_dir(&spool)?;
        let record = Shipped::new(BackupId::next(Timestamp(0), None), Position { segment: 2, offset: 0 }, Timestamp(0));
        volume::store(&spool, SHIPPED, &record)?;
        [1, 2, 2, 3].into_iter().try_for_each(|id| keep(&segment(id)?, &spool, roomy))?;
        assert_eq!(fs::read_dir(&spool)?.count(), 3);
        assert!(keep(&segment(4)?, &spool, (8000, 8000)).is_err() && keep(&segment(4)?, &spool, (1, 1 << 30)).is_err());
        archive(&folder.path().join("CommitLog-7-5.log"), &spool)?;
        assert!(!spool.exists() && !spool.with_extension("old").exists());
        Ok(())
    }
}

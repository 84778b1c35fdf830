//! The marker on the data volume, and what else is there.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Write},
    path::Path,
};

use ringwright_pod::{Marker, Volume};
use ringwright_vocabulary::{Series, Version};
use serde::Serialize;

const RAN_5_0: &str = "ringwright-ran-5.0";
const MARKER: &str = "ringwright-marker.json";

/// Whether there is a file anywhere below `directory`. An unreadable directory is an error, never "no".
fn has_files(directory: &Path) -> io::Result<bool> {
    let entries = match fs::read_dir(directory) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
        entries => entries?,
    };
    for entry in entries {
        let entry = entry?;
        if entry.file_name() != "lost+found" && (!entry.file_type()?.is_dir() || has_files(&entry.path())?) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether a node's data is up to `depth` directories below, as after a `subPath` or a restore into a folder.
fn has_nested_node(directory: &Path, depth: u8) -> bool {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let mut folders =
        entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path());
    depth > 0 && folders.any(|folder| folder.join(MARKER).exists() || has_nested_node(&folder, depth - 1))
}

pub fn inspect(root: &Path, commit_log: &Path) -> io::Result<Volume> {
    let marker = match fs::read(root.join(MARKER)) {
        Ok(bytes) => serde_json::from_slice::<Marker>(&bytes),
        Err(error) if error.kind() == ErrorKind::NotFound => {
            // An old commit log would be replayed into the new node.
            return Ok(match (has_files(&root.join("data"))?, has_files(commit_log)?) {
                _ if has_nested_node(root, 3) => Volume::Unmarked,
                (false, false) => Volume::Empty,
                (false, true) if !commit_log.starts_with(root) => Volume::OnlyCommitLog,
                _ => Volume::Unmarked,
            });
        }
        Err(error) => return Err(error),
    };
    Ok(match marker {
        Err(_) => Volume::Unmarked,
        // Started without its system tables, a member would take new tokens and serve with no data.
        Ok(marker) if marker.role.host().is_some() && !has_files(&root.join("data/system"))? => Volume::Gutted(marker),
        Ok(marker) => Volume::Marked(marker),
    })
}

pub fn mark(root: &Path, marker: &Marker) -> io::Result<()> {
    store(root, MARKER, marker)
}

/// Returns only once the file would survive a power cut.
pub fn store(root: &Path, name: &str, document: &impl Serialize) -> io::Result<()> {
    let draft = root.join(format!("{name}.new"));
    let mut file = File::create(&draft)?;
    file.write_all(&serde_json::to_vec(document)?)?;
    file.sync_all()?;
    fs::rename(&draft, root.join(name))?;
    File::open(root)?.sync_all()
}

/// Gets the volume ready for Cassandra `version`, while an upgrade can still be taken back.
///
/// 5.0 writes a column to its log of past compactions that 4.1 cannot read, and will not start on.
pub fn prepare_for(root: &Path, version: &str) -> io::Result<()> {
    let trace = root.join(RAN_5_0);
    if version.parse::<Version>().is_ok_and(|version| version.series > Series::V4_1) {
        return File::create(trace)?.sync_all();
    }
    if !trace.exists() {
        return Ok(());
    }
    for table in fs::read_dir(root.join("data/system"))? {
        let table = table?;
        if table.file_name().to_string_lossy().starts_with("compaction_history-") {
            fs::remove_dir_all(table.path())?;
        }
    }
    fs::remove_file(trace)
}

pub fn total_bytes(root: &Path) -> Option<u64> {
    rustix::fs::statvfs(root).ok().map(|stat| stat.f_blocks.saturating_mul(stat.f_frsize))
}

pub fn free_bytes(root: &Path) -> Option<u64> {
    rustix::fs::statvfs(root).ok().map(|stat| stat.f_bavail.saturating_mul(stat.f_frsize))
}

#[cfg(test)]
mod tests {
    use ringwright_pod::{Identity, Role};
    use ringwright_vocabulary::{HostId, Pins, Uid};

    use super::*;

    fn put(root: &Path, file: &str) {
        let path = root.join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, "x").unwrap();
    }

    #[test]
    fn a_volume_is_empty_only_without_marker_data_and_commit_log() {
        for (file, expected) in [
            ("lost+found/1", Volume::Empty),
            ("data/shop/orders/nb-1-big-Data.db", Volume::Unmarked),
            ("commitlog/CommitLog-7-1.log", Volume::Unmarked),
            (MARKER, Volume::Unmarked),
            ("restore/cassandra/ringwright-marker.json", Volume::Unmarked),
        ] {
            let root = tempfile::tempdir().unwrap();
            put(root.path(), file);
            assert_eq!(inspect(root.path(), &root.path().join("commitlog")).unwrap(), expected, "{file}");
        }
    }

    #[test]
    fn a_commit_log_on_a_volume_of_its_own_is_told_from_data() {
        let (root, log) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        put(log.path(), "CommitLog-7-1.log");
        assert_eq!(inspect(root.path(), log.path()).unwrap(), Volume::OnlyCommitLog);
    }

    #[test]
    fn only_a_return_to_4_1_drops_the_compaction_history() {
        let root = tempfile::tempdir().unwrap();
        let files = ["data/system/compaction_history-1/nb-1-big-Data.db", "data/system/local-2/nb-1-big-Data.db"];
        files.iter().for_each(|file| put(root.path(), file));
        for (version, expected) in [("4.1.10", [true, true]), ("5.0.9", [true, true]), ("4.1.10", [false, true])] {
            prepare_for(root.path(), version).unwrap();
            assert_eq!(files.map(|file| root.path().join(file).exists()), expected, "{version}");
        }
    }

    #[test]
    fn a_members_marker_counts_only_with_its_data() {
        let directory = tempfile::tempdir().unwrap();
        let (root, log) = (directory.path(), directory.path().join("commitlog"));
        let marker = Marker::new(
            Identity::new(Uid::new("c"), Pins::default()),
            Role::Member(HostId::from_u128(1)),
            &Default::default(),
        );
        mark(root, &marker).unwrap();
        assert_eq!(inspect(root, &log).unwrap(), Volume::Gutted(marker.clone()));
        put(root, "data/system/local/nb-1-big-Data.db");
        assert_eq!(inspect(root, &log).unwrap(), Volume::Marked(marker));
    }
}

//! Finds the files of a snapshot on a node's disks.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
    time::UNIX_EPOCH,
};

use ringwright_pod::backup::{Schema, Selection};
use serde::Deserialize;

use crate::Error;

/// These are about the node or the moment, and no restore wants them.
const LEFT_OUT: [&str; 3] = ["system", "system_distributed", "system_traces"];
const LIST: &str = "manifest.json";

pub(crate) struct Local {
    pub path: PathBuf,
    pub size: u64,
    pub stamp: String,
}

/// By the folder of the table, and then by name.
pub(crate) type Snapshot = BTreeMap<String, BTreeMap<String, Local>>;

/// The data files that Cassandra says are in a table's snapshot.
#[derive(Deserialize)]
struct List {
    files: Vec<String>,
}

/// Fails unless the snapshot has every table of `schema`, each with all its data files.
pub(crate) fn read(directories: &[PathBuf], tag: &str, schema: &Schema) -> Result<Snapshot, Error> {
    let mut snapshot = Snapshot::new();
    for directory in directories {
        for (keyspace, path) in entries(directory)?.into_iter().filter(|(name, _)| !LEFT_OUT.contains(&&**name)) {
            for (table, path) in entries(&path)? {
                let path = path.join("snapshots").join(tag);
                if path.is_dir() {
                    add(snapshot.entry(format!("{keyspace}/{table}")).or_default(), "", &path)?;
                }
            }
        }
    }
    let everything = Selection::everything();
    for pick in everything.picks(schema).map_err(Error::Disk)? {
        let lacks = |what: &str| {
            Error::Disk(format!(
                "snapshot {tag} lacks {what} of {}.{}; it was cleared, or the table was made as the backup began",
                pick.keyspace, pick.name
            ))
        };
        let files = snapshot.get(&pick.folder()).ok_or_else(|| lacks("the files"))?;
        let list = &files.get(LIST).ok_or_else(|| lacks(LIST))?.path;
        let list: List = serde_json::from_slice(&fs::read(list).map_err(Error::on(list))?).map_err(|_| lacks(LIST))?;
        list.files.iter().find(|name| !files.contains_key(*name)).map_or(Ok(()), |name| Err(lacks(name)))?;
    }
    Ok(snapshot)
}

/// A file has none, and neither has the folder of a table that has just been dropped.
fn entries(directory: &Path) -> Result<Vec<(String, PathBuf)>, Error> {
    let named = |entry: fs::DirEntry| (entry.file_name().to_string_lossy().into_owned(), entry.path());
    match fs::read_dir(directory).and_then(|all| all.map(|entry| entry.map(named)).collect()) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(Vec::new()),
        Err(_) if directory.ends_with("lost+found") => Ok(Vec::new()),
        entries => entries.map_err(Error::on(directory)),
    }
}

fn add(files: &mut BTreeMap<String, Local>, prefix: &str, directory: &Path) -> Result<(), Error> {
    for (name, path) in entries(directory)? {
        let metadata = fs::symlink_metadata(&path).map_err(Error::on(&path))?;
        if metadata.is_dir() {
            add(files, &format!("{prefix}{name}/"), &path)?;
        } else {
            let stamp = stamp(&metadata).map_err(Error::on(&path))?;
            files.insert(format!("{prefix}{name}"), Local { path, size: metadata.len(), stamp });
        }
    }
    Ok(())
}

fn stamp(metadata: &fs::Metadata) -> io::Result<String> {
    #[cfg(unix)]
    let inode = std::os::unix::fs::MetadataExt::ino(metadata);
    #[cfg(not(unix))]
    let inode = 0;
    Ok(format!("{inode}@{}", metadata.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos()))
}

//! Finds the files of a snapshot on a node's disks.

use std::{
    collections::{BTreeMap, BTreeSet, btree_map::Entry},
    fs, io,
    path::{Path, PathBuf},
    time::UNIX_EPOCH,
};

use ringwright_pod::backup::{Gathered, KeyspaceSchema, Schema, Selection, TableSchema};
use ringwright_vocabulary::BackupName;
use serde::Deserialize;

use crate::{
    Error,
    download::{is_loaded, sync},
};

/// These are about the node or the moment, and no restore wants them.
const LEFT_OUT: [&str; 3] = ["system", "system_distributed", "system_traces"];
const LIST: &str = "manifest.json";
const DEFINITION: &str = "schema.cql";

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

/// Fails unless the snapshot has every table of `schema`, each with all its data files. The schema is read after
/// the snapshot, so a table that was created since the backup began may have none.
pub(crate) fn read(directories: &[PathBuf], backup: &BackupName, schema: &Schema) -> Result<Snapshot, Error> {
    let (mut snapshot, tag) = (Snapshot::new(), &backup.snapshot());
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
                "snapshot {tag} lacks {what} of {}.{}; it was cleared, or this node did not have the table yet",
                pick.keyspace, pick.name
            ))
        };
        match snapshot.entry(pick.folder()) {
            Entry::Occupied(files) => check_list(files.get(), lacks)?,
            Entry::Vacant(none) if pick.schema.created() >= Some(backup.id.time()) => _ = none.insert(BTreeMap::new()),
            Entry::Vacant(_) => return Err(lacks("the files")),
        }
    }
    Ok(snapshot)
}

fn check_list(files: &BTreeMap<String, Local>, lacks: impl Fn(&str) -> Error) -> Result<(), Error> {
    let list = &files.get(LIST).ok_or_else(|| lacks(LIST))?.path;
    let list: List = serde_json::from_slice(&fs::read(list).map_err(Error::on(list))?).map_err(|_| lacks(LIST))?;
    list.files.iter().find(|name| !files.contains_key(*name)).map_or(Ok(()), |name| Err(lacks(name)))
}

/// The lines of these statements that say how rows are laid out: columns, fields, the key and its order.
fn layout(statements: &str) -> impl Iterator<Item = &str> {
    statements.lines().filter_map(|line| match line.find("CLUSTERING ORDER BY") {
        Some(start) => Some(&line[start..]),
        None => {
            line.strip_prefix("    ").filter(|line| !line.starts_with("AND ")).map(|line| line.trim_end_matches(','))
        }
    })
}

/// Cassandra's loader compares no types, and finds an unknown column only after the table has been truncated.
fn check_fit(definition: &Path, keyspace: &KeyspaceSchema, table: &TableSchema) -> Result<(), Error> {
    let then = fs::read_to_string(definition).map_err(Error::on(definition))?;
    let now: BTreeSet<_> = keyspace.types.iter().chain([&table.create]).flat_map(|text| layout(text)).collect();
    layout(&then).find(|line| !now.contains(line)).map_or(Ok(()), |line| {
        Err(Error::Disk(format!(
            "the snapshot has `{line}`, which the present table lacks; create the table as in {}",
            definition.display()
        )))
    })
}

/// Copies the SSTables of each table's snapshot `tag` into `to/<keyspace>/<into>`. If that ends in `-`, it stands for
/// the last whose name begins so. Returns the bytes in each such directory. `has_room` is told how many, and can refuse.
///
/// # Errors
/// If a table has no such snapshot that is whole and fits `schema`, or the disk fails.
pub fn gather(
    directories: &[PathBuf],
    tag: &str,
    (tables, schema): (&[Gathered], Option<&Schema>),
    to: &Path,
    has_room: impl FnOnce(u64) -> Result<(), String>,
) -> Result<BTreeMap<PathBuf, u64>, Error> {
    let mut wanted = BTreeMap::new();
    for Gathered { keyspace, table, into } in tables {
        let live = schema.and_then(|schema| schema.get(keyspace)).and_then(|it| Some((it, it.tables.get(table)?)));
        let is_live = |folder: &str| live.is_none_or(|(_, it)| folder.ends_with(&it.id.replace('-', "")));
        let is_asked = |name: &str| name == tag || (tag.ends_with('-') && name.starts_with(tag));
        let mut found = BTreeMap::<_, Vec<_>>::new();
        for directory in directories {
            // A table that was dropped and made again has several folders.
            let own = entries(&directory.join(&**keyspace))?
                .into_iter()
                .filter(|(name, _)| name.split('-').next() == Some(table));
            for (folder, path) in own {
                for (name, path) in entries(&path.join("snapshots"))?.into_iter().filter(|(name, _)| is_asked(name)) {
                    found.entry((name, is_live(&folder), folder.clone())).or_default().push(path);
                }
            }
        }
        let lacks =
            |what: &str| Error::Disk(format!("this node lacks {what} of a snapshot {tag} of {keyspace}.{table}"));
        let ((_, is_live, _), paths) = found.pop_last().ok_or_else(|| lacks("all"))?;
        let mut files = BTreeMap::new();
        paths.iter().try_for_each(|path| add(&mut files, "", path))?;
        if let Some((keyspace, table)) = live.filter(|_| !is_live) {
            check_fit(&files.get(DEFINITION).ok_or_else(|| lacks(DEFINITION))?.path, keyspace, table)?;
        }
        check_list(&files, lacks)?;
        files.retain(|name, _| is_loaded(name));
        wanted.extend((!files.is_empty()).then(|| (to.join(&**keyspace).join(&**into), files)));
    }
    let bytes = |files: &BTreeMap<String, Local>| files.values().map(|file| file.size).sum::<u64>();
    has_room(wanted.values().map(bytes).sum()).map_err(Error::Disk)?;
    for (folder, files) in &wanted {
        fs::create_dir_all(folder).map_err(Error::on(folder))?;
        for (path, file) in files.iter().map(|(name, file)| (folder.join(name), file)) {
            fs::copy(&file.path, &path).map_err(Error::on(&path)).and_then(|_| sync(&path))?;
        }
        sync(folder)?;
    }
    Ok(wanted.iter().map(|(folder, files)| (folder.clone(), bytes(files))).collect())
}

/// A file has none, and neither has the folder of a table that has just been dropped.
pub(crate) fn entries(directory: &Path) -> Result<Vec<(String, PathBuf)>, Error> {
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

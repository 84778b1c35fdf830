//! Measures the snapshots on the node's disks.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use ringwright_pod::LocalSnapshot;

/// Cassandra may remove any of it meanwhile.
fn entries(folder: &Path) -> impl Iterator<Item = (String, PathBuf)> + use<> {
    let all = fs::read_dir(folder).into_iter().flatten().flatten();
    all.map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path()))
}

/// Each snapshot of each table: the table, the snapshot's name and its folder.
fn folders(directories: &[PathBuf]) -> impl Iterator<Item = (String, String, PathBuf)> {
    let keyspaces = directories.iter().flat_map(|directory| entries(directory));
    let tables = keyspaces.flat_map(|(keyspace, path)| {
        entries(&path)
            .map(move |(folder, path)| (format!("{keyspace}.{}", folder.split('-').next().unwrap_or_default()), path))
    });
    tables
        .flat_map(|(table, path)| entries(&path.join("snapshots")).map(move |(name, path)| (table.clone(), name, path)))
}

fn each_file(path: &Path, visit: &mut impl FnMut(fs::Metadata)) {
    match fs::symlink_metadata(path) {
        Ok(file) if file.is_file() => visit(file),
        Ok(folder) if folder.is_dir() => entries(path).for_each(|(_, path)| each_file(&path, visit)),
        _ => {}
    }
}

pub fn list(directories: &[PathBuf]) -> BTreeMap<String, LocalSnapshot> {
    let mut all = BTreeMap::<_, LocalSnapshot>::new();
    for (table, name, path) in folders(directories) {
        let snapshot = all.entry(name).or_default();
        snapshot.tables.extend((!snapshot.tables.contains(&table)).then_some(table));
        each_file(&path, &mut |file| {
            snapshot.bytes += file.len();
            snapshot.own_bytes += if file.nlink() == 1 { file.len() } else { 0 };
        });
    }
    all
}

/// The bytes of the files that only snapshots have, those of dropped tables too. One that several share counts once.
pub fn freeable(directories: &[PathBuf]) -> u64 {
    let (mut links, mut bytes) = (BTreeMap::<_, u64>::new(), 0);
    for (.., path) in folders(directories) {
        each_file(&path, &mut |file| {
            let met = links.entry((file.dev(), file.ino())).or_default();
            *met += 1;
            bytes += if *met == file.nlink() { file.len() } else { 0 };
        });
    }
    bytes
}

/// The bytes of all files in a folder.
pub fn size(folder: &Path) -> u64 {
    let mut bytes = 0;
    each_file(folder, &mut |file| bytes += file.len());
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_is_still_live_takes_no_room_of_its_own() -> std::io::Result<()> {
        let data = tempfile::tempdir()?;
        let table = data.path().join("shop/rows-ab");
        fs::create_dir_all(table.join("snapshots/old/.index"))?;
        fs::write(table.join("live"), [0; 100])?;
        fs::hard_link(table.join("live"), table.join("snapshots/old/live"))?;
        fs::write(table.join("snapshots/old/.index/gone"), [0; 7])?;
        let old = LocalSnapshot { tables: vec!["shop.rows".to_owned()], bytes: 107, own_bytes: 7 };
        assert_eq!(list(&[data.path().to_owned()]), [("old".to_owned(), old)].into());
        Ok(())
    }

    #[test]
    fn a_file_is_freeable_once_only_snapshots_have_it() {
        let root = tempfile::tempdir().unwrap();
        let (table, directories) = (root.path().join("shop/rows-1"), [root.path().to_owned()]);
        ["snapshots/a", "snapshots/b"].iter().for_each(|folder| fs::create_dir_all(table.join(folder)).unwrap());
        fs::write(table.join("Data.db"), [0; 100]).unwrap();
        ["a", "b"].iter().for_each(|name| {
            fs::hard_link(table.join("Data.db"), table.join(format!("snapshots/{name}/Data.db"))).unwrap()
        });
        assert_eq!(freeable(&directories), 0);
        fs::remove_file(table.join("Data.db")).unwrap();
        assert_eq!(freeable(&directories), 100);
    }
}

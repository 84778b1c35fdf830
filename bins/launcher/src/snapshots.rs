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

pub fn list(directories: &[PathBuf]) -> BTreeMap<String, LocalSnapshot> {
    let mut all = BTreeMap::<_, LocalSnapshot>::new();
    for (keyspace, path) in directories.iter().flat_map(|directory| entries(directory)) {
        for (folder, path) in entries(&path) {
            let table = format!("{keyspace}.{}", folder.split('-').next().unwrap_or_default());
            for (name, path) in entries(&path.join("snapshots")) {
                let snapshot = all.entry(name).or_default();
                snapshot.tables.extend((!snapshot.tables.contains(&table)).then(|| table.clone()));
                measure(&path, snapshot);
            }
        }
    }
    all
}

fn measure(path: &Path, snapshot: &mut LocalSnapshot) {
    match fs::symlink_metadata(path) {
        Ok(file) if file.is_file() => {
            snapshot.bytes += file.len();
            snapshot.own_bytes += if file.nlink() == 1 { file.len() } else { 0 };
        }
        Ok(folder) if folder.is_dir() => entries(path).for_each(|(_, path)| measure(&path, snapshot)),
        _ => {}
    }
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
}

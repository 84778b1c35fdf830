//! A node's data directory, and short ways to back it up and to restore it.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use futures::TryStreamExt;
use ringwright_backup::{
    BackupId, BackupName, Commit, Description, Error, Meter, NodeLog, Repository, Selection,
    object_store::{ObjectStore, path::Path as ObjectPath},
};
use ringwright_pod::backup::{KeyspaceSchema, TableSchema};
use ringwright_vocabulary::{HostId, Replication, Timestamp, Uid};
use tempfile::TempDir;

pub type Test = Result<(), Box<dyn std::error::Error>>;
pub type Files = BTreeMap<String, Vec<u8>>;

pub const KEY: &[u8] = b"0123456789abcdef0123456789abcdef";
pub const MIB: usize = 1 << 20;

pub fn day(day: u64) -> BackupName {
    BackupName {
        cluster: Uid::new("cluster"),
        id: BackupId::next(Timestamp(1_800_000_000_000 + day * 86_400_000), None),
    }
}

pub fn noise(seed: u64, bytes: usize) -> Vec<u8> {
    let mut content = vec![0; bytes];
    fastrand::Rng::with_seed(seed).fill(&mut content);
    content
}

pub fn description() -> Description {
    let tables = BTreeMap::from([("rows".into(), TableSchema { id: "ab-cd".to_owned(), ..TableSchema::default() })]);
    let keyspace = KeyspaceSchema {
        fields: BTreeMap::new(),
        replication: Replication::Simple(1),
        durable_writes: true,
        types: Vec::new(),
        functions: Vec::new(),
        tables,
    };
    Description {
        resource: "default/shop".to_owned(),
        schema: BTreeMap::from([("shop".into(), keyspace)]),
        ..Description::default()
    }
}

pub struct Node {
    pub host: HostId,
    disk: TempDir,
}

impl Node {
    pub fn new(number: u128) -> Self {
        Self { host: HostId::from_u128(number), disk: TempDir::new().expect("there is room") }
    }

    pub fn log(&self) -> NodeLog {
        let data = self.disk.path();
        NodeLog { live: data.join("commitlog"), spool: data.join("spool"), data: vec![data.to_owned()] }
    }

    pub fn table(&self) -> PathBuf {
        self.disk.path().join("shop/rows-abcd")
    }

    /// As Cassandra does, it makes a new file, so a snapshot keeps the old one.
    pub fn write(&self, name: &str, content: &[u8]) -> &Self {
        let (path, draft) = (self.table().join(name), self.disk.path().join("draft"));
        let made =
            fs::create_dir_all(path.with_file_name("")).and(fs::write(&draft, content)).and(fs::rename(draft, path));
        made.map(|()| self).expect("the file is written")
    }

    pub fn flush(&self, generation: u32, data: &[u8]) -> &Self {
        self.write(&format!("nb-{generation}-big-Data.db"), data)
            .write(&format!("nb-{generation}-big-Digest.crc32"), crc32fast::hash(data).to_string().as_bytes())
            .write(&format!("nb-{generation}-big-Rows.db"), b"")
    }

    /// The table's files, apart from its snapshots.
    pub fn files(&self) -> Files {
        read(&self.table())
    }

    pub fn snapshot(&self, backup: &BackupName) -> PathBuf {
        let (folder, files) = (self.table().join("snapshots").join(backup.snapshot()), self.files());
        for name in files.keys() {
            let link = folder.join(name);
            fs::create_dir_all(link.with_file_name(""))
                .and(fs::hard_link(self.table().join(name), link))
                .expect("it is linked");
        }
        let list =
            serde_json::json!({"files": files.keys().filter(|name| name.ends_with("Data.db")).collect::<Vec<_>>()});
        self.write(&format!("snapshots/{}/manifest.json", backup.snapshot()), list.to_string().as_bytes());
        folder
    }

    pub async fn upload(&self, repository: &Repository, backup: &BackupName) -> Result<(), Error> {
        repository.describe(backup, &description()).await?;
        repository
            .upload(backup, self.host, vec![self.disk.path().to_owned()], self.log().cut_of(backup)?, &Meter::default())
            .await
    }

    pub async fn back_up(&self, repository: &Repository, backup: &BackupName) -> Result<Commit, Error> {
        self.snapshot(backup);
        self.upload(repository, backup).await?;
        repository.commit(backup, &[self.host]).await
    }
}

pub fn read(folder: &Path) -> Files {
    let mut files = Files::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten().filter(|entry| entry.file_name() != "snapshots") {
        let name = entry.file_name().to_string_lossy().into_owned();
        match fs::read(entry.path()) {
            Ok(content) => drop(files.insert(name, content)),
            Err(_) => files
                .extend(read(&entry.path()).into_iter().map(|(inner, content)| (format!("{name}/{inner}"), content))),
        }
    }
    files
}

pub async fn download(repository: &Repository, backup: &BackupName, to: &Path) -> Result<Files, Error> {
    let directories =
        repository.download(backup, &Selection::default(), (0, 1), to, |_| Ok(()), &Meter::default()).await?;
    Ok(directories.keys().flat_map(|directory| read(directory)).collect())
}

pub async fn restored(repository: &Repository, backup: &BackupName) -> Result<Files, Error> {
    download(repository, backup, TempDir::new().expect("there is room").path()).await
}

pub fn on(store: &Arc<impl ObjectStore>, prefix: &str, key: Option<&[u8]>) -> Repository {
    Repository::on(Arc::clone(store) as _, prefix.into(), key).expect("the key is long enough")
}

/// Each object's name and size.
pub async fn objects(store: &impl ObjectStore) -> BTreeMap<ObjectPath, u64> {
    store.list(None).map_ok(|object| (object.location, object.size)).try_collect().await.expect("it can be listed")
}

pub fn says<T>(outcome: Result<T, Error>, words: &str) -> bool {
    outcome.err().inspect(|error| println!("{error}")).is_some_and(|error| error.to_string().contains(words))
}

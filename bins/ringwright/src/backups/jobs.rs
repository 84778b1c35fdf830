//! What the `backup` container does for each order.

use std::{
    collections::BTreeMap,
    fs,
    io::{ErrorKind, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use indicatif::BinaryBytes;
use ringwright_backup::{BackupId, Error, Meter, NodeLog, Replay, Repository, Secrets, StoreSettings, gather};
use ringwright_pod::{
    backup::{Answer, Job, KEY, Order, SKIPPED, Side, Staged, log_folders},
    mounts,
};
use tokio::sync::Mutex;

const SEGMENTS: &str = "log";
const RECORD: &str = "staged.json";
/// Cassandra has to go on flushing and compacting, in this share of the volume.
const KEPT_FREE: u64 = 10;

/// So many copies of a node's own rows may be streamed back to it.
const USUAL_REPLICAS: u64 = 3;

/// Held by whoever moves the record of what has been shipped.
pub static TURN: Mutex<()> = Mutex::const_new(());

/// They are read each time, so that a Secret can be renewed.
pub fn secrets(side: Side, store: &StoreSettings) -> Secrets {
    let [credentials, key, _] = side.volumes().map(|volume| PathBuf::from(Side::mount(&volume)));
    let entry = |name: &str| Some((name.to_owned(), fs::read(credentials.join(name)).ok()?));
    let key = fs::read(key.join(KEY)).ok().filter(|_| store.encrypted);
    Secrets { credentials: Secrets::NAMES.into_iter().filter_map(entry).collect(), key }
}

pub fn open(side: Side, store: &StoreSettings, secrets: &Secrets) -> Result<Repository, Error> {
    Repository::open(store, secrets, Side::mount(&side.volumes()[2]).as_ref())
}

/// There is none until the launcher has let Cassandra start in this pod. Before that the volume may be a copy.
pub fn node_log() -> Result<NodeLog> {
    let [live, spool] = log_folders(Path::new(mounts::COMMIT_LOG).is_dir());
    Ok(NodeLog { live, spool, data: data_directories()? })
}

pub async fn run(Order { side, store, job }: Order, meter: &Meter) -> Result<Answer> {
    let repository = || open(side, &store, &secrets(side, &store));
    match job {
        Job::Cut { backup, host, baseline, last } => {
            let _turn = TURN.lock().await;
            node_log()?.cut((&repository()?, &store), (&backup, last), host, baseline).await?;
        }
        Job::Describe { backup, description } => repository()?.describe(&backup, &description).await?,
        Job::Upload { backup, host } => {
            let log = node_log()?;
            repository()?.upload(&backup, host, log.data.clone(), log.cut_of(&backup)?, meter).await?;
        }
        Job::Commit { backup, hosts } => drop(repository()?.commit(&backup, &hosts).await?),
        Job::Collect { newest, keep_from } => repository()?.collect(&newest, keep_from).await?,
        Job::Find(source) => return Ok(Answer::Contents(Box::new(repository()?.look_up(&source).await?))),
        Job::Stage { restore, backup, selection, moment, share, spare } => {
            let (earlier, folder) = (read(restore)?, folder(restore));
            if let Some(same) = earlier.clone().filter(|earlier| earlier.share == share) {
                return write(restore, Staged { loaded: Vec::new(), ..same });
            }
            let repository = repository()?;
            make_way(&folder)?;
            let schema = repository.contents(&backup).await?.description.schema;
            let directories =
                repository.download(&backup, &selection, share, &folder, |bytes| has_room(bytes, spare), meter).await?;
            // The log becomes a staging table, which is copied and then streamed.
            let fits = |bytes: u64| has_room(0, spare.saturating_add(bytes * (2 + USUAL_REPLICAS)));
            let replay = Replay { backup: &backup, moment, selection: &selection, restore, share };
            let segments = repository.download_log(replay, &folder.join(SEGMENTS), fits).await?;
            let segments = segments.iter().map(|path| path.display().to_string()).collect();
            let (directories, round) = (named(directories).collect(), earlier.and_then(|earlier| earlier.round));
            return write(restore, Staged { schema, share, segments, directories, round, loaded: Vec::new() });
        }
        Job::Gather { restore, snapshot, tables, schema } => {
            let (folder, data) = (folder(restore), data_directories()?);
            let mut staged = match (read(restore)?, schema.clone()) {
                // By now a truncation may have left a later snapshot of that name.
                (Some(staged), Some(_)) => return write(restore, Staged { loaded: Vec::new(), ..staged }),
                (Some(staged), None) if staged.segments.is_empty() => return Ok(Answer::Staged(staged)),
                (Some(staged), None) => staged,
                (None, Some(schema)) => make_way(&folder).map(|()| Staged { schema, ..Staged::default() })?,
                (None, None) => return Ok(Answer::Done),
            };
            let to = folder.join("snapshot");
            remove(&to)?;
            let fits = |bytes| has_room(bytes, bytes * USUAL_REPLICAS);
            let copy = move || gather(&data, &snapshot, (&tables, schema.as_ref()), &to, fits);
            staged.directories.extend(named(tokio::task::spawn_blocking(copy).await??));
            let answer = write(restore, Staged { segments: Vec::new(), ..staged })?;
            return remove(&folder.join(SEGMENTS)).map(|()| answer);
        }
        Job::Read { restore } => return Ok(read(restore)?.map_or(Answer::Done, Answer::Staged)),
        Job::Seal { restore, round } => {
            return edit(restore, |staged| {
                if staged.round.replace(round) != Some(round) {
                    staged.loaded.clear();
                }
            });
        }
        Job::Loaded { restore, directory } => {
            if let Ok(line) = fs::read_to_string(SKIPPED) {
                fs::remove_file(SKIPPED)?;
                anyhow::bail!("Cassandra has left a file out of the load: {line}");
            }
            return edit(restore, |staged| staged.loaded.push(directory));
        }
        Job::Unstage { restore } => remove(&folder(restore))?,
    }
    Ok(Answer::Done)
}

/// As in the file that the launcher has written for Cassandra.
fn data_directories() -> Result<Vec<PathBuf>> {
    let text = fs::read(Path::new(mounts::TOOLS).join("conf/cassandra.yaml"))
        .context("Cassandra has yet to start in this pod")?;
    Ok(ringwright_pod::data_directories(&serde_json::from_slice(&text)?))
}

fn named(directories: BTreeMap<PathBuf, u64>) -> impl Iterator<Item = (String, u64)> {
    directories.into_iter().map(|(path, bytes)| (path.display().to_string(), bytes))
}

fn folder(restore: BackupId) -> PathBuf {
    Path::new(mounts::DATA).join("ringwright-restore").join(restore.to_string())
}

fn remove(folder: &Path) -> Result<()> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        outcome => outcome.with_context(|| format!("cannot remove {}", folder.display())),
    }
}

/// Makes the folder, and removes those that earlier restores have left.
fn make_way(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    let mut earlier = fs::read_dir(folder.with_file_name(""))?
        .flatten()
        .filter(|entry| Some(&*entry.file_name()) < folder.file_name());
    earlier.try_for_each(|entry| remove(&entry.path()))
}

fn has_room(download: u64, incoming: u64) -> Result<(), String> {
    let volume = rustix::fs::statvfs(mounts::DATA).map_err(|error| format!("cannot read the data volume: {error}"))?;
    let [free, all] = [volume.f_bavail, volume.f_blocks].map(|blocks| blocks.saturating_mul(volume.f_frsize));
    if download.saturating_add(incoming).saturating_add(all / KEPT_FREE) <= free {
        return Ok(());
    }
    let [download, incoming, free] = [download, incoming, free].map(BinaryBytes);
    Err(format!(
        "the data volume has {free} free, but has to hold a download of {download} and {incoming} that is streamed to it, \
         with a tenth to spare; raise spec.storage.size, or restore fewer tables at a time"
    ))
}

fn read(restore: BackupId) -> Result<Option<Staged>> {
    match fs::read(folder(restore).join(RECORD)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        text => Ok(Some(serde_json::from_slice(&text.context("cannot read the record of the download")?)?)),
    }
}

fn write(restore: BackupId, staged: Staged) -> Result<Answer> {
    let folder = folder(restore);
    let store = || {
        let draft = folder.join(RECORD).with_extension("new");
        let mut file = fs::File::create(&draft)?;
        file.write_all(&serde_json::to_vec(&staged)?).and_then(|()| file.sync_all())?;
        fs::rename(draft, folder.join(RECORD))?;
        fs::File::open(&folder)?.sync_all()
    };
    store().context("cannot write the record of the download")?;
    Ok(Answer::Staged(staged))
}

fn edit(restore: BackupId, change: impl FnOnce(&mut Staged)) -> Result<Answer> {
    let Some(mut staged) = read(restore)? else { return Ok(Answer::Done) };
    change(&mut staged);
    write(restore, staged)
}

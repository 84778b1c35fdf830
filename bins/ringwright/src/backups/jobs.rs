//! What the `backup` container does for each order.

use std::{
    fs,
    io::{ErrorKind, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use indicatif::BinaryBytes;
use ringwright_backup::{BackupId, Meter, Repository, Secrets};
use ringwright_pod::{
    backup::{Answer, Job, KEY, Order, Side, Staged},
    mounts,
};

const RECORD: &str = "staged.json";
/// Cassandra has to go on flushing and compacting, in this share of the volume.
const KEPT_FREE: u64 = 10;

pub async fn run(Order { side, store, job }: Order, meter: &Meter) -> Result<Answer> {
    // Read for each order, so that a Secret can be renewed.
    let repository = || {
        let [credentials, key, claim] = side.volumes().map(|volume| PathBuf::from(Side::mount(&volume)));
        let entry = |name: &str| Some((name.to_owned(), fs::read(credentials.join(name)).ok()?));
        let key = fs::read(key.join(KEY)).ok().filter(|_| store.encrypted);
        Repository::open(
            &store,
            &Secrets { credentials: Secrets::NAMES.into_iter().filter_map(entry).collect(), key },
            &claim,
        )
    };
    match job {
        Job::Describe { backup, description } => repository()?.describe(&backup, &description).await?,
        Job::Upload { backup, host } => repository()?.upload(&backup, host, data_directories()?, meter).await?,
        Job::Commit { backup, hosts } => drop(repository()?.commit(&backup, &hosts).await?),
        Job::Collect { newest, keep_from } => repository()?.collect(&newest, keep_from).await?,
        Job::Find(source) => {
            let repository = repository()?;
            return Ok(Answer::Contents(Box::new(repository.contents(&repository.find(&source).await?).await?)));
        }
        Job::Stage { restore, backup, selection, share, spare } => {
            let (repository, folder) = (repository()?, folder(restore));
            make_way(&folder)?;
            let schema = repository.contents(&backup).await?.description.schema;
            let directories =
                repository.download(&backup, &selection, share, &folder, |bytes| has_room(bytes, spare), meter).await?;
            let directories =
                directories.into_iter().map(|(path, bytes)| (path.display().to_string(), bytes)).collect();
            let round = read(restore)?.and_then(|earlier| earlier.round);
            return write(restore, Staged { schema, directories, round, loaded: Vec::new() });
        }
        Job::Read { restore } => return Ok(read(restore)?.map_or(Answer::Done, Answer::Staged)),
        Job::Seal { restore, round } => {
            return edit(restore, |staged| {
                if staged.round.replace(round) != Some(round) {
                    staged.loaded.clear();
                }
            });
        }
        Job::Loaded { restore, directory } => return edit(restore, |staged| staged.loaded.push(directory)),
        Job::Unstage { restore } => remove(&folder(restore))?,
    }
    Ok(Answer::Done)
}

/// As in the file that the launcher has written for Cassandra.
fn data_directories() -> Result<Vec<PathBuf>> {
    let text = fs::read(Path::new(mounts::TOOLS).join("conf/cassandra.yaml"))
        .context("Cassandra has yet to start in this pod")?;
    let stated = serde_json::from_slice::<serde_json::Value>(&text)?["data_file_directories"].take();
    let stated = serde_json::from_value::<Option<Vec<PathBuf>>>(stated)?.filter(|all| !all.is_empty());
    Ok(stated.unwrap_or_else(|| vec![Path::new(mounts::DATA).join("data")]))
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

//! The backups below one prefix of a store: how their objects are read, written and found.

use std::{collections::BTreeSet, sync::Arc};

use futures::TryStreamExt;
use object_store::{ObjectStore, ObjectStoreExt, path::Path};
use ringwright_pod::backup::{Contents, Moment, Place, Source, StoreSettings};
use ringwright_vocabulary::{BackupId, BackupName, Uid};
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Commit, Error, Secrets,
    cipher::Cipher,
    connect::connect,
    format::{COMMITS, DESCRIPTION, Key, SIZES, VERSION},
    meter::Limits,
};

/// The backups below one prefix of a store. Each cluster has a folder of its own there, and never deletes in another.
pub struct Repository {
    pub(crate) store: Arc<dyn ObjectStore>,
    prefix: Path,
    pub(crate) cipher: Arc<Cipher>,
    pub(crate) limits: Limits,
}

/// A committed backup whose key is at hand.
pub(crate) struct Opened<'a> {
    repository: &'a Repository,
    pub name: BackupName,
    pub commit: Commit,
    pub cipher: Arc<Cipher>,
}

impl Repository {
    /// Sends nothing yet. A `file://` URL is taken to be below the folder `files`.
    ///
    /// # Errors
    /// If the settings cannot be used, or a credential or the key is missing. Below, also if the store fails.
    pub fn open(settings: &StoreSettings, secrets: &Secrets, files: &std::path::Path) -> Result<Self, Error> {
        let place =
            Place::parse(&settings.url).map_err(|fix| Error::Settings(format!("the store's URL is wrong: {fix}")))?;
        if settings.encrypted && secrets.key.is_none() {
            return Err(Error::Settings("the Secret with the encryption key is missing, or has no `key`".to_owned()));
        }
        let prefix = Path::parse(place.folders.join("/")).map_err(|error| Error::Settings(error.to_string()))?;
        let repository = Self::on(connect(settings, &place, secrets, files)?, prefix, secrets.key.as_deref())?;
        Ok(Self { limits: Limits::new(settings.bytes_per_second), ..repository })
    }

    /// The same on a store of your own.
    pub fn on(store: Arc<dyn ObjectStore>, prefix: Path, key: Option<&[u8]>) -> Result<Self, Error> {
        Ok(Self { store, prefix, cipher: Arc::new(Cipher::new(key)?), limits: Limits::new(None) })
    }

    pub(crate) fn path(&self, key: &Key) -> Path {
        self.prefix.parts().chain(key.0.iter().map(|part| part.as_str().into())).collect()
    }

    pub(crate) async fn get(&self, key: &Key) -> Result<Option<Vec<u8>>, Error> {
        match self.store.get(&self.path(key)).await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            found => Ok(Some(found?.bytes().await?.into())),
        }
    }

    pub(crate) async fn put(&self, key: &Key, object: Vec<u8>) -> Result<(), Error> {
        self.limits.pace(object.len() as u64).await;
        Ok(self.store.put(&self.path(key), object.into()).await.map(drop)?)
    }

    /// Each object below `folder`: the rest of its name, and its size.
    pub(crate) async fn below(&self, folder: &Key) -> Result<Vec<(Vec<String>, u64)>, Error> {
        let folder = self.path(folder);
        let depth = folder.parts().count();
        let rest = |path: &Path| path.parts().skip(depth).map(|part| part.as_ref().to_owned()).collect();
        Ok(self.store.list(Some(&folder)).map_ok(|object| (rest(&object.location), object.size)).try_collect().await?)
    }

    /// A document of a backup that is being made, with its hash.
    pub(crate) async fn draft<T: DeserializeOwned>(
        &self,
        backup: &BackupName,
        name: &str,
    ) -> Result<Option<(T, String)>, Error> {
        let key = Key::document(backup, name);
        self.get(&key).await?.map(|object| decode(&self.cipher, &key, object)).transpose()
    }

    /// Stores a document unless it is there, so that a late repeat cannot change a backup. Returns its hash.
    pub(crate) async fn write_once(
        &self,
        backup: &BackupName,
        name: &str,
        document: &impl Serialize,
    ) -> Result<String, Error> {
        if let Some((serde::de::IgnoredAny, hash)) = self.draft(backup, name).await? {
            return Ok(hash);
        }
        let (key, text) = (Key::document(backup, name), encode(document)?);
        let hash = self.cipher.hash(&text);
        self.put(&key, self.cipher.seal(&key.text(), text)?).await.map(|()| hash)
    }

    /// The IDs of one cluster's backups.
    pub(crate) async fn ids(&self, cluster: &Uid) -> Result<BTreeSet<BackupId>, Error> {
        let commits = self.below(&Key(vec![cluster.to_string(), COMMITS.to_owned()])).await?;
        Ok(commits.iter().filter_map(|(name, _)| name.join("/").parse().ok()).collect())
    }

    /// Every backup that exists, by cluster and then from the oldest.
    pub async fn list(&self) -> Result<Vec<BackupName>, Error> {
        let mut all = Vec::new();
        for folder in self.store.list_with_delimiter(Some(&self.prefix)).await?.common_prefixes {
            let cluster = Uid::new(folder.filename().unwrap_or_default());
            all.extend(self.ids(&cluster).await?.into_iter().map(|id| BackupName { cluster: cluster.clone(), id }));
        }
        all.sort();
        Ok(all)
    }

    /// What a backup says of itself. This needs no key.
    pub async fn commit_of(&self, backup: &BackupName) -> Result<Commit, Error> {
        let (key, id) = (Key::commit(backup), backup.id);
        let object = self.get(&key).await?.ok_or_else(|| Error::NotFound(format!("there is no backup {id}")))?;
        let (stored, _): (serde_json::Value, _) = decode(&Cipher::Plain, &key, object)?;
        if let Some(newer) = stored["version"].as_u64().filter(|version| *version > VERSION.into()) {
            return Err(Error::Settings(format!(
                "backup {id} has format {newer}, and this release reads {VERSION}; upgrade it"
            )));
        }
        serde_json::from_value(stored).map_err(|error| Error::Damaged(format!("{}: {error}", key.text())))
    }

    pub(crate) async fn opened(&self, backup: &BackupName) -> Result<Opened<'_>, Error> {
        let (commit, id) = (self.commit_of(backup).await?, backup.id);
        let cipher = match (commit.key.as_deref(), self.cipher.id()) {
            (None, _) => Arc::new(Cipher::Plain),
            (Some(theirs), Some(ours)) if theirs == ours => Arc::clone(&self.cipher),
            (Some(theirs), Some(ours)) => {
                return Err(Error::Key(format!(
                    "backup {id} was encrypted with the key whose ID is {theirs}, and this one's is {ours}"
                )));
            }
            (Some(_), None) => return Err(Error::Key(format!("backup {id} is encrypted, and no key was given"))),
        };
        Ok(Opened { repository: self, name: backup.clone(), commit, cipher })
    }

    /// The latest backup that `source` allows.
    pub async fn find(&self, source: &Source) -> Result<BackupName, Error> {
        let mut all = self.list().await?;
        all.retain(|one| source.cluster.as_ref().is_none_or(|cluster| *cluster == one.cluster));
        let fits = |one: &&BackupName| {
            source.id.is_none_or(|id| id == one.id) && source.before.is_none_or(|before| one.id.time() <= before)
        };
        let clusters = all.chunk_by(|a, b| a.cluster == b.cluster);
        match &clusters.filter_map(|own| own.iter().rfind(fits)).collect::<Vec<_>>()[..] {
            [only] => match source.moment {
                Moment::At(time) => {
                    self.covering(
                        &Vec::from_iter(all.iter().filter(|one| one.cluster == only.cluster && fits(one)).cloned()),
                        time,
                    )
                    .await
                }
                Moment::Backup | Moment::Latest => Ok((*only).clone()),
            },
            [] if all.is_empty() => {
                Err(Error::NotFound("the store has no backup to restore; check the URL and the cluster".to_owned()))
            }
            [] => {
                let latest: Vec<_> = all.iter().rev().take(5).map(|one| one.id.to_string()).collect();
                let wanted = source.id.map_or("from before this cluster was created".to_owned(), |id| id.to_string());
                Err(Error::NotFound(format!("there is no backup {wanted}; the latest are {}", latest.join(", "))))
            }
            several => {
                let mut clusters = Vec::new();
                for backup in several.iter().take(5) {
                    clusters.push(format!("{} ({})", backup.cluster, self.commit_of(backup).await?.resource));
                }
                let (count, clusters) = (several.len(), clusters.join(", "));
                Err(Error::NotFound(format!("{count} clusters have backups there; name one by its ID: {clusters}")))
            }
        }
    }

    /// The schema and the sizes of a backup.
    pub async fn contents(&self, backup: &BackupName) -> Result<Contents, Error> {
        let opened = self.opened(backup).await?;
        Ok(Contents {
            backup: backup.clone(),
            description: opened.read(DESCRIPTION).await?,
            sizes: opened.read(SIZES).await?,
            until: None,
        })
    }

    /// The contents of the backup that `source` means, and how far its commit log is then replayed.
    pub async fn look_up(&self, source: &Source) -> Result<Contents, Error> {
        let backup = self.find(source).await?;
        let until = match source.moment {
            Moment::Backup => None,
            Moment::At(time) => Some(time),
            Moment::Latest if self.commit_of(&backup).await?.log.is_none() => None,
            Moment::Latest => Some(self.window(&backup).await?.map_or(backup.id.time(), |window| window.to)),
        };
        Ok(Contents { until, ..self.contents(&backup).await? })
    }
}

impl Opened<'_> {
    pub async fn read<T: DeserializeOwned>(&self, name: &str) -> Result<T, Error> {
        let key = Key::document(&self.name, name);
        let (document, hash) =
            decode(&self.cipher, &key, self.repository.get(&key).await?.ok_or_else(|| missing(&key))?)?;
        if self.commit.documents.get(name) == Some(&hash) { Ok(document) } else { Err(altered(&key)) }
    }
}

pub(crate) fn missing(key: &Key) -> Error {
    Error::Damaged(format!("{} is missing", key.text()))
}

pub(crate) fn altered(key: &Key) -> Error {
    Error::Damaged(format!("{} is not what was stored", key.text()))
}

pub(crate) fn encode(document: &impl Serialize) -> Result<Vec<u8>, Error> {
    serde_json::to_vec(document).map_err(|error| Error::Settings(error.to_string()))
}

fn decode<T: DeserializeOwned>(cipher: &Cipher, key: &Key, object: Vec<u8>) -> Result<(T, String), Error> {
    let text = cipher.open(&key.text(), object).ok_or_else(|| altered(key))?;
    Ok((serde_json::from_slice(&text).map_err(|_| altered(key))?, cipher.hash(&text)))
}

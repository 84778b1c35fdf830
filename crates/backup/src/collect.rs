//! Removes expired backups, and the chunks that no backup needs.
//!
//! This takes no lock. It touches nothing newer than one backup that exists, and a later backup can refer to older
//! chunks only through that one. So it does no harm beside a running backup, or when it comes late.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use ringwright_vocabulary::{BackupId, BackupName, Timestamp};

use crate::{
    Error, Repository,
    format::{CHUNKS, Chunk, DOCUMENTS, Key, Manifest},
};

impl Repository {
    /// Removes the cluster's backups that began before `keep_from`, and those that were never finished. `newest` has
    /// to exist, and is kept whatever its age.
    pub async fn collect(&self, newest: &BackupName, keep_from: Timestamp) -> Result<(), Error> {
        self.opened(newest).await?;
        let named = |id: BackupId| BackupName { id, ..newest.clone() };
        let older = self.ids(&newest.cluster).await?.into_iter().filter(|id| *id < newest.id);
        let (mut kept, expired): (BTreeSet<_>, _) = older.partition(|id| id.time() >= keep_from);
        kept.insert(newest.id);
        // First, so that no backup is ever listed with a part missing.
        self.delete(expired.into_iter().map(|id| Key::commit(&named(id)))).await?;

        let documents = self.below(&Key::folder(newest, DOCUMENTS)).await?.into_iter().filter_map(|(name, _)| {
            let [id, name] = <[String; 2]>::try_from(name).ok()?;
            let id = id.parse().ok().filter(|id| *id < newest.id && !kept.contains(id))?;
            Some(Key::document(&named(id), &name))
        });
        self.delete(documents).await?;

        self.collect_log(newest, &kept).await?;

        // What a backup with another key needs cannot be read, but it is all from before that backup.
        let (mut readable, mut spared) = (Vec::new(), None);
        for &id in &kept {
            match self.opened(&named(id)).await {
                Err(Error::Key(_)) => spared = Some(id),
                opened => readable.push(opened?),
            }
        }
        // Node by node, so that the memory does not grow with the cluster. Nodes that have left have folders too.
        for folder in
            self.store.list_with_delimiter(Some(&self.path(&Key::folder(newest, CHUNKS)))).await?.common_prefixes
        {
            let Some(host) = folder.filename().and_then(|name| name.parse().ok()) else { continue };
            let mut needed = BTreeSet::new();
            for opened in readable.iter().filter(|opened| opened.commit.hosts.contains(&host)) {
                let manifest: Manifest = opened.read(&host.to_string()).await?;
                needed.extend(manifest.tables.into_values().flatten().flat_map(|file| file.chunks));
            }
            let unneeded =
                self.below(&Key::folder(newest, CHUNKS).join(host)).await?.into_iter().filter_map(|(name, _)| {
                    let chunk = Chunk::named(name)?;
                    (chunk.0 <= newest.id && Some(chunk.0) > spared && !needed.contains(&chunk))
                        .then(|| Key::chunk(newest, host, &chunk))
                });
            self.delete(unneeded).await?;
        }
        Ok(())
    }

    pub(crate) async fn delete(&self, keys: impl Iterator<Item = Key>) -> Result<(), Error> {
        let paths: Vec<_> = keys.map(|key| Ok(self.path(&key))).collect();
        let outcomes = self.store.delete_stream(stream::iter(paths).boxed()).map(|outcome| match outcome {
            Ok(_) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(error.into()),
        });
        outcomes.try_collect().await
    }
}

//! The one write that makes a backup exist.

use std::{collections::BTreeMap, time::SystemTime};

use ringwright_pod::backup::Description;
use ringwright_vocabulary::{BackupId, BackupName, HostId};

use crate::{
    Commit, Error, Repository,
    format::{Cuts, DESCRIPTION, DOCUMENTS, Key, Manifest, SIZES, VERSION},
    repository::{encode, missing},
};

impl Repository {
    /// Makes the backup exist, provided that each of `hosts` has ended its upload.
    pub async fn commit(&self, backup: &BackupName, hosts: &[HostId]) -> Result<Commit, Error> {
        match self.commit_of(backup).await {
            Err(Error::NotFound(_)) => {}
            done => return done,
        }
        let description = self.draft::<Description>(backup, DESCRIPTION).await?;
        let (description, hash) = description.ok_or_else(|| missing(&Key::document(backup, DESCRIPTION)))?;
        let (mut documents, mut sizes, mut added) =
            (BTreeMap::from([(DESCRIPTION.to_owned(), hash)]), BTreeMap::new(), 0);
        let mut positions = BTreeMap::new();
        for (id, host) in hosts.iter().map(|id| (*id, id.to_string())) {
            let manifest = self.draft::<Manifest>(backup, &host).await?;
            let (manifest, hash) = manifest.ok_or_else(|| missing(&Key::document(backup, &host)))?;
            for (table, file) in manifest.files() {
                *sizes.entry(table.clone()).or_insert(0) += file.size;
                added += file.parts().filter(|(chunk, _)| chunk.0 == backup.id).map(|(_, length)| length).sum::<u64>();
            }
            positions.extend(manifest.cut.map(|cut| (id, cut)));
            documents.insert(host, hash);
        }
        documents.insert(SIZES.to_owned(), self.write_once(backup, SIZES, &sizes).await?);

        // This one has then been given up, and the collection after the later one may be removing its chunks.
        let begun = self.store.list_with_delimiter(Some(&self.path(&Key::folder(backup, DOCUMENTS)))).await?;
        let latest =
            begun.common_prefixes.iter().filter_map(|folder| folder.filename()?.parse::<BackupId>().ok()).max();
        if let Some(later) = latest.filter(|id| *id > backup.id) {
            return Err(Error::NotFound(format!(
                "backup {later} has begun, so {} cannot be finished; check the clocks",
                backup.id
            )));
        }
        let commit = Commit {
            version: VERSION,
            resource: description.resource,
            series: description.pins.series,
            ended: SystemTime::now().into(),
            hosts: hosts.to_vec(),
            bytes: sizes.values().sum(),
            added,
            key: self.cipher.id().map(str::to_owned),
            documents,
            log: (positions.len() == hosts.len()).then_some(Cuts { from: description.read_at, positions }),
        };
        self.put(&Key::commit(backup), encode(&commit)?).await.map(|()| commit)
    }
}

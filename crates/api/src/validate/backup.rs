//! The rules for backups and their stores.

use ringwright_planner::{BackupId, Timestamp};
use ringwright_pod::backup::{ARCHIVING, Place, Service};

use crate::{
    Backup, CassandraCluster, Config, Store,
    backup::LATEST,
    names::is_object_name,
    problem::{Path, Problems},
};

impl Backup {
    pub(crate) fn check(&self, problems: &mut Problems) {
        let path = Path::default().at("spec.backup");
        self.store.check(&path, problems);
        self.times().check(&path, problems);
        if self.retention().is_none() {
            problems.add(path.field("retention"), "write a number of days or hours, such as 14d or 36h");
        }
    }
}

impl CassandraCluster {
    pub(super) fn check_backups(&self, problems: &mut Problems) {
        self.spec.backup.iter().for_each(|backup| backup.check(problems));
        let datacenters = self.spec.datacenters.iter();
        let layers =
            datacenters.flat_map(|one| one.racks.iter().flatten().map(|rack| &rack.overrides).chain([&one.overrides]));
        let obstacle = layers.chain([&self.spec.defaults]).find_map(|layer| log_obstacle(layer.config.as_ref()?));
        if let Some(what) = obstacle.filter(|_| self.spec.backup.as_ref().is_some_and(Backup::ships_log)) {
            let message = format!("the commit log cannot be shipped with {what}; remove that, or set this to false");
            problems.add(Path::default().at("spec.backup.pointInTime"), message);
        }
        let (Some(from), path) = (&self.spec.restore_from, Path::default().at("spec.restoreFrom")) else { return };
        from.store.check(&path, problems);
        if let Some(Err(problem)) = from.backup.as_ref().filter(|id| *id != LATEST).map(|id| id.parse::<BackupId>()) {
            problems.add(path.field("backup"), format!("{problem}, or write `{LATEST}`"));
        }
        match from.at.as_ref().map(|time| time.parse::<Timestamp>()) {
            Some(_) if from.backup.is_some() => {
                problems.add(path.field("at"), "the time decides on the backup; remove either")
            }
            Some(Err(problem)) => problems.add(path.field("at"), problem),
            _ => {}
        }
        if self.spec.extra_seeds.as_ref().is_some_and(|seeds| !seeds.is_empty()) {
            problems.add(path, "with extra seeds this would be loaded into someone else's ring; remove either");
        }
    }
}

/// With these, Cassandra writes a segment in another form, or only as it syncs.
fn log_obstacle(Config { cassandra_yaml, files, .. }: &Config) -> Option<&str> {
    let mut entries = cassandra_yaml.iter().flatten();
    let setting = entries.find(|(key, value)| match key.as_str() {
        "commitlog_compression" => !value.is_null(),
        "commitlog_disk_access_mode" => *value != "legacy" && *value != "mmap",
        "transparent_data_encryption_options" => value["enabled"] == true,
        other => {
            other.starts_with("commitlog_compression.")
                || (other == "transparent_data_encryption_options.enabled" && **value == true)
        }
    });
    setting
        .map(|(key, _)| key.as_str())
        .or(files.as_ref().is_some_and(|all| all.contains_key(ARCHIVING)).then_some(ARCHIVING))
}

impl Store {
    fn check(&self, path: &Path, problems: &mut Problems) {
        let service = match Place::parse(&self.url) {
            Ok(place) => place.service,
            Err(problem) => return problems.add(path.field("url"), problem),
        };
        let (is_cloud, has_identity) = (service != Service::Files, self.workload_identity == Some(true));
        let misplaced = [
            ("credentialsSecretName", self.credentials_secret_name.is_some() && !is_cloud),
            ("workloadIdentity", has_identity && !is_cloud),
            ("endpoint", self.endpoint.is_some() && !is_cloud),
            ("region", self.region.is_some() && service != Service::S3),
            ("claimName", self.claim_name.is_some() && is_cloud),
        ];
        for (field, _) in misplaced.iter().filter(|(_, is)| *is) {
            problems.add(path.field(field), "the store that `url` names does not take this; remove it");
        }
        if !is_cloud && self.claim_name.is_none() {
            problems.add(path.field("claimName"), "file:// needs a claim that every pod can mount; name one");
        }
        if is_cloud && self.credentials_secret_name.is_none() && (!has_identity || service == Service::Azure) {
            let fix = if has_identity {
                "name a Secret with the account's name"
            } else {
                "name a Secret, or set workloadIdentity"
            };
            problems.add(path.field("credentialsSecretName"), format!("the store needs credentials; {fix}"));
        }
        let names = [
            ("credentialsSecretName", &self.credentials_secret_name),
            ("encryptionSecretName", &self.encryption_secret_name),
            ("claimName", &self.claim_name),
        ];
        for (field, _) in names.iter().filter(|(_, name)| name.as_ref().is_some_and(|name| !is_object_name(name))) {
            problems.add(path.field(field), "this is not an object's name; name one in the cluster's own namespace");
        }
        if let Some(Err(problem)) = self.endpoint.as_deref().map(Place::check_endpoint) {
            problems.add(path.field("endpoint"), problem);
        }
        if self.region.as_ref().is_some_and(|region| !Place::is_region(region)) {
            problems.add(path.field("region"), "write a region such as eu-west-1");
        }
        if self.bytes_per_second.as_ref().is_some_and(|rate| rate.value().is_none_or(|bytes| bytes < 64 << 10)) {
            problems.add(path.field("bytesPerSecond"), "write at least 64Ki, such as 50Mi");
        }
    }
}

//! What follows from `spec.backup` and `spec.restoreFrom`, for the planner and for the pods.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use ringwright_planner::{
    Uid,
    backup::{BackupPolicy, RestoreRequest},
};
use ringwright_pod::backup::{Moment, Selection, Side, Source, StoreSettings};

use crate::{
    Backup, CassandraCluster, CassandraClusterSpec, Quantity, Store, StoreMounts, cron::Times, rack::fingerprint,
};

pub(crate) const LATEST: &str = "latest";

impl Store {
    /// What a pod is told of it.
    pub fn settings(&self) -> StoreSettings {
        StoreSettings {
            url: self.url.clone(),
            endpoint: self.endpoint.clone(),
            region: self.region.clone(),
            workload_identity: self.workload_identity.unwrap_or(false),
            encrypted: self.encryption_secret_name.is_some(),
            bytes_per_second: self.bytes_per_second.as_ref().and_then(Quantity::value),
        }
    }
}

impl Backup {
    pub(crate) fn ships_log(&self) -> bool {
        self.point_in_time.unwrap_or(true)
    }

    pub(crate) fn times(&self) -> Times<'_> {
        Times { line: self.schedule.as_deref().unwrap_or("0 3 * * *"), zone: self.time_zone.as_deref() }
    }

    /// The latest of its times that has come by `now`.
    pub fn last_time(&self, now: Timestamp) -> Option<Timestamp> {
        self.times().nearest(now, false)
    }

    /// The first of its times after `moment`.
    pub fn next_time(&self, moment: Timestamp) -> Option<Timestamp> {
        self.times().nearest(moment, true)
    }

    pub(crate) fn retention(&self) -> Option<Duration> {
        let text = self.retention.as_deref().unwrap_or("14d");
        let (count, hours) =
            text.strip_suffix('d').map(|days| (days, 24)).or(text.strip_suffix('h').map(|hours| (hours, 1)))?;
        let count: u32 = count.parse().ok().filter(|count| *count > 0)?;
        Some(Duration::from_secs(u64::from(count) * hours * 3600))
    }

    /// With no time having come yet, which only the engine's clock can say.
    pub(crate) fn policy(&self) -> Option<BackupPolicy> {
        let (Store { url, endpoint, claim_name, encryption_secret_name, .. }, mut policy) =
            (&self.store, BackupPolicy::default());
        (policy.store, policy.retention) =
            (fingerprint(&(url, endpoint, claim_name, encryption_secret_name)), self.retention()?);
        policy.point_in_time = self.ships_log();
        Some(policy)
    }
}

impl CassandraClusterSpec {
    /// That of `backup` or of `restoreFrom`.
    pub fn store(&self, side: Side) -> Option<&Store> {
        match side {
            Side::Backup => self.backup.as_ref().map(|backup| &backup.store),
            Side::Restore => self.restore_from.as_ref().map(|from| &from.store),
        }
    }

    pub(crate) fn store_mounts(&self, side: Side) -> Option<StoreMounts> {
        let Store { credentials_secret_name, encryption_secret_name, claim_name, .. } = self.store(side)?;
        let ships_log = side == Side::Backup && self.backup.as_ref().is_some_and(Backup::ships_log);
        Some(StoreMounts {
            credentials: credentials_secret_name.clone(),
            key: encryption_secret_name.clone(),
            claim: claim_name.clone(),
            ships_log,
        })
    }
}

impl CassandraCluster {
    pub(crate) fn restore_request(&self) -> Option<RestoreRequest> {
        let from = self.spec.restore_from.as_ref()?;
        let id = from.backup.as_ref().and_then(|id| id.parse().ok());
        // The roles of a later backup would be newer than this cluster's superuser, and could take its place.
        let before = self.metadata.creation_timestamp.as_ref().filter(|_| id.is_none()).map(|_| self.source().created);
        let moment = match (id, from.at.as_ref().and_then(|time| time.parse().ok())) {
            (Some(_), _) => Moment::Backup,
            (None, time) => time.map_or(Moment::Latest, Moment::At),
        };
        let source = Source { cluster: from.cluster.as_deref().map(Uid::new), id, before, moment, snapshot: None };
        Some(RestoreRequest { source, selection: Selection::everything(), overwrite: false })
    }
}

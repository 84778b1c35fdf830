//! The schedules and stores of other operators' backups, as `spec.backup`.

use ringwright_api::merge;
use serde_json::{Value, json};

use crate::{
    draft::{Draft, Operator, put},
    field::Field,
    note::{
        NoteKind::{Check, Dropped},
        quoted,
    },
    probe,
};

/// A resource that schedules the backups of a cluster which another one describes.
pub(crate) struct Schedule {
    operator: Operator,
    /// The name of its datacenter with Medusa, and of its cluster with CassKop.
    subject: String,
    backup: Value,
}

fn note_new_format(store: &Field<'_>, secret: bool) {
    let keys = if secret { "; its Secret needs the keys that the manual's page on backups names" } else { "" };
    store.note(
        Check,
        &format!("backups begin anew below `ringwright` in this bucket, and the old ones cannot be restored{keys}"),
    );
}

fn cron(mut field: Field<'_>) -> Option<String> {
    let text = field.text()?;
    let line = match &*text {
        "@hourly" => "0 * * * *",
        "@daily" | "@midnight" => "0 0 * * *",
        "@weekly" => "0 0 * * 0",
        "@monthly" => "0 0 1 * *",
        line => line,
    };
    let is_valid = probe::accepts_backup(json!({"url": "s3://bucket", "workloadIdentity": true, "schedule": line}));
    if !is_valid {
        field.note(
            Check,
            &format!("{} is no crontab line of five fields, so backups are made daily at 03:00", quoted(line)),
        );
    }
    is_valid.then(|| line.to_owned())
}

/// Medusa's `storageProperties`.
pub(crate) fn medusa(mut store: Field<'_>) -> Value {
    let scheme = match store.take("storageProvider").text().as_deref() {
        Some("s3" | "s3_compatible" | "s3_rgw" | "ibm_storage") => "s3",
        Some("google_storage") => "gs",
        Some("azure_blobs") => "az",
        _ => {
            store.any();
            store.note(Check, "left out: no bucket is named here, so nothing is backed up until you add spec.backup");
            return Value::Null;
        }
    };
    let folders = [store.take("bucketName").text(), store.take("prefix").text(), Some("ringwright".to_owned())];
    let mut backup =
        json!({"url": format!("{scheme}://{}", folders.into_iter().flatten().collect::<Vec<_>>().join("/"))});
    let is_by_role = store.take("credentialsType").text().is_some_and(|kind| kind == "role-based");
    let secret = store.take("storageSecretRef").take("name").text().filter(|_| !is_by_role);
    note_new_format(&store, secret.is_some());
    put(&mut backup, "workloadIdentity", secret.is_none().then_some(true));
    put(&mut backup, "credentialsSecretName", secret);
    put(&mut backup, "region", store.take("region").text().filter(|region| region != "default" && scheme == "s3"));
    let (port, is_secure) =
        (store.take("port").count().filter(|port| *port > 0), store.take("secure").flag() == Some(true));
    let port = port.map(|port| format!(":{port}")).unwrap_or_default();
    put(
        &mut backup,
        "endpoint",
        store.take("host").text().map(|host| format!("http{}://{host}{port}", if is_secure { "s" } else { "" })),
    );
    match store.take("maxBackupAge").count().filter(|days| *days > 0) {
        Some(days) => put(&mut backup, "retention", format!("{days}d")),
        None => store.note(Check, "backups are now kept for 14 days; set spec.backup.retention"),
    }
    let rate = store.take("transferMaxBandwidth").text().unwrap_or_else(|| "50MB/s".to_owned());
    put(
        &mut backup,
        "bytesPerSecond",
        rate.trim_end_matches("/s").trim_end_matches('B').replace('K', "k").replace("ki", "Ki"),
    );
    store.leave_all(&["maxBackupCount", "sslVerify", "apiProfile"], Check, "left out: spec.backup has no such field");
    store.leave_all(
        &["concurrentTransfers", "multiPartUploadThreshold", "backupGracePeriodInDays"],
        Dropped,
        "this tuned Medusa",
    );
    backup
}

impl Schedule {
    /// The `spec` of a `MedusaBackupSchedule`.
    pub fn of_medusa(mut spec: Field<'_>) -> Option<Self> {
        if spec.peek()["disabled"] == true || spec.peek()["operationType"] == "purge" {
            spec.leave(Dropped, "this schedule makes no backups");
            return None;
        }
        let mut job = spec.take("backupSpec");
        job.take("backupType").leave(Dropped, "every backup is whole, and sends only what has changed");
        spec.leave_all(&["disabled", "operationType", "concurrencyPolicy"], Dropped, "one backup runs at a time");
        let subject = job.take("cassandraDatacenter").text().unwrap_or_default();
        Some(Self {
            operator: Operator::DataStax,
            subject,
            backup: json!({"schedule": cron(spec.take("cronSchedule"))}),
        })
    }

    /// The `spec` of CassKop's `CassandraBackup`.
    pub fn of_casskop(mut spec: Field<'_>) -> Option<Self> {
        if spec.peek()["schedule"].is_null() {
            spec.leave(Dropped, "this was a single backup; `ringwright task backup` makes one");
            return None;
        }
        let location = spec.take("storageLocation").required("this is missing; name the bucket").text()?;
        let url = format!(
            "{}/ringwright",
            location.trim_end_matches('/').replacen("gcp://", "gs://", 1).replacen("azure://", "az://", 1)
        );
        let (mut backup, secret) =
            (json!({"url": url, "schedule": cron(spec.take("schedule"))}), spec.take("secret").text());
        note_new_format(&spec, secret.is_some());
        put(&mut backup, "workloadIdentity", secret.is_none().then_some(true));
        put(&mut backup, "credentialsSecretName", secret);
        put(&mut backup, "bytesPerSecond", spec.take("bandwidth").text().map(|rate| rate.replace('K', "k")));
        spec.leave_all(&["datacenter", "entities"], Check, "left out: a backup has every table of every datacenter");
        spec.leave_all(&["snapshotTag", "duration", "concurrentConnection"], Dropped, "this tuned the sidecar");
        Some(Self {
            operator: Operator::CassKop,
            subject: spec.take("cassandraCluster").text().unwrap_or_default(),
            backup,
        })
    }

    /// Returns whether it has found its cluster, and that has a store.
    pub fn apply(&self, drafts: &mut [Draft]) -> bool {
        let is_meant = |draft: &&Draft| {
            draft.operator == self.operator
                && (draft.cluster_name == self.subject
                    || draft.racks.iter().any(|rack| rack.datacenter == self.subject))
        };
        let Some(name) = drafts.iter().find(is_meant).map(|draft| draft.cluster_name.clone()) else { return false };
        let racks = drafts
            .iter_mut()
            .filter(|draft| draft.operator == self.operator && draft.cluster_name == name)
            .flat_map(|draft| &mut draft.racks);
        let stored = racks.filter(|rack| self.backup["url"].is_string() || rack.shared["spec"]["backup"].is_object());
        stored.map(|rack| merge(&mut rack.shared, &json!({"spec": {"backup": self.backup}}))).count() > 0
    }
}

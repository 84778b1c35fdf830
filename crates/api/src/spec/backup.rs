//! The part of the spec that says where backups are kept, and what a new cluster is restored from.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Quantity;

/// Backups of the whole cluster, on a schedule and on request. Adding this restarts the pods, one by one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Backup {
    /// Where they are kept.
    #[serde(flatten)]
    pub store: Store,
    /// The times, as the five fields of a crontab line. The default is `0 3 * * *`, daily at 03:00.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 200))]
    pub schedule: Option<String>,
    /// The time zone of those times, such as `Europe/Paris`. The default is UTC.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64))]
    pub time_zone: Option<String>,
    /// How long a backup is kept, in days or hours, such as `30d` or `36h`. The default is `14d`. The last good one is
    /// always kept.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 2, max = 7))]
    pub retention: Option<String>,
    /// Ships the commit log every ten seconds, so that any moment can be restored. The default is true. Changing it
    /// restarts the pods.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub point_in_time: Option<bool>,
}

/// The backup that a new cluster is filled from, roles included. It counts only if it is there at creation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RestoreFrom {
    /// Where it is kept.
    #[serde(flatten)]
    pub store: Store,
    /// The backup's ID. The default is `latest`: the last that began before this resource was created, with all of
    /// the commit log after it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 16))]
    pub backup: Option<String>,
    /// In place of `backup`, the time to go back to, such as `2027-01-05T14:02:00Z`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 40))]
    pub at: Option<String>,
    /// The ID of the cluster that made it, where the store has backups of several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64))]
    pub cluster: Option<String>,
}

/// A place for backups. Several clusters can share one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Store {
    /// `s3://bucket/prefix`, the same with `gs://` or `az://`, or `file:///folder` on a claim.
    #[schemars(length(min = 1, max = 512))]
    pub url: String,
    /// A Secret with the cloud's credentials, and with `ca.crt` if the endpoint has a CA of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub credentials_secret_name: Option<String>,
    /// Has the pods ask the cloud for the credentials of their service account. The default is false.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workload_identity: Option<bool>,
    /// A server in place of the cloud's own, such as `https://minio.example.com`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 512))]
    pub endpoint: Option<String>,
    /// The region of an S3 bucket. The default is `us-east-1`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64))]
    pub region: Option<String>,
    /// For `file://`, a claim that every pod can mount at once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub claim_name: Option<String>,
    /// A Secret whose `key` encrypts the backups before they leave the pod. Keep a copy outside Kubernetes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub encryption_secret_name: Option<String>,
    /// How much each node may send or fetch in a second, such as `50Mi`. The default is no limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bytes_per_second: Option<Quantity>,
}

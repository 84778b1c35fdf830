//! Where backups are kept.

use serde::{Deserialize, Serialize};

/// A store, without its secrets.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct StoreSettings {
    /// As [`Place::parse`] takes it.
    pub url: String,
    /// A server in place of the cloud's own.
    pub endpoint: Option<String>,
    /// The region of an S3 bucket.
    pub region: Option<String>,
    /// Whether the cloud may be asked for credentials.
    pub workload_identity: bool,
    /// Whether there has to be a key. A Secret that is missing must not mean a backup in plain text.
    pub encrypted: bool,
    /// How fast each node may send or fetch.
    pub bytes_per_second: Option<u64>,
}

/// Which of the spec's stores is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Side {
    /// That of `spec.backup`.
    Backup,
    /// That of `spec.restoreFrom`.
    Restore,
}

impl Side {
    /// The names of the volumes with its credentials, its key and its claim. Each is mounted at [`Self::mount`].
    pub fn volumes(self) -> [String; 3] {
        let side = if self == Self::Backup { "backup" } else { "restore" };
        ["credentials", "key", "claim"].map(|what| format!("ringwright-{side}-{what}"))
    }

    /// Where one of those is mounted.
    pub fn mount(volume: &str) -> String {
        format!("/mnt/{volume}")
    }
}

/// A kind of store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "these are their own names")]
pub enum Service {
    S3,
    Gcs,
    Azure,
    Files,
}

/// The parts of a store's URL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place<'a> {
    /// What the scheme names.
    pub service: Service,
    /// The bucket or container. Files have none.
    pub bucket: &'a str,
    /// The folders below it.
    pub folders: Vec<&'a str>,
}

impl<'a> Place<'a> {
    /// Reads `s3://bucket/prefix`, the same with `gs://` or `az://`, or `file:///folder`.
    ///
    /// # Errors
    /// What is wrong and the fix, for people. It does not quote the URL, which may hold a password.
    pub fn parse(url: &'a str) -> Result<Self, &'static str> {
        let (service, rest) = match url.split_once("://") {
            Some(("s3", rest)) => (Service::S3, rest),
            Some(("gs", rest)) => (Service::Gcs, rest),
            Some(("az", rest)) => (Service::Azure, rest),
            Some(("file", rest)) => (Service::Files, rest),
            _ => return Err("begin with s3://, gs://, az:// or file://; a server's address goes in `endpoint`"),
        };
        let (bucket, path) = rest.split_once('/').unwrap_or((rest, ""));
        let folders: Vec<_> = path.split('/').filter(|folder| !folder.is_empty()).collect();
        let is_plain = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        if service == Service::Files && !bucket.is_empty() {
            Err("write three slashes, as in file:///backups")
        } else if service != Service::Files && (bucket.is_empty() || !is_plain(bucket)) {
            Err("name a bucket after the two slashes, with no port or password")
        } else if folders.iter().any(|folder| {
            matches!(*folder, "." | "..") || folder.contains(|c: char| c.is_control() || "?#".contains(c))
        }) {
            Err("write plain folders, with no `.`, `..`, `?` or `#`")
        } else {
            Ok(Self { service, bucket, folders })
        }
    }

    /// Checks the URL of a server.
    ///
    /// # Errors
    /// As for [`Self::parse`].
    pub fn check_endpoint(url: &str) -> Result<(), &'static str> {
        let rest = url.strip_prefix("https://").or(url.strip_prefix("http://")).unwrap_or_default();
        let is_plain = rest.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:/[]".contains(c));
        if is_plain && !rest.is_empty() && !rest.starts_with(['/', ':']) {
            return Ok(());
        }
        Err("write a URL such as https://minio.example.com:9000, with no password or query")
    }

    /// Whether `text` can name a region, which becomes part of a host's name.
    pub fn is_region(text: &str) -> bool {
        text.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'))
    }
}

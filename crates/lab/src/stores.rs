//! Real servers for backups, each with one empty bucket and its own static keys.

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener},
    process::Command,
    time::Duration,
};

use anyhow::Result;
use aws_lc_rs::hmac;
use base64::{Engine as _, engine::general_purpose::STANDARD};
use k8s_openapi::jiff::Timestamp;
use tempfile::TempDir;

use crate::{
    command::{Daemons, run},
    handle::until,
    tools,
};

/// The name of the bucket or container.
pub const BUCKET: &str = "backups";
const USER: &str = "tester";
const PASSWORD: &str = "not-a-real-password";

/// A server that runs until this is dropped.
pub struct Server {
    /// Its URL.
    pub endpoint: String,
    /// By the keys of a store's Secret.
    pub credentials: [(&'static str, String); 2],
    daemon: Daemons,
    _folder: TempDir,
}

pub(crate) fn free_port(address: IpAddr) -> Result<SocketAddr> {
    Ok(TcpListener::bind((address, 0))?.local_addr()?)
}

impl Server {
    /// MinIO, at this address of the machine or the lab.
    pub async fn minio(address: IpAddr) -> Result<Self> {
        let (socket, folder, mut daemon) = (free_port(address)?, TempDir::new()?, Daemons::default());
        let mut minio = Command::new(tools::minio()?);
        minio.args(["server", "--address", &socket.to_string()]).arg(folder.path().join("data"));
        minio.envs([
            ("MINIO_ROOT_USER", USER),
            ("MINIO_ROOT_PASSWORD", PASSWORD),
            ("MINIO_UPDATE", "off"),
            ("MINIO_BROWSER", "off"),
        ]);
        daemon.spawn(minio.env("HOME", folder.path()), folder.path().join("log"))?;
        let credentials = [("AWS_ACCESS_KEY_ID", USER.to_owned()), ("AWS_SECRET_ACCESS_KEY", PASSWORD.to_owned())];
        let server = Self { endpoint: format!("http://{socket}"), credentials, daemon, _folder: folder };
        let empty = "x-amz-content-sha256: UNSIGNED-PAYLOAD";
        server
            .with_bucket(
                "",
                &["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", &format!("{USER}:{PASSWORD}"), "--header", empty],
            )
            .await
    }

    /// Azurite, on loopback.
    pub async fn azurite() -> Result<Self> {
        let (socket, folder, mut daemon) =
            (free_port(Ipv4Addr::LOCALHOST.into())?, TempDir::new()?, Daemons::default());
        let (mut azurite, key) = (tools::azurite()?, STANDARD.encode(PASSWORD));
        azurite.args(["--blobHost", "127.0.0.1", "--blobPort", &socket.port().to_string()]);
        azurite.args(["--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck", "--silent"]);
        daemon.spawn(
            azurite.env("AZURITE_ACCOUNTS", format!("{USER}:{key}")).current_dir(&folder),
            folder.path().join("log"),
        )?;
        let credentials = [("AZURE_STORAGE_ACCOUNT_NAME", USER.to_owned()), ("AZURE_STORAGE_ACCOUNT_KEY", key)];
        let server = Self { endpoint: format!("http://{socket}/{USER}"), credentials, daemon, _folder: folder };
        let [date, version] = [
            format!("x-ms-date:{}", Timestamp::now().strftime("%a, %d %b %Y %T GMT")),
            "x-ms-version:2023-11-03".to_owned(),
        ];
        let signed = format!("PUT{}{date}\n{version}\n/{USER}/{USER}/{BUCKET}\nrestype:container", "\n".repeat(12));
        let signature =
            STANDARD.encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, PASSWORD.as_bytes()), signed.as_bytes()));
        let authorization = format!("Authorization: SharedKey {USER}:{signature}");
        server
            .with_bucket("?restype=container", &["--header", &date, "--header", &version, "--header", &authorization])
            .await
    }

    async fn with_bucket(mut self, query: &str, login: &[&str]) -> Result<Self> {
        let (mut create, mut refusal) = (Command::new("curl"), String::new());
        create.args(["--silent", "--show-error", "--fail-with-body", "--noproxy", "*", "--request", "PUT"]).args(login);
        create.arg(format!("{}/{BUCKET}{query}", self.endpoint));
        let made = until("the bucket to be made", Duration::from_secs(60), async || {
            self.daemon.ensure_running()?;
            Ok(run(&mut create).inspect_err(|error| refusal = error.to_string()).ok())
        });
        made.await.map_err(|error| error.context(refusal)).map(|_| self)
    }
}

//! Which store a command is about: one that the arguments name, or a cluster's.

use std::path::PathBuf;

use anyhow::{Context, anyhow};
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};
use ringwright_backup::{BackupName, Repository, Secrets, StoreSettings};
use ringwright_pod::backup::KEY;

use crate::{
    connection::{Connection, clusters},
    exit::Stop,
    names::dns_label,
};

#[derive(clap::Args)]
pub struct Args {
    /// A CassandraCluster, whose spec.backup and Secrets are used.
    #[arg(value_parser = crate::names::cluster, required_unless_present = "url", conflicts_with_all = ["url", "region", "workload_identity", "key_file"])]
    cluster: Option<String>,
    /// Its namespace. The default is the kubeconfig's.
    #[arg(long, short, value_parser = dns_label, requires = "cluster")]
    namespace: Option<String>,
    /// The store, as in spec.backup. The credentials are then read from variables, named like the keys of the Secret.
    #[arg(long)]
    url: Option<String>,
    /// A server in place of the cloud's own, or of the one that the cluster uses.
    #[arg(long, value_name = "URL")]
    endpoint: Option<String>,
    /// The region of an S3 bucket.
    #[arg(long)]
    region: Option<String>,
    /// Ask the cloud for this machine's credentials.
    #[arg(long)]
    workload_identity: bool,
    /// A file with the encryption key.
    #[arg(long, value_name = "FILE")]
    key_file: Option<PathBuf>,
    /// A file with the endpoint's CA.
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    #[command(flatten)]
    connection: Connection,
}

fn read(file: &PathBuf) -> Result<Vec<u8>, Stop> {
    std::fs::read(file).with_context(|| format!("cannot read {}", file.display())).map_err(Stop::BadInput)
}

impl Args {
    /// The store, and its backups. For a cluster, those are the ones made under its namespace and name.
    pub async fn open(&self) -> Result<(Repository, Vec<BackupName>), Stop> {
        let (mut settings, mut secrets, resource) = match &self.cluster {
            Some(cluster) => self.of_cluster(cluster).await?,
            None => {
                let variable = |name: &str| Some((name.to_owned(), std::env::var(name).ok()?.into_bytes()));
                let credentials = Secrets::NAMES.into_iter().filter_map(variable).collect();
                let (url, region) = (self.url.clone().unwrap_or_default(), self.region.clone());
                let settings = StoreSettings {
                    url,
                    region,
                    workload_identity: self.workload_identity,
                    ..StoreSettings::default()
                };
                (settings, Secrets { credentials, key: self.key_file.as_ref().map(read).transpose()? }, None)
            }
        };
        (settings.endpoint, settings.bytes_per_second) = (self.endpoint.clone().or(settings.endpoint), None);
        secrets.credentials.extend(self.ca_file.as_ref().map(read).transpose()?.map(|pem| ("ca.crt".to_owned(), pem)));
        let repository = Repository::open(&settings, &secrets, "/".as_ref())?;
        let mut backups = Vec::new();
        for own in repository.list().await?.chunk_by(|a, b| a.cluster == b.cluster) {
            let is_anothers = match resource.as_ref().zip(own.last()) {
                Some((resource, last)) => {
                    repository.commit_of(last).await.is_ok_and(|commit| commit.resource != *resource)
                }
                None => false,
            };
            backups.extend(own.iter().filter(|_| !is_anothers).cloned());
        }
        Ok((repository, backups))
    }

    async fn of_cluster(&self, name: &str) -> Result<(StoreSettings, Secrets, Option<String>), Stop> {
        let client = self.connection.client().await.map_err(Stop::Unknown)?;
        let namespace = self.namespace.clone().unwrap_or_else(|| client.default_namespace().to_owned());
        let cluster = clusters::get(&client, &namespace, name).await?;
        let store =
            cluster.spec.backup.ok_or_else(|| Stop::BadInput(anyhow!("cluster {name} has no spec.backup")))?.store;
        if let Some(claim) = &store.claim_name {
            return Err(Stop::BadInput(anyhow!(
                "its backups are on claim {claim}; run this with --url where that is mounted, such as in a pod's `backup` container"
            )));
        }
        let credentials = entries(&client, &namespace, store.credentials_secret_name.as_deref()).await?;
        let key = entries(&client, &namespace, store.encryption_secret_name.as_deref()).await?.remove(KEY);
        Ok((store.settings(), Secrets { credentials, key }, Some(format!("{namespace}/{name}"))))
    }
}

async fn entries(
    client: &Client,
    namespace: &str,
    secret: Option<&str>,
) -> Result<std::collections::BTreeMap<String, Vec<u8>>, Stop> {
    let Some(name) = secret else { return Ok(Default::default()) };
    let name =
        crate::names::cluster(name).map_err(|fix| Stop::BadInput(anyhow!("spec.backup names no Secret; {fix}")))?;
    let secret = Api::<Secret>::namespaced(client.clone(), namespace).get(&name).await;
    let secret = secret
        .map_err(|error| Stop::Unknown(clusters::plainly(error).context(format!("cannot read Secret {name}"))))?;
    Ok(secret.data.into_iter().flatten().map(|(key, value)| (key, value.0)).collect())
}

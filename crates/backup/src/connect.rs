//! From settings and secrets to a client for the store.

use std::{collections::BTreeMap, path::Path, sync::Arc, time::Duration};

use object_store::{
    ObjectStore, RetryConfig, aws::AmazonS3Builder, azure::MicrosoftAzureBuilder, gcp::GoogleCloudStorageBuilder,
    local::LocalFileSystem,
};
use ringwright_pod::backup::{Place, Service, StoreSettings};

use crate::{Error, http::Http};

const AWS_ID: &str = "AWS_ACCESS_KEY_ID";
const AWS_SECRET: &str = "AWS_SECRET_ACCESS_KEY";
const AWS_TOKEN: &str = "AWS_SESSION_TOKEN";
const GOOGLE_KEY: &str = "GOOGLE_SERVICE_ACCOUNT_KEY";
const AZURE_ACCOUNT: &str = "AZURE_STORAGE_ACCOUNT_NAME";
const AZURE_KEY: &str = "AZURE_STORAGE_ACCOUNT_KEY";
const AUTHORITIES: &str = "ca.crt";

/// What it takes to reach a store, and to read what is in it.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Secrets {
    /// By the names in [`Self::NAMES`].
    pub credentials: BTreeMap<String, Vec<u8>>,
    /// The encryption key.
    pub key: Option<Vec<u8>>,
}

impl Secrets {
    /// Every credential that some store takes.
    pub const NAMES: [&str; 7] = [AWS_ID, AWS_SECRET, AWS_TOKEN, GOOGLE_KEY, AZURE_ACCOUNT, AZURE_KEY, AUTHORITIES];

    fn get(&self, name: &str) -> Option<&str> {
        std::str::from_utf8(self.credentials.get(name)?).ok().map(str::trim).filter(|text| !text.is_empty())
    }

    /// Without its credentials, each cloud's client would ask the metadata address for some.
    fn require(&self, name: &str) -> Result<&str, Error> {
        let text =
            self.get(name).ok_or_else(|| Error::Settings(format!("the store's credentials have no `{name}`")))?;
        // These go into headers.
        if name != GOOGLE_KEY && !text.chars().all(|c| c.is_ascii_graphic() || c == ' ') {
            return Err(Error::Settings(format!("the store's `{name}` has a line break or is not ASCII")));
        }
        Ok(text)
    }
}

pub(crate) fn connect(
    settings: &StoreSettings,
    place: &Place,
    secrets: &Secrets,
    files: &Path,
) -> Result<Arc<dyn ObjectStore>, Error> {
    let (identity, endpoint) =
        (settings.workload_identity, settings.endpoint.as_deref().map(|url| url.trim_end_matches('/')));
    endpoint
        .map(Place::check_endpoint)
        .transpose()
        .map_err(|fix| Error::Settings(format!("the endpoint is wrong: {fix}")))?;
    if settings.region.as_deref().is_some_and(|region| !Place::is_region(region)) {
        return Err(Error::Settings("the region is wrong: write one such as eu-west-1".to_owned()));
    }
    let origin = endpoint.filter(|_| !identity).and_then(|url| url.split('/').nth(2)).map(str::to_owned);
    let http = Http::new(secrets.credentials.get(AUTHORITIES).map(Vec::as_slice), origin)?;
    // Whoever gave the order tries again, and tells of the error meanwhile.
    let retry = RetryConfig { max_retries: 4, retry_timeout: Duration::from_secs(320), ..RetryConfig::default() };
    let unusable =
        |error: object_store::Error| Error::Settings(format!("the store's settings cannot be used: {error}"));
    Ok(match place.service {
        Service::Files => Arc::new(
            LocalFileSystem::new_with_prefix(files).map_err(unusable)?.with_fsync(true).with_automatic_cleanup(true),
        ),
        Service::S3 => {
            let mut builder = match identity {
                true => AmazonS3Builder::from_env(),
                false => AmazonS3Builder::new()
                    .with_access_key_id(secrets.require(AWS_ID)?)
                    .with_secret_access_key(secrets.require(AWS_SECRET)?),
            };
            if secrets.get(AWS_TOKEN).is_some() {
                builder = builder.with_token(secrets.require(AWS_TOKEN)?);
            }
            builder = settings.region.iter().fold(builder, |builder, region| builder.with_region(region));
            builder = endpoint.into_iter().fold(builder, |builder, url| builder.with_endpoint(url));
            // TLS guards a request's body, and signing it would hash every chunk a second time.
            builder = builder.with_unsigned_payload(endpoint.is_none_or(|url| url.starts_with("https:")));
            Arc::new(
                builder
                    .with_bucket_name(place.bucket)
                    .with_retry(retry)
                    .with_http_connector(http)
                    .build()
                    .map_err(unusable)?,
            )
        }
        Service::Gcs => {
            let mut builder = match identity {
                true => GoogleCloudStorageBuilder::from_env(),
                false => GoogleCloudStorageBuilder::new().with_service_account_key(secrets.require(GOOGLE_KEY)?),
            };
            builder = endpoint.into_iter().fold(builder, |builder, url| builder.with_base_url(url));
            // The parser's error may quote the key.
            let unusable = |_| Error::Settings(format!("`{GOOGLE_KEY}` is not the JSON key of a service account"));
            Arc::new(
                builder
                    .with_bucket_name(place.bucket)
                    .with_retry(retry)
                    .with_http_connector(http)
                    .build()
                    .map_err(unusable)?,
            )
        }
        Service::Azure => {
            let mut builder = match identity {
                true => MicrosoftAzureBuilder::from_env(),
                false => MicrosoftAzureBuilder::new().with_access_key(secrets.require(AZURE_KEY)?),
            };
            builder = endpoint.into_iter().fold(builder, |builder, url| builder.with_endpoint(url.to_owned()));
            builder = builder.with_account(secrets.require(AZURE_ACCOUNT)?).with_container_name(place.bucket);
            Arc::new(builder.with_retry(retry).with_http_connector(http).build().map_err(unusable)?)
        }
    })
}

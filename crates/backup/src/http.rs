//! The HTTP client under the clouds' stores.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use http_body_util::{BodyExt, Limited};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{self, Client},
    rt::{TokioExecutor, TokioTimer},
};
use object_store::{
    ClientOptions,
    client::{
        HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpRequestBody, HttpResponse, HttpService,
    },
};
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};

use crate::Error;

const CONNECT_DEADLINE: Duration = Duration::from_secs(10);
/// Four chunks at once pass within this at 2 Mbit/s.
const DEADLINE: Duration = Duration::from_secs(150);
const LARGEST_BODY: usize = 256 << 20;

#[derive(Clone, Debug)]
pub(crate) struct Http {
    client: Client<HttpsConnector<legacy::connect::HttpConnector>, HttpRequestBody>,
    /// With an endpoint and keys of its own, a store has no business with any other host.
    only: Option<String>,
}

impl Http {
    /// The image has no CAs, so the public ones are built in. `authorities` are further ones, in PEM.
    pub fn new(authorities: Option<&[u8]>, only: Option<String>) -> Result<Self, Error> {
        let unusable = |error: &dyn std::error::Error| Error::Settings(format!("`ca.crt` cannot be used: {error}"));
        let mut roots = RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.to_vec() };
        for authority in CertificateDer::pem_slice_iter(authorities.unwrap_or_default()) {
            roots.add(authority.map_err(|error| unusable(&error))?).map_err(|error| unusable(&error))?;
        }
        let tls = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()
            .map_err(|error| unusable(&error))?
            .with_root_certificates(roots)
            .with_no_client_auth();
        let mut tcp = legacy::connect::HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_DEADLINE));
        let connector =
            HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http().enable_http1().wrap_connector(tcp);
        Ok(Self { client: Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(connector), only })
    }

    async fn exchange(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let kind = |error: &legacy::Error| {
            if error.is_connect() { HttpErrorKind::Connect } else { HttpErrorKind::Interrupted }
        };
        let reply = self.client.request(request).await.map_err(|error| HttpError::new(kind(&error), error))?;
        let (head, body) = reply.into_parts();
        let body = Limited::new(body, LARGEST_BODY).collect().await;
        let body = body.map_err(|error| HttpError::new_boxed(HttpErrorKind::Interrupted, error))?;
        Ok(HttpResponse::from_parts(head, body.to_bytes().into()))
    }
}

#[async_trait]
impl HttpService for Http {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let origin = request.uri().authority().map(ToString::to_string).unwrap_or_default();
        if self.only.as_ref().is_some_and(|only| !only.eq_ignore_ascii_case(&origin)) {
            return Err(HttpError::new_boxed(HttpErrorKind::Unknown, format!("{origin} is not the endpoint").into()));
        }
        let outcome = tokio::time::timeout(DEADLINE, self.exchange(request)).await;
        outcome.map_err(|error| HttpError::new(HttpErrorKind::Timeout, error))?
    }
}

impl HttpConnector for Http {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

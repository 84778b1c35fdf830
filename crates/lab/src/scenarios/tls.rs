//! TLS as a client of the cluster sees it: with the published CAs, and no certificate of its own.

use std::{net::IpAddr, sync::Arc};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::ConfigMap;
use ringwright_api::names::Names;
use rustls::{
    ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
};
use tokio::net::TcpStream;
use tokio_rustls::{TlsConnector, client::TlsStream};

use crate::handle::Handle;

pub const INTERNODE_PORT: u16 = 7000;

/// A driver connects to addresses, so it has to be told which name to expect.
#[derive(Debug)]
struct ForName(Arc<WebPkiServerVerifier>, ServerName<'static>);

impl ServerCertVerifier for ForName {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        rest: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        self.0.verify_server_cert(leaf, rest, &self.1, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.0.verify_tls12_signature(message, leaf, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.0.verify_tls13_signature(message, leaf, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_verify_schemes()
    }
}

pub fn names(cluster: &Handle) -> Names {
    Names::new(&cluster.namespace, cluster.name())
}

/// The CAs that the cluster publishes now.
pub async fn authorities(cluster: &Handle) -> Result<String> {
    let map = cluster.api::<ConfigMap>().get(&names(cluster).authorities()).await?;
    map.data.unwrap_or_default().remove("ca.crt").context("no CA is published")
}

pub async fn client(cluster: &Handle) -> Result<Arc<ClientConfig>> {
    trusting(cluster, &authorities(cluster).await?)
}

pub fn trusting(cluster: &Handle, authorities: &str) -> Result<Arc<ClientConfig>> {
    let mut roots = RootCertStore::empty();
    for authority in CertificateDer::pem_slice_iter(authorities.as_bytes()) {
        roots.add(authority?)?;
    }
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), Arc::clone(&provider)).build()?;
    let verifier = Arc::new(ForName(verifier, names(cluster).pod_domain().try_into()?));
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let mut config = builder.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth();
    // A resumed session would not show the certificate again.
    config.resumption = rustls::client::Resumption::disabled();
    Ok(Arc::new(config))
}

pub async fn handshake(config: &Arc<ClientConfig>, node: IpAddr, port: u16) -> Result<TlsStream<TcpStream>> {
    let stream = TcpStream::connect((node, port)).await?;
    TlsConnector::from(Arc::clone(config))
        .connect(node.into(), stream)
        .await
        .with_context(|| format!("TLS with {node}:{port}"))
}

/// When the certificate that this port shows expires, in seconds.
pub async fn expiry(config: &Arc<ClientConfig>, node: IpAddr, port: u16) -> Result<i64> {
    let stream = handshake(config, node, port).await?;
    let leaf = stream.get_ref().1.peer_certificates().and_then(<[_]>::first).context("no certificate was shown")?;
    Ok(x509_parser::parse_x509_certificate(leaf)?.1.validity().not_after.timestamp())
}

/// Fails unless the port speaks TLS, and ends a connection that is made with `config`.
pub async fn ensure_mutual(config: &Arc<ClientConfig>, node: IpAddr, port: u16) -> Result<()> {
    // In TLS 1.3 the client has finished its handshake before the server judges it.
    let mut stream = handshake(config, node, port).await?;
    let verdict =
        tokio::time::timeout(std::time::Duration::from_secs(20), tokio::io::AsyncReadExt::read_u8(&mut stream)).await;
    let is_alert = matches!(&verdict, Ok(Err(error)) if error.to_string().contains("fatal alert"));
    ensure!(is_alert, "{node}:{port} did not refuse a stranger: {verdict:?}");
    Ok(())
}

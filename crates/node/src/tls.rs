//! The client's side of mutual TLS.

use std::{fmt, net::IpAddr, sync::Arc, time::Duration};

use tokio_rustls::{
    TlsConnector,
    rustls::{
        self, ClientConfig, RootCertStore,
        client::{Resumption, WebPkiServerVerifier, danger::ServerCertVerifier},
        crypto::{CryptoProvider, aws_lc_rs},
        pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
        server::WebPkiClientVerifier,
    },
};

use crate::{NodeError, Stream};

const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(5);

/// Whom to trust, and the certificate to show. The key is never printed.
#[derive(Clone)]
pub struct Tls {
    config: Arc<ClientConfig>,
    roots: Arc<RootCertStore>,
    chain: Arc<[CertificateDer<'static>]>,
    name: ServerName<'static>,
}

impl fmt::Debug for Tls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tls").field("name", &self.name).finish_non_exhaustive()
    }
}

fn unusable(what: &str, cause: impl fmt::Display) -> NodeError {
    NodeError::Setup(format!("{what}: {cause}"))
}

/// Ours, so that it does not matter which provider the program has installed, if any.
fn provider() -> Arc<CryptoProvider> {
    let mut provider = aws_lc_rs::default_provider();
    // Most connections are little more than their handshake, and processors have instructions for SHA-256.
    provider.cipher_suites.sort_by_key(|suite| suite.suite() != rustls::CipherSuite::TLS13_AES_128_GCM_SHA256);
    // A key is made for the first hybrid group and for the first plain one. With X25519 in both, one key serves.
    provider.kx_groups.sort_by_key(|group| group.name() == rustls::NamedGroup::secp384r1);
    Arc::new(provider)
}

fn certificates(what: &str, pem: &str) -> Result<Vec<CertificateDer<'static>>, NodeError> {
    let all: Option<Vec<_>> = CertificateDer::pem_slice_iter(pem.as_bytes()).map(Result::ok).collect();
    all.filter(|all| !all.is_empty()).ok_or_else(|| unusable(what, "no certificate in PEM"))
}

impl Tls {
    /// Trusts `authorities`, and shows `chain` with its `key`; all are PEM. Addresses change, so every node has to
    /// show a certificate for the one DNS name `name`.
    ///
    /// # Errors
    /// If a part cannot be read, or the key is not the certificate's.
    pub fn from_pem(authorities: &str, chain: &str, key: &str, name: &str) -> Result<Self, NodeError> {
        let mut roots = RootCertStore::empty();
        for authority in certificates("the CAs", authorities)? {
            roots.add(authority).map_err(|error| unusable("the CAs", error))?;
        }
        let (roots, chain) = (Arc::new(roots), certificates("the certificate", chain)?);
        // The parser's error may quote the key.
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).map_err(|_| unusable("the key", "no key in PEM"))?;
        let mut config = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .map_err(|error| unusable("TLS", error))?
            .with_root_certificates(Arc::clone(&roots))
            .with_client_auth_cert(chain.clone(), key)
            .map_err(|error| unusable("the key does not fit the certificate", error))?;
        config.resumption = Resumption::disabled();
        let name = ServerName::try_from(name.to_owned()).map_err(|error| unusable("the nodes' name", error))?;
        Ok(Self { config: Arc::new(config), roots, chain: chain.into(), name })
    }

    /// Checks that nodes which show this same certificate would be accepted now, as servers and as clients.
    ///
    /// # Errors
    /// If it has expired, lacks the name or one of those uses, or is not from one of the CAs.
    pub fn verify(&self) -> Result<(), NodeError> {
        let (roots, now) = (|| Arc::clone(&self.roots), UnixTime::now());
        let servers = WebPkiServerVerifier::builder_with_provider(roots(), provider()).build();
        let clients = WebPkiClientVerifier::builder_with_provider(roots(), provider()).build();
        let (servers, clients) = (servers.map_err(|e| unusable("TLS", e))?, clients.map_err(|e| unusable("TLS", e))?);
        let verified = || {
            let (leaf, rest) = self.chain.split_first().ok_or(rustls::Error::NoCertificatesPresented)?;
            servers.verify_server_cert(leaf, rest, &self.name, &[], now)?;
            clients.verify_client_cert(leaf, rest, now)
        };
        verified().map(drop).map_err(|error| match error {
            // This one quotes the present time, and so would differ at every look.
            rustls::Error::InvalidCertificate(rustls::CertificateError::ExpiredContext { .. }) => {
                unusable("the certificate", "it has expired")
            }
            rustls::Error::InvalidCertificate(rustls::CertificateError::NotValidYetContext { .. }) => {
                unusable("the certificate", "it is not valid yet")
            }
            rustls::Error::InvalidCertificate(cause) => unusable("the certificate", cause),
            error => unusable("the certificate", error),
        })
    }

    /// Whether a connection that was made with one may be used in place of the other's.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        self.chain == other.chain
    }

    pub(crate) async fn secure(&self, node: IpAddr, stream: Box<dyn Stream>) -> Result<Box<dyn Stream>, NodeError> {
        self.secure_for(node, stream, Vec::new()).await
    }

    /// Names `protocols` in the handshake.
    pub(crate) async fn secure_for(
        &self,
        node: IpAddr,
        stream: Box<dyn Stream>,
        protocols: Vec<Vec<u8>>,
    ) -> Result<Box<dyn Stream>, NodeError> {
        let connector = TlsConnector::from(Arc::clone(&self.config));
        let handshake = connector.with_alpn(protocols).connect(self.name.clone(), stream);
        let outcome = tokio::time::timeout(HANDSHAKE_DEADLINE, handshake).await;
        let stream = outcome.unwrap_or_else(|_| Err(std::io::ErrorKind::TimedOut.into()));
        Ok(Box::new(stream.map_err(|error| NodeError::not_sent(node, format!("TLS: {error}")))?))
    }
}

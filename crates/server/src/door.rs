//! The part of a port that only holders of a certificate reach.

use std::{
    error::Error,
    net::SocketAddr,
    sync::{Arc, PoisonError, RwLock},
    time::Duration,
};

use axum::Router;
use socket2::{SockRef, TcpKeepalive};
use tokio::{
    net::TcpStream,
    sync::{OwnedSemaphorePermit, Semaphore},
};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        RootCertStore, ServerConfig,
        crypto::aws_lc_rs,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
        server::{NoServerSessionStorage, WebPkiClientVerifier},
    },
    server::TlsStream,
};

const PLACES: usize = 256;
/// A backup's description has the whole schema.
const BODY_BYTES: usize = 8 << 20;
/// Longer than the operator keeps an idle connection.
const IDLE: Duration = Duration::from_secs(60);

/// A door's certificate, and the CAs of those that it lets in.
pub struct Keys(ServerConfig);

impl Keys {
    /// Reads them from PEM.
    ///
    /// # Errors
    /// If a part cannot be read, or the key is not the certificate's.
    pub fn from_pem(authorities: &str, chain: &str, key: &str) -> Result<Self, Box<dyn Error + Send + Sync>> {
        let (provider, mut roots) = (Arc::new(aws_lc_rs::default_provider()), RootCertStore::empty());
        for authority in CertificateDer::pem_slice_iter(authorities.as_bytes()) {
            roots.add(authority?)?;
        }
        let chain = CertificateDer::pem_slice_iter(chain.as_bytes()).collect::<Result<_, _>>()?;
        // The parser's error may quote the key.
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).map_err(|_| "there is no key in PEM")?;
        let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), Arc::clone(&provider)).build()?;
        let builder = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        let mut config = builder.with_client_cert_verifier(clients).with_single_cert(chain, key)?;
        // A resumed session would outlive its certificate.
        (config.session_storage, config.send_tls13_tickets) = (Arc::new(NoServerSessionStorage {}), 0);
        Ok(Self(config))
    }
}

/// Routes and a tunnel behind mutual TLS. It is shut until it has keys.
#[derive(Clone)]
pub struct Door {
    config: Arc<RwLock<Option<Arc<ServerConfig>>>>,
    routes: Router,
    tunnel: (&'static [u8], SocketAddr),
    places: Arc<Semaphore>,
}

impl Door {
    /// A client that names `protocol` in its handshake is connected to `target`, and any other gets `routes`.
    pub fn new(routes: Router, protocol: &'static [u8], target: SocketAddr) -> Self {
        let (routes, places) = (crate::requests::limited(routes, BODY_BYTES), Arc::new(Semaphore::new(PLACES)));
        Self { config: Arc::default(), routes, tunnel: (protocol, target), places }
    }

    /// Holds from the next connection on, for every clone.
    pub fn set_keys(&self, Keys(mut config): Keys) {
        config.alpn_protocols = vec![b"http/1.1".to_vec(), self.tunnel.0.to_vec()];
        *self.config.write().unwrap_or_else(PoisonError::into_inner) = Some(Arc::new(config));
    }

    pub(crate) async fn admit(self, stream: TcpStream) -> Option<Admitted> {
        let config = self.config.read().unwrap_or_else(PoisonError::into_inner).clone()?;
        // A call can be silent for hours, and only this notices that its client has died.
        SockRef::from(&stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(IDLE)).ok()?;
        let stream = TlsAcceptor::from(config).accept(stream).await.ok()?;
        Some(Admitted { stream, _place: Arc::clone(&self.places).try_acquire_owned().ok()?, door: self })
    }
}

pub(crate) struct Admitted {
    stream: TlsStream<TcpStream>,
    door: Door,
    _place: OwnedSemaphorePermit,
}

impl Admitted {
    pub async fn serve(mut self) {
        let (protocol, target) = self.door.tunnel;
        if self.stream.get_ref().1.alpn_protocol() != Some(protocol) {
            return crate::requests::converse(&mut self.stream, self.door.routes, IDLE, true).await;
        }
        if let Ok(mut behind) = TcpStream::connect(target).await.and_then(|one| one.set_nodelay(true).map(|()| one)) {
            // Either end sees for itself how it ended.
            let _ = tokio::io::copy_bidirectional(&mut self.stream, &mut behind).await;
        }
    }
}

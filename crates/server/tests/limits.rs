//! What the server does with bad clients, on loopback.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use axum::{Router, routing::any};
use rcgen::CertifiedKey;
use ringwright_server::{Door, Keys, serve};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};
use tokio_rustls::{
    TlsConnector,
    client::TlsStream,
    rustls::{ClientConfig, RootCertStore, crypto::aws_lc_rs, pki_types::PrivateKeyDer},
};

type Identity = CertifiedKey<rcgen::KeyPair>;

fn identity() -> Identity {
    rcgen::generate_simple_self_signed(["door".to_owned()]).expect("a certificate can be made")
}

fn keys(own: &Identity) -> Keys {
    Keys::from_pem(&own.cert.pem(), &own.cert.pem(), &own.signing_key.serialize_pem()).expect("they fit")
}

/// A server whose tunnel leads to one that says `behind`.
async fn start(own: &Identity) -> std::io::Result<(SocketAddr, Door)> {
    let (listener, behind) = (TcpListener::bind("127.0.0.1:0").await?, TcpListener::bind("127.0.0.1:0").await?);
    let door = Door::new(Router::new().route("/secret", any("inside")), b"tunnel", behind.local_addr()?);
    door.set_keys(keys(own));
    let address = listener.local_addr()?;
    tokio::spawn(serve(listener, Router::new().route("/ready", any("outside")), Some(door.clone())));
    tokio::spawn(async move { behind.accept().await?.0.write_all(b"behind").await });
    Ok((address, door))
}

async fn secure(
    address: SocketAddr,
    server: &Identity,
    client: Option<&Identity>,
    protocol: &[u8],
) -> Result<TlsStream<TcpStream>, Box<dyn std::error::Error>> {
    let mut roots = RootCertStore::empty();
    roots.add(server.cert.der().clone())?;
    let builder = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
    let builder = builder.with_safe_default_protocol_versions()?.with_root_certificates(roots);
    let mut config = match client {
        Some(own) => builder.with_client_auth_cert(
            vec![own.cert.der().clone()],
            PrivateKeyDer::try_from(own.signing_key.serialize_der())?,
        )?,
        None => builder.with_no_client_auth(),
    };
    config.alpn_protocols = vec![protocol.to_vec()];
    Ok(TlsConnector::from(Arc::new(config)).connect("door".try_into()?, TcpStream::connect(address).await?).await?)
}

/// All that comes back before the server ends the connection, which it may do before it has read everything.
async fn exchange(mut stream: impl AsyncRead + AsyncWrite + Unpin, request: &str) -> String {
    let mut reply = Vec::new();
    let _ = stream.write_all(request.as_bytes()).await;
    let _ = stream.read_to_end(&mut reply).await;
    String::from_utf8_lossy(&reply).into_owned()
}

fn get(path: &str) -> String {
    format!("GET {path} HTTP/1.1\r\nConnection: close\r\n\r\n")
}

#[tokio::test]
async fn only_a_certificate_opens_the_door_and_new_keys_hold_at_once() {
    let (own, other) = (identity(), identity());
    let (address, door) = start(&own).await.unwrap();
    let plain = async |path| exchange(TcpStream::connect(address).await.unwrap(), &get(path)).await;
    assert!(plain("/ready").await.ends_with("outside") && plain("/secret").await.starts_with("HTTP/1.1 404"));
    let ask = async |server, client, protocol, request: &str| {
        exchange(secure(address, server, client, protocol).await.unwrap(), request).await
    };
    for client in [None, Some(&other)] {
        assert_eq!(ask(&own, client, b"http/1.1", &get("/secret")).await + &ask(&own, client, b"tunnel", "").await, "");
    }
    assert!(ask(&own, Some(&own), b"http/1.1", &get("/secret")).await.ends_with("inside"));
    assert_eq!(ask(&own, Some(&own), b"tunnel", "").await, "behind");

    door.set_keys(keys(&other));
    assert_eq!(ask(&other, Some(&own), b"http/1.1", &get("/secret")).await, "");
    assert!(ask(&other, Some(&other), b"http/1.1", &get("/secret")).await.ends_with("inside"));
}

#[tokio::test]
async fn a_request_past_a_limit_is_refused_before_it_has_been_sent() {
    let own = identity();
    let (address, _door) = start(&own).await.unwrap();
    let plain = async |request: &str| exchange(TcpStream::connect(address).await.unwrap(), request).await;
    let announcing = |path, bytes: u64| format!("POST {path} HTTP/1.1\r\nContent-Length: {bytes}\r\n\r\n");
    assert!(plain(&announcing("/ready", 1 << 60)).await.starts_with("HTTP/1.1 413"));
    let chunked = "POST /ready HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n";
    assert!(plain(chunked).await.starts_with("HTTP/1.1 413"));
    assert!(!plain(&format!("GET /ready HTTP/1.1\r\nX: {}\r\n\r\n", "x".repeat(64 << 10))).await.contains("outside"));
    let inside = secure(address, &own, Some(&own), b"http/1.1").await.unwrap();
    assert!(exchange(inside, &announcing("/secret", (8 << 20) + 1)).await.starts_with("HTTP/1.1 413"));
    assert!(plain(&get("/ready")).await.ends_with("outside"));
}

#[tokio::test]
async fn stalled_connections_keep_nobody_out_and_are_ended() {
    let (address, _door) = start(&identity()).await.unwrap();
    let mut stalled = Vec::new();
    for start in ["", "GET /rea", "\x16\x03", "POST /ready HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"].repeat(75) {
        let mut stream = TcpStream::connect(address).await.unwrap();
        stream.write_all(start.as_bytes()).await.unwrap();
        stalled.push(stream);
    }
    assert!(exchange(TcpStream::connect(address).await.unwrap(), &get("/ready")).await.ends_with("outside"));
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(31)).await;
    tokio::time::resume();
    for stream in stalled {
        let ended = tokio::time::timeout(Duration::from_secs(4), exchange(stream, "")).await;
        assert!(ended.is_ok_and(|reply| !reply.contains("outside")));
    }
}

//! Oversized, stalled and endless requests to one port.

use std::{
    net::IpAddr,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use tokio::{io::AsyncWriteExt, net::TcpStream, time::timeout};

use crate::scenarios::stranger::exchange;

/// Longer than three readiness probes in a row take to fail.
pub const LENGTH: Duration = Duration::from_secs(40);
/// More than a port has room for.
const STALLERS: usize = 300;
/// Longer than a stranger's connection may live.
const PATIENCE: Duration = Duration::from_secs(45);

/// Returns how many connections the server has ended. It has to end every one.
pub async fn run((pod, port, path): (IpAddr, u16, &str)) -> Result<usize> {
    let head = |rest: &str| format!("GET {path} HTTP/1.1\r\nHost: pod\r\n{rest}");
    for length in [1 << 40, i64::MAX] {
        let reply = exchange(pod, port, head(&format!("Content-Length: {length}\r\n\r\n")).as_bytes()).await?;
        ensure!(reply.starts_with("HTTP/1.1 413"), "port {port} answers a body of {length} bytes with: {reply}");
    }
    let reply = exchange(pod, port, head(&format!("Long: {}\r\n\r\n", "x".repeat(1 << 20))).as_bytes()).await?;
    ensure!(!reply.starts_with("HTTP/1.1 200"), "port {port} takes a head of 1 MiB");

    let (chunked, chunk) = (head("Transfer-Encoding: chunked\r\n\r\n"), format!("1000\r\n{}\r\n", "x".repeat(0x1000)));
    let endless = [(chunked.as_str(), chunk.as_str()), ("GET / HTTP/1.1\r\n", "More: headers\r\n")];
    // Nothing, half a head, half a body, half a TLS handshake, and a head that trickles.
    let stalled = [("", ""), ("GET /", ""), (chunked.as_str(), ""), ("\x16\x03\x01\x10\x00", ""), ("GET /", "x")];
    let endless = endless.map(|(first, more)| (first, more, Duration::ZERO));
    let stalled = stalled.map(|(first, more)| (first, more, Duration::from_secs(1)));
    let kinds: Vec<_> = endless.into_iter().chain(stalled.into_iter().cycle().take(STALLERS)).collect();
    let (end, mut clients) = (Instant::now() + LENGTH, Vec::new());
    for (first, more, pause) in kinds {
        clients.push(async move {
            let mut ended = 0;
            while Instant::now() < end {
                let stream = TcpStream::connect((pod, port)).await?;
                let held = timeout(PATIENCE, hold(stream, first, more, pause)).await;
                let _ = held.with_context(|| format!("port {port} keeps a connection that began with {first:?}"))?;
                ended += 1;
                tokio::time::sleep(Duration::from_millis(500)).await;
            }
            anyhow::Ok(ended)
        });
    }
    let ended = futures::future::try_join_all(clients).await?.into_iter().sum();
    let reply = exchange(pod, port, head("\r\n").as_bytes()).await?;
    ensure!(reply.starts_with("HTTP/1.1 200"), "port {port} no longer serves {path}: {reply}");
    Ok(ended)
}

/// Sends `first`, and then `more` again and again, until the server hangs up.
async fn hold(mut stream: TcpStream, first: &str, more: &str, pause: Duration) -> std::io::Result<()> {
    let ((mut reader, mut writer), mut sink) = (stream.split(), tokio::io::sink());
    let send = async {
        writer.write_all(first.as_bytes()).await?;
        loop {
            writer.write_all(more.as_bytes()).await?;
            tokio::time::sleep(pause).await;
        }
    };
    tokio::select! {
        failure = send => failure,
        end = tokio::io::copy(&mut reader, &mut sink) => end.map(drop),
    }
}

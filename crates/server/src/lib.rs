//! The HTTP server behind every port that Ringwright opens. It is shared between Ringwright's own programs, and may
//! change in any release.
//!
//! Until a connection has shown a certificate it is a stranger's, and strangers can use up neither memory nor each
//! other's place.
//!
//! | Limit | Strangers | With a certificate |
//! |---|---|---|
//! | Connections | 256; the address with the most loses its oldest | 256 |
//! | A request's head | 16 KiB, in 5 s | 16 KiB, in 60 s |
//! | A request's body | None | 8 MiB, in 10 s |
//! | A connection's life | One request, and 30 s | Until the client goes |

mod door;
mod requests;
mod strangers;

use std::{convert::Infallible, time::Duration};

use axum::Router;
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::timeout,
};

pub use self::door::{Door, Keys};
use self::{
    door::Admitted,
    requests::{converse, limited},
    strangers::Strangers,
};

const FIRST_WORD: Duration = Duration::from_secs(5);
/// A scrape of a node with many tables can take most of this.
const STRANGERS_STAY: Duration = Duration::from_secs(30);
/// The first byte of every TLS handshake, and of no HTTP request.
const TLS_HANDSHAKE: u8 = 0x16;

/// Serves `open` to anyone, in plain text, and `door` to those with a certificate. Dropping it ends every connection.
pub async fn serve(listener: TcpListener, open: Router, door: Option<Door>) -> Infallible {
    let (open, mut strangers, mut connections) = (limited(open, 0), Strangers::default(), JoinSet::new());
    loop {
        while connections.try_join_next().is_some() {}
        let Ok((stream, from)) = listener.accept().await else {
            // There may be no file descriptor left, until a connection ends.
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        let (displaced, open, door) = (strangers.admit(from.ip()), open.clone(), door.clone());
        connections.spawn(async move {
            let admitted = tokio::select! {
                greeted = timeout(STRANGERS_STAY, greet(stream, open, door)) => greeted.ok().flatten(),
                _ = displaced => None,
            };
            if let Some(admitted) = admitted {
                admitted.serve().await;
            }
        });
        // Those that were displaced have to close before the next is taken.
        tokio::task::yield_now().await;
    }
}

/// Answers a stranger, or returns a connection that has shown its certificate.
async fn greet(stream: TcpStream, open: Router, door: Option<Door>) -> Option<Admitted> {
    stream.set_nodelay(true).ok()?;
    let mut first = [0];
    timeout(FIRST_WORD, stream.peek(&mut first)).await.ok()?.ok()?;
    if first == [TLS_HANDSHAKE] {
        return timeout(FIRST_WORD, door?.admit(stream)).await.ok()?;
    }
    converse(stream, open, FIRST_WORD, false).await;
    None
}

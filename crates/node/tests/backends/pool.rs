//! Connections that are kept between requests.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use ringwright_node::{
    Dial, Dialled, LauncherClient, Launchers, NodeClient, NodeError, Stream, Target, async_trait, jolokia::Jolokia,
};
use ringwright_planner::Uid;
use ringwright_pod::{LauncherState, Volume};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

/// Answers so many requests on each connection, and breaks off at the next. Notes how many each connection got.
#[derive(Clone)]
struct Server {
    answers: usize,
    requests: Arc<Mutex<Vec<usize>>>,
}

#[async_trait]
impl Dial for Server {
    async fn dial(&self, _: &Target) -> Result<Box<dyn Stream>, NodeError> {
        let ((near, mut far), server) = (tokio::io::duplex(1 << 16), self.clone());
        let body = serde_json::json!(LauncherState::new(Uid::new("pod"), Uid::new("run"), Volume::Empty)).to_string();
        let reply = format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len());
        let index = self.seen().len();
        self.requests.lock().expect("no test has failed").push(0);
        tokio::spawn(async move {
            while far.read(&mut [0; 1 << 16]).await.is_ok_and(|bytes| bytes > 0) {
                server.requests.lock().expect("no test has failed")[index] += 1;
                if server.seen()[index] > server.answers || far.write_all(reply.as_bytes()).await.is_err() {
                    return;
                }
            }
        });
        Ok(Box::new(near))
    }
}

impl Server {
    fn new(answers: usize) -> Self {
        Self { answers, requests: Arc::default() }
    }

    fn seen(&self) -> Vec<usize> {
        self.requests.lock().expect("no test has failed").clone()
    }
}

fn node() -> Target {
    Target::new([127, 0, 0, 1].into())
}

#[tokio::test(start_paused = true)]
async fn a_connection_serves_from_poll_to_poll_and_a_read_survives_its_silent_death() {
    let server = Server::new(2);
    let launchers = LauncherClient::new(Dialled::plain(server.clone()));
    for pause in [30, 30, 50, 0] {
        launchers.state(&node()).await.unwrap();
        tokio::time::sleep(Duration::from_secs(pause)).await;
    }
    assert_eq!(server.seen(), [3, 1, 1]);
}

#[tokio::test(start_paused = true)]
async fn a_command_takes_no_old_connection_and_is_never_sent_twice() {
    let server = Server::new(1);
    let jolokia = Jolokia::new(Dialled::plain(server.clone()));
    for pause in [30, 0, 0] {
        jolokia.abort_repairs(&node()).await.unwrap_err();
        tokio::time::sleep(Duration::from_secs(pause)).await;
    }
    assert_eq!(server.seen(), [1, 2]);
}

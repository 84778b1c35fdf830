//! Serves `/state` to the operator and `/ready` to the kubelet. Nothing can be changed through it.

use std::{
    net::{IpAddr, SocketAddr, TcpStream},
    path::Path,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use anyhow::{Result, anyhow};
use ringwright_planner::launch::{CQL_PORT, LauncherState, PORT, mounts};
use tiny_http::{Response, Server};

use crate::{pod, volume};

/// The state as last published.
#[derive(Clone)]
pub struct Board(Arc<Mutex<LauncherState>>);

impl Board {
    pub fn publish(&self, state: &LauncherState) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = state.clone();
    }
}

pub fn accepts_clients(address: IpAddr) -> bool {
    TcpStream::connect_timeout(&SocketAddr::new(address, CQL_PORT), Duration::from_secs(1)).is_ok()
}

pub fn start(address: IpAddr, state: &LauncherState) -> Result<Board> {
    let server = Server::http(SocketAddr::new(address, PORT))
        .map_err(|error| anyhow!("cannot listen on port {PORT}: {error}"))?;
    let board = Board(Arc::new(Mutex::new(state.clone())));
    let shared = board.clone();
    std::thread::spawn(move || {
        for request in server.incoming_requests() {
            let mut state = shared.0.lock().unwrap_or_else(PoisonError::into_inner).clone();
            let (status, body) = match request.url() {
                "/ready" if state.started.is_some() && accepts_clients(address) => (200, "ready".to_owned()),
                "/ready" => (503, state.waiting.unwrap_or_else(|| "Cassandra does not accept clients".to_owned())),
                "/state" => {
                    state.free_bytes = volume::free_bytes(Path::new(mounts::DATA));
                    state.next_encryption = pod::roster().map_or(state.encryption, |roster| roster.encryption);
                    (200, serde_json::json!(state).to_string())
                }
                _ => (404, "not found".to_owned()),
            };
            // A caller that has gone away is no concern of ours.
            let _ = request.respond(Response::from_string(body).with_status_code(status));
        }
    });
    Ok(board)
}

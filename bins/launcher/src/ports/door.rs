//! What is behind the door: the launcher's state, the other members' notices, the `backup` container, Jolokia and the backend.

use std::{net::IpAddr, path::Path};

use axum::{
    Json, Router,
    extract::Request,
    http::{HeaderValue, StatusCode, header::AUTHORIZATION},
    routing::{any, get, post},
};

use ringwright_pod::{
    JOLOKIA_PORT, LauncherState, NOTICE_PATH, Notice, Role, SIDECAR_PORT, SNAPSHOTS_PATH, STATE_PATH, backup,
    data_directories, inner, mounts,
};
use ringwright_vocabulary::{Backend, HostId};

use super::relay::{relay, relay_order};
use crate::{
    addresses::Record,
    board::Board,
    config,
    pod::{self, Pod},
    snapshots, spool, volume,
};

/// The door adds the login that Jolokia was started with, so no edit of that Secret locks anybody out.
pub fn routes(pod: &Pod, board: Board, record: Record, login: HeaderValue) -> Router {
    let jolokia = any(async move |mut request: Request| {
        request.headers_mut().insert(AUTHORIZATION, login);
        relay(JOLOKIA_PORT, request).await
    });
    let (address, shared) = (pod.address, (board.clone(), record.clone(), config::spool(pod)));
    // A volume that hangs must not hold up the probe, which shares this thread.
    let state = async move || {
        let read = tokio::task::spawn_blocking(move || state(address, &shared.0, &shared.1, &shared.2)).await;
        read.map(Json).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
    };
    let notice = async move |Json(notice): Json<Notice>| {
        let agreed = tokio::task::spawn_blocking(move || hear(&notice, &board, &record)).await;
        agreed.ok().flatten().map(Json).ok_or(StatusCode::CONFLICT)
    };
    let directories = data_directories(&pod.config.cassandra_yaml);
    let snapshots = async move || {
        let read = tokio::task::spawn_blocking(move || snapshots::list(&directories)).await;
        read.map(Json).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
    };
    let routes = Router::new()
        .route(STATE_PATH, get(state))
        .route(SNAPSHOTS_PATH, get(snapshots))
        .route(NOTICE_PATH, post(notice))
        .route(backup::PATH, post(relay_order));
    let routes = routes.route("/jolokia/", jolokia.clone()).route("/jolokia/{*request}", jolokia);
    match pod.config.backend {
        Backend::Jolokia => routes,
        Backend::ManagementApi => routes.fallback(async |request| relay(inner::MANAGEMENT_API, request).await),
        Backend::Icarus => routes.fallback(async |request| relay(SIDECAR_PORT, request).await),
    }
}

fn state(address: IpAddr, board: &Board, record: &Record, spool: &Path) -> LauncherState {
    let mut state = board.read();
    state.log = spool::shipped(spool).map(Box::new);
    state.free_bytes = volume::free_bytes(Path::new(mounts::DATA));
    state.total_bytes = volume::total_bytes(Path::new(mounts::DATA));
    state.commit_log_free_bytes = volume::free_bytes(Path::new(mounts::COMMIT_LOG));
    state.next_encryption = pod::roster().map_or(state.encryption, |roster| roster.encryption);
    if state.started.is_none() {
        state.address_used_by = record.read().map(|addresses| addresses.users_of(address)).unwrap_or_default();
    }
    state
}

/// This member's host ID, once it has agreed and stored that.
fn hear(notice: &Notice, board: &Board, record: &Record) -> Option<HostId> {
    let state = board.read();
    let host = state.volume.role_in(&notice.cluster).and_then(Role::host).filter(|_| state.displaced().is_none())?;
    record.edit(|addresses| addresses.hear(notice)).ok()?.then_some(host)
}

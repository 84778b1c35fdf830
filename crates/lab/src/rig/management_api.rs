//! The part of the management API that starts and removes a simulated node, for pods that have no launcher.

use std::{collections::BTreeMap, sync::PoisonError};

use axum::{
    Json, Router,
    extract::{RawQuery, State},
    routing::{get, post},
};
use ringwright_planner::{observation::Peer, operation::Operation};
use serde_json::{Value, json};

use super::{cassandra::Node, jolokia::gossip_status};

pub fn routes(node: Node) -> Router {
    let features = json!({"cassandra_version": "5.0.9", "features": ["async_sstable_tasks", "async_flush_task"]});
    Router::new()
        .route("/api/v0/lifecycle/start", post(start))
        .route("/api/v1/ops/node/decommission", post(decommission))
        .route("/api/v0/metadata/endpoints", get(endpoints))
        .route("/api/v0/metadata/versions/features", get(Json(features)))
        // These cost the caller no time, which can only favour it.
        .route("/api/v0/probes/cluster", get("OK"))
        .route("/api/v0/ops/seeds/reload", post("[]"))
        .route("/api/v0/ops/auth/role", post(create_role))
        .route("/api/v0/ops/node/drain", post("OK"))
        .with_state(node)
}

async fn start(State(node): State<Node>) {
    node.cassandra.stir().start_ungated(&node.slot);
}

async fn create_role(State(node): State<Node>, RawQuery(query): RawQuery) -> &'static str {
    let mut role: BTreeMap<_, _> = form_urlencoded::parse(query.unwrap_or_default().as_bytes()).into_owned().collect();
    let login = role.remove("username").zip(role.remove("password"));
    node.cassandra.logins.lock().unwrap_or_else(PoisonError::into_inner).extend(login);
    "OK"
}

async fn decommission(State(node): State<Node>) -> String {
    node.cassandra.stir().begin(&node.slot, &Operation::Decommission { force: true }.into()).to_string()
}

async fn endpoints(State(node): State<Node>) -> Json<Value> {
    let nodes = node.cassandra.nodes();
    let own = nodes.sites.get(&node.slot).and_then(|site| site.disk.host);
    let entry = |peer: &Peer| {
        json!({
            "HOST_ID": peer.host, "DC": peer.datacenter, "ENDPOINT_IP": peer.address, "RPC_ADDRESS": peer.address,
            "STATUS": gossip_status(peer), "LOAD": "0.0",
            "IS_ALIVE": peer.alive.to_string(), "IS_LOCAL": (own == Some(peer.host)).to_string(),
        })
    };
    Json(json!({"entity": nodes.view(&node.slot).iter().flat_map(|ring| &ring.peers).map(entry).collect::<Value>()}))
}

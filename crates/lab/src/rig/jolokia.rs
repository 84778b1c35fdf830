//! The part of Jolokia that the operator uses.

use std::time::Duration;

use axum::{Json, Router, extract::State, routing::post};
use ringwright_planner::{
    Replication,
    observation::{Mode, Peer, PeerState},
    operation::{Operation, Scope},
    repair::TokenRange,
    step::Call,
};
use serde_json::{Value, json};

use super::cassandra::Node;

pub fn routes() -> Router<Node> {
    Router::new().route("/jolokia/", post(bulk))
}

async fn bulk(State(node): State<Node>, Json(requests): Json<Vec<Value>>) -> Json<Vec<Value>> {
    let mut replies = Vec::new();
    for request in requests {
        let value = match (request["attribute"].as_str(), request["operation"].as_str()) {
            (Some("NeverPurgeTombstones"), _) => keep_tombstones(&node, &request),
            (Some(attribute), _) => read(&node, attribute).ok_or_else(|| format!("no attribute {attribute}")),
            (_, None) => Ok(repair_pools(&node)),
            (_, Some(operation)) => execute(&node, operation, &request["arguments"]).await,
        };
        replies.push(value.map_or_else(
            |error| json!({"status": 500, "error": error}),
            |value| json!({"status": 200, "value": value}),
        ));
    }
    Json(replies)
}

fn keep_tombstones(node: &Node, request: &Value) -> Result<Value, String> {
    let (table, mut store) =
        (request["mbean"].as_str().and_then(|name| name.rsplit('=').next()), node.cassandra.store());
    match table.unwrap_or_default() {
        "rows" if request["value"] == true => _ = store.guarded.insert(node.slot.clone()),
        "rows" => _ = store.guarded.remove(&node.slot),
        staging => _ = store.tables.get(staging).ok_or("there is no such table")?,
    }
    (node.cassandra.on_command)();
    Ok(Value::Null)
}

/// The one search that the operator makes.
fn repair_pools(node: &Node) -> Value {
    let nodes = node.cassandra.nodes();
    let host = nodes.sites.get(&node.slot).and_then(|site| site.disk.host);
    let own = nodes.repairs.running.iter().filter(|session| Some(session.coordinator) == host);
    own.map(|session| format!("org.apache.cassandra.internal:type=Repair#{}", session.job)).collect()
}

fn read(node: &Node, attribute: &str) -> Option<Value> {
    let nodes = node.cassandra.nodes();
    let (status, ring) = (nodes.status(nodes.sites.get(&node.slot)?)?, nodes.view(&node.slot)?);
    let endpoint = |peer: &Peer| format!("{}:7000", peer.address);
    let endpoints = |chosen: fn(&&Peer) -> bool| ring.peers.iter().filter(chosen).map(endpoint).collect::<Value>();
    Some(match attribute {
        "OperationMode" => json!(match status.mode {
            Mode::JoiningFailed => "JOINING_FAILED".to_owned(),
            Mode::DecommissionFailed => "DECOMMISSION_FAILED".to_owned(),
            mode => format!("{mode:?}").to_uppercase(),
        }),
        "LocalHostId" => json!(status.host),
        "NativeTransportRunning" => json!(status.serving),
        "SchemaVersion" => json!(status.schema),
        "Decommissioning" => json!(status.decommissioning),
        "Count" => json!(status.load),
        "Value" => json!(nodes.process(&node.slot)?.pending_compactions),
        "CompactionSummary" => {
            json!(Vec::from_iter(status.cleaning.then_some("Cleanup(id, 1 / 2 bytes)@id(app, rows)")))
        }
        "SnapshotDetails" => nodes
            .sites
            .get(&node.slot)?
            .disk
            .snapshots
            .iter()
            .map(|tag| (tag.to_string(), json!({})))
            .collect::<serde_json::Map<_, _>>()
            .into(),
        "CurrentStreams" => {
            json!(Vec::from_iter(status.restoring_replicas.then(|| json!({"description": "Restore replica count"}))))
        }
        "RemovalStatusWithPort" if status.removal_awaits.is_empty() => json!("No token removals in process."),
        "RemovalStatusWithPort" => {
            let awaited: Vec<_> = status.removal_awaits.iter().map(|address| format!("/{address}:7000")).collect();
            json!(format!("Removing token (1). Waiting for replication confirmation from [{}].", awaited.join(",")))
        }
        "NonLocalStrategyKeyspaces" => json!(nodes.ring.keyspaces.keys().collect::<Vec<_>>()),
        "JoiningNodesWithPort" => endpoints(|peer| peer.state == PeerState::Joining),
        "LiveNodesWithPort" => endpoints(|peer| peer.alive),
        "EndpointWithPortToHostId" => ring
            .peers
            .iter()
            .filter(|peer| peer.owner || peer.state == PeerState::Joining)
            .map(|peer| (endpoint(peer), json!(peer.host)))
            .collect(),
        "AllEndpointStatesWithPort" => {
            let rack = |peer: &Peer| nodes.ring.entries.get(&peer.host).map_or("", |entry| &entry.slot.rack.name);
            json!(ring.peers.iter().map(|peer| gossip_entry(peer, rack(peer))).collect::<String>())
        }
        _ => return None,
    })
}

pub(super) fn gossip_status(peer: &Peer) -> String {
    match peer.state {
        PeerState::Joining => "BOOT".to_owned(),
        PeerState::Removed => "removed".to_owned(),
        state => format!("{state:?}").to_uppercase(),
    }
}

/// It has every line that Cassandra 5.0 prints, so that it costs as much to read.
fn gossip_entry(peer: &Peer, rack: &str) -> String {
    let (Peer { address, host, .. }, status) = (peer, gossip_status(peer));
    let datacenter = peer.datacenter.as_deref().unwrap_or_default();
    format!(
        "/{address}:7000\n  generation:1798182241\n  heartbeat:530\n  LOAD:529:144742.0\n  \
         SCHEMA:459:e7914732-a72d-3e1c-8570-63ce14318a68\n  DC:12:{datacenter}\n  RACK:14:{rack}\n  \
         RELEASE_VERSION:5:5.0.9\n  NET_VERSION:1:13\n  HOST_ID:2:{host}\n  RPC_READY:45:true\n  \
         INTERNAL_ADDRESS_AND_PORT:8:{address}:7000\n  NATIVE_ADDRESS_AND_PORT:3:{address}:9042\n  \
         STATUS_WITH_PORT:42:{status},-1329091247990467276\n  SSTABLE_VERSIONS:6:big-oa\n  TOKENS:41:<hidden>\n"
    )
}

async fn execute(node: &Node, operation: &str, arguments: &Value) -> Result<Value, String> {
    let command = |call: Call| {
        let job = node.cassandra.stir().begin(&node.slot, &call);
        (node.cassandra.on_command)();
        job
    };
    let run = |operation| command(Call::Run { operation, resume: None });
    let result = |job| node.cassandra.nodes().result(job).cloned();
    let finish = async |job| loop {
        match result(job) {
            Some(result) => return result,
            None => tokio::time::sleep(Duration::from_millis(2)).await,
        }
    };
    let text = |index: usize| arguments[index].as_str().unwrap_or_default();
    match operation.split('(').next().unwrap_or_default() {
        "decommission" => {
            finish(run(Operation::Decommission { force: arguments[0] == true })).await.map(|()| Value::Null)
        }
        "forceKeyspaceCleanup" => {
            finish(command(Call::RunEach(vec![Operation::Cleanup(Scope::new(text(1)))]))).await.map(|()| json!(0))
        }
        // The model has no memtables, and never skips a range.
        "forceKeyspaceFlush" | "truncate" => {
            (node.cassandra.on_command)();
            Ok(Value::Null)
        }
        "recover" | "bulkLoad" => {
            let mut store = node.cassandra.store();
            // As on a real node, what is out of order has no effect and succeeds.
            if operation.starts_with("recover") && !store.tables.is_empty() {
                store.replayed.insert(text(0).to_owned());
            } else if store.guarded.len() == node.cassandra.nodes().ring.size() {
                store.loaded.insert(text(0).to_owned());
            }
            (node.cassandra.on_command)();
            Ok(Value::Null)
        }
        // Nor has it caches.
        "invalidate" => Ok(Value::Null),
        "repairAsync" => {
            let list = |option: &str| arguments[1][option].as_str().unwrap_or_default().split_terminator(',');
            let range = |text: &str| {
                let (start, end) = text.split_once(':')?;
                Some(TokenRange(start.parse().ok()?, end.parse().ok()?))
            };
            let mut scope = Scope::new(text(0)).with_tables(list("columnFamilies"));
            scope.ranges = list("ranges").map(range).collect::<Option<_>>().ok_or("Invalid token")?;
            Ok(json!(run(Operation::Repair { scope, primary: false })))
        }
        "forceTerminateAllRepairSessions" => finish(command(Call::AbortRepairs)).await.map(|()| Value::Null),
        "removeNode" => {
            finish(run(Operation::RemoveNode(text(0).parse().map_err(|_| "no host ID")?))).await.map(|()| Value::Null)
        }
        "forceRemoveCompletion" => finish(run(Operation::ForceRemoveNode)).await.map(|()| Value::Null),
        "assassinateEndpoint" => {
            finish(run(Operation::Assassinate(text(0).parse().map_err(|_| "no address")?))).await.map(|()| Value::Null)
        }
        "rebuild" => finish(run(Operation::Rebuild { source: text(0).into(), keyspace: text(1).into() }))
            .await
            .map(|()| Value::Null),
        "upgradeSSTables" => finish(run(Operation::UpgradeSstables(Scope::new(text(0))))).await.map(|()| json!(0)),
        "takeSnapshot" => {
            finish(run(Operation::Snapshot { tag: text(0).into(), scopes: Vec::new() })).await.map(|()| Value::Null)
        }
        "clearSnapshot" => finish(run(Operation::ClearSnapshot { tag: text(0).into(), keyspaces: Vec::new() }))
            .await
            .map(|()| Value::Null),
        "getParentRepairStatus" => Ok(match result(arguments[0].as_u64().unwrap_or(0)) {
            None => json!(["IN_PROGRESS"]),
            Some(Ok(())) => json!(["COMPLETED"]),
            Some(Err(error)) => json!(["FAILED", error]),
        }),
        "getKeyspaceReplicationInfo" => match node.cassandra.nodes().ring.keyspaces.get(text(0)) {
            Some(Replication::Simple(factor)) => Ok(json!(format!("SimpleStrategy {{replication_factor={factor}}}"))),
            Some(factors) => Ok(json!(format!(
                "NetworkTopologyStrategy {{{}}}",
                factors.to_string().replace(':', "=").replace(',', ", ")
            ))),
            None => Err("no such keyspace".to_owned()),
        },
        _ => Err(format!("no operation {operation}")),
    }
}

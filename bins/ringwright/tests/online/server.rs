//! A stand-in for the API server.

use std::{
    path::{Path, PathBuf},
    process::Command,
    sync::{Arc, Mutex},
};

use axum::{
    Json, Router,
    http::{Method, StatusCode, Uri},
};
use serde_json::{Value, json};

use crate::BINARY;

const STATE: &str = include_str!("../../../../fixtures/formats/state-v1.json");
pub const HOST: &str = "00740cd7-e27d-497f-8765-2750939f9e60";

pub fn cluster(conditions: &[(&str, &str, &str, &str)]) -> Value {
    let condition = |(kind, status, reason, message): &(&str, &str, &str, &str)| json!({"type": kind, "status": status, "reason": reason, "message": message, "lastTransitionTime": "2026-01-01T00:00:00Z"});
    let member = json!({"pod": "shop-dc1-a-0", "datacenter": "dc1", "rack": "a", "state": "Normal", "hostId": HOST});
    json!({
        "apiVersion": "ringwright.dev/v1beta1",
        "kind": "CassandraCluster",
        "metadata": {"name": "shop", "namespace": "prod", "generation": 2},
        "spec": {"version": "5.0.9", "storage": {"size": "1Gi"}, "datacenters": [{"name": "dc1", "size": 1}]},
        "status": {"observedGeneration": 2, "members": [member], "conditions": conditions.iter().map(condition).collect::<Value>()},
    })
}

pub fn ready() -> Value {
    cluster(&[("Ready", "True", "Settled", "")])
}

/// The ledger of a real cluster, and one of its pods.
fn object(path: &str) -> Value {
    let state: Value = serde_json::from_str(STATE).expect("it is JSON");
    let marks =
        json!({"ringwright.dev/cluster": "shop", "ringwright.dev/datacenter": "dc1", "ringwright.dev/rack": "a"});
    let metadata = |name| json!({"name": name, "labels": marks, "annotations": marks});
    match path.rsplit('/').next().unwrap_or_default() {
        "shop-ledger" => {
            json!({"metadata": metadata("shop-ledger"), "data": {"ledger.json": state["clusters"][0]["ledger"].to_string()}})
        }
        "shop-management" => json!({"metadata": {}, "data": {"username": "bWU=", "password": "aHVudGVyMg=="}}),
        "pods" => {
            let volume = json!({"name": "ringwright-management", "secret": {"secretName": "shop-management"}});
            let spec = json!({"containers": [], "volumes": [volume]});
            json!({"metadata": {}, "items": [{"metadata": metadata("shop-dc1-a-0"), "spec": spec, "status": {"podIP": "127.0.0.1"}}]})
        }
        _ => json!({"metadata": {}, "items": []}),
    }
}

/// An API server with one cluster. It refuses every path that holds `forbidden`, and has no CRD to create tasks with.
pub struct Server {
    pub cluster: Arc<Mutex<Value>>,
    kubeconfig: PathBuf,
    _runtime: tokio::runtime::Runtime,
}

impl Server {
    pub fn start(cluster: Value, forbidden: &'static str) -> Self {
        let cluster = Arc::new(Mutex::new(cluster));
        let shared = Arc::clone(&cluster);
        let answer = async move |method: Method, uri: Uri| {
            let (path, cluster) = (uri.path(), shared.lock().expect("no test has failed").clone());
            let failure = |code: StatusCode, message: String, details: Value| {
                let status = json!({"kind": "Status", "status": "Failure", "code": code.as_u16(), "message": message, "details": details});
                (code, Json(status))
            };
            let name = path.split_once("/cassandraclusters").map(|(_, name)| name.trim_start_matches('/'));
            match name {
                None if method == Method::POST && path.ends_with("/cassandratasks") && !path.contains(forbidden) => {
                    failure(StatusCode::NOT_FOUND, "no such resource".to_owned(), json!({}))
                }
                _ if method != Method::GET || path.contains(forbidden) => {
                    failure(StatusCode::FORBIDDEN, format!("{forbidden} is forbidden"), json!({}))
                }
                _ if cluster.is_null() => failure(StatusCode::NOT_FOUND, "no such resource".to_owned(), json!({})),
                Some("") => (StatusCode::OK, Json(json!({"metadata": {}, "items": [cluster]}))),
                Some("shop") => (StatusCode::OK, Json(cluster)),
                Some(name) => failure(StatusCode::NOT_FOUND, "not found".to_owned(), json!({"name": name})),
                None => (StatusCode::OK, Json(object(path))),
            }
        };
        let runtime = tokio::runtime::Runtime::new().expect("a runtime");
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).expect("loopback is there");
        let address = listener.local_addr().expect("it is bound");
        runtime.spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());

        let kubeconfig = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("kubeconfig-{}", address.port()));
        let config = json!({
            "current-context": "absent",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": "prod"}}],
            "clusters": [{"name": "test", "cluster": {"server": format!("http://{address}")}}],
            "users": [{"name": "test", "user": {}}],
        });
        std::fs::write(&kubeconfig, config.to_string()).expect("the folder is writable");
        Self { cluster, kubeconfig, _runtime: runtime }
    }

    pub fn status(&self, args: &str) -> Command {
        self.command("status", args)
    }

    pub fn task(&self, args: &str) -> Command {
        self.command("task", args)
    }

    fn command(&self, name: &str, args: &str) -> Command {
        let mut command = Command::new(BINARY);
        command.args([name, "--context", "test", "--kubeconfig"]).arg(&self.kubeconfig);
        command.args(args.split_whitespace()).env_remove("HTTPS_PROXY").env_remove("https_proxy");
        command
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.kubeconfig);
    }
}

//! `status`, the kubectl plugin and completions, run as a user runs them, against an API server on loopback.

use std::{
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::{Arc, Mutex},
};

use axum::{
    Json, Router,
    http::{Method, StatusCode, Uri},
};
use serde_json::{Value, json};

const BINARY: &str = env!("CARGO_BIN_EXE_ringwright");
const STATE: &str = include_str!("../../../fixtures/formats/state-v1.json");
const HOST: &str = "5e4f2331-74e2-44ec-8487-24f579282b46";

fn cluster(conditions: &[(&str, &str, &str, &str)]) -> Value {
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

fn ready() -> Value {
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

/// An API server with one cluster. It refuses every path that holds `forbidden`.
struct Server {
    cluster: Arc<Mutex<Value>>,
    kubeconfig: PathBuf,
    _runtime: tokio::runtime::Runtime,
}

impl Server {
    fn start(cluster: Value, forbidden: &'static str) -> Self {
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

    fn status(&self, args: &str) -> Command {
        let mut command = Command::new(BINARY);
        command.args(["status", "--context", "test", "--kubeconfig"]).arg(&self.kubeconfig);
        command.args(args.split_whitespace()).env_remove("HTTPS_PROXY").env_remove("https_proxy");
        command
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.kubeconfig);
    }
}

/// The exit code, and all that was printed.
fn run(mut command: impl std::borrow::BorrowMut<Command>) -> (Option<i32>, String) {
    let output = command.borrow_mut().output().expect("it is built");
    (output.status.code(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into())
}

fn first_cluster(output: &str) -> Value {
    serde_json::from_str::<Value>(output).expect("it is JSON")["clusters"][0].take()
}

#[test]
fn whatever_is_forbidden_the_operators_report_is_shown_with_the_cause() {
    for forbidden in ["secrets", "/proxy", "pods", "configmaps"] {
        let (code, text) = run(Server::start(ready(), forbidden).status("shop"));
        assert_eq!(code, Some(0), "{text}");
        let row = text.lines().find(|line| line.contains(HOST)).unwrap_or_default();
        assert!(row.starts_with("??") && row.contains("Normal") && !text.contains("Down"), "{text}");
        assert!(text.contains("last report") && text.contains(&format!("{forbidden} is forbidden")), "{text}");
        assert!(!text.contains("hunter2"));
    }
}

#[test]
fn json_has_the_fields_of_the_manual_and_null_for_what_is_unknown() {
    let found = first_cluster(&run(Server::start(ready(), "secrets").status("-o json")).1);
    let manual = include_str!("../../../docs/status.md").split("```json").nth(1).and_then(|it| it.split("```").next());
    let manual = first_cluster(manual.expect("the manual has an example"));
    let fields = |value: &Value| value.as_object().expect("an object").keys().cloned().collect::<Vec<_>>();
    assert_eq!(fields(&found), fields(&manual));
    assert_eq!(fields(&found["nodes"][0]), fields(&manual["nodes"][0]));
    assert_eq!((&found["ready"], &found["nodes"][0]["hostId"]), (&json!(true), &json!(HOST)));
    assert!(found["streams"].is_null() && found["next"].is_null() && found["nodes"][0]["code"].is_null());
}

#[test]
fn an_older_generation_is_neither_ready_nor_blocked() {
    for mut edited in [ready(), cluster(&[("Blocked", "True", "ReplicationFactor", "keep more nodes")])] {
        edited["metadata"]["generation"] = json!(3);
        let (code, text) = run(Server::start(edited, "secrets").status(""));
        assert!(text.contains("not Ready (Pending)") && text.contains("yet to report on generation 3"), "{text}");
        assert!(code == Some(0) && !text.contains("keep more nodes"), "{text}");
    }
}

#[test]
fn a_block_is_shown_whole_and_its_text_stays_text() {
    let message = "keep \u{1b}[2J\u{9b}\u{202e}more nodes\nNow: or lower the replication";
    let mut blocked =
        cluster(&[("Ready", "False", "ReplicationFactor", ""), ("Blocked", "True", "ReplicationFactor", message)]);
    blocked["status"]["members"][0]["rack"] = json!("a\r\u{1b}]0;x\u{7}");
    let server = Server::start(blocked, "secrets");
    let [(code, text), (_, json)] = ["", "-o json"].map(|args| run(server.status(args)));
    assert_eq!(code, Some(1));
    assert!(text.contains("Blocked:   ReplicationFactor: keep \\u001b[2J"), "{text}");
    assert!(text.contains("\n           Now: or lower the replication"), "{text}");
    assert!([&text, &json].iter().all(|it| it.chars().all(|c| c == '\n' || (' '..='~').contains(&c))), "{text}{json}");
    assert_eq!(first_cluster(&json)["blocked"], json!([{"reason": "ReplicationFactor", "message": message}]));
}

#[test]
fn a_failure_names_its_cause() {
    let cases = [
        (ready(), "secrets", "shoe", 2, "there is no CassandraCluster shoe in namespace prod"),
        (ready(), "secrets", "../secrets/x", 2, "only lower-case letters"),
        (ready(), "cassandraclusters", "shop", 3, "cannot read the cluster: cassandraclusters is forbidden"),
        (Value::Null, "secrets", "shop", 3, "install Ringwright"),
        (Value::Null, "secrets", "-A", 3, "install Ringwright"),
    ];
    for (cluster, forbidden, args, code, cause) in cases {
        let found = run(Server::start(cluster, forbidden).status(args));
        assert!(found.0 == Some(code) && found.1.contains(cause), "{args}: {found:?}");
    }
}

#[test]
fn a_watch_outlasts_a_failure_prints_each_change_and_ends_with_its_reader() {
    let server = Server::start(ready(), "secrets");
    let change = |cluster| *server.cluster.lock().unwrap() = cluster;
    let mut watch = server.status("--watch -o json").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(watch.stdout.take().unwrap()).lines();
    let mut complaints = BufReader::new(watch.stderr.take().unwrap()).lines();
    assert_eq!(first_cluster(&lines.next().unwrap().unwrap())["ready"], true);
    change(Value::Null);
    assert!(complaints.next().unwrap().unwrap().contains("trying again"));
    change(cluster(&[("Progressing", "True", "Progressing", "dc1-a-1 is joining")]));
    assert_eq!(first_cluster(&lines.next().unwrap().unwrap())["step"], "dc1-a-1 is joining");
    drop(lines);
    change(ready());
    assert!(watch.wait().unwrap().success());
}

/// The binary under another name.
fn installed_as(name: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name).with_extension(std::env::consts::EXE_EXTENSION);
    let _ = std::fs::remove_file(&path);
    std::fs::hard_link(BINARY, &path).expect("both are in the target folder");
    path
}

#[test]
fn as_a_plugin_it_goes_by_kubectls_name() {
    let (_, help) = run(Command::new(installed_as("kubectl-ringwright")).args(["status", "--help"]));
    assert!(help.contains("Usage: kubectl ringwright status"), "{help}");
}

#[test]
fn kubectl_is_given_commands_flags_and_values_to_complete() {
    let completer = installed_as("kubectl_complete-ringwright");
    let cases = [
        ("st", "status\n:4\n"),
        ("status --w", "--watch\n:4\n"),
        ("status --watch -o ", "table\njson\n:4\n"),
        ("completions z", "zsh\n:4\n"),
        ("plan --to ", ":0\n"),
    ];
    for (words, expected) in cases {
        assert_eq!(run(Command::new(&completer).args(words.split(' '))), (Some(0), expected.to_owned()), "{words}");
    }
}

#[test]
fn every_shell_gets_a_script_that_knows_the_flags() {
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        let (code, script) = run(Command::new(BINARY).args(["completions", shell]));
        assert!(code == Some(0) && script.contains("all-namespaces"), "{shell}");
    }
}

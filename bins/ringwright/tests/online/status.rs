//! `ringwright status`.

use std::{
    io::{BufRead, BufReader},
    process::Stdio,
};

use serde_json::{Value, json};

use crate::{
    run,
    server::{HOST, Server, cluster, ready},
};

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
    let manual =
        include_str!("../../../../docs/status.md").split("```json").nth(1).and_then(|it| it.split("```").next());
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
        (ready(), "secrets", "../secrets/x", 2, "lower-case letters"),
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

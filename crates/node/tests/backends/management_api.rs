//! What is peculiar to the management API.

use ringwright_node::{Job, NodeError, Operation, Scope};
use ringwright_planner::{
    observation::{Mode, PeerState},
    repair::{Token, TokenRange},
};

use crate::{
    recordings::{
        Backend::{Jolokia, ManagementApi},
        tables,
    },
    stage::recorded,
};

const ENDPOINTS: &str = "/metadata/endpoints";

#[tokio::test]
async fn the_mode_is_inferred_from_gossip() {
    let (stage, client) = ManagementApi.healthy().await;
    stage.on("/streaminfo", 200, &["management-api/streams-leaving.json"]);
    for (name, mode, serving) in [("leaving", Mode::Leaving, true), ("left", Mode::Decommissioned, false)] {
        stage.on(ENDPOINTS, 200, &[&format!("management-api/endpoints-own-{name}.json")]);
        let status = client.status(&stage.node).await.unwrap();
        assert_eq!((status.mode, status.serving, status.decommissioning), (mode, serving, true));
    }
    stage.on(ENDPOINTS, 500, &["management-api/closed.txt"]);
    assert!(matches!(client.status(&stage.node).await, Err(NodeError::NotSent { .. })));
}

#[tokio::test]
async fn a_member_that_gossip_cannot_name_is_looked_up_over_cql_or_leaves_no_ring() {
    let (stage, client) = ManagementApi.healthy().await;
    stage.on(ENDPOINTS, 200, &["management-api/endpoints-unheard.json"]);
    assert!(matches!(client.ring(&stage.node).await, Err(NodeError::OutcomeUnknown { .. })));

    tables(&stage, "one-dead");
    stage.say("JSON address", 200, recorded("cql/gossip-one-dead.jsonl").lines().take(1));
    let peers = client.ring(&stage.node).await.unwrap().peers;
    let unheard = peers.iter().filter(|peer| peer.owner && !peer.alive && peer.state == PeerState::Other);
    assert_eq!((peers.len(), unheard.count()), (3, 2));
}

#[tokio::test]
async fn a_repair_that_ends_as_completed_may_have_failed() {
    let (stage, client) = ManagementApi.healthy().await;
    let repair = Operation::Repair { scope: Scope::new("shop"), primary: false };
    stage.on("PUT /api/v2/repairs", 202, &["management-api/repair-accepted.txt"]);
    stage.on("job_id=repair-1", 200, &["management-api/repair.json"]);
    assert_eq!(client.run(&stage.node, &repair).await, Ok(()));
    assert_eq!(stage.position(r#""full_repair":true"#), Some(0));

    stage.on("job_id=repair-1", 200, &["management-api/repair-failed.json"]);
    let outcome = client.run(&stage.node, &repair).await;
    assert!(matches!(&outcome, Err(NodeError::Refused { detail, .. }) if detail.contains("Endpoint not alive")));
    // The agent may miss the event that says so.
    stage.replace("\"ERROR\"", "\"NOTIFICATION\"");
    assert!(matches!(client.run(&stage.node, &repair).await, Err(NodeError::Refused { .. })));

    stage.on("PUT /api/v2/repairs", 202, &["management-api/repair-nothing-accepted.txt"]);
    assert_eq!(client.start(&stage.node, &repair).await, Ok(None));
}

#[tokio::test]
async fn a_segment_names_its_ranges_and_one_that_did_not_run_has_failed() {
    let mut scope = Scope::new("shop");
    scope.ranges = vec![TokenRange(Token(i64::MIN.into()), Token(5)), TokenRange(Token(7), Token(9))];
    let segment = Operation::Repair { scope, primary: false };
    let jolokia = [r#""ranges":"-9223372036854775808:5,7:9""#, r#""repairPaxos":"true""#, r#"Keyspaces":"false""#];
    let own = [r#""associated_tokens":[{"end":5,"start":-9223372036854775808},{"end":9,"start":7}]"#];
    for (backend, sent) in [(Jolokia("agent-2.3"), &jolokia[..]), (ManagementApi, &own)] {
        let (stage, client) = backend.healthy().await;
        stage.on("PUT /api/v2/repairs", 202, &["management-api/repair-nothing-accepted.txt"]);
        stage.say("repairAsync", 200, [r#"[{"status":200,"value":0}]"#]);
        let outcome = client.run(&stage.node, &segment).await;
        assert!(matches!(&outcome, Err(NodeError::Refused { detail, .. }) if detail.contains("nothing to repair")));
        assert!(sent.iter().all(|text| stage.position(text) == Some(0)), "{:?}", stage.script().asked);
    }
}

#[tokio::test]
async fn a_decommission_waits_for_earlier_jobs_and_is_not_sent_if_one_of_them_did_it() {
    let (stage, client) = ManagementApi.healthy().await;
    let decommission = Operation::Decommission { force: false };
    stage.on("job_id=550a71e6", 200, &["management-api/decommission-refused.json"]);
    let outcome = client.run(&stage.node, &decommission).await;
    assert!(matches!(&outcome, Err(NodeError::Refused { detail, .. }) if detail.contains("Not enough live nodes")));

    stage.script().asked.clear();
    stage.on("job_id=6605e9a0", 200, &["management-api/decommission-running.json", "management-api/flush.json"]);
    stage.on(ENDPOINTS, 200, &["management-api/endpoints-own-left.json"]);
    assert_eq!(client.start(&stage.node, &decommission).await, Ok(None));
    assert_eq!(stage.position("/decommission"), None);
    assert_eq!(stage.position(ENDPOINTS), Some(4), "after the truncation, the flush and two looks at it");
}

#[tokio::test]
async fn work_that_has_been_sent_is_never_reported_as_not_sent() {
    let (stage, client) = ManagementApi.healthy().await;
    stage.on("job_id=", 500, &["management-api/closed.txt"]);
    assert!(matches!(client.follow(&stage.node, &Job("j".into())).await, Err(NodeError::OutcomeUnknown { .. })));
    stage.say("/snapshots", 500, ["Query timed out after PT30S"]);
    let snapshot = Operation::Snapshot { tag: "t".into(), scopes: Vec::new() };
    assert!(matches!(client.run(&stage.node, &snapshot).await, Err(NodeError::OutcomeUnknown { .. })));
}

#[tokio::test]
async fn a_name_cannot_widen_the_work() {
    let (stage, client) = ManagementApi.healthy().await;
    for keyspace in ["", " ", "all", "Non_Local_Strategy"] {
        let outcome = client.run(&stage.node, &Operation::Compact(Scope::new(keyspace))).await;
        assert!(matches!(outcome, Err(NodeError::Unsupported { .. })), "{keyspace:?}");
    }
    stage.say("DELETE", 200, ["OK"]).on("GET /api/v0/ops/node/snapshots", 200, &["management-api/snapshots.json"]);
    let clear = Operation::ClearSnapshot { tag: "a&snapshotNames=".into(), keyspaces: vec!["shop".into()] };
    assert_eq!(client.run(&stage.node, &clear).await, Ok(()));
    assert_eq!(stage.position("?snapshotNames=a%26snapshotNames%3D&keyspaces=shop "), Some(0));
    assert_eq!(client.snapshots(&stage.node).await, Ok(vec!["s1".into()]));
}

#[tokio::test]
async fn the_default_role_is_made_only_where_nobody_has_made_a_role() {
    let fresh = recorded("management-api/roles-fresh.json");
    let secured = fresh.replace("}]", r#"},{"name":"superuser","super":true,"login":true}]"#);
    let made = recorded("management-api/roles-with-login.json");
    for (roles, creates) in [("[]", true), (&fresh, true), (&made, false), (&secured, false)] {
        let (stage, client) = ManagementApi.healthy().await;
        stage.say("GET /api/v0/ops/auth/role", 200, [roles]).say("POST /api/v0/ops/auth/role", 200, ["OK"]);
        assert_eq!(client.provide_default_role(&stage.node).await, Ok(()));
        assert_eq!(stage.position("username=cassandra&password=cassandra&").is_some(), creates, "{roles}");
    }
}

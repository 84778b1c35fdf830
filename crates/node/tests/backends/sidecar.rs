//! What is peculiar to Icarus, and to the CQL that fills its gaps.

use ringwright_node::{Http, NodeClient, NodeError, Operation, Scope, sidecar};
use ringwright_planner::{HostId, observation::Mode};
use serde_json::{Value, json};

use crate::{
    recordings::Backend::Icarus,
    stage::{Logins, PASSWORD, recorded},
};

#[tokio::test]
async fn modes_that_the_sidecar_does_not_know_are_read_from_its_complaint() {
    let (stage, client) = Icarus.healthy().await;
    for (name, status, mode, serving) in [
        ("joining", 200, Mode::Joining, false),
        ("decommissioned", 200, Mode::Decommissioned, false),
        ("decommission-failed", 500, Mode::DecommissionFailed, true),
        ("join-failed", 500, Mode::JoiningFailed, false),
    ] {
        stage.on("GET /status", status, &[&format!("icarus/status-{name}.json")]);
        let status = client.status(&stage.node).await.unwrap();
        assert_eq!((status.mode, status.serving), (mode, serving));
    }
}

#[tokio::test]
async fn a_running_decommission_is_followed_and_not_sent_again() {
    let (stage, client) = Icarus.healthy().await;
    stage.on("GET /operations?", 200, &["icarus/decommission-listed.json"]);
    stage.on("GET /operations/", 200, &["icarus/decommission-accepted.json", "icarus/decommission.json"]);
    assert!(client.status(&stage.node).await.unwrap().decommissioning);
    assert_eq!(client.run(&stage.node, &Operation::Decommission { force: true }).await, Ok(()));
    assert_eq!(stage.position("POST"), None);
}

#[tokio::test]
async fn a_shutdown_does_not_pass_for_a_heartbeat() {
    let (stage, client) = Icarus.healthy().await;
    Icarus.ring(&stage, "after-a-departure");
    stage.replace("NORMAL,-5553329254585762164", "shutdown,true");
    let peers = client.ring(&stage.node).await.unwrap().peers;
    let alive: Vec<_> = peers.iter().filter(|peer| peer.alive).map(|peer| peer.address).collect();
    assert_eq!((alive, peers.iter().filter(|peer| peer.owner).count()), (vec![stage.node.address], 2));
}

#[tokio::test]
async fn a_saved_host_has_been_replaced_only_if_a_live_member_has_all_its_tokens() {
    let rows = recorded("cql/peers-one-dead.jsonl");
    let twin = |address: &str| {
        let mut row: Value = serde_json::from_str(rows.lines().find(|row| row.contains(address)).unwrap()).unwrap();
        (row["peer"], row["host_id"]) = (json!("127.0.0.9"), json!(HostId::from_u128(9)));
        row
    };
    let (live, dead) = ("127.0.0.3", "127.0.0.2");
    let mut with_more = twin(live);
    with_more["tokens"].as_array_mut().unwrap().push(json!("1"));
    let owners = async |row: Value| {
        let (stage, client) = Icarus.healthy().await;
        Icarus.ring(&stage, "one-dead");
        stage.say("system.peers_v2", 200, [format!("{row}\n{rows}")]);
        client.ring(&stage.node).await.unwrap().peers.iter().filter(|peer| peer.owner).count()
    };
    assert_eq!(tokio::join!(owners(twin(live)), owners(twin(dead)), owners(with_more)), (3, 4, 4));
}

#[tokio::test]
async fn the_roles_are_repaired_by_reading_every_table_from_every_replica() {
    let (stage, client) = Icarus.healthy().await;
    let repair = Operation::Repair { scope: Scope::new("system_auth"), primary: false };
    stage.on("system_schema.tables", 200, &["cql/auth-tables.jsonl"]).say("FROM system_auth.", 200, ["{}"]);
    assert_eq!(client.run(&stage.node, &repair).await, Ok(()));
    let reads = stage.script().asked.iter().filter(|asked| asked.starts_with("CQL ALL SELECT JSON * FROM")).count();
    assert_eq!(reads, recorded("cql/auth-tables.jsonl").lines().count());

    stage.say("\"roles\"", 500, ["Cannot achieve consistency level ALL"]);
    assert!(matches!(client.run(&stage.node, &repair).await, Err(NodeError::Refused { .. })));
}

#[tokio::test]
async fn cql_works_before_the_superuser_exists_and_without_authentication() {
    for logins in [Logins::DefaultRoleOnly, Logins::NotNeeded] {
        let (stage, client) = Icarus.healthy().await;
        stage.script().logins = logins;
        assert_eq!(client.keyspaces(&stage.node).await.map(|keyspaces| keyspaces.len()), Ok(4));
    }
}

#[tokio::test]
async fn the_default_roles_connection_is_given_up_once_it_loses_its_rights() {
    let (stage, client) = Icarus.healthy().await;
    stage.script().logins = Logins::DefaultRoleOnly;
    client.keyspaces(&stage.node).await.unwrap();
    stage.script().logins = Logins::Superuser;
    stage.say("system_schema.keyspaces", 500, ["User cassandra has no SELECT permission"]);
    assert!(client.keyspaces(&stage.node).await.is_err());
    assert_eq!(stage.script().connections.len(), 2, "it asks again, as the superuser");
}

#[tokio::test]
async fn a_wrong_password_is_named_as_such_and_not_printed() {
    let (stage, client) = Icarus.healthy().await;
    stage.script().logins = Logins::Nobody;
    for error in [client.status(&stage.node).await.err(), client.ring(&stage.node).await.err()] {
        let text = error.unwrap().to_string();
        assert!(text.contains("CQL login as superuser") && !text.contains(PASSWORD), "{text}");
    }
}

#[tokio::test]
async fn without_cql_the_owners_are_known_but_none_is_alive() {
    let (stage, with_cql) = Icarus.healthy().await;
    stage.script().logins = Logins::Uncheckable;
    let alone = Box::new(sidecar::Icarus::new(Http::new().unwrap()).with_port(stage.http_port));
    for client in [with_cql, alone as Box<dyn NodeClient>] {
        let peers = client.ring(&stage.node).await.unwrap().peers;
        assert_eq!(peers.iter().map(|peer| (peer.owner, peer.alive)).collect::<Vec<_>>(), [(true, false); 3]);
        assert_eq!(client.confirm(&stage.node, Icarus.host().parse().unwrap()).await, Ok(()));
    }
}

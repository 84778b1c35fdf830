//! The Jolokia backend against replies that a real agent gave.

use std::{
    collections::VecDeque,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    sync::{Arc, Mutex},
};

use axum::{Router, routing::post};
use ringwright_node::{Http, NodeClient, NodeError, Operation, Scope, Target, jolokia::Jolokia};
use ringwright_planner::{
    Replication,
    observation::{Mode, PeerState},
};

macro_rules! recorded {
    ($name:literal) => {
        include_str!(concat!("../../../../fixtures/jolokia/", $name, ".json"))
    };
}

/// An agent that gives these replies in turn.
async fn agent_at(address: IpAddr, replies: &[&str]) -> std::io::Result<(Jolokia, Target)> {
    let queue = Arc::new(Mutex::new(replies.iter().map(|reply| reply.to_string()).collect::<VecDeque<_>>()));
    let next = async move || queue.lock().ok().and_then(|mut queue| queue.pop_front()).unwrap_or_default();
    let listener = tokio::net::TcpListener::bind((address, 0)).await?;
    let port = listener.local_addr()?.port();
    tokio::spawn(axum::serve(listener, Router::new().route("/jolokia/", post(next))).into_future());
    Ok((Jolokia::new(Http::new().map_err(std::io::Error::other)?).with_port(port), Target::new(address)))
}

async fn agent(replies: &[&str]) -> (Jolokia, Target) {
    agent_at(Ipv4Addr::LOCALHOST.into(), replies).await.expect("loopback is there")
}

#[tokio::test]
async fn it_reads_the_status_and_the_keyspaces() {
    let (jolokia, node) = agent(&[recorded!("status"), recorded!("keyspaces"), recorded!("replication")]).await;
    let status = jolokia.status(&node).await.unwrap();
    assert_eq!(
        (status.mode, status.serving, status.load, status.decommissioning),
        (Mode::Normal, true, Some(154_632), false)
    );
    assert_eq!(status.host, "c1cbfc6d-e672-45cf-990c-dedb678b6c45".parse().ok());
    let keyspaces = jolokia.keyspaces(&node).await.unwrap();
    assert_eq!(
        (&keyspaces["system_auth"], &keyspaces["system_traces"]),
        (&Replication::per_datacenter([("dc1", 2)]), &Replication::Simple(2))
    );
}

#[tokio::test]
async fn a_stream_plan_with_no_session_is_no_work() {
    let mut replies: serde_json::Value = serde_json::from_str(recorded!("status")).unwrap();
    let empty = recorded!("stream-with-no-session");
    for (plan, is_at_work) in
        [(empty.to_owned(), false), (empty.replace(r#"totalRxBytes":"0"#, r#"totalRxBytes":"9"#), true)]
    {
        replies[8]["value"] = serde_json::from_str(&format!("[{plan}]")).unwrap();
        let (jolokia, node) = agent(&[&replies.to_string()]).await;
        assert_eq!(jolokia.status(&node).await.unwrap().restoring_replicas, is_at_work);
    }
}

#[tokio::test]
async fn a_departed_node_is_in_the_ring_as_left_and_owns_nothing() {
    let (jolokia, node) = agent(&[recorded!("ring-after-a-departure")]).await;
    let peers: Vec<_> = jolokia.ring(&node).await.unwrap().peers.iter().map(|peer| (peer.state, peer.owner)).collect();
    assert_eq!(peers, [(PeerState::Normal, true), (PeerState::Normal, true), (PeerState::Left, false)]);
}

#[tokio::test]
async fn a_ring_with_an_unreadable_owner_is_no_ring_at_all() {
    let no_address = recorded!("ring-after-a-departure").replacen("\"10.244.0.14:7000\":", "\"\":", 1);
    let empty =
        r#"[{"status":200,"value":[]},{"status":200,"value":{}},{"status":200,"value":[]},{"status":200,"value":""}]"#;
    for reply in [&no_address, empty, "[]", "<html>"] {
        let (jolokia, node) = agent(&[reply]).await;
        assert!(matches!(jolokia.ring(&node).await, Err(NodeError::OutcomeUnknown { .. })), "{reply}");
    }
}

#[tokio::test]
async fn an_empty_or_new_mode_is_unknown() {
    for mode in ["\"\"", "\"HIBERNATING\"", "null"] {
        let (jolokia, node) = agent(&[&recorded!("status").replace("\"NORMAL\"", mode)]).await;
        assert_eq!(jolokia.status(&node).await.unwrap().mode, Mode::Unknown);
    }
}

#[tokio::test]
async fn a_failure_inside_a_successful_reply_is_a_failure() {
    let repair = [r#"[{"status":200,"value":7}]"#, r#"[{"status":200,"value":["FAILED","Endpoint not alive"]}]"#];
    let done = r#"[{"status":200,"value":null}]"#;
    let cases: [(&[&str], _, _); 3] = [
        (&[done, recorded!("decommission-refused")], Operation::Decommission { force: false }, "Not enough live nodes"),
        (&[done, r#"[{"status":200,"value":1}]"#], Operation::Cleanup(Scope::new("shop")), "was aborted"),
        (&repair, Operation::Repair { scope: Scope::new("shop"), primary: false }, "Endpoint not alive"),
    ];
    for (replies, operation, expected) in cases {
        let (jolokia, node) = agent(replies).await;
        let outcome = jolokia.run(&node, &operation).await;
        assert!(matches!(&outcome, Err(NodeError::Refused { detail, .. }) if detail.contains(expected)), "{outcome:?}");
    }
}

#[tokio::test]
async fn an_ipv6_node_is_reached_and_its_long_addresses_are_read() {
    let ring = recorded!("ring-after-a-departure").replace("10.244.0.13:7000", "[fd00:0:0:0:0:0:0:7]:7000");
    let (jolokia, node) =
        agent_at(Ipv6Addr::LOCALHOST.into(), &[&ring]).await.expect("this test needs IPv6 on loopback");
    let peers = jolokia.ring(&node).await.unwrap().peers;
    assert!(peers.iter().any(|peer| peer.address == "fd00::7".parse::<IpAddr>().unwrap()
        && peer.alive
        && peer.state == PeerState::Normal));
}

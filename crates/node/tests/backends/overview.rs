//! Streams, tokens and ownership, which are read only for people.

use std::{collections::BTreeMap, net::IpAddr};

use ringwright_node::NodeError;
use ringwright_planner::overview::{Holding, Transfer};

use crate::recordings::Backend::{self, Icarus, ManagementApi};

const JOLOKIA: Backend = Backend::Jolokia("agent-2.3");

fn holding<'a>(all: &'a BTreeMap<IpAddr, Holding>, address: &str) -> (Option<&'a str>, Option<u64>, Option<usize>) {
    let holding = &all[&address.parse().expect("an address")];
    (holding.rack.as_deref(), holding.load, holding.tokens)
}

/// Each one's operation, and the bytes received, to receive, sent and to send.
fn counts(transfers: &[Transfer]) -> Vec<(&str, [u64; 4])> {
    transfers.iter().map(|it| (&*it.operation, [it.received, it.to_receive, it.sent, it.to_send])).collect()
}

#[tokio::test]
async fn jolokia_tells_tokens_and_ownership() {
    let (stage, client) = JOLOKIA.healthy().await;
    stage.on("TokenToEndpoint", 200, &["jolokia/holdings.json"]).on("Ownership", 200, &["jolokia/ownership.json"]);
    let holdings = client.holdings(&stage.node).await.unwrap();
    assert_eq!((holdings.len(), holding(&holdings, "10.244.0.29")), (4, (Some("b"), Some(160_270), Some(8))));
    let shares = client.ownership(&stage.node, Some("a\"b".into())).await.unwrap();
    assert_eq!(shares.into_values().collect::<Vec<_>>(), [0.529412, 1.0, 1.0, 0.470588]);
    assert!(stage.position(r#""arguments":["a\"b"]"#).is_some());
}

#[tokio::test]
async fn the_management_api_tells_tokens_and_each_session_of_a_stream() {
    let (stage, client) = ManagementApi.healthy().await;
    ManagementApi.ring(&stage, "joining");
    assert_eq!(holding(&client.holdings(&stage.node).await.unwrap(), "127.0.0.3"), (Some("a"), Some(31_698), Some(4)));
    assert!(matches!(client.ownership(&stage.node, None).await, Err(NodeError::Unsupported { .. })));

    assert_eq!(client.transfers(&stage.node).await.unwrap(), []);
    stage.on("/streaminfo", 200, &["management-api/streams-leaving.json"]);
    let transfers = client.transfers(&stage.node).await.unwrap();
    assert_eq!(counts(&transfers), [("Unbootstrap", [0, 0, 0, 9972]), ("Unbootstrap", [0; 4])]);
    assert_eq!(transfers[0].plan, transfers[1].plan);
    stage.replace("9972", "many");
    assert!(matches!(client.transfers(&stage.node).await, Err(NodeError::OutcomeUnknown { .. })));
}

#[tokio::test]
async fn beside_icarus_the_tables_tell_tokens() {
    let (stage, client) = Icarus.healthy().await;
    stage.on("JSON rack", 200, &["cql/racks.jsonl"]).on("JSON tokens FROM", 200, &["cql/tokens.jsonl"]);
    stage.on("JSON tokens, peer", 200, &["cql/tokens-of-peers.jsonl"]).replace("10.244.0.28", "127.0.0.1");
    let holdings = client.holdings(&stage.node).await.unwrap();
    assert_eq!(holding(&holdings, "127.0.0.1"), (Some("a"), Some(191_441), Some(8)));
    assert_eq!((holdings.len(), holding(&holdings, "10.244.0.29")), (4, (Some("b"), Some(160_270), Some(8))));
}

#[tokio::test]
async fn jolokia_and_the_tables_tell_two_ends_of_the_same_stream() {
    let ((joiner, jolokia), (sender, icarus)) = (JOLOKIA.healthy().await, Icarus.healthy().await);
    joiner.on("maxDepth", 200, &["jolokia/streams-joining.json"]);
    sender.on("system_views.streaming", 200, &["cql/streams.jsonl"]);
    let received = jolokia.transfers(&joiner.node).await.unwrap();
    let sent = icarus.transfers(&sender.node).await.unwrap();
    assert_eq!(counts(&received), [("Bootstrap", [9_518_457, 26_898_105, 0, 0])]);
    assert_eq!(counts(&sent), [("Bootstrap", [0, 0, 10_451_235, 26_898_105])]);
    assert_eq!(received[0].plan, sent[0].plan);
}

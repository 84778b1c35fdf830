//! What every backend has to do alike.

use std::{
    net::{IpAddr, Ipv6Addr},
    time::Duration,
};

use ringwright_node::{NodeError, Operation, OperationKind, Response, Scope};
use ringwright_planner::{
    HostId, Replication,
    observation::{Mode, PeerState},
};

use crate::{
    recordings::Backend,
    stage::{PASSWORD, Stage},
};

macro_rules! suite {
    ($($check:ident),* $(,)?) => {
        suite!(@for jolokia_1, Backend::Jolokia("agent-1.7"), $($check)*);
        suite!(@for jolokia_2, Backend::Jolokia("agent-2.3"), $($check)*);
        suite!(@for management_api, Backend::ManagementApi, $($check)*);
        suite!(@for icarus, Backend::Icarus, $($check)*);
    };
    (@for $module:ident, $backend:expr, $($check:ident)*) => {
        mod $module {
            use super::Backend;
            $(#[tokio::test]
            async fn $check() {
                super::$check($backend).await;
            })*
        }
    };
}

suite![
    it_reads_the_status_over_kept_connections,
    it_lists_the_replicated_keyspaces,
    only_the_right_host_is_confirmed,
    a_joiner_and_a_leaver_own_nothing_but_a_dead_member_does,
    a_ring_with_an_unreadable_owner_is_no_ring,
    nonsense_is_never_an_answer,
    a_reply_that_is_too_large_is_dropped,
    a_cleanup_flushes_first_and_its_failure_is_one,
    a_decommission_first_forgets_what_was_streamed,
    a_forgotten_job_has_an_unknown_outcome,
    a_snapshot_without_a_name_is_never_sent,
    it_refuses_exactly_the_work_that_it_does_not_claim,
    a_closed_port_means_not_sent,
    ipv6_is_reached_and_read,
];

async fn it_reads_the_status_over_kept_connections(backend: Backend) {
    let (stage, client) = backend.healthy().await;
    for _ in 0..10 {
        let status = client.status(&stage.node).await.expect("a status");
        assert_eq!((status.mode, status.serving, status.host), (Mode::Normal, true, backend.host().parse().ok()));
        assert_eq!(status.schema.as_deref(), Some("7db63c93-2dfd-321c-a8a2-026a19354081"));
        assert!(status.load > Some(10_000) && !(status.decommissioning || status.cleaning || status.maintaining));
    }
    let script = stage.script();
    assert!(script.connections.len() <= 5, "{} connections", script.connections.len());
    assert_eq!(script.authorized, matches!(backend, Backend::Jolokia(_)), "only Jolokia may be given the password");
    assert!(script.asked.iter().all(|request| !request.contains(PASSWORD)));
}

async fn it_lists_the_replicated_keyspaces(backend: Backend) {
    let (stage, client) = backend.healthy().await;
    let expected = [
        ("shop", Replication::per_datacenter([("dc1", 2)])),
        ("system_auth", Replication::Simple(1)),
        ("system_distributed", Replication::Simple(3)),
        ("system_traces", Replication::Simple(2)),
    ];
    assert_eq!(client.keyspaces(&stage.node).await, Ok(expected.map(|(name, how)| (name.into(), how)).into()));
    assert!(client.capabilities().keyspaces);
}

async fn only_the_right_host_is_confirmed(backend: Backend) {
    let (stage, client) = backend.healthy().await;
    assert_eq!(client.confirm(&stage.node, backend.host().parse().expect("an ID")).await, Ok(()));
    assert!(matches!(client.confirm(&stage.node, HostId::from_u128(1)).await, Err(NodeError::Refused { .. })));
}

async fn a_joiner_and_a_leaver_own_nothing_but_a_dead_member_does(backend: Backend) {
    let member = (PeerState::Normal, true, true);
    for (situation, odd_one) in [
        ("joining", (PeerState::Joining, false, true)),
        ("one-dead", (PeerState::Normal, true, false)),
        ("after-a-departure", (PeerState::Left, false, false)),
    ] {
        let (stage, client) = backend.healthy().await;
        backend.ring(&stage, situation);
        let peers = client.ring(&stage.node).await.expect("a ring").peers;
        let seen = peers.iter().map(|peer| (peer.state, peer.owner, peer.alive && peer.state != PeerState::Left));
        let (members, others): (Vec<_>, Vec<_>) = seen.partition(|peer| *peer == member);
        assert_eq!((members.len(), others), (2, vec![odd_one]), "{situation}");
        assert!(peers.iter().all(|peer| peer.datacenter.as_deref() == Some("dc1")));
    }
}

async fn a_ring_with_an_unreadable_owner_is_no_ring(backend: Backend) {
    for (from, to) in [("127.0.0.2", "nowhere"), ("5f0c0bcd-", "")] {
        let (stage, client) = backend.healthy().await;
        backend.ring(&stage, "joining");
        stage.replace(from, to);
        let ring = client.ring(&stage.node).await;
        assert!(matches!(ring, Err(NodeError::OutcomeUnknown { .. })), "without {from}: {ring:?}");
    }
}

async fn nonsense_is_never_an_answer(backend: Backend) {
    for reply in ["", "[]", "{}", "null", "<html>", r#"{"entity":[],"topology":[]}"#] {
        let stage = Stage::new().await;
        stage.say("", 200, [reply]);
        let (client, node) = (backend.client(&stage), &stage.node);
        assert!(client.ring(node).await.is_err() && client.keyspaces(node).await.is_err(), "{reply}");
        assert!(!client.status(node).await.is_ok_and(|status| status.mode != Mode::Unknown), "{reply}");
        assert!(client.run(node, &Operation::Flush(Scope::new("shop"))).await.is_err(), "{reply}");
    }
}

async fn a_reply_that_is_too_large_is_dropped(backend: Backend) {
    let stage = Stage::new().await;
    stage.say("", 200, [" ".repeat(Response::MAX_BYTES + 1)]);
    let ring = backend.client(&stage).ring(&stage.node).await;
    assert!(
        matches!(&ring, Err(NodeError::OutcomeUnknown { detail, .. }) if detail.contains("over 16 MiB")),
        "{ring:?}"
    );
}

async fn a_cleanup_flushes_first_and_its_failure_is_one(backend: Backend) {
    let (stage, client) = backend.healthy().await;
    let cleanup = Operation::Cleanup(Scope::new("shop").with_tables(["orders"]));
    assert_eq!(client.run(&stage.node, &cleanup).await, Ok(()));
    let (flush, clean) = (stage.position("lush").expect("a flush"), stage.position("leanup").expect("a cleanup"));
    assert!(flush < clean && stage.script().asked[clean].contains(r#"["orders"]"#));

    backend.fail_cleanups(&stage);
    let outcome = client.run(&stage.node, &cleanup).await;
    assert!(
        matches!(&outcome, Err(NodeError::Refused { detail, .. }) if detail.contains("does not exist")),
        "{outcome:?}"
    );
}

async fn a_decommission_first_forgets_what_was_streamed(backend: Backend) {
    let (stage, client) = backend.healthy().await;
    let decommission = Operation::Decommission { force: false };
    assert_eq!(client.run(&stage.node, &decommission).await, Ok(()));
    let sent = stage.position("decommission").expect("a decommission");
    let asked = stage.script().asked.clone();
    let forgets =
        |request: &String| request.to_lowercase().contains("truncate") && request.contains("transferred_ranges");
    assert!(asked[..sent].iter().any(forgets), "{asked:#?}");
    assert!(["[false]", "force=false", r#""force":false"#].iter().any(|unforced| asked[sent].contains(unforced)));

    stage.script().asked.clear();
    stage.say("transferred_ranges_v2", 500, ["some hosts are down"]);
    assert!(client.run(&stage.node, &decommission).await.is_err());
    assert_eq!(stage.position("decommission"), None);
}

async fn a_forgotten_job_has_an_unknown_outcome(backend: Backend) {
    let (stage, client) = backend.healthy().await;
    let job = backend.forget(&stage);
    // Jolokia gives a repair some time to appear.
    let hurry = async {
        while stage.position("99").is_none() {
            tokio::task::yield_now().await;
        }
        tokio::time::pause();
        tokio::time::advance(Duration::from_secs(26)).await;
        tokio::time::resume();
    };
    let (outcome, ()) = tokio::join!(client.follow(&stage.node, &job), hurry);
    assert!(matches!(&outcome, Err(NodeError::OutcomeUnknown { detail, .. }) if detail.contains("no longer knows")));
}

async fn a_snapshot_without_a_name_is_never_sent(backend: Backend) {
    let (stage, client) = backend.healthy().await;
    for operation in [
        Operation::ClearSnapshot { tag: "".into(), keyspaces: Vec::new() },
        Operation::Snapshot { tag: "".into(), scopes: Vec::new() },
    ] {
        let outcome = client.run(&stage.node, &operation).await;
        assert!(matches!(outcome, Err(NodeError::NotSent { .. } | NodeError::Unsupported { .. })), "{outcome:?}");
    }
    assert_eq!(stage.script().asked, [""; 0]);
}

async fn it_refuses_exactly_the_work_that_it_does_not_claim(backend: Backend) {
    let scope = || Scope::new("shop");
    let operations = [
        Operation::Decommission { force: false },
        Operation::RemoveNode(HostId::from_u128(1)),
        Operation::Assassinate([127, 0, 0, 9].into()),
        Operation::Cleanup(scope()),
        Operation::Repair { scope: scope(), primary: true },
        Operation::Rebuild { source: "dc2".into(), keyspace: "shop".into() },
        Operation::UpgradeSstables(scope()),
        Operation::Flush(scope()),
        Operation::Compact(scope()),
        Operation::GarbageCollect(scope()),
        Operation::Scrub(scope()),
        Operation::Verify(scope()),
        Operation::Snapshot { tag: "t".into(), scopes: Vec::new() },
        Operation::ClearSnapshot { tag: "t".into(), keyspaces: Vec::new() },
    ];
    assert_eq!(operations.each_ref().map(Operation::kind), OperationKind::ALL);
    for operation in operations {
        let stage = Stage::new().await;
        let client = backend.client(&stage);
        let claimed = client.capabilities().operations.contains(&operation.kind());
        let outcome = client.run(&stage.node, &operation).await;
        assert_eq!(matches!(outcome, Err(NodeError::Unsupported { .. })), !claimed, "{operation:?}: {outcome:?}");
        assert_eq!(stage.script().asked.is_empty(), !claimed, "{operation:?}");
    }
}

async fn a_closed_port_means_not_sent(backend: Backend) {
    let mut stage = Stage::new().await;
    // Bound, so that nothing else can listen there.
    let closed = tokio::net::TcpSocket::new_v4().expect("a socket");
    closed.bind((stage.node.address, 0).into()).expect("a port");
    stage.http_port = closed.local_addr().expect("it is bound").port();
    stage.cql_port = stage.http_port;
    let (client, node) = (backend.client(&stage), &stage.node);
    let work = client.run(node, &Operation::Decommission { force: false }).await;
    for error in [client.status(node).await.err(), client.ring(node).await.err(), work.err()] {
        assert!(matches!(error, Some(NodeError::NotSent { .. })), "{error:?}");
        assert!(!format!("{error:?} {node:?}").contains(PASSWORD));
    }
}

async fn ipv6_is_reached_and_read(backend: Backend) {
    let stage = Stage::at(Ipv6Addr::LOCALHOST.into()).await;
    backend.ring(&stage, "joining");
    // Java does not compress.
    for last in 1..=3 {
        stage.replace(&format!("127.0.0.{last}:7000"), &format!("[0:0:0:0:0:0:0:{last}]:7000"));
        stage.replace(&format!("127.0.0.{last}"), &format!("0:0:0:0:0:0:0:{last}"));
    }
    let ring = backend.client(&stage).ring(&stage.node).await.expect("a ring");
    let mut alive: Vec<_> = ring.peers.iter().filter(|peer| peer.alive).map(|peer| peer.address).collect();
    alive.sort();
    assert_eq!(alive, [1, 2, 3].map(|last| IpAddr::from(Ipv6Addr::from_bits(last))));
}

//! What the launcher changes in a node that it runs alone on loopback, before any peer or client can reach it.

use std::net::{IpAddr, Ipv4Addr};

use ringwright_planner::{Name, SYSTEM_KEYSPACES};
use ringwright_pod::{CQL_PORT, FirstRole, Founder, INTERNODE_PORT};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{
    DEFAULT_ROLE, literal,
    peers::{local, select},
    wire::Connection,
};
use crate::{Credentials, NodeError, Target, Tcp};

/// In 2021. Cassandra dates its own keyspaces to the start of 2020 at the latest, and any ALTER comes after this. The
/// time of the plan is added, so that it wins over an abandoned one on the same volume.
const FOUNDED_AT: u64 = 1_610_000_000_000_000;

/// A connection to a node that asks for a certificate, and for no login.
pub struct Alone(Connection, IpAddr);

#[derive(Deserialize, Serialize)]
struct PeerRow {
    peer: IpAddr,
    peer_port: u16,
    host_id: Option<Name>,
    data_center: Option<Name>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

impl PeerRow {
    fn deletion(&self) -> String {
        format!("DELETE FROM system.peers_v2 WHERE peer = '{}' AND peer_port = {}", self.peer, self.peer_port)
    }
}

#[derive(Deserialize)]
struct OlderRow {
    peer: IpAddr,
}

impl Alone {
    /// Connects to `port` of `node`.
    ///
    /// # Errors
    /// Here and below, if the node does not answer or refuses. Each change can be made again.
    pub async fn open(node: &Target, port: u16) -> Result<Self, NodeError> {
        Ok(Self(Connection::open(&Tcp::new(port), node, &Credentials::new("", "")).await?, node.address))
    }

    async fn execute(&mut self, statements: impl IntoIterator<Item = String>) -> Result<(), NodeError> {
        for text in statements {
            self.0.query(&local(&text), None).await?;
        }
        Ok(())
    }

    /// Makes the superuser, and the default role as one that cannot log in. Cassandra then never makes its own.
    pub async fn make_first_roles(&mut self, first: &FirstRole) -> Result<(), NodeError> {
        self.execute(first_roles(first)).await
    }

    /// Makes the node `own`, in the ring of `founders`. That takes effect at its next start.
    pub async fn join_founders(&mut self, own: &Founder, founders: &[Founder]) -> Result<(), NodeError> {
        let earlier: Vec<PeerRow> = select(&mut self.0, self.1, "SELECT JSON * FROM system.peers_v2").await?;
        self.execute(earlier.iter().map(PeerRow::deletion)).await?;
        self.execute(ring_of(own, founders)).await
    }

    /// Takes every address of the original's ring out of the node, and gives it another cluster name.
    pub async fn separate(&mut self, cluster_name: &str, datacenters: &[Name]) -> Result<(), NodeError> {
        let rows = select(&mut self.0, self.1, "SELECT JSON * FROM system.peers_v2").await?;
        // Cassandra would fill an empty table of peers from this older one. A node outside the ring cannot truncate.
        let older: Vec<OlderRow> = select(&mut self.0, self.1, "SELECT JSON peer FROM system.peers").await?;
        self.execute(older.iter().map(|row| format!("DELETE FROM system.peers WHERE peer = '{}'", row.peer))).await?;
        self.execute(moved_to_loopback(rows, datacenters)).await?;
        self.execute([format!("UPDATE system.local SET cluster_name = {} WHERE key = 'local'", literal(cluster_name))])
            .await
    }
}

/// The statements for the default role and then for the superuser, who may have the same name.
pub(super) fn first_roles(first: &FirstRole) -> [String; 2] {
    let default = json!({"role": DEFAULT_ROLE, "is_superuser": false, "can_login": false});
    let superuser = json!({"role": first.role, "is_superuser": true, "can_login": true, "salted_hash": first.hash});
    [default, superuser].map(|row| insert("system_auth.roles", &row))
}

fn insert(table: &str, row: &Value) -> String {
    format!("INSERT INTO {table} JSON {}", literal(&row.to_string()))
}

/// What a node would have stored, had it been in the ring of `founders` all along.
fn ring_of(own: &Founder, founders: &[Founder]) -> Vec<String> {
    let tokens = |founder: &Founder| founder.tokens.iter().map(i64::to_string).collect::<Vec<_>>();
    let peers = founders.iter().filter(|peer| peer.host != own.host).map(|peer| {
        let row = json!({
            "peer": peer.address, "peer_port": INTERNODE_PORT, "native_address": peer.address, "native_port": CQL_PORT,
            "host_id": peer.host, "data_center": peer.slot.rack.datacenter, "rack": peer.slot.rack.name, "tokens": tokens(peer),
        });
        insert("system.peers_v2", &row)
    });
    let local =
        insert("system.local", &json!({"key": "local", "host_id": own.host, "tokens": tokens(own)})) + " DEFAULT UNSET";
    let factors = founders.iter().map(|founder| &founder.slot.rack.datacenter);
    let replication = Founder::system_replication(founders);
    let mut options: Map<_, _> =
        factors.map(|name| (name.to_string(), json!(replication.factor(name).to_string()))).collect();
    options.insert("class".to_owned(), json!("org.apache.cassandra.locator.NetworkTopologyStrategy"));
    // An ALTER would refuse datacenters that the node has not met, and give each founder a schema of its own.
    let keyspaces = SYSTEM_KEYSPACES.map(|name| {
        let row = json!({"keyspace_name": name, "durable_writes": true, "replication": options});
        format!("{} USING TIMESTAMP {}", insert("system_schema.keyspaces", &row), FOUNDED_AT + own.planned.0)
    });
    peers.chain([local]).chain(keyspaces).collect()
}

/// A peer keeps its tokens, at an address where nothing answers, until it announces its new one. Without its row, the
/// first node to start would take the whole ring for its own.
fn moved_to_loopback(rows: Vec<PeerRow>, datacenters: &[Name]) -> Vec<String> {
    let (moved, due): (Vec<_>, Vec<_>) = rows.into_iter().partition(|row| row.peer.is_loopback());
    let all = (Ipv4Addr::new(127, 1, 0, 1).to_bits()..).map(|bits| IpAddr::from(Ipv4Addr::from_bits(bits)));
    let mut unused = all.filter(|address| moved.iter().all(|row| row.peer != *address));
    let mut statements = Vec::new();
    for mut row in due {
        let deletion = row.deletion();
        let is_copied = row.data_center.as_ref().is_some_and(|name| datacenters.contains(name));
        if is_copied
            && moved.iter().all(|other| other.host_id != row.host_id)
            && let Some(address) = unused.next()
        {
            row.peer = address;
            row.rest.retain(|column, _| !column.starts_with("preferred_"));
            row.rest.insert("native_address".to_owned(), json!(address));
            statements.push(insert("system.peers_v2", &json!(row)));
        }
        statements.push(deletion);
    }
    statements
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_address_of_the_original_is_left_and_a_second_try_adds_no_host_twice() {
        let row = |peer: &str, host: &str, datacenter: &str| {
            json!({"peer": peer, "peer_port": 7000, "host_id": host, "data_center": datacenter, "tokens": ["1"],
                "native_address": peer, "preferred_ip": peer})
        };
        let rows = [
            row("127.1.0.1", "a", "it's"),
            row("10.0.0.1", "a", "it's"),
            row("10.0.0.2", "b", "it's"),
            row("10.0.0.3", "c", "theirs"),
        ];
        let statements = moved_to_loopback(serde_json::from_value(json!(rows)).unwrap(), &["it's".into()]);
        let (inserts, deletions): (Vec<_>, Vec<_>) = statements.iter().partition(|text| text.starts_with("INSERT"));
        let [only] = inserts[..] else { panic!("{inserts:?}") };
        assert!(only.contains(r#""peer":"127.1.0.2""#) && only.contains("it''s") && !only.contains("10.0."), "{only}");
        assert_eq!(deletions.len(), 3);
    }
}

//! The server's only view of the ring, and of the node itself: the gossip table.

use std::net::IpAddr;

use ringwright_planner::{
    HostId, Name,
    observation::{Mode, NodeStatus, Peer, PeerState, Ring},
    overview::Holding,
};
use serde::Deserialize;

use crate::text;

/// Every value is text, and gossip may lack any key.
#[derive(Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub(super) struct Endpoint {
    endpoint_ip: IpAddr,
    host_id: Option<HostId>,
    status_with_port: Option<String>,
    status: Option<String>,
    dc: Option<Name>,
    rack: Option<Name>,
    tokens: Option<String>,
    schema: Option<Name>,
    load: Option<String>,
    rpc_ready: Option<String>,
    is_alive: Option<String>,
    is_local: Option<String>,
}

impl Endpoint {
    fn status(&self) -> Option<&str> {
        self.status_with_port.as_deref().or(self.status.as_deref())
    }

    pub(super) fn holding(self) -> (IpAddr, Holding) {
        let mut holding = Holding::default();
        holding.rack = self.rack;
        holding.load = self.load.as_deref().and_then(text::load);
        holding.tokens = self.tokens.map(|tokens| tokens.split_terminator(',').count());
        (self.endpoint_ip, holding)
    }
}

fn is_true(flag: Option<&String>) -> bool {
    flag.is_some_and(|flag| flag == "true")
}

pub(super) fn status(endpoints: &[Endpoint]) -> Option<NodeStatus> {
    let own = endpoints.iter().find(|endpoint| is_true(endpoint.is_local.as_ref()))?;
    let mut status = NodeStatus::default();
    status.mode = match own.status().and_then(|status| status.split(',').next()) {
        None | Some("hibernate") => Mode::Starting,
        // The agent answers only after the bootstrap has ended, so this one has not ended well. Inside Cassandra 5.0.9
        // it does not answer even then.
        Some("BOOT" | "BOOT_REPLACE") => Mode::JoiningFailed,
        Some("NORMAL") => Mode::Normal,
        Some("LEAVING") => Mode::Leaving,
        // A node announces this once its data has been handed over.
        Some("LEFT") => Mode::Decommissioned,
        Some("MOVING") => Mode::Moving,
        Some("shutdown") => Mode::Draining,
        Some(_) => Mode::Unknown,
    };
    status.host = own.host_id;
    status.serving = is_true(own.rpc_ready.as_ref()) && !matches!(status.mode, Mode::Decommissioned | Mode::Draining);
    status.schema.clone_from(&own.schema);
    status.load = own.load.as_deref().and_then(text::load);
    Some(status)
}

/// A member that is starting, or has not been heard from since the viewer started, has no status. Nor has a newcomer.
/// Gossip cannot tell which of them owns tokens, so then there is no ring at all.
pub(super) fn ring(endpoints: &[Endpoint]) -> Result<Ring, String> {
    if !endpoints.iter().any(|endpoint| is_true(endpoint.is_local.as_ref())) {
        return Err("it is not in its own ring".to_owned());
    }
    let peer = |endpoint: &Endpoint| {
        let address = endpoint.endpoint_ip;
        let (Some(host), Some(status)) = (endpoint.host_id, endpoint.status()) else {
            return Err(format!("its ring does not tell whether {address} is a member"));
        };
        let state = text::peer_state(status);
        let owner = !matches!(state, PeerState::Joining | PeerState::Left | PeerState::Removed);
        let alive = is_true(endpoint.is_alive.as_ref());
        Ok(Peer::new(host, address, state, owner, alive).in_datacenter(endpoint.dc.clone()))
    };
    // An address that was assassinated where nothing was known of it.
    let is_nobody = |endpoint: &Endpoint| {
        endpoint.host_id.is_none() && endpoint.status().map(text::peer_state) == Some(PeerState::Left)
    };
    endpoints.iter().filter(|endpoint| !is_nobody(endpoint)).map(peer).collect::<Result<_, _>>().map(text::ring)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_address_with_no_host_is_passed_over_only_if_it_has_left() -> Result<(), serde_json::Error> {
        let host = HostId::from_u128(1);
        let own = json!({"ENDPOINT_IP": "127.0.0.1", "HOST_ID": host, "STATUS": "NORMAL,1", "IS_LOCAL": "true"});
        for (status, peers) in [("LEFT,5,1798190731000", Some(1)), ("NORMAL,5", None)] {
            let other = json!({"ENDPOINT_IP": "127.0.0.2", "STATUS": status});
            let endpoints: Vec<Endpoint> = serde_json::from_value(json!([own, other]))?;
            assert_eq!(ring(&endpoints).ok().map(|ring| ring.peers.len()), peers, "{status}");
        }
        Ok(())
    }
}

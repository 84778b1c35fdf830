//! The address that the node gives to clients, where those may be outside Kubernetes.

use std::net::ToSocketAddrs;

use ringwright_pod::{CQL_PORT, Roster, WORKER_VARIABLE};
use ringwright_vocabulary::{ExposeType, Name, Slot};

use crate::pod::Pod;

/// There is none for a pod that is not exposed. The error is why Cassandra has to wait.
pub fn address(pod: &Pod, roster: &Roster) -> Result<Option<Name>, &'static str> {
    let Some(expose) = pod.config.expose else { return Ok(None) };
    if !roster.authentication {
        return Err("clients outside Kubernetes could connect, and passwords are not turned on yet");
    }
    if expose == ExposeType::HostPort {
        return std::env::var(WORKER_VARIABLE).map(|it| Some(it.into())).map_err(|_| "the worker's address is unknown");
    }
    let is_own = |Slot { rack, ordinal }: &Slot| {
        (&*rack.datacenter, &*rack.name) == (&pod.config.datacenter, &pod.config.rack)
            && pod.name.ends_with(&format!("-{ordinal}"))
    };
    let (_, address) =
        roster.balancers.iter().find(|(slot, _)| is_own(slot)).ok_or("its load balancer has no address yet")?;
    // Cassandra would exit, and a new load balancer's name takes minutes to resolve.
    (&**address, CQL_PORT).to_socket_addrs().map_err(|_| "the name of its load balancer does not resolve yet")?;
    Ok(Some(address.clone()))
}

#[cfg(test)]
mod tests {
    use ringwright_pod::NodeConfig;
    use ringwright_vocabulary::RackId;
    use serde_json::json;

    use super::*;

    #[test]
    fn an_exposed_node_waits_for_passwords_and_for_its_own_address() {
        let (datacenter, rack, expose) = ("dc1".to_owned(), "a".to_owned(), Some(ExposeType::LoadBalancer));
        let pod = Pod {
            name: "shop-dc1-a-11".into(),
            ..Pod::with(NodeConfig { datacenter, rack, expose, ..NodeConfig::default() })
        };
        let empty = json!({"version": 1, "seeds": [], "addresses": [], "reserved": [], "retired": []});
        let mut roster: Roster = serde_json::from_value(empty).unwrap();
        assert!(address(&pod, &roster).unwrap_err().contains("passwords"));
        roster.authentication = true;
        let entry = |rack, ordinal, address: &str| (RackId::new("dc1", rack).slot(ordinal), address.into());
        roster.balancers = vec![entry("a", 1, "192.0.2.1"), entry("b", 11, "192.0.2.2")];
        assert!(address(&pod, &roster).unwrap_err().contains("no address"));
        roster.balancers.push(entry("a", 11, "192.0.2.3"));
        assert_eq!(address(&pod, &roster), Ok(Some("192.0.2.3".into())));
        assert_eq!(address(&Pod::with(NodeConfig::default()), &roster), Ok(None));
    }
}

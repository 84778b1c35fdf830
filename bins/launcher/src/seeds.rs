//! The nodes that Cassandra contacts first.

use std::{
    net::{IpAddr, ToSocketAddrs},
    time::{Duration, Instant},
};

use anyhow::Result;
use ringwright_planner::launch::{Roster, Start};

use crate::{
    config::seed,
    pod::{self, Pod},
};

/// Longer than cluster DNS remembers an old answer.
const DNS_PATIENCE: Duration = Duration::from_secs(40);
const LOOKUP_PAUSE: Duration = Duration::from_secs(1);

fn resolve(name: &str) -> impl Iterator<Item = IpAddr> + use<> {
    (name, 0).to_socket_addrs().into_iter().flatten().map(|socket| socket.ip())
}

/// Never the node itself: an empty seed takes tokens, and streams nothing.
fn others(own: IpAddr, known: &[IpAddr], names: &[String]) -> Vec<String> {
    let all = known.iter().copied().chain(names.iter().flat_map(|name| resolve(name)));
    all.filter(|address| *address != own && address.is_ipv4() == own.is_ipv4()).map(seed).collect()
}

/// The seeds, or why there are none yet. The launcher has been waiting `since` then.
pub fn find(pod: &Pod, start: &Start, roster: &Roster, since: Instant) -> Result<Result<Vec<String>, &'static str>> {
    let own = seed(pod.address);
    let mut names = match start {
        Start::Found { .. } => return Ok(Ok(vec![own])),
        Start::Join { seeds, .. } | Start::Replace { seeds, .. } => {
            let seeds = others(pod.address, seeds, &roster.extra_seeds);
            if seeds.is_empty() {
                std::thread::sleep(LOOKUP_PAUSE);
                return Ok(Err("none of spec.extraSeeds resolves to another node"));
            }
            return Ok(Ok(seeds));
        }
        _ => pod::seed_names()?,
    };
    // Cassandra looks its seeds up once. If each can be found before it looks, then of any two seeds that start
    // together, one finds the other.
    if let Some(name) = names.iter().find(|name| name.split('.').next() == Some(&pod.name)) {
        if !resolve(name).any(|address| address == pod.address) && since.elapsed() < DNS_PATIENCE {
            return Ok(Err("the pod's DNS name does not point here yet"));
        }
        names.push(own);
    } else if names.is_empty() {
        names.push(own);
    }
    names.extend(others(pod.address, &[], &roster.extra_seeds));
    Ok(Ok(names))
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_extra_seed_is_resolved_and_is_never_the_node_itself() {
        let names = ["localhost".to_owned(), "127.0.0.2".to_owned()];
        assert_eq!(super::others([127, 0, 0, 2].into(), &[], &names)[0], "127.0.0.1:7000");
        assert_eq!(super::others([127, 0, 0, 1].into(), &[], &names), ["127.0.0.2:7000"]);
    }
}

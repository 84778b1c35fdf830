//! The nodes that Cassandra contacts first.

use std::{
    net::{IpAddr, ToSocketAddrs},
    time::{Duration, Instant},
};

use anyhow::Result;
use ringwright_pod::{Roster, Start};

use crate::{
    config::seed,
    pod::{self, Pod},
};

/// Longer than cluster DNS remembers an old answer.
const DNS_PATIENCE: Duration = Duration::from_secs(40);
const LOOKUP_PAUSE: Duration = Duration::from_secs(1);

pub fn resolve(name: &str) -> Vec<IpAddr> {
    let settings = std::fs::read_to_string("/etc/resolv.conf").unwrap_or_default();
    let lookup = |name: String| Some((name, 0).to_socket_addrs().ok()?.map(|socket| socket.ip()).collect());
    spellings(name, &settings).find_map(lookup).unwrap_or_default()
}

/// Unlike glibc, musl does not search for a name with at least `ndots` dots, and many pods lower that to 1 or 2.
fn spellings<'a>(name: &'a str, settings: &'a str) -> impl Iterator<Item = String> + 'a {
    let domains = settings.lines().filter_map(|line| line.strip_prefix("search")).flat_map(str::split_whitespace);
    std::iter::once(name.to_owned())
        .chain(domains.map(move |domain| format!("{name}.{}.", domain.trim_end_matches('.'))))
}

pub fn is_peer(own: IpAddr, other: IpAddr) -> bool {
    other != own && other.is_ipv4() == own.is_ipv4()
}

/// Never the node itself: an empty seed takes tokens, and streams nothing.
fn others(own: IpAddr, known: &[IpAddr], names: &[String]) -> Vec<String> {
    let all = known.iter().copied().chain(names.iter().flat_map(|name| resolve(name)));
    all.filter(|address| is_peer(own, *address)).map(seed).collect()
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
        if !resolve(name).contains(&pod.address) && since.elapsed() < DNS_PATIENCE {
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
    fn a_name_is_also_tried_in_each_search_domain() {
        let settings = "nameserver 10.96.0.10\nsearch svc.cluster.local cluster.local.\noptions ndots:1\n";
        assert!(super::spellings("a.b", settings).eq(["a.b", "a.b.svc.cluster.local.", "a.b.cluster.local."]));
    }

    #[test]
    fn an_extra_seed_is_resolved_and_is_never_the_node_itself() {
        let names = ["localhost".to_owned(), "127.0.0.2".to_owned()];
        assert_eq!(super::others([127, 0, 0, 2].into(), &[], &names)[0], "127.0.0.1:7000");
        assert_eq!(super::others([127, 0, 0, 1].into(), &[], &names), ["127.0.0.2:7000"]);
    }
}

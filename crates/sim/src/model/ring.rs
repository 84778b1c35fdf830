//! Tokens, replicas and who really has which data.
//!
//! Data is followed at fixed probe keys. For each, the model knows the replicas, which of them lack the data, and
//! which former replicas still hold an outdated copy.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
    sync::Arc,
};

use ringwright_planner::{
    HostId, Keyspaces, Name, RackId, Replication, SYSTEM_AUTH, Slot, Timestamp,
    observation::{Peer, PeerState, Ring},
    repair::{Owner, Token, TokenRange},
};

const TOKENS_PER_NODE: usize = 4;
const PROBES: u64 = 24;

/// What gossip says about a host.
#[derive(Clone, Debug)]
pub struct Entry {
    pub slot: Slot,
    pub address: IpAddr,
    pub state: PeerState,
    pub alive: bool,
    /// When it was last heard from.
    pub heard: Timestamp,
}

impl Entry {
    pub fn is_owner(&self) -> bool {
        matches!(self.state, PeerState::Normal | PeerState::Leaving)
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Placement {
    /// The replicas of each probe.
    pub replicas: Vec<Vec<HostId>>,
    /// Replicas that never received the data.
    pub missing: BTreeSet<(usize, HostId)>,
    /// Former replicas that have not been cleaned up.
    pub outdated: BTreeSet<(HostId, usize)>,
    /// Replicas that a change of replication has made, and that no repair has reached.
    pub blank: BTreeSet<(usize, HostId)>,
}

/// How data follows a change of replicas.
#[derive(Clone, Copy)]
enum Transfer {
    /// A topology change streams it from the replica that gives the range up.
    Streamed,
    /// An `ALTER KEYSPACE` moves nothing.
    Nothing,
}

#[derive(Clone, Debug, Default)]
pub struct TokenRing {
    pub entries: BTreeMap<HostId, Entry>,
    pub keyspaces: Arc<Keyspaces>,
    pub(crate) placements: BTreeMap<Name, Placement>,
    tokens: Vec<(u64, HostId, RackId)>,
    /// How many tokens a node takes, if not the model's usual few.
    pub(crate) tokens_per_node: Option<usize>,
    racks: BTreeMap<RackId, usize>,
    /// Keyspaces in which a range went back to a node that still had its outdated copy.
    pub(crate) resurrected: BTreeSet<Name>,
    /// Keyspaces that a departure has left with fewer replicas than they ask for.
    pub(crate) thinned: BTreeSet<Name>,
}

pub(crate) fn is_users(keyspace: &str) -> bool {
    !matches!(keyspace, SYSTEM_AUTH | "system_distributed" | "system_traces")
}

fn probe_key(probe: u64) -> u64 {
    1 + probe * (u64::MAX / PROBES)
}

/// The model's keys, as Murmur3's tokens.
fn token(key: u64) -> Token {
    Token(i128::from(key) + i128::from(i64::MIN))
}

pub(crate) fn probes() -> impl Iterator<Item = (usize, Token)> {
    (0..PROBES).map(|probe| (probe as usize, token(probe_key(probe))))
}

impl TokenRing {
    pub fn owners(&self) -> impl Iterator<Item = (HostId, &Entry)> {
        self.entries.iter().filter(|(_, entry)| entry.is_owner()).map(|(host, entry)| (*host, entry))
    }

    pub fn nodes_in(&self, datacenter: &Name) -> usize {
        self.racks.iter().filter(|(rack, _)| rack.datacenter == *datacenter).map(|(_, nodes)| nodes).sum()
    }

    pub fn size(&self) -> usize {
        self.racks.values().sum()
    }

    pub(super) fn gossip(&self, removing: &BTreeSet<HostId>) -> Ring {
        self.entries
            .iter()
            .map(|(host, entry)| {
                let state = if removing.contains(host) { PeerState::Other } else { entry.state };
                Peer::new(*host, entry.address, state, entry.is_owner(), entry.alive)
                    .in_datacenter(Some(entry.slot.rack.datacenter.clone()))
            })
            .collect()
    }

    /// Gives `host` its tokens without moving data. [`Self::define`] has to follow.
    pub(crate) fn seat(&mut self, host: HostId, rack: &RackId, random: &mut fastrand::Rng) {
        *self.racks.entry(rack.clone()).or_default() += 1;
        for token in std::iter::repeat_with(|| random.u64(..)).take(self.tokens_per_node.unwrap_or(TOKENS_PER_NODE)) {
            self.tokens.insert(self.tokens.partition_point(|(other, ..)| *other < token), (token, host, rack.clone()));
        }
    }

    /// Creates or alters a keyspace, and lets its owner repair and clean it.
    pub(crate) fn define(&mut self, name: Name, replication: Replication) {
        // Nothing of value is kept in the other system keyspaces.
        if is_users(&name) || &*name == SYSTEM_AUTH {
            let replicas = self.probe(&replication);
            self.placements.insert(name.clone(), Placement { replicas, ..Placement::default() });
        }
        Arc::make_mut(&mut self.keyspaces).insert(name, replication);
    }

    pub(crate) fn alter(&mut self, keyspace: Name, replication: Replication) {
        Arc::make_mut(&mut self.keyspaces).insert(keyspace, replication);
        self.reassign(Transfer::Nothing);
    }

    pub(crate) fn join(&mut self, host: HostId, rack: &RackId, random: &mut fastrand::Rng) {
        self.seat(host, rack, random);
        self.reassign(Transfer::Streamed);
    }

    /// Takes the tokens of `host` away, and returns the racks that its users' data went to.
    pub(crate) fn leave(&mut self, host: HostId, rack: &RackId) -> BTreeSet<RackId> {
        // In a large ring a node may hold no probe, but it always holds the ranges that end at its tokens.
        let own: Vec<u64> =
            self.tokens.iter().filter(|(_, owner, _)| *owner == host).map(|(token, ..)| *token).collect();
        let samples = |ring: &Self| -> Vec<Vec<HostId>> {
            let users = ring.keyspaces.iter().filter(|(name, _)| is_users(name));
            users.flat_map(|(_, replication)| own.iter().map(|token| ring.replicas(replication, *token))).collect()
        };
        let before = samples(self);
        self.tokens.retain(|(_, owner, _)| *owner != host);
        self.racks.entry(rack.clone()).and_modify(|nodes| *nodes -= 1);
        self.racks.retain(|_, nodes| *nodes > 0);
        self.reassign(Transfer::Streamed);
        let after = samples(self);
        let gainers = before.iter().zip(&after).flat_map(|(old, new)| new.iter().filter(|host| !old.contains(host)));
        gainers.filter_map(|host| Some(self.entries.get(host)?.slot.rack.clone())).collect()
    }

    pub(crate) fn clean_up(&mut self, host: HostId, keyspace: &Name) {
        if let Some(placement) = self.placements.get_mut(keyspace) {
            placement.outdated.retain(|(other, _)| *other != host);
        }
    }

    /// Gives the tokens of `dead` to `heir`. Its copies come from one replica each, so they count as incomplete.
    pub(crate) fn inherit(&mut self, dead: HostId, heir: HostId) {
        self.tokens.iter_mut().filter(|(_, owner, _)| *owner == dead).for_each(|(_, owner, _)| *owner = heir);
        for (name, Placement { replicas, missing, outdated, .. }) in &mut self.placements {
            outdated.retain(|(host, _)| *host != dead);
            for (probe, replicas) in replicas.iter_mut().enumerate().filter(|(_, replicas)| replicas.contains(&dead)) {
                replicas.iter_mut().filter(|host| **host == dead).for_each(|host| *host = heir);
                missing.remove(&(probe, dead));
                let has_source = replicas.iter().any(|host| *host != heir && !missing.contains(&(probe, *host)));
                missing.extend((is_users(name) && has_source).then_some((probe, heir)));
            }
        }
    }

    /// Takes the tokens of `dead` away. What is copied in its place counts as incomplete.
    pub(crate) fn remove(&mut self, dead: HostId, rack: &RackId) {
        let (before, thinned) = (self.placements.clone(), self.thinned.clone());
        self.leave(dead, rack);
        self.thinned = thinned;
        for (name, Placement { replicas, missing, .. }) in &mut self.placements {
            for (probe, (old, new)) in before[name].replicas.iter().zip(&*replicas).enumerate() {
                let has_source = old.iter().any(|host| *host != dead && !missing.contains(&(probe, *host)));
                for &gainer in new.iter().filter(|host| !old.contains(host)) {
                    missing.remove(&(probe, gainer));
                    missing.extend((is_users(name) && has_source).then_some((probe, gainer)));
                }
            }
        }
    }

    /// A disk that is gone brings nothing back.
    pub(crate) fn forget_disk(&mut self, host: HostId) {
        self.placements.values_mut().for_each(|placement| placement.outdated.retain(|(other, _)| *other != host));
    }

    /// The other replicas of each range of a user's keyspace that `host` holds.
    pub(crate) fn partners(&self, host: HostId) -> impl Iterator<Item = Vec<HostId>> {
        let users = self.placements.iter().filter(|(name, _)| is_users(name));
        let shared = users.flat_map(|(_, placement)| &placement.replicas).filter(move |all| all.contains(&host));
        shared.map(move |all| all.iter().copied().filter(|other| *other != host).collect())
    }

    /// Whether `host` has a range, of any keyspace with several replicas, that no living node has.
    pub(crate) fn lacks_source(&self, host: HostId) -> bool {
        let is_alive = |host: &HostId| self.entries.get(host).is_some_and(|entry| entry.alive);
        let mut ranges =
            self.keyspaces.values().flat_map(|one| self.tokens.iter().map(|(token, ..)| self.replicas(one, *token)));
        ranges.any(|replicas| replicas.len() > 1 && replicas.contains(&host) && !replicas.iter().any(is_alive))
    }

    pub(crate) fn rebuild(&mut self, host: HostId, keyspace: &Name, source: &Name) {
        let Some(Placement { replicas, missing, .. }) = self.placements.get_mut(keyspace) else { return };
        for (probe, replicas) in replicas.iter().enumerate() {
            let is_there = |other| self.entries.get(other).is_some_and(|entry| entry.slot.rack.datacenter == *source);
            if replicas.iter().any(|other| is_there(other) && !missing.contains(&(probe, *other))) {
                missing.remove(&(probe, host));
            }
        }
    }

    /// Repairs the ranges of `keyspace` that `host` holds.
    pub(crate) fn repair(&mut self, host: HostId, keyspace: &str) {
        let all = self.placements.get(keyspace).map(|placement| placement.replicas.clone()).unwrap_or_default();
        for (probe, replicas) in all.into_iter().enumerate().filter(|(_, replicas)| replicas.contains(&host)) {
            self.repair_probe(keyspace, probe, &replicas.into_iter().collect());
        }
    }

    /// Gives those of a probe's replicas that took part what any of them has.
    pub(crate) fn repair_probe(&mut self, keyspace: &str, probe: usize, hosts: &BTreeSet<HostId>) {
        let Some(Placement { replicas, missing, blank, .. }) = self.placements.get_mut(keyspace) else { return };
        let is_left_out = |(other, host): &(usize, HostId)| *other != probe || !hosts.contains(host);
        blank.retain(is_left_out);
        if replicas[probe].iter().any(|host| hosts.contains(host) && !missing.contains(&(probe, *host))) {
            missing.retain(is_left_out);
        }
    }

    pub(crate) fn token_owners(&self) -> Vec<Owner> {
        let mut all = BTreeMap::new();
        for (key, host, rack) in &self.tokens {
            let owner =
                all.entry(*host).or_insert_with(|| Owner { host: *host, rack: rack.clone(), tokens: Vec::new() });
            owner.tokens.push(token(*key));
        }
        all.into_values().collect()
    }

    /// Cassandra refuses a range that reaches over a token.
    pub(crate) fn replicas_of(&self, keyspace: &Name, range: TokenRange) -> Result<Vec<HostId>, &'static str> {
        let next = self.tokens.get(self.tokens.partition_point(|(key, ..)| token(*key) <= range.0));
        if range.0 >= range.1 || next.is_some_and(|(key, ..)| token(*key) < range.1) {
            return Err("Requested range intersects a local range but is not fully contained in one");
        }
        let key = u64::try_from(range.1.0 - token(0).0).map_err(|_| "Invalid token")?;
        Ok(self.replicas(self.keyspaces.get(keyspace).ok_or("Keyspace does not exist")?, key))
    }

    fn probe(&self, replication: &Replication) -> Vec<Vec<HostId>> {
        (0..PROBES).map(|probe| self.replicas(replication, probe_key(probe))).collect()
    }

    fn reassign(&mut self, transfer: Transfer) {
        for (name, mut placement) in std::mem::take(&mut self.placements) {
            let after = self.keyspaces.get(&name).map(|replication| self.probe(replication)).unwrap_or_default();
            for (probe, (old, new)) in
                placement.replicas.iter().zip(&after).enumerate().filter(|(_, (old, new))| old != new)
            {
                let mut source_lacks = false;
                for &loser in old.iter().filter(|host| !new.contains(host)) {
                    source_lacks |= placement.missing.remove(&(probe, loser));
                    placement.outdated.insert((loser, probe));
                    placement.blank.remove(&(probe, loser));
                }
                for &gainer in new.iter().filter(|host| !old.contains(host)) {
                    placement.blank.extend(matches!(transfer, Transfer::Nothing).then_some((probe, gainer)));
                    if source_lacks || matches!(transfer, Transfer::Nothing) {
                        placement.missing.insert((probe, gainer));
                    }
                    if placement.outdated.remove(&(gainer, probe)) && is_users(&name) {
                        self.resurrected.insert(name.clone());
                    }
                }
                if new.len() < old.len() && is_users(&name) && matches!(transfer, Transfer::Streamed) {
                    self.thinned.insert(name.clone());
                }
            }
            placement.replicas = after;
            self.placements.insert(name, placement);
        }
    }

    /// Cassandra's placement: walk the ring from `key`, and take a rack twice only if there are too few racks.
    fn replicas(&self, replication: &Replication, key: u64) -> Vec<HostId> {
        let (before, after) = self.tokens.split_at(self.tokens.partition_point(|(token, ..)| *token < key));
        let walk = || after.iter().chain(before);
        let mut chosen = Vec::new();
        let Replication::PerDatacenter(factors) = replication else {
            let wanted = if let Replication::Simple(factor) = replication {
                self.size().min(*factor as usize)
            } else {
                self.size()
            };
            for (_, host, _) in walk() {
                if chosen.len() == wanted {
                    break;
                }
                chosen.extend(Some(host).filter(|host| !chosen.contains(*host)));
            }
            return chosen;
        };
        for (datacenter, &factor) in factors {
            let wanted = chosen.len() + self.nodes_in(datacenter).min(factor as usize);
            let racks = self.racks.keys().filter(|rack| rack.datacenter == *datacenter).count();
            let (mut repeats, mut taken) = ((factor as usize).saturating_sub(racks), Vec::new());
            for (_, host, rack) in walk() {
                if chosen.len() == wanted {
                    break;
                }
                if rack.datacenter != *datacenter || chosen.contains(host) || (taken.contains(&rack) && repeats == 0) {
                    continue;
                }
                repeats -= usize::from(taken.contains(&rack));
                taken.push(rack);
                chosen.push(*host);
            }
        }
        chosen
    }
}

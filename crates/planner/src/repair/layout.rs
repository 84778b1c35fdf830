//! The ring's ranges, the replicas of each, and the tables.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use super::tokens::{Partitioner, Token, TokenRange};
use crate::{HostId, Keyspaces, Name, RackId, Replication, Timestamp};

/// What a node's system tables say.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Catalog {
    /// How keys become tokens.
    pub partitioner: Partitioner,
    /// The nodes that own tokens.
    pub owners: Vec<Owner>,
    /// The tables and views of each keyspace.
    pub tables: BTreeMap<Name, Vec<Table>>,
    /// For how long a node that is down gets hints. It is zero if they are off.
    pub hint_window: Duration,
    /// Whether Cassandra's own repair scheduler is on.
    pub scheduler: bool,
}

/// A node that owns tokens.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Owner {
    /// Its identity.
    pub host: HostId,
    /// Its datacenter and rack.
    pub rack: RackId,
    /// Its tokens.
    pub tokens: Vec<Token>,
}

/// A table or a materialized view.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Table {
    /// Its name.
    pub name: Name,
    /// Its `gc_grace_seconds`.
    pub grace: u32,
    /// About how many bytes of it are on one node.
    pub bytes: u64,
    /// Whether it is compacted by time windows.
    pub time_window: bool,
}

impl Table {
    /// Cassandra's default `gc_grace_seconds`, ten days.
    pub const DEFAULT_GRACE: u32 = 864_000;

    /// An empty table with Cassandra's defaults.
    pub fn new(name: impl Into<Name>) -> Self {
        Self { name: name.into(), grace: Self::DEFAULT_GRACE, bytes: 0, time_window: false }
    }
}

/// The replicas of every range under one replication.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Placement {
    pub replication: Replication,
    pub copies: usize,
    /// `copies` for each range, in order, as positions in the layout's hosts.
    replicas: Vec<u32>,
}

/// A [`Catalog`], with the replicas worked out. It is dear to read, and is kept from look to look.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    pub(crate) read_at: Timestamp,
    pub(crate) schema: Option<Name>,
    pub(crate) partitioner: Partitioner,
    pub(crate) hint_window: Duration,
    pub(crate) scheduler: bool,
    /// Sorted.
    pub(crate) hosts: Vec<HostId>,
    /// Where each range ends. The last ends with the ring, and has the replicas of the first.
    ends: Vec<Token>,
    placements: Vec<Placement>,
    /// Each keyspace's place in `placements`, and its tables by name.
    keyspaces: Vec<(Name, usize, Vec<Table>)>,
}

impl Layout {
    /// Places `keyspaces` on the catalog's ring. `schema` is the version that its node had before it was read.
    pub fn new(mut catalog: Catalog, keyspaces: &Keyspaces, schema: Option<Name>, now: Timestamp) -> Arc<Self> {
        catalog.owners.sort_by_key(|owner| owner.host);
        let owned =
            catalog.owners.iter().zip(0..).flat_map(|(owner, at)| owner.tokens.iter().map(move |one| (*one, at)));
        let mut ring: Vec<(Token, u32)> = owned.collect();
        ring.sort_unstable();
        let ends: Vec<_> = ring.iter().map(|(token, _)| *token).chain([catalog.partitioner.ring().1]).collect();
        let (mut placements, mut placed) = (Vec::<Placement>::new(), Vec::new());
        for (name, replication) in keyspaces {
            let index = placements.iter().position(|one| one.replication == *replication).unwrap_or_else(|| {
                placements.push(place(replication, &catalog.owners, &ring, &ends));
                placements.len() - 1
            });
            let mut tables = catalog.tables.remove(name).unwrap_or_default();
            tables.sort_by(|a, b| a.name.cmp(&b.name));
            placed.push((name.clone(), index, tables));
        }
        let Catalog { partitioner, hint_window, scheduler, owners, .. } = catalog;
        let hosts = owners.iter().map(|owner| owner.host).collect();
        let keyspaces = placed;
        Arc::new(Self { read_at: now, schema, partitioner, hint_window, scheduler, hosts, ends, placements, keyspaces })
    }

    pub(crate) fn keyspaces(&self) -> impl Iterator<Item = (&Name, &Placement, &[Table])> {
        self.keyspaces.iter().map(|(name, index, tables)| (name, &self.placements[*index], &tables[..]))
    }

    pub(crate) fn keyspace(&self, name: &Name) -> Option<(&Placement, &[Table])> {
        let (_, index, tables) =
            &self.keyspaces[self.keyspaces.binary_search_by(|(other, ..)| other.cmp(name)).ok()?];
        Some((&self.placements[*index], tables))
    }

    pub(crate) fn is_for(&self, keyspaces: &Keyspaces) -> bool {
        self.keyspaces().map(|(name, placement, _)| (name, &placement.replication)).eq(keyspaces)
    }

    /// `range` in the parts that each lie in one of the ring's ranges, with their replicas.
    pub(crate) fn cut<'l>(
        &'l self,
        placement: &'l Placement,
        range: TokenRange,
    ) -> impl Iterator<Item = (TokenRange, &'l [u32])> {
        let first = self.ends.partition_point(|end| *end <= range.0);
        (first..self.ends.len()).map_while(move |index| {
            let start = if index == first { range.0 } else { self.ends[index - 1] };
            let replicas = &placement.replicas[index * placement.copies..][..placement.copies];
            Some((TokenRange(start, self.ends[index]).within(range)?, replicas))
        })
    }
}

impl Placement {
    /// The replicas of each range.
    pub fn ranges(&self) -> impl Iterator<Item = &[u32]> + Clone {
        self.replicas.chunks(self.copies.max(1))
    }
}

/// The nodes among which so many replicas are chosen.
struct Pool {
    ring: Vec<(Token, u32)>,
    replicas: usize,
    /// How many may share a rack with an earlier one.
    repeats: usize,
}

pub(crate) fn place(replication: &Replication, owners: &[Owner], ring: &[(Token, u32)], ends: &[Token]) -> Placement {
    let rack = |host: u32| &owners[host as usize].rack;
    let pool = |datacenter: Option<&Name>, factor: usize| {
        let is_in = |rack: &RackId| datacenter.is_none_or(|name| rack.datacenter == *name);
        let racks = owners.iter().filter(|owner| !owner.tokens.is_empty()).map(|owner| &owner.rack);
        let mut racks: Vec<_> = racks.filter(|rack| is_in(rack)).collect();
        let replicas = factor.min(racks.len());
        racks.sort();
        racks.dedup();
        let repeats = if datacenter.is_some() { factor.saturating_sub(racks.len()) } else { usize::MAX };
        Pool { ring: ring.iter().copied().filter(|(_, host)| is_in(rack(*host))).collect(), replicas, repeats }
    };
    let pools: Vec<_> = match replication {
        Replication::PerDatacenter(all) => {
            all.iter().map(|(name, factor)| pool(Some(name), *factor as usize)).collect()
        }
        Replication::Simple(factor) => vec![pool(None, *factor as usize)],
        // Nothing is known of it, so a segment keeps every node busy.
        Replication::Other(_) => vec![pool(None, usize::MAX)],
    };
    let copies = pools.iter().map(|pool| pool.replicas).sum();
    let mut replicas = Vec::with_capacity(copies * ends.len());
    for end in ends {
        let first = replicas.len();
        for Pool { ring, replicas: wanted, repeats } in &pools {
            let (before, after) = ring.split_at(ring.partition_point(|(token, _)| token < end));
            let (own, mut repeats, mut walk) = (replicas.len(), *repeats, after.iter().chain(before));
            while replicas.len() < own + wanted
                && let Some(&(_, host)) = walk.next()
            {
                let is_repeat = replicas[own..].iter().any(|other| rack(*other) == rack(host));
                if !replicas[own..].contains(&host) && (!is_repeat || repeats > 0) {
                    repeats -= usize::from(is_repeat);
                    replicas.push(host);
                }
            }
        }
        replicas[first..].sort_unstable();
    }
    Placement { replication: replication.clone(), copies, replicas }
}

//! What keyspaces demand of the ring.

use crate::{
    Block, BlockReason, Keyspaces, Name, RackId, RackSizes, Replication, SYSTEM_AUTH, SYSTEM_KEYSPACES,
    SYSTEM_REPLICAS, Slot,
};

/// Keyspaces that each node keeps for itself.
pub(crate) const LOCAL_KEYSPACES: [&str; 2] = ["system", "system_schema"];

/// The factor that `system_auth` should end at. A higher one that someone chose is kept, as far as it fits.
pub(crate) fn roles_factor(current: u32, nodes: u32) -> u32 {
    current.clamp(SYSTEM_REPLICAS.min(nodes), nodes)
}

/// Cassandra's own replicated keyspaces. They are matched by name, since a user may well call one `system_x`.
pub(crate) fn is_system(keyspace: &str) -> bool {
    SYSTEM_KEYSPACES.contains(&keyspace)
}

pub(crate) fn user_keyspaces(keyspaces: &Keyspaces) -> impl Iterator<Item = (&Name, &Replication)> {
    keyspaces.iter().filter(|(name, _)| !is_system(name))
}

/// Refuses `after` if it leaves a user keyspace with fewer nodes than replicas, because `datacenter` shrank.
pub(crate) fn check(keyspaces: &Keyspaces, after: &RackSizes, datacenter: &Name) -> Result<(), Block> {
    for (name, replication) in user_keyspaces(keyspaces) {
        let message = match (replication.demand(after, datacenter), replication) {
            (Some((factor @ 1.., _)), _) if after.in_datacenter(datacenter) == 0 => format!(
                "keyspace {name} keeps {factor} replicas, and some are in {datacenter}; put that datacenter back, or \
                 move its clients and alter the keyspace to NetworkTopologyStrategy without it"
            ),
            (Some((factor, nodes)), _) if factor <= nodes => continue,
            (Some((factor, nodes)), Replication::Simple(_)) => format!(
                "keyspace {name} keeps {factor} replicas, but the cluster would have {nodes} node(s); \
                 keep at least {factor}, or lower the keyspace's replication first"
            ),
            (Some((factor, nodes)), _) => format!(
                "keyspace {name} keeps {factor} replicas in {datacenter}, which would have {nodes} node(s); \
                 keep at least {factor}, or lower the keyspace's replication first"
            ),
            (None, _) => format!(
                "keyspace {name} uses {replication}, so it is unknown how many nodes it needs; \
                 change it to NetworkTopologyStrategy first"
            ),
        };
        return Err(Block::new(BlockReason::ReplicationFactor, message));
    }
    Ok(())
}

/// Refuses a further datacenter if a user keyspace would spread to it unasked.
pub(crate) fn check_new_datacenter(keyspaces: &Keyspaces, datacenter: &Name) -> Result<(), Block> {
    let simple = user_keyspaces(keyspaces).find(|(_, replication)| matches!(replication, Replication::Simple(_)));
    let Some((name, _)) = simple else { return Ok(()) };
    let message = format!(
        "keyspace {name} uses SimpleStrategy, so some of its replicas would move to {datacenter}, out of reach of \
         local reads; alter it to NetworkTopologyStrategy and repair it first"
    );
    Err(Block::new(BlockReason::ReplicationFactor, message))
}

/// Whether a system keyspace would make Cassandra refuse the decommission that leads to `after`.
pub(crate) fn system_keyspaces_object(keyspaces: &Keyspaces, after: &RackSizes, datacenter: &Name) -> bool {
    let mut system = keyspaces.iter().filter(|(name, _)| is_system(name));
    system.any(|(_, replication)| replication.demand(after, datacenter).is_some_and(|(factor, nodes)| factor > nodes))
}

/// Which nodes can trade data with a node that joins or leaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reach {
    Nobody,
    Rack,
    Datacenter,
    Cluster,
}

impl Reach {
    /// The reach of `node` for one keyspace, where `with` is the ring that includes it.
    ///
    /// It follows from racks and factors alone, not from tokens: nobody knows a future node's tokens, and a plan has
    /// to name the same nodes as the real run.
    pub fn of(replication: &Replication, with: &RackSizes, node: &Slot) -> Self {
        let datacenter = &node.rack.datacenter;
        let Some((factor, nodes)) = replication.demand(with, datacenter) else { return Self::Cluster };
        if factor == 0 || factor >= nodes {
            Self::Nobody
        } else if matches!(replication, Replication::Simple(_)) {
            Self::Cluster
        } else if factor == with.populated_racks(datacenter) && with.in_rack(&node.rack) > 1 {
            // Each rack holds exactly one copy.
            Self::Rack
        } else {
            Self::Datacenter
        }
    }

    pub fn covers(self, node: &Slot, other: &RackId) -> bool {
        match self {
            Self::Nobody => false,
            Self::Rack => node.rack == *other,
            Self::Datacenter => node.rack.datacenter == other.datacenter,
            Self::Cluster => true,
        }
    }
}

/// Whether every range that matters is sure to have a local quorum while `down` are down.
pub(crate) fn has_local_quorum(
    keyspaces: &Keyspaces,
    authentication: bool,
    sizes: &RackSizes,
    down: &RackSizes,
) -> bool {
    sizes.datacenters().into_iter().all(|datacenter| {
        down.in_datacenter(datacenter) < sizes.in_datacenter(datacenter)
            && precious(keyspaces, authentication).all(|(_, replication)| {
                let Some((factor, _)) = replication.demand(sizes, datacenter) else { return down.total() == 0 };
                factor == 0 || replication.survivors(sizes, datacenter, down) > factor / 2
            })
    })
}

/// The keyspaces whose loss or outage matters: the users', and the roles if anyone has to log in.
fn precious(keyspaces: &Keyspaces, authentication: bool) -> impl Iterator<Item = (&Name, &Replication)> {
    user_keyspaces(keyspaces).chain(keyspaces.get_key_value(SYSTEM_AUTH).filter(|_| authentication))
}

/// A keyspace that loses a local quorum, for some range, when one member is down.
pub fn needs_every_member<'a>(keyspaces: &'a Keyspaces, authentication: bool, sizes: &RackSizes) -> Option<&'a Name> {
    let is_fragile = |replication: &Replication| {
        sizes.datacenters().into_iter().any(|datacenter| {
            let demand = replication.demand(sizes, datacenter);
            demand.is_none_or(|(factor, nodes)| factor > 0 && factor.min(nodes) <= factor / 2 + 1)
        })
    };
    precious(keyspaces, authentication).find(|(_, replication)| is_fragile(replication)).map(|(name, _)| name)
}

/// A keyspace of which `node` may hold a range that is on no node outside `lost`.
pub(crate) fn last_copy<'a>(
    keyspaces: &'a Keyspaces,
    authentication: bool,
    sizes: &RackSizes,
    node: &Slot,
    lost: &RackSizes,
) -> Option<&'a Name> {
    let home = &node.rack.datacenter;
    let is_safe = |replication: &Replication| match replication {
        Replication::PerDatacenter(factors) => {
            let has_copy = |datacenter| replication.survivors(sizes, datacenter, lost) > 0;
            replication.factor(home) == 0 || factors.keys().any(has_copy)
        }
        Replication::Simple(_) | Replication::Other(_) => replication.survivors(sizes, home, lost) > 0,
    };
    // Nothing of value is in the other system keyspaces, but Cassandra refuses to start with no source for them.
    // They are kept as widely as the roles, so they count only in a ring that is not ours to alter.
    let is_needed =
        |(name, replication): &(&Name, &Replication)| is_system(name) && **replication != Replication::Simple(1);
    precious(keyspaces, authentication)
        .chain(keyspaces.iter().filter(is_needed))
        .find(|(_, replication)| !is_safe(replication))
        .map(|(name, _)| name)
}

/// Why two replicas of one range may be in one rack of `datacenter`.
pub(crate) fn rack_hazard(
    keyspaces: &Keyspaces,
    authentication: bool,
    sizes: &RackSizes,
    datacenter: &Name,
) -> Option<String> {
    let racks = sizes.populated_racks(datacenter);
    precious(keyspaces, authentication).find_map(|(name, replication)| match replication {
        Replication::PerDatacenter(_) => Some(replication.factor(datacenter))
            .filter(|factor| *factor > racks)
            .map(|factor| format!("keyspace {name} has {factor} replicas in {racks} rack(s)")),
        Replication::Simple(_) => Some(format!("keyspace {name} uses SimpleStrategy, which ignores racks")),
        Replication::Other(class) => Some(format!("keyspace {name} uses {class}")),
    })
}

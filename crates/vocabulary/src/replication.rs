//! How keyspaces are replicated.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

use crate::{Name, RackSizes};

/// The keyspace that holds roles and passwords.
pub const SYSTEM_AUTH: &str = "system_auth";
/// Cassandra's own replicated keyspaces.
pub const SYSTEM_KEYSPACES: [&str; 3] = [SYSTEM_AUTH, "system_distributed", "system_traces"];
/// How many replicas each of those gets in a datacenter.
pub const SYSTEM_REPLICAS: u32 = 3;

/// Replicated keyspaces by name.
pub type Keyspaces = BTreeMap<Name, Replication>;

/// How a keyspace is replicated.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Replication {
    /// `SimpleStrategy`: this many replicas, whatever their datacenter or rack.
    Simple(u32),
    /// `NetworkTopologyStrategy`: replicas per datacenter, on different racks where it can.
    PerDatacenter(BTreeMap<Name, u32>),
    /// Some other strategy, by class name. Nothing can be proven about it.
    Other(String),
}

impl Replication {
    /// `NetworkTopologyStrategy` with these factors.
    pub fn per_datacenter(factors: impl IntoIterator<Item = (impl Into<Name>, u32)>) -> Self {
        Self::PerDatacenter(factors.into_iter().map(|(name, factor)| (name.into(), factor)).collect())
    }

    /// The replicas that it names for `datacenter`.
    pub fn factor(&self, datacenter: &str) -> u32 {
        match self {
            Self::PerDatacenter(factors) => factors.get(datacenter).copied().unwrap_or(0),
            Self::Simple(_) | Self::Other(_) => 0,
        }
    }

    /// How many replicas of any one range are sure to be up in `datacenter` while `down` are down.
    pub fn survivors(&self, sizes: &RackSizes, datacenter: &Name, down: &RackSizes) -> u32 {
        let Some((factor, nodes)) = self.demand(sizes, datacenter) else { return 0 };
        let replicas = factor.min(nodes);
        let worst = match self {
            Self::PerDatacenter(_) => {
                // Every rack holds a replica before any holds two.
                let repeats = replicas.saturating_sub(sizes.populated_racks(datacenter));
                down.in_datacenter(datacenter).min(down.populated_racks(datacenter) + repeats)
            }
            Self::Simple(_) | Self::Other(_) => down.total(),
        };
        replicas.saturating_sub(worst)
    }

    /// The replicas asked for, and the nodes of `sizes` that can hold them, as seen from `datacenter`.
    pub fn demand(&self, sizes: &RackSizes, datacenter: &Name) -> Option<(u32, u32)> {
        match self {
            Self::Simple(factor) => Some((*factor, sizes.total())),
            Self::PerDatacenter(factors) => {
                Some((factors.get(datacenter).copied().unwrap_or(0), sizes.in_datacenter(datacenter)))
            }
            Self::Other(_) => None,
        }
    }
}

impl fmt::Display for Replication {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Simple(factor) => write!(f, "{factor}"),
            Self::PerDatacenter(factors) => {
                let parts: Vec<_> = factors.iter().map(|(name, factor)| format!("{name}:{factor}")).collect();
                f.write_str(&parts.join(","))
            }
            Self::Other(class) => f.write_str(class),
        }
    }
}

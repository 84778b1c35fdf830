//! The `--keyspace` argument.

use std::{collections::BTreeMap, str::FromStr};

use ringwright_planner::{Name, Replication};

#[derive(Clone, Debug, PartialEq)]
pub struct Keyspace {
    pub name: Name,
    pub replication: Replication,
}

impl FromStr for Keyspace {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let form = || "write NAME=DC:RF,DC:RF, such as shop=dc1:3, or NAME=RF for SimpleStrategy".to_owned();
        let factor = |text: &str| text.trim().parse::<u16>().map(u32::from).map_err(|_| form());
        let (name, factors) = text.split_once('=').filter(|(name, _)| !name.trim().is_empty()).ok_or_else(form)?;
        let name = name.trim().into();
        if !factors.contains(':') {
            return Ok(Self { name, replication: Replication::Simple(factor(factors)?) });
        }
        let mut per_datacenter = BTreeMap::new();
        for part in factors.split(',') {
            let (datacenter, replicas) = part.rsplit_once(':').ok_or_else(form)?;
            if per_datacenter.insert(datacenter.trim().into(), factor(replicas)?).is_some() {
                return Err(format!("datacenter {datacenter} is named twice"));
            }
        }
        Ok(Self { name, replication: Replication::PerDatacenter(per_datacenter) })
    }
}

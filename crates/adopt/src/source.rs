//! What is adopted.

use std::{fmt, str::FromStr};

use ringwright_api::names::is_object_name;
use serde::{Deserialize, Serialize};

/// Something that runs nodes of the ring, by its name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Source {
    /// A `CassandraDatacenter` of cass-operator.
    Datacenter(String),
    /// A Helm release, such as one of Bitnami's chart.
    Release(String),
    /// A StatefulSet that nothing owns.
    StatefulSet(String),
}

impl Source {
    /// Its name.
    pub fn name(&self) -> &str {
        let (Self::Datacenter(name) | Self::Release(name) | Self::StatefulSet(name)) = self;
        name
    }
}

impl FromStr for Source {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORMS: &str = "write cassandradatacenter/NAME, release/NAME or statefulset/NAME";
        let (kind, name) = text.split_once('/').filter(|(_, name)| is_object_name(name)).ok_or(FORMS)?;
        match kind.to_lowercase().split('.').next().unwrap_or_default() {
            "cassandradatacenter" | "cassandradatacenters" | "cassdc" => Ok(Self::Datacenter(name.to_owned())),
            "release" => Ok(Self::Release(name.to_owned())),
            "statefulset" | "statefulsets" | "sts" => Ok(Self::StatefulSet(name.to_owned())),
            _ => Err(FORMS),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self {
            Self::Datacenter(_) => "cassandradatacenter",
            Self::Release(_) => "release",
            Self::StatefulSet(_) => "statefulset",
        };
        write!(f, "{kind}/{}", self.name())
    }
}

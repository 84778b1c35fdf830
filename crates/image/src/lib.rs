//! Builds container images from files on this machine, with no daemon. It needs Linux, GNU tar, curl and ldd.
//!
//! The Containerfile, `cargo xtask image` and the lab all get the operator's image from [`operator`].

mod agents;
mod host;
mod layer;

use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

pub use crate::layer::{ARCHIVE, Layer};

/// Lays out the operator's image in `dir`. The Java agents are kept in `downloads`, and fetched if they are not there.
pub fn operator(dir: &Path, operator: &Path, launcher: &Path, downloads: &Path) -> Result<Layer> {
    let layer = Layer::new(dir)?;
    layer.binary(operator, "/ringwright")?;
    layer.copy(launcher, "/ringwright-launcher")?;
    for agent in agents::ALL {
        layer.copy(&agent.fetch(downloads)?, agent.inside)?;
    }
    Ok(layer)
}

/// The configuration to pack [`operator`] with. The user is a number, so that `runAsNonRoot` can be checked.
pub fn operator_config() -> Value {
    json!({"Entrypoint": ["/ringwright"], "User": "65532:65532"})
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_containerfile_has_the_same_configuration() {
        let (file, config) = (include_str!("../../../bins/ringwright/deploy/Containerfile"), super::operator_config());
        let user = config["User"].as_str().expect("there is a user");
        assert!(file.ends_with(&format!("USER {user}\nENTRYPOINT {}\n", config["Entrypoint"])), "{file}");
    }
}

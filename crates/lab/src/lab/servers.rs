//! Images of the management servers. No registry that the lab uses has them, so their jars are the caller's.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};
use ringwright_image::{ARCHIVE, Layer};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::images::{self, CASSANDRA_VERSION, JAVA_HOME, REVISION};
use super::lifecycle;
use crate::{cache, tools};

/// The image of [`Server::Icarus`].
pub const ICARUS_IMAGE: &str = "icarus:lab";

/// A server that a backend talks to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Server {
    /// k8ssandra's management API, in the image that this backend defaults to.
    ManagementApi,
    /// Instaclustr's sidecar.
    Icarus,
}

impl Server {
    /// The environment variable that names its jars, and what it has to name.
    pub fn variable(self) -> (&'static str, &'static str) {
        match self {
            Self::ManagementApi => (
                "RINGWRIGHT_MANAGEMENT_API",
                "a folder with datastax-mgmtapi-server.jar and, for Cassandra 5.0, datastax-mgmtapi-agent.jar",
            ),
            Self::Icarus => ("RINGWRIGHT_ICARUS", "icarus.jar"),
        }
    }

    /// Where its jars are, if the variable is set.
    pub fn source(self) -> Option<PathBuf> {
        env::var_os(self.variable().0).filter(|path| !path.is_empty()).map(PathBuf::from)
    }

    /// Builds its image, which may fetch jars, and so has to happen outside the lab first.
    pub fn prepare(self) -> Result<()> {
        lifecycle::ensure_tools()?;
        self.image().map(drop)
    }

    /// Imports its image into the running lab.
    pub fn load(self) -> Result<()> {
        lifecycle::ensure_up()?;
        lifecycle::import(&self.image()?)
    }

    fn image(self) -> Result<PathBuf> {
        let (variable, meaning) = self.variable();
        let wrong = || format!("{variable} has to name {meaning}");
        let source = self.source().with_context(wrong)?;
        let (name, jars) = match self {
            Self::ManagementApi => (
                "management-api",
                ["server", "agent"].map(|part| source.join(format!("datastax-mgmtapi-{part}.jar"))).to_vec(),
            ),
            Self::Icarus => ("icarus", vec![source]),
        };
        let name = format!("{name}-image-{}-r{REVISION}", fingerprint(&jars).with_context(wrong)?);
        let dir = cache::entry(&name, |dir| match self {
            Self::ManagementApi => management_api(Layer::new(dir)?, &jars),
            Self::Icarus => icarus(Layer::new(dir)?, &jars[0]),
        })?;
        Ok(dir.join(ARCHIVE))
    }
}

/// Changes when a jar is built again.
fn fingerprint(jars: &[PathBuf]) -> Result<String> {
    let mut hash = Sha256::new();
    for jar in jars {
        let file = fs::metadata(jar).with_context(|| format!("cannot read {}", jar.display()))?;
        hash.update(format!("{CASSANDRA_VERSION} {} {:?}", file.len(), file.modified()?));
    }
    Ok(hash.finalize().iter().take(4).map(|byte| format!("{byte:02x}")).collect())
}

/// Laid out like k8ssandra's image, without its scripts.
fn management_api(layer: Layer, jars: &[PathBuf]) -> Result<()> {
    let config = images::add_cassandra(&layer, CASSANDRA_VERSION)?;
    for jar in jars {
        layer.copy(jar, Path::new("/opt/management-api").join(jar.file_name().context("a jar has no name")?))?;
    }
    // The agent needs this part of Netty, which Cassandra leaves out.
    let lib = fs::read_dir(layer.path("/opt/cassandra/lib"))?;
    let version = |name: String| Some(name.strip_prefix("netty-all-")?.strip_suffix(".jar")?.to_owned());
    let netty = lib.flatten().find_map(|jar| version(jar.file_name().into_string().ok()?));
    let codec = tools::jar("io.netty", "netty-codec-http", &netty.context("Cassandra has no Netty")?)?;
    layer.copy(&codec, "/opt/cassandra/lib/netty-codec-http.jar")?;
    // The server looks for Cassandra with this.
    layer.link("/bin/which", "busybox")?;
    layer.pack(&format!("docker.io/k8ssandra/cass-management-api:{CASSANDRA_VERSION}-ubi"), &config).map(drop)
}

fn icarus(layer: Layer, jar: &Path) -> Result<()> {
    images::add_system(&layer)?;
    images::add_java(&layer, &images::java_17()?)?;
    layer.copy(jar, "/icarus.jar")?;
    let config = json!({
        "Env": [format!("PATH={JAVA_HOME}/bin:/usr/bin:/bin")],
        "Entrypoint": ["java", "-jar", "/icarus.jar", "icarus", "--disable-cors"],
    });
    layer.pack(&format!("docker.io/library/{ICARUS_IMAGE}"), &config).map(drop)
}

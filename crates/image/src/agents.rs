//! The Java agents that the launcher gives to Cassandra, pinned by checksum.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::host::{run, sha256};

const MAVEN_CENTRAL: &str = "https://repo.maven.apache.org/maven2";

pub struct Agent {
    /// Where the launcher looks for it.
    pub inside: &'static str,
    folder: &'static str,
    file: &'static str,
    sha256: &'static str,
}

pub const ALL: [Agent; 2] = [
    // The last that runs on Java 11.
    Agent {
        inside: "/jolokia-agent.jar",
        folder: "org/jolokia/jolokia-agent-jvm/2.3.0",
        file: "jolokia-agent-jvm-2.3.0-javaagent.jar",
        sha256: "cc170ad79477514b33f788762d0b90ff91f06866e4abaf68d4cdbb0af73a4611",
    },
    Agent {
        inside: "/prometheus-agent.jar",
        folder: "io/prometheus/jmx/jmx_prometheus_javaagent/1.0.1",
        file: "jmx_prometheus_javaagent-1.0.1.jar",
        sha256: "7d61f737fd661610ccc14aea79764faa1ea94a340cbc8f0029b3d2edea3d80c1",
    },
];

impl Agent {
    /// A copy that is already in `downloads` is checked too, since it may have been put there by hand.
    pub fn fetch(&self, downloads: &Path) -> Result<PathBuf> {
        let jar = downloads.join(self.file);
        if !jar.exists() {
            fs::create_dir_all(downloads).with_context(|| format!("cannot create {}", downloads.display()))?;
            let (url, partial) = (format!("{MAVEN_CENTRAL}/{}/{}", self.folder, self.file), jar.with_extension("part"));
            let mut curl = Command::new("curl");
            curl.args(["--fail", "--silent", "--show-error", "--location", "--retry", "3", "--max-time", "600"]);
            run(curl.arg("--output").arg(&partial).arg(&url))
                .with_context(|| format!("cannot fetch {url}; a copy in {} would do", downloads.display()))?;
            fs::rename(partial, &jar)?;
        }
        let (found, wanted) = (sha256(&jar)?, self.sha256);
        ensure!(
            found == wanted,
            "{} has the SHA-256 {found}, not {wanted}; delete it to fetch it again",
            jar.display()
        );
        Ok(jar)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jar_with_another_checksum_is_refused() -> Result<()> {
        let (downloads, [agent, _]) = (tempfile::tempdir()?, ALL);
        fs::write(downloads.path().join(agent.file), "a proxy's error page")?;
        let refusal = agent.fetch(downloads.path()).err().context("it was accepted")?.to_string();
        assert!(refusal.contains(agent.file) && refusal.contains(agent.sha256), "{refusal}");
        Ok(())
    }
}

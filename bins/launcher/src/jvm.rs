//! The command line that starts Cassandra from the jars of the image.

use std::{
    fs,
    net::SocketAddr,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, bail};
use ringwright_planner::launch::{PROMETHEUS_PORT, Start, mounts};

use crate::{
    management_api,
    pod::{Backend, NodeConfig, Pod},
};

const GIB: u64 = 1 << 30;

/// The JDK's internals that Cassandra and its libraries reach into, by module.
const OPENED: [(&str, &[&str]); 7] = [
    (
        "java.base",
        &[
            "java.io",
            "java.lang",
            "java.lang.module",
            "java.lang.ref",
            "java.lang.reflect",
            "java.math",
            "java.nio",
            "java.util",
            "java.util.concurrent",
            "java.util.concurrent.atomic",
            "jdk.internal.loader",
            "jdk.internal.math",
            "jdk.internal.misc",
            "jdk.internal.module",
            "jdk.internal.ref",
            "jdk.internal.reflect",
            "jdk.internal.util",
            "jdk.internal.util.jar",
            "sun.nio.ch",
        ],
    ),
    ("java.management", &["com.sun.jmx.remote.security"]),
    ("java.management.rmi", &["com.sun.jmx.remote.internal.rmi"]),
    ("java.rmi", &["sun.rmi.registry", "sun.rmi.server"]),
    ("java.sql", &["java.sql"]),
    ("jdk.management", &["com.sun.management.internal"]),
    ("jdk.unsupported", &["sun.misc"]),
];

const FIXED: [&str; 13] = [
    "-ea",
    "-da:net.openhft...",
    "-Xss512k",
    "-XX:+PerfDisableSharedMem",
    "-XX:+AlwaysPreTouch",
    "-XX:+ExitOnOutOfMemoryError",
    "-Dcassandra-foreground=yes",
    // Loopback only, for nodetool and the Icarus sidecar.
    "-Dcassandra.jmx.local.port=7199",
    "-Dcassandra.logdir=/tmp",
    "-Dio.netty.tryReflectionSetAccessible=true",
    "-Djdk.attach.allowAttachSelf=true",
    "-Dsun.net.httpserver.nodelay=true",
    // A seed's name moves with its pod.
    "-Dsun.net.inetaddr.ttl=5",
];

/// The jars of an installation.
pub struct Installation {
    lib: PathBuf,
    jars: Vec<PathBuf>,
}

fn jars_in(directory: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "jar"));
    paths.sort();
    Ok(paths)
}

impl Installation {
    /// Refuses any version but `version`: what the operator allows depends on it.
    pub fn find(home: &Path, version: &str) -> Result<Self> {
        let lib = home.join("lib");
        let mut jars = jars_in(&lib).with_context(|| format!("the image has no {}", lib.display()))?;
        // Native providers are kept apart by processor.
        jars.extend(jars_in(&lib.join(std::env::consts::ARCH)).unwrap_or_default());
        let installation = Self { lib, jars };
        match installation
            .jar("apache-cassandra-")
            .and_then(|jar| jar.file_stem()?.to_str()?.strip_prefix("apache-cassandra-"))
        {
            Some(found) if found == version => {}
            Some(found) => bail!("the image holds Cassandra {found}, but spec.version is {version}; make them agree"),
            None => bail!("the image has no apache-cassandra jar in {}", installation.lib.display()),
        }
        Ok(installation)
    }

    fn jar(&self, prefix: &str) -> Option<&Path> {
        let named = |jar: &&PathBuf| jar.file_name().is_some_and(|name| name.to_string_lossy().starts_with(prefix));
        self.jars.iter().find(named).map(PathBuf::as_path)
    }

    /// `nodetool reloadssl`, as small as a JVM gets, since it shares Cassandra's memory limit.
    pub fn reload_certificates(&self) -> Result<Command> {
        let mut java = Command::new("java");
        java.args(["-Xmx64m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:+PerfDisableSharedMem"])
            .args(opens());
        // It keeps a history in the home directory.
        java.args(["-Duser.home=/tmp", "-cp"]).arg(std::env::join_paths(&self.jars)?);
        java.args(["org.apache.cassandra.tools.NodeTool", "-p", "7199", "reloadssl"]).stdout(Stdio::null());
        Ok(java)
    }

    /// `conf` holds the configuration files.
    pub fn command(&self, pod: &Pod, start: &Start, conf: &Path) -> Result<Command> {
        let jamm = self.jar("jamm-").context("the image has no jamm jar")?;
        let mut java = Command::new("java");
        java.args(FIXED).args(memory_options(&pod.config)).args(opens());
        java.arg(format!("-javaagent:{}", jamm.display()))
            .args(agents(pod, conf))
            .arg(format!("-Dcassandra.storagedir={}", mounts::DATA))
            .arg(format!("-Djava.library.path={}/sigar-bin", self.lib.display()))
            .arg(format!("-Djava.net.preferIPv4Stack={}", pod.address.is_ipv4()));
        match start {
            // The delay is for peers to tell of existing roles, and a founder has none.
            Start::Found { .. } => java.arg("-Dcassandra.superuser_setup_delay_ms=0"),
            // An interrupted join missed writes while it was down, so it streams everything again.
            Start::Join { .. } => java.arg("-Dcassandra.reset_bootstrap_progress=true"),
            Start::Replace { address, .. } => java
                .arg("-Dcassandra.reset_bootstrap_progress=true")
                .arg(format!("-Dcassandra.replace_address_first_boot={}", crate::config::seed(*address)))
                // A join or departure that waits for this replacement still shows in the ring, but streams nothing.
                .arg("-Dcassandra.consistent.simultaneousmoves.allow=true"),
            _ => &mut java,
        };
        if let Some(jemalloc) = Some("/usr/local/lib/libjemalloc.so").filter(|path| Path::new(path).exists()) {
            java.env("LD_PRELOAD", jemalloc).arg(format!("-Dcassandra.libjemalloc={jemalloc}"));
        }
        let class_path = std::env::join_paths([conf].into_iter().chain(self.jars.iter().map(PathBuf::as_path)))?;
        java.env("MALLOC_ARENA_MAX", "4").args(&pod.config.jvm_options);
        java.arg("-cp").arg(class_path).arg("org.apache.cassandra.service.CassandraDaemon");
        Ok(java)
    }
}

fn opens() -> impl Iterator<Item = String> {
    let options = |(module, packages): (&'static str, &'static [&str])| {
        packages.iter().map(move |package| format!("--add-opens={module}/{package}=ALL-UNNAMED"))
    };
    OPENED.into_iter().flat_map(options)
}

/// What lets the operator and monitoring in.
fn agents(pod: &Pod, conf: &Path) -> Vec<String> {
    let agent = |jar: &str, options: String| format!("-javaagent:{}/{jar}={options}", mounts::TOOLS);
    let mut options = match pod.config.backend {
        Backend::Jolokia => vec![agent(crate::JOLOKIA_AGENT, format!("config={}/jolokia.properties", conf.display()))],
        Backend::ManagementApi => management_api::agent_options(),
        // It uses the JMX port that every node has.
        Backend::Icarus => Vec::new(),
    };
    if pod.config.prometheus {
        let listen = SocketAddr::new(pod.address, PROMETHEUS_PORT);
        options.push(agent(crate::PROMETHEUS_AGENT, format!("{listen}:{}/prometheus.rules", conf.display())));
    }
    options
}

fn memory_options(config: &NodeConfig) -> Vec<String> {
    // Cassandra needs as much again outside the heap, and past 31 GiB object pointers double in size.
    let heap =
        config.heap_bytes.or(config.memory_limit_bytes.map(|limit| (limit / 2).min(31 * GIB))).unwrap_or(GIB) >> 20;
    let mut options = vec![format!("-Xms{heap}m"), format!("-Xmx{heap}m")];
    // The JVM refuses two collectors.
    if !config.jvm_options.iter().any(|option| option.starts_with("-XX:+Use") && option.ends_with("GC")) {
        options.extend(["-XX:+UseG1GC", "-XX:+ParallelRefProcEnabled", "-XX:MaxGCPauseMillis=300"].map(str::to_owned));
    }
    options
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_heap_follows_the_limit_unless_it_is_stated() {
        let heap = |heap_bytes, memory_limit_bytes| {
            memory_options(&NodeConfig { heap_bytes, memory_limit_bytes, ..NodeConfig::default() })
        };
        assert_eq!(heap(None, None)[1], "-Xmx1024m");
        assert_eq!(heap(None, Some(8 * GIB))[1], "-Xmx4096m");
        assert_eq!(heap(None, Some(256 * GIB))[1], "-Xmx31744m");
        assert_eq!(heap(Some(3 * GIB), Some(8 * GIB))[1], "-Xmx3072m");
    }

    #[test]
    fn a_node_has_only_its_own_backends_agent_and_metrics_only_on_request() {
        let agents = |backend, prometheus| {
            let config = NodeConfig { backend, prometheus, ..NodeConfig::default() };
            let (uid, address) = (ringwright_planner::Uid::new("p"), "fd00::7".parse().unwrap());
            let pod = Pod { uid, name: "p".into(), address, has_commit_log_volume: false, config };
            let mut options = agents(&pod, Path::new("/conf"));
            options.retain(|option| option.starts_with("-javaagent:"));
            options
        };
        assert!(matches!(&agents(Backend::Jolokia, false)[..], [only] if only.contains("jolokia")));
        assert!(matches!(&agents(Backend::ManagementApi, false)[..], [only] if only.contains("mgmtapi")));
        assert!(agents(Backend::Icarus, false).is_empty());
        assert!(
            agents(Backend::Icarus, true)[0].ends_with("prometheus-agent.jar=[fd00::7]:9404:/conf/prometheus.rules")
        );
    }

    #[test]
    fn an_image_with_another_version_is_refused() {
        let home = tempfile::tempdir().unwrap();
        fs::create_dir(home.path().join("lib")).unwrap();
        fs::write(home.path().join("lib/apache-cassandra-5.0.10.jar"), "").unwrap();
        assert!(Installation::find(home.path(), "5.0.10").is_ok());
        let error = Installation::find(home.path(), "5.0.1").err().unwrap().to_string();
        assert!(error.contains("holds Cassandra 5.0.10, but spec.version is 5.0.1"), "{error}");
    }
}

//! The command line that starts Cassandra from the jars of the image.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, bail};
use ringwright_pod::{JVM_VARIABLES, Start, inner, mounts, refused_option};
use ringwright_vocabulary::Backend;

use crate::{management_api, memory, pod::Pod, replacement, sockets, volume};

pub const JOLOKIA_AGENT: &str = "jolokia-agent.jar";
pub const PROMETHEUS_AGENT: &str = "prometheus-agent.jar";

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

const FIXED: [&str; 14] = [
    "-ea",
    "-da:net.openhft...",
    "-Xss512k",
    "-XX:+PerfDisableSharedMem",
    "-XX:StringTableSize=1000003",
    "-XX:+ExitOnOutOfMemoryError",
    "-Dcassandra-foreground=yes",
    // Loopback only, for nodetool and the Icarus sidecar.
    "-Dcassandra.jmx.local.port=7199",
    "-Dcassandra.logdir=/tmp",
    // A hundred years, after which Cassandra would make its default role in a ring that has none.
    "-Dcassandra.superuser_setup_delay_ms=3153600000000",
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
    pub fn of(pod: &Pod) -> Result<Self> {
        let home = std::env::var("CASSANDRA_HOME").unwrap_or_else(|_| "/opt/cassandra".to_owned());
        Self::find(Path::new(&home), &pod.config.version)
    }

    /// Refuses any version but `version`: what the operator allows depends on it.
    fn find(home: &Path, version: &str) -> Result<Self> {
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

    /// Cassandra as a node of its ring. `conf` holds the configuration files.
    pub fn command(&self, pod: &Pod, start: &Start, conf: &Path) -> Result<Command> {
        let mut java = self.java(pod)?;
        java.arg("-XX:+AlwaysPreTouch").args(agents(pod, conf));
        match start {
            // An interrupted join missed writes while it was down, so it streams everything again.
            Start::Join { .. } => java.arg("-Dcassandra.reset_bootstrap_progress=true"),
            Start::Replace { address, other_schemas, .. } => java
                .args(
                    (!other_schemas.is_empty())
                        .then(|| format!("-Dcassandra.skip_schema_check_for_versions={}", other_schemas.join(","))),
                )
                .arg("-Dcassandra.reset_bootstrap_progress=true")
                .arg(format!("-Dcassandra.replace_address_first_boot={}", crate::config::seed(*address)))
                // A join or departure that waits for this replacement still shows in the ring, but streams nothing.
                .arg("-Dcassandra.consistent.simultaneousmoves.allow=true"),
            Start::Found { .. } | Start::Member => &mut java,
        };
        let wait = replacement::longer_wait(&pod.config).filter(|_| matches!(start, Start::Replace { .. }));
        self.finish(java, pod, conf, wait)
    }

    /// Cassandra with no agent, for a run on loopback. It knows no peer, and takes tokens only if it `founds` a ring.
    pub fn command_alone(&self, pod: &Pod, founds: bool, conf: &Path) -> Result<Command> {
        let mut java = self.java(pod)?;
        java.args(["-Dcassandra.skip_wait_for_gossip_to_settle=0", "-Dcassandra.load_ring_state=false"]);
        java.args((!founds).then_some("-Dcassandra.join_ring=false"));
        self.finish(java, pod, conf, None)
    }

    fn java(&self, pod: &Pod) -> Result<Command> {
        let jamm = self.jar("jamm-").context("the image has no jamm jar")?;
        let (dump, free) = (format!("{}/heap.hprof", mounts::DATA), volume::free_bytes(Path::new(mounts::DATA)));
        let mut java = Command::new("java");
        java.args(FIXED).args(memory::options(&pod.config, free.map(|free| (&*dump, free)))).args(opens());
        java.arg(format!("-javaagent:{}", jamm.display()))
            .arg(format!("-Dcassandra.storagedir={}", mounts::DATA))
            .arg(format!("-Dcassandra.logdir.audit={}/audit", mounts::DATA))
            .arg(format!("-Djava.library.path={}/sigar-bin", self.lib.display()))
            .arg(format!("-Djava.net.preferIPv4Stack={}", pod.address.is_ipv4()));
        for name in JVM_VARIABLES {
            if let Some(kept) = std::env::var(name).ok().and_then(|options| without_refused(name, &options)) {
                java.env(name, kept);
            }
        }
        Ok(java)
    }

    /// `last` overrides the user's options.
    fn finish(&self, mut java: Command, pod: &Pod, conf: &Path, last: Option<String>) -> Result<Command> {
        if let Some(jemalloc) = Some("/usr/local/lib/libjemalloc.so").filter(|path| Path::new(path).exists()) {
            java.env("LD_PRELOAD", jemalloc).arg(format!("-Dcassandra.libjemalloc={jemalloc}"));
        }
        let class_path = std::env::join_paths([conf].into_iter().chain(self.jars.iter().map(PathBuf::as_path)))?;
        java.env("MALLOC_ARENA_MAX", "4").args(&pod.config.jvm_options).args(last);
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
    // Every node has Jolokia, for what its backend lacks. Icarus uses the JMX port.
    let mut options = vec![agent(JOLOKIA_AGENT, format!("config={}/jolokia.properties", conf.display()))];
    if pod.config.backend == Backend::ManagementApi {
        options.extend(management_api::agent_options(pod));
    }
    if pod.config.prometheus {
        let listen = sockets::loopback(inner::METRICS);
        options.push(agent(PROMETHEUS_AGENT, format!("{listen}:{}/prometheus.rules", conf.display())));
    }
    options
}

/// The variable's other options, if some may not be given. Validation cannot see what a ConfigMap or a webhook sets.
fn without_refused(name: &str, options: &str) -> Option<String> {
    let is_allowed = |option: &&str| refused_option(option).is_none();
    let (kept, refused): (Vec<_>, Vec<_>) = options.split_whitespace().partition(is_allowed);
    // A value may be a secret.
    let names: Vec<_> = refused.iter().filter_map(|option| option.split('=').next()).collect();
    (!refused.is_empty()).then(|| {
        eprintln!("ringwright-launcher: ignoring {} in {name}, which the operator has to set", names.join(", "));
        kept.join(" ")
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use ringwright_pod::NodeConfig;

    #[test]
    fn a_variable_loses_only_the_options_that_would_move_data() {
        let options = "-Duser.timezone=UTC '-Dcassandra.storagedir=/tmp'";
        assert_eq!(without_refused("_JAVA_OPTIONS", options).as_deref(), Some("-Duser.timezone=UTC"));
        assert_eq!(without_refused("_JAVA_OPTIONS", "-Duser.name='a  b'"), None);
    }

    #[test]
    fn every_node_has_jolokia_and_metrics_only_on_request_and_on_loopback() {
        let agents = |backend, prometheus| {
            let mut options =
                agents(&Pod::with(NodeConfig { backend, prometheus, ..NodeConfig::default() }), Path::new("/conf"));
            options.retain(|option| option.starts_with("-javaagent:"));
            options
        };
        assert!(matches!(&agents(Backend::Icarus, false)[..], [only] if only.contains("jolokia")));
        assert!(matches!(&agents(Backend::ManagementApi, false)[..], [_, own] if own.contains("mgmtapi")));
        assert!(
            agents(Backend::Jolokia, true)[1].ends_with("prometheus-agent.jar=127.0.0.1:19404:/conf/prometheus.rules")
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

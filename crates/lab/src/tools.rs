//! Programs and jars, fetched on first use.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::command::run;
use crate::{cache, host};

pub const KUBERNETES_VERSION: &str = "1.34.3";
const HELM_VERSION: &str = "4.2.0";

fn kubernetes_entry() -> String {
    format!("kubernetes-{KUBERNETES_VERSION}")
}

/// Fails unless [`kubernetes`] is installed or can be.
pub fn check() -> Result<()> {
    let installed = cache::is_complete(&kubernetes_entry());
    ensure!(
        installed || host::find_program("micromamba").is_some(),
        "install micromamba and put it on PATH: it fetches Kubernetes from conda-forge"
    );
    Ok(())
}

/// The folder that holds the Kubernetes programs, etcd and CoreDNS.
pub fn kubernetes() -> Result<PathBuf> {
    check()?;
    let dir = cache::entry(&kubernetes_entry(), |dir| {
        let mut create = conda_environment(dir);
        create.args(["etcd", "coredns"]);
        create.args(["server", "node", "client"].map(|part| format!("kubernetes-{part}={KUBERNETES_VERSION}")));
        run(&mut create).map(drop)
    })?;
    Ok(dir.join("env/bin"))
}

/// Helm, with settings and caches of its own in place of the user's.
pub fn helm() -> Result<Command> {
    let dir = cache::entry(&format!("helm-{HELM_VERSION}"), |dir| {
        run(conda_environment(dir).arg(format!("kubernetes-helm={HELM_VERSION}"))).map(drop)
    })?;
    let mut helm = Command::new(dir.join("env/bin/helm"));
    helm.envs(["HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"].map(|name| (name, dir.join("home"))));
    Ok(helm)
}

/// A Java 11 development kit, which Cassandra 4.1 needs and Debian no longer has.
pub fn java_11() -> Result<PathBuf> {
    let dir = cache::entry("java-11", |dir| run(conda_environment(dir).arg("openjdk=11")).map(drop))?;
    Ok(dir.join("env/lib/jvm"))
}

/// The version of Lua that Argo CD runs health checks in.
pub fn lua() -> Result<PathBuf> {
    let dir = cache::entry("lua-5.1", |dir| run(conda_environment(dir).arg("lua=5.1")).map(drop))?;
    Ok(dir.join("env/bin/lua"))
}

/// MinIO's server.
pub fn minio() -> Result<PathBuf> {
    let dir =
        cache::entry("minio-2025.01.20", |dir| run(conda_environment(dir).arg("minio-server=2025.01.20")).map(drop))?;
    Ok(dir.join("env/bin/minio"))
}

/// A plain copier for stores, which backups are measured against.
pub fn rclone() -> Result<PathBuf> {
    let dir = cache::entry("rclone-1.73.3", |dir| run(conda_environment(dir).arg("rclone=1.73.3")).map(drop))?;
    Ok(dir.join("env/bin/rclone"))
}

/// Medusa, likewise.
pub fn medusa() -> Result<PathBuf> {
    Ok(python_with("medusa-0.29.1", &["cassandra-medusa==0.29.1"])?.join("bin/medusa"))
}

/// Prometheus's tester of rules, which conda-forge lacks. Debian's package is only unpacked, since it would start a server.
pub fn promtool() -> Result<PathBuf> {
    if let Some(installed) = host::find_program("promtool") {
        return Ok(installed);
    }
    let dir = cache::entry("promtool", |dir| {
        // Stale lists may still do, and the download says so if they do not.
        let _ = run(Command::new("apt-get").args(["update", "-qq"]));
        let unpack =
            "apt-get download -qq promtool 2>/dev/null || apt-get download -qq prometheus && dpkg-deb -x *.deb .";
        run(Command::new("sh").args(["-c", unpack]).current_dir(dir)).context("put promtool on PATH").map(drop)
    })?;
    Ok(dir.join("usr/bin/promtool"))
}

/// The folder with `prometheus`.
pub fn prometheus() -> Result<PathBuf> {
    let dir = cache::entry("prometheus-2.34.0", |dir| run(conda_environment(dir).arg("prometheus=2.34.0")).map(drop))?;
    Ok(dir.join("env/bin"))
}

/// An installation of Python with these packages from PyPI.
fn python_with(name: &str, packages: &[&str]) -> Result<PathBuf> {
    let dir = cache::entry(name, |dir| {
        run(conda_environment(dir).args(["python=3.11", "pip"]))?;
        run(Command::new(dir.join("env/bin/pip")).args(["install", "--quiet"]).args(packages)).map(drop)
    })?;
    Ok(dir.join("env"))
}

/// Python, with Cassandra's driver and cqlsh.
pub fn python_driver() -> Result<PathBuf> {
    python_with("python-driver-3.30.1", &["cassandra-driver==3.30.1", "cqlsh==6.2.2"])
}

/// The folder with `ruff` and `mypy`.
pub fn python_checkers() -> Result<PathBuf> {
    Ok(python_with("python-checkers-1", &["ruff==0.17.8", "mypy==2.5.0"])?.join("bin"))
}

/// Azurite's server for blobs, with the Node.js that it runs on.
pub fn azurite() -> Result<Command> {
    let on_node = |dir: &Path, script: &str| {
        let mut node = Command::new(dir.join("env/bin/node"));
        node.arg(dir.join(script));
        node
    };
    let dir = cache::entry("azurite-3.37.0", |dir| {
        run(conda_environment(dir).arg("nodejs=22"))?;
        let mut npm = on_node(dir, "env/bin/npm");
        run(npm.args(["install", "--ignore-scripts", "--no-audit", "--no-fund", "azurite@3.37.0", "--prefix"]).arg(dir))
            .map(drop)
    })?;
    Ok(on_node(&dir, "node_modules/.bin/azurite-blob"))
}

/// A command that installs its further arguments in `dir/env`.
fn conda_environment(dir: &Path) -> Command {
    let mut create = Command::new("micromamba");
    create.args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"]);
    create.arg(dir.join("env"));
    create
}

/// The folder that holds Cassandra's jar, named as in its releases, and those it needs to run.
pub fn cassandra_jars(version: &str) -> Result<PathBuf> {
    let dir = cache::entry(&format!("cassandra-jars-{version}"), |dir| {
        let pom = format!(
            "<project><modelVersion>4.0.0</modelVersion>\
             <groupId>lab</groupId><artifactId>lab</artifactId><version>1</version>\
             <dependencies><dependency><groupId>org.apache.cassandra</groupId><artifactId>cassandra-all</artifactId>\
             <version>{version}</version></dependency></dependencies></project>"
        );
        fs::write(dir.join("pom.xml"), pom)?;
        maven(dir, "copy-dependencies", "-DincludeScope=runtime")?;
        let jar = |name| dir.join(format!("lib/{name}-{version}.jar"));
        Ok(fs::rename(jar("cassandra-all"), jar("apache-cassandra"))?)
    })?;
    Ok(dir.join("lib"))
}

/// One jar from Maven Central, without those it depends on.
pub fn jar(group: &str, artifact: &str, version: &str) -> Result<PathBuf> {
    let name = format!("{artifact}-{version}");
    let dir = cache::entry(&name, |dir| maven(dir, "copy", &format!("-Dartifact={group}:{artifact}:{version}")))?;
    Ok(dir.join(format!("lib/{name}.jar")))
}

fn maven(dir: &Path, goal: &str, option: &str) -> Result<()> {
    let mut mvn = Command::new("mvn");
    mvn.current_dir(dir).env("JAVA_HOME", host::java_home().context("Java 17 is not installed")?);
    mvn.args(["--batch-mode", "--quiet", &format!("org.apache.maven.plugins:maven-dependency-plugin:2.8:{goal}")]);
    run(mvn.arg(option).arg(format!("-DoutputDirectory={}", dir.join("lib").display()))).map(drop)
}

//! The images that the lab runs.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use ringwright_image::{ARCHIVE, Layer};
use serde_json::{Value, json};

use super::state_dir;
use crate::command::run;
use crate::{cache, host, tools};

/// Every busybox applet, and the pods' sandbox.
pub const BUSYBOX_IMAGE: &str = "docker.io/library/busybox:lab";
/// The operator, the launcher and the Java agents.
pub const OPERATOR_IMAGE: &str = "ringwright:lab";
/// Every lab has the image `cassandra:<this version>`.
pub const CASSANDRA_VERSION: &str = "5.0.9";
/// The version of the older release line that scenarios load.
pub const OLD_CASSANDRA_VERSION: &str = "4.1.10";

pub const OPERATOR_VARIABLE: &str = "RINGWRIGHT_BIN";
const LAUNCHER_VARIABLE: &str = "RINGWRIGHT_LAUNCHER_BIN";

/// Part of the cached images' names: raise it when their content changes.
pub(super) const REVISION: u32 = 2;
const CASSANDRA_USER: u32 = 999;
pub(super) const JAVA_HOME: &str = "/opt/java/openjdk";
const JAVA_MODULES: &str = "java.se,jdk.attach,jdk.crypto.ec,jdk.httpserver,jdk.jcmd,jdk.management,\
    jdk.management.agent,jdk.naming.dns,jdk.naming.rmi,jdk.net,jdk.security.auth,jdk.unsupported,jdk.zipfs";
/// Loaded at run time, by glibc's resolver or by the native code in Cassandra's jars, so ldd does not name them.
const LOADED_LIBRARIES: [&str; 8] = [
    "libnss_dns.so.2",
    "libnss_files.so.2",
    "libresolv.so.2",
    "libdl.so.2",
    "libpthread.so.0",
    "librt.so.1",
    "libutil.so.1",
    "libcrypt.so.1",
];

pub fn busybox() -> Result<PathBuf> {
    let dir = cache::entry(&format!("busybox-image-r{REVISION}"), |dir| {
        let layer = Layer::new(dir)?;
        add_busybox(&layer, run(Command::new("busybox").arg("--list"))?.lines().filter(|name| *name != "busybox"))?;
        layer.pack(BUSYBOX_IMAGE, &json!({"Cmd": ["/bin/sleep", "2147483647"], "Env": ["PATH=/bin"]})).map(drop)
    })?;
    Ok(dir.join(ARCHIVE))
}

fn add_busybox<'a>(layer: &Layer, mut applets: impl Iterator<Item = &'a str>) -> Result<()> {
    layer.binary(&host::find_program("busybox").context("busybox is not installed")?, "/bin/busybox")?;
    applets.try_for_each(|applet| layer.link(&format!("/bin/{applet}"), "busybox"))
}

/// Laid out like the official image, without its scripts and stock configuration.
pub fn cassandra(version: &str) -> Result<PathBuf> {
    let plain = version.chars().all(|c| c.is_ascii_alphanumeric() || c == '.' || c == '-');
    let known = version.starts_with("4.1.") || version.starts_with("5.");
    ensure!(plain && known, "the lab builds images of Cassandra 4.1 and 5 only, not of {version:?}");
    let dir = cache::entry(&format!("cassandra-image-{version}-r{REVISION}"), |dir| {
        let layer = Layer::new(dir)?;
        let config = add_cassandra(&layer, version)?;
        layer.pack(&format!("docker.io/library/cassandra:{version}"), &config).map(drop)
    })?;
    Ok(dir.join(ARCHIVE))
}

/// Returns the image's configuration.
pub(super) fn add_cassandra(layer: &Layer, version: &str) -> Result<Value> {
    add_system(layer)?;
    add_java(layer, &if version.starts_with("4.") { tools::java_11()? } else { java_17()? })?;
    for jar in fs::read_dir(tools::cassandra_jars(version)?)? {
        let jar = jar?;
        layer.copy(&jar.path(), Path::new("/opt/cassandra/lib").join(jar.file_name()))?;
    }
    for (alias, folder) in [("conf", "/etc/cassandra"), ("data", "/var/lib/cassandra"), ("logs", "/var/log/cassandra")]
    {
        layer.folder(folder, CASSANDRA_USER, 0o1777)?;
        layer.link(&format!("/opt/cassandra/{alias}"), folder)?;
    }
    Ok(json!({
        "Env": [
            format!("PATH=/opt/cassandra/bin:{JAVA_HOME}/bin:/usr/local/bin:/usr/bin:/bin"),
            format!("JAVA_HOME={JAVA_HOME}"),
            format!("CASSANDRA_VERSION={version}"),
            "CASSANDRA_HOME=/opt/cassandra",
            "CASSANDRA_CONF=/etc/cassandra",
        ],
        "Volumes": {"/var/lib/cassandra": {}},
        "Cmd": ["bash"],
    }))
}

pub(super) fn java_17() -> Result<PathBuf> {
    host::java_home().context("Java 17 is not installed")
}

pub(super) fn add_system(layer: &Layer) -> Result<()> {
    let applets = "cat chmod cp date dd df du env find grep head hostname id kill ln ls mkdir mv ps rm sed sh \
        sleep stat sync tail touch uname wc";
    add_busybox(layer, applets.split_whitespace())?;
    layer.link("/usr/bin/env", "/bin/busybox")?;
    layer.binary(&host::find_program("bash").context("bash is not installed")?, "/bin/bash")?;
    let jemalloc = host::find_library("libjemalloc.so.2").context("jemalloc is not installed")?;
    layer.binary(&jemalloc, "/usr/local/lib/libjemalloc.so")?;
    for library in LOADED_LIBRARIES.into_iter().filter_map(host::find_library) {
        layer.binary(&library, &library)?;
    }
    let id = CASSANDRA_USER;
    layer.write(
        "/etc/passwd",
        &format!("root:x:0:0::/root:/bin/bash\ncassandra:x:{id}:{id}::/home/cassandra:/bin/sh\n"),
    )?;
    layer.write("/etc/group", &format!("root:x:0:\ncassandra:x:{id}:\n"))?;
    layer.write("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n")
}

pub(super) fn add_java(layer: &Layer, kit: &Path) -> Result<()> {
    let home = layer.place(JAVA_HOME)?;
    let mut jlink = Command::new(kit.join("bin/jlink"));
    jlink.args(["--add-modules", JAVA_MODULES, "--strip-debug", "--no-header-files", "--no-man-pages", "--output"]);
    run(jlink.arg(&home))?;
    // The class data archive shortens every start.
    run(Command::new(home.join("bin/java")).args(["-Xshare:dump", "-Xmx128m"]))?;
    // Not every library: those for graphics and sound would bring in far more.
    for binary in ["bin/java", "lib/server/libjvm.so", "lib/libzip.so", "lib/libnet.so", "lib/libinstrument.so"] {
        layer.libraries_of(&home.join(binary))?;
    }
    Ok(())
}

pub fn has_operator() -> bool {
    env::var_os(OPERATOR_VARIABLE).is_some()
}

/// The two binaries of an operator's image.
pub struct Build {
    /// `ringwright`.
    pub operator: PathBuf,
    /// `ringwright-launcher`, statically linked.
    pub launcher: PathBuf,
}

impl Build {
    /// What `cargo xtask` has built.
    pub fn current() -> Result<Self> {
        let binary = |variable: &str| {
            env::var_os(variable)
                .map(PathBuf::from)
                .with_context(|| format!("{variable} is not set: use `cargo xtask`"))
        };
        Ok(Self { operator: binary(OPERATOR_VARIABLE)?, launcher: binary(LAUNCHER_VARIABLE)? })
    }
}

/// Never cached, because its binaries change with every build.
pub fn operator(build: &Build, name: &str) -> Result<PathBuf> {
    let (dir, downloads) = (state_dir().join("operator-image"), cache::root().join("agents"));
    ringwright_image::operator(&dir, &build.operator, &build.launcher, &downloads)?
        .pack(name, &ringwright_image::operator_config())
}

//! Images with the tools of clients. The usual Cassandra image of the lab has none, so that it loads quickly.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use ringwright_image::{ARCHIVE, Layer};
use serde_json::json;

use super::{
    images::{self, CASSANDRA_VERSION, REVISION},
    lifecycle,
};
use crate::{cache, command::run, java, tools};

/// Python, with the driver installed already, since there is no network inside.
pub const PYTHON_IMAGE: &str = "python:3.11-slim";

/// A shell command that runs nodetool with the shell's arguments, in any of the lab's Cassandra images.
pub fn nodetool() -> String {
    format!(
        "exec java -Xmx128m -XX:TieredStopAtLevel=1 -Duser.home=/tmp {} -cp '/opt/cassandra/lib/*' \
         org.apache.cassandra.tools.NodeTool \"$@\"",
        java::opens().join(" ")
    )
}

fn add_script(layer: &Layer, name: &str, line: &str) -> Result<()> {
    let path = format!("/usr/local/bin/{name}");
    layer.write(&path, &format!("#!/bin/sh\n{line}\n"))?;
    Ok(fs::set_permissions(layer.path(path), fs::Permissions::from_mode(0o755))?)
}

fn add_python(layer: &Layer) -> Result<()> {
    let (from, to) = (tools::python_driver()?, layer.place("/opt/python/bin/python3.11")?);
    fs::copy(from.join("bin/python3.11"), to)?;
    crate::host::find_library("libm.so.6").iter().try_for_each(|library| layer.binary(library, library))?;
    run(Command::new("cp").arg("--archive").arg(from.join("lib")).arg(layer.path("/opt/python")))?;
    layer.copy(&from.join("bin/cqlsh"), Path::new("/opt/python/cqlsh.py"))?;
    add_script(layer, "python", "exec /opt/python/bin/python3.11 \"$@\"")?;
    add_script(layer, "pip", "exec python -m pip --disable-pip-version-check \"$@\"")?;
    add_script(layer, "cqlsh", "exec python /opt/python/cqlsh.py \"$@\"")
}

fn archives() -> Result<[PathBuf; 2]> {
    let cassandra = cache::entry(&format!("cassandra-tools-image-{CASSANDRA_VERSION}-r{REVISION}"), |dir| {
        let layer = Layer::new(dir)?;
        let config = images::add_cassandra(&layer, CASSANDRA_VERSION)?;
        add_python(&layer)?;
        add_script(&layer, "nodetool", &nodetool())?;
        layer.pack(&format!("docker.io/library/cassandra:{CASSANDRA_VERSION}"), &config).map(drop)
    })?;
    let python = cache::entry(&format!("python-image-r{REVISION}"), |dir| {
        let layer = Layer::new(dir)?;
        images::add_system(&layer)?;
        add_python(&layer)?;
        layer
            .pack(&format!("docker.io/library/{PYTHON_IMAGE}"), &json!({"Env": ["PATH=/usr/local/bin:/bin"]}))
            .map(drop)
    })?;
    Ok([cassandra, python].map(|dir| dir.join(ARCHIVE)))
}

/// Builds the images, which fetches packages, and so has to happen outside the lab.
pub fn prepare_clients() -> Result<()> {
    lifecycle::ensure_tools()?;
    archives().map(drop)
}

/// Imports [`PYTHON_IMAGE`], and gives the Cassandra image cqlsh and nodetool.
pub fn load_clients() -> Result<()> {
    lifecycle::ensure_up()?;
    archives()?.iter().try_for_each(|archive| lifecycle::import(archive))
}

//! Another build of the operator, made by changing constants in copies of the binaries. Compiling one would take
//! minutes, and a switch for it would have to ship.

use std::{fs, ops::Range, path::Path, process::Command};

use anyhow::{Context, Result, ensure};

use crate::{
    command::run,
    lab::{self, Build},
};

pub const TAG: &str = "second";

/// What tells a pod of one build from a pod of the other. Each text is as long as its counterpart.
pub struct Marks<'a> {
    /// The default memory of the init container.
    pub memory: &'a str,
    /// How the launcher's usage message begins.
    pub usage: &'a str,
}

pub const FIRST: Marks = Marks { memory: "64Mi", usage: "the operator runs this in Cassandra pods" };
pub const SECOND: Marks = Marks { memory: "96Mi", usage: "a second build of this in Cassandra pods" };

/// Imports it as `ringwright:<TAG>`.
pub fn load() -> Result<()> {
    let (first, dir) = (Build::current()?, tempfile::tempdir_in(lab::state_dir())?);
    let second = Build { operator: dir.path().join("operator"), launcher: dir.path().join("launcher") };
    copy_changed(&first.operator, &second.operator, FIRST.memory, SECOND.memory)?;
    copy_changed(&first.launcher, &second.launcher, FIRST.usage, SECOND.usage)?;
    lab::load_operator(&second, &format!("ringwright:{TAG}"))
}

fn copy_changed(from: &Path, to: &Path, old: &str, new: &str) -> Result<()> {
    ensure!(old.len() == new.len(), "`{new}` does not fit in place of `{old}`");
    let mut bytes = fs::read(from)?;
    // A short text could occur in machine code by chance.
    let constants = bytes.get_mut(constants(from)?).context("the binary is cut short")?;
    let places: Vec<_> = constants
        .windows(old.len())
        .enumerate()
        .filter(|(_, text)| *text == old.as_bytes())
        .map(|(at, _)| at)
        .collect();
    ensure!(!places.is_empty(), "{} no longer has the constant `{old}`", from.display());
    for at in places {
        constants[at..at + new.len()].copy_from_slice(new.as_bytes());
    }
    fs::write(to, bytes)?;
    Ok(fs::set_permissions(to, fs::metadata(from)?.permissions())?)
}

/// Where in the file its read-only data is.
fn constants(binary: &Path) -> Result<Range<usize>> {
    let sections = run(Command::new("readelf").args(["--sections", "--wide"]).arg(binary))?;
    // The name is followed by the type, the address, the offset and the size.
    let mut columns = sections.split_whitespace().skip_while(|word| *word != ".rodata").skip(3);
    let mut next = || usize::from_str_radix(columns.next()?, 16).ok();
    let (offset, size) = next().zip(next()).context("readelf shows no .rodata")?;
    Ok(offset..offset + size)
}

//! The folder that keeps downloads and images between runs.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::{env, io};

use anyhow::{Context, Result};

pub const VARIABLE: &str = "RINGWRIGHT_CACHE";

/// Written last, so that an interrupted install starts over.
const COMPLETE: &str = ".complete";

pub fn root() -> PathBuf {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let root = variable(VARIABLE).unwrap_or_else(|| {
        let home = || env::home_dir().unwrap_or_else(env::temp_dir).join(".cache");
        variable("XDG_CACHE_HOME").unwrap_or_else(home).join("ringwright")
    });
    std::path::absolute(&root).unwrap_or(root)
}

/// Waits for other processes that hold `name`, and holds it until the file is dropped.
pub fn lock(name: &str) -> Result<File> {
    let dir = root().join("locks");
    fs::create_dir_all(&dir).with_context(|| format!("cannot create {}", dir.display()))?;
    let file = File::create(dir.join(name)).with_context(|| format!("cannot write to {}", dir.display()))?;
    file.lock()?;
    Ok(file)
}

/// The cached folder `name`, which `fill` fills on first use.
pub fn entry(name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let _lock = lock(name)?;
    let dir = root().join(name);
    if !is_complete(name) {
        eprintln!("Preparing {name} (first use only)");
        remove(&dir)?;
        fs::create_dir_all(&dir)?;
        fill(&dir).with_context(|| format!("cannot prepare {name}"))?;
        File::create(dir.join(COMPLETE))?;
    }
    Ok(dir)
}

pub fn is_complete(name: &str) -> bool {
    root().join(name).join(COMPLETE).exists()
}

/// Removes a folder, if it exists.
pub fn remove(dir: &Path) -> Result<()> {
    match fs::remove_dir_all(dir) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => outcome.with_context(|| format!("cannot remove {}", dir.display())),
    }
}

//! Builds a one-layer image archive from files on this machine, with no daemon.

use std::fs;
use std::os::unix::fs::{PermissionsExt, chown, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::cache;
use crate::command::run;

pub const ARCHIVE: &str = "image.tar";

pub struct Layer {
    dir: PathBuf,
}

impl Layer {
    /// Starts an image whose [`ARCHIVE`] will be in `dir`.
    pub fn new(dir: &Path) -> Result<Self> {
        let layer = Self { dir: dir.to_owned() };
        cache::remove(&dir.join("work"))?;
        layer.folder("/tmp", 0, 0o1777)?;
        Ok(layer)
    }

    /// Where a path of the image is while it is built.
    pub fn path(&self, inside: impl AsRef<Path>) -> PathBuf {
        let inside = inside.as_ref();
        self.dir.join("work/root").join(inside.strip_prefix("/").unwrap_or(inside))
    }

    /// Like [`Self::path`], with the parent folders created.
    pub fn place(&self, inside: impl AsRef<Path>) -> Result<PathBuf> {
        let path = self.path(inside);
        path.parent().map(fs::create_dir_all).transpose()?;
        Ok(path)
    }

    pub fn folder(&self, inside: &str, owner: u32, mode: u32) -> Result<()> {
        let path = self.path(inside);
        fs::create_dir_all(&path)?;
        chown(&path, Some(owner), Some(owner))?;
        Ok(fs::set_permissions(path, fs::Permissions::from_mode(mode))?)
    }

    pub fn write(&self, inside: &str, text: &str) -> Result<()> {
        Ok(fs::write(self.place(inside)?, text)?)
    }

    pub fn link(&self, inside: &str, target: &str) -> Result<()> {
        Ok(symlink(target, self.place(inside)?)?)
    }

    pub fn copy(&self, source: &Path, inside: impl AsRef<Path>) -> Result<()> {
        fs::copy(source, self.place(inside)?).with_context(|| format!("cannot copy {}", source.display())).map(drop)
    }

    /// Copies a program or library with the shared libraries it needs.
    pub fn binary(&self, source: &Path, inside: impl AsRef<Path>) -> Result<()> {
        self.copy(source, inside)?;
        self.libraries_of(source)
    }

    pub fn libraries_of(&self, binary: &Path) -> Result<()> {
        // ldd fails on a static binary, which needs nothing. Cargo's library path means nothing in an image.
        let listing =
            Command::new("ldd").arg(binary).env_remove("LD_LIBRARY_PATH").output().context("cannot run ldd")?;
        for library in String::from_utf8_lossy(&listing.stdout).split_whitespace().map(Path::new) {
            if library.is_absolute()
                && library.is_file()
                && !library.starts_with(&self.dir)
                && !self.path(library).exists()
            {
                self.copy(library, library)?;
            }
        }
        Ok(())
    }

    /// Packs the layer with an image configuration (`Entrypoint`, `Env`, `User` and so on).
    pub fn pack(self, tag: &str, config: &Value) -> Result<PathBuf> {
        let work = self.dir.join("work");
        let tool = |name: &str, args: &[&str]| run(Command::new(name).current_dir(&work).args(args));
        // Whatever the caller's umask, containers do not run as root.
        tool("tar", &["--numeric-owner", "--mode=a+rX", "-C", "root", "-cf", "layer.tar", "."])?;
        let sum = tool("sha256sum", &["layer.tar"])?;
        let digest = sum.split_whitespace().next().context("sha256sum printed nothing")?;
        let architecture = match std::env::consts::ARCH {
            "x86_64" => "amd64",
            "aarch64" => "arm64",
            other => other,
        };
        let image = json!({
            "architecture": architecture, "os": "linux", "config": config,
            "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{digest}")]},
        });
        let manifest = json!([{"Config": "config.json", "RepoTags": [tag], "Layers": ["layer.tar"]}]);
        fs::write(work.join("config.json"), image.to_string())?;
        fs::write(work.join("manifest.json"), manifest.to_string())?;
        tool("tar", &["-cf", &format!("../{ARCHIVE}"), "layer.tar", "config.json", "manifest.json"])?;
        cache::remove(&work)?;
        Ok(self.dir.join(ARCHIVE))
    }
}

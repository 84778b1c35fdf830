//! Builds a one-layer image archive from files on this machine, with no daemon.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::host::{remove, run, sha256};

/// The file that [`Layer::pack`] makes. Docker, Podman, kind and containerd load this format.
pub const ARCHIVE: &str = "image.tar";

/// An image in the making.
pub struct Layer {
    dir: PathBuf,
}

impl Layer {
    /// Starts an image whose [`ARCHIVE`] will be in `dir`.
    pub fn new(dir: &Path) -> Result<Self> {
        let layer = Self { dir: dir.to_owned() };
        remove(&dir.join("work"))?;
        fs::create_dir_all(layer.path("/tmp")).with_context(|| format!("cannot write to {}", dir.display()))?;
        fs::set_permissions(layer.path("/tmp"), fs::Permissions::from_mode(0o1777))?;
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

    /// Makes a folder that belongs to `owner`, which takes root.
    pub fn folder(&self, inside: &str, owner: u32, mode: u32) -> Result<()> {
        let path = self.path(inside);
        fs::create_dir_all(&path)?;
        chown(&path, Some(owner), Some(owner))?;
        Ok(fs::set_permissions(path, fs::Permissions::from_mode(mode))?)
    }

    /// Makes a text file.
    pub fn write(&self, inside: &str, text: &str) -> Result<()> {
        Ok(fs::write(self.place(inside)?, text)?)
    }

    /// Makes a symbolic link.
    pub fn link(&self, inside: &str, target: &str) -> Result<()> {
        Ok(symlink(target, self.place(inside)?)?)
    }

    /// Copies a file of this machine.
    pub fn copy(&self, source: &Path, inside: impl AsRef<Path>) -> Result<()> {
        fs::copy(source, self.place(inside)?).with_context(|| format!("cannot copy {}", source.display())).map(drop)
    }

    /// Copies a program or library with the shared libraries it needs.
    pub fn binary(&self, source: &Path, inside: impl AsRef<Path>) -> Result<()> {
        self.copy(source, inside)?;
        self.libraries_of(source)
    }

    /// Copies the shared libraries that `binary` needs, to the paths that they have here.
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

    /// Puts the image's files in place of the folder `to`, for another tool to pack.
    pub fn move_to(self, to: &Path) -> Result<()> {
        remove(to)?;
        fs::rename(self.dir.join("work/root"), to)?;
        remove(&self.dir.join("work"))
    }

    /// Packs the layer with an image configuration (`Entrypoint`, `Env`, `User` and so on).
    pub fn pack(self, tag: &str, config: &Value) -> Result<PathBuf> {
        let work = self.dir.join("work");
        let tool = |name: &str, args: &[&str]| run(Command::new(name).current_dir(&work).args(args));
        // The builder's own user means nothing in an image. Only root can have chosen owners.
        let owners: &[&str] = if fs::metadata(&work)?.uid() == 0 { &[] } else { &["--owner=0", "--group=0"] };
        // Whatever the caller's umask, containers do not run as root.
        tool("tar", &[owners, &["--numeric-owner", "--mode=a+rX", "-C", "root", "-cf", "layer.tar", "."]].concat())?;
        let digest = sha256(&work.join("layer.tar"))?;
        let architecture = match std::env::consts::ARCH {
            "x86_64" => "amd64",
            "aarch64" => "arm64",
            "powerpc64" if cfg!(target_endian = "little") => "ppc64le",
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
        remove(&work)?;
        Ok(self.dir.join(ARCHIVE))
    }
}

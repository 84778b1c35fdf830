//! Builds the binaries that the lab runs and the image holds.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// What `cargo run` sets for this program. A child cargo that saw them would run build scripts again.
const RUN_VARIABLES: [&str; 7] = [
    "CARGO_MANIFEST_",
    "CARGO_PKG_",
    "CARGO_BIN_",
    "CARGO_CRATE_",
    "CARGO_PRIMARY_PACKAGE",
    "OUT_DIR",
    "RUST_RECURSION_COUNT",
];

/// Cargo, in the workspace's root, with the words of `args`.
pub fn cargo(args: &str) -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    let package = env::var_os("CARGO_MANIFEST_DIR").unwrap_or_else(|| env!("CARGO_MANIFEST_DIR").into());
    command.current_dir(Path::new(&package).join("..")).args(args.split_whitespace());
    for (name, _) in env::vars_os() {
        if name.to_str().is_some_and(|name| RUN_VARIABLES.iter().any(|prefix| name.starts_with(prefix))) {
            command.env_remove(name);
        }
    }
    // A relative CARGO_TARGET_DIR would mean another folder there.
    if let Ok(dir) = target_dir() {
        command.env("CARGO_TARGET_DIR", dir);
    }
    command
}

pub fn run(command: &mut Command) -> Result<()> {
    let words: Vec<_> = [command.get_program()].into_iter().chain(command.get_args()).collect();
    let line = words.join(" ".as_ref()).display().to_string();
    let status = command.status().with_context(|| format!("cannot run `{line}`"))?;
    ensure!(status.success(), "`{line}` failed ({status})");
    Ok(())
}

/// This program is `<target>/debug/xtask`, however the folder was configured.
fn target_dir() -> Result<PathBuf> {
    Ok(env::current_exe()?.ancestors().nth(2).context("xtask is not in a target folder")?.to_owned())
}

#[derive(Clone, Copy)]
pub enum Profile {
    Dev,
    Release,
}

impl Profile {
    fn folder(self) -> &'static str {
        match self {
            Self::Dev => "debug",
            Self::Release => "release",
        }
    }
}

pub struct Binaries {
    profile: Profile,
    target: PathBuf,
    host: String,
}

impl Binaries {
    fn locate(profile: Profile) -> Result<Self> {
        let version = cargo("--version --verbose").output().context("cannot run cargo")?;
        let version = String::from_utf8_lossy(&version.stdout);
        let host = version.lines().find_map(|line| line.strip_prefix("host: ")).context("cargo names no host")?;
        Ok(Self { profile, target: target_dir()?, host: host.to_owned() })
    }

    /// Builds everything, in the dev profile.
    pub fn build() -> Result<Self> {
        Self::build_in(Profile::Dev)
    }

    /// A release build has the operator and the launcher, but not the lab's own binary.
    pub fn build_in(profile: Profile) -> Result<Self> {
        let binaries = Self::locate(profile)?;
        let (build, what) = match profile {
            Profile::Dev => ("build", "--workspace --bins"),
            Profile::Release => ("build --release --locked", "--package ringwright"),
        };
        run(&mut cargo(&format!("{build} {what}")))?;
        // The launcher runs in images whose C library is not ours, and a static glibc would still load theirs.
        let target = binaries.launcher_target();
        let mut launcher = cargo(&format!("{build} --package ringwright-launcher --target {target}"));
        run(&mut launcher).with_context(|| {
            format!("the launcher needs `rustup target add {target}` and musl-gcc, which Debian has in musl-tools")
        })?;
        Ok(binaries)
    }

    /// The simulated nodes are optimized too, or their time would pass for the operator's. They need no launcher.
    pub fn build_for_bench() -> Result<Self> {
        run(&mut cargo("build --release --locked --package ringwright --package ringwright-lab"))?;
        Self::locate(Profile::Release)
    }

    /// Builds only a missing lab binary, so that a lab can be used and stopped while the code does not compile.
    pub fn existing() -> Result<Self> {
        let binaries = Self::locate(Profile::Dev)?;
        if !Path::new(binaries.lab().get_program()).exists() {
            run(&mut cargo("build --workspace --bin ringwright-lab"))?;
        }
        Ok(binaries)
    }

    pub fn target(&self) -> &Path {
        &self.target
    }

    pub fn operator(&self) -> PathBuf {
        self.target.join(self.profile.folder()).join("ringwright")
    }

    fn launcher_target(&self) -> String {
        self.host.replace("-gnu", "-musl")
    }

    pub fn launcher(&self) -> PathBuf {
        self.target.join(self.launcher_target()).join(self.profile.folder()).join("ringwright-launcher")
    }

    pub fn lab(&self) -> Command {
        let mut command = Command::new(self.target.join(self.profile.folder()).join("ringwright-lab"));
        command.env("RINGWRIGHT_BIN", self.operator()).env("RINGWRIGHT_LAUNCHER_BIN", self.launcher());
        command
    }
}

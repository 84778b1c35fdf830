//! Builds as a user would: outside the workspace, from what would be published.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;

use crate::{cache, command};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const CRATES: [&str; 6] = [
    "ringwright-vocabulary",
    "ringwright-pod",
    "ringwright-planner",
    "ringwright-api",
    "ringwright-node",
    "ringwright-engine",
];

/// What an embedder has to write, as in the engine's README.
const MANIFEST: &str = r#"
[package]
name = "stores"
edition = "2024"

[workspace]

[dependencies]
futures = "0.3"
k8s-openapi = { version = "0.29", features = ["latest"] }
kube = { version = "5.3", default-features = false, features = ["aws-lc-rs", "derive", "rustls-tls"] }
ringwright-engine = "0.1"
rustls = { version = "0.23", default-features = false, features = ["aws_lc_rs"] }
schemars = "1"
serde = "1"
serde_json = "1"
tokio = { version = "1", features = ["macros", "rt-multi-thread"] }

[patch.crates-io]
"#;

pub fn workspace() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// It is kept, so that only the first run builds the dependencies.
fn target() -> PathBuf {
    cache::root().join("embed-target")
}

fn cargo(dir: &Path, args: &str) -> Command {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command
        .current_dir(dir)
        .args(args.split(' '))
        .env("CARGO_TARGET_DIR", target())
        .env("CARGO_PROFILE_DEV_DEBUG", "false");
    command
}

/// Returns the binary of the engine's example.
pub fn example(dir: &Path) -> Result<PathBuf> {
    let mut package = cargo(&workspace(), "package --no-verify --allow-dirty");
    command::run(package.args(CRATES.iter().flat_map(|name| ["--package", name])))?;
    let (project, mut manifest) = (dir.join("stores"), MANIFEST.to_owned());
    fs::create_dir_all(project.join("src"))?;
    for name in CRATES {
        let archive = target().join(format!("package/{name}-{VERSION}.crate"));
        // Without `-m`, every file would seem older than the last build.
        command::run(Command::new("tar").arg("-xmf").arg(archive).current_dir(dir))?;
        manifest += &format!("{name} = {{ path = \"../{name}-{VERSION}\" }}\n");
    }
    fs::write(project.join("Cargo.toml"), manifest)?;
    fs::copy(dir.join(format!("ringwright-engine-{VERSION}/examples/own_resource.rs")), project.join("src/main.rs"))?;
    // The scenario is about our packages, and not about what others have released since.
    fs::copy(workspace().join("Cargo.lock"), project.join("Cargo.lock"))?;
    command::run(&mut cargo(&project, "build"))?;
    Ok(target().join("debug/stores"))
}

/// Installs the last commit, and returns the binary.
pub fn install_from_git(dir: &Path) -> Result<PathBuf> {
    let url = format!("file://{}", fs::canonicalize(workspace())?.display());
    command::run(cargo(dir, "install ringwright --locked --debug --git").arg(url).arg("--root").arg(dir))?;
    Ok(dir.join("bin/ringwright"))
}

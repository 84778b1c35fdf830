//! Follows the certificates that are mounted into the pod, and has Cassandra load new ones.
//!
//! The servers read a copy. The mount is emptied when its Secret is deleted, and a restart should outlive that.

use std::{
    fs,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    process::{Child, Command},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use ringwright_node::Tls;
use ringwright_pod::mounts;

pub const AUTHORITIES: &str = "ca.crt";
const CERTIFICATE: &str = "tls.crt";
const KEY: &str = "tls.key";
/// The key and then the certificate, as Cassandra wants them.
pub const BOTH: &str = "keystore.pem";
const REVISION: &str = "revision";

/// Cassandra looks at its files by itself every ten minutes.
const OWN_RELOAD: Duration = Duration::from_secs(11 * 60);
const RETRY_PAUSE: Duration = Duration::from_secs(20);

pub struct Keystore {
    mount: PathBuf,
    copy: PathBuf,
}

impl Keystore {
    pub fn cassandra() -> Self {
        Self { mount: mounts::KEYSTORE.into(), copy: Path::new(mounts::TOOLS).join("keystore") }
    }

    pub fn door() -> Self {
        Self { mount: mounts::MANAGEMENT_KEYSTORE.into(), copy: Path::new(mounts::TOOLS).join("management-keystore") }
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.copy.join(name)
    }

    /// The CAs, the certificate and the key, as last copied.
    pub fn read(&self) -> Result<[String; 3]> {
        let read = |name| fs::read_to_string(self.file(name)).context("cannot read the certificates");
        Ok([read(AUTHORITIES)?, read(CERTIFICATE)?, read(KEY)?])
    }

    /// For a connection to a server that shows this same certificate, under `name`.
    pub fn tls(&self, name: &str) -> Result<Tls> {
        let [authorities, chain, key] = self.read()?;
        Ok(Tls::from_pem(&authorities, &chain, &key, name)?)
    }

    /// Brings the copy up to date, and returns its revision if there is one.
    pub fn refresh(&self) -> Result<Option<String>> {
        let mounted = |name: &str| fs::read_to_string(self.mount.join(name)).ok();
        let copied = fs::read_to_string(self.file(REVISION)).ok();
        let Some(revision) = mounted(REVISION).filter(|revision| Some(revision) != copied.as_ref()) else {
            return Ok(copied);
        };
        let [Some(authorities), Some(certificate), Some(key), Some(still)] =
            [AUTHORITIES, CERTIFICATE, KEY, REVISION].map(mounted)
        else {
            return Ok(copied);
        };
        // The kubelet has swapped the files under us.
        if still != revision {
            return Ok(copied);
        }
        let both = format!("{key}{certificate}");
        let write = || {
            fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.copy)?;
            let files = [(AUTHORITIES, &authorities), (CERTIFICATE, &certificate), (KEY, &key), (BOTH, &both)];
            files.into_iter().chain([(REVISION, &revision)]).try_for_each(|(name, text)| {
                fs::write(self.file("next"), text)?;
                fs::rename(self.file("next"), self.file(name))
            })
        };
        write().context("cannot copy the certificates")?;
        Ok(Some(revision))
    }
}

/// Gets a running Cassandra to load each revision.
pub struct Reloader {
    command: Command,
    loaded: Option<String>,
    pending: Option<Pending>,
}

struct Pending {
    revision: String,
    since: Instant,
    tried: Option<Instant>,
    process: Option<Child>,
}

impl Drop for Pending {
    fn drop(&mut self) {
        // Either call fails only if it is gone.
        if let Some(process) = &mut self.process {
            let _ = process.kill();
            let _ = process.wait();
        }
    }
}

impl Reloader {
    /// Cassandra has started with the revision `loaded`, and `command` has it read the files again.
    pub fn new(command: Command, loaded: Option<String>) -> Self {
        Self { command, loaded, pending: None }
    }

    /// Moves on towards the revision that has been `copied`, and returns the one that Cassandra has.
    pub fn follow(&mut self, copied: Option<String>, now: Instant) -> Option<String> {
        let due = copied.filter(|copied| Some(copied) != self.loaded.as_ref());
        if self.pending.as_ref().map(|pending| &pending.revision) != due.as_ref() {
            self.pending = due.map(|revision| Pending { revision, since: now, tried: None, process: None });
        }
        let Some(pending) = &mut self.pending else { return self.loaded.clone() };
        let status = pending.process.as_mut().and_then(|process| process.try_wait().ok().flatten());
        if status.is_some_and(|status| status.success()) || now.duration_since(pending.since) > OWN_RELOAD {
            eprintln!("ringwright-launcher: Cassandra has loaded revision {} of its certificates", pending.revision);
            self.loaded = Some(pending.revision.clone());
            self.pending = None;
        } else if status.is_some() {
            pending.process = None;
        } else if pending.process.is_none() && pending.tried.is_none_or(|then| now.duration_since(then) > RETRY_PAUSE) {
            pending.tried = Some(now);
            let started = self.command.spawn();
            pending.process =
                started.inspect_err(|error| eprintln!("ringwright-launcher: cannot run nodetool: {error}")).ok();
        }
        self.loaded.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_copy_follows_the_mount_and_outlives_it() {
        let root = tempfile::tempdir().unwrap();
        let keystore = Keystore { mount: root.path().join("mount"), copy: root.path().join("copy") };
        assert_eq!(keystore.refresh().unwrap(), None);
        fs::create_dir(&keystore.mount).unwrap();
        for revision in ["1", "2"] {
            for (name, text) in [(AUTHORITIES, "a"), (CERTIFICATE, "c"), (KEY, "k"), (REVISION, "")] {
                fs::write(keystore.mount.join(name), format!("{text}{revision}")).unwrap();
            }
            assert_eq!(keystore.refresh().unwrap().as_deref(), Some(revision));
        }
        fs::remove_dir_all(&keystore.mount).unwrap();
        assert_eq!(keystore.refresh().unwrap().as_deref(), Some("2"));
        assert_eq!(fs::read_to_string(keystore.file(BOTH)).unwrap(), "k2c2");
    }

    #[test]
    fn a_revision_counts_as_loaded_only_after_a_reload_or_cassandras_own() {
        for (command, after_the_command) in [("true", "new"), ("false", "old")] {
            let (mut reloader, now) = (Reloader::new(Command::new(command), Some("old".into())), Instant::now());
            assert_eq!(reloader.follow(Some("new".into()), now).unwrap(), "old");
            reloader.pending.as_mut().unwrap().process.as_mut().unwrap().wait().unwrap();
            assert_eq!(reloader.follow(Some("new".into()), now).unwrap(), after_the_command);
            assert_eq!(reloader.follow(Some("new".into()), now + OWN_RELOAD * 2).unwrap(), "new");
        }
    }
}

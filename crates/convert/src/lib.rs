#![doc = include_str!("../README.md")]

mod assemble;
mod backups;
mod clash;
mod config;
mod draft;
mod error;
mod field;
mod hoist;
mod input;
mod metadata;
mod note;
mod operators;
mod pod;
mod probe;
mod storage;
mod trim;
mod version;

use std::io::Read;

pub use ringwright_api as api;
use ringwright_api::CassandraCluster;

pub use crate::{
    error::Error,
    note::{Note, NoteKind},
};
use crate::{
    input::Document,
    note::{Log, quoted},
};

/// Collects manifests and converts them together, so that the datacenters of a cluster can be in several files.
#[derive(Default)]
pub struct Converter {
    version: Option<String>,
    documents: Vec<Document>,
}

/// The clusters, and what to know before applying them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Conversion {
    /// At least one. Each passes [`CassandraCluster::validate`].
    pub clusters: Vec<CassandraCluster>,
    /// Every field that was not carried over as it is, and every value that was added. The gravest come first.
    pub notes: Vec<Note>,
}

impl Converter {
    /// A converter with no manifests yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives every cluster this version, such as `5.0.9`, whatever its manifest says.
    #[must_use]
    pub fn with_cassandra_version(mut self, version: &str) -> Self {
        self.version = Some(version.to_owned());
        self
    }

    /// Adds the resources of one YAML or JSON file. `file` is the name to use in messages.
    ///
    /// # Errors
    /// If it cannot be read, is over [`api::MAX_FILE_BYTES`], or is not YAML or JSON.
    pub fn read(mut self, file: &str, reader: impl Read) -> Result<Self, Error> {
        self.documents.extend(input::read(file, reader)?);
        Ok(self)
    }

    /// Converts all that was read.
    ///
    /// # Errors
    /// If there is no cluster, or if any one cannot be converted. A part of a ring is never returned for the whole.
    pub fn convert(self) -> Result<Conversion, Error> {
        let version = self.version.as_deref();
        if let Some(version) = version.filter(|version| !probe::accepts_version(version)) {
            let version = quoted(version);
            return Err(Error::refused(format!("cannot convert to Cassandra {version}; {}", version::ADVICE)));
        }
        let mut log = Log::default();
        let (mut drafts, mut schedules) = (Vec::new(), Vec::new());
        for document in self.documents {
            let own = Log::about(document.label());
            let (found, schedule) = operators::read(document, version, &own);
            drafts.extend(found);
            match schedule {
                Some(schedule) => schedules.push((schedule, own)),
                None => log.absorb(own),
            }
        }
        let several = schedules.len() > 1;
        for (schedule, own) in schedules {
            if !schedule.apply(&mut drafts) {
                own.note(NoteKind::Check, "", "left out: its cluster is not among these manifests, or has no bucket");
            } else if several {
                own.note(NoteKind::Check, "", "a cluster has one schedule, and the last one for it counts");
            }
            log.absorb(own);
        }
        if drafts.is_empty() && !log.has_refusals() {
            return Err(Error::refused(format!("there is nothing to convert; give {}", operators::KINDS)));
        }
        // A draft with a hole in it would only add errors that follow from the first.
        let clusters = if log.has_refusals() { Vec::new() } else { assemble::clusters(drafts, &mut log) };
        Ok(Conversion { clusters, notes: log.finish()? })
    }
}

//! Which Cassandra a cluster ran, which it will run, and from which image.

use crate::{
    draft::Rack,
    field::Field,
    note::{NoteKind::Check, quoted},
    probe,
};

pub(crate) const ADVICE: &str = "name a full 4.1 or 5.0 version, such as 5.0.9";

pub(crate) struct Versions {
    old: Option<String>,
    pub new: String,
}

impl Versions {
    /// `old` is what `source` says, and `wanted` what the user asked for instead. `None` is a refusal.
    pub fn choose(source: &Field<'_>, old: Option<String>, wanted: Option<&str>) -> Option<Self> {
        let ran =
            old.as_deref().map_or_else(|| "an unstated version".to_owned(), |old| format!("Cassandra {}", quoted(old)));
        let Some(new) = wanted.or(old.as_deref()).filter(|new| probe::accepts_version(new)) else {
            source.refuse(&format!("{ran} is not supported; with --cassandra-version, {ADVICE}"));
            return None;
        };
        let versions = Self { new: new.to_owned(), old };
        if versions.old_series() != series(&versions.new) {
            let new = &versions.new;
            let advice = "to move by a new datacenter, first upgrade the old ring to it";
            source.note(Check, &format!("{ran} becomes {new}; {advice}"));
        } else if !versions.is_same() {
            source.note(Check, &format!("{ran} becomes {}", versions.new));
        }
        Some(versions)
    }

    fn is_same(&self) -> bool {
        self.old.as_ref() == Some(&self.new)
    }

    /// The old major and minor version.
    pub fn old_series(&self) -> Option<(u32, u32)> {
        series(self.old.as_deref()?)
    }

    pub fn becomes_five(&self) -> bool {
        self.new.starts_with("5.")
    }

    /// The Java of the official image.
    pub fn java(&self) -> u32 {
        if self.becomes_five() { 17 } else { 11 }
    }
}

fn series(version: &str) -> Option<(u32, u32)> {
    let mut parts = version.split('.');
    Some((parts.next()?.parse().ok()?, parts.next().unwrap_or("0").parse().ok()?))
}

/// Refuses every server but Apache Cassandra.
pub(crate) fn is_cassandra(server_type: &mut Field<'_>) -> bool {
    let name = match server_type.text().as_deref() {
        None | Some("cassandra") => return true,
        Some("dse") => "DSE (DataStax Enterprise)".to_owned(),
        Some("hcd") => "HCD (Hyper-Converged Database)".to_owned(),
        Some(other) => quoted(other),
    };
    server_type.refuse(&format!("{name} is not supported; Ringwright runs only Apache Cassandra"));
    false
}

/// An image reference.
pub(crate) struct Image<'a> {
    repository: &'a str,
    tag: Option<&'a str>,
    digest: Option<&'a str>,
}

impl<'a> Image<'a> {
    pub fn parse(reference: &'a str) -> Self {
        let (name, digest) = reference.split_once('@').map_or((reference, None), |(name, hash)| (name, Some(hash)));
        // A registry's port comes after a colon too.
        let tagged = name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
        Self { repository: tagged.map_or(name, |(repository, _)| repository), tag: tagged.map(|(_, tag)| tag), digest }
    }

    /// The last part of the repository.
    pub fn name(&self) -> &'a str {
        self.repository.rsplit('/').next().unwrap_or_default()
    }

    /// The version that the tag starts with.
    pub fn version(&self) -> Option<&'a str> {
        self.tag?.split('-').next().filter(|version| series(version).is_some())
    }

    /// Keeps as much of the image as can hold the new version: the launcher refuses any other.
    pub fn carry(&self, source: &Field<'_>, versions: &Versions, rack: &mut Rack) {
        let fits = versions.is_same() && self.version().is_none_or(|version| version == versions.new);
        let is_official = self.name() == "cassandra";
        if !fits && !is_official {
            let why = "it may not hold that version; set spec.image to use another";
            return source.note(Check, &format!("replaced by cassandra:{}, as {why}", versions.new));
        }
        rack.share("image.repository", Some(self.repository).filter(|name| *name != "cassandra"));
        if fits {
            let digest = self.digest.map(|digest| format!("@{digest}")).unwrap_or_default();
            let tag = format!("{}{digest}", self.tag.unwrap_or(&versions.new));
            rack.share("image.tag", Some(tag).filter(|tag| *tag != versions.new));
        } else if self.repository != "cassandra" || self.digest.is_some() || self.tag != self.version() {
            source.note(Check, &format!("its tag becomes {}", versions.new));
        }
        if !is_official {
            source.note(
                Check,
                "kept, but its entry point is not run: it needs `java`, and the jars in /opt/cassandra/lib",
            );
        }
    }
}

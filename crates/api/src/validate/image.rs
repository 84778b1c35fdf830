//! The rules for the Cassandra image.

use crate::{
    CassandraCluster,
    problem::{Path, Problems, excerpt},
};

/// A private image may have version numbers of its own, so there only these are taken for Cassandra's.
const SERIES: [[&str; 2]; 5] = [["3", "0"], ["3", "11"], ["4", "0"], ["4", "1"], ["5", "0"]];

impl CassandraCluster {
    pub(super) fn check_image(&self, problems: &mut Problems) {
        let (Some(image), path) = (&self.spec.image, Path::default().at("spec.image")) else { return };
        let name = image.repository.as_deref().and_then(|name| name.rsplit('/').next());
        if name.is_some_and(|last| last.contains([':', '@'])) {
            problems.add(path.field("repository"), "this holds a tag or a digest; move that to spec.image.tag");
        }
        let tag = image.tag.as_deref().unwrap_or_default();
        let named = tag.strip_prefix('v').unwrap_or(tag).split(['-', '_', '@']).next().unwrap_or_default();
        let numbers: Vec<_> = named.split('.').collect();
        let is_version = numbers.iter().all(|number| number.parse::<u16>().is_ok())
            && (image.repository.is_none() || SERIES.iter().any(|series| numbers.starts_with(series)));
        if is_version && numbers.iter().zip(self.spec.version.split('.')).any(|(tagged, wanted)| *tagged != wanted) {
            let message = format!(
                "this names Cassandra {}, but spec.version is {}; make them agree, or remove the tag",
                excerpt(named),
                excerpt(&self.spec.version)
            );
            problems.add(path.field("tag"), message);
        }
    }
}

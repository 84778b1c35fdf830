//! Finds our resources in a manifest file, as people have them: among other kinds, in Lists, as YAML or JSON.

use std::{collections::BTreeSet, fs::File, io::Read, path::Path};

use kube::{Resource, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{
    CassandraCluster, CassandraKeyspace, CassandraRole, CassandraSchedule, CassandraTask, Problem,
    declared::{KEYSPACE_SCHEMA, ROLE_SCHEMA},
    problem::{self, Problems, excerpt},
    schedule::SCHEDULE_SCHEMA,
    schema,
    task::TASK_SCHEMA,
    validate::CLUSTER_SCHEMA,
    yaml::{self, Node},
};

/// The largest file that is read.
pub const MAX_FILE_BYTES: u64 = 4 << 20;

/// Why a manifest cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LoadError {
    /// It cannot be read.
    #[error("cannot read {file}")]
    #[non_exhaustive]
    Unreadable {
        /// The file's name.
        file: String,
        /// The cause.
        source: std::io::Error,
    },
    /// It is too large, is not YAML or JSON, holds no cluster, or holds one that breaks a rule.
    #[error("{}", messages.join("\n"))]
    #[non_exhaustive]
    Invalid {
        /// One message per problem, each with the file and, where there is one, the line.
        messages: Vec<String>,
    },
}

fn invalid(message: String) -> LoadError {
    LoadError::Invalid { messages: vec![message] }
}

/// The valid resources of one file. There is at least one.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Manifests {
    /// Its clusters.
    pub clusters: Vec<CassandraCluster>,
    /// Its tasks.
    pub tasks: Vec<CassandraTask>,
    /// Its schedules.
    pub schedules: Vec<CassandraSchedule>,
    /// Its keyspaces.
    pub keyspaces: Vec<CassandraKeyspace>,
    /// Its roles.
    pub roles: Vec<CassandraRole>,
}

impl Manifests {
    /// Reads a file.
    ///
    /// # Errors
    /// If it cannot be read, holds none of our resources, or holds an invalid one.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, LoadError> {
        let file = path.as_ref().display().to_string();
        match File::open(path) {
            Ok(reader) => Self::from_reader(&file, reader),
            Err(source) => Err(LoadError::Unreadable { file, source }),
        }
    }

    /// Like [`Self::from_file`], from any reader. `file` is the name to use in messages.
    ///
    /// # Errors
    /// As for [`Self::from_file`].
    pub fn from_reader(file: &str, reader: impl Read) -> Result<Self, LoadError> {
        let mut bytes = Vec::new();
        let read = reader.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes);
        read.map_err(|source| LoadError::Unreadable { file: file.to_owned(), source })?;
        check_size(file, bytes.len())?;
        let text =
            yaml::decode(&bytes).ok_or_else(|| invalid(format!("{file}: this is not UTF-8 text; save it as UTF-8")))?;
        let documents = yaml::parse(&text).map_err(|error| invalid(explain(file, &text, &error)))?;
        let mut found = Found::default();
        documents.iter().for_each(|document| found.visit(file, document));
        match (found.messages.is_empty(), found.names.is_empty(), found.lookalike) {
            (false, ..) => Err(LoadError::Invalid { messages: found.messages }),
            (true, true, hint) => Err(hint.map_or_else(|| no_cluster(file), invalid)),
            (true, false, _) => Ok(found.all),
        }
    }

    fn into_clusters(self, file: &str) -> Result<Vec<CassandraCluster>, LoadError> {
        if self.clusters.is_empty() { Err(no_cluster(file)) } else { Ok(self.clusters) }
    }
}

fn no_cluster(file: &str) -> LoadError {
    invalid(format!("{file}: there is no CassandraCluster in this file"))
}

/// The valid clusters of a file. There is at least one.
///
/// # Errors
/// If the file cannot be read, or if any of our resources in it is invalid.
pub fn load_file(path: impl AsRef<Path>) -> Result<Vec<CassandraCluster>, LoadError> {
    Manifests::from_file(&path)?.into_clusters(&path.as_ref().display().to_string())
}

/// Like [`load_file`], from text. `file` is the name to use in messages.
///
/// # Errors
/// As for [`load_file`].
pub fn load_str(file: &str, text: &str) -> Result<Vec<CassandraCluster>, LoadError> {
    Manifests::from_reader(file, text.as_bytes())?.into_clusters(file)
}

fn check_size(file: &str, bytes: usize) -> Result<(), LoadError> {
    if bytes as u64 > MAX_FILE_BYTES {
        return Err(invalid(format!(
            "{file}: this is larger than the limit of {} MiB; split it",
            MAX_FILE_BYTES >> 20
        )));
    }
    Ok(())
}

fn explain(file: &str, text: &str, error: &serde_saphyr::Error) -> String {
    let place = error.location().map_or_else(|| file.to_owned(), |place| format!("{file}:{}", place.line()));
    let cause: String = yaml::cause(error).chars().take(300).collect();
    // Text that was copied from a web page often has these, and they cannot be seen.
    let invisible = text.lines().position(|line| line.starts_with('\u{a0}') || line.contains(":\u{a0}"));
    let hint = invisible
        .map(|index| format!("; line {} has a no-break space, which YAML does not take for a space", index + 1));
    format!("{place}: cannot read this as YAML or JSON: {cause}{}", hint.unwrap_or_default())
}

#[derive(Default)]
struct Found {
    all: Manifests,
    /// Kind, namespace and name.
    names: BTreeSet<(String, String, String)>,
    messages: Vec<String>,
    lookalike: Option<String>,
}

impl Found {
    fn visit(&mut self, file: &str, document: &Node) {
        if self.messages.len() >= 50 {
            return;
        }
        let (kind, version) = (document.text("kind"), document.text("apiVersion"));
        let kinds = [
            CassandraCluster::kind(&()),
            CassandraTask::kind(&()),
            CassandraSchedule::kind(&()),
            CassandraKeyspace::kind(&()),
            CassandraRole::kind(&()),
        ];
        let nearest = kind.and_then(|kind| schema::nearest(kind, kinds.iter().map(|kind| &**kind)));
        let (our_kind, our_version) = (nearest.unwrap_or(&kinds[0]), CassandraCluster::api_version(&()));
        let resembles =
            |text: Option<&str>, ours: &str| text.is_some_and(|text| strsim::levenshtein(&excerpt(text), ours) <= 3);
        let place = |field: &str| format!("{file}:{}: {field}", document.get(field).unwrap_or(document).line);
        let is_list = kind.is_some_and(|kind| kind.ends_with("List")) && document.get("items").is_some();
        let in_our_group = resembles(version.and_then(|version| version.split('/').next()), "ringwright.dev");

        if is_list || !document.items().is_empty() {
            document.get("items").unwrap_or(document).items().iter().for_each(|item| self.visit(file, item));
        } else if kind == Some(our_kind) && version == Some(&our_version) {
            match kinds.iter().position(|kind| kind == our_kind) {
                Some(1) => self.load(file, document, &TASK_SCHEMA, CassandraTask::validate, |all| &mut all.tasks),
                Some(2) => {
                    self.load(file, document, &SCHEDULE_SCHEMA, CassandraSchedule::validate, |all| &mut all.schedules)
                }
                Some(3) => {
                    self.load(file, document, &KEYSPACE_SCHEMA, CassandraKeyspace::validate, |all| &mut all.keyspaces)
                }
                Some(4) => self.load(file, document, &ROLE_SCHEMA, CassandraRole::validate, |all| &mut all.roles),
                _ => self.load(file, document, &CLUSTER_SCHEMA, CassandraCluster::validate, |all| &mut all.clusters),
            }
        } else if in_our_group && kind != Some(our_kind) {
            self.messages.push(format!("{}: write `kind: {our_kind}`", place("kind")));
        } else if in_our_group || (resembles(kind, our_kind) && version.is_none_or(|version| !version.contains('/'))) {
            self.messages.push(format!("{}: write `apiVersion: {our_version}`", place("apiVersion")));
        } else if kind == Some(our_kind) {
            let hint = format!("{}: this is another operator's {our_kind}; ours is {our_version}", place("apiVersion"));
            self.lookalike = Some(hint);
        } else if kind.is_none() && document.get("spec").is_some_and(|spec| spec.fields().any(|f| f == "datacenters")) {
            self.messages.push(format!("{}: add `apiVersion: {our_version}` and `kind: {our_kind}`", place("kind")));
        }
    }

    fn load<K: Resource<DynamicType = ()> + DeserializeOwned>(
        &mut self,
        file: &str,
        document: &Node,
        schema: &Value,
        validate: fn(&K) -> Vec<Problem>,
        shelf: fn(&mut Manifests) -> &mut Vec<K>,
    ) {
        let mut json = document.to_json();
        let mut problems = Problems::default();
        schema::check_resource(schema, &json, &mut problems);
        if problems.0.is_empty() {
            json.as_object_mut().and_then(|fields| fields.remove("status"));
            match serde_path_to_error::deserialize::<_, K>(&json) {
                Ok(resource) => {
                    problems.0 = validate(&resource);
                    let namespace = resource.namespace().unwrap_or_else(|| "default".to_owned());
                    if !self.names.insert((K::kind(&()).into_owned(), namespace, resource.name_any())) {
                        problems
                            .add(problem::Path::default().at("metadata.name"), "this is in the file twice; remove one");
                    }
                    shelf(&mut self.all).push(resource);
                }
                Err(error) => self.messages.push(format!("{file}:{}: {}", document.line, excerpt(&error.to_string()))),
            }
        }
        let mut located: Vec<_> = problems.0.iter().map(|problem| (document.line_of(&problem.path), problem)).collect();
        located.sort_by_key(|(line, _)| *line);
        self.messages.extend(located.iter().map(|(line, problem)| format!("{file}:{line}: {problem}")));
    }
}

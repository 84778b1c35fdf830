//! Asks a running pod what it is. Its manifest may say something else.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::{Api, api::AttachParams};
use ringwright_api::json::items;
use ringwright_engine::Forward;
use ringwright_node::{Credentials, Target, cql::inherited::Testimony};
use ringwright_pod::CQL_PORT;
use serde_json::{Map, Value};
use tokio::io::AsyncReadExt;

use crate::{
    Namespace,
    objects::{name, text},
};

const MAIN_CLASS: &str = "org.apache.cassandra.service.CassandraDaemon";
const PROCESSES: &str = r#"for p in /proc/[0-9]*; do printf '%s\0' "$p"; cat "$p/cmdline"; echo; done"#;
const MOST_BYTES: u64 = 4 << 20;
const DEADLINE: Duration = Duration::from_secs(60);

/// One running node.
#[derive(Clone, Debug)]
pub struct Node {
    /// What it says over CQL.
    pub testimony: Testimony,
    /// The container that it runs in.
    pub container: String,
    /// The arguments of its JVM.
    pub arguments: Vec<String>,
    /// The user and the group that it runs as.
    pub user: [i64; 2],
    /// Its `cassandra.yaml`.
    pub yaml: Map<String, Value>,
}

/// A way to ask pods.
pub trait Pods {
    /// The node in `pod`, or why it cannot be read.
    fn ask(&self, pod: &Value, login: Option<&Credentials>) -> impl Future<Output = Result<Node, String>>;
}

/// Asks through `pods/portforward` and `pods/exec`. The container needs `sh` and `cat`.
pub struct ThroughApi(Api<Pod>);

impl ThroughApi {
    /// For the pods of `namespace`.
    pub fn new(namespace: &Namespace) -> Self {
        Self(Api::namespaced(namespace.client.clone(), &namespace.name))
    }

    /// What the command prints, whether or not it succeeds.
    async fn run(&self, pod: &str, container: &str, command: &[&str]) -> Result<String, String> {
        let params = AttachParams::default().container(container).stderr(false);
        let mut process =
            self.0.exec(pod, command.iter().copied(), &params).await.map_err(|error| format!("pods/exec: {error}"))?;
        let (mut output, mut bytes) =
            (process.stdout().ok_or("pods/exec gave no output")?.take(MOST_BYTES), Vec::new());
        output.read_to_end(&mut bytes).await.map_err(|error| error.to_string())?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// The container with Cassandra, its folder below `/proc`, and its arguments.
    async fn find_jvm<'p>(&self, pod: &'p Value) -> Result<(&'p str, String, Vec<String>), String> {
        let mut containers: Vec<_> = items(&pod["spec"]["containers"]).iter().map(|one| text(&one["name"])).collect();
        containers.sort_by_key(|name| *name != "cassandra");
        for container in containers {
            let listing = self.run(name(pod), container, &["sh", "-c", PROCESSES]).await?;
            if let Some(line) = listing.lines().find(|line| line.split('\0').any(|word| word == MAIN_CLASS)) {
                let mut words = line.split('\0').map(str::to_owned);
                return Ok((
                    container,
                    words.next().unwrap_or_default(),
                    words.skip(1).take_while(|word| word != MAIN_CLASS).collect(),
                ));
            }
        }
        Err("no container shows Cassandra's process to `sh` and `cat`".to_owned())
    }

    async fn read_yaml(&self, pod: &str, container: &str, arguments: &[String]) -> Result<Map<String, Value>, String> {
        let stated = arguments
            .iter()
            .rev()
            .filter_map(|word| word.strip_prefix("-Dcassandra.config=file://"))
            .map(str::to_owned);
        let class_path = arguments.iter().skip_while(|word| !["-cp", "-classpath"].contains(&word.as_str())).nth(1);
        let folders = class_path.into_iter().flat_map(|all| all.split(':')).filter(|entry| !entry.ends_with(".jar"));
        for file in stated.chain(folders.map(|folder| format!("{folder}/cassandra.yaml"))) {
            let text = self.run(pod, container, &["cat", "--", &file]).await?;
            if !text.is_empty() {
                // As Cassandra does. A snippet could show a password.
                let options = serde_saphyr::options! { with_snippet: false, duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins };
                return serde_saphyr::from_str_with_options(&text, options).map_err(|error| format!("{file}: {error}"));
            }
        }
        Err("its cassandra.yaml is neither on its class path nor a file that cassandra.config names".to_owned())
    }

    async fn read(&self, pod: &Value, login: Option<&Credentials>) -> Result<Node, String> {
        let mut target = Target::new(text(&pod["status"]["podIP"]).parse().map_err(|_| "it has no address")?);
        (target.pod, target.superuser) = (Some(name(pod).to_owned()), login.cloned());
        let testimony =
            Testimony::of(&target, Forward::new(self.0.clone(), CQL_PORT)).await.map_err(|error| error.to_string())?;
        let (container, process, arguments) = self.find_jvm(pod).await?;
        let status = self.run(name(pod), container, &["cat", &format!("{process}/status")]).await?;
        let id = |key| {
            status
                .lines()
                .find_map(|line| line.strip_prefix(key)?.split_whitespace().next()?.parse().ok())
                .ok_or("its user cannot be read")
        };
        let (user, yaml) = ([id("Uid:")?, id("Gid:")?], self.read_yaml(name(pod), container, &arguments).await?);
        Ok(Node { testimony, container: container.to_owned(), arguments, user, yaml })
    }
}

impl Pods for ThroughApi {
    async fn ask(&self, pod: &Value, login: Option<&Credentials>) -> Result<Node, String> {
        tokio::time::timeout(DEADLINE, self.read(pod, login)).await.map_err(|_| "it does not answer")?
    }
}

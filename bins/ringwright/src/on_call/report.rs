//! `ringwright report`: one archive with all that is known of a cluster, and no secret.

use std::{collections::BTreeSet, fmt::Debug, fs::File, path::PathBuf};

use anyhow::{Context, Result, anyhow};
use flate2::{Compression, write::GzEncoder};
use k8s_openapi::{
    NamespaceResourceScope,
    api::{
        apps::v1::StatefulSet,
        core::v1::{ConfigMap, Event, PersistentVolumeClaim, Pod, Secret, Service},
        policy::v1::PodDisruptionBudget,
    },
    jiff::Timestamp,
};
use kube::{
    Api, Resource, ResourceExt,
    api::{ListParams, LogParams},
};
use ringwright_api::{CassandraKeyspace, CassandraRole, CassandraSchedule, CassandraTask, json::items, names};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{Found, Which, logs, redact::Redactor};
use crate::{
    connection::clusters::{API_DEADLINE, plainly},
    exit::{Outcome, Stop, describe, print},
    status,
};

const LOG_LINES: i64 = 10_000;
/// The entries of a Secret that say where to connect, and that the rest of a report has anyway.
const PUBLIC_KEYS: [&str; 10] = [
    "username",
    "hosts",
    "externalHosts",
    "port",
    "datacenter",
    "serverName",
    "ca.crt",
    "tls.crt",
    "issuer.crt",
    "revision",
];

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: Which,
    /// The archive to create. The default is named after the cluster and the time.
    #[arg(long, value_name = "FILE")]
    file: Option<PathBuf>,
    /// Leave out the logs, which can name your tables and keys of their rows.
    #[arg(long)]
    no_logs: bool,
}

/// What has been gathered, before its secrets are taken out. A part that cannot be read is a gap, and no failure.
struct Gathered<'a> {
    found: Found<'a>,
    objects: Vec<(String, Value)>,
    gaps: Vec<String>,
}

impl Gathered<'_> {
    fn note<T>(&mut self, what: &str, outcome: Result<T>) -> Option<T> {
        outcome.inspect_err(|error| self.gaps.push(format!("{what}: {}", describe(error)))).ok()
    }

    async fn list<K>(&mut self, api: Api<K>, params: &ListParams) -> Vec<K>
    where
        K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned,
    {
        let list = tokio::time::timeout(API_DEADLINE, api.list(params)).await;
        let list = list.context("the API server does not answer").and_then(|list| list.map_err(plainly));
        self.note(&K::plural(&()), list).map(|list| list.items).unwrap_or_default()
    }

    /// Adds the objects of one kind that `params` and `is_ours` choose.
    async fn add<K>(&mut self, params: &ListParams, is_ours: impl Fn(&K) -> bool) -> Vec<K>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + Serialize + DeserializeOwned,
    {
        let mut all = self.list(self.found.api(), params).await;
        all.retain(is_ours);
        self.objects.push((K::plural(&()).into_owned(), json!(all)));
        all
    }

    /// Returns the pods, and the names of the roles' Secrets.
    async fn add_objects(&mut self) -> (Vec<Pod>, Vec<String>) {
        let (names, any, ours) = (self.found.cluster.names(), ListParams::default(), self.found.selector());
        let name = names.resource();
        let sheet = status::sheet(&self.found.client, &self.found.cluster, None).await;
        self.objects
            .extend([("cassandracluster".to_owned(), json!(self.found.cluster)), ("status".to_owned(), json!(sheet))]);
        self.add(&any, |it: &CassandraTask| it.spec.cluster == name).await;
        self.add(&any, |it: &CassandraSchedule| it.spec.task.cluster == name).await;
        self.add(&any, |it: &CassandraKeyspace| it.spec.cluster == name).await;
        let roles = self.add(&any, |it: &CassandraRole| it.spec.cluster == name).await;
        self.add::<StatefulSet>(&ours, |_| true).await;
        self.add::<PersistentVolumeClaim>(&ours, |_| true).await;
        self.add::<Service>(&ours, |_| true).await;
        self.add::<PodDisruptionBudget>(&ours, |_| true).await;
        // The others hold the user's files and former pod templates.
        self.add(&ours, |it: &ConfigMap| [names.ledger(), names.roster()].contains(&it.name_any())).await;
        let pods = self.add::<Pod>(&ours, |_| true).await;
        let named =
            self.objects.iter().flat_map(|(_, all)| items(all)).filter_map(|one| one["metadata"]["name"].as_str());
        let named: BTreeSet<_> = named.chain([name, &names.trial()]).map(str::to_owned).collect();
        self.add(&any, |it: &Event| it.involved_object.name.as_ref().is_some_and(|name| named.contains(name))).await;
        (pods, roles.iter().filter(|role| role.logs_in()).map(CassandraRole::secret_name).collect())
    }

    /// Secrets are read only so that their text is known wherever else it turns up.
    async fn redactor(&mut self, roles: Vec<String>) -> Result<Redactor> {
        let mut secrets: BTreeSet<_> = roles.into_iter().chain([self.found.cluster.superuser_secret_name()]).collect();
        self.objects.iter().for_each(|(_, object)| secret_names(object, &mut secrets));
        let (mut redactor, api) = (Redactor::new()?, self.found.api::<Secret>());
        for name in secrets.iter().filter(|name| names::is_object_name(name)) {
            let read = tokio::time::timeout(API_DEADLINE, api.get_opt(name)).await;
            let read = read.context("the API server does not answer").and_then(|read| read.map_err(plainly));
            let secret =
                self.note(&format!("the logs were not searched for the text of Secret {name}"), read).flatten();
            let entries = secret.and_then(|secret| secret.data).unwrap_or_default();
            for (_, text) in entries.iter().filter(|(key, _)| !PUBLIC_KEYS.contains(&key.as_str())) {
                redactor.learn(&String::from_utf8_lossy(&text.0));
            }
        }
        self.objects.iter_mut().for_each(|(_, object)| redactor.object(object));
        Ok(redactor)
    }

    /// Each container's log, and that of the one before it.
    async fn logs(&mut self, pod: &Pod) -> Vec<(String, String)> {
        let api = Api::namespaced(self.found.client.clone(), &pod.namespace().unwrap_or_default());
        let all =
            pod.status.iter().flat_map(|it| [&it.init_container_statuses, &it.container_statuses]).flatten().flatten();
        let mut logs = Vec::new();
        for (container, previous) in
            all.flat_map(|it| [(it, false), (it, true)]).filter(|(it, old)| !old || it.restart_count > 0)
        {
            let path =
                format!("logs/{}/{}{}.log", pod.name_any(), container.name, if previous { ".previous" } else { "" });
            let params = LogParams {
                container: Some(container.name.clone()),
                previous,
                tail_lines: Some(LOG_LINES),
                ..LogParams::default()
            };
            let log = logs::read(&api, &pod.name_any(), &params).await;
            logs.extend(self.note(&path, log).map(|log| (path, log)));
        }
        logs
    }

    /// The operator's lines about this cluster. Those about others are not this report's to show.
    async fn operator_logs(&mut self) -> Vec<(String, String)> {
        let selector = ListParams::default().labels(&format!("{}=true", names::OPERATOR));
        let (names, mut all) = (self.found.cluster.names(), Vec::new());
        let marks = [("namespace", names.namespace()), ("cluster", names.resource())];
        let is_ours = |line: &&str| {
            marks.iter().all(|(key, name)| {
                [format!("{key}=\"{name}\""), format!("\"{key}\":\"{name}\"")].iter().any(|mark| line.contains(mark))
            })
        };
        for pod in self.list::<Pod>(Api::all(self.found.client.clone()), &selector).await {
            let logs = self.logs(&pod).await.into_iter();
            all.extend(
                logs.map(|(path, log)| (path, log.lines().filter(is_ours).flat_map(|line| [line, "\n"]).collect())),
            );
        }
        all
    }
}

fn secret_names(value: &Value, into: &mut BTreeSet<String>) {
    items(value).iter().for_each(|item| secret_names(item, into));
    for (key, field) in value.as_object().into_iter().flatten() {
        let name = match &**key {
            "secretKeyRef" | "secretRef" | "secret" => field["name"].as_str(),
            key => field.as_str().filter(|_| key.to_lowercase().ends_with("secretname")),
        };
        into.extend(name.map(str::to_owned));
        secret_names(field, into);
    }
}

pub async fn run(args: &Args) -> Result<Outcome, Stop> {
    let (found, now) = (args.which.find().await?, Timestamp::now());
    let folder = format!("{}-report-{}", found.cluster.name_any(), now.strftime("%Y%m%d-%H%M%S"));
    let path = args.file.clone().unwrap_or_else(|| format!("{folder}.tar.gz").into());
    let file = File::create_new(&path)
        .map_err(|error| Stop::BadInput(anyhow!("cannot create {}: {error}", path.display())))?;
    let mut gathered = Gathered { found, objects: Vec::new(), gaps: Vec::new() };
    let mut archive = tar::Builder::new(GzEncoder::new(file, Compression::default()));
    let write = async {
        let mut add = |name: &str, text: &str| {
            let mut header = tar::Header::new_gnu();
            header.set_size(text.len() as u64);
            header.set_mode(0o644);
            header.set_mtime(now.as_second().unsigned_abs());
            archive.append_data(&mut header, format!("{folder}/{name}"), text.as_bytes())
        };
        let (pods, roles) = gathered.add_objects().await;
        let redactor = gathered.redactor(roles).await?;
        for (name, object) in &mut gathered.objects {
            redactor.strings(object);
            add(&format!("{name}.json"), &format!("{object:#}\n"))?;
        }
        if !args.no_logs {
            for pod in &pods {
                gathered.logs(pod).await.iter().try_for_each(|(path, log)| add(path, &redactor.text(log)))?;
            }
            gathered.operator_logs().await.iter().try_for_each(|(path, log)| add(path, &redactor.text(log)))?;
        }
        add("gaps.txt", &redactor.text(&gathered.gaps.join("\n")))?;
        anyhow::Ok(archive.into_inner()?.finish()?)
    };
    write.await.with_context(|| format!("cannot write {}", path.display())).map_err(Stop::Unknown)?;
    let gaps = Some(gathered.gaps.len())
        .filter(|count| *count > 0)
        .map(|count| format!("; gaps.txt in it names {count} part(s) that could not be read"));
    print(&format!("wrote {}{}", path.display(), gaps.unwrap_or_default())).map(|()| Outcome::Fine)
}

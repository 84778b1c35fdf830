//! What a user does in an adoption on the rig, through the library that `ringwright adopt` calls.

use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::{apps::v1::StatefulSet, core::v1::Service};
use kube::{Client, api::Patch};
use ringwright_adopt::{Error, Namespace, Options, Record, Source, Survey};
use ringwright_planner::Replication;
use serde_json::json;

use crate::{
    handle::{Handle, until},
    rig::{
        cassandra::Cassandra,
        inherited::Directly,
        kubelet::{DATACENTER_LABEL, RACK_LABEL, is_ready},
    },
};

pub const SIZE: u32 = 3;
const PATIENCE: Duration = Duration::from_secs(90);

#[derive(Clone, Copy, Debug)]
pub enum Command {
    Apply,
    Resume,
    Finalize,
    RollBack,
}

pub struct User {
    namespace: Namespace,
    source: Source,
    options: Options,
}

impl User {
    pub fn new(client: Client, cluster: &Handle, source: Source) -> Self {
        let mut options = Options::default();
        options.name = Some(cluster.name().to_owned());
        Self { namespace: Namespace::new(client, &cluster.namespace), source, options }
    }

    async fn run_once(&self, command: Command, news: &mut String) -> Result<(), Error> {
        let namespace = &self.namespace;
        match (command, Record::find(namespace, &self.source).await?) {
            (Command::Apply, None) => {
                let survey = Survey::take(namespace, vec![self.source.clone()], None, &Directly).await?;
                survey.propose(&self.options)?.apply(namespace).await
            }
            (Command::Apply, Some(record)) => record.hand_over(namespace).await,
            (Command::Resume, Some(record)) => record.resume(namespace).await,
            (Command::Finalize, Some(record)) => record.finalize(namespace).await,
            (Command::RollBack, Some(record)) => record.roll_back(namespace, |said| said.clone_into(news)).await,
            (_, None) => Ok(()),
        }
    }

    /// A command that is cut off by a lost reply is run once more.
    pub async fn run(&self, command: Command) -> Result<()> {
        let mut news = String::new();
        let tries = async {
            match self.run_once(command, &mut news).await {
                Err(Error::Failed(_)) => self.run_once(command, &mut news).await,
                outcome => outcome,
            }
        };
        let outcome = tokio::time::timeout(PATIENCE, tries).await;
        outcome.with_context(|| format!("{command:?} last said: {news}"))?.with_context(|| format!("{command:?}"))
    }
}

/// Makes the StatefulSet `db`, a node at a time, with a Service.
pub async fn start_stateful_set(cluster: &Handle, cassandra: &Cassandra) -> Result<()> {
    let labels = json!({"app": "db", DATACENTER_LABEL: "dc1", RACK_LABEL: "a"});
    let ports = json!([{"port": 9042}]);
    let service =
        json!({"metadata": {"name": "db"}, "spec": {"clusterIP": "None", "selector": {"app": "db"}, "ports": ports}});
    cluster.create::<Service>(service).await?;
    let container = json!({
        "name": "cassandra", "image": "cassandra:5.0.9", "volumeMounts": [{"name": "server-data", "mountPath": "/var/lib/cassandra"}],
        "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
    });
    let user =
        json!({"runAsNonRoot": true, "runAsUser": 999, "fsGroup": 999, "seccompProfile": {"type": "RuntimeDefault"}});
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "512Mi"}}});
    let spec = json!({
        "replicas": 0, "serviceName": "db", "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": {"containers": [container], "securityContext": user, "automountServiceAccountToken": false}},
        "volumeClaimTemplates": [{"metadata": {"name": "server-data"}, "spec": claim}],
    });
    cluster.create::<StatefulSet>(json!({"metadata": {"name": "db"}, "spec": spec})).await?;
    let sets = cluster.api::<StatefulSet>();
    sets.patch("db", &Default::default(), &Patch::Merge(json!({"spec": {"replicas": SIZE}}))).await?;
    let serve =
        async || Ok((cluster.pods().await?.iter().filter(|pod| is_ready(pod)).count() == SIZE as usize).then_some(()));
    until("the former cluster", PATIENCE, serve).await?;
    define_keyspaces(cassandra);
    Ok(())
}

pub fn define_keyspaces(cassandra: &Cassandra) {
    for name in ["app", "system_auth"] {
        cassandra.stir().define_keyspace(name.into(), Replication::per_datacenter([("dc1", SIZE)]));
    }
}

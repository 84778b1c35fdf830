//! The commands of whoever is on call: `cqlsh`, `nodetool`, `logs` and `report`.

pub mod cqlsh;
pub mod logs;
pub mod nodetool;
mod redact;
pub mod report;

use std::process::{Command, ExitCode, ExitStatus};

use anyhow::{Context, anyhow};
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Client, ResourceExt, api::ListParams};
use ringwright_api::{CassandraCluster, names, pod::CONTAINER};

use crate::{
    connection::{
        Connection,
        clusters::{self, answer, plainly},
    },
    exit::Stop,
    names::dns_label,
};

/// Which cluster.
#[derive(clap::Args)]
pub struct Which {
    /// The CassandraCluster.
    #[arg(value_parser = crate::names::cluster)]
    cluster: String,
    /// Its namespace. The default is the kubeconfig's.
    #[arg(long, short, value_parser = dns_label)]
    namespace: Option<String>,
    #[command(flatten)]
    connection: Connection,
}

/// A cluster that exists.
struct Found<'a> {
    client: Client,
    cluster: CassandraCluster,
    connection: &'a Connection,
}

impl Which {
    async fn find(&self) -> Result<Found<'_>, Stop> {
        let client = self.connection.client().await.map_err(Stop::Unknown)?;
        let namespace = self.namespace.as_deref().unwrap_or(client.default_namespace());
        let cluster = clusters::get(&client, namespace, &self.cluster).await?;
        Ok(Found { client, cluster, connection: &self.connection })
    }
}

impl Found<'_> {
    fn api<K>(&self) -> Api<K>
    where
        K: kube::Resource<DynamicType = (), Scope = k8s_openapi::NamespaceResourceScope>,
    {
        Api::namespaced(self.client.clone(), self.cluster.names().namespace())
    }

    fn selector(&self) -> ListParams {
        ListParams::default().labels(&format!("{}={}", names::CLUSTER, self.cluster.name_any()))
    }

    /// All of the cluster's pods, or the one that is `named`.
    async fn pods(&self, named: Option<&str>) -> Result<Vec<Pod>, Stop> {
        let list = answer(self.api::<Pod>().list(&self.selector())).await?;
        let mut pods = list.map_err(|error| Stop::Unknown(plainly(error).context("cannot list the pods")))?.items;
        let all: Vec<_> = pods.iter().map(ResourceExt::name_any).collect();
        pods.retain(|pod| named.is_none_or(|name| pod.name_any() == name));
        match named.filter(|_| pods.is_empty()) {
            Some(name) => Err(Stop::BadInput(anyhow!("the cluster has no pod {name}; it has {}", all.join(", ")))),
            None => Ok(pods),
        }
    }

    /// The pod that is `named`, or else one that is ready.
    async fn pod(&self, named: Option<&str>) -> Result<Pod, Stop> {
        let is_ready = |pod: &Pod| {
            let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
            pod.metadata.deletion_timestamp.is_none() && conditions.any(|it| it.type_ == "Ready" && it.status == "True")
        };
        let found = self.pods(named).await?.into_iter().find(|pod| named.is_some() || is_ready(pod));
        found.ok_or_else(|| {
            Stop::Unknown(anyhow!("no pod of the cluster is ready; to use one anyway, name it with --pod"))
        })
    }

    /// kubectl sees to the terminal. The command for the Cassandra container is to be added.
    fn exec(&self, pod: &Pod, flags: &[&str]) -> Command {
        let mut kubectl = self.connection.kubectl();
        kubectl.args(["exec", "--namespace", self.cluster.names().namespace(), "--container", CONTAINER]);
        kubectl.args(flags).args([&pod.name_any(), "--"]);
        kubectl
    }
}

fn started<T>(outcome: std::io::Result<T>) -> Result<T, Stop> {
    outcome.context("cannot run kubectl, which this command needs on PATH").map_err(Stop::Unknown)
}

/// The tool's own exit code.
fn ending(status: ExitStatus) -> ExitCode {
    status.code().and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from)
}

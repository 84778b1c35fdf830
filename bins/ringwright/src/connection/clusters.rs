//! Reads `CassandraCluster`s, and tells a missing one from a missing CRD.

use std::time::Duration;

use anyhow::anyhow;
use kube::{Api, Client, api::ListParams};
use ringwright_api::CassandraCluster;

use crate::exit::Stop;

/// The client has no read time-out of its own.
pub const API_DEADLINE: Duration = Duration::from_secs(20);

pub async fn get(client: &Client, namespace: &str, name: &str) -> Result<CassandraCluster, Stop> {
    answer(Api::namespaced(client.clone(), namespace).get(name)).await?.map_err(|error| match error {
        // Only a kind that exists has its missing object named.
        kube::Error::Api(status)
            if status.code == 404 && status.details.as_ref().is_some_and(|it| !it.name.is_empty()) =>
        {
            Stop::BadInput(anyhow!("there is no CassandraCluster {name} in namespace {namespace}"))
        }
        error => unreadable(error),
    })
}

/// With no `namespace`, those of all.
pub async fn list(client: &Client, namespace: Option<&str>) -> Result<Vec<CassandraCluster>, Stop> {
    let api =
        namespace.map_or_else(|| Api::all(client.clone()), |namespace| Api::namespaced(client.clone(), namespace));
    Ok(answer(api.list(&ListParams::default())).await?.map_err(unreadable)?.items)
}

pub async fn answer<T>(request: impl Future<Output = T>) -> Result<T, Stop> {
    let outcome = tokio::time::timeout(API_DEADLINE, request).await;
    outcome.map_err(|_| Stop::Unknown(anyhow!("the API server does not answer")))
}

fn unreadable(error: kube::Error) -> Stop {
    match error {
        kube::Error::Api(status) if status.code == 404 => no_crd("CassandraCluster"),
        error => Stop::Unknown(plainly(error).context("cannot read the cluster")),
    }
}

pub fn no_crd(kind: &str) -> Stop {
    Stop::Unknown(anyhow!(
        "this Kubernetes cluster has no CRD for {kind}; install Ringwright, or choose another context"
    ))
}

/// The client's own text for a refusal repeats the whole reply.
pub fn plainly(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => anyhow!(status.message),
        error => error.into(),
    }
}

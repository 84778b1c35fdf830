//! Looks at a live cluster from outside, through the API server, and writes nothing.

use std::time::SystemTime;

use async_trait::async_trait;
use base64::Engine as _;
use kube::Client;
use ringwright_api::CassandraCluster;
use ringwright_node::{LauncherClient, NodeError, Request, Response, Target, Transport};
use ringwright_planner::{Ledger, Observation};
use serde_json::Value;

use crate::{
    Error,
    backends::Backends,
    credentials::{Login, Purpose},
    objects::Kube,
    observe::{self, Asker},
    store,
};

/// Reads the ledger of `cluster`, and everything that a pass of the operator would see.
///
/// The nodes are reached through `pods/proxy`, so a kubeconfig is all that is needed.
///
/// # Errors
/// If the API server cannot be read, or the cluster has pods and its management Secret is unusable.
pub async fn inspect(client: Client, cluster: &CassandraCluster) -> Result<(Option<Ledger>, Observation), Error> {
    let kube = Kube { client, names: cluster.names() };
    let (stored, objects, login) =
        futures::try_join!(store::read(&kube), kube.objects(), Login::read(&kube, cluster, Purpose::Management))?;
    let ledger = stored.map(|stored| stored.ledger);
    let keyring = login.keyring(&kube, &objects, None).await?;
    if keyring.pods.values().all(|(_, credentials)| credentials.is_none()) && !objects.pods.is_empty() {
        login.credentials().map_err(Error::Blocked)?;
    }
    let (backends, launchers) = (Backends::new(PodProxy(kube.clone())), LauncherClient::new(PodProxy(kube.clone())));
    let asker = Asker { names: &kube.names, backends: &backends, launchers: &launchers, keyring: &keyring };
    let mut seen = observe::objects(&kube.names, &objects, SystemTime::now().into());
    asker.ask(&mut seen, ledger.as_ref()).await;
    Ok((ledger, seen))
}

/// Reaches pods through the API server.
#[derive(Clone)]
struct PodProxy(Kube);

impl PodProxy {
    async fn exchange(&self, node: &Target, request: Request<'_>) -> Result<Response, String> {
        let (namespace, pod) = (self.0.names.namespace(), node.pod.as_deref().unwrap_or_default());
        let mut builder = http::Request::builder()
            .method(request.method)
            .uri(format!("/api/v1/namespaces/{namespace}/pods/{pod}:{}/proxy{}", request.port, request.path))
            .header(http::header::CONTENT_TYPE, "application/json");
        if let Some(credentials) = request.credentials {
            let pair = format!("{}:{}", credentials.username(), credentials.expose_password());
            // The API server keeps `Authorization` for itself, so Jolokia reads this one too.
            builder = builder.header(
                "X-jolokia-authorization",
                format!("Basic {}", base64::engine::general_purpose::STANDARD.encode(pair)),
            );
        }
        let request = builder.body(request.body.into()).map_err(|error| error.to_string())?;
        let (head, body) = self.0.client.send(request).await.map_err(|error| error.to_string())?.into_parts();
        let body = body.collect_bytes().await.map_err(|error| error.to_string())?;
        let body = body.to_vec();
        // The API server's own failures look like no node's.
        let own = |reply: &Value| !head.status.is_success() && reply["kind"] == "Status";
        match serde_json::from_slice(&body).ok().filter(own) {
            Some(status) => Err(status["message"].as_str().unwrap_or_default().chars().take(300).collect()),
            None => Ok(Response::new(head.status.as_u16(), body)),
        }
    }
}

#[async_trait]
impl Transport for PodProxy {
    async fn send(&self, node: &Target, request: Request<'_>) -> Result<Response, NodeError> {
        let outcome = tokio::time::timeout(request.deadline * 2, self.exchange(node, request)).await;
        let outcome = outcome.unwrap_or_else(|_| Err("timed out".to_owned()));
        outcome.map_err(|detail| NodeError::OutcomeUnknown { node: node.address, detail })
    }
}

//! Looks at a live cluster from outside, through the API server, and writes nothing.

use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use base64::Engine as _;
use kube::Client;
use ringwright_api::CassandraCluster;
use ringwright_node::{LauncherClient, NodeError, Target, Transport};
use ringwright_planner::{Ledger, Observation};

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

#[derive(Clone)]
struct PodProxy(Kube);

#[async_trait]
impl Transport for PodProxy {
    async fn send(
        &self,
        node: &Target,
        port: u16,
        path: &str,
        body: Option<Vec<u8>>,
        deadline: Duration,
    ) -> Result<Vec<u8>, NodeError> {
        let failed = |detail: String| NodeError::OutcomeUnknown { node: node.address, detail };
        let pod = node.pod.as_deref().unwrap_or_default();
        let mut request = http::Request::builder()
            .method(if body.is_some() { http::Method::POST } else { http::Method::GET })
            .uri(format!("/api/v1/namespaces/{}/pods/{pod}:{port}/proxy{path}", self.0.names.namespace()))
            .header(http::header::CONTENT_TYPE, "application/json");
        if let Some(credentials) = &node.credentials {
            let pair = format!("{}:{}", credentials.username(), credentials.expose_password());
            // The API server keeps `Authorization` for itself, so Jolokia reads this one too.
            request = request.header(
                "X-jolokia-authorization",
                format!("Basic {}", base64::engine::general_purpose::STANDARD.encode(pair)),
            );
        }
        let request = request.body(body.unwrap_or_default()).map_err(|error| failed(error.to_string()))?;
        match tokio::time::timeout(deadline * 2, self.0.client.request_text(request)).await {
            Ok(Ok(text)) => Ok(text.into_bytes()),
            Ok(Err(kube::Error::Api(status))) => Err(failed(status.message.chars().take(300).collect())),
            Ok(Err(error)) => Err(failed(error.to_string())),
            Err(_) => Err(failed("timed out".to_owned())),
        }
    }
}

//! Looks at a live cluster from outside, through the API server, and writes nothing.

use std::time::SystemTime;

use async_trait::async_trait;
use base64::Engine as _;
use http_body_util::{BodyExt, Limited};
use kube::Client;
use ringwright_api::CassandraCluster;
use ringwright_node::{Dialled, Doors, LauncherClient, NodeError, Request, Response, Target, Transport};
use ringwright_planner::{Ledger, Observation};
use ringwright_pod::SIDECAR_PORT;
use serde_json::Value;

use crate::{
    Error,
    backends::Backends,
    ledger,
    objects::Kube,
    observe::{forward::Forward, nodes::Reader, objects},
    secrets::Secrets,
};

/// Reads the ledger of `cluster`, and everything that a pass of the operator would see.
///
/// A kubeconfig is all that is needed. It has to allow `pods/portforward` and the reading of the Secret
/// `<name>.management-api`, and with Icarus of the superuser's. Pods that have no door take `pods/proxy`.
///
/// # Errors
/// If the API server cannot be read, or a Secret that the pods ask for is unusable.
pub async fn inspect(client: Client, cluster: &CassandraCluster) -> Result<(Option<Ledger>, Observation), Error> {
    look(client, cluster, async |_, _| {}).await
}

/// `more` can ask the nodes further questions.
pub(super) async fn look(
    client: Client,
    cluster: &CassandraCluster,
    more: impl AsyncFnOnce(&Reader<'_>, &Observation),
) -> Result<(Option<Ledger>, Observation), Error> {
    let kube = Kube::new(client, cluster.names());
    let (stored, objects) = futures::try_join!(ledger::read(&kube), kube.objects())?;
    let ledger = stored.map(|stored| stored.ledger);
    let secrets = Secrets::read_to_inspect(&kube, cluster, &objects).await?;
    let keyring = secrets.keyring(&kube, &objects).await?;
    secrets.check_usable(&keyring)?;
    let (proxy, forward) = (PodProxy(kube.clone()), |port| Forward::new(kube.api(), port));
    // A NetworkPolicy keeps the API server from Icarus, and does not apply to a forwarded port.
    let doors = Doors::new(forward);
    let backends = Backends::through(&doors, proxy.clone(), Dialled::plain(forward(SIDECAR_PORT)), forward);
    let launchers = LauncherClient::new(doors.or(proxy));
    let reader = Reader { names: &kube.names, backends: &backends, launchers: &launchers, keyring: &keyring };
    let mut seen = objects::read(&kube.names, &objects, SystemTime::now().into());
    reader.ask(&mut seen, ledger.as_ref()).await;
    more(&reader, &seen).await;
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
        let body = Limited::new(body, Response::MAX_BYTES).collect().await.map_err(|error| error.to_string())?;
        let body = body.to_bytes().to_vec();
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

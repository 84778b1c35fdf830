//! A proxy between one operator and the API server, which can lose replies and serve old views.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use anyhow::{Context, Result};
use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use axum::{Json, Router};
use futures::{StreamExt, stream};
use http::request::Parts;
use http::{HeaderValue, Method, StatusCode, header};
use k8s_openapi::api::core::v1::Namespace;
use kube::api::ListParams;
use kube::{Api, Client};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::read::{self, Read};
use crate::control_plane::kubeconfig_text;

/// A write that the API server has answered.
#[derive(Clone, Debug)]
pub struct Write {
    /// POST, PUT, PATCH or DELETE.
    pub method: Method,
    /// Without the query.
    pub path: String,
    /// The API server's answer.
    pub status: StatusCode,
    /// When the object in the answer last changed, if the answer holds one.
    pub moment: Option<Moment>,
}

/// What becomes of the answer to a [`Write`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Pass it on.
    Reply,
    /// Break the connection instead.
    DropReply,
}

/// Called between a write's answer and its delivery. It may block.
pub type Hook = Arc<dyn Fn(&Write) -> Verdict + Send + Sync>;

/// A point in the API server's history. It holds for every proxy in front of that server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment(u64);

#[derive(Clone, Copy, PartialEq, Eq)]
enum View {
    Live,
    /// Watches are held while the moment is looked up, so that none runs ahead of it.
    Freezing,
    At(Moment),
    /// Live, except that the watches of the kind with this plural are held.
    Lagging(&'static str),
}

impl View {
    fn delivers(self, watch_path: &str) -> bool {
        match self {
            Self::Live => true,
            Self::Lagging(plural) => watch_path.rsplit('/').next() != Some(plural),
            Self::Freezing | Self::At(_) => false,
        }
    }
}

/// Serves plain HTTP on loopback until dropped.
pub struct Proxy {
    address: SocketAddr,
    client: Client,
    view: watch::Sender<View>,
    server: JoinHandle<io::Result<()>>,
}

impl Proxy {
    /// Listens on a free port, and forwards with `client` and its rights.
    pub async fn start(client: Client, hook: Hook) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = listener.local_addr()?;
        let (view, seen) = watch::channel(View::Live);
        let router = Router::new().fallback(handle).with_state(Upstream { client: client.clone(), hook, view: seen });
        // Nagle's algorithm would add 40 ms to streamed replies.
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let server = tokio::spawn(axum::serve(listener, router).into_future());
        Ok(Self { address, client, view, server })
    }

    /// Where it listens.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Writes a kubeconfig that leads here.
    pub fn write_kubeconfig(&self, path: &Path) -> Result<()> {
        let text = kubeconfig_text(&json!({"server": self.url()}), &json!({}));
        fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
    }

    /// The API server's present, whatever view is being served.
    pub async fn now(&self) -> Result<Moment> {
        // Every kind shares etcd's one revision counter, and a list reports its current value.
        let list = Api::<Namespace>::all(self.client.clone()).list_metadata(&ListParams::default().limit(1)).await?;
        Ok(Moment(list.metadata.resource_version.context("a list has no resource version")?.parse()?))
    }

    /// Serves reads as of `moment` and holds back watch events, until [`Proxy::thaw`]. Writes go through.
    ///
    /// A watch that asks for initial events gets none until then: clients should list first.
    pub fn rewind(&self, moment: Moment) {
        self.view.send_replace(View::At(moment));
    }

    /// Rewinds to the present, and returns it.
    pub async fn freeze(&self) -> Result<Moment> {
        let before = self.view.send_replace(View::Freezing);
        let moment = self.now().await;
        self.view.send_replace(moment.as_ref().map_or(before, |moment| View::At(*moment)));
        moment
    }

    /// Returns to the present, but holds back the events of the kind with this `plural` until [`Proxy::thaw`].
    pub fn thaw_all_but(&self, plural: &'static str) {
        self.view.send_replace(View::Lagging(plural));
    }

    /// Returns to the present, and delivers the events that were held back.
    pub fn thaw(&self) {
        self.view.send_replace(View::Live);
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.server.abort();
    }
}

#[derive(Clone)]
struct Upstream {
    client: Client,
    hook: Hook,
    view: watch::Receiver<View>,
}

async fn handle(State(upstream): State<Upstream>, request: Request) -> Response {
    let (parts, body) = request.into_parts();
    let outcome = match parts.method {
        Method::POST | Method::PUT | Method::PATCH | Method::DELETE => {
            // In its own task, so that the hook hears of a write whose sender has died.
            tokio::spawn(upstream.write(parts, body)).await.unwrap_or_else(|error| Err(error.into()))
        }
        _ => upstream.read(parts).await,
    };
    outcome.unwrap_or_else(|error| failure(StatusCode::BAD_GATEWAY, "InternalError", &format!("proxy: {error:#}")))
}

impl Upstream {
    async fn write(self, request: Parts, body: Body) -> Result<Response> {
        let (method, path) = (request.method.clone(), request.uri.path().to_owned());
        let (reply, body) = self.send(request, collect(body).await?).await?.into_parts();
        let body = collect(body).await?;
        let object: Value = serde_json::from_slice(&body).unwrap_or_default();
        let moment = object["metadata"]["resourceVersion"].as_str().and_then(|text| text.parse().ok()).map(Moment);
        let write = Write { method, path, status: reply.status, moment };
        Ok(match tokio::task::spawn_blocking(move || (self.hook)(&write)).await? {
            Verdict::Reply => Response::from_parts(reply, body.into()),
            Verdict::DropReply => {
                // A body that fails makes the server close the connection.
                let broken = stream::iter([Err::<Bytes, _>(io::Error::other("reply dropped"))]);
                (StatusCode::BAD_GATEWAY, Body::from_stream(broken)).into_response()
            }
        })
    }

    async fn read(mut self, mut request: Parts) -> Result<Response> {
        let view = *self.view.wait_for(|view| *view != View::Freezing).await?;
        let uri = request.uri.clone();
        match (Read::of(&uri), view) {
            (Read::Watch, _) => self.watch(request).await,
            (Read::List, View::At(Moment(revision))) => {
                request.uri = read::list_at(&uri, revision).parse()?;
                self.send(request, Bytes::new()).await
            }
            (Read::Object { collection, name }, View::At(Moment(revision))) => {
                request.uri = read::object_at(&collection, name, revision).parse()?;
                self.only_item(request, name).await
            }
            _ => self.send(request, Bytes::new()).await,
        }
    }

    async fn watch(self, request: Parts) -> Result<Response> {
        let path = request.uri.path().to_owned();
        let (reply, events) = self.send(request, Bytes::new()).await?.into_parts();
        let events = events.into_data_stream().then(move |chunk| {
            let (mut view, path) = (self.view.clone(), path.clone());
            async move {
                view.wait_for(|view| view.delivers(&path)).await.map_err(axum::Error::new)?;
                chunk
            }
        });
        Ok(Response::from_parts(reply, Body::from_stream(events)))
    }

    /// Sends a list request, and answers as a GET of its one item would.
    async fn only_item(&self, mut request: Parts, name: &str) -> Result<Response> {
        let accepted = request.headers.get(header::ACCEPT).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let accept = if accepted.contains("as=PartialObjectMetadata") {
            "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
        } else {
            "application/json"
        };
        request.headers.insert(header::ACCEPT, HeaderValue::from_static(accept));
        let reply = self.send(request, Bytes::new()).await?;
        if !reply.status().is_success() {
            return Ok(reply);
        }
        let list: Value = serde_json::from_slice(&collect(reply.into_body()).await?)?;
        let Some(mut item) = list["items"][0].as_object().cloned() else {
            return Ok(failure(StatusCode::NOT_FOUND, "NotFound", &format!("{name:?} not found")));
        };
        // Lists of built-in kinds leave these out of their items.
        item.entry("apiVersion").or_insert_with(|| list["apiVersion"].clone());
        item.entry("kind").or_insert_with(|| list["kind"].as_str().and_then(|kind| kind.strip_suffix("List")).into());
        Ok(Json(item).into_response())
    }

    async fn send(&self, mut request: Parts, body: Bytes) -> Result<Response> {
        for name in [header::HOST, header::CONNECTION, header::TRANSFER_ENCODING, header::ACCEPT_ENCODING] {
            request.headers.remove(name);
        }
        request.extensions.clear();
        let mut reply = self.client.send(http::Request::from_parts(request, body.into())).await?;
        reply.headers_mut().remove(header::TRANSFER_ENCODING);
        Ok(reply.map(Body::new))
    }
}

async fn collect(body: Body) -> Result<Bytes> {
    Ok(axum::body::to_bytes(body, usize::MAX).await?)
}

fn failure(code: StatusCode, reason: &str, message: &str) -> Response {
    let status = json!({
        "apiVersion": "v1", "kind": "Status", "metadata": {},
        "status": "Failure", "code": code.as_u16(), "reason": reason, "message": message,
    });
    (code, Json(status)).into_response()
}

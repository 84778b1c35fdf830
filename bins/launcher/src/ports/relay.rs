//! Passes a request on to a server in the pod.

use axum::{
    body::Body,
    extract::Request,
    http::{StatusCode, Uri, header},
    response::{IntoResponse, Response},
};
use hyper_util::{
    client::legacy::Client,
    rt::{TokioExecutor, TokioIo},
};
use ringwright_pod::{CLOSED_HEADER, backup::SOCKET};
use tokio::net::UnixStream;

/// The reply is streamed, and may take as long as the work does.
pub async fn relay(port: u16, mut request: Request) -> Response {
    let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
    let Ok(uri) = Uri::builder()
        .scheme("http")
        .authority(crate::sockets::loopback(port).to_string())
        .path_and_query(path)
        .build()
    else {
        return StatusCode::BAD_REQUEST.into_response();
    };
    *request.uri_mut() = uri;
    strip(&mut request);
    // A new connection each time, so that a failure to connect proves that nothing was sent.
    match Client::builder(TokioExecutor::new()).build_http().request(request).await {
        Ok(mut reply) => {
            reply.headers_mut().remove(header::CONNECTION);
            reply.map(Body::new)
        }
        Err(error) if error.is_connect() => {
            closed(StatusCode::SERVICE_UNAVAILABLE, format!("nothing listens on port {port} yet"))
        }
        Err(_) => closed(StatusCode::BAD_GATEWAY, format!("the server on port {port} broke off")),
    }
}

/// Like [`relay`], to the pod's `backup` container.
pub async fn relay_order(mut request: Request) -> Response {
    let Ok(stream) = UnixStream::connect(SOCKET).await else {
        return closed(StatusCode::SERVICE_UNAVAILABLE, "the pod's `backup` container is not running".to_owned());
    };
    strip(&mut request);
    let exchange = async {
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        sender.send_request(request).await
    };
    match exchange.await {
        Ok(reply) => reply.map(Body::new),
        Err(_) => closed(StatusCode::BAD_GATEWAY, "the pod's `backup` container broke off".to_owned()),
    }
}

/// The body has been read whole.
fn strip(request: &mut Request) {
    for name in [header::CONNECTION, header::TRANSFER_ENCODING, header::EXPECT] {
        request.headers_mut().remove(name);
    }
}

fn closed(status: StatusCode, why: String) -> Response {
    (status, [(CLOSED_HEADER, "true")], why).into_response()
}

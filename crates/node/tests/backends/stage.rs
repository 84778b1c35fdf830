//! A node on loopback that answers HTTP and CQL from a script, and remembers what it was asked.

use std::{
    collections::{BTreeSet, VecDeque},
    net::{IpAddr, Ipv4Addr, SocketAddr},
    sync::{Arc, Mutex, MutexGuard},
};

use axum::{
    Router,
    extract::ConnectInfo,
    http::{HeaderMap, Method, StatusCode, Uri},
};
use ringwright_node::{Credentials, Target};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

pub const PASSWORD: &str = "hunter2";

pub fn recorded(name: &str) -> String {
    let path = format!("{}/../../fixtures/{name}", env!("CARGO_MANIFEST_DIR"));
    std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("{path}: {error}"))
}

/// What the CQL port makes of a login.
#[derive(Clone, Copy, Default)]
pub enum Logins {
    #[default]
    Superuser,
    DefaultRoleOnly,
    NotNeeded,
    Nobody,
    /// The nodes that hold the roles are down.
    Uncheckable,
}

#[derive(Default)]
pub struct Script {
    /// The newest rule whose text is in a request answers it, with its replies in turn. The last one repeats.
    rules: Vec<(String, u16, VecDeque<String>)>,
    pub logins: Logins,
    /// `METHOD uri body` for HTTP, and `CQL <consistency> statement`.
    pub asked: Vec<String>,
    pub authorized: bool,
    pub connections: BTreeSet<SocketAddr>,
}

impl Script {
    fn answer(&mut self, request: String, from: SocketAddr) -> (u16, String) {
        let rule = self.rules.iter_mut().rev().find(|(text, ..)| request.contains(text));
        let reply = rule.and_then(|(_, status, replies)| {
            Some((*status, if replies.len() > 1 { replies.pop_front()? } else { replies.front()?.clone() }))
        });
        self.connections.insert(from);
        self.asked.push(request);
        reply.unwrap_or((501, "the script has no answer".to_owned()))
    }
}

#[derive(Clone)]
pub struct Stage {
    script: Arc<Mutex<Script>>,
    pub node: Target,
    pub http_port: u16,
    pub cql_port: u16,
}

impl Stage {
    pub async fn new() -> Self {
        Self::at(Ipv4Addr::LOCALHOST.into()).await
    }

    pub async fn at(address: IpAddr) -> Self {
        let bind = async || TcpListener::bind((address, 0)).await.expect("this test needs that address on loopback");
        let (http, cql) = (bind().await, bind().await);
        let port = |listener: &TcpListener| listener.local_addr().expect("it is bound").port();
        let node = Target::new(address)
            .with_credentials(Credentials::new("ringwright", PASSWORD))
            .with_superuser(Credentials::new("superuser", PASSWORD));
        let stage = Self { script: Arc::default(), node, http_port: port(&http), cql_port: port(&cql) };

        let shared = stage.clone();
        let answer = async move |ConnectInfo(from), method: Method, uri: Uri, headers: HeaderMap, body: String| {
            let mut script = shared.script();
            script.authorized |= headers.contains_key("authorization");
            let (status, reply) = script.answer(format!("{method} {uri} {body}"), from);
            (StatusCode::from_u16(status).expect("scripts use real statuses"), reply)
        };
        let service = Router::new().fallback(answer).into_make_service_with_connect_info::<SocketAddr>();
        tokio::spawn(axum::serve(http, service).into_future());
        let shared = stage.clone();
        tokio::spawn(async move {
            while let Ok((connection, from)) = cql.accept().await {
                tokio::spawn(shared.clone().converse(connection, from));
            }
        });
        stage
    }

    pub fn script(&self) -> MutexGuard<'_, Script> {
        self.script.lock().expect("no test has failed")
    }

    /// Answers requests that hold `text` with these recordings.
    pub fn on(&self, text: &str, status: u16, recordings: &[&str]) -> &Self {
        self.say(text, status, recordings.iter().map(|name| recorded(name)))
    }

    pub fn say(&self, text: &str, status: u16, replies: impl IntoIterator<Item = impl Into<String>>) -> &Self {
        self.script().rules.push((text.to_owned(), status, replies.into_iter().map(Into::into).collect()));
        self
    }

    /// Rewrites every reply so far.
    pub fn replace(&self, from: &str, to: &str) {
        self.script()
            .rules
            .iter_mut()
            .flat_map(|(.., replies)| replies)
            .for_each(|text| *text = text.replace(from, to));
    }

    /// When a request with `text` was first made.
    pub fn position(&self, text: &str) -> Option<usize> {
        self.script().asked.iter().position(|request| request.contains(text))
    }

    async fn converse(self, mut connection: TcpStream, from: SocketAddr) -> std::io::Result<()> {
        connection.set_nodelay(true)?;
        loop {
            let mut header = [0; 5];
            connection.read_exact(&mut header).await?;
            let mut body = vec![0; connection.read_u32().await? as usize];
            connection.read_exact(&mut body).await?;
            let (opcode, reply) = self.answer_cql(header[4], &body, from);
            connection.write_all(&[&[0x84, 0, 0, 0, opcode][..], &sized(&reply)].concat()).await?;
        }
    }

    fn answer_cql(&self, opcode: u8, body: &[u8], from: SocketAddr) -> (u8, Vec<u8>) {
        let mut script = self.script();
        let error = |text: &str| (0x00, [&[0, 0, 1, 0][..], &sized(text.as_bytes())[2..]].concat());
        let is = |login: &str| body.ends_with(login.as_bytes());
        match (opcode, script.logins) {
            (0x01, Logins::NotNeeded) => (0x02, Vec::new()),
            (0x01, _) => (0x03, vec![0, 0]),
            (0x0f, Logins::Superuser) if is(&format!("\0superuser\0{PASSWORD}")) => (0x10, vec![0xff; 4]),
            (0x0f, Logins::DefaultRoleOnly) if is("\0cassandra\0cassandra") => (0x10, vec![0xff; 4]),
            (0x0f, Logins::Uncheckable) => error("Unable to perform authentication: Cannot achieve consistency level"),
            (0x0f, _) => error("Provided username x and/or password are incorrect"),
            _ => {
                let (length, rest) = body.split_first_chunk().expect("a query has a text");
                let (text, options) = rest.split_at(u32::from_be_bytes(*length) as usize);
                let consistency = if options[1] == 0x05 { "ALL" } else { "ONE" };
                match script.answer(format!("CQL {consistency} {}", String::from_utf8_lossy(text)), from) {
                    (200, rows) => (0x08, result(&rows)),
                    (_, text) => error(&text),
                }
            }
        }
    }
}

fn sized(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes()[..], bytes].concat()
}

/// Rows of one column of text.
fn result(rows: &str) -> Vec<u8> {
    let mut body = b"\0\0\0\x02\0\0\0\x01\0\0\0\x01\0\x01k\0\x01t\0\x06[json]\0\x0d".to_vec();
    body.extend((rows.lines().count() as u32).to_be_bytes());
    body.extend(rows.lines().flat_map(|row| sized(row.as_bytes())));
    body
}

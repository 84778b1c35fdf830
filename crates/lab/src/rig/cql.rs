//! A simulated node's CQL port: logins, and the statements that the operator sends.

use std::sync::PoisonError;

use ringwright_planner::Replication;
use serde_json::Value;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    task::JoinSet,
};

use super::{cassandra::Node, catalog};

// Opcodes and error codes of version 4 of the native protocol.
const ERROR: u8 = 0x00;
const STARTUP: u8 = 0x01;
const READY: u8 = 0x02;
const AUTHENTICATE: u8 = 0x03;
const OPTIONS: u8 = 0x05;
const SUPPORTED: u8 = 0x06;
const QUERY: u8 = 0x07;
const RESULT: u8 = 0x08;
const REGISTER: u8 = 0x0b;
const AUTH_RESPONSE: u8 = 0x0f;
const AUTH_SUCCESS: u8 = 0x10;
const BAD_CREDENTIALS: i32 = 0x0100;
const INVALID: i32 = 0x2200;

pub async fn serve(listener: TcpListener, node: Node) {
    let mut connections = JoinSet::new();
    while let Ok((connection, _)) = listener.accept().await {
        connections.spawn(converse(connection, node.clone()));
    }
}

async fn converse(mut connection: TcpStream, node: Node) -> std::io::Result<()> {
    connection.set_nodelay(true)?;
    loop {
        let mut header = [0; 5];
        connection.read_exact(&mut header).await?;
        let mut body = vec![0; connection.read_u32().await?.min(1 << 20) as usize];
        connection.read_exact(&mut body).await?;
        if node.cassandra.nodes().process(&node.slot).is_some_and(|process| process.is_inherited && !process.serves()) {
            return Ok(());
        }
        let (opcode, reply) = answer(&node, header[4], &body);
        let frame =
            [&[0x84, 0, header[2], header[3], opcode][..], &(reply.len() as u32).to_be_bytes(), &reply].concat();
        connection.write_all(&frame).await?;
    }
}

fn string(text: &str) -> Vec<u8> {
    [&(text.len() as u16).to_be_bytes()[..], text.as_bytes()].concat()
}

/// A result with so many columns of text.
fn rows(columns: usize, cells: Vec<String>) -> Vec<u8> {
    let count = |count: usize| (count as u32).to_be_bytes().to_vec();
    let names = [string("column"), vec![0, 0x0d]].concat().repeat(columns);
    let head = [count(2), count(1), count(columns), string("k"), string("t"), names, count(cells.len() / columns)];
    let cells = cells.into_iter().flat_map(|cell| [count(cell.len()), cell.into_bytes()]);
    head.into_iter().chain(cells).flatten().collect()
}

fn error(code: i32, message: &str) -> (u8, Vec<u8>) {
    (ERROR, [code.to_be_bytes().to_vec(), string(message)].concat())
}

/// The text that follows a four-byte length.
fn long_string(body: &[u8]) -> Option<&str> {
    let (length, rest) = body.split_first_chunk()?;
    std::str::from_utf8(rest.get(..u32::from_be_bytes(*length) as usize)?).ok()
}

fn answer(node: &Node, opcode: u8, body: &[u8]) -> (u8, Vec<u8>) {
    match (opcode, long_string(body)) {
        (OPTIONS, _) => (SUPPORTED, vec![0, 0]),
        (STARTUP, _) if !node.asks_for_passwords() => (READY, Vec::new()),
        (STARTUP, _) => (AUTHENTICATE, string("org.apache.cassandra.auth.PasswordAuthenticator")),
        (REGISTER, _) => (READY, Vec::new()),
        (AUTH_RESPONSE, Some(token)) => {
            let logins = node.cassandra.logins.lock().unwrap_or_else(PoisonError::into_inner);
            if logins.iter().any(|(role, password)| token == format!("\0{role}\0{password}")) {
                (AUTH_SUCCESS, (-1_i32).to_be_bytes().to_vec())
            } else {
                error(BAD_CREDENTIALS, "Provided username and/or password are incorrect")
            }
        }
        (QUERY, Some(statement)) if statement.starts_with("DESCRIBE") => {
            let table = "CREATE TABLE app.rows (id int PRIMARY KEY) WITH ID = ab-cd AND cdc = false;";
            (RESULT, rows(4, ["app", "table", "rows", table].map(str::to_owned).into()))
        }
        (QUERY, Some(statement)) if !statement.to_uppercase().starts_with("SELECT") => {
            let outcome = execute(node, statement);
            (node.cassandra.on_command)();
            outcome.map_or_else(|message| error(INVALID, &message), |()| (RESULT, 1_i32.to_be_bytes().to_vec()))
        }
        // No node of the rig is away during a replacement, so none has a peer to forget.
        (QUERY, Some(statement)) if statement.starts_with("SELECT JSON peer, peer_port") => {
            (RESULT, 1_i32.to_be_bytes().to_vec())
        }
        (QUERY, Some(statement)) if let Some(all) = catalog::rows(node, statement) => {
            (RESULT, rows(1, all.iter().map(Value::to_string).collect()))
        }
        // The driver does without the ring's metadata.
        _ => error(INVALID, "the rig has no such table"),
    }
}

fn execute(node: &Node, statement: &str) -> Result<(), String> {
    if let Some(outcome) = node.cassandra.roles().execute(statement) {
        return outcome;
    }
    let mut logins = node.cassandra.logins.lock().unwrap_or_else(PoisonError::into_inner);
    match statement.split('\'').collect::<Vec<_>>()[..] {
        ["CREATE ROLE IF NOT EXISTS ", role, _, password, ""] => {
            logins.entry(role.to_owned()).or_insert_with(|| password.to_owned());
        }
        ["ALTER ROLE ", role, " WITH PASSWORD = ", password, ""] => {
            *logins.get_mut(role).ok_or("no such role")? = password.to_owned();
        }
        ["ALTER ROLE cassandra WITH SUPERUSER = false AND LOGIN = false"] => drop(logins.remove("cassandra")),
        [alter, "class", _, "NetworkTopologyStrategy", _, ref factors @ ..] => {
            let keyspace = alter.split('"').nth(1).ok_or("no keyspace")?.into();
            let factor = |pair: &[&str]| {
                Some((
                    pair.first()?.to_string(),
                    pair.get(1)?.trim_matches(|c: char| !c.is_ascii_digit()).parse().ok()?,
                ))
            };
            let factors: Option<Vec<_>> = factors.chunks(2).map(factor).collect();
            let (mut nodes, replication) =
                (node.cassandra.nodes(), Replication::per_datacenter(factors.ok_or("bad factors")?));
            if !alter.starts_with("CREATE") {
                return nodes.alter(&keyspace, &replication);
            }
            nodes.create_keyspace(&keyspace, &replication);
        }
        [other] if other.starts_with("TRUNCATE") => node.cassandra.store().loaded.clear(),
        [other] if let Some(table) = other.split('"').nth(3) => match other.split(' ').next() {
            Some("CREATE") => _ = node.cassandra.store().tables.insert(table.to_owned()),
            _ => _ = node.cassandra.store().tables.remove(table),
        },
        _ => return Err("the rig does not know this statement".to_owned()),
    }
    Ok(())
}

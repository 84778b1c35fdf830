//! Version 4 of the native protocol: a login, and statements whose columns are all text.

use std::{net::IpAddr, time::Duration};

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{Dial, Stream};
use crate::{Credentials, NodeError, Target};

const VERSION: u8 = 4;
const FROM_SERVER: u8 = 0x80;
const HAS_WARNINGS: u8 = 0x08;

const ERROR: u8 = 0x00;
const STARTUP: u8 = 0x01;
const READY: u8 = 0x02;
const AUTHENTICATE: u8 = 0x03;
const QUERY: u8 = 0x07;
const RESULT: u8 = 0x08;
const AUTH_RESPONSE: u8 = 0x0f;
const AUTH_SUCCESS: u8 = 0x10;

/// Checking a password is slow on purpose, and reads from other nodes.
const LOGIN_DEADLINE: Duration = Duration::from_secs(10);
const MAX_FRAME_BYTES: u32 = 16 << 20;
const PAGE_ROWS: i32 = 1000;

#[derive(Clone, Copy)]
pub(super) enum Consistency {
    One = 0x01,
    All = 0x05,
    LocalQuorum = 0x06,
}

pub(super) struct Statement<'a> {
    pub text: &'a str,
    pub consistency: Consistency,
    pub deadline: Duration,
}

#[derive(Default)]
pub(super) struct Page {
    /// The cells of one row after another. A `SELECT JSON` has one in each.
    pub rows: Vec<Vec<u8>>,
    /// Where the next page starts, if there is one.
    pub next: Option<Vec<u8>>,
}

pub(super) struct Connection {
    node: IpAddr,
    stream: Box<dyn Stream>,
    in_step: bool,
    /// Whether the node has asked for a password.
    pub has_login: bool,
}

impl Connection {
    /// A node without authentication ignores `login`. One that turns it down gives [`NodeError::Refused`].
    pub async fn open(dial: &dyn Dial, node: &Target, login: &Credentials) -> Result<Self, NodeError> {
        let stream = dial.dial(node).await?;
        let stream = match &node.client_tls {
            Some(tls) => tls.secure(node.address, stream).await?,
            None => stream,
        };
        let mut connection = Self { node: node.address, stream, in_step: true, has_login: false };
        match connection.log_in(login).await {
            Ok(()) => Ok(connection),
            Err(NodeError::Refused { node, detail }) => {
                Err(NodeError::refused(node, format!("CQL login as {}: {detail}", login.username())))
            }
            Err(NodeError::OutcomeUnknown { node, detail }) => Err(NodeError::NotSent { node, detail }),
            Err(other) => Err(other),
        }
    }

    async fn log_in(&mut self, login: &Credentials) -> Result<(), NodeError> {
        let options = b"\x00\x01\x00\x0bCQL_VERSION\x00\x053.0.0";
        let (mut opcode, _) = self.exchange(STARTUP, options, LOGIN_DEADLINE).await?;
        if opcode == AUTHENTICATE {
            self.has_login = true;
            let token = format!("\0{}\0{}", login.username(), login.expose_password());
            (opcode, _) = self.exchange(AUTH_RESPONSE, &sized(token.as_bytes()), LOGIN_DEADLINE).await?;
        }
        if matches!(opcode, READY | AUTH_SUCCESS) { Ok(()) } else { Err(self.garbled()) }
    }

    /// False once a request has gone without a whole reply, since the next would get the rest of it.
    pub fn is_usable(&self) -> bool {
        self.in_step
    }

    pub async fn query(&mut self, statement: &Statement<'_>, from: Option<&[u8]>) -> Result<Page, NodeError> {
        const PAGED: u8 = 0x04;
        const RESUMED: u8 = 0x08;
        let mut body = sized(statement.text.as_bytes());
        body.extend([0, statement.consistency as u8, if from.is_some() { PAGED | RESUMED } else { PAGED }]);
        body.extend(PAGE_ROWS.to_be_bytes());
        body.extend(from.map(sized).unwrap_or_default());
        let (opcode, reply) = self.exchange(QUERY, &body, statement.deadline).await?;
        page(Reader(&reply)).filter(|_| opcode == RESULT).ok_or_else(|| self.garbled())
    }

    async fn exchange(&mut self, opcode: u8, body: &[u8], deadline: Duration) -> Result<(u8, Vec<u8>), NodeError> {
        self.in_step = false;
        let outcome = tokio::time::timeout(deadline, self.round_trip(opcode, body)).await;
        let outcome = outcome.unwrap_or_else(|_| Err(std::io::ErrorKind::TimedOut.into()));
        let (flags, opcode, body) = outcome.map_err(|error| NodeError::unknown(self.node, format!("CQL: {error}")))?;
        self.in_step = true;
        let mut reader = Reader(&body);
        if flags & HAS_WARNINGS != 0 {
            let count = reader.short().ok_or_else(|| self.garbled())?;
            (0..count).try_for_each(|_| reader.string().map(drop)).ok_or_else(|| self.garbled())?;
        }
        if opcode != ERROR {
            return Ok((opcode, reader.0.to_vec()));
        }
        let (code, message) = reader.int().zip(reader.string()).ok_or_else(|| self.garbled())?;
        let message = String::from_utf8_lossy(message);
        // A server error, and the time-outs and failures of a truncation or a write, may have had their effect.
        Err(if [0x0000, 0x1003, 0x1100, 0x1500].contains(&code) {
            NodeError::unknown(self.node, message)
        } else {
            NodeError::refused(self.node, message)
        })
    }

    async fn round_trip(&mut self, opcode: u8, body: &[u8]) -> std::io::Result<(u8, u8, Vec<u8>)> {
        self.stream.write_all(&[&[VERSION, 0, 0, 0, opcode][..], &sized(body)].concat()).await?;
        self.stream.flush().await?;
        let mut header = [0; 5];
        self.stream.read_exact(&mut header).await?;
        let [version, flags, _, _, opcode] = header;
        let length = self.stream.read_u32().await?;
        if version != FROM_SERVER | VERSION {
            return Err(std::io::Error::other("its reply is not version 4 of the protocol"));
        }
        if length > MAX_FRAME_BYTES {
            return Err(std::io::Error::other(format!("its reply is over {} MiB", MAX_FRAME_BYTES >> 20)));
        }
        let mut body = vec![0; length as usize];
        self.stream.read_exact(&mut body).await?;
        Ok((flags, opcode, body))
    }

    fn garbled(&self) -> NodeError {
        NodeError::unknown(self.node, "its CQL reply cannot be read")
    }
}

/// Nothing that is sent comes near 4 GiB.
fn sized(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes()[..], bytes].concat()
}

fn page(mut reader: Reader<'_>) -> Option<Page> {
    const ROWS: i32 = 2;
    const MORE_PAGES: i32 = 0x02;
    const NO_METADATA: i32 = 0x04;
    const TEXT: u16 = 0x0d;
    if reader.int()? != ROWS {
        return Some(Page::default());
    }
    let (flags, columns) = (reader.int()?, reader.int()?);
    let next = if flags & MORE_PAGES == 0 { None } else { Some(reader.bytes()?.to_vec()) };
    if flags & NO_METADATA == 0 {
        // The keyspace and the table, and then each column's name and type.
        (0..2).try_for_each(|_| reader.string().map(drop))?;
        (0..columns).try_for_each(|_| reader.string().and(reader.short()).filter(|kind| *kind == TEXT).map(drop))?;
    }
    let count = reader.int().filter(|count| *count >= 0 && columns > 0)?.checked_mul(columns)?;
    let rows = (0..count).map(|_| reader.bytes().map(<[u8]>::to_vec)).collect::<Option<_>>()?;
    Some(Page { rows, next })
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    fn short(&mut self) -> Option<u16> {
        self.take(2)?.try_into().ok().map(u16::from_be_bytes)
    }

    fn int(&mut self) -> Option<i32> {
        self.take(4)?.try_into().ok().map(i32::from_be_bytes)
    }

    fn string(&mut self) -> Option<&'a [u8]> {
        let length = self.short()?;
        self.take(length.into())
    }

    fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.int()?;
        self.take(length.try_into().ok()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_that_is_cut_short_is_no_page() {
        let head = b"\0\0\0\x02\0\0\0\x03\0\0\0\x01\0\0\0\x01P\0\x01k\0\x01t\0\x06[json]\0\x0d\0\0\0\x02";
        let whole = [&head[..], &sized(b"{}"), &sized(b"[1]")].concat();
        let read = page(Reader(&whole)).unwrap();
        assert_eq!((read.rows, read.next), (vec![b"{}".to_vec(), b"[1]".to_vec()], Some(b"P".to_vec())));
        assert!((0..whole.len()).all(|length| page(Reader(&whole[..length])).is_none()));
    }
}

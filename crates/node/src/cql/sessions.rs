//! One kept connection to each node, for statements that are harmless to repeat.

use std::{
    collections::BTreeMap,
    net::IpAddr,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use serde::de::DeserializeOwned;
use tokio::time::Instant;

use super::{
    Dial, default_login,
    rows::Rows,
    wire::{Connection, Consistency, Page, Statement},
};
use crate::{Credentials, NodeError, Target};

const READ_DEADLINE: Duration = Duration::from_secs(5);
const LONGEST_IDLE: Duration = Duration::from_secs(300);

struct Session {
    connection: Connection,
    /// Logged in as the default role, which is about to lose its rights.
    provisional: bool,
    used: Instant,
}

pub(super) struct Sessions {
    dial: Box<dyn Dial>,
    /// By address and superuser. A session in use is taken out, so that a dropped call takes its connection with it.
    idle: Mutex<BTreeMap<(IpAddr, Option<String>), Session>>,
}

/// Whether the node has turned down the password itself, as opposed to being unable to check it.
pub fn is_wrong_login(error: &NodeError) -> bool {
    matches!(error, NodeError::Refused { detail, .. } if detail.contains("password are incorrect"))
}

/// Tries `logins` in turn, for as long as the node calls them wrong. With none to try, there is no outcome.
pub(super) async fn first_accepted<'a>(
    dial: &dyn Dial,
    node: &Target,
    logins: impl Iterator<Item = &'a Credentials>,
) -> Option<Result<Connection, NodeError>> {
    let mut refusal = None;
    for login in logins {
        match Connection::open(dial, node, login).await {
            Err(error) if is_wrong_login(&error) => drop(refusal.get_or_insert(error)),
            outcome => return Some(outcome),
        }
    }
    refusal.map(Err)
}

impl Sessions {
    pub fn new(dial: Box<dyn Dial>) -> Self {
        Self { dial, idle: Mutex::default() }
    }

    /// The rows of a `SELECT JSON` on the node's own tables.
    pub async fn select<T: DeserializeOwned>(&self, node: &Target, text: &str) -> Result<Vec<T>, NodeError> {
        let statement = Statement { text, consistency: Consistency::One, deadline: READ_DEADLINE };
        let (mut rows, mut from) = (Rows::new(node.address, text), None);
        loop {
            let page = self.page(node, &statement, from.as_deref()).await?;
            from = rows.add(page)?;
            if from.is_none() {
                return Ok(rows.all);
            }
        }
    }

    /// Runs a statement to its last page, and keeps no row.
    pub async fn execute(&self, node: &Target, statement: &Statement<'_>) -> Result<(), NodeError> {
        let mut from = self.page(node, statement, None).await?.next;
        while from.is_some() {
            from = self.page(node, statement, from.as_deref()).await?.next;
        }
        Ok(())
    }

    async fn page(&self, node: &Target, statement: &Statement<'_>, from: Option<&[u8]>) -> Result<Page, NodeError> {
        let key = (node.address, node.superuser.as_ref().map(|login| login.username().to_owned()));
        let mut kept = self.idle.lock().unwrap_or_else(PoisonError::into_inner).remove(&key);
        loop {
            let is_new = kept.is_none();
            let mut session = match kept.take() {
                Some(session) => session,
                None => self.open(node).await?,
            };
            let outcome = session.connection.query(statement, from).await;
            if outcome.is_ok() || (session.connection.is_usable() && !session.provisional) {
                session.used = Instant::now();
                let mut idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner);
                idle.retain(|_, session| session.used.elapsed() < LONGEST_IDLE);
                idle.insert(key, session);
                return outcome;
            }
            if is_new {
                return outcome;
            }
        }
    }

    async fn open(&self, node: &Target) -> Result<Session, NodeError> {
        let session = |connection, provisional| Session { connection, provisional, used: Instant::now() };
        let default = async || Connection::open(&*self.dial, node, &default_login()).await;
        let logins = node.superuser.iter().chain(node.earlier_superusers.iter().rev());
        let Some(outcome) = first_accepted(&*self.dial, node, logins).await else {
            return Ok(session(default().await?, true));
        };
        match outcome {
            Ok(connection) => Ok(session(connection, false)),
            // A new cluster has only the default role.
            Err(error) if is_wrong_login(&error) => Ok(session(default().await.map_err(|_| error)?, true)),
            Err(error) => Err(error),
        }
    }
}

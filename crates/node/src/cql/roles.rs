//! Roles and their keyspace.

use std::{net::IpAddr, time::Duration};

use async_trait::async_trait;
use ringwright_planner::Replication;

use super::{
    DEFAULT_ROLE, Tcp, default_login, identifier, literal,
    sessions::is_wrong_login,
    wire::{Connection, Consistency, Statement},
};
use crate::{Credentials, NodeError, Roles, Target};

const DEADLINE: Duration = Duration::from_secs(30);
/// A little over the time for which Cassandra remembers, by default, that a role does not exist.
const CACHED_ABSENCE: Duration = Duration::from_millis(2500);

/// Changes roles through the CQL port of one node at a time.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Cql;

impl Cql {
    /// A client.
    pub fn new() -> Self {
        Self
    }
}

/// Each change has its own connection, since a kept one would prove no login.
async fn login(node: IpAddr, credentials: &Credentials) -> Result<Connection, NodeError> {
    Connection::open(&Tcp::default(), &Target::new(node), credentials).await
}

/// A backend that reads over CQL may have tried this login just before the role was made.
async fn first_login(node: IpAddr, superuser: &Credentials) -> Result<Connection, NodeError> {
    match login(node, superuser).await {
        Err(error) if is_wrong_login(&error) => tokio::time::sleep(CACHED_ABSENCE).await,
        outcome => return outcome,
    }
    login(node, superuser).await
}

async fn execute(session: &mut Connection, text: &str, superuser: &Credentials) -> Result<(), NodeError> {
    let statement = Statement { text, consistency: Consistency::LocalQuorum, deadline: DEADLINE };
    let Err(mut error) = session.query(&statement, None).await else { return Ok(()) };
    // A syntax error quotes its statement.
    if let NodeError::Refused { detail, .. } | NodeError::OutcomeUnknown { detail, .. } = &mut error {
        let password = superuser.expose_password();
        *detail = detail.replace(&password.replace('\'', "''"), "…").replace(password, "…");
    }
    Err(error)
}

#[async_trait]
impl Roles for Cql {
    async fn secure(&self, node: IpAddr, superuser: &Credentials) -> Result<(), NodeError> {
        // The default role goes first: a login that fails for want of a role is cached, and would fail the next one.
        if let Ok(mut session) = login(node, &default_login()).await {
            let (role, password) = (literal(superuser.username()), literal(superuser.expose_password()));
            let create = format!(
                "CREATE ROLE IF NOT EXISTS {role} WITH SUPERUSER = true AND LOGIN = true AND PASSWORD = {password}"
            );
            execute(&mut session, &create, superuser).await?;
        }
        // No role may take away its own superuser status, and this proves the new login before the old one goes.
        let mut session = first_login(node, superuser).await?;
        let disable = format!("ALTER ROLE {DEFAULT_ROLE} WITH SUPERUSER = false AND LOGIN = false");
        execute(&mut session, &disable, superuser).await
    }

    async fn replicate(
        &self,
        node: IpAddr,
        superuser: &Credentials,
        keyspace: &str,
        replication: &Replication,
    ) -> Result<(), NodeError> {
        let Replication::PerDatacenter(factors) = replication else {
            return Err(NodeError::Unsupported {
                backend: "CQL",
                operation: "set any strategy but NetworkTopologyStrategy",
            });
        };
        let factors: String = factors.iter().map(|(name, factor)| format!(", {}: {factor}", literal(name))).collect();
        let keyspace = identifier(keyspace);
        let alter =
            format!("ALTER KEYSPACE {keyspace} WITH replication = {{'class': 'NetworkTopologyStrategy'{factors}}}");
        execute(&mut login(node, superuser).await?, &alter, superuser).await
    }
}

//! Roles and their keyspace, over CQL.

use std::{
    net::{IpAddr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use ringwright_planner::{Replication, launch::CQL_PORT};
use scylla::{
    client::{execution_profile::ExecutionProfile, session::Session, session_builder::SessionBuilder},
    policies::{host_filter::AllowListHostFilter, retry::FallthroughRetryPolicy},
};

use crate::{Credentials, NodeError, Roles};

const DEADLINE: Duration = Duration::from_secs(30);
const DEFAULT_ROLE: &str = "cassandra";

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

/// These statements take no bound values, so text goes in as a literal.
fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

async fn login(node: IpAddr, credentials: &Credentials) -> Result<Session, NodeError> {
    let address = SocketAddr::new(node, CQL_PORT);
    let not_sent =
        |detail: String| NodeError::NotSent { node, detail: format!("login as {}: {detail}", credentials.username()) };
    let profile =
        ExecutionProfile::builder().retry_policy(Arc::new(FallthroughRetryPolicy)).request_timeout(Some(DEADLINE));
    // Only this node's identity has been checked.
    let only = AllowListHostFilter::new([address]).map_err(|error| not_sent(error.to_string()))?;
    let builder = SessionBuilder::new()
        .known_node_addr(address)
        .user(credentials.username(), credentials.expose_password())
        .host_filter(Arc::new(only))
        .default_execution_profile_handle(profile.build().into_handle())
        .connection_timeout(Duration::from_secs(10))
        .fetch_schema_metadata(false)
        .auto_await_schema_agreement(false);
    match tokio::time::timeout(DEADLINE, Box::pin(builder.build())).await {
        Ok(session) => session.map_err(|error| not_sent(error.to_string())),
        Err(_) => Err(not_sent("timed out".to_owned())),
    }
}

async fn execute(node: IpAddr, session: &Session, statement: String, superuser: &Credentials) -> Result<(), NodeError> {
    use scylla::errors::{ExecutionError, RequestAttemptError};
    let Err(error) = session.query_unpaged(statement, ()).await else { return Ok(()) };
    // A syntax error quotes its statement.
    let password = superuser.expose_password();
    let detail = error.to_string().replace(&password.replace('\'', "''"), "…").replace(password, "…");
    Err(match error {
        ExecutionError::LastAttemptError(RequestAttemptError::DbError(..)) => NodeError::refused(node, detail),
        _ => NodeError::unknown(node, detail),
    })
}

#[async_trait]
impl Roles for Cql {
    async fn secure(&self, node: IpAddr, superuser: &Credentials) -> Result<(), NodeError> {
        // The default role goes first: a login that fails for want of a role is cached, and would fail the next one.
        if let Ok(session) = login(node, &Credentials::new(DEFAULT_ROLE, DEFAULT_ROLE)).await {
            let (role, password) = (literal(superuser.username()), literal(superuser.expose_password()));
            let create = format!(
                "CREATE ROLE IF NOT EXISTS {role} WITH SUPERUSER = true AND LOGIN = true AND PASSWORD = {password}"
            );
            execute(node, &session, create, superuser).await?;
        }
        // No role may take away its own superuser status, and this proves the new login before the old one goes.
        let session = login(node, superuser).await?;
        let disable = format!("ALTER ROLE {DEFAULT_ROLE} WITH SUPERUSER = false AND LOGIN = false");
        execute(node, &session, disable, superuser).await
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
        let keyspace = keyspace.replace('"', "\"\"");
        let alter =
            format!("ALTER KEYSPACE \"{keyspace}\" WITH replication = {{'class': 'NetworkTopologyStrategy'{factors}}}");
        execute(node, &login(node, superuser).await?, alter, superuser).await
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn quotes_in_a_name_or_password_stay_data() {
        assert_eq!(super::literal("x' AND LOGIN = 'y"), "'x'' AND LOGIN = ''y'");
    }
}

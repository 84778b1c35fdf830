//! The changes that only CQL can make, and the logins that they are made with.

use std::{collections::BTreeMap, time::Duration};

use async_trait::async_trait;
use ringwright_planner::{
    HostId, Keyspaces, Name, Replication,
    declared::{RoleChange, RoleEdit},
    repair::Catalog,
};
use ringwright_pod::{
    FirstRole,
    backup::{NodeTokens, Schema},
};

use super::{
    DEFAULT_ROLE,
    alone::first_roles,
    catalog, default_login, default_port, describe, identifier, literal,
    local::{DEADLINE, statement},
    peers, per_datacenter,
    roles::{self, RoleCatalog},
    sessions::{first_accepted, is_wrong_login},
    wire::{Connection, Consistency, Statement},
};
use crate::{CqlAdmin, Credentials, NodeError, Target};

/// Cassandra's own default.
const HASH_COST: u32 = 10;
/// A little over the time for which Cassandra remembers, by default, a role's password or absence.
const CACHED_LOGIN: Duration = Duration::from_millis(2500);

/// Changes roles, replication and tables of peers, through the CQL port of one node at a time.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Cql;

impl Cql {
    /// A client.
    pub fn new() -> Self {
        Self
    }

    /// Reads the ring's tokens, and the tables with their graces and sizes, from the node's own system tables.
    ///
    /// # Errors
    /// If the node cannot be reached, refuses the login, or has a partitioner whose tokens are not numbers.
    pub async fn catalog(&self, node: &Target) -> Result<Catalog, NodeError> {
        catalog::read(any_login(node).await?, node.address).await
    }

    /// Reads every role, with its permissions.
    ///
    /// # Errors
    /// If the node cannot be reached, refuses the login, or finds no quorum of `system_auth`.
    pub async fn roles(&self, node: &Target) -> Result<RoleCatalog, NodeError> {
        roles::read(any_login(node).await?, node.address).await
    }

    /// Runs the statements of `change` in turn. `login` has the password, where one is set.
    ///
    /// # Errors
    /// If the node cannot be reached, or refuses one. Those before it have had their effect.
    pub async fn change_role(
        &self,
        node: &Target,
        change: &RoleChange,
        login: Option<Credentials>,
    ) -> Result<(), NodeError> {
        let sets_password =
            change.edits.iter().any(|edit| matches!(edit, RoleEdit::Create(true) | RoleEdit::SetPassword));
        let hashed =
            tokio::task::spawn_blocking(move || login.filter(|_| sets_password).map(|login| login.first_role()));
        let hashed = hashed.await.ok().flatten().transpose()?;
        let all = roles::statements(change, hashed.as_ref().map(|role| &*role.hash));
        let all = all.ok_or_else(|| NodeError::not_sent(node.address, "the role's Secret has no password"))?;
        let mut session = any_login(node).await?;
        for text in all {
            session.query(&statement(&text), None).await?;
        }
        Ok(())
    }

    /// Creates a keyspace, unless it exists.
    ///
    /// # Errors
    /// If the node cannot be reached, or refuses.
    pub async fn create_keyspace(
        &self,
        node: &Target,
        keyspace: &str,
        replication: &Replication,
    ) -> Result<(), NodeError> {
        define_keyspace(node, "CREATE KEYSPACE IF NOT EXISTS", keyspace, replication).await
    }

    /// Logs in, in order to read or change the schema.
    ///
    /// # Errors
    /// Here and in the session, if the node cannot be reached or refuses.
    pub async fn schema(&self, node: &Target) -> Result<SchemaSession, NodeError> {
        Ok(SchemaSession(any_login(node).await?, node.address))
    }
}

/// A superuser's connection to one node.
pub struct SchemaSession(Connection, std::net::IpAddr);

impl SchemaSession {
    /// The users' keyspaces and `system_auth`, with the replication that `keyspaces` has for them.
    pub async fn describe(&mut self, keyspaces: &Keyspaces) -> Result<Schema, NodeError> {
        describe::schema(&mut self.0, self.1, keyspaces).await
    }

    /// The write timestamp of the last change to each keyspace's schema.
    pub async fn last_changes(&mut self) -> Result<BTreeMap<Name, i64>, NodeError> {
        describe::last_changes(&mut self.0, self.1).await
    }

    /// Whether its peers have told it of no version of the schema but its own.
    pub async fn is_agreed(&mut self) -> Result<bool, NodeError> {
        describe::is_agreed(&mut self.0, self.1).await
    }

    /// Every node's tokens.
    pub async fn tokens(&mut self) -> Result<Vec<NodeTokens>, NodeError> {
        describe::tokens(&mut self.0, self.1).await
    }

    /// Runs one of the [`statements`](super::statements) of a restore. One that has had its effect already succeeds.
    pub async fn apply(&mut self, text: &str) -> Result<(), NodeError> {
        // Cassandra allows a truncation a minute.
        match self.0.query(&Statement { deadline: DEADLINE * 4, ..statement(text) }, None).await {
            Err(NodeError::Refused { detail, .. })
                if detail.contains("already exist")
                    || (text.starts_with("ALTER") && detail.contains("was not found")) =>
            {
                Ok(())
            }
            outcome => outcome.map(drop),
        }
    }
}

/// Each change has its own connection, since a kept one would prove no login.
async fn login(node: &Target, credentials: &Credentials) -> Result<Connection, NodeError> {
    Connection::open(&default_port(), node, credentials).await
}

/// A backend that reads over CQL may have tried this login just before it was set.
async fn first_login(node: &Target, superuser: &Credentials) -> Result<Connection, NodeError> {
    match login(node, superuser).await {
        Err(error) if is_wrong_login(&error) => tokio::time::sleep(CACHED_LOGIN).await,
        outcome => return outcome,
    }
    login(node, superuser).await
}

/// Logs in with whichever of the superuser's passwords is in force.
async fn any_login(node: &Target) -> Result<Connection, NodeError> {
    // A node with no authentication asks for no login.
    let nobody = Credentials::new("", "");
    let logins = node.earlier_superusers.iter().chain([node.superuser.as_ref().unwrap_or(&nobody)]);
    let outcome = first_accepted(&default_port(), node, logins).await;
    outcome.ok_or_else(|| NodeError::not_sent(node.address, "no login"))?
}

async fn execute(session: &mut Connection, text: &str, superuser: &Credentials) -> Result<(), NodeError> {
    let Err(mut error) = session.query(&statement(text), None).await else { return Ok(()) };
    // A syntax error quotes its statement.
    if let NodeError::Refused { detail, .. } | NodeError::OutcomeUnknown { detail, .. } = &mut error {
        let password = superuser.expose_password();
        *detail = detail.replace(&password.replace('\'', "''"), "…").replace(password, "…");
    }
    Err(error)
}

async fn define_keyspace(
    node: &Target,
    verb: &str,
    keyspace: &str,
    replication: &Replication,
) -> Result<(), NodeError> {
    let Replication::PerDatacenter(factors) = replication else {
        return Err(NodeError::Unsupported {
            backend: "CQL",
            operation: "set any strategy but NetworkTopologyStrategy",
        });
    };
    let text = format!("{verb} {} WITH replication = {}", identifier(keyspace), per_datacenter(factors));
    any_login(node).await?.query(&statement(&text), None).await.map(drop)
}

async fn define(session: &mut Connection, verb: &str, superuser: &Credentials) -> Result<(), NodeError> {
    let (role, password) = (literal(superuser.username()), literal(superuser.expose_password()));
    let text = format!("{verb} {role} WITH SUPERUSER = true AND LOGIN = true AND PASSWORD = {password}");
    execute(session, &text, superuser).await
}

/// The password is set even if it seems to work already: Cassandra accepts an old one for a moment after a change.
async fn rotate(node: &Target, superuser: &Credentials) -> Result<(), NodeError> {
    // Only another role can make this one a superuser, so those go first.
    let mut logins: Vec<_> = node.earlier_superusers.iter().chain([superuser]).collect();
    logins.sort_by_key(|login| login.username() == superuser.username());
    let (mut wrong_login, mut refusal) = (None, None);
    for candidate in logins {
        let outcome = match login(node, candidate).await {
            Ok(session) => set_login(session, candidate, superuser).await,
            Err(error) => Err(error),
        };
        match outcome {
            Err(error) if is_wrong_login(&error) => wrong_login = Some(error),
            Err(error @ NodeError::Refused { .. }) => drop(refusal.get_or_insert(error)),
            outcome => return outcome,
        }
    }
    refusal.or(wrong_login).map_or(Ok(()), Err)
}

async fn set_login(mut session: Connection, used: &Credentials, superuser: &Credentials) -> Result<(), NodeError> {
    if used.username() == superuser.username() {
        let (role, password) = (literal(superuser.username()), literal(superuser.expose_password()));
        return execute(&mut session, &format!("ALTER ROLE {role} WITH PASSWORD = {password}"), superuser).await;
    }
    // Cassandra refuses a second password within seconds, so the role cannot be created and then altered.
    match define(&mut session, "CREATE ROLE", superuser).await {
        Err(NodeError::Refused { detail, .. }) if detail.contains("already exists") => {
            define(&mut session, "ALTER ROLE", superuser).await
        }
        outcome => outcome,
    }
}

/// A node that asks for no password refuses to make roles, but lets anyone write their table.
async fn write_roles(mut session: Connection, node: &Target, superuser: &Credentials) -> Result<(), NodeError> {
    for text in first_roles(&superuser.first_role()?).iter().skip(node.keeps_default_role.into()) {
        session.query(&Statement { consistency: Consistency::All, ..statement(text) }, None).await?;
    }
    Ok(())
}

impl Credentials {
    /// This login as `system_auth` holds it.
    ///
    /// # Errors
    /// If the system has no randomness for the salt.
    pub fn first_role(&self) -> Result<FirstRole, NodeError> {
        let hash = bcrypt::hash_with_result(self.expose_password(), HASH_COST)
            .map_err(|_| NodeError::Setup("cannot hash a password".to_owned()))?;
        // Cassandra reads no later version.
        Ok(FirstRole { role: self.username().to_owned(), hash: hash.format_for_version(bcrypt::Version::TwoA) })
    }
}

#[async_trait]
impl CqlAdmin for Cql {
    async fn secure(&self, node: &Target) -> Result<(), NodeError> {
        let superuser = node.superuser.as_ref().ok_or_else(|| NodeError::not_sent(node.address, "no superuser"))?;
        // Only a cluster that was founded without a door has a default role that works. It goes first: a login that
        // fails for want of a role is cached, and would fail the next one.
        if let Ok(mut session) = login(node, &default_login()).await {
            if !session.has_login {
                return write_roles(session, node, superuser).await;
            }
            define(&mut session, "CREATE ROLE IF NOT EXISTS", superuser).await?;
        }
        if !node.earlier_superusers.is_empty() {
            rotate(node, superuser).await?;
        }
        // No role may take away its own superuser status, and this proves the new login before the old one goes.
        let mut session = first_login(node, superuser).await?;
        if node.keeps_default_role {
            return Ok(());
        }
        let disable = format!("ALTER ROLE {DEFAULT_ROLE} WITH SUPERUSER = false AND LOGIN = false");
        match execute(&mut session, &disable, superuser).await {
            Err(NodeError::Refused { detail, .. }) if detail.contains("doesn't exist") => Ok(()),
            outcome => outcome,
        }
    }

    async fn replicate(&self, node: &Target, keyspace: &str, replication: &Replication) -> Result<(), NodeError> {
        define_keyspace(node, "ALTER KEYSPACE", keyspace, replication).await
    }

    async fn forget_peers(&self, node: &Target, hosts: &[HostId]) -> Result<(), NodeError> {
        peers::forget(any_login(node).await?, node.address, hosts).await
    }
}

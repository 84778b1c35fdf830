//! A declared role, what Cassandra has of roles, and the record of those that we manage.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use serde::{Deserialize, Serialize};

use super::Declaration;
use crate::{Name, Source};

/// What a role may do with a keyspace or a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[allow(missing_docs, reason = "these are Cassandra's own names")]
pub enum Permission {
    Select,
    Modify,
    Create,
    Alter,
    Drop,
    Authorize,
    Unmask,
    SelectMasked,
}

impl fmt::Display for Permission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// One thing that can be granted.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Right {
    /// A permission on a keyspace, or on one of its tables.
    On(Permission, Name, Option<Name>),
    /// Membership of another role.
    Role(Name),
}

impl fmt::Display for Right {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::On(permission, keyspace, None) => write!(f, "{permission} on {keyspace}"),
            Self::On(permission, keyspace, Some(table)) => write!(f, "{permission} on {keyspace}.{table}"),
            Self::Role(role) => write!(f, "membership of {role}"),
        }
    }
}

/// A role that is to exist.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeclaredRole {
    /// Who declares it.
    pub declaration: Declaration,
    /// Whether it logs in, with the password in its Secret.
    pub login: bool,
    /// What it is to have.
    pub rights: BTreeSet<Right>,
    /// Whether a role that someone else has made may be given that password.
    pub takes_over: bool,
    /// Whether the role goes with the resource, if that has created it.
    pub drops: bool,
}

impl DeclaredRole {
    /// A role that logs in.
    pub fn new(name: impl Into<Name>, rights: impl IntoIterator<Item = Right>) -> Self {
        let (declaration, rights) = (Declaration::new(name), rights.into_iter().collect());
        Self { declaration, login: true, rights, ..Self::default() }
    }
}

/// The ledger's record of a role. It takes the place of a finalizer, which could keep a namespace from being deleted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ManagedRole {
    /// The name of its resource.
    pub resource: Name,
    /// The newest version of that which has been acted on.
    pub source: Source,
    /// Whether we have created it, or are about to.
    pub created: bool,
    /// Whether it has been seen to exist. Until then, a role of that name may be someone else's.
    pub seen: bool,
    /// Whether the resource asked for it to be dropped in the end.
    pub drops: bool,
    /// What we may have granted it. Nothing else is ever revoked.
    pub granted: BTreeSet<Right>,
}

/// What was read of the roles, and of their Secrets.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Roles {
    /// Every role, by its name.
    pub all: BTreeMap<Name, RoleView>,
    /// Each table and view, with its keyspace.
    pub tables: BTreeSet<(Name, Name)>,
    /// The password of each resource whose role logs in, by the resource's name.
    pub passwords: BTreeMap<Name, Password>,
}

impl Roles {
    /// Whether `role` is a superuser, by itself or as a member of one.
    pub(crate) fn is_superuser(&self, role: &Name) -> bool {
        let (mut met, mut open) = (BTreeSet::from([role]), vec![role]);
        while let Some(name) = open.pop() {
            let Some(view) = self.all.get(name) else { continue };
            if view.superuser {
                return true;
            }
            for right in &view.rights {
                if let Right::Role(other) = right
                    && met.insert(other)
                {
                    open.push(other);
                }
            }
        }
        false
    }
}

/// A role in Cassandra.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct RoleView {
    /// Whether it is a superuser by itself.
    pub superuser: bool,
    /// Whether it may log in.
    pub login: bool,
    /// Whether it has a password.
    pub has_password: bool,
    /// Its memberships, and its permissions on keyspaces and tables.
    pub rights: BTreeSet<Right>,
}

/// What a role's Secret holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Password {
    /// There is no such Secret. This is its name.
    Missing(Name),
    /// It cannot be used; this says why.
    Unusable(String),
    /// A password that the role has not got.
    New,
    /// The role's present password.
    InForce,
}

/// Statements about one role, to run in turn.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RoleChange {
    /// The resource whose Secret has the password.
    pub resource: Name,
    /// The role.
    pub role: Name,
    /// The statements.
    pub edits: Vec<RoleEdit>,
}

impl RoleChange {
    /// Describes a change.
    pub fn new(resource: Name, role: Name, edits: Vec<RoleEdit>) -> Self {
        Self { resource, role, edits }
    }
}

/// One statement about a role.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RoleEdit {
    /// Create it, with a login and the password or with neither. This fails if it exists.
    Create(bool),
    /// Say whether it may log in.
    SetLogin(bool),
    /// Give it the password.
    SetPassword,
    /// Grant this.
    Grant(Right),
    /// Revoke this.
    Revoke(Right),
    /// Drop it.
    Drop,
}

impl fmt::Display for RoleEdit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Create(_) => f.write_str("is created"),
            Self::SetLogin(true) => f.write_str("may log in"),
            Self::SetLogin(false) => f.write_str("may no longer log in"),
            Self::SetPassword => f.write_str("gets the password in its Secret"),
            Self::Grant(right) => write!(f, "gains {right}"),
            Self::Revoke(right) => write!(f, "loses {right}"),
            Self::Drop => f.write_str("is dropped"),
        }
    }
}

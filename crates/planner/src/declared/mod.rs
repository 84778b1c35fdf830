//! Keyspaces and roles that resources of their own declare. One that cannot be had blocks nothing else.

mod keyspace;
mod role;

pub use self::{
    keyspace::{DeclaredKeyspace, ReplicationChange, ReplicationPhase, is_reserved_keyspace},
    role::{DeclaredRole, ManagedRole, Password, Permission, Right, RoleChange, RoleEdit, RoleView, Roles},
};
use crate::{Name, Source, Uid};

/// A resource, and the keyspace or role that it declares.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Declaration {
    /// The resource's name.
    pub resource: Name,
    /// Which version of it this is.
    pub source: Source,
    /// The name in Cassandra.
    pub name: Name,
    /// Why the resource cannot be used.
    pub problem: Option<String>,
}

impl Declaration {
    /// A resource that is named like what it declares.
    pub fn new(name: impl Into<Name>) -> Self {
        let name = name.into();
        Self { resource: name.clone(), name, ..Self::default() }
    }

    /// The ID under which its waits are told, as those of a task are.
    pub(crate) fn id(&self, kind: &str) -> Uid {
        Uid::new(format!("{kind}/{}", self.resource))
    }

    /// Whether this is a stale read, since `acted_on` came after it.
    pub(crate) fn is_behind(&self, acted_on: &Source) -> bool {
        match self.source.uid == acted_on.uid {
            // A manifest that is only planned has no identity yet.
            _ if self.source == Source::default() => false,
            true => self.source.generation < acted_on.generation,
            false => self.source.created < acted_on.created,
        }
    }

    /// Why it counts for nothing among `all`. The oldest of one name wins even while it is invalid, so that a typing
    /// mistake hands nothing over.
    pub(crate) fn refusal<'a>(&self, all: impl Iterator<Item = &'a Self>) -> Option<Standing> {
        let first =
            all.filter(|other| other.name == self.name).min_by_key(|one| (one.source.created, &one.resource))?;
        if first.resource != self.resource {
            let message = format!("the older resource {} declares {} too; delete one", first.resource, self.name);
            return Some(Standing::new(Reason::Duplicate, message));
        }
        self.problem.as_ref().map(|problem| Standing::new(Reason::InvalidSpec, problem))
    }
}

/// How a declaration stands.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Standing {
    /// In a word.
    pub reason: Reason,
    /// For people, with the way out if it is refused.
    pub message: String,
}

impl Standing {
    /// Describes it.
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }
}

/// The reason of a declaration's `Ready` condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    /// Cassandra has it as it is declared.
    Settled,
    /// Something else has to happen first.
    Waiting,
    /// It is being made or changed.
    Progressing,
    /// A statement has failed, and is tried again.
    Failing,
    /// The resource breaks a rule.
    InvalidSpec,
    /// An older resource declares the same.
    Duplicate,
    /// The cluster cannot have it.
    Unsupported,
    /// The keyspace exists with other replicas, and the resource does not allow a change.
    ChangeNotAllowed,
    /// The role exists, and is someone else's.
    RoleExists,
    /// The role's Secret is missing or cannot be used.
    SecretUnusable,
}

impl Reason {
    /// Whether only a person can take it further.
    pub fn is_refusal(self) -> bool {
        !matches!(self, Self::Settled | Self::Waiting | Self::Progressing | Self::Failing)
    }
}

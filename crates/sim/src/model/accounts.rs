//! Cassandra's roles, and the Secrets with their passwords. A password is a number.

use std::collections::BTreeMap;

use ringwright_planner::{Name, declared::RoleView};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Accounts {
    pub roles: BTreeMap<Name, RoleView>,
    /// By the role.
    pub passwords: BTreeMap<Name, u64>,
    /// By the resource.
    pub secrets: BTreeMap<Name, u64>,
    generated: u64,
}

impl Accounts {
    /// Creates a role that logs in with this password.
    pub fn add(&mut self, role: impl Into<Name>, password: u64) -> &mut RoleView {
        let role = role.into();
        self.passwords.insert(role.clone(), password);
        let view = self.roles.entry(role).or_default();
        (view.login, view.has_password) = (true, true);
        view
    }

    /// Returns the password in the resource's Secret, which is made if there is none.
    pub(crate) fn generate(&mut self, resource: &Name) -> u64 {
        self.generated += 1;
        *self.secrets.entry(resource.clone()).or_insert(u64::MAX - self.generated)
    }
}

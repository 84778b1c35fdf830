//! Reads and changes the roles.

use ringwright_planner::{
    Goal,
    declared::{Password, Right, RoleChange, RoleEdit, Roles},
};

use super::Nodes;

impl Nodes {
    pub(crate) fn read_roles(&self, goal: &Goal) -> Roles {
        let (accounts, mut seen) = (&self.accounts, Roles::default());
        seen.all.clone_from(&accounts.roles);
        for keyspace in self.ring.keyspaces.keys() {
            seen.tables.extend(self.tables(keyspace).iter().map(|table| (keyspace.clone(), table.name.clone())));
        }
        for own in goal.roles.iter().filter(|role| role.login).map(|role| &role.declaration) {
            let password = match accounts.secrets.get(&own.resource) {
                None => Password::Missing(own.resource.clone()),
                held if held == accounts.passwords.get(&own.name) => Password::InForce,
                Some(_) => Password::New,
            };
            seen.passwords.insert(own.resource.clone(), password);
        }
        seen
    }

    pub(super) fn change_role(&mut self, RoleChange { resource, role, edits, .. }: &RoleChange) -> Result<(), String> {
        let accounts = &mut self.accounts;
        for edit in edits {
            if matches!(edit, RoleEdit::Create(_)) == accounts.roles.contains_key(role) {
                return Err(format!("{role} already exists, or doesn't exist"));
            }
            let view = accounts.roles.entry(role.clone()).or_default();
            if matches!(edit, RoleEdit::Create(true) | RoleEdit::SetPassword) {
                accounts.passwords.insert(role.clone(), *accounts.secrets.get(resource).ok_or("there is no Secret")?);
                view.has_password = true;
            }
            match edit {
                RoleEdit::Create(login) | RoleEdit::SetLogin(login) => view.login = *login,
                RoleEdit::SetPassword => {}
                RoleEdit::Grant(Right::On(_, keyspace, _)) if !self.ring.keyspaces.contains_key(keyspace) => {
                    return Err(format!("Resource <keyspace {keyspace}> doesn't exist"));
                }
                RoleEdit::Grant(right) => drop(view.rights.insert(right.clone())),
                RoleEdit::Revoke(right) => drop(view.rights.remove(right)),
                RoleEdit::Drop => {
                    accounts.roles.remove(role);
                    accounts.passwords.remove(role);
                    accounts.roles.values_mut().for_each(|other| _ = other.rights.remove(&Right::Role(role.clone())));
                }
            }
        }
        Ok(())
    }
}

//! Reads Cassandra's roles, and changes those that are declared.

use std::{collections::BTreeMap, net::IpAddr};

use ringwright_planner::{
    Name,
    declared::{Permission, Right, RoleChange, RoleEdit, Roles},
};
use serde::{Deserialize, de::DeserializeOwned};

use super::{
    identifier, literal,
    local::statement,
    rows::Rows,
    wire::{Connection, Consistency, Statement},
};
use crate::{Credentials, NodeError};

const ROLES: &str = "SELECT JSON role, can_login, is_superuser, member_of, salted_hash FROM system_auth.roles";
const PERMISSIONS: &str = "SELECT JSON role, resource, permissions FROM system_auth.role_permissions";
const TABLES: [&str; 2] = [
    "SELECT JSON keyspace_name, table_name FROM system_schema.tables",
    "SELECT JSON keyspace_name, view_name AS table_name FROM system_schema.views",
];

#[derive(Deserialize)]
struct RoleRow {
    role: Name,
    can_login: Option<bool>,
    is_superuser: Option<bool>,
    member_of: Option<Vec<Name>>,
    salted_hash: Option<String>,
}

#[derive(Deserialize)]
struct PermissionRow {
    role: Name,
    resource: String,
    permissions: Option<Vec<serde_json::Value>>,
}

#[derive(Deserialize)]
struct TableRow {
    keyspace_name: Name,
    table_name: Name,
}

/// The roles as one node has told them.
#[derive(Default)]
pub struct RoleCatalog {
    /// All but the state of their Secrets.
    pub roles: Roles,
    /// The hash of each one's password.
    pub hashes: BTreeMap<Name, String>,
}

impl Credentials {
    /// Whether `hash` is that of this password. It takes as long as a login.
    pub fn has_hash(&self, hash: &str) -> bool {
        // The cost is an exponent, and a high one would take days.
        let is_cheap = hash.parse::<bcrypt::HashParts>().is_ok_and(|parts| parts.get_cost() <= 14);
        is_cheap && bcrypt::verify(self.expose_password(), hash).unwrap_or(false)
    }
}

async fn select<T: DeserializeOwned>(
    (session, node): (&mut Connection, IpAddr),
    text: &str,
    consistency: Consistency,
) -> Result<Vec<T>, NodeError> {
    let (mut rows, mut from) = (Rows::new(node, text), None);
    loop {
        from = rows.add(session.query(&Statement { consistency, ..statement(text) }, from.as_deref()).await?)?;
        if from.is_none() {
            return Ok(rows.all);
        }
    }
}

pub(super) async fn read(mut session: Connection, node: IpAddr) -> Result<RoleCatalog, NodeError> {
    let mut catalog = RoleCatalog::default();
    for row in select::<RoleRow>((&mut session, node), ROLES, Consistency::LocalQuorum).await? {
        let view = catalog.roles.all.entry(row.role.clone()).or_default();
        (view.login, view.superuser) = (row.can_login == Some(true), row.is_superuser == Some(true));
        view.has_password = row.salted_hash.is_some();
        view.rights.extend(row.member_of.into_iter().flatten().map(Right::Role));
        catalog.hashes.extend(row.salted_hash.map(|hash| (row.role, hash)));
    }
    for row in select::<PermissionRow>((&mut session, node), PERMISSIONS, Consistency::LocalQuorum).await? {
        catalog.roles.all.entry(row.role.clone()).and_modify(|view| view.rights.extend(rights(&row)));
    }
    for text in TABLES {
        let tables = select::<TableRow>((&mut session, node), text, Consistency::One).await?;
        catalog.roles.tables.extend(tables.into_iter().map(|row| (row.keyspace_name, row.table_name)));
    }
    Ok(catalog)
}

/// Permissions on anything but one keyspace or table cannot be declared, and are left out.
fn rights(row: &PermissionRow) -> Vec<Right> {
    let (keyspace, table) = match row.resource.split('/').collect::<Vec<_>>()[..] {
        ["data", keyspace] => (keyspace, None),
        ["data", keyspace, table] if table != "*" => (keyspace, Some(table)),
        _ => return Vec::new(),
    };
    let known = row.permissions.iter().flatten().filter_map(|name| Permission::deserialize(name).ok());
    known.map(|permission| Right::On(permission, keyspace.into(), table.map(Into::into))).collect()
}

/// No statement has the password, which could end up in an audit log or an error.
pub(super) fn statements(change: &RoleChange, hash: Option<&str>) -> Option<Vec<String>> {
    let (role, password) = (literal(&change.role), hash.map(|hash| format!("HASHED PASSWORD = {}", literal(hash))));
    let subject = |right: &Right| match right {
        Right::On(permission, keyspace, None) => format!("{permission} ON KEYSPACE {}", identifier(keyspace)),
        Right::On(permission, keyspace, Some(table)) => {
            format!("{permission} ON TABLE {}.{}", identifier(keyspace), identifier(table))
        }
        Right::Role(other) => literal(other),
    };
    let text = |edit: &RoleEdit| {
        Some(match edit {
            RoleEdit::Create(true) => format!("CREATE ROLE {role} WITH LOGIN = true AND {}", password.as_ref()?),
            RoleEdit::Create(false) => format!("CREATE ROLE {role} WITH LOGIN = false"),
            RoleEdit::SetLogin(login) => format!("ALTER ROLE {role} WITH LOGIN = {login}"),
            RoleEdit::SetPassword => format!("ALTER ROLE {role} WITH {}", password.as_ref()?),
            RoleEdit::Grant(right) => format!("GRANT {} TO {role}", subject(right)),
            RoleEdit::Revoke(right) => format!("REVOKE {} FROM {role}", subject(right)),
            RoleEdit::Drop => format!("DROP ROLE IF EXISTS {role}"),
        })
    };
    change.edits.iter().map(text).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn names_stay_text_and_the_password_is_in_no_statement() {
        let (name, password) = ("o'; DROP ROLE admin; --\"", "p'\"; $$ --");
        let table = Right::On(Permission::SelectMasked, "Or\"ders".into(), Some("to".into()));
        let edits = [RoleEdit::Create(true), RoleEdit::Grant(table), RoleEdit::Revoke(Right::Role(name.into()))];
        let (change, login) =
            (RoleChange::new("r".into(), name.into(), edits.into()), Credentials::new(name, password));
        let hash = login.first_role().unwrap().hash;
        let role = "'o''; DROP ROLE admin; --\"'";
        assert_eq!(
            statements(&change, Some(&hash)).unwrap(),
            [
                format!("CREATE ROLE {role} WITH LOGIN = true AND HASHED PASSWORD = '{hash}'"),
                format!("GRANT SELECT_MASKED ON TABLE \"Or\"\"ders\".\"to\" TO {role}"),
                format!("REVOKE {role} FROM {role}"),
            ]
        );
        assert!(hash.starts_with("$2a$") && login.has_hash(&hash) && !Credentials::new(name, "p").has_hash(&hash));
        assert_eq!(statements(&change, None), None);
    }

    #[test]
    fn only_permissions_on_one_keyspace_or_table_are_read() {
        let read = |resource: &str| {
            let row = json!({"role": "r", "resource": resource, "permissions": ["SELECT", "EXECUTE"]});
            rights(&serde_json::from_value(row).unwrap())
        };
        assert_eq!(read("data/shop"), [Right::On(Permission::Select, "shop".into(), None)]);
        assert_eq!(read("data/shop/rows"), [Right::On(Permission::Select, "shop".into(), Some("rows".into()))]);
        assert!(["data", "data/shop/*", "functions/shop", "roles/shop"].iter().all(|other| read(other).is_empty()));
    }
}

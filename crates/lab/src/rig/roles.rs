//! The declared roles of a simulated cluster, as CQL reads and changes them.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::{Value, json};

#[derive(Default, Serialize)]
pub struct Role {
    #[serde(skip)]
    pub hash: Option<String>,
    /// Each keyspace with a permission on it.
    permissions: BTreeSet<(String, String)>,
}

#[derive(Default, Serialize)]
pub struct Roles(pub BTreeMap<String, Role>);

impl Roles {
    /// There is no outcome for a statement that is about something else.
    pub fn execute(&mut self, statement: &str) -> Option<Result<(), String>> {
        let parts: Vec<_> = statement.split('\'').collect();
        let (words, name) = (Vec::from_iter(parts[0].split([' ', '"'])), parts.get(1)?.to_string());
        let hash = parts.get(3).filter(|_| parts[2].contains("HASHED")).map(ToString::to_string);
        match (&words[..], self.0.get_mut(&name)) {
            (["CREATE", "ROLE", ""], None) if hash.is_some() => {
                drop(self.0.insert(name, Role { hash, ..Role::default() }))
            }
            (["CREATE", "ROLE", ""], Some(_)) => return Some(Err(format!("{name} already exists"))),
            (["ALTER", "ROLE", ""], Some(role)) => role.hash = hash,
            (["DROP", "ROLE", ..], _) => drop(self.0.remove(&name)),
            ([verb @ ("GRANT" | "REVOKE"), permission, "ON", "KEYSPACE", "", keyspace, ..], Some(role)) => {
                let right = (keyspace.to_string(), permission.to_string());
                _ = if *verb == "GRANT" { role.permissions.insert(right) } else { role.permissions.remove(&right) };
            }
            _ => return None,
        }
        Some(Ok(()))
    }

    pub fn rows(&self) -> Vec<Value> {
        self.0.iter().map(|(name, role)| json!({"role": name, "can_login": true, "salted_hash": role.hash})).collect()
    }

    pub fn permission_rows(&self) -> Vec<Value> {
        let all = self.0.iter().flat_map(|(name, role)| role.permissions.iter().map(move |right| (name, right)));
        all.map(|(name, (keyspace, one))| json!({"role": name, "resource": format!("data/{keyspace}"), "permissions": [one]})).collect()
    }
}

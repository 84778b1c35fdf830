//! CQL, to one node at a time: for roles, and for what a backend cannot do by itself.
//!
//! This speaks the little of the native protocol that it needs. A driver would discover the whole ring for each node,
//! accept replies of any size, and log in again by itself to whichever pod has an address next.

mod admin;
pub mod alone;
mod catalog;
mod describe;
mod gaps;
mod heartbeats;
pub mod inherited;
mod local;
mod overview;
mod peers;
mod ring;
mod roles;
mod rows;
mod sessions;
pub mod statements;
mod wire;

pub use admin::{Cql, SchemaSession};
pub use gaps::WithCql;
pub use roles::RoleCatalog;
pub use sessions::is_wrong_login;

use crate::{CqlPort, Credentials, Dial, Stream, Tcp};

const DEFAULT_ROLE: &str = "cassandra";

fn default_port() -> CqlPort<Tcp> {
    CqlPort::new(Tcp::new)
}

fn default_login() -> Credentials {
    Credentials::new(DEFAULT_ROLE, DEFAULT_ROLE)
}

/// These statements take no bound values, so text goes in as a literal.
fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

fn per_datacenter(factors: &std::collections::BTreeMap<ringwright_planner::Name, u32>) -> String {
    let factors: String = factors.iter().map(|(name, factor)| format!(", {}: {factor}", literal(name))).collect();
    format!("{{'class': 'NetworkTopologyStrategy'{factors}}}")
}

fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

#[cfg(test)]
mod tests {
    #[test]
    fn quotes_in_a_name_or_password_stay_data() {
        assert_eq!(super::literal("x' AND LOGIN = 'y"), "'x'' AND LOGIN = ''y'");
        assert_eq!(super::identifier("a\".\"b"), "\"a\"\".\"\"b\"");
    }
}

//! Every superuser login that may be in force. Changing a password takes the old one, which its Secret no longer has.
//!
//! A login is added here before Cassandra is given it, and the others go only once it has been seen to work.

use k8s_openapi::{ByteString, api::core::v1::Secret};
use ringwright_node::Credentials;
use ringwright_pod::FIRST_ROLE;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{Error, cluster::Cluster, objects::Kube, render};

const KEY: &str = "logins.json";

#[derive(Serialize, Deserialize)]
struct Entry {
    username: String,
    password: String,
}

#[derive(Deserialize)]
struct Document {
    logins: Vec<Entry>,
}

#[derive(Clone)]
pub(crate) struct History {
    pub secret: Option<Secret>,
}

/// The keys other than the list of logins stay as they are.
fn holding(mut secret: Secret, logins: &[Credentials]) -> Secret {
    let entry =
        |login: &Credentials| Entry { username: login.username().into(), password: login.expose_password().into() };
    let document = json!({"logins": logins.iter().map(entry).collect::<Vec<_>>()});
    secret.data.get_or_insert_default().insert(KEY.to_owned(), ByteString(document.to_string().into()));
    secret
}

impl History {
    pub async fn read(kube: &Kube) -> Result<Self, Error> {
        let secret = kube.get(&kube.names.logins_secret()).await?;
        secret.iter().try_for_each(|secret| kube.check_ours(secret))?;
        Ok(Self { secret })
    }

    /// The wanted one is last.
    pub fn logins(&self) -> Vec<Credentials> {
        let document =
            self.secret.as_ref().and_then(|secret| serde_json::from_str(super::read::text(secret, KEY)?).ok());
        let entries = document.into_iter().flat_map(|Document { logins }| logins);
        entries.map(|entry| Credentials::new(entry.username, entry.password)).collect()
    }

    /// The Secret to write, unless `wanted` is its last login already.
    pub fn with(&self, cluster: &Cluster, wanted: Credentials) -> Result<Option<Secret>, Error> {
        let mut logins = self.logins();
        let has_role = self.secret.as_ref().is_some_and(|secret| super::read::text(secret, FIRST_ROLE).is_some());
        if has_role && logins.last() == Some(&wanted) {
            return Ok(None);
        }
        // It is no more than `system_auth` will hold.
        let role = ByteString(json!(wanted.first_role()?).to_string().into());
        logins.retain(|login| *login != wanted);
        logins.push(wanted);
        let new = || Secret {
            metadata: render::lasting_metadata(cluster, cluster.names().logins_secret()),
            ..Secret::default()
        };
        let mut secret = holding(self.secret.clone().unwrap_or_else(new), &logins);
        secret.data.get_or_insert_default().insert(FIRST_ROLE.to_owned(), role);
        Ok(Some(secret))
    }

    /// The Secret to write once the last login is in force, unless it has no other.
    pub fn settled(&self) -> Option<Secret> {
        match &self.logins()[..] {
            [_, .., last] => Some(holding(self.secret.clone()?, std::slice::from_ref(last))),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use ringwright_api::CassandraCluster;

    use super::*;

    #[test]
    fn no_password_is_forgotten_before_a_later_one_is_in_force() {
        let cluster = Cluster::from(CassandraCluster::new("shop", Default::default()));
        let passwords =
            |history: &History| history.logins().iter().map(Credentials::expose_password).collect::<String>();
        let mut history = History { secret: None };
        for (password, expected) in [("a", "a"), ("b", "ab"), ("c", "abc"), ("a", "bca")] {
            history.secret = history.with(&cluster, Credentials::new("u", password)).unwrap();
            assert_eq!(passwords(&history), expected);
        }
        assert!(history.with(&cluster, Credentials::new("u", "a")).unwrap().is_none());
        history.secret = history.settled();
        assert_eq!((passwords(&history).as_str(), history.settled()), ("a", None));
        let role: ringwright_pod::FirstRole =
            serde_json::from_str(super::super::read::text(&history.secret.unwrap(), FIRST_ROLE).unwrap()).unwrap();
        assert!(role.role == "u" && role.hash.starts_with("$2a$") && bcrypt::verify("a", &role.hash).unwrap());
    }
}

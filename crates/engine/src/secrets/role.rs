//! The Secret of a declared role: its password, and all else that a driver needs.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use ringwright_api::{CassandraCluster, CassandraRole, names};
use ringwright_node::Credentials;
use ringwright_pod::CQL_PORT;

use super::read::text;

/// bcrypt reads no further.
const MOST_PASSWORD_BYTES: usize = 72;
const DATACENTER: &str = "datacenter";

/// The error is a sentence about the Secret.
pub(crate) fn credentials(role: &CassandraRole, secret: &Secret) -> Result<Credentials, String> {
    let is_others = text(secret, "username").is_some_and(|name| name != role.spec.name);
    let problem = match text(secret, "password") {
        _ if is_others => "has another role's `username`; name another Secret".to_owned(),
        None => "has no text under `password`; add it".to_owned(),
        Some(password) if password.contains(char::is_control) => {
            "has a line break or control character in `password`; create it without one".to_owned()
        }
        Some(password) if password.len() > MOST_PASSWORD_BYTES => {
            format!("has a password of over {MOST_PASSWORD_BYTES} bytes; shorten it")
        }
        Some(password) => return Ok(Credentials::new(&role.spec.name, password)),
    };
    Err(format!("Secret {} {problem}", secret.name_any()))
}

/// Whether it was made for this resource, or given to it to fill in. Any other may serve another cluster, or belong to a tool.
pub(crate) fn is_kept_for(role: &CassandraRole, secret: &Secret) -> bool {
    secret.annotations().get(names::ROLE) == role.metadata.name.as_ref()
        && text(secret, "username").is_none_or(|name| name == role.spec.name)
}

/// What a Secret says of the cluster.
pub(crate) struct Contact<'a> {
    pub cluster: &'a CassandraCluster,
    /// The CAs, if clients are offered TLS.
    pub authorities: Option<String>,
    /// Each address for clients outside Kubernetes, with its datacenter.
    pub outside: Vec<(String, String)>,
}

impl Contact<'_> {
    /// Every entry but the password. One that is `None` is to be absent.
    pub fn entries(&self, role: &CassandraRole, present: Option<&Secret>) -> BTreeMap<&'static str, Option<String>> {
        let (names, all) = (self.cluster.names(), self.cluster.spec.datacenters.iter().map(|one| &*one.name));
        // A datacenter that is added later has no data yet, and must not draw the clients because of its name.
        let kept =
            present.and_then(|secret| text(secret, DATACENTER)).filter(|name| all.clone().any(|one| one == *name));
        let datacenter = role.spec.datacenter.as_deref().or(kept).or(all.min()).unwrap_or_default();
        let outside: Vec<_> = self.outside.iter().filter(|(of, _)| of == datacenter).map(|(_, it)| &**it).collect();
        BTreeMap::from([
            ("username", Some(role.spec.name.clone())),
            ("hosts", Some(format!("{}.{}.svc", names.client_service(datacenter), names.namespace()))),
            ("port", Some(CQL_PORT.to_string())),
            (DATACENTER, Some(datacenter.to_owned())),
            ("ca.crt", self.authorities.clone()),
            ("serverName", self.authorities.as_ref().map(|_| names.pod_domain())),
            ("externalHosts", (!outside.is_empty()).then(|| outside.join(","))),
        ])
    }

    /// The entries in which `present` is out of date.
    pub fn changes(&self, role: &CassandraRole, present: &Secret) -> BTreeMap<&'static str, Option<String>> {
        let mut entries = self.entries(role, Some(present));
        entries.retain(|key, value| text(present, key) != value.as_deref());
        entries
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::ByteString;
    use ringwright_api::{CassandraClusterSpec, Datacenter};
    use serde_json::json;

    use super::*;

    fn role() -> CassandraRole {
        let role = json!({"metadata": {"name": "checkout"}, "spec": {"cluster": "shop", "name": "app"}});
        serde_json::from_value(role).unwrap_or_else(|error| panic!("{error}"))
    }

    fn secret(entries: &[(&str, &str)]) -> Secret {
        let data = entries.iter().map(|(key, text)| ((*key).to_owned(), ByteString(text.as_bytes().into())));
        Secret { data: Some(data.collect()), ..Secret::default() }
    }

    #[test]
    fn another_logins_secret_and_a_password_that_would_not_work_are_refused() {
        let long = "x".repeat(73);
        for (entries, words) in [
            (&[("username", "superuser"), ("password", "p")][..], "another role's"),
            (&[("password", "p\n")], "line break"),
            (&[("password", &long)], "72 bytes"),
            (&[("username", "app")], "no text"),
        ] {
            assert!(credentials(&role(), &secret(entries)).unwrap_err().contains(words), "{words}");
        }
        assert_eq!(credentials(&role(), &secret(&[("password", " p'")])), Ok(Credentials::new("app", " p'")));
    }

    #[test]
    fn only_the_resource_that_a_secret_names_writes_to_it() {
        let kept = [None, Some("another".to_owned()), Some(role().name_any())].map(|name| {
            let mut secret = secret(&[("password", "p")]);
            secret.annotations_mut().extend(name.map(|name| (names::ROLE.to_owned(), name)));
            is_kept_for(&role(), &secret)
        });
        assert_eq!(kept, [false, false, true]);
    }

    #[test]
    fn clients_stay_with_their_datacenter_until_it_leaves_the_spec() {
        let mut cluster =
            CassandraCluster::new("shop", CassandraClusterSpec::new("5.0.9", "1Gi", Datacenter::new("b", 3)));
        cluster.spec.datacenters.push(Datacenter::new("a", 3));
        let outside =
            [("a", "192.0.2.1"), ("b", "192.0.2.2"), ("b", "192.0.2.3")].map(|(of, at)| (of.into(), at.into()));
        let contact = Contact { cluster: &cluster, authorities: None, outside: outside.into() };
        let changes = |datacenter| contact.changes(&role(), &secret(&[(DATACENTER, datacenter), ("ca.crt", "old")]));
        let kept = changes("b");
        assert_eq!((kept.get(DATACENTER), &kept["ca.crt"], kept.get("password")), (None, &None, None));
        assert_eq!(kept["hosts"].as_deref(), Some("shop-b.default.svc"));
        assert_eq!(kept["externalHosts"].as_deref(), Some("192.0.2.2,192.0.2.3"));
        assert_eq!(changes("gone")[DATACENTER].as_deref(), Some("a"));
    }
}

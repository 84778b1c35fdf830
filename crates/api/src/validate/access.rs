//! The rules for backends, Secrets and TLS.

use serde_json::Value;

use super::overrides::check_resources;
use crate::{
    Backend, CassandraCluster, RackSettings, Tls,
    names::is_object_name,
    problem::{Path, Problems},
};

/// The entries of Cassandra's encryption options that `spec.tls` sets or rules out.
const TLS_KEYS: [&str; 13] = [
    "enabled",
    "optional",
    "internode_encryption",
    "ssl_context_factory",
    "keystore",
    "keystore_password",
    "outbound_keystore",
    "outbound_keystore_password",
    "truststore",
    "truststore_password",
    "store_type",
    "require_endpoint_verification",
    "legacy_ssl_storage_port_enabled",
];

impl CassandraCluster {
    pub(super) fn check_access(&self, problems: &mut Problems) {
        let (root, spec) = (Path::default(), &self.spec);
        let sidecar = spec.management.as_ref().and_then(|management| management.sidecar.as_ref());
        match (spec.backend(), sidecar) {
            (Backend::Icarus, sidecar) if sidecar.is_none_or(|sidecar| sidecar.image.is_none()) => {
                problems.add(root.at("spec.management.sidecar.image"), "the Icarus backend needs an image; name one");
            }
            (Backend::Icarus, _) | (_, None) => {}
            (_, Some(_)) => problems.add(
                root.at("spec.management.sidecar"),
                "only Icarus has a sidecar; set `backend: Icarus`, or remove this",
            ),
        }
        if let Some(resources) = sidecar.and_then(|sidecar| sidecar.resources.as_ref()) {
            check_resources(resources, &root.at("spec.management.sidecar.resources"), problems);
        }
        let secrets = [
            (
                "spec.authentication.superuserSecretName",
                spec.authentication.as_ref().and_then(|a| a.superuser_secret_name.as_ref()),
            ),
            ("spec.tls.secretName", spec.tls.as_ref().and_then(|tls| tls.secret_name.as_ref())),
            ("spec.management.secretName", spec.management.as_ref().and_then(|m| m.secret_name.as_ref())),
            (
                "spec.management.sidecar.backupSecretName",
                sidecar.and_then(|sidecar| sidecar.backup_secret_name.as_ref()),
            ),
        ];
        let pull_secrets = spec.image.iter().flat_map(|image| image.pull_secrets.iter().flatten());
        let secrets: Vec<_> = pull_secrets.map(|name| ("spec.image.pullSecrets", Some(name))).chain(secrets).collect();
        for (field, _) in secrets.iter().filter(|(_, name)| name.is_some_and(|name| !is_object_name(name))) {
            problems.add(root.at(field), "this is not a Secret's name; name one in the cluster's own namespace");
        }
        // Stated as false, they keep the certificate in place while TLS is being turned off.
        if spec.tls.as_ref().is_some_and(|tls| tls.internode.or(tls.client).is_none() && *tls != Tls::default()) {
            problems.add(root.at("spec.tls"), "this turns nothing on; add `internode: true`, `client: true` or both");
        }
        let names = self.names();
        let own = [names.logins_secret(), names.keystore_secret(), names.management_keystore_secret()];
        for (field, _) in secrets.iter().filter(|(_, name)| name.is_some_and(|name| own.contains(name))) {
            problems.add(root.at(field), "the operator keeps a Secret of its own under this name; choose another");
        }
        if spec.tls.as_ref().is_some_and(|tls| tls.secret_name.is_some() && tls.certificate_lifetime_seconds.is_some())
        {
            let message = "this is for generated certificates, and spec.tls.secretName supplies one; remove either";
            problems.add(root.at("spec.tls.certificateLifetimeSeconds"), message);
        }
    }

    /// Ciphers, protocols and the like stay the user's.
    pub(super) fn check_encryption_options(&self, settings: &RackSettings, problems: &mut Problems) {
        let switches = [
            ("server_encryption_options", "internode", self.spec.encrypts_internode()),
            ("client_encryption_options", "client", self.spec.encrypts_clients()),
        ];
        for (key, switch, _) in switches.into_iter().filter(|(_, _, on)| *on) {
            let options = settings.config.cassandra_yaml.as_ref().and_then(|yaml| yaml.get(key));
            let stated = options.and_then(Value::as_object).into_iter().flat_map(|options| options.keys());
            for option in stated.filter(|option| TLS_KEYS.contains(&option.as_str())) {
                let path = Path::default().at("spec.config.cassandraYaml").field(key).field(option);
                problems.add(path, format!("spec.tls.{switch} sets this; remove it"));
            }
        }
    }
}

//! The rules for backends, Secrets and TLS.

use super::overrides::check_resources;
use crate::{
    Backend, CassandraCluster,
    names::is_object_name,
    problem::{Path, Problems},
};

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
        let own = self.names().private_secrets();
        for (field, _) in secrets.iter().filter(|(_, name)| name.is_some_and(|name| own.contains(name))) {
            problems.add(root.at(field), "the operator keeps a Secret of its own under this name; choose another");
        }
        if spec.tls.as_ref().is_some_and(|tls| tls.secret_name.is_some() && tls.certificate_lifetime_seconds.is_some())
        {
            let message = "this is for generated certificates, and spec.tls.secretName supplies one; remove either";
            problems.add(root.at("spec.tls.certificateLifetimeSeconds"), message);
        }
    }
}

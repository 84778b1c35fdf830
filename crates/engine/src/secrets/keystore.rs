//! The Secrets from which pods get their certificates. The operator alone writes them, so that it sets the order.

use k8s_openapi::api::core::v1::Secret;
use ringwright_api::names::Names;
use ringwright_node::Tls;

use super::material::Material;
use crate::{Error, objects::Kube};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Usage {
    Cassandra,
    /// The doors'. It has a CA of its own, since every certificate from its CA may manage the nodes.
    Management,
}

pub(crate) struct Keystore {
    pub usage: Usage,
    pub name: String,
    pub secret: Option<Secret>,
    pub material: Option<Material>,
}

impl Keystore {
    pub async fn read(kube: &Kube, usage: Usage) -> Result<Self, Error> {
        let name = match usage {
            Usage::Cassandra => kube.names.keystore_secret(),
            Usage::Management => kube.names.management_keystore_secret(),
        };
        let secret = kube.get(&name).await?;
        let material = secret.as_ref().and_then(|secret| Material::read(secret).ok());
        Ok(Self { usage, name, secret, material })
    }

    pub fn tls(&self, names: &Names) -> Option<Tls> {
        self.material.as_ref()?.tls(&names.pod_domain()).ok()
    }

    pub fn expiry(&self) -> Option<(&'static str, i64)> {
        let label = if self.usage == Usage::Cassandra { "cassandra" } else { "management" };
        Some((label, self.material.as_ref()?.leaf.certificate.expires))
    }
}

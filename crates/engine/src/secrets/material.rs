//! What a keystore's Secret holds.

use std::collections::BTreeMap;

use aws_lc_rs::digest;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use ringwright_api::pod::KEYSTORE_KEYS;
use ringwright_node::{NodeError, Tls};

use super::{
    authority::{Authority, Leaf},
    certificate::{Certificate, pkcs8},
    read::text,
};

const AUTHORITIES: &str = "ca.crt";
const CHAIN: &str = "tls.crt";
const KEY: &str = "tls.key";

const ISSUER: &str = "issuer.crt";
const ISSUER_KEY: &str = "issuer.key";

#[derive(Clone, PartialEq)]
pub(crate) struct Material {
    pub trusted: Vec<Certificate>,
    pub leaf: Leaf,
    /// The generated CA that issues the next certificate.
    pub authority: Option<Authority>,
}

impl Material {
    /// Reads our own Secret, or one in cert-manager's layout. The error completes a sentence about the Secret.
    pub fn read(secret: &Secret) -> Result<Self, String> {
        let certificates = |key| {
            text(secret, key).and_then(Certificate::all).ok_or_else(|| format!("has no PEM certificates under `{key}`"))
        };
        let (trusted, mut intermediates) = (certificates(AUTHORITIES)?, certificates(CHAIN)?);
        let certificate = intermediates.remove(0);
        let key = text(secret, KEY).and_then(pkcs8).filter(|_| certificate.is_rsa_or_ecdsa);
        let key = key.ok_or_else(|| format!("has no unencrypted RSA or ECDSA key under `{KEY}`"))?;
        let issuer = certificates(ISSUER).ok().and_then(|mut all| all.pop()).zip(text(secret, ISSUER_KEY));
        let authority = issuer.map(|(certificate, key)| Authority { certificate, key: key.to_owned() });
        Ok(Self { trusted, leaf: Leaf { certificate, intermediates, key }, authority })
    }

    fn chain(&self) -> String {
        self.leaf.certificate.pem.clone() + &Certificate::bundle(&self.leaf.intermediates)
    }

    /// Changes with whatever pods get. It follows from the certificates alone, so it may be shown.
    pub fn revision(&self) -> String {
        let public = format!("{}\n{}", Certificate::bundle(&self.trusted), self.chain());
        digest::digest(&digest::SHA256, public.as_bytes())
            .as_ref()
            .iter()
            .take(8)
            .map(|byte| format!("{byte:02x}"))
            .collect()
    }

    pub fn tls(&self, name: &str) -> Result<Tls, NodeError> {
        Tls::from_pem(&Certificate::bundle(&self.trusted), &self.chain(), &self.leaf.key, name)
    }

    pub fn data(&self) -> BTreeMap<String, ByteString> {
        let mounted = [Certificate::bundle(&self.trusted), self.chain(), self.leaf.key.clone(), self.revision()];
        let issuer =
            self.authority.iter().flat_map(|ca| [(ISSUER, ca.certificate.pem.clone()), (ISSUER_KEY, ca.key.clone())]);
        KEYSTORE_KEYS
            .into_iter()
            .zip(mounted)
            .chain(issuer)
            .map(|(key, text)| (key.to_owned(), ByteString(text.into())))
            .collect()
    }
}

//! A generated CA, and the certificates that it issues.

use std::collections::BTreeSet;

use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
};
use ringwright_planner::Uid;
use time::OffsetDateTime;

use super::certificate::Certificate;
use crate::Error;

pub(crate) const YEAR: i64 = 365 * 24 * 3600;
const LIFETIME: i64 = 10 * YEAR;
/// A certificate is valid from this much earlier, for clocks that are behind ours.
const SKEW: i64 = 3600;
const NAME: &str = "Ringwright CA";

/// The certificate that every node shows.
#[derive(Clone, PartialEq)]
pub(crate) struct Leaf {
    pub certificate: Certificate,
    pub intermediates: Vec<Certificate>,
    pub key: String,
}

#[derive(Clone, PartialEq)]
pub(crate) struct Authority {
    pub certificate: Certificate,
    pub key: String,
}

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::Internal(format!("cannot make a certificate: {cause}"))
}

/// The library's own default is P-384, with which each handshake costs several times as much.
fn key() -> Result<KeyPair, Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).map_err(failed)
}

fn params(name: String, names: Vec<String>, now: i64, lifetime: i64) -> Result<CertificateParams, Error> {
    let mut params = CertificateParams::new(names).map_err(failed)?;
    params.distinguished_name.push(DnType::CommonName, name);
    params.not_before = OffsetDateTime::from_unix_timestamp(now - SKEW).map_err(failed)?;
    params.not_after = OffsetDateTime::from_unix_timestamp(now + lifetime).map_err(failed)?;
    Ok(params)
}

fn read(made: Result<rcgen::Certificate, rcgen::Error>) -> Result<Certificate, Error> {
    Certificate::all(&made.map_err(failed)?.pem())
        .and_then(|mut all| all.pop())
        .ok_or_else(|| failed("it is unreadable"))
}

fn suffix(copy: Option<&Uid>) -> String {
    copy.map(|id| format!(" for {id}")).unwrap_or_default()
}

/// Whether the CA of this name may serve the cluster. A copy must not go on with the one that it shares with its original.
pub(crate) fn is_own(name: &str, copy: Option<&Uid>) -> bool {
    name.ends_with(&suffix(copy))
}

pub(crate) fn is_generated(certificate: &Certificate) -> bool {
    certificate.issuer.strip_prefix("CN=").is_some_and(|name| name.starts_with(NAME))
}

impl Authority {
    /// `copy` is the ID of a cluster that was separated from another.
    pub fn generate(copy: Option<&Uid>, now: i64) -> Result<Self, Error> {
        // Its successor has to differ by name.
        let name = format!("{NAME} {:08x}{}", getrandom::u32().map_err(failed)?, suffix(copy));
        let mut params = params(name, Vec::new(), now, LIFETIME)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let key = key()?;
        Ok(Self { certificate: read(params.self_signed(&key))?, key: key.serialize_pem() })
    }

    /// Nodes are servers and clients of each other, and the operator is a client of theirs.
    pub fn issue(&self, names: &BTreeSet<String>, now: i64, lifetime: i64) -> Result<Leaf, Error> {
        let mut params = params("Cassandra".to_owned(), names.iter().cloned().collect(), now, lifetime)?;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        params.use_authority_key_identifier_extension = true;
        let issuer = Issuer::from_ca_cert_pem(&self.certificate.pem, KeyPair::from_pem(&self.key).map_err(failed)?);
        let key = key()?;
        let certificate = read(params.signed_by(&key, &issuer.map_err(failed)?))?;
        Ok(Leaf { certificate, intermediates: Vec::new(), key: key.serialize_pem() })
    }
}

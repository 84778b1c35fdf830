//! Certificates and keys in PEM, and the few facts about them that renewal needs.

use std::{collections::BTreeSet, net::IpAddr};

use aws_lc_rs::{encoding::AsDer, rsa, signature};
use pem::{EncodeConfig, LineEnding, Pem};
use x509_parser::{
    extensions::{GeneralName, ParsedExtension},
    public_key::PublicKey,
};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Certificate {
    pub pem: String,
    pub subject: String,
    pub issuer: String,
    /// Tells apart two issuers of one name.
    pub issuer_key: Option<Vec<u8>>,
    /// In seconds.
    pub expires: i64,
    pub names: BTreeSet<String>,
    /// Whether its key is of a kind that Cassandra reads.
    pub is_rsa_or_ecdsa: bool,
}

fn encode(tag: &str, der: &[u8]) -> String {
    pem::encode_config(&Pem::new(tag, der), EncodeConfig::new().set_line_ending(LineEnding::LF))
}

fn address(bytes: &[u8]) -> Option<IpAddr> {
    <[u8; 4]>::try_from(bytes).map(IpAddr::from).or(<[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()
}

impl Certificate {
    fn parse(der: &[u8]) -> Option<Self> {
        let (_, parsed) = x509_parser::parse_x509_certificate(der).ok()?;
        let (mut issuer_key, mut names) = (None, BTreeSet::new());
        for extension in parsed.extensions() {
            match extension.parsed_extension() {
                ParsedExtension::AuthorityKeyIdentifier(id) => {
                    issuer_key = id.key_identifier.as_ref().map(|id| id.0.to_vec())
                }
                ParsedExtension::SubjectAlternativeName(all) => {
                    names.extend(all.general_names.iter().filter_map(|name| match name {
                        GeneralName::DNSName(name) => Some((*name).to_owned()),
                        GeneralName::IPAddress(bytes) => address(bytes).map(|address| address.to_string()),
                        _ => None,
                    }));
                }
                _ => {}
            }
        }
        Some(Self {
            pem: encode("CERTIFICATE", der),
            subject: parsed.subject().to_string(),
            issuer: parsed.issuer().to_string(),
            issuer_key,
            expires: parsed.validity().not_after.timestamp(),
            names,
            is_rsa_or_ecdsa: matches!(parsed.public_key().parsed(), Ok(PublicKey::RSA(_) | PublicKey::EC(_))),
        })
    }

    /// All in `text`, provided that there is one and that each can be read.
    pub fn all(text: &str) -> Option<Vec<Self>> {
        let blocks = pem::parse_many(text).ok()?;
        let certificates = blocks.iter().filter(|block| block.tag() == "CERTIFICATE");
        certificates
            .map(|block| Self::parse(block.contents()))
            .collect::<Option<Vec<_>>>()
            .filter(|all| !all.is_empty())
    }

    pub fn bundle(all: &[Self]) -> String {
        all.iter().map(|certificate| certificate.pem.as_str()).collect()
    }
}

/// The key in `text` as PKCS #8. Java reads no other form, and cert-manager writes another by default.
pub(crate) fn pkcs8(text: &str) -> Option<String> {
    let blocks = pem::parse_many(text).ok()?;
    let block = blocks.iter().find(|block| block.tag().ends_with("PRIVATE KEY"))?;
    let der = match block.tag() {
        "PRIVATE KEY" => block.contents().to_vec(),
        "RSA PRIVATE KEY" => rsa::KeyPair::from_der(block.contents()).ok()?.as_der().ok()?.as_ref().to_vec(),
        "EC PRIVATE KEY" => {
            let curves = [
                &signature::ECDSA_P256_SHA256_ASN1_SIGNING,
                &signature::ECDSA_P384_SHA384_ASN1_SIGNING,
                &signature::ECDSA_P521_SHA512_ASN1_SIGNING,
            ];
            let read = |curve| signature::EcdsaKeyPair::from_private_key_der(curve, block.contents()).ok();
            curves.into_iter().find_map(read)?.to_pkcs8v1().ok()?.as_ref().to_vec()
        }
        _ => return None,
    };
    Some(encode("PRIVATE KEY", &der))
}

#[cfg(test)]
mod tests {
    use aws_lc_rs::encoding::{AsDer, EcPrivateKeyRfc5915Der};

    use super::*;

    #[test]
    fn keys_in_the_older_forms_become_pkcs8() {
        let ec = signature::EcdsaKeyPair::generate(&signature::ECDSA_P384_SHA384_ASN1_SIGNING).unwrap();
        let sec1: EcPrivateKeyRfc5915Der = ec.private_key().as_der().unwrap();
        let expected = encode("PRIVATE KEY", ec.to_pkcs8v1().unwrap().as_ref());
        assert_eq!(pkcs8(&encode("EC PRIVATE KEY", sec1.as_ref())), Some(expected));

        let rsa = rsa::KeyPair::generate(rsa::KeySize::Rsa2048).unwrap().as_der().unwrap();
        // PKCS #8 is a header of this length, and then PKCS #1.
        let pkcs1 = &rsa.as_ref()[26..];
        assert_eq!(pkcs8(&encode("RSA PRIVATE KEY", pkcs1)), Some(encode("PRIVATE KEY", rsa.as_ref())));
        assert_eq!(pkcs8(&encode("ENCRYPTED PRIVATE KEY", pkcs1)), None);
    }
}

//! The hashes that name chunks, and the encryption of objects.

use aws_lc_rs::{aead, digest, hmac};

use crate::Error;

const SHORTEST_KEY: usize = 32;
/// What encryption adds to an object: the tag, and then the nonce.
pub(crate) const OVERHEAD: usize = aead::MAX_TAG_LEN + aead::NONCE_LEN;

pub(crate) enum Cipher {
    Plain,
    Keyed { id: String, names: Box<hmac::Key>, objects: aead::LessSafeKey },
}

impl Cipher {
    pub fn new(key: Option<&[u8]>) -> Result<Self, Error> {
        // A key reaches a Secret through editors and shells, which differ in how they end a line.
        let Some(key) = key.map(<[u8]>::trim_ascii) else { return Ok(Self::Plain) };
        if key.len() < SHORTEST_KEY {
            return Err(Error::Settings(format!(
                "the encryption key has under {SHORTEST_KEY} bytes; make one with `openssl rand -hex 32`"
            )));
        }
        let root = hmac::Key::new(hmac::HMAC_SHA256, key);
        let derive = |purpose: &str| hmac::sign(&root, format!("ringwright backup 1 {purpose}").as_bytes());
        let objects = aead::UnboundKey::new(&aead::AES_256_GCM, derive("objects").as_ref()).map_err(failed)?;
        Ok(Self::Keyed {
            id: hex::encode(&derive("id").as_ref()[..8]),
            names: Box::new(hmac::Key::new(hmac::HMAC_SHA256, derive("names").as_ref())),
            objects: aead::LessSafeKey::new(objects),
        })
    }

    /// Tells keys apart, and gives nothing of one away.
    pub fn id(&self) -> Option<&str> {
        let Self::Keyed { id, .. } = self else { return None };
        Some(id)
    }

    pub fn overhead(&self) -> u64 {
        self.id().map_or(0, |_| OVERHEAD as u64)
    }

    pub fn hash(&self, content: &[u8]) -> String {
        match self {
            Self::Plain => hex::encode(digest::digest(&digest::SHA256, content)),
            Self::Keyed { names, .. } => hex::encode(hmac::sign(names, content)),
        }
    }

    /// The object opens only under this `name`, so that none can be put in the place of another.
    pub fn seal(&self, name: &str, mut content: Vec<u8>) -> Result<Vec<u8>, Error> {
        let Self::Keyed { objects, .. } = self else { return Ok(content) };
        let mut nonce = [0; aead::NONCE_LEN];
        aws_lc_rs::rand::fill(&mut nonce).map_err(failed)?;
        content.reserve_exact(OVERHEAD);
        let unique = aead::Nonce::assume_unique_for_key(nonce);
        objects.seal_in_place_append_tag(unique, aead::Aad::from(name), &mut content).map_err(failed)?;
        content.extend(nonce);
        Ok(content)
    }

    pub fn open(&self, name: &str, mut object: Vec<u8>) -> Option<Vec<u8>> {
        let Self::Keyed { objects, .. } = self else { return Some(object) };
        let (sealed, nonce) = object.split_last_chunk_mut()?;
        let nonce = aead::Nonce::assume_unique_for_key(*nonce);
        let length = objects.open_in_place(nonce, aead::Aad::from(name), sealed).ok()?.len();
        object.truncate(length);
        Some(object)
    }
}

fn failed(_: aws_lc_rs::error::Unspecified) -> Error {
    Error::Settings("the cryptographic library has failed".to_owned())
}

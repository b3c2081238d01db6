//! All of our cryptography: tokens, of which only a hash is kept, and providers' keys, which are
//! kept and sent to workers sealed under the master key.

use aws_lc_rs::{
    aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey},
    digest::{SHA256, digest},
};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use secrecy::SecretString;

pub const MASTER_KEY_VARIABLE: &str = "LATHE_MASTER_KEY";

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("{MASTER_KEY_VARIABLE} must be 64 hex digits; `openssl rand -hex 32` makes one")]
    MalformedMasterKey,
    #[error(
        "its key cannot be decrypted; set the {MASTER_KEY_VARIABLE} that it was stored under, or \
         store the key again"
    )]
    Unopened,
    #[error("the system gave no random numbers")]
    NoRandomness,
}

/// Makes a token. Its prefix lets a scanner find one that has leaked.
pub fn new_token() -> Result<String, Error> {
    let mut bytes = [0; 32];
    aws_lc_rs::rand::fill(&mut bytes).map_err(|_| Error::NoRandomness)?;
    Ok(format!("lathe_{}", BASE64.encode(bytes)))
}

/// A token is too random to be guessed, so a quick hash will do.
pub fn hash(token: &str) -> String {
    BASE64.encode(digest(&SHA256, token.as_bytes()))
}

pub struct MasterKey(RandomizedNonceKey);

impl MasterKey {
    pub fn new(digits: &str) -> Result<Self, Error> {
        let bytes = hex::decode(digits.trim()).map_err(|_| Error::MalformedMasterKey)?;
        let key = RandomizedNonceKey::new(&AES_256_GCM, &bytes);
        key.map(Self).map_err(|_| Error::MalformedMasterKey)
    }

    /// Encrypts a key. It will open only for the same `destination`.
    pub fn seal(&self, key: &str, destination: &str) -> Result<String, Error> {
        let mut bytes = key.as_bytes().to_vec();
        let nonce = self.0.seal_in_place_append_tag(Aad::from(destination), &mut bytes);
        let nonce = nonce.map_err(|_| Error::NoRandomness)?;
        Ok(BASE64.encode([&nonce.as_ref()[..], &bytes[..]].concat()))
    }

    pub fn open(&self, sealed: &str, destination: &str) -> Result<SecretString, Error> {
        let open = || {
            let mut bytes = BASE64.decode(sealed).ok()?;
            let (nonce, rest) = bytes.split_first_chunk_mut::<NONCE_LEN>()?;
            let nonce = Nonce::assume_unique_for_key(*nonce);
            let key = self.0.open_in_place(nonce, Aad::from(destination), rest).ok()?;
            Some(str::from_utf8(key).ok()?.into())
        };
        open().ok_or(Error::Unopened)
    }
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;

    use super::*;

    #[test]
    fn a_key_opens_only_under_its_master_key_and_for_its_destination() {
        let [ours, other] = ["0f", "1e"].map(|byte| MasterKey::new(&byte.repeat(32)).unwrap());
        let sealed = ours.seal("sk-secret", "here").unwrap();
        assert_eq!(ours.open(&sealed, "here").unwrap().expose_secret(), "sk-secret");
        assert_ne!(ours.seal("sk-secret", "here").unwrap(), sealed);
        assert_eq!(ours.open(&sealed, "there").err(), Some(Error::Unopened));
        assert_eq!(other.open(&sealed, "here").err(), Some(Error::Unopened));
        assert_eq!(ours.open(&sealed[..8], "here").err(), Some(Error::Unopened));
    }

    #[test]
    fn a_master_key_is_32_bytes_of_hex() {
        for text in [String::new(), "0f".repeat(16), "zz".repeat(32), "0f".repeat(33)] {
            assert!(MasterKey::new(&text).is_err());
        }
    }
}

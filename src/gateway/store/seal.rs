//! Encrypting what is stored. A sealed value is the format's version, the key's fingerprint, a nonce, and the text
//! under XChaCha20-Poly1305. It opens only under the name that it was sealed for, so it cannot be moved to another tenant.

use base64::{Engine, prelude::BASE64_STANDARD};
use chacha20poly1305::{
    KeyInit, XChaCha20Poly1305,
    aead::{Aead, Payload},
};
use ring::hmac;

use super::StoreError;

pub const KEY_VARIABLE: &str = "FORESAIL_STORE_KEY";
pub const OLD_KEYS_VARIABLE: &str = "FORESAIL_STORE_OLD_KEYS";
const VERSION: u8 = 1;
const NONCE_BYTES: usize = 24;

struct Key {
    /// The version and the fingerprint.
    header: [u8; 5],
    cipher: XChaCha20Poly1305,
    for_names: hmac::Key,
}

impl Key {
    fn parse(variable: &str, text: &str) -> Result<Self, String> {
        let secret = BASE64_STANDARD.decode(text.trim()).ok().filter(|secret| secret.len() == 32);
        let secret = secret
            .ok_or_else(|| format!("{variable} must be 32 bytes in base64, as `openssl rand -base64 32` gives"))?;
        let derive = |purpose: &str| hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &secret), purpose.as_bytes());
        let mut header = [VERSION; 5];
        header[1..].copy_from_slice(&derive("fingerprint").as_ref()[..4]);
        let cipher = XChaCha20Poly1305::new_from_slice(derive("seal").as_ref()).expect("a digest is as long as a key");
        Ok(Self { header, cipher, for_names: hmac::Key::new(hmac::HMAC_SHA256, derive("name").as_ref()) })
    }
}

/// The first seals, and any opens.
pub struct Keys(Vec<Key>);

impl Keys {
    /// `old` is a list with commas.
    pub fn parse(current: &str, old: &str) -> Result<Self, String> {
        let old = old.split(',').filter(|text| !text.trim().is_empty()).map(|text| Key::parse(OLD_KEYS_VARIABLE, text));
        std::iter::once(Key::parse(KEY_VARIABLE, current)).chain(old).collect::<Result<_, _>>().map(Self)
    }

    pub(super) fn seal(&self, name: &str, text: &[u8]) -> Vec<u8> {
        let (key, nonce) = (&self.0[0], random::<NONCE_BYTES>());
        let sealed = key.cipher.encrypt(&nonce.into(), Payload { msg: text, aad: name.as_bytes() });
        [&key.header[..], &nonce, &sealed.expect("the cipher takes any length that fits in memory")].concat()
    }

    pub(super) fn open(&self, name: &str, sealed: &[u8]) -> Result<Vec<u8>, StoreError> {
        let open_with = |key: &Key| {
            let (nonce, text) = sealed.strip_prefix(&key.header)?.split_first_chunk::<NONCE_BYTES>()?;
            key.cipher.decrypt(&(*nonce).into(), Payload { msg: text, aad: name.as_bytes() }).ok()
        };
        self.0.iter().find_map(open_with).ok_or(StoreError::Unreadable)
    }

    /// A name for these pieces that tells nothing of them, even to one who can guess them.
    pub(super) fn name_for(&self, pieces: &[&[u8]]) -> String {
        let mut digest = hmac::Context::with_key(&self.0[0].for_names);
        for piece in pieces {
            digest.update(&(piece.len() as u64).to_le_bytes());
            digest.update(piece);
        }
        hex::encode(digest.sign())
    }
}

pub(super) fn random<const BYTES: usize>() -> [u8; BYTES] {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).expect("the system has randomness");
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_opens_under_its_own_name_with_its_key_old_or_new_and_no_byte_of_it_can_change() {
        let [first, second] = [1, 2].map(|byte| BASE64_STANDARD.encode([byte; 32]));
        let sealed = Keys::parse(&first, "").unwrap().seal("a/file", b"a prompt");
        let rotated = Keys::parse(&second, &first).unwrap();
        assert_eq!(rotated.open("a/file", &sealed).unwrap(), b"a prompt");
        assert!(rotated.open("b/file", &sealed).is_err());
        assert!(Keys::parse(&second, "").unwrap().open("a/file", &sealed).is_err());
        for place in 0..sealed.len() {
            let mut changed = sealed.clone();
            changed[place] ^= 1;
            assert!(rotated.open("a/file", &changed).is_err(), "{place}");
        }
    }
}

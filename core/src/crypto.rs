//! Randomness, hashes and encryption.

use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};

use crate::Error;

/// `N` bytes that nobody can guess, in hexadecimal.
pub fn random_hex<const N: usize>() -> Result<String, Error> {
    random::<N>().map(hex::encode)
}

/// The SHA-256 of `data`, in hexadecimal.
pub(crate) fn sha256(data: impl AsRef<[u8]>) -> String {
    let mut digits = [0; 64];
    let _ = hex::encode_to_slice(<sha2::Sha256 as sha2::Digest>::digest(data), &mut digits);
    String::from_utf8_lossy(&digits).into_owned()
}

pub(crate) fn random<const N: usize>() -> Result<[u8; N], Error> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|error| Error::State(format!("no randomness: {error}")))?;
    Ok(bytes)
}

/// The nonce, the ciphertext and its tag. `nonce` must not come twice under one key, and `bound`
/// must be given again to [`open`].
pub(crate) fn seal(
    key: &[u8; 32],
    nonce: [u8; NONCE_LEN],
    bound: &[u8],
    plain: &[u8],
) -> Option<Vec<u8>> {
    let mut sealed = Vec::with_capacity(NONCE_LEN + plain.len() + CHACHA20_POLY1305.tag_len());
    sealed.extend(nonce);
    sealed.extend(plain);
    let (nonce, text) = (Nonce::assume_unique_for_key(nonce), &mut sealed[NONCE_LEN..]);
    let tag = cipher(key)?.seal_in_place_separate_tag(nonce, Aad::from(bound), text).ok()?;
    sealed.extend(tag.as_ref());
    Some(sealed)
}

/// Nothing unless [`seal`] made `sealed` with the same key and `bound`.
pub(crate) fn open(key: &[u8; 32], bound: &[u8], mut sealed: Vec<u8>) -> Option<Vec<u8>> {
    let (nonce, text) = sealed.split_first_chunk_mut()?;
    let nonce = Nonce::assume_unique_for_key(*nonce);
    Some(cipher(key)?.open_in_place(nonce, Aad::from(bound), text).ok()?.to_vec())
}

fn cipher(key: &[u8; 32]) -> Option<LessSafeKey> {
    UnboundKey::new(&CHACHA20_POLY1305, key).ok().map(LessSafeKey::new)
}

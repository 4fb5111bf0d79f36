//! Randomness and hashes.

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

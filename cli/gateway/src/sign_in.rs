//! Who is signed in to the admin page. It is kept in the store, so that every replica knows.

use std::time::{Duration, SystemTime};

use callward::hosting::{self, millis};
use callward::{Error, Guard};

use crate::hash::sha256;

const SIGN_INS: &str = "sign-ins";
const LASTS: Duration = Duration::from_secs(12 * 3600);
const MOST_SIGN_INS: usize = 256;

/// The key of a sign-in's row. It reveals neither the token nor the password, and
/// a new password ends every sign-in.
fn key(token: &str, password: &str) -> String {
    sha256(format!("{}{password}", sha256(token)))
}

/// A new token for someone who has shown that they know `password`.
pub fn sign_in(guard: &Guard, password: &str, now: SystemTime) -> Result<String, Error> {
    let token = callward::hosting::random_hex::<32>()?;
    let now = hosting::store_time(guard, now)?;
    hosting::transact(guard, |rows| {
        let end = |(key, end): (String, String)| (end.parse().unwrap_or(0), key);
        let mut all: Vec<(i64, _)> = rows.all(SIGN_INS)?.into_iter().map(end).collect();
        all.sort();
        let over = all.partition_point(|(end, _)| *end <= millis(now));
        let spare = over.max((all.len() + 1).saturating_sub(MOST_SIGN_INS));
        all[..spare].iter().try_for_each(|(_, key)| rows.remove(SIGN_INS, key))?;
        rows.put(SIGN_INS, &key(&token, password), &millis(now + LASTS).to_string())
    })?;
    Ok(token)
}

pub fn is_signed_in(
    guard: &Guard,
    token: &str,
    password: &str,
    now: SystemTime,
) -> Result<bool, Error> {
    let end = hosting::transact(guard, |rows| rows.get(SIGN_INS, &key(token, password)))?;
    let now = hosting::store_time(guard, now)?;
    Ok(end.and_then(|end| end.parse().ok()).is_some_and(|end: i64| millis(now) < end))
}

pub fn sign_out(guard: &Guard, token: &str, password: &str) -> Result<(), Error> {
    hosting::transact(guard, |rows| rows.remove(SIGN_INS, &key(token, password)))
}

/// Records a wrong admin password.
pub fn record_failed_sign_in(guard: &Guard, address: &str, now: SystemTime) -> Result<(), Error> {
    hosting::audit(guard, "sign_in_failed", "", now, |record| {
        record.text("outcome", "refused").text("reason", &format!("wrong password from {address}"))
    })?;
    Ok(())
}

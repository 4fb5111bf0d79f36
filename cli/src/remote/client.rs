//! The HTTP client, and the cryptography behind it.

use std::time::Duration;

use reqwest::{Client, Response, Url, redirect, retry};

use super::address::is_loopback;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const MOST_REDIRECTS: usize = 5;

#[allow(deprecated, reason = "the other provider adds minutes to every build from source")]
pub fn cryptography() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

pub fn choose_cryptography() {
    let _ = cryptography().install_default();
}

/// A client whose requests never leave the origin of `url`.
pub fn client(url: &Url) -> reqwest::Result<Client> {
    choose_cryptography();
    let origin = url.origin();
    // The other redirects would turn a POST into a GET.
    let redirects = redirect::Policy::custom(move |attempt| {
        let is_followed = matches!(attempt.status().as_u16(), 307 | 308)
            && attempt.url().origin() == origin
            && attempt.previous().len() <= MOST_REDIRECTS;
        if is_followed { attempt.follow() } else { attempt.stop() }
    });
    let builder = Client::builder()
        .user_agent(concat!("callward/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        .redirect(redirects)
        .referer(false)
        .retry(retry::never());
    let builder = if is_loopback(url) { builder.no_proxy() } else { builder };
    // A call sent as the server closes an idle connection cannot be repeated, so we close first:
    // Node and Uvicorn do so after five seconds, and load balancers after sixty.
    match url.scheme() {
        "https" => builder.pool_idle_timeout(Duration::from_secs(50)),
        _ => builder.pool_idle_timeout(Duration::from_secs(4)).tls_certs_only([]),
    }
    .build()
}

/// Nothing if it is longer than `limit`.
pub async fn read_body(mut response: Response, limit: usize) -> reqwest::Result<Option<Vec<u8>>> {
    let announced = response.content_length().unwrap_or_default();
    // With room for an id that is longer than the one that the server was given.
    let mut body = Vec::with_capacity(announced.min(4 << 20) as usize + 64);
    while announced.max(body.len() as u64) <= limit as u64 {
        match response.chunk().await.map_err(reqwest::Error::without_url)? {
            Some(chunk) => body.extend_from_slice(&chunk),
            None => return Ok(Some(body)),
        }
    }
    Ok(None)
}

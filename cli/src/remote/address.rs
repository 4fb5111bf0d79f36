//! Where a remote server is, and what the user wants sent to it.

use anyhow::{Context, Result, ensure};
use callward::config::{Config, Server};
use callward::hosting::url::{is_web, may_hold_a_key};

use reqwest::Url;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};

use crate::setup::expand;

#[derive(Clone)]
pub struct Address {
    pub(super) url: Url,
    pub(super) headers: HeaderMap,
    /// Its key in the config's `servers`.
    entry: Option<String>,
}

impl Address {
    /// Each of `headers` is `Name: value`.
    pub fn from_options(url: &str, headers: &[String]) -> Result<Self> {
        let mut address = Self::new(url, "--url")?;
        for header in headers {
            let (name, value) = header.split_once(':').context("write --header 'Name: value'")?;
            address.add_header(name.trim(), value, "--header")?;
        }
        Ok(address)
    }

    pub fn configured(name: &str, server: &Server) -> Result<Self> {
        let url = server.url.as_ref().with_context(|| format!("servers.{name} has no `url`"))?;
        let mut address = Self::new(url, &format!("servers.{name}.url"))?;
        for (header, value) in &server.headers {
            address.add_header(header, value, &format!("servers.{name}.headers.{header}"))?;
        }
        Ok(Self { entry: Some(name.into()), ..address })
    }

    fn new(url: &str, place: &str) -> Result<Self> {
        Self::literal(&expand(url, place)?, place)
    }

    /// A URL that came through the admin API, in which nothing stands for a variable of ours.
    pub fn literal(url: &str, place: &str) -> Result<Self> {
        let mut url = web_url(url, place)?;
        url.set_fragment(None);
        Ok(Self { url, headers: HeaderMap::new(), entry: None })
    }

    fn add_header(&mut self, name: &str, value: &str, place: &str) -> Result<()> {
        let name = HeaderName::try_from(name).context(place.to_owned())?;
        let value =
            HeaderValue::try_from(expand(value, place)?.trim()).context(place.to_owned())?;
        self.headers.append(name, value);
        Ok(())
    }

    /// It takes the place of any other value of that name.
    pub fn set_header(&mut self, name: &str, value: &str) -> Result<()> {
        self.headers.insert(HeaderName::try_from(name)?, HeaderValue::try_from(value.trim())?);
        Ok(())
    }

    /// Leaves the `Authorization` header to a token.
    pub fn remove_authorization(&mut self) {
        self.headers.remove(AUTHORIZATION);
        let _ = (self.url.set_username(""), self.url.set_password(None));
    }

    pub fn url(&self) -> &Url {
        &self.url
    }

    pub fn name(&self) -> String {
        self.entry.clone().unwrap_or_else(|| callward::name_from_url(self.url.as_str()))
    }

    /// For `SessionOptions::given`.
    pub fn given(&self) -> Vec<(String, String)> {
        let text = |value: &HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
        let headers = self.headers.iter().map(|(name, value)| (name.to_string(), text(value)));
        headers.chain([("url".into(), self.url.to_string())]).collect()
    }

    /// Whether the user has filled the header that OAuth would.
    pub(super) fn has_authorization(&self) -> bool {
        self.headers.contains_key(AUTHORIZATION)
            || !self.url.username().is_empty()
            || self.url.password().is_some()
    }

    /// The part of the URL that holds no secret.
    pub fn origin(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    /// The model reads this, so a URL that may hold a key is left for the user to fill in.
    pub(super) fn login_command(&self, config: &Config) -> String {
        let server = match &self.entry {
            Some(name) => name.clone(),
            None if may_hold_a_key(self.url.as_str()) => "--url <the server's URL>".into(),
            None => format!("--url {}", self.url),
        };
        format!("callward login {server}{}", config.option())
    }
}

/// `place` names the URL in an error.
pub fn web_url(url: &str, place: &str) -> Result<Url> {
    let parsed = Url::parse(url).ok().filter(|url| is_web(url.as_str()));
    parsed.with_context(|| format!("{place}: give a URL that starts with https:// or http://"))
}

/// A URL whose traffic nobody on the network can read or change.
pub fn private_url(url: &str, place: &str) -> Result<Url> {
    let url = web_url(url, place)?;
    ensure!(
        url.scheme() == "https" || is_loopback(&url),
        "{place} must use https, since others on the network could read or change its traffic"
    );
    Ok(url)
}

pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    let address = host.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
    host == "localhost" || address.is_ok_and(|address| address.is_loopback())
}

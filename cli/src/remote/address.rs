//! Where a remote server is, and what the user wants sent to it.

use anyhow::{Context, Result, ensure};
use callward::config::{Config, Server};
use percent_encoding::percent_decode_str;
use reqwest::Url;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};

use crate::setup::expand;

/// The longest part of a path that is taken for a word rather than a key.
const LONGEST_WORD: usize = 16;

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
        let problem = || format!("{place}: give a URL that starts with https:// or http://");
        let mut url = Url::parse(url).with_context(problem)?;
        ensure!(matches!(url.scheme(), "http" | "https"), problem());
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

    pub fn name(&self) -> String {
        self.entry.clone().unwrap_or_else(|| callward::name_from_url(self.url.as_str()))
    }

    /// Everything that may be a credential, whole and in the parts that a server might repeat.
    pub fn given(&self) -> Vec<(String, String)> {
        let mut given: Vec<_> = self.url.query_pairs().into_owned().collect();
        let password = self.url.password().map(percent_decode_str);
        given.extend(password.map(|text| ("password".into(), text.decode_utf8_lossy().into())));
        for (name, value) in &self.headers {
            let value = String::from_utf8_lossy(value.as_bytes());
            let parts = match name.as_str() {
                "cookie" => value.split(';').filter_map(|pair| pair.split_once('=')).collect(),
                name if name.ends_with("authorization") => {
                    vec![value.split_once(' ').unwrap_or(("", &value))]
                }
                _ => Vec::from_iter(value.split_once(' ').filter(|(word, _)| *word == "Bearer")),
            };
            given.extend(parts.iter().map(|(_, part)| ("token".into(), part.trim().into())));
            given.push((name.to_string(), value.into()));
        }
        given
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
        let is_word = |part: &str| {
            part.len() <= LONGEST_WORD
                && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
        };
        let command = match &self.entry {
            Some(name) => format!("callward login {name}"),
            None if self.url.query().is_none() && self.url.path().split('/').all(is_word) => {
                format!("callward login --url {}{}", self.origin(), self.url.path())
            }
            None => "callward login --url <the server's URL>".into(),
        };
        match config.file.as_ref().filter(|file| Some(*file) != Config::user_file().as_ref()) {
            Some(file) => format!("{command} --config {}", quoted(&file.to_string_lossy())),
            None => command,
        }
    }
}

fn quoted(word: &str) -> String {
    if cfg!(windows) { format!("\"{word}\"") } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    let address = host.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
    host == "localhost" || address.is_ok_and(|address| address.is_loopback())
}

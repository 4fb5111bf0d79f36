//! Where a Redis is and how to connect to it. Nothing here shows the password.

use std::fmt::Display;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use redis::io::tcp::{TcpSettings, socket2::TcpKeepalive};
use redis::{
    Client, ClientTlsConfig, Connection, ConnectionAddr, IntoConnectionInfo, RedisResult,
    TlsCertificates,
};

use crate::store::lock::LONGEST_WAIT;
use crate::{Error, config, printable::printable};

/// Sooner than routers forget an idle connection.
const KEEP_ALIVE: Duration = Duration::from_secs(60);

pub(super) struct Address {
    /// For a person to read.
    pub name: String,
    /// The same for every way of reaching one store.
    pub place: String,
    pub timeout: Duration,
    pub may_create: bool,
    prefix: String,
    client: Client,
}

impl Address {
    pub fn new(url: &str, config: &config::Redis) -> Result<Self, Error> {
        let info = url.into_connection_info().map_err(|_| {
            let problem = "expected redis://[USER][:PASSWORD]@HOST[:PORT][/DATABASE], or rediss:// \
                for TLS; percent-encode the password, or give it as ${VARIABLE}";
            Error::config("state", problem)
        })?;
        let settings = info.redis_settings().clone().set_skip_set_lib_name();
        let (prefix, database) = (config.prefix.clone(), settings.db());
        let keep_alive = TcpKeepalive::new().with_time(KEEP_ALIVE);
        let tcp = TcpSettings::default().set_nodelay(true).set_keepalive(keep_alive);
        let info = info.set_redis_settings(settings).set_tcp_settings(tcp);
        let place = format!("{}/{database} (prefix {prefix})", info.addr());
        let is_tls = matches!(info.addr(), ConnectionAddr::TcpTls { .. });
        let certificates = certificates(config)?;
        let client = if is_tls {
            require_tls_provider()?;
            Client::build_with_tls(info, certificates)
        } else if certificates.root_cert.is_some() || certificates.client_tls.is_some() {
            return Err(Error::config("redis", "certificates need a `state` of rediss://"));
        } else {
            Client::open(info)
        };
        Ok(Self {
            name: format!("{}://{place}", if is_tls { "rediss" } else { "redis" }),
            place,
            timeout: Duration::from_millis(config.timeout_ms.into()).min(LONGEST_WAIT),
            may_create: config.create,
            prefix,
            client: client.map_err(|error| Error::config("redis", error))?,
        })
    }

    /// The braces put all keys of one store in one hash slot.
    pub fn key(&self, name: impl Display) -> String {
        format!("{{{}}}:{name}", self.prefix)
    }

    pub fn connect(&self) -> RedisResult<Connection> {
        // Looking up a name has no timeout, and each address and each greeting has one of its own.
        let (client, timeout) = (self.client.clone(), self.timeout);
        let (sender, receiver) = std::sync::mpsc::channel();
        std::thread::Builder::new()
            .spawn(move || drop(sender.send(client.get_connection_with_timeout(timeout))))?;
        let connection = receiver
            .recv_timeout(timeout)
            .map_err(|_| io::Error::from(io::ErrorKind::TimedOut))??;
        connection.set_read_timeout(Some(self.timeout))?;
        connection.set_write_timeout(Some(self.timeout))?;
        Ok(connection)
    }

    pub fn failed(&self, problem: impl Display) -> Error {
        let mut problem = problem.to_string();
        // A server quotes the arguments of a command that it does not know, AUTH included.
        problem.truncate(problem.find(", with args").unwrap_or(problem.len()));
        let password = self.client.get_connection_info().redis_settings().password();
        if let Some(password) = password.filter(|password| password.len() >= 8) {
            problem = problem.replace(password, "…");
        }
        Error::State(format!("cannot use the state in {}: {}", self.name, printable(&problem)))
    }
}

/// The Redis client uses the process's default provider, which is the program's to choose.
fn require_tls_provider() -> Result<(), Error> {
    #[cfg(feature = "install-ring")]
    #[allow(deprecated, reason = "the other provider adds minutes to every build from source")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    if rustls::crypto::CryptoProvider::get_default().is_none() {
        let problem = "rediss:// needs a TLS provider; call rustls's `CryptoProvider::install_default` \
            first, or turn on the `install-ring` feature of the `callward` crate";
        return Err(Error::config("state", problem));
    }
    Ok(())
}

fn certificates(config: &config::Redis) -> Result<TlsCertificates, Error> {
    let read = |key: &str, path: &Option<PathBuf>| {
        let Some(path) = path else { return Ok(None) };
        let unusable = |problem: &dyn Display| {
            Error::config(format!("redis.{key}"), format!("{}: {problem}", path.display()))
        };
        let pem = std::fs::read(path).map_err(|error| unusable(&error))?;
        memchr::memmem::find(&pem, b"-----BEGIN").ok_or_else(|| unusable(&"it is not PEM"))?;
        Ok::<_, Error>(Some(pem))
    };
    let client_tls = match (read("certificate", &config.certificate)?, read("key", &config.key)?) {
        (Some(client_cert), Some(client_key)) => Some(ClientTlsConfig { client_cert, client_key }),
        (None, None) => None,
        _ => return Err(Error::config("redis", "give both `certificate` and `key`, or neither")),
    };
    Ok(TlsCertificates { client_tls, root_cert: read("ca", &config.ca)? })
}

//! Where Redis is: one server, the master that Sentinels name, or a Cluster.

use std::fmt;

use redis::aio::MultiplexedConnection;
use redis::{
    AsyncConnectionConfig, Client, ClientTlsConfig, ConnectionAddr, ConnectionInfo,
    IntoConnectionInfo, RedisResult, TlsCertificates,
};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;

use super::key_format::KeyFormat;
use crate::lock::backend::Error;
use crate::secret::parse_url;

/// The address of a Redis or Valkey server. Nothing is connected until a lock is asked for.
///
/// A URL is `redis://[[user]:password@]host[:port][/database]`, `rediss://…` for TLS, or
/// `unix:///path`.
#[derive(Clone)]
pub struct Redis {
    /// Never empty.
    pub(super) nodes: Vec<ConnectionInfo>,
    pub(super) topology: Topology,
    pub(super) key_format: KeyFormat,
    ca: Option<Vec<u8>>,
    identity: Option<ClientTlsConfig>,
    user: Option<String>,
    pub(super) password: Option<String>,
    /// The config's section that advice speaks of.
    pub(super) section: &'static str,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Topology {
    Single,
    Sentinel { master: String },
    Cluster,
}

impl Redis {
    /// One server.
    ///
    /// # Errors
    /// If the URL is not a Redis URL.
    pub fn new(url: &str) -> Result<Self, Error> {
        Self::of([url], Topology::Single)
    }

    /// Whichever server these Sentinels name as `master`. It is followed through a failover.
    ///
    /// # Errors
    /// If there is no URL, or one is not a Redis URL.
    pub fn sentinel(
        urls: impl IntoIterator<Item = impl AsRef<str>>,
        master: &str,
    ) -> Result<Self, Error> {
        Self::of(urls, Topology::Sentinel { master: master.into() })
    }

    /// A Cluster, found through any of these seeds. It is followed through a failover.
    ///
    /// # Errors
    /// If there is no URL, or one is not a Redis URL.
    pub fn cluster(urls: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self, Error> {
        Self::of(urls, Topology::Cluster)
    }

    /// Trusts the certificates in this PEM text in place of the system's.
    ///
    /// # Errors
    /// If it holds none, or a URL is not `rediss://`.
    pub fn with_ca(self, pem: impl Into<Vec<u8>>) -> Result<Self, Error> {
        let pem = pem.into();
        self.require_tls("a CA")?;
        match CertificateDer::from_pem_slice(&pem) {
            Ok(_) => Ok(Self { ca: Some(pem), ..self }),
            Err(_) => {
                Err(Error::new("holds no certificate; it must have a BEGIN CERTIFICATE line"))
            }
        }
    }

    /// Shows the server this certificate. Both are PEM text.
    pub(crate) fn with_identity(self, certificate: String, key: String) -> Result<Self, Error> {
        self.require_tls("a client certificate")?;
        let chain = CertificateDer::pem_slice_iter(certificate.as_bytes()).flatten().collect();
        let private = PrivateKeyDer::from_pem_slice(key.as_bytes()).map_err(|_| {
            Error::new("its key_file holds no private key; it must be PEM, without a passphrase")
        })?;
        let provider =
            CryptoProvider::get_default().ok_or_else(|| Error::new("TLS is not set up"))?;
        CertifiedKey::from_der(chain, private, provider).map_err(|error| match error {
            rustls::Error::InvalidCertificate(_) => Error::new(crate::tls::with_advice(error)),
            _ => {
                Error::new(format!("must be the PEM certificate of the key in key_file ({error})"))
            }
        })?;
        let identity = ClientTlsConfig { client_cert: certificate.into(), client_key: key.into() };
        Ok(Self { identity: Some(identity), ..self })
    }

    pub(super) fn is_anonymous_over_tls(&self) -> bool {
        self.identity.is_none() && self.require_tls("").is_ok()
    }

    fn require_tls(&self, what: &str) -> Result<(), Error> {
        match self.nodes.iter().all(|node| matches!(node.addr(), ConnectionAddr::TcpTls { .. })) {
            true => Ok(()),
            false => Err(Error::new(format!("{what} is for TLS; begin each URL with rediss://"))),
        }
    }

    /// Logs in as this ACL user, whatever the URLs say.
    #[must_use]
    pub fn with_user(self, user: impl Into<String>) -> Self {
        Self { user: Some(user.into()), ..self }
    }

    /// Logs in with this password. A Sentinel whose URL has a password keeps that one.
    #[must_use]
    pub fn with_password(self, password: impl Into<String>) -> Self {
        Self { password: Some(password.into()), ..self }
    }

    pub(crate) fn with_key_format(self, key_format: KeyFormat) -> Self {
        Self { key_format, ..self }
    }

    pub(crate) fn in_section(self, section: &'static str) -> Self {
        Self { section, ..self }
    }

    fn of(
        urls: impl IntoIterator<Item = impl AsRef<str>>,
        topology: Topology,
    ) -> Result<Self, Error> {
        let nodes: Vec<_> =
            urls.into_iter().map(|url| parse(url.as_ref())).collect::<Result<_, _>>()?;
        if nodes.is_empty() {
            return Err(Error::new("names no server; give at least one URL"));
        }
        crate::tls::install_provider();
        Ok(Self {
            nodes,
            topology,
            key_format: KeyFormat::Plain,
            ca: None,
            identity: None,
            user: None,
            password: None,
            section: "lock",
        })
    }

    /// Hosts and ports alone.
    pub(in crate::lock) fn address(&self) -> String {
        let nodes: Vec<_> = self.nodes.iter().map(|node| node.addr().to_string()).collect();
        nodes.join(", ").to_lowercase()
    }

    /// What to do about a URL of the form `redis://X@host`, which logs in as no one.
    pub(super) fn login_advice(&self) -> Option<String> {
        let has_lone_user = |node: &ConnectionInfo| {
            let settings = node.redis_settings();
            settings.username().is_some_and(|user| user != "default")
                && settings.password().is_none()
        };
        (self.password.is_none() && self.nodes.iter().any(has_lone_user)).then(|| {
            format!(
                "the URL has a user but no password, so it is not used to log in; write \
                 redis://:PASSWORD@HOST with the colon, or set {}.password_file",
                self.section
            )
        })
    }

    pub(super) fn logged_in(&self, node: &ConnectionInfo) -> ConnectionInfo {
        let mut settings = node.redis_settings().clone();
        if let Some(user) = &self.user {
            settings = settings.set_username(user);
        }
        if let Some(password) = &self.password {
            settings = settings.set_password(password);
        }
        node.clone().set_redis_settings(settings)
    }

    pub(super) fn certificates(&self) -> Option<TlsCertificates> {
        let (client_tls, root_cert) = (self.identity.clone(), self.ca.clone());
        (client_tls.is_some() || root_cert.is_some())
            .then_some(TlsCertificates { client_tls, root_cert })
    }

    pub(super) async fn connect(&self, node: ConnectionInfo) -> RedisResult<MultiplexedConnection> {
        let client = match self.certificates() {
            Some(certificates) => Client::build_with_tls(node, certificates)?,
            None => Client::open(node)?,
        };
        let config =
            AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        client.get_multiplexed_async_connection_with_config(&config).await
    }
}

fn parse(text: &str) -> Result<ConnectionInfo, Error> {
    let schemes = ["redis://", "rediss://", "unix://", "redis+unix://", "valkey://", "valkeys://"];
    if !schemes.iter().any(|scheme| text.trim().starts_with(scheme)) {
        return Err(Error::new("must start with redis://, rediss:// or unix://"));
    }
    let node = parse_url(text).map_err(Error::new)?.into_connection_info().map_err(Error::new)?;
    // CLIENT SETINFO would be one more right to grant.
    let settings = node.redis_settings().clone().set_skip_set_lib_name();
    Ok(node.set_redis_settings(settings))
}

impl fmt::Debug for Redis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Redis").field(&self.topology).field(&self.address()).finish()
    }
}

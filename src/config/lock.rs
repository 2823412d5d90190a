//! `[lock]`, and `[redis]`, which has the same keys for a connection.

use std::time::Duration;

use super::secrets::Files;
use super::section::{Result, Section, boolean, filled, one_of};
use crate::duration;
use crate::lock::{KeyFormat, LONGEST_TTL, Lock, Mode, Redis, SHORTEST_TTL};

const CONNECTION_KEYS: [&str; 11] = [
    "url",
    "urls",
    "sentinel",
    "cluster",
    "username",
    "password",
    "password_file",
    "ca_file",
    "cert_file",
    "key_file",
    "key_format",
];
const LOCK_KEYS: [&str; 4] = ["mode", "key", "ttl", "fallback"];
const LONGEST_KEY: usize = 200;

pub(crate) struct LockConfig {
    pub servers: LockServers,
    /// Jobs with the same id can share their connections. It may hold a password.
    pub servers_id: String,
    pub key: String,
    pub ttl: Duration,
    pub has_fallback: bool,
}

pub(crate) enum LockServers {
    SetNxPx(Redis),
    SetnxGetset(Redis),
    Redisson(Redis),
    Redlock(Vec<Redis>),
    Database,
}

impl LockServers {
    pub fn mode(&self) -> Mode {
        match self {
            Self::SetNxPx(_) => Mode::SetNxPx,
            Self::SetnxGetset(_) => Mode::SetnxGetset,
            Self::Redisson(_) => Mode::Redisson,
            Self::Redlock(_) => Mode::Redlock,
            Self::Database => Mode::Database,
        }
    }
}

pub(super) fn read(root: &Section<'_>, files: &Files) -> Result<LockConfig> {
    let section = lock_section(root)?;
    let key = section.required("key", |text| match filled(text)? {
        key if key.chars().count() > LONGEST_KEY || key.contains(char::is_control) => {
            Err(format!("must be at most {LONGEST_KEY} printable characters"))
        }
        key => Ok(key),
    })?;
    let ttl = section.required("ttl", duration::between(SHORTEST_TTL, LONGEST_TTL))?;
    let has_fallback =
        section.required("fallback", one_of(&[("none", false), ("database", true)]))?;
    let servers = RedisKeys::read(&section, files)?;
    let mode = section.parsed("mode", one_of(&Mode::ALL.map(|mode| (mode.name(), mode))))?;
    let mode = mode.unwrap_or(if servers.urls.is_empty() { Mode::Database } else { Mode::SetNxPx });

    if mode == Mode::Redisson && servers.key_format != KeyFormat::Plain {
        let problem =
            "is for Spring's RedisTemplate, and Redisson stores a lock's name as it is; remove it";
        return Err(section.fault("key_format", problem));
    }

    let servers = match mode {
        Mode::SetNxPx => LockServers::SetNxPx(servers.one()?),
        Mode::SetnxGetset => LockServers::SetnxGetset(servers.one()?),
        Mode::Redisson => LockServers::Redisson(servers.one()?),
        Mode::Redlock => LockServers::Redlock(servers.each()?),
        Mode::Database => LockServers::Database,
    };
    let servers_id = section.text_without(&["key", "ttl", "fallback"]);
    Ok(LockConfig { servers, servers_id, key, ttl, has_fallback })
}

/// The Redis in which the shop counts stock.
pub(crate) struct RedisConfig {
    pub redis: Redis,
    /// Jobs with the same id can share their connection. It may hold a password.
    pub id: String,
}

/// It is `[redis]`, or else the lock's server.
pub(super) fn shops_redis(root: &Section<'_>, files: &Files) -> Result<RedisConfig> {
    let own = root.optional_child("redis", &CONNECTION_KEYS)?;
    let name = if own.is_some() { "redis" } else { "lock" };
    let section = own.map_or_else(|| lock_section(root), Ok)?;
    let keys = RedisKeys::read(&section, files)?;
    let is_one = keys.urls.len() == 1 || keys.sentinel.is_some() || keys.is_cluster;
    if !is_one {
        let problem = match (name, keys.urls.is_empty()) {
            ("redis", false) => "lists several servers; add sentinel = \"NAME\" or cluster = true",
            _ => {
                "is missing, and [[shop.redis_stock]] needs it; add the shop's Redis under [redis], as in url = \"redis://127.0.0.1:6379\""
            }
        };
        let key = if name == "redis" && !keys.urls.is_empty() { "redis.urls" } else { "redis.url" };
        return Err(root.fault(key, problem));
    }
    Ok(RedisConfig { redis: keys.one()?.in_section(name), id: section.text_without(&LOCK_KEYS) })
}

/// Fails on a key that `[redis]` does not have, also where no entry uses it.
pub(super) fn check_redis(root: &Section<'_>) -> Result<()> {
    root.optional_child("redis", &CONNECTION_KEYS).map(drop)
}

fn lock_section<'a>(root: &Section<'a>) -> Result<Section<'a>> {
    root.child("lock", &[&LOCK_KEYS[..], &CONNECTION_KEYS].concat())
}

struct RedisKeys<'a> {
    section: &'a Section<'a>,
    files: &'a Files,
    urls: Vec<String>,
    /// `url` or `urls`, whichever was written.
    urls_key: &'static str,
    sentinel: Option<String>,
    is_cluster: bool,
    key_format: KeyFormat,
}

impl<'a> RedisKeys<'a> {
    fn read(section: &'a Section<'a>, files: &'a Files) -> Result<Self> {
        // The environment has no lists, so there the URLs stand in one text.
        let split = |_: &str, text: &str| {
            Ok(text
                .replace(",redis", " redis")
                .split_whitespace()
                .map(|url| url.trim_end_matches(',').to_owned())
                .collect::<Vec<_>>())
        };
        let (urls, urls_key) =
            match (section.parsed("url", filled)?, section.list("urls", split)?.concat()) {
                (Some(url), urls) if urls.is_empty() => (vec![url], "url"),
                (Some(_), _) => return Err(section.fault("url", "is set beside urls; keep one")),
                (None, urls) => (urls, "urls"),
            };
        let sentinel = section.parsed("sentinel", filled)?;
        let is_cluster = section.parsed("cluster", boolean)? == Some(true);
        if urls.is_empty() && (sentinel.is_some() || is_cluster) {
            return Err(
                section.fault("urls", "is missing; list the Sentinels, or the Cluster's seeds")
            );
        }
        let formats = KeyFormat::ALL.map(|format| (format.name(), format));
        let key_format =
            section.parsed("key_format", one_of(&formats))?.unwrap_or(KeyFormat::Plain);
        Ok(Self { section, files, urls, urls_key, sentinel, is_cluster, key_format })
    }

    fn one(&self) -> Result<Redis> {
        let fault = |name, problem| Err(self.section.fault(name, problem));
        self.secured(match (self.urls.as_slice(), &self.sentinel, self.is_cluster) {
            ([], ..) => return fault("url", "is missing; add one such as \"redis://127.0.0.1:6379\", or set mode = \"database\""),
            (_, Some(_), true) => return fault("cluster", "is set beside sentinel; keep one"),
            (urls, Some(master), _) => Redis::sentinel(urls, master),
            (urls, _, true) => Redis::cluster(urls),
            ([url], ..) => Redis::new(url),
            _ => return fault("urls", "lists several servers; add sentinel = \"NAME\", cluster = true or mode = \"redlock\""),
        })
    }

    fn each(&self) -> Result<Vec<Redis>> {
        if self.sentinel.is_some() || self.is_cluster {
            return Err(self
                .section
                .fault("mode", "redlock needs independent servers; remove sentinel and cluster"));
        }
        let nodes: Vec<_> =
            self.urls.iter().map(|url| self.secured(Redis::new(url))).collect::<Result<_>>()?;
        Lock::redlock(nodes.clone(), "")
            .map(|_| nodes)
            .map_err(|error| self.section.fault("urls", error))
    }

    fn secured(&self, redis: std::result::Result<Redis, crate::lock::Error>) -> Result<Redis> {
        let section = self.section;
        let mut redis = redis
            .map_err(|error| section.fault(self.urls_key, error))?
            .with_key_format(self.key_format);
        if let Some(user) = section.parsed("username", filled)? {
            redis = redis.with_user(user);
        }
        if let Some((_, password)) = self.files.secret(section, "password")? {
            redis = redis.with_password(password);
        }
        match (self.files.read(section, "cert_file")?, self.files.read(section, "key_file")?) {
            (Some(certificate), Some(key)) => {
                let identified = redis.with_identity(certificate, key);
                redis = identified.map_err(|error| section.fault("cert_file", error))?;
            }
            (None, None) => {}
            (Some(_), None) => {
                return Err(
                    section.fault("key_file", "is missing; name the private key of cert_file")
                );
            }
            (None, Some(_)) => {
                return Err(
                    section.fault("cert_file", "is missing; name the certificate of key_file")
                );
            }
        }
        match self.files.read(section, "ca_file")? {
            Some(pem) => redis.with_ca(pem).map_err(|error| section.fault("ca_file", error)),
            None => Ok(redis),
        }
    }
}

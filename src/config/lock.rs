//! `[lock]`.

use std::time::Duration;

use super::secrets::Files;
use super::section::{Result, Section, boolean, filled, one_of};
use crate::duration;
use crate::lock::{KeyFormat, LONGEST_TTL, Lock, Mode, Redis, SHORTEST_TTL};

const KEYS: [&str; 15] = [
    "mode",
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
    "key",
    "key_format",
    "ttl",
    "fallback",
];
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
    let section = root.child("lock", &KEYS)?;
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

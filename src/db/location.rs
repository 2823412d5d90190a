//! Database URLs as people paste them, JDBC's included. No error repeats the URL.

use std::collections::BTreeSet;
use std::path::PathBuf;

use percent_encoding::percent_decode_str;
use url::{Position, Url};

use super::jdbc::Parameters;
use super::syntax::Syntax;
use crate::secret::{encode_credential, parse_url, redact, refuse_stray_password};
use crate::zone::Zone;

/// It is not `Debug`, since it holds the password. A server has one URL for each of its hosts, and
/// at least one.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Location {
    MySql(Vec<Url>),
    Postgres(Vec<Url>),
    Sqlite(PathBuf),
}

const SCHEMES: &str = "must start with mysql://, mariadb://, postgres://, postgresql:// or sqlite:";

impl Location {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut text = text.trim();
        // Drivers that log or trace wrap the real one.
        let wrappers = ["jdbc:", "p6spy:", "log4jdbc:", "aws-wrapper:", "otel:"];
        while let Some(inner) = wrappers.iter().find_map(|wrapper| text.strip_prefix(wrapper)) {
            text = inner;
        }
        // Java configs in XML escape the ampersand.
        let text = text.replace("&amp;", "&");
        let (scheme, rest) = text.split_once(':').ok_or(SCHEMES)?;
        match scheme.to_ascii_lowercase().as_str() {
            "mysql" | "mariadb" => {
                let urls = each_host(scheme, rest, Syntax::MySql)?;
                if urls.iter().any(|url| url.path().trim_matches('/').is_empty()) {
                    return Err("names no database; end it with the database's name: /shop".into());
                }
                Ok(Self::MySql(urls))
            }
            "postgres" | "postgresql" => {
                Ok(Self::Postgres(each_host(scheme, rest, Syntax::Postgres)?))
            }
            "sqlite" => {
                let path = rest.strip_prefix("//").unwrap_or(rest);
                let path = path.split_once('?').map_or(path, |(path, _)| path);
                if path.is_empty() || path == ":memory:" {
                    return Err("names no file; write sqlite:PATH".into());
                }
                Ok(Self::Sqlite(percent_decode_str(path).decode_utf8_lossy().as_ref().into()))
            }
            _ => Err(SCHEMES.into()),
        }
    }

    pub fn set_password(&mut self, password: &str) -> Result<(), String> {
        match self {
            Self::MySql(urls) | Self::Postgres(urls) => {
                urls.iter_mut().try_for_each(|url| set_password(url, password))
            }
            Self::Sqlite(_) => Err("SQLite has no password; remove the key".into()),
        }
    }

    pub fn set_user(&mut self, user: &str) -> Result<(), String> {
        let (Self::MySql(urls) | Self::Postgres(urls)) = self else {
            return Err("SQLite has no user; leave it out".into());
        };
        urls.iter_mut().try_for_each(|url| {
            url.set_username(&encode_credential(user)).map_err(|()| NO_HOST.into())
        })
    }

    /// It is empty for SQLite.
    pub fn database_name(&self) -> &str {
        self.urls().first().map_or("", |url| url.path().trim_matches('/'))
    }

    pub fn has_password(&self) -> bool {
        self.urls().iter().any(|url| url.password().is_some())
    }

    /// The zone to which the shop's JDBC driver converts the times that it writes.
    pub fn jdbc_zone(&self) -> Option<Zone> {
        let Self::MySql(urls) = self else { return None };
        Parameters(urls.first()?.query_pairs().into_owned().collect()).zone()
    }

    /// A URL that can go into a config beside a `password_file`.
    pub fn without_password(&self) -> String {
        self.written(|url| {
            let mut url = url.clone();
            let _ = url.set_password(None);
            url.into()
        })
    }

    pub fn label(&self) -> String {
        self.written(redact)
    }

    pub fn syntax(&self) -> Syntax {
        match self {
            Self::MySql(_) => Syntax::MySql,
            Self::Postgres(_) => Syntax::Postgres,
            Self::Sqlite(_) => Syntax::Sqlite,
        }
    }

    /// Any two URLs that name the same hosts and ports have the same id. All SQLite files count as
    /// one server, since each session with one is a thread of this process.
    pub fn server_id(&self) -> String {
        let usual_port = if self.syntax() == Syntax::MySql { 3306 } else { 5432 };
        let host = |url: &Url| {
            let host =
                url.host_str().unwrap_or_default().to_lowercase().replace("localhost", "127.0.0.1");
            let place = parameters(url, &["socket", "host", "hostaddr", "port"]);
            format!("{host}:{}{place}", url.port().unwrap_or(usual_port))
        };
        Vec::from_iter(BTreeSet::from_iter(self.urls().iter().map(host))).join(",")
    }

    /// Any two URLs that lead to the same tables have the same id, whoever logs in.
    pub fn database_id(&self) -> String {
        let Some(url) = self.urls().first() else { return self.label() };
        let schema = parameters(url, &["dbname", "options", "options[search_path]"]);
        format!("{}{}{schema}", self.server_id(), url.path())
    }

    fn urls(&self) -> &[Url] {
        match self {
            Self::MySql(urls) | Self::Postgres(urls) => urls,
            Self::Sqlite(_) => &[],
        }
    }

    /// The first host's URL as `write` gives it, with the other hosts after that one.
    fn written(&self, write: impl Fn(&Url) -> String) -> String {
        if let Self::Sqlite(path) = self {
            return format!("sqlite:{}", path.display());
        }
        let [first, others @ ..] = self.urls() else { return String::new() };
        let text = write(first);
        let (start, _, rest) = split_at_hosts(&text);
        let hosts = [first].into_iter().chain(others);
        let hosts =
            Vec::from_iter(hosts.map(|url| &url[Position::BeforeHost..Position::AfterPort]));
        format!("{start}{}{rest}", hosts.join(","))
    }
}

fn parameters(url: &Url, names: &[&str]) -> String {
    let wanted = url.query_pairs().filter(|(name, _)| names.contains(&name.as_ref()));
    wanted.map(|(name, value)| format!(" {name}={value}")).collect()
}

/// What comes before the hosts, the hosts, and what follows them.
fn split_at_hosts(text: &str) -> (&str, &str, &str) {
    let after_slashes = text.find("//").map_or(text.len(), |at| at + 2);
    let end =
        text[after_slashes..].find(['/', '?', '#']).map_or(text.len(), |at| after_slashes + at);
    let start =
        text[after_slashes..end].rfind('@').map_or(after_slashes, |at| after_slashes + at + 1);
    (&text[..start], &text[start..end], &text[end..])
}

fn each_host(scheme: &str, rest: &str, syntax: Syntax) -> Result<Vec<Url>, String> {
    // A mode such as `loadbalance:` makes no difference, since it is always the writer that is used.
    let is_mode =
        |mode: &str| mode.chars().all(|c| c.is_ascii_alphabetic() || c == '-' || c == '_');
    let mode = rest.split_once("://").map(|(mode, _)| mode).filter(|mode| is_mode(mode));
    let text = format!("{scheme}:{}", &rest[mode.map_or(0, |mode| mode.len() + 1)..]);
    let (start, hosts, rest) = split_at_hosts(&text);
    if hosts.contains("(host=") {
        return Err("describes its hosts in parentheses; list them as HOST:PORT,HOST:PORT".into());
    }
    let url = |host: &str| translate(parse_url(&format!("{start}{}{rest}", host.trim()))?, syntax);
    hosts.split(',').map(url).collect()
}

fn set_password(url: &mut Url, password: &str) -> Result<(), String> {
    url.set_password(Some(&encode_credential(password))).map_err(|()| NO_HOST.into())
}

const NO_HOST: &str = "names no host; for a socket, write localhost and add ?socket=PATH (MySQL) \
                       or ?host=DIRECTORY (PostgreSQL)";

/// Turns JDBC's parameters into sqlx's.
fn translate(mut url: Url, syntax: Syntax) -> Result<Url, String> {
    // The driver would fall back to a server on this machine.
    if url.cannot_be_a_base() {
        return Err("has no // before its host; write it as mysql://HOST/DATABASE".into());
    }
    let parameters = Parameters(url.query_pairs().into_owned().collect());
    let ssl_mode = match syntax {
        Syntax::MySql => parameters.mysql_ssl_mode(url.scheme() == "mariadb"),
        _ => parameters.postgres_ssl_mode(),
    };
    let mut kept = Vec::from_iter(ssl_mode.map(|mode| ("sslmode", mode)));
    for (name, value) in &parameters.0 {
        if name != "password" {
            refuse_stray_password(value)?;
        }
        match name.as_str() {
            "user" => url.set_username(&encode_credential(value)).map_err(|()| NO_HOST)?,
            "password" => set_password(&mut url, value)?,
            "serverSslCert" if !value.contains([':', '\n']) => kept.push(("ssl-ca", value.clone())),
            "currentSchema" | "schema" => kept.push(("options[search_path]", value.clone())),
            // These would change what the session's text and times mean.
            "charset" | "collation" | "timezone" | "time-zone" => {}
            name if name.replace('-', "").eq_ignore_ascii_case("sslmode") => {}
            name if name.to_ascii_lowercase().contains("password") => {}
            name => kept.push((name, value.clone())),
        }
    }
    url.set_query(None);
    if !kept.is_empty() {
        url.query_pairs_mut().extend_pairs(kept);
    }
    Ok(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> String {
        match Location::parse(text) {
            Ok(location) => location.written(Url::to_string),
            Err(problem) => problem,
        }
    }

    #[test]
    fn jdbc_urls_keep_their_credentials_and_their_demand_for_tls() {
        assert_eq!(
            read("jdbc:mysql://db:3306/mall?useSSL=true&amp;user=app&password=p@ss%25"),
            "mysql://app:p%40ss%25@db:3306/mall?sslmode=required&useSSL=true"
        );
        assert_eq!(
            read("jdbc:postgresql://db/shop?ssl=true&currentSchema=s"),
            "postgresql://db/shop?sslmode=verify-full&ssl=true&options%5Bsearch_path%5D=s"
        );
        assert_eq!(read("jdbc:sqlite:/srv/shop.db"), "sqlite:/srv/shop.db");
    }

    #[test]
    fn tls_is_as_strict_as_the_driver_that_the_url_was_written_for() {
        for (url, mode) in [
            ("postgresql://db/shop?ssl", "verify-full"),
            ("postgresql://db/shop?ssl=TRUE", "verify-full"),
            ("postgresql://db/shop?sslmode=require&ssl=true", "require"),
            ("mariadb://db/shop?useSsl=true", "verify_identity"),
            ("mariadb://db/shop?useSSL&sslMode=disable", "verify_identity"),
            ("mariadb://db/shop?useSsl=1&trustServerCertificate=true", "required"),
            ("mariadb://db/shop?useSsl=true&disableSslHostnameVerification", "verify_ca"),
            ("mariadb://db/shop?useSsl=true&sslmode=required", "required"),
            ("mariadb://db/shop?sslMode=VERIFY-FULL", "verify_identity"),
            ("mariadb://db/shop?sslMode=true", "verify_identity"),
            ("mysql://db/shop?useSsl=1", "verify_identity"),
            ("mysql://db/shop?useSSL=yes&requireSSL=yes", "required"),
            ("mysql://db/shop?useSSL=YES&verifyServerCertificate=yes", "verify_ca"),
            ("mysql://db/shop?sslMode=VERIFY_IDENTITY&useSSL=false", "verify_identity"),
            ("mysql://db/shop?useSSL=no", "disabled"),
        ] {
            let read: Url = read(&format!("jdbc:{url}")).parse().unwrap();
            let modes = read.query_pairs().filter(|(name, _)| name == "sslmode");
            assert_eq!(Vec::from_iter(modes.map(|(_, mode)| mode)), [mode], "{url}");
        }
    }

    #[test]
    fn a_url_needs_its_slashes_and_hides_no_password_in_its_path() {
        assert!(read("mysql:db/shop").contains("has no //"));
        assert!(read("postgres:shop").contains("has no //"));
        assert!(read("mysql://db/shop&password%3Dhunter2").starts_with("has a password outside"));
    }

    #[test]
    fn each_of_several_hosts_is_kept() {
        for start in ["mysql:", "mysql:loadbalance:", "p6spy:mysql:replication:"] {
            let url = format!("jdbc:{start}//h1:3306,[::1]:3307, h3/db?user=a&password=b,c");
            assert_eq!(read(&url), "mysql://a:b%2Cc@h1:3306,[::1]:3307,h3/db");
        }
        assert_eq!(read("postgresql://a:b,c@h1,h2:5433/db"), "postgresql://a:b,c@h1,h2:5433/db");
        assert!(read("jdbc:mysql://address=(host=h1)(port=1)/db").contains("HOST:PORT"));
    }

    #[test]
    fn urls_that_differ_only_in_their_spelling_or_their_user_name_one_server() {
        let ids = |url| Location::parse(url).map(|at| (at.server_id(), at.database_id())).unwrap();
        let (server, database) = ids("mysql://a@localhost/one");
        assert_eq!(
            ids("jdbc:mariadb://b:c@127.0.0.1:3306/one?useSSL=no"),
            (server.clone(), database.clone())
        );
        assert!(
            ids("mysql://localhost/two").0 == server && ids("mysql://localhost/two").1 != database
        );
        assert_ne!(ids("mysql://localhost/one?socket=/other").0, server);
        assert_ne!(
            ids("postgres://db/one?currentSchema=a").1,
            ids("postgres://db/one?currentSchema=b").1
        );
    }

    #[test]
    fn javas_short_zone_ids_mean_what_they_do_in_java() {
        for (id, zone) in
            [("CTT", "Asia/Shanghai"), ("CST", "America/Chicago"), ("GMT%2B8", "+08:00")]
        {
            let location = Location::parse(&format!("jdbc:mysql://db/shop?serverTimezone={id}"));
            assert_eq!(location.unwrap().jdbc_zone().unwrap().to_string(), zone);
        }
    }

    #[test]
    fn a_password_that_breaks_the_url_is_explained_and_never_shown() {
        for password in ["se#cret", "12/secret", "1?secret", "se/cret"] {
            let problem = read(&format!("mysql://app:{password}@db/mall"));
            assert!(problem.contains("password_file") && !problem.contains("cret"), "{problem}");
        }
    }
}

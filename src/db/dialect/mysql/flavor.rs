//! Which server is behind MySQL's protocol.

use super::{MARIADB, MYSQL, MYSQL_5, MySql};

/// Servers that speak the protocol, and have locks of their own. Each has its name in its version, or
/// in the comment on that.
const IMITATORS: [&str; 10] = [
    "TiDB",
    "OceanBase",
    "Vitess",
    "PolarDB-X",
    "TDDL",
    "SingleStore",
    "MemSQL",
    "Dolt",
    "MatrixOne",
    "Mycat",
];

pub(crate) fn imitator(version: &str, comment: &str) -> Option<&'static str> {
    let text = format!("{version} {comment}").to_lowercase();
    IMITATORS.into_iter().find(|name| text.contains(&name.to_lowercase()))
}

/// An imitator's `SKIP LOCKED` may lock nothing, so it gets only the SQL that MySQL 5.7 has.
pub(crate) fn dialect(version: &str, comment: &str) -> &'static MySql {
    match imitator(version, comment) {
        None if version.contains("MariaDB") => &MARIADB,
        None if !version.starts_with("5.") => &MYSQL,
        _ => &MYSQL_5,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::db::dialect::interface::Transactions;

    #[test]
    fn only_a_real_and_recent_server_is_trusted_to_skip_busy_rows() {
        for (version, comment, name, can_skip) in [
            ("8.0.36-28", "Percona Server (GPL), Release 28", None, true),
            ("5.5.5-10.11.6-MariaDB", "Debian 12", None, true),
            ("5.7.44-log", "MySQL Community Server (GPL)", None, false),
            ("8.0.11-TiDB-v8.5.0", "", Some("TiDB"), false),
            ("8.0.30", "OceanBase_CE 4.2.1.0", Some("OceanBase"), false),
        ] {
            let found =
                (imitator(version, comment), dialect(version, comment).can_skip_busy_rows());
            assert_eq!(found, (name, can_skip), "{version}");
        }
    }
}

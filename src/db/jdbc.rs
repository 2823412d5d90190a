//! What the parameters of the JDBC drivers mean. A demand for TLS is never weakened on the way.

use crate::zone::Zone;

pub(crate) struct Parameters(pub Vec<(String, String)>);

impl Parameters {
    /// Of a parameter that is repeated, the last value counts.
    fn get(&self, name: &str) -> Option<&str> {
        let found = self.0.iter().rev().find(|(own, _)| own.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value.as_str())
    }

    /// `spellings` are the values that mean yes, in lower case.
    fn is_on(&self, name: &str, spellings: &[&str]) -> bool {
        self.get(name).is_some_and(|value| spellings.contains(&value.to_ascii_lowercase().as_str()))
    }

    /// As pgjdbc has it, `ssl` with no value verifies the server, unless `sslmode` says otherwise.
    pub fn postgres_ssl_mode(&self) -> Option<String> {
        let implied = self.is_on("ssl", &["", "true"]).then_some("verify-full");
        self.get("sslmode").or(implied).map(Into::into)
    }

    /// MariaDB's driver verifies the server once `useSsl` is on, where MySQL's only encrypts. It
    /// takes `jdbc:mysql:` URLs too, and shows there by spellings that MySQL's lacks.
    pub fn mysql_ssl_mode(&self, has_mariadbs_scheme: bool) -> Option<String> {
        const YES: [&str; 4] = ["", "true", "yes", "1"];
        let is_mariadbs = has_mariadbs_scheme
            || self.0.iter().any(|(name, _)| name == "useSsl")
            || self.is_on("useSSL", &["", "1"]);
        let has_own_mode = self.0.iter().any(|(name, _)| name == "sslmode" || name == "ssl-mode");
        let stated = self.get("ssl-mode").or(self.get("sslMode"));
        let mode = if is_mariadbs && self.is_on("useSsl", &YES) && !has_own_mode {
            if self.is_on("trustServerCertificate", &YES) {
                "required"
            } else if self.is_on("disableSslHostnameVerification", &YES) {
                "verify_ca"
            } else {
                "verify_identity"
            }
        } else if let Some(stated) = stated {
            return Some(match stated.to_ascii_lowercase().replace('-', "_").as_str() {
                "disable" | "false" | "0" => "disabled".into(),
                "trust" => "required".into(),
                "verify_full" | "true" | "1" => "verify_identity".into(),
                other => other.into(),
            });
        } else if self.is_on("verifyServerCertificate", &YES) {
            "verify_ca"
        } else if self.is_on("useSSL", &YES) || self.is_on("requireSSL", &YES) {
            "required"
        } else if self.is_on("useSSL", &["false", "no"]) {
            "disabled"
        } else {
            return None;
        };
        Some(mode.into())
    }

    /// The zone to which the shop's driver converts the times that it writes.
    pub fn zone(&self) -> Option<Zone> {
        let zone = self.get("connectionTimeZone").or(self.get("serverTimezone"))?;
        let known = JAVA_ZONES.iter().find(|(short, _)| *short == zone);
        // In a query, the + of GMT+8 reads as a space.
        known.map_or(zone, |(_, name)| name).replace(' ', "+").parse().ok()
    }
}

/// Java's three-letter ids, each of which is one zone there, whatever it means elsewhere.
const JAVA_ZONES: [(&str, &str); 28] = [
    ("ACT", "Australia/Darwin"),
    ("AET", "Australia/Sydney"),
    ("AGT", "America/Argentina/Buenos_Aires"),
    ("ART", "Africa/Cairo"),
    ("AST", "America/Anchorage"),
    ("BET", "America/Sao_Paulo"),
    ("BST", "Asia/Dhaka"),
    ("CAT", "Africa/Harare"),
    ("CNT", "America/St_Johns"),
    ("CST", "America/Chicago"),
    ("CTT", "Asia/Shanghai"),
    ("EAT", "Africa/Addis_Ababa"),
    ("ECT", "Europe/Paris"),
    ("EST", "-05:00"),
    ("HST", "-10:00"),
    ("IET", "America/Indiana/Indianapolis"),
    ("IST", "Asia/Kolkata"),
    ("JST", "Asia/Tokyo"),
    ("MIT", "Pacific/Apia"),
    ("MST", "-07:00"),
    ("NET", "Asia/Yerevan"),
    ("NST", "Pacific/Auckland"),
    ("PLT", "Asia/Karachi"),
    ("PNT", "America/Phoenix"),
    ("PRT", "America/Puerto_Rico"),
    ("PST", "America/Los_Angeles"),
    ("SST", "Pacific/Guadalcanal"),
    ("VST", "Asia/Ho_Chi_Minh"),
];

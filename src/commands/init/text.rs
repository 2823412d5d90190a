//! Lines that every draft has, whether or not a preset fits.

use crate::db::Database;
use crate::db::schema::{Kind, ServerInfo};

pub(super) fn timezone(
    placed_at: Option<Kind>,
    database: &Database,
    server: &ServerInfo,
) -> String {
    let is_needed = match placed_at {
        Some(Kind::Instant { .. }) => false,
        Some(kind) => {
            !kind.is_integer()
                && (kind != Kind::Decimal || database.capabilities().has_strict_types)
        }
        None => true,
    };
    let opening = match is_needed {
        true => {
            "DECIDE: the zone in which the shop writes its times, such as \"Asia/Shanghai\".\n# A wrong one closes orders hours early."
        }
        false => "Optional: the zone for the times that a close writes, and that reports show.\n#",
    };
    let (source, zone) = match database.jdbc_zone {
        Some(zone) => ("The JDBC URL's", zone.to_string()),
        None => ("The database server's own", server.zone.clone()),
    };
    let is_converted = matches!(placed_at, Some(Kind::Instant { .. }));
    let wall_time = match is_converted && database.capabilities().assumes_zone_of_instants {
        true => format!(
            "# The server takes a TIMESTAMP to be in its own zone, {}. If the shop writes in another,\n\
             # as Connector/J's serverTimezone makes it, set timezone to that one, and set\n\
             # placed_at_is_wall_time = true under [shop.orders].\n",
            server.zone
        ),
        false => String::new(),
    };
    format!("# {opening} {source} is:\n# timezone = {}\n{wall_time}", quoted(&zone))
}

/// The TOML string has no line break, so it is safe in a comment too.
pub(super) fn quoted(text: &str) -> String {
    crate::escape::json(text).unwrap_or_default()
}

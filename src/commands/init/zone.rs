//! What a draft says about `shop.timezone`.

use super::text::Text;
use crate::config::ZONE_QUESTION;
use crate::db::Database;
use crate::db::schema::{Kind, ServerInfo};

/// `seen` is what the shop's own writes have shown of its zone: where, and which offset.
pub(super) fn write(
    text: &mut Text,
    placed_at: Option<Kind>,
    database: &Database,
    server: &ServerInfo,
    seen: Option<(String, String)>,
) {
    let is_converted = matches!(placed_at, Some(Kind::Instant { .. }));
    let is_epoch = placed_at.is_some_and(|kind| {
        kind.is_integer() || (kind == Kind::Decimal && !database.capabilities().has_strict_types)
    });
    let (source, zone) = match (seen, database.jdbc_zone) {
        (Some((column, offset)), _) => (
            format!("Name it in full if it has daylight saving. The cancel wrote {column} in"),
            offset,
        ),
        (None, Some(zone)) => ("The JDBC URL's is".into(), zone.to_string()),
        (None, None) => ("The database server's own is".into(), server.zone.clone()),
    };
    if is_converted || is_epoch {
        text.note(&format!(
            "Optional: the zone for the times that a close writes, and that reports show. {source}:"
        ));
    } else {
        let question = ZONE_QUESTION.trim_start_matches("DECIDE: ");
        text.decide(&format!(
            "{question}, such as \"Asia/Shanghai\". A wrong one closes orders hours early."
        ));
        text.note(&format!("{source}:"));
    }
    text.guess("timezone", &zone);
    if is_converted && database.capabilities().assumes_zone_of_instants {
        text.note(&format!(
            "The server takes a TIMESTAMP to be in its own zone, {}. If the shop writes in another, as Connector/J's \
             serverTimezone makes it, set timezone to that one, and set placed_at_is_wall_time = true under [shop.orders].",
            server.zone
        ));
    }
}

//! `placed_at` or `due_at`: how its times are compared, read and written.
//!
//! The column is compared with a constant in its own encoding, so that an index serves, and so
//! that the server needs no table of time zones.

use chrono::{DateTime, NaiveDateTime, SubsecRound, Utc};

use super::field::{self, Field};
use super::mapping::{self, EpochUnit};
use crate::db::schema::{Kind, ServerInfo, Table};
use crate::db::sql::{Param, Sql, sql};
use crate::db::{Connection, Error, Fragment, Now, Result, text_time};
use crate::zone::{WrittenTime, Zone};

/// A time before 1980 counts as no date, since it is a zero date or seconds taken for milliseconds.
pub(super) const EARLIEST: DateTime<Utc> = DateTime::from_timestamp_nanos(315_532_800_000_000_000);
const UNIT_KEY: &str = "shop.orders.placed_at_unit";

enum Encoding {
    Wall {
        zone: Zone,
        has_fraction: bool,
    },
    Instant {
        has_fraction: bool,
    },
    Epoch(EpochUnit),
    /// SQLite's ISO 8601 text. Each value has an offset, or is in the shop's zone.
    Text {
        zone: Option<Zone>,
        format: String,
        /// The value that was sampled has one.
        has_offset: bool,
    },
}

pub(super) struct TimeColumn {
    pub field: Field,
    encoding: Encoding,
}

impl TimeColumn {
    pub async fn resolve(
        connection: &mut Connection,
        table: &Sql,
        (key, field): (&str, Field),
        mapping: &mapping::OrdersMapping,
        server: &ServerInfo,
    ) -> Result<Self> {
        let (zone, name, of) = (connection.database().settings.zone, &field.name, &field.of.name);
        let needs_zone = || {
            let problem = format!(
                "is needed, as {name} holds times without a zone, and a guess could close orders \
                 hours early; set it to the zone in which the shop writes them (the database \
                 server's own is {:?})",
                server.zone
            );
            Error::mismatch("shop.timezone", problem)
        };
        let is_number = field.of.kind.is_number();
        let keeps_times_as_text = !connection.database().capabilities().has_strict_types;
        let is_wall_time = mapping.placed_at_is_wall_time == Some(true);
        let encoding = match (field.of.kind, mapping.placed_at_unit) {
            _ if is_number && is_wall_time => {
                let problem = format!("is for a time column, but {name} is a {of}; remove it");
                return Err(Error::mismatch("shop.orders.placed_at_is_wall_time", problem));
            }
            (_, Some(unit)) if is_number => Encoding::Epoch(unit),
            (_, Some(_)) => {
                let problem = format!("is for epoch numbers, but {name} is a {of}; remove it");
                return Err(Error::mismatch(UNIT_KEY, problem));
            }
            _ if is_number => {
                let fix = "write \"seconds\" or \"milliseconds\"";
                return Err(Error::mismatch(
                    UNIT_KEY,
                    format!("is needed, as {name} is a number; {fix}"),
                ));
            }
            (Kind::WallTime { has_fraction }, _) => {
                Encoding::Wall { zone: zone.ok_or_else(needs_zone)?, has_fraction }
            }
            (Kind::Instant { has_fraction }, _) if is_wall_time => {
                Encoding::Wall { zone: zone.ok_or_else(needs_zone)?, has_fraction }
            }
            (Kind::Instant { has_fraction }, _) => Encoding::Instant { has_fraction },
            (Kind::Text, _) if keeps_times_as_text => {
                let sample = text_time::sample(connection, table, &field.sql).await?;
                let has_offset =
                    matches!(WrittenTime::parse(&sample), Some(WrittenTime::Instant(_)));
                if !has_offset && zone.is_none() {
                    return Err(needs_zone());
                }
                Encoding::Text {
                    zone,
                    format: text_time::format_like(&sample, has_offset),
                    has_offset,
                }
            }
            _ => {
                let problem = format!(
                    "{name} is a {of}, which cannot tell an order's age; name a column with a \
                     date and a time, or an epoch number"
                );
                return Err(Error::mismatch(key, problem));
            }
        };
        Ok(Self { field, encoding })
    }

    /// Resolves `due_at`. The keys about `placed_at` apply to it where they fit its type.
    pub async fn deadline(
        &self,
        connection: &mut Connection,
        table: &Table,
        source: &Fragment,
        mapping: &mapping::OrdersMapping,
        server: &ServerInfo,
    ) -> Result<Self> {
        let mut field = field::value(connection, table, source, self.field.of.clone()).await?;
        let capabilities = connection.database().capabilities();
        let mut inputs = table.columns.iter().filter(|column| source.mentions(&column.name));
        let is_wall = |kind| matches!(kind, Kind::WallTime { .. });
        if field.of.name == "date" {
            let problem = format!(
                "{} has no time of day; write an expression that adds one, such as the end of that day",
                field.name
            );
            return Err(Error::mismatch(&source.key, problem));
        } else if capabilities.assumes_zone_of_instants
            && is_wall(field.of.kind)
            && self.is_instant()
            && !inputs.any(|column| is_wall(column.of.kind))
        {
            // MySQL's sum of a TIMESTAMP and an interval is a DATETIME in the session's offset.
            field.of.kind = Kind::Instant { has_fraction: true };
        }
        let mut mapping = mapping.clone();
        match (field.of.kind.is_number(), mapping.placed_at_unit) {
            (true, None) => {
                let problem = format!(
                    "{} is a number, but placed_at is no epoch; write an expression that gives a time",
                    field.name
                );
                return Err(Error::mismatch(&source.key, problem));
            }
            (true, Some(_)) => {}
            (false, _) => mapping.placed_at_unit = None,
        }
        let quoted = field::quoted(connection, table);
        let mut deadline =
            Self::resolve(connection, &quoted, (&source.key, field), &mapping, server).await?;
        if let Encoding::Text { zone, .. } = &mut deadline.encoding
            && !is_utc(*zone)
            && self.is_formatted_in_utc(connection, table, source).await?
        {
            let has_offset =
                |token: &&str| ["Z'", "+00:00'"].iter().any(|end| token.ends_with(end));
            if !source.normalized().iter().any(has_offset) {
                let problem = "gives a time in UTC as text that does not say so, and would be misread; write strftime('%FT%TZ', …) in place of datetime(…) or any other format";
                return Err(Error::mismatch(&source.key, problem));
            }
            // Another branch of the expression may still drop the offset, and its value is then no time.
            *zone = None;
        }
        Ok(deadline)
    }

    /// Whether `source` has SQLite format an epoch or a time with an offset, which it does in UTC.
    async fn is_formatted_in_utc(
        &self,
        connection: &mut Connection,
        table: &Table,
        source: &Fragment,
    ) -> Result<bool> {
        if !["datetime", "strftime"].iter().any(|function| source.mentions(function)) {
            return Ok(false);
        }
        let (quoted, mut has_wall_time) = (field::quoted(connection, table), false);
        for column in table.columns.iter().filter(|column| source.mentions(&column.name)) {
            let input = Field::new(connection.dialect(), &quoted, &column.name, column.of.clone());
            match WrittenTime::parse(&text_time::sample(connection, &quoted, &input.sql).await?) {
                Some(WrittenTime::Instant(_)) => return Ok(true),
                time => has_wall_time |= time.is_some(),
            }
        }
        // A column that has no time yet is taken to be written like this one.
        let is_wall_text = matches!(self.encoding, Encoding::Text { has_offset: false, .. });
        Ok(!has_wall_time && (!is_wall_text || source.mentions("'unixepoch'")))
    }

    /// True only where the time is surely before `instant`.
    pub fn is_before(&self, instant: DateTime<Utc>, now: Now) -> Sql {
        self.compare(sql!("<"), instant, now, text_time::is_before)
    }

    /// The opposite of [`Self::is_before`], in a form that an index serves.
    pub fn is_since(&self, instant: DateTime<Utc>, now: Now) -> Sql {
        self.compare(sql!(">="), instant, now, text_time::is_since)
    }

    fn compare(
        &self,
        operator: Sql,
        instant: DateTime<Utc>,
        now: Now,
        as_text: fn(&Sql, DateTime<Utc>, Option<Zone>) -> Sql,
    ) -> Sql {
        let column = &self.field.sql;
        let bound = match &self.encoding {
            Encoding::Wall { zone, .. } => {
                sql!("{wall}", wall = Param::Wall(zone.wall_cutoff(instant)))
            }
            Encoding::Instant { .. } => {
                self.field.dialect.instant(instant.with_timezone(now.offset()))
            }
            Encoding::Epoch(unit) => sql!("{number}", number = epoch(instant, *unit)),
            Encoding::Text { zone, .. } => return as_text(column, instant, *zone),
        };
        sql!("{column} {operator} {bound}", column, operator, bound)
    }

    /// Whether the server converts the column's times, so that `shop.timezone` does not move them.
    pub fn is_instant(&self) -> bool {
        matches!(self.encoding, Encoding::Instant { .. })
    }

    /// False for text that is no time.
    pub fn is_readable(&self) -> Sql {
        match self.encoding {
            Encoding::Text { .. } => {
                sql!("{time} IS NOT NULL", time = text_time::epoch_millis(&self.field.sql))
            }
            _ => sql!("1 = 1"),
        }
    }

    /// The text that [`Self::read`] takes. It is NULL for a value that no comparison takes for a time.
    pub fn text(&self) -> Sql {
        let (text, column) = (self.field.text(), &self.field.sql);
        match self.encoding {
            Encoding::Text { .. } => sql!(
                "CASE WHEN {is_readable} THEN {text} END",
                is_readable = self.is_readable(),
                text
            ),
            // SQLite puts all text after all numbers.
            Encoding::Epoch(_) => sql!(
                "CASE WHEN {column} < {most} THEN {text} END",
                column,
                most = Sql::raw(i64::MAX.to_string()),
                text
            ),
            _ => text,
        }
    }

    pub fn written(&self, now: Now) -> Sql {
        // A column without a fraction would round it up, into the future.
        let cut = |has_fraction| if has_fraction { now } else { now.trunc_subsecs(0) };
        let value = match &self.encoding {
            Encoding::Wall { has_fraction, .. } => Param::Wall(cut(*has_fraction).naive_local()),
            Encoding::Instant { has_fraction } => Param::Instant(cut(*has_fraction)),
            Encoding::Epoch(unit) => epoch(now.to_utc(), *unit),
            Encoding::Text { format, .. } => {
                let now = if format.ends_with('Z') { now.to_utc().fixed_offset() } else { now };
                Param::Text(Some(now.format(format).to_string()))
            }
        };
        sql!("{value}", value)
    }

    /// The instant that the column's text means.
    pub fn read(&self, text: &str, now: Now) -> Option<DateTime<Utc>> {
        self.decode(text, now).filter(|time| *time >= EARLIEST)
    }

    fn decode(&self, text: &str, now: Now) -> Option<DateTime<Utc>> {
        let zone = match &self.encoding {
            Encoding::Epoch(unit) => {
                let whole = text.split('.').next()?.parse().ok()?;
                return match unit {
                    EpochUnit::Seconds => DateTime::from_timestamp(whole, 0),
                    EpochUnit::Milliseconds => DateTime::from_timestamp_millis(whole),
                };
            }
            // PostgreSQL adds the session's offset to a `timestamptz`, which means nothing here.
            Encoding::Wall { zone, .. } => {
                let (wall, _) = NaiveDateTime::parse_and_remainder(text, "%F %T%.f").ok()?;
                return zone.latest_instant(wall);
            }
            Encoding::Instant { .. } => Some(Zone::Fixed(*now.offset())),
            Encoding::Text { zone, .. } => *zone,
        };
        match WrittenTime::parse(text)? {
            WrittenTime::Instant(instant) => Some(instant),
            wall @ WrittenTime::Wall(_) => wall.instant(zone?),
        }
    }
}

pub(super) fn epoch(instant: DateTime<Utc>, unit: EpochUnit) -> Param {
    Param::Int(Some(match unit {
        EpochUnit::Seconds => instant.timestamp(),
        EpochUnit::Milliseconds => instant.timestamp_millis(),
    }))
}

fn is_utc(zone: Option<Zone>) -> bool {
    zone.is_none_or(|zone| ["UTC", "Etc/UTC", "+00:00"].contains(&zone.to_string().as_str()))
}

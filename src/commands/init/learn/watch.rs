//! Waits for the cancel, and puts together what it shows.

use std::time::{Duration, Instant};

use tracing::{info, warn};

use super::entries::Stock;
use super::evidence::{Clock, Evidence};
use super::order::{self, Candidate};
use super::refunds::Refunds;
use super::snapshot::{self, Changes, Snapshot};
use super::sources::{self, Source};
use super::states::{self, Placed};
use super::ties::Ties;
use super::{fits, stock_text};
use crate::commands::init::schema::{ColumnId, Schema};
use crate::commands::init::text::{Text, listed};
use crate::commands::init::{names, zone};
use crate::db::schema::{Kind, ServerInfo};
use crate::db::{Connection, Database};
use crate::duration;
use crate::failure::Failure;

const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
/// It rests this many times as long as a look takes, so that it does not keep the server busy.
const REST: u32 = 3;

pub(crate) struct Lesson<'a> {
    pub number: &'a str,
    pub tables: &'a [String],
    pub settle: Duration,
}

/// What the evidence says if one candidate is the order.
struct Reading {
    order: Candidate,
    sources: Vec<Source>,
    rank: Rank,
}

/// The fields come in the order of their weight.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    has_ended: bool,
    has_changed: bool,
    likeness: u8,
    proves_stock: bool,
    may_have_stock: bool,
    has_named_state: bool,
}

/// Returns the mapping, and the column that dates an order. `named` is the table that `--orders` names.
pub(in crate::commands::init) async fn mapping(
    connection: &mut Connection,
    schema: &Schema,
    server: &ServerInfo,
    lesson: &Lesson<'_>,
    named: Option<usize>,
) -> Result<(Text, Option<ColumnId>), Failure> {
    snapshot::require_small(connection, schema).await?;
    let (snapshot, number) =
        (Snapshot::take(connection, schema).await?, lesson.number.trim().trim_start_matches('#'));
    let candidates = order::candidates(schema, &snapshot.rows, number, named);
    if candidates.is_empty() {
        let fix = "place an order in this copy of the shop, leave it unpaid, and give its number as the table has it, or its key";
        return Err(Failure::failed(format!(
            "no table with a unique key has one row whose number is {number:?}; {fix}"
        )));
    }
    let (rows, next) = (
        snapshot.rows.iter().map(Vec::len).sum::<usize>(),
        "now cancel this order in the shop's own admin page",
    );
    info!(event = "learning", order = number, tables = schema.tables.len(), rows, next);

    let (mut earlier, mut noticed) = (Vec::new(), None);
    loop {
        let (started, changes) = (Instant::now(), snapshot.changes(connection, schema).await?);
        let now = noticed.unwrap_or(connection.now().await?);
        let evidence = Evidence {
            schema,
            before: &snapshot.rows,
            changes: &changes,
            now,
            dialect: connection.dialect(),
        };
        let readings = readings(&evidence, &candidates, named.is_some());
        let mut pause = SHORTEST_PAUSE.max(started.elapsed() * REST);
        match (&readings[..], noticed) {
            ([best, others @ ..], Some(_)) if best.rank.has_ended => {
                let lesson = Conclusion {
                    evidence: &evidence,
                    snapshot: &snapshot,
                    best,
                    others,
                    is_named: named.is_some(),
                };
                return lesson.write(connection.database(), server);
            }
            ([best, ..], None) if best.rank.has_ended => {
                info!(
                    event = "cancel_seen",
                    order = number,
                    next =
                        format!("waiting {} for the shop to finish", duration::show(lesson.settle))
                );
                (noticed, pause) = (Some(now), lesson.settle);
            }
            ([best, ..], _)
                if best.rank.has_changed && !is_same(&earlier, &changes, best.order.table()) =>
            {
                let next = "that is not clearly a cancel, so it waits on; if it was one, run it again with --orders and another order";
                warn!(
                    event = "order_changed",
                    table = schema.tables[best.order.table()].name.to_string(),
                    next
                );
                noticed = None;
            }
            _ => noticed = None,
        }
        earlier = changes;
        tokio::time::sleep(pause).await;
    }
}

fn is_same(earlier: &[Changes], later: &[Changes], table: usize) -> bool {
    earlier.get(table) == later.get(table)
}

/// The likeliest comes first.
fn readings(evidence: &Evidence<'_>, candidates: &[Candidate], is_named: bool) -> Vec<Reading> {
    let read = |order: &Candidate| {
        let likeness = names::likeness_to_orders(&evidence.schema.tables[order.table()]);
        let (has_changed, has_named_state) =
            (!order.states(evidence).is_empty(), !order.named_states(evidence).is_empty());
        let is_deleted = order.is_deleted(evidence);
        if !(has_changed || is_deleted || is_named || likeness == 2) {
            return None;
        }
        let sources = sources::all(evidence, order);
        let stock = stock(evidence, &sources);
        let (proves_stock, may_have_stock) = (stock.is_proven(), !stock.entries.is_empty());
        let is_an_order = is_named || likeness > 0;
        let has_ended = (is_an_order && (has_named_state || is_deleted))
            || (has_changed && (may_have_stock || is_named))
            || proves_stock;
        let rank = Rank {
            has_ended,
            has_changed: has_changed || is_deleted,
            likeness,
            proves_stock,
            may_have_stock,
            has_named_state,
        };
        Some(Reading { order: *order, sources, rank })
    };
    if evidence.changes.iter().all(|changes| *changes == Changes::default()) {
        return Vec::new();
    }
    let mut readings = Vec::from_iter(candidates.iter().filter_map(read));
    readings.sort_by_key(|reading| std::cmp::Reverse(reading.rank));
    readings
}

fn stock<'a>(evidence: &Evidence<'_>, sources: &'a [Source]) -> Stock<'a> {
    let moves = fits::moves(evidence, &fits::owned_rows(sources));
    Stock::new(evidence, fits::all(evidence, sources, &moves), moves)
}

struct Conclusion<'a> {
    evidence: &'a Evidence<'a>,
    snapshot: &'a Snapshot,
    best: &'a Reading,
    others: &'a [Reading],
    is_named: bool,
}

impl Conclusion<'_> {
    fn write(
        &self,
        database: &Database,
        server: &ServerInfo,
    ) -> Result<(Text, Option<ColumnId>), Failure> {
        let (evidence, Reading { order, sources, .. }) = (self.evidence, self.best);
        if order.is_deleted(evidence) {
            let table = &evidence.schema.tables[order.table()].name;
            let fix =
                "lapsed closes an order by changing its row, so cancel one without deleting it";
            return Err(Failure::failed(format!("the order was deleted from {table}; {fix}")));
        }
        let (mut text, stock, placed) =
            (Text::default(), stock(evidence, sources), Placed::find(evidence, order));
        let clock = placed.as_ref().map(|placed| placed.clock);
        text.section("[shop]");
        text.note("Learnt from the cancel of one order. Other orders may need more, such as those of a flash sale or a bundle. Compare `lapsed rehearse` on one of those with the shop's own cancel.");
        for (table, error) in evidence.schema.tables.iter().zip(&self.snapshot.errors) {
            error.iter().for_each(|error| {
                text.note(&format!(
                    "{} could not be read, so a change there was not seen: {error}",
                    table.name
                ))
            });
        }
        let kind = placed.as_ref().map(|placed| match placed.clock {
            Clock::Epoch(_) => Kind::Integer,
            Clock::Time => evidence.schema.column(placed.column).of.kind,
        });
        zone::write(&mut text, kind, database, server, self.zone());
        Refunds { evidence, ties: Ties::new(evidence, order, sources), stock: &stock, clock }
            .write(&mut text);
        states::write(&mut text, evidence, order, placed.as_ref(), self.doubt());
        stock_text::write(&mut text, evidence, order, &stock, clock);
        text.decisions.iter().for_each(|question| warn!(event = "undecided", question));
        Ok((text, placed.map(|placed| placed.column)))
    }

    /// The column in which the cancel wrote a time without a zone, and that time's offset. The
    /// server may have dated an update or a new row, so those come last.
    fn zone(&self) -> Option<(String, String)> {
        let (evidence, schema) = (self.evidence, self.evidence.schema);
        let mut changes = evidence.changed(self.best.order.row);
        changes.sort_by_key(|change| names::is_update_time(&change.column.name));
        let date_of_new_row = |table: usize| {
            let column = schema.placing_time(table)?;
            Some((column, evidence.changes[table].inserted.first()?[column.1].as_deref()))
        };
        let times = changes.iter().map(|change| (change.id, change.new));
        times
            .chain(self.best.sources.iter().map(Source::table).filter_map(date_of_new_row))
            .filter(|(id, _)| !matches!(schema.column(*id).of.kind, Kind::Instant { .. }))
            .find_map(|(id, time)| {
                Some((evidence.full_name(id), evidence.offset(time)?.to_string()))
            })
    }

    fn doubt(&self) -> Option<String> {
        let rank = self.best.rank;
        let change = |reading: &Reading| {
            Vec::from_iter(
                reading.order.states(self.evidence).iter().map(|state| (state.old, state.new)),
            )
        };
        // A table for reports has a copy of each order's state.
        let is_mirror = |other: &Reading| {
            rank.likeness < 2 && other.rank.has_changed && change(other) == change(self.best)
        };
        let rivals = self.others.iter().filter(|other| other.rank == rank || is_mirror(other));
        let rivals = Vec::from_iter(
            rivals.map(|other| self.evidence.schema.tables[other.order.table()].name.to_string()),
        );
        match rivals.is_empty() {
            true if self.is_named || rank.likeness > 0 || rank.proves_stock => None,
            true => Some("see that this is the table of orders. If not, run --learn again with --orders TABLE.".into()),
            false => Some(format!("a row with this number changed in {} too. If the orders are there, run --learn again with --orders TABLE.", listed(rivals))),
        }
    }
}

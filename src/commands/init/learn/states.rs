//! Writes `[shop.orders]`.

use super::evidence::{Change, Clock, Evidence, is_binary, is_nothing};
use super::order::{Candidate, is_short};
use super::unpaid::Unpaid;
use crate::commands::init::schema::ColumnId;
use crate::commands::init::text::{Text, described, equals, listed};
use crate::commands::init::{draft, names};
use crate::commands::page::count;

const NO_DATE: &str =
    "no name says which column holds the time at which an order was placed. Set placed_at to it.";

/// The column that dates the order.
pub(super) struct Placed {
    pub column: ColumnId,
    pub clock: Clock,
    /// Why it may be the wrong one.
    doubt: Option<String>,
}

impl Placed {
    pub fn find(evidence: &Evidence<'_>, order: &Candidate) -> Option<Self> {
        let (schema, changed) = (evidence.schema, evidence.changed(order.row));
        let clock = |place: usize| {
            let value = evidence
                .value(order.row, place)
                .filter(|_| changed.iter().all(|change| change.id.1 != place))?;
            evidence.past_clock(value)
        };
        let named = names::placing_times(&schema.tables[order.table()]).into_iter();
        let named = named
            .filter_map(|column| schema.place(order.table(), &column.name))
            .find(|place| clock(*place).is_some());
        let is_time = |place: &usize| {
            clock(*place) == Some(Clock::Time)
                || (clock(*place).is_some()
                    && names::is_time(schema.column((order.table(), *place))))
        };
        let others =
            Vec::from_iter(schema.columns(order.table()).map(|(place, _)| place).filter(is_time));
        let place = named.or(others.first().copied())?;
        let is_clear = named.is_some()
            || (others.len() == 1
                && !names::is_update_time(&schema.column((order.table(), place)).name));
        let id = |place: usize| (order.table(), place);
        let checkout = others.iter().copied().find(|other| {
            let name = |place| &schema.column(id(place)).name;
            names::is_checkout_time(name(*other))
                && !names::has(name(place), &["placed", "ordered"])
                && *other != place
        });
        let doubt = match checkout {
            Some(_) => Some(format!(
                "{} may say when the cart was begun, and an order dated by that closes early. See which column says when it was placed.",
                schema.column(id(place)).name
            )),
            None => (!is_clear).then(|| NO_DATE.into()),
        };
        let place = checkout.unwrap_or(place);
        Some(Self { column: id(place), clock: clock(place)?, doubt })
    }
}

/// `doubt` says why this may not be the table of orders.
pub(super) fn write(
    text: &mut Text,
    evidence: &Evidence<'_>,
    order: &Candidate,
    placed: Option<&Placed>,
    doubt: Option<String>,
) {
    let (schema, table) = (evidence.schema, &evidence.schema.tables[order.table()]);
    text.section("[shop.orders]");
    doubt.iter().for_each(|doubt| text.decide(doubt));
    draft::shard_note(text, schema, order.table());
    text.key(doubt.is_none(), "table", &[table.name.to_string()]);
    text.fact("key", &table.columns[order.key].name);
    if order.number != order.key {
        text.fact("number", &table.columns[order.number].name);
    }
    if let Some(doubt) = placed.map_or(Some(NO_DATE), |placed| placed.doubt.as_deref()) {
        text.decide(doubt);
    }
    if let Some(Placed { column, clock, doubt }) = placed {
        text.key(doubt.is_none(), "placed_at", &[&schema.column(*column).name]);
        if let Clock::Epoch(unit) = clock {
            text.fact("placed_at_unit", unit);
        }
    }
    let is_deadline = |name: &str| {
        names::has(name, &["expire", "expiry", "expiration", "deadline", "due", "timeout"])
    };
    let deadline = schema.columns(order.table()).find(|(place, column)| {
        names::is_time(column)
            && is_deadline(&column.name)
            && !is_nothing(evidence.value(order.row, *place))
    });
    if let Some((_, column)) = deadline {
        text.note("If this is the order's own deadline, use it, and remove close.after.");
        text.guess("due_at", &column.name);
    }
    conditions(text, evidence, order, placed.map(|placed| placed.clock));
}

fn conditions(text: &mut Text, evidence: &Evidence<'_>, order: &Candidate, clock: Option<Clock>) {
    let states = order.states(evidence);
    if states.is_empty() {
        text.decide("the cancel changed no state in the order's own row. Set unpaid and close; the drafts of on_close show what it did change.");
        text.fact("unpaid", "");
        return text.fact("close", "");
    }
    let shown = |change: &Change<'_>, value| evidence.dialect.literal(value, &change.column.of);
    let seen = states.iter().map(|state| {
        format!(
            "{} went from {} to {}",
            described(state.column),
            shown(state, state.old),
            shown(state, state.new)
        )
    });
    text.note(&format!("Seen: {}.", listed(seen)));

    let Unpaid { tests, payment_tests, matching, differences, doubts } =
        Unpaid::new(evidence, order, &states);
    let differences = if differences.is_empty() {
        String::new()
    } else {
        format!(", and they differ in {}", listed(differences))
    };
    text.note(&format!(
        "{} matched this before the cancel{differences}. See in the dry run that none is paid.",
        count(matching, "order")
    ));
    doubts.iter().for_each(|doubt| text.decide(&format!("for `unpaid`: {doubt}")));
    text.key(doubts.is_empty(), "unpaid", &[tests.join(" AND ")]);

    let (mut close, mut left_out) = (Vec::new(), Vec::new());
    let erased = order.erased(evidence);
    for change in evidence
        .changed(order.row)
        .into_iter()
        .filter(|change| erased.iter().all(|other| other.id != change.id))
    {
        let is_state = states.iter().any(|state| state.id == change.id);
        // Any other new value may have been made from the order's old one.
        let is_word = is_short(&change)
            && (names::is_any_status(&change.column.name)
                || (is_nothing(change.old) && is_reason(&change)));
        let is_constant = is_word
            || is_nothing(change.new)
            || (is_binary(change.new)
                && !names::is_identifier(&change.column.name)
                && !names::has(&change.column.name, &["by"]));
        let value = match is_state {
            true => Some(shown(&change, change.new)),
            false => evidence.literal(change.column, change.new).filter(|_| is_constant),
        };
        let value = value.filter(|_| evidence.clock(change.new).is_none());
        match evidence
            .routine_assignment(&change, clock)
            .or(value.map(|value| format!("{} = {value}", evidence.name(change.id))))
        {
            Some(assignment) => close.push(assignment),
            None => left_out.push(&change.column.name),
        }
    }
    if !left_out.is_empty() {
        text.note(&format!(
            "The cancel also wrote {}, in a way that one order cannot show.",
            listed(left_out)
        ));
    }
    text.fact("close", &close.join(", "));
    let closed = states.iter().map(|state| match evidence.clock(state.new) {
        Some(Clock::Epoch(_)) => format!("{} > 0", evidence.name(state.id)),
        Some(Clock::Time) => format!("{} IS NOT NULL", evidence.name(state.id)),
        None => equals(evidence.dialect, state.column, state.new),
    });
    text.fact("closed", &Vec::from_iter(closed.chain(payment_tests)).join(" AND "));
}

fn is_reason(change: &Change<'_>) -> bool {
    names::has(&change.column.name, &["type", "reason", "cause"])
}

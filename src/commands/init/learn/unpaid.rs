//! The condition that means unpaid. A cancel shows the state that the order had, but not that paid
//! orders have another, so the other orders in that state are looked at too.

use std::collections::{BTreeSet, HashSet};

use super::evidence::{Change, Evidence, is_binary, is_nothing};
use super::order::Candidate;
use crate::commands::init::names;
use crate::commands::init::schema::ColumnId;
use crate::commands::init::text::{equals, listed};

const MOST_VALUES: usize = 8;

pub(super) struct Unpaid {
    pub tests: Vec<String>,
    /// Those of them that say that no money has come.
    pub payment_tests: Vec<String>,
    /// How many orders matched before the cancel.
    pub matching: usize,
    /// The columns about payment in which those orders differ.
    pub differences: Vec<String>,
    pub doubts: Vec<String>,
}

impl Unpaid {
    pub fn new(evidence: &Evidence<'_>, order: &Candidate, states: &[Change<'_>]) -> Self {
        let (schema, table) = (evidence.schema, order.table());
        let (own, changed) =
            (|column| evidence.value(order.row, column), evidence.changed(order.row));
        let unchanged = || {
            schema
                .columns(table)
                .filter(|(place, _)| changed.iter().all(|change| change.id.1 != *place))
        };
        let is_flag = |place, column| match names::is_time(column)
            || own(place).is_some_and(|value| value.contains('.'))
        {
            true => is_nothing(own(place)),
            false => {
                own(place).is_none_or(|value| value.len() <= 32)
                    && evidence.distinct((table, place)) <= MOST_VALUES
            }
        };
        let payment = unchanged()
            .filter(|(place, column)| names::is_payment_flag(column) && is_flag(*place, column));
        let payment = Vec::from_iter(payment.map(|(place, _)| place));
        let is_alive = |place| is_nothing(own(place)) || own(place) == Some("false");
        let deletion = unchanged()
            .filter(|(place, column)| names::is_deletion_flag(&column.name) && is_alive(*place));
        let columns = states.iter().map(|state| state.id.1).chain(payment.iter().copied());
        let columns = Vec::from_iter(columns.chain(deletion.map(|(place, _)| place)));

        let matches = |row: &usize| {
            columns.iter().all(|column| evidence.value((table, *row), *column) == own(*column))
        };
        let rows = Vec::from_iter((0..evidence.before[table].len()).filter(matches));
        let test = |column: &usize| {
            equals(evidence.dialect, schema.column((table, *column)), own(*column))
        };
        let mut unpaid = Self {
            tests: columns.iter().map(test).collect(),
            payment_tests: payment.iter().map(test).collect(),
            matching: rows.len(),
            differences: Vec::new(),
            doubts: Vec::from_iter(payments_elsewhere(evidence, order, &rows)),
        };
        let is_end_flag = |state: &Change<'_>| {
            !names::is_status(&state.column.name) && (is_binary(state.old) || is_nothing(state.old))
        };
        if payment.is_empty()
            && states.iter().all(is_end_flag)
            && states.iter().any(|state| names::is_about_ending(&state.column.name))
        {
            unpaid.doubts.push("the cancel only set a flag, which a paid order lacks too. Add what tells a paid order from an unpaid one.".into());
        }
        let has_known_names = states.iter().any(|state| names::is_about_ending(&state.column.name));
        for (place, column) in unchanged() {
            let values =
                BTreeSet::from_iter(rows.iter().map(|row| evidence.value((table, *row), place)));
            if !(2..=MOST_VALUES).contains(&values.len()) {
                continue;
            }
            let is_two_kinds = !has_known_names
                && values.iter().all(|value| is_binary(*value))
                && !names::is_identifier(&column.name);
            let is_about_payment = names::is_about_payment(&column.name)
                && !names::is_money(&column.name)
                && !names::is_time(column);
            if is_two_kinds {
                unpaid.doubts.push(format!(
                    "orders in this state differ in {}. If that says that one is paid, add it.",
                    column.name
                ));
            } else if is_about_payment
                && values.iter().flatten().any(|value| is_paid_on_delivery(value))
            {
                unpaid.doubts.push(format!("by {}, some orders in this state are paid on delivery, and must not close. Leave those out.", column.name));
            } else if names::is_status(&column.name)
                || (is_about_payment
                    && names::has(&column.name, &["method", "type", "way", "channel", "code"]))
            {
                unpaid.differences.push(column.name.clone());
            }
        }
        unpaid
    }
}

fn is_paid_on_delivery(value: &str) -> bool {
    names::has(value, &["cod", "cash", "cashondelivery", "delivery", "pickup"])
        || value.contains("货到")
}

/// A doubt, if a table of payments has something else for another order in the same state.
fn payments_elsewhere(
    evidence: &Evidence<'_>,
    order: &Candidate,
    rows: &[usize],
) -> Option<String> {
    let (schema, orders) = (evidence.schema, order.table());
    let is_about_payments = |table: &usize| {
        let name = &schema.tables[*table].name.table;
        *table != orders
            && (names::is_about_payment(name)
                || names::words(name)
                    .last()
                    .is_some_and(|last| last == "transaction" || last == "charge"))
    };
    let differs = |table: &usize| {
        let pairs = schema.columns(*table).flat_map(|(own, _)| {
            schema.columns(orders).map(move |(other, _)| ((*table, own), (orders, other)))
        });
        let is_link = |(own, other): &(ColumnId, ColumnId)| {
            ([order.key, order.number].contains(&other.1) && schema.is_linked(*own, *other))
                || (schema.key(*table) == Some(own.1) && schema.is_linked(*other, *own))
        };
        pairs.filter(is_link).any(|(own, other)| {
            let wanted = |row: &usize| evidence.value((orders, *row), other.1);
            HashSet::<_>::from_iter(
                rows.iter().take(500).map(|row| payment_states(evidence, own, wanted(row))),
            )
            .len()
                > 1
        })
    };
    let tables = Vec::from_iter((0..schema.tables.len()).filter(is_about_payments).filter(differs));
    let tables = tables.iter().map(|table| schema.tables[*table].name.to_string());
    (tables.len() > 0).then(|| {
        format!("other orders in this state have other payments in {}. If one of those is paid, add a NOT EXISTS that leaves it out.", listed(tables))
    })
}

/// What the payments whose `link` has this value say of their status and their method.
fn payment_states<'a>(
    evidence: &Evidence<'a>,
    link: ColumnId,
    wanted: Option<&str>,
) -> BTreeSet<Vec<Option<&'a str>>> {
    let tells = |name: &str| names::is_status(name) || names::has(name, &["method", "paid"]);
    let columns = Vec::from_iter(
        evidence
            .schema
            .columns(link.0)
            .filter(|(_, column)| tells(&column.name))
            .map(|(place, _)| place),
    );
    let rows =
        evidence.values(link).enumerate().filter(|(_, value)| value.is_some() && *value == wanted);
    rows.map(|(row, _)| {
        columns.iter().map(|column| evidence.value((link.0, row), *column)).collect()
    })
    .collect()
}

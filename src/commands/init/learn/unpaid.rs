//! The condition that means unpaid. A cancel shows the state that the order had, but not that paid
//! orders have another, so the other orders in that state are looked at too.

use std::collections::BTreeSet;

use super::evidence::{Change, Evidence, is_binary, is_nothing};
use super::order::Candidate;
use super::payments;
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
    /// The flags and the ways to pay in which those orders differ.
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
            doubts: Vec::from_iter(payments::doubt(evidence, order, &rows)),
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
        let is_paid = |value: Option<&str>| value.is_some_and(names::says_paid);
        if states.iter().any(|state| is_paid(state.new))
            || columns.iter().any(|column| is_paid(own(*column)))
        {
            unpaid.doubts.push(
                "this order seems to have been paid. Run --learn again, and cancel an unpaid one."
                    .into(),
            );
        }
        let has_known_names = states.iter().any(|state| names::is_about_ending(&state.column.name));
        let mut signs = Vec::new();
        for (place, column) in unchanged() {
            let values =
                BTreeSet::from_iter(rows.iter().map(|row| evidence.value((table, *row), place)));
            let is_about_payment = names::is_about_payment(&column.name)
                && !names::is_money(&column.name)
                && !names::is_time(column);
            let are_few = (2..=MOST_VALUES).contains(&values.len());
            if are_few
                && is_about_payment
                && values.iter().flatten().any(|value| is_paid_on_delivery(value))
            {
                unpaid.doubts.push(format!("by {}, some orders in this state are paid on delivery, and must not close. Leave those out.", column.name));
            } else if may_say_paid(evidence, (table, place), own(place), &values, has_known_names) {
                signs.push(&column.name);
            } else if are_few
                && (values.iter().all(|value| is_binary(*value))
                    || names::is_way_to_pay(&column.name))
            {
                unpaid.differences.push(column.name.clone());
            }
        }
        if !signs.is_empty() {
            unpaid.doubts.push(format!(
                "orders in this state differ in {}. If that says that one is paid, add it.",
                listed(signs)
            ));
        }
        unpaid
    }
}

/// Whether the column may tell paid orders from this one, whose value is `own`.
fn may_say_paid(
    evidence: &Evidence<'_>,
    id: ColumnId,
    own: Option<&str>,
    values: &BTreeSet<Option<&str>>,
    has_known_names: bool,
) -> bool {
    let (name, mut given) = (&evidence.schema.column(id).name, values.iter().flatten());

    // A payment leaves a time or a reference, which an unpaid order lacks.
    let may_be_reference = !has_known_names
        || names::is_about_payment(name)
        || names::has(name, &["transaction", "txn", "trade"]);
    let is_mark = given.any(|value| match evidence.past_clock(value) {
        Some(_) => !names::is_update_time(name),
        None => may_be_reference && !is_nothing(Some(value)) && !names::is_way_to_pay(name),
    });
    // Or it changes a code, whose name may be in any language.
    let may_be_state = values.iter().flatten().all(|value| is_code(value))
        && !names::describes_an_order(name)
        && evidence.schema.tables[id.0].unique_index(name).is_none()
        && evidence.schema.targets(id).is_empty();
    (is_nothing(own) && is_mark)
        || ((2..=MOST_VALUES).contains(&values.len()) && (names::is_status(name) || may_be_state))
}

/// A digit, or one word that is not written as a person's name is.
fn is_code(value: &str) -> bool {
    let is_word = value.chars().all(|c| c.is_alphabetic() || c == '_')
        && (value == value.to_lowercase() || value == value.to_uppercase());
    value.len() == 1 || is_word
}

fn is_paid_on_delivery(value: &str) -> bool {
    names::has(value, &["cod", "cash", "cashondelivery", "delivery", "pickup"])
        || value.contains("货到")
}

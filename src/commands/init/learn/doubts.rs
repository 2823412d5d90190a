//! Why one cancel does not prove a fit.

use std::collections::{BTreeSet, HashSet};

use rust_decimal::Decimal;

use super::evidence::{Evidence, number};
use super::fits::Fit;
use super::sources::Cell;
use crate::commands::init::names::{self, QuantityName};
use crate::commands::init::schema::Support;
use crate::commands::init::text::{equals, listed};

pub(super) const ANOTHER_ORDER: &str = "Run --learn again with another order, of two different products in different quantities above 1.";

/// `rivals` explain the same rows as well as `fit` does.
pub(super) fn of(evidence: &Evidence<'_>, fit: &Fit<'_>, rivals: &[&Fit<'_>]) -> Vec<String> {
    let rivals = rivals.iter().filter(|rival| !is_equivalent(evidence, fit, rival));
    let rivals = BTreeSet::from_iter(rivals.map(|rival| describe(evidence, rival)));
    let rivals = (!rivals.is_empty()).then(|| {
        let others = listed(rivals.iter().take(3));
        format!("the same rows are explained by {others}. {ANOTHER_ORDER} Their ids should all differ too.")
    });
    [
        chance(evidence, fit),
        rivals,
        uniqueness(evidence, fit),
        default_row(evidence, fit),
        zero_key(evidence, fit),
    ]
    .into_iter()
    .flatten()
    .collect()
}

/// The quantity and the links of a fit, in words.
fn describe(evidence: &Evidence<'_>, fit: &Fit<'_>) -> String {
    let name = |cell| evidence.full_name(fit.source.id(cell));
    let items = listed(fit.path.true_links().map(|(_, cell)| name(*cell)));
    format!(
        "{} (with {} as the order, and {items} as the item)",
        name(fit.quantity),
        name(fit.source.order.0)
    )
}

/// Rows that moved by different quantities are proof. One number alone needs the names to agree.
fn chance(evidence: &Evidence<'_>, fit: &Fit<'_>) -> Option<String> {
    let (source, column) = (fit.source, &evidence.schema.column(fit.column).name);
    let quantity = evidence.schema.column(source.id(fit.quantity));
    let is_one = |line: &usize| {
        number(quantity, source.value(evidence, fit.quantity, *line)) == Some(Decimal::ONE)
    };
    let is_named = names::is_stock(column)
        && fit.quantity_name(evidence) == QuantityName::Clear
        && fit.support() >= Support::Named;
    let cause = match () {
        () if fit.moved_lines.iter().all(is_one) => {
            "every quantity was 1, so it may count orders or lines, and not units".into()
        }
        () if fit.support() == Support::Contradicted => {
            format!(
                "its rows are found by {}, whose name or other values speak against that",
                describe(evidence, fit)
            )
        }
        () if fit.quantity_name(evidence) == QuantityName::SomethingElse => {
            format!("it moved by {}, which is not called a quantity", quantity.name)
        }
        () if !fit.has_several_amounts() && !is_named => {
            format!("only one number was seen, which may equal {} by chance", quantity.name)
        }
        () => return None,
    };
    Some(format!("{column} is ambiguous: {cause}. {ANOTHER_ORDER}"))
}

fn uniqueness(evidence: &Evidence<'_>, fit: &Fit<'_>) -> Option<String> {
    let path = &fit.path;
    let columns = listed(
        path.links.iter().map(|(column, _)| &evidence.schema.column((path.table, *column)).name),
    );
    let (rows, values) = (0..evidence.before[path.table].len(), |row| {
        Vec::from_iter(
            path.links.iter().map(|(column, _)| evidence.value((path.table, row), *column)),
        )
    });
    let are_repeated = || HashSet::<_>::from_iter(rows.clone().map(values)).len() < rows.len();
    (!path.is_unique).then(|| match path.finds_several() {
        true => format!("a line finds several rows by {columns}, and the shop moved only some. Add what tells them apart to the join."),
        false if are_repeated() => format!("other lines would find several rows by {columns}, and return their stock to each. Add what tells the rows apart to the join."),
        false => format!("a line found one row by {columns}, but no unique index says that it always does. If it can find several, add what tells them apart to the join."),
    })
}

/// The order may have been for a product's default variant, or from its default warehouse.
fn default_row(evidence: &Evidence<'_>, fit: &Fit<'_>) -> Option<String> {
    let mut columns = fit.cells().filter(|cell| cell.step > 0).map(|cell| fit.source.id(cell));
    let column = columns.find(|id| {
        names::has(
            &evidence.schema.column(*id).name,
            &["default", "main", "primary", "first", "preferred"],
        )
    })?;
    Some(format!(
        "the row was found by {}. Another order may take from another row.",
        evidence.full_name(column)
    ))
}

fn zero_key(evidence: &Evidence<'_>, fit: &Fit<'_>) -> Option<String> {
    let mut columns = fit.path.zeros.iter().map(|column| (fit.path.table, *column));
    let column = &evidence.schema.column(columns.find(|id| evidence.distinct(*id) > 1)?).name;
    Some(format!(
        "the rows that moved have {column} = 0, and others do not. See that this holds for every line."
    ))
}

/// The lines whose stock moved all have `value` in this column. It may say which table a line's
/// item is in, or how many units it holds.
pub(super) fn other_kind_of_line(
    evidence: &Evidence<'_>,
    fit: &Fit<'_>,
    column: usize,
    value: Option<&str>,
) -> Option<String> {
    let (id, stock) = ((fit.source.table(), column), &evidence.schema.tables[fit.path.table]);
    let own = evidence.schema.column(id);
    let names_the_table = |value| {
        names::words(value)
            .last()
            .is_some_and(|word| names::words(&stock.name.table).last() == Some(word))
    };
    let is_kind = names::has(&own.name, &["type", "kind", "pack", "factor", "multiplier"])
        || value.is_some_and(names_the_table);
    (is_kind && evidence.distinct(id) > 1).then(|| format!(
        "only lines with {} were seen. The others may take from another table, or in other units. If so, set a filter on the lines, and learn from one of those too.",
        equals(evidence.dialect, own, value)
    ))
}

/// It is a doubt about all the fits, if each is a count of stock or of sales that fell.
pub(super) fn nothing_returned<'a>(
    evidence: &Evidence<'_>,
    mut fits: impl Iterator<Item = &'a Fit<'a>>,
) -> Option<String> {
    let only_fell = fits.all(|fit| {
        let name = &evidence.schema.column(fit.column).name;
        !fit.is_raised() && names::is_stock(name) && !names::is_reserved_stock(name)
    });
    only_fell.then(|| "numbers only fell, and none is called a reservation. If a queue returns the stock later, run --learn again with --settle 2m. If the order was paid meanwhile, cancel another.".into())
}

/// Whether it makes no difference which of the two is used.
fn is_equivalent(evidence: &Evidence<'_>, one: &Fit<'_>, other: &Fit<'_>) -> bool {
    let table = one.source.table();
    // With few other rows, two columns may be equal by chance.
    let has_other_rows = evidence.before[table].len() >= 3 * one.source.lines().len();
    let is_same = |a: Cell, b: Cell| {
        let [a, b] = [one.source.id(a), other.source.id(b)];
        a == b
            || (a.0 == table
                && b.0 == table
                && has_other_rows
                && evidence.values(a).eq(evidence.values(b)))
    };
    let keys = |fit: &Fit<'_>| Vec::from_iter(fit.path.links.iter().map(|(column, _)| *column));
    let are_same_items = match keys(one) == keys(other) {
        true => {
            one.path.zeros == other.path.zeros
                && one
                    .path
                    .true_links()
                    .zip(other.path.true_links())
                    .all(|(a, b)| is_same(a.1, b.1))
        }
        // A line may name its row twice, by its id and by its code.
        false => one.path.support >= Support::Named,
    };
    table == other.source.table()
        && (one.source.support >= Support::Named
            || is_same(one.source.order.0, other.source.order.0))
        && is_same(one.quantity, other.quantity)
        && are_same_items
}

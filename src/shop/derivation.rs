//! Works out the SQL that takes a close back, where the close is plain enough to tell.

use crate::db::Fragment;

#[derive(Default)]
pub(super) struct DerivedStock {
    pub undo: Option<String>,
    pub available: Option<String>,
    /// `restore` adds the quantity to one column, and otherwise only writes the time. Anything else
    /// is a proposal, for a person to confirm.
    pub is_certain: bool,
}

pub(super) fn stock(restore: &Fragment) -> DerivedStock {
    let (mut changes, mut raised, mut lowered) = (Vec::new(), Vec::new(), 0);
    for (column, value) in assignments(restore) {
        let is_own = |name: &str| unquoted(name) == unquoted(&column);
        let undone = match value.normalized()[..] {
            [own, "+", "{quantity}"] | ["{quantity}", "+", own] if is_own(own) => {
                raised.push(column.clone());
                format!("{column} - {{quantity}}")
            }
            [own, "-", "{quantity}"] if is_own(own) => {
                lowered += 1;
                format!("{column} + {{quantity}}")
            }
            _ if is_the_time(&value) => value.on_one_line(),
            _ => return DerivedStock::default(),
        };
        changes.push(format!("{column} = {undone}"));
    }
    // A close leaves NULL stock as it is, and so does its undo.
    let has_enough = |column| format!("({column} >= {{quantity}} OR {column} IS NULL)");
    DerivedStock {
        undo: joined(changes, ", "),
        available: joined(raised.iter().map(has_enough).collect(), " AND "),
        is_certain: raised.len() == 1 && lowered == 0,
    }
}

/// Proposes `closed` from the constants that `close` sets.
pub(super) fn closed(close: &Fragment) -> Option<String> {
    let constants = assignments(close).into_iter().filter(|(_, value)| is_constant(value));
    joined(
        constants.map(|(column, value)| format!("{column} = {}", value.on_one_line())).collect(),
        " AND ",
    )
}

/// Proposes `undo` from the values that `unpaid` asks for.
pub(super) fn undo(close: &Fragment, unpaid: &Fragment) -> Option<String> {
    let conditions = unpaid.conjuncts();
    let mut has_status = false;
    let undo = |(column, value): (String, Fragment)| {
        let wanted = conditions.iter().find_map(|condition| wanted_value(condition, &column));
        has_status |= wanted.is_some();
        let dates_any_change =
            ["update", "modif"].iter().any(|word| unquoted(&column).contains(word));
        let value = match wanted {
            Some(wanted) => wanted,
            None if is_the_time(&value) && !dates_any_change => "NULL".into(),
            // A counter of versions goes on counting.
            None if is_the_time(&value) || value.normalized()[..] == [&*column, "+", "1"] => {
                value.on_one_line()
            }
            None => return None,
        };
        Some(format!("{column} = {value}"))
    };
    let changes = assignments(close).into_iter().map(undo).collect::<Option<_>>()?;
    joined(changes, ", ").filter(|_| has_status)
}

/// The one value of `column` for which this condition holds.
fn wanted_value(condition: &Fragment, column: &str) -> Option<String> {
    let words = condition.normalized();
    let (name, test) = words.split_first()?;
    if unquoted(name) != unquoted(column) {
        return None;
    }
    match test {
        ["=", value] => Some((*value).into()),
        _ => test.join(" ").eq_ignore_ascii_case("IS NULL").then(|| "NULL".into()),
    }
}

fn assignments(changes: &Fragment) -> Vec<(String, Fragment)> {
    let all = changes.spelled_assignments().unwrap_or_default();
    all.into_iter().map(|(column, value)| (column.on_one_line(), value)).collect()
}

fn is_the_time(value: &Fragment) -> bool {
    ["{now}", "now()", "current_timestamp"].contains(&&*value.normalized().concat().to_lowercase())
}

fn is_constant(value: &Fragment) -> bool {
    let text = value.on_one_line().to_lowercase();
    text.parse::<i64>().is_ok()
        || text.parse::<bool>().is_ok()
        || (text.starts_with('\'') && value.normalized().len() == 1)
}

fn unquoted(name: &str) -> String {
    name.trim_matches(['`', '"']).to_lowercase()
}

fn joined(parts: Vec<String>, separator: &str) -> Option<String> {
    (!parts.is_empty()).then(|| parts.join(separator))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::db::{Placeholder, Syntax};

    fn sql(text: &str) -> Fragment {
        Fragment::parse("key", text, Syntax::MySql, &[Placeholder::Now, Placeholder::Quantity])
            .unwrap()
    }

    #[test]
    fn only_a_plain_restore_is_certain() {
        for (restore, undo, is_certain) in [
            ("n = n + {quantity}", Some("n = n - {quantity}"), true),
            ("`N`={quantity}+n, at = {now}", Some("`N` = `N` - {quantity}, at = {now}"), true),
            (
                "n = n + {quantity}, sold = sold - {quantity}",
                Some("n = n - {quantity}, sold = sold + {quantity}"),
                false,
            ),
            ("held = held - {quantity}", Some("held = held + {quantity}"), false),
            ("n = n + {quantity}, in_stock = 1", None, false),
            ("n = n + {quantity} * 2", None, false),
        ] {
            let derived = stock(&sql(restore));
            assert_eq!(
                (derived.undo.as_deref(), derived.is_certain),
                (undo, is_certain),
                "{restore}"
            );
        }
    }

    #[test]
    fn an_undo_is_proposed_only_where_each_value_is_known() {
        for (close, unpaid, proposal) in [
            (
                "s = 0, closed = {now}, updated = NOW(), v = v + 1",
                "s = 10 AND d = 0",
                Some("s = 10, closed = NULL, updated = NOW(), v = v + 1"),
            ),
            ("s = 'a  b'", "`s` = 'c  d'", Some("s = 'c  d'")),
            ("ended = {now}", "ended is null", Some("ended = NULL")),
            ("s = 0, reason = 'late'", "s = 10", None),
            ("s = 0", "s IN (10, 11)", None),
            ("s = 0", "s = 10 OR s = 11", None),
            ("ended = {now}", "s = 10", None),
        ] {
            assert_eq!(undo(&sql(close), &sql(unpaid)).as_deref(), proposal, "{close}");
        }
        assert_eq!(closed(&sql("s = 'x', d = 1, at = {now}")).unwrap(), "s = 'x' AND d = 1");
    }
}

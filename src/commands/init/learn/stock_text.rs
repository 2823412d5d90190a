//! Writes `[shop.items]` and `[[shop.stock]]`.

use super::doubts::ANOTHER_ORDER;
use super::entries::{Entry, Stock};
use super::evidence::{Clock, Evidence};
use super::order::Candidate;
use super::sources::Cell;
use crate::commands::init::text::{Text, listed};
use crate::commands::page::count;

const NO_STOCK: &str = "no column moved by a line's quantity. If the shop returns no stock here, remove this section. If a queue \
    returns it later, run --learn again with --settle 2m. If it is in another database of this server, add --tables \"*,NAME.*\".";

/// The keys of `[shop.items]`, and the columns of those lines that find the stock row.
struct Lines {
    keys: Vec<(&'static str, String)>,
    item: Vec<String>,
}

/// `clock` is how `{now}` is written.
pub(super) fn write(
    text: &mut Text,
    evidence: &Evidence<'_>,
    order: &Candidate,
    stock: &Stock<'_>,
    clock: Option<Clock>,
) {
    let mut shared = None;
    for entry in &stock.entries {
        let (Lines { keys, item }, is_fact) =
            (lines(evidence, order, entry), entry.doubts.is_empty());
        let write_lines = |text: &mut Text, header| {
            text.section(header);
            keys.iter().for_each(|(key, value)| text.key(is_fact, key, &[value]));
        };
        if shared.is_none() {
            write_lines(text, "[shop.items]");
        }
        write_entry(text, evidence, entry, &item, clock);
        if *shared.get_or_insert_with(|| keys.clone()) != keys {
            write_lines(text, "[shop.stock.items]");
        }
    }
    for (column, moves) in &stock.unexplained {
        let amounts = listed(moves.values().take(5).map(|delta| format!("{delta:+}")));
        text.section("[[shop.stock]]");
        text.decide(&format!(
            "{} moved in {} (by {amounts}), and no line's quantity explains that. It may be stock in packs, the real \
             stock of which another table is a copy, or a row that a line names in a way that cannot be seen. Map it, or remove this section. If something else used the \
             shop meanwhile, run --learn again.",
            evidence.full_name(*column),
            count(moves.len(), "row"),
        ));
        text.guess("table", &evidence.schema.tables[column.0].name.to_string());
    }
    if stock.entries.is_empty() && stock.unexplained.is_empty() {
        text.section("[[shop.stock]]");
        text.decide(&format!("{NO_STOCK} Otherwise: {ANOTHER_ORDER}"));
    }
}

fn write_entry(
    text: &mut Text,
    evidence: &Evidence<'_>,
    entry: &Entry<'_>,
    item: &[String],
    clock: Option<Clock>,
) {
    let (schema, path, is_fact) = (evidence.schema, &entry.fit().path, entry.doubts.is_empty());
    let table = &schema.tables[path.table];
    text.section("[[shop.stock]]");
    let seen = entry.fits.iter().map(|fit| {
        let amounts = listed(fit.moves.values().take(5).map(|delta| format!("{delta:+}")));
        format!("{} moved by {amounts}", schema.column(fit.column).name)
    });
    text.note(&format!("Seen: {}.", Vec::from_iter(seen).join("; ")));
    entry.doubts.iter().for_each(|doubt| text.decide(&format!("in {}, {doubt}", table.name)));

    let key = match path.is_unique {
        true => path.links.iter().map(|(column, _)| *column).collect(),
        false => Vec::from_iter(schema.key(path.table)),
    };
    let mut restore = Vec::from_iter(entry.fits.iter().map(|fit| {
        format!(
            "{0} = {0} {1} {{quantity}}",
            evidence.name(fit.column),
            if fit.is_raised() { '+' } else { '-' }
        )
    }));
    for change in entry.rows().flat_map(|row| evidence.changed(row)) {
        let assignment = evidence.routine_assignment(&change, clock);
        restore.extend(assignment.filter(|assignment| !restore.contains(assignment)));
    }
    text.key(is_fact, "table", &[table.name.to_string()]);
    text.key(
        is_fact,
        "key",
        &Vec::from_iter(key.iter().map(|column| &table.columns[*column].name)),
    );
    text.key(is_fact, "item", item);
    text.key(is_fact, "restore", &[restore.join(", ")]);
    if !entry.stock_filter.is_empty() {
        text.note("Only rows like these were seen to take stock back.");
        text.key(is_fact, "filter", &[entry.stock_filter.join(" AND ")]);
    }
}

/// They are a table if that has all that is needed, and otherwise a query.
fn lines(evidence: &Evidence<'_>, order: &Candidate, entry: &Entry<'_>) -> Lines {
    let (schema, fit) = (evidence.schema, entry.fit());
    let (source, path, steps) = (fit.source, &fit.path, fit.source.steps_for(fit.cells()));
    let is_table = steps.len() == 1 && path.is_unique && path.zeros.is_empty();
    let alias = |step: usize| match step {
        0 => "line".to_owned(),
        _ if source.steps[step].table == order.table() => "o".into(),
        _ => format!("t{step}"),
    };
    let sql = |cell: Cell| format!("{}.{}", alias(cell.step), evidence.name(source.id(cell)));
    let (mut selected, mut names) = (Vec::new(), Vec::<String>::new());
    let mut select = |sql: String, own: &str| {
        let name = if names.iter().any(|known| known == own) && !is_table {
            format!("{own}_{}", names.len())
        } else {
            own.into()
        };
        let spelled = evidence.dialect.spell(&name);
        selected.push(if sql.ends_with(&format!(".{spelled}")) {
            sql
        } else {
            format!("{sql} AS {spelled}")
        });
        names.push(name.clone());
        name
    };
    let mut column = |cell: Cell| select(sql(cell), &schema.column(source.id(cell)).name);
    let mut keys = vec![("order", column(source.order.0))];
    keys.extend(
        (source.order.1 != order.key)
            .then(|| ("references", schema.column((order.table(), source.order.1)).name.clone())),
    );
    keys.push(("quantity", column(fit.quantity)));
    let item = match schema.key(path.table).filter(|_| !path.is_unique) {
        Some(key) => {
            vec![select(format!("stock.{}", evidence.name((path.table, key))), "stock_key")]
        }
        None => {
            Vec::from_iter(path.links.iter().map(|(key, cell)| match path.zeros.contains(key) {
                true => select("0".into(), &schema.column((path.table, *key)).name),
                false => select(sql(*cell), &schema.column(source.id(*cell)).name),
            }))
        }
    };
    let filter = Vec::from_iter(
        entry
            .lines_filter
            .iter()
            .map(|test| if is_table { test.clone() } else { format!("line.{test}") }),
    )
    .join(" AND ");
    if is_table {
        keys.insert(0, ("table", schema.tables[source.table()].name.to_string()));
        keys.extend((!filter.is_empty()).then_some(("filter", filter)));
        return Lines { keys, item };
    }

    let mut query =
        format!("SELECT {} FROM {} line", selected.join(", "), evidence.table_name(source.table()));
    for step in steps {
        let table = source.steps[step].table;
        let Some((column, to)) = source.steps[step].join else { continue };
        query += &format!(
            " JOIN {} {} ON {} = {}",
            evidence.table_name(table),
            alias(step),
            sql(Cell { step, column }),
            sql(to)
        );
    }
    if !path.is_unique {
        let on = path.links.iter().map(|(column, cell)| {
            format!("stock.{} = {}", evidence.name((path.table, *column)), sql(*cell))
        });
        query += &format!(
            " JOIN {} stock ON {}",
            evidence.table_name(path.table),
            Vec::from_iter(on).join(" AND ")
        );
    }
    keys.insert(
        0,
        ("query", if filter.is_empty() { query } else { format!("{query} WHERE {filter}") }),
    );
    Lines { keys, item }
}

//! What the databases spell differently. A dialect makes text; it does no I/O and decides nothing.

mod capabilities;
mod interface;
mod mysql;
mod postgres;
mod sqlite;

pub(crate) use self::capabilities::Capabilities;
pub(crate) use self::interface::{Dialect, IfBusy, SessionSettings, TransactionKind, Values};
pub(super) use self::interface::{SILENCE_LIMIT, Scope};
pub(super) use self::mysql::{MARIADB_ROLLING_BACK, MYSQL, flavor};
pub(super) use self::postgres::Postgres;
pub(super) use self::sqlite::Sqlite;

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::db::fragment::{Fragment, Placeholder};
    use crate::db::schema::ColumnType;
    use crate::db::sql::Sql;
    use crate::db::syntax::Syntax;

    const DIALECTS: [(&dyn Dialect, Syntax); 4] = [
        (&MYSQL, Syntax::MySql),
        (&mysql::MYSQL_5, Syntax::MySql),
        (&Postgres, Syntax::Postgres),
        (&Sqlite, Syntax::Sqlite),
    ];
    const NASTY: &str = r#"(\{now\}|--|/\*|[a'"`\\;()?$#\[\n é])+"#;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_quoted_name_is_one_token(name in NASTY) {
            for (dialect, syntax) in DIALECTS {
                let source = format!("{} IN ({{orders}})", dialect.quote(&name));
                let allowed = [Placeholder::Now, Placeholder::Orders];
                let read = Fragment::parse("key", &source, syntax, &allowed).unwrap();
                prop_assert!(read.uses(Placeholder::Orders) && !read.uses(Placeholder::Now));
                prop_assert_eq!(read.words().count(), 2);
            }
        }

        #[test]
        fn no_key_changes_a_statements_text(keys in prop::collection::vec(NASTY, 1..5)) {
            for (dialect, _) in DIALECTS {
                let text = |keys: Vec<&str>| {
                    let of = ColumnType::text();
                    let list = dialect.list(&of, &keys);
                    let both = Sql::join([list, dialect.values(&[(&of, keys)]).0], " ");
                    both.render("", |text, n, param| dialect.mark(text, n, param)).0
                };
                let harmless = vec!["x"; keys.len()];
                prop_assert_eq!(text(keys.iter().map(String::as_str).collect()), text(harmless));
            }
        }
    }
}

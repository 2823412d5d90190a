//! What a kind of database can do. Code outside `db` asks these, and never which database it is.

use crate::db::syntax::Syntax;

#[derive(Clone, Copy)]
pub(crate) struct Capabilities {
    /// Without row locks, a transaction holds the whole database, and others get in only by
    /// polling.
    pub has_row_locks: bool,
    /// Without a clock of its own, it reads this host's wall clock.
    pub has_own_clock: bool,
    /// Without strict types, any column can hold anything, and a time is kept as text or as a
    /// number.
    pub has_strict_types: bool,
    /// A comparison of text with a number converts the text, and only warns.
    pub coerces_comparisons: bool,
    /// An assignment in an UPDATE of one table sees the assignments before it.
    pub assigns_in_order: bool,
    /// Drivers send an instant without its offset, and the server assumes its own zone.
    pub assumes_zone_of_instants: bool,
    /// The catalog leaves out a table on which the user has no right.
    pub hides_tables_without_rights: bool,
}

impl Capabilities {
    pub(in crate::db) fn of(syntax: Syntax) -> Self {
        let (is_mysql, is_sqlite) = (syntax == Syntax::MySql, syntax == Syntax::Sqlite);
        Self {
            has_row_locks: !is_sqlite,
            has_own_clock: !is_sqlite,
            has_strict_types: !is_sqlite,
            coerces_comparisons: is_mysql,
            assigns_in_order: is_mysql,
            assumes_zone_of_instants: is_mysql,
            hides_tables_without_rights: is_mysql,
        }
    }
}

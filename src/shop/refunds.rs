//! `on_close` and `on_close_locks`: the operator's statements about a batch of orders.

use super::locking::lock_or_fail;
use super::moment::Moment;
use super::resolved::Shop;
use crate::db::sql::{Sql, sql};
use crate::db::{Connection, Fragment, Placeholder, Result};

const FEW_ROWS: u64 = 10;

/// Which rows a query of `on_close_locks` selects.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RefundRows {
    OfOrders,
    /// They are the same for every order, as a counter is.
    Common,
}

impl RefundRows {
    /// The common rows come last, since every checkout may be waiting for them.
    pub const IN_ORDER: [Self; 2] = [Self::OfOrders, Self::Common];

    fn of(query: &Fragment) -> Self {
        match query.names_orders() {
            true => Self::OfOrders,
            false => Self::Common,
        }
    }
}

impl Shop {
    pub fn has_refunds(&self) -> bool {
        !self.on_close.is_empty()
    }

    pub fn refunds_one_by_one(&self) -> bool {
        self.on_close.iter().chain(&self.on_close_locks).any(|sql| sql.uses(Placeholder::Order))
    }

    /// Fails as `Contended` if someone holds a row that the refunds will write.
    pub async fn lock_for_refunds(
        &self,
        connection: &mut Connection,
        rows: RefundRows,
        keys: &[&str],
        moment: &Moment,
    ) -> Result<()> {
        for query in self.on_close_locks.iter().filter(|query| RefundRows::of(query) == rows) {
            for rest in self.statements(&query.after_first_word(), keys, moment) {
                lock_or_fail(connection, &rest, query).await?;
            }
        }
        Ok(())
    }

    /// The keys of the `on_close_locks` that name no order, and select more than a few rows.
    pub async fn wide_common_locks(&self, connection: &mut Connection) -> Result<Vec<&str>> {
        let (moment, mut wide) = (self.moment(connection).await?, Vec::new());
        for query in
            self.on_close_locks.iter().filter(|query| RefundRows::of(query) == RefundRows::Common)
        {
            let beyond = sql!(
                "SELECT 1 FROM ({query}) lapsed_rows LIMIT 1 OFFSET {few}",
                query = moment.fill(query),
                few = FEW_ROWS
            );
            wide.extend(
                connection.optional_unless_refused(&beyond).await?.map(|_| query.key.as_str()),
            );
        }
        Ok(wide)
    }

    /// The statements of `on_close` that run before the stock returns, and those that run after.
    pub fn refunds(&self) -> (&[Fragment], &[Fragment]) {
        self.on_close.split_at(self.dependencies.refunds_before_stock)
    }

    /// Returns the number of rows that the statement matched.
    pub async fn refund(
        &self,
        connection: &mut Connection,
        statement: &Fragment,
        keys: &[&str],
        moment: &Moment,
    ) -> Result<u64> {
        let mut rows = 0;
        for filled in self.statements(statement, keys, moment) {
            rows += connection.write(&filled, statement).await?;
        }
        Ok(rows)
    }

    /// There is one for each order if the fragment has `{order}`, or else one for them all.
    fn statements(&self, fragment: &Fragment, keys: &[&str], moment: &Moment) -> Vec<Sql> {
        let at_once = if fragment.uses(Placeholder::Order) { 1 } else { keys.len().max(1) };
        keys.chunks(at_once).map(|keys| self.orders.fill(fragment, keys, moment)).collect()
    }
}

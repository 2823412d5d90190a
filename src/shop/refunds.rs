//! `on_close` and `on_close_locks`: the operator's statements about a batch of orders.

use super::moment::Moment;
use super::resolved::Shop;
use crate::db::dialect::IfBusy;
use crate::db::sql::{Sql, sql};
use crate::db::{Connection, Fragment, Placeholder, Result};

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
        keys: &[&str],
        moment: &Moment,
    ) -> Result<()> {
        let lock = connection.dialect().for_update(IfBusy::Fail);
        self.run_each(connection, &self.on_close_locks, &lock, keys, moment).await
    }

    pub async fn refund_before_stock(
        &self,
        connection: &mut Connection,
        keys: &[&str],
        moment: &Moment,
    ) -> Result<()> {
        let statements = &self.on_close[..self.dependencies.refunds_before_stock];
        self.run_each(connection, statements, &Sql::default(), keys, moment).await
    }

    pub async fn refund_after_stock(
        &self,
        connection: &mut Connection,
        keys: &[&str],
        moment: &Moment,
    ) -> Result<()> {
        let statements = &self.on_close[self.dependencies.refunds_before_stock..];
        self.run_each(connection, statements, &Sql::default(), keys, moment).await
    }

    async fn run_each(
        &self,
        connection: &mut Connection,
        statements: &[Fragment],
        ending: &Sql,
        keys: &[&str],
        moment: &Moment,
    ) -> Result<()> {
        for fragment in statements {
            let at_once = if fragment.uses(Placeholder::Order) { 1 } else { keys.len().max(1) };
            for keys in keys.chunks(at_once) {
                let statement = self.about_orders(connection, fragment, keys, moment);
                connection
                    .write(&sql!("{statement} {ending}", statement, ending), fragment)
                    .await?;
            }
        }
        Ok(())
    }

    pub(super) fn about_orders(
        &self,
        connection: &Connection,
        fragment: &Fragment,
        keys: &[&str],
        moment: &Moment,
    ) -> Sql {
        let (dialect, of) = (connection.dialect(), &self.orders.key.of);
        fragment.fill(|placeholder| match placeholder {
            Placeholder::Orders => dialect.list(of, keys),
            Placeholder::Order if fragment.starts_with("CALL") => dialect.argument(of, keys),
            Placeholder::Order => sql!("({key})", key = dialect.list(of, keys)),
            _ => moment.written.clone(),
        })
    }
}

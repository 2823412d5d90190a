//! Notices a column whose type has changed since the mapping was resolved.
//!
//! Keys are compared in their column's type, so a stale type finds the wrong rows, or none. Reading
//! a table in a transaction also keeps any schema change out until that ends.

use super::field::Field;
use super::lines::from_item;
use super::moment::Moment;
use super::resolved::Shop;
use crate::db::sql::{Sql, sql};
use crate::db::{Connection, Error, ErrorKind, Result};

impl Shop {
    pub async fn require_same_types(
        &self,
        connection: &mut Connection,
        moment: &Moment,
    ) -> Result<()> {
        let cause = match self.column_types(connection, moment).await {
            Ok(types) if types == self.types => return Ok(()),
            Ok(_) => "a column has another type".into(),
            Err(error) if error.is_transient() => return Err(error),
            Err(error) => error.to_string(),
        };
        let problem = format!(
            "the mapped tables have changed ({cause}); a replica reads them anew, and so does the \
             next `lapsed sweep`"
        );
        Err(Error::new(ErrorKind::Unavailable, problem))
    }

    /// Reads no row of any table. Without the LIMIT, MariaDB would scan each to find none.
    pub(super) async fn column_types(
        &self,
        connection: &mut Connection,
        moment: &Moment,
    ) -> Result<Vec<String>> {
        let orders = &self.orders;
        let mut fields = vec![&orders.key, &orders.number, &orders.placed.field];
        fields.extend(&orders.references);
        fields.extend(orders.deadline.iter().map(|deadline| &deadline.field));
        let mut sources = vec![(orders.quoted.clone(), fields)];
        sources.extend(
            self.stock
                .iter()
                .map(|stock| (stock.quoted.clone(), stock.key.fields.iter().collect())),
        );
        sources.extend(self.lines.iter().map(|lines| {
            let fields = [&lines.order, &lines.quantity]
                .into_iter()
                .chain(lines.items.iter().flat_map(|(_, item)| item));
            (from_item(&lines.source, orders, &[], moment), fields.collect())
        }));
        let joins = sources.iter().enumerate().map(|(place, (source, fields))| {
            let column = |(place, field): (usize, &&Field)| {
                sql!("{column} AS {name}", column = field.sql, name = numbered(place))
            };
            sql!(
                "LEFT JOIN (SELECT {columns} FROM {source} WHERE 1 = 0 LIMIT 0) {alias} ON 1 = 1",
                columns = Sql::join(fields.iter().enumerate().map(column), ", "),
                source,
                alias = numbered(place),
            )
        });
        let joins = Sql::join(joins, " ");
        connection.types(&sql!("SELECT * FROM (SELECT 1 AS one) one_row {joins}", joins)).await
    }
}

fn numbered(place: usize) -> Sql {
    Sql::raw(format!("lapsed_{place}"))
}

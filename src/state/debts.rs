//! `lapsed_debts`: stock that closed orders have yet to return. A debt is written in the transaction
//! that closes its orders.
//!
//! A row is never changed. Whoever sums or pays debts deletes them by their ids, and inserts what
//! is left under new ones. So of two who have read the same debt, only one can commit.

use std::collections::HashMap;

use chrono::{DateTime, TimeDelta, Utc};
use rust_decimal::Decimal;
use serde::Serialize;

use super::closure::{Closure, from_json};
use super::tables::{self, DEBTS};
use crate::db::row::{Row, unreadable};
use crate::db::schema::ColumnType;
use crate::db::sql::{Sql, sql};
use crate::db::{Connection, ErrorKind, Result, TransactionKind};

/// Rows in one statement.
const PAGE: usize = 256;

/// A stock entry, as the journal names it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct EntryName {
    pub table: String,
    pub entry: String,
}

/// What one stock row is owed.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Amount {
    pub key: String,
    pub quantity: Decimal,
    /// The number of the first order that owes it.
    pub order: String,
    /// When that order closed.
    pub since: DateTime<Utc>,
}

/// What tells another server that it has seen these amounts before.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PaymentId {
    pub payer: String,
    pub number: u64,
}

/// A debt without its amounts.
#[derive(Clone, Debug)]
pub(crate) struct DebtHead {
    pub id: String,
    pub to: EntryName,
    pub since: DateTime<Utc>,
    /// It is set before the debt is sent to another server. Its amounts are then never summed again.
    pub payment: Option<PaymentId>,
    /// Why the last try left it unpaid.
    pub error: Option<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Debt {
    pub head: DebtHead,
    /// Each key comes once.
    pub amounts: Vec<Amount>,
}

impl Debt {
    pub fn new(to: EntryName, amounts: Vec<Amount>) -> Self {
        let since = amounts.iter().map(|amount| amount.since).min().unwrap_or_default();
        let id = uuid::Uuid::new_v4().simple().to_string();
        Self { head: DebtHead { id, to, since, payment: None, error: None }, amounts }
    }

    /// A new debt for a part of this one.
    pub fn part(&self, amounts: Vec<Amount>) -> Self {
        let DebtHead { to, payment, error, .. } = self.head.clone();
        let Self { head, amounts } = Self::new(to, amounts);
        Self { head: DebtHead { payment, error, ..head }, amounts }
    }

    pub fn failed(mut self, error: &str) -> Self {
        self.head.error = Some(error.chars().filter(|c| *c != '\0').take(500).collect());
        self
    }

    fn amounts_json(&self) -> String {
        let rows = self.amounts.iter().map(|Amount { key, quantity, order, since }| {
            (key, quantity.to_string(), order, (*since - self.head.since).num_milliseconds())
        });
        serde_json::to_string(&Vec::from_iter(rows)).unwrap_or_default()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Replaced {
    Done,
    TakenByAnother,
}

/// All that is owed, for a report.
#[derive(Clone, Default, Serialize)]
pub(crate) struct Owed {
    /// The number of stock rows.
    pub rows: usize,
    pub oldest: Option<DateTime<Utc>>,
    /// Why the oldest of the debts that were tried is unpaid.
    pub error: Option<String>,
}

/// Since when each stock row is owed, by its table and its key.
#[derive(Default)]
pub(crate) struct OwedRows(HashMap<String, HashMap<String, DateTime<Utc>>>);

impl OwedRows {
    /// Whether some of this closure's stock has yet to return.
    pub fn include(&self, closure: &Closure) -> bool {
        closure.stock.iter().any(|row| {
            let since = self.0.get(&row.table).and_then(|rows| rows.get(&row.key));
            since.is_some_and(|since| *since <= closure.closed_at)
        })
    }

    fn add(&mut self, table: &str, amounts: Vec<Amount>) {
        let rows = self.0.entry(table.into()).or_default();
        for Amount { key, since, .. } in amounts {
            rows.entry(key).and_modify(|known| *known = since.min(*known)).or_insert(since);
        }
    }
}

/// The debts of one owner.
#[derive(Clone, Copy)]
pub(crate) struct Debts<'a>(pub &'a str);

impl Debts<'_> {
    pub async fn are_readable(connection: &mut Connection) -> Result<bool> {
        tables::is_readable(connection, DEBTS).await
    }

    pub async fn add(self, connection: &mut Connection, debts: &[Debt]) -> Result<()> {
        let debts = Vec::from_iter(debts.iter().filter(|debt| !debt.amounts.is_empty()));
        for debts in debts.chunks(PAGE) {
            let rows = debts.iter().map(|debt| {
                let DebtHead { id, to, since, payment, error } = &debt.head;
                sql!(
                    "({owner}, {id}, {table}, {entry}, {since}, {amounts}, {payer}, {number}, {error})",
                    owner = self.0,
                    id,
                    table = to.table,
                    entry = to.entry,
                    since,
                    amounts = debt.amounts_json(),
                    payer = payment.as_ref().map(|payment| payment.payer.clone()),
                    number = payment.as_ref().map_or(sql!("NULL"), |id| sql!("{n}", n = id.number)),
                    error,
                )
            });
            let insert = sql!(
                "INSERT INTO {prefix}lapsed_debts (orders_table, id, stock_table, entry, owed_since, \
                 amounts, payer, payment, error) VALUES {rows}",
                rows = Sql::join(rows, ", "),
            );
            connection.execute(&insert).await?;
        }
        Ok(())
    }

    /// Puts new debts in the place of these. The transaction must be rolled back unless that is done.
    pub async fn replace(
        self,
        connection: &mut Connection,
        ids: &[&str],
        new: &[Debt],
    ) -> Result<Replaced> {
        let (table, ours) =
            (sql!("{prefix}lapsed_debts"), sql!("orders_table = {owner}", owner = self.0));
        for ids in ids.chunks(PAGE) {
            let delete = connection.dialect().delete_by_key(&table, &sql!("id"), ids, &ours);
            match connection.execute(&delete).await {
                Ok(deleted) if deleted == ids.len() as u64 => {}
                Err(error) if error.kind != ErrorKind::Contended => return Err(error),
                _ => return Ok(Replaced::TakenByAnother),
            }
        }
        self.add(connection, new).await.map(|()| Replaced::Done)
    }

    /// As [`Self::replace`], in a transaction of its own.
    pub async fn swap(
        self,
        connection: &mut Connection,
        ids: &[&str],
        new: &[Debt],
    ) -> Result<Replaced> {
        connection.begin(TransactionKind::ShortWait).await?;
        let replaced = self.replace(connection, ids, new).await;
        if matches!(replaced, Ok(Replaced::Done)) {
            connection.commit().await?;
        }
        connection.rollback().await;
        replaced
    }

    /// Oldest first.
    pub async fn heads(self, connection: &mut Connection) -> Result<Vec<DebtHead>> {
        let query = sql!(
            "SELECT {columns} FROM {all} ORDER BY owed_since, id",
            columns = head_columns(),
            all = self.all()
        );
        connection.rows(&query).await?.iter_mut().map(read_head).collect()
    }

    /// Hands over those of these debts that are still there.
    pub async fn each_of(
        self,
        connection: &mut Connection,
        ids: &[&str],
        sink: &mut (dyn FnMut(Debt) + Send),
    ) -> Result<()> {
        for ids in ids.chunks(PAGE) {
            let chosen = connection.dialect().is_in(&sql!("id"), &ColumnType::text(), ids);
            self.each(connection, &chosen, sink).await?;
        }
        Ok(())
    }

    /// Hands over the debts that have been sent to another server, all as they are at one instant.
    pub async fn each_sent(
        self,
        connection: &mut Connection,
        sink: &mut (dyn FnMut(Debt) + Send),
    ) -> Result<()> {
        self.each(connection, &sql!("payment IS NOT NULL"), sink).await
    }

    pub async fn owed(self, connection: &mut Connection) -> Result<Owed> {
        let (mut rows, mut failed) = (OwedRows::default(), Vec::new());
        let mut add = |Debt { head, amounts }| {
            rows.add(&head.to.table, amounts);
            failed.extend(head.error.map(|error| (head.since, error)));
        };
        self.each(connection, &sql!("1 = 1"), &mut add).await?;
        Ok(Owed {
            rows: rows.0.values().map(HashMap::len).sum(),
            oldest: rows.0.values().flat_map(HashMap::values).min().copied(),
            error: failed.into_iter().min().map(|(_, error)| error),
        })
    }

    /// The rows that are owed for closes up to this time.
    pub async fn rows(self, connection: &mut Connection, until: DateTime<Utc>) -> Result<OwedRows> {
        let mut rows = OwedRows::default();
        let mut add = |Debt { head, amounts }| rows.add(&head.to.table, amounts);
        self.each(connection, &sql!("owed_since <= {until}", until), &mut add).await?;
        Ok(rows)
    }

    /// As [`Self::rows`], of the debts that a try has left unpaid. The others are many and are
    /// about to be paid, so of those it returns only the oldest close.
    pub async fn failed_rows(
        self,
        connection: &mut Connection,
        until: DateTime<Utc>,
    ) -> Result<(OwedRows, Option<DateTime<Utc>>)> {
        let query = sql!(
            "SELECT stock_table, owed_since, CASE WHEN error IS NOT NULL THEN amounts END \
             FROM {all} AND owed_since <= {until}",
            all = self.all(),
            until,
        );
        let (mut rows, mut untried) = (OwedRows::default(), Vec::new());
        for mut row in connection.rows(&query).await? {
            let (table, since) = (row.text(), row.instant()?);
            match row.optional() {
                Some(amounts) => rows.add(&table, read_amounts(&amounts, since)?),
                None => untried.push(since),
            }
        }
        Ok((rows, untried.into_iter().min()))
    }

    async fn each(
        self,
        connection: &mut Connection,
        condition: &Sql,
        sink: &mut (dyn FnMut(Debt) + Send),
    ) -> Result<()> {
        let query = sql!(
            "SELECT {columns}, amounts FROM {all} AND {condition}",
            columns = head_columns(),
            all = self.all(),
            condition,
        );
        let mut each = |mut row: Row| {
            let head = read_head(&mut row)?;
            sink(Debt { amounts: read_amounts(&row.text(), head.since)?, head });
            Ok(())
        };
        connection.stream(&query, &mut each).await.map(drop)
    }

    fn all(self) -> Sql {
        sql!("{prefix}lapsed_debts WHERE orders_table = {owner}", owner = self.0)
    }
}

fn head_columns() -> Sql {
    sql!("id, stock_table, entry, owed_since, payer, payment, error")
}

fn read_head(row: &mut Row) -> Result<DebtHead> {
    let (id, to) = (row.text(), EntryName { table: row.text(), entry: row.text() });
    let (since, payer, number) = (row.instant()?, row.optional(), row.parse());
    let payment =
        payer.map(|payer| number.map(|number| PaymentId { payer, number })).transpose()?;
    Ok(DebtHead { id, to, since, payment, error: row.optional() })
}

fn read_amounts(json: &str, oldest: DateTime<Utc>) -> Result<Vec<Amount>> {
    let amount = |(key, quantity, order, millis): (String, String, String, i64)| {
        let since =
            TimeDelta::try_milliseconds(millis).and_then(|by| oldest.checked_add_signed(by));
        let (quantity, since) = quantity.parse().ok().zip(since)?;
        Some(Amount { key, quantity, order, since })
    };
    let amounts = from_json::<Vec<_>>(json)?.into_iter().map(amount);
    amounts.collect::<Option<_>>().ok_or_else(|| unreadable(json))
}

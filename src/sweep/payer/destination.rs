//! Stock that is not beside the orders, and how a payment reaches it.

use std::collections::HashSet;

use super::redis::RedisStock;
use super::table::{Patience, Record, TablePayment};
use super::unpaid::{Cause, Unpaid};
use crate::db::{Connection, Database, Error, ErrorKind, Result};
use crate::lock;
use crate::shop::mapping::{EpochUnit, StockMapping};
use crate::shop::{Access, OtherTable};
use crate::state::debts::Debt;
use crate::state::payments::Receipts;

pub(crate) enum Destination {
    /// `unit` is that of the orders' times.
    Table {
        database: Database,
        mapping: Box<StockMapping>,
        unit: Option<EpochUnit>,
    },
    Redis(RedisStock),
}

impl Destination {
    /// Finds what would stop a payment. It creates nothing, and takes a missing table of receipts
    /// for one that a payment would create. Redis's errors all count as transient.
    pub async fn probe(&self) -> Result<Vec<Error>> {
        let (database, mapping, unit) = match self {
            Self::Table { database, mapping, unit } => (database, mapping, unit),
            Self::Redis(redis) => return redis.probe().await.map(|()| Vec::new()).map_err(away),
        };
        let connection = &mut Connection::new(database);
        let table = match OtherTable::resolve(connection, mapping, *unit).await {
            Err(fault) if !fault.is_transient() => return Ok(vec![naming(mapping, fault)]),
            table => table?,
        };
        let mut faults = table.probe(connection, Access::Write).await?;
        let rights = async {
            match Receipts::have_table(connection).await? {
                true => Receipts::require_rights(connection).await,
                false => Ok(()),
            }
        };
        match rights.await {
            Err(fault) if !fault.is_transient() => {
                let key = format!("{}.database", mapping.path);
                faults.push(fault.blaming(key, "restore lapsed_receipts as it was created"));
            }
            rights => rights?,
        }
        Ok(faults)
    }

    pub async fn lacks_receipts(&self) -> Result<bool> {
        let Some(database) = self.database() else { return Ok(false) };
        match Receipts::have_table(&mut Connection::new(database)).await {
            Err(error) if error.kind == ErrorKind::Denied => Ok(true),
            exists => Ok(!exists?),
        }
    }

    /// Creates the table of receipts, where the destination needs one and lacks it.
    pub async fn prepare(&self) -> Result<()> {
        let Self::Table { database, mapping, .. } = self else { return Ok(()) };
        let created = Receipts::create_table(&mut Connection::new(database)).await;
        created.map_err(|error| naming(mapping, error))
    }

    pub fn database(&self) -> Option<&Database> {
        match self {
            Self::Table { database, .. } => Some(database),
            Self::Redis(_) => None,
        }
    }

    /// Those of these items that would get stock. It writes nothing.
    pub async fn stocked(&self, items: &[&str]) -> Result<HashSet<String>> {
        match self {
            Self::Redis(redis) => redis.existing(items).await.map_err(away),
            Self::Table { database, mapping, unit } => {
                let connection = &mut Connection::new(&database.read_only());
                let table = OtherTable::resolve(connection, mapping, *unit).await?;
                let mut keys = table.keys_of(connection, items).await?;
                let wanted = Vec::from_iter(keys.values().map(String::as_str));
                let tracks = table.stock.look_up(connection, &wanted, &table.moment).await?;
                keys.retain(|_, key| tracks.get(key) == Some(&true));
                Ok(keys.into_keys().collect())
            }
        }
    }

    /// Sends numbered debts. After an outage, the rest are not tried.
    pub(super) async fn send(&self, debts: Vec<Debt>, patience: &mut Patience) -> Vec<Unpaid> {
        let (mut all, mut debts) = (Vec::<Unpaid>::new(), debts.into_iter());
        let outage = match self {
            Self::Redis(redis) => loop {
                let Some(debt) = debts.next() else { return all };
                let left = redis.pay(debt).await;
                // One node of a Cluster may be away alone.
                let is_away = !left.is_outdated && left.refusals.is_empty();
                let cause = left.cause.clone();
                all.push(left);
                if is_away {
                    break cause;
                }
            },
            Self::Table { database, mapping, unit } => {
                let connection = &mut Connection::new(database);
                let sent = async {
                    // The schema is read each time, since nothing else would notice a change of it.
                    let table = &OtherTable::resolve(connection, mapping, *unit).await?;
                    Receipts::create_table(connection).await?;
                    for debt in debts.by_ref() {
                        let (record, left) =
                            (Record::Receipts(table), Unpaid::new(debt, Cause::Busy));
                        let mut payment = TablePayment {
                            stock: &table.stock,
                            moment: &table.moment,
                            record,
                            left,
                        };
                        if let Err(error) = payment.pay(connection, patience).await {
                            all.push(Unpaid {
                                cause: Cause::Outage(error.to_string()),
                                ..payment.left
                            });
                            return Err(error);
                        }
                        all.push(payment.left);
                    }
                    Ok(())
                };
                let Err(error) = sent.await else { return all };
                Cause::Outage(naming(mapping, error).to_string())
            }
        };
        all.extend(debts.map(|debt| Unpaid::new(debt, outage.clone())));
        all
    }
}

fn away(error: lock::Error) -> Error {
    Error::new(ErrorKind::Unavailable, error)
}

/// The errors of a connection speak of `database.url`, which alone would mean the orders' own.
fn naming(mapping: &StockMapping, error: Error) -> Error {
    if error.to_string().starts_with(&mapping.path) { error } else { error.within(&mapping.path) }
}

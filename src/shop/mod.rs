//! The shop's own tables: a mapping that was checked against the database, and the statements
//! made from it. Nothing here begins or ends a transaction, except to ask for a plan.

mod advice;
mod atomicity;
mod dependencies;
mod drift;
mod field;
mod indexes;
mod lines;
mod locking;
pub(crate) mod mapping;
mod orders;
mod placed;
mod probe;
mod reach;
mod refunds;
pub(crate) mod sample;
mod stock;
mod survey;

pub(crate) use self::dependencies::{Assumptions, Dependencies, RefundLocks};
use self::lines::Lines;
pub(crate) use self::lines::{FoundLines, OrderLine};
pub(crate) use self::locking::{LockableRows, Queued};
use self::mapping::Mapping;
pub(crate) use self::orders::{Order, Orders};
pub(crate) use self::probe::Access;
use self::reach::Objects;
pub(crate) use self::stock::StockTable;
pub(crate) use self::survey::{ChangeSinceClose, OrderFacts, UnpaidTest};
use crate::db::sql::{Sql, sql};
use crate::db::{Connection, Error, Fragment, Now, Result, catalog};

pub(crate) struct Shop {
    /// The orders table as the database spells it. The `lapsed_*` rows belong to this name.
    pub name: String,
    pub orders: Orders,
    pub stock: Vec<StockTable>,
    pub dependencies: Dependencies,
    pub assumptions: Assumptions,
    lines: Option<Lines>,
    on_close: Vec<Fragment>,
    on_close_locks: Vec<Fragment>,
    objects: Objects,
    needs_xa: bool,
    /// The mapped columns' types when they were resolved, for a shop that is to be written.
    types: Vec<String>,
}

/// The database's present time, and `{now}` as the shop writes it.
pub(crate) struct Moment {
    pub now: Now,
    written: Sql,
}

impl Moment {
    /// The operator's SQL, where `{now}` is its only placeholder.
    fn fill(&self, fragment: &Fragment) -> Sql {
        fragment.fill(|_| self.written.clone())
    }

    fn condition(&self, fragment: Option<&Fragment>) -> Sql {
        match fragment {
            Some(fragment) => sql!("({condition})", condition = self.fill(fragment)),
            None => sql!("1 = 1"),
        }
    }
}

impl Shop {
    /// Finds the tables and columns, and has the server compile all the SQL that `access` needs.
    pub async fn attach(
        connection: &mut Connection,
        mapping: &Mapping,
        access: Access,
    ) -> Result<Self> {
        let mut shop = Self::resolve(connection, mapping).await?;
        if let Some(fault) = shop.probe(connection, access).await?.into_iter().next() {
            return Err(fault);
        }
        if access == Access::Write {
            let moment = shop.moment(connection).await?;
            shop.types = shop.column_types(connection, &moment).await?;
        }
        Ok(shop)
    }

    /// Finds the tables and columns.
    pub async fn resolve(connection: &mut Connection, mapping: &Mapping) -> Result<Self> {
        let server = catalog::server(connection).await?;
        if let Some(needed) = server.outdated() {
            let (product, version) = (server.product, server.version);
            let problem = format!("{product} {version} is too old; upgrade to {needed} or later");
            return Err(Error::mismatch("database.url", problem));
        }
        if mapping.is_sample && !catalog::exists(connection, &mapping.orders.table).await? {
            return Err(Error::mismatch(
                "shop",
                "no shop is mapped, and the sample shop's tables are missing; map yours with \
                 `lapsed init`, or create the sample with `lapsed migrate --sample-shop`",
            ));
        }
        let orders = Orders::resolve(connection, mapping, &server).await?;
        let mut stock = Vec::new();
        for table in &mapping.stock {
            stock.push(StockTable::resolve(connection, table).await?);
        }
        let lines = match &mapping.items {
            Some(items) => Some(Lines::resolve(connection, items, &orders, &stock).await?),
            None => None,
        };
        let objects = Objects::read(connection, mapping).await?;
        atomicity::require_transactions(connection, mapping, &objects).await?;
        let (dependencies, assumptions) = Dependencies::find(connection, mapping, &objects).await?;
        Ok(Self {
            name: orders.table.name.to_string(),
            orders,
            stock,
            lines,
            on_close: mapping.on_close.clone(),
            on_close_locks: mapping.on_close_locks.clone(),
            needs_xa: atomicity::needs_xa(connection, mapping, &objects).await?,
            dependencies,
            assumptions,
            objects,
            types: Vec::new(),
        })
    }

    /// The name alone, which is enough to pause a shop whose mapping no longer fits.
    pub async fn name(connection: &mut Connection, mapping: &Mapping) -> Result<String> {
        Ok(field::table(connection, "shop.orders.table", &mapping.orders.table)
            .await?
            .name
            .to_string())
    }

    pub async fn moment(&self, connection: &mut Connection) -> Result<Moment> {
        Ok(self.orders.moment(connection.now().await?))
    }
}

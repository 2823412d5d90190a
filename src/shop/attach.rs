//! Makes sure that a mapping is usable before anything is done with it.

use super::mapping::Mapping;
use super::probe::Access;
use super::reach::SharedObjects;
use super::resolved::Shop;
use crate::db::{Connection, Result};

impl Shop {
    /// Finds the tables and columns, and has the server compile all the SQL that `access` needs.
    pub async fn attach(
        connection: &mut Connection,
        mapping: &Mapping,
        access: Access,
        shared: SharedObjects<'_>,
    ) -> Result<Self> {
        let mut shop = Self::resolve(connection, mapping, shared).await?;
        if let Some(fault) = shop.probe(connection, access).await?.into_iter().next() {
            return Err(fault);
        }
        if access == Access::Write {
            let moment = shop.moment(connection).await?;
            shop.types = shop.column_types(connection, &moment).await?;
        }
        Ok(shop)
    }
}

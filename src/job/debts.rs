//! A job's stock elsewhere, and paying what it owes outside a sweep.

use std::time::Instant;

use super::definition::Job;
use crate::db::{Connection, Result};
use crate::shop::{Access, Shop};
use crate::state::debts::Debts;
use crate::state::tables::Needs;
use crate::sweep::{Payer, RETRY_TIME, Settlement};

impl Job {
    /// The tables that it needs. Its server may have it owe stock although its config does not say so.
    pub fn needs(&self, shop: &Shop) -> Needs {
        Needs { debts: self.config.needs.debts || shop.owes_any(), ..self.config.needs }
    }

    /// Fails if a destination does not fit the config. One that is away stops no close.
    pub(super) async fn prepare_destinations(&self) -> Result<()> {
        for destination in self.destinations.iter().filter(|one| one.database().is_some()) {
            let prepared = async {
                destination.probe().await?.into_iter().next().map_or(Ok(()), Err)?;
                destination.prepare().await
            };
            Box::pin(prepared)
                .await
                .or_else(|error| if error.is_transient() { Ok(()) } else { Err(error) })?;
        }
        Ok(())
    }

    /// It needs the rights of a sweep only if something is owed.
    pub async fn pay_debts(&self, connection: &mut Connection, owner: &str) -> Result<Settlement> {
        if !Debts::are_readable(connection).await?
            || Debts(owner).heads(connection).await?.is_empty()
        {
            return Ok(Settlement::default());
        }
        let objects = self.objects(self.built_at);
        let shop = Shop::attach(connection, &self.config.mapping, Access::Write, objects).await?;
        let (batch_size, started) = (self.config.sweep.batch_size, Instant::now());
        let payer =
            Payer::new(&shop, owner, &self.destinations, &self.stock_mutex, batch_size, &|| ());
        Box::pin(payer.settle(connection, || started.elapsed() < RETRY_TIME)).await
    }
}

//! Gives the debts to another server their payment's number, before they are sent.

use std::collections::HashSet;

use super::sums::{Total, ids};
use crate::db::{Connection, ErrorKind, Result, TransactionKind};
use crate::state::debts::{Debt, DebtHead, Debts, EntryName, Replaced};
use crate::state::payments;

const WAITING: &str = "an earlier payment to its stock row has not been confirmed";

/// Sums these debts, and returns them as numbered ones of `size` rows at most. The rows that are in
/// an unsettled payment wait, since a higher number would make the destination ignore that one.
///
/// It returns `None` if another process has taken one of the debts.
pub(super) async fn number(
    connection: &mut Connection,
    debts: Debts<'_>,
    to: &EntryName,
    heads: &[DebtHead],
    size: usize,
) -> Result<Option<Vec<Debt>>> {
    let mut total = Total::default();
    let wanted = Vec::from_iter(heads.iter().map(|head| head.id.as_str()));
    debts.each_of(connection, &wanted, &mut |debt| total.add(debt)).await?;
    connection.begin(TransactionKind::ShortWait).await?;
    let numbered = async {
        let (payment, mut unsettled) =
            (payments::next_id(connection, debts.0).await?, HashSet::new());
        let mut add = |debt: Debt| {
            let amounts = debt.amounts.into_iter().filter(|_| debt.head.to == *to);
            unsettled.extend(amounts.map(|amount| amount.key));
        };
        debts.each_sent(connection, &mut add).await?;
        let (waiting, free): (Vec<_>, Vec<_>) =
            total.take_amounts().into_iter().partition(|amount| unsettled.contains(&amount.key));
        if free.is_empty() && heads.iter().all(|head| head.error.is_some()) {
            return Ok(Some(Vec::new()));
        }
        let mut new =
            Vec::from_iter(free.chunks(size).map(|part| Debt::new(to.clone(), part.into())));
        new.iter_mut().for_each(|debt| debt.head.payment = Some(payment.clone()));
        let count = new.len();
        new.extend(
            waiting.chunks(size).map(|part| Debt::new(to.clone(), part.into()).failed(WAITING)),
        );
        if debts.replace(connection, &ids(&total.ids), &new).await? == Replaced::TakenByAnother {
            return Ok(None);
        }
        new.truncate(count);
        connection.commit().await.map(|()| Some(new))
    };
    let numbered = numbered.await;
    connection.rollback().await;
    match numbered {
        Err(error) if error.kind == ErrorKind::Contended => Ok(None),
        numbered => numbered,
    }
}

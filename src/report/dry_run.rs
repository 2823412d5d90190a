//! A dry run, written so that a person can check it against the shop's admin page.

use super::Report;
use super::text::{self, Page, count};
use crate::sweep::preview::Preview;

/// Of a longer list, this many are shown from each end.
const ENDS: usize = 25;

impl Report for Preview {
    fn write(&self, page: &mut Page) {
        page.line(format!(
            "Dry run: {} would close. Nothing was changed.",
            count(self.due, "order")
        ));
        if let Some(pause) = &self.paused {
            page.line(format!("Closing is paused {}", page.pause(pause)));
        }
        if self.journal_hidden {
            page.line(text::JOURNAL_HIDDEN);
        }
        if self.without_stock > 0 {
            page.line(format!(
                "{} of them would return no stock. If they should, correct [shop.items].",
                self.without_stock
            ));
        }
        if self.has_gate {
            page.line("The gate was not asked, and may keep some open.");
        }
        if self.has_refunds {
            page.line("shop.on_close would run for them too; what it changes is not shown.");
        }
        if self.due > 0 {
            page.heading("Orders, oldest first");
            let orders = self.orders.iter().map(|due| {
                let placed = due.placed_at.map(|placed| page.when(placed)).unwrap_or_default();
                [due.order.number.clone(), placed, text::stock(&due.stock)]
            });
            let orders = abridged(orders);
            page.table(["ORDER", "PLACED", "STOCK"], orders);
        }
        if !self.stock.is_empty() {
            page.heading("Stock that would return");
            let rows = self
                .stock
                .iter()
                .map(|row| [row.table.clone(), row.key.clone(), row.quantity.to_string()]);
            page.table(["TABLE", "KEY", "QUANTITY"], abridged(rows));
        }
        if !self.missing_products.is_empty() {
            page.heading("Products that no longer exist, and get nothing back");
            let rows = self
                .missing_products
                .iter()
                .map(|row| [row.order.clone(), row.table.clone(), row.key.clone()]);
            page.table(["ORDER", "TABLE", "KEY"], abridged(rows));
        }
        if !self.failures.is_empty() {
            page.heading("Orders that would fail");
            let rows =
                self.failures.iter().map(|failure| [failure.order.clone(), failure.error.clone()]);
            page.table(["ORDER", "ERROR"], abridged(rows));
        }
        if !self.reopened.is_empty() {
            page.heading("Orders that were reopened, and are left open");
            page.table(["ORDER"], abridged(self.reopened.iter().map(|number| [number.clone()])));
        }
        let lists = [
            self.due,
            self.stock.len(),
            self.missing_products.len(),
            self.failures.len(),
            self.reopened.len(),
        ];
        if lists.iter().any(|length| *length > 2 * ENDS) {
            page.heading("Add --json for the rows that are left out.");
        }
    }
}

fn abridged<const N: usize>(rows: impl Iterator<Item = [String; N]>) -> Vec<[String; N]> {
    let mut rows: Vec<_> = rows.collect();
    if let hidden @ 1.. = rows.len().saturating_sub(2 * ENDS) {
        let gap =
            std::array::from_fn(
                |n| if n == 0 { format!("({hidden} more)") } else { String::new() },
            );
        rows.splice(ENDS..ENDS + hidden, [gap]);
    }
    rows
}

//! Checks the books from the shop's rows and the buyers' receipts. It uses nothing of the product.

use std::collections::{BTreeMap, HashMap};

use super::buyers::Receipt;
use super::{LIMIT, PRODUCTS, STARTING_STOCK};
use crate::support::database::Engine;
use crate::support::session::Session;
use crate::support::shop::Shop;

/// Units by product.
type Units = BTreeMap<i64, i64>;

#[derive(Default)]
struct Order {
    status: String,
    lines: Units,
    /// Its age, in microseconds, at each change to closed.
    closed_at_ages: Vec<u128>,
    /// What each of its journal rows says was returned.
    journal: Vec<Units>,
}

/// Stocks the shop, and has the database itself note an order's age whenever it is closed.
pub fn prepare(shop: &Shop) {
    shop.lapsed("migrate").exits(0);
    shop.insert(
        "sample_products",
        (1..=PRODUCTS).map(|id| format!("{id}, 'product', {STARTING_STOCK}")),
    );
    shop.run("CREATE TABLE closings (order_id BIGINT, age BIGINT)");
    shop.run(match shop.engine {
        Engine::MySql => {
            "CREATE TRIGGER note AFTER UPDATE ON sample_orders FOR EACH ROW IF NEW.status = 'closed' THEN
               INSERT INTO closings VALUES (NEW.id, TIMESTAMPDIFF(MICROSECOND, OLD.placed_at, UTC_TIMESTAMP(6))); END IF"
        }
        _ => {
            "CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN
               INSERT INTO closings VALUES (NEW.id, extract(epoch FROM clock_timestamp() - OLD.placed_at) * 1000000); RETURN NULL; END';
             CREATE TRIGGER note AFTER UPDATE ON sample_orders FOR EACH ROW WHEN (NEW.status = 'closed') EXECUTE FUNCTION note()"
        }
    });
}

/// For a shop that has been quiet for longer than the limit.
pub fn violations(shop: &Shop, receipts: &[Receipt]) -> Vec<String> {
    let mut session = Session::open(&shop.url);
    let orders = read_orders(&mut session);
    let mut found = Vec::new();

    let mut units: Units = session
        .run("SELECT id, stock FROM sample_products")
        .iter()
        .map(|row| (number(&row[0]), number(&row[1])))
        .collect();
    for order in orders.values().filter(|order| ["unpaid", "paid"].contains(&order.status.as_str()))
    {
        order
            .lines
            .iter()
            .for_each(|(product, quantity)| *units.entry(*product).or_default() += quantity);
    }
    for (product, total) in units.into_iter().filter(|(_, total)| *total != STARTING_STOCK) {
        found.push(format!("product {product} does not balance: {:+}", total - STARTING_STOCK));
    }

    let unknown = Order::default();
    for Receipt { order: id, cart, confirmed, .. } in receipts {
        let Order { status, lines, .. } = orders.get(id).unwrap_or(&unknown);
        let mut bought = Units::new();
        cart.iter().for_each(|line| *bought.entry(line.product).or_default() += line.quantity);
        if *lines != bought {
            found.push(format!("order {id} has other lines than its buyer's cart"));
        }
        if let Some(confirmed) = confirmed.filter(|confirmed| confirmed != status) {
            found.push(format!("order {id} was {confirmed}, but is {status}"));
        }
    }

    for (id, Order { status, lines, closed_at_ages, journal }) in &orders {
        let expected = usize::from(status == "closed");
        let faults = [
            (status == "unpaid", "is still open".into()),
            (closed_at_ages.iter().any(|age| *age < LIMIT.as_micros()), "closed early".into()),
            (
                closed_at_ages.len() != expected,
                format!("is {status}, and was closed {} times", closed_at_ages.len()),
            ),
            (
                journal.len() != expected,
                format!("is {status}, and in the journal {} times", journal.len()),
            ),
            (
                journal.iter().any(|returned| returned != lines),
                "has other stock in the journal than in its lines".into(),
            ),
        ];
        found.extend(
            faults
                .into_iter()
                .filter(|(is_so, _)| *is_so)
                .map(|(_, fault)| format!("order {id} {fault}")),
        );
    }
    found
}

fn read_orders(session: &mut Session) -> HashMap<i64, Order> {
    let mut orders = HashMap::<i64, Order>::new();
    let mut read = |query: &str, note: fn(&mut Order, &[String])| {
        session
            .run(query)
            .iter()
            .for_each(|row| note(orders.entry(number(&row[0])).or_default(), &row[1..]));
    };
    read("SELECT id, status FROM sample_orders", |order, row| order.status.clone_from(&row[0]));
    read("SELECT order_id, product_id, quantity FROM sample_order_items", |order, row| {
        order.lines.insert(number(&row[0]), number(&row[1]));
    });
    read("SELECT order_id, age FROM closings", |order, row| {
        order.closed_at_ages.push(row[0].parse().unwrap_or(0))
    });
    read("SELECT order_key, stock FROM lapsed_closures", |order, row| {
        let stock: Vec<(String, String, i64)> = serde_json::from_str(&row[0]).unwrap();
        order.journal.push(
            stock.iter().map(|(_, product, quantity)| (number(product), *quantity)).collect(),
        );
    });
    orders
}

fn number(text: &str) -> i64 {
    text.parse().unwrap()
}

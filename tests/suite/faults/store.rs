//! The shop's tables and its own transactions, in plain SQL that shares nothing with the product.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex};

use crate::support::database::Engine;
use crate::support::session::Session;

/// Buyers buy the products up to this one, and are the members up to it. The others are quiet.
pub const BUSY: i64 = 40;
/// The products up to this one keep selling out.
pub const SCARCE: i64 = 4;
pub const ROWS: i64 = 240;
pub const PLENTY: i64 = 100_000_000;

/// Units by product.
pub type Units = BTreeMap<i64, i64>;

#[derive(Clone)]
pub struct Order {
    pub id: i64,
    pub member: i64,
    /// Its member spends these on it, and gets them back if it ends unpaid.
    pub points: i64,
    pub cart: Units,
}

#[derive(Clone)]
pub struct Store {
    pub engine: Engine,
    pub shards: i64,
    /// It follows a failover.
    pub url: Arc<Mutex<String>>,
    last_id: Arc<AtomicI64>,
}

impl Store {
    /// The database itself notes each change of an order, and each time that stock falls below zero.
    pub fn create(engine: Engine, admin_url: &str, url: &str, shards: i64) -> Self {
        let store =
            Self { engine, shards, url: Mutex::new(url.into()).into(), last_id: Arc::default() };
        let (mut session, now) = (Session::open(admin_url), store.now());
        let (time, serial) = (
            engine.pick("DATETIME(6)", "TIMESTAMP", ""),
            engine.pick("BIGINT AUTO_INCREMENT", "BIGSERIAL", ""),
        );
        let supply = |id| if id <= SCARCE { 20 } else { PLENTY };
        session.run(&format!(
            "CREATE TABLE products (id BIGINT PRIMARY KEY, stock BIGINT NOT NULL, supplied BIGINT NOT NULL);
             CREATE TABLE members (id BIGINT PRIMARY KEY, points BIGINT NOT NULL);
             CREATE TABLE changes (id {serial} PRIMARY KEY, order_id BIGINT, status VARCHAR(16), changed_at {time});
             CREATE TABLE shortages (id {serial} PRIMARY KEY, product_id BIGINT);
             INSERT INTO products VALUES {}; INSERT INTO members VALUES {}",
            values((1..=ROWS).map(|id| format!("{id}, {0}, {0}", supply(id)))),
            values((1..=ROWS).map(|id| format!("{id}, {PLENTY}"))),
        ));
        let trigger = |table: &str, condition: &str, insert: &str| {
            let head = format!("CREATE TRIGGER note_{table} AFTER UPDATE ON {table} FOR EACH ROW");
            match engine {
                Engine::MySql => format!("{head} IF {condition} THEN INSERT INTO {insert}; END IF"),
                _ => format!(
                    "CREATE FUNCTION note_{table}() RETURNS trigger LANGUAGE plpgsql
                       AS $$ BEGIN INSERT INTO {insert}; RETURN NULL; END $$;
                     {head} WHEN ({condition}) EXECUTE FUNCTION note_{table}()"
                ),
            }
        };
        session.run(&trigger(
            "products",
            "NEW.stock < 0",
            "shortages (product_id) VALUES (NEW.id)",
        ));
        for n in 0..shards {
            session.run(&format!(
                "CREATE TABLE orders_{n} (id BIGINT PRIMARY KEY, member_id BIGINT NOT NULL, points BIGINT NOT NULL,
                   status VARCHAR(16) NOT NULL, placed_at {time} NOT NULL);
                 CREATE INDEX orders_{n}_due ON orders_{n} (status, placed_at);
                 CREATE TABLE lines_{n} (order_id BIGINT, product_id BIGINT, quantity BIGINT NOT NULL,
                   PRIMARY KEY (order_id, product_id))"
            ));
            let change = format!(
                "changes (order_id, status, changed_at) VALUES (NEW.id, NEW.status, {now})"
            );
            session.run(&trigger(&format!("orders_{n}"), "TRUE", &change));
        }
        store
    }

    pub fn connect(&self) -> sqlx::Result<Session> {
        let url = self.url.lock().unwrap().clone();
        Session::try_open(&url)
    }

    pub fn now(&self) -> &'static str {
        self.engine.pick("UTC_TIMESTAMP(6)", "(clock_timestamp() AT TIME ZONE 'UTC')", "")
    }

    /// The SQL of a time in milliseconds.
    pub fn millis(&self, time: &str) -> String {
        match self.engine {
            Engine::MySql => format!("TIMESTAMPDIFF(MICROSECOND, '1970-01-01', {time}) DIV 1000"),
            _ => format!("floor(extract(epoch FROM {time}) * 1000)::bigint"),
        }
    }

    pub fn last_id(&self) -> i64 {
        self.last_id.load(Ordering::Relaxed)
    }

    /// An id that lies in this shard.
    pub fn new_id(&self, shard: i64) -> i64 {
        self.last_id.fetch_add(self.shards, Ordering::Relaxed) + self.shards + shard
    }

    /// Places orders of one shard, this many seconds ago. It returns false if a product is sold out.
    pub fn place(&self, session: &mut Session, orders: &[Order], age: u64) -> sqlx::Result<bool> {
        let (n, mut points, mut units) = (orders[0].id % self.shards, Units::new(), Units::new());
        for order in orders {
            *points.entry(order.member).or_default() -= order.points;
            order.cart.iter().for_each(|(id, count)| *units.entry(*id).or_default() -= count);
        }
        session.try_run(&format!("BEGIN; {}", add("members", "points", &points)))?;
        let stock = session.try_run(&format!(
            "SELECT id, stock FROM products WHERE id IN ({}) ORDER BY id FOR UPDATE",
            list(units.keys())
        ))?;
        if stock.iter().any(|row| number(&row[1]) + units[&number(&row[0])] < 0) {
            return session.try_run("ROLLBACK").map(|_| false);
        }
        let placed = format!("{} - INTERVAL '{age}' SECOND", self.now());
        let lines = orders.iter().flat_map(|order| {
            order.cart.iter().map(|(product, count)| format!("{}, {product}, {count}", order.id))
        });
        session.try_run(&format!(
            "{}; INSERT INTO orders_{n} VALUES {}; INSERT INTO lines_{n} VALUES {}; COMMIT",
            add("products", "stock", &units),
            values(
                orders
                    .iter()
                    .map(|o| format!("{}, {}, {}, 'unpaid', {placed}", o.id, o.member, o.points))
            ),
            values(lines),
        ))?;
        Ok(true)
    }

    /// Gives this status to those of one shard's orders that are unpaid, and returns how many.
    pub fn end(&self, session: &mut Session, ids: &[i64], status: &str) -> sqlx::Result<usize> {
        let n = ids[0] % self.shards;
        let mut orders = session.try_run(&format!(
            "BEGIN; SELECT id, member_id, points, status FROM orders_{n} WHERE id IN ({}) FOR UPDATE",
            list(ids)
        ))?;
        orders.retain(|order| order[3] == "unpaid");
        let ids = list(orders.iter().map(|order| &order[0]));
        if !orders.is_empty() {
            session.try_run(&format!(
                "UPDATE orders_{n} SET status = '{status}' WHERE id IN ({ids})"
            ))?;
        }
        if !orders.is_empty() && status != "paid" {
            let lines = session.try_run(&format!(
                "SELECT order_id, product_id, quantity FROM lines_{n} WHERE order_id IN ({ids})"
            ))?;
            let sums = |rows: &[Vec<String>]| {
                let mut sums = Units::new();
                rows.iter()
                    .for_each(|row| *sums.entry(number(&row[1])).or_default() += number(&row[2]));
                sums
            };
            session.try_run(&add("members", "points", &sums(&orders)))?;
            session.try_run(&add("products", "stock", &sums(&lines)))?;
        }
        session.try_run("COMMIT").map(|_| orders.len())
    }
}

fn add(table: &str, column: &str, amounts: &Units) -> String {
    let cases = amounts.iter().map(|(id, amount)| format!("WHEN {id} THEN {amount}"));
    format!(
        "UPDATE {table} SET {column} = {column} + CASE id {} END WHERE id IN ({})",
        Vec::from_iter(cases).join(" "),
        list(amounts.keys())
    )
}

fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(", ")
}

pub fn values(rows: impl Iterator<Item = String>) -> String {
    list(rows.map(|row| format!("({row})")))
}

pub fn number(text: &str) -> i64 {
    text.parse().unwrap()
}

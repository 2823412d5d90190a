//! The sample shop with a backlog: every third order is due, and the others are paid.

use std::fmt;
use std::fs::File;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use fastrand::Rng;

use crate::support::database::{Engine, Server};
use crate::support::lapsed::counts;
use crate::support::shop::{Shop, ago};

pub const PRODUCTS: u32 = 5000;
pub const MEMBERS: u32 = 10_000;
const STOCK: u32 = 100_000_000;

#[derive(Clone, Copy)]
pub struct Workload {
    pub due: u32,
    /// The orders were placed over this many days, the last of them a day ago.
    pub days: u64,
    pub has_text_keys: bool,
    pub has_scan_index: bool,
    pub restock: Restock,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Restock {
    /// The config does not say.
    Usual,
    WithClose,
    AfterClose,
}

impl Restock {
    /// The ways that are meant for this server.
    pub fn on(server: &Server) -> Vec<Self> {
        let with_close =
            (server.engine != Engine::MySql || !server.is_mysql_5()).then_some(Self::WithClose);
        with_close.into_iter().chain([Self::AfterClose]).collect()
    }
}

impl fmt::Display for Restock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::AfterClose { "after-close" } else { "with-close" })
    }
}

pub const USUAL: Workload = Workload {
    due: 50_000,
    days: 0,
    has_text_keys: false,
    has_scan_index: true,
    restock: Restock::Usual,
};

pub struct Loaded {
    pub shop: Shop,
}

pub struct Swept {
    /// Of the whole process, from its start to its exit.
    pub seconds: f64,
    pub closed: u64,
    pub deferred: u64,
    pub peak_megabytes: f64,
}

/// Three different products, in no order. Low ids sell far more.
pub fn cart(dice: &mut Rng) -> [u32; 3] {
    let draws = std::iter::repeat_with(|| {
        [(); 3].map(|()| (f64::from(PRODUCTS) * dice.f64().powi(3)) as u32)
    });
    draws.into_iter().find(|[a, b, c]| a != b && b != c && a != c).unwrap()
}

impl Workload {
    pub fn load(self, server: &Server) -> Loaded {
        self.load_into(Shop::on(server), |_| {})
    }

    /// `more` may add lines and products, or reshape the tables.
    pub fn load_into(self, shop: Shop, more: impl Fn(&Shop)) -> Loaded {
        let (mut dice, orders) = (Rng::with_seed(1), self.due * 3);
        if self.has_text_keys {
            use_text_keys(&shop);
        }
        if !self.has_scan_index {
            shop.drop_scan_index();
        }
        let first = ago(&format!("{}d", self.days + 1));
        let step = (Duration::from_hours(24 * self.days) / orders).max(Duration::from_millis(1));
        shop.insert(
            "sample_products",
            (0..PRODUCTS).map(|id| format!("'{id}', 'product', {STOCK}")),
        );
        shop.insert(
            "sample_orders",
            (1..=orders).map(|id| {
                let placed = (first + step * id).format("%F %T%.3f");
                format!(
                    "'{id}', {}, '{}', '{placed}', NULL",
                    dice.u32(..MEMBERS),
                    if id % 3 == 0 { "unpaid" } else { "paid" }
                )
            }),
        );
        let lines = (1..=orders).flat_map(|id| {
            cart(&mut dice).map(|product| format!("'{id}', '{product}', {}", dice.u32(1..=3)))
        });
        shop.insert("sample_order_items", lines);
        more(&shop);
        shop.run(&format!("CREATE TABLE books AS {}", books(&shop)));
        if self.restock != Restock::Usual {
            shop.configure(&format!("close.restock = '{}'", self.restock));
        }
        shop.lapsed("migrate").exits(0);
        settle(&shop);
        Loaded { shop }
    }
}

/// Each product's stock, plus its units in orders that are not closed. No sweep may change it.
fn books(shop: &Shop) -> String {
    let has_warehouses = shop.contents("sample_products", &[]).contains("warehouse");
    let warehouse = if has_warehouses { "warehouse" } else { "0" };
    format!(
        "SELECT id, place, stock + COALESCE(units, 0) AS total
         FROM (SELECT id, {warehouse} AS place, stock FROM sample_products) products LEFT JOIN (
           SELECT product_id AS id, {warehouse} AS place, SUM(quantity) AS units FROM sample_order_items
           JOIN sample_orders ON id = order_id WHERE status <> 'closed' GROUP BY 1, 2) sold USING (id, place)"
    )
}

fn use_text_keys(shop: &Shop) {
    shop.run(shop.engine.pick("SELECT 1", "ALTER TABLE sample_orders ALTER id DROP IDENTITY", ""));
    for (table, column) in [
        ("products", "id"),
        ("orders", "id"),
        ("order_items", "order_id"),
        ("order_items", "product_id"),
    ] {
        let change = shop.engine.pick(
            format!("MODIFY {column} VARCHAR(32) NOT NULL"),
            format!("ALTER {column} TYPE VARCHAR(32)"),
            String::new(),
        );
        shop.run(&format!("ALTER TABLE sample_{table} {change}"));
    }
}

/// Leaves the server as it would be long after the rows were written.
pub fn settle(shop: &Shop) {
    if shop.engine == Engine::Postgres {
        shop.run("VACUUM ANALYZE");
        shop.run("CHECKPOINT");
    } else if shop.engine == Engine::MySql {
        let tables = "sample_products, sample_orders, sample_order_items";
        shop.run(&format!(
            "ANALYZE TABLE {tables}; FLUSH TABLES {tables} FOR EXPORT; UNLOCK TABLES"
        ));
    }
}

impl Loaded {
    /// With default settings, and with its log, a line an order, going to a file.
    pub fn sweep(&self) -> Swept {
        self.sweep_with(env!("CARGO_BIN_EXE_lapsed").as_ref())
    }

    pub fn sweep_with(&self, program: &Path) -> Swept {
        let log = File::create(self.shop.path("log")).unwrap();
        let started = Instant::now();
        let sweep = Command::new(program)
            .env_clear()
            .current_dir(self.shop.path(""))
            .args(["sweep", "--json", "--config", "lapsed.toml"])
            .stdout(Stdio::piped())
            .stderr(log)
            .spawn()
            .unwrap();
        let pid = sweep.id();
        let meter = std::thread::spawn(move || {
            let readings =
                std::iter::repeat_with(|| megabytes(pid, "VmHWM")).map_while(|reading| reading);
            readings.inspect(|_| std::thread::sleep(Duration::from_millis(25))).last()
        });
        let output = sweep.wait_with_output().unwrap();
        let seconds = started.elapsed().as_secs_f64();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
        let [closed, _, deferred] = counts(&serde_json::from_slice(&output.stdout).unwrap());
        Swept { seconds, closed, deferred, peak_megabytes: meter.join().unwrap().unwrap() }
    }

    /// Undoes every close, and returns the seconds that the whole process took.
    pub fn undo(&self) -> f64 {
        let (log, started) = (File::create(self.shop.path("log")).unwrap(), Instant::now());
        let output = self.shop.command(&["undo", "--since", "1h"]).stderr(log).output().unwrap();
        assert!(output.status.success(), "{:.2000}", String::from_utf8_lossy(&output.stdout));
        started.elapsed().as_secs_f64()
    }

    /// Checks the books, and drops the tables, so that their upkeep burdens no later measurement.
    pub fn verify(self, closed: u64) {
        assert_eq!(u64::from(self.shop.count("closed")), closed);
        assert!(
            self.shop.run(&format!("{} ORDER BY 1, 2", books(&self.shop)))
                == self.shop.run("SELECT * FROM books ORDER BY 1, 2"),
            "the stock is wrong"
        );
        for table in ["sample_order_items", "sample_orders", "sample_products", "lapsed_closures"] {
            self.shop.run(&format!("DROP TABLE {table}"));
        }
    }
}

/// A field of the process's status, such as `VmRSS`.
pub fn megabytes(pid: u32, field: &str) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kibibytes: f64 = status
        .lines()
        .find(|line| line.starts_with(field))?
        .split_whitespace()
        .nth(1)?
        .parse()
        .ok()?;
    Some(kibibytes * 1024.0 / 1e6)
}

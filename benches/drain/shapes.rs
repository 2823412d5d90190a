//! How fast a backlog drains in shops of other shapes.

use chrono::{Datelike, Months, Utc};

use crate::quantile;
use crate::support::database::{Engine, Server};
use crate::support::shop::Shop;
use crate::workload::{Loaded, USUAL, Workload};

const TURNS: usize = 5;
const WAREHOUSES: u32 = 3;
const A_YEAR: Workload = Workload { days: 365, ..USUAL };

pub fn warehouses_and_partitions(server: &Server) {
    let shapes: [fn(&Shop); 3] = [|_| {}, use_warehouses, partition_by_month];
    let turns = [(); TURNS].map(|()| {
        let loads = shapes.map(|shape| A_YEAR.load_into(Shop::on(server), shape));
        let rates = loads.each_ref().map(|loaded| f64::from(USUAL.due) / loaded.sweep().seconds);
        loads.into_iter().for_each(|loaded| loaded.verify(USUAL.due.into()));
        rates
    });
    println!("  the plain shop over a year, orders/s: {:.0?}", turns.map(|turn| turn[0]));
    for (shape, name) in [(1, "stock by product and warehouse"), (2, "orders partitioned by month")]
    {
        let ratios = turns.map(|turn| turn[shape] / turn[0]);
        println!("  {name}, over that: {ratios:.2?}, median {:.2}", quantile(&ratios, 0.5));
    }
}

/// Each order ships from one warehouse. The books then go by both columns.
fn use_warehouses(shop: &Shop) {
    let others =
        Vec::from_iter((1..WAREHOUSES).map(|n| format!("SELECT {n} AS n"))).join(" UNION ");
    let drop_key = shop.engine.pick("PRIMARY KEY", "CONSTRAINT sample_products_pkey", "");
    shop.run(&format!(
        "ALTER TABLE sample_products ADD warehouse INT NOT NULL DEFAULT 0, DROP {drop_key}, ADD PRIMARY KEY (id, warehouse);
         INSERT INTO sample_products SELECT id, name, stock, n FROM sample_products, ({others}) others;
         ALTER TABLE sample_order_items ADD warehouse INT NOT NULL DEFAULT 0;
         UPDATE sample_order_items SET warehouse = order_id % 100 % {WAREHOUSES}"
    ));
    shop.run(shop.engine.pick(
        "OPTIMIZE TABLE sample_order_items",
        "VACUUM FULL sample_order_items",
        "",
    ));
    shop.configure(
        "[[shop.stock]]
         table = 'sample_products'
         key = ['id', 'warehouse']
         item = ['product_id', 'warehouse']
         restore = 'stock = stock + {quantity}'",
    );
}

/// There is a partition for each of the last 13 months, and for the next two.
fn partition_by_month(shop: &Shop) {
    let first = Utc::now().date_naive().with_day(1).unwrap() - Months::new(12);
    let months = (0..15).map(|n| (n, first + Months::new(n), first + Months::new(n + 1)));
    if shop.engine == Engine::MySql {
        let parts = months.map(|(n, _, end)| format!("PARTITION p{n} VALUES LESS THAN ('{end}')"));
        shop.run(&format!(
            "ALTER TABLE sample_orders DROP PRIMARY KEY, ADD PRIMARY KEY (id, placed_at);
             ALTER TABLE sample_orders PARTITION BY RANGE COLUMNS (placed_at) ({})",
            Vec::from_iter(parts).join(", ")
        ));
        return;
    }
    let parts = months.map(|(n, start, end)| {
        format!("CREATE TABLE orders_{n} PARTITION OF sample_orders FOR VALUES FROM ('{start}') TO ('{end}');")
    });
    shop.run(&format!(
        "ALTER TABLE sample_orders RENAME TO whole;
         CREATE TABLE sample_orders (LIKE whole, PRIMARY KEY (id, placed_at)) PARTITION BY RANGE (placed_at); {}
         INSERT INTO sample_orders SELECT * FROM whole; DROP TABLE whole;
         CREATE INDEX sample_orders_by_status ON sample_orders (status, placed_at);
         CREATE INDEX sample_orders_by_buyer ON sample_orders (buyer_id)",
        String::from_iter(parts)
    ));
}

/// The lines are spread over two tables, and the server counts the rows that it reads from both.
pub fn lines_from_a_union(server: &Server) {
    for (name, filter) in [("with {orders}", "WHERE order_id IN ({orders})"), ("without", "")] {
        let loaded = USUAL.load(server);
        let shop = &loaded.shop;
        shop.run(
            "CREATE TABLE own_lines AS SELECT * FROM sample_order_items WHERE quantity < 3;
             CREATE TABLE gift_lines AS SELECT * FROM sample_order_items WHERE quantity = 3;
             CREATE INDEX own_by_order ON own_lines (order_id); CREATE INDEX gifts_by_order ON gift_lines (order_id)",
        );
        shop.run(shop.engine.pick(
            "ANALYZE TABLE own_lines, gift_lines",
            "ANALYZE own_lines, gift_lines",
            "",
        ));
        let select = |table| format!("SELECT order_id, product_id, quantity FROM {table} {filter}");
        let query = ["own_lines", "gift_lines"].map(select).join(" UNION ALL ");
        shop.configure(&format!("shop.items.query = '{query}'"));
        let (lines, before) =
            (shop.run("SELECT COUNT(*) FROM sample_order_items"), lines_read(&loaded));
        let rate = f64::from(USUAL.due) / loaded.sweep().seconds;
        let read = lines_read(&loaded).zip(before).map(|(after, before)| after - before);
        let read = read.map_or("not counted".into(), |read| format!("{read} read"));
        println!(
            "  a UNION ALL of {lines} lines, {} of them due, {name}: {read}, {rate:.0} orders/s",
            USUAL.due * 3
        );
        loaded.verify(USUAL.due.into());
    }
}

/// MySQL counts rows by table only in its performance schema, which is off here.
fn lines_read(Loaded { shop }: &Loaded) -> Option<u64> {
    let tables = "('own_lines', 'gift_lines')";
    let query = match shop.engine {
        Engine::MySql if !shop.run("SELECT VERSION()").contains("MariaDB") => return None,
        Engine::MySql => format!(
            "SET GLOBAL userstat = 1; SELECT COALESCE(SUM(rows_read), 0) FROM information_schema.table_statistics \
             WHERE table_schema = DATABASE() AND table_name IN {tables}"
        ),
        _ => return Some(shop.postgres_rows_read(tables)),
    };
    shop.run(&query).parse().ok()
}

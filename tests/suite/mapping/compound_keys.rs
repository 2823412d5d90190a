//! Stock whose rows are found by several columns.

use serde_json::json;

use crate::support::buyers::buying_during;
use crate::support::database::Engine;
use crate::support::endpoint::Endpoint;
use crate::support::shop::{Shop, WITH_CLOSE};

on! { [mysql, postgres, sqlite]:
    every_command_names_a_row_by_all_its_columns,
    text_in_a_key_stays_text,
    a_key_may_have_a_date_and_check_finds_one_with_a_null,
    a_restore_that_reads_its_own_writes,
    a_key_must_have_a_unique_index,
}
on! { [mysql, postgres]:
    a_busy_row_defers_only_the_orders_of_its_warehouse,
    a_backlog_drains_beside_buyers_in_every_warehouse,
}

/// Products 1 and 2 have 10 in each of the warehouses 1 and 2.
fn with_warehouses(engine: Engine, warehouse_type: &str) -> Shop {
    let shop = Shop::sample(engine);
    shop.run(&format!(
        "CREATE TABLE levels (product INT, warehouse {warehouse_type}, units INT, on_sale INT, PRIMARY KEY (warehouse, product));
         CREATE TABLE picks (order_id INT, product_id INT, source {warehouse_type}, quantity INT);
         CREATE INDEX picks_by_order ON picks (order_id);
         INSERT INTO levels VALUES (1, '1', 10, 0), (1, '2', 10, 0), (2, '1', 10, 0), (2, '2', 10, 0)"
    ));
    shop.configure(
        "[shop]
         preset = 'sample'
         items.table = 'picks'
         [[shop.stock]]
         table = 'levels'
         key = ['product', 'warehouse']
         item = ['product_id', 'source']
         restore = 'units = units + {quantity}'",
    );
    shop
}

#[test]
fn an_entry_that_lists_its_key_in_another_order_is_a_repeat() {
    let shop = with_warehouses(Engine::Sqlite, "INT");
    let levels = "table = 'levels', restore = 'units = units + {quantity}'";
    shop.configure(&format!(
        "shop.stock = [{{ {levels}, key = ['product', 'warehouse'], item = ['product_id', 'source'] }},
                       {{ {levels}, key = ['warehouse', 'product'], item = ['source', 'product_id'] }}]"
    ));

    shop.lapsed("sweep").exits(78).says(&["shop.stock[1]: repeats shop.stock[0]"]);
}

fn units(shop: &Shop) -> String {
    shop.run("SELECT units FROM levels ORDER BY product, warehouse")
}

fn every_command_names_a_row_by_all_its_columns(engine: Engine) {
    let (shop, webhook) = (with_warehouses(engine, "INT"), Endpoint::new(|_| ""));
    shop.configure(&webhook.config("webhook"));
    shop.order(1, "3h", &[]);
    shop.run("INSERT INTO picks VALUES (1, 1, 2, 3), (1, 2, 1, 4), (1, 1, 2, 2), (1, 2, 9, 1), (1, 1, NULL, 1)");
    let stock = json!([
        { "table": "levels", "key": r#"["1","2"]"#, "quantity": 5 },
        { "table": "levels", "key": r#"["2","1"]"#, "quantity": 4 },
    ]);

    assert_eq!(shop.lapsed("sweep --dry-run --json").json()["stock"], stock);
    assert_eq!(shop.lapsed("explain 1 --json").json()["orders"][0]["stock"], stock);
    let changes = shop.lapsed("rehearse 1 --json").exits(0).json()["changes"].take();
    let change = json!({ "table": "levels", "key": r#"["1","2"]"#, "column": "units", "before": "10", "after": "15" });
    assert!(changes.as_array().unwrap().contains(&change), "{changes}");

    shop.sweep().says(&[r#""product":"["2","9"]""#, r#""product":"["1",null]""#]);
    assert_eq!(units(&shop), "10, 15, 14, 10");
    assert_eq!(shop.lapsed("history --json").json()["closures"][0]["stock"], stock);
    assert_eq!(webhook.requests()[0]["data"]["orders"][0]["stock"], stock);

    shop.run("UPDATE levels SET units = 3 WHERE units = 14");
    shop.lapsed("undo --order 1").exits(1).says(&[r#"["2","1"]"#, "has too little"]);
    shop.run("UPDATE levels SET units = 14 WHERE units = 3");
    shop.lapsed("undo --order 1").exits(0);
    assert_eq!(units(&shop), "10, 10, 10, 10");
}

fn text_in_a_key_stays_text(engine: Engine) {
    let shop = with_warehouses(engine, "VARCHAR(20)");
    shop.order(1, "3h", &[]);
    shop.run(
        r#"INSERT INTO levels VALUES (1, '1","2''] 仓', 10, 0);
           INSERT INTO picks VALUES (1, 1, '1","2''] 仓', 3), (1, 2, '2', 4), (1, 2, '01', 1)"#,
    );

    assert_eq!(shop.sweep().orders("product_missing"), ["1"]);
    assert_eq!(units(&shop), "10, 13, 10, 10, 14");
    shop.lapsed("undo --order 1").exits(0);
    assert_eq!(units(&shop), "10, 10, 10, 10, 10");
}

fn a_key_may_have_a_date_and_check_finds_one_with_a_null(engine: Engine) {
    let shop = Shop::usual(engine);
    shop.run(
        "CREATE TABLE nights (room INT, night DATE, free INT, UNIQUE (room, night));
         INSERT INTO nights VALUES (1, '2030-01-02', 0), (1, '2030-01-03', 1), (2, NULL, 9);
         CREATE TABLE stays (order_id INT, room INT, night DATE, quantity INT);
         INSERT INTO stays VALUES (1, 1, '2030-01-03', 2)",
    );
    shop.configure(
        "[shop]
         preset = 'sample'
         items.table = 'stays'
         stock = [{ table = 'nights', key = ['room', 'night'], item = ['room', 'night'], restore = 'free = free + {quantity}' }]",
    );
    let free = || shop.run("SELECT free FROM nights ORDER BY free");

    shop.lapsed("check")
        .exits(0)
        .says(&["shop.stock[0] has rows with NULL in a part of their key"]);
    shop.sweep();
    assert_eq!(free(), "0, 3, 9");
    shop.lapsed("undo --order 1").exits(0);
    assert_eq!(free(), "0, 1, 9");
}

fn a_restore_that_reads_its_own_writes(engine: Engine) {
    let shop = with_warehouses(engine, "INT");
    shop.configure(
        "[[shop.stock]]
         table = 'levels'
         key = ['product', 'warehouse']
         item = ['product_id', 'source']
         restore = 'units = units + {quantity}, on_sale = SIGN(units)'",
    );
    shop.order(1, "3h", &[]);
    shop.run("INSERT INTO picks VALUES (1, 1, 2, 3), (1, 2, 1, 3), (1, 2, 2, 1)");

    shop.sweep();
    assert_eq!(units(&shop), "10, 13, 13, 11");
}

fn a_key_must_have_a_unique_index(engine: Engine) {
    for (key, item, words) in [
        ("['product', 'units']", "['product_id', 'source']", "it has (warehouse, product)"),
        ("'warehouse'", "'source'", "not unique"),
        ("['product', 'warehouse']", "'source'", "for each column of the key"),
        ("'product, warehouse'", "'product_id, source'", "list them as"),
        ("['product', 'product']", "['product_id', 'source']", "twice"),
        ("[]", "[]", "is empty"),
    ] {
        let shop = with_warehouses(engine, "INT");
        shop.configure(&format!(
            "shop.stock = [{{ table = 'levels', key = {key}, item = {item}, restore = 'units = units + {{quantity}}' }}]"
        ));
        shop.lapsed("sweep").exits(78).says(&["shop.stock[0]", words]);
    }
}

fn a_busy_row_defers_only_the_orders_of_its_warehouse(engine: Engine) {
    let shop = with_warehouses(engine, "INT");
    shop.configure(WITH_CLOSE);
    (1..=4).for_each(|id| shop.order(id, "3h", &[]));
    shop.run("INSERT INTO picks VALUES (1, 1, 1, 1), (2, 1, 2, 1), (3, 2, 1, 1), (4, 2, 2, 1)");
    let _checkout = shop.begin("UPDATE levels SET units = 9 WHERE product = 1 AND warehouse = 2");

    assert_eq!(shop.sweep().orders("order_deferred"), ["2"]);
    assert_eq!(units(&shop), "11, 10, 11, 11");
}

fn a_backlog_drains_beside_buyers_in_every_warehouse(engine: Engine) {
    let shop = with_warehouses(engine, "INT");
    shop.backlog(3000);
    shop.insert("levels", (6..6000).map(|n| format!("{}, {}, 0, 0", n / 2, n % 2 + 1)));
    shop.insert(
        "picks",
        (6..6000).map(|n| format!("{}, {}, {}, 1", n % 3000 + 1, n / 2, n % 2 + 1)),
    );
    let checkout = |_, n: u32| {
        let row = |product| {
            format!(
                "UPDATE levels SET on_sale = 1 WHERE product = {product} AND warehouse = {}",
                n % 2 + 1
            )
        };
        vec![row(n * 7 % 1000 + 2000), row(n * 13 % 1000 + 3)]
    };

    let checkouts = buying_during(&shop.url, 2, checkout, || shop.sweep_until_closed(3000));
    assert_eq!(checkouts.killed, [""; 0]);
    assert_eq!(shop.run("SELECT MIN(units), MAX(units) FROM levels WHERE product > 2"), "1 1");
}

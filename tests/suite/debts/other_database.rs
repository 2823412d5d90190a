//! A stock table in another database than the orders.

use super::{owed, shelves, units, warehouse};
use crate::support::database::Engine;
use crate::support::endpoint::each;
use crate::support::shop::{PASSWORD, Shop};

on! { [mysql, postgres, sqlite]:
    it_takes_stock_from_orders_on_any_database,
    lines_find_their_rows_as_a_join_would,
    a_row_that_refuses_holds_up_no_other_and_is_paid_in_order,
    an_undo_skips_its_orders,
    a_wrong_table_stops_the_sweep_before_it_closes,
}

on! { [mysql, postgres]:
    a_busy_row_holds_up_no_other,
    a_user_who_may_not_create_is_told_what_to_run,
}

fn usual(engine: Engine) -> (Shop, Shop) {
    let (shop, warehouse) = (Shop::usual(engine), warehouse(engine, "(1, 8), (2, 0)"));
    shop.configure(&shelves(&warehouse.url));
    (shop, warehouse)
}

fn it_takes_stock_from_orders_on_any_database(engine: Engine) {
    let rows = Vec::from_iter((1..=9).map(|sku| format!("({sku}, 0)"))).join(", ");
    let warehouse = warehouse(engine, &rows);
    warehouse.run("ALTER TABLE shelves ADD COLUMN changed_at TIMESTAMP NULL");
    // The three shops have one name for their job, and must still be told apart.
    for orders in [Engine::MySql, Engine::Postgres, Engine::Sqlite] {
        let shop = Shop::sample(orders);
        shop.backlog(100);
        shop.configure(
            &shelves(&warehouse.url).replace("{quantity}", "{quantity}, changed_at = {now}"),
        );
        shop.lapsed("check").exits(0).says(&["stock returns to shelves"]);
        shop.lapsed("sweep --dry-run").exits(0).says(&["shelves"]);
        assert_eq!(shop.sweep().orders("product_missing").len(), 1);
        assert_eq!((shop.count("closed"), shop.stock(1), owed(&shop)), (100, 0, 0));
    }
    assert_eq!(
        warehouse.run("SELECT MIN(units), MAX(units), COUNT(changed_at) FROM shelves"),
        "60 60 9"
    );
}

fn lines_find_their_rows_as_a_join_would(engine: Engine) {
    let (shop, warehouse) = usual(engine);
    shop.run(
        "CREATE TABLE picks (order_id BIGINT, sku VARCHAR(20), site VARCHAR(20), amount INT);
         INSERT INTO picks VALUES (1, '1', 'north', 1), (1, '1.0', 'north', 2), (1, '1-red', 'north', 4), (1, '2', 'it''s', 8)",
    );
    warehouse.run(
        "CREATE TABLE bins (sku BIGINT, site VARCHAR(20), units BIGINT, PRIMARY KEY (sku, site));
         INSERT INTO bins VALUES (1, 'north', 0), (1, 'south', 0), (2, 'it''s', 0)",
    );
    let by_sku = shelves(&warehouse.url).replace("product_id", "sku");
    let by_both = by_sku.replace("shelves", "bins").replace("'sku'", "['sku', 'site']");
    shop.configure("shop.items = { table = 'picks', quantity = 'amount' }");
    shop.configure(&format!("{by_sku}{by_both}"));
    assert_eq!(shop.sweep().orders("product_missing"), ["1", "1"]);
    assert_eq!(units(&warehouse), "11, 8");
    assert_eq!(warehouse.run("SELECT units FROM bins ORDER BY sku, site"), "3, 0, 8");
}

fn a_row_that_refuses_holds_up_no_other_and_is_paid_in_order(engine: Engine) {
    let (shop, warehouse) = usual(engine);
    warehouse.refuse_updates_of("shelves", "NEW.sku = 1");
    for order in 2..=4 {
        shop.order(order, "3h", &[(1, 1), (2, 10)]);
        shop.lapsed("sweep").exits(1).says(&["restock_failed", "under review"]);
    }
    assert_eq!((units(&warehouse).as_str(), owed(&shop)), ("8, 30", 1));

    warehouse.allow_updates_of("shelves");
    shop.sweep();
    assert_eq!((units(&warehouse).as_str(), owed(&shop)), ("13, 30", 0));
}

fn an_undo_skips_its_orders(engine: Engine) {
    let (shop, warehouse) = usual(engine);
    let rehearsed = shop.lapsed("rehearse --json").exits(0).json();
    assert_eq!(each(&rehearsed["owed"], "table"), ["shelves"]);
    shop.order(2, "3h", &[]);
    shop.sweep();

    shop.lapsed("undo --since 1h").exits(0).says(&["1 skipped", "in another database or in Redis"]);
    assert_eq!(shop.statuses(), "closed, unpaid");
    shop.run("UPDATE sample_orders SET status = 'paid' WHERE id = 1");
    shop.lapsed("audit --retake").says(&["in another database or in Redis"]);
    assert_eq!(units(&warehouse), "10, 0");
}

fn a_wrong_table_stops_the_sweep_before_it_closes(engine: Engine) {
    let (shop, warehouse) = usual(engine);
    for (right, wrong, key) in [
        ("'shelves'", "'shelfs'", "shop.stock[0].table"),
        ("units = units", "unit = unit", "shop.stock[0].restore"),
        ("'product_id'", "'product'", "shop.stock[0].item"),
    ] {
        shop.configure(&shelves(&warehouse.url).replace(right, wrong));
        for command in ["check", "sweep"] {
            shop.lapsed(command).exits(78).says(&[key]);
        }
    }
    assert_eq!((shop.statuses().as_str(), warehouse.tables()), ("unpaid", vec!["shelves".into()]));

    shop.configure(&shelves(&warehouse.url).replace("product_id", "quantity"));
    warehouse.run("DELETE FROM shelves WHERE sku = 2");
    shop.lapsed("check").exits(0).says(&["shop.stock[0] finds no stock in shelves"]);
    shop.lapsed("rehearse").exits(0).says(&["finds no stock for 2"]);
}

fn a_busy_row_holds_up_no_other(engine: Engine) {
    let (shop, warehouse) = usual(engine);
    shop.order(2, "3h", &[(1, 1), (2, 5)]);
    let mut picker = warehouse.begin("UPDATE shelves SET units = units - 1 WHERE sku = 1");
    let replica = shop.replica("a");
    replica.wait_for("stock_returned");
    assert_eq!(units(&warehouse), "8, 5");
    picker.run("COMMIT");
    replica.wait_for_nth(2, "stock_returned");
    assert_eq!(units(&warehouse), "10, 5");
}

fn a_user_who_may_not_create_is_told_what_to_run(engine: Engine) {
    let (shop, warehouse) = usual(engine);
    let (_, url) = warehouse.connect_with_rights("SELECT, INSERT, UPDATE");
    let with_password =
        |url: &str| shelves(url).replace("' }", &format!("', password = '{PASSWORD}' }}"));
    shop.configure(&with_password(&url));
    shop.lapsed("check --show-config").exits(0).never_says(PASSWORD);
    shop.lapsed("check").exits(0).says(&["has no lapsed_receipts"]);
    shop.lapsed("sweep").exits(78).says(&["shop.stock[0]", "migrate --print"]).never_says(PASSWORD);

    let printed = shop.lapsed("migrate --print").exits(0).stdout;
    warehouse.run(&printed.split("which has stock:").nth(1).unwrap().replace("--", ""));
    shop.configure(&with_password(&warehouse.connect_with_rights("SELECT, INSERT, UPDATE").1));
    shop.sweep();
    assert_eq!(units(&warehouse), "10, 0");
}

#[test]
fn a_debt_stays_with_its_database_when_entries_of_one_name_are_moved() {
    let shop = Shop::usual(Engine::Sqlite);
    let [east, west] = [(); 2].map(|()| warehouse(Engine::Sqlite, "(1, 0)"));
    let sweep_with = |entries: &[&Shop], exit| {
        let entries = String::from_iter(entries.iter().map(|one| shelves(&one.url)));
        shop.replace_config(&format!(
            "database.url = '{}'\nshop.preset = 'sample'\n{entries}",
            shop.url
        ));
        shop.lapsed("sweep").exits(exit);
        [units(&east), units(&west)]
    };
    east.refuse_updates_of("shelves", "NEW.sku = 1");
    assert_eq!(sweep_with(&[&east, &west], 1), ["0", "2"]);
    east.allow_updates_of("shelves");
    assert_eq!(sweep_with(&[&west], 1), ["0", "2"]);
    assert_eq!(sweep_with(&[&west, &east], 0), ["2", "2"]);
}

#[test]
fn check_warns_of_the_orders_own_stock_under_another_url() {
    let shop = Shop::usual(Engine::Sqlite);
    let entry = "table = 'sample_products'\nkey = 'id'\nitem = 'product_id'\nrestore = 'stock = stock + {quantity}'";
    let (directory, file) = shop.url.rsplit_once('/').unwrap();
    let twin = format!("[[shop.stock]]\ndatabase.url = '{directory}/./{file}'\n{entry}\n");
    let config = format!("shop.preset = 'sample'\n[[shop.stock]]\n{entry}\n{twin}");
    for table in ["sample_products", "SAMPLE_PRODUCTS", "main.sample_products"] {
        shop.configure(&config.replace(&twin, &twin.replace("sample_products", table)));
        shop.lapsed("check")
            .says(&["shop.stock[1] has the table and the columns of shop.stock[0];"]);
    }

    shop.configure(&(config + &twin.replace("product_id", "quantity")));
    shop.lapsed("check").says(&["shop.stock[2] has the table and the columns of shop.stock[0];"]);
}

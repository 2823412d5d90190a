//! The flags, the config keys and the rights that corrections need.

use crate::support::database::Engine;
use crate::support::shop::{SAMPLE_TABLES, Shop};

on! { [mysql, postgres, sqlite]: the_keys_that_are_printed_can_be_pasted }
on! { [mysql, postgres]: only_an_undo_needs_its_rights }

const MAPPING: &str = r#"
[shop]
timezone = "UTC"
items = { table = "sample_order_items", order = "order_id", quantity = "quantity" }
[shop.orders]
table = "sample_orders"
key = "id"
placed_at = "placed_at"
unpaid = "status = 'unpaid'"
close = "status = 'closed', ended_at = {now}"
[[shop.stock]]
table = "sample_products"
key = "id"
item = "product_id"
restore = "stock = stock + {quantity}, sold = sold - {quantity}"
"#;

fn the_keys_that_are_printed_can_be_pasted(engine: Engine) {
    let shop = Shop::usual(engine);
    shop.run("ALTER TABLE sample_products ADD COLUMN sold BIGINT DEFAULT 2");
    let before = shop.contents(SAMPLE_TABLES, &[]);
    shop.configure(MAPPING);
    shop.sweep();

    shop.lapsed("audit --retake")
        .exits(78)
        .says(&["shop.orders.paid, shop.orders.closed, shop.stock[0].undo", "# paid = "]);
    let keys = "shop.orders.closed, shop.orders.undo, shop.stock[0].undo, shop.stock[0].available";
    let printed =
        shop.lapsed("undo --since 1h").exits(78).says(&[keys, "nothing was changed"]).stdout;
    assert_eq!((shop.statuses().as_str(), shop.stock(1)), ("closed", 10));
    let mut config = MAPPING.to_owned();
    for key in printed.split("\n\n") {
        let beside =
            if key.contains("beside shop.orders.close") { "\nclose =" } else { "\nrestore =" };
        config = config.replace(beside, &format!("\n{key}{beside}"));
    }
    shop.configure(&config);
    shop.lapsed("undo --since 1h").exits(0);
    assert_eq!(shop.contents(SAMPLE_TABLES, &[]), before);
}

#[test]
fn overriding_a_presets_close_drops_its_undo() {
    let shop = Shop::empty(Engine::Sqlite);
    for (keys, missing) in [
        ("orders.close = 'order_status = 104'", "shop.orders.undo: is missing"),
        (
            "orders.undo = 'order_status = 101', on_close = 'DELETE FROM holds WHERE id = {order}'",
            "shop.on_undo: is missing",
        ),
    ] {
        shop.configure(&format!("shop = {{ preset = 'litemall', {keys} }}"));
        shop.lapsed("undo --since 1h --json").exits(78).says(&[missing]);
    }
    shop.lapsed("check --show-config")
        .exits(0)
        .never_says("undo_if")
        .never_says("on_undo")
        .never_says("\npaid");
}

#[test]
fn a_correction_without_a_selection_is_a_usage_error() {
    let shop = Shop::usual(Engine::Sqlite);
    shop.sweep();
    for line in [
        "undo",
        "undo --dry-run",
        "undo --until 1h",
        "undo --order 1 --since 1h",
        "undo --order 1 --until 1h",
        "undo --since 1h --until 2h",
        "undo --since 1h --grace 5",
        "audit --order 1",
        "audit --retake --dismiss",
    ] {
        shop.lapsed(line).exits(2);
    }
    shop.configure(
        "shop.preset = 'sample'\njobs.later = { shop.preset = 'sample', close.after = '9h' }",
    );
    for line in ["undo --since 1h", "rehearse", "audit --retake", "audit --dismiss"] {
        shop.lapsed(line).exits(2).says(&["needs --job"]);
    }
    assert_eq!(
        shop.lapsed("undo --since 1h --job later --json").exits(0).json()["jobs"][0]["undone"],
        0
    );
    assert_eq!(shop.statuses(), "closed");
}

#[test]
fn a_grace_holds_for_every_job_on_the_table_and_outlives_a_rename() {
    let shop = Shop::usual(Engine::Sqlite);
    shop.sweep();
    shop.lapsed("undo --order 1").exits(0);
    shop.configure("jobs.sooner = { shop.preset = 'sample', close.after = '1h' }\njobs.later = { shop.preset = 'sample' }");
    shop.lapsed("migrate --rename-job default later").exits(0);

    shop.sweep();
    assert_eq!(shop.statuses(), "unpaid");
}

#[test]
fn a_faulty_undo_key_is_a_warning_of_check_and_stops_no_sweep() {
    let shop = Shop::usual(Engine::Sqlite);
    shop.configure("shop = { preset = 'sample', orders.undo_if = 'cupon IS NULL' }");

    shop.lapsed("check").exits(0).says(&["shop.orders.undo_if", "cupon"]);
    assert_eq!(shop.sweep().counts(), [1, 0, 0]);
    shop.lapsed("undo --order 1").exits(78).says(&["shop.orders.undo_if", "cupon"]);
}

fn only_an_undo_needs_its_rights(engine: Engine) {
    let shop = Shop::usual(engine);
    shop.lapsed("migrate").exits(0);
    let (user, _) = shop.connect_with_rights("SELECT, INSERT, UPDATE, DELETE");
    shop.run("CREATE TABLE notes (order_id BIGINT)");
    let elsewhere = engine.pick("mysql.db", "notes", "");
    shop.configure(&format!("shop = {{ preset = 'sample', on_undo = 'DELETE FROM {elsewhere} WHERE 0 IN ({{orders}})' }}"));

    shop.lapsed("check").exits(0).never_says("on_undo");
    assert_eq!(shop.sweep().counts(), [1, 0, 0]);
    shop.lapsed("undo --order 1").exits(78).says(&["shop.on_undo[0]", "GRANT"]);
    shop.run(&engine.pick(
        format!("REVOKE INSERT, UPDATE, DELETE ON {}.* FROM {user}", shop.database()),
        format!("REVOKE INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public FROM {user}"),
        String::new(),
    ));
    shop.lapsed("undo --order 1 --dry-run").exits(0).says(&["1 order would be unpaid again"]);
}

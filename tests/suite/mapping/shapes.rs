//! The shapes of schema that a mapping has to reach.

use crate::support::database::Engine;
use crate::support::lapsed::Ran;
use crate::support::shop::{Shop, ago};

on! { [mysql, postgres, sqlite]:
    two_stock_tables_for_one_line,
    epoch_times_a_flag_and_a_key_inside_json,
    text_keys_and_numbers_stay_text,
    a_shop_without_stock_and_with_reserved_names,
    orders_that_share_a_number_cannot_claim_each_others_lines,
}

#[test]
fn uuids_an_enum_and_a_quantity_two_joins_away() {
    let shop = Shop::empty(Engine::Postgres);
    shop.run(include_str!("fixtures/allocations.sql"));
    shop.configure(include_str!("fixtures/allocations.toml"));
    shop.lapsed("check").exits(0).says(&["1 order due", "scans all of"]);

    assert_eq!(shop.sweep().orders("order_closed"), ["1"]);
    assert_eq!(
        shop.run("SELECT status, expired_at > {5m ago} FROM store.order ORDER BY number"),
        "expired t, unconfirmed NULL"
    );
    assert_eq!(shop.run("SELECT allocated FROM store.stock ORDER BY 1"), "9, 18");
    assert_eq!(shop.run("SELECT quantity FROM store.allocation ORDER BY 1"), "0, 0, 1, 2");
    shop.lapsed("audit").exits(0).says(&["Checked 1 closure"]);
}

#[test]
fn unsigned_keys_a_bit_column_and_a_version() {
    let shop = Shop::empty(Engine::MySql);
    shop.run(
        "CREATE TABLE trade (id BIGINT UNSIGNED PRIMARY KEY, state TINYINT UNSIGNED, deleted BIT(1), version INT, made DATETIME(6));
         CREATE TABLE trade_item (trade_id BIGINT UNSIGNED, sku_id BIGINT UNSIGNED, count INT UNSIGNED, deleted BIT(1));
         CREATE TABLE sku (id BIGINT UNSIGNED PRIMARY KEY, stock INT UNSIGNED, version INT);
         INSERT INTO sku VALUES (18446744073709551614, 3000000000, 0), (18446744073709551615, 8, 0);
         INSERT INTO trade VALUES (5, 0, 0, 1, {3h ago}), (9223372036854775809, 0, 0, 1, {3h ago}),
                                  (9223372036854775810, 0, 1, 1, {3h ago});
         INSERT INTO trade_item VALUES (9223372036854775809, 18446744073709551614, 2, 0), (5, 18446744073709551614, 1, 0),
                                       (9223372036854775809, 18446744073709551615, 2, 1), (9223372036854775810, 18446744073709551615, 2, 0)",
    );
    shop.configure(
        "[shop]
         timezone = 'UTC'
         on_close = ['UPDATE trade_item SET count = 0 WHERE trade_id IN ({orders})']
         orders = { table = 'trade', key = 'id', placed_at = 'made', unpaid = 'state = 0 AND deleted = 0', close = 'state = 40, version = version + 1' }
         items = { table = 'trade_item', order = 'trade_id', quantity = 'count', filter = 'deleted = 0' }
         stock = [{ table = 'sku', key = 'id', item = 'sku_id', restore = 'stock = stock + {quantity}, version = version + 1' }]",
    );

    assert_eq!(shop.sweep().orders("order_closed"), ["5", "9223372036854775809"]);
    assert_eq!(shop.run("SELECT state, version FROM trade ORDER BY id"), "40 2, 40 2, 0 1");
    assert_eq!(shop.run("SELECT stock, version FROM sku ORDER BY id"), "3000000003 1, 8 0");
    assert_eq!(shop.run("SELECT SUM(count) FROM trade_item"), "2");
}

#[test]
fn binary_keys_are_bytes_and_a_binary_collation_is_text() {
    let shop = Shop::empty(Engine::MySql);
    shop.run(
        "CREATE TABLE orders (id BINARY(2) PRIMARY KEY, code VARCHAR(9) COLLATE utf8mb4_bin UNIQUE, state INT, made TIMESTAMP);
         CREATE TABLE items (order_id BINARY(2), code VARCHAR(9) COLLATE utf8mb4_bin, sku BINARY(2), n VARCHAR(9) COLLATE utf8mb4_bin, raw VARBINARY(9));
         CREATE TABLE skus (id BINARY(2) PRIMARY KEY, stock INT);
         INSERT INTO orders VALUES (x'ff00', 'A1', 0, {3h ago}); INSERT INTO skus VALUES (x'00fe', 8);
         INSERT INTO items VALUES (x'ff00', 'A1', x'00fe', '2', '2')",
    );
    shop.configure(
        "close.reopened = 'close'
         [shop]
         orders = { table = 'orders', key = 'id', placed_at = 'made', unpaid = 'state = 0', close = 'state = 1' }
         items.query = 'SELECT * FROM items'
         stock = [{ table = 'skus', key = 'id', item = 'sku', restore = 'stock = stock + {quantity}' }]",
    );
    for (order, references, quantity, exit, stock) in [
        ("order_id", "id", "n", 0, "10"),
        ("code", "code", "n", 0, "12"),
        ("code", "id", "n", 78, "12"),
        ("order_id", "id", "raw", 78, "12"),
    ] {
        shop.run("UPDATE orders SET state = 0, made = {3h ago}");
        shop.configure(&format!("shop.items = {{ order = '{order}', references = '{references}', quantity = '{quantity}' }}"));

        shop.lapsed("sweep").exits(exit);
        assert_eq!(shop.run("SELECT stock FROM skus"), stock);
    }
}

fn two_stock_tables_for_one_line(engine: Engine) {
    let shop = Shop::usual(engine);
    shop.run(
        "CREATE TABLE skus (id INT PRIMARY KEY, stock INT, sales INT);
         CREATE TABLE goods (id INT PRIMARY KEY, stock INT, sales INT);
         CREATE TABLE bought (order_id INT, sku_id INT, goods_id INT, quantity INT);
         INSERT INTO skus VALUES (1, 8, 5), (2, 8, 5); INSERT INTO goods VALUES (1, 0, 0), (2, 16, 10);
         INSERT INTO bought VALUES (1, 1, 2, 2), (1, 2, 2, 3)",
    );
    shop.configure(
        "[shop]
         preset = 'sample'
         items.table = 'bought'
         stock = [
           { table = 'skus', key = 'id', item = 'sku_id', restore = 'stock = stock + {quantity}, sales = sales - {quantity}' },
           { table = 'goods', key = 'id', item = 'goods_id', restore = 'stock = stock + {quantity}, sales = sales - {quantity}' },
         ]",
    );

    shop.sweep();
    assert_eq!(shop.run("SELECT stock, sales FROM skus ORDER BY id"), "10 3, 11 2");
    assert_eq!(shop.run("SELECT stock, sales FROM goods ORDER BY id"), "0 0, 21 5");
}

fn epoch_times_a_flag_and_a_key_inside_json(engine: Engine) {
    for (unit, scale) in [("seconds", 1), ("milliseconds", 1000)] {
        let (shop, epoch) = (Shop::empty(engine), |age| ago(age).timestamp() * scale);
        shop.run(&format!(
            r#"CREATE TABLE store_order (id INT PRIMARY KEY, paid SMALLINT, is_del SMALLINT, add_time BIGINT, del_time BIGINT);
               CREATE TABLE cart_info (oid INT, info TEXT);
               CREATE TABLE attr_value (id INT PRIMARY KEY, code CHAR(8) NOT NULL UNIQUE, stock INT);
               INSERT INTO attr_value VALUES (1, 'ab12', 8), (2, 'cd34', 8);
               INSERT INTO store_order VALUES (1, 0, 0, {}, 0), (2, 0, 0, {}, 0), (3, 0, 0, 0, 0);
               INSERT INTO cart_info VALUES (1, '{{"sku": "ab12", "n": 2}}'), (2, '{{"sku": "cd34", "n": 1}}')"#,
            epoch("3h"),
            epoch("1h"),
        ));
        let field = |name| {
            engine.pick(
                format!("JSON_UNQUOTE(JSON_EXTRACT(info, '$.{name}'))"),
                format!("info::json ->> '{name}'"),
                format!("info ->> '{name}'"),
            )
        };
        shop.configure(&format!(
            r#"[shop]
               orders = {{ table = "store_order", key = "id", placed_at = "add_time", unpaid = "paid = 0 AND is_del = 0", close = "is_del = 1, del_time = {{now}}" }}
               items = {{ query = "SELECT oid, {} AS sku, {} AS n FROM cart_info", order = "oid", quantity = "n" }}
               stock = [{{ table = "attr_value", key = "code", item = "sku", restore = "stock = stock + {{quantity}}" }}]"#,
            field("sku"),
            field("n"),
        ));
        shop.lapsed("sweep").exits(78).says(&["shop.orders.placed_at_unit"]);
        shop.configure(&format!("shop.orders.placed_at_unit = '{unit}'"));

        shop.sweep();
        assert_eq!(shop.run("SELECT paid, is_del FROM store_order ORDER BY id"), "0 1, 0 0, 0 0");
        let just_now = format!(
            "SELECT id FROM store_order WHERE del_time BETWEEN {} AND {}",
            epoch("5m"),
            epoch("0s") + scale
        );
        assert_eq!(shop.run(&just_now), "1");
        assert_eq!(shop.run("SELECT stock FROM attr_value ORDER BY id"), "10, 8");
    }
}

fn text_keys_and_numbers_stay_text(engine: Engine) {
    let shop = Shop::empty(engine);
    shop.run(engine.pick("SET sql_mode = 'NO_BACKSLASH_ESCAPES'", "SELECT 1", "SELECT 1"));
    shop.run(&format!(
        "CREATE TABLE orders (id VARCHAR(64) PRIMARY KEY, status INT, made {});
         CREATE TABLE items (order_id VARCHAR(64), sku VARCHAR(64), n INT);
         CREATE TABLE skus (id VARCHAR(64) PRIMARY KEY, stock INT);
         CREATE TABLE notes (order_id VARCHAR(64), note VARCHAR(64))",
        engine.pick("DATETIME", "TIMESTAMP", "TEXT")
    ));
    let mut keys = [
        "'; DROP TABLE skus; --",
        "a\nb\"c\\",
        "{orders} ? $1 %s",
        "订单🛒",
        "NULL",
        "007",
        "\u{1b}[2J",
    ];
    keys.sort_unstable();
    for key in keys.map(|key| key.replace('\'', "''")) {
        shop.run(&format!("INSERT INTO orders VALUES ('{key}', 0, {{3h ago}}); INSERT INTO items VALUES ('{key}', '{key}', 2); INSERT INTO skus VALUES ('{key}', 8)"));
    }
    shop.configure(
        r#"[shop]
           timezone = "UTC"
           on_close = ["INSERT INTO notes VALUES ({order}, '{now}')"]
           orders = { table = "orders", key = "id", placed_at = "made", unpaid = "status = 0 -- not paid", close = "status = 9;" }
           items = { table = "items", order = "order_id", quantity = "n" }
           stock = [{ table = "skus", key = "id", item = "sku", restore = "stock = stock + {quantity}" }]"#,
    );
    shop.lapsed("sweep --dry-run").exits(0).says(&["a\\nb\"c\\"]).never_says("\u{1b}");
    for key in keys {
        Ran::of(&mut shop.command(&["explain", key])).exits(0).says(&["is due"]);
    }

    assert_eq!(shop.sweep().orders("order_closed"), keys);
    assert_eq!(shop.run("SELECT COUNT(*), MIN(stock), MAX(stock) FROM skus"), "7 10 10");
    assert_eq!(
        shop.run("SELECT COUNT(*), MIN(note) FROM notes JOIN orders ON id = order_id"),
        "7 {now}"
    );
    shop.run("UPDATE orders SET status = 0");
    shop.configure("[log]\nformat = 'text'");
    assert_eq!(
        shop.lapsed("sweep").stderr.lines().filter(|line| line.contains(" WARN ")).count(),
        7
    );
}

fn a_shop_without_stock_and_with_reserved_names(engine: Engine) {
    let shop = Shop::empty(engine);
    let quoted = |sql: &str| sql.replace('`', engine.pick("`", "\"", "\""));
    shop.run(&quoted(
        "CREATE TABLE `order` (`key` INT PRIMARY KEY, state INT, `Placed At` BIGINT)",
    ));
    shop.run(&quoted(&format!("INSERT INTO `order` VALUES (1, 0, {})", ago("3h").timestamp())));
    shop.configure("shop.orders = { table = 'order', key = '`key`', placed_at = 'Placed At', placed_at_unit = 'seconds', unpaid = 'state = 0', close = 'state = 1' }");

    shop.sweep();
    assert_eq!(shop.run(&quoted("SELECT state FROM `order`")), "1");
}

fn orders_that_share_a_number_cannot_claim_each_others_lines(engine: Engine) {
    let shop = Shop::usual(engine);
    shop.order(2, "1h", &[]);
    shop.run("UPDATE sample_orders SET buyer_id = 1");
    shop.configure("[shop]\npreset = 'sample'\nitems.references = 'buyer_id'");

    shop.lapsed("sweep").exits(1).says(&["cannot be told apart"]);
    assert_eq!(shop.stock(1), 8);
}

#[test]
fn a_number_that_could_steer_a_terminal_is_escaped_everywhere() {
    let (shop, number) = (Shop::usual(Engine::Sqlite), "A\u{9b}2J\u{202e}1\u{2028}\u{7f}");
    shop.run(&format!("ALTER TABLE sample_orders ADD code TEXT DEFAULT '{number}'"));
    shop.configure(
        "close.reopened = 'close'\nshop = { preset = 'sample', orders.number = 'code' }",
    );
    let assert_escaped = |line| {
        let ran = shop.lapsed(line).exits(0).says(&["202e"]);
        ["\u{9b}", "\u{202e}", "\u{2028}", "\u{7f}"].into_iter().fold(ran, Ran::never_says)
    };

    assert_escaped("sweep --dry-run");
    assert_eq!(assert_escaped("sweep").orders("order_closed"), [number]);
    assert_eq!(assert_escaped("history --json").json()["closures"][0]["number"], number);
    shop.run("UPDATE sample_orders SET status = 'unpaid'");
    shop.configure("log.format = 'text'");
    assert_escaped("sweep");
}

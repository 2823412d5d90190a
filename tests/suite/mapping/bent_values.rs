//! Values that a server would rather bend than refuse.

use crate::support::database::{Engine, Server, Setup};
use crate::support::shop::{Shop, WITH_CLOSE};

on! { [mysql, postgres, sqlite]:
    a_key_that_only_resembles_a_products_moves_no_stock,
}
on! { [mysql, postgres]: a_quantity_that_its_column_would_round_fails_its_order }
on! { [mysql]:
    text_that_spells_a_key_finds_it,
    a_value_that_does_not_fit_fails_its_order_in_any_sql_mode,
}

/// The usual order with one line, of 2 units of `item`, and stock in rows that each have 8.
fn shop_with(engine: Engine, (key, keys): (&str, &[&str]), (column, item): (&str, &str)) -> Shop {
    let shop = Shop::usual(engine);
    shop.run(&format!(
        "CREATE TABLE skus (id {key} PRIMARY KEY, stock INT);
         CREATE TABLE bought (order_id INT, sku {column}, quantity DECIMAL(9, 2));
         INSERT INTO bought VALUES (1, {item}, 2)"
    ));
    shop.insert("skus", keys.iter().map(|key| format!("{key}, 8")));
    shop.configure(
        "[shop]
         preset = 'sample'
         items.table = 'bought'
         stock = [{ table = 'skus', key = 'id', item = 'sku', restore = 'stock = stock + {quantity}' }]",
    );
    shop
}

fn a_key_that_only_resembles_a_products_moves_no_stock(engine: Engine) {
    let numbers = &["0", "12", "13", "9223372036854775807"][..];
    let mut cases = vec![
        (("BIGINT", numbers), ("VARCHAR(30)", "'12-red'")),
        (("BIGINT", numbers), ("VARCHAR(30)", "'red'")),
        (("BIGINT", numbers), ("VARCHAR(30)", "''")),
        (("BIGINT", numbers), ("VARCHAR(30)", "'12.5'")),
        (("BIGINT", numbers), ("VARCHAR(30)", "'99999999999999999999'")),
        (("BIGINT", numbers), ("DECIMAL(9, 2)", "12.5")),
        (("DECIMAL(20)", numbers), ("VARCHAR(30)", "'12-red'")),
    ];
    if engine == Engine::MySql {
        cases.extend([
            (("BIGINT UNSIGNED", &["18446744073709551615"][..]), ("VARCHAR(9)", "'-1'")),
            (("BIGINT", &["1"]), ("ENUM('red')", "'red'")),
            (("VARBINARY(9)", &["'12-red'"]), ("INT", "12")),
            (("VARCHAR(9) CHARACTER SET latin1", &["'A?'"]), ("VARCHAR(9)", "'A红'")),
        ]);
    }
    for (keys, line) in cases {
        let shop = shop_with(engine, keys, line);

        let swept = shop.lapsed("sweep");
        let event = if swept.code == 0 { "product_missing" } else { "order_failed" };
        assert_eq!(swept.orders(event), ["1"], "{line:?}");
        assert!(swept.code == 0 || engine == Engine::Postgres, "{swept:?}");
        assert_eq!(shop.run("SELECT DISTINCT stock FROM skus"), "8", "{line:?}");
    }
}

fn text_that_spells_a_key_finds_it(engine: Engine) {
    for (key, line) in [
        ("INT", ("VARCHAR(9)", "'012 '")),
        ("INT UNSIGNED", ("DECIMAL(9, 2)", "12")),
        ("INT", ("ENUM('x', '12')", "'12'")),
        ("VARCHAR(9) CHARACTER SET latin1", ("VARCHAR(9)", "'12'")),
    ] {
        let shop = shop_with(engine, (key, &["2", "12"]), line);

        shop.sweep();
        assert_eq!(shop.run("SELECT id FROM skus WHERE stock = 10"), "12", "{line:?}");
    }
}

fn a_value_that_does_not_fit_fails_its_order_in_any_sql_mode(engine: Engine) {
    let server = Server::new(engine, Setup::default());
    let sweep = |mode: &str, change: &str, config: &str| {
        let shop = Shop::on(&server);
        shop.configure(WITH_CLOSE);
        shop.product(1, 32_760);
        shop.order(1, "3h", &[(1, 50)]);
        shop.run("CREATE TABLE notes (order_id INT, note CHAR(2) NOT NULL, kind INT NOT NULL)");
        shop.run(&format!("SET GLOBAL sql_mode = '{mode}'; {change}"));
        shop.configure(config);
        (shop.lapsed("sweep --json").counts(), shop.statuses(), shop.stock(1))
    };
    let insert = |rest: &str| format!("shop.on_close = ['INSERT {rest}']");

    for (mode, change, config) in [
        ("", "ALTER TABLE sample_products MODIFY stock SMALLINT", String::new()),
        ("", "ALTER TABLE sample_orders MODIFY status ENUM('unpaid', 'paid')", String::new()),
        ("", "ALTER TABLE sample_orders MODIFY ended_at TINYINT", String::new()),
        ("", "DO 1", insert("INTO notes VALUES ({order}, 123, 1)")),
        ("", "DO 1", insert("INTO notes SELECT {order}, NULL, 1")),
        ("STRICT_ALL_TABLES", "DO 1", insert("IGNORE INTO notes VALUES ({order}, 123, 1)")),
    ] {
        let failed = ([0, 1, 0], "unpaid".into(), 32_760);
        assert_eq!(sweep(mode, change, &config), failed, "{change} {config}");
    }
    let relies_on_defaults = insert("INTO notes (order_id) VALUES ({order})");
    assert_eq!(sweep("", "DO 1", &relies_on_defaults), ([1, 0, 0], "closed".into(), 32_810));
}

fn a_quantity_that_its_column_would_round_fails_its_order(engine: Engine) {
    for (column, restore, stock) in [
        ("INT", "stock + {quantity}", None),
        ("DECIMAL(9, 1)", "GREATEST(stock + {quantity}, 0)", None),
        ("DECIMAL(9, 2)", "stock + {quantity}", Some("9.25")),
        ("INT", "stock + {quantity} * 100", Some("133")),
    ] {
        let shop = shop_with(engine, ("INT", &["1"]), ("INT", "1"));
        let change = engine.pick("MODIFY stock", "ALTER stock TYPE", "");
        shop.run(&format!("ALTER TABLE skus {change} {column}; UPDATE bought SET quantity = 1.25"));
        shop.configure(&format!(
            "shop.stock = [{{ table = 'skus', key = 'id', item = 'sku', restore = 'stock = {restore}' }}]"
        ));

        match stock {
            Some(stock) => {
                shop.sweep();
                assert_eq!(shop.run("SELECT stock FROM skus"), stock);
            }
            None => {
                shop.lapsed("sweep").exits(1).says(&["would round the quantity 1.25"]);
                assert_eq!(shop.statuses(), "unpaid");
            }
        }
    }
}

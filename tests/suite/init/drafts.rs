//! `lapsed init` on shops that no preset fits.

use crate::support::assert_has;
use crate::support::database::Engine;
use crate::support::init::accepting;
use crate::support::known_shops::fixture;
use crate::support::lapsed::{Ran, lapsed};
use crate::support::shop::{PASSWORD, Shop};

on! { [mysql, postgres, sqlite]:
    a_draft_loads_only_once_each_guess_is_settled,
    a_database_without_orders_gets_an_empty_draft,
    one_of_sixteen_shards_is_not_passed_off_as_the_shop,
}
on! { [mysql, postgres]: runners_up_come_with_their_comments, a_user_can_be_named_beside_the_url }

const GUESSES: &str =
    "table key number placed_at placed_at_unit order references quantity item restore";

fn plain_shop(engine: Engine) -> Shop {
    let shop = Shop::empty(engine);
    let time = engine.pick("DATETIME", "TIMESTAMP", "DATETIME");
    shop.run(&format!(
        "CREATE TABLE variants (id INT PRIMARY KEY, price INT, stock_quantity INT);
         CREATE TABLE orders (id INT PRIMARY KEY, order_no VARCHAR(9), status VARCHAR(20), paid_at {time}, created_at {time});
         CREATE TABLE order_logs (id INT PRIMARY KEY, order_id INT, status INT, created_at {time});
         CREATE TABLE order_lines (id INT PRIMARY KEY, order_id INT, thing INT, unit_price INT, qty INT,
                                   FOREIGN KEY (thing) REFERENCES variants (id));
         INSERT INTO variants VALUES (1, 5, 8); INSERT INTO order_lines VALUES (1, 1, 1, 5, 2);
         INSERT INTO orders VALUES (1, 'A1', 'pending', NULL, {{3h ago}}), (2, 'A2', 'paid', NULL, {{3h ago}}),
                                   (3, 'A3', 'paid', NULL, {{3h ago}}), (4, 'A4', 'x\nunpaid = ''1''', NULL, {{3h ago}})"
    ));
    shop
}

fn a_draft_loads_only_once_each_guess_is_settled(engine: Engine) {
    let shop = plain_shop(engine);
    let draft = shop.init("");
    assert_has(
        &draft,
        &[
            "'paid'         2 orders",
            "'pending'      1 order",
            "100% of 1 sampled values are found",
        ],
    );

    let open = "timezone orders.table orders.key orders.placed_at orders.unpaid orders.close items.table items.order \
                items.quantity stock[0].table stock[0].key stock[0].item stock[0].restore";
    let said = shop.lapsed("check").exits(78).stderr;
    let mut named = Vec::from_iter(
        said.lines().map(|line| line.split(": ").nth(1).unwrap().trim_start_matches("shop.")),
    );
    let mut open = Vec::from_iter(open.split_whitespace());
    named.sort();
    open.sort();
    assert_eq!(named, open);
    shop.lapsed("check --json").exits(78).says(&["\\nshop.stock[0].restore: is missing"]);

    shop.replace_config(&accepting(&draft, GUESSES));
    shop.configure("[shop]\ntimezone = 'UTC'\n[shop.orders]\nunpaid = \"status = 'pending'\"\nclose = \"status = 'expired'\"");
    shop.approve_first_sweep();
    assert_eq!(shop.sweep().orders("order_closed"), ["A1"]);
    assert_eq!(shop.run("SELECT stock_quantity FROM variants"), "10");
}

fn a_database_without_orders_gets_an_empty_draft(engine: Engine) {
    let shop = Shop::empty(engine);
    shop.run("CREATE TABLE posts (id INT PRIMARY KEY)");

    assert_has(&shop.init(""), &["no table here looks like one of orders"]);
    shop.lapsed("check").exits(78).says(&["shop.orders.table"]);
    assert_has(&shop.init("--orders POSTS"), &["\ntable = \"posts\"\nkey = \"id\""]);
    Ran::of(lapsed().args(["init", "--database", &shop.url, "--orders", "post"]))
        .exits(78)
        .says(&["did you mean posts"]);
}

fn one_of_sixteen_shards_is_not_passed_off_as_the_shop(engine: Engine) {
    let shop = Shop::empty(engine);
    for n in 0..16 {
        shop.run(&format!(
            "CREATE TABLE t_order_{n} (id INT PRIMARY KEY, status INT, create_time TIMESTAMP)"
        ));
    }

    assert_has(&shop.init(""), &["15 siblings with the same columns", "`shards`"]);
    shop.configure(
        "shop = { timezone = 'UTC', orders = { unpaid = 'status = 0', close = 'status = 4' } }",
    );
    shop.lapsed("sweep").exits(78).says(&["shop.orders.table"]);
}

fn runners_up_come_with_their_comments(engine: Engine) {
    let shop = plain_shop(engine);
    shop.run(engine.pick(
        "ALTER TABLE order_lines ADD gift_count INT COMMENT '赠品数量\nrestore = 1'",
        "ALTER TABLE order_lines ADD gift_count INT; COMMENT ON COLUMN order_lines.gift_count IS '赠品数量\nrestore = 1'",
        "",
    ));
    shop.run(
        "CREATE TABLE order_gifts (order_id INT, num INT); INSERT INTO order_gifts VALUES (77, 1)",
    );

    assert_has(
        &shop.init(""),
        &[
            "gift_count (赠品数量\\nrestore = 1)",
            "order_gifts.order_id points at orders.id: only 0 of 1",
        ],
    );
}

fn a_user_can_be_named_beside_the_url(engine: Engine) {
    let shop = plain_shop(engine);
    let (user, _) = shop.connect_with_rights("SELECT");
    let url = shop.url.replace("root@", "").replace("postgres@", "");
    let mut init = lapsed();
    init.args(["init", "--database", &format!("jdbc:{url}"), "--user", &user, "--password-file"])
        .arg(shop.path("db-password"));

    Ran::of(&mut init).exits(0).says(&[&format!("//{user}@"), "order_lines"]).never_says(PASSWORD);
}

/// The guesses for the orders' table and date, for the lines, and for the first stock entry.
fn guesses(draft: &str) -> String {
    let first = |key: &str, after: &str| {
        let section = draft.split_once(after).unwrap().1.split("\n[").next().unwrap();
        let value = section.lines().find_map(|line| line.strip_prefix(&format!("# {key} = ")));
        value.unwrap_or("-").trim_matches(['"', '\'']).split(" = ").next().unwrap().to_owned()
    };
    let [orders, items, stock] = ["\n[shop.orders]", "\n[shop.items]", "\n[[shop.stock]]"];
    let keys = [
        ("table", orders),
        ("placed_at", orders),
        ("table", items),
        ("order", items),
        ("quantity", items),
        ("table", stock),
        ("item", stock),
        ("restore", stock),
    ];
    keys.map(|(key, section)| first(key, section)).join(" ")
}

#[test]
fn no_known_shop_gets_a_draft_that_loads_and_each_gets_sound_guesses() {
    for (preset, expected) in [
        (
            "mmall",
            "mmall_order create_time mmall_order_item order_no quantity mmall_product product_id stock",
        ),
        (
            "foodie",
            "order_status created_time order_items order_id buy_counts items_spec item_spec_id stock",
        ),
        (
            "sell",
            "order_master create_time order_detail order_id product_quantity product_info product_id product_stock",
        ),
        (
            "macrozheng-mall",
            "oms_order create_time oms_order_item order_id product_quantity pms_sku_stock product_sku_id lock_stock",
        ),
        (
            "litemall",
            "litemall_order add_time litemall_order_goods order_id number litemall_goods_product product_id number",
        ),
        (
            "crmeb-java",
            "eb_store_order create_time eb_store_order_info order_id pay_num eb_store_product product_id stock",
        ),
        (
            "ruoyi-mall",
            "trade_order create_time trade_order_item order_id count product_sku sku_id stock",
        ),
        (
            "shopxo",
            "sxo_order add_time sxo_order_detail order_id buy_number sxo_goods goods_id inventory",
        ),
        ("gulimall", "oms_order create_time oms_order_item order_sn sku_quantity - - -"),
        (
            "oscar",
            "order_order date_placed order_line order_id quantity partner_stockrecord stockrecord_id num_allocated",
        ),
        (
            "opencart",
            "oc_order date_added oc_order_product order_id quantity oc_product product_id quantity",
        ),
        ("vendure", "order orderPlacedAt order_line orderId quantity - - -"),
    ] {
        let shop = Shop::known(preset);
        let draft = shop.init("--no-preset");
        assert_eq!(guesses(&draft), expected, "{draft}");

        // A person who settles only what the draft leaves empty has accepted no guess.
        shop.configure(
            "shop = { timezone = 'UTC', orders = { unpaid = '1 = 1', close = 'a = 1' } }",
        );
        shop.lapsed("sweep").exits(78).says(&["shop.orders.table", "shop.stock[0].restore"]);
    }
}

#[test]
fn a_preset_whose_sql_fails_here_is_named_and_not_used() {
    let shop = Shop::empty(Engine::MySql);
    shop.run(
        &fixture("vendure")
            .replace('"', "`")
            .replace("TIMESTAMP", "DATETIME")
            .replace("VARCHAR", "VARCHAR(40)")
            .replace("CASE id", "CASE `order`.id"),
    );

    let draft = shop.init("");
    assert_has(
        &draft,
        &["like those of the preset vendure, but its SQL fails here", "stockAllocated"],
    );
    assert!(!draft.contains("\npreset"));
}

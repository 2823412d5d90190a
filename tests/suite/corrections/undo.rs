//! Which orders an undo reopens, and what becomes of them.

use axum::http::StatusCode;
use rustix::process::Signal;

use crate::support::database::Engine;
use crate::support::endpoint::Endpoint;
use crate::support::eventually;
use crate::support::lapsed::Replica;
use crate::support::shop::{EVERY_SECOND, SAMPLE_TABLES, Shop};

on! { [mysql, postgres, sqlite]:
    five_thousand_orders_are_as_they_were,
    an_undone_order_can_be_paid_or_closes_again_after_its_grace,
    only_orders_that_are_still_closed_are_undone,
    what_is_left_of_a_product_goes_to_the_orders_that_it_serves_whole,
    scarce_stock_goes_to_the_lower_keys_of_a_batch,
    each_unit_is_taken_from_the_entry_that_got_it,
    stock_is_taken_from_a_row_that_is_no_longer_tracked,
    two_entries_for_one_column_never_take_more_than_it_has,
    orders_that_need_the_same_points_get_them_in_turn,
    an_order_that_would_not_be_unpaid_or_is_refused_stays_closed,
    an_undo_drops_the_unsent_webhook_and_any_hold,
    a_killed_undo_and_two_at_once_take_no_unit_twice,
    old_corrections_are_forgotten_once_their_closures_are,
}

fn five_thousand_orders_are_as_they_were(engine: Engine) {
    let shop = Shop::sample(engine);
    shop.backlog(5000);
    let before = shop.contents(SAMPLE_TABLES, &[]);
    shop.sweep();
    shop.lapsed("pause").exits(0);
    let closed = shop.contents(SAMPLE_TABLES, &[]);

    assert_eq!(shop.lapsed("undo --since 1h --dry-run --json").exits(0).undone(), [5000, 0, 0]);
    assert_eq!(shop.contents(SAMPLE_TABLES, &[]), closed);
    let ran = shop.lapsed("undo --since 1h --json").exits(0);
    assert_eq!((ran.undone(), ran.orders("order_undone").len()), ([5000, 0, 0], 5000));
    assert_eq!(shop.contents(SAMPLE_TABLES, &[]), before);
    shop.lapsed("undo --since 1h").exits(0).says(&["Made 0 orders", "no closure from"]);
    shop.lapsed("audit").exits(0);
}

fn an_undone_order_can_be_paid_or_closes_again_after_its_grace(engine: Engine) {
    let shop = Shop::usual(engine);
    shop.order(2, "3h", &[(1, 1)]);
    shop.order(3, "3h", &[(1, 4)]);
    shop.configure(EVERY_SECOND);
    let replica = shop.replica("a");
    replica.wait_for_nth(3, "order_closed");

    shop.lapsed("undo --order 1 --order 2").exits(0).says(&[
        "Made 2 orders unpaid again",
        "1h",
        "closing is not paused",
    ]);
    assert_eq!(replica.wait_for_a_sweep()["deferred"], 0);
    assert_eq!((shop.statuses().as_str(), shop.stock(1)), ("unpaid, unpaid, closed", 12));
    assert_eq!(shop.lapsed("sweep --dry-run --json").json()["due"], 0);
    shop.lapsed("sweep --order 1").exits(1).says(&["grace"]);
    shop.lapsed("explain 1").exits(0).says(&["not due yet", "Undone", "with a grace until"]);
    let backlog = &shop.lapsed("status --json").json()["backlog"];
    assert_eq!([&backlog["due"], &backlog["in_grace"]], [0, 2]);

    shop.run("UPDATE sample_orders SET status = 'paid' WHERE id = 1 AND status = 'unpaid'");
    shop.lapsed("undo --order 3 --grace 1s").exits(0);
    assert_eq!(replica.wait_for_nth(4, "order_closed")["order"], "3");
    replica.wait_for_a_sweep();
    assert_eq!((shop.statuses().as_str(), shop.stock(1)), ("paid, unpaid, closed", 12));
    shop.lapsed("audit").exits(0);
    assert_eq!(shop.lapsed("undo --order 3 --json").exits(0).undone(), [1, 0, 0]);
    assert_eq!(shop.stock(1), 8);
}

fn only_orders_that_are_still_closed_are_undone(engine: Engine) {
    let shop = Shop::usual(engine);
    (2..=5).for_each(|id| shop.order(id, "3h", &[(1, 1)]));
    shop.sweep();
    shop.order(6, "3h", &[(1, 1)]);
    shop.run(
        "UPDATE sample_orders SET status = 'paid' WHERE id = 2; DELETE FROM sample_orders WHERE id = 3;
         UPDATE sample_orders SET status = 'closed' WHERE id = 6;
         UPDATE lapsed_closures SET closed_at = closed_at - 7200000 WHERE order_key = '4';
         UPDATE lapsed_closures SET closed_at = closed_at - 86400000 WHERE order_key = '5'",
    );

    let ran = shop
        .lapsed("undo --since 1h --json")
        .exits(0)
        .says(&["no longer closed", "no longer in the shop"]);
    assert_eq!((ran.undone(), ran.left()), ([1, 0, 2], vec!["2".into(), "3".into()]));
    assert_eq!(
        shop.lapsed("undo --since 3h --until 1h --json").exits(0).orders("order_undone"),
        ["4"]
    );
    shop.lapsed("undo --order 1 --order 6").exits(0).says(&["undone already", "no closure of it"]);
    shop.lapsed("undo --order 7").exits(1).says(&["has no order whose id"]);
    assert_eq!(
        (shop.statuses().as_str(), shop.stock(1)),
        ("unpaid, paid, unpaid, closed, closed", 11)
    );
}

fn what_is_left_of_a_product_goes_to_the_orders_that_it_serves_whole(engine: Engine) {
    let shop = Shop::sample(engine);
    (1..=3).for_each(|id| shop.product(id, 0));
    let lines: [&[_]; 6] =
        [&[(1, 6)], &[(1, 3)], &[(1, 3), (2, 1)], &[(1, 2)], &[(2, 1), (3, 1)], &[(2, 1)]];
    (1..).zip(lines).for_each(|(id, lines)| shop.order(id, "3h", lines));
    shop.sweep();
    shop.run("UPDATE sample_products SET stock = 5 WHERE id = 1; DELETE FROM sample_products WHERE id = 3");

    for line in ["undo --since 1h --json --dry-run", "undo --since 1h --json"] {
        let ran = shop.lapsed(line).exits(1).says(&[
            "row 1 of sample_products has too little",
            "row 3 of sample_products no longer exists",
        ]);
        assert_eq!((ran.undone(), ran.left().join(" ")), ([3, 3, 0], "1 3 5".into()));
    }
    assert_eq!(shop.statuses(), "closed, unpaid, closed, unpaid, closed, unpaid");
    assert_eq!([shop.stock(1), shop.stock(2)], [0, 2]);
    shop.run("UPDATE sample_products SET stock = 9 WHERE id = 1");
    shop.lapsed("undo --since 1h").exits(1).says(&["Made 2 orders", "These stay closed"]);
    assert_eq!([shop.stock(1), shop.stock(2)], [0, 1]);
}

fn scarce_stock_goes_to_the_lower_keys_of_a_batch(engine: Engine) {
    let shop = Shop::sample(engine);
    shop.product(1, 0);
    (1..=12).for_each(|id| shop.order(id, "3h", &[(1, 1)]));
    shop.sweep();
    shop.run("UPDATE sample_products SET stock = 9");

    shop.lapsed("undo --since 1h --grace 0").exits(1).says(&["as soon as they are due"]);
    assert_eq!(
        shop.run("SELECT COUNT(*), MAX(id) FROM sample_orders WHERE status = 'unpaid'"),
        "9 9"
    );
}

fn entry(item: &str, column: &str) -> String {
    format!(
        "[[shop.stock]]\ntable = 'sample_products'\nkey = 'id'\nitem = '{item}'\nrestore = '{column} = {column} + {{quantity}}'\n"
    )
}

fn each_unit_is_taken_from_the_entry_that_got_it(engine: Engine) {
    let shop = Shop::usual(engine);
    shop.order(2, "3h", &[(1, 1)]);
    shop.run("ALTER TABLE sample_products ADD COLUMN shelf DECIMAL(10, 2)");
    let (stock, shelf) = (entry("product_id", "stock"), entry("product_id", "shelf"));
    shop.configure(&format!("{stock}{shelf}"));
    shop.sweep();
    shop.run("UPDATE lapsed_closures SET entries = NULL WHERE order_key = '2'");

    shop.configure(&shelf);
    shop.lapsed("undo --order 1")
        .exits(1)
        .says(&["sample_products (stock by id), which no [[shop.stock]] has now"]);
    shop.configure(&format!("{shelf}{stock}"));
    assert_eq!(
        shop.lapsed("undo --since 1h --json").exits(0).says(&["did not record which"]).undone(),
        [1, 0, 1]
    );
    assert_eq!(shop.run("SELECT stock, shelf FROM sample_products"), "9 NULL");
}

fn stock_is_taken_from_a_row_that_is_no_longer_tracked(engine: Engine) {
    let shop = Shop::usual(engine);
    shop.configure(&format!("{}filter = \"name <> 'off'\"", entry("product_id", "stock")));
    shop.sweep();
    // The clock was a day ahead then, too.
    shop.run("UPDATE sample_products SET name = 'off'; UPDATE lapsed_closures SET closed_at = closed_at + 86400000");

    shop.lapsed("undo --since 1h --grace 0").exits(0);
    assert_eq!((shop.statuses().as_str(), shop.stock(1)), ("unpaid", 8));
}

fn two_entries_for_one_column_never_take_more_than_it_has(engine: Engine) {
    let shop = Shop::usual(engine);
    shop.run("ALTER TABLE sample_order_items ADD COLUMN parent BIGINT DEFAULT 1; ALTER TABLE sample_products ADD COLUMN n BIGINT DEFAULT 0");
    shop.configure(&format!("{}{}", entry("product_id", "n"), entry("parent", "n")));
    shop.sweep();

    shop.run("UPDATE sample_products SET n = n - 1");
    shop.lapsed("undo --order 1").exits(1).says(&["no longer there"]);
    assert_eq!(shop.run("SELECT status, n FROM sample_orders, sample_products"), "closed 3");
    shop.run("UPDATE sample_products SET n = n + 1");
    shop.lapsed("undo --order 1").exits(0);
    assert_eq!(shop.run("SELECT status, n FROM sample_orders, sample_products"), "unpaid 0");
}

fn orders_that_need_the_same_points_get_them_in_turn(engine: Engine) {
    let shop = Shop::sample(engine);
    shop.backlog(3);
    shop.run(
        "CREATE TABLE members (id INT PRIMARY KEY, points INT); INSERT INTO members VALUES (1, 0)",
    );
    let change = |sign| {
        format!(
            "UPDATE members SET points = points {sign} 10 * (SELECT COUNT(*) FROM sample_orders WHERE id IN ({{orders}}))"
        )
    };
    shop.configure(&format!(
        "[shop]\npreset = 'sample'\non_close = '{}'\non_undo = '{}'\norders.undo_if = '(SELECT points FROM members) >= 10'",
        change('+'),
        change('-')
    ));
    shop.sweep();
    shop.run("UPDATE members SET points = points - 5");

    assert_eq!(
        shop.lapsed("undo --since 1h --json")
            .exits(1)
            .says(&["fails shop.orders.undo_if"])
            .undone(),
        [2, 1, 0]
    );
    assert_eq!(shop.run("SELECT points FROM members"), "5");
}

fn an_order_that_would_not_be_unpaid_or_is_refused_stays_closed(engine: Engine) {
    let shop = Shop::sample(engine);
    shop.backlog(20);
    shop.configure(
        "shop = { preset = 'sample', orders.unpaid = \"status = 'unpaid' AND buyer_id > 0\" }",
    );
    shop.sweep();
    shop.run("UPDATE sample_orders SET buyer_id = 0 WHERE id = 5");
    shop.refuse_updates("NEW.id = 7");

    let ran = shop
        .lapsed("undo --since 1h --json")
        .exits(1)
        .says(&["would never close again", "under review"]);
    assert_eq!((ran.undone(), ran.left().join(" ")), ([18, 2, 0], "5 7".into()));
    shop.assert_drained(2);
    assert_eq!(shop.run("SELECT COUNT(*) FROM lapsed_holds"), "0");
}

fn an_undo_drops_the_unsent_webhook_and_any_hold(engine: Engine) {
    let (shop, webhook) = (Shop::usual(engine), Endpoint::new(|_| StatusCode::SERVICE_UNAVAILABLE));
    shop.configure(&webhook.config("webhook"));
    shop.sweep();
    shop.run(
        "INSERT INTO lapsed_holds VALUES ('sample_orders', '1', 'failed', '', 9, 9999999999999)",
    );
    assert_eq!(shop.lapsed("status --json").json()["webhook"]["pending"], 1);

    shop.lapsed("undo --order 1").exits(0).says(&["the webhook is not told"]);
    assert_eq!(shop.lapsed("status --json").json()["webhook"]["pending"], 0);
    assert_eq!(shop.run("SELECT COUNT(*) FROM lapsed_holds"), "0");
}

fn a_killed_undo_and_two_at_once_take_no_unit_twice(engine: Engine) {
    let shop = Shop::sample(engine);
    shop.backlog(5000);
    // With stock to spare, a unit that was taken twice would show.
    shop.run("UPDATE sample_products SET stock = 5000");
    let before = shop.contents(SAMPLE_TABLES, &[]);
    shop.sweep();
    let start = |rate| {
        Replica::start(
            shop.command(&["undo", "--since", "1h"]).env("LAPSED__CLOSE__MAX_RATE", rate),
        )
    };

    for signal in [Signal::KILL, Signal::TERM, Signal::KILL] {
        let mut undo = start("200");
        undo.wait_for_nth(50, "order_undone");
        undo.signal(signal);
        assert_eq!(undo.wait_for_exit(), (signal == Signal::TERM).then_some(1));
    }
    assert!((1..4900).contains(&shop.count("closed")));
    let mut both = [start("2000"), start("100000")];
    both.iter_mut().for_each(|undo| assert_eq!(undo.wait_for_exit(), Some(0)));
    assert_eq!(shop.contents(SAMPLE_TABLES, &[]), before);
    assert_eq!(shop.run("SELECT COUNT(*) FROM lapsed_corrections"), "5000");
}

fn old_corrections_are_forgotten_once_their_closures_are(engine: Engine) {
    let shop = Shop::usual(engine);
    (2..=3).for_each(|id| shop.order(id, "3h", &[(1, 1)]));
    shop.sweep();
    shop.run("UPDATE sample_orders SET status = 'unpaid' WHERE id = 3");
    for line in ["undo --order 1 --grace 0s", "undo --order 2", "audit --dismiss"] {
        shop.lapsed(line).exits(0);
    }
    shop.run("UPDATE sample_orders SET status = 'paid' WHERE id = 1");
    shop.configure(&format!("journal.keep = '1s'\n{EVERY_SECOND}"));

    let replica = shop.replica("a");
    let kept = || shop.run("SELECT order_key FROM lapsed_corrections ORDER BY 1");
    eventually("the first is forgotten", || !kept().contains('1'));
    (0..2).for_each(|_| drop(replica.wait_for_a_sweep()));
    assert_eq!(kept(), "2, 3");
}

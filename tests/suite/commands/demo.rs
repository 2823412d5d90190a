//! `lapsed demo`.

use crate::support::database::Engine;
use crate::support::lapsed::{Ran, lapsed};
use crate::support::redis::Node;
use crate::support::session::Session;
use crate::support::shop::{PASSWORD, Shop};

on! { [mysql, postgres]: the_demo_leaves_a_real_database_as_it_found_it }

#[test]
fn the_demo_needs_no_server_and_ignores_the_users_settings() {
    let demo = Ran::of(lapsed().arg("demo").env("LAPSED__SHOP__PRESET", "mmall"));
    demo.exits(0).says(&[
        "wins the lock",
        "is killed",
        "finishes the tick",
        "Check passed: 300 orders",
        "the zone is probably 8h off",
        "makes 40 orders unpaid again",
        "and 90 new ones are open",
    ]);
}

fn the_demo_leaves_a_real_database_as_it_found_it(engine: Engine) {
    let (shop, redis) = (Shop::usual(engine), Node::new());

    let demo = Ran::of(lapsed().args([
        "demo",
        "--json",
        "--database",
        &shop.url,
        "--redis",
        &redis.url(),
    ]))
    .exits(0)
    .json();
    assert_eq!((demo["braked"].as_str(), demo["undone"].as_u64()), (Some("arrived_old"), Some(40)));
    assert_ne!(demo["killed"], demo["finished_by"]);
    assert_eq!(shop.run(&tables(engine)).split(", ").count(), 3);
    assert_eq!((shop.statuses().as_str(), shop.stock(1)), ("unpaid", 8));
}

#[test]
fn the_demo_creates_nothing_that_it_could_not_drop() {
    let shop = Shop::empty(Engine::MySql);
    let (_, url) = shop.connect_with_rights("SELECT, INSERT, UPDATE, DELETE, CREATE");
    let mut url: url::Url = url.parse().unwrap();
    url.set_password(Some(PASSWORD)).unwrap();

    Ran::of(lapsed().args(["demo", "--database", url.as_str()])).exits(78).says(&["DROP", "GRANT"]);
    assert_eq!(shop.run(&tables(shop.engine)), "");
}

#[test]
fn the_demo_fails_if_the_stock_is_wrong() {
    let shop = Shop::empty(Engine::Postgres);
    let mut command = lapsed();
    command.args(["demo", "--database", &shop.url]);
    let demo = std::thread::spawn(move || Ran::of(&mut command));

    crate::support::eventually("the replicas have started", || {
        shop.run(&tables(shop.engine)).contains("lapsed_locks")
    });
    let tables = shop.run(&tables(shop.engine));
    let products = tables.split(", ").find(|table| table.ends_with("products")).unwrap();
    Session::open(&shop.url).run(&format!("UPDATE {products} SET stock = stock + 1 WHERE id = 3"));
    demo.join().unwrap().exits(1).says(&["Check FAILED", "product 3"]);
}

fn tables(engine: Engine) -> String {
    format!(
        "SELECT table_name FROM information_schema.tables WHERE table_schema = {}",
        engine.pick("DATABASE()", "'public'", "")
    )
}

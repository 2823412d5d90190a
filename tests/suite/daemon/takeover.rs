//! A winner that is cut off from its database gives way, and one that is only slow does not.
//!
//! The lock and the statements have an hour here, so no test can pass by waiting for those.

use std::sync::mpsc;

use super::shop_with_redis;
use crate::support::database::{Engine, Server, Setup};
use crate::support::endpoint::Endpoint;
use crate::support::lapsed::Replica;
use crate::support::proxy::Fate;
use crate::support::redis::Node;
use crate::support::session::Session;
use crate::support::shop::{LOCK_KEY, ONE_TICK, Shop};
use crate::support::{PATIENCE, eventually};

on! { [mysql, postgres]:
    a_winner_that_is_cut_off_leaves_the_tick_to_a_standby,
    a_lone_replica_replaces_a_connection_that_has_gone_silent,
    a_host_that_dies_while_it_journals_for_a_closer_keeps_no_row,
    a_slow_statement_is_no_cut,
    a_slow_trigger_that_hides_its_session_is_no_cut,
    a_slow_statement_is_no_cut_where_no_second_session_is_allowed,
}
on! { [postgres]: a_slow_statement_is_no_cut_where_every_login_is_slow }

fn patient_shop(engine: Engine, orders: u32) -> (Shop, Node) {
    shop_with_redis(
        engine,
        orders,
        &format!("lock.ttl = '1h'\ndatabase.timeout = '1h'\n{ONE_TICK}"),
    )
}

/// Its held-up COMMIT arrives after the other has finished.
fn a_winner_that_is_cut_off_leaves_the_tick_to_a_standby(engine: Engine) {
    let (shop, _redis) = patient_shop(engine, 100);
    let proxy = shop.behind_proxy();
    proxy.trap.arm(engine.commit_marker(), 0, |_| Fate::Partitioned);
    let winner = shop.replica("winner");
    proxy.trap.wait();
    let standby = Replica::start(shop.command(&["run"]).env("LAPSED__DATABASE__URL", &shop.url));

    assert_eq!(standby.wait_for("sweep_finished")["closed"], 100);
    assert!(winner.wait_for("sweep_failed")["error"].to_string().contains("cut off from"));
    assert_eq!(winner.events("lock_released").len(), 1);
    proxy.heal();
    eventually("the winner is back", || shop.run("SELECT COUNT(*) FROM lapsed_runs") == "2");
    shop.assert_drained(100);
}

fn a_lone_replica_replaces_a_connection_that_has_gone_silent(engine: Engine) {
    for (marker, requests, fate) in [
        (engine.begin_marker(), 5, Fate::BlackHoled),
        (engine.commit_marker(), 0, Fate::ReplyBlackHoled),
    ] {
        let (shop, _redis) = patient_shop(engine, 100);
        let proxy = shop.behind_proxy();
        proxy.trap.arm(marker, requests, move |_| fate);

        let replica = shop.replica("a");
        assert!(
            replica.wait_for("sweep_failed")["error"].to_string().contains("is not running it")
        );
        replica.wait_for("sweep_finished");
        shop.assert_drained(100);
        assert_eq!(replica.events("order_closed").len(), 100);
    }
}

/// The server never hears that its connection has ended.
fn a_host_that_dies_while_it_journals_for_a_closer_keeps_no_row(engine: Engine) {
    let (shop, _redis) = patient_shop(engine, 1);
    let (proxy, url) = (shop.behind_proxy(), shop.url.clone());
    let (trap, (has_sprung, sprung)) = (proxy.trap.clone(), mpsc::channel());
    let closer = Endpoint::new(move |_| {
        Session::open(&url).run("UPDATE sample_orders SET status = 'closed'");
        let has_sprung = has_sprung.clone();
        trap.arm(engine.commit_marker(), 0, move |_| {
            has_sprung.send(()).unwrap();
            Fate::Partitioned
        });
    });
    shop.configure(&format!("lock.ttl = '1s'\n{}", closer.config("closer")));
    let doomed = shop.replica("doomed");
    sprung.recv_timeout(PATIENCE).unwrap();
    drop(doomed);

    shop.connect_through(&shop.url);
    shop.replica("other").wait_for("order_closed");
}

/// The statement outlasts two looks at its session.
fn closes_through_a_slow_refund(shop: &Shop) {
    let sleep = shop.engine.pick("SLEEP(7)", "pg_sleep(7)::text", "");
    shop.run("CREATE TABLE notes (note TEXT)");
    shop.configure(&format!(
        "shop.on_close = 'INSERT INTO notes SELECT {sleep} FROM sample_orders WHERE id IN ({{orders}})'"
    ));

    closes_without_a_cut(shop);
}

fn closes_without_a_cut(shop: &Shop) {
    let replica = shop.replica("a");
    assert_eq!(replica.wait_for("sweep_finished")["closed"], 1);
    assert!(replica.events("sweep_failed").is_empty());
    assert_eq!(replica.events("lock_acquired").len(), 1);
}

fn a_slow_statement_is_no_cut(engine: Engine) {
    let (shop, _redis) = patient_shop(engine, 1);
    closes_through_a_slow_refund(&shop);
}

/// MySQL lists a session under the definer of its trigger. On PostgreSQL the session takes on another
/// role, and its trigger changes its name.
fn a_slow_trigger_that_hides_its_session_is_no_cut(engine: Engine) {
    let (shop, _redis) = patient_shop(engine, 1);
    shop.lapsed("migrate").exits(0);
    let (user, _) = shop.connect_with_rights("ALL");
    let head = "CREATE TRIGGER slow BEFORE UPDATE ON sample_orders FOR EACH ROW";
    shop.run(&engine.pick(
        format!("{head} SET @slept = SLEEP(7)"),
        format!(
            "CREATE ROLE {user}_owner ROLE {user}; GRANT ALL ON ALL TABLES IN SCHEMA public TO {user}_owner;
             ALTER ROLE {user} SET role = {user}_owner;
             CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS
               'BEGIN SET LOCAL application_name = audit; PERFORM pg_sleep(7); RETURN NEW; END';
             {head} EXECUTE FUNCTION slow()"
        ),
        String::new(),
    ));
    closes_without_a_cut(&shop);
}

fn a_slow_statement_is_no_cut_where_every_login_is_slow(engine: Engine) {
    let server = Server::new(engine, Setup::default());
    let (shop, redis) = (Shop::on(&server), Node::new());
    shop.backlog(1);
    shop.configure(&format!("lock.url = '{}'\n{ONE_TICK}", redis.url()));
    shop.connect_directly(&shop.url);
    shop.run("ALTER SYSTEM SET pre_auth_delay = 3");
    shop.run("SELECT pg_reload_conf()");
    closes_through_a_slow_refund(&shop);
}

fn a_slow_statement_is_no_cut_where_no_second_session_is_allowed(engine: Engine) {
    let (shop, _redis) = patient_shop(engine, 1);
    shop.lapsed("migrate").exits(0);
    let (user, url) = shop.connect_with_rights("ALL");
    shop.connect_directly(&url);
    shop.run(&engine.pick(
        format!("ALTER USER {user} WITH MAX_USER_CONNECTIONS 1"),
        format!("ALTER USER {user} CONNECTION LIMIT 1; ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO {user}"),
        String::new(),
    ));
    closes_through_a_slow_refund(&shop);
}

#[test]
fn a_standby_watches_the_lock_between_its_turns() {
    let (shop, redis) = patient_shop(Engine::Sqlite, 1);
    redis.tell(&format!("SET {LOCK_KEY} stranger PX 3600000"));
    let replica = shop.replica("a");
    replica.wait_for("lock_busy");

    // Each try for the lock is a SET, and each look a script without one.
    let calls = |command: &str| {
        let counts: String = redis.ask("INFO commandstats");
        let rest = counts.split_once(&format!("cmdstat_{command}:calls=")).unwrap().1;
        rest.split(',').next().unwrap().parse::<u32>().unwrap()
    };
    eventually("it looks more often than it tries", || calls("eval") > 2 * calls("set") + 5);
    redis.tell(&format!("DEL {LOCK_KEY}"));
    replica.wait_for("order_closed");
}

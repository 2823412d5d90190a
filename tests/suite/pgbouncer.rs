//! PostgreSQL behind PgBouncer. `scripts/test --pgbouncer` puts the other tests behind one too.

use std::process::Command;
use std::time::Duration;

use crate::support::database::Engine;
use crate::support::eventually;
use crate::support::pgbouncer::{Neighbour, PgBouncer};
use crate::support::process::{program, run};
use crate::support::proxy::{Fate, Proxy};
use crate::support::session::Session;
use crate::support::shop::{EVERY_SECOND, Shop};

fn behind(shop: &Shop, settings: &str) -> PgBouncer {
    let bouncer = PgBouncer::before(&shop.url, settings);
    shop.connect_through(&bouncer.url);
    bouncer
}

#[test]
fn replicas_drain_a_backlog_in_session_mode_and_in_transaction_mode() {
    for settings in [
        "pool_mode = session",
        "pool_mode = transaction",
        "pool_mode = transaction\ndefault_pool_size = 1",
    ] {
        let shop = Shop::sample(Engine::Postgres);
        let bouncer = behind(&shop, settings);
        let _neighbour = Neighbour::at(&bouncer);
        shop.backlog(3000);
        shop.configure(EVERY_SECOND);
        shop.lapsed("check").exits(0);

        let _replicas = shop.three_replicas();
        eventually("all are closed", || shop.count("unpaid") == 0);
        shop.assert_drained(3000);
        eventually("ticks are finishing", || shop.lapsed("status").code == 0);
    }
}

/// The one process of the pool is then the one that `lapsed` has used.
#[test]
fn a_client_without_settings_of_its_own_finds_the_servers() {
    let shop = Shop::usual(Engine::Postgres);
    shop.configure("shop.timezone = 'America/Lima'\nclose.after = '1s'");
    shop.order(2, "9h", &[(1, 2)]);
    let bouncer = behind(&shop, "default_pool_size = 1");
    let all_settings = || {
        let query = "SELECT pg_backend_pid(), name, setting FROM pg_settings";
        let url = format!("{}?fallback_application_name=", bouncer.url);
        run(Command::new(program("psql")).args(["-XAt", "-c", query, &url]))
    };
    let before = all_settings();

    for command in ["check", "sweep --dry-run", "sweep", "history"] {
        shop.lapsed(command).exits(0);
        assert_eq!(all_settings(), before, "after {command}");
    }
    assert!(shop.count("closed") > 0);
}

#[test]
fn the_neighbour_finds_a_setting_that_is_left_behind() {
    let bouncer = PgBouncer::before(&Shop::empty(Engine::Postgres).url, "");
    let mut neighbour = Neighbour::at(&bouncer);
    Session::open(&bouncer.url).run("SET jit = off");
    assert_eq!(Vec::from_iter(neighbour.findings()), ["jit = off"]);
}

#[test]
fn a_command_that_only_reads_cannot_write() {
    let shop = Shop::usual(Engine::Postgres);
    let _bouncer = behind(&shop, "");
    shop.run(
        "CREATE FUNCTION limit_and_sell() RETURNS int LANGUAGE sql AS
         'UPDATE sample_products SET stock = 0 RETURNING 60'",
    );
    shop.configure("close.after_query = 'SELECT limit_and_sell()'");

    shop.lapsed("sweep --dry-run").says(&["read-only transaction"]);
    assert_eq!(shop.stock(1), 8);
}

#[test]
fn a_column_of_a_type_that_the_driver_must_look_up_is_read() {
    let shop = Shop::usual(Engine::Postgres);
    let _bouncer = behind(&shop, "");
    shop.run("CREATE TYPE mood AS ENUM ('calm'); CREATE TABLE members (id BIGINT, mood mood)");
    shop.run("INSERT INTO members VALUES (1, 'calm')");
    shop.configure(
        "shop.on_close_locks = 'SELECT mood FROM members WHERE id IN ({orders})'
         shop.on_close = 'DELETE FROM members WHERE id IN ({orders})'",
    );
    assert_eq!(shop.sweep().counts(), [1, 0, 0]);
}

/// A replica may need longer for the rows of a large backlog than a batch may stay silent.
#[test]
fn a_read_is_not_ended_while_its_rows_are_being_taken_in() {
    let shop = Shop::usual(Engine::Postgres);
    let bouncer = PgBouncer::before(&shop.url, "");
    let proxy = Proxy::to(&bouncer.url);
    shop.connect_through(&proxy.url);
    // The statement is parsed, then run, and then its transaction is ended.
    proxy.trap.arm("FROM pg_attribute", 2, |_| {
        std::thread::sleep(Duration::from_secs(5));
        Fate::Passes
    });

    assert_eq!(shop.lapsed("sweep --dry-run --json").exits(0).json()["due"], 1);
    assert!(!proxy.trap.is_armed());
}

#[test]
fn a_replica_outlives_a_restart_of_the_pooler() {
    let shop = Shop::usual(Engine::Postgres);
    let mut bouncer = behind(&shop, "");
    shop.configure(EVERY_SECOND);
    let replica = shop.replica("a");
    replica.wait_for("order_closed");

    bouncer.process.kill();
    replica.wait_for("sweep_failed");
    shop.order(2, "3h", &[(1, 2)]);
    bouncer.process.start(|| true);
    replica.wait_for_nth(2, "order_closed");
    assert_eq!(shop.stock(1), 12);
}

#[test]
fn what_the_pooler_will_never_accept_is_an_error_of_the_config() {
    let shop = Shop::usual(Engine::Postgres);
    let refuses = |url: &str, parts: &[&str]| {
        shop.connect_through(url);
        for command in ["check", "sweep", "run"] {
            shop.lapsed(command).exits(78).says(parts);
        }
    };
    let by_statement = PgBouncer::before(&shop.url, "pool_mode = statement");
    refuses(&by_statement.url, &["PgBouncer", "set its pool_mode to transaction or session"]);

    let usual = PgBouncer::before(&shop.url, "");
    refuses(&format!("jdbc:{}?currentSchema=shop", usual.url), &["PgBouncer", "ALTER ROLE"]);
    refuses(&format!("{}_misspelt", usual.url), &["no such database", "check the URL"]);

    let guarded = PgBouncer::before(&shop.url, "auth_type = md5");
    refuses(&guarded.url.replace('@', ":wrong@"), &["authentication failed", "the password"]);
    assert_eq!(shop.statuses(), "unpaid");
}

//! A job keeps its journal when the config changes.

use rustix::process::Signal;

use super::by_job;
use crate::support::database::Engine;
use crate::support::endpoint::Endpoint;
use crate::support::shards::MAPPING;
use crate::support::shop::{EVERY_SECOND, ONE_TICK, Shop};
use crate::support::{assert_has, eventually};

on! { [mysql, postgres, sqlite]:
    a_renamed_job_is_refused_until_it_has_its_records,
    shards_take_over_from_a_config_for_each_table,
    a_new_tenant_may_start_an_empty_journal,
    a_job_does_not_bring_its_journal_to_another_table,
    stock_returns_once_whichever_job_finds_the_reopened_order,
    a_closure_is_kept_while_another_job_relies_on_it,
    a_job_without_stock_goes_by_its_own_journal,
    a_pause_or_a_journal_without_a_run_is_not_left_behind,
    records_do_not_move_during_a_long_sweep,
    a_refused_reload_does_not_let_a_renamed_job_in,
}

/// Replaces all but the database.
fn rewrite(shop: &Shop, jobs: &str) {
    std::fs::write(shop.path("lapsed.toml"), format!("database.url = '{}'\n{jobs}", shop.url))
        .unwrap();
}

fn a_renamed_job_is_refused_until_it_has_its_records(engine: Engine) {
    let (shop, webhook) = (Shop::usual(engine), Endpoint::new(|_| ()));
    shop.order(2, "3h", &[(1, -1)]);
    shop.configure(&format!("{ONE_TICK}{}", webhook.config("webhook")));
    let mut replica = shop.replica("a");
    replica.wait_for("webhook_delivered");
    replica.wait_for("sweep_finished");
    shop.run("UPDATE sample_orders SET status = 'unpaid'");
    shop.lapsed("pause --reason moving").exits(0);
    rewrite(&shop, "jobs.first.shop.preset = 'sample'");
    shop.lapsed("migrate --rename-job default first").exits(75).says(&["the replica a still runs"]);
    replica.stop();
    shop.run("UPDATE lapsed_closures SET pending = 1");

    for (old, new, config) in [
        ("default", "first", "jobs.first.shop.preset = 'sample'"),
        ("first", "second", "jobs.second.shop.preset = 'sample'"),
        ("second", "default", ""),
    ] {
        rewrite(&shop, config);
        let rename = format!("migrate --rename-job {old} {new}");
        for command in ["sweep", "run", "check"] {
            shop.lapsed(command).exits(78).says(&[&format!("`lapsed {rename}`")]);
        }
        shop.lapsed(&rename).exits(0).says(&["Took 1 closure, 1 run and 1 hold", "with its pause"]);
        shop.lapsed(&rename).exits(1).says(&["has no records"]);
        shop.lapsed("check").exits(0).never_says("belong to no job");
    }
    shop.lapsed("resume").says(&["resumes"]);
    rewrite(&shop, &webhook.config("webhook"));
    assert_eq!(shop.lapsed("sweep --json").exits(1).orders("order_reopened"), ["1"]);
    assert_eq!((shop.stock(1), webhook.requests().len()), (10, 2));
}

fn shards_take_over_from_a_config_for_each_table(engine: Engine) {
    let shop = Shop::sample(engine);
    shop.add_shards(3, 2);
    for n in ["0", "1", "2"] {
        rewrite(&shop, &MAPPING.replace("jobs.orders.", "").replace("{shard.n}", n));
        assert_eq!(shop.sweep().counts(), [2, 0, 0]);
    }

    for (old, new) in [("default", "orders"), ("orders", "mall")] {
        rewrite(
            &shop,
            &format!(
                "jobs.{new}.shards.n = '0..2'\n{}",
                MAPPING.replace("jobs.orders", &format!("jobs.{new}"))
            ),
        );
        shop.lapsed("sweep").exits(78);
        let renamed = shop.lapsed(&format!("migrate --rename-job {old} {new} --json")).exits(0);
        assert_eq!(by_job(&renamed, "/moved/closures"), format!("{new}/0 2, {new}/1 2, {new}/2 2"));
    }
    shop.run("UPDATE orders_1 SET status = 0");
    assert_eq!(shop.sweep().orders("order_reopened"), ["1", "2"]);
}

fn a_new_tenant_may_start_an_empty_journal(engine: Engine) {
    let shop = Shop::usual(engine);
    let tenants = |ids: &str| {
        let mapping = r#"{ preset = 'sample', orders.unpaid = "status = 'unpaid' AND buyer_id = {shard.id}" }"#;
        rewrite(&shop, &format!("[jobs.tenant]\nshards.id = {ids}\nshop = {mapping}"));
    };
    tenants("[1, 2]");
    shop.sweep();

    tenants("[2, 3]");
    (2..=3).for_each(|id| shop.order(id, "3h", &[]));
    shop.lapsed("sweep").exits(78).says(&["`lapsed migrate --new-journal --job tenant/3`"]);
    assert_eq!(shop.statuses(), "closed, closed, unpaid");
    shop.lapsed("migrate --rename-job tenant/2 tenant/3").exits(78).says(&["still a job"]);
    shop.lapsed("migrate --rename-job default tenant").exits(78).says(&["share a table"]);
    shop.lapsed("migrate --new-journal --job tenant/3").exits(0);
    shop.sweep();
    assert_eq!(shop.count("closed"), 3);
    shop.lapsed("check").exits(0).says(&["the records of tenant/1 belong to no job"]);
}

fn a_job_does_not_bring_its_journal_to_another_table(engine: Engine) {
    let shop = Shop::sample(engine);
    shop.add_shards(2, 2);
    rewrite(&shop, &MAPPING.replace("{shard.n}", "0"));
    shop.sweep();

    rewrite(&shop, &MAPPING.replace("{shard.n}", "1"));
    shop.lapsed("sweep").exits(78).says(&["is about the orders of orders_0", "a new name"]);
    shop.run("ALTER TABLE orders_0 RENAME TO orders_9; ALTER TABLE lines_0 RENAME TO lines_9; UPDATE orders_9 SET status = 0");
    rewrite(&shop, &MAPPING.replace("{shard.n}", "9"));
    assert_eq!(shop.sweep().orders("order_reopened"), ["1", "2"]);
}

fn stock_returns_once_whichever_job_finds_the_reopened_order(engine: Engine) {
    let shop = Shop::usual(engine);
    shop.sweep();
    // The first release knows no `lapsed_jobs`.
    shop.run("DELETE FROM lapsed_jobs");
    let only = |job: &str, buyers: &str| {
        format!(
            r#"{job}shop = {{ preset = 'sample', orders.unpaid = "status = 'unpaid' AND {buyers}" }}"#
        ) + "\n"
    };
    rewrite(&shop, &(only("", "buyer_id > 2") + &only("jobs.split.", "buyer_id <= 2")));
    shop.order(2, "3h", &[(1, 3)]);
    shop.run("UPDATE sample_orders SET status = 'unpaid'");

    let explained = shop.lapsed("explain 1 --job split --json");
    assert_eq!(by_job(&explained, "/orders/0/state"), "split reopened");
    assert_eq!(by_job(&shop.lapsed("sweep --dry-run --json"), "/due"), "default 0, split 1");
    assert_eq!(shop.sweep().orders("order_reopened"), ["1"]);
    assert_eq!((shop.statuses().as_str(), shop.stock(1)), ("unpaid, closed", 13));

    shop.run("UPDATE sample_orders SET status = 'unpaid'");
    for config in [only("", "1 = 1") + &only("jobs.split.", "buyer_id <= 2"), String::new()] {
        rewrite(&shop, &config);
        shop.sweep();
        assert_eq!((shop.statuses().as_str(), shop.stock(1)), ("unpaid, unpaid", 13));
    }
}

fn a_closure_is_kept_while_another_job_relies_on_it(engine: Engine) {
    let shop = super::tenants::shop(engine);
    shop.sweep();
    shop.run("UPDATE sample_orders SET status = 'unpaid', buyer_id = 2 WHERE id = 1");
    assert_eq!(shop.sweep().orders("order_reopened"), ["1"]);

    shop.configure(&format!("{EVERY_SECOND}[journal]\nkeep = '1s'"));
    let replica = shop.replica("a");
    let journal = || shop.run("SELECT orders_table FROM lapsed_closures");
    eventually("the other closures are forgotten", || !journal().contains(','));
    replica.wait_for_nth(replica.events("sweep_finished").len() + 9, "sweep_finished");
    assert_eq!((journal().as_str(), shop.stock(1)), ("job:tenant/1", 13));
}

fn a_job_without_stock_goes_by_its_own_journal(engine: Engine) {
    let shop = super::tenants::shop(engine);
    shop.sweep();
    shop.run("UPDATE sample_orders SET status = 'shipped', placed_at = {8d ago} WHERE id = 1");
    shop.run("UPDATE sample_orders SET status = 'unpaid' WHERE id = 3");

    shop.sweep();
    assert_eq!((shop.statuses().as_str(), shop.stock(1)), ("received, closed, closed", 18));
}

fn a_pause_or_a_journal_without_a_run_is_not_left_behind(engine: Engine) {
    let shop = Shop::usual(engine);
    shop.lapsed("pause").exits(0);
    rewrite(&shop, "jobs.first.shop.preset = 'sample'");
    shop.lapsed("sweep").exits(78).says(&["has a pause under the job default"]);
    shop.lapsed("migrate --rename-job default first").exits(0);
    shop.lapsed("sweep").exits(75);

    shop.lapsed("resume").exits(0);
    shop.sweep();
    shop.run("DELETE FROM lapsed_runs");
    rewrite(&shop, "jobs.second.shop.preset = 'sample'");
    shop.lapsed("sweep").exits(78).says(&["has a journal under the job first"]);
}

fn a_refused_reload_does_not_let_a_renamed_job_in(engine: Engine) {
    let shop = Shop::usual(engine);
    let replica = shop.replica("a");
    replica.wait_for("sweep_finished");

    let renamed = "jobs.orders = { shop.preset = 'sample', close.after = '3h' }\n";
    let broken = "jobs.other.shop = { preset = 'sample', orders.table = 'missing' }";
    for (place, (config, error)) in [
        (format!("shop.preset = 'sample'\n{renamed}{broken}"), "has no table missing"),
        (renamed.into(), "--rename-job default orders"),
    ]
    .into_iter()
    .enumerate()
    {
        rewrite(&shop, &config);
        replica.signal(Signal::HUP);
        let failure = replica.wait_for_nth(place + 1, "reload_failed");
        assert_has(failure["error"].as_str().unwrap(), &[error]);
    }
}

fn records_do_not_move_during_a_long_sweep(engine: Engine) {
    let shop = Shop::sample(engine);
    shop.backlog(600);
    shop.configure(&format!("{EVERY_SECOND}[close]\nmax_rate = 1"));
    let replica = shop.replica("a");
    replica.wait_for("order_closed");

    shop.run("UPDATE lapsed_replicas SET seen_at = 0");
    eventually("the replica shows itself", || {
        shop.run("SELECT seen_at FROM lapsed_replicas") != "0"
    });
    rewrite(&shop, "jobs.new.shop.preset = 'sample'");
    shop.lapsed("migrate --rename-job default new").exits(75).says(&["the replica a still runs"]);
    assert!(replica.events("sweep_finished").is_empty());
}

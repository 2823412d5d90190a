//! `[jobs]` as people write it, rightly and wrongly.

use serde_json::json;

use super::by_job;
use crate::support::lapsed::{Ran, lapsed};

const TOP: &str = "database.url = 'mysql://app:hunter2@db/mall'\n";
const SHOP: &str = "shop = { preset = 'mmall', orders.table = 'orders_{shard.n}' }";

fn show(config: &str, flags: &str) -> Ran {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("c.toml"), config).unwrap();
    std::fs::write(directory.path().join("password"), "hunter2").unwrap();
    let line = format!("check --show-config --json -c c.toml {flags}");
    Ran::of(lapsed().current_dir(directory.path()).args(line.split_whitespace()))
}

#[test]
fn a_job_inherits_the_servers_key_by_key_and_nothing_of_the_shop() {
    let shown = show(
        "database = { url = 'mysql://db/mall', password_file = 'password', timeout = '9s' }
         lock = { url = 'redis://cache', key = 'K' }
         close.after = '5h'
         shop.preset = 'mmall'
         [jobs.own]
         database.password = 'hunter2'
         lock = { key = 'OWN', urls = ['redis://other'] }
         shop.preset = 'litemall'
         [jobs.confirm]
         shop.orders = { table = 'o', key = 'id', placed_at = 'at', unpaid = 's = 1', close = 's = 2' }",
        "",
    )
    .exits(0)
    .never_says("hunter2");

    assert_eq!(by_job(&shown, "/lock/key"), "default K, own OWN, confirm K:confirm");
    assert_eq!(by_job(&shown, "/database/timeout"), "default 9s, own 9s, confirm 9s");
    assert_eq!(by_job(&shown, "/close/after"), "default 5h, own 30m, confirm 2h");
    assert_eq!(shown.json()["jobs"][2]["shop"]["stock"], json!(null));
}

#[test]
fn a_shards_values_stand_in_every_string_and_job_picks_by_name() {
    let config = r#"database.url = 'mysql://db-{shard.db}/mall'
        [jobs.o]
        shards = { n = '09..10', db = ['a', 'ab'] }
        shop = { preset = 'mmall', orders.unpaid = "tenant = '{shard.n}' AND at < {now}" }"#;

    assert_eq!(
        by_job(&show(config, "--job o/a").exits(0), "/shop/orders/unpaid"),
        "o/a/09 tenant = '09' AND at < {now}, o/a/10 tenant = '10' AND at < {now}"
    );
    assert_eq!(
        by_job(&show(config, "--job o/ab/10").exits(0), "/database/url"),
        "o/ab/10 mysql://db-ab/mall"
    );
    show(config, "--job o/b").exits(78).says(&["--job", "choose from o/a, o/ab"]);
}

#[test]
fn without_jobs_a_placeholder_in_quotes_is_the_shops_own_text() {
    let config =
        format!(r#"{TOP}shop = {{ preset = 'mmall', orders.unpaid = "note = '{{shard.n}}'" }}"#);
    assert_eq!(
        show(&config, "--job default").exits(0).json()["shop"]["orders"]["unpaid"],
        "note = '{shard.n}'"
    );
}

#[test]
fn wrong_shards_are_named_with_their_fix() {
    for (shards, key, fix) in [
        ("'0..3'", "jobs.o.shards:", "{ n = \"0..15\" }"),
        ("{}", "jobs.o.shards:", "{ n = \"0..15\" }"),
        ("{ n = 16 }", "jobs.o.shards.n", "a range such as"),
        ("{ n = '0-15' }", "jobs.o.shards.n", "a range such as"),
        ("{ n = '0..=15' }", "jobs.o.shards.n", "both included"),
        ("{ n = '-1..3' }", "jobs.o.shards.n", "whole numbers"),
        ("{ n = '15..0' }", "jobs.o.shards.n", "write \"0..15\""),
        ("{ n = '00..100' }", "jobs.o.shards.n", "write \"000..100\""),
        ("{ n = [] }", "jobs.o.shards.n", "is empty"),
        ("{ n = ['0..2', 2] }", "jobs.o.shards.n", "has 2 twice"),
        ("{ n = ['a/b'] }", "jobs.o.shards.n", "letters, digits"),
        ("{ n = ['', 'a'] }", "jobs.o.shards.n", "letters, digits"),
        ("{ 'n m' = '0..1' }", "jobs.o.shards.n m", "letters, digits"),
        ("{ n = '0..18446744073709551615' }", "jobs.o.shards.n", "more than 1024 jobs"),
        ("{ n = '0..1023', db = '0..1023' }", "jobs.o.shards", "more than 1024 jobs"),
        ("{ m = '0..1' }", "jobs.o.shop.orders.table", "choose from m"),
        ("{ n = '0..1', db = ['a', 'b'] }", "jobs.o.shards", "use each {shard.NAME}"),
    ] {
        show(&format!("{TOP}[jobs.o]\nshards = {shards}\n{SHOP}"), "").exits(78).says(&[key, fix]);
    }
    let most = format!("{TOP}[jobs.o]\nshards.n = '1..1024'\n{SHOP}");
    show(&most, "--job o/1024").exits(0);
    show(&format!("shop.preset = 'sell'\n{most}"), "").exits(78).says(&["more than 1024 jobs"]);
}

#[test]
fn a_wrong_job_is_named_with_its_fix() {
    let mmall = "shop.preset = 'mmall'";
    let typo = |text: &str| {
        format!(r#"[jobs.a]{}shards.n = [1]{0}{mmall}{0}shop.orders.unpaid = "t = '{text}'""#, "\n")
    };
    for (config, key, fix) in [
        ("jobs = 1".into(), "jobs:", "[jobs.NAME]"),
        ("[jobs]".into(), "jobs:", "[jobs.NAME]"),
        (format!("[[jobs]]\n{mmall}"), "jobs:", "[jobs.NAME]"),
        ("[jobs.a]".into(), "jobs.a:", "a shop of its own"),
        (format!("[jobs.'a/b']\n{mmall}"), "jobs.a/b", "letters, digits"),
        (format!("[jobs.'a.b']\n{mmall}"), "jobs.a.b", "letters, digits"),
        (format!("[jobs.'订单']\n{mmall}"), "jobs.订单", "letters, digits"),
        (format!("[jobs.default]\n{mmall}"), "jobs.default", "top-level [shop]"),
        (format!("[jobs.{}]\n{mmall}", "a".repeat(101)), "jobs.aaa", "shorten"),
        ("[jobs.a]\nclose.after = '1h'".into(), "jobs.a.shop", "not inherited"),
        (format!("[jobs.a]\n{mmall}\nshard.n = [1]"), "jobs.a.shard", "did you mean shards"),
        (format!("[jobs.a]\n{mmall}\nlog.level = 'warn'"), "jobs.a.log", "no key of [jobs.a]"),
        (format!("[jobs.a]\n{mmall}\nclose.after = 2"), "jobs.a.close.after", "\"2h\""),
        ("[jobs.a]\nshop.preset = 'mmal'".into(), "jobs.a.shop.preset", "did you mean mmall"),
        (
            "[jobs.a]\nshop.orders.table = 't'".into(),
            "jobs.a.shop.orders.key",
            "under [jobs.a.shop.orders]",
        ),
        (
            format!("[jobs.a]\n{mmall}\nshop.on_close = ['DROP x']"),
            "jobs.a.shop.on_close[0]",
            "{orders}",
        ),
        (format!("lock.key = ''\n[jobs.a]\n{mmall}"), "lapsed: lock.key", "is empty"),
        (format!("lock.key = ['a']\n[jobs.a]\n{mmall}"), "lapsed: lock.key", "one value"),
        (format!("lock.ttl = 5\n[jobs.a]\n{mmall}"), "lapsed: lock.ttl", "no unit"),
        (
            format!("database.connections = 1\n[jobs.a]\n{mmall}"),
            "lapsed: database.connections",
            "from 2",
        ),
        (
            format!("close.after = '1h'\n[jobs.a]\n{mmall}"),
            "close: applies to no job",
            "[jobs.NAME.close]",
        ),
        (
            format!("webhook.url = 'http://a'\n[jobs.a]\n{mmall}"),
            "webhook: applies to no job",
            "[jobs.NAME.webhook]",
        ),
        (format!("[jobs.a]\n{SHOP}"), "jobs.a.shop.orders.table", "a job without shards"),
        (format!("{SHOP}\n[jobs.a]\n{mmall}"), "lapsed: shop.orders.table", "a job without shards"),
        (typo("{shards.n}"), "jobs.a.shop.orders.unpaid", "{shard.NAME}"),
        (typo("{ shard.n }"), "jobs.a.shop.orders.unpaid", "{shard.NAME}"),
        (typo("${shard.n}"), "jobs.a.shop.orders.unpaid", "{shard.NAME}"),
        (typo("{{shard.n}}"), "jobs.a.shop.orders.unpaid", "{shard.NAME}"),
        (typo("{shrad.n}"), "jobs.a.shop.orders.unpaid", "{shard.NAME}"),
        (typo("{shard.n"), "jobs.a.shop.orders.unpaid", "{shard.NAME}"),
        (typo("{shard.N}"), "jobs.a.shop.orders.unpaid", "did you mean n"),
        (
            format!("{mmall}\n[jobs.a]\n{mmall}"),
            "jobs.a: default and a would close the same",
            "remove one",
        ),
        (
            format!(
                "[jobs.a]\n{mmall}\n[jobs.b]\n{mmall}\nshop.orders.unpaid = 'status=10 -- again'\ndatabase.url = 'jdbc:mysql://DB:3306/mall?user=b'"
            ),
            "jobs.b: a and b would close the same",
            "another `unpaid`",
        ),
    ] {
        show(&format!("{TOP}{config}"), "").exits(78).says(&[key, fix]).never_says("hunter2");
    }
}

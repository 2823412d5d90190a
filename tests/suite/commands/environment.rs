//! A config from the environment, with a file or without one.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;

use rustix::process::Signal;
use toml::{Table, Value};

use crate::support::database::Engine;
use crate::support::examples;
use crate::support::lapsed::{Ran, Replica, lapsed};
use crate::support::shop::Shop;

/// Each variable's name is given without its prefix.
fn without_file(arguments: &str, variables: &[(&str, &str)]) -> Command {
    let usual = Path::new("/etc/lapsed/lapsed.toml");
    assert!(!usual.exists(), "these tests need a machine without {usual:?}");
    let mut command = lapsed();
    command.args(arguments.split(' '));
    command.envs(variables.iter().map(|(name, value)| (format!("LAPSED__{name}"), value)));
    command
}

fn show(variables: &[(&str, &str)]) -> Ran {
    let all = [&[("DATABASE__URL", "mysql://db/mall")], variables].concat();
    Ran::of(&mut without_file("check --show-config", &all))
}

#[test]
fn a_replica_runs_and_reloads_with_no_file() {
    let shop = Shop::usual(Engine::Sqlite);
    shop.run("CREATE TABLE notes (note TEXT)");
    let note = |text| {
        format!("INSERT INTO notes SELECT '{text}' FROM sample_orders WHERE id IN ({{orders}})")
    };
    let variables = [
        ("DATABASE__URL", &*shop.url),
        ("SHOP__TIMEZONE", "UTC"),
        ("SHOP__ORDERS__TABLE", "sample_orders"),
        ("SHOP__ORDERS__KEY", "id"),
        ("SHOP__ORDERS__PLACED_AT", "placed_at"),
        ("SHOP__ORDERS__UNPAID", "status = 'unpaid'"),
        ("SHOP__ORDERS__CLOSE", "status = 'closed'"),
        ("SHOP__ITEMS__TABLE", "sample_order_items"),
        ("SHOP__ITEMS__ORDER", "order_id"),
        ("SHOP__ITEMS__QUANTITY", "quantity"),
        ("SHOP__STOCK__0__TABLE", "sample_products"),
        ("SHOP__STOCK__0__KEY", "id"),
        ("SHOP__STOCK__0__ITEM", "product_id"),
        ("SHOP__STOCK__0__RESTORE", "stock = stock + {quantity}"),
        ("SHOP__ON_CLOSE__1", &note("second")),
        ("SHOP__ON_CLOSE__0", &note("first")),
    ];
    let replica = Replica::start(&mut without_file("run", &variables));
    replica.wait_for("order_closed");
    assert_eq!((shop.stock(1), shop.run("SELECT note FROM notes")), (10, "first, second".into()));

    replica.signal(Signal::HUP);
    replica.wait_for("config_reloaded");
}

/// `lists` says whether a list becomes one variable, or one for each of its values.
fn flatten(name: String, value: &Value, lists: Lists, variables: &mut Vec<(String, String)>) {
    match value {
        Value::Table(table) => table.iter().for_each(|(key, value)| {
            flatten(format!("{name}__{}", key.to_uppercase()), value, lists, variables)
        }),
        Value::Array(list) if lists == Lists::Numbered && !list.is_empty() => {
            (0..).zip(list).for_each(|(place, value)| {
                flatten(format!("{name}__{place}"), value, lists, variables)
            })
        }
        Value::String(text) => variables.push((name, text.clone())),
        other => variables.push((name, other.to_string())),
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Lists {
    Whole,
    Numbered,
}

/// The environment has only text, so the comparison is of each value's text.
#[test]
fn every_example_config_means_the_same_as_variables() {
    let directory = tempfile::tempdir().unwrap();
    examples::write_named_files(directory.path());
    let in_effect = |variables: &[(String, String)], text: &str| {
        std::fs::write(directory.path().join("c.toml"), text).unwrap();
        let mut command = lapsed();
        command.args(["check", "--show-config"]).envs(variables.to_vec());
        let shown = Ran::of(command.env("LAPSED_CONFIG", directory.path().join("c.toml"))).exits(0);
        let mut values = Vec::new();
        for (job, text) in shown.stdout.split("\n# == ").enumerate() {
            let text = if job == 0 { text } else { text.split_once('\n').unwrap().1 };
            flatten(
                job.to_string(),
                &Value::Table(text.parse().unwrap()),
                Lists::Numbered,
                &mut values,
            );
        }
        values.sort();
        values
    };
    for example in examples::all(Path::new(env!("CARGO_MANIFEST_DIR"))) {
        let (table, expected) = (example.parse::<Table>().unwrap(), in_effect(&[], &example));
        for lists in [Lists::Whole, Lists::Numbered] {
            let mut variables = Vec::new();
            flatten("LAPSED".into(), &table.clone().into(), lists, &mut variables);
            assert_eq!(in_effect(&variables, ""), expected, "{lists:?}:\n{example}");
        }
    }
}

#[test]
fn the_flag_comes_before_the_variable_and_a_named_file_must_exist() {
    let shop = Shop::usual(Engine::Sqlite);
    let explain = |config: &OsStr| {
        Ran::of(
            without_file("explain 1", &[("DATABASE__URL", &shop.url)]).env("LAPSED_CONFIG", config),
        )
    };
    shop.configure("close.after = '9h'");
    explain(shop.path("lapsed.toml").as_ref()).exits(0).says(&["9h"]);
    explain("".as_ref()).exits(0).never_says("9h");
    explain("/nowhere.toml".as_ref()).exits(78).says(&["/nowhere.toml"]);
    Ran::of(shop.command(&["explain", "1"]).env("LAPSED_CONFIG", "/nowhere.toml")).exits(0);

    Ran::of(&mut without_file("run", &[("LOG__LEVEL", "info")]))
        .exits(78)
        .says(&["/etc/lapsed/lapsed.toml", "LAPSED_CONFIG"]);
}

#[test]
fn a_wrong_list_is_named_with_its_fix() {
    show(&[("WEBHOOK__EVENTS__1", "undone")])
        .exits(78)
        .says(&["webhook.events[0]: is missing", "0, 1, 2"]);
    show(&[("SHOP__STOCK__5000__TABLE", "t")]).exits(78).says(&["more than 1000 entries"]);
    let deep = format!("{}{}", "[".repeat(70), "]".repeat(70));
    show(&[("SHOP__STOCK", &deep)]).exits(78).says(&["LAPSED__SHOP__STOCK", "8 deep"]);
    for list in ["[redis://:hunter2@a]", r#"[{"url": "hunter2"}]"#, "['hunter2'] more"] {
        show(&[("LOCK__URLS", list)])
            .exits(78)
            .says(&["LAPSED__LOCK__URLS: is not a TOML list"])
            .never_says("hunter2");
    }
    show(&[("LOCK____URL", "redis://a")]).exits(78).says(&["lock..url", "two underscores"]);
}

#[test]
fn a_name_that_lacks_an_underscore_is_refused() {
    for name in ["LAPSED__DATABASE_URL", "LAPSED__CLOSE_AFTER", "LAPSED_CLOSE__AFTER"] {
        Ran::of(without_file("check", &[]).env(name, "3d"))
            .exits(78)
            .says(&[name, "two underscores"]);
    }
    let mut beside_a_service =
        without_file("check --show-config", &[("DATABASE__URL", "mysql://db/mall")]);
    Ran::of(beside_a_service.env("LAPSED_SERVICE_HOST", "10.0.0.1")).exits(0);
}

#[test]
fn a_number_keeps_a_value_that_stands_for_a_list_of_one() {
    let shop = Shop::usual(Engine::Sqlite);
    shop.configure(
        "shop.on_close = 'DELETE FROM first WHERE id IN ({orders})'
         shop.stock = { table = 'shelves', key = 'id', item = 'sku', restore = 'n = n + {quantity}' }",
    );
    let mut command = shop.command(&["check", "--show-config"]);
    command.env("LAPSED__SHOP__ON_CLOSE__1", "DELETE FROM second WHERE id IN ({orders})");
    Ran::of(command.env("LAPSED__SHOP__STOCK__0__FILTER", "is_tracked")).exits(0).says(&[
        "FROM first",
        "FROM second",
        "shelves",
        "is_tracked",
    ]);
}

#[test]
fn a_secret_that_is_not_text_never_shows() {
    let secret = OsStr::from_bytes(b"hunter2\xff");
    Ran::of(without_file("check", &[]).env("LAPSED__DATABASE__PASSWORD", secret))
        .exits(78)
        .says(&["LAPSED__DATABASE__PASSWORD: is not UTF-8"])
        .never_says("hunter2");
}

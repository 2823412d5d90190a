//! What ends a trip, and what it approves.

use rustix::process::Signal;

use super::{BRAKE, approved, place, trips};
use crate::support::database::Engine;
use crate::support::eventually;
use crate::support::lapsed::{Ran, lapsed};
use crate::support::shop::{EVERY_SECOND, Shop};

on! { [mysql, postgres, sqlite]:
    an_approved_backlog_drains_through_a_restart,
    orders_that_fall_due_during_a_long_drain_are_not_too_many,
    only_resuming_a_trip_approves,
    an_edit_during_a_trip_is_named_before_it_is_approved,
    a_few_orders_can_be_closed_by_hand_during_a_trip,
    an_approval_does_not_cover_orders_that_come_later,
    init_proposes_a_number_from_the_busiest_hour,
}

fn an_approved_backlog_drains_through_a_restart(engine: Engine) {
    let shop = Shop::sample(engine);
    shop.backlog(1000);
    shop.run("DELETE FROM sample_order_items WHERE order_id > 300");
    shop.configure(&format!("{BRAKE}close.max_rate = 300\nlock.ttl = '1s'\n{EVERY_SECOND}"));
    let first = shop.replica("a");
    first.wait_for("brake_tripped");

    let approved = shop.lapsed("resume --json").exits(0).json();
    assert_eq!(approved["approved"]["due"], 1000);
    first.wait_for_nth(100, "order_closed");
    first.signal(Signal::KILL);
    let second = shop.replica("b");
    eventually("all close", || shop.count("closed") == 1000);
    second.wait_for_a_sweep();
    assert_eq!((first.events("brake_tripped").len(), second.events("brake_tripped").len()), (1, 0));
    shop.assert_drained(1000);
    shop.lapsed("status").exits(0);
}

fn orders_that_fall_due_during_a_long_drain_are_not_too_many(engine: Engine) {
    let shop = Shop::sample(engine);
    shop.backlog(300);
    shop.configure(&format!("{BRAKE}close = {{ after = '1s', max_rate = 60 }}\n{EVERY_SECOND}"));
    shop.approve_first_sweep();

    let replica = shop.replica("a");
    replica.wait_for("order_closed");
    place(&shop, 1000..1060, "0s");
    replica.wait_for_nth(360, "order_closed");
    assert!(replica.events("brake_tripped").is_empty());
}

fn only_resuming_a_trip_approves(engine: Engine) {
    let shop = Shop::usual(engine);
    shop.configure(BRAKE);
    shop.lapsed("pause").exits(0);
    assert!(shop.lapsed("resume --json").exits(0).json()["approved"].is_null());
    trips(&shop, "unapproved");

    // An earlier release's `resume` only deletes the pause.
    shop.run("DELETE FROM lapsed_pauses");
    shop.lapsed("sweep").exits(75).says(&["the brake tripped (unapproved)"]);
    assert_eq!(shop.run("SELECT COUNT(*) FROM lapsed_pauses WHERE ends_at IS NULL"), "1");
    assert!(shop.lapsed("pause --for 1s --json").exits(0).json()["paused"]["until"].is_null());
    shop.lapsed("pause").exits(0).says(&["will approve that"]);
    shop.lapsed("sweep --limit 1").exits(75);
    shop.lapsed("resume").exits(0).says(&["approved this config with its 1 due order"]);
    assert_eq!(shop.sweep().counts(), [1, 0, 0]);
}

fn an_edit_during_a_trip_is_named_before_it_is_approved(engine: Engine) {
    let shop = Shop::usual(engine);
    place(&shop, 2..6, "10m");
    shop.configure(BRAKE);
    trips(&shop, "unapproved");
    shop.lapsed("status").never_says("since the trip");

    shop.configure("close.after = '3m'");
    let edit = "since the trip, close.after has changed from \"2h\" to \"3m\"";
    shop.lapsed("status").exits(1).says(&[edit, "approves that too"]);
    shop.lapsed("check").exits(0).says(&[edit, "approves that too"]);
    shop.lapsed("resume").exits(0).says(&[edit, "5 are due where the trip stopped 1"]);
}

fn a_few_orders_can_be_closed_by_hand_during_a_trip(engine: Engine) {
    let shop = Shop::sample(engine);
    shop.backlog(5);
    shop.configure(BRAKE);

    shop.lapsed("sweep --order 1").exits(0);
    trips(&shop, "unapproved");
    shop.lapsed("sweep --limit 2").exits(0);
    shop.lapsed("undo --order 1").exits(0);
    shop.lapsed("sweep").exits(75);
    assert_eq!(shop.statuses(), "unpaid, closed, closed, unpaid, unpaid");
}

fn an_approval_does_not_cover_orders_that_come_later(engine: Engine) {
    let shop = approved(engine);
    place(&shop, 100..200, "3h");
    trips(&shop, "too_many").says(&["overdue as they turned up"]);
    shop.lapsed("resume").exits(0);

    place(&shop, 2..60, "3h");
    trips(&shop, "too_many").says(&["58 are due at once"]);
}

fn init_proposes_a_number_from_the_busiest_hour(engine: Engine) {
    let shop = Shop::sample(engine);
    let hours = [("2026-01-31 12", 330), ("2026-01-31 13", 150), ("2026-02-01 12", 90)];
    let times = hours
        .into_iter()
        .flat_map(|(hour, orders)| (0..orders).map(move |n| format!("{hour}:{:02}:00", n % 60)));
    shop.insert(
        "sample_orders",
        (1..).zip(times).map(|(id, time)| format!("{id}, 1, 'paid', '{time}', NULL")),
    );
    shop.lapsed("check").exits(0).says(&["warning  brake", "add [brake]"]);

    let draft = Ran::of(lapsed().args(["init", "--database", &shop.url]))
        .exits(0)
        .says(&["had 330.\norders = 500\n"]);
    shop.configure(&draft.stdout);
    shop.lapsed("check").exits(0).says(&["ok       brake"]);
}

#[test]
fn each_job_has_its_own_brake_which_outlives_a_rename() {
    let shop = Shop::usual(Engine::Sqlite);
    let job = |name| format!("jobs.{name} = {{ shop.preset = 'sample', brake.orders = 5 }}\n");
    let configure = |jobs: String| {
        std::fs::write(shop.path("lapsed.toml"), format!("database.url = '{}'\n{jobs}", shop.url))
            .unwrap()
    };
    configure(format!("{BRAKE}{}", job("old")));
    shop.lapsed("sweep").exits(78).says(&["brake: applies to no job"]);

    configure(job("old"));
    trips(&shop, "unapproved").says(&["`lapsed resume --job old`"]);
    configure(job("new"));
    shop.lapsed("migrate --rename-job old new").exits(0);
    shop.lapsed("resume --job new").exits(0).says(&["Released the brake"]);
    shop.sweep();
    assert_eq!(shop.statuses(), "closed");
}

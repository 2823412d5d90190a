//! The `lapsed_*` tables do not grow without bound.

use crate::support::database::Engine;
use crate::support::eventually;
use crate::support::shop::{EVERY_SECOND, Shop, ago};

on! { [mysql, postgres, sqlite]: old_rows_go_but_for_those_that_are_still_needed }

fn old_rows_go_but_for_those_that_are_still_needed(engine: Engine) {
    let shop = Shop::sample(engine);
    shop.backlog(1300);
    shop.sweep();
    shop.run(&format!(
        "UPDATE lapsed_closures SET closed_at = {} WHERE order_key <> '1';
         UPDATE lapsed_closures SET pending = 1 WHERE order_key = '2';
         UPDATE sample_orders SET status = 'unpaid' WHERE id = 3",
        ago("91d").timestamp_millis()
    ));
    let run = |age, n: i64, idle| {
        format!(
            "'sample_orders', 'job', {}, '', '{age}', 'a', 'finished', {idle}, 0, 0, 0, 1, NULL",
            ago(age).timestamp() * 1000 + n
        )
    };
    shop.insert(
        "lapsed_runs",
        (1..900).map(|n| run("25h", n, 1)).chain([
            run("23h", 0, 1),
            run("89d", 0, 0),
            run("91d", 0, 0),
        ]),
    );
    shop.configure(EVERY_SECOND);

    let replica = shop.replica("a");
    eventually("the old rows are gone", || {
        shop.run("SELECT order_key FROM lapsed_closures ORDER BY 1") == "1, 2, 3"
            && shop.run("SELECT id FROM lapsed_runs WHERE job = 'job' ORDER BY 1") == "23h, 89d"
    });
    replica.wait_for_a_sweep();
    assert_eq!(shop.count("unpaid"), 1, "the reopened order is still known");
}

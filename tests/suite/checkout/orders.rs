//! Placing, paying and cancelling.

use futures_util::future::join_all;
use lapsed::checkout::{Cancellation, Line, Payment, Placement};

use super::checkout;
use crate::support::database::Engine;
use crate::support::shop::Shop;
use crate::support::wait;

on! { [mysql, postgres, sqlite]:
    one_bad_line_refuses_the_whole_order,
    a_crowd_cannot_oversell,
    an_order_ends_once_and_the_loser_is_told,
}
on! { [mysql, postgres]: a_cancelled_call_leaves_no_row_locked }

fn cart(lines: &[(i64, i64)]) -> Vec<Line> {
    lines.iter().map(|&(product, quantity)| Line { product, quantity }).collect()
}

fn one_bad_line_refuses_the_whole_order(engine: Engine) {
    let shop = Shop::usual(engine);
    shop.product(2, 3);
    let place = |lines| wait(checkout(&shop).place(7, &cart(lines))).unwrap();

    assert_eq!(place(&[(1, 1), (2, 2), (2, 2)]), Placement::Short { product: 2, available: 3 });
    assert_eq!(place(&[(1, 1), (9, 1)]), Placement::UnknownProduct { product: 9 });
    for bad in [&[(1, 1), (2, 0)], &[(2, 3), (2, -1)], &[(2, i64::MAX), (2, 1)]] {
        assert_eq!(place(bad), Placement::BadQuantity { product: 2 });
    }
    assert_eq!(place(&[]), Placement::BadLineCount);
    assert_eq!((shop.count("unpaid"), shop.stock(1), shop.stock(2)), (1, 8, 3));
}

fn a_crowd_cannot_oversell(engine: Engine) {
    let shop = Shop::sample(engine);
    shop.product(1, 25);
    shop.product(2, 100);
    let (tills, carts) =
        ([checkout(&shop), checkout(&shop)], [cart(&[(1, 2), (2, 1)]), cart(&[(2, 1), (1, 2)])]);

    let placements = wait(join_all(
        (0..60).map(|buyer| tills[buyer % 2].place(buyer as i64, &carts[buyer % 2])),
    ));
    assert_eq!(
        placements
            .into_iter()
            .map(Result::unwrap)
            .filter(|placed| matches!(placed, Placement::Placed { .. }))
            .count(),
        12
    );
    assert_eq!((shop.count("unpaid"), shop.stock(1), shop.stock(2)), (12, 1, 88));
}

fn an_order_ends_once_and_the_loser_is_told(engine: Engine) {
    let shop = Shop::usual(engine);
    shop.order(2, "3h", &[(1, 1)]);
    shop.order(3, "3h", &[(1, 4)]);
    let till = checkout(&shop);
    assert_eq!(wait(till.pay(2)).unwrap(), Payment::Paid);
    assert_eq!(wait(till.cancel(3)).unwrap(), Cancellation::Cancelled);
    shop.sweep();

    let payments = [1, 2, 3, 4].map(|order| wait(till.pay(order)).unwrap());
    assert_eq!(
        payments,
        [Payment::Lapsed, Payment::AlreadyPaid, Payment::Cancelled, Payment::UnknownOrder]
    );
    let cancellations = [1, 2, 3, 4].map(|order| wait(till.cancel(order)).unwrap());
    assert_eq!(
        cancellations,
        [
            Cancellation::Lapsed,
            Cancellation::Paid,
            Cancellation::AlreadyCancelled,
            Cancellation::UnknownOrder
        ]
    );
    assert_eq!((shop.statuses().as_str(), shop.stock(1)), ("closed, paid, cancelled", 14));
}

fn a_cancelled_call_leaves_no_row_locked(engine: Engine) {
    let shop = Shop::sample(engine);
    shop.product(1, 8);
    shop.product(2, 8);
    let (till, both) = (checkout(&shop), cart(&[(1, 1), (2, 1)]));
    let mut rival = shop.begin("UPDATE sample_products SET stock = 5 WHERE id = 2");

    wait(async {
        tokio::time::timeout(std::time::Duration::from_millis(300), till.place(7, &both)).await
    })
    .unwrap_err();
    rival.run("COMMIT");
    assert!(matches!(wait(till.place(8, &both)).unwrap(), Placement::Placed { .. }));
    assert_eq!((shop.count("unpaid"), shop.stock(1), shop.stock(2)), (1, 7, 4));
}

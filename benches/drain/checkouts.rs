//! What a sweep and live checkouts do to each other.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;

use crate::client::Client;
use crate::quantile;
use crate::support::database::Server;
use crate::support::shop::Shop;
use crate::workload::{MEMBERS, PRODUCTS, Restock, USUAL, Workload, cart};

/// What a client takes, in this order, without a pause between its checkouts.
#[derive(Clone, Copy)]
pub enum Habit {
    Cart,
    /// Its member row first.
    MemberAndCart,
    Only(u32),
}

#[derive(Default)]
pub struct Checkouts {
    pub millis: Vec<f64>,
    pub killed: usize,
}

pub fn beside_a_checkout(server: &Server) {
    Restock::on(server)
        .into_iter()
        .for_each(|restock| one_buyer(server, Workload { restock, ..USUAL }));
}

pub fn in_a_flash_sale(server: &Server) {
    Restock::on(server)
        .into_iter()
        .for_each(|restock| hot_products(server, Workload { restock, ..USUAL }));
}

fn one_buyer(server: &Server, usual: Workload) {
    for (label, workload, habit) in [
        ("integer keys", usual, Habit::Cart),
        ("varchar keys", Workload { has_text_keys: true, ..usual }, Habit::Cart),
        ("refunded member rows", usual, Habit::MemberAndCart),
    ] {
        let has_refunds = matches!(habit, Habit::MemberAndCart);
        let loaded = workload.load_into(Shop::on(server), |shop| {
            if has_refunds {
                add_members(shop)
            }
        });
        let (quiet, ()) =
            shop_during(&loaded.shop, &[habit], || thread::sleep(Duration::from_secs(3)));
        let (beside, swept) = shop_during(&loaded.shop, &[habit], || loaded.sweep());
        if has_refunds {
            assert_eq!(loaded.shop.run("SELECT SUM(points) FROM members"), USUAL.due.to_string());
        }
        loaded.verify(USUAL.due.into());
        println!(
            "  {}, beside a checkout, {label}: {} of {} killed; p99 {:.1} ms, then {:.1} ms (longest {:.0} ms); {:.0} orders/s",
            usual.restock,
            beside.killed,
            beside.millis.len(),
            quantile(&quiet.millis, 0.99),
            quantile(&beside.millis, 0.99),
            quantile(&beside.millis, 1.0),
            swept.closed as f64 / swept.seconds,
        );
    }
}

fn hot_products(server: &Server, usual: Workload) {
    for (label, hot, orders) in [
        ("one hot product in every order", 1, "1 = 1"),
        ("two hot products in a tenth of the orders", 2, "id % 10 = 0"),
    ] {
        let hot = PRODUCTS..PRODUCTS + hot;
        let loaded = usual.load_into(Shop::on(server), |shop| {
            for product in hot.clone() {
                shop.product(product, 100_000_000);
                shop.run(&format!("INSERT INTO sample_order_items SELECT id, {product}, 1 FROM sample_orders WHERE {orders}"));
            }
        });
        let habits: Vec<_> = hot.flat_map(|product| [Habit::Only(product); 4]).collect();
        let (beside, swept) = shop_during(&loaded.shop, &habits, || loaded.sweep());
        let others_left = loaded.shop.run(&format!(
            "SELECT COUNT(*) FROM sample_orders WHERE status = 'unpaid' AND NOT ({orders})"
        ));
        loaded.verify(swept.closed);
        println!(
            "  {}, {label}, four buyers each: {} closed and {} deferred ({others_left} without them) in {:.1} s; {} of {} checkouts killed, p99 {:.0} ms",
            usual.restock,
            swept.closed,
            swept.deferred,
            swept.seconds,
            beside.killed,
            beside.millis.len(),
            quantile(&beside.millis, 0.99),
        );
    }
}

fn add_members(shop: &Shop) {
    shop.run("CREATE TABLE members (id BIGINT PRIMARY KEY, points BIGINT, visits BIGINT)");
    shop.insert("members", (0..MEMBERS).map(|id| format!("{id}, 0, 0")));
    let spent = "(SELECT buyer_id, COUNT(*) AS spent FROM sample_orders WHERE id IN ({orders}) GROUP BY buyer_id) closing";
    let refund = shop.engine.pick(
        format!(
            "UPDATE {spent} STRAIGHT_JOIN members ON id = buyer_id SET points = points + spent"
        ),
        format!("UPDATE members SET points = points + spent FROM {spent} WHERE id = buyer_id"),
        String::new(),
    );
    let lock = "SELECT members.id FROM sample_orders JOIN members ON members.id = buyer_id WHERE sample_orders.id IN ({orders})";
    shop.configure(&format!("shop = {{ on_close = ['{refund}'], on_close_locks = ['{lock}'] }}"));
}

pub fn shop_during<T>(shop: &Shop, habits: &[Habit], work: impl FnOnce() -> T) -> (Checkouts, T) {
    let (is_over, url) = (&AtomicBool::new(false), &shop.url);
    thread::scope(|scope| {
        let clients: Vec<_> = habits
            .iter()
            .map(|habit| scope.spawn(move || keep_buying(url, *habit, is_over)))
            .collect();
        let result = work();
        is_over.store(true, Relaxed);
        let mut all = Checkouts::default();
        for Checkouts { millis, killed } in clients.into_iter().map(|client| client.join().unwrap())
        {
            all.millis.extend(millis);
            all.killed += killed;
        }
        (all, result)
    })
}

fn keep_buying(url: &str, habit: Habit, is_over: &AtomicBool) -> Checkouts {
    static NEXT_ORDER: AtomicU32 = AtomicU32::new(10_000_000);
    let (mut client, mut dice, mut checkouts) =
        (Client::new(url), Rng::with_seed(2), Checkouts::default());
    while !is_over.load(Relaxed) {
        let (order, member) = (NEXT_ORDER.fetch_add(1, Relaxed), dice.u32(..MEMBERS));
        let products =
            if let Habit::Only(product) = habit { vec![product] } else { cart(&mut dice).into() };
        let lines: Vec<_> =
            products.iter().map(|product| format!("('{order}', '{product}', 1)")).collect();
        let mut statements = vec!["BEGIN".into()];
        statements.extend(
            matches!(habit, Habit::MemberAndCart)
                .then(|| format!("UPDATE members SET visits = visits + 1 WHERE id = {member}")),
        );
        statements.extend(products.iter().map(|id| {
            format!("UPDATE sample_products SET stock = stock - 1 WHERE id = '{id}' AND stock >= 1")
        }));
        statements.push(format!(
            "INSERT INTO sample_orders VALUES ('{order}', {member}, 'paid', NOW(), NULL)"
        ));
        statements.extend([
            format!("INSERT INTO sample_order_items VALUES {}", lines.join(", ")),
            "COMMIT".into(),
        ]);

        let started = Instant::now();
        if statements.iter().try_for_each(|statement| client.plain(statement)).is_err() {
            checkouts.killed += 1;
            client.plain("ROLLBACK").unwrap();
        }
        checkouts.millis.push(started.elapsed().as_secs_f64() * 1000.0);
    }
    checkouts
}

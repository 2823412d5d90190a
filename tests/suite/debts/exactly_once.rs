//! Each debt is paid once, in the shop's database, in another and in Redis, whatever fails.

use std::process::Command;
use std::sync::mpsc;

use rustix::process::Signal;

use super::{AFTER_CLOSE, REDIS_STOCK, owed, shelves, units, warehouse};
use crate::support::database::Engine;
use crate::support::lapsed::{Ran, Replica, lapsed};
use crate::support::process::{free_port, signal};
use crate::support::proxy::{Fate, Proxy, Trap};
use crate::support::redis::Node;
use crate::support::shop::{EVERY_SECOND, Shop};
use crate::support::{PATIENCE, eventually};

on! { [mysql, postgres]:
    through_a_kill_at_every_step,
    through_a_lost_reply_at_every_step,
    by_a_payer_that_freezes_and_wakes_late,
    by_replicas_that_all_hold_the_lock,
    through_an_outage_that_outlasts_the_journal,
}

/// The request that comes just before a batch's first debt.
const JOURNAL: &str = "INSERT INTO lapsed_closures (";

/// A shop whose products 1 and 2 are counted in all three places.
struct World {
    shop: Shop,
    warehouse: Shop,
    redis: Node,
    trap: Trap,
    /// To the shop, the warehouse and Redis. Only `harmed.toml` leads through them.
    proxies: [Proxy; 3],
    orders: u32,
}

impl World {
    fn new(engine: Engine) -> Self {
        let (shop, warehouse) = (Shop::sample(engine), warehouse(engine, "(1, 0), (2, 0)"));
        let (redis, trap) = (Node::new(), Trap::default());
        shop.product(1, 0);
        shop.product(2, 0);
        redis.tell("MSET stock:1 0 stock:2 0");
        let urls = [shop.url.clone(), warehouse.url.clone(), redis.url()];
        let proxies = urls.each_ref().map(|url| Proxy::sharing(url, &trap, 0));
        std::fs::write(
            shop.path("harmed.toml"),
            config(proxies.each_ref().map(|proxy| &proxy.url)),
        )
        .unwrap();
        shop.replace_config(&config(urls.each_ref()));
        shop.lapsed("migrate").exits(0);
        Self { shop, warehouse, redis, trap, proxies, orders: 0 }
    }

    fn place_order(&mut self) {
        self.orders += 1;
        self.shop.order(self.orders, "3h", &[(1, 1), (2, 3)]);
    }

    /// It has a lock of its own, so that no other process waits for a dead one's.
    fn command(&self, name: &str, config: &str) -> Command {
        let mut command = lapsed();
        command.current_dir(self.shop.path("")).args([name, "--config", config]);
        command.env("LAPSED__LOCK__KEY", format!("lock{}", fastrand::u64(..)));
        command
    }

    /// Starts a sweep through the proxies. The trap's action is given its process id.
    fn harmed_sweep(
        &self,
        marker: &'static str,
        step: usize,
        harm: impl FnOnce(u32) -> Fate + Send + 'static,
    ) -> Replica {
        let (send, receive) = mpsc::channel();
        self.trap.arm_across_connections(marker, step, move |_| harm(receive.recv().unwrap()));
        let sweep = Replica::start(self.command("sweep", "harmed.toml").arg("--json"));
        send.send(sweep.pid()).unwrap();
        sweep
    }

    fn stocks(&self) -> [String; 3] {
        let in_redis = self.redis.ask::<Vec<String>>("MGET stock:1 stock:2").join(", ");
        [
            self.shop.run("SELECT stock FROM sample_products ORDER BY id"),
            units(&self.warehouse),
            in_redis,
        ]
    }

    fn is_settled(&self) -> bool {
        self.stocks().iter().all(|stock| *stock == format!("{}, {}", self.orders, 3 * self.orders))
            && self.shop.run("SELECT COUNT(*) FROM lapsed_debts") == "0"
    }

    #[track_caller]
    fn settle(&self, step: impl std::fmt::Debug) {
        Ran::of(&mut self.command("sweep", "lapsed.toml")).exits(0);
        assert!(
            self.is_settled(),
            "{:?} for {} orders, after {step:?}",
            self.stocks(),
            self.orders
        );
    }

    /// Harms one sweep at each request from the journal's on, until a sweep has no more.
    fn harm_every_step(&mut self, harm: fn(u32) -> Fate) {
        for step in 0.. {
            self.place_order();
            self.harmed_sweep(JOURNAL, step, harm).wait_for_exit();
            self.settle(step);
            if self.trap.is_armed() {
                return assert!(step > 50, "a sweep has only {step} steps");
            }
        }
    }
}

fn config([shop, warehouse, redis]: [&String; 3]) -> String {
    let own =
        shelves("").replace("database = { url = '' }\n", "").replace("shelves", "sample_products");
    let own = own.replace("sku", "id").replace("units", "stock");
    format!(
        "database.url = '{shop}'\nredis.url = '{redis}'\n{AFTER_CLOSE}{own}{}{REDIS_STOCK}",
        shelves(warehouse)
    )
}

fn through_a_kill_at_every_step(engine: Engine) {
    World::new(engine).harm_every_step(|pid| {
        signal(pid, Signal::KILL);
        Fate::ReplyCut
    });
}

fn through_a_lost_reply_at_every_step(engine: Engine) {
    World::new(engine).harm_every_step(|_| Fate::ReplyCut);
}

fn by_a_payer_that_freezes_and_wakes_late(engine: Engine) {
    let mut world = World::new(engine);
    let signing = engine.pick("SET payment = ?", "SET payment = ($", "");
    // It has read the debts; it is about to send to each destination; it is in a payment there.
    for (marker, step) in
        [(", amounts FROM", 2), ("lapsed_receipts (id", 0), ("EVAL", 0), (signing, 0)]
    {
        let ((has_frozen, frozen), (wake, woken)) = (mpsc::channel(), mpsc::channel());
        world.place_order();
        let mut payer = world.harmed_sweep(marker, step, move |pid| {
            signal(pid, Signal::STOP);
            has_frozen.send(()).unwrap();
            woken.recv_timeout(PATIENCE).map(|()| Fate::Passes).unwrap()
        });
        frozen.recv_timeout(PATIENCE).unwrap();
        for _ in 0..2 {
            world.place_order();
            world.settle(marker);
        }
        wake.send(()).unwrap();
        payer.signal(Signal::CONT);
        payer.wait_for_exit();
        assert!(world.is_settled(), "{:?} after {marker}", world.stocks());
    }
}

fn by_replicas_that_all_hold_the_lock(engine: Engine) {
    let mut world = World::new(engine);
    world.shop.configure(&format!("close.batch_size = 3\n{EVERY_SECOND}"));
    let replicas = [(); 3].map(|()| Replica::start(&mut world.command("run", "lapsed.toml")));
    let sweeps = |replica: &Replica| replica.events("sweep_finished").len();
    eventually("each has swept four times", || {
        world.place_order();
        replicas.iter().all(|replica| sweeps(replica) >= 4)
    });
    eventually("all is paid", || world.is_settled());
    replicas.iter().for_each(|replica| drop(replica.wait_for_a_sweep()));
    assert!(world.is_settled(), "{:?} for {} orders", world.stocks(), world.orders);
}

fn through_an_outage_that_outlasts_the_journal(engine: Engine) {
    let mut world = World::new(engine);
    let config = std::fs::read_to_string(world.shop.path("harmed.toml")).unwrap();
    world.shop.replace_config(&format!("journal.keep = '1s'\n{config}{EVERY_SECOND}"));
    let ports = [&world.warehouse.url, &world.redis.url()]
        .map(|url| url.parse::<url::Url>().unwrap().port());
    world.proxies[1..].iter().for_each(|proxy| proxy.redirect(free_port()));
    let replica = world.shop.replica("a");
    for _ in 0..2 {
        world.place_order();
        eventually("the order has closed", || world.shop.count("closed") == world.orders);
        eventually("its closure is forgotten", || {
            world.shop.run("SELECT COUNT(*) FROM lapsed_closures") == "0"
        });
    }
    assert_eq!(
        (world.stocks(), owed(&world.shop)),
        (["2, 6", "0, 0", "0, 0"].map(String::from), 4)
    );
    assert!(
        replica.events("restock_failed").len() >= 4 && replica.events("sweep_failed").is_empty()
    );

    world.proxies[1..].iter().zip(ports).for_each(|(proxy, port)| proxy.redirect(port.unwrap()));
    eventually("all is paid", || world.is_settled());
}

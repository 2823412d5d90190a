//! One shop of a scenario, from its first order until it has come to rest and is checked.

use std::path::Path;
use std::time::Duration;

use fastrand::Rng;

use super::LIMIT;
use super::buyers::{Buyers, draw_backlog};
use super::checker::{self, Evidence, StepBack};
use super::elsewhere::Elsewhere;
use super::endpoints::Endpoints;
use super::fleet::Fleet;
use super::scenario::{Scenario, Tuning};
use super::servers::{FURTHEST_CLOCK, Servers};
use super::store::{Store, number};
use super::tally::Tally;
use crate::support::lapsed::Ran;
use crate::support::session::Session;
use crate::support::{PATIENCE, eventually, happens_within};

/// A server sees its new offset within two seconds.
const CLOCK_SETTLES: Duration = Duration::from_millis(2100);

pub struct World<'a> {
    pub scenario: Scenario,
    pub servers: &'a mut Servers,
    pub tally: &'a mut Tally,
    pub fleet: Fleet,
    pub store: Store,
    pub endpoints: Endpoints,
    /// With the name of its second database.
    pub elsewhere: Option<(Elsewhere, String)>,
    pub database: String,
    buyers: Buyers,
    pub evidence: Evidence,
    clock_offset: i64,
}

impl<'a> World<'a> {
    pub fn new(
        scenario: Scenario,
        programs: [&Path; 3],
        servers: &'a mut Servers,
        tally: &'a mut Tally,
        dice: &mut Rng,
    ) -> Self {
        let database = servers.create_database();
        let admin_url = servers.databases.writer().url(&database);
        let store = Store::create(
            servers.engine,
            &admin_url,
            &servers.writer_url(&database),
            scenario.shards(),
        );
        let elsewhere = (scenario == Scenario::StockElsewhere).then(|| {
            let warehouse = servers.create_database();
            (Elsewhere::create(&mut Session::open(&servers.writer_url(&warehouse))), warehouse)
        });
        let mut world = Self {
            fleet: Fleet::new(servers, programs),
            endpoints: Endpoints::new(scenario, &store),
            buyers: Buyers::start(&store, dice),
            evidence: Evidence::default(),
            clock_offset: FURTHEST_CLOCK,
            scenario,
            servers,
            tally,
            store,
            elsewhere,
            database,
        };
        world.configure(Tuning::default());
        Ran::of(&mut world.fleet.command(2, &["migrate"])).exits(0);
        (0..3).for_each(|replica| world.restart(replica, false));
        world
    }

    pub fn configure(&self, tuning: Tuning) {
        for replica in 0..3 {
            let elsewhere = self
                .elsewhere
                .as_ref()
                .map(|(stock, name)| stock.config(&self.fleet.url(replica, name)));
            let config = self.scenario.config(
                self.store.engine,
                tuning,
                &(elsewhere.unwrap_or_default() + &self.endpoints.config()),
            );
            let url = self.fleet.url(replica, &self.database);
            self.fleet.write_config(replica, &format!("database.url = '{url}'\n{config}"));
        }
    }

    pub fn restart(&mut self, replica: usize, has_own_redis: bool) {
        self.fleet.start(replica, self.servers, has_own_redis, self.tally);
    }

    pub fn session(&self) -> Session {
        self.store.connect().unwrap()
    }

    /// The database's time, in milliseconds.
    pub fn now(&self) -> i64 {
        number(&self.session().text(&format!("SELECT {}", self.store.millis(self.store.now()))))
    }

    /// It can be a deadlock's victim beside the buyers, and then tries other orders.
    pub fn add_backlog(&mut self, dice: &mut Rng) {
        eventually("the backlog is placed", || {
            let orders = draw_backlog(&self.store, self.scenario.backlog(), dice);
            let is_placed = self
                .store
                .place(&mut self.session(), &orders, LIMIT.as_secs())
                .is_ok_and(|is_so| is_so);
            self.evidence.receipts.placed.extend(orders.into_iter().filter(|_| is_placed));
            is_placed
        });
    }

    pub fn fail_over(&mut self) {
        self.servers.databases.fail_over();
        *self.store.url.lock().unwrap() = self.servers.writer_url(&self.database);
        self.fleet.follow_writer(self.servers);
    }

    pub fn step_database_clock(&mut self, offset: i64) {
        let from = self.now() + CLOCK_SETTLES.as_millis() as i64;
        self.servers.databases.set_clock_offset(offset);
        std::thread::sleep(CLOCK_SETTLES);
        if offset < std::mem::replace(&mut self.clock_offset, offset) {
            self.evidence
                .steps_back
                .push(StepBack { from, last_order: self.store.last_id() + self.store.shards });
        }
    }

    /// Lets the shop come to rest, and returns its violations.
    pub fn check(mut self) -> Vec<String> {
        self.evidence.receipts.merge(self.buyers.stop());
        self.endpoints.set_trouble(0);
        self.servers.databases.set_clock_offset(FURTHEST_CLOCK);
        let mut session = self.store.connect().unwrap();
        let orders = Vec::from_iter(
            (0..self.store.shards).map(|n| format!("SELECT status FROM orders_{n}")),
        );
        let orders = format!("({}) every_order", orders.join(" UNION ALL "));
        let mut count =
            |rows: &str| number(&session.text(&format!("SELECT COUNT(*) FROM {rows}"))) as u64;
        let unfinished = [
            &format!("{orders} WHERE status = 'unpaid'"),
            "lapsed_debts",
            "lapsed_handovers",
            "lapsed_closures WHERE pending = 1",
            "lapsed_events WHERE pending = 1",
        ];
        // A busy machine may need long, so the wait ends early only if the work stops shrinking.
        let mut least = u64::MAX;
        while least > 0
            && happens_within(PATIENCE, || {
                std::thread::sleep(Duration::from_millis(200));
                let before = least;
                least = least.min(unfinished.iter().map(|rows| count(rows)).sum());
                least < before
            })
        {}
        let left = unfinished.iter().filter(|rows| count(rows) > 0);
        let mut violations = Vec::from_iter(left.map(|rows| format!("rows are left in {rows}")));
        for replica in &mut self.fleet.replicas {
            if !violations.is_empty() {
                replica.print_end_of_log();
            }
            replica.stop();
            self.tally.read_log(&replica.events_except("order_closed"));
        }

        self.evidence.answers = std::mem::take(&mut self.endpoints.answers.lock().unwrap());
        if let Some((stock, name)) = &self.elsewhere {
            self.evidence.elsewhere =
                stock.returned(&mut Session::open(&self.servers.writer_url(name)));
        }
        violations.extend(checker::violations(&self.store, self.scenario, &self.evidence));
        let closed = count(&format!("{orders} WHERE status = 'closed'"));
        let totals = [
            ("Violations", violations.len() as u64),
            ("Orders", count(&orders)),
            ("Orders closed", closed),
            ("Orders paid", count(&format!("{orders} WHERE status = 'paid'"))),
            ("Payments refused as too late", self.evidence.receipts.payments_refused),
            ("Orders closed through the gate", if self.scenario.has_gate() { closed } else { 0 }),
            (
                "Orders closed by the closer",
                if self.scenario == Scenario::Closer { closed } else { 0 },
            ),
            (
                "Orders closed by the last release's replica",
                match self.scenario {
                    Scenario::BesideRelease => count("lapsed_closures WHERE replica = '0'"),
                    _ => 0,
                },
            ),
            ("Events that the webhook accepted", self.evidence.answers.events.len() as u64),
        ];
        totals.into_iter().for_each(|(name, count)| self.tally.add(name, count));
        violations
    }
}

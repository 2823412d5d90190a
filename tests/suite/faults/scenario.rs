//! The shapes of shop that the harness runs, and their configs.

use fastrand::Rng;

use super::LIMIT;
use crate::support::database::Engine;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scenario {
    /// The benchmark's path with refunds, beside undos and a webhook.
    Plain,
    /// Stock returns after the close, also to Redis and to a second database.
    StockElsewhere,
    /// Four shards share their products and members, behind a gate and beside undos.
    Shards,
    /// The shop's own code cancels.
    Closer,
    /// One replica is the release, so the config has only keys that it knows.
    BesideRelease,
}

/// The keys that a reload changes.
#[derive(Clone, Copy, Default)]
pub struct Tuning {
    /// Without it, the server's default applies.
    restock: Option<&'static str>,
    has_small_batches: bool,
}

impl Tuning {
    pub fn draw(dice: &mut Rng) -> Self {
        let restock = dice.choice(["with-close", "after-close"]);
        Self { restock, has_small_batches: dice.u8(..4) == 0 }
    }
}

impl Scenario {
    /// Those that need no other build.
    pub const OWN: [Self; 4] = [Self::Plain, Self::StockElsewhere, Self::Shards, Self::Closer];

    pub fn shards(self) -> i64 {
        if self == Self::Shards { 4 } else { 1 }
    }

    pub fn has_gate(self) -> bool {
        matches!(self, Self::Shards | Self::BesideRelease)
    }

    pub fn can_undo(self) -> bool {
        matches!(self, Self::Plain | Self::Shards)
    }

    /// Enough for several batches at once, which a closer never gets.
    pub fn backlog(self) -> usize {
        if self == Self::Closer { 300 } else { 3000 }
    }

    /// `job` has the job's other sections, such as its endpoints. `database` is left to each replica.
    pub fn config(self, engine: Engine, tuning: Tuning, job: &str) -> String {
        let mut job: toml::Table =
            format!("{}\n{}\n{job}", self.limits(tuning), self.mapping(engine)).parse().unwrap();
        if self == Self::Shards {
            job.insert("shards".into(), toml::toml! { n = "0..3" }.into());
            job = toml::toml! { [jobs] orders = job };
        }
        let process = "schedule.cron = '* * * * * *'\nlock.ttl = '1s'\nlog.level = 'debug'";
        // The release keeps its lock for as long as it waits for a statement.
        let timeout = if self == Self::BesideRelease { "database.timeout = '3s'" } else { "" };
        format!("{process}\n{timeout}\n{job}")
    }

    fn limits(self, Tuning { restock, has_small_batches }: Tuning) -> String {
        let restock = match self {
            Self::StockElsewhere => restock.or(Some("after-close")),
            Self::Plain | Self::Shards => restock,
            Self::Closer | Self::BesideRelease => None,
        };
        format!(
            "close.after = '{}s'\n{}\n{}",
            LIMIT.as_secs(),
            restock.map(|when| format!("close.restock = '{when}'")).unwrap_or_default(),
            if has_small_batches { "close.batch_size = 25" } else { "" },
        )
    }

    fn mapping(self, engine: Engine) -> String {
        let n = if self == Self::Shards { "{shard.n}" } else { "0" };
        let spent = format!(
            "(SELECT member_id, SUM(points) AS spent FROM orders_{n} WHERE id IN ({{orders}}) GROUP BY member_id) ended"
        );
        let move_points = |sign| match engine {
            Engine::MySql => format!(
                "UPDATE {spent} STRAIGHT_JOIN members ON id = member_id SET points = points {sign} spent"
            ),
            _ => format!(
                "UPDATE members SET points = points {sign} spent FROM {spent} WHERE id = member_id"
            ),
        };
        let orders = format!(
            r#"[shop]
            timezone = "UTC"
            orders.table = "orders_{n}"
            orders.key = "id"
            orders.placed_at = "placed_at"
            orders.unpaid = "status = 'unpaid'"
            orders.closed = "status = 'closed'""#
        ) + "\n";
        if self == Self::Closer {
            return orders + r#"orders.paid = "status IN ('paid', 'cancelled')""#;
        }
        let undo =
            format!("orders.undo = \"status = 'unpaid'\"\non_undo = ['{}']", move_points('-'));
        format!(
            r#"{orders}
            orders.close = "status = 'closed'"
            on_close = ["{}"]
            on_close_locks = ["SELECT m.id FROM orders_{n} o JOIN members m ON m.id = member_id WHERE o.id IN ({{orders}})"]
            {}
            items = {{ table = "lines_{n}", order = "order_id", quantity = "quantity" }}
            [[shop.stock]]
            table = "products"
            key = "id"
            item = "product_id"
            restore = "stock = stock + {{quantity}}""#,
            move_points('+'),
            if self.can_undo() { &undo } else { "" },
        )
    }
}

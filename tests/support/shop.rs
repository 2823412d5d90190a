//! A database of its own for one test, with a config that points at it.

use std::cell::RefCell;
use std::path::PathBuf;
use std::process::Command;

use chrono::{DateTime, Utc};
use tempfile::TempDir;
use toml::{Table, Value};

use super::database::{Engine, Server};
use super::eventually;
use super::lapsed::{Ran, Replica, lapsed};
use super::pgbouncer::{Neighbour, PgBouncer};
use super::proxy::Proxy;
use super::session::Session;

pub const EVERY_SECOND: &str = "[schedule]\ncron = '* * * * * *'\n";
/// Its one tick, which a replica catches up on at start, never gives way to another in a test.
pub const ONE_TICK: &str = "[schedule]\ncron = '0 0 0 29 2 *'\n";
/// It is the default everywhere but on MySQL 5.7.
pub const WITH_CLOSE: &str = "close.restock = 'with-close'\n";
pub const SAMPLE_TABLES: &str = "sample_orders sample_order_items sample_products";
pub const LOCK_KEY: &str = "CLOSE_ORDER_TASK_LOCK";
/// The password of every user that a test makes.
pub const PASSWORD: &str = "s3cr/t#p@ss";

pub struct Shop {
    pub engine: Engine,
    pub url: String,
    pub directory: TempDir,
    session: RefCell<Session>,
    config: RefCell<Table>,
    poolers: RefCell<Vec<(Neighbour, PgBouncer)>>,
}

impl Shop {
    /// With no table.
    pub fn empty(engine: Engine) -> Self {
        Self::new(
            engine,
            (engine != Engine::Sqlite).then(|| Server::shared(engine).create_database()),
        )
    }

    /// The sample shop, with no row.
    pub fn sample(engine: Engine) -> Self {
        Self::empty(engine).with_sample_tables()
    }

    /// The sample shop, on a server of the test's own.
    pub fn on(server: &Server) -> Self {
        Self::new(server.engine, Some(server.create_database())).with_sample_tables()
    }

    /// With no table, in a database of this name on the shared server.
    pub fn empty_named(engine: Engine, database: &str) -> Self {
        Self::new(engine, Some(Server::shared(engine).create_named_database(database)))
    }

    /// The sample shop in a database of this name, for a shop that has a copy on another server.
    pub fn named(server: &Server, database: &str) -> Self {
        Self::new(server.engine, Some(server.create_named_database(database))).with_sample_tables()
    }

    /// Product 1 has 8 in stock, and the unpaid order 1, of 2 of it, is 3 hours old.
    pub fn usual(engine: Engine) -> Self {
        let shop = Self::sample(engine);
        shop.product(1, 8);
        shop.order(1, "3h", &[(1, 2)]);
        shop
    }

    fn new(engine: Engine, url: Option<String>) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let url = url.unwrap_or_else(|| format!("sqlite:{}/shop.db", directory.path().display()));
        let shop = Self {
            engine,
            session: Session::open(&url).into(),
            url,
            directory,
            config: RefCell::default(),
            poolers: RefCell::default(),
        };
        shop.connect_through(&shop.route_to(&shop.url));
        shop
    }

    /// Under `TEST_PGBOUNCER`, `lapsed` shares a pooler in transaction mode with another client.
    fn route_to(&self, url: &str) -> String {
        if self.engine != Engine::Postgres || std::env::var_os("TEST_PGBOUNCER").is_none() {
            return url.into();
        }
        let bouncer = PgBouncer::before(url, "");
        let url = bouncer.url.clone();
        self.poolers.borrow_mut().push((Neighbour::at(&bouncer), bouncer));
        url
    }

    fn with_sample_tables(self) -> Self {
        self.run(self.engine.pick(
            include_str!("../../migrations/sample-shop/mysql.sql"),
            include_str!("../../migrations/sample-shop/postgres.sql"),
            include_str!("../../migrations/sample-shop/sqlite.sql"),
        ));
        self
    }

    /// Lays this TOML over the config so far.
    pub fn configure(&self, toml: &str) {
        merge(&mut self.config.borrow_mut(), toml.parse().unwrap());
        // By a rename, as a replica may be reading it.
        std::fs::write(self.path("next.toml"), self.config.borrow().to_string()).unwrap();
        std::fs::rename(self.path("next.toml"), self.path("lapsed.toml")).unwrap();
    }

    /// The file keeps the text's comments, until the config is next changed.
    pub fn replace_config(&self, toml: &str) {
        self.config.replace(toml.parse().unwrap_or_else(|error| panic!("{error}\n{toml}")));
        std::fs::write(self.path("lapsed.toml"), toml).unwrap();
    }

    pub fn connect_through(&self, url: &str) {
        self.configure(&format!("[database]\nurl = '{url}'"));
    }

    /// Also ends any pooler, with the sessions that it keeps.
    pub fn connect_directly(&self, url: &str) {
        self.poolers.borrow_mut().clear();
        self.connect_through(url);
    }

    /// Migrates first, so that the only transactions that the proxy sees are batches.
    pub fn behind_proxy(&self) -> Proxy {
        self.lapsed("migrate").exits(0);
        let proxy = Proxy::to(&self.route_to(&self.url));
        self.connect_through(&proxy.url);
        proxy
    }

    /// From now on `lapsed` is a new user with these rights on every table. Returns its name and
    /// URL.
    pub fn connect_with_rights(&self, rights: &str) -> (String, String) {
        let mut url: url::Url = self.url.parse().unwrap();
        let (database, user) = (self.database(), format!("user{}", fastrand::u32(..)));
        self.run(&match self.engine {
            Engine::MySql => format!("CREATE USER {user} IDENTIFIED BY '{PASSWORD}'; GRANT {rights} ON {database}.* TO {user}"),
            // Before PostgreSQL 15, every user may create tables.
            _ => format!(
                "CREATE USER {user} PASSWORD '{PASSWORD}'; GRANT {rights} ON ALL TABLES IN SCHEMA public TO {user};
                 REVOKE CREATE ON SCHEMA public FROM PUBLIC"
            ),
        });
        url.set_username(&user).unwrap();
        std::fs::write(self.path("db-password"), format!("{PASSWORD}\r\n")).unwrap();
        self.connect_through(&self.route_to(url.as_str()));
        self.configure("database.password_file = 'db-password'");
        (user, url.into())
    }

    /// Whether it is on MySQL 8.0 or later.
    pub fn is_on_recent_mysql(&self) -> bool {
        let version = self.run("SELECT VERSION()");
        !version.contains("MariaDB") && !version.starts_with("5.")
    }

    pub fn database(&self) -> String {
        self.url.parse::<url::Url>().unwrap().path()[1..].to_owned()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = lapsed();
        command
            .current_dir(self.directory.path())
            .args(arguments)
            .args(["--config", "lapsed.toml"]);
        command
    }

    /// A command line whose words are split at spaces.
    pub fn lapsed(&self, line: &str) -> Ran {
        Ran::of(&mut self.command(&Vec::from_iter(line.split_whitespace())))
    }

    #[track_caller]
    pub fn sweep(&self) -> Ran {
        self.lapsed("sweep --json").exits(0)
    }

    /// The first sweep trips the brake, and a person approves it.
    #[track_caller]
    pub fn approve_first_sweep(&self) {
        self.lapsed("sweep").exits(75).says(&["the brake tripped (unapproved)"]);
        self.lapsed("resume").exits(0);
    }

    /// Sweeps again and again, since how much one sweep gets past busy rows depends on the machine.
    #[track_caller]
    pub fn sweep_until_closed(&self, orders: u64) {
        let mut closed = 0;
        while closed < orders {
            eventually("more orders are closed", || {
                let more = self.sweep().counts()[0];
                closed += more;
                more > 0
            });
        }
        assert_eq!(closed, orders);
    }

    pub fn replica(&self, name: &str) -> Replica {
        Replica::start(&mut self.command(&["run", "--replica", name]))
    }

    pub fn three_replicas(&self) -> [Replica; 3] {
        ["a", "b", "c"].map(|name| self.replica(name))
    }

    /// Runs SQL in which `{3h ago}` stands for that time in UTC. Returns the rows as `a b, c d`.
    #[track_caller]
    pub fn run(&self, sql: &str) -> String {
        let mut sql = sql.to_owned();
        while let Some(end) = sql.find(" ago}") {
            let start = sql[..end].rfind('{').unwrap();
            let time = ago(&sql[start + 1..end]).format("'%F %T'").to_string();
            sql.replace_range(start..end + " ago}".len(), &time);
        }
        self.session.borrow_mut().text(&sql)
    }

    pub fn reconnect(&self) {
        self.session.replace(Session::open(&self.url));
    }

    /// How many rows PostgreSQL has read from these tables, given as `('a', 'b')`.
    pub fn postgres_rows_read(&self, tables: &str) -> u64 {
        // A session reports its counts when it ends.
        self.reconnect();
        let others = "SELECT COUNT(*) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()";
        eventually("the other sessions end", || self.run(others) == "0");
        let query = format!(
            "SELECT SUM(seq_tup_read + COALESCE(idx_tup_fetch, 0)) FROM pg_stat_user_tables WHERE relname IN {tables}"
        );
        self.run(&query).parse().unwrap()
    }

    /// Another session, in a transaction that has run `sql`.
    pub fn begin(&self, sql: &str) -> Session {
        let mut session = Session::open(&self.url);
        session.run(&format!("BEGIN; {sql}"));
        session
    }

    pub fn product(&self, id: u32, stock: u32) {
        self.run(&format!("INSERT INTO sample_products VALUES ({id}, 'product {id}', {stock})"));
    }

    /// An unpaid order. Each line is a product and a quantity.
    pub fn order(&self, id: u32, age: &str, lines: &[(u32, i32)]) {
        let lines = lines.iter().map(|(product, quantity)| {
            format!("INSERT INTO sample_order_items VALUES ({id}, {product}, {quantity});")
        });
        let order =
            format!("INSERT INTO sample_orders VALUES ({id}, {id}, 'unpaid', {{{age} ago}}, NULL)");
        self.run(&format!("{} {order}", lines.collect::<String>()));
    }

    /// Products 1 to 10 with no stock, and due orders from 1 on, each of one unit of two products.
    pub fn backlog(&self, orders: u32) {
        let placed = ago("3h").format("%F %T");
        self.insert("sample_products", (1..=10).map(|id| format!("{id}, 'product', 0")));
        let lines = (1..=orders).flat_map(|id| {
            [id % 10, (id + 3) % 10].map(|product| format!("{id}, {}, 1", product + 1))
        });
        self.insert("sample_order_items", lines);
        self.insert(
            "sample_orders",
            (1..=orders).map(|id| format!("{id}, {id}, 'unpaid', '{placed}', NULL")),
        );
    }

    /// Every order of the backlog is closed, has returned its stock once, and is in the journal once.
    #[track_caller]
    pub fn assert_drained(&self, orders: u32) {
        assert_eq!(self.count("closed"), orders);
        assert_eq!(
            self.run("SELECT COUNT(*), COUNT(DISTINCT order_key) FROM lapsed_closures"),
            format!("{orders} {orders}")
        );
        let returned = "SELECT product_id, SUM(quantity) FROM sample_order_items JOIN sample_orders ON id = order_id \
                        WHERE status = 'closed' GROUP BY 1 ORDER BY 1";
        assert_eq!(
            self.run("SELECT id, stock FROM sample_products WHERE stock > 0 ORDER BY 1"),
            self.run(returned)
        );
    }

    pub fn insert(&self, table: &str, rows: impl Iterator<Item = String>) {
        let mut rows = rows.peekable();
        while rows.peek().is_some() {
            let page: Vec<_> = rows.by_ref().take(10_000).collect();
            self.run(&format!("INSERT INTO {table} VALUES ({})", page.join("), (")));
        }
    }

    /// The names of its tables, without those of `lapsed`.
    pub fn tables(&self) -> Vec<String> {
        let names = self.run(self.engine.pick(
            "SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE() ORDER BY 1",
            "SELECT tablename FROM pg_tables WHERE schemaname = 'public' ORDER BY 1",
            "SELECT name FROM sqlite_schema WHERE type = 'table' ORDER BY 1",
        ));
        names.split(", ").filter(|name| !name.starts_with("lapsed_")).map(Into::into).collect()
    }

    /// Every row of these tables, without the columns whose name has one of the `ignored` words.
    pub fn contents(&self, tables: &str, ignored: &[&str]) -> String {
        let contents = |table: &str| {
            let columns = self.run(&self.engine.pick(
                format!("SELECT column_name FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = '{table}' ORDER BY 1"),
                format!("SELECT column_name FROM information_schema.columns WHERE table_name = '{table}' ORDER BY 1"),
                format!("SELECT name FROM pragma_table_info('{table}')"),
            ));
            let kept =
                columns.split(", ").filter(|name| !ignored.iter().any(|word| name.contains(word)));
            let columns = Vec::from_iter(kept).join(", ");
            format!(
                "{table} ({columns}): {}\n",
                self.run(&format!("SELECT {columns} FROM {table} ORDER BY {columns}"))
            )
        };
        tables.split(' ').map(contents).collect()
    }

    pub fn stock(&self, product: u32) -> i64 {
        self.run(&format!("SELECT stock FROM sample_products WHERE id = {product}"))
            .parse()
            .unwrap()
    }

    /// Of all the orders, by id: `closed, unpaid`.
    pub fn statuses(&self) -> String {
        self.run("SELECT status FROM sample_orders ORDER BY id")
    }

    pub fn count(&self, status: &str) -> u32 {
        self.run(&format!("SELECT COUNT(*) FROM sample_orders WHERE status = '{status}'"))
            .parse()
            .unwrap()
    }

    pub fn drop_scan_index(&self) {
        let table = self.engine.pick("ON sample_orders", "", "");
        self.run(&format!("DROP INDEX sample_orders_by_status {table}"));
    }

    /// Makes the database refuse to change the orders for which `condition` on `NEW` holds.
    pub fn refuse_updates(&self, condition: &str) {
        self.refuse_updates_of("sample_orders", condition);
    }

    pub fn allow_updates_of(&self, table: &str) {
        self.run(&format!(
            "DROP TRIGGER refuse {}",
            self.engine.pick("", &format!("ON {table}"), "")
        ));
    }

    pub fn refuse_updates_of(&self, table: &str, condition: &str) {
        let head = format!("CREATE TRIGGER refuse BEFORE UPDATE ON {table} FOR EACH ROW");
        self.run(&self.engine.pick(
            format!("{head} IF {condition} THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'under review'; END IF"),
            format!(
                "CREATE OR REPLACE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''under review''; END'; \
                 {head} WHEN ({condition}) EXECUTE FUNCTION refuse()"
            ),
            format!("{head} WHEN {condition} BEGIN SELECT RAISE(ABORT, 'under review'); END"),
        ));
    }
}

pub fn ago(age: &str) -> DateTime<Utc> {
    Utc::now() - humantime::parse_duration(age).unwrap()
}

fn merge(base: &mut Table, layer: Table) {
    for (key, value) in layer {
        match (base.get_mut(&key), value) {
            (Some(Value::Table(base)), Value::Table(layer)) => merge(base, layer),
            (_, value) => drop(base.insert(key, value)),
        }
    }
}

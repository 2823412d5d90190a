//! The integration tests, in one binary, so that they are linked once and share their servers.

/// Makes a test of each scenario for each database that is listed.
macro_rules! on {
    ($engines:tt: $($scenario:ident),+ $(,)?) => { $(on!(@ $scenario $engines);)+ };
    (@ $scenario:ident [$($engine:ident),+]) => {
        mod $scenario { $(on!(@ $scenario $engine);)+ }
    };
    (@ $scenario:ident mysql) => { #[test] fn mysql() { super::$scenario(super::Engine::MySql) } };
    (@ $scenario:ident postgres) => { #[test] fn postgres() { super::$scenario(super::Engine::Postgres) } };
    (@ $scenario:ident sqlite) => { #[test] fn sqlite() { super::$scenario(super::Engine::Sqlite) } };
}

mod a_slow_gate;
mod brake;
mod checkout;
mod commands;
mod corrections;
mod daemon;
mod debts;
mod faults;
mod init;
mod jobs;
mod layout;
mod lock;
mod manual;
mod mapping;
mod notify;
mod pgbouncer;
mod real_shops;
#[path = "../support/mod.rs"]
#[allow(dead_code, reason = "the benchmark uses the rest")]
mod support;
mod sweep;
mod traps;
mod upgrade;

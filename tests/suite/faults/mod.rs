//! Three replicas and a crowd of buyers, under faults drawn from a seed. Afterwards the books must
//! balance. `scripts/faults` runs it at length.

mod buyers;
mod checker;
mod elsewhere;
mod endpoints;
mod fault;
mod fleet;
mod planted;
mod run;
mod scenario;
mod servers;
mod store;
mod tally;
mod undo;
mod world;

use std::path::Path;
use std::time::Duration;

use self::fault::Fault;
use self::run::Run;
use self::scenario::Scenario;
use crate::support::database::Engine;

on! { [mysql, postgres]: the_books_balance_after_a_fault_of_each_kind }

/// How long an order may stay unpaid.
const LIMIT: Duration = Duration::from_secs(2);
const FAULTS_A_SHOP: usize = 65;

fn setting(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

/// Each scenario gets a share of the faults that can strike them all, and the first that can gets
/// each of the others.
fn the_books_balance_after_a_fault_of_each_kind(engine: Engine) {
    let mut run = Run::new(engine, None, setting("SEED", 1) as u64);
    let mut common = Fault::all(Scenario::Closer);
    run.dice.shuffle(&mut common);
    let mut dealt = common.clone();
    for (scenario, share) in Scenario::OWN.into_iter().zip(common.chunks(common.len().div_ceil(4)))
    {
        let own =
            Vec::from_iter(Fault::all(scenario).into_iter().filter(|fault| !dealt.contains(fault)));
        run.assert_balances(scenario, &[share, &own].concat());
        dealt.extend(own);
    }
}

#[test]
#[ignore = "scripts/upgrade runs it, once it has built the release"]
fn the_books_balance_beside_the_release() {
    std::thread::scope(|scope| {
        for engine in [Engine::MySql, Engine::Postgres] {
            scope.spawn(move || {
                let mut run = Run::new(engine, None, setting("SEED", 1) as u64);
                let faults = run.deal(Scenario::BesideRelease, 10);
                run.assert_balances(Scenario::BesideRelease, &faults);
            });
        }
    });
}

/// `FAULTS` is the number for each of the four kinds of server.
#[test]
#[ignore = "scripts/faults runs it, once it has built the release and installed the servers"]
fn the_books_balance_at_length() {
    let home = |name| Some(Path::new(&*std::env::var(name).expect("run scripts/faults").leak()));
    let servers = [
        ("MariaDB", Engine::MySql, None),
        ("PostgreSQL", Engine::Postgres, None),
        ("MySQL 8.4", Engine::MySql, home("TEST_MYSQL_8_HOME")),
        ("MySQL 5.7", Engine::MySql, home("TEST_MYSQL_5_HOME")),
    ];
    let (faults, seed) = (setting("FAULTS", 1300), setting("SEED", 1) as u64);
    let run_on = |(place, (name, engine, home))| {
        let (mut run, mut scenarios) =
            (Run::new(engine, home, seed * 4 + place), Scenario::OWN.to_vec());
        // The release does not run on MySQL 5.7.
        scenarios.extend((name != "MySQL 5.7").then_some(Scenario::BesideRelease));
        for (done, scenario) in
            (0..faults).step_by(FAULTS_A_SHOP).zip(scenarios.into_iter().cycle())
        {
            let dealt = run.deal(scenario, FAULTS_A_SHOP.min(faults - done));
            run.assert_balances(scenario, &dealt);
            println!("{name}: {} faults; the books of {scenario:?} balance", done + dealt.len());
        }
        (name, run.tally)
    };
    let tallies = std::thread::scope(|scope| {
        let runs =
            Vec::from_iter((0..).zip(servers).map(|server| scope.spawn(move || run_on(server))));
        Vec::from_iter(runs.into_iter().map(|run| run.join().unwrap()))
    });
    println!("\nSeed {seed}\n\n{}", tally::table(&tallies));
    assert_eq!(tally::untaken(&tallies), [""; 0], "these paths were never taken; raise FAULTS");
}

//! A run on one pair of servers: shop after shop, each under its share of the faults.

use std::path::{Path, PathBuf};

use fastrand::Rng;

use super::fault::Fault;
use super::scenario::Scenario;
use super::servers::Servers;
use super::tally::Tally;
use super::world::World;
use crate::support::database::Engine;
use crate::support::lapsed::{PROGRAM, Replica};

/// One fault in this many strikes in a backlog.
const BACKLOG_EVERY: usize = 8;

pub struct Run {
    pub tally: Tally,
    pub dice: Rng,
    /// The build under test.
    pub program: PathBuf,
    servers: Servers,
}

impl Run {
    pub fn new(engine: Engine, mysql_home: Option<&'static Path>, seed: u64) -> Self {
        let servers = Servers::new(engine, mysql_home);
        Self {
            tally: Tally::default(),
            dice: Rng::with_seed(seed),
            program: PROGRAM.into(),
            servers,
        }
    }

    /// They are dealt like cards, so that every kind comes up before any comes again.
    pub fn deal(&mut self, scenario: Scenario, count: usize) -> Vec<Fault> {
        let decks = std::iter::repeat_with(|| {
            let mut deck = Fault::all(scenario);
            self.dice.shuffle(&mut deck);
            deck
        });
        decks.flatten().take(count).collect()
    }

    /// Runs a new shop under these faults, and returns its violations.
    pub fn shop(&mut self, scenario: Scenario, faults: &[Fault]) -> Vec<String> {
        let Self { tally, dice, program, servers } = self;
        let release = (scenario == Scenario::BesideRelease).then(crate::upgrade::release_program);
        let programs =
            [release.as_ref().unwrap_or(program), program, program].map(PathBuf::as_path);
        let mut world = World::new(scenario, programs, servers, tally, dice);
        for (place, fault) in faults.iter().enumerate() {
            let has_backlog = place % BACKLOG_EVERY == 1;
            if has_backlog {
                world.add_backlog(dice);
            }
            fault.strike(&mut world, has_backlog, dice);
            assert!(
                world.fleet.replicas.iter_mut().all(Replica::is_running),
                "{fault:?} ended a replica"
            );
            *world.tally.faults.entry(format!("{fault:?}")).or_default() += 1;
            world.tally.add("Faults", 1);
        }
        world.check()
    }

    #[track_caller]
    pub fn assert_balances(&mut self, scenario: Scenario, faults: &[Fault]) {
        let closed_before = self.tally.total("Orders closed");
        let violations = self.shop(scenario, faults);
        let first = &violations[..violations.len().min(20)];
        assert!(first.is_empty(), "{scenario:?}, {} violations: {first:#?}", violations.len());
        assert!(self.tally.total("Orders closed") > closed_before);
    }
}

//! The faults. Each strikes while a replica is at work, and ends without waiting for recovery, so
//! that the next one meets its aftermath.

use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;
use rustix::process::Signal;

use super::endpoints::USUAL_TROUBLE;
use super::fleet::Moment;
use super::scenario::{Scenario, Tuning};
use super::servers::FURTHEST_CLOCK;
use super::undo;
use super::world::World;
use crate::support::eventually;
use crate::support::proxy::Fate;
use crate::support::shop::LOCK_KEY;

const PAST_THE_TTL: Duration = Duration::from_millis(1600);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Kill,
    Freeze,
    Terminate,
    Reload,
    ClockOff,
    ClockStepped,
    RedisFlushed,
    RedisRestarted,
    RedisFrozen,
    RedisFailedOver,
    LockDeleted,
    LockOverwritten,
    EveryReplicaWins,
    DatabaseRestarted,
    DatabaseFailedOver,
    DatabaseClockStepped,
    Connection(Fate),
    CommitReply(Fate),
    EndpointsDown,
    UndoKilled,
    UndoCut(Fate),
    StockRedisRestarted,
    StockRedisReplyCut,
    KillAtStockRedis,
}

impl Fault {
    /// Those that can strike this scenario.
    pub fn all(scenario: Scenario) -> Vec<Self> {
        let mut all = vec![
            Self::Kill,
            Self::Freeze,
            Self::Terminate,
            Self::ClockOff,
            Self::ClockStepped,
            Self::RedisFlushed,
            Self::RedisRestarted,
            Self::RedisFrozen,
            Self::RedisFailedOver,
            Self::LockDeleted,
            Self::LockOverwritten,
            Self::EveryReplicaWins,
            Self::DatabaseRestarted,
            Self::DatabaseFailedOver,
            Self::DatabaseClockStepped,
            Self::Connection(Fate::Cut),
            Self::Connection(Fate::BlackHoled),
            Self::Connection(Fate::Partitioned),
            Self::CommitReply(Fate::ReplyCut),
            Self::CommitReply(Fate::ReplyBlackHoled),
            Self::EndpointsDown,
        ];
        // The release cannot reload.
        all.extend([Self::Reload; 2].iter().filter(|_| scenario != Scenario::BesideRelease));
        if scenario.can_undo() {
            all.extend([Self::UndoKilled, Self::UndoCut(Fate::Cut), Self::UndoCut(Fate::ReplyCut)]);
        } else if scenario == Scenario::StockElsewhere {
            all.extend([
                Self::StockRedisRestarted,
                Self::StockRedisReplyCut,
                Self::KillAtStockRedis,
            ]);
        }
        all
    }

    pub fn strike(self, world: &mut World<'_>, has_backlog: bool, dice: &mut Rng) {
        let (signal, fate) = match self {
            Self::Kill | Self::UndoKilled => {
                (Some(Signal::KILL), if dice.bool() { Fate::Passes } else { Fate::Cut })
            }
            Self::Freeze | Self::EveryReplicaWins => (Some(Signal::STOP), Fate::Passes),
            Self::Terminate => (Some(Signal::TERM), Fate::Passes),
            Self::Connection(fate) | Self::CommitReply(fate) | Self::UndoCut(fate) => (None, fate),
            _ => (None, Fate::Passes),
        };
        match self {
            Self::UndoKilled | Self::UndoCut(_) => return undo::strike(world, signal, fate, dice),
            Self::StockRedisRestarted | Self::StockRedisReplyCut | Self::KillAtStockRedis => {
                return self.strike_payment_to_redis(world);
            }
            Self::EveryReplicaWins => (0..3).for_each(|replica| world.restart(replica, true)),
            _ => {}
        }
        let moment = match (self, dice.u8(..4)) {
            (Self::CommitReply(_), _) | (_, 0) => Moment::Commit,
            _ if has_backlog => Moment::Later(dice.usize(1..200)),
            (_, 1) => Moment::Later(dice.usize(1..60)),
            _ => Moment::Early(dice.usize(1..12)),
        };
        let struck = world.fleet.strike(world.servers.engine, moment, signal, fate);
        self.follow_up(world, struck, dice);
    }

    /// The rest of the fault, once its moment has come in this replica.
    fn follow_up(self, world: &mut World<'_>, struck: usize, dice: &mut Rng) {
        let hours = dice.i64(1..=12) * if dice.bool() { 3600 } else { -3600 };
        // Now and then it lasts so long that the server ends the transaction.
        let a_while = PAST_THE_TTL * if dice.u8(..4) == 0 { 3 } else { 1 };
        match self {
            Self::Kill | Self::Terminate => {
                let exit = world.fleet.replicas[struck].wait_for_exit();
                assert_eq!(exit, (self == Self::Terminate).then_some(0));
                world.restart(struck, false);
            }
            Self::Freeze => {
                sleep(a_while);
                world.fleet.replicas[struck].signal(Signal::CONT);
            }
            Self::Reload => {
                world.configure(Tuning::draw(dice));
                // The third replica keeps its config until it is next started or reloaded.
                for replica in [struck, (struck + 1) % 3].map(|place| &world.fleet.replicas[place])
                {
                    replica.wait_for("started");
                    replica.signal(Signal::HUP);
                }
            }
            Self::ClockOff => {
                world.fleet.set_clock(struck, hours);
                world.restart(struck, false);
            }
            Self::ClockStepped => world.fleet.set_clock(struck, hours),
            Self::EveryReplicaWins => {
                sleep(Duration::from_millis(200));
                world.fleet.replicas[struck].signal(Signal::CONT);
                sleep(Duration::from_secs(2));
                (0..3).for_each(|replica| world.restart(replica, false));
            }
            Self::RedisFlushed => tell_master(world, "FLUSHALL"),
            Self::LockDeleted => tell_master(world, &format!("DEL {}", lock_keys(world).join(" "))),
            Self::LockOverwritten => lock_keys(world)
                .iter()
                .for_each(|key| tell_master(world, &format!("SET {key} stranger PX 700"))),
            Self::RedisRestarted => {
                let master = world.servers.redis.master();
                master.process.kill();
                master.start();
            }
            Self::RedisFrozen => {
                let master = world.servers.redis.master();
                master.process.signal(Signal::STOP);
                sleep(PAST_THE_TTL);
                master.process.signal(Signal::CONT);
            }
            Self::RedisFailedOver => world.servers.redis.fail_over(),
            Self::DatabaseRestarted => world.servers.databases.restart(),
            Self::DatabaseFailedOver => world.fail_over(),
            Self::DatabaseClockStepped => {
                world.step_database_clock(dice.i64(-FURTHEST_CLOCK..=FURTHEST_CLOCK))
            }
            Self::Connection(Fate::Partitioned) => {
                sleep(a_while);
                world.fleet.heal();
            }
            Self::EndpointsDown => {
                world.endpoints.set_trouble(100);
                sleep(PAST_THE_TTL);
                world.endpoints.set_trouble(USUAL_TROUBLE);
            }
            _ => {}
        }
    }

    /// Redis has made the payment, and its replica never learns of that.
    fn strike_payment_to_redis(self, world: &mut World<'_>) {
        let (stock, _) = world.elsewhere.as_mut().unwrap();
        let fate =
            if self == Self::StockRedisReplyCut { Fate::ReplyCut } else { Fate::ReplyBlackHoled };
        stock.redis_proxy.trap.arm("HINCRBY", 0, move |_| fate);
        stock.redis_proxy.trap.wait();
        if self == Self::StockRedisRestarted {
            stock.redis.process.kill();
            stock.redis.start();
        } else if self == Self::KillAtStockRedis {
            (0..3).for_each(|replica| world.restart(replica, false));
        }
    }
}

fn lock_keys(world: &World<'_>) -> Vec<String> {
    match world.store.shards {
        1 => vec![LOCK_KEY.into()],
        shards => (0..shards).map(|n| format!("{LOCK_KEY}:orders/{n}")).collect(),
    }
}

/// In the middle of a failover, that takes a few tries.
fn tell_master(world: &mut World<'_>, command: &str) {
    eventually(command, || world.servers.redis.master().try_ask::<()>(command).is_ok());
}

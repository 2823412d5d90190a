//! The faults. Each strikes while a replica is in a batch, and ends without waiting for recovery,
//! so that the next one meets its aftermath.

use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;
use rustix::process::Signal;

use super::world::{Moment, World};
use crate::support::eventually;
use crate::support::proxy::Fate;
use crate::support::shop::LOCK_KEY;

const PAST_THE_TTL: Duration = Duration::from_millis(1600);

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Kill,
    Freeze,
    Terminate,
    RedisFlushed,
    RedisRestarted,
    RedisFrozen,
    RedisFailedOver,
    LockDeleted,
    LockOverwritten,
    DatabaseRestarted,
    Connection(Fate),
    CommitReply(Fate),
    ClockOff,
    ClockStepped,
    EveryReplicaWins,
}

impl Fault {
    pub const ALL: [Self; 17] = [
        Self::Kill,
        Self::Freeze,
        Self::Terminate,
        Self::RedisFlushed,
        Self::RedisRestarted,
        Self::RedisFrozen,
        Self::RedisFailedOver,
        Self::LockDeleted,
        Self::LockOverwritten,
        Self::DatabaseRestarted,
        Self::Connection(Fate::Cut),
        Self::Connection(Fate::BlackHoled),
        Self::CommitReply(Fate::ReplyCut),
        Self::CommitReply(Fate::ReplyBlackHoled),
        Self::ClockOff,
        Self::ClockStepped,
        Self::EveryReplicaWins,
    ];

    pub fn strike(self, world: &mut World, dice: &mut Rng) {
        let moment = match self {
            Self::CommitReply(_) => Moment::Commit,
            _ if dice.u8(..4) == 0 => Moment::Commit,
            _ => Moment::Early(dice.usize(1..12)),
        };
        let (signal, fate) = match self {
            Self::Kill => (Some(Signal::KILL), if dice.bool() { Fate::Passes } else { Fate::Cut }),
            Self::Freeze | Self::EveryReplicaWins => (Some(Signal::STOP), Fate::Passes),
            Self::Terminate => (Some(Signal::TERM), Fate::Passes),
            Self::Connection(fate) | Self::CommitReply(fate) => (None, fate),
            _ => (None, Fate::Passes),
        };
        let hours = dice.i64(1..=12) * if dice.bool() { 3600 } else { -3600 };
        if matches!(self, Self::EveryReplicaWins) {
            (0..3).for_each(|replica| world.restart(replica, true));
        }
        let winner = world.mid_batch(moment, signal, fate);
        match self {
            Self::Kill | Self::Terminate => {
                assert_eq!(
                    world.replicas[winner].wait_for_exit(),
                    matches!(self, Self::Terminate).then_some(0)
                );
                world.restart(winner, false);
            }
            Self::Freeze => {
                // Now and then for so long that the server ends its transaction.
                sleep(PAST_THE_TTL * if dice.u8(..4) == 0 { 3 } else { 1 });
                world.replicas[winner].signal(Signal::CONT);
            }
            Self::EveryReplicaWins => {
                sleep(Duration::from_millis(200));
                world.replicas[winner].signal(Signal::CONT);
                sleep(Duration::from_secs(2));
                (0..3).for_each(|replica| world.restart(replica, false));
            }
            Self::RedisFlushed => tell_master(world, "FLUSHALL"),
            Self::LockDeleted => tell_master(world, &format!("DEL {LOCK_KEY}")),
            Self::LockOverwritten => tell_master(world, &format!("SET {LOCK_KEY} stranger PX 700")),
            Self::RedisRestarted => {
                let master = world.redis.master();
                master.process.kill();
                master.start();
            }
            Self::RedisFrozen => {
                let master = world.redis.master();
                master.process.signal(Signal::STOP);
                sleep(PAST_THE_TTL);
                master.process.signal(Signal::CONT);
            }
            Self::RedisFailedOver => world.redis.fail_over(),
            Self::DatabaseRestarted => {
                world.database.kill();
                world.database.start();
            }
            Self::ClockOff => {
                world.set_clock(winner, hours);
                world.restart(winner, false);
            }
            Self::ClockStepped => world.set_clock(winner, hours),
            Self::Connection(_) | Self::CommitReply(_) => {}
        }
    }
}

/// In the middle of a failover, that takes a few tries.
fn tell_master(world: &mut World, command: &str) {
    eventually(command, || world.redis.master().try_ask::<()>(command).is_ok());
}

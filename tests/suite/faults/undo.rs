//! An undo beside the buyers and the sweeps, which a fault strikes in its transaction.

use std::sync::mpsc;

use fastrand::Rng;
use rustix::process::Signal;

use super::checker::Undo;
use super::fleet::Moment;
use super::store::number;
use super::world::World;
use crate::support::eventually;
use crate::support::lapsed::Replica;
use crate::support::process::signal;
use crate::support::proxy::{Fate, Proxy};

/// It undoes the latest closes of a shard, whose buyers may yet come to pay.
pub fn strike(world: &mut World<'_>, sent: Option<Signal>, fate: Fate, dice: &mut Rng) {
    eventually("an undo is struck", || {
        let shard = dice.i64(0..world.store.shards);
        let latest = format!(
            "SELECT id FROM orders_{shard} WHERE status = 'closed' ORDER BY id DESC LIMIT 30"
        );
        let orders = world.session().run(&latest).concat();
        if orders.is_empty() {
            return false;
        }
        let after_change = number(&world.session().text("SELECT MAX(id) FROM changes"));
        let (ids, grace_ends) = (orders.iter().map(|id| number(id)).collect(), world.now() + 2000);
        world.evidence.undos.push(Undo { orders: ids, after_change, grace_ends });
        let job = if world.store.shards > 1 { format!("orders/{shard}") } else { "default".into() };
        let mut undo = world.fleet.command(2, &["undo", "--grace", "2s", "--job", &job]);
        undo.args(orders.iter().flat_map(|order| ["--order", order]));

        let (proxy, (tell, pid)) =
            (Proxy::to(&world.servers.writer_url(&world.database)), mpsc::channel());
        let moment = if dice.bool() { Moment::Commit } else { Moment::Early(dice.usize(1..30)) };
        moment.arm(&proxy.trap, world.servers.engine, move |_| {
            sent.into_iter().for_each(|sent| signal(pid.recv().unwrap(), sent));
            fate
        });
        undo.env("LAPSED__DATABASE__URL", &proxy.url);
        let mut run = |tell: Option<_>| {
            let mut process = Replica::start(&mut undo);
            tell.map(|tell: mpsc::Sender<_>| tell.send(process.pid()));
            assert!(matches!(process.wait_for_exit(), None | Some(0 | 1)));
            world.tally.read_log(&process.events_except("order_closed"));
        };
        run(Some(tell));
        let was_struck = !proxy.trap.is_armed();
        if was_struck {
            // An undo that was interrupted is to be run again.
            run(None);
        }
        was_struck
    });
}

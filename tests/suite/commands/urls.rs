//! URLs as people paste them from a shop's Java config.

use crate::support::database::{Engine, Server, Setup};
use crate::support::lapsed::{Ran, lapsed};
use crate::support::process::free_port;
use crate::support::shop::{EVERY_SECOND, Shop};

on! { [mysql, postgres]: a_demand_for_a_verified_server_is_kept, the_writer_among_several_hosts_is_found_and_followed }

/// The test servers have no TLS, or a certificate that they signed themselves.
fn a_demand_for_a_verified_server_is_kept(engine: Engine) {
    let shop = Shop::usual(engine);
    let address = shop.url.split('?').next().unwrap().split_once("://").unwrap().1;
    let demands: &[_] = engine.pick(
        &[
            ("mariadb", "useSsl=true"),
            ("mariadb", "useSsl=1"),
            ("mysql", "verifyServerCertificate=yes"),
        ],
        &[("postgresql", "ssl")],
        &[],
    );
    for (scheme, demand) in demands {
        shop.connect_through(&format!("jdbc:{scheme}://{address}?{demand}"));
        let refused = shop.lapsed("sweep").exits(1).stderr;
        assert!(refused.contains("TLS") || refused.contains("ssl-ca"), "{refused}");
    }
    assert_eq!(shop.statuses(), "unpaid");
}

fn the_writer_among_several_hosts_is_found_and_followed(engine: Engine) {
    let mut servers = [(); 2].map(|()| Server::new(engine, Setup::default()));
    let [standby, primary] = servers.each_ref().map(|server| {
        let shop = Shop::named(server, "shop");
        shop.backlog(10);
        shop
    });
    let set_read_only = engine.pick(
        "SET GLOBAL read_only = ",
        "ALTER DATABASE shop SET default_transaction_read_only = ",
        "",
    );
    standby.run(&format!("{set_read_only} ON"));
    let [dead, first, second] = [free_port(), servers[0].port, servers[1].port];
    let hosts = format!("127.0.0.1:{dead},127.0.0.1:{first},127.0.0.1:{second}");
    let url = engine.pick(
        format!("jdbc:p6spy:mysql:replication://{hosts}/shop?user=root&useSSL=false"),
        format!("jdbc:postgresql://{hosts}/shop?user=postgres&targetServerType=primary"),
        String::new(),
    );
    primary.configure(&Ran::of(lapsed().args(["init", "--database", &url])).says(&[&hosts]).stdout);
    primary.configure(EVERY_SECOND);
    primary.approve_first_sweep();

    let replica = primary.replica("a");
    replica.wait_for("sweep_finished");
    assert_eq!([standby.count("closed"), primary.count("closed")], [0, 10]);
    servers[1].kill();
    replica.wait_for("sweep_failed");
    standby.run(&format!("{set_read_only} OFF"));
    // This standby is no copy, and so lacks the approval.
    replica.wait_for("brake_tripped");
    primary.lapsed("resume").exits(0);
    replica.wait_for_nth(20, "order_closed");
    replica.wait_for_a_sweep();
    standby.assert_drained(10);
}

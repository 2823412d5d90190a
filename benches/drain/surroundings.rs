//! What a network, a gate and a webhook cost a drain.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use serde_json::json;

use crate::quantile;
use crate::support::database::Server;
use crate::support::endpoint::{Endpoint, each};
use crate::workload::{Loaded, Restock, USUAL, Workload};

const DELAY: Duration = Duration::from_millis(1);
const TURNS: usize = 3;

pub fn delay_gate_and_webhook(server: &Server) {
    for restock in Restock::on(server) {
        // In turns, so that a slow minute of the machine falls on all four.
        let turns = [(); TURNS].map(|()| {
            let loads = [(); 4].map(|()| Workload { restock, ..USUAL }.load(server));
            let gate =
                Endpoint::new(|body| json!({ "close": each(&body["orders"], "key") }).to_string());
            let webhook = Endpoint::new(|_| ());
            loads[1].shop.connect_through(&delayed(&loads[1].shop.url));
            loads[2].shop.configure(&gate.config("gate"));
            loads[3].shop.configure(&webhook.config("webhook"));
            let seconds = loads.each_ref().map(|loaded| Loaded::sweep(loaded).seconds);
            assert_eq!(loads[3].shop.run("SELECT MAX(pending) FROM lapsed_closures"), "0");
            loads.into_iter().for_each(|loaded| loaded.verify(USUAL.due.into()));
            seconds
        });
        let plain = turns.map(|seconds| f64::from(USUAL.due) / seconds[0]);
        println!("  {restock}, plain: {plain:.0?} orders/s");
        for (place, label) in
            (1..).zip(["1 ms of delay", "a gate", "a webhook, until all is delivered"])
        {
            let ratios = turns.map(|seconds| seconds[0] / seconds[place]);
            println!(
                "    with {label}: {ratios:.2?} of that, median {:.2}",
                quantile(&ratios, 0.5)
            );
        }
    }
}

/// The URL of a relay that makes each round trip longer. It has threads, since tokio's timers are
/// too coarse.
fn delayed(url: &str) -> String {
    let (mut url, listener) =
        (url.parse::<url::Url>().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let port = url.port().unwrap();
    url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let server = TcpStream::connect(("127.0.0.1", port)).unwrap();
            let (replies, back) = (server.try_clone().unwrap(), client.try_clone().unwrap());
            thread::spawn(move || relay(client, server, DELAY));
            thread::spawn(move || relay(replies, back, Duration::ZERO));
        }
    });
    url.into()
}

fn relay(mut from: TcpStream, mut to: TcpStream, delay: Duration) -> std::io::Result<()> {
    to.set_nodelay(true)?;
    let mut buffer = vec![0; 1 << 20];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        thread::sleep(delay);
        to.write_all(&buffer[..length])?;
    }
    to.shutdown(Shutdown::Both)
}

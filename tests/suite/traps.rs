//! The proxy's traps, on which the tests of faults depend.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::mpsc;

use crate::support::proxy::{Fate, Proxy};
use crate::support::redis::Node;
use crate::support::{PATIENCE, RUNTIME};

fn ping(proxy: &Proxy) -> TcpStream {
    let port = proxy.url.parse::<url::Url>().unwrap().port().unwrap();
    let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(b"PING\r\n").unwrap();
    stream
}

#[track_caller]
fn expect_pong(mut stream: TcpStream) {
    let mut reply = [0; 7];
    stream.read_exact(&mut reply).unwrap();
    assert_eq!(&reply, b"+PONG\r\n");
}

#[test]
#[should_panic = "the trap's action has panicked"]
fn an_action_that_panics_fails_its_test() {
    let redis = Node::new();
    let proxy = Proxy::to(&redis.url());
    proxy.trap.arm("PING", 0, |_| panic!("as an assertion would"));
    let _request = ping(&proxy);
    proxy.trap.wait();
}

/// All tests share one runtime, which has a thread for each core.
#[test]
fn requests_that_wait_behind_an_action_hold_up_no_other_proxy() {
    let redis = Node::new();
    let (trapped, other) = (Proxy::to(&redis.url()), Proxy::to(&redis.url()));
    let ((has_sprung, sprung), (end, ended)) = (mpsc::channel(), mpsc::channel::<()>());
    trapped.trap.arm("PING", 0, move |_| {
        has_sprung.send(()).unwrap();
        ended.recv().unwrap_err();
        Fate::Passes
    });
    let mut waiting = vec![ping(&trapped)];
    sprung.recv_timeout(PATIENCE).unwrap();

    for _ in 0..2 * RUNTIME.metrics().num_workers() {
        waiting.push(ping(&trapped));
        expect_pong(ping(&other));
    }
    drop(end);
    waiting.into_iter().for_each(expect_pong);
}

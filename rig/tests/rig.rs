//! A fault that silently did nothing would let other tests pass, so each one is checked here.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use rig::{Proxy, Server};

const PATIENCE: Duration = Duration::from_secs(30);

struct Peer(TcpStream);

impl Peer {
    fn open(proxy: &Proxy) -> Self {
        let socket = TcpStream::connect(proxy.url().trim_start_matches("redis://")).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        Self(socket)
    }

    fn connect(proxy: &Proxy) -> Self {
        let mut peer = Self::open(proxy);
        peer.ping();
        peer
    }

    fn send(&mut self, command: &str) {
        let line = format!("{command}\r\n");
        self.0.write_all(line.as_bytes()).unwrap();
    }

    fn read_through(&mut self, end: &str) -> String {
        let mut text = String::new();
        while !text.ends_with(end) {
            let mut byte = [0];
            self.0.read_exact(&mut byte).unwrap();
            text.push(byte[0].into());
        }
        text
    }

    fn ping(&mut self) {
        self.send("PING");
        assert_eq!(self.read_through("\r\n"), "+PONG\r\n");
    }

    fn assert_closed(mut self) {
        assert_eq!(self.0.read(&mut [0]).unwrap(), 0);
    }
}

fn wait_until(condition: impl Fn() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < PATIENCE, "the condition never held");
        std::thread::sleep(Duration::from_millis(1));
    }
}

fn start() -> (Server, Proxy) {
    let server = Server::real(&[]);
    let proxy = server.proxy();
    (server, proxy)
}

#[test]
fn a_restart_loses_data_and_an_outage_refuses_queries() {
    let server = Server::start();
    server.query::<()>(&["HSET", "key", "field", "value"]);
    assert_eq!(server.query::<u32>(&["HLEN", "key"]), 1);
    server.restart();
    assert_eq!(server.query::<u32>(&["HLEN", "key"]), 0);
    server.stop();
    assert!(server.try_query::<()>(&["PING"]).is_err());
    server.start_again();
    server.query::<()>(&["PING"]);
}

#[test]
#[should_panic(expected = "no-such-option")]
fn a_server_that_cannot_start_shows_its_log() {
    Server::real(&["--no-such-option", "1"]);
}

#[test]
fn refusing_closes_open_and_new_connections() {
    let (_server, proxy) = start();
    let open = Peer::connect(&proxy);
    proxy.refuse(true);
    open.assert_closed();
    Peer::open(&proxy).assert_closed();
    proxy.refuse(false);
    Peer::connect(&proxy);
    assert_eq!(proxy.connections(), 2);
}

#[test]
fn a_held_request_outlives_its_sender_and_is_overtaken() {
    let (server, proxy) = start();
    let mut slow = Peer::connect(&proxy);
    proxy.hold_requests();
    slow.send("SET key late");
    drop(slow);
    wait_until(|| proxy.held_bytes() > 0);
    let mut fast = Peer::connect(&proxy);
    fast.send("EXISTS key");
    assert_eq!(fast.read_through("\r\n"), ":0\r\n");
    proxy.resume();
    wait_until(|| server.query(&["EXISTS", "key"]));
}

#[test]
fn held_replies_arrive_on_resume() {
    let (_server, proxy) = start();
    proxy.hold_all_replies();
    let mut peer = Peer::open(&proxy);
    peer.send("PING");
    wait_until(|| proxy.held_bytes() == "+PONG\r\n".len());
    assert_eq!(proxy.bytes_to_server(), "PING\r\n".len() as u64);
    proxy.resume();
    assert_eq!(peer.read_through("\r\n"), "+PONG\r\n");
}

#[test]
fn a_cut_at_the_reply_applies_the_request() {
    let (server, proxy) = start();
    let mut peer = Peer::connect(&proxy);
    proxy.cut_at_next_reply();
    peer.send("INCR key");
    peer.assert_closed();
    assert_eq!(server.query::<u32>(&["GET", "key"]), 1);
    Peer::connect(&proxy);
}

#[test]
fn a_blackhole_closes_only_connections_that_lost_bytes() {
    let (server, proxy) = start();
    let (mut idle, mut busy) = (Peer::connect(&proxy), Peer::connect(&proxy));
    proxy.blackhole(true);
    // More than the kernel buffers, so the proxy has read some by the time the write returns.
    busy.send(&"INCR key\r\n".repeat(5_000_000));
    assert!(!server.query::<bool>(&["EXISTS", "key"]));
    proxy.blackhole(false);
    wait_until(|| server.info_number("clients", "connected_clients") == 2);
    idle.ping();
}

#[test]
fn dropping_pushes_spares_replies() {
    let (server, proxy) = start();
    let mut peer = Peer::connect(&proxy);
    peer.send("HELLO 3\r\nSUBSCRIBE inbox");
    peer.read_through("inbox\r\n:1\r\n");
    proxy.drop_pushes(true);
    assert_eq!(server.query::<u32>(&["PUBLISH", "inbox", "lost"]), 1);
    peer.ping();
    proxy.drop_pushes(false);
    server.query::<()>(&["PUBLISH", "inbox", "kept"]);
    assert!(!peer.read_through("kept").contains("lost"));
}

#[test]
fn a_delay_applies_each_way() {
    let (_server, proxy) = start();
    let mut peer = Peer::connect(&proxy);
    let delay = Duration::from_millis(20);
    proxy.delay(delay);
    let started = Instant::now();
    peer.ping();
    assert!(started.elapsed() >= 2 * delay);
}

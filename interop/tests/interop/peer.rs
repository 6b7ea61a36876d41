//! The programs in peers/.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, OnceLock, mpsc};
use std::thread;

use parking_lot::Mutex;

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/peers");
const INSTALLED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../target/peers");

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Program {
    Rust,
    /// It also plays the Jedis user.
    Redisson4,
    Redisson3,
    RedisPy,
}

impl Program {
    pub(crate) const ALL: [Self; 4] = [Self::Rust, Self::Redisson4, Self::Redisson3, Self::RedisPy];

    /// One process serves all tests, since a JVM takes seconds to start. It ends with its input.
    pub(crate) fn shared(self) -> Peer {
        static PEERS: [OnceLock<Peer>; 4] = [const { OnceLock::new() }; 4];
        PEERS[self as usize].get_or_init(|| self.start()).clone()
    }

    pub(crate) fn start(self) -> Peer {
        Peer::start(&mut match self {
            Self::Rust => Command::new(env!("CARGO_BIN_EXE_rust-peer")),
            Self::Redisson4 => java("4.8.0"),
            Self::Redisson3 => java("3.52.0"),
            Self::RedisPy => python(),
        })
    }
}

fn java(redisson: &str) -> Command {
    let mut java = Command::new("java");
    java.args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"])
        .arg("-Dorg.slf4j.simpleLogger.defaultLogLevel=off")
        .args(["-cp", &(installed(&format!("redisson-{redisson}")) + "/*")])
        .arg(format!("{SOURCES}/Peer.java"));
    java
}

fn python() -> Command {
    let mut python = Command::new(installed("venv") + "/bin/python");
    python.arg(format!("{SOURCES}/peer.py"));
    python
}

fn installed(name: &str) -> String {
    let path = format!("{INSTALLED}/{name}");
    assert!(Path::new(&path).exists(), "{path} is missing: run `cargo xtask peers`");
    path
}

/// A running program.
#[derive(Clone)]
pub(crate) struct Peer {
    process: Arc<Mutex<Child>>,
    mailboxes: Arc<Mutex<HashMap<usize, mpsc::Sender<String>>>>,
}

impl Peer {
    fn start(command: &mut Command) -> Self {
        let process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut process = process.unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let output = BufReader::new(process.stdout.take().unwrap());
        let peer = Self { process: Arc::new(Mutex::new(process)), mailboxes: Arc::default() };
        let mailboxes = Arc::clone(&peer.mailboxes);
        thread::spawn(move || {
            for line in output.lines().map_while(Result::ok) {
                let (id, reply) = line.split_once(' ').expect("a reply has two parts");
                let _ = mailboxes.lock()[&id.parse().unwrap()].send(reply.to_owned());
            }
            mailboxes.lock().clear();
        });
        peer
    }

    /// Returns a new actor's id and its replies.
    pub(crate) fn register(&self) -> (usize, mpsc::Receiver<String>) {
        let (mut mailboxes, (sender, replies)) = (self.mailboxes.lock(), mpsc::channel());
        let id = mailboxes.len();
        mailboxes.insert(id, sender);
        (id, replies)
    }

    pub(crate) fn send(&self, id: usize, request: &str) -> std::io::Result<()> {
        let line = format!("{id} {request}\n");
        self.process.lock().stdin.as_mut().unwrap().write_all(line.as_bytes())
    }

    pub(crate) fn kill(&self) {
        self.process.lock().kill().unwrap();
    }
}

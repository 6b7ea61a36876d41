//! A server that takes part in replication.

use std::ops::Deref;
use std::time::{Duration, Instant};
use std::{fs, thread};

use redis::InfoDict;

use crate::port::Port;
use crate::{Callers, Relay, Server, Way, clock, wait_until};

/// A real [`Server`] that clients, replicas and Sentinels know only by its relay's address.
#[derive(Debug)]
pub struct Node {
    server: Server,
    /// The way in for everyone but the rig.
    pub relay: Relay,
}

impl Node {
    /// Users with every right and any password, by which a [`Relay`] can tell clients apart.
    pub const USERS: [&str; 3] = ["first", "second", "third"];

    /// Starts a primary with no replica.
    pub fn start() -> Self {
        Self::on(Port::reserve(), "")
    }

    pub(crate) fn on(port: Port, config: &str) -> Self {
        let relay = Relay::start(port.address);
        let announced = relay.port();
        let users = Self::USERS.map(|name| format!("user {name} on nopass ~* &* +@all\n")).concat();
        let config = format!(
            "replica-announce-port {announced}\ncluster-announce-port {announced}\n\
             repl-diskless-sync-delay 0\n{users}{config}"
        );
        Self { server: Server::configured(port, &config, &[]), relay }
    }

    /// Whether it takes itself for a primary.
    pub fn is_primary(&self) -> bool {
        self.replication("role").is_some_and(|role| role == "master")
    }

    /// Becomes a replica of `primary`, and waits for a copy of its data.
    pub fn follow(&self, primary: &Node) {
        self.demote_under(primary);
        self.catch_up_with(primary);
    }

    /// Becomes a replica of `primary`, which need not be running.
    pub fn demote_under(&self, primary: &Node) {
        self.query::<()>(&["REPLICAOF", "127.0.0.1", &primary.relay.port().to_string()]);
    }

    /// Turns this primary into a replica of `primary`, and holds it at the start of a full sync,
    /// with its own data, until the relay of `primary` is [healed](Relay::heal).
    pub fn begin_full_sync(&self, primary: &Node) {
        primary.relay.partition(Callers::Peers, Way::Snapshots);
        // A message is replicated, so the histories differ and a partial sync is refused.
        self.query::<()>(&["PUBLISH", "rig", "diverge"]);
        self.demote_under(primary);
        wait_until("a full sync has begun", || self.is_in_full_sync());
    }

    /// Whether it is a replica that awaits or receives a snapshot.
    pub fn is_in_full_sync(&self) -> bool {
        self.replication("master_sync_in_progress").is_some_and(|flag| flag == "1")
    }

    /// Waits until this replica has all that `primary` has now.
    pub fn catch_up_with(&self, primary: &Node) {
        wait_until("the replica is connected", || self.is_linked_to(primary));
        let written = primary.info_number("replication", "master_repl_offset");
        wait_until("the replica has caught up", || {
            self.info_number("replication", "master_repl_offset") >= written
        });
    }

    /// Whether it is a replica of `primary` with a working link.
    pub fn is_linked_to(&self, primary: &Node) -> bool {
        self.replication("master_link_status").is_some_and(|status| status == "up")
            && self.replication("master_replid") == primary.replication("master_replid")
    }

    /// Becomes a primary.
    pub fn promote(&self) {
        self.query::<()>(&["REPLICAOF", "NO", "ONE"]);
    }

    /// Steps its wall clock forward, on Linux. A restart keeps the step, and monotonic time is left
    /// alone.
    pub fn step_clock_forward(&self, step: Duration) {
        let before = self.time();
        clock::step(self.dir(), nanos(step));
        wait_until("the clock has stepped", || self.time() >= before + step);
    }

    /// As [`step_clock_forward`](Self::step_clock_forward), but back.
    pub fn step_clock_back(&self, step: Duration) {
        let (started, before) = (Instant::now(), self.time());
        clock::step(self.dir(), -nanos(step));
        // Valkey reads the clock only now and then.
        wait_until("the clock has stepped", || self.time() + step <= before + started.elapsed());
    }

    /// Its wall clock, since the epoch.
    pub fn time(&self) -> Duration {
        let (seconds, micros) = self.query(&["TIME"]);
        Duration::from_secs(seconds) + Duration::from_micros(micros)
    }

    fn replication(&self, field: &str) -> Option<String> {
        self.try_query::<InfoDict>(&["INFO", "replication"]).ok()?.get(field)
    }
}

fn nanos(duration: Duration) -> i64 {
    duration.as_nanos().try_into().expect("the step is centuries long")
}

/// A failover that goes wrong can only be understood from the logs, which go with the directory.
impl Drop for Node {
    fn drop(&mut self) {
        if thread::panicking() {
            let log = fs::read_to_string(self.dir().join("server.log")).unwrap_or_default();
            let lines: Vec<_> = log.lines().collect();
            let tail = lines[lines.len().saturating_sub(12)..].join("\n");
            eprintln!("the node behind port {} logged:\n{tail}", self.relay.port());
        }
    }
}

impl Deref for Node {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.server
    }
}

impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        self.port() == other.port()
    }
}

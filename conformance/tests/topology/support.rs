//! Clients, and tests that need a process of their own.

use std::ffi::OsString;
use std::time::Duration;
use std::{env, thread};

use redbaton::blocking::Block;
use redbaton::{Acquire, Client, Guard};
use rig::Server;

/// Bounds every wait. Only a failing test reaches it.
pub(crate) const LIMIT: Duration = Duration::from_secs(60);
/// The `max_lease` of [`brief`].
pub(crate) const LEASE: Duration = Duration::from_millis(1500);

/// Shortens leases and the grace.
pub(crate) fn brief(url: &str) -> String {
    format!("{url}?max_lease={}ms&failover_overlap=200ms", LEASE.as_millis())
}

/// Two clients of a new namespace.
pub(crate) fn clients(url: &str) -> [Client; 2] {
    [Client::force_init(url).block().unwrap(), Client::connect(url).block().unwrap()]
}

#[track_caller]
pub(crate) fn get(attempt: Acquire) -> Guard {
    attempt.timeout(LIMIT).block().unwrap()
}

pub(crate) fn login(url: &str, user: &str, password: &str) -> String {
    url.replacen("://", &format!("://{user}:{password}@"), 1)
}

/// Runs a command whose words have no spaces in them.
#[track_caller]
pub(crate) fn order(server: &Server, line: &str) {
    server.query::<()>(&line.split_whitespace().collect::<Vec<_>>());
}

/// How often `command` has run, in scripts too.
pub(crate) fn calls(server: &Server, command: &str) -> u64 {
    let stats: String = server.query(&["INFO", "commandstats"]);
    let count = stats.split_once(&format!("cmdstat_{command}:calls="));
    count.map_or(0, |(_, rest)| rest.split(',').next().unwrap().parse().unwrap())
}

/// The command line that runs the calling test again, alone.
pub(crate) fn this_test() -> [OsString; 5] {
    let name = thread::current().name().unwrap().into();
    let program = env::current_exe().unwrap().into();
    [program, name, "--exact".into(), "--nocapture".into(), "--quiet".into()]
}

//! What is done to real servers and their networks. Each fault ends with everything running again.

use std::time::Duration;
use std::{fs, thread};

use fastrand::Rng;
use redbaton::Client;
use redbaton::blocking::Block;
use rig::{Callers, Node, Way, wait_until};

use super::site::Site;
use super::{LEASE, with_settings};

#[derive(Clone, Copy, Debug)]
pub(super) enum Fault {
    Cut,
    Partition,
    LateRequests,
    LateReplies,
    LostReplies,
    FreezePrimary,
    Flush,
    FlushScripts,
    Evict,
    Full,
    RestartEmpty,
    RestartFromSnapshot,
    FreezeReplica,
    OrderedFailover,
    StaleFailover,
    FailoverAfterKill,
    FailoverAfterFreeze,
    FailoverAfterIsolation,
    KillSentinel,
    Reshard,
    /// For the negative controls.
    RestartWithoutGrace,
}

use Fault::*;

impl Fault {
    pub(super) fn possible_on(site: &Site) -> Vec<Self> {
        let network = [Cut, Partition, LateRequests, LateReplies, LostReplies, FreezePrimary];
        let data = [Flush, FlushScripts, Evict, Full, RestartEmpty, RestartFromSnapshot];
        let roles =
            [FreezeReplica, OrderedFailover, StaleFailover, FailoverAfterKill, FailoverAfterFreeze];
        match site {
            Site::Single(_) => [&network[..], &data].concat(),
            Site::Pair(_) => [&network[..], &data, &roles].concat(),
            Site::Sentinel(_) => {
                [&network[..], &data, &roles, &[FailoverAfterIsolation, KillSentinel]].concat()
            }
            Site::Cluster(_) => [&network[..], &data, &roles, &[Reshard; 3]].concat(),
        }
    }

    /// Panics if a server refuses, so that a fault is never counted without having happened.
    pub(super) fn inject(self, site: &Site, rng: &mut Rng) {
        let primary = rng.choice(site.primaries()).expect("there is a primary");
        let front = site.front(primary);
        let order = |line: &str| primary.query::<()>(&line.split(' ').collect::<Vec<_>>());
        match self {
            Cut => front.cut(),
            Partition | LateRequests | LateReplies | LostReplies => {
                let way = match self {
                    Partition => Way::Both,
                    LateRequests => Way::Requests,
                    _ => Way::Replies,
                };
                let callers = if rng.bool() { Callers::Clients } else { Callers::SomeClients };
                front.partition(callers, way);
                linger(rng);
                if let LostReplies = self {
                    front.cut();
                }
                front.heal();
            }
            FreezePrimary => freeze(primary, || linger(rng)),
            FreezeReplica => freeze(site.partner_of(primary).expect("it has one"), || linger(rng)),
            Flush => order("FLUSHALL"),
            FlushScripts => order("SCRIPT FLUSH"),
            Evict | Full => {
                let policy = if let Evict = self { "allkeys-random" } else { "noeviction" };
                order(&format!("CONFIG SET maxmemory-policy {policy}"));
                order("CONFIG SET maxmemory 1");
                linger(rng);
                order("CONFIG SET maxmemory 0");
            }
            RestartEmpty => {
                kill(primary);
                primary.start_again();
            }
            RestartFromSnapshot => {
                wait_until("a snapshot is saved", || primary.try_query::<()>(&["SAVE"]).is_ok());
                linger(rng);
                primary.restart();
            }
            RestartWithoutGrace => {
                front.partition(Callers::All, Way::Both);
                primary.restart();
                Client::force_init(with_settings(&primary.url()))
                    .block()
                    .expect("the server is up");
                front.cut();
                front.heal();
            }
            OrderedFailover => order_failover(site, primary),
            StaleFailover | FailoverAfterIsolation => {
                primary.relay.partition(Callers::Peers, Way::Both);
                linger(rng);
                match (self, site) {
                    (StaleFailover, Site::Cluster(cluster)) => cluster.takeover(primary),
                    (StaleFailover, _) => order_failover(site, primary),
                    _ => site.await_failover(primary),
                }
                // Long enough for the successor to grant while the old primary still answers.
                thread::sleep(LEASE * 3);
                primary.relay.cut();
                primary.relay.heal();
            }
            FailoverAfterKill => {
                kill(primary);
                site.await_failover(primary);
                linger(rng);
                primary.start_again();
            }
            FailoverAfterFreeze => freeze(primary, || {
                site.await_failover(primary);
                if let Site::Pair(pair) = site {
                    pair.front.cut();
                }
                linger(rng);
            }),
            KillSentinel => {
                let Site::Sentinel(group) = site else { unreachable!("only it has Sentinels") };
                let victims = &group.sentinels[rng.usize(1..3)..];
                victims.iter().for_each(rig::Server::stop);
                linger(rng);
                victims.iter().for_each(rig::Server::start_again);
            }
            Reshard => {
                let Site::Cluster(cluster) = site else { unreachable!("only it has slots") };
                // The fullest bucket is the likeliest to have holders and waiters.
                let buckets = site.primaries().into_iter().flat_map(Site::buckets);
                let (key, _) = buckets.max_by_key(|(_, fields)| fields.len()).expect("in use");
                let migration = cluster.begin_migration(&key);
                linger(rng);
                migration.move_keys();
                linger(rng);
                migration.finish();
            }
        }
        site.settle();
    }
}

/// Sleeps for up to two leases.
pub(super) fn linger(rng: &mut Rng) {
    thread::sleep(Duration::from_millis(rng.u64(..2 * LEASE.as_millis() as u64)));
}

fn order_failover(site: &Site, primary: &Node) {
    match site {
        Site::Single(_) => unreachable!("it has no replica"),
        // The old primary is demoted first. One that nobody witnesses may not go on answering.
        Site::Pair(pair) => {
            primary.query::<()>(&[
                "REPLICAOF",
                "127.0.0.1",
                &pair.replica().relay.port().to_string(),
            ]);
            pair.failover();
        }
        Site::Sentinel(group) => group.failover(),
        Site::Cluster(cluster) => cluster.failover(primary),
    }
}

fn freeze(node: &Node, meanwhile: impl FnOnce()) {
    node.freeze();
    meanwhile();
    node.thaw();
}

/// Also removes the snapshot that replication may have left.
pub(super) fn kill(node: &Node) {
    node.stop();
    let _ = fs::remove_file(node.dir().join("dump.rdb"));
}

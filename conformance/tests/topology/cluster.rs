//! Redis Cluster, reached through one seed.

use std::time::Instant;

use futures_util::FutureExt;
use futures_util::future::try_join_all;
use redbaton::blocking::Block;
use redbaton::{Client, Guard};
use rig::{Callers, Cluster, Node, Way, wait_until};

use crate::contest::{Contest, queue};
use crate::primitives::Primitives;
use crate::support::{LEASE, LIMIT, brief, calls, clients, get, order};

fn buckets(node: &Node) -> Vec<String> {
    node.query(&["KEYS", "redbaton:*"])
}

/// The key of the bucket in which `name` is in use.
pub(crate) fn bucket_of(cluster: &Cluster, name: &str) -> String {
    let field = format!("L{name}");
    let search =
        |node: &Node| buckets(node).into_iter().find(|key| node.query(&["HEXISTS", key, &field]));
    cluster.primaries().into_iter().find_map(search).unwrap()
}

fn lock_many(client: &Client, names: impl Iterator<Item = usize>) -> Vec<Guard> {
    let lock = |name: usize| client.mutex(name.to_string()).lock().timeout(LIMIT).into_future();
    try_join_all(names.map(lock)).block().unwrap()
}

#[test]
fn buckets_are_spread_and_only_a_hand_off_is_published() {
    let cluster = Cluster::start();
    let holder = Client::force_init(cluster.url()).block().unwrap();
    let rival = Client::connect(cluster.nodes[4].relay.url()).block().unwrap();
    for node in cluster.primaries() {
        assert!((20..=23).contains(&buckets(node).len()));
    }
    let total = |count: &dyn Fn(&Node) -> u64| cluster.primaries().into_iter().map(count).sum();
    let published = || -> u64 { total(&|node| calls(node, "publish") + calls(node, "spublish")) };
    for first in (0..10_000).step_by(1000) {
        drop(lock_many(&holder, first..first + 1000));
    }
    let guard = get(holder.mutex("lock").lock());
    let mut waits: Vec<_> = (0..100).map(|_| queue(&rival, "lock")).collect();
    assert_eq!(published(), 0);

    drop(guard);
    let _next = waits.remove(0).block().unwrap();
    assert!(waits.iter_mut().all(|wait| wait.now_or_never().is_none()));
    assert_eq!(published(), 1);
    // Redis 6.2 has no sharded channels, so there the one message goes to every node.
    let is_old = cluster.nodes[0].query::<String>(&["INFO"]).contains("redis_version:6.");
    assert_eq!(total(&|node| calls(node, "publish")), u64::from(is_old));
}

#[test]
fn a_bucket_overwritten_with_another_type_loses_only_its_own_locks() {
    let cluster = Cluster::start();
    let [client, _] = clients(&cluster.url());
    let guards = lock_many(&client, 0..1000);
    let doomed = get(client.mutex("lock").lock().lease(LEASE));
    let key = bucket_of(&cluster, "lock");
    let node = cluster.primary_of(&key);
    let fields: Vec<Vec<u8>> = node.query(&["HKEYS", &key]);
    order(node, &format!("SET {key} foreign"));
    wait_until("the bucket's lock is lost", || !doomed.is_held());

    let is_elsewhere = |name: &usize| !fields.contains(&format!("L{name}").into_bytes());
    let mut others: Vec<_> = guards.into_iter().enumerate().collect();
    others.retain(|(name, _)| is_elsewhere(name));
    let promised: Vec<_> = others.iter().map(|(_, one)| Instant::now() + one.valid_for()).collect();
    assert!(others.len() > 900);
    for ((_, guard), promised) in others.iter().zip(promised) {
        wait_until("the others are renewed", || {
            assert!(guard.is_held());
            Instant::now() + guard.valid_for() > promised + LEASE
        });
    }
    assert_eq!(node.query::<String>(&["GET", &key]), "foreign");
}

#[test]
fn locks_and_waiters_live_through_ask_and_moved() {
    let cluster = Cluster::start();
    let [holder, rival] = clients(&brief(&cluster.url()));
    let during = Contest::begin(&holder, &rival, "lock");
    let migration = cluster.begin_migration(&bucket_of(&cluster, "lock"));
    migration.move_keys();
    during.ends_in_handover();
    assert!(calls(migration.target, "asking") > 0);

    let across = Contest::begin(&holder, &rival, "lock");
    migration.finish();
    across.ends_in_handover();
}

#[test]
fn every_primitive_lives_through_resharding_and_failover() {
    let cluster = Cluster::start();
    let url = format!("{}?max_lease=3s&failover_overlap=200ms", cluster.url());
    let primitives = Primitives::take(&clients(&url));
    for name in ["mutex", "semaphore", "election", "latch"] {
        cluster.begin_migration(&bucket_of(&cluster, name)).finish();
    }
    for primary in cluster.primaries() {
        cluster.settle();
        cluster.failover(primary);
    }
    primitives.hand_over();
}

#[test]
fn a_stale_replica_takes_over_and_the_grace_is_paid_once_for_the_node() {
    let cluster = Cluster::start();
    let [holder, rival] = clients(&brief(&cluster.url()));
    for primary in cluster.primaries() {
        cluster.partner_of(primary).catch_up_with(primary);
        primary.relay.partition(Callers::Peers, Way::Both);
    }
    let contest = Contest::begin(&holder, &rival, "lock");
    let old = cluster.primary_of(&bucket_of(&cluster, "lock"));
    old.freeze();
    cluster.takeover(old);
    old.thaw();
    contest.ends_in_loss();

    // Only one bucket was used, yet all have begun their graces.
    let new = cluster.partner_of(old);
    let process: String = new.query::<redis::InfoDict>(&["INFO"]).get("run_id").unwrap();
    assert!(buckets(new).len() >= 20);
    for key in buckets(new) {
        let stamp = || new.query::<String>(&["HGET", &key, "stamp"]);
        wait_until("the bucket is stamped", || stamp().contains(&process));
    }
}

//! The topologies do what the tests that use them count on.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use rig::{Callers, Cluster, Node, Pair, Sentinels, Way, wait_until};

const DETECTION: Duration = Duration::from_secs(2);

#[test]
fn sentinels_fail_over_and_back() {
    let group = Sentinels::start();
    for next in [1, 0] {
        group.failover();
        group.settle();
        assert!(*group.primary() == group.nodes[next] && group.primary().is_primary());
    }
}

#[test]
fn a_key_survives_a_migration_and_a_failover() {
    let cluster = Cluster::start();
    cluster.primary_of("key").query::<()>(&["SET", "key", "value"]);
    let migration = cluster.begin_migration("key");
    let target = migration.target;
    migration.finish();
    cluster.failover(target);
    cluster.settle();
    assert!(cluster.primary_of("key") == cluster.partner_of(target));
    assert_eq!(cluster.primary_of("key").query::<String>(&["GET", "key"]), "value");
}

#[test]
fn small_clusters_have_two_primaries_in_a_shard_until_the_bus_heals() {
    for shards in [1, 2] {
        let cluster = Cluster::with_shards(shards, DETECTION);
        let old = cluster.primary_of("key");
        cluster.partition(&[old]);
        cluster.takeover(old);
        let view = || cluster.partner_of(old).query::<String>(&["CLUSTER", "NODES"]);
        wait_until("the old primary is missed", || view().contains("fail"));
        assert!(old.is_primary());
        cluster.heal();
        cluster.settle();
        assert!(!old.is_primary());
    }
}

#[test]
fn a_migration_outlives_both_of_its_primaries() {
    let cluster = Cluster::detecting_in(DETECTION);
    cluster.primary_of("key").query::<()>(&["SET", "key", "value"]);
    let mut migration = cluster.begin_migration("key");
    migration.move_keys();
    let old = migration.target;
    cluster.partner_of(old).catch_up_with(old);
    cluster.partition(&[old]);
    cluster.force_failover(old);
    migration.follow_target();
    let redirect = migration.source.try_query::<()>(&["GET", "key"]).unwrap_err();
    assert!(redirect.to_string().ends_with(&migration.target.relay.port().to_string()));
    assert!(old.is_primary());

    cluster.heal();
    cluster.settle();
    cluster.failover(migration.source);
    migration.follow_source();
    cluster.settle();
    migration.finish();
    cluster.settle();
    assert_eq!(cluster.partner_of(old).query::<String>(&["GET", "key"]), "value");
}

#[test]
fn a_node_keeps_its_data_while_held_in_a_full_sync() {
    let pair = Pair::start();
    pair.failover();
    let (old, new) = (pair.replica(), pair.primary());
    new.query::<()>(&["SET", "key", "value"]);
    old.begin_full_sync(new);
    wait_until("the snapshot is made", || {
        new.info_number("persistence", "rdb_bgsave_in_progress") == 0
    });
    assert!(old.is_in_full_sync() && !old.query::<bool>(&["EXISTS", "key"]));
    new.relay.heal();
    old.catch_up_with(new);
    assert!(old.query::<bool>(&["EXISTS", "key"]));
}

#[test]
#[cfg(target_os = "linux")]
fn a_clock_steps_both_ways_and_stays_stepped() {
    let (node, hour) = (Node::start(), Duration::from_secs(3600));
    let start = node.time();
    node.query::<()>(&["SET", "key", "value", "EX", "600"]);
    node.step_clock_forward(hour);
    assert!(!node.query::<bool>(&["EXISTS", "key"]));
    node.step_clock_back(hour * 2);
    node.restart();
    assert!(node.time() < start - hour / 2);
}

#[test]
fn a_relay_tells_callers_apart() {
    let node = Node::start();
    let is_answered = |words: &[&str]| {
        let mut socket = TcpStream::connect(("127.0.0.1", node.relay.port())).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(1))).unwrap();
        socket.write_all(&redis::Cmd::new().arg(words).get_packed_command()).unwrap();
        socket.read(&mut [0]).is_ok_and(|size| size > 0)
    };
    node.relay.partition(Callers::User("first"), Way::Both);
    node.relay.partition(Callers::Clients, Way::Both);
    assert!(is_answered(&["PING"]) && !is_answered(&["INFO", "replication"]));
    node.relay.lift(Callers::Clients, Way::Both);
    assert!(
        is_answered(&["AUTH", "second", "x"])
            && !is_answered(&["HELLO", "3", "AUTH", "first", "x"])
    );
    node.relay.refuse(Callers::User("second"));
    assert!(!is_answered(&["AUTH", "second", "x"]) && is_answered(&["AUTH", "third", "x"]));
    node.relay.admit(Callers::User("second"));
    assert!(is_answered(&["AUTH", "second", "x"]));
}

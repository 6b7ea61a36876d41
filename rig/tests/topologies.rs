//! The topologies do what the tests that use them count on.

use rig::{Cluster, Sentinels};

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

//! Clusters in which two nodes each take themselves for a bucket's primary.

use std::thread;
use std::time::{Duration, Instant};

use redbaton::Client;
use redbaton::blocking::Block;
use redis::Value;
use rig::{Callers, Cluster, Node, Way, wait_until};

use crate::cluster::bucket_of;
use crate::exclusion::{GRACE, Rival, as_user, roomy};
use crate::support::{brief, get};

/// Returns once clients can learn of the replica, which a primary lists only when it has data.
fn one_shard() -> Cluster {
    let cluster = Cluster::with_shards(1, Duration::from_secs(2));
    wait_until("the primary lists its replica", || {
        let ranges: Vec<Vec<Value>> = cluster.nodes[0].query(&["CLUSTER", "SLOTS"]);
        matches!(ranges[0][..], [_, _, _, _])
    });
    cluster
}

/// Lets the replica of `primary` have what there is now, and nothing later.
fn stop_replication(cluster: &Cluster, primary: &Node) {
    cluster.partner_of(primary).catch_up_with(primary);
    primary.relay.partition(Callers::Peers, Way::Both);
}

#[test]
fn in_one_shard_a_holder_with_little_lease_left_does_not_go_on_under_the_successor() {
    let cluster = one_shard();
    let (old, new) = (&cluster.nodes[0], &cluster.nodes[1]);
    let holder = Client::force_init(as_user(&cluster, "holder")).block().unwrap();
    // The rival never hears of the takeover, so only the holder can prevent an overlap.
    new.relay.partition(Callers::User("rival"), Way::Both);
    let rival = Client::connect(as_user(&cluster, "rival")).block().unwrap();

    let guard = get(holder.mutex("lock").lock());
    let granted = Instant::now();
    old.relay.partition(Callers::User("holder"), Way::Both);
    new.catch_up_with(old);
    cluster.partition(&[old]);
    // The old primary passes the lock on 3.5 s after this, which is within `failover_overlap`.
    thread::sleep(Duration::from_millis(6500).saturating_sub(granted.elapsed()));
    cluster.takeover(old);
    Rival::of(&rival, "lock").follows(&guard);
}

#[test]
fn in_one_shard_an_old_primary_that_answers_for_ever_keeps_no_guard_valid() {
    let cluster = one_shard();
    let (old, new) = (&cluster.nodes[0], &cluster.nodes[1]);
    let holder = Client::force_init(roomy(&old.relay.url())).block().unwrap();
    stop_replication(&cluster, old);
    let guard = get(holder.mutex("lock").lock());
    cluster.partition(&[old]);
    wait_until("the old primary has given up on its replica", || {
        old.query::<String>(&["CLUSTER", "NODES"]).contains("slave,fail")
    });
    cluster.takeover(old);
    wait_until("the successor serves", || {
        new.query::<String>(&["CLUSTER", "INFO"]).contains("cluster_state:ok")
    });
    Rival::after(Client::connect(roomy(&new.relay.url())), "lock").follows(&guard);
    assert!(old.is_primary());
}

#[test]
fn the_replaced_target_of_an_unfinished_migration_keeps_no_guard_valid() {
    // Until this has passed, a node that has lost the bus goes on answering.
    let cluster = Cluster::detecting_in(Duration::from_secs(10));
    let holder = Client::force_init(brief(&cluster.url())).block().unwrap();
    let first = get(holder.mutex("lock").lock());
    let key = bucket_of(&cluster, "lock");
    first.unlock().block().unwrap();
    let mut migration = cluster.begin_migration(&key);
    migration.move_keys();

    let old = migration.target;
    stop_replication(&cluster, old);
    let guard = get(holder.mutex("lock").lock());
    cluster.partition(&[old]);
    cluster.force_failover(old);
    migration.follow_target();
    Rival::after(Client::connect(brief(&migration.source.relay.url())), "lock").follows(&guard);
    assert!(old.is_primary());
}

#[test]
fn a_takeover_that_one_other_primary_of_three_has_heard_of_makes_no_second_holder() {
    let cluster = Cluster::start();
    let holder = Client::force_init(roomy(&as_user(&cluster, "holder"))).block().unwrap();
    let rival = Client::connect(roomy(&as_user(&cluster, "rival"))).block().unwrap();
    let guard = get(holder.mutex("lock").lock());
    let key = bucket_of(&cluster, "lock");
    let old = cluster.primary_of(&key);
    let mut others = cluster.primaries();
    others.retain(|node| *node != old);
    let (new, loyal, convert) = (cluster.partner_of(old), others[0], others[1]);

    // Each side has two primaries of three, and each client hears only one of the claimants.
    cluster.partition(&[old, loyal, cluster.partner_of(loyal)]);
    old.relay.partition(Callers::User("rival"), Way::Both);
    new.relay.partition(Callers::User("holder"), Way::Both);
    cluster.takeover(old);
    wait_until("the other side agrees", || {
        let redirect = convert.try_query::<()>(&["EXISTS", &key]).unwrap_err();
        redirect.to_string().ends_with(&format!(":{}", new.relay.port()))
    });
    Rival::of(&rival, "lock").never_joins(guard, GRACE * 2, || {
        cluster.heal();
        cluster.nodes.iter().for_each(|node| node.relay.heal());
    });
}

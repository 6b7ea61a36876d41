//! `init`, repeated by a script that does not know that the namespace is in use.

use std::time::Instant;

use redbaton::Client;
use redbaton::blocking::Block;
use rig::{Callers, Cluster, Server, Way, wait_until};

use crate::cluster::bucket_of;
use crate::exclusion::{GRACE, Rival, as_user, roomy};
use crate::support::get;

#[test]
fn is_ready_at_once_on_an_unused_server_that_is_older_than_a_grace() {
    let server = Server::real(&[]);
    wait_until("the server is old enough", || {
        server.info_number("server", "uptime_in_seconds") > GRACE.as_secs() + 1
    });
    let started = Instant::now();
    let client = Client::init(roomy(&server.url())).block().unwrap();
    drop(client.mutex("lock").try_lock().block().unwrap());
    assert!(started.elapsed() < GRACE);
}

#[test]
fn outwaits_a_holder_after_a_restart_without_persistence() {
    let server = Server::real(&[]);
    let proxy = server.proxy();
    let holder = Client::force_init(roomy(&proxy.url())).block().unwrap();
    let guard = get(holder.mutex("lock").lock());
    proxy.refuse(true);
    server.restart();
    Rival::after(Client::init(roomy(&server.url())), "lock").follows(&guard);
}

#[test]
fn outwaits_a_holder_after_the_first_buckets_shard_came_back_empty() {
    outwaits_a_holder_on_an_empty_shard(true);
}

#[test]
fn outwaits_a_holder_after_another_shard_came_back_empty() {
    outwaits_a_holder_on_an_empty_shard(false);
}

fn outwaits_a_holder_on_an_empty_shard(has_first_bucket: bool) {
    let cluster = Cluster::start();
    let holder = Client::force_init(roomy(&as_user(&cluster, "holder"))).block().unwrap();
    let first = cluster.primary_of("redbaton:{0}");
    let hold = |number: u32| {
        let name = number.to_string();
        let guard = get(holder.mutex(&name).lock());
        let node = cluster.primary_of(&bucket_of(&cluster, &name));
        ((node == first) == has_first_bucket).then_some((name, guard, node))
    };
    let (name, guard, node) = (0..100).find_map(hold).unwrap();

    node.relay.partition(Callers::User("holder"), Way::Both);
    node.restart();
    assert_eq!(node.query::<u64>(&["DBSIZE"]), 0);
    wait_until("the shard serves again", || {
        node.query::<String>(&["CLUSTER", "INFO"]).contains("cluster_state:ok")
    });
    Rival::after(Client::init(roomy(&cluster.url())), &name).follows(&guard);
}

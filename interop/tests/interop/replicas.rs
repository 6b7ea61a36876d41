//! A grant counts only once a replica has it.

use std::time::Duration;

use rig::{Cluster, Node, Sentinels};

use crate::case::Case;
use crate::peer::Program::Rust;
use crate::site::Site;
use crate::{LONG_LEASE, PATIENCE, SHORT_LEASE};

#[test]
fn sentinel_grants_wait_for_a_replica() {
    let group = Sentinels::start();
    assert_grants_wait_for(&group.nodes[1..], &Site::new("sentinel", group.url()));
}

#[test]
fn cluster_grants_wait_for_a_replica() {
    let cluster = Cluster::detecting_in(PATIENCE);
    assert_grants_wait_for(&cluster.nodes[3..], &Site::new("cluster", cluster.url()));
}

fn assert_grants_wait_for(replicas: &[Node], site: &Site) {
    let kinds = ["rlock", "fair", "fenced", "read", "write", "semaphore", "expirable", "multi"];
    let cases = kinds.map(|kind| Case::new(site, kind, Rust, kind));
    let actors = cases.each_ref().map(|case| case.actors(LONG_LEASE));

    replicas.iter().for_each(|replica| replica.freeze());
    actors.iter().for_each(|[rust, _]| rust.send("lock"));
    actors[0][0].assert_waits(SHORT_LEASE);
    actors.iter().for_each(|[rust, _]| rust.assert_waits(Duration::ZERO));

    replicas.iter().for_each(|replica| replica.thaw());
    for (case, [rust, next]) in cases.iter().zip(&actors) {
        rust.finish();
        let keys =
            |replica: &Node| replica.query::<Vec<String>>(&["KEYS", &format!("{}*", case.name)]);
        assert!(replicas.iter().any(|replica| !keys(replica).is_empty()), "{case}");
        rust.run("unlock");
        // The unconfirmed grants were undone, or this would be busy.
        next.run("try");
    }
}

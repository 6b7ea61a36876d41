//! The token of a multi-lock whose names have different counters.

use std::time::Duration;

use redbaton::Acquire;
use rig::{Cluster, Server};

use crate::support::{clients, get};

/// Takes neighbouring pairs of names and then each alone, and checks every name's tokens.
fn assert_tokens_rise(lock: impl Fn(String) -> Acquire) {
    let mut highest = [0; 12];
    for first in 0..highest.len() {
        let second = (first + 1) % highest.len();
        for names in [&[first, second][..], &[first], &[second]] {
            let attempt = names.iter().map(|name| lock(name.to_string())).reduce(Acquire::and);
            let token = get(attempt.unwrap()).token().get();
            for &name in names {
                assert!(std::mem::replace(&mut highest[name], token) < token, "{names:?}");
            }
        }
    }
}

#[test]
fn it_is_valid_on_shards_whose_clocks_differ() {
    let cluster = Cluster::start();
    cluster.nodes[1].step_clock_forward(Duration::from_secs(1));
    let [client, _] = clients(&cluster.url());
    assert_tokens_rise(|name| client.mutex(name).lock());
}

#[test]
fn it_is_valid_for_redissons_fenced_locks() {
    let server = Server::real(&[]);
    server.query::<()>(&["SET", "redisson_lock_token:{5}", "1000000"]);
    let [client, _] = clients(&server.url());
    assert_tokens_rise(|name| client.foreign().fenced_lock(name).lock());
}

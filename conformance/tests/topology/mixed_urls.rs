//! One namespace, reached both through Sentinel and at its primary's address.
//!
//! A client of the address would not hear of a failover, so whichever kind comes second is refused.

use std::thread;

use redbaton::blocking::Block;
use redbaton::{Client, Error};
use rig::{Callers, Sentinels, Way};

use crate::exclusion::roomy;
use crate::support::{LEASE, LIMIT, brief, get};

#[track_caller]
fn assert_only_looks(client: &Client) {
    let attempt = client.mutex("lock").lock().timeout(LIMIT).block();
    let is_refused = matches!(&attempt, Err(Error::Invalid(text)) if text.contains("Sentinel"));
    assert!(is_refused, "{attempt:?}");
    client.status("lock").block().unwrap();
}

#[test]
fn a_sentinel_client_does_not_join_a_direct_holder_after_a_failover() {
    let group = Sentinels::start();
    let old = group.primary();
    let direct = Client::force_init(roomy(&old.relay.url())).block().unwrap();
    let guard = get(direct.mutex("lock").lock());
    group.replica().catch_up_with(old);
    group.failover();
    assert_only_looks(&Client::connect(roomy(&group.url())).block().unwrap());
    drop(guard);
}

#[test]
fn a_direct_client_is_refused_where_a_sentinel_client_has_locked() {
    let group = Sentinels::start();
    let old = group.primary();
    let client = Client::force_init(roomy(&group.url())).block().unwrap();
    let direct = Client::connect(roomy(&old.relay.url())).block().unwrap();
    get(client.mutex("lock").lock()).unlock().block().unwrap();
    group.replica().catch_up_with(old);
    group.failover();
    let guard = get(client.mutex("lock").lock());
    // The old primary is still one, unless this machine is so slow that the Sentinels got to it.
    old.promote();
    assert_only_looks(&direct);
    assert!(guard.is_held());
}

#[test]
fn a_forced_init_hands_a_namespace_from_sentinel_to_direct_clients() {
    let group = Sentinels::start();
    let client = Client::force_init(roomy(&group.url())).block().unwrap();
    get(client.mutex("lock").lock()).unlock().block().unwrap();
    client.close().block().unwrap();
    let url = roomy(&group.primary().relay.url());
    assert_only_looks(&Client::connect(&url).block().unwrap());
    drop(get(Client::force_init(&url).block().unwrap().mutex("lock").lock()));
}

#[test]
fn a_direct_holder_on_a_primary_that_is_cut_off_keeps_sentinel_clients_out_for_good() {
    let group = Sentinels::start();
    let old = group.primary();
    let direct = Client::force_init(brief(&old.relay.url())).block().unwrap();
    let guard = get(direct.mutex("lock").lock());
    group.replica().catch_up_with(old);
    old.relay.partition(Callers::Peers, Way::Both);
    group.failover();
    thread::sleep(LEASE * 3);
    assert_only_looks(&Client::connect(brief(&group.url())).block().unwrap());
    drop(guard);
    drop(get(Client::force_init(brief(&group.url())).block().unwrap().mutex("lock").lock()));
}

#[test]
fn a_deposed_primary_that_restarts_empty_serves_no_direct_client() {
    let group = Sentinels::start();
    let settings = "?max_lease=2s&failover_overlap=1s";
    let old = group.primary();
    let client = Client::force_init(group.url() + settings).block().unwrap();
    group.failover();
    let guard = get(client.mutex("lock").lock());
    old.stop();
    // Replication may have left a snapshot.
    let _ = std::fs::remove_file(old.dir().join("dump.rdb"));
    old.start_again();
    let attempt = async {
        let direct = Client::connect(old.relay.url() + settings).await?;
        direct.mutex("lock").lock().timeout(LEASE * 4).await
    };
    let attempt = attempt.block();
    assert!(attempt.is_err() && guard.is_held(), "{attempt:?}");
}

//! An address that moves to another server while the old one goes on answering on open sockets.

use redbaton::Client;
use redbaton::blocking::Block;
use rig::{Callers, Pair, Way};

use crate::exclusion::{GRACE, Rival, roomy};
use crate::support::get;

#[test]
fn a_grant_that_the_successor_never_saw_ends_before_the_next() {
    let pair = Pair::start();
    let url = roomy(&pair.url());
    let holder = Client::force_init(&url).block().unwrap();
    pair.replica().catch_up_with(pair.primary());
    pair.primary().relay.partition(Callers::Peers, Way::Both);
    let guard = get(holder.mutex("lock").lock());
    pair.failover();
    Rival::after(Client::connect(url), "lock").follows(&guard);
    assert!(pair.replica().is_primary());
}

#[test]
fn a_replicated_grant_is_not_renewed_on_the_old_primary_alone() {
    let pair = Pair::start();
    let url = roomy(&pair.url());
    let holder = Client::force_init(&url).block().unwrap();
    let guard = get(holder.mutex("lock").lock());
    pair.replica().catch_up_with(pair.primary());
    pair.failover();
    Rival::after(Client::connect(url), "lock").never_joins(guard, GRACE + GRACE / 3, || {});
    assert!(pair.replica().is_primary());
}

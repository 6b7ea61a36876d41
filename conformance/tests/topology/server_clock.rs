//! A server whose wall clock steps.

use std::time::Duration;

use redbaton::Client;
use redbaton::blocking::Block;
use rig::Node;

use crate::exclusion::{GRACE, Rival, roomy};
use crate::support::{LEASE, brief, clients, get};

const PAST_ANY_LEASE: Duration = Duration::from_secs(11);
const HOUR: Duration = Duration::from_secs(3600);
/// Enough for a lease or a grace of [`brief`] on a loaded machine.
const SOON: Duration = LEASE.saturating_mul(8);

#[test]
fn a_step_forward_admits_no_rival_that_was_connected() {
    let node = Node::start();
    let [holder, rival] = clients(&roomy(&node.url()));
    let guard = get(holder.mutex("lock").lock());
    node.step_clock_forward(PAST_ANY_LEASE);
    Rival::of(&rival, "lock").never_joins(guard, GRACE + GRACE / 6, || {});
}

#[test]
fn a_step_forward_admits_no_rival_that_connects_after_it() {
    let node = Node::start();
    let url = roomy(&node.url());
    let holder = Client::force_init(&url).block().unwrap();
    let guard = get(holder.mutex("lock").lock());
    node.step_clock_forward(PAST_ANY_LEASE);
    Rival::after(Client::connect(url), "lock").never_joins(guard, GRACE + GRACE / 6, || {});
}

#[test]
fn a_step_back_does_not_lengthen_a_grace() {
    let node = Node::start();
    let client = Client::connect(brief(&node.url())).block().unwrap();
    node.step_clock_back(HOUR);
    drop(client.mutex("lock").lock().timeout(SOON).block().unwrap());
}

#[test]
fn a_step_back_and_a_flush_let_no_token_fall() {
    let node = Node::start();
    let [first, second] = clients(&brief(&node.url()));
    let guard = get(first.mutex("lock").lock());
    let earlier = guard.token();
    guard.unlock().block().unwrap();
    node.step_clock_back(HOUR);
    node.flush();
    let later = get(second.mutex("lock").lock()).token();
    assert!(later > earlier, "{later} came after {earlier}");
}

#[test]
fn a_step_back_does_not_keep_a_dead_holder() {
    let node = Node::start();
    let proxy = node.proxy();
    let holder = Client::force_init(brief(&proxy.url())).block().unwrap();
    let guard = get(holder.mutex("lock").lock());
    proxy.refuse(true);
    node.step_clock_back(HOUR);
    let rival = Client::connect(brief(&node.url())).block().unwrap();
    let next = rival.mutex("lock").lock().timeout(SOON).block().unwrap();
    assert!(!guard.is_held() && next.token() > guard.token());
}

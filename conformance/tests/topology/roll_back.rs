//! A switch-over that is undone before the old primary has its successor's data.
//!
//! The old primary is then the same process with its own stamp in the bucket, and can come to look
//! as if it had only gained its first replica.

use redbaton::Client;
use redbaton::blocking::Block;
use rig::{Callers, Node, Pair, Relay, Way, wait_until};

use crate::exclusion::{Rival, roomy};
use crate::support::{get, order};

/// `aftermath` gets the reinstated primary and the other node, before any client does.
fn roll_back(aftermath: impl FnOnce(&Node, &Node)) {
    let pair = Pair::start();
    let [first, second] = &pair.nodes;
    let url = roomy(&pair.url());
    Client::force_init(&url).block().unwrap().close().block().unwrap();
    second.catch_up_with(first);
    pair.failover();
    first.begin_full_sync(second);

    // The holder has a way of its own to the address, so that it alone can be cut off.
    let way = Relay::to(second);
    let holder = Client::connect(roomy(&way.url())).block().unwrap();
    let guard = get(holder.mutex("lock").lock());
    way.partition(Callers::All, Way::Both);
    pair.failover();
    aftermath(first, second);
    Rival::after(Client::connect(url), "lock").follows(&guard);
}

/// Redis 6.2 drops its backlog as a full sync begins, and its earlier history with the next replica.
#[test]
fn a_roll_back_during_a_full_sync_starts_a_grace() {
    roll_back(|primary, other| other.follow(primary));
}

/// Later versions drop it when the backlog has long been of use to nobody.
#[test]
fn a_roll_back_starts_a_grace_even_if_the_backlog_has_expired_since() {
    roll_back(|primary, other| {
        other.stop();
        order(primary, "CONFIG SET repl-backlog-ttl 1");
        wait_until("the backlog is gone", || {
            primary.info_number("replication", "repl_backlog_active") == 0
        });
    });
}

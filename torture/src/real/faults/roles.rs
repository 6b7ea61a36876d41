//! Faults that stall a node or change which one is primary.

use rig::{Callers, Node, Pair, Server, Way, wait_until};

use super::network::{any_client, hold_back};
use super::{Scene, kill, linger, outlast_grace, sleep_up_to};
use crate::real::site::Site;
use crate::real::{LEASE, OVERLAP};

pub(super) fn freeze(node: &Node, meanwhile: impl FnOnce()) {
    node.freeze();
    meanwhile();
    node.thaw();
}

pub(super) fn order_failover(scene: Scene) {
    match scene.site {
        Site::Single(_) => unreachable!("it has no replica"),
        Site::Pair(pair) => switch(pair),
        Site::Sentinel(group) => group.failover(),
        Site::Cluster(cluster) => cluster.failover(scene.primary),
    }
}

pub(super) fn fail_over_to_stale(scene: Scene) {
    without_replication(scene.primary, || {
        linger();
        depose(scene, || match scene.site {
            Site::Cluster(cluster) => cluster.takeover(scene.primary),
            _ => order_failover(scene),
        });
    });
}

pub(super) fn fail_over_after_kill(Scene { site, primary, .. }: Scene) {
    kill(primary);
    site.await_failover(primary);
    linger();
    primary.start_again();
}

pub(super) fn fail_over_after_freeze(Scene { site, primary, .. }: Scene) {
    freeze(primary, || {
        site.await_failover(primary);
        linger();
    });
}

/// The primary loses its peers, but not its clients.
pub(super) fn fail_over_after_isolation(scene: Scene) {
    let Scene { site, primary, .. } = scene;
    let replace =
        || without_replication(primary, || depose(scene, || site.await_failover(primary)));
    if let Site::Cluster(cluster) = site {
        cluster.partition(&[primary]);
        replace();
        cluster.heal();
    } else {
        replace();
    }
}

/// Fails over and back, so that one process is primary twice.
pub(super) fn flip(scene: Scene) {
    order_failover(scene);
    scene.site.settle();
    linger();
    order_failover(Scene { primary: scene.replica(), ..scene });
}

/// Fails over, and back while the old primary is in its full sync and still has its own data.
pub(super) fn roll_back(scene: Scene) {
    let (old, new) = (scene.primary, scene.replica());
    match scene.site {
        Site::Pair(pair) => {
            pair.failover();
            old.begin_full_sync(new);
        }
        Site::Cluster(cluster) => {
            new.relay.partition(Callers::Peers, Way::Snapshots);
            without_replication(old, || {
                let offset = || old.info_number("replication", "master_repl_offset");
                let shared = offset();
                wait_until("the primary is ahead", || offset() > shared);
                cluster.takeover(old);
                wait_until("a full sync has begun", || old.is_in_full_sync());
            });
        }
        _ => unreachable!("the deck has no such card"),
    }
    outlast_grace();
    match scene.site {
        Site::Cluster(cluster) => cluster.takeover(new),
        _ => order_failover(scene),
    }
    new.relay.lift(Callers::Peers, Way::Snapshots);
}

/// The address leads to the promoted replica, and the old primary answers on its open sockets.
pub(super) fn move_address(scene: Scene) {
    let Site::Pair(pair) = scene.site else { unreachable!("only it has such an address") };
    depose(scene, || pair.failover());
}

pub(super) fn kill_sentinels(scene: Scene) {
    let Site::Sentinel(group) = scene.site else { unreachable!("only it has Sentinels") };
    let victims = &group.sentinels[fastrand::usize(1..3)..];
    victims.iter().for_each(Server::stop);
    linger();
    victims.iter().for_each(Server::start_again);
}

/// Runs `promote`, and lets the successor grant. So that the clients end up on different sides, one
/// hears nothing from the old primary for up to a lease before, and is refused by it afterwards.
pub(super) fn depose(scene: Scene, promote: impl FnOnce()) {
    let (front, stray) = (scene.site.front(scene.primary), any_client());
    hold_back(front, stray, Way::Both, || {
        sleep_up_to(LEASE);
        promote();
        front.refuse(stray);
    });
    if let Site::Pair(_) = scene.site {
        // The same address leads to the successor.
        sleep_up_to(OVERLAP / 4);
        front.admit(stray);
        outlast_grace();
    } else {
        outlast_grace();
        front.admit(stray);
    }
}

/// What `primary` sends to its replica and its Sentinels meanwhile never arrives.
pub(super) fn without_replication(primary: &Node, meanwhile: impl FnOnce()) {
    hold_back(&primary.relay, Callers::Peers, Way::Both, || {
        meanwhile();
        primary.relay.cut();
    });
}

/// Takes the three steps of a switch in any order, as a script might.
fn switch(pair: &Pair) {
    let (old, new) = (pair.primary(), pair.replica());
    let mut steps: [&dyn Fn(); 3] =
        [&|| old.demote_under(new), &|| new.promote(), &|| pair.move_address()];
    fastrand::shuffle(&mut steps);
    for step in steps {
        sleep_up_to(OVERLAP / 4);
        step();
    }
}

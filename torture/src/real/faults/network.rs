//! Faults between clients and one node.

use rig::{Callers, Node, Relay, Way};

use super::{Scene, linger};
use crate::real::site::Site;

pub(super) fn cut(scene: Scene) {
    any_front(scene).cut();
}

pub(super) fn delay(scene: Scene, way: Way) {
    hold_back(any_front(scene), any_clients(), way, linger);
}

pub(super) fn lose_replies(scene: Scene) {
    let front = any_front(scene);
    hold_back(front, any_clients(), Way::Replies, || {
        linger();
        front.cut();
    });
}

pub(super) fn shut_out(scene: Scene) {
    let (front, client) = (any_front(scene), any_client());
    front.refuse(client);
    linger();
    front.admit(client);
}

pub(super) fn hold_back(relay: &Relay, callers: Callers, way: Way, meanwhile: impl FnOnce()) {
    relay.partition(callers, way);
    meanwhile();
    relay.lift(callers, way);
}

pub(super) fn any_client() -> Callers {
    Callers::User(fastrand::choice(Node::USERS).expect("there are users"))
}

fn any_clients() -> Callers {
    [Callers::Clients, Callers::SomeClients, any_client()][fastrand::usize(..3)]
}

/// The way to the victim or, at times, to its replica, which another fault may be promoting.
fn any_front(scene: Scene<'_>) -> &Relay {
    let may_be_replica = match scene.site {
        Site::Single(_) | Site::Pair(_) => false,
        Site::Sentinel(_) => true,
        // A lone shard's replica is the only witness against its primary.
        Site::Cluster(cluster) => cluster.shards() > 1,
    };
    let is_replica = may_be_replica && fastrand::u8(..4) == 0;
    scene.site.front(if is_replica { scene.replica() } else { scene.primary })
}

//! What people do to a namespace that is in use.

use std::sync::atomic::Ordering;
use std::thread;
use std::time::{Duration, Instant};

use redbaton::blocking::Block;
use redbaton::{Client, Error};
use rig::{Callers, Node, Way, wait_until};

use super::network::hold_back;
use super::{Scene, data, sleep_up_to};
use crate::real::{LEASE, squatter, with_settings};

pub(super) fn init(scene: Scene) {
    persist(|| Client::init(with_settings(&scene.site.url())).block());
}

/// `init` races the clients to a server that has lost its data, and mostly wins.
pub(super) fn init_after_loss(scene: Scene) {
    let (front, clients) = (scene.site.front(scene.primary), Node::USERS.map(Callers::User));
    clients.into_iter().for_each(|client| front.refuse(client));
    if fastrand::bool() {
        data::flush(scene);
    } else {
        data::restart_empty(scene);
    }
    thread::scope(|scope| {
        scope.spawn(|| init(scene));
        sleep_up_to(LEASE / 2);
        clients.into_iter().for_each(|client| front.admit(client));
    });
}

/// A client goes straight to the primary, while the others ask the Sentinels. It outstays the
/// fault that it accompanies.
pub(super) fn use_direct_url(scene: Scene) {
    let nodes = [scene.primary, scene.replica()];
    let connect = |node: &Node| Client::connect(with_settings(&node.relay.url())).block();
    // Another fault may have demoted the victim already.
    let client = persist(|| connect(nodes[0]).or_else(|_| connect(nodes[1])));
    wait_until("no other fault is running", || {
        visit(scene, &client, LEASE * 3);
        scene.running.load(Ordering::Relaxed) == 1
    });
    visit(scene, &client, LEASE * 3);
}

pub(super) fn add_client(scene: Scene) {
    let client = persist(|| Client::connect(with_settings(&scene.site.url())).block());
    visit(scene, &client, LEASE * 2);
}

/// Contends with the squatters for a while. The attempts may be refused.
fn visit(scene: Scene, client: &Client, stay: Duration) {
    let end = Instant::now() + stay;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let squatting = squatter::squat(client, scene.journal, || Instant::now() > end);
    runtime.expect("cannot start a runtime").block_on(squatting);
}

pub(super) fn restart_without_grace(Scene { site, primary, .. }: Scene) {
    let front = site.front(primary);
    hold_back(front, Callers::All, Way::Both, || {
        primary.restart();
        Client::force_init(with_settings(&primary.url())).block().expect("the server is up");
        front.cut();
    });
}

/// Another fault may keep the server out of reach for a while.
fn persist(connect: impl Fn() -> redbaton::Result<Client>) -> Client {
    let mut client = None;
    wait_until("a new client has connected", || {
        match connect() {
            Ok(connected) => client = Some(connected),
            Err(Error::Unreachable(_)) => {}
            Err(error) => panic!("cannot connect: {error}"),
        }
        client.is_some()
    });
    client.expect("it has just connected")
}

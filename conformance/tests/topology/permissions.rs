//! The ACL lines that docs/deployment.md publishes.

use futures_util::FutureExt;
use redbaton::blocking::Block;
use redbaton::{Client, Result};
use redis::Value;
use rig::{Cluster, Sentinels, Server, wait_until};

use crate::primitives::Primitives;
use crate::support::{clients, login, order};

/// The command that follows `# {caption}` in the manual.
fn published(caption: &str) -> &'static str {
    let mut lines = include_str!("../../../docs/deployment.md").lines();
    lines.find(|line| line.strip_prefix("# ") == Some(caption)).expect(caption);
    lines.next().unwrap()
}

fn refusals(server: &Server) -> Vec<Value> {
    server.query(&["ACL", "LOG"])
}

#[test]
fn the_published_line_is_enough() {
    let server = Server::real(&[]);
    order(&server, published("On every server"));
    Primitives::take(&clients(&login(&server.url(), "locks", "PASSWORD"))).hand_over();
    assert_eq!(refusals(&server), []);
}

#[test]
fn every_command_in_the_published_line_is_needed() {
    let line = published("On every server");
    for grant in line.split(' ').filter(|word| word.starts_with('+')) {
        let lesser: Vec<_> = line.split(' ').filter(|word| *word != grant).collect();
        let server = Server::real(&[]);
        server.query::<()>(&lesser);
        let mut work = hand_off(login(&server.url(), "locks", "PASSWORD")).boxed().fuse();
        wait_until(&format!("{grant} is missed"), || {
            (&mut work).now_or_never();
            !refusals(&server).is_empty()
        });
    }
}

async fn hand_off(url: String) -> Result<()> {
    let (holder, rival) = (Client::force_init(&url).await?, Client::connect(&url).await?);
    let (guard, mutex) = (holder.mutex("lock").lock().await?, rival.mutex("lock"));
    let release = async {
        // The answer to a try shows that the wait has arrived.
        let _ = mutex.try_lock().await;
        drop(guard);
    };
    futures_util::future::join(mutex.lock().into_future(), release).await.0.map(drop)
}

#[test]
fn the_published_lines_are_enough_on_a_cluster() {
    let cluster = Cluster::start();
    for node in &cluster.nodes {
        order(node, published("On every server"));
        order(node, published("Where there are replicas, also"));
        order(node, published("On a cluster, also"));
        if !node.query::<String>(&["INFO"]).contains("redis_version:6.") {
            order(node, published("On a cluster of Redis 7 or later or of Valkey, also"));
        }
    }
    let url = login(&cluster.url(), "locks", "PASSWORD");
    Primitives::take(&clients(&url)).hand_over();
    // Connecting uses bucket 0, which now takes an ASKING.
    cluster.begin_migration("redbaton:{0}").move_keys();
    Client::connect(&url).block().unwrap();
    cluster.nodes.iter().for_each(|node| assert_eq!(refusals(node), []));
}

#[test]
fn the_published_lines_are_enough_under_sentinel() {
    let group = Sentinels::start();
    for line in ["On every server", "Where there are replicas, also"] {
        group.nodes.iter().for_each(|node| order(node, published(line)));
    }
    group.sentinels.iter().for_each(|one| order(one, published("On every Sentinel")));
    let url = login(&group.url(), "locks", "PASSWORD");
    let url = format!("{url}?sentinel_username=locks&sentinel_password=OTHER");
    Primitives::take(&clients(&url)).hand_over();
    assert_eq!(refusals(group.primary()), []);
    group.sentinels.iter().for_each(|one| assert_eq!(refusals(one), []));
}

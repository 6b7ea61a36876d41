//! One address in front of a server that is replicated, replaced or restarted.

use redbaton::blocking::Block;
use rig::{Callers, Node, Pair, Server, Way};

use crate::contest::Contest;
use crate::support::{brief, calls, clients, get, order};

/// Returns a contest that the pair's replica knows nothing of, though it has the namespace.
fn unreplicated_contest(pair: &Pair) -> Contest {
    let [holder, rival] = clients(&brief(&pair.url()));
    pair.replica().catch_up_with(pair.primary());
    pair.primary().relay.partition(Callers::Peers, Way::Both);
    Contest::begin(&holder, &rival, "lock")
}

#[test]
fn a_replica_that_never_saw_the_grant_is_promoted() {
    let pair = Pair::start();
    let contest = unreplicated_contest(&pair);
    pair.failover();
    pair.replica().stop();
    contest.ends_in_loss();
}

#[test]
fn the_server_is_swapped_under_an_open_connection() {
    let pair = Pair::start();
    let contest = unreplicated_contest(&pair);
    pair.failover();
    // With the script loaded, nothing but the stamp gives the swap away.
    clients(&format!("{}?namespace=other", pair.url()));
    pair.front.swap_to(pair.primary());
    contest.ends_in_loss();
}

#[test]
fn primary_and_replica_swap_roles_with_the_old_sockets_left_open() {
    let pair = Pair::start();
    let [holder, rival] = clients(&brief(&pair.url()));
    let contest = Contest::begin(&holder, &rival, "lock");
    pair.replica().catch_up_with(pair.primary());
    pair.failover();
    pair.settle();
    contest.ends_in_handover();
    drop(get(holder.mutex("lock").lock()));
}

#[test]
fn a_failback_to_the_same_process_starts_a_grace() {
    let pair = Pair::start();
    let [holder, rival] = clients(&brief(&pair.url()));
    pair.replica().catch_up_with(pair.primary());
    pair.failover();
    pair.front.cut();

    // The old primary is demoted but never catches up, so its buckets keep its own stamp.
    pair.primary().relay.partition(Callers::Peers, Way::Both);
    order(pair.replica(), &format!("REPLICAOF 127.0.0.1 {}", pair.primary().relay.port()));
    let contest = Contest::begin(&holder, &rival, "lock");
    pair.failover();
    pair.front.cut();
    contest.ends_in_loss();
}

#[test]
fn a_first_replica_attaching_starts_no_grace() {
    let (primary, replica) = (Node::start(), Node::start());
    let [client, _] = clients(&primary.url());
    let history = || primary.query::<redis::InfoDict>(&["INFO"]).get::<String>("master_replid");
    let before = history();
    replica.follow(&primary);
    assert_ne!(history(), before);
    drop(client.mutex("lock").try_lock().block().unwrap());
}

#[test]
fn a_frozen_replica_holds_nobody_up() {
    let pair = Pair::start();
    let [client, _] = clients(&pair.url());
    pair.replica().freeze();
    for _ in 0..500 {
        drop(get(client.mutex("lock").lock()));
    }
    assert_eq!(calls(pair.primary(), "wait"), 0);
}

#[test]
fn a_restart_from_an_old_snapshot_starts_a_grace() {
    let server = Server::real(&[]);
    let [holder, rival] = clients(&brief(&server.url()));
    order(&server, "SAVE");
    let contest = Contest::begin(&holder, &rival, "lock");
    server.restart();
    assert!(server.query::<bool>(&["EXISTS", "redbaton:{0}"]));
    contest.ends_in_loss();
}

#[test]
fn a_holder_survives_a_restart_with_an_append_only_file() {
    let server = Server::real(&["--appendonly", "yes"]);
    let [holder, rival] = clients(&brief(&server.url()));
    let contest = Contest::begin(&holder, &rival, "lock");
    server.restart();
    contest.ends_in_handover();
}

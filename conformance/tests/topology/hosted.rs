//! What hosted services take away.

use std::process::Command;
use std::{env, thread};

use futures_util::FutureExt;
use redbaton::blocking::Block;
use redbaton::{Client, Error};
use rig::Server;

use crate::contest::Contest;
use crate::primitives::Primitives;
use crate::support::{LEASE, LIMIT, brief, clients, get, login, order, this_test};

fn restricted(server: &Server, rules: &str) -> String {
    order(server, &format!("ACL SETUSER app on >secret ~* &* +@all {rules}"));
    login(&server.url(), "app", "secret")
}

#[test]
fn config_client_and_wait_are_not_needed() {
    let args = ["CONFIG", "CLIENT", "WAIT"].map(|command| ["--rename-command", command, ""]);
    let server = Server::real(args.as_flattened());
    assert!(server.try_query::<()>(&["CLIENT", "ID"]).is_err());
    Primitives::take(&clients(&server.url())).hand_over();
}

#[test]
fn a_refusal_of_info_or_time_names_the_promise_and_the_setting() {
    for command in ["info", "time"] {
        let server = Server::real(&[]);
        let url = restricted(&server, &format!("-{command}"));
        let setting = format!("without_{command}=true");
        let refusal = Client::connect(&url).block();
        let explains = |text: &str| text.contains("exclusion") && text.contains(&setting);
        assert!(matches!(&refusal, Err(Error::Denied(text)) if explains(text)), "{refusal:?}");
        Primitives::take(&clients(&format!("{url}?{setting}"))).hand_over();
    }
}

#[test]
fn waiters_poll_with_one_warning_where_subscriptions_are_refused() {
    // A subscriber for the client's thread has to be the whole process's.
    if env::var_os("LOGGING").is_none() {
        let [program, args @ ..] = this_test();
        let run = Command::new(program).args(args).env("LOGGING", "1").output().unwrap();
        let log = String::from_utf8_lossy(&run.stdout);
        assert!(run.status.success(), "{}", String::from_utf8_lossy(&run.stderr));
        // Two servers, and two clients of each.
        return assert_eq!(log.matches("waiters will poll").count(), 4, "{log}");
    }
    tracing_subscriber::fmt().init();
    for rules in ["-@pubsub", "resetchannels"] {
        let server = Server::real(&[]);
        let primitives = Primitives::take(&clients(&restricted(&server, rules)));
        order(&server, "CLIENT KILL USER app");
        primitives.hand_over();
    }
}

#[test]
fn a_full_server_still_renews_releases_and_grants() {
    let server = Server::real(&[]);
    let [holder, rival] = clients(&brief(&server.url()));
    let contest = Contest::begin(&holder, &rival, "lock");
    order(&server, "CONFIG SET maxmemory 1");
    assert!(server.try_query::<()>(&["SET", "key", "value"]).is_err());
    order(&server, "CLIENT KILL TYPE pubsub");
    contest.ends_in_handover();
    Primitives::take(&clients(&format!("{}?namespace=late", server.url()))).hand_over();
}

#[test]
fn volatile_eviction_takes_no_lock() {
    let server = Server::real(&[]);
    let [holder, rival] = clients(&brief(&server.url()));
    let contest = Contest::begin(&holder, &rival, "lock");
    for policy in ["lru", "lfu", "ttl", "random"] {
        order(&server, "SET cached value EX 1000");
        squeeze(&server, &format!("volatile-{policy}"));
    }
    contest.ends_in_handover();
}

#[test]
fn eviction_of_all_keys_starts_a_grace() {
    let server = Server::real(&[]);
    let [holder, rival] = clients(&brief(&server.url()));
    let contest = Contest::begin(&holder, &rival, "lock");
    squeeze(&server, "allkeys-lru");
    contest.ends_in_loss();
}

/// Evicts all that `policy` may.
fn squeeze(server: &Server, policy: &str) {
    let evicted = || server.info_number("stats", "evicted_keys");
    let before = evicted();
    order(server, &format!("CONFIG SET maxmemory-policy {policy}"));
    order(server, "CONFIG SET maxmemory 1");
    rig::wait_until("a key is evicted", || evicted() > before);
    order(server, "CONFIG SET maxmemory 0");
}

#[test]
fn sweeping_dead_holders_that_polled_keeps_their_waiters_apart() {
    let server = Server::real(&[]);
    let settings = format!("?max_lease={LIMIT:?}");
    let [to_holder, to_waiter] = [server.proxy(), server.proxy()];
    restricted(&server, "resetchannels");
    let polling = login(&to_holder.url(), "app", "secret") + &settings;
    let holder = Client::force_init(polling).block().unwrap();
    let waiter = Client::connect(to_waiter.url() + &settings).block().unwrap();
    let _guards = ["a", "b"].map(|name| get(holder.mutex(name).lock().lease(LEASE)));
    // The two tickets share a serial number, so only their names' checksums tell them apart.
    let wait = |name| waiter.mutex(name).lock().lease(LIMIT).timeout(LIMIT / 3).into_future();
    let mut waits = ["a", "b"].map(wait);
    assert!(waits.iter_mut().all(|wait| wait.now_or_never().is_none()));
    assert_eq!(waiter.status("b").block().unwrap().unwrap().waiter_count, 1);
    [&to_holder, &to_waiter].iter().for_each(|proxy| proxy.refuse(true));
    // A new client's greeting sweeps.
    for _ in 0..2 {
        thread::sleep(LEASE);
        Client::connect(server.url() + &settings).block().unwrap();
    }
    let fields: Vec<Vec<u8>> = server.query(&["HKEYS", "redbaton:{0}"]);
    assert!(!fields.iter().any(|field| field.starts_with(b"T") && field.ends_with(&[0, 0])));
    to_waiter.refuse(false);
    for wait in waits {
        wait.block().unwrap().unlock().block().unwrap();
    }
}

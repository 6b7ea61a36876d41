//! Sizes and counts that do not depend on the machine. They share one test, and so the process's
//! allocator, with nothing else.

use std::alloc::System;
use std::time::{Duration, Instant};

use cap::Cap;
use futures_util::FutureExt;
use futures_util::future::try_join_all;
use futures_util::stream::{self, StreamExt, TryStreamExt};
use redbaton::{Client, Error, MAX_PENDING};
use rig::Server;

#[global_allocator]
static HEAP: Cap<System> = Cap::new(System, usize::MAX);

const NAMES: usize = 100_000;

#[tokio::test]
async fn budgets() {
    commands_per_cycle().await;
    a_hundred_thousand_locks_with_a_waiter_each().await;
    pending_work_is_bounded().await;
}

fn calls(server: &Server, command: &str) -> u64 {
    let stats: redis::InfoDict = server.query(&["INFO", "commandstats"]);
    let line: String = stats.get(&format!("cmdstat_{command}")).unwrap_or_default();
    line.split([',', '=']).nth(1).map_or(0, |calls| calls.parse().unwrap())
}

async fn until(what: &str, condition: impl AsyncFn() -> bool) {
    let start = Instant::now();
    while !condition().await {
        assert!(start.elapsed() < Duration::from_secs(60), "never: {what}");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

async fn commands_per_cycle() {
    let server = Server::real(&[]);
    let client = Client::force_init(server.url()).await.unwrap();
    let cycles = async |tasks: usize, names: usize| {
        server.query::<()>(&["CONFIG", "RESETSTAT"]);
        let task = async |task: usize| {
            let mutex = client.mutex(format!("n{}", task % names));
            for _ in 0..200 {
                mutex.lock().await?.unlock().await?;
            }
            Ok::<_, Error>(())
        };
        try_join_all((0..tasks).map(task)).await.unwrap();
        calls(&server, "evalsha")
    };

    assert_eq!(cycles(1, 1).await, 400, "a round trip to acquire and one to release");
    assert_eq!(["hmget", "hset", "hdel"].map(|command| calls(&server, command)), [400; 3]);
    assert!(cycles(256, 256).await < 256 * 200 / 4, "operations share round trips");
    assert_eq!(calls(&server, "publish"), 0);
    assert!(calls(&server, "hget") <= 2 * calls(&server, "hscan"), "only sweeps read further");
    assert!(cycles(64, 1).await < 64 * 200 / 4, "turns need no network");
}

async fn a_hundred_thousand_locks_with_a_waiter_each() {
    let server = Server::real(&[]);
    let holder = Client::force_init(server.url()).await.unwrap();
    let waiter = Client::connect(server.url()).await.unwrap();
    let used = || server.info_number("memory", "used_memory") as usize;
    let fields = || server.query::<usize>(&["HLEN", "redbaton:{0}"]);
    let lock = |client: &Client, n| client.mutex(format!("account:{n:012}")).lock().into_future();
    let first_token = lock(&holder, 0).await.unwrap().token();
    let (heap, memory) = (HEAP.allocated(), used());

    let guards = stream::iter(0..NAMES).map(|n| lock(&holder, n)).buffered(1000);
    let guards: Vec<_> = guards.try_collect().await.unwrap();
    let held = HEAP.allocated();
    let mut waits: Vec<_> = (0..NAMES).map(|n| lock(&waiter, n)).collect();
    assert!(waits.iter_mut().all(|wait| wait.now_or_never().is_none()));
    let last = format!("account:{:012}", NAMES - 1);
    until("all wait", async || holder.status(&last).await.unwrap().unwrap().waiter_count == 1)
        .await;
    // Every lease is renewed at least once.
    tokio::time::sleep(Duration::from_secs(11)).await;

    let (per_hold, per_wait) = ((held - heap) / NAMES, (HEAP.allocated() - held) / NAMES);
    let per_ticket = (used() - memory) / (2 * NAMES);
    println!("bytes: {per_hold} a hold, {per_wait} a wait, {per_ticket} a ticket");
    assert!(per_hold <= 1024 && per_wait <= 1024 && per_ticket <= 256);
    assert!(guards.iter().all(|guard| guard.is_held()));
    assert!(waits.iter_mut().all(|wait| wait.now_or_never().is_none()));
    assert_eq!(server.query::<Vec<String>>(&["PUBSUB", "CHANNELS"]).len(), 2);
    until("a connection each", async || server.info_number("clients", "connected_clients") == 3)
        .await;

    drop(guards);
    for wait in waits {
        assert!(wait.await.unwrap().token() > first_token);
    }
    until("no lock is stored", async || fields() <= 6).await;
    // A shrinking hash table needs a few more commands to let go of the old one.
    for _ in 0..2000 {
        lock(&holder, 0).await.unwrap().unlock().await.unwrap();
    }
    until("the heap shrinks", async || HEAP.allocated() < heap + (1 << 20)).await;
    until("the server shrinks", async || used() < memory + (2 << 20)).await;
}

async fn pending_work_is_bounded() {
    let server = Server::real(&[]);
    let client = Client::force_init(server.url()).await.unwrap();
    let mutex = client.mutex("x");
    let holder = mutex.lock().await.unwrap();
    let mut waits: Vec<_> = (1..MAX_PENDING).map(|_| mutex.lock().into_future()).collect();
    assert!(waits.iter_mut().all(|wait| wait.now_or_never().is_none()));
    assert_eq!(mutex.lock().await.unwrap_err(), Error::Overloaded);
    waits.pop();
    assert!(client.mutex("y").try_lock().await.is_ok() && holder.is_held());
}

//! A busy client lends its socket to the runtime that connected. Nothing may depend on that runtime.

use std::thread;

use redbaton::blocking::Block;
use tokio::runtime::Builder;

use crate::support::*;

async fn keep_busy(client: &Client) {
    for _ in 0..100 {
        client.mutex("busy").lock().await.unwrap().unlock().await.unwrap();
    }
}

/// Blocks the calling thread, and fails if `work` hangs on another.
fn beside<T: Send + 'static>(work: impl IntoFuture<Output = T> + Send + 'static) -> T {
    let runtime = || Builder::new_current_thread().enable_time().build().unwrap();
    thread::spawn(move || runtime().block_on(soon(work))).join().unwrap()
}

#[tokio::test]
async fn a_runtime_that_blocks_while_busy_keeps_its_locks_and_its_connection() {
    let bed = Bed::new(L).await;
    let (client, proxy) = bed.proxied().await;
    let holder = client.mutex("x").lock().await.unwrap();
    keep_busy(&client).await;
    thread::sleep(L * 2);
    assert!(holder.is_held());
    keep_busy(&client).await;
    assert_eq!(proxy.connections(), 1);
}

#[tokio::test]
async fn a_guard_dropped_just_before_its_runtime_blocks_passes_on() {
    let bed = Bed::new(FOREVER).await;
    let ((client, _proxy), (other, _other_proxy)) = (bed.proxied().await, bed.proxied().await);
    for _ in 0..20 {
        let holder = client.mutex("x").lock().lease(FOREVER).await.unwrap();
        keep_busy(&client).await;
        drop(holder);
        drop(beside(other.mutex("x").lock().lease(FOREVER)).unwrap());
    }
}

#[tokio::test]
async fn other_threads_are_served_while_the_runtime_that_connected_is_blocked() {
    let bed = Bed::new(FOREVER).await;
    let ((client, _proxy), (other, _other_proxy)) = (bed.proxied().await, bed.proxied().await);
    for _ in 0..20 {
        let holder = other.mutex("x").lock().lease(FOREVER).await.unwrap();
        let waiter = started(client.mutex("x").lock().lease(FOREVER)).await;
        keep_busy(&client).await;
        beside(async move {
            holder.unlock().await.unwrap();
            assert!(finished(waiter).await.is_held());
        });
    }
}

#[test]
fn a_client_outlives_the_runtime_that_connected() {
    let server = rig::Server::start();
    for mut builder in [Builder::new_current_thread(), Builder::new_multi_thread()] {
        let proxy = server.proxy();
        let client = builder.enable_all().build().unwrap().block_on(async {
            let client = Client::force_init(proxy.url()).await.unwrap();
            keep_busy(&client).await;
            client
        });
        keep_busy(&client).block();
        assert_eq!(proxy.connections(), 1);
    }
}

#[test]
fn a_runtime_without_io_only_goes_without_the_loan() {
    let server = rig::Server::start();
    beside(async move { keep_busy(&Client::force_init(server.url()).await.unwrap()).await });
}

#[tokio::test]
async fn a_dropped_client_leaves_no_task_on_the_runtime() {
    let server = rig::Server::start();
    keep_busy(&Client::force_init(server.url()).await.unwrap()).await;
    until(async || tokio::runtime::Handle::current().metrics().num_alive_tasks() == 0).await;
}

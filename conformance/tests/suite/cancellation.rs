use redbaton::blocking::Block;

use crate::support::*;

#[tokio::test]
async fn an_acquire_dropped_at_any_point_leaves_nothing() {
    each_pose(FOREVER, async |pose, bed| {
        let (client, proxy) = bed.proxied().await;
        let start = || tokio::spawn(pose.patient(&client, "x").into_future());
        let abandon = async |task: tokio::task::JoinHandle<_>| {
            task.abort();
            drop(task.await);
            proxy.resume();
            drop(soon(pose.patient(&bed.client, "x")).await.unwrap());
            // Its cancel is ahead of this on the same connection.
            client.status("x").await.unwrap();
            bed.expect_empty().await;
        };

        poll_once(pose.patient(&client, "x")).await;
        abandon(start()).await;
        for hold in [rig::Proxy::hold_requests, rig::Proxy::hold_replies] {
            hold(&proxy);
            let task = start();
            until(async || proxy.held_bytes() > 0).await;
            abandon(task).await;
        }

        // Queued, and then granted without having heard.
        let holder = pose.patient(&bed.client, "x").await.unwrap();
        let task = bed.queue("x", 1, pose.patient(&client, "x")).await;
        proxy.hold_replies();
        holder.unlock().await.unwrap();
        abandon(task).await;

        // Granted, and never polled again.
        let attempt = started(pose.patient(&client, "x")).await;
        bed.expect("x", 1, 0).await;
        drop(attempt);
        bed.expect_empty().await;
    })
    .await;
}

#[tokio::test]
async fn an_acquire_that_arrives_after_its_cancel_is_refused() {
    each_pose(FOREVER, async |pose, bed| {
        let (client, proxy) = bed.proxied().await;
        proxy.hold_requests();
        let task = tokio::spawn(pose.patient(&client, "x").into_future());
        until(async || proxy.held_bytes() > 0).await;
        task.abort();
        // The client gives up on the silent connection, and cancels over a new one.
        until(async || proxy.connections() > 1 && client.status("x").await.is_ok()).await;
        proxy.resume();
        until(async || proxy.held_bytes() == 0).await;
        sleep(ms(100)).await;
        assert_eq!(counts(&bed.client, "x").await, (0, 0));
    })
    .await;
}

#[tokio::test]
async fn an_unlock_completes_however_soon_it_is_dropped() {
    each_pose(FOREVER, async |pose, bed| {
        poll_once(pose.patient(&bed.client, "x").await.unwrap().unlock()).await;
        drop(soon(pose.patient(&bed.client, "x")).await.unwrap().unlock());
        bed.expect_empty().await;
    })
    .await;
}

async fn sections_release_however_they_end() {
    let bed = Bed::new(FOREVER).await;
    let mutex = bed.client.mutex("x");
    let lock = || mutex.lock().lease(FOREVER);

    let failing = async {
        let _guard = lock().await?;
        bed.client.mutex("").lock().await
    };
    assert!(failing.await.is_err());

    let guard = soon(lock()).await.unwrap();
    let panicking = tokio::spawn(async move {
        let _guard = guard;
        std::panic::resume_unwind(Box::new(()));
    });
    assert!(panicking.await.unwrap_err().is_panic());

    let aborted = tokio::spawn(lock().run(|_| std::future::pending::<()>()));
    bed.expect("x", 1, 0).await;
    aborted.abort();

    let guard = soon(lock()).await.unwrap();
    std::thread::spawn(|| drop(guard)).join().unwrap();
    bed.expect_empty().await;
}

#[tokio::test]
async fn sections_release_however_they_end_on_one_thread() {
    sections_release_however_they_end().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn sections_release_however_they_end_on_many_threads() {
    sections_release_however_they_end().await;
}

#[test]
fn a_guard_outlives_its_runtime_and_its_client() {
    let server = rig::Server::start();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let url = server.url() + "?max_lease=1500ms";
    let guard = runtime
        .block_on(async { Client::force_init(&url).await.unwrap().mutex("x").lock().await })
        .unwrap();
    drop(runtime);
    std::thread::sleep(L + ms(200));
    assert!(guard.is_held());
    drop(guard);
    let client = Client::connect(&url).block().unwrap();
    assert!(client.mutex("x").lock().timeout(L * 10).block().is_ok());
    // The first client has hung up, now that its last guard is gone.
    let inboxes = || server.query::<Vec<String>>(&["PUBSUB", "CHANNELS", "redbaton:*"]).len();
    assert!((0..3000).any(|_| inboxes() == 1 || {
        std::thread::sleep(ms(10));
        false
    }));
}

#[tokio::test]
async fn closing_fails_waiters_and_tells_the_holder_before_its_lock_passes_on() {
    each_pose(FOREVER, async |pose, bed| {
        let client = bed.another().await;
        let holder = pose.patient(&client, "x").await.unwrap();
        let waiters: Vec<_> =
            (0..10).map(|_| tokio::spawn(pose.patient(&client, "x").into_future())).collect();
        drop(pose.patient(&client, "y").await.unwrap());
        client.close().await.unwrap();
        assert_eq!(counts(&bed.client, "y").await, (0, 0), "pending releases are flushed");
        for waiter in waiters {
            assert_eq!(waiter.await.unwrap().unwrap_err(), Error::Closed);
        }
        assert_eq!(pose.patient(&client, "z").await.unwrap_err(), Error::Closed);
        assert_eq!(holder.lost().await, Loss::Closed);
        assert_eq!(counts(&bed.client, "x").await, (1, 0));
        drop(holder);
        bed.expect_empty().await;
        client.close().await.unwrap();
    })
    .await;
}

#[test]
fn handles_and_futures_can_cross_threads() {
    fn shareable<T: Send + Sync + Unpin + 'static>() {}
    shareable::<(Client, Guard, Acquire, Error, redbaton::Mutex, redbaton::Semaphore)>();
    shareable::<(redbaton::Election, redbaton::Latch, redbaton::Owner, redbaton::HoldId)>();
}

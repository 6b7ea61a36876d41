//! The server runs an operation, and its reply is lost.

use crate::support::*;

#[tokio::test]
async fn acquires_and_releases_apply_once() {
    each_pose(FOREVER, async |pose, bed| {
        let (client, proxy) = bed.proxied().await;
        proxy.cut_at_next_reply();
        let guard = soon(pose.patient(&client, "x").timeout(Duration::ZERO)).await.unwrap();
        assert_eq!((proxy.connections(), counts(&bed.client, "x").await), (2, (1, 0)));

        let waiter = bed.queue("x", 1, pose.patient(&bed.client, "x")).await;
        proxy.cut_at_next_reply();
        guard.unlock().await.unwrap();
        let successor = granted(waiter).await;
        assert_eq!((proxy.connections(), counts(&bed.client, "x").await), (3, (1, 0)));

        proxy.cut_at_next_reply();
        let waiter = bed.queue("x", 1, pose.patient(&client, "x")).await;
        until(async || proxy.connections() == 4 && client.status("x").await.is_ok()).await;
        assert_eq!(counts(&bed.client, "x").await, (1, 1));
        drop(successor);
        drop(granted(waiter).await);
        bed.expect_empty().await;
    })
    .await;
}

#[tokio::test]
async fn calls_apply_once_and_give_the_true_result() {
    let bed = Bed::new(FOREVER).await;
    let (client, proxy) = bed.proxied().await;
    let latch = client.latch("l");
    proxy.cut_at_next_reply();
    assert!(latch.create(3, FOREVER).await.unwrap());
    proxy.cut_at_next_reply();
    let arrival = latch.count_down("a").await.unwrap();
    assert_eq!((arrival.counted, arrival.remaining), (true, 2));
    proxy.cut_at_next_reply();
    assert!(latch.delete().await.unwrap());

    proxy.cut_at_next_reply();
    let run = client.mutex("job").once_per(FOREVER * 1000).await.unwrap();
    proxy.cut_at_next_reply();
    let id = run.detach(FOREVER).await.unwrap();
    proxy.cut_at_next_reply();
    client.release(&id).await.unwrap();
    assert_eq!(proxy.connections(), 7);
}

#[tokio::test]
async fn a_release_into_silence_is_unconfirmed_and_still_completes() {
    each_pose(FOREVER, async |pose, bed| {
        let (client, proxy) = bed.proxied().await;
        let guard = pose.patient(&client, "x").await.unwrap();
        proxy.blackhole(true);
        assert_eq!(soon(guard.unlock()).await, Err(Error::Unconfirmed));
        let next = tokio::spawn(pose.patient(&client, "x").into_future());
        sleep(ms(1000)).await;
        proxy.blackhole(false);
        drop(granted(next).await);
        bed.expect_empty().await;
    })
    .await;
}

#[tokio::test]
async fn an_unlock_ends_though_its_lease_ran_out_in_an_outage_and_the_client_stays_busy() {
    let bed = Bed::new(FOREVER).await;
    let (client, proxy) = bed.proxied().await;
    let guard = client.mutex("x").lock().lease(ms(400)).await.unwrap();
    proxy.refuse(true);
    let busy = async {
        sleep(ms(800)).await;
        proxy.refuse(false);
        until(async || client.status("x").await == Err(Error::Closed)).await;
    };
    tokio::select! {
        unlocked = guard.unlock() => assert!(unlocked.is_err()),
        () = busy => unreachable!(),
    }
}

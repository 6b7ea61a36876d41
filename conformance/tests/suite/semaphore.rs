use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn use_never_exceeds_the_limit() {
    let bed = Bed::new(FOREVER).await;
    let (clients, used) = ([bed.client.clone(), bed.another().await], Arc::new(AtomicU32::new(0)));
    all_tasks((0..24).map(|task| {
        let (semaphore, used) = (clients[task % 2].semaphore("s", 8), Arc::clone(&used));
        let permits = task as u32 % 8 + 1;
        async move {
            for _ in 0..20 {
                let _guard = semaphore.acquire(permits).await.unwrap();
                assert!(used.fetch_add(permits, Ordering::SeqCst) + permits <= 8);
                tokio::task::yield_now().await;
                used.fetch_sub(permits, Ordering::SeqCst);
            }
        }
    }))
    .await;
    bed.expect_empty().await;
}

#[tokio::test]
async fn a_dead_permit_comes_back_and_a_live_one_is_kept() {
    let bed = Bed::new(L).await;
    let (dying, proxy) = bed.proxied().await;
    let semaphore = bed.client.semaphore("s", 2);
    let dead = dying.semaphore("s", 2).acquire(1).await.unwrap();
    let live = semaphore.acquire(1).await.unwrap();
    proxy.refuse(true);
    let successor = soon(semaphore.acquire(1)).await.unwrap();
    assert!(!dead.is_held());
    sleep(L * 4).await;
    assert!(live.is_held() && successor.is_held());
    assert_eq!(semaphore.available().await.unwrap(), 0);
}

#[tokio::test]
async fn dead_holders_are_found_among_more_than_one_step_of_the_scan_covers() {
    let bed = Bed::new(L).await;
    let (dying, proxy) = bed.proxied().await;
    let many = |client: &Client| {
        all_tasks([(); 300].map(|()| client.semaphore("s", 600).acquire(1).into_future()))
    };
    let (live, _dead) = (many(&bed.client).await, many(&dying).await);
    proxy.refuse(true);
    let _rest = soon(bed.client.semaphore("s", 600).acquire(300)).await.unwrap();
    assert!(live.iter().all(|guard| guard.as_ref().unwrap().is_held()));
}

#[tokio::test]
async fn limits_must_agree_and_resizing_is_explicit() {
    let bed = Bed::new(FOREVER).await;
    let semaphore = bed.client.semaphore("s", 10);
    let acquire = |permits| semaphore.acquire(permits).lease(FOREVER);
    let (eight, two) = (acquire(8).await.unwrap(), acquire(2).await.unwrap());
    assert_invalid(bed.client.semaphore("s", 20).acquire(1).await, "of 10");
    assert_invalid(bed.client.semaphore("s", 20).resize(30).await, "of 10");

    let woken = [bed.queue("s", 1, acquire(1)).await, bed.queue("s", 2, acquire(1)).await];
    let (too_big, last) =
        (bed.queue("s", 3, acquire(4)).await, bed.queue("s", 4, acquire(1)).await);
    semaphore.resize(12).await.unwrap();
    let [first, second] = woken;
    let (first, _second) = (granted(first).await, granted(second).await);
    assert_eq!(bed.client.semaphore("s", 12).available().await.unwrap(), 0);

    semaphore.resize(3).await.unwrap();
    assert!(eight.is_held());
    eight.unlock().await.unwrap();
    first.unlock().await.unwrap();
    assert_eq!(counts(&bed.client, "s").await, (2, 2));
    drop(two);
    assert_invalid(soon(too_big).await.unwrap(), "only 3");
    drop(granted(last).await);
}

#[tokio::test]
async fn a_resize_lasts_until_it_is_undone() {
    let bed = Bed::new(FOREVER).await;
    let semaphore = bed.client.semaphore("s", u32::MAX);
    semaphore.resize(3).await.unwrap();
    assert_eq!(semaphore.available().await.unwrap(), 3);
    assert_invalid(semaphore.acquire(4).await, "only 3");
    semaphore.resize(u32::MAX).await.unwrap();
    bed.expect_empty().await;
    let _all = semaphore.acquire(u32::MAX).await.unwrap();
    assert!(matches!(semaphore.try_acquire(1).await, Err(Error::Busy { .. })));
}

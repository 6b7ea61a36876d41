use std::sync::{Arc, Mutex};

use crate::support::*;

/// Queues `tasks` of one client and then one rival, and returns how many tasks went before it.
async fn served_before_a_rival(tasks: usize, hold: Duration, strict: bool) -> usize {
    let bed = Bed::new(FOREVER).await;
    let holder = bed.client.mutex("x").lock().await.unwrap();
    let (busy, order) = (bed.another().await, Arc::new(Mutex::new(Vec::new())));
    let work = |id: usize, attempt: Acquire| {
        let order = Arc::clone(&order);
        tokio::spawn(async move {
            let _guard = attempt.await.unwrap();
            order.lock().unwrap().push(id);
            if !hold.is_zero() {
                sleep(hold).await;
            }
        })
    };
    let attempt =
        || if strict { busy.mutex("x").lock().strict_fifo() } else { busy.mutex("x").lock() };
    let mut all = vec![work(0, attempt())];
    bed.expect("x", 1, 1).await;
    all.push(work(usize::MAX, bed.another().await.mutex("x").lock()));
    bed.expect("x", 1, 2).await;
    all.extend((1..tasks).map(|id| work(id, attempt())));
    bed.expect("x", 1, if strict { tasks as u32 + 1 } else { 2 }).await;

    drop(holder);
    soon(futures_util::future::try_join_all(all)).await.unwrap();
    let mut order = order.lock().unwrap().clone();
    let rival = order.iter().position(|&id| id == usize::MAX).unwrap();
    order.remove(rival);
    assert!(order.is_sorted() && order.len() == tasks);
    rival
}

#[tokio::test]
async fn a_turn_ends_after_64_grants() {
    assert!((1..=64).contains(&served_before_a_rival(300, Duration::ZERO, false).await));
}

#[tokio::test]
async fn a_turn_ends_after_50_ms() {
    assert!((1..=2).contains(&served_before_a_rival(6, ms(30), false).await));
}

#[tokio::test]
async fn strict_waiters_take_no_turns() {
    assert_eq!(served_before_a_rival(20, Duration::ZERO, true).await, 1);
}

#[tokio::test]
async fn a_task_that_comes_during_a_hold_does_not_pass_an_earlier_client() {
    let bed = Bed::new(FOREVER).await;
    let holder = bed.client.mutex("x").lock().await.unwrap();
    let remote = bed.queue("x", 1, bed.another().await.mutex("x").lock()).await;
    let local = bed.queue("x", 2, bed.client.mutex("x").lock()).await;
    drop(holder);
    let remote = granted(remote).await;
    assert!(!local.is_finished());
    drop(remote);
    drop(granted(local).await);
}

#[tokio::test]
async fn riders_left_for_a_later_turn_can_cancel() {
    let bed = Bed::new(FOREVER).await;
    let holder = bed.another().await.mutex("x").lock().await.unwrap();
    let mut tasks: Vec<_> =
        (0..200).map(|_| tokio::spawn(bed.client.mutex("x").lock().into_future())).collect();
    tokio::task::yield_now().await;
    bed.expect("x", 1, 1).await;
    drop(holder);
    let first = granted(tasks.remove(0)).await;
    let last = tasks.pop().unwrap();
    for task in tasks {
        task.abort();
        assert!(task.await.unwrap_err().is_cancelled());
    }
    drop(first);
    drop(granted(last).await);
    bed.expect_empty().await;
}

#[tokio::test]
async fn two_tasks_on_one_thread_that_share_a_handle_do_not_overlap() {
    let bed = Bed::new(FOREVER).await;
    let (mutex, resource) = (bed.client.mutex("x"), Resource::default());
    let task = async || {
        for _ in 0..50 {
            resource.update(&mutex.lock().await.unwrap()).await;
        }
    };
    tokio::join!(task(), task());
    assert_eq!(resource.updates(), 100);
}

use crate::support::*;

#[tokio::test]
async fn a_writer_waits_only_for_earlier_readers_and_later_ones_enter_together() {
    let bed = Bed::new(FOREVER).await;
    let lock = bed.client.rwlock("x");
    let earlier = all_tasks((0..8).map(|_| lock.read().into_future())).await;
    let writer = bed.queue("x", 1, bed.another().await.rwlock("x").write()).await;
    assert!(matches!(lock.try_read().await, Err(Error::Busy { .. })));
    let later = tokio::spawn(all_tasks([(); 8].map(|()| lock.read().into_future())));
    bed.expect("x", 8, 9).await;
    drop(earlier);
    let writer = granted(writer).await;
    assert_eq!(counts(&bed.client, "x").await, (1, 8));
    let token = writer.token();
    drop(writer);
    assert!(later.await.unwrap().iter().all(|reader| reader.as_ref().unwrap().token() > token));
}

#[tokio::test]
async fn a_dead_reader_does_not_keep_a_writer_out_or_take_a_live_one_with_it() {
    let bed = Bed::new(FOREVER).await;
    let (dying, proxy) = bed.proxied().await;
    let live = bed.client.rwlock("x").read().lease(FOREVER).await.unwrap();
    let _dead = dying.rwlock("x").read().lease(L).await.unwrap();
    let writer = bed.queue("x", 1, bed.client.rwlock("x").write().lease(FOREVER)).await;
    proxy.refuse(true);
    bed.expect("x", 1, 1).await;
    assert!(live.is_held() && !writer.is_finished());
    drop(live);
    drop(granted(writer).await);
}

#[tokio::test]
async fn a_downgrade_admits_readers_and_leaves_no_gap_for_writers() {
    let bed = Bed::new(L).await;
    let other = bed.another().await.rwlock("x");
    let mut guard = bed.client.rwlock("x").write().await.unwrap();
    let reader = bed.queue("x", 1, other.read()).await;
    let writer = bed.queue("x", 2, other.write()).await;
    guard.downgrade().unwrap();
    drop(granted(reader).await);
    sleep(L * 3).await;
    assert!(guard.is_held() && !writer.is_finished());
    drop(guard);
    drop(granted(writer).await);
}

#[tokio::test]
async fn a_downgraded_ticket_serves_no_further_writer() {
    let bed = Bed::new(FOREVER).await;
    let lock = bed.client.rwlock("x");
    let holder = bed.another().await.mutex("x").lock().await.unwrap();
    let (first, second) =
        (bed.queue("x", 1, lock.write()).await, bed.queue("x", 1, lock.write()).await);
    let reader = bed.queue("x", 2, lock.read()).await;
    drop(holder);
    let mut first = granted(first).await;
    first.downgrade().unwrap();
    let reader = granted(reader).await;
    first.unlock().await.unwrap();
    assert_eq!(counts(&bed.client, "x").await, (1, 1));
    assert!(!second.is_finished());
    drop(reader);
    drop(granted(second).await);
}

#[tokio::test]
async fn re_entry_keeps_the_token_and_the_last_hold_releases() {
    let bed = Bed::new(FOREVER).await;
    let owner = bed.client.owner();
    let outer = owner.mutex("x").lock().await.unwrap();
    let inner = [
        outer.reenter(),
        owner.clone().mutex("x").try_lock().await.unwrap(),
        owner.rwlock("x").read().await.unwrap(),
    ];
    assert!(inner.iter().all(|guard| guard.token() == outer.token()));
    assert!(matches!(bed.client.owner().mutex("x").try_lock().await, Err(Error::Busy { .. })));
    outer.unlock().await.unwrap();
    for guard in inner {
        assert_eq!(counts(&bed.client, "x").await, (1, 0));
        assert_invalid(guard.reenter().downgrade(), "re-entered");
        guard.unlock().await.unwrap();
    }
    assert_eq!(counts(&bed.client, "x").await, (0, 0));
}

#[tokio::test]
async fn an_owner_that_reads_may_read_past_a_writer_but_not_write() {
    let bed = Bed::new(FOREVER).await;
    let lock = bed.client.owner().rwlock("x");
    let mut first = lock.write().await.unwrap();
    first.downgrade().unwrap();
    let _writer = bed.queue("x", 1, bed.client.rwlock("x").write()).await;
    assert_eq!(soon(lock.read()).await.unwrap().token(), first.token());
    assert_invalid(lock.write().await, "wait for itself");
}

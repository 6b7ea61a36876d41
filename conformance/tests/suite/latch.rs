use crate::support::*;

fn waiter(client: &Client, name: &str) -> tokio::task::JoinHandle<redbaton::Result<()>> {
    let latch = client.latch(name);
    tokio::spawn(async move { latch.wait().await })
}

#[tokio::test]
async fn participants_count_once_and_the_latch_expires() {
    let bed = Bed::new(FOREVER).await;
    let latch = bed.client.latch("l");
    assert!(latch.create(3, L * 2).await.unwrap());
    let waiters = [waiter(&bed.client, "l"), waiter(&bed.another().await, "l")];
    for (participant, counted, remaining) in [("a", true, 2), ("b", true, 1), ("a", false, 1)] {
        let arrival = latch.count_down(participant).await.unwrap();
        assert_eq!((arrival.counted, arrival.remaining), (counted, remaining));
    }
    assert_eq!(latch.wait_timeout(ms(20)).await, Err(Error::TimedOut));
    for waiter in waiters {
        assert_eq!(soon(waiter).await.unwrap(), Err(Error::LatchExpired));
    }
    assert_eq!(latch.count_down("c").await, Err(Error::LatchExpired));
    assert_eq!(latch.wait().await, Err(Error::LatchExpired));

    assert!(latch.create(1, FOREVER).await.unwrap());
    assert!(latch.count_down("a").await.unwrap().counted, "a new latch has new participants");
}

#[tokio::test]
async fn done_is_told_to_early_and_late_waiters() {
    let bed = Bed::new(FOREVER).await;
    let latch = bed.client.latch("l");
    latch.create(2, FOREVER).await.unwrap();
    let early = waiter(&bed.another().await, "l");
    bed.expect("l", 0, 1).await;
    latch.count_down("a").await.unwrap();
    assert!(!latch.create(2, FOREVER).await.unwrap());
    assert_invalid(latch.create(3, FOREVER).await, "count of 2");
    assert_eq!(latch.remaining().await, Ok(1));
    latch.count_down("b").await.unwrap();
    assert!(!latch.create(2, FOREVER).await.unwrap(), "a straggler does not close it again");
    assert_eq!(latch.wait_timeout(Duration::ZERO).await, Ok(()));
    assert!(latch.delete().await.unwrap());
    assert_eq!(soon(early).await.unwrap(), Ok(()));
}

#[tokio::test]
async fn missing_is_neither_done_nor_expired() {
    let bed = Bed::new(FOREVER).await;
    let latch = bed.client.latch("l");
    assert_eq!(latch.wait().await, Err(Error::LatchMissing));
    assert_eq!(latch.count_down("a").await, Err(Error::LatchMissing));
    assert!(!latch.delete().await.unwrap());

    latch.create(1, FOREVER).await.unwrap();
    let waiter = waiter(&bed.another().await, "l");
    bed.expect("l", 0, 1).await;
    latch.delete().await.unwrap();
    assert_eq!(soon(waiter).await.unwrap(), Err(Error::LatchMissing));
    bed.expect_empty().await;
}

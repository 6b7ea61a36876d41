use futures_util::TryStreamExt;
use redbaton::Usage;

use crate::support::*;

#[tokio::test]
async fn a_broken_holder_is_told_and_keeps_the_lock_until_it_stops() {
    each_pose(FOREVER, async |pose, bed| {
        let (operator, holder) =
            (bed.another().await, pose.patient(&bed.client, "x").await.unwrap());
        let waiter = bed.queue("x", 1, pose.patient(&operator, "x")).await;
        let (_, token) = holder.tokens().next().unwrap();
        operator.break_lock("x", token).await.unwrap();
        assert_eq!(soon(holder.lost()).await, Loss::Broken);
        assert_eq!(counts(&operator, "x").await, (1, 1));
        assert_eq!(holder.unlock().await, Err(Error::Lost(Loss::Broken)));
        assert_eq!(counts(&operator, "x").await, (1, 0), "it has passed on by then");
        let successor = granted(waiter).await;
        assert_eq!(operator.break_lock("x", token).await, Err(Error::Lost(Loss::Gone)));
        assert!(successor.is_held());
    })
    .await;
}

#[tokio::test]
async fn a_broken_hold_that_nobody_releases_ends_within_a_lease() {
    let bed = Bed::new(L).await;
    let id = bed.client.mutex("x").lock().await.unwrap().detach(FOREVER).await.unwrap();
    assert!(bed.client.break_lock("x", id.token()).await.unwrap() <= L);
    assert!(matches!(bed.client.extend(&id, FOREVER).await, Err(Error::Lost(_))));
    drop(soon(bed.client.mutex("x").lock()).await.unwrap());
}

#[tokio::test]
async fn listing_finds_each_match_once_and_status_shows_the_queue() {
    let bed = Bed::new(FOREVER).await;
    let client = &bed.client;
    let _guards =
        all_tasks((0..1000).map(|n| client.mutex(format!("job:{n}")).lock().into_future())).await;
    let _permits = client.semaphore("pool", 4).acquire(3).await.unwrap();
    for (place, label) in [(1, "first"), (2, "second")] {
        bed.queue("pool", place, client.semaphore("pool", 4).acquire(2).label(label)).await;
    }
    for (pattern, matches) in [("*", 1001), ("job:?", 10), ("pool", 1), ("job", 0)] {
        assert_eq!(client.list(pattern).try_collect::<Vec<_>>().await.unwrap().len(), matches);
    }
    let status = client.status("pool").await.unwrap().unwrap();
    assert_eq!(status.usage, Usage::Semaphore { limit: 4, used: 3 });
    assert!(status.waiters.iter().map(|waiter| &waiter.label).eq(["first", "second"]));
}

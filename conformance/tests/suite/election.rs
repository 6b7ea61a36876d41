use futures_util::StreamExt;

use crate::support::*;

#[tokio::test]
async fn observers_hear_of_each_leader_without_polling() {
    let bed = Bed::new(FOREVER).await;
    let election = bed.client.election("e");
    let mut changes = bed.another().await.election("e").observe();
    assert_eq!(soon(changes.next()).await, Some(Ok(None)));
    poll_once(changes.next()).await;
    bed.expect("e", 0, 1).await;

    let first = election.campaign("a").await.unwrap();
    let leader = soon(changes.next()).await.unwrap().unwrap().unwrap();
    assert_eq!((&leader.value[..], leader.term), ("a", first.token()));
    assert_eq!(election.leader().await.unwrap(), Some(leader.clone()));

    let second = bed.queue("e", 1, election.campaign("b")).await;
    first.resign().await.unwrap();
    let next = soon(changes.next()).await.unwrap().unwrap().unwrap();
    assert!(next.value == "b" && next.term > leader.term);

    granted(second).await.resign().await.unwrap();
    assert_eq!(soon(changes.next()).await, Some(Ok(None)));
    drop(changes);
    bed.expect_empty().await;
}

#[tokio::test]
async fn observers_hear_of_a_dead_leader_that_nobody_succeeds() {
    let bed = Bed::new(L).await;
    let (dying, proxy) = bed.proxied().await;
    let leadership = dying.election("e").campaign("a").await.unwrap();
    let mut changes = bed.client.election("e").observe();
    assert!(soon(changes.next()).await.unwrap().unwrap().is_some());
    proxy.refuse(true);
    assert_eq!(soon(changes.next()).await, Some(Ok(None)));
    assert!(!leadership.is_held());

    bed.client.close().await.unwrap();
    assert_eq!(changes.next().await, Some(Err(Error::Closed)));
    assert_eq!(changes.next().await, None);
}

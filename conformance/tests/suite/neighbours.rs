//! Locks that are taken together share a serial number and a record, and nothing else.

use futures_util::future::{join_all, try_join_all};

use crate::support::*;

/// The first two have the same checksum.
const NAMES: [&str; 4] = ["n5", "n280", "a", "b"];

async fn take_together(client: &Client) -> Vec<Guard> {
    let attempts = NAMES.map(|name| client.mutex(name).lock().lease(FOREVER).into_future());
    try_join_all(attempts).await.unwrap()
}

#[tokio::test]
async fn a_release_or_a_break_reaches_only_its_own_name() {
    let bed = Bed::new(FOREVER).await;
    let (other, mut guards) = (bed.another().await, take_together(&bed.client).await);
    guards.pop().unwrap().unlock().await.unwrap();
    other.break_lock("n280", guards[1].token()).await.unwrap();
    assert_eq!(soon(guards[1].lost()).await, Loss::Broken);

    assert!(guards[0].is_held() && guards[2].is_held());
    let tries = join_all(NAMES.map(|name| other.mutex(name).try_lock().into_future())).await;
    assert_eq!(tries.iter().map(Result::is_ok).collect::<Vec<_>>(), [false, false, false, true]);
}

#[tokio::test]
async fn their_queues_stay_apart_at_every_length() {
    const ROUNDS: u32 = 12;
    let bed = Bed::new(FOREVER).await;
    let (other, mut holders) = (bed.another().await, take_together(&bed.client).await);
    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        let wait = |name| started(other.mutex(name).lock().lease(FOREVER).strict_fifo());
        rounds.push(join_all(NAMES.map(wait)).await);
    }
    for (round, left) in rounds.into_iter().zip((1..=ROUNDS).rev()) {
        for (name, waiter) in NAMES.into_iter().zip(round) {
            bed.expect(name, 1, left).await;
            let token = holders.remove(0).token();
            holders.push(finished(waiter).await);
            assert!(holders[NAMES.len() - 1].token() > token);
        }
    }
    drop(holders);
    bed.expect_empty().await;
}

#[tokio::test]
async fn a_dead_waiter_is_swept_from_behind_a_holder_that_stays() {
    let bed = Bed::new(L).await;
    let (client, proxy) = bed.proxied().await;
    let holder = bed.client.mutex("x").lock().await.unwrap();
    let _waiter = bed.queue("x", 1, client.mutex("x").lock()).await;
    let length = || bed.server.query::<Vec<u8>>(&["HGET", BUCKET, "Lx"]).len();
    let with_waiter = length();
    proxy.refuse(true);
    until(async || length() < with_waiter).await;
    assert!(holder.is_held());
    bed.expect("x", 1, 0).await;
}

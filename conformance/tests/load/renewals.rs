//! Renewals that would fill the connection.

use crate::support::*;

/// Many round trips, but far less than the queue of renewals would take.
const PROMPTLY: Duration = Duration::from_secs(3);

async fn assert_new_work_moves(client: &Client) {
    let cycle = async { client.mutex("free").try_lock().await?.unlock().await };
    assert_eq!(timeout(PROMPTLY, cycle).await, Ok(Ok(())));
}

#[tokio::test]
async fn many_locks_on_a_slow_link_are_kept_and_hold_nothing_up() {
    let site = Site::start("").await;
    let (client, _proxy) = site.proxied(ms(70)).await;
    let guards = take_all((0..30_000).map(|name| client.mutex(name.to_string()).lock())).await;
    for _ in 0..10 {
        sleep(ms(1000)).await;
        assert_new_work_moves(&client).await;
    }
    assert!(guards.iter().all(Guard::is_held));
}

#[tokio::test]
async fn a_holders_short_lease_does_not_set_the_rate_of_its_waiters() {
    const WAITERS: usize = 5000;
    let site = Site::start("").await;
    let ((client, proxy), holder) = (site.proxied(ms(20)).await, site.another().await);
    let guard = holder.semaphore("x", 1).acquire(1).await.unwrap();
    // Those behind hear of each one's 100 ms, and none of them is lost to a loaded machine.
    let short = tokio::spawn(async move {
        let attempt = || holder.semaphore("x", 1).acquire(1).lease(ms(100));
        try_join_all((0..20).map(|_| async {
            let guard = attempt().await?;
            guard.lost().await;
            Ok::<_, Error>(())
        }))
        .await
    });
    site.await_waiters("x", 20).await;
    let mut waits: Vec<_> =
        (0..WAITERS).map(|_| client.semaphore("x", 1).acquire(1).into_future()).collect();
    assert!(waits.iter_mut().all(|wait| wait.now_or_never().is_none()));
    drop(guard);
    sleep(ms(4000)).await;

    let sent = proxy.bytes_to_server();
    sleep(ms(3400)).await;
    assert_new_work_moves(&client).await;
    // A renewal is 33 bytes, and one or two are due for each waiter.
    let renewals = (proxy.bytes_to_server() - sent) as usize / 33;
    assert!(renewals < 4 * WAITERS, "{renewals} renewals");
    short.abort();
    assert!(timeout(LIMIT, waits.remove(0)).await.unwrap().is_ok());
}

#[tokio::test]
async fn more_than_can_be_renewed_is_refused_at_once_and_the_rest_is_kept() {
    let site = Site::start("").await;
    let (client, _proxy) = site.proxied(ms(200)).await;
    drop(client.mutex("measure").lock().await.unwrap());
    // A lease of 3 s is one renewal a second, and 2,048 in each 200 ms are 10,240 a second.
    let attempts = (0..30_000).map(|name| client.mutex(name.to_string()).lock().lease(ms(3000)));
    let mut attempts: Vec<_> = attempts.map(Acquire::into_future).collect();
    attempts.retain_mut(|attempt| match attempt.now_or_never() {
        Some(refusal) => refusal.unwrap_err() != Error::Overloaded,
        None => true,
    });
    assert!((5000..=10_240).contains(&attempts.len()), "{} were admitted", attempts.len());
    let guards = timeout(LIMIT, try_join_all(attempts)).await.unwrap().unwrap();
    sleep(ms(4000)).await;
    assert!(guards.iter().all(Guard::is_held));
    drop(guards);
    assert_new_work_moves(&client).await;
}

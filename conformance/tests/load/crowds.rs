//! One event that concerns 100,000 waiters. The call that causes it may deal with only a few of
//! them, or it would hold up the whole server.

use crate::support::*;

const CROWD: usize = 100_000;
const MOST_IN_ONE_CALL: usize = 1000;
/// Readers are not renewed during a test, so nothing but the work itself moves it on.
const QUERY: &str = "?max_lease=10m";
const LEASE: Duration = Duration::from_secs(600);

/// Starts the waiters, causes the event from a client that then goes, and returns what each got.
async fn outcomes<T: Send + 'static, F: Future<Output = redbaton::Result<T>> + Send + 'static>(
    site: &Site,
    wait: impl Fn(&Client) -> F,
    cause: impl Future<Output = ()>,
) -> (Vec<T>, rig::Proxy) {
    let (client, proxy) = site.proxied(Duration::ZERO).await;
    let waiters: Vec<_> = (0..CROWD).map(|_| tokio::spawn(wait(&client))).collect();
    site.await_waiters("x", CROWD).await;
    site.server.query::<()>(&["SLOWLOG", "RESET"]);
    // The crowd's client must not react yet, so that only the cause's own calls are measured.
    proxy.hold_all_replies();
    let calls = site.calls();
    cause.await;
    let told = proxy.held_bytes() / 29;
    let calls = (site.calls() - calls) as usize;
    assert!(told < CROWD / 2 && told <= calls * MOST_IN_ONE_CALL, "{calls} calls told {told}");
    proxy.resume();

    let outcomes = timeout(LIMIT, try_join_all(waiters)).await.unwrap().unwrap();
    site.print_slow_calls();
    (outcomes.into_iter().map(Result::unwrap).collect(), proxy)
}

/// Lets the last push arrive.
async fn leave(client: Client) {
    client.close().await.unwrap();
    sleep(ms(200)).await;
}

#[tokio::test]
async fn a_writer_releases_to_readers() {
    let site = Site::start(QUERY).await;
    let writer = site.another().await;
    let guard = writer.rwlock("x").write().lease(LEASE).await.unwrap();
    let read = |client: &Client| client.rwlock("x").read().lease(LEASE).into_future();
    let release = async {
        guard.unlock().await.unwrap();
        leave(writer).await;
    };
    let (readers, _proxy) = outcomes(&site, read, release).await;
    assert!(readers.iter().all(Guard::is_held));

    // The last of them is far down the list.
    let last = readers.iter().max_by_key(|guard| guard.token()).unwrap();
    site.client.break_lock("x", last.token()).await.unwrap();
    assert_eq!(timeout(LIMIT, last.lost()).await, Ok(redbaton::Loss::Broken));
    assert_eq!(site.client.status("x").await.unwrap().unwrap().holder_count as usize, CROWD);
    site.print_slow_calls();
}

#[tokio::test]
async fn a_latch_opens_and_is_deleted_at_once() {
    let site = Site::start(QUERY).await;
    let participant = site.another().await;
    let latch = participant.latch("x");
    latch.create(1, LEASE).await.unwrap();
    let wait = |client: &Client| {
        let latch = client.latch("x");
        async move { latch.wait().await }
    };
    let open = async {
        latch.count_down("only").await.unwrap();
        latch.delete().await.unwrap();
        leave(participant).await;
    };
    assert_eq!(outcomes(&site, wait, open).await.0.len(), CROWD);
}

#[tokio::test]
async fn a_leader_resigns() {
    let site = Site::start(QUERY).await;
    let leader = site.another().await;
    let leadership = leader.election("x").campaign("leader").await.unwrap();
    let observe = |client: &Client| {
        let mut changes = client.election("x").observe().skip(1);
        async move { changes.next().await.unwrap() }
    };
    let resign = async {
        leadership.resign().await.unwrap();
        leave(leader).await;
    };
    assert!(outcomes(&site, observe, resign).await.0.iter().all(Option::is_none));
}

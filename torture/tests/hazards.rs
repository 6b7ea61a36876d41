//! The races that the design guards against, each staged exactly in virtual time.

use std::time::Duration;

use redbaton::memory::{Route, Server};
use redbaton::{Client, Error, Guard, Loss};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};

const LEASE: Duration = Duration::from_secs(10);
const OVERLAP: Duration = Duration::from_secs(5);
const MOMENT: Duration = Duration::from_millis(200);

struct Host {
    route: Route,
    client: Client,
}

async fn hosts() -> (Server, [Host; 3]) {
    let server = Server::new();
    let host = async || {
        let route = server.route();
        Host { client: Client::connect(route.url()).await.unwrap(), route }
    };
    let hosts = [host().await, host().await, host().await];
    (server, hosts)
}

impl Host {
    async fn lock(&self) -> Guard {
        self.client.mutex("lock").lock().timeout(LEASE * 10).await.unwrap()
    }

    async fn try_lock(&self) -> Result<Guard, Error> {
        self.client.mutex("lock").try_lock().await
    }

    async fn queue(&self) -> JoinHandle<Guard> {
        let attempt = self.client.mutex("lock").lock().timeout(LEASE * 10);
        let waiter = tokio::spawn(async { attempt.await.unwrap() });
        sleep(MOMENT).await;
        waiter
    }

    fn move_to(&self, server: &Server) {
        self.route.point_at(server);
        self.route.cut();
    }
}

async fn promptly(waiter: JoinHandle<Guard>) -> Guard {
    timeout(MOMENT, waiter).await.expect("the waiter is kept waiting").unwrap()
}

#[tokio::test(start_paused = true)]
async fn an_acquire_delayed_on_a_dead_socket_does_not_overtake_its_cancel() {
    let (_server, [late, other, _]) = hosts().await;
    late.route.hold_requests();
    late.queue().await.abort();
    late.route.cut();
    sleep(MOMENT).await;
    late.route.resume();
    sleep(MOMENT).await;
    assert!(other.try_lock().await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_batch_that_outlives_its_session_is_refused() {
    let (_server, [late, other, _]) = hosts().await;
    late.route.hold_requests();
    late.queue().await.abort();
    sleep(LEASE * 6).await;
    // Any request sweeps the expired session away.
    other.lock().await.unlock().await.unwrap();
    late.route.resume();
    sleep(MOMENT).await;
    assert!(other.try_lock().await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_grant_whose_message_was_lost_is_found() {
    let (_server, [holder, waiter, _]) = hosts().await;
    let (guard, wait) = (holder.lock().await, waiter.queue().await);
    waiter.route.hold_replies();
    guard.unlock().await.unwrap();
    waiter.route.cut();
    assert!(promptly(wait).await.is_held());
}

#[tokio::test(start_paused = true)]
async fn a_waiter_with_no_listener_is_passed_over_and_keeps_its_place() {
    let (_server, [holder, absent, present]) = hosts().await;
    let guard = holder.lock().await;
    let (first, second, third) =
        (absent.queue().await, present.queue().await, holder.queue().await);
    absent.route.refuse(true);
    sleep(MOMENT).await;
    drop(guard);
    let guard = promptly(second).await;
    absent.route.refuse(false);
    sleep(MOMENT * 5).await;
    drop(guard);
    assert!(promptly(first).await.is_held() && !third.is_finished());
}

#[tokio::test(start_paused = true)]
async fn a_waiter_looks_when_a_dead_holder_expires() {
    let (_server, [holder, waiter, _]) = hosts().await;
    let (guard, granted) = (holder.lock().await, Instant::now());
    holder.route.refuse(true);
    sleep(MOMENT).await;
    let _next = waiter.lock().await;
    assert!(!guard.is_held());
    assert!((LEASE * 99 / 100..LEASE).contains(&granted.elapsed()));
}

#[tokio::test(start_paused = true)]
async fn a_lease_counts_from_the_request_and_not_the_reply() {
    let (_server, [holder, ..]) = hosts().await;
    holder.route.delay(Duration::from_secs(1));
    assert!(holder.lock().await.valid_for() < LEASE - Duration::from_secs(2));
}

#[tokio::test(start_paused = true)]
async fn a_turn_hands_over_no_lapsed_lease() {
    let (_server, [first, second, _]) = hosts().await;
    let guard = first.lock().await;
    let (rider, next_rider) = (second.queue().await, second.queue().await);
    drop(guard);
    let lapsing = promptly(rider).await;
    second.route.refuse(true);
    let _guard = first.lock().await;
    drop(lapsing);
    sleep(MOMENT).await;
    assert!(!next_rider.is_finished());
}

#[tokio::test(start_paused = true)]
async fn a_grace_is_not_busy() {
    let (server, [host, ..]) = hosts().await;
    server.flush();
    assert!(matches!(host.try_lock().await, Err(Error::Recovering { .. })));
    assert!(host.client.mutex("lock").try_lock().timeout(LEASE * 2).await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_client_that_arrives_after_a_restart_waits_the_grace() {
    let (server, [holder, ..]) = hosts().await;
    let guard = holder.lock().await;
    holder.route.refuse(true);
    server.restart();
    let newcomer = Client::connect(server.url()).await.unwrap();
    let next = newcomer.mutex("lock").lock().await.unwrap();
    assert!(!guard.is_held() && next.token() > guard.token());
}

#[tokio::test(start_paused = true)]
async fn tokens_that_ran_ahead_of_the_clock_still_rise_after_a_flush() {
    let (server, [host, ..]) = hosts().await;
    let mut highest = host.lock().await.token();
    for _ in 0..500 {
        highest = host.lock().await.token();
    }
    server.flush();
    assert!(host.lock().await.token() > highest);
}

#[tokio::test(start_paused = true)]
async fn a_failover_renews_surviving_tickets_and_tells_forgotten_ones() {
    let (server, [host, ..]) = hosts().await;
    let survivor = host.lock().await;
    let replica = server.fork();
    let forgotten = host.client.mutex("other").lock().await.unwrap();
    host.move_to(&replica);
    assert_eq!(timeout(MOMENT, forgotten.lost()).await, Ok(Loss::Gone));
    sleep(LEASE * 3).await;
    assert!(survivor.is_held());
}

#[tokio::test(start_paused = true)]
async fn a_deposed_primary_may_grant_until_the_overlap_ends() {
    let (old, [stays, moves, _]) = hosts().await;
    let new = old.fork();
    moves.move_to(&new);
    let wait = moves.queue().await;
    sleep(OVERLAP - MOMENT).await;
    let guard = stays.lock().await;
    old.stop();
    let next = wait.await.unwrap();
    assert!(!guard.is_held() && next.token() > guard.token());
}

#[tokio::test(start_paused = true)]
async fn a_grant_that_only_the_stale_replica_remembers_is_void() {
    let (old, [holder, deaf, other]) = hosts().await;
    let (guard, wait) = (holder.lock().await, deaf.queue().await);
    deaf.route.hold_replies();
    guard.unlock().await.unwrap();
    let new = old.fork();
    deaf.route.refuse(true);
    let later = other.lock().await;
    old.stop();

    deaf.move_to(&new);
    deaf.route.refuse(false);
    let last = wait.await.unwrap();
    assert!(!later.is_held() && last.token() > later.token());
}

#[tokio::test(start_paused = true)]
async fn a_hold_whose_release_the_replica_missed_expires() {
    let (old, [holder, other, _]) = hosts().await;
    let guard = holder.lock().await;
    let (new, token) = (old.fork(), guard.token());
    guard.unlock().await.unwrap();
    [&holder, &other].iter().for_each(|host| host.move_to(&new));
    assert!(other.lock().await.token() > token);
}

#[tokio::test(start_paused = true)]
async fn a_survivor_is_not_renewed_past_its_expiry_on_a_primary_that_still_answers() {
    let (old, [moves, stays, _]) = hosts().await;
    let guard = moves.client.mutex("lock").lock().lease(OVERLAP / 2).await.unwrap();
    let new = old.fork();
    moves.move_to(&new);
    let _next = stays.lock().await;
    assert!(!guard.is_held());
}

#[tokio::test(start_paused = true)]
async fn a_step_back_and_forward_between_a_rivals_calls_expires_no_holder() {
    let (server, [holder, rival, _]) = hosts().await;
    let guard = holder.lock().await;
    for _ in 0..30 {
        sleep(LEASE / 3).await;
        assert!(rival.try_lock().await.is_err());
    }
    server.step_clock_back(LEASE * 3);
    sleep(LEASE / 2).await;
    server.step_clock_forward(LEASE * 3);
    assert!(matches!(rival.try_lock().await, Err(Error::Busy { .. })) && guard.is_held());
}

#[tokio::test(start_paused = true)]
async fn tokens_that_lead_a_clock_that_was_stepped_back_rise_for_strangers() {
    let (old, [host, ..]) = hosts().await;
    drop(host.lock().await);
    old.step_clock_back(LEASE * 6);
    drop(host.lock().await);
    sleep(LEASE / 5).await;
    let new = old.fork();
    let highest = host.lock().await.token();
    old.stop();
    // Each stranger comes once: the first begins the grace, and the second locks after it.
    Client::connect(new.url()).await.unwrap().close().await.unwrap();
    sleep(LEASE + OVERLAP).await;
    let regular = Client::connect(new.url()).await.unwrap();
    assert!(regular.mutex("lock").lock().await.unwrap().token() > highest);

    // By twice the step the clock has caught up, so a flush is safe again.
    for _ in 0..36 {
        sleep(LEASE / 3).await;
        drop(regular.mutex("lock").lock().await.unwrap());
    }
    let last = regular.mutex("lock").lock().await.unwrap().token();
    regular.close().await.unwrap();
    new.flush();
    let stranger = Client::connect(new.url()).await.unwrap();
    assert!(stranger.mutex("lock").lock().await.unwrap().token() > last);
}

#[tokio::test(start_paused = true)]
async fn a_holder_broken_just_after_a_step_forward_keeps_its_whole_lease() {
    let (server, [holder, ..]) = hosts().await;
    let guard = holder.lock().await;
    let (token, promised) = (guard.token(), Instant::now() + guard.valid_for());
    server.step_clock_forward(LEASE * 2);
    let newcomer = Client::connect(server.url()).await.unwrap();
    newcomer.break_lock("lock", token).await.unwrap();
    let _next = newcomer.mutex("lock").lock().await.unwrap();
    assert!(promised <= Instant::now());
}

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn contending_clients_lose_no_update() {
    each_pose(FOREVER, async |pose, bed| {
        let clients = [bed.client.clone(), bed.another().await, bed.another().await];
        let resource = Resource::default();
        all_tasks((0..12).map(|task| {
            let (client, resource) = (clients[task % 3].clone(), resource.clone());
            async move {
                for _ in 0..20 {
                    resource.update(&pose.patient(&client, "x").await.unwrap()).await;
                }
            }
        }))
        .await;
        assert_eq!(resource.updates(), 240);
        bed.expect_empty().await;
    })
    .await;
}

#[tokio::test]
async fn clients_are_served_in_order_of_arrival_and_one_release_wakes_one() {
    each_pose(FOREVER, async |pose, bed| {
        let mut holder = pose.patient(&bed.client, "x").await.unwrap();
        let mut waiters = Vec::new();
        for place in 1..=4 {
            waiters.push(bed.queue("x", place, pose.patient(&bed.another().await, "x")).await);
        }
        while !waiters.is_empty() {
            holder.unlock().await.unwrap();
            holder = granted(waiters.remove(0)).await;
            assert_eq!(counts(&bed.client, "x").await, (1, waiters.len() as u32));
        }
    })
    .await;
}

#[tokio::test]
async fn a_try_names_the_holder_and_never_barges() {
    let bed = Bed::new(FOREVER).await;
    let holder = bed.client.mutex("x").lock().label("nightly").await.unwrap();
    let other = bed.another().await;
    let Err(Error::Busy { holder: Some(named) }) = other.mutex("x").try_lock().await else {
        panic!()
    };
    assert_eq!(
        (&named.label[..], named.pid, named.token),
        ("nightly", std::process::id(), holder.token())
    );

    let waiter = bed.queue("x", 1, other.mutex("x").lock()).await;
    drop(holder);
    assert!(matches!(bed.client.mutex("x").try_lock().await, Err(Error::Busy { .. })));
    granted(waiter).await.unlock().await.unwrap();
    assert!(other.mutex("x").lock().timeout(Duration::ZERO).await.is_ok());
}

#[tokio::test(flavor = "multi_thread")]
async fn timed_attempts_across_cut_connections_leave_every_name_usable() {
    let bed = Bed::new(FOREVER).await;
    let (client, proxy) = bed.proxied().await;
    let attempts = all_tasks((0..500).map(|task| {
        let (mutex, mut random) =
            (client.mutex(format!("n{}", task % 100)), fastrand::Rng::with_seed(task));
        async move {
            for _ in 0..10 {
                match mutex.lock().lease(FOREVER).timeout(ms(random.u64(1..=50))).await {
                    Ok(_guard) => sleep(ms(20)).await,
                    Err(error) => assert!(matches!(error, Error::TimedOut | Error::Unreachable(_))),
                }
            }
        }
    }));
    let cuts = async {
        for _ in 0..2 {
            sleep(ms(60)).await;
            proxy.cut();
        }
    };
    tokio::join!(attempts, cuts);
    for name in 0..100 {
        drop(soon(bed.client.mutex(format!("n{name}")).lock()).await.unwrap());
    }
    bed.expect_empty().await;
}

#[tokio::test]
async fn a_dropped_grant_message_is_found_by_the_next_renewal() {
    each_pose(L, async |pose, bed| {
        let (client, proxy) = bed.proxied().await;
        let holder = pose.lock(&bed.client, "x").await.unwrap();
        let waiter = bed.queue("x", 1, pose.lock(&client, "x")).await;
        proxy.drop_pushes(true);
        drop(holder);
        let token = until_token(&bed).await;
        let guard = granted(waiter).await;
        assert!(
            token.is_none_or(|token| guard.tokens().any(|(_, own)| own == token)),
            "it is the same grant"
        );
    })
    .await;

    async fn until_token(bed: &Bed) -> Option<redbaton::Token> {
        Some(bed.client.status("x").await.unwrap()?.holders.first()?.token)
    }
}

#[tokio::test]
async fn a_wait_limit_is_independent_of_the_lease() {
    let bed = Bed::new(L).await;
    let holder = bed.client.mutex("x").lock().await.unwrap();
    let (other, lease) = (bed.another().await, ms(200));
    let waiter = bed.queue("x", 1, other.mutex("x").lock().lease(lease).timeout(FOREVER)).await;
    let start = Instant::now();
    let result = other.mutex("x").lock().lease(lease).timeout(lease * 10).await;
    assert_eq!(result.unwrap_err(), Error::TimedOut);
    assert!(start.elapsed() >= lease * 10);
    drop(holder);
    drop(granted(waiter).await);
}

#[tokio::test]
async fn waiters_send_nothing_between_renewals() {
    let bed = Bed::new(FOREVER).await;
    let (client, proxy) = bed.proxied().await;
    let holder = bed.client.mutex("x").lock().lease(FOREVER).await.unwrap();
    let waiters = tokio::spawn(all_tasks((0..100).map(move |_| {
        let attempt = client.mutex("x").lock().lease(FOREVER).strict_fifo();
        async { drop(attempt.await.unwrap()) }
    })));
    bed.expect("x", 1, 100).await;
    let sent = proxy.script_calls();
    sleep(L).await;
    assert_eq!((proxy.script_calls(), proxy.connections()), (sent, 1));
    drop(holder);
    waiters.await.unwrap();
}

#[tokio::test]
async fn disconnected_waiters_are_passed_over_and_keep_their_place() {
    each_pose(FOREVER, async |pose, bed| {
        let (away, proxy) = bed.proxied().await;
        let holder = pose.patient(&bed.client, "x").await.unwrap();
        let first = bed.queue("x", 1, pose.patient(&away, "x")).await;
        let second = bed.queue("x", 2, pose.patient(&bed.another().await, "x")).await;
        let third = bed.queue("x", 3, pose.patient(&bed.another().await, "x")).await;
        proxy.refuse(true);
        until(async || {
            bed.server.query::<Vec<String>>(&["PUBSUB", "CHANNELS", "redbaton:*"]).len() == 3
        })
        .await;
        drop(holder);
        let second = granted(second).await;

        proxy.refuse(false);
        until(async || away.status("x").await.is_ok()).await;
        drop(second);
        let first = granted(first).await;
        assert!(!third.is_finished());
        drop(first);
        drop(granted(third).await);
    })
    .await;
}

#[tokio::test]
async fn a_waiter_looks_early_when_the_next_holder_has_a_short_lease() {
    let bed = Bed::new(FOREVER).await;
    let (frozen, proxy) = bed.proxied().await;
    let holder = bed.client.mutex("x").lock().lease(FOREVER).await.unwrap();
    let _first = bed.queue("x", 1, frozen.mutex("x").lock().lease(L)).await;
    let second = bed.queue("x", 2, bed.another().await.mutex("x").lock().lease(FOREVER)).await;
    proxy.blackhole(true);
    drop(holder);
    drop(granted(second).await);
}

use crate::support::*;

#[tokio::test]
async fn a_hold_outlasts_its_lease() {
    each_pose(L, async |pose, bed| {
        let holder = pose.lock(&bed.client, "x").await.unwrap();
        let waiter = bed.queue("x", 1, pose.lock(&bed.another().await, "x")).await;
        sleep(L * 2).await;
        assert!(holder.is_held() && holder.valid_for() < L && !waiter.is_finished());
        holder.unlock().await.unwrap();
        drop(granted(waiter).await);
    })
    .await;
}

#[tokio::test]
async fn a_holder_that_blocks_its_only_thread_keeps_the_lock() {
    let bed = Bed::new(L).await;
    let (client, _proxy) = bed.proxied().await;
    let holder = client.mutex("x").lock().await.unwrap();
    std::thread::sleep(L * 3);
    assert!(holder.is_held());
    assert!(matches!(bed.another().await.mutex("x").try_lock().await, Err(Error::Busy { .. })));
}

#[tokio::test]
async fn released_and_cancelled_tickets_are_not_renewed() {
    let bed = Bed::new(L).await;
    let (client, proxy) = bed.proxied().await;
    all_tasks((0..50).map(|task| {
        let mutex = client.mutex(format!("n{}", task % 25));
        async move {
            for _ in 0..100 {
                drop(mutex.lock().await.unwrap());
                poll_once(mutex.lock()).await;
            }
        }
    }))
    .await;
    assert_eq!(counts(&client, "n0").await, (0, 0));
    bed.expect_empty().await;
    let sent = proxy.script_calls();
    sleep(L * 3).await;
    assert_eq!(proxy.script_calls(), sent);
}

#[tokio::test]
async fn a_holder_that_is_cut_off_hears_before_the_waiter_is_granted() {
    each_pose(L, async |pose, bed| {
        let (client, proxy) = bed.proxied().await;
        let holder = pose.lock(&client, "x").await.unwrap();
        let waiter = bed.queue("x", 1, pose.lock(&bed.client, "x")).await;
        proxy.blackhole(true);
        let successor = granted(waiter).await;
        assert!(!holder.is_held() && successor.token() > holder.token());
        assert_eq!(soon(holder.lost()).await, Loss::Expired);

        proxy.blackhole(false);
        until(async || client.status("x").await.is_ok()).await;
        assert_eq!(holder.valid_for(), Duration::ZERO, "a loss is for good");
        assert_eq!(holder.unlock().await, Err(Error::Lost(Loss::Expired)));
        assert_eq!(counts(&client, "x").await, (1, 0), "a late release frees nobody else's lock");
    })
    .await;
}

#[tokio::test]
async fn work_is_cancelled_when_the_lock_is_lost() {
    let bed = Bed::new(L).await;
    let (client, proxy) = bed.proxied().await;
    let work = async |_token| {
        proxy.blackhole(true);
        std::future::pending::<()>().await;
    };
    assert_eq!(soon(client.mutex("x").lock().run(work)).await, Err(Error::Lost(Loss::Expired)));
    assert!(bed.client.mutex("x").lock().run(async |token| token.get()).await.unwrap() > 0);
}

#[tokio::test]
async fn a_release_that_races_a_renewal_is_no_loss() {
    let bed = Bed::new(L).await;
    all_tasks((0..200).map(|task| {
        let mutex = bed.client.mutex(format!("n{task}"));
        async move {
            let guard = mutex.lock().await.unwrap();
            sleep(L / 3 - ms(10) + Duration::from_micros(task * 100)).await;
            guard.unlock().await.unwrap();
        }
    }))
    .await;
    bed.expect_empty().await;
}

#[tokio::test]
async fn a_grant_that_is_held_back_past_its_lease_makes_no_guard() {
    each_pose(L, async |pose, bed| {
        let (client, proxy) = bed.proxied().await;
        let lease = ms(700);
        proxy.hold_replies();
        let late = tokio::spawn(pose.lock(&client, "x").lease(lease).into_future());
        until(async || proxy.held_bytes() > 0).await;
        let rival = soon(pose.lock(&bed.client, "x")).await.unwrap();
        sleep(lease).await;
        proxy.resume();
        bed.expect("x", 1, 1).await;
        assert!(!late.is_finished());
        let token = rival.token();
        drop(rival);
        assert!(granted(late).await.token() > token);
    })
    .await;
}

#[tokio::test]
async fn a_hung_holder_with_a_max_hold_is_told_and_then_passed_by() {
    each_pose(FOREVER, async |pose, bed| {
        let other = bed.another().await;
        let start = Instant::now();
        let hung = pose.patient(&bed.client, "x").max_hold(ms(300)).await.unwrap();
        assert!(hung.valid_for() <= ms(300));
        let successor = soon(pose.patient(&other, "x")).await.unwrap();
        assert!(!hung.is_held() && start.elapsed() >= ms(300));
        assert_eq!(hung.lost().await, Loss::MaxHold);
        drop(hung);
        assert_eq!(counts(&bed.client, "x").await, (1, 0));
        assert!(successor.is_held());
    })
    .await;
}

#[tokio::test]
async fn what_a_dead_client_leaves_is_swept_without_anyone_asking_for_it() {
    let bed = Bed::new(L).await;
    let (client, proxy) = bed.proxied().await;
    let names = (0..1000).map(|name| format!("n{}", name / 2));
    let attempts =
        names.map(|name| tokio::spawn(client.mutex(name).lock().strict_fifo().into_future()));
    let _tasks: Vec<_> = attempts.collect();
    bed.expect("n499", 1, 1).await;
    proxy.refuse(true);
    let is_lock = |field: &Vec<u8>| matches!(field[0], b'L' | b'T');
    until(async || {
        drop(bed.client.mutex("other").lock().await.unwrap().unlock().await);
        !bed.server.query::<Vec<Vec<u8>>>(&["HKEYS", BUCKET]).iter().any(is_lock)
    })
    .await;
}

use crate::support::*;

async fn forgetting_starts_a_grace(forget: fn(&rig::Server)) {
    each_pose(L, async |pose, bed| {
        let other = bed.another().await;
        let holder = pose.lock(&bed.client, "x").await.unwrap();
        let waiter = bed.queue("x", 1, pose.lock(&other, "x")).await;
        let start = Instant::now();
        forget(&bed.server);
        let successor = granted(waiter).await;
        assert!(start.elapsed() >= GRACE - ms(2));
        assert!(!holder.is_held() && successor.token() > holder.token());
    })
    .await;
}

#[tokio::test]
async fn a_flush_starts_a_grace() {
    forgetting_starts_a_grace(rig::Server::flush).await;
}

#[tokio::test]
async fn a_restart_starts_a_grace() {
    forgetting_starts_a_grace(rig::Server::restart).await;
}

#[tokio::test]
async fn a_grace_is_not_busy_and_init_does_not_end_it() {
    let bed = Bed::new(FOREVER).await;
    let _holder = bed.client.mutex("x").lock().await.unwrap();
    bed.server.flush();
    let client = Client::force_init(bed.server.direct_url() + &bed.query).await.unwrap();
    assert!(client.grace().is_some());
    assert!(matches!(client.mutex("x").try_lock().await, Err(Error::Recovering { .. })));
    assert!(matches!(
        client.mutex("x").lock().timeout(ms(50)).await,
        Err(Error::Recovering { .. })
    ));
}

#[tokio::test]
async fn a_new_namespace_waits_one_grace_which_a_try_can_wait_out() {
    let server = rig::Server::start();
    let start = Instant::now();
    let client =
        Client::connect(server.url() + "?max_lease=1.5&failover_overlap=0.2").await.unwrap();
    drop(client.mutex("x").try_lock().timeout(FOREVER).await.unwrap());
    assert!(start.elapsed() >= GRACE - ms(2));
    assert_eq!(client.grace(), None);
}

#[tokio::test]
async fn lost_scripts_and_connections_are_invisible() {
    let bed = Bed::new(L).await;
    let (client, proxy) = bed.proxied().await;
    let holder = client.mutex("x").lock().await.unwrap();
    for round in 0..6 {
        if round % 2 == 0 {
            proxy.cut()
        } else {
            bed.server.query(&["SCRIPT", "FLUSH"])
        }
        client.mutex("y").try_lock().await.unwrap().unlock().await.unwrap();
        sleep(L / 5).await;
    }
    assert!(holder.is_held() && client.grace().is_none());
}

#[tokio::test]
async fn in_an_outage_tries_fail_as_unreachable_and_waits_go_on() {
    let bed = Bed::new(FOREVER).await;
    let (client, proxy) = bed.proxied().await;
    proxy.refuse(true);
    let waiter = tokio::spawn(client.mutex("x").lock().into_future());
    assert!(matches!(soon(client.mutex("y").try_lock()).await, Err(Error::Unreachable(_))));
    assert!(matches!(client.mutex("y").lock().timeout(ms(50)).await, Err(Error::Unreachable(_))));
    proxy.refuse(false);
    drop(granted(waiter).await);
    bed.expect_empty().await;
}

//! What a dead process or a deleted latch leaves behind.

use crate::support::*;

const QUERY: &str = "?max_lease=2s&failover_overlap=1s";
/// A bucket's own fields, and the sessions and receipts of the clients that are still about.
const FEW: usize = 200;

async fn with_dead_readers() -> Site {
    let site = Site::start(QUERY).await;
    let (client, proxy) = site.proxied(Duration::ZERO).await;
    let guards = take_all((0..20_000).map(|_| client.rwlock("x").read())).await;
    proxy.refuse(true);
    drop(guards);
    sleep(ms(4000)).await;
    site.server.query::<()>(&["SLOWLOG", "RESET"]);
    assert!(site.fields() > 20_000);
    site
}

/// Takes another lock as `redbaton run` would, up to once for each second of a minute.
async fn assert_gone_with_use(site: &Site) {
    for _ in 0..60 {
        let client = site.another().await;
        let guard = client.mutex("other").lock().await.unwrap();
        sleep(ms(20)).await;
        guard.unlock().await.unwrap();
        client.close().await.unwrap();
        if site.fields() < FEW {
            return site.print_slow_calls();
        }
        sleep(ms(250)).await;
    }
    panic!("{} fields are left", site.fields());
}

#[tokio::test]
async fn dead_readers_do_not_make_a_try_fail() {
    let site = with_dead_readers().await;
    drop(site.another().await.mutex("x").try_lock().await.unwrap());
    site.print_slow_calls();
}

#[tokio::test]
async fn dead_readers_are_not_listed() {
    let site = with_dead_readers().await;
    assert_eq!(site.another().await.status("x").await, Ok(None));
    let site = {
        drop(site);
        with_dead_readers().await
    };
    assert_eq!(site.another().await.list("*").count().await, 0);
}

#[tokio::test]
async fn dead_readers_go_with_use() {
    assert_gone_with_use(&with_dead_readers().await).await;
}

#[tokio::test]
async fn a_deleted_latch_goes_with_use() {
    let site = Site::start(QUERY).await;
    let client = site.another().await;
    let latch = client.latch("x");
    latch.create(100_001, Duration::from_secs(3600)).await.unwrap();
    let arrivals = stream::iter(0..100_000).map(|host| latch.count_down(format!("host-{host}")));
    arrivals.buffer_unordered(1000).try_for_each(async |_| Ok(())).await.unwrap();
    // Each arrival has left a receipt, which lasts this long.
    sleep(ms(12_000)).await;
    latch.delete().await.unwrap();
    client.close().await.unwrap();
    site.server.query::<()>(&["SLOWLOG", "RESET"]);
    assert_gone_with_use(&site).await;
}

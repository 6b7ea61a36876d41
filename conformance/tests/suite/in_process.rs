//! What users' own unit tests rely on.

use metrics_util::debugging::{DebugValue, DebuggingRecorder};
use redbaton::memory::Server;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn clients_of_one_runtime_exclude_each_other_under_paused_time() {
    let (a, b) =
        (Client::connect("memory://").await.unwrap(), Client::connect("memory://").await.unwrap());
    let guard = a.mutex("x").lock().await.unwrap();
    assert_eq!(b.mutex("x").lock().timeout(FOREVER).await.unwrap_err(), Error::TimedOut);
    assert!(guard.is_held());
}

#[tokio::test(start_paused = true)]
async fn losses_and_outages_can_be_injected_and_show_in_the_metrics() {
    let recorder = DebuggingRecorder::new();
    let _installed = metrics::set_default_local_recorder(&recorder);
    let server = Server::new();
    let mutex = Client::connect(server.url()).await.unwrap().mutex("x");
    let guard = mutex.lock().await.unwrap();
    server.flush();
    assert_eq!(guard.lost().await, Loss::Gone);
    drop(guard);

    let guard = mutex.lock().await.unwrap();
    server.stop();
    assert_eq!(guard.lost().await, Loss::Expired);
    assert!(matches!(mutex.try_lock().await, Err(Error::Unreachable(_))));
    server.start();
    drop(guard);
    mutex.lock().await.unwrap().unlock().await.unwrap();

    let metrics = recorder.snapshotter().snapshot().into_vec();
    let total = |name: &str| -> usize {
        let named =
            metrics.iter().filter(|(key, ..)| key.key().name() == format!("redbaton_{name}"));
        let size = |value: &DebugValue| match value {
            DebugValue::Counter(count) => *count as usize,
            DebugValue::Histogram(samples) => samples.len(),
            DebugValue::Gauge(_) => 0,
        };
        named.map(|(.., value)| size(value)).sum()
    };
    let names = [
        "wait_seconds",
        "hold_seconds",
        "losses_total",
        "failures_total",
        "graces_total",
        "reconnects_total",
    ];
    assert_eq!(names.map(total), [3, 3, 2, 1, 1, 1]);
    assert!(total("renewals_total") > 0);
}

#[tokio::test(start_paused = true)]
async fn a_lease_too_short_for_the_round_trip_is_an_error_and_frees_the_lock() {
    let server = Server::new();
    let route = server.route();
    let far = Client::connect(route.url()).await.unwrap();
    route.delay(ms(300));
    let result = soon(far.mutex("x").lock().lease(ms(1000))).await;
    assert!(
        matches!(result, Err(Error::Unreachable(cause)) if cause.contains("half of the lease"))
    );
    drop(soon(Client::connect(server.url()).await.unwrap().mutex("x").lock()).await.unwrap());
}

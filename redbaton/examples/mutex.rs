//! Takes a lock, finds it busy, and runs work that is cancelled if the lock is lost.

use std::time::Duration;

use redbaton::Client;

#[tokio::main]
async fn main() -> redbaton::Result<()> {
    let url = std::env::var("REDBATON_URL").unwrap_or("redis://127.0.0.1".into());
    let client = Client::connect(url).await?;
    let report = client.mutex("report");

    let guard = report.lock().label("monthly report").await?;
    println!("a second try: {}", report.try_lock().await.unwrap_err());
    guard.unlock().await?;

    let attempt = report.lock().timeout(Duration::from_secs(30));
    attempt.run(async |token| println!("working with token {token}")).await?;
    client.close().await
}

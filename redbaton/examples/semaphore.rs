//! Lets at most three calls reach an upstream at once, from any number of processes.

use std::time::Duration;

use futures_util::future::try_join_all;
use redbaton::Client;

#[tokio::main]
async fn main() -> redbaton::Result<()> {
    let url = std::env::var("REDBATON_URL").unwrap_or("redis://127.0.0.1".into());
    let client = Client::connect(url).await?;
    let upstream = client.semaphore("upstream", 3);

    let call = async |request| {
        let permit = upstream.acquire(1).await?;
        println!("request {request} runs; {} permits are free", upstream.available().await?);
        tokio::time::sleep(Duration::from_millis(20)).await;
        permit.unlock().await
    };
    try_join_all((1..=9).map(call)).await?;
    client.close().await
}

//! Fires a job from three hosts, of which one runs it each minute.

use std::time::Duration;

use redbaton::{Client, Error};

#[tokio::main]
async fn main() -> redbaton::Result<()> {
    let url = std::env::var("REDBATON_URL").unwrap_or("redis://127.0.0.1".into());
    let client = Client::connect(url).await?;

    for host in ["a", "b", "c"] {
        let attempt = client.mutex("cleanup").once_per(Duration::from_secs(60));
        // The timeout is only for waiting out a grace.
        match attempt.timeout(Duration::from_secs(30)).run(async |_| println!("{host} runs")).await
        {
            Err(skip @ (Error::AlreadyRan { .. } | Error::Busy { .. })) => {
                println!("{host}: {skip}")
            }
            result => result?,
        }
    }
    client.close().await
}

//! Sends a permit along with a message, whose redelivery cannot return it twice.

use std::time::Duration;

use redbaton::{Client, HoldId};

#[tokio::main]
async fn main() -> redbaton::Result<()> {
    let url = std::env::var("REDBATON_URL").unwrap_or("redis://127.0.0.1".into());
    let client = Client::connect(url).await?;
    let exports = client.semaphore("exports", 1);

    let permit = exports.acquire(1).await?;
    let message = permit.detach(Duration::from_secs(60)).await?.to_string();

    for delivery in 1..=2 {
        let id: HoldId = message.parse()?;
        println!("delivery {delivery}: {:?}", client.release(&id).await);
    }
    assert_eq!(exports.available().await?, 1);
    client.close().await
}

//! Writes, and goes on reading without letting another writer in between.

use redbaton::Client;

#[tokio::main]
async fn main() -> redbaton::Result<()> {
    let url = std::env::var("REDBATON_URL").unwrap_or("redis://127.0.0.1".into());
    let client = Client::connect(url).await?;
    let config = client.rwlock("config");

    let mut guard = config.write().await?;
    guard.downgrade()?;
    let other_reader = config.read().await?;
    println!("two read, so a writer finds that {}", config.try_write().await.unwrap_err());

    drop((guard, other_reader));
    client.close().await
}

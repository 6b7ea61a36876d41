//! Re-enters a lock from code that cannot be handed the guard.

use redbaton::{Client, Owner};

async fn audit(request: &Owner) -> redbaton::Result<()> {
    let guard = request.mutex("account:42").lock().await?;
    println!("auditing with token {}", guard.token());
    guard.unlock().await
}

#[tokio::main]
async fn main() -> redbaton::Result<()> {
    let url = std::env::var("REDBATON_URL").unwrap_or("redis://127.0.0.1".into());
    let client = Client::connect(url).await?;
    let request = client.owner();

    let guard = request.mutex("account:42").lock().await?;
    audit(&request).await?;
    println!("still holding token {}", guard.token());
    guard.unlock().await?;
    client.close().await
}

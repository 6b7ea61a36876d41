//! Takes locks that exclude Java services on Redisson, and users of `SET NX PX`.

use redbaton::foreign::Client;

#[tokio::main]
async fn main() -> redbaton::Result<()> {
    let url = std::env::var("REDBATON_URL").unwrap_or("redis://127.0.0.1".into());
    let client = Client::connect(url).await?;

    // While a fleet moves from one format to another, it takes both.
    let both = client.rlock("invoice:7").lock().and(client.plain("lock:invoice:7").lock()).await?;
    println!("Java sees {:?}", client.status("invoice:7").await?);
    both.unlock().await?;
    client.close().await
}

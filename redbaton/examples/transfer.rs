//! Locks two accounts in opposite orders at once, without deadlock.

use redbaton::Client;

#[tokio::main]
async fn main() -> redbaton::Result<()> {
    let url = std::env::var("REDBATON_URL").unwrap_or("redis://127.0.0.1".into());
    let client = Client::connect(url).await?;

    let transfer = async |from, to| {
        let guard = client.lock_all([from, to]).await?;
        println!("{from} pays {to} under {guard:?}");
        guard.unlock().await
    };
    tokio::try_join!(transfer("account:7", "account:42"), transfer("account:42", "account:7"))?;
    client.close().await
}

//! Hands a leadership on while an observer follows it.

use futures_util::TryStreamExt;
use redbaton::Client;

#[tokio::main]
async fn main() -> redbaton::Result<()> {
    let url = std::env::var("REDBATON_URL").unwrap_or("redis://127.0.0.1".into());
    let client = Client::connect(url).await?;
    let scheduler = client.election("scheduler");
    let mut changes = scheduler.observe();

    for host in ["host-a", "host-b"] {
        let leadership = scheduler.campaign(host).await?;
        println!("the observer sees {:?}", changes.try_next().await?.flatten());
        leadership.resign().await?;
    }
    client.close().await
}

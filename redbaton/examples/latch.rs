//! Waits until each of three shards has reported.

use std::time::Duration;

use redbaton::Client;

#[tokio::main]
async fn main() -> redbaton::Result<()> {
    let url = std::env::var("REDBATON_URL").unwrap_or("redis://127.0.0.1".into());
    let client = Client::connect(url).await?;
    let import = client.latch("import");
    import.create(3, Duration::from_secs(60)).await?;

    let shards = async {
        for shard in ["eu", "us", "us", "asia"] {
            println!("{shard}: {:?}", import.count_down(shard).await?);
        }
        Ok(())
    };
    tokio::try_join!(import.wait(), shards)?;
    import.delete().await?;
    client.close().await
}

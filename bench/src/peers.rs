//! Other locks on Redis, each with its best reasonable settings.

use std::time::Duration;

use anyhow::{Result, ensure};
use redis::aio::MultiplexedConnection;
use redis::io::tcp::TcpSettings;
use redis::{AsyncConnectionConfig, IntoConnectionInfo, Script};
use rslock::LockManager;

pub(crate) const LEASE: Duration = Duration::from_secs(10);
const LONGEST_RETRY_MS: u64 = 10;

fn client(url: &str) -> Result<redis::Client> {
    let tcp = TcpSettings::default().set_nodelay(true);
    let info = url.into_connection_info()?.set_tcp_settings(tcp);
    Ok(redis::Client::open(info)?)
}

pub(crate) async fn connection(url: &str) -> Result<MultiplexedConnection> {
    let config =
        AsyncConnectionConfig::new().set_response_timeout(None).set_pipeline_buffer_size(1024);
    let client = client(url)?;
    Ok(client.get_multiplexed_async_connection_with_config(&config).await?)
}

/// By default rslock gives up after three tries, up to 200 ms apart.
pub(crate) fn rslock(url: &str) -> Result<LockManager> {
    let mut manager = LockManager::from_clients(vec![client(url)?]);
    manager.set_retry(u32::MAX, Duration::from_millis(LONGEST_RETRY_MS));
    Ok(manager)
}

/// The lock that people write for themselves: `SET NX PX`, then compare and delete.
pub(crate) struct SetNx {
    connection: MultiplexedConnection,
    release: Script,
}

impl SetNx {
    pub(crate) async fn connect(url: &str) -> Result<Self> {
        let release =
            "return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('DEL', KEYS[1]) or 0";
        Ok(Self { connection: connection(url).await?, release: Script::new(release) })
    }

    pub(crate) async fn with_lock<T>(
        &self,
        name: &str,
        work: impl Future<Output = T>,
    ) -> Result<T> {
        let mut connection = self.connection.clone();
        let owner = fastrand::u128(..).to_le_bytes();
        let mut set = redis::cmd("SET");
        set.arg((name, &owner, "NX", "PX", LEASE.as_millis() as u64));
        while !set.query_async::<bool>(&mut connection).await? {
            let pause = Duration::from_millis(fastrand::u64(1..=LONGEST_RETRY_MS));
            tokio::time::sleep(pause).await;
        }
        let output = work.await;
        let mut release = self.release.key(name);
        let released: bool = release.arg(&owner).invoke_async(&mut connection).await?;
        ensure!(released, "the lock on {name} was lost");
        Ok(output)
    }
}

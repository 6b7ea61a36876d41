pub(crate) use std::time::Duration;

pub(crate) use futures_util::future::try_join_all;
pub(crate) use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
pub(crate) use redbaton::{Acquire, Client, Error, Guard};
pub(crate) use rig::Server;
use tokio::sync::{Mutex, MutexGuard};
pub(crate) use tokio::time::{sleep, timeout};

/// Bounds every wait. Only a failing test reaches it.
pub(crate) const LIMIT: Duration = Duration::from_secs(60);
pub(crate) const BUCKET: &str = "redbaton:{0}";

pub(crate) fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub(crate) struct Site {
    pub(crate) server: Server,
    pub(crate) client: Client,
    query: &'static str,
    _alone: MutexGuard<'static, ()>,
}

impl Site {
    pub(crate) async fn start(query: &'static str) -> Self {
        static MACHINE: Mutex<()> = Mutex::const_new(());
        let _alone = MACHINE.lock().await;
        let server =
            Server::real(&["--slowlog-log-slower-than", "1000", "--slowlog-max-len", "99999"]);
        let client = Client::force_init(server.url() + query).await.unwrap();
        Self { server, client, query, _alone }
    }

    pub(crate) async fn another(&self) -> Client {
        Client::connect(self.server.url() + self.query).await.unwrap()
    }

    pub(crate) async fn proxied(&self, round_trip: Duration) -> (Client, rig::Proxy) {
        let proxy = self.server.proxy();
        proxy.delay(round_trip / 2);
        (Client::connect(proxy.url() + self.query).await.unwrap(), proxy)
    }

    pub(crate) async fn await_waiters(&self, name: &str, count: usize) {
        let waiters = async || self.client.status(name).await.unwrap().unwrap().waiter_count;
        until("all are waiting", async || waiters().await as usize == count).await;
    }

    pub(crate) fn fields(&self) -> usize {
        self.server.query(&["HLEN", BUCKET])
    }

    /// How many script calls the server has run.
    pub(crate) fn calls(&self) -> u64 {
        let stats: redis::InfoDict = self.server.query(&["INFO", "commandstats"]);
        let line: String = stats.get("cmdstat_evalsha").unwrap();
        line.split([',', '=']).nth(1).unwrap().parse().unwrap()
    }

    /// For `--nocapture`. Times are never asserted.
    pub(crate) fn print_slow_calls(&self) {
        let log: Vec<Vec<redis::Value>> = self.server.query(&["SLOWLOG", "GET", "99999"]);
        let micros = |entry: &Vec<_>| redis::from_redis_value_ref::<u64>(&entry[2]).unwrap();
        let mut slow: Vec<_> = log.iter().map(micros).collect();
        slow.sort_unstable();
        let [median, longest] = [slow.len() / 2, slow.len().max(1) - 1].map(|at| slow.get(at));
        println!("calls over 1 ms: {}, median {median:?} µs, longest {longest:?} µs", slow.len());
    }
}

pub(crate) async fn until(what: &str, condition: impl AsyncFn() -> bool) {
    let wait = async {
        while !condition().await {
            sleep(ms(50)).await;
        }
    };
    timeout(LIMIT, wait).await.unwrap_or_else(|_| panic!("never: {what}"));
}

pub(crate) async fn take_all(attempts: impl Iterator<Item = Acquire>) -> Vec<Guard> {
    let guards = stream::iter(attempts.map(Acquire::into_future)).buffer_unordered(5000);
    timeout(LIMIT, guards.try_collect()).await.unwrap().unwrap()
}

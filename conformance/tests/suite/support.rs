use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
pub(crate) use std::time::{Duration, Instant};

use futures_util::future::{MaybeDone, join_all, maybe_done};
pub(crate) use redbaton::{Acquire, Client, Error, Guard, Loss};
use rig::{Proxy, Server};
use tokio::task::JoinHandle;
pub(crate) use tokio::time::sleep;

/// The lease of a test that lets time pass.
pub(crate) const L: Duration = Duration::from_millis(1500);
pub(crate) const GRACE: Duration = Duration::from_millis(1700);
/// A lease so long that nothing in a test can be the work of a renewal or an expiry.
pub(crate) const FOREVER: Duration = Duration::from_secs(600);
const PATIENCE: Duration = Duration::from_secs(30);
pub(crate) const BUCKET: &str = "redbaton:{0}";

pub(crate) fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// A server with a namespace that is ready.
pub(crate) struct Bed {
    pub(crate) server: Server,
    pub(crate) client: Client,
    pub(crate) query: String,
}

impl Bed {
    pub(crate) async fn new(lease: Duration) -> Self {
        let server = Server::start();
        let query = format!("?max_lease={}ms&failover_overlap=200ms", lease.as_millis());
        let client = Client::force_init(server.direct_url() + &query).await.unwrap();
        Self { server, client, query }
    }

    pub(crate) async fn another(&self) -> Client {
        Client::connect(self.server.direct_url() + &self.query).await.unwrap()
    }

    pub(crate) async fn proxied(&self) -> (Client, Proxy) {
        let proxy = self.server.proxy();
        (Client::connect(proxy.url() + &self.query).await.unwrap(), proxy)
    }

    /// Waits until the server has this many holders and waiters for `name`.
    pub(crate) async fn expect(&self, name: &str, holders: u32, waiters: u32) {
        until(async || counts(&self.client, name).await == (holders, waiters)).await;
    }

    /// Starts an attempt, and returns once it is the `place`th waiter on the server.
    pub(crate) async fn queue(
        &self,
        name: &str,
        place: u32,
        attempt: Acquire,
    ) -> JoinHandle<redbaton::Result<Guard>> {
        let task = tokio::spawn(attempt.into_future());
        until(async || counts(&self.client, name).await.1 == place).await;
        task
    }

    /// Waits until no lock or ticket is stored. It reads the hash, so it removes nothing itself.
    pub(crate) async fn expect_empty(&self) {
        let is_lock = |field: &Vec<u8>| matches!(field[0], b'L' | b'T');
        until(async || !self.server.query::<Vec<Vec<u8>>>(&["HKEYS", BUCKET]).iter().any(is_lock))
            .await;
    }
}

pub(crate) async fn counts(client: &Client, name: &str) -> (u32, u32) {
    let status = client.status(name).await.unwrap();
    status.map_or((0, 0), |status| (status.holder_count, status.waiter_count))
}

pub(crate) async fn soon<F: IntoFuture>(future: F) -> F::Output {
    tokio::time::timeout(PATIENCE, future).await.expect("it hangs")
}

pub(crate) async fn granted(task: JoinHandle<redbaton::Result<Guard>>) -> Guard {
    soon(task).await.unwrap().unwrap()
}

pub(crate) async fn until(condition: impl AsyncFn() -> bool) {
    soon(async {
        while !condition().await {
            sleep(ms(5)).await;
        }
    })
    .await;
}

/// Polls a future once, which is enough to send its request, and drops it.
pub(crate) async fn poll_once<F: IntoFuture>(future: F) {
    let _ = futures_util::FutureExt::now_or_never(pin!(future.into_future()));
}

pub(crate) type Started = MaybeDone<<Acquire as IntoFuture>::IntoFuture>;

/// Polls an attempt once. The client's thread may be so quick that this already ends it.
pub(crate) async fn started(attempt: Acquire) -> Started {
    let mut attempt = maybe_done(attempt.into_future());
    poll_once(&mut attempt).await;
    attempt
}

pub(crate) async fn finished(mut attempt: Started) -> Guard {
    soon(&mut attempt).await;
    Pin::new(&mut attempt).take_output().unwrap().unwrap()
}

#[track_caller]
pub(crate) fn assert_invalid<T: std::fmt::Debug>(result: redbaton::Result<T>, cause: &str) {
    assert!(matches!(&result, Err(Error::Invalid(text)) if text.contains(cause)), "{result:?}");
}

/// A primitive posing as a mutex.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Pose {
    Mutex,
    Strict,
    Writer,
    Owned,
    Permits,
    Multi,
    Leader,
}

impl Pose {
    pub(crate) fn lock(self, client: &Client, name: &str) -> Acquire {
        match self {
            Self::Mutex => client.mutex(name).lock(),
            Self::Strict => client.mutex(name).lock().strict_fifo(),
            Self::Writer => client.rwlock(name).write(),
            Self::Owned => client.owner().mutex(name).lock(),
            Self::Permits => client.semaphore(name, 5).acquire(3),
            Self::Multi => client.lock_all([&format!("{name}+"), name]),
            Self::Leader => client.election(name).campaign("me"),
        }
    }

    /// The default lease is at most 10 s, whatever `max_lease` allows.
    pub(crate) fn patient(self, client: &Client, name: &str) -> Acquire {
        self.lock(client, name).lease(FOREVER)
    }
}

/// Runs a test for every pose at once, each on a server of its own.
pub(crate) async fn each_pose(lease: Duration, test: impl AsyncFn(Pose, Bed)) {
    use Pose::*;
    let poses = [Mutex, Strict, Writer, Owned, Permits, Multi, Leader];
    let beds = join_all(poses.map(|_| Bed::new(lease))).await;
    join_all(poses.into_iter().zip(beds).map(|(pose, bed)| test(pose, bed))).await;
}

/// A resource that notices two users at once, and tokens that do not rise.
#[derive(Clone, Default)]
pub(crate) struct Resource(Arc<[AtomicU64; 2]>);

impl Resource {
    pub(crate) async fn update(&self, guard: &Guard) {
        let [count, highest] = &*self.0;
        let (before, token) = (count.load(Ordering::SeqCst), guard.token().get());
        assert!(highest.swap(token, Ordering::SeqCst) < token, "tokens must rise");
        tokio::task::yield_now().await;
        assert_eq!(count.swap(before + 1, Ordering::SeqCst), before, "an update was lost");
    }

    pub(crate) fn updates(&self) -> u64 {
        self.0[0].load(Ordering::SeqCst)
    }
}

pub(crate) async fn all_tasks<F>(tasks: impl IntoIterator<Item = F>) -> Vec<F::Output>
where
    F: Future<Output: Send> + Send + 'static,
{
    soon(join_all(tasks.into_iter().map(tokio::spawn)))
        .await
        .into_iter()
        .map(Result::unwrap)
        .collect()
}

//! Starting a client's drivers, and finding the lane for a name.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{RemoteHandle, join_all, try_join_all};
use tokio::sync::oneshot;
use tokio::time::sleep;

use crate::claim::Claim;
use crate::clock::{Clock, Time};
use crate::config::{Config, Target};
use crate::driver::{Driver, Fleet};
use crate::error::{Error, Result, invalid};
use crate::executor::Executor;
use crate::format::Format;
use crate::interop;
use crate::lane::Lane;
use crate::name::Name;
use crate::net::Network;
use crate::state::State;
use crate::wire::bucket;
use crate::wire::request::{Session, option};

const LONGEST_FOREIGN_LEASE: Duration = Duration::from_secs(24 * 3600);
/// A Java reader's renewal cuts a whole rw-lock's expiry down to this.
const REDISSON_WATCHDOG: Duration = Duration::from_secs(30);

/// What to do about the native namespace.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Start {
    Connect,
    /// Opens every bucket, and creates those that are missing with these options.
    Create(u16),
    ForeignOnly,
}

/// What all handles to one client share. Once it is dropped, each driver ends with its last guard.
pub(crate) struct Engine {
    pub(crate) id: u64,
    pub(crate) config: Config,
    pub(crate) fleet: Arc<Fleet>,
    foreign: Arc<Lane>,
}

impl Engine {
    /// The drivers of an in-process server need no keeper, and share the caller's paused clock.
    pub(crate) async fn start(config: Config, start: Start) -> Result<Self> {
        let (ready, started) = oneshot::channel();
        let in_process = config.is_memory();
        let work = async move |executor| match Self::connect(config, start, executor).await {
            Ok((engine, drivers)) => {
                drop(ready.send(Ok(engine)));
                // A panic in one bucket, say from a log writer, must not stop the others.
                join_all(drivers.into_iter().map(|driver| AssertUnwindSafe(driver).catch_unwind()))
                    .await;
            }
            Err(error) => drop(ready.send(Err(error))),
        };
        match tokio::runtime::Handle::try_current() {
            Ok(runtime) if in_process => {
                drop(runtime.spawn(work(Executor::within(runtime.clone()))))
            }
            _ => Executor::with_keeper(work)
                .map_err(|error| Error::Unreachable(format!("cannot start a thread: {error}")))?,
        }
        started.await.unwrap_or(Err(Error::Closed))
    }

    async fn connect(
        config: Config,
        start: Start,
        executor: Executor,
    ) -> Result<(Self, Vec<RemoteHandle<()>>)> {
        let (clock, id) = match &config.target {
            #[cfg(feature = "memory")]
            Target::Memory(server) => {
                (Clock::Tokio(tokio::time::Instant::now()), server.client_id())
            }
            Target::Server(_) | Target::Sentinel { .. } => {
                let id = getrandom::u64().expect("the system has a source of randomness");
                (Clock::Boot(boot_time::Instant::now()), id)
            }
        };
        let network = Network::discover(&config, clock, executor.clone()).await;
        let network = Arc::new(network.map_err(|fault| fault.about(&config.namespace))?);
        let buckets =
            if start == Start::ForeignOnly { 0 } else { bucket::count(network.is_cluster) };
        let new_lane = || Arc::new(Lane::new(clock));
        let (lanes, foreign) = ((0..buckets).map(|_| new_lane()).collect(), new_lane());
        let foreign_driver = interop::Driver::new(&network, &foreign, id, &config.namespace);
        let fleet = Arc::new(Fleet {
            network,
            lanes,
            grace: config.grace(),
            warned_of_polling: false.into(),
        });
        let driver = |index| Driver::new(&fleet, index, Session::new(&config, id, index, buckets));
        let mut drivers: Vec<_> = (0..buckets).map(driver).collect();

        let create = match start {
            Start::Create(options) => Some(options),
            _ => config.starts_ready().then_some(option::INIT),
        };
        let engine = Self { id, config, fleet, foreign };
        match &mut drivers[..] {
            [] => drop(engine.fleet.network.primary(0).await.map_err(|fault| fault.about(""))?),
            // Bucket 0 comes first, as its layout speaks for the namespace.
            [first, others @ ..] => {
                first.connect(create.unwrap_or(0)).await?;
                if let Some(options) = engine.grace().map_or(create, |_| Some(0)) {
                    try_join_all(others.iter_mut().map(|driver| driver.connect(options))).await?;
                }
            }
        }
        let tasks = drivers.into_iter().map(|driver| executor.spawn(driver.run()));
        let tasks = tasks.chain([executor.spawn(foreign_driver.run())]).collect();
        executor.open_to_host();
        Ok((engine, tasks))
    }

    pub(crate) fn grace(&self) -> Option<Duration> {
        self.fleet.lanes.iter().filter_map(|lane| lane.with(|state| state.grace_left())).max()
    }

    pub(crate) fn max_lease(&self, format: &Format) -> Duration {
        match format {
            Format::Native => self.config.max_lease,
            Format::RwLock => REDISSON_WATCHDOG,
            _ => LONGEST_FOREIGN_LEASE,
        }
    }

    pub(crate) fn now(&self) -> Time {
        self.fleet.network.clock.now()
    }

    /// Checks a name, and returns the lane that serves it.
    pub(crate) fn lane(&self, name: &Name, format: &Format) -> Result<&Arc<Lane>> {
        name.check()?;
        let lanes = &self.fleet.lanes;
        match format {
            Format::Native => Ok(&lanes[bucket::of_name(name, lanes.len())]),
            _ if self.config.is_memory() => Err(invalid!("memory:// has only native locks")),
            _ if format.has_further_keys()
                && self.fleet.network.is_cluster
                && !interop::names::stays_in_one_slot(name.as_bytes()) =>
            {
                Err(invalid!("the braces in {name:?} would scatter its keys over the cluster"))
            }
            _ => Ok(&self.foreign),
        }
    }

    pub(crate) async fn close(&self) -> Result<()> {
        let close = |lane| Claim::start(lane, |state| Ok(state.close()));
        for claim in self.lanes().map(close).collect::<Result<Vec<_>>>()? {
            claim.answer().await?;
        }
        Ok(())
    }

    /// Runs work that uses the network directly. The engine must not have been closed.
    pub(crate) async fn on_own_runtime<T: Send + 'static, F>(
        self: Arc<Self>,
        work: impl FnOnce(Arc<Self>) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let runtime = &self.fleet.network.executor.runtime;
        runtime.spawn(work(Arc::clone(&self))).await.unwrap_or(Err(Error::Closed))
    }

    /// Sleeps on the client's runtime, since the caller may have none.
    pub(crate) async fn sleep(&self, duration: Duration) -> Result<()> {
        let runtime = &self.fleet.network.executor.runtime;
        runtime.spawn(async move { sleep(duration).await }).await.map_err(|_| Error::Closed)
    }

    fn lanes(&self) -> impl Iterator<Item = &Arc<Lane>> {
        self.fleet.lanes.iter().chain([&self.foreign])
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.lanes().for_each(|lane| lane.with(State::abandon));
    }
}

impl std::fmt::Debug for Engine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:016x}", self.id)
    }
}

//! Starting a client's drivers, and finding the lane for a name.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use crate::claim::Claim;
use crate::clock::{Clock, Time};
use crate::config::{Config, Target};
use crate::driver::{Driver, Fleet};
use crate::error::{Error, Result, invalid};
use crate::format::Format;
use crate::interop;
use crate::lane::Lane;
use crate::name::Name;
use crate::net::Network;
use crate::ops::Terms;
use crate::state::State;
use crate::wire::bucket;
use crate::wire::request::Session;

const LONGEST_FOREIGN_LEASE: Duration = Duration::from_secs(24 * 3600);
/// A Java reader's renewal cuts a whole rw-lock's expiry down to this.
const REDISSON_WATCHDOG: Duration = Duration::from_secs(30);

/// What to do about the native namespace.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Start {
    Connect,
    Init,
    ForeignOnly,
}

/// What all handles to one client share. Once it is dropped, each driver ends with its last guard.
pub(crate) struct Engine {
    pub(crate) id: u64,
    pub(crate) config: Config,
    pub(crate) fleet: Arc<Fleet>,
    foreign: Arc<Lane>,
    runtime: tokio::runtime::Handle,
}

impl Engine {
    /// Runs the drivers on a thread of their own, where no caller can keep them from renewing.
    /// Those of an in-process server share the caller's runtime instead, and so its paused clock.
    pub(crate) async fn start(config: Config, start: Start) -> Result<Self> {
        let (ready, started) = oneshot::channel();
        let in_process = config.is_memory();
        let work = async move {
            match Self::connect(config, start).await {
                Ok((engine, drivers)) => {
                    drop(ready.send(Ok(engine)));
                    join_all(drivers).await;
                }
                Err(error) => drop(ready.send(Err(error))),
            }
        };
        match tokio::runtime::Handle::try_current() {
            Ok(runtime) if in_process => drop(runtime.spawn(work)),
            _ => spawn_thread(work)
                .map_err(|error| Error::Unreachable(format!("cannot start a thread: {error}")))?,
        }
        started.await.unwrap_or(Err(Error::Closed))
    }

    async fn connect(config: Config, start: Start) -> Result<(Self, Vec<JoinHandle<()>>)> {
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
        let network = Network::discover(&config, clock).await;
        let network = Arc::new(network.map_err(|fault| fault.about(&config.namespace))?);
        let buckets =
            if start == Start::ForeignOnly { 0 } else { bucket::count(network.is_cluster) };
        let shelter = config.grace() - network.watch_interval().unwrap_or(config.failover_overlap);
        let new_lane = || Arc::new(Lane::new(clock, shelter));
        let (lanes, foreign) = ((0..buckets).map(|_| new_lane()).collect(), new_lane());
        let foreign_driver = interop::Driver::new(&network, &foreign, id, &config.namespace);
        let fleet = Arc::new(Fleet { network, lanes, warned_of_polling: false.into() });
        let driver = |index| Driver::new(&fleet, index, Session::new(&config, id, index, buckets));
        let mut drivers: Vec<_> = (0..buckets).map(driver).collect();

        let init = start == Start::Init || config.starts_ready();
        let engine =
            Self { id, config, fleet, foreign, runtime: tokio::runtime::Handle::current() };
        match &mut drivers[..] {
            [] => drop(engine.fleet.network.primary(0).await.map_err(|fault| fault.about(""))?),
            // Bucket 0 comes first, as its layout speaks for the namespace.
            [first, others @ ..] => {
                first.connect(init).await?;
                let recovering = engine.grace().is_some();
                if init || recovering {
                    try_join_all(others.iter_mut().map(|driver| driver.connect(!recovering)))
                        .await?;
                }
            }
        }
        let tasks = drivers.into_iter().map(|driver| tokio::spawn(driver.run()));
        Ok((engine, tasks.chain([tokio::spawn(foreign_driver.run())]).collect()))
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

    pub(crate) fn enqueue(&self, terms: &Arc<Terms>, deadline: Time) -> Result<Claim> {
        let lane = self.lane(&terms.name, &terms.format)?;
        Claim::start(lane, |state| state.acquire(Arc::clone(terms), deadline))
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
        self.runtime.spawn(work(Arc::clone(&self))).await.unwrap_or(Err(Error::Closed))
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

fn spawn_thread(work: impl Future<Output = ()> + Send + 'static) -> std::io::Result<()> {
    let thread = std::thread::Builder::new().name("redbaton".to_owned());
    let run = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        runtime.map(|runtime| runtime.block_on(work))
    };
    thread.spawn(run).map(drop)
}

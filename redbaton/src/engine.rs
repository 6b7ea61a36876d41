//! Starting a client's drivers, and finding the one for a name.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use tokio::sync::oneshot;

use crate::claim::Claim;
use crate::clock::{Clock, Time};
use crate::config::{Config, DEFAULT_LEASE, Target};
use crate::driver::{Driver, Fleet};
use crate::error::{Error, Result};
use crate::lane::Lane;
use crate::name::Name;
use crate::net::Network;
use crate::ops::{Answer, Call, FullId, Kind, Mode, Terms};
use crate::state::State;
use crate::wire::bucket::{self, CLUSTER_BUCKETS};
use crate::wire::call::{self, Summary};
use crate::wire::request::Session;

/// What all handles to one client share. Once it is dropped, each driver ends with its last guard.
pub(crate) struct Engine {
    pub(crate) id: u64,
    pub(crate) max_lease: Duration,
    pub(crate) fleet: Arc<Fleet>,
}

impl Engine {
    /// Runs the drivers on a thread of their own, where no caller can keep them from renewing.
    /// Those of an in-process server share the caller's runtime instead, and so its paused clock.
    pub(crate) async fn start(config: Config, init: bool) -> Result<Self> {
        let (ready, started) = oneshot::channel();
        let in_process = config.is_memory();
        let work = async move {
            match Self::connect(&config, init || config.starts_ready()).await {
                Ok((engine, drivers)) => {
                    drop(ready.send(Ok(engine)));
                    join_all(drivers.into_iter().map(|driver| tokio::spawn(driver.run()))).await;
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

    async fn connect(config: &Config, init: bool) -> Result<(Self, Vec<Driver>)> {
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
        let network = Network::discover(config, clock).await;
        let network = network.map_err(|fault| fault.about(&config.namespace))?;
        let buckets = if network.is_cluster { CLUSTER_BUCKETS } else { 1 };
        let shelter = config.grace() - network.watch_interval().unwrap_or(config.failover_overlap);
        let lanes = (0..buckets).map(|_| Arc::new(Lane::new(clock, shelter))).collect();
        let fleet = Arc::new(Fleet { network, lanes, warned_of_polling: false.into() });
        let driver = |(index, lane): (usize, &Arc<Lane>)| {
            Driver::new(
                Arc::clone(&fleet),
                Arc::clone(lane),
                Session::new(config, id, index, buckets),
            )
        };
        let mut drivers: Vec<_> = fleet.lanes.iter().enumerate().map(driver).collect();

        // Bucket 0 comes first, as its layout speaks for the namespace.
        drivers[0].connect(init).await?;
        let engine = Self { id, max_lease: config.max_lease, fleet };
        let recovering = engine.grace().is_some();
        if init || recovering {
            let others = drivers[1..].iter_mut().map(|driver| driver.connect(init && !recovering));
            try_join_all(others).await?;
        }
        Ok((engine, drivers))
    }

    pub(crate) fn grace(&self) -> Option<Duration> {
        self.fleet.lanes.iter().filter_map(|lane| lane.with(|state| state.grace_left())).max()
    }

    pub(crate) fn lane(&self, name: &Name) -> &Arc<Lane> {
        &self.fleet.lanes[bucket::of_name(name, self.fleet.lanes.len())]
    }

    pub(crate) fn enqueue(&self, terms: &Arc<Terms>, deadline: Time) -> Result<Claim> {
        Claim::start(self.lane(&terms.name), |state| state.acquire(Arc::clone(terms), deadline))
    }

    pub(crate) fn default_lease(&self) -> Duration {
        DEFAULT_LEASE.min(self.max_lease)
    }

    pub(crate) fn deadline(&self, timeout: Option<Duration>) -> Time {
        timeout.map_or(Time::NEVER, |timeout| self.fleet.network.clock.now() + timeout)
    }

    /// Waits until the latest holder of `name` is no longer `seen`.
    pub(crate) async fn observe(
        &self,
        name: &Name,
        kind: Kind,
        seen: FullId,
        deadline: Time,
    ) -> Result<Answer> {
        let (name, mode, lease) = (name.clone(), Mode::Observe(seen), self.default_lease());
        let terms = Terms { name, kind, mode, limit: 1, weight: 0, lease, label: None };
        self.enqueue(&Arc::new(terms), deadline)?.answer().await
    }

    pub(crate) async fn inspect(
        &self,
        name: &Name,
        kind: Kind,
        limit: u32,
    ) -> Result<Option<Summary>> {
        Ok(call::summary(self.call(call::inspect(name, kind, limit)).await?)?)
    }

    pub(crate) async fn call(&self, call: Call) -> Result<Answer> {
        call.name.check()?;
        Claim::start(self.lane(&call.name), |state| state.call(call))?.answer().await
    }

    pub(crate) async fn close(&self) -> Result<()> {
        let close = |lane| Claim::start(lane, |state| Ok(state.close()));
        for claim in self.fleet.lanes.iter().map(close).collect::<Result<Vec<_>>>()? {
            claim.answer().await?;
        }
        Ok(())
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.fleet.lanes.iter().for_each(|lane| lane.with(State::abandon));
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

impl std::fmt::Debug for Engine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:016x}", self.id)
    }
}

//! Finding the primary that serves a slot, and keeping one connection to it.

mod address;
mod cluster;
mod dial;
mod fault;
mod node;
mod pool;
mod sentinel;
mod testimony;
#[cfg(feature = "tls")]
mod tls;
mod witnesses;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use self::address::Address;
use self::dial::Dialer;
pub(crate) use self::fault::Fault;
pub(crate) use self::node::Node;
use self::pool::Pool;
pub(crate) use self::pool::Purpose;
use self::witnesses::Witnesses;
use crate::clock::{Clock, Time};
use crate::config::{Config, Target};
use crate::error::{Error, invalid};
use crate::executor::Executor;

/// How often witnesses are asked while the client is busy, unless `failover_overlap` is shorter.
const WATCH_INTERVAL: Duration = Duration::from_millis(400);
/// How old a hearing may be when a link is being opened, which is often after a failure.
const RECENT: Duration = Duration::from_millis(20);

pub(crate) struct Network {
    servers: Arc<Pool>,
    /// A lone address has none, and is taken at its word.
    witnesses: Option<Witnesses>,
    pub(crate) is_cluster: bool,
    pub(crate) clock: Clock,
    pub(crate) executor: Executor,
    trust: Duration,
}

impl Network {
    pub(crate) async fn discover(
        config: &Config,
        clock: Clock,
        executor: Executor,
    ) -> Result<Self, Fault> {
        let pool = |info| Dialer::new(info, &config.tls, &executor).map(Pool::new);
        let (servers, mut witnesses) = match &config.target {
            Target::Server(info) => (pool(info)?, None),
            Target::Sentinel { sentinels, service, primary } => {
                let seeds = sentinels.iter().map(|info| info.addr().into()).collect();
                let service = Some(service.clone());
                (pool(primary)?, Some(Witnesses::new(pool(&sentinels[0])?, service, seeds, clock)))
            }
            #[cfg(feature = "memory")]
            Target::Memory(server) => (Pool::new(Dialer::memory(server, &executor)), None),
        };
        let mut is_cluster = false;
        if witnesses.is_none() {
            let seed = servers.dialer.address.clone();
            match &servers.get(&seed, Purpose::Commands).await?.facts.mode[..] {
                // A simulated Sentinel has no scheme of its own, and answers for any service.
                #[cfg(feature = "memory")]
                "sentinel" if config.is_memory() => {
                    let (pool, service) = (Arc::clone(&servers), Some("memory".to_owned()));
                    witnesses = Some(Witnesses::new(pool, service, vec![seed], clock));
                }
                "sentinel" => {
                    let hint = "write redis+sentinel://host:port/service";
                    return Err(invalid!("{seed} is a Sentinel; {hint}").into());
                }
                "cluster" => {
                    witnesses = Some(Witnesses::new(Arc::clone(&servers), None, vec![seed], clock));
                    is_cluster = true;
                }
                _ => {}
            }
        }
        let trust = WATCH_INTERVAL.min(config.failover_overlap / 2);
        Ok(Self { servers, witnesses, is_cluster, clock, executor, trust })
    }

    /// Looks up a slot's primary afresh.
    pub(crate) async fn primary(&self, slot: u16) -> Result<Address, Fault> {
        self.primary_within(slot, RECENT).await
    }

    /// Connects to the primary that can be vouched for just now.
    pub(crate) async fn current_primary(
        &self,
        slot: u16,
        purpose: Purpose,
    ) -> Result<Arc<Node>, Fault> {
        self.node(&self.primary_within(slot, self.trust).await?, purpose).await
    }

    pub(crate) async fn node(
        &self,
        address: &Address,
        purpose: Purpose,
    ) -> Result<Arc<Node>, Fault> {
        self.servers.get(address, purpose).await
    }

    async fn primary_within(&self, slot: u16, age: Duration) -> Result<Address, Fault> {
        match &self.witnesses {
            Some(witnesses) => witnesses.primary(slot, self.clock.now(), age).await,
            None => Ok(self.servers.dialer.address.clone()),
        }
    }

    /// Checks that what `primary` said no later than `at` may be believed.
    ///
    /// Nobody uses its successor before a majority names that, and the successor's grace begins
    /// with its first use. So a majority for `primary` less than `failover_overlap` before `at`
    /// means that a lease from it ends before the grace does.
    pub(crate) async fn vouch(&self, slot: u16, primary: &Address, at: Time) -> Result<(), Fault> {
        match &self.witnesses {
            Some(witnesses) if witnesses.primary(slot, at, self.trust).await? != *primary => {
                Err(Error::Unreachable(format!("{primary} is no longer the primary")).into())
            }
            _ => Ok(()),
        }
    }

    /// How often to call `vouch` in order to notice a failover that closes no connection.
    pub(crate) fn watch_interval(&self) -> Option<Duration> {
        self.witnesses.as_ref().map(|_| self.trust)
    }
}

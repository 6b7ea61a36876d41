//! Finding the primary that serves a slot, and keeping one connection to it.

mod address;
mod cluster;
mod dial;
mod endpoint;
mod fault;
mod heirs;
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
use self::endpoint::Endpoint;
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
    authority: Authority,
    pub(crate) is_cluster: bool,
    pub(crate) clock: Clock,
    pub(crate) executor: Executor,
    /// How old a hearing may be.
    trust: Duration,
    overlap: Duration,
}

/// Who says which server is the primary. A deposed one may go on answering, so it is never enough
/// that it does.
enum Authority {
    Address(Endpoint),
    Witnesses(Box<Witnesses>),
}

/// What is known of a primary that can be vouched for.
pub(crate) struct Standing {
    /// How long after a successor's first use some client may still believe its predecessor.
    pub(crate) overlap: Duration,
    /// How many of its replicas the witnesses would promote.
    pub(crate) replicas: u8,
}

impl Network {
    pub(crate) async fn discover(
        config: &Config,
        clock: Clock,
        executor: Executor,
    ) -> Result<Self, Fault> {
        let pool = |info| Dialer::new(info, &config.tls, &executor).map(|it| Pool::new(it, clock));
        let (servers, mut witnesses) = match &config.target {
            Target::Server(info) => (pool(info)?, None),
            Target::Sentinel { sentinels, service, primary } => {
                let seeds = sentinels.iter().map(|info| info.addr().into()).collect();
                let service = Some(service.clone());
                (pool(primary)?, Some(Witnesses::new(pool(&sentinels[0])?, service, seeds, clock)))
            }
            #[cfg(feature = "memory")]
            Target::Memory(server) => (Pool::new(Dialer::memory(server, &executor), clock), None),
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
        let authority = match witnesses {
            Some(witnesses) => Authority::Witnesses(witnesses.into()),
            None => Authority::Address(Endpoint::new(&servers.dialer, clock)),
        };
        let (overlap, trust) =
            (config.failover_overlap, WATCH_INTERVAL.min(config.failover_overlap / 2));
        Ok(Self { servers, authority, is_cluster, clock, executor, trust, overlap })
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
        let node = self.node(&self.primary_within(slot, self.trust).await?, purpose).await?;
        self.vouch(slot, &node, self.clock.now()).await?;
        Ok(node)
    }

    pub(crate) async fn node(
        &self,
        address: &Address,
        purpose: Purpose,
    ) -> Result<Arc<Node>, Fault> {
        self.servers.get(address, purpose).await
    }

    async fn primary_within(&self, slot: u16, age: Duration) -> Result<Address, Fault> {
        let Authority::Witnesses(witnesses) = &self.authority else {
            return Ok(self.servers.dialer.address.clone());
        };
        let now = self.clock.now();
        let verdict = witnesses.verdict(slot, now, age).await?;
        if verdict.is_own_witness
            && witnesses.is_replaced(&verdict.primary, now, self.overlap / 2).await
        {
            return Ok(witnesses.verdict(slot, now, age).await?.primary);
        }
        Ok(verdict.primary)
    }

    /// Checks that what `primary` said no later than `at` may be believed.
    ///
    /// Nobody uses a successor before a majority names it, or the address leads to it, and its grace
    /// begins with its first use. So if that was not yet so less than `failover_overlap` before `at`,
    /// a lease from `primary` ends before the grace does.
    pub(crate) async fn vouch(
        &self,
        slot: u16,
        primary: &Node,
        at: Time,
    ) -> Result<Standing, Fault> {
        match &self.authority {
            // The other half is for an address that does not move for every client at once.
            Authority::Address(endpoint) => endpoint.vouch(primary, at, self.overlap / 2).await?,
            Authority::Witnesses(witnesses) => {
                return self.hear_of(witnesses, slot, &primary.address, at, self.overlap / 2).await;
            }
        }
        Ok(Standing { overlap: self.overlap, replicas: 0 })
    }

    /// Whether `primary` may begin a grace for a slot of a cluster.
    pub(crate) async fn confirm(&self, slot: u16, primary: &Address) -> bool {
        match &self.authority {
            Authority::Witnesses(witnesses) => witnesses.confirm(slot, primary, RECENT).await,
            Authority::Address(_) => true,
        }
    }

    /// Keeps the evidence for `vouch` fresh, so that no reply waits for it, and fails when `primary`
    /// is deposed. Call it every [`watch_interval`](Self::watch_interval).
    pub(crate) async fn watch(&self, slot: u16, primary: &Address) -> Result<(), Fault> {
        match &self.authority {
            Authority::Address(endpoint) => {
                endpoint.refresh(&*self.node(primary, Purpose::Commands).await?).await;
                Ok(())
            }
            Authority::Witnesses(witnesses) => {
                let soon = self.clock.now() + self.trust / 2;
                self.hear_of(witnesses, slot, primary, soon, self.trust).await.map(drop)
            }
        }
    }

    pub(crate) fn watch_interval(&self) -> Duration {
        if self.has_witnesses() { self.trust } else { self.overlap * 3 / 10 }
    }

    /// How old the evidence for a primary may be, where witnesses give it.
    pub(crate) fn trust(&self) -> Duration {
        self.trust
    }

    pub(crate) fn has_witnesses(&self) -> bool {
        matches!(self.authority, Authority::Witnesses(_))
    }

    /// `heirs_age` is how recently the replicas of a primary that is its own witness were asked.
    async fn hear_of(
        &self,
        witnesses: &Witnesses,
        slot: u16,
        primary: &Address,
        at: Time,
        heirs_age: Duration,
    ) -> Result<Standing, Fault> {
        let verdict = witnesses.verdict(slot, at, self.trust).await?;
        if verdict.primary != *primary
            || verdict.is_own_witness && witnesses.is_replaced(primary, at, heirs_age).await
        {
            return Err(Error::Unreachable(format!("{primary} is no longer the primary")).into());
        }
        Ok(Standing {
            overlap: if verdict.is_own_witness { self.overlap } else { self.trust },
            replicas: verdict.replicas.try_into().unwrap_or(u8::MAX),
        })
    }
}

use std::sync::Arc;
use std::time::Duration;

use crate::acquire::Acquire;
use crate::config::Config;
use crate::election::Election;
use crate::engine::{Engine, Start};
use crate::error::Result;
use crate::first_use;
use crate::format::Format;
use crate::handle::Handle;
use crate::hold_id::{HoldId, lifetime_ms};
use crate::latch::Latch;
use crate::mutex::{Mutex, RwLock};
use crate::net::Purpose;
use crate::ops::Mode;
use crate::owner::Owner;
use crate::semaphore::Semaphore;
use crate::text::rounded;
use crate::wire::request::option;
use crate::wire::{bucket, call};

/// A connection to one namespace. Clones share it, and one per process is enough.
///
/// It has a thread of its own, so its futures run on any executor and a holder may block its own.
/// Names are any 1 to 1024 bytes.
///
/// It is fastest on the Tokio runtime that connected, which drives the sockets itself while it is
/// busy with locks. If that runtime then blocks, the client's thread takes over within about 10 ms.
#[derive(Clone, Debug)]
pub struct Client {
    pub(crate) engine: Arc<Engine>,
}

impl Client {
    /// Connects to the server, cluster or Sentinel service at [`url`](crate#urls).
    ///
    /// A namespace that is new looks like one that was flushed, so its first grant comes after one
    /// grace, 15 s by default. [`init`](Self::init) avoids that.
    ///
    /// # Errors
    ///
    /// [`Invalid`](crate::Error::Invalid) for a bad URL, or a namespace that holds foreign data or
    /// has other settings; [`Denied`](crate::Error::Denied); [`Unreachable`](crate::Error::Unreachable).
    /// Once connected, the client reconnects by itself.
    ///
    /// # Panics
    ///
    /// If this is called on a Tokio runtime, that must have I/O enabled, except with `memory://`.
    /// Otherwise a background task panics, which leaves all the work to the client's own thread.
    ///
    /// # Cancel safety
    ///
    /// Cancelling closes what was opened.
    pub async fn connect(url: impl AsRef<str>) -> Result<Self> {
        Self::start(Config::parse(url.as_ref())?, Start::Connect).await
    }

    /// Like [`connect`](Self::connect), but returns only when the namespace is ready for use.
    ///
    /// A missing namespace is ready at once if nothing suggests that it has been used and the server
    /// is older than a grace. Otherwise this logs why and waits for the grace, so it is safe to
    /// repeat. Tests on a server that has just started want [`force_init`](Self::force_init).
    ///
    /// # Errors
    ///
    /// Those of [`connect`](Self::connect).
    ///
    /// # Cancel safety
    ///
    /// If cancelled, the namespace may have been created.
    pub async fn init(url: impl AsRef<str>) -> Result<Self> {
        let config = || Config::parse(url.as_ref());
        let scout = Self::start(config()?, Start::ForeignOnly).await?.engine;
        if scout.config.starts_ready() {
            return Self::connect(url).await;
        }
        let sign = scout.on_own_runtime(first_use::sign_of_use).await?;
        let options = if sign.is_none() { option::INIT | option::UNUSED } else { 0 };
        let client = Self::start(config()?, Start::Create(options)).await?;
        while let Some(left) = client.grace() {
            let reason = sign.as_deref().unwrap_or("another client has just begun to use it");
            tracing::warn!(
                "the namespace is ready only after a grace of {}, because {reason}",
                rounded(left)
            );
            client.engine.sleep(left).await?;
        }
        Ok(client)
    }

    /// Creates a missing namespace ready at once, for tests and throwaway servers.
    ///
    /// This asserts that nobody holds a lock in it: after a flush or a restart it could admit a
    /// second holder. It does not shorten a grace that has begun. It also lets a namespace that was
    /// used through Sentinel be used by the primary's address, and the other way round.
    ///
    /// # Errors
    ///
    /// Those of [`connect`](Self::connect).
    ///
    /// # Cancel safety
    ///
    /// If cancelled, the namespace may have been created.
    pub async fn force_init(url: impl AsRef<str>) -> Result<Self> {
        Self::start(Config::parse(url.as_ref())?, Start::Create(option::INIT | option::FORCE)).await
    }

    /// Deletes the namespace at `url` with all that is in it, which needs the right to `DEL`.
    ///
    /// To clients that still use it this is a flush: holders are told, and a grace follows. Stop
    /// them first if the namespace is to come back with a shorter `max_lease`.
    ///
    /// # Cancel safety
    ///
    /// If cancelled, the deletion may still complete.
    pub async fn delete_namespace(url: impl AsRef<str>) -> Result<()> {
        let client = Self::start(Config::parse(url.as_ref())?, Start::ForeignOnly).await?;
        let delete = |engine: Arc<Engine>| async move {
            let network = &engine.fleet.network;
            for index in 0..bucket::count(network.is_cluster) {
                let (key, slot) = bucket::locate(&engine.config.namespace, index);
                let deleted = async {
                    let node = network.current_primary(slot, Purpose::Commands).await?;
                    // Only a bucket has a layout, so another program's key is left alone.
                    match node
                        .query::<Option<Vec<u8>>>(redis::cmd("HGET").arg(&key).arg("layout"))
                        .await?
                    {
                        Some(_) => node.query(redis::cmd("DEL").arg(&key)).await,
                        None => Ok(()),
                    }
                };
                deleted.await.map_err(|fault| fault.about(&key))?;
            }
            Ok(())
        };
        client.engine.on_own_runtime(delete).await
    }

    async fn start(config: Config, start: Start) -> Result<Self> {
        Ok(Self { engine: Arc::new(Engine::start(config, start).await?) })
    }

    /// Returns the mutex called `name`.
    pub fn mutex(&self, name: impl AsRef<[u8]>) -> Mutex {
        Mutex(self.rwlock(name))
    }

    /// Returns the rw-lock called `name`.
    pub fn rwlock(&self, name: impl AsRef<[u8]>) -> RwLock {
        RwLock(self.handle(name))
    }

    /// Returns the semaphore called `name`, which has `limit` permits.
    pub fn semaphore(&self, name: impl AsRef<[u8]>, limit: u32) -> Semaphore {
        Semaphore { handle: self.handle(name), limit }
    }

    /// Returns the election called `name`.
    pub fn election(&self, name: impl AsRef<[u8]>) -> Election {
        Election { handle: self.handle(name) }
    }

    /// Returns the latch called `name`.
    pub fn latch(&self, name: impl AsRef<[u8]>) -> Latch {
        Latch { handle: self.handle(name) }
    }

    /// Returns a new identity under which locks are re-entrant.
    pub fn owner(&self) -> Owner {
        Owner { engine: Arc::clone(&self.engine), holdings: Arc::default() }
    }

    /// Waits for the mutexes of all `names`, in any order and with repeats, without deadlock.
    ///
    /// The guard's [token](crate::Guard::token) is valid for every name, and it is lost if any name
    /// is. A failed attempt holds none of them.
    pub fn lock_all(&self, names: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Acquire {
        Acquire::all(names, |name| self.mutex(name).lock())
    }

    /// Takes the mutexes of all `names` only if each is free.
    pub fn try_lock_all(&self, names: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Acquire {
        self.lock_all(names).mode(Mode::Try)
    }

    /// Makes a [detached](crate::Guard::detach) hold last at least `lifetime` from now.
    ///
    /// # Errors
    ///
    /// [`Lost`](crate::Error::Lost) if it has been released, has expired or was broken.
    ///
    /// # Cancel safety
    ///
    /// If cancelled, the hold is extended once or not at all.
    pub async fn extend(&self, id: &HoldId, lifetime: Duration) -> Result<()> {
        self.handle(id.name())
            .call(call::detach(&id.name, &id.ticket, lifetime_ms(lifetime)?))
            .await
            .map(drop)
    }

    /// Releases a [detached](crate::Guard::detach) hold.
    ///
    /// # Errors
    ///
    /// [`Lost`](crate::Error::Lost) if it has been released or has expired. Nothing changes then.
    ///
    /// # Cancel safety
    ///
    /// If cancelled, the hold may have been released. Calling again is safe.
    pub async fn release(&self, id: &HoldId) -> Result<()> {
        self.handle(id.name()).call(call::release(&id.name, &id.ticket)).await.map(drop)
    }

    /// Returns what is left of a grace, as far as the client has heard of one.
    pub fn grace(&self) -> Option<Duration> {
        self.engine.grace()
    }

    /// Closes the client and all its clones, and waits for pending releases to be confirmed.
    ///
    /// Waiters fail with [`Closed`](crate::Error::Closed). Holders are told that they have lost
    /// their locks, which pass on when their guards are dropped or their leases end.
    ///
    /// # Errors
    ///
    /// [`Unconfirmed`](crate::Error::Unconfirmed) if the server is silent for a second.
    ///
    /// # Cancel safety
    ///
    /// Once polled, the client is closed, and its releases are still sent.
    pub async fn close(&self) -> Result<()> {
        self.engine.close().await
    }

    pub(crate) fn handle(&self, name: impl AsRef<[u8]>) -> Handle {
        Handle::new(&self.engine, name, Format::Native)
    }
}

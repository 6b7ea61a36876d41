use std::marker::PhantomData;
use std::sync::Arc;

use super::counters::{Latch, Semaphore};
use super::locks::{Lock, Plain, RwLock};
use super::status::{self, Status};
use crate::acquire::Acquire;
use crate::config::Config;
use crate::engine::{Engine, Start};
use crate::error::Result;
use crate::format::Format;
use crate::handle::Handle;
use crate::interop::wire;
use crate::reentry::Holdings;
use crate::token::{Token, Unfenced};

/// A connection for locks in other libraries' formats. Clones share it.
///
/// Leases are 10 s by default, and may be from 100 ms to 24 hours, or to 30 s for a rw-lock.
#[derive(Clone, Debug)]
pub struct Client {
    engine: Arc<Engine>,
    owner: Option<Arc<Holdings>>,
}

impl crate::Client {
    /// Returns a client for [other libraries' formats](crate::foreign) that shares this one's
    /// connections, and is closed with it.
    pub fn foreign(&self) -> Client {
        Client { engine: Arc::clone(&self.engine), owner: None }
    }
}

impl Client {
    /// Like [`redbaton::Client::connect`](crate::Client::connect), and as cancel-safe, but creates
    /// no native namespace.
    pub async fn connect(url: impl AsRef<str>) -> Result<Self> {
        let engine = Engine::start(Config::parse(url.as_ref())?, Start::ForeignOnly).await?;
        Ok(Self { engine: Arc::new(engine), owner: None })
    }

    /// Returns a client whose locks are re-entrant, as those of an [`Owner`](crate::Owner) are.
    pub fn owner(&self) -> Self {
        Self { engine: Arc::clone(&self.engine), owner: Some(Arc::default()) }
    }

    /// Redisson's `getLock`.
    pub fn rlock(&self, name: impl AsRef<[u8]>) -> Lock<Unfenced> {
        Lock(self.lock_handle(name, Format::RLock), PhantomData)
    }

    /// Redisson's `getFairLock`.
    pub fn fair_lock(&self, name: impl AsRef<[u8]>) -> Lock<Unfenced> {
        Lock(self.lock_handle(name, Format::FairLock), PhantomData)
    }

    /// Redisson's `getFencedLock`. Its tokens rise for as long as the server keeps their counter.
    pub fn fenced_lock(&self, name: impl AsRef<[u8]>) -> Lock<Token> {
        Lock(self.lock_handle(name, Format::FencedLock), PhantomData)
    }

    /// Redisson's `getReadWriteLock`.
    pub fn rwlock(&self, name: impl AsRef<[u8]>) -> RwLock {
        RwLock(self.lock_handle(name, Format::RwLock))
    }

    /// Redisson's `getSemaphore`. The permits of a process that dies never return.
    pub fn semaphore(&self, name: impl AsRef<[u8]>) -> Semaphore {
        Semaphore(Handle::new(&self.engine, name, Format::Semaphore))
    }

    /// Redisson's `getPermitExpirableSemaphore`. Permits are leased and renewed.
    pub fn expirable_semaphore(&self, name: impl AsRef<[u8]>) -> Semaphore {
        Semaphore(Handle::new(&self.engine, name, Format::ExpirableSemaphore))
    }

    /// Redisson's `getCountDownLatch`.
    pub fn latch(&self, name: impl AsRef<[u8]>) -> Latch {
        Latch(Handle::new(&self.engine, name, Format::Latch))
    }

    /// A string key that is set if absent, with an expiry, and deleted if it is still ours.
    pub fn plain(&self, name: impl AsRef<[u8]>) -> Plain {
        Plain(self.lock_handle(name, Format::Plain(Arc::default())))
    }

    /// Redisson's `getMultiLock` over `getLock`s. [`Acquire::and`] joins other kinds.
    pub fn lock_all(&self, names: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Acquire<Unfenced> {
        Acquire::all(names, |name| self.rlock(name).lock())
    }

    /// Tells what `name` holds, or `None` if it is free.
    ///
    /// # Cancel safety
    ///
    /// Cancelling has no effect.
    pub async fn status(&self, name: impl AsRef<[u8]>) -> Result<Option<Status>> {
        let handle = Handle::new(&self.engine, name, Format::FairLock);
        status::decode(handle.call(wire::call(&handle.name, "status", None, 0)).await?.text)
    }

    /// See [`redbaton::Client::close`](crate::Client::close).
    pub async fn close(&self) -> Result<()> {
        self.engine.close().await
    }

    fn lock_handle(&self, name: impl AsRef<[u8]>, format: Format) -> Handle {
        Handle { owner: self.owner.clone(), ..Handle::new(&self.engine, name, format) }
    }
}

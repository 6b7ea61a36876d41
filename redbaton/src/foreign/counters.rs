use std::time::Duration;

use crate::acquire::Acquire;
use crate::clock::Time;
use crate::error::{Result, invalid};
use crate::format::Format;
use crate::handle::Handle;
use crate::interop::wire;
use crate::ops::{FullId, Kind, Mode};
use crate::token::Unfenced;

/// Each expirable permit is an entry of its own on the server.
const MOST_EXPIRABLE_PERMITS: u32 = 10_000;

/// One of Redisson's semaphores. A guard returns its permits exactly once.
#[derive(Clone, Debug)]
pub struct Semaphore(pub(super) Handle);

impl Semaphore {
    /// Creates the semaphore with `permits` free, and returns false if it exists.
    ///
    /// # Cancel safety
    ///
    /// If cancelled, it is created once or not at all.
    pub async fn try_set_permits(&self, permits: u32) -> Result<bool> {
        Ok(call(&self.0, "create", permits).await? == 1)
    }

    /// Returns how many permits are free. Java can make that negative.
    ///
    /// # Cancel safety
    ///
    /// Cancelling has no effect.
    pub async fn available(&self) -> Result<i64> {
        call(&self.0, "count", 0).await
    }

    /// Waits for `permits` permits. The format records no limit, so asking for too many waits.
    pub fn acquire(&self, permits: u32) -> Acquire<Unfenced> {
        let expirable = self.0.format == Format::ExpirableSemaphore;
        Acquire::permits(
            &self.0,
            permits,
            if expirable { MOST_EXPIRABLE_PERMITS } else { u32::MAX },
        )
    }

    /// Takes `permits` permits only if they are free.
    pub fn try_acquire(&self, permits: u32) -> Acquire<Unfenced> {
        self.acquire(permits).mode(Mode::Try)
    }
}

/// Redisson's count-down latch. One that does not exist counts as done.
#[derive(Clone, Debug)]
pub struct Latch(pub(super) Handle);

impl Latch {
    /// Creates the latch, and returns false if it is still counting.
    ///
    /// # Cancel safety
    ///
    /// If cancelled, it is created once or not at all.
    pub async fn try_set_count(&self, count: u32) -> Result<bool> {
        if count == 0 {
            return Err(invalid!("a latch's count must be at least 1"));
        }
        Ok(call(&self.0, "create", count).await? == 1)
    }

    /// Counts down by one, and returns what is left.
    ///
    /// # Cancel safety
    ///
    /// If cancelled, it has counted once or not at all.
    pub async fn count_down(&self) -> Result<u64> {
        call(&self.0, "count_down", 0).await.map(|count| count.max(0) as u64)
    }

    /// Returns what is left of the count.
    ///
    /// # Cancel safety
    ///
    /// Cancelling has no effect.
    pub async fn count(&self) -> Result<u64> {
        call(&self.0, "count", 0).await.map(|count| count.max(0) as u64)
    }

    /// Waits until the count is zero.
    ///
    /// # Cancel safety
    ///
    /// Cancelling has no effect on the latch.
    pub async fn wait(&self) -> Result<()> {
        self.0.observe(Kind::Latch, FullId::default(), Time::NEVER).await.map(drop)
    }

    /// Like [`wait`](Self::wait), and as cancel-safe, but gives up after `timeout`.
    pub async fn wait_timeout(&self, timeout: Duration) -> Result<()> {
        let deadline = self.0.engine.now() + timeout;
        if self.count().await? == 0 {
            return Ok(());
        }
        self.0.observe(Kind::Latch, FullId::default(), deadline).await.map(drop)
    }
}

async fn call(handle: &Handle, verb: &str, amount: u32) -> Result<i64> {
    let call = wire::call(&handle.name, verb, Some(&handle.format), amount.into());
    Ok(handle.call(call).await?.number as i64)
}

use crate::acquire::Acquire;
use crate::error::{Result, invalid};
use crate::handle::Handle;
use crate::ops::{Kind, Mode};
use crate::wire::call;

/// A limited number of permits, served in order of arrival.
///
/// Permits come back only through their guard, or when their lease ends, so no mistake can mint
/// more. While the semaphore is in use, a client that names another limit gets an error.
///
/// ```
/// # #[tokio::main] async fn main() -> redbaton::Result<()> {
/// # let client = redbaton::Client::connect("memory://").await?;
/// let upstream = client.semaphore("upstream", 10);
/// let permits = upstream.acquire(3).await?;
/// assert_eq!(upstream.available().await?, 7);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Semaphore {
    pub(crate) handle: Handle,
    pub(crate) limit: u32,
}

impl Semaphore {
    /// Waits for `permits` permits, from one up to this handle's limit.
    pub fn acquire(&self, permits: u32) -> Acquire {
        Acquire::permits(&self.handle, permits, self.limit)
    }

    /// Takes `permits` permits only if they are free and nobody is waiting.
    pub fn try_acquire(&self, permits: u32) -> Acquire {
        self.acquire(permits).mode(Mode::Try)
    }

    /// Returns how many permits nobody holds.
    ///
    /// # Cancel safety
    ///
    /// Cancelling has no effect.
    pub async fn available(&self) -> Result<u32> {
        check_limit(self.limit)?;
        let summary = self.handle.inspect(Kind::Semaphore, self.limit).await?;
        Ok(summary.map_or(self.limit, |summary| summary.limit.saturating_sub(summary.used)))
    }

    /// Changes the limit for everyone.
    ///
    /// Growing admits waiters at once. Shrinking revokes nobody, and admits nobody until use is
    /// under the new limit; a waiter that asks for more than the new limit fails when it is next.
    ///
    /// Handles may then name this handle's limit or the new one, so that a fleet can be moved over.
    /// The server keeps the change until a handle resizes to its own limit, which deletes it.
    ///
    /// # Cancel safety
    ///
    /// If cancelled, the change is made once or not at all.
    pub async fn resize(&self, limit: u32) -> Result<()> {
        check_limit(self.limit.min(limit))?;
        self.handle.call(call::resize(&self.handle.name, self.limit, limit)).await.map(drop)
    }
}

fn check_limit(limit: u32) -> Result<()> {
    if limit == 0 { Err(invalid!("a semaphore's limit must be at least 1")) } else { Ok(()) }
}

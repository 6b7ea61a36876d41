use std::time::Duration;

use crate::acquire::Acquire;
use crate::clock::millis_within;
use crate::handle::Handle;
use crate::ops::Mode;

const LONGEST_PERIOD: Duration = Duration::from_secs(366 * 24 * 3600);

/// A lock with one holder at a time, across processes.
///
/// It is the write side of the [`RwLock`] of the same name.
///
/// ```
/// # #[tokio::main] async fn main() -> redbaton::Result<()> {
/// # let client = redbaton::Client::connect("memory://").await?;
/// let account = client.mutex("account:42");
/// let guard = account.lock().await?;
/// assert!(matches!(account.try_lock().await, Err(redbaton::Error::Busy { .. })));
/// guard.unlock().await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Mutex(pub(crate) RwLock);

impl Mutex {
    /// Waits in the queue for the lock.
    pub fn lock(&self) -> Acquire {
        self.0.write()
    }

    /// Takes the lock only if it is free and nobody is waiting.
    pub fn try_lock(&self) -> Acquire {
        self.0.try_write()
    }

    /// Tries for the lock, and succeeds at most once in each `period` (100 ms to 366 days).
    ///
    /// Periods are counted from the Unix epoch on the server's clock, so a day starts at midnight
    /// UTC. Getting the guard spends the period, whether the work then succeeds or not. Later
    /// attempts fail with [`AlreadyRan`](crate::Error::AlreadyRan). While an earlier run still holds
    /// the lock they fail with [`Busy`](crate::Error::Busy), and spend nothing.
    ///
    /// The guard comes once the server's replicas have confirmed the period, so no failover repeats
    /// it. After a restart or a flush the job runs, and its guard says that it
    /// [may have run](crate::Guard::may_have_run) before, unless it is to
    /// [`skip_if_unsure`](Acquire::skip_if_unsure).
    pub fn once_per(&self, period: Duration) -> Acquire {
        match millis_within("a period", period, Duration::from_millis(100), LONGEST_PERIOD) {
            Ok(period) => self.lock().mode(Mode::Periodic(period)),
            Err(error) => self.lock().provided(Err(error)),
        }
    }
}

/// A lock with many readers or one writer, served in order of arrival so that neither starves.
///
/// ```
/// # #[tokio::main] async fn main() -> redbaton::Result<()> {
/// # let client = redbaton::Client::connect("memory://").await?;
/// let config = client.rwlock("config");
/// let mut guard = config.write().await?;
/// guard.downgrade()?;
/// let other_reader = config.read().await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct RwLock(pub(crate) Handle);

impl RwLock {
    /// Waits until the writers that came earlier have left.
    pub fn read(&self) -> Acquire {
        Acquire::shared(&self.0)
    }

    /// Reads only if no writer holds the lock or waits for it.
    pub fn try_read(&self) -> Acquire {
        self.read().mode(Mode::Try)
    }

    /// Waits until everyone who came earlier has left.
    pub fn write(&self) -> Acquire {
        Acquire::exclusive(&self.0)
    }

    /// Writes only if the lock is free and nobody is waiting.
    pub fn try_write(&self) -> Acquire {
        self.write().mode(Mode::Try)
    }
}

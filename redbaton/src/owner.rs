use std::sync::Arc;

use crate::acquire::Acquire;
use crate::engine::Engine;
use crate::format::Format;
use crate::handle::Handle;
use crate::mutex::{Mutex, RwLock};
use crate::ops::Mode;
use crate::reentry::Holdings;

/// An identity under which locks are re-entrant. Its clones are the same owner.
///
/// An attempt on a name that the owner already holds succeeds at once with the same token, and the
/// lock is released by the last guard. A writer may also re-enter to read; the lock then stays
/// exclusive until the last guard. A reader that asks to write gets an error instead of a deadlock.
///
/// ```
/// # #[tokio::main] async fn main() -> redbaton::Result<()> {
/// # let client = redbaton::Client::connect("memory://").await?;
/// let request = client.owner();
/// let outer = request.mutex("account:42").lock().await?;
/// let inner = request.mutex("account:42").lock().await?;
/// assert_eq!(outer.token(), inner.token());
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Owner {
    pub(crate) engine: Arc<Engine>,
    pub(crate) holdings: Arc<Holdings>,
}

impl Owner {
    /// Returns the mutex called `name`, re-entrant for this owner.
    pub fn mutex(&self, name: impl AsRef<[u8]>) -> Mutex {
        Mutex(self.rwlock(name))
    }

    /// Like [`Client::lock_all`](crate::Client::lock_all), but re-enters the names that this owner
    /// holds, and lets each be re-entered.
    ///
    /// If it re-enters any, the [token](crate::Guard::token) of the owner's other guards rises to
    /// that of the new one. A name that is already held was taken out of order, so two owners that
    /// each hold one of the other's names wait for ever.
    pub fn lock_all(&self, names: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Acquire {
        Acquire::all(names, |name| self.mutex(name).lock())
    }

    /// Like [`lock_all`](Self::lock_all), but only if each name is free or held by this owner.
    pub fn try_lock_all(&self, names: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Acquire {
        self.lock_all(names).mode(Mode::Try)
    }

    /// Returns the rw-lock called `name`, re-entrant for this owner.
    pub fn rwlock(&self, name: impl AsRef<[u8]>) -> RwLock {
        let owner = Some(Arc::clone(&self.holdings));
        RwLock(Handle { owner, ..Handle::new(&self.engine, name, Format::Native) })
    }
}

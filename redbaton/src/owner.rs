use std::sync::Arc;

use crate::engine::Engine;
use crate::format::Format;
use crate::handle::Handle;
use crate::mutex::{Mutex, RwLock};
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

    /// Returns the rw-lock called `name`, re-entrant for this owner.
    pub fn rwlock(&self, name: impl AsRef<[u8]>) -> RwLock {
        let owner = Some(Arc::clone(&self.holdings));
        RwLock(Handle { owner, ..Handle::new(&self.engine, name, Format::Native) })
    }
}

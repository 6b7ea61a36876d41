//! The whole API for threaded programs, which need no async runtime.
//!
//! Write [`.block()`](Block::block) wherever async code has `.await`:
//!
//! ```
//! use std::time::Duration;
//!
//! use redbaton::Client;
//! use redbaton::blocking::Block;
//!
//! let client = Client::connect("memory://").block()?;
//! let guard = client.mutex("report").lock().timeout(Duration::from_secs(5)).block()?;
//! assert!(guard.is_held());
//! guard.unlock().block()?;
//! # Ok::<(), redbaton::Error>(())
//! ```
//!
//! A thread cannot be cancelled as a future can. Long work should check
//! [`is_held`](crate::Guard::is_held) between steps, and hand its token to the resource.

use futures_util::Stream;

/// Waits for a future on the current thread.
pub trait Block: IntoFuture + Sized {
    /// Blocks until the result is there.
    ///
    /// Do not call it from async code: it stalls that thread's other tasks, and with `memory://`
    /// the server is one of them.
    fn block(self) -> Self::Output {
        futures_executor::block_on(self.into_future())
    }
}

impl<F: IntoFuture> Block for F {}

/// Turns a stream, such as an [election's changes](crate::Election::observe), into an iterator.
pub fn iter<S: Stream + Unpin>(stream: S) -> impl Iterator<Item = S::Item> {
    futures_executor::block_on_stream(stream)
}

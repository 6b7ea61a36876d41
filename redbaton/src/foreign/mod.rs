//! Locks shared with Redisson and with users of plain `SET NX PX`.
//!
//! They use the bare name as the key, and need no [`init`](crate::Client::init). The Rust side
//! gets renewal, release on drop, cancel safety, a loss signal and resends that apply once. It does
//! not get what the formats lack: they have no grace, so a flush or a failover can admit a second
//! holder, only the fair lock keeps order, and only the fenced lock has tokens.
//!
//! ```no_run
//! # async fn example() -> redbaton::Result<()> {
//! let redisson = redbaton::foreign::Client::connect("redis://127.0.0.1").await?;
//! let guard = redisson.rlock("account:42").lock().await?; // excludes getLock("account:42")
//! guard.unlock().await?;
//! # Ok(()) }
//! ```

mod client;
mod counters;
mod locks;
mod status;

pub use self::client::Client;
pub use self::counters::{Latch, Semaphore};
pub use self::locks::{Lock, Plain, RwLock};
pub use self::status::{Format, Status};
pub use crate::format::Retry;
pub use crate::token::Unfenced;
